//! Decides which parts of a graphics pipeline's create info Vulkan reads. A program may leave garbage in the others.

use shaderprof_gpu::chain::find;
use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::{DynamicState as Dynamic, GraphicsPipelineLibraryFlagsEXT as Parts, ShaderStageFlags as Stages};

use crate::arrays::slice;
use crate::tracking::Subpass;

/// The facts on which Vulkan's rules for ignoring a member depend.
pub struct GraphicsState<'a> {
    info: &'a vk::GraphicsPipelineCreateInfo,
    /// The parts of a pipeline that the create info describes itself, and does not take from libraries.
    parts: Parts,
    dynamic: &'a [Dynamic],
    pub stages: &'a [vk::PipelineShaderStageCreateInfo],
    /// Primitives are always discarded before they are rasterized.
    pub discards: bool,
    /// The device has `advancedBlendCoherentOperations` on.
    pub has_coherent_blending: bool,
}

impl<'a> GraphicsState<'a> {
    /// `uses_libraries` says that the pipeline is a library or links some.
    ///
    /// # Safety
    /// `info` is valid for Vulkan.
    pub unsafe fn new(info: &'a vk::GraphicsPipelineCreateInfo, uses_libraries: bool) -> Self {
        // SAFETY: the chain and the dynamic state are always read, and the rest only with the parts that are checked.
        unsafe {
            let stated = find::<vk::GraphicsPipelineLibraryCreateInfoEXT>(info.next).map(|stated| stated.flags);
            let parts = stated.unwrap_or(if uses_libraries { Parts::empty() } else { Parts::all() });
            let dynamic = info.dynamic_state.as_ref();
            let dynamic = dynamic.map_or(&[][..], |state| slice(state.dynamic_states, state.dynamic_state_count));
            let has_shaders = parts.intersects(Parts::PRE_RASTERIZATION_SHADERS | Parts::FRAGMENT_SHADER);
            let stages = slice(info.stages, if has_shaders { info.stage_count } else { 0 });
            let discards = parts.contains(Parts::PRE_RASTERIZATION_SHADERS)
                && !dynamic.contains(&Dynamic::RASTERIZER_DISCARD_ENABLE)
                && info.rasterization_state.as_ref().is_some_and(|state| state.rasterizer_discard_enable != 0);
            Self { info, parts, dynamic, stages, discards, has_coherent_blending: false }
        }
    }

    fn is_static(&self, states: &[Dynamic]) -> bool {
        !states.iter().any(|state| self.dynamic.contains(state))
    }

    fn has_stage(&self, stage: Stages) -> bool {
        self.stages.iter().any(|info| info.stage == stage)
    }

    /// Whether it has any of these parts, and primitives can get as far as them.
    fn rasterizes_with(&self, parts: Parts) -> bool {
        self.parts.intersects(parts) && !self.discards
    }

    /// Whether the fixed state is known not to mind that depth is tested before the fragment shader.
    pub fn allows_early_tests(&self) -> bool {
        self.rasterizes_with(Parts::FRAGMENT_OUTPUT_INTERFACE)
            && self.is_static(&[Dynamic::ALPHA_TO_COVERAGE_ENABLE_EXT, Dynamic::ATTACHMENT_FEEDBACK_LOOP_ENABLE_EXT])
            // SAFETY: `new` was promised a valid create info, and Vulkan reads this member in the case just checked.
            && unsafe { self.info.multisample_state.as_ref() }.is_some_and(|state| state.alpha_to_coverage_enable == 0)
    }

    /// Whether the create info alone says if depth and stencil are written.
    pub fn fixes_depth_writes(&self) -> bool {
        self.parts == Parts::all() && self.is_static(&[Dynamic::DEPTH_WRITE_ENABLE, Dynamic::STENCIL_WRITE_MASK])
    }

    /// Whether the formats of the attachments are given in the chain, as dynamic rendering has them.
    fn lists_formats(&self) -> bool {
        self.info.render_pass.is_null() && self.rasterizes_with(Parts::FRAGMENT_OUTPUT_INTERFACE)
    }

    /// What a pipeline without a render pass draws to. A library without the output part may draw to anything.
    pub fn dynamic_subpass(&self) -> Subpass {
        if !self.lists_formats() {
            return Subpass { view_mask: 0, has_color: true, has_depth_stencil: true };
        }
        let is_used = |format: &vk::Format| *format != vk::Format::UNDEFINED;
        // SAFETY: `new` was promised a valid create info, and Vulkan reads the formats in the case just checked.
        unsafe {
            find::<vk::PipelineRenderingCreateInfo>(self.info.next).map_or(Subpass::default(), |formats| Subpass {
                view_mask: formats.view_mask,
                has_color: slice(formats.color_attachment_formats, formats.color_attachment_count).iter().any(is_used),
                has_depth_stencil: [formats.depth_attachment_format, formats.stencil_attachment_format]
                    .iter()
                    .any(is_used),
            })
        }
    }

    /// Whether Vulkan reads the member with this full name, if it is known. `subpass` is what the pipeline draws to.
    pub fn reads(&self, member: &str, subpass: Subpass) -> Option<bool> {
        let has_vertex_input = self.parts.contains(Parts::VERTEX_INPUT_INTERFACE) && !self.has_stage(Stages::MESH_EXT);
        let blend_states =
            [Dynamic::COLOR_BLEND_ENABLE_EXT, Dynamic::COLOR_BLEND_EQUATION_EXT, Dynamic::COLOR_WRITE_MASK_EXT];
        Some(match member.split_once('.')? {
            ("VkGraphicsPipelineCreateInfo", name) => match name {
                "pStages" => !self.stages.is_empty(),
                "pVertexInputState" => has_vertex_input && self.is_static(&[Dynamic::VERTEX_INPUT_EXT]),
                "pInputAssemblyState" => has_vertex_input,
                "pTessellationState" => self.has_stage(Stages::TESSELLATION_CONTROL),
                "pViewportState" => self.rasterizes_with(Parts::PRE_RASTERIZATION_SHADERS),
                "pRasterizationState" => self.parts.contains(Parts::PRE_RASTERIZATION_SHADERS),
                "pMultisampleState" => self.rasterizes_with(Parts::FRAGMENT_SHADER | Parts::FRAGMENT_OUTPUT_INTERFACE),
                "pDepthStencilState" => self.rasterizes_with(Parts::FRAGMENT_SHADER) && subpass.has_depth_stencil,
                "pColorBlendState" => self.rasterizes_with(Parts::FRAGMENT_OUTPUT_INTERFACE) && subpass.has_color,
                _ => return None,
            },
            (_, "pViewports") => self.is_static(&[Dynamic::VIEWPORT, Dynamic::VIEWPORT_WITH_COUNT]),
            (_, "pScissors") => self.is_static(&[Dynamic::SCISSOR, Dynamic::SCISSOR_WITH_COUNT]),
            (_, "pSampleMask") => self.is_static(&[Dynamic::SAMPLE_MASK_EXT]),
            (_, "pAttachments") => {
                blend_states.iter().any(|state| !self.dynamic.contains(state))
                    || (self.has_coherent_blending && self.is_static(&[Dynamic::COLOR_BLEND_ADVANCED_EXT]))
            }
            (_, "pColorAttachmentFormats" | "pColorAttachmentSamples" | "pColorAttachmentLocations") => {
                self.lists_formats()
            }
            (_, "pDiscardRectangles") => {
                self.parts.contains(Parts::PRE_RASTERIZATION_SHADERS)
                    && self.is_static(&[Dynamic::DISCARD_RECTANGLE_EXT])
            }
            (_, "pExclusiveScissors") => self.is_static(&[Dynamic::EXCLUSIVE_SCISSOR_NV]),
            (_, "pShadingRatePalettes") => self.is_static(&[Dynamic::VIEWPORT_SHADING_RATE_PALETTE_NV]),
            (_, "pViewportWScalings") => self.is_static(&[Dynamic::VIEWPORT_W_SCALING_NV]),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATES: [&str; 8] = [
        "VertexInput",
        "InputAssembly",
        "Tessellation",
        "Viewport",
        "Rasterization",
        "Multisample",
        "DepthStencil",
        "ColorBlend",
    ];

    /// The states that are read of a pipeline with dynamic rendering to one colour attachment.
    fn read_states(parts: Option<Parts>, stage: Stages, discards: bool, dynamic: &[Dynamic]) -> Vec<&'static str> {
        let stages = [vk::PipelineShaderStageCreateInfo::builder().stage(stage)];
        let rasterization = vk::PipelineRasterizationStateCreateInfo::builder().rasterizer_discard_enable(discards);
        let dynamic = vk::PipelineDynamicStateCreateInfo::builder().dynamic_states(dynamic);
        let mut formats = vk::PipelineRenderingCreateInfo::builder().color_attachment_formats(&[vk::Format::R8_UNORM]);
        let mut library = vk::GraphicsPipelineLibraryCreateInfoEXT::builder().flags(parts.unwrap_or_default());
        let mut info = vk::GraphicsPipelineCreateInfo::builder()
            .stages(&stages)
            .rasterization_state(&rasterization)
            .dynamic_state(&dynamic)
            .push_next(&mut formats);
        if parts.is_some() {
            info = info.push_next(&mut library);
        }
        // SAFETY: the create info points only to the valid structures above.
        let state = unsafe { GraphicsState::new(&info, parts.is_some()) };
        let reads =
            |name: &&str| state.reads(&format!("VkGraphicsPipelineCreateInfo.p{name}State"), state.dynamic_subpass());
        STATES.into_iter().filter(|name| reads(name).unwrap()).collect()
    }

    #[test]
    fn a_whole_pipeline_is_read_as_far_as_its_stages_and_attachments_need() {
        let after_input = ["Viewport", "Rasterization", "Multisample", "ColorBlend"];
        assert_eq!(read_states(None, Stages::MESH_EXT, false, &[]), after_input);
        assert_eq!(read_states(None, Stages::VERTEX, false, &[])[..2], ["VertexInput", "InputAssembly"]);
        assert_eq!(read_states(None, Stages::VERTEX, false, &[Dynamic::VERTEX_INPUT_EXT])[1..], after_input);
        assert!(read_states(None, Stages::TESSELLATION_CONTROL, false, &[]).contains(&"Tessellation"));
    }

    #[test]
    fn nothing_after_a_fixed_discard_is_read() {
        assert_eq!(read_states(None, Stages::MESH_EXT, true, &[]), ["Rasterization"]);
        assert_eq!(read_states(None, Stages::MESH_EXT, true, &[Dynamic::RASTERIZER_DISCARD_ENABLE]).len(), 4);
    }

    #[test]
    fn a_library_is_read_only_in_its_own_part() {
        let of_part = |part| read_states(Some(part), Stages::FRAGMENT, false, &[]);
        assert_eq!(of_part(Parts::VERTEX_INPUT_INTERFACE), ["VertexInput", "InputAssembly"]);
        assert_eq!(of_part(Parts::PRE_RASTERIZATION_SHADERS), ["Viewport", "Rasterization"]);
        assert_eq!(of_part(Parts::FRAGMENT_SHADER), ["Multisample", "DepthStencil"]);
        assert_eq!(of_part(Parts::FRAGMENT_OUTPUT_INTERFACE), ["Multisample", "ColorBlend"]);
    }
}
