//! Divides the run into frames, and says what made the slow ones slow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use shaderprof_base::{Nanoseconds, ObjectId, statistics};
use shaderprof_trace::{Call, CallKind, WorkKind};

use super::first_uses::FirstUse;
use super::ledger::Ledger;

/// A hitch exceeds the median frame by this many times the median deviation, but that limit is kept between half the
/// median and all of it. It is also `LEAST_HITCH` longer, which keeps the jitter of very short frames out.
const HITCH_DEVIATIONS: u64 = 10;
const LEAST_HITCH: Nanoseconds = Nanoseconds(2_000_000);
/// Fewer frames than this do not show what is usual.
const LEAST_FRAMES: usize = 4;
/// Without a surface, a program's round is often one long submit among short ones. If this many submits are long, and
/// this fraction of all, they are its normal course, and only those that stand out among them are hitches.
const MANY_LONG_SUBMITS: usize = 15;
const LONG_SUBMITS_FRACTION: usize = 8;

/// What a frame's time can go to. The order is that of [`Frame::parts_ns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HitchCause {
    /// The time in which the GPU was idle and no pipeline was being created.
    Cpu,
    /// Creating modules and pipelines, and what first uses took beyond the usual.
    Compile,
    Gpu,
    /// Copies, fills and clears.
    Transfer,
}

impl HitchCause {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Compile, Self::Gpu, Self::Transfer];

    pub fn name(self) -> &'static str {
        ["cpu", "compile", "gpu", "transfer"][self as usize]
    }

    /// The cause's extra time is multiplied by this before causes are compared. The trace shows only the driver's part
    /// of a compile or an upload. Building the shader or filling the staging buffer shows as the CPU's time.
    fn weight(self) -> u64 {
        match self {
            Self::Cpu | Self::Gpu => 1,
            Self::Compile | Self::Transfer => 4,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// Its number, as `--skip` counts them.
    pub number: u64,
    /// Its start and end, on the clock of the trace's timeline.
    pub start: Nanoseconds,
    pub end: Nanoseconds,
    /// What the time between those went to, for each of [`HitchCause::ALL`]. That can be work of an earlier frame.
    pub parts_ns: [Nanoseconds; 4],
}

impl Frame {
    pub fn ns(&self) -> Nanoseconds {
        self.end - self.start
    }
}

/// The frames of the one process that has the most. Processes that present come before those that do not.
#[derive(Debug, Default)]
pub struct Frames {
    /// The process's index.
    pub process: usize,
    /// Whether frames end at presents. Otherwise each submit of work is a frame, which ends when that work does.
    pub are_presented: bool,
    /// The frames in order. Each starts where the one before it ends, and the first at its first submit.
    pub all: Vec<Frame>,
    are_synced: bool,
    /// The frames in which a pipeline with new shaders was created and used.
    with_new_shaders: BTreeSet<u64>,
}

/// Its fields are `frame_times` in the JSON of `report`.
#[derive(Debug, Default, Serialize)]
pub struct FrameTimes {
    pub count: u64,
    /// See [`Frames::are_presented`].
    pub presented: bool,
    pub median_ns: Option<Nanoseconds>,
    pub p99_ns: Option<Nanoseconds>,
    /// The frames in a second, at the median.
    pub rate: Option<f64>,
    /// The frames that stand out, worst first.
    pub hitches: Vec<Hitch>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Hitch {
    pub frame: u64,
    pub ns: Nanoseconds,
    pub cause: HitchCause,
    /// How much more time went to the cause than in a usual frame.
    pub cause_ns: Nanoseconds,
}

fn median(values: impl Iterator<Item = Nanoseconds>) -> Option<Nanoseconds> {
    statistics::median(values.map(|value| value.0 as f64)).map(|median| Nanoseconds(median as u64))
}

impl Frames {
    /// The number of the first frame that was recorded.
    pub fn first_number(&self) -> Option<u64> {
        self.all.first().map(|frame| frame.number)
    }

    pub(crate) fn of(ledger: &Ledger) -> Self {
        let mut submits = vec![BTreeMap::<u64, [Nanoseconds; 2]>::new(); ledger.processes.len()];
        for stretch in &ledger.activity.stretches {
            let [at, end] = submits[stretch.process].entry(stretch.submit.frame).or_insert([stretch.submit.at; 2]);
            (*at, *end) = (stretch.submit.at.min(*at), stretch.end.max(*end));
        }
        let size = |&process: &usize| (ledger.processes[process].frames, submits[process].len(), Reverse(process));
        let Some(process) = (0..submits.len()).max_by_key(size) else { return Self::default() };

        let (submits, recorded) = (&submits[process], &ledger.processes[process]);
        let mut presents: Vec<&Call> = recorded.calls.iter().filter(|call| call.kind.is_present()).collect();
        presents.sort_by_key(|call| call.end);
        let are_presented = recorded.frames > 0;
        let mut start = ledger.activity.beginnings().get(&process).copied();
        let ends: Vec<(u64, Nanoseconds)> = if are_presented {
            // The trace also has the present that ends the last skipped frame.
            let skipped = presents.len().saturating_sub(recorded.frames as usize);
            start = presents[..skipped].last().map(|call| call.end).or(start);
            presents[skipped..].iter().map(|call| (call.frame, call.end)).collect()
        } else {
            submits.iter().map(|(&number, &[_, end])| (number, end)).collect()
        };
        let mut all = Vec::new();
        for (number, end) in ends {
            // A frame that is presented before anything was submitted has no known start.
            let begun = start.filter(|&start| start <= end || !all.is_empty());
            all.extend(begun.map(|start| Frame { number, start, end: end.max(start), parts_ns: Default::default() }));
            start = Some(all.last().map_or(end, |frame| frame.end));
        }
        let are_synced =
            2 * presents.iter().filter(|call| call.kind == CallKind::SyncedPresent).count() > presents.len();
        let mut frames = Self { process, are_presented, all, are_synced, with_new_shaders: BTreeSet::new() };
        frames.divide_time(ledger);
        frames
    }

    /// Gives each frame that overlaps a span of time its part of `amount_ns`, by changing its time for `cause`.
    fn spread(
        &mut self,
        [start, end]: [Nanoseconds; 2],
        amount_ns: Nanoseconds,
        cause: HitchCause,
        change: fn(Nanoseconds, Nanoseconds) -> Nanoseconds,
    ) {
        let first = self.all.partition_point(|frame| frame.end <= start);
        for frame in self.all[first..].iter_mut().take_while(|frame| start < end && frame.start < end) {
            let overlap = frame.end.min(end) - frame.start.max(start);
            let part = &mut frame.parts_ns[cause as usize];
            *part = change(*part, (amount_ns.fractional() * overlap.ratio_to(end - start)).whole());
        }
    }

    fn divide_time(&mut self, ledger: &Ledger) {
        use std::ops::{Add, Sub};
        let mut stretches = Vec::from_iter(&ledger.activity.stretches);
        stretches.sort_by_key(|stretch| stretch.start);
        // Several queues can be working at once, or several threads creating, and that time counts only once.
        let mut counted_until = Nanoseconds(0);
        for stretch in stretches {
            let (start, end) = (stretch.start.max(counted_until), stretch.end);
            let transfer_ns = stretch.transfer_ns.min(end - start);
            self.spread([start, end], end - start - transfer_ns, HitchCause::Gpu, Add::add);
            self.spread([start, end], transfer_ns, HitchCause::Transfer, Add::add);
            counted_until = counted_until.max(end);
        }
        for first in &ledger.first_uses {
            if let Some((start, ns)) = first.execution.start.zip(compiling_ns(ledger, first)) {
                self.spread([start, start + ns], ns, HitchCause::Gpu, Sub::sub);
                self.spread([start, start + ns], ns, HitchCause::Compile, Add::add);
            }
        }
        let calls = ledger.processes[self.process].calls.iter();
        let mut creations: Vec<_> =
            calls.filter(|call| matches!(call.kind, CallKind::CreateModule | CallKind::CreatePipelines)).collect();
        creations.sort_by_key(|call| call.start);
        counted_until = Nanoseconds(0);
        for call in creations {
            let start = call.start.max(counted_until);
            self.spread([start, call.end], call.end - start, HitchCause::Compile, Add::add);
            counted_until = counted_until.max(call.end);
        }
        for frame in &mut self.all {
            // Creating can go on beside the GPU's work, and then only the rest of the frame is put down to it.
            let (whole_ns, [_, compile_ns, gpu_ns, transfer_ns]) = (frame.ns(), frame.parts_ns);
            let compile_ns = compile_ns.min(whole_ns - gpu_ns - transfer_ns);
            frame.parts_ns = [whole_ns - compile_ns - gpu_ns - transfer_ns, compile_ns, gpu_ns, transfer_ns];
        }
        let new = ledger.first_uses.iter().filter(|first| first.is_new && first.execution.process == self.process);
        let fresh = new.filter(|first| first.execution.kind != WorkKind::Pass && is_fresh(ledger, first));
        self.with_new_shaders = fresh.filter_map(|first| Some(first.execution.submit?.frame)).collect();
    }

    pub(crate) fn times(&self) -> FrameTimes {
        let mut sorted: Vec<Nanoseconds> = self.all.iter().map(Frame::ns).collect();
        sorted.sort_unstable();
        let Some(median_ns) = median(sorted.iter().copied()) else { return FrameTimes::default() };
        let usual = HitchCause::ALL
            .map(|cause| median(self.all.iter().map(|frame| frame.parts_ns[cause as usize])).unwrap_or_default());
        let hitch = |frame: &Frame| {
            let mut extra =
                HitchCause::ALL.map(|cause| (cause, frame.parts_ns[cause as usize] - usual[cause as usize]));
            // With a warm cache the driver's part is small, and most of the time goes to the program building the shaders.
            if self.with_new_shaders.contains(&frame.number) {
                let cpu_ns = std::mem::take(&mut extra[HitchCause::Cpu as usize].1);
                extra[HitchCause::Compile as usize].1 += cpu_ns;
            }
            let (cause, extra_ns) = extra.into_iter().rev().max_by_key(|&(cause, ns)| ns * cause.weight())?;
            let cause_ns = extra_ns.min(frame.ns() - median_ns);
            Some(Hitch { frame: frame.number, ns: frame.ns(), cause, cause_ns })
        };
        let deviation = median(sorted.iter().map(|&ns| ns.max(median_ns) - ns.min(median_ns))).unwrap_or_default();
        let limit = median_ns + (deviation * HITCH_DEVIATIONS).clamp(median_ns / 2, median_ns).max(LEAST_HITCH);
        let slow = self.all.iter().filter(|frame| sorted.len() >= LEAST_FRAMES && frame.ns() > limit);
        let mut hitches: Vec<Hitch> = slow.filter_map(hitch).collect();
        hitches.sort_by_key(|hitch| Reverse(hitch.ns));
        if !self.are_presented && hitches.len() >= MANY_LONG_SUBMITS.max(sorted.len() / LONG_SUBMITS_FRACTION) {
            let usual_long_ns = hitches[hitches.len() / 2].ns;
            hitches.retain(|hitch| hitch.ns > usual_long_ns * 2);
        }
        FrameTimes {
            count: sorted.len() as u64,
            presented: self.are_presented,
            median_ns: Some(median_ns),
            p99_ns: sorted.get(statistics::percentile_rank(sorted.len(), 99)).copied(),
            rate: (median_ns.0 > 0).then(|| 1e9 / median_ns.0 as f64),
            hitches,
        }
    }

    /// Whether the program asked for vertical sync, and its frames come as evenly and as often as a display's refreshes.
    /// A swapchain without a display takes the same mode and waits for nothing.
    pub(super) fn keep_pace_with_a_display(&self) -> bool {
        const REFRESH_RATES: [f64; 19] =
            [24., 25., 30., 40., 48., 50., 60., 72., 75., 85., 90., 100., 120., 144., 165., 175., 180., 240., 360.];
        /// Frames must be even for at least this long.
        const LEAST_EVEN: Nanoseconds = Nanoseconds(125_000_000);
        const JITTER: f64 = 0.15;
        let Some(median_ns) = median(self.all.iter().map(Frame::ns)) else { return false };
        let is_near = |ns: Nanoseconds, usual: f64, tolerance| (ns.0 as f64 / usual - 1.0).abs() < tolerance;
        let even = self.all.iter().filter(|frame| is_near(frame.ns(), median_ns.0 as f64, JITTER)).count();
        // High rates lie close together, and a program that waits for nothing often runs near one by chance.
        let tolerance = |rate: f64| if rate > 100.0 { 0.005 } else { 0.03 };
        let is_refresh_rate = REFRESH_RATES.iter().any(|&rate| is_near(median_ns, 1e9 / rate, tolerance(rate)));
        self.are_synced && is_refresh_rate && median_ns * even as u64 >= LEAST_EVEN && 2 * even > self.all.len()
    }
}

/// Whether a first use is of a pipeline that was created in its own frame.
fn is_fresh(ledger: &Ledger, FirstUse { execution, group, .. }: &FirstUse) -> bool {
    let group = &ledger.groups[*group];
    let is_from_this_frame = |program: &ObjectId| {
        let created_in = ledger.catalog(&group.key).program(*program).and_then(|program| program.created_in_frame);
        created_in.is_some() && created_in == execution.submit.map(|submit| submit.frame)
    };
    match execution.kind {
        WorkKind::Pass => !group.drawn.is_empty() && group.drawn.iter().all(is_from_this_frame),
        _ => is_from_this_frame(&execution.object),
    }
}

/// How much of a first use went to compiling. One that has nothing to be compared with counts whole, if the driver
/// compiles in it and its pipeline is fresh.
fn compiling_ns(ledger: &Ledger, first: &FirstUse) -> Option<Nanoseconds> {
    let is_all_compiling = || ledger.driver.compiles_at_first_use && is_fresh(ledger, first);
    first.excess_ns.or_else(|| first.execution.outcome.nanoseconds().filter(|_| is_all_compiling()))
}
