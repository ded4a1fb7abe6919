//! Looks inside one shader. What goes wrong becomes a note, so that the other shaders are still analysed.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_base::write_atomically;
use shaderprof_os::signals::{self, Interrupted};
use shaderprof_report::heatmap::Heatmap;
use shaderprof_report::page::Analysis;
use shaderprof_report::{Costly, ListingKind, ReplayReport};
use shaderprof_spirv::{Generator, Module};

use super::folder::file_stem;
use super::options::Options;
use super::rerun::first_dispatch;
use super::sampling::Sample;
use crate::isa::Compilers;
use crate::progress::{Level, Phase, Progress};
use crate::replay;
use crate::shell::typed_path;

pub fn run(options: &Options, shader: &Costly, sample: Sample, progress: &dyn Progress) -> Analysis {
    if !matches!(sample, Sample::Missing(_)) && !signals::is_interrupted() {
        progress.phase(Phase::Analysing { shader: shader.title.clone() });
    }
    let mut analysis =
        Analysis { hash: shader.hash, name: shader.title.clone(), stage: shader.stage, ..Analysis::default() };
    if let Some(Err(reason)) = &shader.dispatch {
        analysis.notes.push(format!("It cannot be captured: {reason}."));
    }
    match sample {
        Sample::Missing(reason) => analysis.notes.push(reason),
        Sample::Probed(probed) => {
            let found = Analysis::from(*probed);
            let notes = [analysis.notes, found.notes].concat();
            analysis = Analysis { hash: shader.hash, name: analysis.name, notes, ..found };
        }
        Sample::Capture(path) => {
            let replay_options = replay::Options {
                file: path.clone(),
                why: options.why.then_some(replay::DEFAULT_LANES),
                source_folders: options.source_folders.clone(),
                device: options.device.clone(),
                timeout: options.timeout,
                ..replay::Options::default()
            };
            add_replay(&mut analysis, &path, replay::analyse(replay_options, progress), progress);
        }
        Sample::FaultedCapture(path, fault) => add_replay(&mut analysis, &path, Err(fault), progress),
    }
    let picture = file_stem(shader) + ".png";
    match analysis.heatmap.as_ref().map(|heatmap| heatmap.save(&options.folder.join(&picture), Default::default())) {
        Some(Ok(())) => analysis.heatmap_file = Some(picture),
        Some(Err(error)) => analysis.notes.push(format!("The heatmap is only on the page: {error}.")),
        None => {}
    }
    analysis
}

fn add_replay(
    analysis: &mut Analysis,
    capture: &Path,
    replayed: Result<(ReplayReport, Option<Heatmap>)>,
    progress: &dyn Progress,
) {
    analysis.capture = capture.file_name().map(|name| name.to_string_lossy().into_owned());
    match replayed {
        Ok((replay, heatmap)) => (analysis.replay, analysis.heatmap) = (Some(replay), heatmap),
        Err(error) if error.is::<Interrupted>() => {
            let command = format!("shaderprof replay {} --lines --why", typed_path(capture));
            analysis.notes.push(format!("It was captured, and its replay was interrupted. Run `{command}`."));
        }
        Err(error) => {
            progress.note(Level::Error, &format!("{error:#}"));
            analysis.notes.push(format!("It was captured, but the replay failed: {error:#}."));
        }
    }
}

/// Has the analysed shaders compiled as the trace holds them.
pub fn add_registers(analyses: &mut [Analysis], compilers: &Compilers, trace: &Path) -> Result<()> {
    let processes = if analyses.is_empty() { Vec::new() } else { shaderprof_trace::read(trace, |_| ())? };
    for analysis in analyses {
        if let Some(code) = shaderprof_trace::shader_code(trace, &processes, analysis.hash, analysis.stage)? {
            analysis.targets = compilers.compile_or_warn(code, &analysis.name, trace);
            if let Some(why) = analysis.replay.as_mut().and_then(|replay| replay.why.as_mut()) {
                for target in &analysis.targets {
                    target.stages.iter().for_each(|shader| why.add_spills(&target.name, &shader.compiled));
                }
            }
            // The device gives no figures, so it need not be asked again.
            if analysis.targets.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

/// Whether a compute shader comes from something other than a compiler of GLSL, whose work `compare` could repeat.
pub fn is_generated(shader: &Costly) -> bool {
    let module = first_dispatch(shader).and_then(|dispatch| Module::parse(&dispatch.shader.module).ok());
    module.is_some_and(|module| module.generator() != Generator::Glslang)
}

/// Finds the file to edit and give to `compare`. If the user's own is not here, it copies what the module embeds.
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
