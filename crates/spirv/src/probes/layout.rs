//! The buffer that probes write, and how to read it back.
//!
//! It starts with slots of 64-bit sums. Workgroups are spread over the slots, so that repeats of the same workgroup can
//! be compared. A slot has the whole shader's timer, those of the regions, those of the zones, the counters, and the
//! clock's pauses if it has any. After the slots come the scratch areas: a few words each, which a subgroup borrows so
//! that its lanes can share them.

/// Scratch areas are handed out in turn. There are more than any GPU has subgroups in flight, and together they take at
/// most `MAX_SCRATCH_WORDS`.
pub(super) const MIN_SCRATCH_AREAS: u64 = 1 << 14;
pub(super) const MAX_SCRATCH_WORDS: u64 = 1 << 24;
const TIMER_SUMS: usize = 2;
const INNER_SUMS: usize = 3;
const COUNTER_SUMS: usize = 2;

#[derive(Clone, Debug)]
pub struct ProbeLayout {
    pub(super) slots: u32,
    pub(super) regions: usize,
    /// For each zone, whether it has sums of what ran inside it.
    pub(super) zones: Vec<bool>,
    pub(super) counters: usize,
    pub(super) has_pauses: bool,
    /// The words in a scratch area, or 0 if the probes need none.
    pub(super) scratch_words: u32,
    /// The number of scratch areas, which is a power of two.
    pub(super) scratch_areas: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimerSums {
    /// The ticks spent inside, counted once for each subgroup and not for each lane.
    pub ticks: u64,
    /// How many times a subgroup entered.
    pub subgroups: u64,
    /// For a zone: the ticks of the zones directly inside it, their entries, and the entries of those at any depth.
    pub child_ticks: u64,
    pub children: u64,
    pub descendants: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub lanes: u64,
    pub subgroups: u64,
}

/// What the invocations of one slot measured, in the order of the probes that were asked for.
#[derive(Clone, Debug, Default)]
pub struct ProbeSums {
    pub whole: TimerSums,
    pub regions: Vec<TimerSums>,
    pub zones: Vec<TimerSums>,
    pub counters: Vec<Count>,
    /// How often the subgroups stopped their clock at a barrier.
    pub pauses: u64,
}

impl ProbeLayout {
    pub(super) fn slot_words(&self) -> u32 {
        let inner = self.zones.iter().filter(|&&has_inner| has_inner).count();
        let timers = 1 + self.regions + self.zones.len();
        2 * (timers * TIMER_SUMS + inner * INNER_SUMS + self.counters * COUNTER_SUMS + usize::from(self.has_pauses))
            as u32
    }

    /// The size of the slots, which are all that [`Self::read`] needs.
    pub fn sums_bytes(&self) -> u64 {
        u64::from(self.slots) * u64::from(self.slot_words()) * 4
    }

    pub fn bytes(&self) -> u64 {
        self.sums_bytes() + (1 + u64::from(self.scratch_areas) * u64::from(self.scratch_words)) * 4
    }

    /// Decodes the sums of each slot.
    pub fn read(&self, bytes: &[u8]) -> Vec<ProbeSums> {
        let read_slot = |slot: &[u8]| {
            let mut sums = slot.as_chunks().0.iter().map(|&sum| u64::from_le_bytes(sum));
            let mut next = |is_there: bool| is_there.then(|| sums.next()).flatten().unwrap_or(0);
            let mut timer = |has_inner: bool| TimerSums {
                ticks: next(true),
                subgroups: next(true),
                child_ticks: next(has_inner),
                children: next(has_inner),
                descendants: next(has_inner),
            };
            ProbeSums {
                whole: timer(false),
                regions: (0..self.regions).map(|_| timer(false)).collect(),
                zones: self.zones.iter().map(|&has_inner| timer(has_inner)).collect(),
                counters: (0..self.counters).map(|_| Count { lanes: next(true), subgroups: next(true) }).collect(),
                pauses: next(self.has_pauses),
            }
        };
        bytes.chunks_exact(self.slot_words() as usize * 4).take(self.slots as usize).map(read_slot).collect()
    }
}
