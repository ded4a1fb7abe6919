//! vulkan-shader-profiler's files: modules that describe their own dispatch with
//! `NonSemantic.VkspReflection`, and `.buffers`.

mod buffers;
mod export;
mod import;
mod text;

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shaderprof_base::{DriverTraits, Nanoseconds, ShaderHash, write_atomically};
use shaderprof_spirv::{Id, MAGIC, MAX_MODULE_BYTES, Module, Op, START_COUNTER, STOP_COUNTER, VKSP_SET_PREFIX};

pub(crate) use buffers::BUFFERS_MAGIC;
pub use buffers::{BuffersFile, Entry, Pitches, Place, merge_buffers, write_buffers};
pub use export::export;
pub use import::import;

use crate::{Binding, Dispatch, Error};

/// The instructions' names; each one's number is its position plus one.
const INSTRUCTIONS: [&str; 8] = [
    "Configuration",
    "StartCounter",
    "StopCounter",
    "PushConstants",
    "SpecializationMapEntry",
    "DescriptorSetBuffer",
    "DescriptorSetImage",
    "DescriptorSetSampler",
];
const CONFIGURATION: u32 = 1;
const PUSH_CONSTANTS: u32 = 4;
const SPECIALIZATION_MAP_ENTRY: u32 = 5;
const BUFFER: u32 = 6;
const IMAGE: u32 = 7;
const SAMPLER: u32 = 8;
/// The value of `VK_SHADER_STAGE_COMPUTE_BIT`.
const COMPUTE_STAGE: u32 = 0x20;

/// The environment that SPIR-V assembly is assembled for, unless the user names another.
pub const DEFAULT_TARGET_ENV: &str = "vulkan1.3";

/// The `OpString` that holds [`Extras`] starts with this.
const EXTRAS_PREFIX: &str = "shaderprof:";

/// What shaderprof's exports carry beyond the instruction set, as JSON. Other readers see only an unused string.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    hash: Option<ShaderHash>,
    device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    driver_traits: Option<DriverTraits>,
    features: Vec<String>,
    subgroup_size: Option<u32>,
    gpu_ns: Option<Nanoseconds>,
    required_subgroup_size: Option<u32>,
    varying_subgroup_size: bool,
    full_subgroups: bool,
    base: [u32; 3],
    /// The length of each array of descriptors, under the key `SET.BINDING`.
    counts: BTreeMap<String, u32>,
    inline_blocks: Vec<Binding>,
    notes: Vec<String>,
}

/// A module's dispatch, and how each binding is laid out in a `.buffers` file.
pub struct Imported {
    pub dispatch: Dispatch,
    pub entries: Vec<Entry>,
}

/// Removes what describes a dispatch, and keeps the counters.
fn remove_description(module: &mut Module) {
    let sets: HashSet<Id> =
        module.imports().filter(|(_, name)| name.starts_with(VKSP_SET_PREFIX)).map(|(id, _)| id).collect();
    module.remove_if(|instruction| match instruction.op() {
        Some(Op::ExtInst) => {
            sets.contains(&instruction.word(2)) && ![START_COUNTER, STOP_COUNTER].contains(&instruction.word(3))
        }
        Some(Op::String) => instruction.string(1).starts_with(EXTRAS_PREFIX),
        _ => false,
    });
}

/// Reads a module: binary if it starts with SPIR-V's magic number, else assembly.
pub fn read_module(path: &Path, target_env: &str) -> Result<Module, Error> {
    let file = File::open(path)?;
    Error::check_limit("its size in bytes", file.metadata()?.len(), MAX_MODULE_BYTES as u64)?;
    let mut bytes = Vec::new();
    file.take(MAX_MODULE_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(&MAGIC.to_le_bytes()) {
        Ok(Module::parse(&bytes)?)
    } else {
        text::assemble(&String::from_utf8_lossy(&bytes), target_env)
    }
}

/// Writes a module as binary or as assembly.
pub fn write_module(path: &Path, mut module: Module, binary: bool) -> Result<(), Error> {
    let bytes = if binary {
        module.to_bytes()
    } else {
        module.allow_restamping();
        shaderprof_spirv::tools::disassemble(&module.to_bytes())?.into_bytes()
    };
    Ok(write_atomically(path, |file| file.write_all(&bytes))?)
}

/// Adds `suffix` after the whole name of `path`, which is how vulkan-shader-profiler forms its file names.
pub fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
