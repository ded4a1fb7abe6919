//! GLSL, compiled when a test runs and cached by content.

use std::ffi::CString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use vulkanalia::vk::{self, HasBuilder};

use crate::config;

pub(crate) const COMPILER: &str = "glslangValidator";

/// A compiled shader.
#[derive(Clone)]
pub struct Shader {
    pub stage: vk::ShaderStageFlags,
    /// The entry point, which is also the name in reports unless the program gives a debug name.
    pub name: CString,
    pub words: Vec<u32>,
}

impl Shader {
    /// A compute shader for Vulkan 1.0.
    pub fn compute(name: &str, source: &str) -> Self {
        Self::compile(vk::ShaderStageFlags::COMPUTE, "vulkan1.0", name, source)
    }

    /// Compiles `source` for a `target` such as `vulkan1.2`, renaming its `main` to `name`.
    /// `#version 460` is put before it.
    pub fn compile(stage: vk::ShaderStageFlags, target: &str, name: &str, source: &str) -> Self {
        let source = format!("#version 460\n{source}");
        let flags =
            [["-S", stage_name(stage)], ["--target-env", target], ["--source-entrypoint", "main"], ["-e", name]];
        let mut hasher = DefaultHasher::new();
        (&source, flags).hash(&mut hasher);
        let cached = config::cache_folder().join(format!("{:016x}.spv", hasher.finish()));
        if !cached.exists() {
            run_compiler(&source, flags.as_flattened(), &cached);
        }
        let bytes = fs::read(cached).unwrap();
        let (words, _) = bytes.as_chunks();
        Self {
            stage,
            name: CString::new(name).unwrap(),
            words: words.iter().copied().map(u32::from_ne_bytes).collect(),
        }
    }

    /// The description of a module that holds this shader.
    pub fn module_info(&self) -> vk::ShaderModuleCreateInfoBuilder<'_> {
        vk::ShaderModuleCreateInfo::builder().code_size(size_of_val(self.words.as_slice())).code(&self.words)
    }

    /// The pipeline stage that runs this shader from `module`.
    pub fn stage_info(&self, module: vk::ShaderModule) -> vk::PipelineShaderStageCreateInfoBuilder<'_> {
        vk::PipelineShaderStageCreateInfo::builder()
            .stage(self.stage)
            .module(module)
            .name(self.name.as_bytes_with_nul())
    }
}

fn run_compiler(source: &str, flags: &[&str], destination: &Path) {
    // Other tests may want the same shader now, so it appears whole, by a rename.
    let scratch = TempDir::new_in(config::cache_folder()).unwrap();
    fs::write(scratch.path().join("source"), source).unwrap();
    let compiled =
        Command::new(COMPILER).current_dir(&scratch).args(flags).args(["-o", "module", "source"]).output().unwrap();
    let messages = String::from_utf8_lossy(&compiled.stdout);
    assert!(compiled.status.success(), "{messages}\n{source}");
    fs::rename(scratch.path().join("module"), destination).unwrap();
}

fn stage_name(stage: vk::ShaderStageFlags) -> &'static str {
    use vk::ShaderStageFlags as Stage;
    match stage {
        Stage::COMPUTE => "comp",
        Stage::VERTEX => "vert",
        Stage::FRAGMENT => "frag",
        Stage::TASK_EXT => "task",
        Stage::MESH_EXT => "mesh",
        Stage::RAYGEN_KHR => "rgen",
        Stage::MISS_KHR => "rmiss",
        Stage::CLOSEST_HIT_KHR => "rchit",
        Stage::ANY_HIT_KHR => "rahit",
        Stage::INTERSECTION_KHR => "rint",
        Stage::CALLABLE_KHR => "rcall",
        _ => panic!("no name for the stage {stage:?}"),
    }
}
