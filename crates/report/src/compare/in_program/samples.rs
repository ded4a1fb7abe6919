//! Reads the times of the old and the new shader from a trace, frame by frame, and sets them against each other.
//!
//! A frame is compared only with frames of its own shape, so that a program whose submits differ in size has its large
//! ones held against large ones. Each shape then counts by its part of the time.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::path::Path;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use shaderprof_base::{DriverTraits, Nanoseconds, ObjectId, ShaderHash, statistics};
use shaderprof_trace::{self as trace, Execution, Outcome, Process, WorkKind};

use crate::compare::Blocks;

/// A block is complete once the shapes that it has both sides of make up this much of the time.
const COVERAGE: f64 = 0.8;
/// It also has this many frames of each side.
const BLOCK_FRAMES: usize = 2;
/// A scene can change for good. So a block is judged by its own shapes alone once it has this fraction of all frames,
/// and this many frames for each shape.
const LONGEST_BLOCK: (usize, usize) = (12, 8);

const OWN: usize = 0;
const PASS: usize = 1;
const FRAME: usize = 2;

/// One frame that ran only the old shader, or only the new.
#[derive(Clone, Copy, Debug)]
struct Sample {
    has_edit: bool,
    shape: u64,
    /// The times of the shader's own work, of its passes, and of all work.
    times: [Nanoseconds; 3],
}

/// The frames of one run.
#[derive(Default)]
pub struct Samples {
    frames: Vec<Sample>,
    /// The frames in which the driver compiled, without the calls in which it did.
    first_frames: Vec<Sample>,
    /// How many frames ran the shader at all.
    pub frames_with_shader: usize,
    /// The shader's draws have no times of their own, so those of their passes stand in.
    pub is_timed_by_pass: bool,
    pub are_presented: bool,
    pub frame_wall_ns: Option<Nanoseconds>,
}

#[derive(Default)]
struct FrameTally {
    has_side: [bool; 2],
    /// Some of the shader's work was not timed, or ran outside the comparison.
    is_spoilt: bool,
    has_first_use: bool,
    times: [Nanoseconds; 3],
    /// The calls of each kind and magnitude.
    calls: BTreeMap<(WorkKind, [u32; 3]), u32>,
    /// The pass that is being read, until its time has been counted.
    pass_ns: Option<Nanoseconds>,
    pass_size: [u32; 3],
}

struct Reader<'a> {
    processes: &'a [Process],
    hashes: &'a [ShaderHash],
    compiles_at_first_use: bool,
    has_run: FxHashSet<(usize, ObjectId)>,
    frames: BTreeMap<(usize, u64), FrameTally>,
    /// How many of the shader's draws have a time of their own, and how many have not.
    draws: [u64; 2],
}

impl Reader<'_> {
    fn add(&mut self, execution: &Execution) {
        let Execution { process, kind, object, outcome, .. } = *execution;
        let Some((submit, recorded)) = execution.submit.zip(self.processes.get(process)) else { return };
        let (frame, ns) = (self.frames.entry((process, submit.frame)).or_default(), outcome.nanoseconds());
        if kind != WorkKind::Draw {
            frame.times[FRAME] += ns.unwrap_or_default();
            (frame.pass_ns, frame.pass_size) = (ns.filter(|_| kind == WorkKind::Pass), execution.size);
        }
        let Some(program) = recorded.catalog.program(object).filter(|_| kind.runs_shaders()) else { return };
        let Some(has_edit) = program.is_edited else {
            frame.is_spoilt |= program.stages.iter().any(|stage| self.hashes.contains(&stage.shader_hash()));
            return;
        };
        frame.has_side[usize::from(has_edit)] = true;
        frame.is_spoilt |= outcome == Outcome::Untimed;
        if self.has_run.insert((process, object)) && self.compiles_at_first_use {
            frame.has_first_use = true;
            frame.times[FRAME] = frame.times[FRAME] - frame.pass_ns.take().or(ns).unwrap_or_default();
            return;
        }
        frame.times[OWN] += ns.unwrap_or_default();
        frame.times[PASS] += frame.pass_ns.take().unwrap_or_default();
        let size = if kind == WorkKind::Draw { frame.pass_size } else { execution.size };
        *frame.calls.entry((kind, size.map(magnitude))).or_default() += execution.count;
        if kind == WorkKind::Draw {
            self.draws[usize::from(!matches!(outcome, Outcome::Measured(_)))] += 1;
        }
    }
}

fn magnitude(number: u32) -> u32 {
    number.checked_ilog2().map_or(0, |bits| bits + 1)
}

fn hash_of(shape: impl Hash) -> u64 {
    FxBuildHasher.hash_one(shape)
}

impl Samples {
    /// Reads a trace, which may still be growing. `hashes` are those of the shaders that are compared.
    pub fn read(path: &Path, hashes: &[ShaderHash]) -> Result<Self, trace::Error> {
        // The last frame may not be whole, and later ones can have programs that this reading has not seen.
        let mut last_frames = FxHashMap::<usize, u64>::default();
        let processes = trace::read(path, |execution| {
            let last = last_frames.entry(execution.process).or_default();
            *last = execution.submit.unwrap_or_default().frame.max(*last);
        })?;
        let driver = DriverTraits::of_any(
            processes.iter().flat_map(|process| process.devices.values()).map(|origin| origin.driver()),
        );
        let (has_run, frames, draws) = Default::default();
        let compiles_at_first_use = driver.compiles_at_first_use;
        let mut reader = Reader { processes: &processes, hashes, compiles_at_first_use, has_run, frames, draws };
        trace::read(path, |execution| reader.add(execution))?;

        let presents = processes.iter().max_by_key(|process| process.frames).map_or(&[][..], |process| &process.calls);
        let presents =
            statistics::sorted(presents.iter().filter(|call| call.kind.is_present()).map(|call| call.end.0 as f64));
        let mut samples = Self {
            is_timed_by_pass: reader.draws[1] > reader.draws[0],
            are_presented: !presents.is_empty(),
            frame_wall_ns: statistics::median(presents.windows(2).map(|pair| pair[1] - pair[0]))
                .map(|ns| Nanoseconds(ns as u64)),
            ..Self::default()
        };
        for ((process, number), mut frame) in reader.frames {
            let [has_old, has_edit] = frame.has_side;
            let is_whole = processes[process].complete || last_frames.get(&process).is_some_and(|&last| number < last);
            samples.frames_with_shader += usize::from(has_old || has_edit || frame.is_spoilt);
            if samples.is_timed_by_pass {
                frame.times[OWN] = frame.times[PASS];
            }
            if has_old == has_edit || frame.is_spoilt || frame.times[OWN].0 == 0 || !is_whole {
                continue;
            }
            let shape = hash_of(Vec::from_iter(frame.calls.into_iter().map(|(call, count)| (call, magnitude(count)))));
            let frames = if frame.has_first_use { &mut samples.first_frames } else { &mut samples.frames };
            frames.push(Sample { has_edit, shape, times: frame.times });
        }
        Ok(samples)
    }

    /// How many frames can be compared.
    pub fn count(&self) -> usize {
        self.frames.len()
    }

    /// A program that does all its work in one submit has only frames in which the driver compiled.
    fn best_frames(&self) -> &[Sample] {
        if self.frames.is_empty() { &self.first_frames } else { &self.frames }
    }
}

/// The frames of one block, by their shape and then their side.
#[derive(Default)]
struct Block(FxHashMap<u64, [Vec<[Nanoseconds; 3]>; 2]>);

impl Block {
    fn add(&mut self, sample: &Sample) {
        self.0.entry(sample.shape).or_default()[usize::from(sample.has_edit)].push(sample.times);
    }

    fn frames(&self) -> usize {
        self.0.values().flatten().map(Vec::len).sum()
    }

    /// The shapes that have at least this many frames of each side.
    fn matched(&self, least: usize) -> impl Iterator<Item = (&u64, &[Vec<[Nanoseconds; 3]>; 2])> {
        self.0.iter().filter(move |(_, sides)| sides.iter().all(|frames| frames.len() >= least))
    }

    /// The part of the time of the shapes in `all` that this block can speak for.
    fn coverage_of(&self, all: &FxHashMap<u64, f64>, least: usize) -> f64 {
        self.matched(least).filter_map(|(shape, _)| all.get(shape)).sum::<f64>() / all.values().sum::<f64>()
    }

    /// The time of each shape, from its usual frame, so that one stall does not decide what matters.
    fn weights(&self) -> FxHashMap<u64, f64> {
        let weight = |sides: &[Vec<[Nanoseconds; 3]>; 2]| {
            let times = sides.iter().flatten().map(|times| times[OWN].0 as f64);
            statistics::lower_median(times.clone()).unwrap_or(0.0) * times.count() as f64
        };
        self.0.iter().map(|(&shape, sides)| (shape, weight(sides))).collect()
    }
}

/// What the edit does to the time of the shader's own work, of its passes and of the frame.
#[derive(Clone, Default)]
pub struct Effects {
    pub own: Blocks,
    pub pass: Blocks,
    pub frame: Blocks,
}

impl Effects {
    /// Adds a run in which the shaders took turns.
    pub fn add_turns(&mut self, samples: &Samples) {
        let mut all = Block::default();
        samples.frames.iter().for_each(|sample| all.add(sample));
        let weights = all.weights();
        let longest = (samples.count() / LONGEST_BLOCK.0).max(LONGEST_BLOCK.1 * weights.len());
        let mut block = Block::default();
        for sample in &samples.frames {
            block.add(sample);
            // Weighing the block's own shapes takes a sort, so it is done only once for each further `longest` frames.
            let is_long = block.frames().is_multiple_of(longest) && block.coverage_of(&block.weights(), 1) >= COVERAGE;
            if is_long || block.coverage_of(&weights, BLOCK_FRAMES) >= COVERAGE {
                self.add_block(&std::mem::take(&mut block));
            }
        }
    }

    /// Adds one run of each shader. It returns false if they have no frames that can be compared.
    pub fn add_runs(&mut self, runs: &[Samples; 2]) -> bool {
        let mut block = Block::default();
        runs.iter().flat_map(Samples::best_frames).for_each(|sample| block.add(sample));
        let has_match = block.matched(1).next().is_some();
        if has_match {
            self.add_block(&block);
        }
        has_match
    }

    /// Other work on the machine only ever adds time, so each side counts with the lower quartile of its frames.
    fn add_block(&mut self, block: &Block) {
        for (index, blocks) in [(OWN, &mut self.own), (PASS, &mut self.pass), (FRAME, &mut self.frame)] {
            let (mut totals, mut times) = ([0.0; 2], [Vec::new(), Vec::new()]);
            for (_, sides) in block.matched(1) {
                for (side, frames) in sides.iter().enumerate() {
                    let sorted = statistics::sorted(frames.iter().map(|times| times[index].0 as f64));
                    totals[side] += sorted[(sorted.len() - 1) / 4] * (sides[0].len() + sides[1].len()) as f64;
                    times[side].extend(frames.iter().map(|times| times[index]));
                }
            }
            if totals.iter().all(|&total| total > 0.0) {
                blocks.add_ratio(totals[1] / totals[0], &times[0], &times[1]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames of the given shapes in turn, each with its old and its new time. The sides take turns of two frames.
    fn ratio_of(frames: u64, shape_of: impl Fn(u64) -> (u64, [u64; 2])) -> f64 {
        let sample = |frame: u64| {
            let ((shape, times), has_edit) = (shape_of(frame), (hash_of(frame / 4) >> 20 ^ (frame / 2)) & 1 == 1);
            Sample { has_edit, shape, times: [Nanoseconds(times[usize::from(has_edit)]); 3] }
        };
        let mut effects = Effects::default();
        effects.add_turns(&Samples { frames: (0..frames).map(sample).collect(), ..Samples::default() });
        effects.own.timing().unwrap().ratio.estimate
    }

    #[test]
    fn a_rare_large_submit_counts_by_its_time_and_not_by_its_number() {
        let ratio = ratio_of(2000, |frame| if frame % 11 == 0 { (1, [90_000, 45_000]) } else { (2, [1000; 2]) });
        assert!((0.53..0.57).contains(&ratio), "{ratio}");
    }

    #[test]
    fn a_scene_that_changes_for_good_still_has_blocks() {
        assert_eq!(ratio_of(400, |frame| if frame < 200 { (1, [1000, 800]) } else { (2, [2000, 1600]) }), 0.8);
    }
}
