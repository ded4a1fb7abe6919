//! Works out what keeps more subgroups from sharing a SIMD on an AMD chip.
//!
//! This is a model. It is given only where it comes to the same occupancy as the driver reports.

use serde::{Deserialize, Serialize};

use crate::Compiled;

/// Each SIMD's part of the shared memory is this many bytes for each of its vector registers, up to a limit.
const SHARED_BYTES_PER_REGISTER: u64 = 64;
const MOST_SHARED_BYTES: u64 = 32 << 10;
/// From RDNA on, a SIMD has this many vector registers or more, and every subgroup gets all its scalar registers.
const RDNA_REGISTERS: u64 = 512;
const SCALAR_GRANULE: u64 = 16;

/// The resources of one SIMD, as `VK_AMD_shader_core_properties` gives them for subgroups of 64.
#[derive(Clone, Copy, Debug)]
pub struct Simd {
    pub subgroups: u64,
    pub registers: u64,
    pub scalar_registers: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// The SIMD holds no more subgroups of any shader.
    Hardware,
    Registers,
    ScalarRegisters,
    SharedMemory,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occupancy {
    /// The most subgroups that a SIMD holds, counted as the driver counts this shader's.
    pub most: u64,
    /// The driver counts each of this shader's subgroups as two.
    pub counts_double: bool,
    /// Each of these alone would hold the shader where it is.
    pub limited_by: Vec<Limit>,
    /// If vector registers are the only limit: how many fewer would raise the occupancy, and to what.
    pub registers_fewer: Option<u64>,
    pub raised_to: Option<u64>,
}

impl Simd {
    /// `most` is what the driver reports for an empty shader, and `invocations` is the size of a workgroup if the stage has those.
    pub fn explain(&self, compiled: &Compiled, most: u64, invocations: Option<u64>) -> Option<Occupancy> {
        let (reported, lanes) = (compiled.subgroups_per_simd?, u64::from(compiled.subgroup_size).clamp(1, 64));
        // On RDNA, RADV counts a subgroup of 64 as two, and can report more subgroups of 32 than a SIMD has room for.
        let unit = if lanes == 64 && most == 2 * self.subgroups { 2 } else { 1 };
        let file = self.registers * 64 / lanes;
        let (granule, registers) = ((file / 64).max(1), compiled.registers?.max(1));
        let by_registers = |registers: u64| file / registers * unit;
        let by_scalars = compiled.scalar_registers.filter(|&used| used > 0 && self.registers < RDNA_REGISTERS);
        let by_scalars = by_scalars.map(|used| self.scalar_registers / used.next_multiple_of(SCALAR_GRANULE));
        let by_shared = compiled.shared_bytes.zip(invocations).and_then(|(bytes, invocations)| {
            let of_subgroup = bytes.checked_div(invocations.div_ceil(lanes)).filter(|&bytes| bytes > 0)?;
            Some((self.registers * SHARED_BYTES_PER_REGISTER).min(MOST_SHARED_BYTES).div_ceil(of_subgroup) * unit)
        });
        let others = [by_scalars, by_shared].into_iter().flatten().fold(most, u64::min);
        if reported != others.min(by_registers(registers)) {
            return None;
        }
        let (most, counts_double) = (most.min(self.subgroups * unit), unit == 2);
        let others = others.min(most);
        let bounds = [
            (Limit::Registers, Some(by_registers(registers))),
            (Limit::ScalarRegisters, by_scalars),
            (Limit::SharedMemory, by_shared),
        ];
        let reached = bounds.into_iter().filter(|&(_, bound)| bound == Some(reported)).map(|(limit, _)| limit);
        let limited_by = if reported >= most { vec![Limit::Hardware] } else { reached.collect() };
        let lower =
            Some(file / (reported / unit + 1) / granule * granule).filter(|&lower| lower > 0 && others > reported);
        Some(Occupancy {
            most,
            counts_double,
            limited_by,
            registers_fewer: lower.map(|lower| registers - lower),
            raised_to: lower.map(|lower| by_registers(lower).min(others)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Explains a workgroup of 64 on RDNA 2, as RADV 22.3 reports it.
    fn explain(registers: u64, shared_bytes: u64, reported: u64) -> Option<(Vec<Limit>, Option<u64>, Option<u64>)> {
        let [registers, shared_bytes, subgroups_per_simd] = [registers, shared_bytes, reported].map(Some);
        let compiled =
            Compiled { subgroup_size: 64, registers, shared_bytes, subgroups_per_simd, ..Compiled::default() };
        let found = Simd { subgroups: 16, registers: 512, scalar_registers: 2048 }.explain(&compiled, 32, Some(64))?;
        Some((found.limited_by, found.registers_fewer, found.raised_to))
    }

    #[test]
    fn fewer_registers_are_suggested_only_where_they_alone_are_the_limit() {
        assert_eq!(explain(32, 0, 32), Some((vec![Limit::Hardware], None, None)));
        assert_eq!(explain(96, 0, 10), Some((vec![Limit::Registers], Some(16), Some(12))));
        assert_eq!(explain(16, 16384, 4), Some((vec![Limit::SharedMemory], None, None)));
        assert_eq!(explain(128, 8192, 8), Some((vec![Limit::Registers, Limit::SharedMemory], None, None)));
    }

    #[test]
    fn small_subgroups_are_not_promised_more_room_than_the_chip_has() {
        let advice = |registers, reported| {
            let [registers, subgroups_per_simd] = [registers, reported].map(Some);
            let compiled = Compiled { subgroup_size: 32, registers, subgroups_per_simd, ..Compiled::default() };
            let found = Simd { subgroups: 16, registers: 512, scalar_registers: 2048 }.explain(&compiled, 32, None);
            found.map(|found| (found.most, found.raised_to))
        };
        assert_eq!(
            [advice(64, 16), advice(48, 21), advice(80, 12)],
            [(16, None), (16, None), (16, Some(16))].map(Some)
        );
    }

    #[test]
    fn nothing_is_said_if_the_driver_disagrees() {
        assert_eq!([explain(96, 0, 8), explain(96, 0, 12)], [None, None]);
    }
}
