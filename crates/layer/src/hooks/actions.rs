//! Hooks for the commands that have a [`Role`], made from the registry's signatures.

use std::ffi::c_void;

use shaderprof_trace::WorkKind;
use vulkanalia::vk;

use super::hook::{Hook, Mode};
use super::lookup::{Below, around, working};
use super::roles::{Role, role};
use crate::device::Device;
use crate::recording::{Recorder, Work};
use crate::registry::{Action, with_actions};

type Pointer = *const c_void;
type Function = unsafe extern "system" fn();

macro_rules! forwarders {
    ($($name:ident $aliases:tt ($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, reason = "these are the registry's own names")]
        #[allow(clippy::unused_unit, reason = "one form serves commands with and without a result")]
        fn forwarder(action: Action) -> Function {
            match action {$(
                Action::$name => {
                    type Command = unsafe extern "system" fn(vk::CommandBuffer, $($type),*) -> $result;
                    unsafe extern "system" fn $name(handle: vk::CommandBuffer, $($parameter: $type),*) -> $result {
                        // SAFETY: the hooks' contract holds, and the next layer's command has the registry's signature too.
                        unsafe {
                            forward(handle, Action::$name, &|next| {
                                std::mem::transmute::<Function, Command>(next)(handle, $($parameter),*)
                            })
                        }
                    }
                    // SAFETY: the loader gives a command its own type back before it calls it.
                    unsafe { std::mem::transmute::<Command, Function>($name) }
                }
            )*}
        }
    };
}

with_actions!(forwarders);

/// The hook for a command that may take time, and has none of its own.
pub fn hook(command: &str) -> Option<Hook> {
    let action = Action::named(command)?;
    let mode = if matches!(role(action), Some(Role::Draw | Role::MeshDraw)) { Mode::Tracing } else { Mode::Always };
    Some(Hook { command: action.name(), mode, function: forwarder(action) })
}

unsafe fn forward<R: Default>(handle: vk::CommandBuffer, action: Action, call: &dyn Fn(Function) -> R) -> R {
    let call_on = |device: &Device| device.next_action(action).map(call).unwrap_or_default();
    let call = |below: Below| call_on(below.device);
    let command = |kind| Work::Command { kind, name: action.name() };
    // SAFETY: the hooks' contract holds.
    unsafe {
        match role(action).unwrap_or(Role::Untimed) {
            role @ (Role::Draw | Role::MeshDraw) => {
                let work = || Work::Draw { has_vertices: role == Role::Draw };
                let start = |recorder: &mut Recorder| {
                    recorder.rehearse_draw(&|device| drop(call_on(device)));
                    recorder.start_work(work)
                };
                around(handle, start, call, |recorder, _| recorder.finish_work(work))
            }
            Role::Copy => working(handle, || command(WorkKind::Copy), call),
            Role::Build => working(handle, || command(WorkKind::Build), call),
            Role::Untimed => {
                around(handle, |recorder| recorder.untimed_work(action.untimed_reason()), call, |_, ()| ())
            }
            Role::Interruption => around(handle, Recorder::interrupt, call, |_, ()| ()),
        }
    }
}
