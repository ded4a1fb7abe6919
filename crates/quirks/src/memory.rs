//! A discrete GPU's memory: the driver's one type appears twice, and the first cannot be mapped.

use vulkanalia::vk;

use crate::Quirk;
use crate::loader::{device_of, hooks, instance_of};

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "GetPhysicalDeviceMemoryProperties" => properties,
        "GetPhysicalDeviceMemoryProperties2" => properties2,
        "GetBufferMemoryRequirements" => buffer_needs,
        "GetBufferMemoryRequirements2" => buffer_needs2,
        "GetDeviceBufferMemoryRequirements" => planned_buffer_needs,
        "GetImageMemoryRequirements" => image_needs,
        "GetImageMemoryRequirements2" => image_needs2,
        "GetDeviceImageMemoryRequirements" => planned_image_needs,
        "AllocateMemory" => allocate,
    };
    hook.filter(|_| Quirk::UnmappableMemory.is_on())
}

unsafe extern "system" fn properties(physical: vk::PhysicalDevice, memory: *mut vk::PhysicalDeviceMemoryProperties) {
    (instance_of(physical).next.get_physical_device_memory_properties)(physical, memory);
    let memory = &mut *memory;
    let local = vk::MemoryPropertyFlags::DEVICE_LOCAL;
    memory.memory_heap_count = 2;
    memory.memory_heaps[1] = vk::MemoryHeap { flags: vk::MemoryHeapFlags::empty(), ..memory.memory_heaps[0] };
    memory.memory_type_count = 2;
    memory.memory_types[1] =
        vk::MemoryType { property_flags: memory.memory_types[0].property_flags - local, heap_index: 1 };
    memory.memory_types[0].property_flags = local;
}

unsafe extern "system" fn properties2(physical: vk::PhysicalDevice, memory: *mut vk::PhysicalDeviceMemoryProperties2) {
    (instance_of(physical).next.get_physical_device_memory_properties2)(physical, memory);
    properties(physical, &raw mut (*memory).memory_properties);
}

/// Hooks that let a resource live in either type. `$field` leads to the plain requirements.
macro_rules! either_type {
    ($($hook:ident: $command:ident($subject:ty) -> $needs:ident $(.$field:ident)?;)*) => {$(
        unsafe extern "system" fn $hook(
            device: vk::Device,
            subject: $subject,
            needs: *mut vk::$needs,
        ) {
            (device_of(device).next.$command)(device, subject, needs);
            (*needs)$(.$field)?.memory_type_bits = 0b11;
        }
    )*};
}

either_type! {
    buffer_needs: get_buffer_memory_requirements(vk::Buffer) -> MemoryRequirements;
    image_needs: get_image_memory_requirements(vk::Image) -> MemoryRequirements;
    buffer_needs2: get_buffer_memory_requirements2(*const vk::BufferMemoryRequirementsInfo2)
        -> MemoryRequirements2.memory_requirements;
    image_needs2: get_image_memory_requirements2(*const vk::ImageMemoryRequirementsInfo2)
        -> MemoryRequirements2.memory_requirements;
    planned_buffer_needs:
        get_device_buffer_memory_requirements(*const vk::DeviceBufferMemoryRequirements)
        -> MemoryRequirements2.memory_requirements;
    planned_image_needs:
        get_device_image_memory_requirements(*const vk::DeviceImageMemoryRequirements)
        -> MemoryRequirements2.memory_requirements;
}

// Mapping needs no hook, because the validation layer above reports any attempt to map type 0.
unsafe extern "system" fn allocate(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo,
    allocator: *const vk::AllocationCallbacks,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    let real = vk::MemoryAllocateInfo { memory_type_index: 0, ..*info };
    (device_of(device).next.allocate_memory)(device, &real, allocator, memory)
}
