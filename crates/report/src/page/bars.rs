//! Holds the bars of the timeline's tracks in bounded memory.
//!
//! When there are too many, time is cut into buckets, and the bars in a bucket that have one description become one. Totals stay
//! exact, a start is then right to about a bucket, and each bar remembers its longest slice.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use shaderprof_base::Nanoseconds;

use super::packing::planes;

/// The first merge tries buckets of this length, and each later try is four times as long.
const FIRST_BUCKET_NS: Nanoseconds = Nanoseconds(1000);

/// One slice of the timeline, or several that were merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bar {
    pub start: Nanoseconds,
    pub duration: Nanoseconds,
    /// How many slices it stands for.
    pub count: u64,
    /// An index into the timeline's list of descriptions.
    pub description: usize,
    /// The duration of the longest of its slices.
    pub longest: Nanoseconds,
    /// That slice's dispatch id or frame number. Other slices have any number.
    pub number: u64,
}

impl Bar {
    pub fn new(start: Nanoseconds, duration: Nanoseconds, description: usize, number: u64) -> Self {
        Self { start, duration, count: 1, description, longest: duration, number }
    }

    fn end(&self) -> Nanoseconds {
        self.start + self.duration
    }
}

pub struct Bars<Track> {
    /// The bars of each track, in order of time and without overlap.
    pub tracks: BTreeMap<Track, Vec<Bar>>,
    /// The length of the buckets, which is 0 if nothing has been merged.
    pub bucket_ns: Nanoseconds,
    /// How many bars there are in all.
    length: usize,
    /// With more bars than this, they are merged until a quarter as many are left.
    most: usize,
}

impl<Track: Copy + Ord> Bars<Track> {
    pub fn new(most: usize) -> Self {
        Self { tracks: BTreeMap::new(), bucket_ns: Nanoseconds(0), length: 0, most }
    }

    pub fn add(&mut self, track: Track, bar: Bar) {
        let bars = self.tracks.entry(track).or_default();
        bars.push(Bar { start: bar.start.max(bars.last().map(Bar::end).unwrap_or_default()), ..bar });
        self.length += 1;
        if self.length > self.most {
            self.merge_to(self.most / 4);
            // If merging did not remove enough, the limit rises, so that it is not tried again for every bar.
            self.most = self.most.max(2 * self.length);
        }
    }

    /// Merges the bars that were added since the last merge, so that the whole timeline has one size of bucket.
    pub fn finish(&mut self) {
        if self.bucket_ns > Nanoseconds(0) {
            self.merge_to(self.most / 4);
        }
    }

    /// When a track's last bar ends, which is 0 if it has none.
    pub fn end_of(&self, track: &Track) -> Nanoseconds {
        self.tracks.get(track).and_then(|bars| bars.last()).map(Bar::end).unwrap_or_default()
    }

    /// Packs the tracks, merging their bars until they fit in `room` bytes if that is possible. Also returns their size.
    pub fn packed_within(&mut self, origin: Nanoseconds, room: usize) -> io::Result<(BTreeMap<Track, Value>, usize)> {
        let mut can_shrink = true;
        loop {
            let tracks = self.tracks.iter().map(|(&track, bars)| Ok((track, packed(bars, origin)?)));
            let tracks: BTreeMap<Track, Value> = tracks.collect::<io::Result<_>>()?;
            let bytes = tracks.values().map(|track| track.to_string().len()).sum();
            if bytes <= room || !can_shrink {
                return Ok((tracks, bytes));
            }
            can_shrink = self.merge_to(self.tracks.values().map(Vec::len).sum::<usize>() / 2);
        }
    }

    fn merge_to(&mut self, length: usize) -> bool {
        let span = |bars: &Vec<Bar>| Some(bars.last()?.end() - bars.first()?.start);
        let longest = self.tracks.values().filter_map(span).max().unwrap_or_default();
        let mut bucket_ns = self.bucket_ns.max(FIRST_BUCKET_NS);
        loop {
            for bars in self.tracks.values_mut() {
                *bars = merged(bars, bucket_ns);
            }
            (self.bucket_ns, self.length) = (bucket_ns, self.tracks.values().map(Vec::len).sum());
            if self.length <= length || bucket_ns >= longest {
                return self.length <= length && length > 0;
            }
            bucket_ns = bucket_ns * 4;
        }
    }
}

/// Joins the bars that start in one bucket and have the same description. A bar that is longer than a bucket stays
/// alone.
fn merged(bars: &[Bar], bucket_ns: Nanoseconds) -> Vec<Bar> {
    let bucket_of = |bar: &Bar| bar.start.0 / bucket_ns.0;
    let is_short = |bar: &Bar| bar.duration < bucket_ns;
    let (mut merged, mut places) = (Vec::<Bar>::new(), FxHashMap::default());
    for bucket in bars.chunk_by(|one, next| bucket_of(one) == bucket_of(next) && is_short(next)) {
        if let [only] = bucket {
            merged.push(*only);
            continue;
        }
        let first = merged.len();
        places.clear();
        for bar in bucket {
            let place = *places.entry(bar.description).or_insert(merged.len());
            match merged.get_mut(place) {
                Some(sum) => {
                    sum.duration += bar.duration;
                    sum.count += bar.count;
                    if bar.longest > sum.longest {
                        (sum.longest, sum.number) = (bar.longest, bar.number);
                    }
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

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that a small step back is a small number too.
fn zigzag(step: i64) -> u64 {
    (step << 1 ^ step >> 63) as u64
}

/// Gives what `script/types.d.ts` calls `PackedBars`. The first gap counts from `origin`.
fn packed(bars: &[Bar], origin: Nanoseconds) -> io::Result<Value> {
    let column = |value: fn(&Bar) -> u64| planes(&bars.iter().map(value).collect::<Vec<_>>());
    let ends = std::iter::once(origin).chain(bars.iter().map(Bar::end));
    let gaps: Vec<u64> = bars.iter().zip(ends).map(|(bar, end)| (bar.start - end).0).collect();
    let numbers_before = std::iter::once(0).chain(bars.iter().map(|bar| bar.number));
    let steps: Vec<u64> =
        bars.iter().zip(numbers_before).map(|(bar, before)| zigzag(bar.number.wrapping_sub(before) as i64)).collect();
    Ok(json!({
        "length": bars.len(),
        "gaps": planes(&gaps)?,
        "durations": column(|bar| bar.duration.0)?,
        "counts": column(|bar| bar.count)?,
        "descriptions": column(|bar| bar.description as u64)?,
        "rests": column(|bar| (bar.duration - bar.longest).0)?,
        "steps": planes(&steps)?,
    }))
}
