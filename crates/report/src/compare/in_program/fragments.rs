//! Compares the fragments that the old and the new shader logged for the draws of one frame.
//!
//! A pixel differs unless its old and its new fragments can be paired up, each pair at one depth and with values that
//! the attachments would store alike. The order in which they were logged does not matter.

use serde::Serialize;
use shaderprof_spirv::{Channel, FragmentLog, Number};

use super::formats::{DEPTH, Storage};

/// A depth gets this part of the tolerance. One step of a colour would be most of a scene's depth, seen in perspective.
pub(super) const DEPTH_TOLERANCE: f64 = 0.001;
const HEADER: usize = FragmentLog::HEADER_WORDS;
/// Up to this many of a pixel's fragments are each held against all the others. Of more, only those of equal rank are.
const MOST_PAIRED_FREELY: usize = 256;

/// The fragments of one fragment shader, in passes with the same formats.
pub struct RecordKind {
    channels: Vec<(Channel, Storage)>,
    is_depth_tested: bool,
}

impl RecordKind {
    /// `formats` has Vulkan's name for the format at each location, without `VK_FORMAT_`.
    pub fn new(channels: &[Channel], formats: &[String], is_depth_tested: bool) -> Self {
        let storage = |channel| match channel {
            Channel::Colour { location, component, number, .. } => {
                let storage =
                    formats.get(location as usize).map_or(Storage::Exact, |format| Storage::of(format, component));
                if number == Number::Float || storage == Storage::Absent { storage } else { Storage::Exact }
            }
            Channel::Depth => DEPTH,
            Channel::SampleMask | Channel::Stencil => Storage::Exact,
        };
        Self { channels: channels.iter().map(|&channel| (channel, storage(channel))).collect(), is_depth_tested }
    }

    /// The first location's red, green and blue, for a picture. A shader without colours is drawn by its depth.
    fn colour(&self, record: &[u32]) -> [u8; 3] {
        let mut values = self.channels.iter().zip(&record[HEADER..]);
        let first = values.clone().find_map(|(&(channel, _), _)| match channel {
            Channel::Colour { location, index, .. } => Some((location, index)),
            _ => None,
        });
        let byte = |value: f64| (value.clamp(0.0, 1.0) * 255.0).round() as u8;
        let Some(first) = first else { return [byte(f32::from_bits(record[2]).into()); 3] };
        let mut colour = [0; 3];
        for (&(channel, storage), &word) in &mut values {
            if let Channel::Colour { location, index, component: component @ 0..3, number } = channel
                && (location, index) == first
            {
                let scale = if number == Number::Float { 1.0 } else { 255.0 };
                colour[component as usize] = byte(storage.keep(read(channel, word)) / scale);
            }
        }
        colour
    }
}

fn is_float(channel: Channel) -> bool {
    matches!(channel, Channel::Colour { number: Number::Float, .. } | Channel::Depth)
}

fn read(channel: Channel, word: u32) -> f64 {
    match channel {
        _ if is_float(channel) && word == FragmentLog::UNWRITTEN => 0.0,
        _ if is_float(channel) => f32::from_bits(word).into(),
        Channel::Colour { number: Number::Signed, .. } => word.cast_signed().into(),
        _ => word.into(),
    }
}

/// One number that differs at one pixel.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PixelDifference {
    pub x: u32,
    pub y: u32,
    /// Such as `red of location 0` or `depth`. It is `coverage` if only one shader drew a fragment: 1 stands for drawn.
    pub channel: String,
    pub old: f64,
    /// This is NaN also if the new shader leaves it unwritten.
    pub new: f64,
    /// This is infinite, which is null in JSON, if either value is not finite.
    pub distance: f64,
}

/// A difference before it is put in words. A channel of `None` is the coverage.
#[derive(Clone, Copy)]
struct Found {
    is_beyond_tolerance: bool,
    distance: f64,
    channel: Option<Channel>,
    values: [f64; 2],
}

impl Found {
    fn severity(self) -> (bool, f64) {
        (self.is_beyond_tolerance, self.distance)
    }

    fn worse(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        if right.map(Self::severity) > left.map(Self::severity) { right } else { left }
    }

    fn of_coverage(old: usize, new: usize) -> Option<Self> {
        let values = if old > new { [1.0, 0.0] } else { [0.0, 1.0] };
        (old != new).then_some(Self { is_beyond_tolerance: true, distance: 1.0, channel: None, values })
    }

    fn at(self, pixel: u32) -> PixelDifference {
        let channel = match self.channel {
            Some(Channel::Colour { location, index, component, .. }) => {
                let name = ["red", "green", "blue", "alpha"].get(component as usize).unwrap_or(&"a component");
                format!("{name} of location {location}{}", if index > 0 { ", second source" } else { "" })
            }
            Some(Channel::Depth) => "depth".into(),
            Some(Channel::SampleMask) => "sample mask".into(),
            Some(Channel::Stencil) => "stencil".into(),
            None => "coverage".into(),
        };
        let [old, new] = self.values;
        PixelDifference { x: pixel & 0xffff, y: pixel >> 16, channel, old, new, distance: self.distance }
    }
}

/// What one pixel is in the picture of the difference.
#[derive(Clone, Copy)]
pub(super) struct Pixel {
    pub place: [u16; 2],
    /// The colour of the old shader's fragment and of the new one's, where each drew one.
    pub colours: [Option<[u8; 3]>; 2],
    /// How far they differ, and whether the tolerance allows that.
    pub difference: Option<(f32, bool)>,
}

/// The outcome of checking one frame.
#[derive(Default)]
pub struct FrameCheck {
    /// The pixels that either shader drew, those that differ beyond the tolerance, and those that differ within it.
    pub covered: u64,
    pub differing: u64,
    pub tolerated: u64,
    pub largest: Option<PixelDifference>,
    pub(super) may_be_hidden: bool,
    pub(super) extent: [u32; 2],
    /// They are kept only for a picture.
    pub(super) pixels: Vec<Pixel>,
}

struct Comparer {
    tolerance: Option<f64>,
}

impl Comparer {
    fn number(&self, channel: Channel, storage: Storage, words: [u32; 2]) -> Option<Found> {
        if words[0] == words[1] {
            return None;
        }
        // Some drivers store zero for what is not written, and others anything at all.
        if is_float(channel) && words[1] == FragmentLog::UNWRITTEN && storage != Storage::Absent {
            let values = [storage.keep(read(channel, words[0])), f64::NAN];
            return Some(Found { is_beyond_tolerance: true, distance: f64::INFINITY, channel: Some(channel), values });
        }
        let given = words.map(|word| read(channel, word));
        let values @ [old, new] = given.map(|value| storage.keep(value));
        if old == new || (old.is_nan() && new.is_nan()) {
            return None;
        }
        // The least change can tip a value over to the attachment's next step, so it may be within before or after.
        let scale = if channel == Channel::Depth { DEPTH_TOLERANCE } else { 1.0 };
        let is_within = |[old, new]: [f64; 2]| {
            self.tolerance.is_some_and(|limit| {
                is_float(channel) && old.is_finite() && (new - old).abs() <= limit * scale * old.abs().max(1.0)
            })
        };
        let distance = Some((new - old).abs()).filter(|distance| !distance.is_nan()).unwrap_or(f64::INFINITY);
        Some(Found {
            is_beyond_tolerance: !is_within(given.map(|value| storage.encode(value))) && !is_within(values),
            distance,
            channel: Some(channel),
            values,
        })
    }

    fn fragment(&self, kind: &RecordKind, old: &[u32], new: &[u32]) -> Option<Found> {
        let channels = std::iter::once(&(Channel::Depth, DEPTH)).chain(&kind.channels);
        let numbers = channels.zip(old[HEADER - 1..].iter().zip(&new[HEADER - 1..]));
        numbers
            .map(|(&(channel, storage), (&old, &new))| self.number(channel, storage, [old, new]))
            .fold(None, Found::worse)
    }

    /// Compares a pixel's fragments of one kind, each side sorted. It also gives the two that are to be shown.
    fn pixel<'a>(
        &self,
        kind: &RecordKind,
        old: &[&'a [u32]],
        new: &[&'a [u32]],
    ) -> (Option<Found>, [Option<&'a [u32]>; 2]) {
        let (mut worst, mut shown) = (None, [old.first().copied(), new.first().copied()]);
        let (mut unpaired_old, mut unpaired_new) = (Vec::new(), Vec::new());
        for rank in 0..old.len().max(new.len()) {
            match old.get(rank).zip(new.get(rank)).map(|(old, new)| self.fragment(kind, old, new)) {
                Some(found) if !found.is_some_and(|found| found.is_beyond_tolerance) => {
                    worst = Found::worse(worst, found)
                }
                _ => {
                    unpaired_old.extend(old.get(rank).copied());
                    unpaired_new.extend(new.get(rank).copied());
                }
            }
        }
        // A small change can reorder the fragments of one depth, and a missing one shifts all that follow it.
        if unpaired_old.len().max(unpaired_new.len()) <= MOST_PAIRED_FREELY {
            unpaired_old.retain(|old| {
                let found = unpaired_new.iter().map(|new| self.fragment(kind, old, new)).enumerate();
                let partner = { found }.find(|(_, found)| !found.is_some_and(|found| found.is_beyond_tolerance));
                partner
                    .inspect(|&(_, found)| worst = Found::worse(worst, found))
                    .map(|(index, _)| unpaired_new.remove(index))
                    .is_none()
            });
        }
        if !(unpaired_old.is_empty() && unpaired_new.is_empty()) {
            shown = [unpaired_old.first().copied(), unpaired_new.first().copied()];
            let differences = unpaired_old.iter().zip(&unpaired_new).map(|(old, new)| self.fragment(kind, old, new));
            worst = differences.chain([worst]).fold(Found::of_coverage(old.len(), new.len()), Found::worse);
        }
        (worst, shown)
    }
}

impl FrameCheck {
    /// Reads a log, unless it is damaged. `extent` is what its draws could reach, and is given only if there is to be a picture.
    pub fn of(log: &[u32], kinds: &[RecordKind], tolerance: Option<f64>, extent: Option<[u32; 2]>) -> Option<Self> {
        let (mut records, mut at) = (Vec::<&[u32]>::new(), 0);
        while let Some(&tag) = log.get(at) {
            let length = HEADER + kinds.get(tag as usize >> 1)?.channels.len();
            records.push(log.get(at..at + length)?);
            at += length;
        }
        records.sort_unstable_by_key(|record| (record[1], record[0], &record[2..]));

        let (comparer, mut largest) = (Comparer { tolerance }, (None, 0));
        let mut check = Self { extent: extent.unwrap_or_default(), ..Self::default() };
        for of_pixel in records.chunk_by(|left, right| left[1] == right[1]) {
            let (place, mut worst, mut colours, mut is_sure) = (of_pixel[0][1], None, None, of_pixel.len() <= 2);
            for of_kind in of_pixel.chunk_by(|left, right| left[0] >> 1 == right[0] >> 1) {
                let kind = &kinds[of_kind[0][0] as usize >> 1];
                let (old, new) = of_kind.split_at(of_kind.partition_point(|record| record[0] & 1 == 0));
                let (found, shown) = comparer.pixel(kind, old, new);
                if extent.is_some() && (colours.is_none() || found.is_some()) {
                    colours = Some(shown.map(|record| record.map(|record| kind.colour(record))));
                }
                is_sure &= kind.is_depth_tested || of_kind[0][2] == 0;
                worst = Found::worse(worst, found);
            }
            check.covered += 1;
            if let Some(found) = worst {
                *if found.is_beyond_tolerance { &mut check.differing } else { &mut check.tolerated } += 1;
                check.may_be_hidden |= found.is_beyond_tolerance && !is_sure;
                if Some(found.severity()) > largest.0.map(Found::severity) {
                    largest = (worst, place);
                }
            }
            let difference = worst.map(|found| (found.distance as f32, !found.is_beyond_tolerance));
            check.pixels.extend(colours.map(|colours| Pixel {
                place: [place as u16, (place >> 16) as u16],
                colours,
                difference,
            }));
        }
        check.largest = largest.0.map(|found| found.at(largest.1));
        Some(check)
    }

    pub fn is_worse_than(&self, other: &Self) -> bool {
        let rank = |check: &Self| (check.differing, check.tolerated, check.covered);
        rank(self) > rank(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each fragment has its column, its depth, and a red and a green for a format of 8 bits.
    fn check(old: &[(u32, f32, [f32; 2])], new: &[(u32, f32, [f32; 2])], tolerance: Option<f64>) -> FrameCheck {
        let channel = |component| Channel::Colour { location: 0, index: 0, component, number: Number::Float };
        let kinds = [RecordKind::new(&[channel(0), channel(1)], &["R8G8_UNORM".into()], true)];
        let sides = new.iter().map(|fragment| (1, fragment)).chain(old.iter().map(|fragment| (0, fragment)));
        let log = sides.flat_map(|(tag, &(x, z, [red, green]))| [tag, x, z.to_bits(), red.to_bits(), green.to_bits()]);
        FrameCheck::of(&Vec::from_iter(log), &kinds, tolerance, None).unwrap()
    }

    #[test]
    fn neither_order_nor_a_change_that_the_format_cannot_hold_is_a_difference() {
        let old = [(0, 0.5, [0.2000, 0.9]), (0, 0.5, [0.2001, 0.1]), (1, 0.5, [2.0, 0.0])];
        let new = [(1, 0.5, [3.0, 0.0]), (0, 0.5, [0.2001, 0.9]), (0, 0.5, [0.2000, 0.1])];
        let found = check(&old, &new, None);
        assert_eq!((found.covered, found.differing, found.tolerated, found.largest), (2, 0, 0, None));
    }

    #[test]
    fn values_that_change_places_in_depth_and_a_lost_fragment_are_differences() {
        let old = [(0, 0.1, [1.0, 0.0]), (0, 0.9, [0.0, 1.0]), (1, 0.1, [0.0; 2]), (1, 0.2, [0.0; 2])];
        let found = check(&old, &[(0, 0.9, [1.0, 0.0]), (0, 0.1, [0.0, 1.0]), (1, 0.2, [0.0; 2])], Some(0.5));
        assert_eq!(found.differing, 2);
        let lost = check(&old[2..], &old[3..], None).largest.unwrap();
        assert_eq!((lost.x, &*lost.channel, lost.old, lost.new), (1, "coverage", 1.0, 0.0));
    }

    #[test]
    fn one_step_of_tolerance_is_one_step_of_srgb_and_far_less_of_depth() {
        let channel = Channel::Colour { location: 0, index: 0, component: 0, number: Number::Float };
        let kinds = [RecordKind::new(&[channel], &["R8_SRGB".into()], true)];
        let differing = |[depth, red]: [f32; 2]| {
            let log = [0, 0, 0.5_f32.to_bits(), 0, 1, 0, depth.to_bits(), red.to_bits()];
            FrameCheck::of(&log, &kinds, Some(0.004), None).unwrap().differing
        };
        assert_eq!([[0.500_001, 0.0003], [0.5, 0.0039], [0.5039, 0.0]].map(differing), [0, 1, 1]);
    }

    #[test]
    fn a_tolerance_allows_the_step_that_a_tiny_change_tips_over() {
        let [old, new] = [0.499_999, 0.500_001].map(|red| [(7, 0.0, [red, 0.0])]);
        let counts = [None, Some(1e-7), Some(1e-5)].map(|tolerance| check(&old, &new, tolerance));
        assert_eq!(counts.map(|found| (found.differing, found.tolerated)), [(1, 0), (1, 0), (0, 1)]);
    }

    #[test]
    fn a_record_that_is_cut_or_of_no_kind_is_refused() {
        let kinds = [RecordKind::new(&[Channel::Depth], &[], false)];
        assert!([&[0, 0, 0][..], &[2, 0, 0, 0]].iter().all(|log| FrameCheck::of(log, &kinds, None, None).is_none()));
    }
}
