//! Devices, and the layer's place in their chain of layers.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::TickPeriod;
use shaderprof_capture::Origin;
use shaderprof_gpu::{self as gpu, CalibrationExtension, chain, features};
use vulkanalia::chain::input_chain;
use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::DispatchableHandle;
use vulkanalia::vk::layer::{LayerDeviceCreateInfo, LayerFunction};

use super::device_features::{Granted, create_with_features};
use super::hook::ALIAS_SUFFIXES;
use super::lookup::{self, DEVICES, HookedInstance, QUEUES};
use crate::arrays::{slice, text};
use crate::device::{Device, queue_families};
use crate::probing::Probing;
use crate::process::{Process, guard};
use crate::recording::ProfiledDevice;
use crate::registry::{self, Action};
use crate::session::{Event, Session};
use crate::stack::on_own_stack;
use crate::swapping::FragmentLogs;

const VULKAN_1_1: u32 = vk::make_version(1, 1, 0);
pub const FAILED: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;

hooks! {
    #[Always vkCreateDevice PFN_vkCreateDevice]
    fn create_device(
        physical: vk::PhysicalDevice,
        info: *const vk::DeviceCreateInfo,
        allocator: *const vk::AllocationCallbacks,
        handle: *mut vk::Device,
    ) -> vk::Result {
        let Some(instance) = lookup::instance(physical) else { return FAILED };
        let link = loader_info::<LayerDeviceCreateInfo>((*info).next, LayerFunction::LAYER_LINK_INFO);
        let Some((link, next)) = link.and_then(|link| Some((link, *(*link).payload.layer_info.as_ref()?))) else {
            return FAILED;
        };
        (*link).payload.layer_info = next.next;
        let Some(create) = (next.next_get_instance_proc_addr)(instance.handle, c"vkCreateDevice".as_ptr()) else {
            return FAILED;
        };
        let create = std::mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateDevice>(create);

        let mut extensions = slice((*info).enabled_extension_names, (*info).enabled_extension_count).to_vec();
        let is_enabled = |name: &CStr| extensions.iter().any(|&own| CStr::from_ptr(own) == name);
        let choose = || CalibrationExtension::of((&instance.next, instance.handle), physical, is_enabled);
        let wants_calibration = instance.can_calibrate && instance.session.settings.tracing.is_some();
        let calibration = wants_calibration.then(|| guard(|| on_own_stack(choose))).flatten().flatten();
        if let Some(extension) = calibration.filter(|extension| !is_enabled(extension.name)) {
            extensions.push(extension.name.as_ptr());
        }
        let extended = vk::DeviceCreateInfo {
            enabled_extension_names: extensions.as_ptr(),
            enabled_extension_count: extensions.len() as u32,
            ..*info
        };
        let attempt = |info: &vk::DeviceCreateInfo| {
            let result = create(physical, info, allocator, handle);
            // Each layer below has moved the link on, and another attempt must start with the first of them again.
            (*link).payload.layer_info = next.next;
            result
        };
        let granted = match create_with_features(&instance, physical, &extended, attempt) {
            Ok(granted) => granted,
            Err(error) => return error,
        };
        let calibrate = calibration.map(|extension| extension.command);
        let next_proc_addr = next.next_get_device_proc_addr;
        let track = || track_device(instance, physical, *handle, &*info, next_proc_addr, calibrate, granted);
        let Some(device) = guard(|| on_own_stack(track)).and_then(|()| lookup::device(*handle)) else { return FAILED };
        device.objects.allocators.note_device(allocator.as_ref());
        vk::Result::SUCCESS
    }

    #[Always vkDestroyDevice PFN_vkDestroyDevice]
    fn destroy_device(handle: vk::Device, allocator: *const vk::AllocationCallbacks) {
        let Some(device) = lookup::device(handle) else { return };
        if let Some(instance) = lookup::instance(device.instance.handle) {
            guard(|| forget_device(instance.process, &device));
        }
        device.gpu.destroy(allocator);
    }
}

/// Notes in the trace what the program uses that is newer than our registry. Returns whether there is any.
pub fn note_unknown(session: &Session, api_version: u32, extensions: &[String]) -> bool {
    let (unknown, [major, minor, patch]) = (registry::unknown_parts(api_version, extensions), registry::VERSION);
    for name in &unknown {
        session.trace(|| {
            Event::Note(format!(
                "The program uses {name}, which is not in the Vulkan {major}.{minor}.{patch} that shaderprof knows. \
                 Any work that its commands do is neither timed nor counted. A newer shaderprof may know it."
            ))
        });
    }
    !unknown.is_empty()
}

/// The loader's structure for `function`. Those of instances and devices start alike.
pub unsafe fn loader_info<T: vk::InputChainStruct>(next: *const c_void, function: LayerFunction) -> Option<*mut T> {
    // SAFETY: the hooks' contract holds, and the loader's interface.
    unsafe {
        let nodes = input_chain(next).map(|node| std::ptr::from_ref(node.as_base_ref()));
        let mut infos =
            nodes.filter(|&node| (*node).s_type == T::TYPE).map(|node| node.cast::<LayerDeviceCreateInfo>());
        infos.find(|&info| (*info).function == function).map(|info| info.cast_mut().cast())
    }
}

unsafe fn load_commands(handle: vk::Device, next_proc_addr: vk::PFN_vkGetDeviceProcAddr) -> vk::DeviceCommands {
    let load = |name: *const c_char| {
        // SAFETY: the names are valid strings, and the handles are live.
        unsafe {
            let command = text(name);
            // An alias exists only if its extension is enabled, while a core name can exist in a
            // version that the program did not ask for.
            let alias = |suffix| next_proc_addr(handle, CString::new(format!("{command}{suffix}")).ok()?.as_ptr());
            let is_core = !command.ends_with(|last: char| last.is_ascii_uppercase());
            let aliased = if is_core { ALIAS_SUFFIXES.iter().find_map(alias) } else { None };
            let from_ext =
                || next_proc_addr(handle, CString::new(command.strip_suffix("KHR")?.to_owned() + "EXT").ok()?.as_ptr());
            aliased.or_else(|| next_proc_addr(handle, name)).or_else(from_ext)
        }
    };
    // SAFETY: the loader returns each command or nothing.
    unsafe { vk::DeviceCommands::load(load) }
}

/// The next layer's function for each [`Action`]. An alias comes first, for the reason given in [`load_commands`].
unsafe fn load_actions(handle: vk::Device, next_proc_addr: vk::PFN_vkGetDeviceProcAddr) -> Vec<vk::PFN_vkVoidFunction> {
    // SAFETY: the name is a valid string, and the device is live.
    let load = |name: &str| unsafe { next_proc_addr(handle, CString::new(name).ok()?.as_ptr()) };
    Action::ALL.iter().map(|action| action.aliases().iter().copied().chain([action.name()]).find_map(load)).collect()
}

unsafe fn track_device(
    instance: HookedInstance,
    physical: vk::PhysicalDevice,
    handle: vk::Device,
    info: &vk::DeviceCreateInfo,
    next_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    calibrate: Option<&CStr>,
    Granted { has_statistics, abilities }: Granted,
) {
    let session = instance.session;
    let queries = (&instance.next, instance.handle);
    // SAFETY: the hooks' contract holds, and the device was just created from `info`.
    let (key, device, probing, logs) = unsafe {
        let properties = queries.get_physical_device_properties(physical);
        let subgroup_size = (instance.api_version.min(properties.api_version) >= VULKAN_1_1).then(|| {
            let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
            queries.get_physical_device_properties2(
                physical,
                &mut vk::PhysicalDeviceProperties2::builder().push_next(&mut subgroups),
            );
            subgroups.subgroup_size
        });
        let origin = Origin {
            device: properties.device_name.to_string_lossy().into_owned(),
            extensions: slice(info.enabled_extension_names, info.enabled_extension_count)
                .iter()
                .map(|&name| text(name))
                .collect(),
            features: features::enabled(info.enabled_features, info.next).into_iter().collect(),
            subgroup_size,
            gpu_ns: None,
            driver_traits: Some(gpu::driver_traits(&properties)),
            application: instance.application.clone(),
        };
        let commands = load_commands(handle, next_proc_addr);
        let calibrate = calibrate.and_then(|command| next_proc_addr(handle, command.as_ptr()));
        let callback = loader_info::<LayerDeviceCreateInfo>(info.next, LayerFunction::LOADER_DATA_CALLBACK);
        let takes_markers = instance.api_version.min(properties.api_version) >= vk::make_version(1, 3, 0)
            || origin.extensions.iter().any(|name| name == "VK_KHR_shader_non_semantic_info");
        let has_unknown = note_unknown(session, instance.api_version.min(properties.api_version), &origin.extensions);
        let device = Device {
            id: session.new_id(),
            number: session.devices.fetch_add(1, Relaxed),
            session,
            physical,
            gpu: gpu::Device::new(handle, commands, queries.get_physical_device_memory_properties(physical)),
            next_actions: load_actions(handle, next_proc_addr),
            next_proc_addr,
            set_loader_data: callback.map(|callback| (*callback).payload.set_device_loader_data),
            origin,
            families: queries.get_physical_device_queue_family_properties(physical),
            timestamp_period: TickPeriod(properties.limits.timestamp_period.into()),
            calibrate: calibrate.map(|command| {
                std::mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkGetCalibratedTimestampsKHR>(command)
            }),
            is_group: chain::find::<vk::DeviceGroupDeviceCreateInfo>(info.next)
                .is_some_and(|group| group.physical_device_count > 1),
            sees_all_work: (!has_unknown).into(),
            is_being_destroyed: false.into(),
            defers_timestamps: false.into(),
            takes_markers,
            has_statistics,
            objects: Default::default(),
            pins: Default::default(),
            instance: instance.base.clone(),
        };
        let probing = abilities.clone().and_then(|abilities| Probing::new(&device, info, abilities));
        let logs = abilities.map(|abilities| FragmentLogs::new(&abilities, queue_families(info)));
        (handle.dispatch_key(), device, probing, logs)
    };
    session.trace(|| Event::Device(device.id, Box::new(device.origin.clone())));
    DEVICES.insert(key, instance.process.add_device(Arc::new(device), probing, logs));
}

/// Writes what is left of the device's work, and destroys our objects on it.
pub unsafe fn forget_device(process: &Process, device: &ProfiledDevice) {
    let buffers = device.objects.command_pools.collect(|pool| pool.buffers.clone());
    lookup::remove_command_buffers(buffers.into_iter().flatten());
    for queue in device.queues() {
        QUEUES.remove(queue.handle);
    }
    process.remove_device(device);
    // SAFETY: the device has not been destroyed yet.
    DEVICES.remove(unsafe { device.gpu.handle.dispatch_key() });
}
