// The lib.rs of a shader crate, with shaderprof.rs beside it. Build it with
// `SpirvBuilder::new(path, "spirv-unknown-vulkan1.2").extension("SPV_KHR_non_semantic_info")`.
#![no_std]
#![cfg_attr(target_arch = "spirv", feature(asm_experimental_arch))]

#[macro_use]
mod shaderprof;

use spirv_std::glam::UVec3;
use spirv_std::spirv;

fn stir(mut value: u32, rounds: u32) -> u32 {
    for i in 0..rounds {
        value = value.wrapping_mul(value).wrapping_add(i);
    }
    value
}

#[spirv(compute(threads(64)))]
pub fn main(
    #[spirv(global_invocation_id)] id: UVec3,
    #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] words: &mut [u32],
) {
    let mut value = words[id.x as usize];

    sp_begin!(light);
    value = stir(value, 1000);
    sp_end!(light);

    sp_begin!(heavy);
    value = stir(value, 3000);
    sp_end!(heavy);

    words[id.x as usize] = value;
}
