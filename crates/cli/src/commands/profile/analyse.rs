//! Looks inside one shader. What goes wrong becomes a note, so that the others go on.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_base::{printable, write_atomically};
use shaderprof_report::heatmap::Heatmap;
use shaderprof_report::page::Analysis;
use shaderprof_report::{Costly, ListingKind, ReplayReport};

use super::Arguments;
use super::second_run::{Material, file_stem};
use crate::commands::replay;
use crate::terminal::say;

pub fn run(arguments: &Arguments, shader: &Costly, material: Material) -> Analysis {
    say(format!("[3/3] analysing {}", printable(&shader.name)));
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
            let replayed = replay::analyse(&path, arguments.device.clone(), &arguments.source_dir, arguments.timeout);
            add_replay(&mut analysis, &path, replayed);
        }
        Material::Faulted(path, fault) => add_replay(&mut analysis, &path, Err(fault)),
    }
    if let Some(Err(error)) =
        analysis.heatmap.as_ref().map(|map| map.save(&arguments.output.join(file_stem(shader) + ".png")))
    {
        analysis.notes.push(format!("The heatmap is only on the page: {error}."));
    }
    analysis
}

fn add_replay(analysis: &mut Analysis, capture: &Path, replayed: Result<(ReplayReport, Option<Heatmap>)>) {
    analysis.capture = capture.file_name().map(|name| name.to_string_lossy().into_owned());
    match replayed {
        Ok((replay, heatmap)) => (analysis.replay, analysis.heatmap) = (Some(replay), heatmap),
        Err(error) => {
            say(format!("error: {error:#}"));
            analysis.notes.push(format!("It was captured, but the replay failed: {error:#}."));
        }
    }
}

/// The file to edit and give to `compare`: the user's own if it is here, else a copy of what the module embeds.
pub fn editable_source(folder: &Path, shader: &Costly, analysis: &Analysis) -> Option<PathBuf> {
    let inside = &analysis.replay.as_ref()?.inside;
    let file = inside.regions.as_ref()?.file.as_ref()?;
    let listing =
        inside.listings.iter().find(|listing| listing.kind == ListingKind::Source && listing.file == *file)?;
    if Path::new(file).is_file() {
        return Some(file.into());
    }
    let own = Path::new(file).extension()?;
    let extension = ["comp", "glsl", "slang", "hlsl"].into_iter().find(|known| own.eq_ignore_ascii_case(known))?;
    let copy = folder.join(format!("{}.{extension}", file_stem(shader)));
    // An earlier copy may hold the user's edits.
    if !copy.exists() {
        write_atomically(&copy, |file| listing.lines.iter().try_for_each(|line| writeln!(file, "{}", line.text)))
            .ok()?;
    }
    Some(copy)
}
