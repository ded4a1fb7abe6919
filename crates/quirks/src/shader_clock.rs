//! The clocks that shaders read: which of them exist, and what they return.

use std::ffi::c_char;
use std::mem;

use shaderprof_spirv::Op;
use vulkanalia::vk;

use crate::counting_clock::TimeWord;
use crate::loader::{Device, hooks, instance_of};
use crate::words::{Instruction, Words};
use crate::{Quirk, compiler};

const DEVICE_SCOPE: u32 = 1;

const NARROW_BITS: u32 = 20;
const COARSE_STEP: u32 = 4096;
/// While this bit of the time is set, a clock that steps back is behind by the bit shifted right.
const BACK_BIT: u32 = 4096;
const BACK_SHIFT: u32 = 4;
const SLOW_SHIFT: u32 = 3;
const FAST_SHIFT: u32 = 8;

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "GetPhysicalDeviceFeatures2" => features2,
        "EnumerateDeviceExtensionProperties" => extensions,
    };
    hook.filter(|_| !has_device_clock() || Quirk::GpuCompiler.is_on())
}

/// Whether any clock differs from the driver's, or is hidden.
pub fn is_altered() -> bool {
    let has_alteration = [false, true].into_iter().any(|is_device| Alteration::of(is_device).is_some());
    has_alteration || !has_device_clock() || [Quirk::CountingClock, Quirk::ClockStepsBack].into_iter().any(Quirk::is_on)
}

fn has_device_clock() -> bool {
    !Quirk::NoDeviceClock.is_on() && !Quirk::NoShaderClock.is_on()
}

unsafe extern "system" fn features2(physical: vk::PhysicalDevice, features: *mut vk::PhysicalDeviceFeatures2) {
    (instance_of(physical).next.get_physical_device_features2)(physical, features);
    compiler::set_features(features.cast(), vk::TRUE);
    let mut entry = features.cast::<vk::BaseOutStructure>();
    while !entry.is_null() && !has_device_clock() {
        if (*entry).s_type == vk::StructureType::PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR {
            let clocks = &mut *entry.cast::<vk::PhysicalDeviceShaderClockFeaturesKHR>();
            clocks.shader_device_clock = vk::FALSE;
            if Quirk::NoShaderClock.is_on() {
                clocks.shader_subgroup_clock = vk::FALSE;
            }
        }
        entry = (*entry).next;
    }
}

unsafe extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    layer: *const c_char,
    count: *mut u32,
    properties: *mut vk::ExtensionProperties,
) -> vk::Result {
    let next = instance_of(physical).next.enumerate_device_extension_properties;
    if !layer.is_null() {
        return next(physical, layer, count, properties);
    }
    let mut offered_count = 0;
    assert_eq!(next(physical, layer, &mut offered_count, std::ptr::null_mut()), vk::Result::SUCCESS);
    let mut offered = vec![vk::ExtensionProperties::default(); offered_count as usize];
    assert_eq!(next(physical, layer, &mut offered_count, offered.as_mut_ptr()), vk::Result::SUCCESS);
    offered
        .retain(|offer| offer.extension_name != vk::KHR_SHADER_CLOCK_EXTENSION.name || !Quirk::NoShaderClock.is_on());
    let added = compiler::COMPILER_EXTENSIONS
        .map(vk::ExtensionName::from_cstr)
        .into_iter()
        .filter(|_| Quirk::GpuCompiler.is_on());
    offered.extend(added.map(|extension_name| vk::ExtensionProperties { extension_name, spec_version: 1 }));
    if properties.is_null() {
        *count = offered.len() as u32;
        return vk::Result::SUCCESS;
    }
    *count = (*count).min(offered.len() as u32);
    properties.copy_from(offered.as_ptr(), *count as usize);
    if *count as usize == offered.len() { vk::Result::SUCCESS } else { vk::Result::INCOMPLETE }
}

/// A reading is shifted and then masked. The software drivers' clocks have 32 bits.
struct Alteration {
    direction: Op,
    shift: u32,
    mask: u32,
}

impl Alteration {
    fn of(is_device: bool) -> Option<Self> {
        if Quirk::FastClock.is_on() {
            return Some(Self { direction: Op::ShiftLeftLogical, shift: FAST_SHIFT, mask: u32::MAX });
        }
        let shift = if Quirk::SlowClock.is_on() { SLOW_SHIFT } else { 0 };
        let mut mask = u32::MAX >> shift;
        if Quirk::CoarseClock.is_on() {
            mask &= !(COARSE_STEP - 1);
        }
        let narrow = if is_device { Quirk::NarrowDeviceClock } else { Quirk::NarrowSubgroupClock };
        if narrow.is_on() {
            mask &= (1 << NARROW_BITS) - 1;
        }
        (mask != u32::MAX).then_some(Self { direction: Op::ShiftRightLogical, shift, mask })
    }
}

/// The module with each `OpReadClockKHR` altered. Reading a hidden clock ends the process.
pub unsafe fn rewrite(words: &[u32], device: &Device) -> Vec<u32> {
    let mut module = Words::parse(words);
    let counted_time = Quirk::CountingClock.is_on().then(|| TimeWord::declare(&mut module, device));
    if let Some(time) = &counted_time {
        time.charge_work(&mut module);
    }
    for instruction in mem::take(&mut module.code) {
        let (Some(Op::ReadClockKHR), &[type_, result, scope]) = (instruction.op(), &instruction.operands[..]) else {
            module.code.push(instruction);
            continue;
        };
        let is_device = module.globals_of(Op::Constant).any(|constant| constant[1..] == [scope, DEVICE_SCOPE]);
        let exists = if is_device { has_device_clock() } else { !Quirk::NoShaderClock.is_on() };
        assert!(exists, "a module reads a clock that the device lacks");
        let mut reading = match &counted_time {
            Some(time) => time.read(&mut module, type_),
            None => module.value(Op::ReadClockKHR, type_, &[scope]),
        };
        if Quirk::ClockStepsBack.is_on() {
            let [bit, shift] = [BACK_BIT, BACK_SHIFT].map(|low| module.wide_constant(type_, low.into()));
            let is_behind = module.value(Op::BitwiseAnd, type_, &[reading, bit]);
            let step = module.value(Op::ShiftRightLogical, type_, &[is_behind, shift]);
            reading = module.value(Op::ISub, type_, &[reading, step]);
        }
        if let Some(Alteration { direction, shift, mask }) = Alteration::of(is_device) {
            let [shift, mask] = [shift, mask].map(|low| module.wide_constant(type_, low.into()));
            let shifted = module.value(direction, type_, &[reading, shift]);
            reading = module.value(Op::BitwiseAnd, type_, &[shifted, mask]);
        }
        module.code.push(Instruction::new(Op::CopyObject, &[type_, result, reading]));
    }
    module.finish()
}
