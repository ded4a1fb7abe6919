use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use shaderprof_launch::printable;
use shaderprof_replay::{Adapter, Vulkan};
use vulkanalia::{Version, vk};

use crate::layer::Layer;
use crate::terminal::{print, print_json};

#[derive(Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Findings {
    schema: u32,
    version: &'static str,
    loader: Option<String>,
    layer: Option<String>,
    devices: Vec<Device>,
    tools: Vec<Tool>,
    /// What keeps shaderprof from working at all.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Device {
    index: usize,
    name: String,
    driver: String,
    vulkan: String,
    software: bool,
    abilities: Vec<Ability>,
}

#[derive(Serialize)]
struct Ability {
    name: &'static str,
    available: bool,
    detail: String,
}

#[derive(Serialize)]
struct Tool {
    name: &'static str,
    purpose: &'static str,
    path: Option<String>,
    install: &'static str,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let mut problems = Vec::new();
    let layer = Layer::cached().map_err(|error| problems.push(format!("{error:#}"))).ok();
    let vulkan = Vulkan::load();
    let loader = vulkan.as_ref().ok().map(|vulkan| vulkan.loader_version());
    let adapters = vulkan.and_then(|vulkan| vulkan.adapters()).map_err(|error| problems.push(error.to_string()));
    let shown = |path: PathBuf| path.display().to_string();
    let tool = |name, purpose| Tool {
        name,
        purpose,
        path: which::which(name).ok().map(shown),
        install: "sudo apt-get install spirv-tools",
    };
    let findings = Findings {
        schema: shaderprof_report::SCHEMA,
        version: env!("CARGO_PKG_VERSION"),
        loader,
        layer: layer.map(|layer| shown(layer.folder)),
        devices: adapters.unwrap_or_default().iter().map(examine).collect(),
        tools: vec![
            tool("spirv-as", "reads .spvasm"),
            tool("spirv-dis", "writes .spvasm"),
            tool("spirv-val", "checks a module before the driver sees it"),
        ],
        problems,
    };
    if arguments.json { print_json(&findings) } else { print(&findings) }?;
    if findings.problems.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Err(anyhow::anyhow!(findings.problems.join("\n")))
    }
}

fn examine(adapter: &Adapter) -> Device {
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
    let calibrated = adapter.extensions.iter().any(|name| name.ends_with("_calibrated_timestamps"));
    let clocks = if has("shaderDeviceClock") { "subgroup and device clocks" } else { "a subgroup clock" };
    let no_clock = format!(
        "no shader clock ({} is missing): use another device",
        adapter.missing_for_probes().unwrap_or_default()
    );
    Device {
        index: adapter.index,
        name: adapter.name.clone(),
        driver: adapter.driver.clone(),
        vulkan: Version::from(adapter.properties.api_version).to_string(),
        software: adapter.is_software(),
        abilities: vec![
            ability("timing", !bits.is_empty(), &timestamps, "no timestamps: work is counted, but not timed"),
            ability(
                "calibration",
                calibrated,
                "GPU slices are placed on the CPU's clock",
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
            ability("counters", adapter.missing_for_probes().is_none(), clocks, &no_clock),
            ability(
                "statistics",
                has("pipelineExecutableInfo"),
                "replay shows registers and spills",
                "the driver reports no registers or spills",
            ),
        ],
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "shaderprof {}", self.version)?;
        self.loader.iter().try_for_each(|version| writeln!(formatter, "Vulkan loader {version}"))?;
        self.layer.iter().try_for_each(|folder| writeln!(formatter, "Layer in {}", printable(folder)))?;
        for device in &self.devices {
            let Device { index, name, driver, vulkan, .. } = device;
            writeln!(formatter, "\n{}", printable(&format!("Device {index}: {name}, {driver}, Vulkan {vulkan}")))?;
            for Ability { name, available, detail } in &device.abilities {
                writeln!(formatter, "  {:<3}  {name:<11}  {detail}", if *available { "yes" } else { "no" })?;
            }
            if device.software {
                writeln!(
                    formatter,
                    "  This is a software driver: its times are the CPU's. For a GPU's, install that GPU's Vulkan \
                     driver."
                )?;
            }
        }
        writeln!(formatter, "\nTools (optional)")?;
        self.tools.iter().try_for_each(|Tool { name, purpose, path, install }| match path {
            Some(path) => writeln!(formatter, "  yes  {name:<11}  {purpose}: {}", printable(path)),
            None => writeln!(formatter, "  no   {name:<11}  {purpose}: get it with `{install}`"),
        })
    }
}
