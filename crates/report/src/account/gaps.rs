//! Finds the times at which no queue was working, and what each of them follows.

use rustc_hash::FxHashSet;
use serde::Serialize;
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{Call, CallKind, WorkKind};

use super::activity::Stretch;
use super::ledger::Ledger;

/// A gap is spent in some kind of call if those calls fill this part of it.
const FILLED: f64 = 0.5;

/// What a gap follows, or is spent in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// The program waited for a fence, a semaphore or a queue, and then did work of its own.
    Wait,
    Readback,
    PipelineCreation,
    /// The program presented, and then did work of its own.
    Present,
    /// The program was held up inside a call that presents, or that acquires the next image.
    Swapchain,
    /// The program submitted, and then did work of its own without having waited.
    Submit,
    /// The next work had been submitted, and was waiting for a semaphore or for the driver.
    Queued,
    /// The gap is between two commands of one submit.
    Barrier,
    /// The program was waiting for the GPU, and some of its work has no times.
    Untimed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub start: Nanoseconds,
    pub ns: Nanoseconds,
    pub cause: GapCause,
    /// The frame of the work that ends it.
    pub frame: u64,
    /// Whether the program was getting ready to run shaders that had not run before.
    pub is_start_up: bool,
}

/// The time from the first submit to the last completion, divided into work and gaps.
pub(super) struct Occupancy {
    pub start: Nanoseconds,
    pub wall_ns: Nanoseconds,
    pub busy_ns: Nanoseconds,
    pub gaps: Vec<Gap>,
    /// The pauses inside submits that are too short to be among the gaps.
    pub short_pauses_ns: Nanoseconds,
}

impl Occupancy {
    /// It is `None` if the trace does not say when any work ran.
    pub fn of(ledger: &Ledger) -> Option<Self> {
        let mut stretches: Vec<&Stretch> = ledger.activity.stretches.iter().collect();
        stretches.sort_by_key(|stretch| stretch.start);
        let start = ledger.activity.beginnings().into_values().min()?;
        let (causes, start_up) = (Causes::new(ledger), StartUp::of(ledger));

        let (mut gaps, mut busy_ns) = (Vec::new(), Nanoseconds(0));
        // Queues can overlap. These describe the run of overlapping stretches that is being read.
        let (mut run_start, mut run_busy_ns, mut end) = (start, Nanoseconds(0), start);
        let (mut last, mut last_result) = (None, None);
        for stretch in stretches {
            if stretch.start > end {
                let cause = causes.of(last, last_result, stretch);
                let (ns, frame) = (stretch.start - end, stretch.submit.frame);
                let is_start_up = last.is_none() || start_up.precedes(stretch);
                gaps.push(Gap { start: end, ns, cause, frame, is_start_up });
                busy_ns += run_busy_ns.min(end - run_start);
                (run_start, run_busy_ns) = (stretch.start, Nanoseconds(0));
            }
            run_busy_ns += stretch.busy_ns;
            last_result = last_result.max(stretch.last_result);
            if stretch.end >= end {
                (end, last) = (stretch.end, Some(stretch));
            }
        }
        busy_ns += run_busy_ns.min(end - run_start);
        let wall_ns = end - start;
        let short_pauses_ns = wall_ns - busy_ns - gaps.iter().map(|gap| gap.ns).sum();
        Some(Self { start, wall_ns, busy_ns, gaps, short_pauses_ns })
    }
}

/// Knows which submits a program makes while it starts up: all up to the first that runs a shader, and any later one in
/// which some shaders run for the first time.
struct StartUp {
    first_shader_at: Option<Nanoseconds>,
    submits: FxHashSet<(usize, Nanoseconds)>,
}

impl StartUp {
    fn of(ledger: &Ledger) -> Self {
        /// With this many submits of new shaders or more, they are the program's normal course if they are the majority.
        const MANY: usize = 8;
        let new = ledger.first_uses.iter().filter(|first| first.is_new && first.execution.kind != WorkKind::Pass);
        let mut submits: FxHashSet<_> =
            new.filter_map(|first| Some((first.execution.process, first.execution.submit?.at))).collect();
        let first_shader_at = submits.iter().map(|&(_, at)| at).min();
        let all = ledger.activity.stretches.chunk_by(|one, next| one.submit == next.submit).count();
        if submits.len() >= MANY && 2 * submits.len() > all {
            submits.clear();
        }
        Self { first_shader_at, submits }
    }

    fn precedes(&self, stretch: &Stretch) -> bool {
        Some(stretch.submit.at) <= self.first_shader_at || self.submits.contains(&(stretch.process, stretch.submit.at))
    }
}

struct Causes<'a> {
    ledger: &'a Ledger,
    /// Each process's calls, in the order of their ends.
    calls: Vec<Vec<&'a Call>>,
    has_untimed_work: bool,
}

impl<'a> Causes<'a> {
    fn new(ledger: &'a Ledger) -> Self {
        let mut calls: Vec<Vec<&Call>> =
            ledger.processes.iter().map(|process| process.calls.iter().collect()).collect();
        for of_process in &mut calls {
            of_process.sort_by_key(|call| call.end);
        }
        Self { ledger, calls, has_untimed_work: ledger.has_untimed_work() }
    }

    /// Explains the gap between two stretches. `last_result` is when work other than a copy last ended before it.
    fn of(&self, before: Option<&Stretch>, last_result: Option<Nanoseconds>, after: &Stretch) -> GapCause {
        let (start, submitted) = match before {
            Some(before) if (before.process, before.submit) == (after.process, after.submit) => {
                return GapCause::Barrier;
            }
            // Most of the gap came before the next work was submitted.
            Some(before) if after.submit.at - before.end >= after.start - after.submit.at => {
                (before.end, after.submit.at)
            }
            _ => return GapCause::Queued,
        };
        let calls = &self.calls[after.process];
        let [first, end] = [start, submitted].map(|moment| calls.partition_point(|call| call.end <= moment));
        let inside = calls.get(first..end).unwrap_or_default();
        let untimed = self.has_untimed_work.then_some(GapCause::Untimed);
        for cause in [GapCause::PipelineCreation, GapCause::Swapchain, GapCause::Readback].into_iter().chain(untimed) {
            let spent = inside.iter().filter(|call| spent_in(call.kind) == Some(cause));
            let spent_ns: Nanoseconds = spent.map(|call| call.end - call.start.max(start)).sum();
            if spent_ns.fractional() > (submitted - start).fractional() * FILLED {
                return cause;
            }
        }

        // Otherwise the program was in its own code, and the gap follows the call before the longest stay there.
        let ends = std::iter::once(start).chain(inside.iter().map(|call| call.end));
        let next_starts = inside.iter().map(|call| call.start).chain([submitted]);
        let longest_stay = ends.zip(next_starts).map(|(from, to)| to - from).zip(first..).max();
        let followed = longest_stay.and_then(|(_, next)| calls.get(next.checked_sub(1)?));
        match followed.map_or(CallKind::Submit, |call| call.kind) {
            CallKind::Wait if before.is_some_and(|before| self.reads_back(before, last_result, after)) => {
                GapCause::Readback
            }
            CallKind::Wait => GapCause::Wait,
            CallKind::Readback => GapCause::Readback,
            CallKind::CreateModule | CallKind::CreatePipelines => GapCause::PipelineCreation,
            CallKind::Acquire | CallKind::Present | CallKind::SyncedPresent => GapCause::Present,
            CallKind::Submit => GapCause::Submit,
        }
    }

    /// Whether a stretch ends by copying results to a buffer. An upload uses the same command, but it comes shortly
    /// before the work that needs it, and a readback shortly after the work that it reads.
    fn reads_back(&self, stretch: &Stretch, last_result: Option<Nanoseconds>, next: &Stretch) -> bool {
        let catalog = &self.ledger.processes[stretch.process].catalog;
        let command = stretch.last_copy.and_then(|name| catalog.name(name)).unwrap_or_default();
        let follows_results = last_result.is_some_and(|at| stretch.start - at < next.start - stretch.end);
        match command.trim_end_matches("KHR").trim_end_matches('2') {
            "vkCmdCopyImageToBuffer" | "vkCmdCopyImageToMemory" => true,
            "vkCmdCopyBuffer" | "vkCmdCopyMemory" => follows_results,
            _ => false,
        }
    }
}

/// The cause of a gap that is spent inside calls of this kind.
fn spent_in(kind: CallKind) -> Option<GapCause> {
    match kind {
        CallKind::CreateModule | CallKind::CreatePipelines => Some(GapCause::PipelineCreation),
        CallKind::Acquire | CallKind::Present | CallKind::SyncedPresent => Some(GapCause::Swapchain),
        CallKind::Readback => Some(GapCause::Readback),
        CallKind::Wait => Some(GapCause::Untimed),
        CallKind::Submit => None,
    }
}
