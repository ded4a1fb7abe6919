//! The bars of the timeline's lanes, in bounded memory.
//!
//! When there are too many, time is cut into buckets, and in each the bars of one subject become one. Totals stay
//! exact, and a start is then right to about a bucket.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::packing::planes;

const FIRST_BUCKET_NS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bar {
    pub start: u64,
    pub duration: u64,
    /// The slices in it.
    pub count: u64,
    pub subject: usize,
}

impl Bar {
    fn end(&self) -> u64 {
        self.start.saturating_add(self.duration)
    }
}

pub struct Bars<Lane> {
    /// Each is in order of time, without overlap.
    pub lanes: BTreeMap<Lane, Vec<Bar>>,
    /// 0 if nothing is merged.
    pub bucket_ns: u64,
    length: usize,
    /// Merging leaves a quarter of this.
    most: usize,
}

impl<Lane: Ord> Bars<Lane> {
    pub fn new(most: usize) -> Self {
        Self { lanes: BTreeMap::new(), bucket_ns: 0, length: 0, most }
    }

    pub fn add(&mut self, lane: Lane, bar: Bar) {
        let bars = self.lanes.entry(lane).or_default();
        bars.push(Bar { start: bar.start.max(bars.last().map_or(0, Bar::end)), ..bar });
        self.length += 1;
        if self.length > self.most {
            self.merge_to(self.most / 4);
            // What could not be merged must not be tried again for every bar.
            self.most = self.most.max(2 * self.length);
        }
    }

    /// Gives the last bars the buckets that the first have.
    pub fn finish(&mut self) {
        if self.bucket_ns > 0 {
            self.merge_to(self.most / 4);
        }
    }

    /// Whether it could be done.
    pub fn halve(&mut self) -> bool {
        self.merge_to(self.length / 2)
    }

    fn merge_to(&mut self, length: usize) -> bool {
        let span = |bars: &Vec<Bar>| bars.last().zip(bars.first()).map_or(0, |(last, first)| last.end() - first.start);
        let longest = self.lanes.values().map(span).max().unwrap_or(0);
        let mut bucket_ns = self.bucket_ns.max(FIRST_BUCKET_NS);
        loop {
            self.lanes.values_mut().for_each(|bars| *bars = merged(bars, bucket_ns));
            (self.bucket_ns, self.length) = (bucket_ns, self.lanes.values().map(Vec::len).sum());
            if self.length <= length || bucket_ns >= longest {
                return self.length <= length && length > 0;
            }
            bucket_ns = bucket_ns.saturating_mul(4);
        }
    }
}

fn merged(bars: &[Bar], bucket_ns: u64) -> Vec<Bar> {
    let is_short = |bar: &Bar| bar.duration < bucket_ns;
    let (mut merged, mut places) = (Vec::<Bar>::new(), FxHashMap::default());
    for bucket in bars.chunk_by(|one, next| one.start / bucket_ns == next.start / bucket_ns && is_short(next)) {
        if let [only] = bucket {
            merged.push(*only);
            continue;
        }
        let first = merged.len();
        places.clear();
        for bar in bucket {
            let place = *places.entry(bar.subject).or_insert(merged.len());
            match merged.get_mut(place) {
                Some(sum) => {
                    (sum.duration, sum.count) = (sum.duration.saturating_add(bar.duration), sum.count + bar.count)
                }
                None => merged.push(*bar),
            }
        }
        let mut start = bucket[0].start;
        for bar in &mut merged[first..] {
            bar.start = start;
            start = bar.end();
        }
    }
    merged
}

/// A `PackedBars` of `script/types.d.ts`.
pub fn packed(bars: &[Bar], origin: u64) -> io::Result<Value> {
    let column = |value: fn(&Bar) -> u64| planes(&bars.iter().map(value).collect::<Vec<_>>());
    let ends = std::iter::once(origin).chain(bars.iter().map(Bar::end));
    let gaps: Vec<u64> = bars.iter().zip(ends).map(|(bar, end)| bar.start.saturating_sub(end)).collect();
    Ok(json!({
        "length": bars.len(),
        "gaps": planes(&gaps)?,
        "durations": column(|bar| bar.duration)?,
        "counts": column(|bar| bar.count)?,
        "subjects": column(|bar| bar.subject as u64)?,
    }))
}
