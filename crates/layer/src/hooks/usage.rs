//! Capturing needs to copy resources, so it adds `TRANSFER_SRC` to those that a shader can reach,
//! and to every other structure that must then agree with them. Recording changes nothing.

use std::any::Any;
use std::ffi::c_void;

use shaderprof_gpu::chain::{Replaced, find};
use vulkanalia::prelude::v1_0::*;
use vulkanalia::vk::{BufferUsageFlags2 as BufferUsage, ImageUsageFlags as ImageUsage, InputChainStruct};

use super::lookup;
use crate::device::Device;

pub const FOR_DESCRIPTORS: BufferUsage = BufferUsage::UNIFORM_BUFFER
    .union(BufferUsage::STORAGE_BUFFER)
    .union(BufferUsage::UNIFORM_TEXEL_BUFFER)
    .union(BufferUsage::STORAGE_TEXEL_BUFFER);

/// A create info as we pass it down.
pub struct Patched<T> {
    pub info: T,
    pub is_copyable: bool,
    chain: Option<Box<dyn Any>>,
}

impl<T: Copy> Patched<T> {
    fn new(info: &T) -> Self {
        Self { info: *info, is_copyable: false, chain: None }
    }

    /// Edits a structure in a copy of the chain. Returns the new chain; `None` if it cannot be copied.
    unsafe fn replace<S: InputChainStruct + Copy + 'static>(
        &mut self,
        next: *const c_void,
        edit: impl FnOnce(&mut S),
    ) -> Option<*const c_void> {
        // SAFETY: the hooks' contract holds.
        let chain = Box::new(unsafe { Replaced::new(next, edit) }?);
        let head = chain.head();
        self.chain = Some(chain);
        Some(head)
    }
}

hooks! {
    #[Capturing vkGetDeviceBufferMemoryRequirements PFN_vkGetDeviceBufferMemoryRequirements]
    fn get_buffer_requirements(
        handle: vk::Device,
        query: *const vk::DeviceBufferMemoryRequirements,
        requirements: *mut vk::MemoryRequirements2,
    ) {
        let Some(device) = lookup::device(handle) else { return };
        let patched = buffer(&device, &*(*query).create_info);
        let query = vk::DeviceBufferMemoryRequirements { create_info: &patched.info, ..*query };
        (device.next().get_device_buffer_memory_requirements)(handle, &query, requirements);
    }

    #[Capturing vkGetDeviceImageMemoryRequirements PFN_vkGetDeviceImageMemoryRequirements]
    fn get_image_requirements(
        handle: vk::Device,
        query: *const vk::DeviceImageMemoryRequirements,
        requirements: *mut vk::MemoryRequirements2,
    ) {
        let Some(device) = lookup::device(handle) else { return };
        let patched = image(&device, &*(*query).create_info);
        let query = vk::DeviceImageMemoryRequirements { create_info: &patched.info, ..*query };
        (device.next().get_device_image_memory_requirements)(handle, &query, requirements);
    }
}

pub unsafe fn buffer_usage(info: &vk::BufferCreateInfo) -> BufferUsage {
    // SAFETY: the hooks' contract holds.
    let chained = unsafe { find::<vk::BufferUsageFlags2CreateInfo>(info.next) };
    chained.map_or(BufferUsage::from_bits_truncate(info.usage.bits().into()), |chained| chained.usage)
}

pub unsafe fn buffer(device: &Device, info: &vk::BufferCreateInfo) -> Patched<vk::BufferCreateInfo> {
    const REACHABLE: BufferUsage =
        FOR_DESCRIPTORS.union(BufferUsage::INDIRECT_BUFFER).union(BufferUsage::SHADER_DEVICE_ADDRESS);
    let mut patched = Patched::new(info);
    // SAFETY: the hooks' contract holds.
    unsafe {
        if device.session.captures() && buffer_usage(info).intersects(REACHABLE) {
            let edit = |chained: &mut vk::BufferUsageFlags2CreateInfo| chained.usage |= BufferUsage::TRANSFER_SRC;
            match patched.replace(info.next, edit) {
                Some(next) => patched.info.next = next,
                None => patched.info.usage |= vk::BufferUsageFlags::TRANSFER_SRC,
            }
        }
        patched.is_copyable = buffer_usage(&patched.info).contains(BufferUsage::TRANSFER_SRC);
    }
    patched
}

/// A transient image cannot have these usages, so it is never changed.
fn copyable(usage: ImageUsage) -> ImageUsage {
    if usage.intersects(ImageUsage::SAMPLED | ImageUsage::STORAGE) { usage | ImageUsage::TRANSFER_SRC } else { usage }
}

/// The image's other user must create it alike, so its usage is not ours to change.
unsafe fn is_shared(info: &vk::ImageCreateInfo) -> bool {
    // SAFETY: the hooks' contract holds.
    unsafe {
        find::<vk::ExternalMemoryImageCreateInfo>(info.next).is_some_and(|external| !external.handle_types.is_empty())
            || find::<vk::ImageSwapchainCreateInfoKHR>(info.next).is_some()
            || info.tiling == vk::ImageTiling::DRM_FORMAT_MODIFIER_EXT
    }
}

pub unsafe fn image(device: &Device, info: &vk::ImageCreateInfo) -> Patched<vk::ImageCreateInfo> {
    let mut patched = Patched::new(info);
    // SAFETY: the hooks' contract holds.
    unsafe {
        if device.session.captures() && !is_shared(info) {
            patched.info.usage = copyable(info.usage);
            let edit =
                |stencil: &mut vk::ImageStencilUsageCreateInfo| stencil.stencil_usage = copyable(stencil.stencil_usage);
            patched.info.next = patched.replace(info.next, edit).unwrap_or(info.next);
        }
    }
    patched.is_copyable = patched.info.usage.contains(ImageUsage::TRANSFER_SRC);
    patched
}

/// An imageless framebuffer states its views' exact usage, so views keep the usage that the program gave.
pub unsafe fn image_view(device: &Device, info: &vk::ImageViewCreateInfo) -> Patched<vk::ImageViewCreateInfo> {
    let mut patched = Patched::new(info);
    // SAFETY: the hooks' contract holds.
    let inherits = unsafe { find::<vk::ImageViewUsageCreateInfo>(info.next) }.is_none();
    if device.session.captures()
        && inherits
        && device.has_feature("imagelessFramebuffer")
        && let Some(image) = device.objects.images.get(info.image)
    {
        let (aspects, own) =
            (info.subresource_range.aspect_mask, ImageUsage::from_bits_truncate(image.description.usage));
        let usage = match aspects.contains(vk::ImageAspectFlags::STENCIL) {
            true if aspects.contains(vk::ImageAspectFlags::DEPTH) => own & image.stencil_usage,
            true => image.stencil_usage,
            false => own,
        };
        let stated = Box::new(vk::ImageViewUsageCreateInfo { next: info.next, usage, ..Default::default() });
        patched.info.next = (&raw const *stated).cast();
        patched.chain = Some(stated);
    }
    patched
}
