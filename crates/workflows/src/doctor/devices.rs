//! Finds out what shaderprof can do on one device.

use std::time::Duration;

use serde::Serialize;
use shaderprof_analysis::ShaderClock;
use shaderprof_replay::Adapter;
use vulkanalia::{Version, vk};

/// This is longer than a clock of 32 bits takes to wrap at 1 GHz.
const WAIT_FOR_A_WRAP: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize)]
pub struct Device {
    /// The number by which `--device` selects it.
    pub index: usize,
    pub name: String,
    pub driver: String,
    /// The version of Vulkan that it supports.
    pub vulkan: String,
    /// Its driver runs on the CPU.
    pub software: bool,
    pub abilities: Vec<Ability>,
    pub clocks: Vec<ShaderClock>,
}

#[derive(Debug, Serialize)]
pub struct Ability {
    pub name: &'static str,
    pub available: bool,
    /// What having or lacking it means for the user.
    pub detail: String,
}

pub fn examine(adapter: &Adapter) -> Device {
    let ability = |name, available, with: &str, without: &str| Ability {
        name,
        available,
        detail: if available { with } else { without }.into(),
    };
    let has = |feature: &str| adapter.features.contains(feature);
    let can_time = |family: &&vk::QueueFamilyProperties| {
        family.timestamp_valid_bits > 0
            && family.queue_flags.intersects(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE)
    };
    let bits: Vec<u32> = adapter.families.iter().filter(can_time).map(|family| family.timestamp_valid_bits).collect();
    let timestamps = format!(
        "{}-bit timestamps of {} ns, on {} of {} queue families",
        bits.iter().min().unwrap_or(&0),
        adapter.properties.limits.timestamp_period,
        bits.len(),
        adapter.families.len()
    );
    let (clocks, failure) =
        adapter.shader_clocks(WAIT_FOR_A_WRAP).map_or_else(|error| (Vec::new(), Some(error)), |clocks| (clocks, None));
    let cause = adapter.missing_for_probes().map(|missing| format!("{missing} is missing"));
    let cause = cause.or(failure.map(|error| error.to_string())).unwrap_or("it stands still".into());
    let no_clock = format!("no shader clock ({cause}): shares are estimates, and there are no heatmaps");
    Device {
        index: adapter.index,
        name: adapter.name.clone(),
        driver: adapter.driver.clone(),
        vulkan: Version::from(adapter.properties.api_version).to_string(),
        software: adapter.driver_traits().is_software,
        abilities: vec![
            ability("timing", !bits.is_empty(), &timestamps, "no timestamps: work is counted, but not timed"),
            ability(
                "calibration",
                adapter.calibrates,
                "GPU slices are placed on the CPU's clock, if its readings fit the submit times",
                "places on the timeline are estimated; durations are not",
            ),
            ability(
                "replay",
                adapter.can_replay(),
                "captures and modules run",
                "needs Vulkan 1.1 and a compute queue with timestamps",
            ),
            ability(
                "addresses",
                has("bufferDeviceAddress"),
                "captures with device addresses run",
                "captures with device addresses do not run",
            ),
            ability("counters", !clocks.is_empty(), "zones, loops and heatmaps are timed", &no_clock),
            ability(
                "statistics",
                has("pipelineExecutableInfo"),
                "replay shows registers and spills",
                "the driver reports no registers or spills",
            ),
        ],
        clocks,
    }
}
