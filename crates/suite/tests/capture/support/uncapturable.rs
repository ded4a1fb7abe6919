//! Programs whose one dispatch cannot be captured.

use super::*;

/// A trace shows why. The shader has this name, and `value` as a constant.
pub fn read_multisampled(gpu: &Gpu, name: &str, value: u32) {
    let texture = Texture::blank(gpu, &sampled_info(RGBA).samples(vk::SampleCountFlags::_4), Layout::GENERAL);
    let (image, grey) = (texture.image, vk::ClearColorValue { float32: [0.5; 4] });
    gpu.run(|cmd| validated!(gpu.cmd_clear_color_image(cmd, image.handle, texture.layout, &grey, &[image.range])));
    let body = format!("take(texelFetch(t, ivec2(i % 13), int(i % 4))); take({value}u);");
    let shader = mixer_for("vulkan1.0", name, "layout(AT(0)) uniform sampler2DMS t;", &body);
    Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::combined(0, texture.descriptor())])]).run();
}

pub fn sparse_case() -> Case {
    Case::new(Setup::vulkan(1, 0).core_feature(|f| &mut f.sparse_binding)).must_run_on(CURRENT_LAVAPIPE)
}

/// Only an attempt to capture it shows why.
pub fn read_sparse(gpu: &Gpu) {
    let info = vk::BufferCreateInfo::builder()
        .flags(vk::BufferCreateFlags::SPARSE_BINDING)
        .size(RESULT_BYTES)
        .usage(Usage::STORAGE_BUFFER | Usage::TRANSFER_DST);
    let sparse = gpu.own(validated!(gpu.create_buffer(&info, None)));
    let needs = validated!(gpu.get_buffer_memory_requirements(sparse));
    let memory = gpu.memory(needs, vk::MemoryPropertyFlags::empty(), vk::MemoryAllocateFlags::empty());
    let pages = [vk::SparseMemoryBind::builder().size(needs.size).memory(memory)];
    let buffers = [vk::SparseBufferMemoryBindInfo::builder().buffer(sparse).binds(&pages)];
    let (binding, fence) = (vk::BindSparseInfo::builder().buffer_binds(&buffers), gpu.fence());
    validated!(gpu.queue_bind_sparse(gpu.queue, &[binding], fence)).unwrap();
    gpu.wait(fence);
    gpu.run(|cmd| validated!(gpu.cmd_fill_buffer(cmd, sparse, 0, RESULT_BYTES, 0x5eed)));
    Kernel::reading(gpu, sparse).run();
}
