//! Checks the outputs of a dispatch that runs on inputs of its own, against those of another.

use shaderprof_base::Mismatch;
use shaderprof_capture::Part;

use super::numbers::MismatchFinder;
use super::outputs::{FILLER, Snapshot, range_of, repeats};
use super::{Bench, Outputs, Reference, Tolerance};
use crate::Result;

/// Where a descriptor's bytes lie.
type Place = (Part, std::ops::Range<u64>);

impl Bench<'_> {
    /// What the dispatch's own shader stores to, in the order of the bindings.
    fn output_places(&self) -> Vec<Place> {
        let dispatch = self.replayer.dispatch();
        let stored =
            dispatch.descriptors().filter(|(binding, _)| self.variables_of(0, binding).any(|own| own.is_stored));
        stored.filter_map(|(_, descriptor)| range_of(dispatch, descriptor)).collect()
    }

    /// Runs the shader of `other` several times, and compares each of its outputs with the one in the same position here.
    /// It gives `None` unless both have as many outputs, of the same sizes.
    pub fn check_apart(&self, other: &Bench, reference: &Reference, tolerance: Tolerance) -> Result<Option<Outputs>> {
        let pairs = self.output_pairs(other);
        let has_addresses = [self, other].iter().any(|bench| !bench.replayer.dispatch().addresses.is_empty());
        if pairs.is_empty() || has_addresses {
            return Ok(None);
        }
        let mut outputs = Outputs { mismatch: None, varies: false };
        let mut first = None;
        for _ in std::iter::once(0).chain(repeats()) {
            other.time(&[0])?;
            let found = self.splice(other, &pairs, &reference.plain)?;
            if outputs.matches() {
                outputs.mismatch = self.differences(&reference.plain, &found, tolerance, None).or(outputs.mismatch);
            }
            outputs.varies |= *first.get_or_insert_with(|| found.clone()) != found;
        }
        let unread = other.unread();
        let is_refilled = |((own, _), (others, _)): &&(Place, Place)| {
            reference.refilled.contains_key(own) && unread.contains_key(others)
        };
        let refilled: Vec<_> = pairs.iter().filter(is_refilled).cloned().collect();
        if outputs.matches() && !refilled.is_empty() {
            other.run_refilled(0)?;
            let found = self.splice(other, &refilled, &reference.refilled)?;
            let unwritten = self.differences(&reference.refilled, &found, tolerance, Some(FILLER));
            let unwritten = unwritten.filter(|found| found.beyond_tolerance > 0);
            let is_steady = !reference.varies && !outputs.varies;
            outputs.mismatch = unwritten.map(|found| Mismatch { unwritten: is_steady, ..found }).or(outputs.mismatch);
        }
        Ok(Some(outputs))
    }

    fn output_pairs(&self, other: &Bench) -> Vec<(Place, Place)> {
        let (own, others) = (self.output_places(), other.output_places());
        let sizes = |places: &[Place]| Vec::from_iter(places.iter().map(|(_, range)| range.end - range.start));
        if sizes(&own) == sizes(&others) { own.into_iter().zip(others).collect() } else { Vec::new() }
    }

    /// A copy of `expected`, with the present outputs of `other` in the places of their partners.
    fn splice(&self, other: &Bench, pairs: &[(Place, Place)], expected: &Snapshot) -> Result<Snapshot> {
        let mut found = expected.clone();
        for ((own, to), (others, from)) in pairs {
            let bytes = other.contents(*others)?;
            let target = found.get_mut(own).and_then(|part| part.get_mut(to.start as usize..to.end as usize));
            if let Some((target, source)) = target.zip(bytes.get(from.start as usize..from.end as usize)) {
                target.copy_from_slice(source);
            }
        }
        Ok(found)
    }

    fn differences(
        &self,
        expected: &Snapshot,
        found: &Snapshot,
        tolerance: Tolerance,
        filler: Option<u8>,
    ) -> Option<Mismatch> {
        let (mut finder, windows) = (MismatchFinder { tolerance, filler, found: None }, self.windows(0));
        for ((part, old), new) in expected.iter().zip(found.values()).filter(|((_, old), new)| old != new) {
            finder.add(windows.get(part).map_or(&[], Vec::as_slice), old, new);
        }
        finder.found
    }
}
