//! Parts of a GPU's compiler that software drivers lack: statistics, module identifiers, and NVIDIA's mesh shaders.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{process, ptr};

use parking_lot::Mutex;
use shaderprof_spirv::{Module, Op};
use vulkanalia::vk::{self, Handle, StructureType};

use crate::loader::{device_of, hooks};
use crate::words::Words;
use crate::{Quirk, array, log, shader_clock, shaders};

/// The device extensions of [`Quirk::GpuCompiler`]. The layer's manifest must list them.
pub const COMPILER_EXTENSIONS: [&CStr; 3] =
    [c"VK_KHR_pipeline_executable_properties", c"VK_EXT_shader_module_identifier", c"VK_NV_mesh_shader"];
/// Their feature structures, each with its number of features.
const FEATURES: [(StructureType, usize); 3] = [
    (StructureType::PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, 1),
    (StructureType::PHYSICAL_DEVICE_SHADER_MODULE_IDENTIFIER_FEATURES_EXT, 1),
    (StructureType::PHYSICAL_DEVICE_MESH_SHADER_FEATURES_NV, 2),
];
/// A SIMD has this many registers, and runs at most this many subgroups.
const REGISTERS: u64 = 512;
const SUBGROUPS: u64 = 16;
const PRIVATE: u32 = 6;

/// The registers of each module and compute pipeline, by its type and handle.
static REGISTERS_OF: Mutex<BTreeMap<(vk::ObjectType, u64), u64>> = Mutex::new(BTreeMap::new());

pub fn hook(name: &str) -> Option<*const ()> {
    let is_on = Quirk::GpuCompiler.is_on();
    let seeing = hooks! { name; "CreateShaderModule" => create_module, }.filter(|_| is_on || log::folder().is_some());
    let creating =
        hooks! { name; "CreateComputePipelines" => create_compute, "CreateGraphicsPipelines" => create_graphics, };
    seeing.or(creating.filter(|_| is_on))
}

/// The commands that the driver does not have at all.
pub fn added_command(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "GetPipelineExecutableProperties" => executables,
        "GetPipelineExecutableStatistics" => statistics,
    };
    hook.filter(|_| Quirk::GpuCompiler.is_on())
}

/// Sets the extensions' features wherever they are in a chain.
pub unsafe fn set_features(chain: *const c_void, value: vk::Bool32) {
    let mut entry = chain.cast_mut().cast::<vk::BaseOutStructure>();
    while !entry.is_null() && Quirk::GpuCompiler.is_on() {
        let count = FEATURES.iter().find(|(s_type, _)| *s_type == (*entry).s_type).map_or(0, |&(_, count)| count);
        std::slice::from_raw_parts_mut(entry.add(1).cast::<vk::Bool32>(), count).fill(value);
        if let StructureType::PHYSICAL_DEVICE_MESH_SHADER_PROPERTIES_NV = (*entry).s_type {
            let limits = &mut *entry.cast::<vk::PhysicalDeviceMeshShaderPropertiesNV>();
            (limits.max_mesh_output_vertices, limits.max_mesh_output_primitives) = (256, 256);
        }
        entry = (*entry).next;
    }
}

/// A shader takes 16 registers, or 32 if they are crowded, and 4 for each private vector of four, which a timer has.
fn registers(words: &[u32]) -> u64 {
    let module = Words::parse(words);
    let vectors: Vec<u32> =
        module.globals_of(Op::TypeVector).filter(|vector| vector[2] == 4).map(|vector| vector[0]).collect();
    let pointers =
        module.globals_of(Op::TypePointer).filter(|pointer| pointer[1] == PRIVATE && vectors.contains(&pointer[2]));
    let variables =
        |pointer: &[u32]| module.globals_of(Op::Variable).filter(|variable| variable[0] == pointer[0]).count();
    (if Quirk::CrowdedRegisters.is_on() { 32 } else { 16 }) + 4 * pointers.map(variables).sum::<usize>() as u64
}

unsafe extern "system" fn create_module(
    device: vk::Device,
    info: *const vk::ShaderModuleCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::ShaderModule,
) -> vk::Result {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let words = array((*info).code, (*info).code_size as u32 / 4);
    let name = format!("{}-{}.spv", process::id(), COUNT.fetch_add(1, Relaxed));
    log::append(&name, array((*info).code.cast(), (*info).code_size as u32));
    let create =
        if shader_clock::is_altered() { shaders::create_module } else { device_of(device).next.create_shader_module };
    let result = create(device, info, allocator, created);
    REGISTERS_OF.lock().insert((vk::ObjectType::SHADER_MODULE, (*created).as_raw()), registers(words));
    result
}

unsafe extern "system" fn create_compute(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Pipeline,
) -> vk::Result {
    let result = (device_of(device).next.create_compute_pipelines)(device, cache, count, infos, allocator, created);
    let known = &mut REGISTERS_OF.lock();
    for (info, pipeline) in array(infos, count).iter().zip(array(created, count)) {
        let registers = known[&(vk::ObjectType::SHADER_MODULE, info.stage.module.as_raw())];
        known.insert((vk::ObjectType::PIPELINE, pipeline.as_raw()), registers);
    }
    result
}

/// Gives a pipeline that can only be destroyed. With an identifier, only the first is in the driver's cache.
unsafe extern "system" fn create_graphics(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::GraphicsPipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Pipeline,
) -> vk::Result {
    static LOOKUPS: AtomicU32 = AtomicU32::new(0);
    let ([info], next) = (array(infos, count), &device_of(device).next) else { panic!("one pipeline at a time") };
    let has_identifier = array(info.stages, info.stage_count).iter().any(|stage| stage.module.is_null());
    if has_identifier && LOOKUPS.fetch_add(1, Relaxed) > 0 {
        *created = vk::Pipeline::null();
        return vk::Result::PIPELINE_COMPILE_REQUIRED;
    }
    let (words, mut module) = (Module::doing_nothing("main", [1; 3]).to_words(), vk::ShaderModule::null());
    let code = vk::ShaderModuleCreateInfo { code_size: 4 * words.len(), code: words.as_ptr(), ..Default::default() };
    assert_eq!((next.create_shader_module)(device, &code, ptr::null(), &mut module), vk::Result::SUCCESS);
    let (stage, name) = (vk::ShaderStageFlags::COMPUTE, c"main".as_ptr());
    let stage = vk::PipelineShaderStageCreateInfo { stage, module, name, ..Default::default() };
    let stand_in = vk::ComputePipelineCreateInfo { stage, layout: info.layout, ..Default::default() };
    let result = (next.create_compute_pipelines)(device, cache, 1, &stand_in, allocator, created);
    (next.destroy_shader_module)(device, module, ptr::null());
    result
}

/// Answers a query for a list. Like a real driver, it follows each structure's chain, so garbage there ends the process.
unsafe fn answer<T: Copy + Default>(count: *mut u32, list: *mut T, items: &[T]) -> vk::Result {
    let header = |item: *const T| item.cast::<vk::BaseOutStructure>().read();
    for index in (0..items.len()).filter(|_| !list.is_null()) {
        let given = header(list.add(index));
        assert!(given.s_type == header(&T::default()).s_type && given.next.is_null(), "a structure is not initialised");
        *list.add(index) = items[index];
    }
    *count = items.len() as u32;
    vk::Result::SUCCESS
}

unsafe extern "system" fn executables(
    _: vk::Device,
    _: *const vk::PipelineInfoKHR,
    count: *mut u32,
    list: *mut vk::PipelineExecutablePropertiesKHR,
) -> vk::Result {
    let (stages, name) = (vk::ShaderStageFlags::COMPUTE, vk::StringArray::from_cstr(c"Compute Shader"));
    answer(count, list, &[vk::PipelineExecutablePropertiesKHR { stages, name, subgroup_size: 8, ..Default::default() }])
}

unsafe extern "system" fn statistics(
    _: vk::Device,
    info: *const vk::PipelineExecutableInfoKHR,
    count: *mut u32,
    list: *mut vk::PipelineExecutableStatisticKHR,
) -> vk::Result {
    let registers = REGISTERS_OF.lock()[&(vk::ObjectType::PIPELINE, (*info).pipeline.as_raw())];
    let statistic = |(name, u64)| vk::PipelineExecutableStatisticKHR {
        name: vk::StringArray::from_cstr(name),
        format: vk::PipelineExecutableStatisticFormatKHR::UINT64,
        value: vk::PipelineExecutableStatisticValueKHR { u64 },
        ..Default::default()
    };
    answer(
        count,
        list,
        &[(c"VGPRs", registers), (c"Subgroups per SIMD", SUBGROUPS.min(REGISTERS / registers))].map(statistic),
    )
}
