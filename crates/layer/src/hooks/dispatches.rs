//! Dispatches, ray launches and generated commands.

use std::ffi::c_void;

use shaderprof_capture::Grid;
use shaderprof_trace::WorkKind;
use vulkanalia::prelude::v1_0::*;

use super::lookup::{Below, around, noting, working};
use crate::recording::{Arguments, Recorder, Work};
use crate::registry::Action;

const INDIRECT: Grid = Grid { groups: [0; 3], base: [0; 3], indirect: true };

type Region = *const vk::StridedDeviceAddressRegionKHR;

/// The start of `VkDispatchIndirect2InfoKHR`, which the bindings lack.
#[repr(C)]
struct DispatchByAddress {
    s_type: vk::StructureType,
    next: *const c_void,
    address: vk::DeviceAddress,
}

#[allow(non_camel_case_types, reason = "it is named as the bindings would name it")]
type PFN_vkCmdDispatchIndirect2KHR = unsafe extern "system" fn(vk::CommandBuffer, *const DispatchByAddress);

#[inline(always)]
unsafe fn dispatch(buffer: vk::CommandBuffer, grid: Grid, arguments: Arguments, call: impl FnOnce(Below)) {
    let work = |id| move || Work::Dispatch { id, grid, arguments };
    let start = |recorder: &mut Recorder| {
        let id = recorder.next_dispatch_id();
        recorder.start_work(work(id));
        id
    };
    // SAFETY: the hooks' contract holds.
    unsafe { around(buffer, start, call, |recorder, id| recorder.finish_work(work(id))) }
}

unsafe fn rays(buffer: vk::CommandBuffer, size: [u32; 3], call: impl FnOnce(&vk::DeviceCommands)) {
    // SAFETY: the hooks' contract holds.
    unsafe { working(buffer, || Work::Rays { size }, |below| call(below.next())) }
}

const GENERATED_EXT: &str =
    "vkCmdExecuteGeneratedCommandsEXT runs device-generated commands, whose shaders the layer cannot see";
const GENERATED_NV: &str =
    "vkCmdExecuteGeneratedCommandsNV runs device-generated commands, whose shaders the layer cannot see";

fn generated(recorder: &mut Recorder, reason: &'static str) {
    recorder.stop_substituting();
    recorder.untimed_work(reason);
}

hooks! {
    #[Always vkCmdExecuteGeneratedCommandsEXT PFN_vkCmdExecuteGeneratedCommandsEXT]
    fn cmd_execute_generated(buffer: vk::CommandBuffer, prepared: u32, info: *const vk::GeneratedCommandsInfoEXT) {
        noting(
            buffer,
            |recorder| generated(recorder, GENERATED_EXT),
            |next| {
                (next.cmd_execute_generated_commands_ext)(buffer, prepared, info);
            },
        );
    }

    #[Always vkCmdExecuteGeneratedCommandsNV PFN_vkCmdExecuteGeneratedCommandsNV]
    fn cmd_execute_generated_nv(buffer: vk::CommandBuffer, prepared: u32, info: *const vk::GeneratedCommandsInfoNV) {
        noting(
            buffer,
            |recorder| generated(recorder, GENERATED_NV),
            |next| {
                (next.cmd_execute_generated_commands_nv)(buffer, prepared, info);
            },
        );
    }

    #[Tracing vkCmdPreprocessGeneratedCommandsEXT PFN_vkCmdPreprocessGeneratedCommandsEXT]
    fn cmd_preprocess(buffer: vk::CommandBuffer, info: *const vk::GeneratedCommandsInfoEXT, state: vk::CommandBuffer) {
        noting(state, Recorder::stop_substituting, |_| ());
        working(
            buffer,
            || Work::Command { kind: WorkKind::Build, name: "vkCmdPreprocessGeneratedCommandsEXT" },
            |below| (below.next().cmd_preprocess_generated_commands_ext)(buffer, info, state),
        );
    }

    #[Always vkCmdDispatch PFN_vkCmdDispatch]
    fn cmd_dispatch(buffer: vk::CommandBuffer, x: u32, y: u32, z: u32) {
        let grid = Grid { groups: [x, y, z], ..Grid::default() };
        dispatch(buffer, grid, Arguments::Direct, |below| (below.next().cmd_dispatch)(buffer, x, y, z));
    }

    #[Always vkCmdDispatchBase PFN_vkCmdDispatchBase]
    fn cmd_dispatch_base(buffer: vk::CommandBuffer, base_x: u32, base_y: u32, base_z: u32, x: u32, y: u32, z: u32) {
        let grid = Grid { groups: [x, y, z], base: [base_x, base_y, base_z], indirect: false };
        dispatch(buffer, grid, Arguments::Direct, |below| {
            (below.next().cmd_dispatch_base)(buffer, base_x, base_y, base_z, x, y, z)
        });
    }

    #[Always vkCmdDispatchIndirect PFN_vkCmdDispatchIndirect]
    fn cmd_dispatch_indirect(buffer: vk::CommandBuffer, arguments: vk::Buffer, offset: u64) {
        dispatch(buffer, INDIRECT, Arguments::InBuffer(arguments, offset), |below| {
            (below.next().cmd_dispatch_indirect)(buffer, arguments, offset)
        });
    }

    #[Always vkCmdDispatchIndirect2KHR PFN_vkCmdDispatchIndirect2KHR]
    fn cmd_dispatch_by_address(buffer: vk::CommandBuffer, info: *const DispatchByAddress) {
        dispatch(buffer, INDIRECT, Arguments::AtAddress((*info).address), |below| {
            if let Some(next) = below.device.next_action(Action::vkCmdDispatchIndirect2KHR) {
                std::mem::transmute::<unsafe extern "system" fn(), PFN_vkCmdDispatchIndirect2KHR>(next)(buffer, info);
            }
        });
    }

    #[Always vkCmdTraceRaysKHR PFN_vkCmdTraceRaysKHR]
    fn cmd_trace_rays(
        buffer: vk::CommandBuffer,
        raygen: Region,
        miss: Region,
        hit: Region,
        callable: Region,
        x: u32,
        y: u32,
        z: u32,
    ) {
        rays(buffer, [x, y, z], |next| (next.cmd_trace_rays_khr)(buffer, raygen, miss, hit, callable, x, y, z));
    }

    #[Always vkCmdTraceRaysIndirectKHR PFN_vkCmdTraceRaysIndirectKHR]
    fn cmd_trace_rays_indirect(
        buffer: vk::CommandBuffer,
        raygen: Region,
        miss: Region,
        hit: Region,
        callable: Region,
        address: u64,
    ) {
        rays(buffer, [0; 3], |next| (next.cmd_trace_rays_indirect_khr)(buffer, raygen, miss, hit, callable, address));
    }

    #[Always vkCmdTraceRaysIndirect2KHR PFN_vkCmdTraceRaysIndirect2KHR]
    fn cmd_trace_rays_indirect2(buffer: vk::CommandBuffer, address: u64) {
        rays(buffer, [0; 3], |next| (next.cmd_trace_rays_indirect2_khr)(buffer, address));
    }

    #[Always vkCmdTraceRaysNV PFN_vkCmdTraceRaysNV]
    fn cmd_trace_rays_nv(
        buffer: vk::CommandBuffer,
        raygen: vk::Buffer,
        raygen_offset: u64,
        miss: vk::Buffer,
        miss_offset: u64,
        miss_stride: u64,
        hit: vk::Buffer,
        hit_offset: u64,
        hit_stride: u64,
        callable: vk::Buffer,
        callable_offset: u64,
        callable_stride: u64,
        x: u32,
        y: u32,
        z: u32,
    ) {
        rays(buffer, [x, y, z], |next| {
            (next.cmd_trace_rays_nv)(
                buffer, raygen, raygen_offset, miss, miss_offset, miss_stride, hit, hit_offset, hit_stride,
                callable, callable_offset, callable_stride, x, y, z,
            )
        });
    }
}
