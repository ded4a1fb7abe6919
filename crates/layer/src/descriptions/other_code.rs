//! Copies of the program's create infos with other code in them: without markers, or with probes.

use std::any::Any;

use shaderprof_gpu::Owned;
use shaderprof_gpu::chain::{Edited, find};
use shaderprof_spirv::{Module, Op, VKSP_SET_PREFIX};
use vulkanalia::prelude::v1_0::*;

use super::pipeline_info::PipelineInfo;
use crate::arrays::slice;
use crate::device::Device;

const HEADER_WORDS: usize = 5;

/// Looks only at the first few instructions, since a module's imports precede its memory model.
fn imports_markers(code: &[u8]) -> bool {
    let mut words = code.as_chunks::<4>().0.get(HEADER_WORDS..).unwrap_or(&[]);
    while let Some(first) = words.first().copied().map(u32::from_ne_bytes) {
        let (op, length) = (first & 0xffff, (first >> 16).max(1) as usize);
        let Some(instruction) = words.split_off(..length).filter(|_| op != Op::MemoryModel as u32) else { break };
        let name = instruction.get(2..).unwrap_or(&[]).as_flattened();
        let is_ours = ["NonSemantic.ShaderProf.", VKSP_SET_PREFIX].iter().any(|set| name.starts_with(set.as_bytes()));
        if op == Op::ExtInstImport as u32 && is_ours {
            return true;
        }
    }
    false
}

/// The module without its marker instructions, if it has any and the device cannot take them.
pub fn without_markers(device: &Device, code: &[u8]) -> Option<Vec<u32>> {
    let mut module = (!device.takes_markers && imports_markers(code)).then(|| Module::parse(code))?.ok()?;
    module.strip_marker_sets().then(|| module.to_words())
}

pub fn with_code(info: vk::ShaderModuleCreateInfo, code: &[u32]) -> vk::ShaderModuleCreateInfo {
    vk::ShaderModuleCreateInfo { code: code.as_ptr(), code_size: size_of_val(code), ..info }
}

/// Keeps alive what the copies point to. Unsafe methods need create infos that are valid for Vulkan.
#[derive(Default)]
pub struct Temporaries(Vec<Box<dyn Any>>);

impl Temporaries {
    pub fn keep<T: 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        let pointer = items.as_mut_ptr();
        self.0.push(Box::new(items));
        pointer
    }

    pub fn shader_with(&mut self, info: vk::ShaderCreateInfoEXT, code: Vec<u32>) -> vk::ShaderCreateInfoEXT {
        vk::ShaderCreateInfoEXT { code_size: size_of_val(&code[..]), code: self.keep(code).cast(), ..info }
    }

    /// Returns a copy in which each stage that is given code has that code, or `None` if no copy can be made.
    pub unsafe fn pipeline_with<I: PipelineInfo>(
        &mut self,
        device: &Device,
        mut info: I,
        codes: Vec<Option<Vec<u32>>>,
    ) -> Option<I> {
        // SAFETY: the create info is valid. A module may be destroyed once its pipeline is made.
        unsafe {
            let mut stages = info.stages().to_vec();
            for (stage, code) in stages.iter_mut().zip(codes).filter_map(|(stage, code)| Some((stage, code?))) {
                if stage.module.is_null() {
                    let mut chain = Edited::new(stage.next);
                    chain.change(|inline| *inline = with_code(*inline, &code))?;
                    stage.next = chain.head();
                    self.0.push(Box::new((chain, code)));
                } else {
                    stage.module = device.gpu.create_shader_module(&with_code(Default::default(), &code), None).ok()?;
                    self.0.push(Box::new(Owned::new(&device.gpu, stage.module)));
                }
            }
            if !stages.is_empty() {
                info.set_stages(&stages);
                self.keep(stages);
            }
        }
        Some(info)
    }

    /// Returns `None` if the create infos can stay as they are. Only code that is given without a module can still have markers.
    pub unsafe fn pipelines_without_markers<I: PipelineInfo>(
        &mut self,
        device: &Device,
        infos: &[I],
    ) -> Option<Vec<I>> {
        if device.takes_markers {
            return None;
        }
        // SAFETY: the create infos are valid.
        unsafe {
            let stripped = |stage: &vk::PipelineShaderStageCreateInfo| {
                let inline = find::<vk::ShaderModuleCreateInfo>(stage.next).filter(|_| stage.module.is_null())?;
                without_markers(device, slice(inline.code.cast(), inline.code_size))
            };
            let codes: Vec<Vec<_>> = infos.iter().map(|info| info.stages().iter().map(stripped).collect()).collect();
            codes.iter().flatten().flatten().next()?;
            infos.iter().zip(codes).map(|(&info, codes)| self.pipeline_with(device, info, codes)).collect()
        }
    }

    /// Returns `None` if the create infos can stay as they are.
    pub unsafe fn shaders_without_markers(
        &mut self,
        device: &Device,
        infos: &[vk::ShaderCreateInfoEXT],
    ) -> Option<Vec<vk::ShaderCreateInfoEXT>> {
        let usable = |&info: &vk::ShaderCreateInfoEXT| {
            let size = if info.code_type == vk::ShaderCodeTypeEXT::SPIRV { info.code_size } else { 0 };
            // SAFETY: the create infos are valid.
            let stripped = without_markers(device, unsafe { slice(info.code.cast(), size) });
            stripped.map_or(info, |code| self.shader_with(info, code))
        };
        (!device.takes_markers).then(|| infos.iter().map(usable).collect())
    }
}
