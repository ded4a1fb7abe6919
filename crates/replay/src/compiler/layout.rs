//! Makes a pipeline layout from what the shaders declare, where the program's own is not known.

use std::collections::BTreeMap;

use shaderprof_gpu::Owned;
use shaderprof_spirv::{Resource, ResourceKind, Variable};
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::DescriptorType;

use super::Part;
use crate::{Context, Error, Result};
use shaderprof_gpu::stage_flag;

/// SPIR-V's `Dim` of an input attachment.
const SUBPASS_DATA: u32 = 6;
/// An array's length does not change the code, but a driver may allocate for it.
const MAX_DESCRIPTORS: u64 = 1 << 20;

pub(super) struct Layout {
    pub handle: Owned<vk::PipelineLayout>,
    _sets: Vec<Owned<vk::DescriptorSetLayout>>,
}

/// `variables` are those that stand for the resource's binding.
fn descriptor_type(resource: Resource, variables: &[&Variable]) -> Result<DescriptorType> {
    let has_image = |is_there| variables.iter().any(|variable| variable.image.is_some() == is_there);
    let is_attachment = |variable: &&Variable| variable.image.is_some_and(|image| image.dimensions == SUBPASS_DATA);
    Ok(match resource.kind {
        _ if variables.iter().any(is_attachment) => DescriptorType::INPUT_ATTACHMENT,
        // HLSL declares the two halves of a combined descriptor apart.
        ResourceKind::Sampler | ResourceKind::SampledImage if has_image(true) && has_image(false) => {
            DescriptorType::COMBINED_IMAGE_SAMPLER
        }
        ResourceKind::UniformBuffer => DescriptorType::UNIFORM_BUFFER,
        ResourceKind::StorageBuffer => DescriptorType::STORAGE_BUFFER,
        ResourceKind::UniformTexelBuffer => DescriptorType::UNIFORM_TEXEL_BUFFER,
        ResourceKind::StorageTexelBuffer => DescriptorType::STORAGE_TEXEL_BUFFER,
        ResourceKind::SampledImage => DescriptorType::SAMPLED_IMAGE,
        ResourceKind::StorageImage => DescriptorType::STORAGE_IMAGE,
        ResourceKind::Sampler => DescriptorType::SAMPLER,
        ResourceKind::CombinedImageSampler => DescriptorType::COMBINED_IMAGE_SAMPLER,
        ResourceKind::AccelerationStructure => DescriptorType::ACCELERATION_STRUCTURE_KHR,
        ResourceKind::Other => {
            let Resource { set, binding, .. } = resource;
            return Err(Error::Misfit(format!("set {set} binding {binding} has a type that shaderprof does not know")));
        }
    })
}

pub(super) fn reflected(context: &Context, parts: &[Part]) -> Result<Layout> {
    let (device, limits) = (context.device(), &context.adapter().properties.limits);
    let mut sets = Vec::<BTreeMap<u32, vk::DescriptorSetLayoutBinding>>::new();
    let mut constants = vk::PushConstantRange::default();
    for Part { stage, specialized, entry, .. } in parts {
        let mut variables = BTreeMap::<_, Vec<&Variable>>::new();
        let declared = specialized.descriptor_variables(entry);
        for variable in &declared {
            variables.entry((variable.set, variable.binding)).or_default().push(variable);
        }
        for resource @ Resource { set, binding, .. } in specialized.resources(entry) {
            if set >= limits.max_bound_descriptor_sets {
                return Err(context.adapter().lacks(format!("a maxBoundDescriptorSets above {set}")));
            }
            let variables = variables.remove(&(set, binding)).unwrap_or_default();
            let count = variables.iter().filter_map(|variable| variable.count).max().unwrap_or(1).min(MAX_DESCRIPTORS);
            let descriptor_type = descriptor_type(resource, &variables)?;
            sets.resize_with(sets.len().max(set as usize + 1), BTreeMap::new);
            let new = vk::DescriptorSetLayoutBinding { binding, descriptor_type, ..Default::default() };
            let described = sets[set as usize].entry(binding).or_insert(new);
            described.stage_flags |= stage_flag(*stage);
            described.descriptor_count = described.descriptor_count.max(count as u32);
        }
        let bytes = specialized.push_constant_extent(entry).unwrap_or(u32::MAX).min(limits.max_push_constants_size);
        if bytes > 0 {
            constants.stage_flags |= stage_flag(*stage);
            constants.size = constants.size.max(bytes.next_multiple_of(4));
        }
    }
    // SAFETY: the sets and the constants are within the device's limits, and each info points only to locals.
    unsafe {
        let create = |set: BTreeMap<u32, _>| {
            let bindings: Vec<vk::DescriptorSetLayoutBinding> = set.into_values().collect();
            let info = vk::DescriptorSetLayoutCreateInfo::builder().bindings(&bindings);
            Ok(Owned::new(device, device.create_descriptor_set_layout(&info, None)?))
        };
        let sets: Vec<_> = sets.into_iter().map(create).collect::<Result<_>>()?;
        let handles: Vec<_> = sets.iter().map(|set| **set).collect();
        let ranges = Vec::from_iter((constants.size > 0).then_some(constants));
        let info = vk::PipelineLayoutCreateInfo::builder().set_layouts(&handles).push_constant_ranges(&ranges);
        Ok(Layout { handle: Owned::new(device, device.create_pipeline_layout(&info, None)?), _sets: sets })
    }
}
