//! The functions that the loader and the program call, by area of the API.
//!
//! Every hook has one shape: look up our state, update it under `guard`, call down. Each relies on
//! its caller keeping Vulkan's rules: pointers are valid, and a command buffer or queue is used by
//! one thread at a time. `SAFETY: valid usage` refers to this.

/// Declares hooks and lists them in `HOOKS`. A hook's body is one unsafe block, and the compiler
/// checks its signature against the command's type in the bindings.
macro_rules! hooks {
    ($(
        #[$mode:ident $command:ident $pfn:ident]
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block
    )*) => {
        $(unsafe extern "system" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: valid usage.
            unsafe { $body }
        })*

        pub const HOOKS: &[$crate::hooks::Hook] = {
            // An area declares the type of a command that the bindings lack.
            use vulkanalia::vk::*;
            &[$($crate::hooks::Hook {
                command: stringify!($command),
                mode: $crate::hooks::Mode::$mode,
                // SAFETY: the loader gives a command its own type back before it calls it.
                function: unsafe { std::mem::transmute::<$pfn, unsafe extern "system" fn()>($name) },
            }),*]
        };
    };
}

mod actions;
mod barriers;
mod binding;
mod command_buffers;
mod descriptors;
mod devices;
mod dispatches;
mod instances;
mod lookup;
mod names;
mod passes;
mod pipeline_info;
mod pipelines;
mod queues;
mod ray_groups;
mod resources;
mod roles;
mod substitutes;
mod twins;
mod usage;

use std::ffi::{CStr, c_char};

use vulkanalia::prelude::v1_0::*;

use crate::session::Session;

type Allocator = *const vk::AllocationCallbacks;

/// When a hook is installed.
#[derive(Clone, Copy)]
enum Mode {
    Always,
    Tracing,
    Capturing,
    Probing,
}

#[derive(Clone, Copy)]
struct Hook {
    command: &'static str,
    mode: Mode,
    function: unsafe extern "system" fn(),
}

/// A promoted command keeps its signature, so one hook serves all its names.
const ALIAS_SUFFIXES: [&str; 3] = ["KHR", "EXT", "AMD"];

fn find_hook(command: &str) -> Option<Hook> {
    written_hook(command).copied().or_else(|| actions::hook(command))
}

/// The hook that one of the areas declares for the command.
fn written_hook(command: &str) -> Option<&'static Hook> {
    const AREAS: [&[Hook]; 14] = [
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
        queues::HOOKS,
        ray_groups::HOOKS,
        resources::HOOKS,
        usage::HOOKS,
    ];
    let named = |command: &str| AREAS.into_iter().flatten().find(|hook| hook.command == command);
    named(command).or_else(|| named(ALIAS_SUFFIXES.iter().find_map(|suffix| command.strip_suffix(suffix))?))
}

/// Our hook in place of `next`, if there is one for this run. A command that the layers below lack stays missing.
fn hooked(session: &Session, command: &str, next: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    let is_needed = |hook: &Hook| match hook.mode {
        Mode::Always => true,
        Mode::Tracing => session.settings.tracing.is_some(),
        Mode::Capturing => session.capturer.is_some(),
        Mode::Probing => session.probing().is_some(),
    };
    next.map(|next| find_hook(command).filter(is_needed).map_or(next, |hook| hook.function))
}

/// A Vulkan array. Its pointer may be anything if it is empty, and null if it is optional.
pub unsafe fn slice<'a, T>(pointer: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: valid usage.
        Ok(count @ 1..) if !pointer.is_null() => unsafe { std::slice::from_raw_parts(pointer, count) },
        _ => &[],
    }
}

/// A name or label, which may be null. It is cut at a length that no real one reaches.
unsafe fn text(pointer: *const c_char) -> String {
    const MAX_BYTES: usize = 4096;
    // SAFETY: valid usage.
    let bytes = if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() };
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]).into_owned()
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
    negotiation.get_instance_proc_addr = Some(instances::GET_INSTANCE_PROC_ADDR);
    negotiation.get_device_proc_addr = Some(devices::GET_DEVICE_PROC_ADDR);
    vk::Result::SUCCESS
}
