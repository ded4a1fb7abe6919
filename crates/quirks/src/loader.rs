//! The layer's place in the loader's chain: creation, dispatch and the choice of hooks.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::{mem, ptr};

use parking_lot::{Mutex, RwLock};
use vulkanalia::vk::layer::{LayerDeviceCreateInfo, LayerFunction, LayerInstanceCreateInfo};
use vulkanalia::vk::{self, Handle};

use crate::{
    Quirk, clock, compiler, counting_clock, faults, memory, power, presents, queries, queues, shader_clock, shaders,
    stall, submit, tiler,
};

/// Matches a command's name, without `vk` and without a suffix, to its hook.
macro_rules! hooks {
    ($name:expr; $($command:literal => $hook:expr,)*) => {
        match $name {
            $($command => Some($hook as *const ()),)*
            _ => None,
        }
    };
}
pub(crate) use hooks;

pub struct Instance {
    pub next: vk::InstanceCommands,
    handle: vk::Instance,
    next_address: vk::PFN_vkGetInstanceProcAddr,
}

pub struct Device {
    pub handle: vk::Device,
    pub next: vk::DeviceCommands,
    pub clock: clock::Clock,
    pub counting_clock: Mutex<counting_clock::CountingClock>,
    pub queries: Mutex<queries::Queries>,
    pub queues: Mutex<queues::Queues>,
    pub lost: AtomicBool,
    pub allocations: AtomicU32,
    next_address: vk::PFN_vkGetDeviceProcAddr,
}

// Entries are leaked, so that hooks can keep them without a lock. One is replaced when the loader uses its key again.
static INSTANCES: RwLock<BTreeMap<usize, &Instance>> = RwLock::new(BTreeMap::new());
static DEVICES: RwLock<BTreeMap<usize, &Device>> = RwLock::new(BTreeMap::new());

/// Identifies an object's instance or device. A dispatchable object begins with a pointer that it shares with that.
pub unsafe fn dispatch_key(object: impl Handle<Repr = usize>) -> usize {
    *(object.as_raw() as *const usize)
}

pub unsafe fn instance_of(object: impl Handle<Repr = usize>) -> &'static Instance {
    INSTANCES.read()[&dispatch_key(object)]
}

pub unsafe fn device_of(object: impl Handle<Repr = usize>) -> &'static Device {
    DEVICES.read()[&dispatch_key(object)]
}

#[unsafe(no_mangle)]
unsafe extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(
    interface: *mut vk::layer::NegotiateLayerInterface,
) -> vk::Result {
    (*interface).loader_layer_interface_version = 2;
    (&raw mut (*interface).get_instance_proc_addr).write(get_instance_proc_addr);
    (&raw mut (*interface).get_device_proc_addr).write(get_device_proc_addr);
    vk::Result::SUCCESS
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let own = hooks! { stem(name);
        "GetInstanceProcAddr" => get_instance_proc_addr,
        "CreateInstance" => create_instance,
        "CreateDevice" => create_device,
    };
    if own.is_some() || instance.is_null() {
        return own.map(|hook| as_command(hook));
    }
    hook_over(name, (instance_of(instance).next_address)(instance, name))
}

unsafe extern "system" fn get_device_proc_addr(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    hook_over(name, (device_of(device).next_address)(device, name))
}

/// The hook that a chosen quirk has for the command, if the driver has the command at all.
unsafe fn hook_over(name: *const c_char, next: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    let stem = stem(name);
    if stem == "CmdCuLaunchKernelNVX" && Quirk::FutureExtension.is_on() {
        return Some(as_command(launch_nothing as *const ()));
    }
    if let Some(added) = compiler::added_command(stem) {
        return Some(as_command(added));
    }
    let next = next?;
    // The first area that wants a command gets it.
    let areas = [
        tiler::hook,
        stall::hook,
        counting_clock::hook,
        faults::hook,
        compiler::hook,
        power::hook,
        presents::hook,
        memory::hook,
        queues::hook,
        clock::hook,
        queries::hook,
        submit::hook,
        shader_clock::hook,
        shaders::hook,
    ];
    let hook = hooks! { stem; "GetDeviceProcAddr" => get_device_proc_addr, }
        .or_else(|| areas.iter().find_map(|area| area(stem)));
    Some(hook.map_or(next, |hook| as_command(hook)))
}

extern "system" fn launch_nothing(_: vk::CommandBuffer, _: *const c_void) {}

unsafe fn as_command(hook: *const ()) -> unsafe extern "system" fn() {
    mem::transmute(hook)
}

/// A command's name without `vk`, and without the suffix that tells its aliases apart.
unsafe fn stem<'a>(name: *const c_char) -> &'a str {
    let name = CStr::from_ptr(name).to_str().unwrap();
    name.trim_start_matches("vk").trim_end_matches("KHR").trim_end_matches("EXT")
}

/// Looks a command up under each alias, so that one hook can serve them all.
unsafe fn any_alias(
    name: *const c_char,
    look_up: impl Fn(*const c_char) -> vk::PFN_vkVoidFunction,
) -> vk::PFN_vkVoidFunction {
    ["", "KHR", "EXT"].iter().find_map(|suffix| {
        let alias = CString::new(format!("vk{}{suffix}", stem(name))).unwrap();
        look_up(alias.as_ptr())
    })
}

/// The loader's structure, in `chain`, that leads to the next layer.
unsafe fn link_info<T>(mut chain: *const c_void, kind: vk::StructureType) -> *mut T {
    loop {
        // The instance and device structures begin alike.
        let entry = chain.cast::<LayerDeviceCreateInfo>();
        if (*entry).s_type == kind && (*entry).function == LayerFunction::LAYER_LINK_INFO {
            return entry.cast_mut().cast();
        }
        chain = (*entry).next;
    }
}

unsafe extern "system" fn create_instance(
    info: *const vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Instance,
) -> vk::Result {
    let kind = vk::StructureType::LOADER_INSTANCE_CREATE_INFO;
    let link = &mut (*link_info::<LayerInstanceCreateInfo>((*info).next, kind)).payload;
    let next_address = (*link.layer_info).next_get_instance_proc_addr;
    link.layer_info = (*link.layer_info).next;

    let entry = vk::EntryCommands::load(|name| next_address(vk::Instance::null(), name));
    let result = (entry.create_instance)(info, allocator, created);
    if result == vk::Result::SUCCESS {
        let handle = *created;
        let look_up = |name| next_address(handle, name);
        let instance = Box::new(Instance {
            next: vk::InstanceCommands::load(|name| any_alias(name, look_up)),
            handle,
            next_address,
        });
        let key = dispatch_key(handle);
        INSTANCES.write().insert(key, Box::leak(instance));
    }
    result
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Device,
) -> vk::Result {
    let mut info = *info;
    let kind = vk::StructureType::LOADER_DEVICE_CREATE_INFO;
    let link = &mut (*link_info::<LayerDeviceCreateInfo>(info.next, kind)).payload;
    let next_address = (*link.layer_info).next_get_device_proc_addr;
    let next_instance_address = (*link.layer_info).next_get_instance_proc_addr;
    link.layer_info = (*link.layer_info).next;

    let asks_for_statistics = info.enabled_features.as_ref().is_some_and(|core| core.pipeline_statistics_query != 0);
    if asks_for_statistics && Quirk::RefusedStatistics.is_on() {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    let only_queue = vk::DeviceQueueCreateInfo { queue_count: 1, queue_priorities: &1.0, ..Default::default() };
    if Quirk::SeveralQueues.is_on() {
        info.queue_create_info_count = 1;
        info.queue_create_infos = ptr::from_ref(&only_queue);
    }
    compiler::set_features(info.next, vk::FALSE);
    let create = next_instance_address(instance_of(physical).handle, c"vkCreateDevice".as_ptr());
    let create: Option<vk::PFN_vkCreateDevice> = mem::transmute(create);
    let result = create.unwrap()(physical, &info, allocator, created);
    compiler::set_features(info.next, vk::TRUE);
    if result == vk::Result::SUCCESS {
        let handle = *created;
        let look_up = |name| next_address(handle, name);
        let next = vk::DeviceCommands::load(|name| any_alias(name, look_up));
        let device = Box::new(Device {
            handle,
            queues: Mutex::new(queues::Queues::new(handle, &next)),
            next,
            clock: clock::Clock::default(),
            counting_clock: Mutex::default(),
            queries: Mutex::default(),
            lost: AtomicBool::new(false),
            allocations: AtomicU32::new(0),
            next_address,
        });
        let key = dispatch_key(handle);
        DEVICES.write().insert(key, Box::leak(device));
    }
    result
}
