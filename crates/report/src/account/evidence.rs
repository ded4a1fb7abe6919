//! Holds the ranking against what replays and probes measured inside the shaders.

use shaderprof_base::{Nanoseconds, Stage};
use shaderprof_trace::ShaderInfo;

use super::Counts;
use super::ranking::{self, RankKind, Ranked};
use super::stages::Side;
use super::stalls;
use crate::Summary;
use crate::format::time;
use crate::page::Analysis;

/// A stage whose probes measured less than this part of its draws' time cannot be what they wait for.
const CANNOT_EXPLAIN: f64 = 0.25;
/// A stage that has this part of its draws' time is to blame for them.
const EXPLAINS: f64 = 0.5;

/// How much of a row's time is spent running one shader's code.
pub(super) enum Portion {
    /// This fraction is. The rest goes to other stages, to fixed functions and to launching.
    Fraction(f64),
    /// A replay took the first time, and a call in the program the second. One cannot stand for the other.
    ReplayIsFar([Nanoseconds; 2]),
    Unknown,
}

pub(super) fn analysis_of<'a>(analyses: &'a [Analysis], shader: &ShaderInfo) -> Option<&'a Analysis> {
    analyses.iter().find(|analysis| (analysis.hash, analysis.stage) == (shader.hash, shader.stage))
}

impl Summary {
    /// The time that probes measured in a shader, summed over subgroups, for the executions of one row. Subgroups run
    /// side by side, so it can exceed the row's time, but a shader with less cannot have taken all of that.
    fn probed_ns(&self, row: &Ranked, analysis: &Analysis) -> Option<f64> {
        let (inside, shader) = (&analysis.inside, self.shader_row(analysis.hash, analysis.stage)?);
        let probed_ns = (inside.shader_ticks? * inside.clock?.ns_per_tick?).0;
        let in_all_calls = probed_ns * shader.figures.calls as f64
            / inside.counted_calls.unwrap_or(analysis.probed_executions).max(1) as f64;
        // The shader's draws can be in several rows.
        let invocations = |counts: Counts| {
            if analysis.stage == Stage::Fragment { counts.fragments } else { counts.vertices }.map(|count| count as f64)
        };
        let pipelines = self.account.pipelines.iter().filter(|pipeline| pipeline.shaders.contains(&analysis.hash));
        let of_all = pipelines.map(|pipeline| invocations(pipeline.counts)).sum::<Option<f64>>();
        let by_count =
            row.counts.and_then(invocations).zip(of_all.filter(|&all| all > 0.0)).map(|(own, all)| own / all);
        let by_time = shader.figures.steady_ns().filter(|all| all.0 > 0).map(|all| row.steady_ns.ratio_to(all));
        Some(in_all_calls * by_count.or(by_time)?.min(1.0))
    }

    /// The fraction of a row's time that its probes give to one shader, beside the other stages that were probed.
    fn probed_fraction(&self, row: &Ranked, analysis: &Analysis, analyses: &[Analysis]) -> Option<f64> {
        let own_ns = self.probed_ns(row, analysis)?;
        let stages = row.stages.iter().filter_map(|stage| analysis_of(analyses, stage));
        let all_ns: f64 = stages.filter_map(|stage| self.probed_ns(row, stage)).sum();
        Some(own_ns / all_ns.max(own_ns).max(row.steady_ns.0 as f64).max(1.0))
    }

    pub(super) fn portion(&self, row: &Ranked, analysis: &Analysis, analyses: &[Analysis]) -> Portion {
        if let Some(replay) = &analysis.replay {
            let Some(replay_ns) = replay.gpu_ns.map(|spread| spread.median) else { return Portion::Unknown };
            let shader = self.shader_row(analysis.hash, analysis.stage);
            let size = shader.and_then(|shader| shader.sizes.iter().find(|size| size.groups == Some(replay.groups)));
            let Some(figures) = size.map(|size| &size.figures).or(shader.map(|shader| &shader.figures)) else {
                return Portion::Unknown;
            };
            let Some((call_ns, mean_ns)) = figures.steady_median_ns.zip(figures.steady_call_ns()) else {
                return Portion::Unknown;
            };
            // Waits for a core can be in the median, and are not in the mean.
            let call_ns = call_ns.min(mean_ns);
            if replay.is_far_from(call_ns) {
                return Portion::ReplayIsFar([replay_ns, call_ns]);
            }
            let in_code_ns = replay_ns - replay.launch_ns.unwrap_or_default();
            let in_usual_calls = call_ns.ratio_to(mean_ns.max(Nanoseconds(1)));
            return Portion::Fraction(in_code_ns.ratio_to(replay_ns.max(Nanoseconds(1))) * in_usual_calls);
        }
        let is_blamed = row.hash == Some(analysis.hash) && row.steady_ns.0 > 0;
        let modelled = is_blamed.then(|| row.blamed_ns.ratio_to(row.steady_ns));
        let bounds = self.probed_fraction(row, analysis, analyses).into_iter().chain(modelled);
        bounds.reduce(f64::min).map_or(Portion::Unknown, Portion::Fraction)
    }

    /// The stage that the probes show to be the cause of some draws' time, if that overturns or settles the row.
    fn stage_to_blame<'a>(&self, row: &'a Ranked, analyses: &[Analysis]) -> Option<&'a ShaderInfo> {
        let cannot_explain = |stage: &ShaderInfo| {
            let probed_ns = analysis_of(analyses, stage).and_then(|analysis| self.probed_ns(row, analysis));
            probed_ns.is_some_and(|ns| ns < row.steady_ns.0 as f64 * CANNOT_EXPLAIN)
        };
        let explains = |stage: &&ShaderInfo| {
            analysis_of(analyses, stage).and_then(|analysis| self.probed_fraction(row, analysis, analyses))
                > Some(EXPLAINS)
        };
        // Setting up primitives is in no shader, so it shows only in that the fragments are few and took little.
        let has_few_fragments =
            row.counts.and_then(|counts| Some(counts.primitives? > counts.fragments?)) == Some(true);
        let is_setup =
            has_few_fragments && row.stages.iter().any(|stage| stage.stage == Stage::Fragment && cannot_explain(stage));
        // A stage that was probed alone has nothing to be compared with.
        let is_probed =
            |stage| analysis_of(analyses, stage).and_then(|analysis| self.probed_ns(row, analysis)).is_some();
        let culprit = row
            .stages
            .iter()
            .find(explains)
            .filter(|_| row.stages.iter().all(is_probed))
            .or(row.stages.first().filter(|_| is_setup));
        culprit.filter(|&culprit| row.shader.as_ref().is_none_or(|blamed| blamed != culprit && cannot_explain(blamed)))
    }

    /// Leaves out the waits for a core that a replay with the program's outputs shows. It is `None` if there are none.
    fn leave_out_stalls(&mut self, analysis: &Analysis) -> Option<()> {
        let replay =
            analysis.replay.as_ref().filter(|replay| self.driver.is_software && !replay.has_wrong_outputs())?;
        let shader = self.shaders.iter_mut().find(|row| (row.hash, row.stage) == (analysis.hash, analysis.stage))?;
        let size = shader.sizes.iter_mut().find(|size| size.groups == Some(replay.groups))?;
        let stalled_ns = stalls::shown_by_replay(&size.figures, replay.gpu_ns?.median)?;
        let row = self.account.ranking.iter_mut().find(|row| row.hash == Some(analysis.hash))?;
        row.steady_ns = row.steady_ns - stalled_ns;
        for figures in [&mut size.figures, &mut shader.figures] {
            *figures.stalled_ns.get_or_insert_default() += stalled_ns;
        }
        self.account.steady_ns = self.account.steady_ns - stalled_ns;
        self.account.overview.stalled_ns += stalled_ns;
        self.findings.push(format!(
            "The calls of {} took {} more in all than its replay explains. They seem to have waited for a core, so its \
             time leaves that out.",
            shader.title,
            time(stalled_ns)
        ));
        Some(())
    }

    /// Lets replays and probes correct the ranking. Returns whether its first row has changed.
    pub fn weigh_evidence(&mut self, analyses: &[Analysis]) -> bool {
        let first = |summary: &Self| summary.account.ranking.first().map(|row| (row.kind, row.hash));
        let before = first(self);
        for analysis in analyses {
            self.leave_out_stalls(analysis);
        }
        let judged = |row: &Ranked| {
            let mut judged = row.clone();
            if let Some(stage) = self.stage_to_blame(row, analyses) {
                judged.blame(RankKind::from(Side::of(stage.stage)), stage, &self.account.titles);
                judged.blamed_ns = judged.steady_ns;
            }
            // This is kept in the row, because the other stages' analyses may not be.
            let analysis = judged.shader.as_ref().and_then(|shader| analysis_of(analyses, shader));
            if let Some(fraction) = analysis.and_then(|analysis| self.probed_fraction(row, analysis, analyses)) {
                judged.blamed_ns = judged.blamed_ns.min((row.steady_ns.fractional() * fraction).whole());
            }
            judged
        };
        self.account.ranking = ranking::merged(self.account.ranking.iter().map(judged).collect());
        self.account.choose_answer();
        first(self) != before
    }
}
