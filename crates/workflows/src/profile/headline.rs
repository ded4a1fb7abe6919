//! Says in a few sentences where the time went.

use shaderprof_base::printable;
use shaderprof_report::page::Analysis;
use shaderprof_report::{Costly, Inside, ReplayReport, Share, Zone, time};

/// A line of source is cut to this length.
const QUOTED_CHARACTERS: usize = 72;

fn share_of_gpu_time(shader: &Costly) -> String {
    let kind = if shader.is_estimate { "an estimated " } else { "" };
    shader.share.map_or("an unknown share".into(), |share| format!("{kind}{:.1}%", share * 100.0))
}

/// Gives the share that a part has of its shader, and of all GPU time.
fn describe_share(share: Share, is_estimate: bool, shader: &Costly) -> String {
    let overall = shader.share.map(|whole| format!(", about {:.0}% of all GPU time", whole * share.value() * 100.0));
    format!("{} of the shader{}", share.text(is_estimate), overall.unwrap_or_default())
}

/// Gives a sentence each for the slowest loop, zone and line, of those that the shader has.
fn findings(shader: &Costly, inside: &Inside) -> Vec<String> {
    let slowest_loop = inside.regions.as_ref().and_then(|root| root.slowest_loop()).map(|slowest| {
        let place = slowest.place.as_deref().unwrap_or("an unknown line");
        format!("Its slowest loop is at {place}: {}.", describe_share(slowest.share, slowest.estimated, shader))
    });
    let own = |zone: &&Zone| zone.own_share.unwrap_or(zone.share.value());
    let zone = inside.zones.iter().max_by(|left, right| own(left).total_cmp(&own(right)));
    let zone =
        zone.map(|zone| format!("Its slowest zone is {}: {}.", zone.name, describe_share(zone.share, false, shader)));
    let line = inside.slowest_line().map(|(listing, line)| {
        let mut code: String = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = code.char_indices().nth(QUOTED_CHARACTERS) {
            code.replace_range(end.., "...");
        }
        format!("Its costliest line is {}, {} of the shader: {code}", listing.place(line.number), line.share.text(true))
    });
    slowest_loop.into_iter().chain(zone).chain(line).collect()
}

/// `analyses` starts with one for each of the `shaders`, in the same order.
pub fn headline(shaders: &[Costly], analyses: &[Analysis]) -> Vec<String> {
    let mut all = shaders.iter().zip(analyses);
    let Some((shader, analysis)) = all.next() else { return vec!["No shader was analysed.".into()] };
    let calls = if shader.calls == 1 { "1 call".into() } else { format!("{} calls", shader.calls) };
    let (name, stage, total) = (&shader.name, &shader.stage, time(shader.gpu_ns));
    let mut lines = vec![format!(
        "The slowest shader is {name} ({stage}): {} of all GPU time, {total} in {calls}.",
        share_of_gpu_time(shader)
    )];
    if shader.is_estimate {
        lines.push(
            "Its draws' own times do not add up to their passes', so it is given a share of the passes' time.".into(),
        );
    }
    let found = findings(shader, analysis.measured_inside());
    lines.extend(if found.is_empty() { analysis.notes.clone() } else { found });
    if analysis.replay.as_ref().is_some_and(ReplayReport::has_wrong_outputs) {
        lines.push("Its replay did not give the program's outputs, so these shares may not be the program's.".into());
    }
    if let Some(other) = shaders.iter().find(|other| other.stage == shader.stage && other.gpu_ns > shader.gpu_ns) {
        lines.push(format!(
            "{} has a larger total, but that includes compiling, which this driver does during a first call.",
            other.name
        ));
    }
    for (shader, analysis) in all {
        let slowest = analysis.measured_inside().regions.as_ref().and_then(|root| root.slowest_loop());
        let detail = match slowest.and_then(|slowest| Some((slowest, slowest.place.as_ref()?))) {
            Some((slowest, place)) => {
                format!(", {} of it in the loop at {place}.", slowest.share.text(slowest.estimated))
            }
            None if analysis.measured_inside().invocations.is_none() => format!(". {}", analysis.notes.join(" ")),
            None => ".".into(),
        };
        let whose = if shader.owns_its_time { "" } else { "its draws take " };
        lines.push(format!("Then {} ({}): {whose}{}{detail}", shader.name, shader.stage, share_of_gpu_time(shader)));
    }
    lines.iter().map(|line| printable(line)).collect()
}
