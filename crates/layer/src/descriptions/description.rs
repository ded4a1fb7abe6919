//! An owned recipe, which outlives the call that created its pipeline or shader objects.

use std::sync::Arc;

use parking_lot::Mutex;
use vulkanalia::prelude::v1_0::*;

use super::deep_copy::{DeepCopy, Uncopyable};
use super::pipeline_info::PipelineInfo;
use super::recipe::{Recipe, Valid};
use super::table;
use crate::device::Device;
use crate::tracking::{Pin, Program, key_of};

/// The types of object whose destruction the hooks postpone while it is pinned.
const KEPT_ALIVE: [vk::ObjectType; 5] = [
    vk::ObjectType::DESCRIPTOR_SET_LAYOUT,
    vk::ObjectType::PIPELINE,
    vk::ObjectType::PIPELINE_LAYOUT,
    vk::ObjectType::RENDER_PASS,
    vk::ObjectType::SHADER_MODULE,
];

enum CreateInfos {
    Compute(DeepCopy<vk::ComputePipelineCreateInfo>),
    Graphics(DeepCopy<vk::GraphicsPipelineCreateInfo>),
    Shaders(DeepCopy<vk::ShaderCreateInfoEXT>),
}

/// Attached to a pipeline library that discards all primitives, since the pipelines that link it then ignore more.
struct Discards;

/// What one pipeline, or one set of linked shader objects, was made from. Any thread can use it at any time.
pub struct Description {
    /// It is `None` once the program has destroyed one of the objects. The pin keeps alive those that the copy names.
    contents: Mutex<Option<Result<(CreateInfos, Pin), Uncopyable>>>,
}

impl Description {
    pub fn of(program: &Program) -> Option<&Arc<Self>> {
        program.attachments.get()
    }

    /// Attaches a description to a new pipeline, unless it traces rays. The program keeps the group handles of such a
    /// pipeline in its own memory, so no later variant could take its place.
    ///
    /// # Safety
    /// The program is in the call that has created the pipeline from `info`.
    pub unsafe fn attach_to_pipeline(device: &Device, program: &Program, info: &impl PipelineInfo) {
        // SAFETY: the create info is valid during the call, and each layout is that of its structure.
        let copy = unsafe {
            if let Some(compute) = info.as_compute() {
                DeepCopy::new(&[*compute], &table::VkComputePipelineCreateInfo, &common_rule).map(CreateInfos::Compute)
            } else if let Some((graphics, mut state)) = info.as_graphics() {
                let discards = |library: &Arc<Program>| library.attachments.get::<Discards>().is_some();
                let pipelines = &device.objects.pipelines;
                state.discards |=
                    info.libraries().iter().any(|&library| pipelines.with(library, discards) == Some(true));
                state.has_coherent_blending = device.has_feature("advancedBlendCoherentOperations");
                if state.discards {
                    program.attachments.attach(Discards);
                }
                let of_pass =
                    device.objects.render_passes.with(graphics.render_pass, |pass| pass.subpass(graphics.subpass));
                let subpass = of_pass.unwrap_or_else(|| state.dynamic_subpass());
                let rules = |member: &str| common_rule(member).or_else(|| state.reads(member, subpass));
                DeepCopy::new(&[*graphics], &table::VkGraphicsPipelineCreateInfo, &rules).map(CreateInfos::Graphics)
            } else {
                return;
            }
        };
        program.attachments.attach(Self::new(device, copy));
    }

    /// Attaches one description to new shader objects that are linked together, or to a single one.
    ///
    /// # Safety
    /// The program is in the call that has created the objects from `infos`.
    pub unsafe fn attach_to_shaders(device: &Device, programs: &[Program], infos: &[vk::ShaderCreateInfoEXT]) {
        // SAFETY: the create infos are valid during the call, and the layout is that of their structure.
        let copy = unsafe { DeepCopy::new(infos, &table::VkShaderCreateInfoEXT, &common_rule) };
        let description = Self::new(device, copy.map(CreateInfos::Shaders));
        for program in programs {
            program.attachments.attach(description.clone());
        }
    }

    fn new(device: &Device, copy: Result<CreateInfos, Uncopyable>) -> Arc<Self> {
        let with_pin = |copy: CreateInfos| {
            let objects = match &copy {
                CreateInfos::Compute(copy) => &copy.objects,
                CreateInfos::Graphics(copy) => &copy.objects,
                CreateInfos::Shaders(copy) => &copy.objects,
            };
            if let Some(&(kind, _)) = objects.iter().find(|(kind, _)| !KEPT_ALIVE.contains(kind)) {
                return Err(Uncopyable::Object(kind));
            }
            if !device.objects.allocators.allow_postponing() {
                return Err(Uncopyable::OwnAllocator);
            }
            // The validation layer refuses a pipeline whose layout has lost one of its set layouts.
            let layouts = objects.iter().filter(|(kind, _)| *kind == vk::ObjectType::PIPELINE_LAYOUT);
            let layouts = layouts.filter_map(|&(_, raw)| device.objects.pipeline_layouts.get(Handle::from_raw(raw)));
            let set_layouts: Vec<_> = layouts.flat_map(|layout| layout.set_handles.clone()).map(key_of).collect();
            let pin = device.pins.lock().pin(objects.iter().copied().chain(set_layouts));
            Ok((copy, pin))
        };
        Arc::new(Self { contents: Mutex::new(Some(copy.and_then(with_pin))) })
    }

    /// Calls `work` with the recipe, or with the reason that there is none. After [`Self::discard`] it gives `None`.
    pub fn with_recipe<T>(&self, work: impl FnOnce(Result<&dyn Recipe, Uncopyable>) -> T) -> Option<T> {
        // SAFETY: each copy is of valid create infos, and the lock keeps their pin in place.
        unsafe {
            Some(match self.contents.lock().as_ref()? {
                Ok((CreateInfos::Compute(copy), _)) => work(Ok(&Valid::new(&copy.structures[0]))),
                Ok((CreateInfos::Graphics(copy), _)) => work(Ok(&Valid::new(&copy.structures[0]))),
                Ok((CreateInfos::Shaders(copy), _)) => work(Ok(&Valid::new(&copy.structures[..]))),
                Err(reason) => work(Err(*reason)),
            })
        }
    }

    /// Lets go of the objects that it keeps alive. It first waits for any thread that is making a variant from it.
    pub fn discard(&self) {
        self.contents.lock().take();
    }
}

/// The rules for ignored members that do not depend on a graphics pipeline's state.
fn common_rule(member: &str) -> Option<bool> {
    match member.split_once('.')?.1 {
        // A variant derives from no pipeline, and is compiled from code.
        "basePipelineHandle" | "pPipelineBinaries" => Some(false),
        // The registry marks these only because an element may be a null handle.
        "pSetLayouts" => Some(true),
        _ => None,
    }
}
