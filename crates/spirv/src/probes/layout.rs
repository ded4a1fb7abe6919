//! The buffer that probes write, and how to read it back.
//!
//! Workgroups are spread over slots, so that repeats of the same workgroup can be compared. A slot
//! is one word of clock bits, then for each counter three 64-bit sums, low word first.

const MAX_SLOTS: u64 = 4096;
pub(super) const SUMS_PER_COUNTER: usize = 3;

#[derive(Clone, Debug)]
pub struct ProbeLayout {
    pub zone_names: Vec<String>,
    pub(super) groups: [u32; 3],
    pub(super) slots: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ZoneSums {
    /// Clock ticks, once for each subgroup.
    pub ticks: u64,
    /// Entries by invocations.
    pub entries: u64,
    /// Exits by subgroups: the number of differences in `ticks`.
    pub readings: u64,
}

/// What the workgroups of one slot measured in one run.
#[derive(Clone, Debug, Default)]
pub struct ProbeSums {
    pub zones: Vec<ZoneSums>,
    pub whole_shader: ZoneSums,
    /// A zone with nothing in it: the cost of measuring.
    pub empty_zone: ZoneSums,
    /// Clock readings, ORed together. The highest bit is a lower bound on the clock's width.
    pub clock_bits: u32,
}

impl ProbeLayout {
    pub(super) fn new(zone_names: Vec<String>, groups: [u32; 3]) -> Self {
        let workgroups = groups.iter().fold(1u64, |product, &count| product.saturating_mul(count.into()));
        Self { zone_names, groups, slots: workgroups.clamp(1, MAX_SLOTS) as u32 }
    }

    pub(super) fn slot_words(&self) -> usize {
        1 + (self.zone_names.len() + 2) * SUMS_PER_COUNTER * 2
    }

    pub fn words(&self) -> usize {
        self.slots as usize * self.slot_words()
    }

    /// One entry for each slot of the buffer's bytes.
    pub fn read(&self, bytes: &[u8]) -> Vec<ProbeSums> {
        let read_slot = |slot: &[u8]| {
            let (clock_bits, sums) = slot.split_first_chunk()?;
            let sums: Vec<u64> = sums.as_chunks().0.iter().map(|&sum| u64::from_le_bytes(sum)).collect();
            let counters = sums.as_chunks::<SUMS_PER_COUNTER>().0.iter();
            let mut zones: Vec<ZoneSums> =
                counters.map(|&[ticks, entries, readings]| ZoneSums { ticks, entries, readings }).collect();
            let (empty_zone, whole_shader) = (zones.pop()?, zones.pop()?);
            Some(ProbeSums { zones, whole_shader, empty_zone, clock_bits: u32::from_le_bytes(*clock_bits) })
        };
        bytes.chunks_exact(self.slot_words() * 4).filter_map(read_slot).collect()
    }
}
