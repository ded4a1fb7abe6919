//! Checks and times variants against the captured shader.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use shaderprof_base::Nanoseconds;
use shaderprof_replay::Options;
use shaderprof_replay::variants::{self, Bench, Lineup, Tolerance, Variant};
use shaderprof_report::compare::{Baseline, Blocks, Candidate, Precision};
use shaderprof_report::{SCHEMA, ShaderId};

use super::Job;
use crate::terminal::progress;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const TIME_FOR_EACH: Duration = Duration::from_secs(2);
/// Without --time-limit, an interval that is still too wide to show a gain of 5% gets this many times as long.
const OVERTIME: u32 = 3;
/// Runs of each shader in a block.
const BLOCK_RUNS: usize = 2;
/// A variant's turn is about this long, so that a change in the machine's load reaches all variants alike.
const TURN: Duration = Duration::from_millis(100);

/// Gives a candidate for each variant, in order. Those with wrong outputs are timed only if `time_wrong`.
pub fn run(job: &Job, variants: Vec<Variant>, time_wrong: bool) -> Result<(Baseline, Vec<Candidate>)> {
    let Job { arguments, input, adapter } = job;
    let dispatch = input.dispatch();
    let mut lineup = Lineup::new(adapter, dispatch)?;
    let added = variants.into_iter().map(|variant| (variant.groups(), variant.local_size, lineup.add(variant)));
    let added: Vec<_> = added.collect();
    let bar = progress("loading", dispatch.parts().map(|part| dispatch.size_of(part)).sum());
    let bench =
        Bench::new(adapter, &lineup, Options { restore: true, ..Options::default() }, input.contents(), &|bytes| {
            bar.inc(bytes)
        })?;
    drop(bar);

    // These runs also warm each shader up: some drivers compile at the first execution.
    let status = ProgressBar::new_spinner().with_message("checking outputs").with_finish(ProgressFinish::AndClear);
    let reference = bench.reference()?;
    let tolerance = Tolerance { limit: arguments.tolerance, scalar: arguments.scalar };
    let (mut candidates, mut timed) = (Vec::new(), Vec::new());
    for &(groups, local_size, number) in &added {
        status.set_message(format!("checking outputs: {number} of {}", added.len()));
        let outputs = bench.check(number, &reference, tolerance)?;
        let (outputs_match, varies, difference) = (outputs.matches(), outputs.varies, outputs.mismatch);
        timed.extend((outputs_match || time_wrong).then(|| Lane::new(candidates.len(), number)));
        candidates.push(Candidate { groups, local_size, outputs_match, varies, difference, timing: None });
    }
    let usual = TIME_LIMIT.max(TIME_FOR_EACH * timed.len() as u32);
    race(&bench, &mut timed, arguments.time_limit.map_or([usual, usual * OVERTIME], |limit| [limit; 2]), &status)?;
    timed.iter().for_each(|lane| candidates[lane.candidate].timing = lane.blocks.timing());

    let mut notes = [&dispatch.notes[..], &input.notes, &bench.notes].concat();
    if reference.changes_nothing {
        notes.push("The captured shader changes nothing on these inputs, so matching outputs prove little. Capture another dispatch.".into());
    }
    let shader = &dispatch.shader;
    let baseline = Baseline {
        schema: SCHEMA,
        device: adapter.name.clone(),
        shader: ShaderId {
            name: shader.name.clone(),
            hash: shader.hash.to_string(),
            entry_point: shader.entry_point.clone(),
        },
        old_groups: dispatch.grid.groups,
        old_local_size: variants::local_size(shader)?,
        old_varies: reference.varies,
        tolerance: arguments.tolerance,
        notes,
    };
    Ok((baseline, candidates))
}

/// One variant's contest with the captured shader.
struct Lane {
    candidate: usize,
    number: usize,
    blocks: Blocks,
    blocks_in_turn: usize,
    /// Every look at the interval is a chance to stop by luck, so they grow rarer.
    next_look: usize,
    precision: Precision,
}

impl Lane {
    fn new(candidate: usize, number: usize) -> Self {
        Self {
            candidate,
            number,
            blocks: Blocks::default(),
            blocks_in_turn: 1,
            next_look: 0,
            precision: Precision::Vague,
        }
    }

    fn take_turn(&mut self, bench: &Bench) -> Result<()> {
        let (started, mut random) = (Instant::now(), fastrand::Rng::new());
        // The order within each pair is random, so no rhythm of the machine can favour one side.
        let pair = |_| if random.bool() { [0, self.number] } else { [self.number, 0] };
        let order: Vec<usize> = (0..self.blocks_in_turn * BLOCK_RUNS).flat_map(pair).collect();
        let runs: Vec<(usize, Nanoseconds)> = order.iter().copied().zip(bench.time(&order)?).collect();
        for block in runs.chunks(2 * BLOCK_RUNS) {
            let of =
                |wanted| Vec::from_iter(block.iter().filter(|(number, _)| *number == wanted).map(|(_, time)| *time));
            self.blocks.add(&of(0), &of(self.number));
        }
        let affordable = TURN.div_duration_f64(started.elapsed()) * self.blocks_in_turn as f64;
        self.blocks_in_turn = (affordable as usize).clamp(1, 2 * self.blocks_in_turn);
        if self.blocks.count() >= self.next_look {
            self.next_look = self.blocks.count() * 5 / 4;
            self.precision = self.blocks.precision();
        }
        Ok(())
    }
}

/// Past its limit, a lane goes on only until it has an interval at all.
fn race(bench: &Bench, lanes: &mut [Lane], [limit, overtime]: [Duration; 2], status: &ProgressBar) -> Result<()> {
    let started = Instant::now();
    let is_open = |lane: &Lane| match lane.precision {
        Precision::Vague => started.elapsed() < overtime || !lane.blocks.has_interval(),
        Precision::Useful => started.elapsed() < limit,
        Precision::Settled => false,
    };
    while lanes.iter().any(is_open) {
        for lane in lanes.iter_mut().filter(|lane| is_open(lane)) {
            status.set_message(format!("timing: {} s", started.elapsed().as_secs()));
            lane.take_turn(bench)?;
        }
    }
    Ok(())
}
