//! Lists the devices and tools of this machine, and says how to get what is missing.

mod accuracy;
mod check;
mod devices;
mod findings;
mod layer_checks;
mod loading;
pub(crate) mod planted;
mod reconvergence;
mod text;
mod verify;

use anyhow::Result;
use shaderprof_replay::Vulkan;

use crate::layer::Layer;
use crate::obstacles;
use crate::progress::Progress;
pub use check::{Check, CheckResult};
pub use devices::{Ability, Device};
pub use findings::{Findings, Tool};
pub use loading::create_instance;
pub use verify::Verification;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Also measure the accuracy and the cost of profiling on one device.
    pub verify: bool,
    /// A device's number, or part of its name. By default all are listed, and the most capable is verified.
    pub device: Option<String>,
}

pub fn run(options: &Options, progress: &dyn Progress) -> Result<Findings> {
    let mut problems = Vec::new();
    let layer = Layer::cached().map_err(|error| problems.push(format!("{error:#}"))).ok();
    let vulkan = Vulkan::load();
    let loader = vulkan.as_ref().ok().map(|vulkan| vulkan.loader_version());
    let selector = options.device.as_deref();
    let (chosen, mut adapters) = match vulkan.and_then(|vulkan| Ok((vulkan.choose(selector, "")?, vulkan.adapters()?)))
    {
        Ok((chosen, all)) => (Some(chosen), all),
        Err(error) => {
            problems.push(error.to_string());
            (None, Vec::new())
        }
    };
    if let Some(chosen) = chosen.as_ref().filter(|_| selector.is_some()) {
        adapters.retain(|adapter| adapter.index == chosen.index);
    }
    let trial = (layer.is_some() && chosen.is_some()).then(|| loading::try_layer(progress));
    if let Some(Err(error)) = &trial {
        problems.push(format!("{error:#}"));
    }
    Ok(Findings {
        schema: shaderprof_report::SCHEMA,
        version: env!("CARGO_PKG_VERSION"),
        loader,
        layer: layer.map(|layer| layer.folder.display().to_string()),
        layer_needs: obstacles::layer_needs(),
        layer_loads: trial.map(|trial| trial.is_ok()),
        obstacles: obstacles::configuration::obstacles(None),
        devices: adapters.iter().map(devices::examine).collect(),
        tools: tools(),
        verification: chosen.filter(|_| options.verify).map(|adapter| verify::run(&adapter, progress)).transpose()?,
        problems,
    })
}

fn tools() -> Vec<Tool> {
    let find = |name| which::which(name).ok().map(|path| path.display().to_string());
    let tool = |name, purpose, install| Tool { name, purpose, path: find(name), install };
    let spirv_tools = "sudo apt-get install spirv-tools";
    vec![
        tool("spirv-as", "reads .spvasm", spirv_tools),
        tool("spirv-dis", "writes .spvasm and listings", spirv_tools),
        tool("spirv-val", "checks a module before the driver sees it", spirv_tools),
        tool("spirv-cross", "shows a shader without source as GLSL", "sudo apt-get install spirv-cross"),
        tool("glslangValidator", "compiles GLSL for `compare`", "sudo apt-get install glslang-tools"),
    ]
}
