//! Makes a variant of a pipeline or of shader objects: the same objects again, with other code in some stages.

use shaderprof_analysis::Compiled;
use shaderprof_base::Stage;
use shaderprof_gpu::chain::{Edited, find};
use shaderprof_gpu::read_compiled;
use vulkanalia::prelude::v1_0::*;

use super::other_code::Temporaries;
use super::pipeline_info::PipelineInfo;
use crate::device::Device;

type Flags = vk::PipelineCreateFlags2;

/// For each stage, the code that it is to have, or `None` if it keeps its own.
pub type Codes = Vec<Option<Vec<u32>>>;

const ONLY_IDENTIFIER: &str =
    "another stage of its pipeline was given by a module identifier, so the driver cannot compile that again";
const NOT_COPIED: &str = "its pipeline's description could not be copied";
const SHARED_HANDLES: &str =
    "it is in a ray-tracing library, and the program uses VK_EXT_pipeline_library_group_handles";
const GENERATED_RAYS: &str = "it traces rays, and the program uses VK_EXT_device_generated_commands";

/// What one pipeline, or one set of shader objects that are linked together, is made from.
pub trait Recipe {
    fn traces_rays(&self) -> bool {
        false
    }

    fn makes_shader_objects(&self) -> bool {
        false
    }

    /// The pipeline libraries that it links.
    fn libraries(&self) -> &[vk::Pipeline] {
        &[]
    }

    /// Whether its fixed state is known not to mind that depth is tested before the fragment shader.
    fn allows_early_tests(&self) -> bool {
        false
    }

    /// Calls `work` with a recipe that writes neither depth nor stencil, if there is one. The recipe must be a
    /// description's.
    fn without_depth_writes(&self, _work: &mut dyn FnMut(&dyn Recipe)) {}

    /// Returns the handle of the new pipeline, or of each new shader object. The error says why there is none.
    ///
    /// # Safety
    /// Each code can take its stage's place, and each of the `libraries` that of one in [`Self::libraries`].
    unsafe fn create_variant(
        &self,
        device: &Device,
        codes: Codes,
        libraries: Vec<vk::Pipeline>,
    ) -> Result<Vec<u64>, String>;

    /// What the driver's compiler would make of a `stage` in such a variant. Only a pipeline that is compiled whole tells.
    ///
    /// # Safety
    /// Each code can take its stage's place, and the device has `pipelineExecutableInfo` on.
    unsafe fn try_variant(&self, _: &Device, _: Codes, _: Stage) -> Option<Compiled> {
        None
    }
}

/// Create infos that are valid for Vulkan, and whose objects live as long as they are borrowed.
pub struct Valid<'a, T: ?Sized>(&'a T);

impl<'a, T: ?Sized> Valid<'a, T> {
    /// # Safety
    /// The create infos are as the type's description says.
    pub unsafe fn new(infos: &'a T) -> Self {
        Self(infos)
    }
}

impl<I: PipelineInfo> Recipe for Valid<'_, I> {
    fn traces_rays(&self) -> bool {
        I::TRACES_RAYS
    }

    fn libraries(&self) -> &[vk::Pipeline] {
        // SAFETY: the create info is valid.
        unsafe { self.0.libraries() }
    }

    fn allows_early_tests(&self) -> bool {
        // SAFETY: the create info is valid.
        unsafe { self.0.allows_early_tests() }
    }

    fn without_depth_writes(&self, work: &mut dyn FnMut(&dyn Recipe)) {
        // SAFETY: a description has no pointer that Vulkan ignores, and the change keeps the create info valid.
        unsafe { self.0.without_depth_writes(|info| work(&Valid(info))) };
    }

    unsafe fn create_variant(
        &self,
        device: &Device,
        codes: Codes,
        libraries: Vec<vk::Pipeline>,
    ) -> Result<Vec<u64>, String> {
        // SAFETY: the caller makes the same promise.
        Ok(vec![unsafe { self.create(device, codes, libraries, Flags::empty()) }?.as_raw()])
    }

    unsafe fn try_variant(&self, device: &Device, codes: Codes, stage: Stage) -> Option<Compiled> {
        // SAFETY: the create info is valid.
        if I::TRACES_RAYS || !self.libraries().is_empty() || unsafe { self.0.flags() }.contains(Flags::LIBRARY_KHR) {
            return None;
        }
        // SAFETY: the caller promises the codes and the feature. Nothing else ever sees the pipeline.
        unsafe {
            let pipeline = self.create(device, codes, Vec::new(), Flags::CAPTURE_STATISTICS_KHR).ok()?;
            let compiled = read_compiled(&device.gpu, pipeline, stage, false);
            device.gpu.destroy_pipeline(pipeline, None);
            compiled.ok()?.into_iter().next()
        }
    }
}

impl<I: PipelineInfo> Valid<'_, I> {
    /// # Safety
    /// As for [`Recipe::create_variant`], and the device allows the `added` flags.
    unsafe fn create(
        &self,
        device: &Device,
        codes: Codes,
        libraries: Vec<vk::Pipeline>,
        added: Flags,
    ) -> Result<vk::Pipeline, String> {
        if let Some(reason) = self.refusal(device) {
            return Err(reason.to_owned());
        }
        let (mut temporaries, mut handle) = (Temporaries::default(), vk::Pipeline::null());
        // SAFETY: the create info is valid, and the caller promises that the changes keep it so.
        let result = unsafe {
            let info = self.standing_alone(&mut temporaries, libraries, added).ok_or(NOT_COPIED)?;
            let info = temporaries.pipeline_with(device, info, codes).ok_or(NOT_COPIED)?;
            I::create(device, vk::PipelineCache::null(), &[info], std::ptr::null(), &mut handle)
        };
        match result {
            vk::Result::SUCCESS => Ok(handle),
            vk::Result::PIPELINE_COMPILE_REQUIRED => Err(ONLY_IDENTIFIER.into()),
            error => Err(format!("the driver refused its pipeline with the changed code ({error:?})")),
        }
    }

    /// Why no variant could be bound in the pipeline's place, if so.
    fn refusal(&self, device: &Device) -> Option<&'static str> {
        // SAFETY: the create info is valid.
        let (flags, own_refusal) = unsafe { (self.0.flags(), self.0.refusal()) };
        let enables = |extension| I::TRACES_RAYS && device.origin.extensions.iter().any(|name| name == extension);
        let shares_handles = flags.contains(Flags::LIBRARY_KHR) && enables("VK_EXT_pipeline_library_group_handles");
        own_refusal
            .or(enables("VK_EXT_device_generated_commands").then_some(GENERATED_RAYS))
            .or(shares_handles.then_some(SHARED_HANDLES))
    }

    fn has_identifiers(&self) -> bool {
        // SAFETY: the create info is valid, and so are the chains of its stages.
        let identifier = |stage: &vk::PipelineShaderStageCreateInfo| unsafe {
            find::<vk::PipelineShaderStageModuleIdentifierCreateInfoEXT>(stage.next)
                .is_some_and(|id| id.identifier_size > 0)
        };
        // SAFETY: the create info is valid.
        unsafe { self.0.stages() }.iter().any(identifier)
    }

    /// A create info with these libraries, which is always compiled afresh and writes nothing that the program sees.
    fn standing_alone(&self, temporaries: &mut Temporaries, libraries: Vec<vk::Pipeline>, added: Flags) -> Option<I> {
        let mut unwanted = Flags::EARLY_RETURN_ON_FAILURE | Flags::DERIVATIVE | Flags::CAPTURE_DATA_KHR;
        // A stage that is given by its identifier is valid only with this flag.
        unwanted.set(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED, !self.has_identifiers());
        let libraries = temporaries.keep(libraries).cast_const();
        // SAFETY: the create info is valid, and so is its chain.
        let (mut chain, library_info) = unsafe { (Edited::new(self.0.next()), self.0.library_info()) };
        chain.change(|info: &mut vk::PipelineCreateFlags2CreateInfo| info.flags = info.flags & !unwanted | added)?;
        chain.change(|info: &mut vk::PipelineBinaryInfoKHR| info.binary_count = 0)?;
        chain.change(|info: &mut vk::PipelineLibraryCreateInfoKHR| info.libraries = libraries)?;
        chain.change(|info: &mut vk::PipelineCreationFeedbackCreateInfo| {
            let for_stages = info.pipeline_stage_creation_feedback_count as usize;
            info.pipeline_creation_feedback = temporaries.keep(vec![Default::default()]);
            info.pipeline_stage_creation_feedbacks = temporaries.keep(vec![Default::default(); for_stages]);
        })?;
        let old = |flags: Flags| vk::PipelineCreateFlags::from_bits_truncate(flags.bits() as u32);
        let flags = self.0.old_flags() & !old(unwanted) | old(added);
        let mut info = self.0.without_base(chain.head(), flags);
        temporaries.keep(vec![chain]);
        if let Some(&linked) = library_info {
            info.set_library_info(temporaries.keep(vec![vk::PipelineLibraryCreateInfoKHR { libraries, ..linked }]));
        }
        Some(info)
    }
}

/// Alpha to coverage is dynamic state for shader objects, so they never allow early tests.
impl Recipe for Valid<'_, [vk::ShaderCreateInfoEXT]> {
    fn makes_shader_objects(&self) -> bool {
        true
    }

    unsafe fn create_variant(&self, device: &Device, codes: Codes, _: Vec<vk::Pipeline>) -> Result<Vec<u64>, String> {
        if self.0.iter().any(|info| info.flags.contains(vk::ShaderCreateFlagsEXT::INDIRECT_BINDABLE)) {
            return Err("it can be bound by device-generated commands".into());
        }
        let mut temporaries = Temporaries::default();
        let with_code = |(&info, code): (_, Option<_>)| code.map_or(info, |code| temporaries.shader_with(info, code));
        let infos: Vec<_> = self.0.iter().zip(codes).map(with_code).collect();
        let (next, gpu, mut handles) = (device.next(), device.gpu.handle, vec![vk::ShaderEXT::null(); infos.len()]);
        // SAFETY: the create infos are valid, and the caller promises that the code keeps them so.
        unsafe {
            let count = infos.len() as u32;
            match (next.create_shaders_ext)(gpu, count, infos.as_ptr(), std::ptr::null(), handles.as_mut_ptr()) {
                vk::Result::SUCCESS => Ok(handles.into_iter().map(Handle::as_raw).collect()),
                error => {
                    for handle in handles {
                        (next.destroy_shader_ext)(gpu, handle, std::ptr::null());
                    }
                    Err(format!("the driver refused it with the changed code ({error:?})"))
                }
            }
        }
    }
}
