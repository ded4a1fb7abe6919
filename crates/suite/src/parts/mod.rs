//! Parts that the programs of several test binaries are made from.

mod canvas;
mod churning;
mod driver_log;
mod game;
mod linking;
mod scene;
mod tracer;

use std::ffi::CStr;
use std::ptr;

pub use canvas::{AREA, CORNER, Canvas, Shape, rendering_setup, vertex_shader};
pub use churning::{churn, churning_shader, dispatch_in_turn};
pub use driver_log::{DriverLog, SeenModule};
pub use game::{Game, draw_pose, posed_fragment, posed_vertex};
pub use linking::{
    RECENT_VALIDATION, library, library_setup, set_drawing_state, shader_object, shader_object_case, shader_object_info,
};
pub use scene::{Primitive, ray_case, ray_setup, scene_set, upload};
pub use tracer::{RAY_TRACING, Tracer, ray_pipeline};
use vk::{ExtDebugUtilsExtensionInstanceCommands, ExtDescriptorBufferExtensionDeviceCommands};

use crate::prelude::*;

/// A new secondary command buffer, for use outside passes, that may be used more than once at a time.
pub fn record_secondary(gpu: &Gpu, commands: impl FnOnce(vk::CommandBuffer)) -> vk::CommandBuffer {
    let inheritance = vk::CommandBufferInheritanceInfo::default();
    record_secondary_as(gpu, vk::CommandBufferUsageFlags::SIMULTANEOUS_USE, &inheritance, commands)
}

pub fn record_secondary_as(
    gpu: &Gpu,
    usage: vk::CommandBufferUsageFlags,
    inheritance: &vk::CommandBufferInheritanceInfo,
    commands: impl FnOnce(vk::CommandBuffer),
) -> vk::CommandBuffer {
    let begin = vk::CommandBufferBeginInfo::builder().flags(usage).inheritance_info(inheritance);
    let cmd = gpu.command_buffer(gpu.pool, vk::CommandBufferLevel::SECONDARY);
    gpu.record_into(cmd, &begin, commands)
}

/// A copy of `value` in a page of its own, which faults when it is written to.
pub fn read_only<T>(value: T) -> *const T {
    let (size, private) = (size_of::<T>(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the new mapping has room for a `T`, is aligned for one, and is never unmapped.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), size, libc::PROT_WRITE, private, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<T>().write(value);
        assert_eq!(libc::mprotect(page, size, libc::PROT_READ), 0);
        page.cast()
    }
}

pub fn set_name<T: Handle<Repr = u64>>(gpu: &Gpu, object: T, name: Option<&CStr>) {
    let mut info = vk::DebugUtilsObjectNameInfoEXT::builder().object_type(T::TYPE).object_handle(object.as_raw());
    info.object_name = name.map_or(ptr::null(), CStr::as_ptr);
    let result = validated!(gpu.instance.set_debug_utils_object_name_ext(gpu.device.handle(), &info));
    // Mesa 22 takes a null name for a failed allocation.
    assert!(result.is_ok() || name.is_none());
}

/// What a descriptor buffer holds for a storage buffer.
pub fn storage_descriptor(gpu: &Gpu, address: u64, size: u64) -> Vec<u8> {
    let mut sizes = vk::PhysicalDeviceDescriptorBufferPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceProperties2::builder().push_next(&mut sizes);
    validated!(gpu.instance.get_physical_device_properties2(gpu.physical, &mut properties));
    let place = vk::DescriptorAddressInfoEXT::builder().address(address).range(size).build();
    let info = vk::DescriptorGetInfoEXT::builder()
        .type_(vk::DescriptorType::STORAGE_BUFFER)
        .data(vk::DescriptorDataEXT { storage_buffer: &raw const place });
    let mut descriptor = vec![0; sizes.storage_buffer_descriptor_size];
    validated!(gpu.get_descriptor_ext(&info, &mut descriptor));
    descriptor
}
