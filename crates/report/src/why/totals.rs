//! Multiplies what each instruction does by how often it ran.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use shaderprof_capture::{Descriptor, texel_bits};
use shaderprof_spirv::{self as spirv, Scalar};

use super::{Access, Observed, Space};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// The operations on floats of any width, and those on integers.
    pub flops: u64,
    pub integer_operations: u64,
    /// The same by type, such as `float16` or `int32`.
    pub operations: BTreeMap<String, u64>,
    /// How many of them are in products of cooperative matrices.
    pub matrix_operations: u64,
    /// The bytes of buffers and images that invocations ask for. An atomic reads and writes.
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub shared_bytes_read: u64,
    pub shared_bytes_written: u64,
    /// The distinct bytes of buffers and images that they touch.
    pub footprint_bytes: u64,
    /// Whether that is only an estimate, because some accesses were not marked byte by byte.
    pub footprint_estimated: bool,
}

impl Totals {
    /// The bytes to and from buffers and images.
    pub(crate) fn asked_bytes(&self) -> u64 {
        self.bytes_read.saturating_add(self.bytes_written)
    }

    pub(super) fn shared_bytes(&self) -> u64 {
        self.shared_bytes_read.saturating_add(self.shared_bytes_written)
    }
}

fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Observed<'_> {
    fn descriptors(&self, access: &spirv::Access) -> impl Iterator<Item = &Descriptor> {
        let bindings: Vec<(u32, u32)> =
            access.memories.iter().filter_map(|&memory| self.work.memories[memory].binding).collect();
        bindings
            .into_iter()
            .filter_map(|(set, number)| self.dispatch.binding(set, number))
            .flat_map(|binding| &binding.descriptors)
    }

    /// The bytes that an access asked for in all. An array of images is taken to have the format of its first.
    pub(super) fn bytes_of(&self, access: &spirv::Access) -> u64 {
        let amount = access.amount.saturating_mul(self.times(access.block, access.per));
        if access.space != spirv::Space::Image {
            return amount;
        }
        let format =
            |descriptor: &Descriptor| descriptor.image.map(|view| view.format).or_else(|| descriptor.buffer?.format);
        (amount as f64 * self.descriptors(access).find_map(format).and_then(texel_bits).unwrap_or(0.0) / 8.0) as u64
    }

    /// All that an access can reach, in bytes.
    fn reach_of(&self, access: &spirv::Access) -> u64 {
        let size = |descriptor: &Descriptor| {
            descriptor.buffer.map(|range| range.size).or(descriptor.part().map(|part| self.dispatch.size_of(part)))
        };
        let addressed = self.dispatch.addresses.iter().filter(|_| access.is_addressed).map(|range| range.size);
        self.descriptors(access).filter_map(size).chain(addressed).fold(0, u64::saturating_add)
    }

    pub(super) fn totals(&self, accesses: &[(usize, Access)]) -> Totals {
        let mut totals = Totals::default();
        for step in &self.work.arithmetic {
            let operations = step.operations.saturating_mul(self.times(step.block, step.per));
            let is_float = matches!(step.scalar, Scalar::Float(_));
            add(if is_float { &mut totals.flops } else { &mut totals.integer_operations }, operations);
            add(&mut totals.matrix_operations, if step.is_matrix_product { operations } else { 0 });
            if operations > 0 {
                add(totals.operations.entry(step.scalar.to_string()).or_default(), operations);
            }
        }
        let marked: HashSet<usize> = self.traffic.marked.iter().copied().collect();
        // For each set of memories, one of the accesses to it that were not marked, and the bytes of them all.
        let mut unmarked = BTreeMap::<&[usize], (&spirv::Access, u64)>::new();
        for (index, row) in accesses {
            let access = &self.work.accesses[*index];
            let (read, written) = match row.space {
                Space::Shared => (&mut totals.shared_bytes_read, &mut totals.shared_bytes_written),
                Space::Buffer | Space::Image => (&mut totals.bytes_read, &mut totals.bytes_written),
            };
            add(read, if access.reads { row.bytes } else { 0 });
            add(written, if access.writes { row.bytes } else { 0 });
            if row.space != Space::Shared && !(marked.contains(index) && row.requests > 0) {
                totals.footprint_estimated = true;
                add(
                    &mut unmarked.entry(&access.memories).or_insert((access, 0)).1,
                    if marked.contains(index) { 0 } else { row.bytes },
                );
            }
        }
        let estimates = unmarked.into_values().map(|(access, bytes)| bytes.min(self.reach_of(access)));
        totals.footprint_bytes = estimates.fold(self.traffic.marked_bytes, u64::saturating_add);
        totals.footprint_estimated |= self.traffic.coarse_granule.is_some();
        totals
    }
}
