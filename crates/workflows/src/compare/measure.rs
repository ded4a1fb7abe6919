//! Checks and times variants against the captured shader.

use std::time::{Duration, Instant};

use anyhow::Result;
use shaderprof_base::Nanoseconds;
use shaderprof_replay::variants::{self, Bench, Lineup, Tolerance, Variant};
use shaderprof_replay::{Adapter, Vulkan, WarmUp, activity};
use shaderprof_report::SCHEMA;
use shaderprof_report::compare::{Baseline, Blocks, Candidate, Precision};
use shaderprof_spirv::Scalar;

use super::options::Options;
use super::stopping::{StoppingRule, TIME_LIMIT};
use crate::input::{self, Input};
use crate::progress::{BarGuard, Progress, with_byte_bar};
use crate::worker;

/// By default, timing may last this long for each variant, if that is more than the usual limit.
const TIME_FOR_EACH: Duration = Duration::from_secs(2);
/// A block has this many runs of each of the two shaders, and gives one ratio.
const BLOCK_RUNS: usize = 2;
/// A variant's turn is about this long, so that a change in the machine's load reaches all variants alike.
const TURN: Duration = Duration::from_millis(100);
/// The captured shader's number on the bench.
const CAPTURED: usize = 0;

/// Whether a variant whose outputs are wrong is timed all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WrongOutputs {
    Timed,
    NotTimed,
}

/// A capture and the device to run its variants on. It exists only in a worker.
pub struct Session<'a> {
    pub options: &'a Options,
    pub input: Input,
    pub adapter: Adapter,
    progress: &'a dyn Progress,
    _announcement: activity::Scope,
}

impl<'a> Session<'a> {
    pub fn open(options: &'a Options, progress: &'a dyn Progress) -> Result<Self> {
        let input = Input::open_alone(&options.file, progress)?;
        let _announcement = worker::announce_dispatch(input.dispatch());
        let adapter = Vulkan::load()?.choose(options.device.as_deref(), &input.dispatch().origin.device)?;
        Ok(Self { options, input, adapter, progress, _announcement })
    }

    /// Gives a candidate for each variant, in the same order.
    pub fn measure(&self, variants: Vec<Variant>, wrong: WrongOutputs) -> Result<(Baseline, Vec<Candidate>)> {
        let Self { options, input, adapter, progress, .. } = self;
        let dispatch = input.dispatch();
        let mut lineup = Lineup::new(adapter, dispatch)?;
        let added = variants.into_iter().map(|variant| (variant.groups(), variant.local_size, lineup.add(variant)));
        let added: Vec<_> = added.collect();
        let restoring = shaderprof_replay::Options { restore: true, ..Default::default() };
        let bench = with_byte_bar(*progress, "loading", dispatch.resource_bytes(), |advance| {
            Bench::new(adapter, &lineup, restoring, input.contents(), advance)
        })?;

        // These runs also warm each shader up, because some drivers compile at the first execution.
        let bar = BarGuard::new(*progress);
        let reference = bench.reference()?;
        let scalar = options.output_type.map(|float| Scalar::Float(float as u8));
        let tolerance = Tolerance { limit: options.tolerance, scalar };
        let (mut candidates, mut timers) = (Vec::new(), Vec::new());
        for &(groups, local_size, number) in &added {
            bar.show_status(format!("checking outputs: {number} of {}", added.len()));
            let outputs = bench.check(number, &reference, tolerance)?;
            let (outputs_match, varies, difference) = (outputs.matches(), outputs.varies, outputs.mismatch);
            if outputs_match || wrong == WrongOutputs::Timed {
                timers.push(VariantTimer::new(candidates.len(), number));
            }
            candidates.push(Candidate { groups, local_size, outputs_match, varies, difference, timing: None });
        }
        let is_warm = timers.is_empty() || bench.warm_up()?.has_settled;
        time_in_turns(&bench, &mut timers, options.time_limit, &bar)?;
        for timer in &timers {
            candidates[timer.candidate].timing = timer.blocks.timing();
        }

        let mut notes = [&dispatch.notes[..], &input.notes, &bench.notes].concat();
        notes.extend((!is_warm).then(|| WarmUp::STILL_FALLING.into()));
        if reference.changes_nothing {
            let note = "The captured shader changes nothing on these inputs, so matching outputs prove little. \
                        Capture another dispatch.";
            notes.push(note.into());
        }
        let baseline = Baseline {
            schema: SCHEMA,
            device: adapter.name.clone(),
            shader: input::shader_id(dispatch),
            old_groups: dispatch.grid.groups,
            old_local_size: variants::local_size(&dispatch.shader)?,
            old_varies: reference.varies,
            tolerance: options.tolerance,
            notes,
        };
        Ok((baseline, candidates))
    }
}

/// Times one variant against the captured shader.
struct VariantTimer {
    /// The variant's index among the candidates.
    candidate: usize,
    /// The variant's number on the bench.
    number: usize,
    blocks: Blocks,
    blocks_in_turn: usize,
    /// The count of blocks at which the interval is next judged. Each judgement is a chance to stop by luck, so they
    /// grow rarer.
    next_judgement: usize,
    precision: Precision,
}

impl VariantTimer {
    fn new(candidate: usize, number: usize) -> Self {
        Self {
            candidate,
            number,
            blocks: Blocks::default(),
            blocks_in_turn: 1,
            next_judgement: 0,
            precision: Precision::Vague,
        }
    }

    fn take_turn(&mut self, bench: &Bench) -> Result<()> {
        let (started, mut random) = (Instant::now(), fastrand::Rng::new());
        // The order within each pair is random, so no rhythm of the machine can favour one side.
        let pair = |_| if random.bool() { [CAPTURED, self.number] } else { [self.number, CAPTURED] };
        let order: Vec<usize> = (0..self.blocks_in_turn * BLOCK_RUNS).flat_map(pair).collect();
        let runs: Vec<(usize, Nanoseconds)> = order.iter().copied().zip(bench.time(&order)?).collect();
        for block in runs.chunks(2 * BLOCK_RUNS) {
            let times_of =
                |wanted| Vec::from_iter(block.iter().filter(|(number, _)| *number == wanted).map(|(_, time)| *time));
            self.blocks.add(&times_of(CAPTURED), &times_of(self.number));
        }
        let affordable = TURN.div_duration_f64(started.elapsed()) * self.blocks_in_turn as f64;
        self.blocks_in_turn = (affordable as usize).clamp(1, 2 * self.blocks_in_turn);
        if self.blocks.count() >= self.next_judgement {
            self.next_judgement = self.blocks.count() * 5 / 4;
            self.precision = self.blocks.precision();
        }
        Ok(())
    }
}

/// Times each variant until its ratio is precise or the time is up. A variant that has no interval at all continues.
fn time_in_turns(bench: &Bench, timers: &mut [VariantTimer], limit: Option<Duration>, bar: &BarGuard) -> Result<()> {
    let rule = StoppingRule::start(limit, TIME_LIMIT.max(TIME_FOR_EACH * timers.len() as u32));
    let needs_more = |timer: &VariantTimer| rule.needs_more(timer.precision, &timer.blocks);
    while timers.iter().any(needs_more) {
        for timer in timers.iter_mut().filter(|timer| needs_more(timer)) {
            bar.show_status(format!("timing: {} s", rule.started.elapsed().as_secs()));
            timer.take_turn(bench)?;
        }
    }
    Ok(())
}
