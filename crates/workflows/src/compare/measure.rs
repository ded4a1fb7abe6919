//! Checks and times variants against the captured shader.

use std::time::Duration;

use anyhow::Result;
use shaderprof_capture::Dispatch;
use shaderprof_replay::variants::{self, Bench, Lineup, Outputs, Reference, Tolerance, Variant};
use shaderprof_replay::{Adapter, Vulkan, WarmUp, activity};
use shaderprof_report::SCHEMA;
use shaderprof_report::compare::{Baseline, Candidate};
use shaderprof_spirv::Scalar;

use super::options::Options;
use super::replacement::Replacement;
use super::stopping::{StoppingRule, TIME_LIMIT};
use super::timing::{CAPTURED, time_in_turns};
use crate::input::{self, Input};
use crate::progress::{BarGuard, Progress, with_byte_bar};
use crate::worker;

/// A capture and the device to run its variants on. It exists only in a worker.
pub struct Session<'a> {
    pub options: &'a Options,
    pub input: Input,
    pub adapter: Adapter,
    pub progress: &'a dyn Progress,
    _announcement: activity::Scope,
}

fn candidate(groups: [u32; 3], local_size: Option<[u32; 3]>, outputs: Option<Outputs>) -> Candidate {
    let (outputs_match, varies) =
        (outputs.as_ref().map(Outputs::matches), outputs.as_ref().is_some_and(|own| own.varies));
    Candidate {
        groups,
        local_size,
        outputs_match,
        varies,
        difference: outputs.and_then(|own| own.mismatch),
        timing: None,
    }
}

impl<'a> Session<'a> {
    pub fn open(options: &'a Options, progress: &'a dyn Progress) -> Result<Self> {
        let input = Input::open_alone(&options.file, progress)?;
        let _announcement = worker::announce_dispatch(input.dispatch());
        let adapter = Vulkan::load()?.choose(options.device.as_deref(), &input.dispatch().origin.device)?;
        Ok(Self { options, input, adapter, progress, _announcement })
    }

    /// Checks one variant, and times it even if its outputs are wrong.
    pub fn measure(&self, variant: Variant) -> Result<(Baseline, Candidate)> {
        let (baseline, mut candidates) = self.check_and_time(vec![variant], |_| true, || self.stopping_rule())?;
        Ok((baseline, candidates.remove(0)))
    }

    /// Gives a candidate for each variant, in the same order. Those that are right are timed, for about `limit` in all.
    pub fn screen(&self, variants: Vec<Variant>, limit: Duration) -> Result<(Baseline, Vec<Candidate>)> {
        let rule = || StoppingRule::start(Some(self.options.time_limit.unwrap_or(limit)), limit);
        self.check_and_time(variants, |candidate| candidate.outputs_match == Some(true), rule)
    }

    /// The limit without `--time-limit`.
    pub fn usual_limit(&self) -> Duration {
        self.options.usual_time_limit.unwrap_or(TIME_LIMIT)
    }

    fn stopping_rule(&self) -> StoppingRule {
        StoppingRule::start(self.options.time_limit, self.usual_limit())
    }

    fn tolerance(&self) -> Tolerance {
        Tolerance {
            limit: self.options.tolerance,
            scalar: self.options.output_type.map(|float| Scalar::Float(float as u8)),
        }
    }

    fn bench<'b>(&self, lineup: &'b Lineup, input: &Input) -> Result<Bench<'b>> {
        let restoring = shaderprof_replay::Options { restore: true, ..Default::default() };
        Ok(with_byte_bar(self.progress, "loading", input.dispatch().resource_bytes(), |advance| {
            Bench::new(&self.adapter, lineup, restoring, input.contents(), advance)
        })?)
    }

    fn check_and_time(
        &self,
        variants: Vec<Variant>,
        is_timed: impl Fn(&Candidate) -> bool,
        start_rule: impl FnOnce() -> StoppingRule,
    ) -> Result<(Baseline, Vec<Candidate>)> {
        let mut lineup = Lineup::new(&self.adapter, self.input.dispatch())?;
        let added = variants.into_iter().map(|variant| (variant.groups(), variant.local_size, lineup.add(variant)));
        let added: Vec<_> = added.collect();
        let bench = self.bench(&lineup, &self.input)?;

        // These runs also warm each shader up, because some drivers compile at the first execution.
        let (bar, reference) = (BarGuard::new(self.progress), bench.reference()?);
        let mut candidates = Vec::new();
        for &(groups, local_size, number) in &added {
            bar.show_status(format!("checking outputs: {number} of {}", added.len()));
            candidates.push(candidate(groups, local_size, Some(bench.check(number, &reference, self.tolerance())?)));
        }
        let (timed, numbers): (Vec<_>, Vec<_>) =
            candidates.iter_mut().zip(added.iter().map(|added| added.2)).filter(|(own, _)| is_timed(own)).unzip();
        let is_warm = timed.is_empty() || bench.warm_up()?.has_settled;
        for (candidate, timing) in
            timed.into_iter().zip(time_in_turns(&|order| bench.time(order), &numbers, &start_rule(), &bar)?)
        {
            candidate.timing = timing;
        }
        Ok((self.baseline(&bench, &reference, is_warm)?, candidates))
    }

    /// Runs another capture's shader on that capture's inputs, on a second device of the same GPU.
    pub fn measure_apart(&self, other: &Input, new: &Replacement) -> Result<(Baseline, Candidate)> {
        let dispatch = Dispatch { shader: new.shader.clone(), grid: new.grid, ..other.dispatch().clone() };
        let lineups = [Lineup::new(&self.adapter, self.input.dispatch())?, Lineup::new(&self.adapter, &dispatch)?];
        let old_bench = self.bench(&lineups[0], &self.input)?;
        let _shader = activity::about(&dispatch.shader.name);
        let benches = [old_bench, self.bench(&lineups[1], other)?];
        let (bar, reference) = (BarGuard::new(self.progress), benches[0].reference()?);
        let outputs = benches[0].check_apart(&benches[1], &reference, self.tolerance())?;
        let mut candidate = candidate(dispatch.grid.groups, variants::local_size(&dispatch.shader)?, outputs);

        let is_warm = benches[0].warm_up()?.has_settled & benches[1].warm_up()?.has_settled;
        let run = |order: &[usize]| order.iter().map(|&number| Ok(benches[number].time(&[CAPTURED])?[0])).collect();
        candidate.timing = time_in_turns(&run, &[1], &self.stopping_rule(), &bar)?.remove(0);
        let mut baseline = self.baseline(&benches[0], &reference, is_warm)?;
        let notes = [&dispatch.notes[..], &other.notes, &benches[1].notes].concat();
        baseline.notes.extend(Vec::from_iter(notes.into_iter().filter(|note| !baseline.notes.contains(note))));
        Ok((baseline, candidate))
    }

    fn baseline(&self, bench: &Bench, reference: &Reference, is_warm: bool) -> Result<Baseline> {
        let dispatch = self.input.dispatch();
        let mut notes = [&dispatch.notes[..], &self.input.notes, &bench.notes].concat();
        notes.extend((!is_warm).then(|| WarmUp::STILL_FALLING.into()));
        if reference.changes_nothing {
            let note = "The captured shader changes nothing on these inputs, so matching outputs prove little. \
                        Capture another dispatch.";
            notes.push(note.into());
        }
        Ok(Baseline {
            schema: SCHEMA,
            device: self.adapter.name.clone(),
            driver: self.adapter.driver.clone(),
            shader: input::shader_id(dispatch),
            old_groups: dispatch.grid.groups,
            old_local_size: variants::local_size(&dispatch.shader)?,
            old_varies: reference.varies,
            tolerance: self.options.tolerance,
            notes,
        })
    }
}
