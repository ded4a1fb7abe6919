//! Shaders that follow device addresses, and data for them.

use super::*;

pub const ADDRESSED: Usage = Usage::SHADER_DEVICE_ADDRESS.union(Usage::STORAGE_BUFFER);

/// A mixer that knows `Data`, a pointer to words, and `Node`, a pointer to a list.
pub fn pointer_mixer(declarations: &str, body: &str) -> Shader {
    let types = "#extension GL_EXT_buffer_reference : require
        #extension GL_EXT_buffer_reference_uvec2 : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Data { uint words[]; };
        layout(buffer_reference, buffer_reference_align = 8) buffer Node { uvec2 next, data; };";
    mixer_for("vulkan1.2", "mixer", &format!("{types}\n{declarations}"), body)
}

pub fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

/// The address of new noise, some way into its buffer.
pub fn data_address(gpu: &Gpu) -> [u32; 2] {
    halves(gpu.address(device_local(gpu, &noise(2048), ADDRESSED)) + 36)
}

/// A kernel whose only pointer is pushed in a disguise that nothing can see through.
pub fn follow_a_computed_address(gpu: &Gpu) {
    let shader =
        pointer_mixer("layout(push_constant) uniform Pushed { uvec2 hidden; };", "take(Data(~hidden).words[i]);");
    let (kernel, hidden) = (Kernel::new(gpu, &shader, &[]), data_address(gpu).map(|word| !word));
    kernel.run_with(|cmd| kernel.push(cmd, 0, &hidden));
}

/// A [`pointer_mixer`] of the words at an address that is given as two specialization constants.
pub fn follow_a_specialized_address(gpu: &Gpu) {
    let declarations = "layout(constant_id = 7) const uint LOW = 0; layout(constant_id = 2) const uint HIGH = 0;";
    let ([low, high], shader) =
        (data_address(gpu), pointer_mixer(declarations, "take(Data(uvec2(LOW, HIGH)).words[i]);"));
    run_specialized(gpu, &shader, &[(2, &[high]), (7, &[low])]);
}

/// Runs a kernel with these words for each specialization id.
pub fn run_specialized(gpu: &Gpu, shader: &Shader, constants: &[(u32, &[u32])]) {
    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for &(constant_id, words) in constants {
        entries.push(vk::SpecializationMapEntry { constant_id, offset: data.len() as u32, size: size_of_val(words) });
        data.extend(bytes_of(words));
    }
    let info = vk::SpecializationInfo::builder().map_entries(&entries).data(&data);
    let stage = shader.stage_info(gpu.module(shader)).specialization_info(&info);
    Kernel::without_pipeline(gpu, &[]).with_pipeline(pipeline_info(stage)).run();
}
