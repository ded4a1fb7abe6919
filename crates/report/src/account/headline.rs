//! Says in a few sentences where the time went, in the order of the ranking.

use shaderprof_base::Stage;
use shaderprof_trace::ShaderInfo;

use super::Counts;
use super::gaps::GapCause;
use super::ranking::{RankKind, Ranked};
use super::sentence::{Part, Sentence};
use crate::Summary;
use crate::format::{counted, percent, time, with_commas};
use crate::page::Analysis;

/// This many rows of the ranking are named, if they have `LEAST_SHARE`, and so is any other that was analysed.
const NAMED_ROWS: usize = 3;
const LEAST_SHARE: f64 = 0.01;

pub(super) fn share_text(row: &Ranked) -> String {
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

    pub(super) fn shader_part(&self, shader: &ShaderInfo) -> Part {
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
    pub(super) fn subject(&self, sentence: Sentence, row: &Ranked) -> Sentence {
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
            (RankKind::Submit, None) => sentence.text("in the ").part(name),
            (_, None) => sentence.part(name),
        }
    }

    fn on_costliest(&self, row: &Ranked) -> Vec<Sentence> {
        let is_shader = matches!(row.kind, RankKind::Compute | RankKind::Fragments | RankKind::Rays);
        let opening = Sentence::new(if is_shader { "The slowest shader is " } else { "The costliest work is " });
        let calls = match row.kind {
            _ if row.counts.is_some() => counted(row.calls, "draw", "draws"),
            RankKind::Pass => counted(row.calls, "pass", "passes"),
            RankKind::Submit => counted(row.calls, "submit", "submits"),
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
            (RankKind::Submit, _) => Some(
                "They have no timestamps inside. To tell their work apart, give --skip in place of --on-demand, or in \
                 Python encode them inside the block."
                    .into(),
            ),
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
}
