//! The ways in which drivers differ that Vulkan does not report. No other file recognises a driver by its name.

use serde::{Deserialize, Serialize};

/// Words in the names of GPUs that draw tile by tile.
const TILERS: [&str; 9] =
    ["Turnip", "Adreno", "Mali", "Immortalis", "PowerVR", "V3D", "VideoCore", "Apple M", "Apple A"];

/// How a driver behaves where that changes a measurement. Traces and captures hold this as JSON, so only add fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DriverTraits {
    /// The driver runs shaders on the CPU. Its threads can be pre-empted, and a workgroup's subgroups take turns on one
    /// thread.
    pub is_software: bool,
    /// Once the program has used a framebuffer, the driver takes a timestamp only at its next flush. That may be after
    /// the work that the timestamp was to precede.
    pub defers_timestamps: bool,
    /// The driver compiles a shader during its first execution, which then takes far longer than the others.
    pub compiles_at_first_use: bool,
    /// The GPU draws tile by tile, and finishes all earlier work before it takes a timestamp.
    pub stalls_at_timestamps: bool,
}

impl DriverTraits {
    /// Decides the traits of a device's driver. `is_cpu` says whether Vulkan gives the device's type as CPU. An older
    /// file does not record that, and the name then decides.
    pub fn of_device(name: &str, is_cpu: Option<bool>) -> Self {
        let is_lavapipe = is_lavapipe(name);
        Self {
            is_software: is_cpu.unwrap_or(is_lavapipe || name.contains("SwiftShader")),
            defers_timestamps: is_lavapipe,
            compiles_at_first_use: is_lavapipe,
            stalls_at_timestamps: TILERS.iter().any(|word| name.contains(word)),
        }
    }

    /// The traits that any of these drivers has.
    pub fn of_any(drivers: impl IntoIterator<Item = Self>) -> Self {
        drivers.into_iter().fold(Self::default(), |all, driver| Self {
            is_software: all.is_software || driver.is_software,
            defers_timestamps: all.defers_timestamps || driver.defers_timestamps,
            compiles_at_first_use: all.compiles_at_first_use || driver.compiles_at_first_use,
            stalls_at_timestamps: all.stalls_at_timestamps || driver.stalls_at_timestamps,
        })
    }
}

/// What users call the driver of this device, if its name does not say so.
pub fn driver_nickname(device_name: &str) -> Option<&'static str> {
    is_lavapipe(device_name).then_some("lavapipe")
}

fn is_lavapipe(device_name: &str) -> bool {
    device_name.contains("llvmpipe")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_says_what_is_software_and_the_name_stands_in_for_it() {
        let traits = |name, is_cpu| {
            let DriverTraits { is_software, defers_timestamps, compiles_at_first_use, .. } =
                DriverTraits::of_device(name, is_cpu);
            [is_software, defers_timestamps, compiles_at_first_use]
        };
        assert_eq!(traits("llvmpipe (LLVM 15.0.6, 256 bits)", None), [true; 3]);
        assert_eq!(traits("SwiftShader Device (Subzero)", None), [true, false, false]);
        assert_eq!(traits("NVIDIA H100", None), [false; 3]);
        assert_eq!(traits("Another Rasteriser", Some(true)), [true, false, false]);
    }
}
