//! What the create infos of all kinds of pipeline have in common.

use std::ffi::c_void;

use shaderprof_gpu::chain::find;
use vulkanalia::prelude::v1_0::*;

use super::graphics_state::GraphicsState;
use crate::arrays::slice;
use crate::device::Device;

type Flags = vk::PipelineCreateFlags2;
type Stage = vk::PipelineShaderStageCreateInfo;

/// Unsafe methods need a create info that is valid for Vulkan. What a changed copy points to must outlive it.
pub trait PipelineInfo: Copy {
    const TRACES_RAYS: bool = false;

    /// Calls the next layer's command that creates pipelines of this kind. `pipelines` has room for a handle of each.
    unsafe fn create(
        device: &Device,
        cache: vk::PipelineCache,
        infos: &[Self],
        allocator: *const vk::AllocationCallbacks,
        pipelines: *mut vk::Pipeline,
    ) -> vk::Result;

    fn next(&self) -> *const c_void;

    fn layout(&self) -> vk::PipelineLayout;
    /// The flags in the structure itself, which those in its chain override.
    fn old_flags(&self) -> vk::PipelineCreateFlags;
    /// A copy with this chain and these flags, which derives from no other pipeline.
    fn without_base(&self, next: *const c_void, flags: vk::PipelineCreateFlags) -> Self;
    unsafe fn stages(&self) -> &[Stage];
    /// Replaces the stages with as many others.
    fn set_stages(&mut self, stages: &[Stage]);

    unsafe fn flags(&self) -> Flags {
        // SAFETY: the create info is valid.
        let newer = unsafe { find::<vk::PipelineCreateFlags2CreateInfo>(self.next()) };
        newer.map_or(Flags::from_bits_truncate(self.old_flags().bits().into()), |newer| newer.flags)
    }

    fn as_compute(&self) -> Option<&vk::ComputePipelineCreateInfo> {
        None
    }

    unsafe fn as_graphics(&self) -> Option<(&vk::GraphicsPipelineCreateInfo, GraphicsState<'_>)> {
        None
    }

    unsafe fn library_info(&self) -> Option<&vk::PipelineLibraryCreateInfoKHR> {
        // SAFETY: the create info is valid.
        unsafe { find(self.next()) }
    }

    /// Only a kind of pipeline that lists its libraries outside its chain has anything to do here.
    fn set_library_info(&mut self, _: *const vk::PipelineLibraryCreateInfoKHR) {}

    unsafe fn libraries(&self) -> &[vk::Pipeline] {
        // SAFETY: the create info is valid.
        unsafe { self.library_info().map_or(&[], |info| slice(info.libraries, info.library_count)) }
    }

    /// Whether its fixed state is known not to mind that depth is tested before the fragment shader.
    unsafe fn allows_early_tests(&self) -> bool {
        // SAFETY: the create info is valid.
        unsafe {
            self.as_graphics().is_some_and(|(_, state)| state.allows_early_tests())
                && !self.flags().contains(Flags::DEPTH_STENCIL_ATTACHMENT_FEEDBACK_LOOP_EXT)
        }
    }

    /// Calls `work` with a copy that tests depth and stencil but writes neither, if its fixed state can be made so.
    /// A depth state that Vulkan ignores must be a null pointer, as it is in a description.
    unsafe fn without_depth_writes(&self, _work: impl FnOnce(&Self)) {}

    /// Why no variant can be bound in its place, if so.
    unsafe fn refusal(&self) -> Option<&'static str> {
        // SAFETY: the create info is valid.
        let flags = unsafe { self.flags() };
        if flags.intersects(Flags::INDIRECT_BINDABLE_EXT | Flags::INDIRECT_BINDABLE_NV) {
            Some("its pipeline can be bound by device-generated commands")
        } else if flags.contains(Flags::RAY_TRACING_SHADER_GROUP_HANDLE_CAPTURE_REPLAY_KHR) {
            Some("its pipeline's group handles are captured or replayed")
        } else {
            flags.contains(Flags::PROTECTED_ACCESS_ONLY).then_some("its pipeline is protected")
        }
    }
}

/// The methods that read alike for every kind. `$extra` is what its command takes before the cache.
macro_rules! common {
    ($command:ident $(, $extra:expr)?) => {
        unsafe fn create(
            device: &Device,
            cache: vk::PipelineCache,
            infos: &[Self],
            allocator: *const vk::AllocationCallbacks,
            pipelines: *mut vk::Pipeline,
        ) -> vk::Result {
            let (create, count) = (device.next().$command, infos.len() as u32);
            // SAFETY: the create infos are valid, and there is room for their pipelines.
            unsafe { create(device.gpu.handle, $($extra,)? cache, count, infos.as_ptr(), allocator, pipelines) }
        }

        fn next(&self) -> *const c_void {
            self.next
        }

        fn layout(&self) -> vk::PipelineLayout {
            self.layout
        }

        fn old_flags(&self) -> vk::PipelineCreateFlags {
            self.flags
        }

        fn without_base(&self, next: *const c_void, flags: vk::PipelineCreateFlags) -> Self {
            Self { next, flags, base_pipeline_handle: vk::Pipeline::null(), base_pipeline_index: -1, ..*self }
        }
    };
}

impl PipelineInfo for vk::ComputePipelineCreateInfo {
    common!(create_compute_pipelines);

    unsafe fn stages(&self) -> &[Stage] {
        std::slice::from_ref(&self.stage)
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stage = stages[0];
    }

    fn as_compute(&self) -> Option<&Self> {
        Some(self)
    }
}

impl PipelineInfo for vk::GraphicsPipelineCreateInfo {
    common!(create_graphics_pipelines);

    unsafe fn stages(&self) -> &[Stage] {
        // SAFETY: the create info is valid.
        unsafe { self.as_graphics() }.map_or(&[], |(_, state)| state.stages)
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stages = stages.as_ptr();
    }

    unsafe fn without_depth_writes(&self, work: impl FnOnce(&Self)) {
        // SAFETY: the create info is valid.
        if unsafe { !self.as_graphics().is_some_and(|(_, state)| state.fixes_depth_writes()) } {
            return;
        }
        // SAFETY: the caller promises the pointer.
        let state = unsafe { self.depth_stencil_state.as_ref() };
        if let Some(mut state) = state.copied() {
            (state.depth_write_enable, state.front.write_mask, state.back.write_mask) = (vk::FALSE, 0, 0);
            work(&Self { depth_stencil_state: &state, ..*self });
        }
    }

    unsafe fn as_graphics(&self) -> Option<(&Self, GraphicsState<'_>)> {
        // SAFETY: the create info is valid.
        unsafe {
            let uses_libraries = self.flags().contains(Flags::LIBRARY_KHR) || !self.libraries().is_empty();
            Some((self, GraphicsState::new(self, uses_libraries)))
        }
    }
}

impl PipelineInfo for vk::RayTracingPipelineCreateInfoKHR {
    const TRACES_RAYS: bool = true;
    // Any driver may decline to defer the work. Declining for it gives the layer the handles at once.
    common!(create_ray_tracing_pipelines_khr, vk::DeferredOperationKHR::null());

    unsafe fn stages(&self) -> &[Stage] {
        // SAFETY: the create info is valid.
        unsafe { slice(self.stages, self.stage_count) }
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stages = stages.as_ptr();
    }

    unsafe fn library_info(&self) -> Option<&vk::PipelineLibraryCreateInfoKHR> {
        // SAFETY: the create info is valid.
        unsafe { self.library_info.as_ref() }
    }

    fn set_library_info(&mut self, info: *const vk::PipelineLibraryCreateInfoKHR) {
        self.library_info = info;
    }
}

impl PipelineInfo for vk::RayTracingPipelineCreateInfoNV {
    const TRACES_RAYS: bool = true;
    common!(create_ray_tracing_pipelines_nv);

    unsafe fn stages(&self) -> &[Stage] {
        // SAFETY: the create info is valid.
        unsafe { slice(self.stages, self.stage_count) }
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stages = stages.as_ptr();
    }

    unsafe fn refusal(&self) -> Option<&'static str> {
        Some("its pipeline is of VK_NV_ray_tracing, and only those of VK_KHR_ray_tracing_pipeline are probed")
    }
}
