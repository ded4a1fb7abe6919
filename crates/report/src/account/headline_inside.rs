//! The headline's sentences about what was measured inside shaders.

use super::evidence::{Portion, analysis_of};
use super::headline::share_text;
use super::ranking::{RankKind, Ranked};
use super::sentence::{Part, Sentence};
use crate::format::{quoted_code, time};
use crate::isa::Target;
use crate::page::Analysis;
use crate::why::{ABOUT_GPUS, Finding};
use crate::{Region, ReplayReport, Share, Summary, Zone};

/// The headline has this many findings of the slowest shader. The page has all.
const HEADLINE_FINDINGS: usize = 3;
/// A shader whose code runs for less than this fraction of its row's time gets a sentence that says so.
const MOSTLY_IN_CODE: f64 = 0.75;

fn naming(analysis: &Analysis, text: &str) -> Part {
    Part { text: text.into(), shader: Some((analysis.hash, analysis.stage)), ..Part::default() }
}

fn loop_part(analysis: &Analysis, region: &Region) -> Part {
    Part { region: Some(region.id), ..naming(analysis, region.place.as_deref().unwrap_or("an unknown line")) }
}

fn slowest_loop(analysis: &Analysis) -> Option<&Region> {
    analysis.measured_inside().regions.as_ref()?.slowest_loop()
}

impl Summary {
    /// Gives a sentence each for the slowest loop, zone and line, and for what limits their shares of all GPU time.
    pub(super) fn on_inside(&self, row: &Ranked, analysis: &Analysis, analyses: &[Analysis]) -> Vec<Sentence> {
        let (inside, portion) = (analysis.measured_inside(), self.portion(row, analysis, analyses));
        let fraction = if let Portion::Fraction(fraction) = portion { Some(fraction) } else { None };
        let shares = |share: Share, is_estimate| {
            let overall = row.share.zip(fraction).map(|(whole, fraction)| whole * fraction * share.value() * 100.0);
            let overall = overall.map_or(String::new(), |overall| match overall {
                ..0.5 => ", under 1% of all GPU time".into(),
                _ => format!(", about {overall:.0}% of all GPU time"),
            });
            format!(": {} of the shader{overall}.", share.text(is_estimate))
        };
        let opening = |what: &str| Sentence::new(format!("Its {what} "));
        let mut sentences = Vec::from_iter(slowest_loop(analysis).map(|slowest| {
            let description = slowest.description.as_ref().filter(|_| slowest.line.is_none());
            opening("slowest loop is at")
                .part(loop_part(analysis, slowest))
                .text(shares(slowest.share, slowest.estimated))
                .text(description.map_or(String::new(), |description| format!(" It is a {description}.")))
        }));
        let own = |zone: &&Zone| zone.own_share.unwrap_or(zone.share.value());
        let zone = inside.zones.iter().max_by(|left, right| own(left).total_cmp(&own(right)));
        sentences.extend(
            zone.map(|zone| {
                opening("slowest zone is").part(naming(analysis, &zone.name)).text(shares(zone.share, false))
            }),
        );
        sentences.extend(inside.slowest_line().map(|(listing, line)| {
            let code = quoted_code(&line.text);
            let place = Part {
                line: Some((listing.file.clone(), line.number)),
                ..naming(analysis, &listing.place(line.number))
            };
            opening("costliest line is").part(place).text(format!(", {} of the shader: {code}", line.share.text(true)))
        }));
        if sentences.is_empty() {
            sentences.extend(analysis.notes.iter().map(Sentence::new));
        }
        // The sentences so far have named work that is not one shader, so "its" needs a subject.
        if !matches!(row.kind, RankKind::Compute | RankKind::Fragments | RankKind::Rays) {
            let shader = naming(analysis, &format!("{} ({})", analysis.name, analysis.stage));
            let opening = if is_measured(analysis) { "The shader that was analysed is " } else { "Its suspect is " };
            sentences.insert(0, Sentence::new(opening).part(shader).text("."));
        }
        sentences.extend(
            outside_the_code(row, analysis, fraction).into_iter().chain(doubts(analysis, &portion)).map(Sentence::new),
        );
        let slowdown = analysis
            .probe_slowdown
            .map(|ratio| format!("With probes in, it took {ratio:.2} times as long in the program."));
        sentences.extend(slowdown.map(Sentence::new));
        sentences.extend(analysis.targets.iter().flat_map(Target::in_brief).map(Sentence::new));
        sentences.extend(on_why(analysis, HEADLINE_FINDINGS));
        sentences
    }

    pub(super) fn on_runner_up(&self, row: &Ranked, analysis: Option<&Analysis>, analyses: &[Analysis]) -> Sentence {
        let sentence = self.subject(Sentence::new("Then "), row).text(format!(": {}", share_text(row)));
        let Some(analysis) = analysis else { return sentence.text(".") };
        let doubts = doubts(analysis, &self.portion(row, analysis, analyses));
        doubts.into_iter().fold(with_detail(sentence, analysis), |sentence, doubt| sentence.text(format!(" {doubt}")))
    }

    /// Mentions an analysed shader that no row blames, if there is anything to say of it.
    pub(super) fn on_unranked(&self, analysis: &Analysis) -> Option<Sentence> {
        let shader = self.shaders().find(|shader| analysis_of(std::slice::from_ref(analysis), shader).is_some());
        let is_notable = slowest_loop(analysis).is_some() || !is_measured(analysis);
        let opening = match is_measured(analysis) {
            _ if analysis.stage.is_called_by_rays() => "Rays also call ",
            true => "Also analysed was ",
            false => "Nothing was measured inside ",
        };
        let named = shader.map_or_else(
            || naming(analysis, &format!("{} ({})", analysis.name, analysis.stage)),
            |shader| self.shader_part(&shader),
        );
        (is_notable || analysis.stage.is_called_by_rays())
            .then(|| with_detail(Sentence::new(opening).part(named), analysis))
    }
}

fn is_measured(analysis: &Analysis) -> bool {
    analysis.measured_inside().invocations.is_some()
}

/// Says what bounds a shader, and gives the first of its findings.
fn on_why(analysis: &Analysis, findings: usize) -> Vec<Sentence> {
    let Some(why) = analysis.why() else { return Vec::new() };
    let with_link = |finding: &Finding| {
        let (text, place) = (finding.in_words(), finding.place.place.as_deref());
        match place.and_then(|place| Some((place, text.split_once(place)?))) {
            Some((place, (before, after))) => Sentence::new(before)
                .part(Part { line: finding.place.listed.clone(), ..naming(analysis, place) })
                .text(after),
            None => Sentence::new(text),
        }
    };
    let caveat = (why.is_software && !why.findings.is_empty()).then(|| Sentence::new(ABOUT_GPUS));
    why.verdict
        .iter()
        .map(Sentence::new)
        .chain(why.findings.iter().take(findings).map(with_link))
        .chain(caveat)
        .collect()
}

impl Analysis {
    /// One shader's answer, which can be given before the others are known. It is empty if nothing was found.
    pub fn in_brief(&self) -> Vec<Sentence> {
        let slowest = slowest_loop(self).filter(|slowest| slowest.place.is_some()).map(|slowest| {
            let share = slowest.share.text(slowest.estimated);
            Sentence::new(format!("It spends {share} of its time in the loop at "))
                .part(loop_part(self, slowest))
                .text(".")
        });
        slowest.into_iter().chain(on_why(self, 1)).collect()
    }
}

/// Ends a sentence about a shader with its slowest loop, or with why nothing was measured in it.
fn with_detail(sentence: Sentence, analysis: &Analysis) -> Sentence {
    match slowest_loop(analysis).filter(|slowest| slowest.place.is_some()) {
        Some(slowest) => {
            let share = slowest.share.text(slowest.estimated);
            sentence
                .text(format!(", with {share} of the shader in the loop at "))
                .part(loop_part(analysis, slowest))
                .text(".")
        }
        None if !is_measured(analysis) => sentence.text(format!(". {}", analysis.notes.join(" "))),
        None => sentence.text("."),
    }
}

/// Says where a row's time goes, if much of it is not spent in the shader's code.
fn outside_the_code(row: &Ranked, analysis: &Analysis, fraction: Option<f64>) -> Option<String> {
    // A replayed shader's fraction also allows for calls that were unusually slow, which are no part of a launch.
    let of_replay = |replay: &ReplayReport| Some(1.0 - replay.launch_ns?.ratio_to(replay.gpu_ns?.median).min(1.0));
    let fraction = fraction.and_then(|fraction| analysis.replay.as_ref().map_or(Some(fraction), of_replay));
    let in_code = fraction.filter(|&fraction| fraction < MOSTLY_IN_CODE)? * 100.0;
    Some(match &analysis.replay {
        Some(ReplayReport { launch_ns, gpu_ns, .. }) => format!(
            "Launching an empty shader takes {} of its {}, so only {in_code:.0}% of a call is in its code. Fewer and larger \
             dispatches would save the rest.",
            time(*launch_ns),
            time(gpu_ns.map(|spread| spread.median))
        ),
        None if row.counts.is_some() => format!(
            "The {} shader's own code is about {in_code:.0}% of these draws' time. The rest is other stages and fixed functions.",
            analysis.stage
        ),
        None => format!("Its own code is about {in_code:.0}% of its time. The rest is the cost of launching it."),
    })
}

/// Sentences that say why what was measured in a replay may not hold for the program.
fn doubts(analysis: &Analysis, portion: &Portion) -> Vec<String> {
    let mut doubts = Vec::new();
    if let Portion::ReplayIsFar([replay_ns, call_ns]) = *portion {
        let cause = if replay_ns < call_ns { "compiling, a busy machine or cold caches" } else { "a busy machine" };
        doubts.push(format!(
            "Warning: its replay takes {}, far from the {} of a call in the program, so the shader's code may not be what \
             takes that time. The cause can be {cause}, or other inputs.",
            time(replay_ns),
            time(call_ns)
        ));
    }
    if analysis.replay.as_ref().is_some_and(ReplayReport::has_wrong_outputs) {
        doubts.push("Its replay did not give the program's outputs, so these shares may not be the program's.".into());
    }
    doubts
}
