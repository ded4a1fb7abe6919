//! Looks inside one shader. What goes wrong becomes a note, so that the others go on.

use shaderprof_report::Costly;
use shaderprof_report::page::Analysis;

use super::Arguments;
use super::second_run::{Material, file_stem};
use crate::commands::replay;
use crate::terminal::say;

pub fn run(arguments: &Arguments, shader: &Costly, material: Material) -> Analysis {
    say(format!("[3/3] analysing {}", shader.name.escape_debug()));
    let Costly { hash, name, stage, .. } = shader.clone();
    let mut analysis = Analysis { hash, name, stage, ..Analysis::default() };
    if let Some(Err(reason)) = &shader.dispatch {
        analysis.notes.push(format!("It cannot be captured: {reason}."));
    }
    match material {
        Material::Nothing(reason) => analysis.notes.push(reason),
        Material::Probed(probed) => {
            let found = Analysis::from(*probed);
            analysis.notes.extend(found.notes);
            (analysis.inside, analysis.heatmap) = (found.inside, found.heatmap);
        }
        Material::Capture(path) => {
            analysis.capture = path.file_name().map(|name| name.to_string_lossy().into_owned());
            match replay::analyse(&path, arguments.device.clone(), &arguments.source_dir) {
                Ok((replay, heatmap)) => (analysis.replay, analysis.heatmap) = (Some(replay), heatmap),
                Err(error) => analysis.notes.push(format!("It was captured, but the replay failed: {error:#}.")),
            }
        }
    }
    if let Some(Err(error)) =
        analysis.heatmap.as_ref().map(|map| map.save(&arguments.output.join(file_stem(shader) + ".png")))
    {
        analysis.notes.push(format!("The heatmap is only on the page: {error}."));
    }
    analysis
}
