//! The clocks that shaders read: which of them exist, and what they return.

use std::collections::HashMap;
use std::ffi::c_char;

use shaderprof_spirv::Op;
use vulkanalia::vk;

use crate::Quirk;
use crate::loader::{hooks, instance_of};

const HEADER_WORDS: usize = 5;
const BOUND: usize = 3;
const DEVICE_SCOPE: u32 = 1;

const NARROW_BITS: u32 = 20;
const COARSE_STEP: u32 = 4096;
const SLOW_SHIFT: u32 = 3;
const FAST_SHIFT: u32 = 8;

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "GetPhysicalDeviceFeatures2" => features2,
        "EnumerateDeviceExtensionProperties" => extensions,
    };
    hook.filter(|_| !has_device_clock())
}

/// Whether any clock differs from the driver's, or is hidden.
pub fn is_altered() -> bool {
    !has_device_clock() || [false, true].into_iter().any(|is_device| Alteration::of(is_device).is_some())
}

fn has_device_clock() -> bool {
    !Quirk::NoDeviceClock.is_on() && !Quirk::NoShaderClock.is_on()
}

unsafe extern "system" fn features2(physical: vk::PhysicalDevice, features: *mut vk::PhysicalDeviceFeatures2) {
    (instance_of(physical).next.get_physical_device_features2)(physical, features);
    let mut entry = features.cast::<vk::BaseOutStructure>();
    while !entry.is_null() {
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
    if !layer.is_null() || !Quirk::NoShaderClock.is_on() {
        return next(physical, layer, count, properties);
    }
    let mut offered_count = 0;
    assert_eq!(next(physical, layer, &mut offered_count, std::ptr::null_mut()), vk::Result::SUCCESS);
    let mut offered = vec![vk::ExtensionProperties::default(); offered_count as usize];
    assert_eq!(next(physical, layer, &mut offered_count, offered.as_mut_ptr()), vk::Result::SUCCESS);
    offered.retain(|offer| offer.extension_name != vk::KHR_SHADER_CLOCK_EXTENSION.name);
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
pub fn rewrite(words: &[u32]) -> Vec<u32> {
    let (header, mut rest) = words.split_at(HEADER_WORDS);
    let mut globals = Globals { words: header.to_vec() };
    let mut code = Vec::new();
    let mut constants = HashMap::new();
    let mut components = HashMap::new();
    while let Some(&first) = rest.first() {
        let instruction = rest.split_off(..first as usize >> 16).unwrap();
        let op = Op::from_u32(first & 0xffff);
        match (op, &instruction[1..]) {
            (Some(Op::Constant), &[_, id, value]) => drop(constants.insert(id, value)),
            (Some(Op::TypeVector), &[id, component, _]) => drop(components.insert(id, component)),
            (Some(Op::ReadClockKHR), &[type_, result, scope]) => {
                let is_device = constants[&scope] == DEVICE_SCOPE;
                let exists = if is_device { has_device_clock() } else { !Quirk::NoShaderClock.is_on() };
                assert!(exists, "a module reads a clock that the device lacks");
                if let Some(Alteration { direction, shift, mask }) = Alteration::of(is_device) {
                    let component = components.get(&type_).copied();
                    let [shift, mask] = [shift, mask].map(|low| globals.constant(type_, component, low));
                    let [raw, shifted] = [globals.new_id(), globals.new_id()];
                    emit(&mut code, Op::ReadClockKHR, &[type_, raw, scope]);
                    emit(&mut code, direction, &[type_, shifted, raw, shift]);
                    emit(&mut code, Op::BitwiseAnd, &[type_, result, shifted, mask]);
                    continue;
                }
            }
            _ => {}
        }
        let is_global = code.is_empty() && op != Some(Op::Function);
        if is_global { &mut globals.words } else { &mut code }.extend(instruction);
    }
    [globals.words, code].concat()
}

/// The header, and everything before the first function.
struct Globals {
    words: Vec<u32>,
}

impl Globals {
    fn new_id(&mut self) -> u32 {
        self.words[BOUND] += 1;
        self.words[BOUND] - 1
    }

    /// A constant whose high word is 0: a 64-bit integer, or a pair of `component`s.
    fn constant(&mut self, type_: u32, component: Option<u32>, low: u32) -> u32 {
        let Some(component) = component else {
            return self.declare(Op::Constant, type_, &[low, 0]);
        };
        let halves = [low, 0].map(|half| self.declare(Op::Constant, component, &[half]));
        self.declare(Op::ConstantComposite, type_, &halves)
    }

    fn declare(&mut self, op: Op, type_: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        emit(&mut self.words, op, &[&[type_, id], operands].concat());
        id
    }
}

fn emit(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend(operands);
}
