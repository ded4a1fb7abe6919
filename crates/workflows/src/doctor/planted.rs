//! Kernels of three parts, whose costs and counts are known because we chose them.
//!
//! The compiled kernels are committed. After editing one, run
//! `glslangValidator -V -g -I../../../include FILE -o FILE.spv` in `kernels`. `reconverging.comp` also needs
//! `--target-env vulkan1.1`.

use shaderprof_base::SpecConstant;
use shaderprof_capture::{Binding, Buffer, BufferRange, Descriptor, DescriptorKind, Dispatch, Grid, Memory, Shader};
use vulkanalia::vk;

pub const ZONES: [&str; 3] = ["first", "second", "third"];
/// A kernel has this many workgroups, unless it is made to fill the device.
pub const GROUPS: u32 = 32;
/// `invocation()` in `planted.glsl` leaves room for this many results in each workgroup.
const RESULTS_IN_GROUP: u64 = 64;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: &'static str,
    pub module: &'static [u8],
    pub source: &'static str,
    /// The size of the buffer of zeros that the kernel reads.
    pub zeros_bytes: u64,
    pub groups: [u32; 3],
    /// How often each part's loop repeats each time that it is entered.
    pub iterations: [u32; 3],
    /// The most times that an invocation enters a part.
    pub rounds: u32,
    /// How often each part is entered, over all invocations.
    pub entries: [u64; 3],
    /// The left, top, right and bottom of the workgroups that do the second part, if not all do.
    pub hot: Option<[u32; 4]>,
}

macro_rules! kernel {
    ($name:literal, $iterations:expr, $entries_in_group:expr) => {
        Kernel {
            name: $name,
            module: include_bytes!(concat!("kernels/", $name, ".comp.spv")),
            source: include_str!(concat!("kernels/", $name, ".comp")),
            zeros_bytes: 4,
            groups: [GROUPS, 1, 1],
            iterations: $iterations,
            entries: {
                let [first, second, third]: [u64; 3] = $entries_in_group;
                [first * GROUPS as u64, second * GROUPS as u64, third * GROUPS as u64]
            },
            rounds: 1,
            hot: None,
        }
    };
}

/// This kernel has one workgroup, since others would change what is in the caches.
pub const MIXED: Kernel = Kernel {
    zeros_bytes: 128 << 20,
    groups: [1; 3],
    entries: [32; 3],
    ..kernel!("mixed", [20_000, 400, 22_000], [0; 3])
};
pub const BARRIERS: Kernel = Kernel { rounds: 2, ..kernel!("barriers", [400, 1500, 800], [128, 128, 64]) };
pub const DIVERGENT: Kernel = kernel!("divergent", [1500, 5000, 2500], [32, 16, 8]);
pub const RECONVERGING: Kernel = kernel!("reconverging", [10, 10, 10], [64; 3]);
/// The slow workgroup would run at another speed once the others had left a full device, so this kernel never fills one.
pub const CONCENTRATED: Kernel = Kernel {
    hot: Some([5, 0, 6, 1]),
    entries: [32 * GROUPS as u64, 32, 32 * GROUPS as u64],
    ..kernel!("concentrated", [1200, 36_000, 600], [0; 3])
};

/// This one has no parts, and no debug information. Its iterations are of floats, of integers and of reading.
pub const PEAKS: Kernel = kernel!("peaks", [0; 3], [0; 3]);

impl Kernel {
    /// The line of a part's loop.
    pub fn line(&self, part: usize) -> u32 {
        let bound = format!("i < {}", ZONES[part].to_uppercase());
        self.source.lines().position(|line| line.contains(&bound)).map_or(0, |index| index as u32 + 1)
    }

    /// The most iterations that one subgroup can make.
    pub fn most_iterations(&self) -> u32 {
        self.rounds * self.iterations.iter().sum::<u32>()
    }

    /// The same kernel with `factor` times the workgroups.
    pub fn widened(self, factor: u32) -> Self {
        Self {
            groups: [self.groups[0] * factor, 1, 1],
            entries: self.entries.map(|entries| entries * u64::from(factor)),
            ..self
        }
    }

    pub fn without(mut self, parts: std::ops::Range<usize>) -> Self {
        self.iterations[parts].fill(0);
        self
    }

    pub fn dispatch(&self) -> Dispatch {
        let values = self.iterations.into_iter().chain(self.hot.unwrap_or_default());
        let mut shader = Shader {
            name: format!("{}.comp", self.name),
            module: self.module.into(),
            entry_point: "main".into(),
            specialization: values
                .zip(0..)
                .map(|(value, id)| SpecConstant { id, value: value.to_le_bytes().into() })
                .collect(),
            ..Shader::default()
        };
        shader.hash = shader.computed_hash();
        let sizes = [self.zeros_bytes, u64::from(self.groups[0] * self.groups[1]) * RESULTS_IN_GROUP * 4];
        let binding = |buffer: usize| Binding {
            set: 0,
            binding: buffer as u32,
            kind: DescriptorKind::StorageBuffer,
            count: 1,
            stage_flags: vk::ShaderStageFlags::COMPUTE.bits(),
            writable: buffer == 1,
            descriptors: vec![Descriptor {
                buffer: Some(BufferRange { buffer, offset: 0, size: sizes[buffer], format: None }),
                ..Descriptor::default()
            }],
            inline_data: Vec::new(),
        };
        let memory = Memory { properties: vk::MemoryPropertyFlags::DEVICE_LOCAL.bits(), type_index: 0 };
        Dispatch {
            shader,
            grid: Grid { groups: self.groups, ..Grid::default() },
            bindings: [0, 1].map(binding).into(),
            buffers: sizes.map(|size| Buffer { size, memory }).into(),
            // Without a device's name, replay would turn on robust buffer access.
            origin: shaderprof_capture::Origin { device: "planted".into(), ..Default::default() },
            ..Dispatch::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compiled_kernel_embeds_its_current_source() {
        for kernel in [MIXED, BARRIERS, DIVERGENT, CONCENTRATED, RECONVERGING] {
            let compiled = String::from_utf8_lossy(kernel.module);
            assert!(compiled.contains(kernel.source) && compiled.contains(include_str!("kernels/planted.glsl")));
            kernel.dispatch().check().unwrap();
        }
    }
}
