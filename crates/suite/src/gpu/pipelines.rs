//! Modules, layouts, descriptor sets and compute pipelines.

use vulkanalia::prelude::v1_0::*;

use crate::{Gpu, Shader, validated};

impl Gpu {
    /// A module that holds `shader`.
    pub fn module(&self, shader: &Shader) -> vk::ShaderModule {
        let info = shader.module_info();
        self.own(validated!(self.create_shader_module(&info, None)))
    }

    /// A set layout with one descriptor of each kind, at bindings 0, 1 and so on, for all stages.
    pub fn set_layout(&self, kinds: &[vk::DescriptorType]) -> vk::DescriptorSetLayout {
        let bindings = kinds.iter().zip(0..).map(|(&kind, binding)| {
            vk::DescriptorSetLayoutBinding::builder()
                .binding(binding)
                .descriptor_type(kind)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::ALL)
        });
        let bindings: Vec<_> = bindings.collect();
        let info = vk::DescriptorSetLayoutCreateInfo::builder().bindings(&bindings);
        self.own(validated!(self.create_descriptor_set_layout(&info, None)))
    }

    /// A set of a layout that holds the descriptors `kinds`, from a pool of its own.
    pub fn descriptor_set(&self, layout: vk::DescriptorSetLayout, kinds: &[vk::DescriptorType]) -> vk::DescriptorSet {
        let sizes = kinds.iter().map(|&type_| vk::DescriptorPoolSize { type_, descriptor_count: 1 });
        let sizes: Vec<_> = sizes.collect();
        let pool_info = vk::DescriptorPoolCreateInfo::builder().max_sets(1).pool_sizes(&sizes);
        let layouts = [layout];
        let info = vk::DescriptorSetAllocateInfo::builder()
            .descriptor_pool(self.own(validated!(self.create_descriptor_pool(&pool_info, None))))
            .set_layouts(&layouts);
        validated!(self.allocate_descriptor_sets(&info)).unwrap()[0]
    }

    /// A set of whole storage buffers at bindings 0, 1 and so on, and its layout.
    pub fn storage_set(&self, buffers: &[vk::Buffer]) -> (vk::DescriptorSetLayout, vk::DescriptorSet) {
        let kinds = vec![vk::DescriptorType::STORAGE_BUFFER; buffers.len()];
        let layout = self.set_layout(&kinds);
        let set = self.descriptor_set(layout, &kinds);
        for (&buffer, binding) in buffers.iter().zip(0..) {
            let whole = [vk::DescriptorBufferInfo::builder().buffer(buffer).range(vk::WHOLE_SIZE)];
            let write = vk::WriteDescriptorSet::builder()
                .dst_set(set)
                .dst_binding(binding)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .buffer_info(&whole);
            validated!(self.update_descriptor_sets(&[write], &[] as &[vk::CopyDescriptorSet]));
        }
        (layout, set)
    }

    /// A pipeline layout with `push_bytes` of push constants for all stages.
    pub fn pipeline_layout(&self, sets: &[vk::DescriptorSetLayout], push_bytes: u32) -> vk::PipelineLayout {
        let range = [vk::PushConstantRange::builder().stage_flags(vk::ShaderStageFlags::ALL).size(push_bytes)];
        let info = vk::PipelineLayoutCreateInfo::builder().set_layouts(sets).push_constant_ranges(if push_bytes > 0 {
            &range
        } else {
            &[]
        });
        self.own(validated!(self.create_pipeline_layout(&info, None)))
    }

    /// A compute pipeline of `shader`.
    pub fn compute_pipeline(&self, layout: vk::PipelineLayout, shader: &Shader) -> vk::Pipeline {
        self.compute_pipeline_of(layout, &shader.stage_info(self.module(shader)))
    }

    /// A compute pipeline of a stage that the program has described itself.
    pub fn compute_pipeline_of(
        &self,
        layout: vk::PipelineLayout,
        stage: &vk::PipelineShaderStageCreateInfo,
    ) -> vk::Pipeline {
        let info = vk::ComputePipelineCreateInfo::builder().stage(*stage).layout(layout);
        let cache = vk::PipelineCache::null();
        let created = validated!(self.create_compute_pipelines(cache, &[info], None));
        self.own(created.map(|(pipelines, _)| pipelines[0]))
    }
}
