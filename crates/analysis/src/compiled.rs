//! What a driver's compiler made of a shader, in words that are the same for every vendor.

use serde::{Deserialize, Serialize};
use shaderprof_base::Stage;

use crate::Occupancy;

/// One of the driver's figures for a compiled shader, under the driver's own name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistic {
    pub name: String,
    pub value: f64,
}

/// One shader in machine code. A figure is `None` if the driver gives nothing that is known to stand for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compiled {
    pub stage: Stage,
    /// What the driver calls the code, which can hold several stages.
    pub executable: String,
    pub subgroup_size: u32,
    /// The vector registers of each lane.
    pub registers: Option<u64>,
    pub scalar_registers: Option<u64>,
    /// The values, vector and scalar, that found no register.
    pub spills: Option<u64>,
    pub shared_bytes: Option<u64>,
    pub scratch_bytes: Option<u64>,
    pub subgroups_per_simd: Option<u64>,
    pub instructions: Option<u64>,
    pub occupancy: Option<Occupancy>,
    pub statistics: Vec<Statistic>,
    pub assembly: Option<String>,
}

impl Compiled {
    /// Vulkan leaves the names of statistics to each driver. These are those of Mesa's drivers, AMD's and NVIDIA's.
    pub fn new(stage: Stage, executable: String, subgroup_size: u32, statistics: Vec<Statistic>) -> Self {
        let sum = |names: &[&str]| {
            let named =
                statistics.iter().filter(|given| names.iter().any(|name| given.name.eq_ignore_ascii_case(name)));
            named.map(|statistic| statistic.value as u64).reduce(u64::saturating_add)
        };
        Self {
            stage,
            executable,
            subgroup_size,
            registers: sum(&[
                "VGPRs",
                "numUsedVgprs",
                "Register Count",
                "Number of GPRs",
                "Registers used",
                "GRF registers",
            ]),
            scalar_registers: sum(&["SGPRs", "numUsedSgprs"]),
            spills: sum(&["Spilled VGPRs", "Spilled SGPRs", "Spill Count", "Spills to memory"]),
            shared_bytes: sum(&["LDS size", "ldsUsageSizeInBytes", "Shared Memory Size", "Workgroup Memory Size"]),
            scratch_bytes: sum(&["Scratch size", "scratchMemUsageInBytes", "Local Memory Size", "Scratch Memory Size"]),
            subgroups_per_simd: sum(&["Subgroups per SIMD"]),
            instructions: sum(&["Instructions", "Instruction Count"]),
            statistics,
            ..Self::default()
        }
    }

    /// How probes have harmed this shader beside the `original`, as the end of a sentence. It is `None` if they have not.
    pub(crate) fn harm_beside(&self, original: &Self) -> Option<String> {
        /// Where a driver gives no occupancy, that is taken to fall as the registers rise above this many.
        const FREE_REGISTERS: u64 = 32;
        let both = |figure: fn(&Self) -> Option<u64>| figure(original).zip(figure(self));
        if both(|compiled| compiled.spills.or(compiled.scratch_bytes)).is_some_and(|(old, new)| old == 0 && new > 0) {
            return Some("make it spill registers".into());
        }
        match (both(|compiled| compiled.subgroups_per_simd), both(|compiled| compiled.registers)) {
            (Some((old, new)), _) => (new < old).then(|| format!("take it from {old} to {new} subgroups per SIMD")),
            (None, Some((old, new))) => {
                (3 * new > 4 * old.max(FREE_REGISTERS)).then(|| format!("take it from {old} to {new} registers"))
            }
            (None, None) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled(statistics: &[(&str, u32)]) -> Compiled {
        let statistics = statistics.iter().map(|&(name, value)| Statistic { name: name.into(), value: value.into() });
        Compiled::new(Stage::Compute, String::new(), 32, statistics.collect())
    }

    #[test]
    fn a_figure_that_the_driver_does_not_give_is_missing_and_not_zero() {
        let amd = compiled(&[("VGPRs", 24), ("Pre-Sched VGPRs", 9), ("Spilled SGPRs", 2), ("Spilled VGPRs", 3)]);
        assert_eq!((amd.registers, amd.spills, amd.instructions), (Some(24), Some(5), None));
    }

    #[test]
    fn without_an_occupancy_harm_is_judged_by_registers_and_scratch() {
        let nvidia = |registers, scratch| compiled(&[("Register Count", registers), ("Local Memory Size", scratch)]);
        let is_harmed = |old: Compiled, new: Compiled| new.harm_beside(&old).is_some();
        assert!(!is_harmed(nvidia(16, 0), nvidia(40, 0)) && is_harmed(nvidia(64, 0), nvidia(96, 0)));
        assert!(is_harmed(nvidia(255, 0), nvidia(255, 16)) && !is_harmed(nvidia(255, 16), nvidia(255, 32)));
    }
}
