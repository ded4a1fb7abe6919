//! The programs' common parts, and the checks that go with them.

mod checks;
mod kernel;
mod pointers;
mod sets;
mod textures;
mod uncapturable;

use std::sync::atomic::{AtomicU32, Ordering};

pub use checks::*;
pub use kernel::*;
pub use pointers::*;
pub use sets::*;
pub use shaderprof_suite::prelude::*;
pub use textures::*;
pub use uncapturable::*;
pub use vk::{BufferUsageFlags as Usage, DescriptorType as Kind, ImageLayout as Layout};

pub type Vulkan12 = vk::PhysicalDeviceVulkan12Features;
pub type Vulkan13 = vk::PhysicalDeviceVulkan13Features;

pub const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

/// The coarsest alignment that a device may ask of a descriptor's offset.
pub const STEP: u64 = 256;

/// Words that do not compress, differ from call to call, and are the same in every run.
pub fn noise(count: usize) -> Vec<u32> {
    static DRAWN: AtomicU32 = AtomicU32::new(1);
    let first = DRAWN.fetch_add(count as u32, Ordering::Relaxed);
    let mut random = fastrand::Rng::with_seed(first.into());
    (0..count).map(|_| random.u32(..)).collect()
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// Two digits for each byte, in memory order.
pub fn hex(words: &[u32]) -> String {
    bytes_of(words).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A mapped buffer of `size` bytes of [`noise`].
pub fn noisy(gpu: &Gpu, size: u64, usage: Usage) -> Buffer {
    gpu.buffer_with(&noise(size as usize / 4), usage)
}

/// A storage buffer of [`noise`], with a word for each invocation and no transfer usage.
pub fn input(gpu: &Gpu) -> Buffer {
    noisy(gpu, RESULT_BYTES, Usage::STORAGE_BUFFER)
}

/// A buffer in device-local memory that holds `words`.
pub fn device_local(gpu: &Gpu, words: &[u32], usage: Usage) -> vk::Buffer {
    let staging = gpu.buffer_with(words, Usage::TRANSFER_SRC);
    let (buffer, _) = gpu.buffer_in(staging.size, usage | Usage::TRANSFER_DST, vk::MemoryPropertyFlags::DEVICE_LOCAL);
    gpu.run(|cmd| copy(gpu, cmd, staging.handle, buffer, staging.size));
    buffer
}

/// Copies the first `size` bytes, between barriers.
pub fn copy(gpu: &Gpu, cmd: vk::CommandBuffer, from: vk::Buffer, to: vk::Buffer, size: u64) {
    gpu.barrier(cmd);
    validated!(gpu.cmd_copy_buffer(cmd, from, to, &[vk::BufferCopy::builder().size(size)]));
    gpu.barrier(cmd);
}

/// A case for a program that needs nothing beyond Vulkan 1.0.
pub fn plain() -> Case {
    Case::new(Setup::vulkan(1, 0))
}

/// Vulkan 1.2 with device addresses.
pub fn address_setup() -> Setup {
    Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.buffer_device_address)
}

/// Vulkan 1.3 with inline uniform blocks.
pub fn inline_setup() -> Setup {
    Setup::vulkan(1, 3).feature::<Vulkan13>(|f| &mut f.inline_uniform_block)
}

/// Vulkan 1.1 with push descriptors.
pub fn push_setup() -> Setup {
    Setup::vulkan(1, 1).extension(vk::KHR_PUSH_DESCRIPTOR_EXTENSION)
}

/// Vulkan 1.3 with shader objects.
pub fn shader_object_setup() -> Setup {
    Setup::vulkan(1, 3)
        .extension(vk::EXT_SHADER_OBJECT_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderObjectFeaturesEXT>(|f| &mut f.shader_object)
}

/// Vulkan 1.1 with the subgroup clock.
pub fn clock_setup() -> Setup {
    Setup::vulkan(1, 1)
        .extension(vk::KHR_SHADER_CLOCK_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderClockFeaturesKHR>(|f| &mut f.shader_subgroup_clock)
}
