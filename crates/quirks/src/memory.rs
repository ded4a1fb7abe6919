//! A discrete GPU's memory: the driver's one type appears two or three times, and the first cannot be mapped.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use vulkanalia::vk::{self, Handle};

use crate::loader::{device_of, hooks, instance_of};
use crate::{Quirk, log};

const MAPPABLE_HEAP_BYTES: u64 = 256 << 20;
const TIGHT_BUDGET_BYTES: u64 = 6 << 20;

/// The size of each allocation in the small mappable heap.
static MAPPABLE: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

fn types() -> u32 {
    2 + u32::from(Quirk::SmallMappableHeap.is_on())
}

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
        "FreeMemory" => free,
    };
    hook.filter(|_| Quirk::UnmappableMemory.is_on() || Quirk::SmallMappableHeap.is_on())
}

unsafe extern "system" fn properties(physical: vk::PhysicalDevice, memory: *mut vk::PhysicalDeviceMemoryProperties) {
    (instance_of(physical).next.get_physical_device_memory_properties)(physical, memory);
    let memory = &mut *memory;
    let local = vk::MemoryPropertyFlags::DEVICE_LOCAL;
    memory.memory_heap_count = types();
    memory.memory_heaps[2] = vk::MemoryHeap { size: MAPPABLE_HEAP_BYTES, ..memory.memory_heaps[0] };
    memory.memory_heaps[1] = vk::MemoryHeap { flags: vk::MemoryHeapFlags::empty(), ..memory.memory_heaps[0] };
    memory.memory_type_count = types();
    let uncached = memory.memory_types[0].property_flags - vk::MemoryPropertyFlags::HOST_CACHED;
    memory.memory_types[2] = vk::MemoryType { property_flags: uncached, heap_index: 2 };
    memory.memory_types[1] =
        vk::MemoryType { property_flags: memory.memory_types[0].property_flags - local, heap_index: 1 };
    memory.memory_types[0].property_flags = local;
}

unsafe extern "system" fn properties2(physical: vk::PhysicalDevice, memory: *mut vk::PhysicalDeviceMemoryProperties2) {
    (instance_of(physical).next.get_physical_device_memory_properties2)(physical, memory);
    properties(physical, &raw mut (*memory).memory_properties);
    // Nothing but the budget extends this structure.
    if let Some(budget) = (*memory).next.cast::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>().as_mut() {
        for heap in 0..types() as usize {
            let size = (*memory).memory_properties.memory_heaps[heap].size;
            budget.heap_budget[heap] = size;
            budget.heap_usage[heap] = if Quirk::TightBudget.is_on() { size - TIGHT_BUDGET_BYTES } else { 0 };
        }
    }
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
            (*needs)$(.$field)?.memory_type_bits = (1 << types()) - 1;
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
    let result = (device_of(device).next.allocate_memory)(device, &real, allocator, memory);
    log::line(format!("allocate {} {}", (*info).memory_type_index, real.allocation_size));
    if (*info).memory_type_index == 2 {
        MAPPABLE.lock().insert((*memory).as_raw(), real.allocation_size);
    }
    result
}

unsafe extern "system" fn free(
    device: vk::Device,
    memory: vk::DeviceMemory,
    allocator: *const vk::AllocationCallbacks,
) {
    let (next, mut data) = (&device_of(device).next, std::ptr::null_mut());
    if let Some(size) = MAPPABLE.lock().remove(&memory.as_raw()) {
        // The software drivers allow memory to be mapped twice.
        assert_eq!((next.map_memory)(device, memory, 0, size, Default::default(), &mut data), vk::Result::SUCCESS);
        let words = crate::array(data.cast::<u32>(), size as u32 / 4);
        log::line(format!("free {}", words.iter().filter(|&&word| word != 0).count()));
    }
    (next.free_memory)(device, memory, allocator)
}
