//! Says in a few sentences where the time went, in the order of the ranking.

use shaderprof_base::Stage;
use shaderprof_trace::ShaderInfo;

use super::Counts;
use super::evidence::{Portion, analysis_of};
use super::gaps::GapCause;
use super::ranking::{RankKind, Ranked};
use super::sentence::{Part, Sentence};
use crate::format::{counted, percent, time, with_commas};
use crate::page::Analysis;
use crate::{Region, ReplayReport, Share, Summary, Zone};

/// A line of source is cut to this length.
const QUOTED_CHARACTERS: usize = 72;
/// This many rows of the ranking are named, if they have `LEAST_SHARE`, and so is any other that was analysed.
const NAMED_ROWS: usize = 3;
const LEAST_SHARE: f64 = 0.01;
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

fn share_text(row: &Ranked) -> String {
    format!("{}{}", if row.estimated { "an estimated " } else { "" }, percent(row.share))
}

/// What the device counted in the average draw.
fn per_draw(counts: Counts) -> Option<String> {
    let mean = |count: Option<u64>, one: &str| {
        let mean = (count? as f64 / counts.draws.max(1) as f64).round() as u64;
        Some(format!("{} {one}{}", with_commas(mean), if mean == 1 { "" } else { "s" }))
    };
    let counted: Vec<String> =
        mean(counts.primitives, "primitive").into_iter().chain(mean(counts.fragments, "fragment")).collect();
    (!counted.is_empty()).then(|| format!("On average a draw has {}.", counted.join(" and ")))
}

fn advice(cause: GapCause) -> &'static str {
    match cause {
        GapCause::Wait => "Profile what the CPU does after the wait, or submit the next work before waiting.",
        GapCause::Readback => "Keep the results on the GPU, or submit the next work before reading them.",
        GapCause::PipelineCreation => "Create each pipeline once, before it is needed.",
        GapCause::Present => "The CPU takes longer to prepare a frame than the GPU to draw it, so profile the CPU.",
        GapCause::Swapchain => "Presenting is the limit, so try another present mode, or more images in the swapchain.",
        GapCause::Submit => "The CPU takes longer to prepare work than the GPU to run it, so profile the CPU.",
        GapCause::Queued => "Look at the semaphores that the submits wait for, or put more work in each submit.",
        GapCause::Untimed => "The notes say which work was not timed.",
        GapCause::Barrier => "Use fewer barriers, or give each command more work.",
    }
}

impl Summary {
    /// The main findings. `analyses` are what was measured inside some of the shaders.
    pub fn headline(&self, analyses: &[Analysis]) -> Vec<Sentence> {
        let Some((first, others)) = self.account.ranking.split_first() else {
            let nothing = if self.has_work() {
                "None of the trace's work could be timed."
            } else {
                "The trace holds no GPU work."
            };
            return vec![Sentence::new(nothing)];
        };
        let mut sentences = self.on_waiting();
        sentences.extend(self.on_costliest(first));
        let mut untold: Vec<&Analysis> = analyses.iter().collect();
        let mut take_analysis = |row: &Ranked| {
            let shader =
                row.shader.as_ref().or_else(|| row.stages.iter().find(|stage| stage.stage == Stage::Fragment))?;
            let place = untold.iter().position(|other| (other.hash, other.stage) == (shader.hash, shader.stage))?;
            Some(untold.remove(place))
        };
        if let Some(analysis) = take_analysis(first) {
            sentences.extend(self.on_inside(first, analysis, analyses));
        }
        for (row, place) in others.iter().zip(1..) {
            let analysis = take_analysis(row);
            if analysis.is_some() || (place < NAMED_ROWS && row.share >= Some(LEAST_SHARE)) {
                sentences.push(self.on_runner_up(row, analysis, analyses));
            }
        }
        sentences.extend(untold.into_iter().filter_map(|analysis| self.on_unranked(analysis)));
        sentences
    }

    fn shader_part(&self, shader: &ShaderInfo) -> Part {
        let text = format!("{} ({})", self.account.titles.of(shader), shader.stage);
        Part { text, shader: Some((shader.hash, shader.stage)), ..Part::default() }
    }

    /// Says if something other than the GPU's work is the limit.
    fn on_waiting(&self) -> Vec<Sentence> {
        let (overview, account) = (&self.account.overview, &self.account);
        let idle = format!("{:.0}%", overview.steady_idle_share.unwrap_or(0.0) * 100.0);
        if overview.vsync_limited {
            return vec![Sentence::new(format!(
                "Vertical sync holds the program at {:.0} frames a second, and leaves the GPU idle for {idle} of the steady \
                 run. That is not a fault.",
                account.frame_times.rate.unwrap_or(0.0)
            ))];
        }
        let is_idle = account.answer.as_ref().is_some_and(|answer| answer.kind == RankKind::Idle);
        let Some(main) = overview.main_cause().filter(|_| is_idle) else { return Vec::new() };
        let part = overview.steady_idle_ns.map_or(1.0, |all_ns| main.steady_ns.ratio_to(all_ns));
        let unless = if self.untimed > 0 { ", unless it is running the work that could not be timed" } else { "" };
        vec![
            Sentence::new(format!(
                "The GPU is idle for {idle} of the steady run{unless}, so faster shaders would gain little."
            )),
            Sentence::new(format!(
                "Of that time, {:.0}% {}. {}",
                part * 100.0,
                main.cause.in_words(),
                advice(main.cause)
            )),
        ]
    }

    /// Adds what a row stands for to a sentence, as a noun.
    fn subject(&self, sentence: Sentence, row: &Ranked) -> Sentence {
        let name = Part { text: row.title.clone(), is_ranked: true, ..Part::default() };
        match (row.kind, &row.shader) {
            (RankKind::Geometry, Some(shader)) => sentence.text("the geometry of ").part(self.shader_part(shader)),
            (_, Some(shader)) => sentence.part(self.shader_part(shader)),
            (RankKind::Pass, None) if !row.stages.is_empty() => {
                let joined = |sentence: Sentence, (index, stage)| {
                    sentence.text(if index == 0 { "drawing with " } else { " and " }).part(self.shader_part(stage))
                };
                row.stages.iter().enumerate().fold(sentence, joined)
            }
            (RankKind::Pass, None) => {
                let article = if row.title.starts_with("pass ") { "" } else { "the pass " };
                sentence.text(article).part(name).text(if row.excludes_draws { ", outside its draws" } else { "" })
            }
            (RankKind::Build, None) if row.name.contains("AccelerationStructure") => {
                sentence.text("building acceleration structures (").part(name).text(")")
            }
            (RankKind::Copy, None) => sentence.text("moving data (").part(name).text(")"),
            (_, None) => sentence.part(name),
        }
    }

    fn on_costliest(&self, row: &Ranked) -> Vec<Sentence> {
        let is_shader = matches!(row.kind, RankKind::Compute | RankKind::Fragments | RankKind::Rays);
        let opening = Sentence::new(if is_shader { "The slowest shader is " } else { "The costliest work is " });
        let calls = match row.kind {
            _ if row.counts.is_some() => counted(row.calls, "draw", "draws"),
            RankKind::Pass => counted(row.calls, "pass", "passes"),
            _ => counted(row.calls, "call", "calls"),
        };
        let figures = format!(": {} of all GPU time, {} in {calls}.", share_text(row), time(row.steady_ns));
        let remark = match (row.kind, row.counts.map(per_draw)) {
            (RankKind::Geometry, Some(Some(counts))) => {
                Some(format!("{counts} Draw fewer primitives, or do less for each vertex."))
            }
            (RankKind::Pass, Some(Some(counts))) => {
                Some(format!("{counts} The evidence blames neither their geometry nor their fragments."))
            }
            (RankKind::Pass, Some(None)) => {
                Some("Their primitives and fragments were not counted, so no stage is blamed.".into())
            }
            (RankKind::Pass, None) if row.excludes_draws => {
                Some("Such time mostly goes to clearing, loading, storing and resolving its attachments.".into())
            }
            (_, counts) => counts.flatten(),
        };
        let caveats = [
            (
                row.estimated,
                "Its draws' own times do not add up to their passes', so it is given a share of the passes' time.",
            ),
            (
                row.may_include_compiling,
                "It ran too seldom to tell that time from compiling, which this driver does in a first call.",
            ),
        ];
        let caveats = caveats.into_iter().filter(|&(applies, _)| applies).map(|(_, caveat)| caveat.to_owned());
        let remarks = remark.into_iter().chain(caveats).map(Sentence::new);
        std::iter::once(self.subject(opening, row).text(figures)).chain(remarks).collect()
    }

    /// Gives a sentence each for the slowest loop, zone and line, and for what limits their shares of all GPU time.
    fn on_inside(&self, row: &Ranked, analysis: &Analysis, analyses: &[Analysis]) -> Vec<Sentence> {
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
            opening("slowest loop is at")
                .part(loop_part(analysis, slowest))
                .text(shares(slowest.share, slowest.estimated))
        }));
        let own = |zone: &&Zone| zone.own_share.unwrap_or(zone.share.value());
        let zone = inside.zones.iter().max_by(|left, right| own(left).total_cmp(&own(right)));
        sentences.extend(
            zone.map(|zone| {
                opening("slowest zone is").part(naming(analysis, &zone.name)).text(shares(zone.share, false))
            }),
        );
        sentences.extend(inside.slowest_line().map(|(listing, line)| {
            let mut code: String = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
            if let Some((end, _)) = code.char_indices().nth(QUOTED_CHARACTERS) {
                code.replace_range(end.., "...");
            }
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
            sentences.insert(0, Sentence::new("The shader that was analysed is ").part(shader).text("."));
        }
        sentences.extend(
            outside_the_code(row, analysis, fraction).into_iter().chain(doubts(analysis, &portion)).map(Sentence::new),
        );
        let slowdown = analysis
            .probe_slowdown
            .map(|ratio| format!("With probes in, it took {ratio:.2} times as long in the program."));
        sentences.extend(slowdown.map(Sentence::new));
        sentences
    }

    fn on_runner_up(&self, row: &Ranked, analysis: Option<&Analysis>, analyses: &[Analysis]) -> Sentence {
        let sentence = self.subject(Sentence::new("Then "), row).text(format!(": {}", share_text(row)));
        let Some(analysis) = analysis else { return sentence.text(".") };
        let doubts = doubts(analysis, &self.portion(row, analysis, analyses));
        doubts.into_iter().fold(with_detail(sentence, analysis), |sentence, doubt| sentence.text(format!(" {doubt}")))
    }

    /// Mentions an analysed shader that no row blames, if there is anything to say of it.
    fn on_unranked(&self, analysis: &Analysis) -> Option<Sentence> {
        let shader = self.shaders().find(|shader| analysis_of(std::slice::from_ref(analysis), shader).is_some());
        let is_notable = slowest_loop(analysis).is_some() || analysis.measured_inside().invocations.is_none();
        let opening = if analysis.stage.is_called_by_rays() { "Rays also call " } else { "Also analysed was " };
        let named = shader.map_or_else(
            || naming(analysis, &format!("{} ({})", analysis.name, analysis.stage)),
            |shader| self.shader_part(&shader),
        );
        (is_notable || analysis.stage.is_called_by_rays())
            .then(|| with_detail(Sentence::new(opening).part(named), analysis))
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
        None if analysis.measured_inside().invocations.is_none() => {
            sentence.text(format!(". {}", analysis.notes.join(" ")))
        }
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
