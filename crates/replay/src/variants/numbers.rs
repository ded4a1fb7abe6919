//! Compares two versions of a resource's contents, as the numbers that they hold.

use std::rc::Rc;

use shaderprof_base::{Element, Mismatch, OutputPlace};
use shaderprof_spirv::{Layout, Scalar};

/// Contents are compared this many bytes at a time, so that equal stretches are skipped quickly.
const STRETCH_BYTES: usize = 256;

/// How closely a variant's outputs must match the captured shader's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    /// How far a real number may be from the old one. The limit is absolute for old values up to 1, and relative above
    /// that. Without one, bits are compared.
    pub limit: Option<f64>,
    /// The type to read every output as, whatever the shader declares.
    pub scalar: Option<Scalar>,
}

impl Tolerance {
    fn allows(&self, scalar: Scalar, [old, new]: [u64; 2]) -> bool {
        let Some(limit) = self.limit.filter(|_| scalar.integer(0).is_none()) else { return false };
        let (old, new) = (scalar.number(old), scalar.number(new));
        if old.is_finite() && new.is_finite() {
            (new - old).abs() <= limit * old.abs().max(1.0)
        } else {
            old == new || (old.is_nan() && new.is_nan())
        }
    }
}

/// What is known of the types of the numbers in some bytes.
pub(super) enum Typing {
    /// All numbers have the same type, which may be unknown.
    Uniform(Option<Scalar>),
    /// The bytes are laid out as these blocks declare. A type is known where all of them agree.
    Blocks(Vec<Rc<Layout>>),
}

/// Bytes of a resource that a shader may write through one descriptor or address.
pub(super) struct Window {
    pub place: OutputPlace,
    pub range: std::ops::Range<usize>,
    pub typing: Typing,
}

impl Typing {
    /// The type of the number that holds the byte at `offset`, and that byte's position within the number.
    fn scalar_at(&self, offset: u64) -> Option<(Scalar, u64)> {
        match self {
            Self::Uniform(scalar) => scalar.map(|scalar| (scalar, offset % scalar.bytes() as u64)),
            Self::Blocks(blocks) => {
                let first = blocks.first()?.scalar_at(offset);
                first.filter(|_| blocks[1..].iter().all(|block| block.scalar_at(offset) == first))
            }
        }
    }
}

/// The type of a format's components, if they are all alike and whole bytes.
pub(super) fn format_scalar(format: i32) -> Option<Scalar> {
    use Scalar::*;
    // `VkFormat` lists the numeric types in one order for each arrangement of components.
    let narrow = |bits, last| [Unorm(bits), Snorm(bits), Uint(bits), Int(bits), Uint(bits), Int(bits), last];
    let wide = |bits| [Uint(bits), Int(bits), Float(bits)];
    let index = format as usize;
    Some(match format {
        9..=57 => narrow(8, Unorm(8))[(index - 9) % 7],
        70..=97 => narrow(16, Float(16))[(index - 70) % 7],
        98..=109 => wide(32)[(index - 98) % 3],
        110..=121 => wide(64)[(index - 110) % 3],
        _ => return None,
    })
}

/// Gathers the numbers that differ, over any number of resources.
#[derive(Default)]
pub(super) struct MismatchFinder {
    pub tolerance: Tolerance,
    /// An old number whose bytes all have this value was not written, and is not compared.
    pub filler: Option<u8>,
    pub found: Option<Mismatch>,
}

impl MismatchFinder {
    /// Compares one resource. `windows` name and type its bytes, and the first that holds a byte counts.
    pub fn add(&mut self, windows: &[Window], old: &[u8], new: &[u8]) {
        let mut at = 0;
        while let Some(differing) = next_difference(old, new, at) {
            let window = windows.iter().find(|window| window.range.contains(&differing));
            let base = window.map_or(0, |window| window.range.start);
            let offset = (differing - base) as u64;
            let typed = Typing::Uniform(self.tolerance.scalar).scalar_at(offset);
            let typed = typed.or_else(|| window?.typing.scalar_at(offset));
            let (scalar, within) = typed.unwrap_or((Scalar::Uint(32), offset % 4));
            let start = differing - within as usize;
            at = old.len().min(start + scalar.bytes());
            if self.filler.is_some_and(|filler| old[start..at].iter().all(|&byte| byte == filler)) {
                continue;
            }
            let bits =
                [old, new].map(|all| all[start..at].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
            let distance = distance(scalar, bits);
            let text = |bits| if typed.is_some() { scalar.text(bits) } else { format!("{bits:#010x}") };
            self.count(self.tolerance.allows(scalar, bits), distance, || Element {
                binding: window.map_or_else(
                    || OutputPlace::Other("bytes outside every binding".into()),
                    |window| window.place.clone(),
                ),
                offset: offset - within,
                scalar: typed.map(|_| scalar.to_string()),
                is_float: scalar.integer(0).is_none(),
                old: text(bits[0]),
                new: text(bits[1]),
                distance,
            });
        }
    }

    /// Counts one differing number. Once any is beyond the tolerance, only such numbers can be the first or the
    /// largest.
    fn count(&mut self, allowed: bool, distance: f64, element: impl Fn() -> Element) {
        let unwritten = self.filler.is_some();
        let start = || Mismatch { count: 0, beyond_tolerance: 0, unwritten, first: element(), largest: element() };
        let found = self.found.get_or_insert_with(start);
        if !allowed && found.beyond_tolerance == 0 {
            (found.first, found.largest) = (element(), element());
        } else if distance > found.largest.distance && allowed == (found.beyond_tolerance == 0) {
            found.largest = element();
        }
        found.count += 1;
        found.beyond_tolerance += u64::from(!allowed);
    }
}

fn next_difference(old: &[u8], new: &[u8], from: usize) -> Option<usize> {
    let stretches = old.get(from..)?.chunks(STRETCH_BYTES).zip(new.get(from..)?.chunks(STRETCH_BYTES));
    let (index, (old, new)) = stretches.enumerate().find(|(_, (old, new))| old != new)?;
    Some(from + index * STRETCH_BYTES + old.iter().zip(new).position(|(old, new)| old != new)?)
}

fn distance(scalar: Scalar, [old, new]: [u64; 2]) -> f64 {
    match (scalar.integer(old).zip(scalar.integer(new)), scalar.number(old), scalar.number(new)) {
        (Some((old, new)), ..) => old.abs_diff(new) as f64,
        (_, old, new) if old.is_nan() && new.is_nan() => 0.0,
        (_, old, new) if old.is_nan() || new.is_nan() => f64::INFINITY,
        (_, old, new) => (new - old).abs(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(scalar: Option<Scalar>, limit: Option<f64>, pairs: &[(f32, f32)]) -> Mismatch {
        let (old, new): (Vec<_>, Vec<_>) =
            pairs.iter().map(|(old, new)| (old.to_le_bytes(), new.to_le_bytes())).unzip();
        let window =
            Window { place: OutputPlace::Address(0), range: 0..4 * pairs.len(), typing: Typing::Uniform(scalar) };
        let mut finder = MismatchFinder { tolerance: Tolerance { limit, scalar: None }, ..MismatchFinder::default() };
        finder.add(&[window], old.as_flattened(), new.as_flattened());
        finder.found.unwrap()
    }

    #[test]
    fn a_tolerance_is_absolute_up_to_one_and_relative_above() {
        let close = [(0.0, -0.0), (0.0, 0.009), (1000.0, 1009.0), (f32::NAN, -f32::NAN)];
        assert_eq!(compare(Some(Scalar::Float(32)), Some(0.01), &close).beyond_tolerance, 0);
        for strict in [compare(Some(Scalar::Float(32)), None, &close), compare(None, Some(0.01), &close)] {
            assert_eq!(strict.beyond_tolerance, 4);
        }
        let found =
            compare(Some(Scalar::Float(32)), Some(0.01), &[(1000.0, 1009.0), (0.0, 0.02), (1.0, 1.0), (1.0, 1.5)]);
        assert_eq!((found.count, found.beyond_tolerance, found.first.offset, found.largest.offset), (3, 2, 4, 12));
    }

    #[test]
    fn no_tolerance_joins_a_number_to_what_is_not_one() {
        let (infinity, nan) = (f32::INFINITY, f32::NAN);
        let apart = [(1.0, nan), (nan, 1.0), (infinity, 1.0), (1.0, infinity), (infinity, -infinity)];
        let found = compare(Some(Scalar::Float(32)), Some(1e300), &apart);
        assert_eq!((found.beyond_tolerance, found.largest.distance), (5, f64::INFINITY));
    }
}
