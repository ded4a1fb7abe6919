mod accuracy;
mod loading;
mod planted;
mod programs;
mod verify;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::{TickPeriod, Ticks, printable};
use shaderprof_replay::{Adapter, Vulkan};
use vulkanalia::{Version, vk};

use crate::layer::Layer;
use crate::obstacles;
use crate::terminal::{print, print_json};

/// Longer than a clock of 32 bits takes to wrap at 1 GHz.
const WAIT_FOR_A_WRAP: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Arguments {
    /// Measure the accuracy and the cost of profiling on one device; takes under a minute
    #[arg(long)]
    verify: bool,
    /// Only this device: a number, or part of its name [default: list all, and verify the most capable]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Create a Vulkan instance and end. This is the program that `doctor` tries the layer on.
    #[arg(long, hide = true)]
    only_create_instance: bool,
}

#[derive(Serialize)]
struct Findings {
    schema: u32,
    version: &'static str,
    loader: Option<String>,
    layer: Option<String>,
    /// The programs that the layer can load into.
    layer_needs: String,
    /// Whether it loaded into a trial program. Without a driver there is no trial.
    layer_loads: Option<bool>,
    /// What in the loader's configuration shuts it out of some programs or all.
    obstacles: Vec<String>,
    devices: Vec<Device>,
    tools: Vec<Tool>,
    /// What keeps shaderprof from working at all.
    problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verification: Option<verify::Verification>,
}

#[derive(Serialize)]
struct Device {
    index: usize,
    name: String,
    driver: String,
    vulkan: String,
    software: bool,
    abilities: Vec<Ability>,
    clocks: Vec<ShaderClock>,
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
    if arguments.only_create_instance {
        Vulkan::load()?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut problems = Vec::new();
    let layer = Layer::cached().map_err(|error| problems.push(format!("{error:#}"))).ok();
    let vulkan = Vulkan::load();
    let loader = vulkan.as_ref().ok().map(|vulkan| vulkan.loader_version());
    let selector = arguments.device.as_deref();
    let found = vulkan.and_then(|vulkan| Ok((vulkan.choose(selector, "")?, vulkan.adapters()?)));
    let (chosen, mut adapters) = found
        .map_err(|error| problems.push(error.to_string()))
        .map_or((None, Vec::new()), |(chosen, all)| (Some(chosen), all));
    adapters
        .retain(|adapter| selector.is_none() || chosen.as_ref().is_some_and(|chosen| chosen.index == adapter.index));
    let trial = (layer.is_some() && chosen.is_some()).then(loading::try_layer);
    let layer_loads = trial.map(|trial| trial.map_err(|error| problems.push(format!("{error:#}"))).is_ok());
    let shown = |path: PathBuf| path.display().to_string();
    let tool = |name, purpose, install| Tool { name, purpose, path: which::which(name).ok().map(shown), install };
    let spirv_tools = "sudo apt-get install spirv-tools";
    let findings = Findings {
        schema: shaderprof_report::SCHEMA,
        version: env!("CARGO_PKG_VERSION"),
        loader,
        layer: layer.map(|layer| shown(layer.folder)),
        layer_needs: obstacles::layer_needs(),
        layer_loads,
        obstacles: obstacles::configuration::obstacles(None),
        devices: adapters.iter().map(examine).collect(),
        tools: vec![
            tool("spirv-as", "reads .spvasm", spirv_tools),
            tool("spirv-dis", "writes .spvasm and listings", spirv_tools),
            tool("spirv-val", "checks a module before the driver sees it", spirv_tools),
            tool("spirv-cross", "shows a shader without source as GLSL", "sudo apt-get install spirv-cross"),
            tool("glslangValidator", "compiles GLSL for `compare`", "sudo apt-get install glslang-tools"),
        ],
        verification: chosen.filter(|_| arguments.verify).as_ref().map(verify::run).transpose()?,
        problems,
    };
    if arguments.json { print_json(&findings) } else { print(&findings) }?;
    if findings.problems.is_empty() {
        Ok(ExitCode::from(u8::from(findings.verification.is_some_and(|verification| !verification.passed))))
    } else {
        Err(anyhow::anyhow!(findings.problems.join("\n")))
    }
}

fn describe(clock: &ShaderClock) -> String {
    let scope = if clock.scope == Scope::Subgroup { "subgroup" } else { "device" };
    let width = format!("{}{} bits", if clock.wraps { "" } else { "at least " }, clock.bits);
    let in_ns = |ticks: Ticks<f64>| {
        clock.ns_per_tick.map(|period| format!(" ({:.0} ns)", (ticks * period).0)).unwrap_or_default()
    };
    let rate = clock.ns_per_tick.map_or("an unknown rate".into(), |TickPeriod(ns)| format!("{ns:.2} ns a tick"));
    let (step, read) = (clock.step_ticks.0, clock.read_ticks.0);
    format!("{scope} clock: {width}, {rate}, steps of {step}, {read:.1} ticks{} a reading", in_ns(clock.read_ticks))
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

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "shaderprof {}", self.version)?;
        self.loader.iter().try_for_each(|version| writeln!(formatter, "Vulkan loader {version}"))?;
        self.layer.iter().try_for_each(|folder| writeln!(formatter, "Layer in {}", printable(folder)))?;
        if let Some(loads) = self.layer_loads {
            let (answer, verb) = if loads { ("yes", "loaded") } else { ("no", "did not load") };
            writeln!(formatter, "  {answer:<3}  It {verb} into a trial program.")?;
        }
        writeln!(formatter, "  It can load into {}, if they gain no privileges.", self.layer_needs)?;
        for obstacle in &self.obstacles {
            writeln!(formatter, "  Warning: {}.", printable(obstacle))?;
        }
        for device in &self.devices {
            let Device { index, name, driver, vulkan, .. } = device;
            writeln!(formatter, "\n{}", printable(&format!("Device {index}: {name}, {driver}, Vulkan {vulkan}")))?;
            for Ability { name, available, detail } in &device.abilities {
                writeln!(formatter, "  {:<3}  {name:<11}  {detail}", if *available { "yes" } else { "no" })?;
            }
            device.clocks.iter().try_for_each(|clock| writeln!(formatter, "  The {}", describe(clock)))?;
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
            Some(path) => writeln!(formatter, "  yes  {name:<16}  {purpose}: {}", printable(path)),
            None => writeln!(formatter, "  no   {name:<16}  {purpose}: get it with `{install}`"),
        })?;
        self.verification.iter().try_for_each(|verification| write!(formatter, "{verification}"))
    }
}
