//! Says how the run's wall time divides into work and idleness, and what the program asked of the driver.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{Call, CallKind};

use super::frames::Frames;
use super::gaps::{Gap, GapCause, Occupancy};
use super::ledger::Ledger;
use super::names::Titles;

const LISTED_GAPS: usize = 5;
/// Among at least `ONE_OFF_AMONG` gaps, one that is `ONE_OFF_FACTOR` times as long as any other is no part of the steady
/// run. Loading a level makes such a gap.
const ONE_OFF_AMONG: usize = 8;
const ONE_OFF_FACTOR: u64 = 10;

/// Its fields are `overview` in the JSON of `report`. A trace from before submits were recorded has only `first_use_ns`.
#[derive(Debug, Default, Serialize)]
pub struct Overview {
    /// The time from the first submit to the last completion.
    pub wall_ns: Option<Nanoseconds>,
    /// The time in which some queue ran timed work.
    pub busy_ns: Option<Nanoseconds>,
    pub idle_share: Option<f64>,
    /// The idle time and its share, without start-up, a pause that happens only once, and what first uses took.
    pub steady_idle_ns: Option<Nanoseconds>,
    pub steady_idle_share: Option<f64>,
    /// What first uses took beyond the usual, which the ranking leaves out.
    pub first_use_ns: Nanoseconds,
    /// What calls on a software driver are taken to have spent waiting for a core. The ranking leaves that out too.
    pub stalled_ns: Nanoseconds,
    pub submits: Option<u64>,
    pub barriers: Option<u64>,
    /// How many pipelines and shader objects were created, and how long those calls took.
    pub pipeline_creations: Option<u64>,
    pub pipeline_creation_ns: Option<Nanoseconds>,
    /// All the idle time by its cause, longest first.
    pub idle: Vec<IdleTime>,
    pub longest_gaps: Vec<LongGap>,
    /// Whether waiting for vertical sync is what limits the frame rate.
    pub vsync_limited: bool,
    pub recreated_pipelines: Vec<RecreatedPipeline>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct IdleTime {
    pub cause: GapCause,
    pub ns: Nanoseconds,
    /// The part of `ns` that is in the steady run.
    pub steady_ns: Nanoseconds,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct LongGap {
    pub cause: GapCause,
    pub ns: Nanoseconds,
    /// When it began, counted from the first submit.
    pub at_ns: Nanoseconds,
    /// The frame of the work that ends it.
    pub frame: u64,
    pub is_steady: bool,
}

/// Shaders from which the program makes a pipeline or a shader object again and again.
#[derive(Debug, Serialize)]
pub struct RecreatedPipeline {
    pub name: String,
    pub creations: u64,
    /// In how many of the recorded frames it was created.
    pub frames: u64,
}

fn share(part: Nanoseconds, whole: Nanoseconds) -> Option<f64> {
    (whole.0 > 0).then(|| part.ratio_to(whole))
}

impl Overview {
    pub(crate) fn of(ledger: &Ledger, frames: &Frames, titles: &Titles) -> Self {
        let first_use_ns = ledger.groups.iter().map(|group| group.own_first_use_ns).sum();
        let stalled_ns = ledger.groups.iter().map(|group| group.all.stalled_ns).sum();
        let mut overview = Self { first_use_ns, stalled_ns, ..Self::default() };
        overview.add_calls(ledger);
        overview.recreated_pipelines = recreated_pipelines(ledger, frames, titles);
        if let Some(occupancy) = Occupancy::of(ledger) {
            overview.add_occupancy(occupancy, ledger.driver.is_software);
            overview.vsync_limited = frames.keep_pace_with_a_display() && overview.mostly_waits_for_the_swapchain();
        }
        overview
    }

    fn add_calls(&mut self, ledger: &Ledger) {
        if ledger.processes.iter().all(|process| process.calls.is_empty()) {
            return;
        }
        let (mut submits, mut creations, mut creation_ns) = (0, 0, Nanoseconds(0));
        for process in &ledger.processes {
            let of_kind = |kind| process.calls.iter().filter(move |call: &&Call| call.kind == kind);
            submits += of_kind(CallKind::Submit).count() as u64;
            // Creations are in the trace even if their frames were skipped.
            let first_frame = of_kind(CallKind::Submit).map(|call| call.frame).min().unwrap_or(0);
            for call in of_kind(CallKind::CreatePipelines).filter(|call| call.frame >= first_frame) {
                creations += u64::from(call.created);
                creation_ns += call.end - call.start;
            }
        }
        (self.submits, self.pipeline_creations) = (Some(submits), Some(creations));
        self.pipeline_creation_ns = Some(creation_ns);
        self.barriers = Some(ledger.processes.iter().fold(0, |sum, process| sum.saturating_add(process.barriers)));
    }

    fn add_occupancy(&mut self, occupancy: Occupancy, is_software: bool) {
        let Occupancy { start, wall_ns, busy_ns, mut gaps, short_pauses_ns } = occupancy;
        gaps.sort_by_key(|gap| Reverse(gap.ns));
        // Between the commands of a submit, a software driver is at work, or is waiting for a core.
        let counts_as_idle = |cause| cause != GapCause::Untimed && !(is_software && cause == GapCause::Barrier);
        let mut repeating = gaps.iter().filter(|gap| !gap.is_start_up && counts_as_idle(gap.cause));
        let has_enough = repeating.clone().count() >= ONE_OFF_AMONG;
        let longest_two = repeating.next().zip(repeating.next());
        let one_off = longest_two.filter(|(longest, next)| has_enough && longest.ns > next.ns * ONE_OFF_FACTOR);
        let is_steady = |gap: &Gap| !gap.is_start_up && one_off.is_none_or(|(one_off, _)| one_off.start != gap.start);

        let mut idle = BTreeMap::new();
        let all = gaps.iter().map(|gap| (gap.cause, gap.ns, is_steady(gap)));
        let mut steady_busy_ns = busy_ns - self.first_use_ns;
        for (cause, ns, is_steady) in all.chain([(GapCause::Barrier, short_pauses_ns, true)]) {
            let sums = idle.entry(cause).or_insert(IdleTime { cause, ns: Nanoseconds(0), steady_ns: Nanoseconds(0) });
            sums.ns += ns;
            if is_steady {
                *(if counts_as_idle(cause) { &mut sums.steady_ns } else { &mut steady_busy_ns }) += ns;
            }
        }
        self.idle = idle.into_values().filter(|idle| idle.ns.0 > 0).collect();
        self.idle.sort_by_key(|idle| Reverse(idle.ns));
        let listed = |gap: &Gap| LongGap {
            cause: gap.cause,
            ns: gap.ns,
            at_ns: gap.start - start,
            frame: gap.frame,
            is_steady: is_steady(gap),
        };
        self.longest_gaps = gaps.iter().take(LISTED_GAPS).map(listed).collect();

        let steady_idle_ns = self.idle.iter().map(|idle| idle.steady_ns).sum();
        (self.wall_ns, self.busy_ns, self.steady_idle_ns) = (Some(wall_ns), Some(busy_ns), Some(steady_idle_ns));
        self.idle_share = share(wall_ns - busy_ns, wall_ns);
        self.steady_idle_share = share(steady_idle_ns, steady_idle_ns + steady_busy_ns);
    }

    /// Whether the GPU has time to spare, and spends much of it waiting for an image. Some drivers make the program
    /// wait for that, and others the submitted work.
    fn mostly_waits_for_the_swapchain(&self) -> bool {
        const LEAST_IDLE_SHARE: f64 = 0.05;
        const LEAST_WAITING: f64 = 0.25;
        let waiting = self.idle.iter().filter(|idle| matches!(idle.cause, GapCause::Swapchain | GapCause::Queued));
        let waiting = share(waiting.map(|idle| idle.steady_ns).sum(), self.steady_idle_ns.unwrap_or_default());
        self.steady_idle_share > Some(LEAST_IDLE_SHARE) && waiting > Some(LEAST_WAITING)
    }

    /// The cause of the most idle time in the steady run.
    pub fn main_cause(&self) -> Option<IdleTime> {
        self.idle.iter().copied().filter(|idle| idle.steady_ns.0 > 0).max_by_key(|idle| idle.steady_ns)
    }
}

fn recreated_pipelines(ledger: &Ledger, frames: &Frames, titles: &Titles) -> Vec<RecreatedPipeline> {
    /// Fewer frames than this, or than this fraction of all, can be a few variants of one pipeline that arrive as the
    /// program loads. The fraction is low because a program without a window can have several submits in each round.
    const LEAST_FRAMES: usize = 4;
    const LEAST_FRACTION: usize = 8;
    let (Some(first), Some(last)) = (frames.all.first(), frames.all.last()) else { return Vec::new() };
    let catalog = &ledger.processes[frames.process].catalog;
    let mut created = BTreeMap::<Vec<u64>, (u64, u64, BTreeSet<u64>)>::new();
    for program in catalog.programs().filter(|program| !program.stages.is_empty()) {
        if let Some(frame) = program.created_in_frame.filter(|frame| (first.number..=last.number).contains(frame)) {
            let hashes = program.stages.iter().map(|stage| stage.hash).collect();
            let (earliest, creations, in_frames) = created.entry(hashes).or_insert((program.id, 0, BTreeSet::new()));
            (*earliest, *creations) = (program.id.min(*earliest), *creations + 1);
            in_frames.insert(frame);
        }
    }
    let least = LEAST_FRAMES.max(frames.all.len() / LEAST_FRACTION);
    let often = created.into_values().filter(|(.., in_frames)| in_frames.len() >= least);
    let mut recreated: Vec<_> = often
        .map(|(program, creations, in_frames)| RecreatedPipeline {
            name: titles.of_all(&catalog.shaders(shaderprof_base::ObjectId(program))),
            creations,
            frames: in_frames.len() as u64,
        })
        .collect();
    recreated.sort_by_key(|pipeline| Reverse(pipeline.creations));
    recreated
}
