//! What a command buffer does, and where its timestamps are.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use shaderprof_base::{DispatchId, ObjectId};
use shaderprof_gpu::{Access, Commands};
use shaderprof_trace::WorkKind;
use vulkanalia::vk;

use super::pools::{Chunk, Lease, PAGE_RESULTS, Page, UNWRITTEN};
use crate::capture::Target;
use crate::device::Device;
use crate::probing::Uses;
use crate::tracking::BindOp;

/// The position of a timestamp among the recording's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u32);

impl Stamp {
    pub const NONE: Self = Self(u32::MAX);
}

pub enum Op {
    Bind(BindOp),
    /// The next dispatch starts at this workgroup.
    BaseGroup([u32; 3]),
    Dispatch {
        program: ObjectId,
        id: DispatchId,
        groups: [u32; 3],
        indirect: bool,
        stamps: [Stamp; 2],
    },
    Draws {
        program: ObjectId,
        count: u32,
        stamps: [Stamp; 2],
    },
    Rays {
        program: ObjectId,
        size: [u32; 3],
        stamps: [Stamp; 2],
    },
    Command {
        kind: WorkKind,
        name: &'static str,
        stamps: [Stamp; 2],
    },
    /// A suspended pass and its resumptions have one beginning and one end.
    BeginPass {
        render_pass: ObjectId,
        extent: [u32; 2],
        stamp: Stamp,
    },
    EndPass(Stamp),
    /// Work that cannot be timed, with the reason.
    Untimed(&'static str),
    /// Begins a label, or ends one.
    Label(Option<Arc<str>>),
    /// Its results and set handles start at these positions among ours; it may have no results.
    Secondary {
        recording: Arc<Recording>,
        first_result: Result<u32, &'static str>,
        first_set: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Queries {
    pub pool: vk::QueryPool,
    pub first: u32,
    pub count: u32,
}

/// Consecutive results, at most a page of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Queries(Queries),
    /// Copied out of their queries by the command buffer itself, before those were used again.
    Saved {
        place: (vk::Buffer, u64),
        count: u32,
    },
}

impl Run {
    pub fn count(&self) -> u32 {
        match self {
            Self::Queries(queries) => queries.count,
            Self::Saved { count, .. } => *count,
        }
    }
}

/// The unfinished executions of a recording that may be pending more than once.
#[derive(Default)]
pub struct Flight {
    pub queue: ObjectId,
    pub executions: u32,
    /// They were on several queues at once, so their timestamps may have mixed.
    pub contested: bool,
}

#[derive(Default)]
pub struct Recording {
    pub ops: Vec<Op>,
    /// Push constants and dynamic offsets.
    pub words: Vec<u32>,
    pub set_handles: Vec<vk::DescriptorSet>,
    /// To be reset before each execution.
    pub resets: Vec<Queries>,
    pub runs: Vec<Run>,
    pub results: u32,
    pub chunks: Vec<Lease<Chunk>>,
    pub saved: Pages,
    /// Why some or all of its work has no timestamps.
    pub untimed: Option<&'static str>,
    /// Its timestamps must not be read: on a group of GPUs, not every one may have written them.
    pub unreadable: bool,
    pub has_work: bool,
    /// It has timestamps without the barrier that `Device::expect_graphics` calls for.
    pub assumes_no_graphics: bool,
    /// Draws were to be timed, and some of its own cannot be.
    pub skips_draws: bool,
    pub simultaneous: bool,
    /// It resumes a pass that an earlier command buffer suspended.
    pub starts_resumed: bool,
    /// Whether its last pass is left suspended, if it has one.
    pub ends_suspended: Option<bool>,
    pub changes_layouts: bool,
    pub targets: Vec<Target>,
    pub probe_uses: Uses,
    /// The trace has the state of its dispatches.
    pub described: AtomicBool,
    pub flight: Mutex<Flight>,
    /// The simultaneous-use secondaries in it that have timestamps, each once.
    pub shared: Vec<Arc<Recording>>,
}

impl Recording {
    /// Itself and its secondaries, as far as their queries can be in use on another queue.
    pub fn flights(&self) -> impl Iterator<Item = &Mutex<Flight>> {
        let own = (self.simultaneous && !self.runs.is_empty()).then_some(&self.flight);
        own.into_iter().chain(self.shared.iter().map(|secondary| &secondary.flight))
    }

    pub fn is_contested(&self) -> bool {
        self.flights().any(|flight| flight.lock().contested)
    }
}

/// Results in mapped memory.
#[derive(Default)]
pub struct Pages {
    leases: Vec<Lease<Page>>,
    /// The page, first result and count of each run, in order.
    placed: Vec<(usize, u32, u32)>,
}

impl Pages {
    /// Finds room for runs, all or none. Returns where each will be.
    pub fn reserve(&mut self, device: &Device, runs: &[Run]) -> Option<Vec<(vk::Buffer, u64)>> {
        let before = self.placed.len();
        let mut places = Vec::with_capacity(runs.len());
        for run in runs {
            let (page, first) = match self.placed.last() {
                Some(&(page, first, count)) if first + count + run.count() <= PAGE_RESULTS => (page, first + count),
                _ => {
                    let Some(page) = device.pools.page(&device.gpu) else {
                        self.placed.truncate(before);
                        return None;
                    };
                    self.leases.push(page);
                    (self.leases.len() - 1, 0)
                }
            };
            self.placed.push((page, first, run.count()));
            places.push(self.leases[page].place(first));
        }
        Some(places)
    }

    /// The results so far. One that has not been copied yet is [`UNWRITTEN`].
    ///
    /// # Safety
    /// The device lives.
    pub unsafe fn read(&self) -> Vec<u64> {
        let of_run = |&(page, first, count): &(usize, u32, u32)| {
            let page = &self.leases[page];
            // SAFETY: the caller's promise.
            (first..first + count).map(|index| unsafe { page.buffer.peek(page.place(index).1) }.unwrap_or(UNWRITTEN))
        };
        self.placed.iter().flat_map(of_run).collect()
    }
}

pub fn copy_runs(commands: Commands, runs: &[Run], places: &[(vk::Buffer, u64)]) {
    let reads_saved = runs.iter().any(|run| matches!(run, Run::Saved { .. }));
    if reads_saved {
        commands.barrier(Access::COPY_WRITE, Access::ALL);
    }
    for (run, &to) in runs.iter().zip(places) {
        match *run {
            Run::Queries(Queries { pool, first, count }) => commands.copy_queries(pool, first, count, to),
            Run::Saved { place, count } => commands.copy(place, to, u64::from(count) * 8),
        }
    }
    // The next execution writes the saved results again.
    if reads_saved {
        commands.barrier(Access::ALL, Access::ALL);
    }
}
