//! Groups logged addresses into requests, and prices each by the memory model that NVIDIA publishes.
//!
//! Buffers are fetched in aligned sectors. Shared memory has banks, each of which serves one word at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use shaderprof_spirv::{AccessProbes, Record, Watched, Work};

pub const SECTOR_BYTES: u64 = 32;
pub const BANKS: u64 = 32;
pub const BANK_BYTES: u64 = 4;

/// How the requests of one site spread over memory. Each figure is a mean over the requests that were logged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pattern {
    pub requests: u64,
    pub active_lanes: f64,
    /// The lanes from the first active one to the last.
    pub spanned_lanes: f64,
    /// The sectors that a request touches, and the fewest that could hold its distinct bytes.
    pub sectors: f64,
    pub ideal_sectors: f64,
    /// The most distinct words in one bank, and the fewest that so many words allow.
    pub bank_ways: f64,
    pub ideal_bank_ways: f64,
    /// The most lanes at one address.
    pub collisions: f64,
    /// The bytes from one lane's address to the next one's, if most neighbours agree on that.
    pub lane_stride: Option<i64>,
    /// Whether every pointer could be followed. If not, only `active_lanes` means anything.
    pub is_followed: bool,
}

/// What a run with an access log has shown.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// A request is of up to this many invocations.
    pub lanes: u32,
    /// The pattern of each site of which a request was logged.
    pub patterns: Vec<(Watched, Pattern)>,
    /// The accesses, by their indices, whose bytes are in `marked_bytes`.
    pub marked: Vec<usize>,
    pub marked_bytes: u64,
    /// If the buffers were too large to mark each number, the bytes that one mark stands for.
    pub coarse_granule: Option<u64>,
    /// Whether the log had no room for its sample, so that there are no patterns.
    pub has_overflowed: bool,
}

/// Works out the pattern of each site. A record's high word must tell its buffer from any other.
pub fn patterns(probes: &AccessProbes, work: &Work, mut records: Vec<Record>) -> Vec<(Watched, Pattern)> {
    records.sort_unstable();
    let of_site = |records: &[Record]| {
        let watched = probes.sites.get(usize::from(records[0].site))?.watched;
        let pieces = match watched {
            Watched::Access(access) => work.accesses[access].pieces.as_deref().ok()?,
            Watched::Block(_) => &[],
        };
        Some((watched, Pattern::of(records, pieces)))
    };
    records.chunk_by(|left, right| left.site == right.site).filter_map(of_site).collect()
}

impl Pattern {
    /// `records` are one site's, sorted. `pieces` are the bytes that a lane covers, counted from its address.
    fn of(records: &[Record], pieces: &[Range<u32>]) -> Self {
        let (mut sums, mut requests, mut spanned, mut strides) = ([0; 5], 0, 0, BTreeMap::<Option<i64>, u64>::new());
        for request in records.chunk_by(|left, right| left.request == right.request) {
            requests += 1;
            spanned += u64::from(request[request.len() - 1].lane - request[0].lane) + 1;
            for (sum, figure) in sums.iter_mut().zip(price(request, pieces)) {
                *sum += figure;
            }
            for pair in request.windows(2) {
                *strides.entry(stride_between(pair[0], pair[1])).or_default() += 1;
            }
        }
        let pairs: u64 = strides.values().sum();
        let [sectors, ideal_sectors, bank_ways, ideal_bank_ways, collisions] =
            sums.map(|sum| sum as f64 / requests as f64);
        Self {
            requests,
            active_lanes: records.len() as f64 / requests as f64,
            spanned_lanes: spanned as f64 / requests as f64,
            sectors,
            ideal_sectors,
            bank_ways,
            ideal_bank_ways,
            collisions,
            lane_stride: strides.into_iter().find(|&(_, count)| 2 * count > pairs).and_then(|(stride, _)| stride),
            is_followed: records.iter().all(|record| record.address >> 32 != 0),
        }
    }
}

/// Lanes between the two may have sat the request out.
fn stride_between(first: Record, second: Record) -> Option<i64> {
    let (bytes, lanes) =
        (second.address.wrapping_sub(first.address).cast_signed(), i64::from(second.lane - first.lane));
    (first.address >> 32 == second.address >> 32 && bytes.checked_rem(lanes)? == 0).then(|| bytes / lanes)
}

/// A request's sectors and their ideal, its bank ways and their ideal, and its collisions.
fn price(request: &[Record], pieces: &[Range<u32>]) -> [u64; 5] {
    let mut addresses: Vec<u64> = request.iter().map(|record| record.address).collect();
    addresses.sort_unstable();
    let collisions = addresses.chunk_by(u64::eq).map(<[u64]>::len).max().unwrap_or(0) as u64;
    addresses.dedup();
    let at = |address: u64| {
        let moved = move |offset: u32| address.saturating_add(offset.into());
        pieces.iter().map(move |piece| moved(piece.start)..moved(piece.end))
    };
    let mut bytes: Vec<Range<u64>> = addresses.into_iter().flat_map(at).collect();
    bytes.sort_unstable_by_key(|range| range.start);
    let count = |unit| units(&bytes, unit).map(|range| range.end - range.start).sum::<u64>();
    let mut banks = [0; BANKS as usize];
    for word in units(&bytes, BANK_BYTES).flatten() {
        banks[(word % BANKS) as usize] += 1;
    }
    let ways = banks.into_iter().max().unwrap_or(0);
    [count(SECTOR_BYTES), count(1).div_ceil(SECTOR_BYTES), ways, count(BANK_BYTES).div_ceil(BANKS), collisions]
}

/// The numbers of the aligned units that some sorted ranges of bytes touch, each once.
fn units(bytes: &[Range<u64>], unit: u64) -> impl Iterator<Item = Range<u64>> {
    bytes.iter().scan(0, move |done: &mut u64, range| {
        let start = (range.start / unit).max(*done);
        *done = range.end.div_ceil(unit).max(start);
        Some(start..*done)
    })
}
