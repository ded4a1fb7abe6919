//! A shader, as a capture holds it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shaderprof_base::{ModuleHash, ShaderHash, SpecConstant};

/// A shader, with the settings that its pipeline gave it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shader {
    pub name: String,
    pub hash: ShaderHash,
    #[serde(skip)]
    pub module: Arc<[u8]>,
    pub entry_point: String,
    pub specialization: Vec<SpecConstant>,
    pub required_subgroup_size: Option<u32>,
    pub varying_subgroup_size: bool,
    pub full_subgroups: bool,
    /// The values of `VkPipelineRobustnessCreateInfo` for storage buffers, uniform buffers, vertex inputs and images.
    pub robustness: Option<[i32; 4]>,
}

impl Shader {
    /// The bits that the pipeline gave a specialization constant.
    pub fn constant(&self, id: u32) -> Option<u64> {
        let constant = self.specialization.iter().find(|constant| constant.id == id)?;
        Some(constant.value.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    /// The hash of the shader as it is now, against which the stored one can be checked.
    pub fn computed_hash(&self) -> ShaderHash {
        ShaderHash::of(ModuleHash::of(&self.module), &self.entry_point, &self.specialization)
    }
}
