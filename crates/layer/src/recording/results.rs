//! Copies the results of queries to mapped memory, and reads them there.

use shaderprof_base::Ticks;
use shaderprof_gpu::{Access, Commands};
use smallvec::SmallVec;
use vulkanalia::vk;

use super::pools::{Lease, PAGE_RESULTS, Page, Pools, Queries, QueryKind, UNWRITTEN};

/// A buffer and an offset in it.
pub type Place = (vk::Buffer, u64);

/// Consecutive results that one command can copy. There is at most a page of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Queries(QueryKind, Queries),
    /// The command buffer itself copied these out of their queries, before those were used again.
    Saved {
        kind: QueryKind,
        place: Place,
        results: u32,
    },
}

impl Source {
    pub fn kind(&self) -> QueryKind {
        let (Self::Queries(kind, _) | Self::Saved { kind, .. }) = self;
        *kind
    }

    pub fn has_timestamps(&self) -> bool {
        self.kind() == QueryKind::Timestamp
    }

    /// How many results it has.
    pub fn results(&self) -> u32 {
        match self {
            Self::Queries(kind, queries) => queries.count * kind.results(),
            Self::Saved { results, .. } => *results,
        }
    }
}

/// A position among timestamps, and one among the counts of draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub timestamps: u32,
    pub counts: u32,
}

impl Position {
    /// Moves past the results of these sources, and returns where they start.
    pub fn advance(&mut self, sources: &[Source]) -> Self {
        let start = *self;
        for source in sources {
            *(if source.has_timestamps() { &mut self.timestamps } else { &mut self.counts }) += source.results();
        }
        start
    }
}

/// What the queries of a submission have measured, or those of one command buffer in it and all later ones.
#[derive(Clone, Copy, Default)]
pub struct Results<'a> {
    pub timestamps: &'a [Ticks],
    pub counts: &'a [u64],
}

impl Results<'_> {
    pub fn starting_at(self, start: Position) -> Self {
        Self {
            timestamps: self.timestamps.get(start.timestamps as usize..).unwrap_or(&[]),
            counts: self.counts.get(start.counts as usize..).unwrap_or(&[]),
        }
    }
}

/// A copy of a submission's results. One that had not arrived yet is [`UNWRITTEN`].
#[derive(Default)]
pub struct ReadResults {
    timestamps: Vec<Ticks>,
    counts: Vec<u64>,
}

impl ReadResults {
    pub fn all(&self) -> Results<'_> {
        Results { timestamps: &self.timestamps, counts: &self.counts }
    }

    /// The timestamps are copied last. Counts would not tell, because a driver may leave some of them unwritten.
    pub fn have_arrived(&self) -> bool {
        !self.timestamps.contains(&Ticks(UNWRITTEN))
    }
}

/// The part of a page that receives one source.
#[derive(Clone, Copy)]
struct Slot {
    page: u32,
    first: u32,
    results: u32,
    has_timestamps: bool,
}

/// Mapped memory that receives results.
#[derive(Default)]
pub struct ResultPages {
    leases: SmallVec<[Lease<Page>; 1]>,
    slots: SmallVec<[Slot; 2]>,
}

impl ResultPages {
    /// Finds room for all of these sources or for none. Returns where each is to be copied.
    pub fn reserve(&mut self, pools: &Pools, sources: &[Source]) -> Option<SmallVec<[Place; 4]>> {
        let before = self.slots.len();
        let mut places = SmallVec::new();
        for source in sources {
            let results = source.results();
            let (page, first) = match self.slots.last().map(|slot| (slot.page, slot.first + slot.results)) {
                Some((page, end)) if end + results <= PAGE_RESULTS => (page, end),
                None if !self.leases.is_empty() => (0, 0),
                _ => {
                    let Some(page) = pools.page() else {
                        self.slots.truncate(before);
                        return None;
                    };
                    self.leases.push(page);
                    (self.leases.len() as u32 - 1, 0)
                }
            };
            self.slots.push(Slot { page, first, results, has_timestamps: source.has_timestamps() });
            places.push(self.leases[page as usize].place(first));
        }
        Some(places)
    }

    /// Forgets its results, and keeps one page for the next ones.
    ///
    /// # Safety
    /// The device has not been destroyed, and it has finished with the pages.
    pub unsafe fn clear(&mut self) {
        self.leases.truncate(1);
        if let Some(page) = self.leases.first().filter(|_| !self.slots.is_empty()) {
            // SAFETY: the caller promises the device, and the lease keeps others away.
            unsafe { page.erase() };
        }
        self.slots.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The results so far. The timestamps are read first, because they are copied last.
    ///
    /// # Safety
    /// The device has not been destroyed.
    pub unsafe fn read(&self) -> ReadResults {
        let of_slot = |slot: &Slot| {
            let page = &self.leases[slot.page as usize];
            // SAFETY: the caller promises the device, and a page's results are aligned.
            let read = |index| unsafe { page.buffer.peek(page.place(index).1) };
            (slot.first..slot.first + slot.results).map(move |index| read(index).unwrap_or(UNWRITTEN))
        };
        let read =
            |timestamps| self.slots.iter().filter(move |slot| slot.has_timestamps == timestamps).flat_map(of_slot);
        ReadResults { timestamps: read(true).map(Ticks).collect(), counts: read(false).collect() }
    }
}

/// The timestamps come last, so that their arrival says that the work has finished. A device may overlap the copies, and
/// a count that is then still missing at exit reads as not taken.
pub fn copy_results(commands: Commands, copies: impl Iterator<Item = (Source, Place)> + Clone) {
    let reads_saved = copies.clone().any(|(source, _)| matches!(source, Source::Saved { .. }));
    if reads_saved {
        commands.barrier(Access::COPY_WRITE, Access::ALL);
    }
    let counts = copies.clone().filter(|(source, _)| !source.has_timestamps());
    for (source, to) in counts.chain(copies.filter(|(source, _)| source.has_timestamps())) {
        match source {
            Source::Queries(kind, Queries { pool, first, count }) => {
                commands.copy_wide_queries(pool, first, count, kind.results(), to);
            }
            Source::Saved { place, results, .. } => commands.copy(place, to, u64::from(results) * 8),
        }
    }
    // The next execution writes the saved results again.
    if reads_saved {
        commands.barrier(Access::ALL, Access::ALL);
    }
}
