//! What the descriptions of all kinds of pipeline have in common.

use std::ffi::c_void;

use shaderprof_gpu::chain::find;
use vulkanalia::prelude::v1_0::*;

use crate::arrays::slice;

type Flags = vk::PipelineCreateFlags2;
type Parts = vk::GraphicsPipelineLibraryFlagsEXT;
type Stage = vk::PipelineShaderStageCreateInfo;

/// Unsafe methods rely on the hooks' contract. What a changed copy points to must outlive it.
pub trait PipelineInfo: Copy {
    const TRACES_RAYS: bool = false;

    fn next(&self) -> *const c_void;
    fn old_flags(&self) -> vk::PipelineCreateFlags;
    /// A copy that derives from no other pipeline.
    fn standing_alone(&self, next: *const c_void, flags: vk::PipelineCreateFlags) -> Self;
    unsafe fn stages(&self) -> &[Stage];
    /// There are as many as before.
    fn set_stages(&mut self, stages: &[Stage]);

    unsafe fn flags(&self) -> Flags {
        // SAFETY: the hooks' contract holds.
        let newer = unsafe { find::<vk::PipelineCreateFlags2CreateInfo>(self.next()) };
        newer.map_or(Flags::from_bits_truncate(self.old_flags().bits().into()), |newer| newer.flags)
    }

    fn compute_layout(&self) -> Option<vk::PipelineLayout> {
        None
    }

    unsafe fn library_info(&self) -> Option<&vk::PipelineLibraryCreateInfoKHR> {
        // SAFETY: the hooks' contract holds.
        unsafe { find(self.next()) }
    }

    /// For a kind that has its libraries outside its chain.
    fn set_library_info(&mut self, _: &vk::PipelineLibraryCreateInfoKHR) {}

    unsafe fn libraries(&self) -> &[vk::Pipeline] {
        // SAFETY: the hooks' contract holds.
        unsafe { self.library_info().map_or(&[], |info| slice(info.libraries, info.library_count)) }
    }

    /// Its fixed state is known not to mind whether depth is tested before the fragment shader.
    unsafe fn allows_early_tests(&self) -> bool {
        false
    }

    /// Why no twin can be bound in its place, if so.
    unsafe fn refusal(&self) -> Option<&'static str> {
        // SAFETY: the hooks' contract holds.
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

macro_rules! common {
    () => {
        fn next(&self) -> *const c_void {
            self.next
        }

        fn old_flags(&self) -> vk::PipelineCreateFlags {
            self.flags
        }

        fn standing_alone(&self, next: *const c_void, flags: vk::PipelineCreateFlags) -> Self {
            Self { next, flags, base_pipeline_handle: vk::Pipeline::null(), base_pipeline_index: -1, ..*self }
        }
    };
}

impl PipelineInfo for vk::ComputePipelineCreateInfo {
    common!();

    unsafe fn stages(&self) -> &[Stage] {
        std::slice::from_ref(&self.stage)
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stage = stages[0];
    }

    fn compute_layout(&self) -> Option<vk::PipelineLayout> {
        Some(self.layout)
    }
}

/// The parts of a pipeline that it describes itself. The state of any other is ignored, and may be anything.
unsafe fn own_parts(info: &vk::GraphicsPipelineCreateInfo) -> Parts {
    // SAFETY: the hooks' contract holds.
    unsafe {
        match find::<vk::GraphicsPipelineLibraryCreateInfoEXT>(info.next) {
            Some(parts) => parts.flags,
            None if info.flags().contains(Flags::LIBRARY_KHR) || !info.libraries().is_empty() => Parts::empty(),
            None => Parts::all(),
        }
    }
}

impl PipelineInfo for vk::GraphicsPipelineCreateInfo {
    common!();

    unsafe fn stages(&self) -> &[Stage] {
        // SAFETY: the hooks' contract holds.
        unsafe {
            let has_shaders = own_parts(self).intersects(Parts::PRE_RASTERIZATION_SHADERS | Parts::FRAGMENT_SHADER);
            slice(self.stages, if has_shaders { self.stage_count } else { 0 })
        }
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stages = stages.as_ptr();
    }

    unsafe fn allows_early_tests(&self) -> bool {
        use vk::DynamicState as State;
        // SAFETY: the hooks' contract holds. Each pointer is followed only where the specification says that it is read.
        unsafe {
            let parts = own_parts(self);
            let dynamic = self.dynamic_state.as_ref();
            let dynamic = dynamic.map_or(&[][..], |info| slice(info.dynamic_states, info.dynamic_state_count));
            let may_rasterize = || {
                !parts.contains(Parts::PRE_RASTERIZATION_SHADERS)
                    || dynamic.contains(&State::RASTERIZER_DISCARD_ENABLE)
                    || self.rasterization_state.as_ref().is_some_and(|state| state.rasterizer_discard_enable == 0)
            };
            parts.contains(Parts::FRAGMENT_OUTPUT_INTERFACE)
                && !dynamic.contains(&State::ALPHA_TO_COVERAGE_ENABLE_EXT)
                && !dynamic.contains(&State::ATTACHMENT_FEEDBACK_LOOP_ENABLE_EXT)
                && !self.flags().contains(Flags::DEPTH_STENCIL_ATTACHMENT_FEEDBACK_LOOP_EXT)
                && may_rasterize()
                && self.multisample_state.as_ref().is_some_and(|state| state.alpha_to_coverage_enable == 0)
        }
    }
}

impl PipelineInfo for vk::RayTracingPipelineCreateInfoKHR {
    const TRACES_RAYS: bool = true;
    common!();

    unsafe fn stages(&self) -> &[Stage] {
        // SAFETY: the hooks' contract holds.
        unsafe { slice(self.stages, self.stage_count) }
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stages = stages.as_ptr();
    }

    unsafe fn library_info(&self) -> Option<&vk::PipelineLibraryCreateInfoKHR> {
        // SAFETY: the hooks' contract holds.
        unsafe { self.library_info.as_ref() }
    }

    fn set_library_info(&mut self, info: &vk::PipelineLibraryCreateInfoKHR) {
        self.library_info = info;
    }
}

impl PipelineInfo for vk::RayTracingPipelineCreateInfoNV {
    const TRACES_RAYS: bool = true;
    common!();

    unsafe fn stages(&self) -> &[Stage] {
        // SAFETY: the hooks' contract holds.
        unsafe { slice(self.stages, self.stage_count) }
    }

    fn set_stages(&mut self, stages: &[Stage]) {
        self.stages = stages.as_ptr();
    }

    unsafe fn refusal(&self) -> Option<&'static str> {
        Some("its pipeline is of VK_NV_ray_tracing, and only those of VK_KHR_ray_tracing_pipeline are probed")
    }
}
