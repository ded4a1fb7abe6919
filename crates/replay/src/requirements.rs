//! What a dispatch needs of a device. Only that is enabled, so a capture moves between drivers.

use shaderprof_base::{Stage, volume};
use shaderprof_capture::{DescriptorKind, Dispatch, Origin, Shader};
use shaderprof_gpu::features::Names;
use shaderprof_spirv::{Capability, EntryPoint, Module, Version};
use vulkanalia::vk;

use crate::{Adapter, Result, capabilities};

pub(crate) const PROBE_FEATURES: [&str; 3] = ["bufferDeviceAddress", "shaderSubgroupClock", "shaderDeviceClock"];
pub(crate) const STATISTICS: &str = "pipelineExecutableInfo";

#[derive(Clone, Default)]
pub(crate) struct Requirements {
    pub features: Names,
    pub extensions: Names,
    /// The size to ask the pipeline for.
    pub subgroup_size: Option<u32>,
    /// It has more descriptors than ordinary sets may hold, so they go in sets that can be updated after binding.
    pub after_bind: bool,
    /// The shader needs a feature that the device lacks, and is run only because the program ran it here.
    pub is_unsupported: bool,
    /// These tell the user where the replay differs from the program.
    pub notes: Vec<String>,
}

struct Gatherer<'a> {
    adapter: &'a Adapter,
    dispatch: &'a Dispatch,
    found: Requirements,
    missing: Vec<String>,
}

impl Requirements {
    /// Fails with everything that the device lacks, by name. `dispatch` is `captured`, or that with another shader.
    pub fn of(
        adapter: &Adapter,
        [captured, dispatch]: [&Dispatch; 2],
        module: &Module,
        entry: &EntryPoint,
        probes: bool,
    ) -> Result<Self> {
        let mut gatherer = Gatherer { adapter, dispatch, found: Self::default(), missing: Vec::new() };
        gatherer.shader(module, &ran_here(adapter, captured));
        gatherer.subgroups(module);
        // A file that does not say what it ran under gets the protection.
        if dispatch.origin.device.is_empty() {
            gatherer.want("robustBufferAccess");
        }
        gatherer.robustness();
        gatherer.descriptors();
        gatherer.limits(module, entry);
        gatherer.want(STATISTICS);
        for feature in PROBE_FEATURES.into_iter().filter(|_| probes) {
            gatherer.want(feature);
        }
        if !dispatch.addresses.is_empty() {
            gatherer.need("bufferDeviceAddress");
        }
        gatherer.finish()
    }

    /// As [`Self::of`], for a shader of any stage that is compiled and never run.
    pub fn to_compile(
        adapter: &Adapter,
        stage: Stage,
        shader: &Shader,
        origin: &Origin,
        module: &Module,
    ) -> Result<Self> {
        let mut dispatch = Dispatch { shader: shader.clone(), origin: origin.clone(), ..Dispatch::default() };
        // The program would have asked this device for a size that it has.
        if shader.required_subgroup_size.is_some_and(|size| !adapter.subgroup_sizes.contains(&size))
            || origin
                .subgroup_size
                .is_some_and(|size| size != adapter.subgroups.subgroup_size && shader.required_subgroup_size.is_none())
        {
            (dispatch.shader.required_subgroup_size, dispatch.shader.full_subgroups) = (None, false);
        }
        // A module alone does not say what its program enabled, and no other vendor's driver takes these.
        let declared = module.extensions().map(|extension| capabilities::vulkan_extension(&extension));
        dispatch.origin.extensions.extend(declared.filter(|name| name.starts_with("VK_NV_")));
        let mut gatherer = Gatherer { adapter, dispatch: &dispatch, found: Self::default(), missing: Vec::new() };
        gatherer.shader(module, &[]);
        gatherer.subgroups(module);
        gatherer.robustness();
        gatherer.need(STATISTICS);
        match stage {
            Stage::Compute => gatherer.workgroup(module, &module.compute_entry_point(&shader.entry_point)?),
            Stage::Mesh => gatherer.need("meshShader"),
            Stage::Fragment if module.has_second_source() => gatherer.need("dualSrcBlend"),
            Stage::Task => gatherer.need("taskShader"),
            _ => {}
        }
        for feature in capabilities::UNDECLARED_IN_OTHER_STAGES {
            gatherer.want(feature);
        }
        gatherer.finish()
    }
}

/// The capabilities of the captured module, if this very device ran it.
fn ran_here(adapter: &Adapter, captured: &Dispatch) -> Vec<Capability> {
    let shader = &captured.shader;
    if captured.origin.device != adapter.name || shader.hash != shader.computed_hash() {
        return Vec::new();
    }
    Module::parse(&shader.module).map(|module| module.capabilities().collect()).unwrap_or_default()
}

impl Gatherer<'_> {
    fn finish(mut self) -> Result<Requirements> {
        self.missing.sort();
        self.missing.dedup();
        if self.missing.is_empty() { Ok(self.found) } else { Err(self.adapter.lacks(self.missing.join(", "))) }
    }

    /// Enables a feature if the device has it, and returns whether it has.
    fn want(&mut self, feature: &str) -> bool {
        let offered = self.adapter.features.contains(feature);
        self.found.features.extend(offered.then(|| feature.to_owned()));
        offered
    }

    fn need(&mut self, feature: &str) {
        self.need_any(&[feature]);
    }

    fn need_any(&mut self, features: &[&str]) {
        if features.iter().filter(|feature| self.want(feature)).count() == 0 {
            self.missing.extend(features.first().map(|feature| format!("the feature {feature}")));
        }
    }

    fn want_extension(&mut self, name: &str) -> bool {
        let offered = self.adapter.extensions.contains(name);
        self.found.extensions.extend(offered.then(|| name.to_owned()));
        offered
    }

    fn need_extension(&mut self, name: &str) {
        if !self.want_extension(name) {
            self.missing.push(format!("the extension {name}"));
        }
    }

    fn program_had(&self, feature: &str) -> bool {
        self.dispatch.origin.features.iter().any(|had| had == feature)
    }

    fn shader(&mut self, module: &Module, ran_here: &[Capability]) {
        let newest = Version(1, [0, 3, 5].get(self.adapter.minor as usize).copied().unwrap_or(6));
        if module.version > newest && !(module.version == Version(1, 4) && self.want_extension("VK_KHR_spirv_1_4")) {
            self.missing.push(format!("SPIR-V {}.{}", module.version.0, module.version.1));
        }
        for capability in module.capabilities() {
            let features = capabilities::features(capability);
            let is_absent = |feature: &&str| !self.adapter.features.contains(*feature) && !self.program_had(feature);
            match features.first() {
                // FFmpeg does this on lavapipe 22.3. A refusal would leave no way to replay such a capture.
                Some(feature) if ran_here.contains(&capability) && features.iter().all(is_absent) => {
                    self.found.is_unsupported = true;
                    self.found
                        .notes
                        .push(format!("The program's shader needs {feature}, and ran although this device lacks it."));
                }
                _ => self.need_any(&features),
            }
            if !self.adapter.subgroups.supported_operations.contains(capabilities::subgroup_operations(capability)) {
                self.missing.push(format!("the subgroup operations of {capability:?}"));
            }
            let formatless = match capability {
                Capability::StorageImageReadWithoutFormat => "shaderStorageImageReadWithoutFormat",
                Capability::StorageImageWriteWithoutFormat => "shaderStorageImageWriteWithoutFormat",
                Capability::VariablePointers => "variablePointers",
                _ => continue,
            };
            // From Vulkan 1.3 each format says whether it can be used without being declared.
            if !self.want(formatless) && (self.adapter.minor < 3 || capability == Capability::VariablePointers) {
                self.need(formatless);
            }
        }
        for extension in module.extensions() {
            if let Some(feature) = capabilities::extension_feature(&extension) {
                self.need(feature);
            }
            let name = capabilities::vulkan_extension(&extension);
            let is_vendors = !["VK_KHR_", "VK_EXT_"].iter().any(|prefix| name.starts_with(prefix));
            if !self.want_extension(&name) && is_vendors && self.dispatch.origin.extensions.contains(&name) {
                self.need_extension(&name);
            }
        }
        for feature in capabilities::UNDECLARED {
            self.want(feature);
        }
        let has_matrices = self.found.features.contains("cooperativeMatrix");
        for feature in capabilities::INHERITED
            .into_iter()
            .chain(capabilities::INHERITED_FOR_MATRICES.into_iter().filter(|_| has_matrices))
        {
            if self.program_had(feature) {
                self.want(feature);
            }
        }
    }

    fn subgroups(&mut self, module: &Module) {
        let (shader, adapter) = (&self.dispatch.shader, self.adapter);
        let own_size = adapter.subgroups.subgroup_size;
        let uses_subgroups =
            module.capabilities().any(|capability| !capabilities::subgroup_operations(capability).is_empty());
        let default_size = self.dispatch.origin.subgroup_size.filter(|&size| size != own_size && uses_subgroups);
        match shader.required_subgroup_size {
            Some(size) if adapter.subgroup_sizes.contains(&size) && size.is_power_of_two() => {
                self.need("subgroupSizeControl");
                self.found.subgroup_size = Some(size);
            }
            // It was asked for, but this device has only the one size, or the shader cannot tell.
            Some(size) if size == own_size || !uses_subgroups => {}
            Some(size) => self.missing.push(format!("subgroupSizeControl with a subgroup size of {size}")),
            None => self.found.notes.extend(
                default_size
                    .map(|size| format!("The program's device had subgroups of {size}, and this one has {own_size}.")),
            ),
        }
        if shader.varying_subgroup_size {
            self.want("subgroupSizeControl");
        }
        if shader.full_subgroups && uses_subgroups {
            self.need("computeFullSubgroups");
        }
    }

    fn robustness(&mut self) {
        let pipeline = self.dispatch.shader.robustness.map(|_| "pipelineRobustness");
        let had: Vec<&str> = capabilities::ROBUSTNESS.into_iter().filter(|feature| self.program_had(feature)).collect();
        for feature in had.into_iter().chain(pipeline) {
            if !self.want(feature) {
                self.found.notes.push(format!(
                    "The program ran with {feature}, which this device lacks. Accesses out of bounds may differ."
                ));
                self.want("robustBufferAccess");
            }
        }
    }

    fn descriptors(&mut self) {
        let dispatch = self.dispatch;
        for binding in &dispatch.bindings {
            if binding.kind == DescriptorKind::InlineUniformBlock {
                self.need("inlineUniformBlock");
            } else if binding.descriptors.is_empty() {
                self.need("descriptorBindingPartiallyBound");
            }
        }
        for (binding, descriptor) in dispatch.descriptors() {
            if descriptor.part().is_none() && binding.kind != DescriptorKind::Sampler {
                self.need("nullDescriptor");
            }
            if let Some(view) = &descriptor.image {
                let view_type = vk::ImageViewType::from_raw(view.view_type);
                if view_type == vk::ImageViewType::CUBE_ARRAY {
                    self.need("imageCubeArray");
                }
                if view_type == vk::ImageViewType::_2D
                    && dispatch.images[view.image].image_type == vk::ImageType::_3D.as_raw()
                {
                    self.need(if binding.kind == DescriptorKind::StorageImage {
                        "image2DViewOf3D"
                    } else {
                        "sampler2DViewOf3D"
                    });
                }
            }
            let Some(sampler) = &descriptor.sampler else { continue };
            if sampler.max_anisotropy_bits.is_some() {
                self.need("samplerAnisotropy");
            }
            if let Some((_, format)) = sampler.custom_border {
                self.need("customBorderColors");
                if format == 0 {
                    self.need("customBorderColorWithoutFormat");
                }
            }
            if sampler.reduction_mode != 0 {
                self.need_extension("VK_EXT_sampler_filter_minmax");
            }
            if sampler.address_modes.contains(&vk::SamplerAddressMode::MIRROR_CLAMP_TO_EDGE.as_raw()) {
                self.need_extension("VK_KHR_sampler_mirror_clamp_to_edge");
            }
            if [sampler.mag_filter, sampler.min_filter].contains(&vk::Filter::CUBIC_EXT.as_raw()) {
                self.need_extension("VK_EXT_filter_cubic");
            }
        }
    }

    fn limit(&mut self, name: &str, needed: u64, limit: u32) {
        if needed > limit.into() {
            self.missing.push(format!("a {name} of {needed} (it has {limit})"));
        }
    }

    fn descriptor_counts(&mut self) {
        use DescriptorKind::*;
        let (bindings, plain, bindless) =
            (&self.dispatch.bindings, &self.adapter.properties.limits, &self.adapter.indexing);
        let count = |kinds: &[DescriptorKind]| -> u64 {
            bindings
                .iter()
                .filter(|binding| kinds.contains(&binding.kind))
                .map(|binding| u64::from(binding.count))
                .sum()
        };
        let needs = [
            (
                "maxPerStageDescriptorSamplers",
                count(&[Sampler, CombinedImageSampler]),
                plain.max_per_stage_descriptor_samplers,
                bindless.max_per_stage_descriptor_update_after_bind_samplers,
            ),
            (
                "maxPerStageDescriptorUniformBuffers",
                count(&[UniformBuffer]),
                plain.max_per_stage_descriptor_uniform_buffers,
                bindless.max_per_stage_descriptor_update_after_bind_uniform_buffers,
            ),
            (
                "maxPerStageDescriptorStorageBuffers",
                count(&[StorageBuffer]),
                plain.max_per_stage_descriptor_storage_buffers,
                bindless.max_per_stage_descriptor_update_after_bind_storage_buffers,
            ),
            (
                "maxPerStageDescriptorSampledImages",
                count(&[SampledImage, CombinedImageSampler, UniformTexelBuffer]),
                plain.max_per_stage_descriptor_sampled_images,
                bindless.max_per_stage_descriptor_update_after_bind_sampled_images,
            ),
            (
                "maxPerStageDescriptorStorageImages",
                count(&[StorageImage, StorageTexelBuffer]),
                plain.max_per_stage_descriptor_storage_images,
                bindless.max_per_stage_descriptor_update_after_bind_storage_images,
            ),
        ];
        for (name, needed, plain, bindless) in needs {
            self.found.after_bind |= needed > plain.into();
            self.limit(name, needed, plain.max(bindless));
        }
        if self.found.after_bind && self.adapter.minor < 2 {
            self.want_extension("VK_EXT_descriptor_indexing");
        }
    }

    fn workgroup(&mut self, module: &Module, entry: &EntryPoint) {
        let (shader, limits) = (&self.dispatch.shader, &self.adapter.properties.limits);
        let specialized = module.specialized(|id| shader.constant(id));
        let local = specialized.local_size(entry, |_| None).unwrap_or_default();
        let invocations = volume(local);
        self.limit("maxComputeWorkGroupInvocations", invocations, limits.max_compute_work_group_invocations);
        for (side, limit) in local.into_iter().zip(limits.max_compute_work_group_size) {
            self.limit("maxComputeWorkGroupSize", side.into(), limit);
        }
    }

    fn limits(&mut self, module: &Module, entry: &EntryPoint) {
        let (dispatch, limits) = (self.dispatch, &self.adapter.properties.limits);
        let sets = dispatch.bindings.last().map_or(0, |binding| binding.set + 1);
        self.limit("maxBoundDescriptorSets", sets.into(), limits.max_bound_descriptor_sets);
        if module.push_constant_extent(entry) != Some(0) {
            self.limit("maxPushConstantsSize", dispatch.push_constants.len() as u64, limits.max_push_constants_size);
        }
        self.workgroup(module, entry);
        for (axis, limit) in limits.max_compute_work_group_count.into_iter().enumerate() {
            let groups = u64::from(dispatch.grid.base[axis]) + u64::from(dispatch.grid.groups[axis]);
            self.limit("maxComputeWorkGroupCount", groups, limit);
        }

        self.descriptor_counts();
        for (binding, descriptor) in dispatch.descriptors() {
            let Some(range) = descriptor.buffer else { continue };
            match (binding.kind, range.format.and_then(shaderprof_capture::texel_bytes)) {
                (_, Some(texel)) => {
                    self.limit("maxTexelBufferElements", range.size / texel, limits.max_texel_buffer_elements)
                }
                (DescriptorKind::UniformBuffer, _) => {
                    self.limit("maxUniformBufferRange", range.size, limits.max_uniform_buffer_range)
                }
                _ => self.limit("maxStorageBufferRange", range.size, limits.max_storage_buffer_range),
            }
        }
    }
}
