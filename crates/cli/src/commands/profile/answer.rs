//! The few lines that `profile` ends with.

use std::path::Path;

use shaderprof_base::printable;
use shaderprof_report::page::Analysis;
use shaderprof_report::{Costly, Inside, Share, time};

use super::{PAGE, TRACE};
use crate::program::Program;
use crate::terminal::typed;

const QUOTED_CHARACTERS: usize = 72;

fn inside(analysis: &Analysis) -> &Inside {
    analysis.replay.as_ref().map_or(&analysis.inside, |replay| &replay.inside)
}

fn of_all(shader: &Costly) -> String {
    let kind = if shader.is_estimate { "an estimated " } else { "" };
    shader.share.map_or("an unknown share".into(), |share| format!("{kind}{:.1}%", share * 100.0))
}

/// A part of the shader, and what that is of all GPU time.
fn part(share: Share, is_estimate: bool, shader: &Costly) -> String {
    let overall = shader.share.map(|whole| format!(", about {:.0}% of all GPU time", whole * share.value() * 100.0));
    format!("{} of the shader{}", share.text(is_estimate), overall.unwrap_or_default())
}

fn findings(shader: &Costly, inside: &Inside) -> Vec<String> {
    let slowest_loop = inside.regions.as_ref().and_then(|root| root.slowest_loop()).map(|slowest| {
        let place = slowest.place.as_deref().unwrap_or("an unknown line");
        format!("Its slowest loop is at {place}: {}.", part(slowest.share, slowest.estimated, shader))
    });
    let own = |zone: &&shaderprof_report::Zone| zone.own_share.unwrap_or(zone.share.value());
    let zone = inside.zones.iter().max_by(|left, right| own(left).total_cmp(&own(right)));
    let zone = zone.map(|zone| format!("Its slowest zone is {}: {}.", zone.name, part(zone.share, false, shader)));
    let line = inside.slowest_line().map(|(listing, line)| {
        let mut code: String = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = code.char_indices().nth(QUOTED_CHARACTERS) {
            code.replace_range(end.., "...");
        }
        format!("Its costliest line is {}, {} of the shader: {code}", listing.place(line.number), line.share.text(true))
    });
    slowest_loop.into_iter().chain(zone).chain(line).collect()
}

pub fn headline(shaders: &[Costly], analyses: &[Analysis]) -> Vec<String> {
    let mut all = shaders.iter().zip(analyses);
    let Some((shader, analysis)) = all.next() else { return vec!["No shader was analysed.".into()] };
    let calls = if shader.calls == 1 { "1 call".into() } else { format!("{} calls", shader.calls) };
    let (name, stage, total) = (&shader.name, &shader.stage, time(shader.gpu_ns));
    let mut lines = vec![format!(
        "The slowest shader is {name} ({stage}): {} of all GPU time, {total} in {calls}.",
        of_all(shader)
    )];
    if shader.is_estimate {
        lines.push("Its draws' own times cannot explain their passes, so it has a share of the passes' time.".into());
    }
    let found = findings(shader, inside(analysis));
    lines.extend(if found.is_empty() { analysis.notes.clone() } else { found });
    if analysis.replay.as_ref().is_some_and(|replay| replay.verified == Some(false) && !replay.varies) {
        lines.push("Its replay did not give the program's outputs, so these shares may not be the program's.".into());
    }
    if shaders.iter().any(|other| other.stage == shader.stage && other.gpu_ns > shader.gpu_ns) {
        lines.push(
            "Others have larger totals, but less at their medians. This driver compiles during a first call.".into(),
        );
    }
    for (shader, analysis) in all {
        let slowest = inside(analysis).regions.as_ref().and_then(|root| root.slowest_loop());
        let detail = match slowest.and_then(|slowest| Some((slowest, slowest.place.as_ref()?))) {
            Some((slowest, place)) => {
                format!(", {} of it in the loop at {place}.", slowest.share.text(slowest.estimated))
            }
            None if inside(analysis).invocations.is_none() => format!(". {}", analysis.notes.join(" ")),
            None => ".".into(),
        };
        let whose = if shader.owns_its_time { "" } else { "its draws take " };
        lines.push(format!("Then {} ({}): {whose}{}{detail}", shader.name, shader.stage, of_all(shader)));
    }
    lines.iter().map(|line| printable(line)).collect()
}

pub fn next_steps(folder: &Path, program: &Program, analyses: &[Analysis], source: Option<&Path>) -> String {
    let (page, trace) = (typed(&folder.join(PAGE)), typed(&folder.join(TRACE)));
    let mut steps = vec![format!("Open {page} in a browser. Next:")];
    match analyses.first().map(|first| (first, &first.capture)) {
        Some((_, Some(capture))) => {
            let capture = typed(&folder.join(capture));
            steps.push(format!("  shaderprof replay {capture} --lines"));
            steps.push(format!("  shaderprof compare {capture} --with {}", source.map_or("EDITED.comp".into(), typed)));
        }
        first => {
            let zones = first.map(|(first, _)| {
                format!("  shaderprof record --zones --shader {:.8} -- {}", first.hash, program.typed())
            });
            steps.extend(zones);
            steps.push(format!("  shaderprof record --draws -o edited.pftrace -- {}", program.typed()));
            steps.push(format!("  shaderprof diff {trace} edited.pftrace"));
        }
    }
    steps.join("\n")
}
