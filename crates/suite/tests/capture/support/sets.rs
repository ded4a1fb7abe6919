//! Descriptor sets, described once for the layout, the pool and the writes.

use super::*;

/// A binding of a layout, and the descriptors to write to it.
#[derive(Clone, Default)]
pub struct Binding {
    number: u32,
    kind: Kind,
    /// The length in the layout, if it is not the number of descriptors.
    length: Option<u32>,
    first_element: u32,
    flags: vk::DescriptorBindingFlags,
    immutable_samplers: Vec<vk::Sampler>,
    buffers: Vec<vk::DescriptorBufferInfo>,
    views: Vec<vk::BufferView>,
    images: Vec<vk::DescriptorImageInfo>,
    inline: Vec<u8>,
}

pub fn range(buffer: vk::Buffer, offset: u64, range: u64) -> vk::DescriptorBufferInfo {
    vk::DescriptorBufferInfo { buffer, offset, range }
}

pub fn whole(buffer: vk::Buffer) -> vk::DescriptorBufferInfo {
    range(buffer, 0, vk::WHOLE_SIZE)
}

/// The descriptors of `N` new [`input`] buffers.
pub fn inputs<const N: usize>(gpu: &Gpu) -> [vk::DescriptorBufferInfo; N] {
    [(); N].map(|()| whole(input(gpu).handle))
}

/// The descriptor of a new uniform buffer for `ROWS`.
pub fn uniform_input(gpu: &Gpu) -> vk::DescriptorBufferInfo {
    whole(noisy(gpu, STEP, Usage::UNIFORM_BUFFER).handle)
}

pub fn texel_view(gpu: &Gpu, format: vk::Format, part: vk::DescriptorBufferInfo) -> vk::BufferView {
    let info = vk::BufferViewCreateInfo::builder().buffer(part.buffer).format(format);
    gpu.own(validated!(gpu.create_buffer_view(&info.offset(part.offset).range(part.range), None)))
}

/// A view of a new buffer of [`noise`], for either kind of texel buffer.
pub fn texel_input(gpu: &Gpu) -> vk::BufferView {
    let buffer = noisy(gpu, RESULT_BYTES, Usage::UNIFORM_TEXEL_BUFFER | Usage::STORAGE_TEXEL_BUFFER);
    texel_view(gpu, vk::Format::R32_UINT, whole(buffer.handle))
}

impl Binding {
    /// A binding of `length` descriptors, none of them written.
    pub fn empty(number: u32, kind: Kind, length: u32) -> Self {
        Self { number, kind, length: Some(length), ..Self::default() }
    }

    pub fn buffers(number: u32, kind: Kind, buffers: &[vk::DescriptorBufferInfo]) -> Self {
        Self { number, kind, buffers: buffers.to_vec(), ..Self::default() }
    }

    pub fn storages(number: u32, buffers: &[vk::DescriptorBufferInfo]) -> Self {
        Self::buffers(number, Kind::STORAGE_BUFFER, buffers)
    }

    pub fn storage(number: u32, buffer: vk::Buffer) -> Self {
        Self::storages(number, &[whole(buffer)])
    }

    pub fn texels(number: u32, kind: Kind, views: &[vk::BufferView]) -> Self {
        Self { number, kind, views: views.to_vec(), ..Self::default() }
    }

    pub fn images(number: u32, kind: Kind, images: &[vk::DescriptorImageInfo]) -> Self {
        Self { number, kind, images: images.to_vec(), ..Self::default() }
    }

    pub fn combined(number: u32, image: vk::DescriptorImageInfo) -> Self {
        Self::images(number, Kind::COMBINED_IMAGE_SAMPLER, &[image])
    }

    pub fn samplers(number: u32, samplers: &[vk::Sampler]) -> Self {
        let alone = |&sampler| vk::DescriptorImageInfo { sampler, ..Default::default() };
        Self::images(number, Kind::SAMPLER, &samplers.iter().map(alone).collect::<Vec<_>>())
    }

    pub fn inline(number: u32, words: &[u32]) -> Self {
        Self { number, kind: Kind::INLINE_UNIFORM_BLOCK, inline: bytes_of(words), ..Self::default() }
    }

    /// Writes from this array element, or this byte of an inline block.
    pub fn starting_at(self, first_element: u32) -> Self {
        Self { first_element, ..self }
    }

    pub fn flags(self, flags: vk::DescriptorBindingFlags) -> Self {
        Self { flags, ..self }
    }

    pub fn immutable(self, samplers: &[vk::Sampler]) -> Self {
        Self { immutable_samplers: samplers.to_vec(), ..self }
    }

    fn written(&self) -> u32 {
        (self.buffers.len() + self.views.len() + self.images.len() + self.inline.len()) as u32
    }

    fn length(&self) -> u32 {
        self.length.unwrap_or(self.written())
    }

    fn in_layout(&self) -> vk::DescriptorSetLayoutBindingBuilder<'_> {
        let binding = vk::DescriptorSetLayoutBinding::builder()
            .binding(self.number)
            .descriptor_type(self.kind)
            .descriptor_count(self.length())
            .stage_flags(vk::ShaderStageFlags::COMPUTE);
        if self.immutable_samplers.is_empty() { binding } else { binding.immutable_samplers(&self.immutable_samplers) }
    }
}

/// Calls `apply` with the writes of `bindings` to `set`.
pub fn with_writes(set: vk::DescriptorSet, bindings: &[Binding], apply: impl FnOnce(&[vk::WriteDescriptorSet])) {
    let mut blocks: Vec<_> =
        bindings.iter().map(|b| vk::WriteDescriptorSetInlineUniformBlock::builder().data(&b.inline)).collect();
    let writes = bindings.iter().zip(&mut blocks).filter(|(binding, _)| binding.written() > 0);
    // The pointers that a kind does not use dangle, as the specification allows.
    let writes = writes.map(|(binding, block)| {
        let mut write = vk::WriteDescriptorSet::builder()
            .dst_set(set)
            .dst_binding(binding.number)
            .dst_array_element(binding.first_element)
            .descriptor_type(binding.kind)
            .buffer_info(&binding.buffers)
            .texel_buffer_view(&binding.views)
            .image_info(&binding.images);
        write.descriptor_count = binding.written();
        if binding.inline.is_empty() { write.build() } else { write.push_next(block).build() }
    });
    apply(&writes.collect::<Vec<_>>());
}

/// A layout, and a set of it unless the program is to bind or push one itself.
#[derive(Clone, Copy)]
pub struct Set {
    pub layout: vk::DescriptorSetLayout,
    pub handle: vk::DescriptorSet,
}

impl Set {
    /// Only a layout.
    pub fn layout_of(gpu: &Gpu, bindings: &[Binding], flags: vk::DescriptorSetLayoutCreateFlags) -> Self {
        let listed: Vec<_> = bindings.iter().map(Binding::in_layout).collect();
        let each: Vec<_> = bindings.iter().map(|binding| binding.flags).collect();
        let mut each_info = vk::DescriptorSetLayoutBindingFlagsCreateInfo::builder().binding_flags(&each);
        let mut info = vk::DescriptorSetLayoutCreateInfo::builder().flags(flags).bindings(&listed);
        if each.iter().any(|flags| !flags.is_empty()) {
            info = info.push_next(&mut each_info);
        }
        let layout = gpu.own(validated!(gpu.create_descriptor_set_layout(&info, None)));
        Self { layout, handle: vk::DescriptorSet::null() }
    }

    /// A written set from a pool of its own. A binding of variable length gets half its limit.
    pub fn new(gpu: &Gpu, bindings: &[Binding]) -> Self {
        let with_flag = |flag| bindings.iter().find(|binding| binding.flags.contains(flag));
        let mut layout_flags = vk::DescriptorSetLayoutCreateFlags::empty();
        let mut pool_flags = vk::DescriptorPoolCreateFlags::empty();
        if with_flag(vk::DescriptorBindingFlags::UPDATE_AFTER_BIND).is_some() {
            layout_flags = vk::DescriptorSetLayoutCreateFlags::UPDATE_AFTER_BIND_POOL;
            pool_flags = vk::DescriptorPoolCreateFlags::UPDATE_AFTER_BIND;
        }
        let layouts = [Self::layout_of(gpu, bindings, layout_flags).layout];
        let mut info = vk::DescriptorSetAllocateInfo::builder()
            .descriptor_pool(pool_for(gpu, bindings, pool_flags))
            .set_layouts(&layouts);
        let variable = with_flag(vk::DescriptorBindingFlags::VARIABLE_DESCRIPTOR_COUNT).map(|b| b.length() / 2);
        let mut counts =
            vk::DescriptorSetVariableDescriptorCountAllocateInfo::builder().descriptor_counts(variable.as_slice());
        if variable.is_some() {
            info = info.push_next(&mut counts);
        }
        let set = Self { layout: layouts[0], handle: validated!(gpu.allocate_descriptor_sets(&info)).unwrap()[0] };
        set.write(gpu, bindings);
        set
    }

    /// The layout alone, which [`Kernel::bind`] passes over.
    pub fn unbound(self) -> Self {
        Self { handle: vk::DescriptorSet::null(), ..self }
    }

    pub fn write(&self, gpu: &Gpu, bindings: &[Binding]) {
        with_writes(self.handle, bindings, |writes| {
            validated!(gpu.update_descriptor_sets(writes, &[] as &[vk::CopyDescriptorSet]));
        });
    }

    /// Copies `count` descriptors between places given as binding and element.
    pub fn copy_from(&self, gpu: &Gpu, source: Self, from: [u32; 2], to: [u32; 2], count: u32) {
        let copy = vk::CopyDescriptorSet::builder()
            .src_set(source.handle)
            .src_binding(from[0])
            .src_array_element(from[1])
            .dst_set(self.handle)
            .dst_binding(to[0])
            .dst_array_element(to[1])
            .descriptor_count(count);
        validated!(gpu.update_descriptor_sets(&[] as &[vk::WriteDescriptorSet], &[copy]));
    }
}

fn pool_for(gpu: &Gpu, bindings: &[Binding], flags: vk::DescriptorPoolCreateFlags) -> vk::DescriptorPool {
    let size = |binding: &Binding| vk::DescriptorPoolSize { type_: binding.kind, descriptor_count: binding.length() };
    let sizes: Vec<_> = bindings.iter().map(size).filter(|size| size.descriptor_count > 0).collect();
    let blocks = sizes.iter().filter(|size| size.type_ == Kind::INLINE_UNIFORM_BLOCK).count() as u32;
    let mut inline =
        vk::DescriptorPoolInlineUniformBlockCreateInfo::builder().max_inline_uniform_block_bindings(blocks);
    let mut info = vk::DescriptorPoolCreateInfo::builder().flags(flags).max_sets(1).pool_sizes(&sizes);
    if blocks > 0 {
        info = info.push_next(&mut inline);
    }
    gpu.own(validated!(gpu.create_descriptor_pool(&info, None)))
}
