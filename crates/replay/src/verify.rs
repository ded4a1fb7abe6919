//! Compares a replay's outputs with the program's.

use std::io::{self, Read};

use shaderprof_base::{Difference, OutputPlace};
use shaderprof_capture::{Dispatch, Part};
use xxhash_rust::xxh3::Xxh3;

const CHUNK_BYTES: u64 = 1 << 20;

/// Whether a replay's outputs are the program's.
#[derive(Clone, Debug, PartialEq)]
pub enum Verification {
    /// The capture has no outputs to compare with.
    NothingStored,
    Identical,
    Differs(Difference),
    /// The outputs differ from the program's, but the shader's own runs also differ from each other.
    Varies(Difference),
}

/// The result of comparing one run's outputs, part by part.
#[derive(Default)]
pub(crate) struct Comparison {
    pub difference: Option<Difference>,
    /// A hash of the replay's own outputs, by which two runs can be compared.
    pub digest: Xxh3,
}

impl Comparison {
    pub fn add(
        &mut self,
        dispatch: &Dispatch,
        part: Part,
        expected: &mut dyn Read,
        actual: &mut dyn Read,
        progress: &dyn Fn(u64),
    ) -> io::Result<()> {
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        let mut offset = 0;
        loop {
            ours.clear();
            let size = actual.take(CHUNK_BYTES).read_to_end(&mut ours)?;
            if size == 0 {
                return Ok(());
            }
            theirs.resize(size, 0);
            expected.read_exact(&mut theirs)?;
            self.digest.update(&ours);
            if theirs != ours {
                let first = || offset + theirs.iter().zip(&ours).take_while(|(a, b)| a == b).count() as u64;
                add_differences(self.difference.get_or_insert_with(|| locate(dispatch, part, first())), &theirs, &ours);
            }
            offset += size as u64;
            progress(size as u64);
        }
    }
}

fn add_differences(found: &mut Difference, expected: &[u8], actual: &[u8]) {
    found.bytes += expected.iter().zip(actual).filter(|(a, b)| a != b).count() as u64;
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0u32, |word, &byte| word << 8 | u32::from(byte));
    for (a, b) in expected.chunks(4).map(word).zip(actual.chunks(4).map(word)) {
        found.largest_u32 = found.largest_u32.max(a.abs_diff(b));
        let apart = (f64::from(f32::from_bits(a)) - f64::from(f32::from_bits(b))).abs();
        found.largest_f32 = found.largest_f32.max(if apart.is_finite() { apart } else { 0.0 });
    }
}

/// Starts a difference at this offset in a part, and names it by the binding or the address that reaches it.
fn locate(dispatch: &Dispatch, part: Part, offset: u64) -> Difference {
    let of_part =
        dispatch.descriptors().filter(|(binding, descriptor)| binding.writable && descriptor.part() == Some(part));
    let mut bound = of_part.filter_map(|(binding, descriptor)| {
        let inside = descriptor
            .buffer
            .map_or(Some(offset), |range| offset.checked_sub(range.offset).filter(|&at| at < range.size))?;
        Some((
            OutputPlace::Binding { set: binding.set, binding: binding.binding, element: None },
            (binding.count > 1).then_some(descriptor.element),
            inside,
        ))
    });
    let mut addressed =
        dispatch.addresses.iter().filter(|range| Part::Buffer(range.buffer) == part).filter_map(|range| {
            Some((
                OutputPlace::Address(range.address),
                None,
                offset.checked_sub(range.offset).filter(|&at| at < range.size)?,
            ))
        });
    let (binding, element, first_offset) =
        bound.next().or(addressed.next()).unwrap_or((OutputPlace::Other(part.to_string()), None, offset));
    Difference { binding, element, first_offset, bytes: 0, largest_f32: 0.0, largest_u32: 0 }
}
