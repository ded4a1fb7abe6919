//! Where the loader enters the layer, and how it finds the hook for each command.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

use vulkanalia::prelude::v1_0::*;

use super::hook::{ALIAS_SUFFIXES, Hook};
use super::{
    actions, barriers, binding, command_buffers, descriptors, devices, dispatches, instances, lookup, names, passes,
    pipelines, queries, queues, ray_groups, resources, swapchains, targets, usage, waits,
};
use crate::arrays::text;
use crate::registry;
use crate::session::Session;

hooks! {
    #[Always vkGetInstanceProcAddr PFN_vkGetInstanceProcAddr]
    fn get_instance_proc_addr(handle: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
        let command = text(name);
        if matches!(&*command, "vkCreateInstance" | "vkCreateDevice" | "vkGetInstanceProcAddr" | "vkGetDeviceProcAddr")
        {
            return find_hook(&command).map(|hook| hook.function);
        }
        let instance = lookup::instance(handle)?;
        hooked(instance.session, &command, (instance.next_proc_addr)(handle, name))
    }

    #[Always vkGetDeviceProcAddr PFN_vkGetDeviceProcAddr]
    fn get_device_proc_addr(handle: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
        let (device, command) = (lookup::device(handle)?, text(name));
        let next = (device.next_proc_addr)(handle, name);
        if next.is_some() && registry::is_unknown_command(&command) {
            device.sees_all_work.store(false, Relaxed);
        }
        // Our hooks call these through the instance.
        if command.contains("DebugUtils") && (device.instance.next_proc_addr)(device.instance.handle, name).is_none() {
            return next;
        }
        hooked(device.session, &command, next)
    }
}

fn find_hook(command: &str) -> Option<Hook> {
    written_hook(command).copied().or_else(|| actions::hook(command))
}

/// The hook that one of the areas declares for the command.
fn written_hook(command: &str) -> Option<&'static Hook> {
    const AREAS: &[&[Hook]] = &[
        HOOKS,
        barriers::HOOKS,
        binding::HOOKS,
        command_buffers::HOOKS,
        descriptors::HOOKS,
        devices::HOOKS,
        dispatches::HOOKS,
        instances::HOOKS,
        names::HOOKS,
        passes::HOOKS,
        pipelines::HOOKS,
        queries::HOOKS,
        queues::HOOKS,
        ray_groups::HOOKS,
        resources::HOOKS,
        swapchains::HOOKS,
        targets::HOOKS,
        usage::HOOKS,
        waits::HOOKS,
    ];
    let named = |command: &str| AREAS.iter().copied().flatten().find(|hook| hook.command == command);
    named(command).or_else(|| named(ALIAS_SUFFIXES.iter().find_map(|suffix| command.strip_suffix(suffix))?))
}

/// Our hook in place of `next`, if there is one for this run. A command that the layers below lack stays missing.
fn hooked(session: &Session, command: &str, next: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    next.map(|next| find_hook(command).filter(|hook| hook.mode.applies_to(session)).map_or(next, |hook| hook.function))
}

/// The start of the loader's `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    s_type: i32,
    next: *const std::ffi::c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// The library's one export.
#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
extern "system" fn negotiate(negotiation: Option<&mut Negotiation>) -> vk::Result {
    let Some(negotiation) = negotiation.filter(|negotiation| negotiation.version >= 2) else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };
    negotiation.version = 2;
    negotiation.get_instance_proc_addr = Some(get_instance_proc_addr);
    negotiation.get_device_proc_addr = Some(get_device_proc_addr);
    vk::Result::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hooks::roles::role;
    use crate::registry::Action;

    #[test]
    fn every_command_that_may_take_time_has_either_a_role_or_a_hook_of_its_own() {
        let mut unclassified = Vec::new();
        for &action in Action::ALL {
            let names = std::iter::once(action.name()).chain(action.aliases().iter().copied());
            unclassified.extend(names.filter(|name| written_hook(name).is_some() == role(action).is_some()));
        }
        assert!(unclassified.is_empty(), "give each of these exactly one of the two: {unclassified:?}");
    }
}
