//! Instances, and the layer's place in their chain of layers.

use std::ffi::CStr;
use std::sync::Arc;

use shaderprof_launch::Settings;
use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::DispatchableHandle;
use vulkanalia::vk::layer::{LayerFunction, LayerInstanceCreateInfo};

use super::devices::{FAILED, forget_device, loader_info, note_unknown};
use super::lookup::{self, DEVICES, HookedInstance, INSTANCES};
use crate::arrays::{slice, text};
use crate::device::Instance;
use crate::process::{Process, guard};
use crate::stack::on_own_stack;

const VULKAN_1_1: u32 = vk::make_version(1, 1, 0);
const VULKAN_1_2: u32 = vk::make_version(1, 2, 0);
/// Calibration depends on this extension, which is part of Vulkan 1.1.
const PROPERTIES_2: &CStr = c"VK_KHR_get_physical_device_properties2";

hooks! {
    #[Always vkCreateInstance PFN_vkCreateInstance]
    fn create_instance(
        info: *const vk::InstanceCreateInfo,
        allocator: *const vk::AllocationCallbacks,
        handle: *mut vk::Instance,
    ) -> vk::Result {
        let link = loader_info::<LayerInstanceCreateInfo>((*info).next, LayerFunction::LAYER_LINK_INFO);
        let Some((link, next)) = link.and_then(|link| Some((link, *(*link).payload.layer_info.as_ref()?))) else {
            return FAILED;
        };
        let next_proc_addr = next.next_get_instance_proc_addr;
        let Some(create) = next_proc_addr(vk::Instance::null(), c"vkCreateInstance".as_ptr()) else { return FAILED };
        let create = std::mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateInstance>(create);
        let application = (*info).application_info.as_ref().copied().unwrap_or_default();
        let api_version = application.api_version;
        let create = |info: &vk::InstanceCreateInfo| {
            // The link is the loader's, and each layer moves it on.
            (*link).payload.layer_info = next.next;
            create(info, allocator, handle)
        };
        let own = slice((*info).enabled_extension_names, (*info).enabled_extension_count);
        // Probes need subgroups and device addresses, which some drivers have only as part of 1.2.
        // There is no session yet to ask.
        let rewrites_shaders = || Settings::from_environment().is_ok_and(|settings| settings.rewrites_shaders());
        let is_raised = api_version < VULKAN_1_2 && guard(|| on_own_stack(rewrites_shaders)) == Some(true) && {
            let application = vk::ApplicationInfo { api_version: VULKAN_1_2, ..application };
            create(&vk::InstanceCreateInfo { application_info: &application, ..*info }) == vk::Result::SUCCESS
        };
        let (result, can_calibrate) = if is_raised {
            (vk::Result::SUCCESS, true)
        } else if api_version >= VULKAN_1_1 || own.iter().any(|&name| CStr::from_ptr(name) == PROPERTIES_2) {
            (create(&*info), true)
        } else {
            let names = [own, &[PROPERTIES_2.as_ptr()]].concat();
            let (enabled_extension_names, enabled_extension_count) = (names.as_ptr(), names.len() as u32);
            match create(&vk::InstanceCreateInfo { enabled_extension_names, enabled_extension_count, ..*info }) {
                vk::Result::ERROR_EXTENSION_NOT_PRESENT => (create(&*info), false),
                result => (result, true),
            }
        };
        if result != vk::Result::SUCCESS {
            guard(|| on_own_stack(|| Process::report_failed_instance(result)));
            return result;
        }
        let handle = *handle;
        let track = || {
            let next = vk::InstanceCommands::load(|name| next_proc_addr(handle, name));
            let usable_version = if is_raised { VULKAN_1_2 } else { api_version };
            let process = Process::add_instance();
            let session = process.session;
            // The version is only the highest that the program could use. Each device settles it.
            note_unknown(session, 0, &own.iter().map(|&name| text(name)).collect::<Vec<_>>());
            let names = [application.engine_name, application.application_name].into_iter();
            let application = names.filter(|name| !name.is_null()).map(|name| text(name)).collect();
            let instance =
                Instance { session, handle, next, next_proc_addr, api_version, usable_version, can_calibrate, application };
            INSTANCES.insert(handle.dispatch_key(), HookedInstance { base: Arc::new(instance), process });
        };
        guard(|| on_own_stack(track)).map_or(FAILED, |()| result)
    }

    #[Always vkDestroyInstance PFN_vkDestroyInstance]
    fn destroy_instance(handle: vk::Instance, allocator: *const vk::AllocationCallbacks) {
        let Some(instance) = lookup::instance(handle) else { return };
        INSTANCES.remove(handle.dispatch_key());
        // A device that the program leaked is of no use once its driver is gone.
        let mut leaked = DEVICES.collect(Arc::clone);
        leaked.retain(|device| Arc::ptr_eq(&device.instance, &instance.base));
        for device in &leaked {
            guard(|| forget_device(instance.process, device));
        }
        guard(|| instance.process.remove_instance());
        (instance.next.destroy_instance)(handle, allocator);
    }
}
