//! Queue families, and stand-in queues that all feed the driver's only one.

use std::collections::HashMap;

use vulkanalia::vk::{self, Handle};

use crate::loader::{device_of, dispatch_key, hooks, instance_of};
use crate::submit::Serial;
use crate::{Quirk, clock};

pub fn hook(name: &str) -> Option<*const ()> {
    let stand_in = hooks! { name;
        "GetDeviceQueue" => get_queue,
        "GetDeviceQueue2" => get_queue2,
        "CreateCommandPool" => create_pool,
        "SetDebugUtilsObjectName" => ignore_name,
        "QueueBeginDebugUtilsLabel" => ignore_label,
        "QueueInsertDebugUtilsLabel" => ignore_label,
        "QueueEndDebugUtilsLabel" => ignore_label_end,
    };
    stand_in.filter(|_| Quirk::SeveralQueues.is_on()).or(hooks! { name;
        "GetPhysicalDeviceQueueFamilyProperties" => list_families,
        "GetPhysicalDeviceQueueFamilyProperties2" => list_families2,
    })
}

/// One device's queues. The lock around this also keeps two threads from using the real queue at once.
pub struct Queues {
    pub real: vk::Queue,
    pub last_submit: Serial,
    /// The latest submit that was given each fence.
    pub fences: HashMap<vk::Fence, Serial>,
    stand_ins: HashMap<(u32, u32), vk::Queue>,
}

impl Queues {
    pub unsafe fn new(device: vk::Device, next: &vk::DeviceCommands) -> Self {
        let mut real = vk::Queue::null();
        (next.get_device_queue)(device, 0, 0, &mut real);
        Self { real, last_submit: Serial::default(), fences: HashMap::new(), stand_ins: HashMap::new() }
    }
}

unsafe fn families(physical: vk::PhysicalDevice) -> Vec<vk::QueueFamilyProperties> {
    let next = &instance_of(physical).next;
    let mut real = vk::QueueFamilyProperties::default();
    (next.get_physical_device_queue_family_properties)(physical, &mut 1, &mut real);
    real.timestamp_valid_bits = clock::valid_bits();
    if !Quirk::SeveralQueues.is_on() {
        return vec![real];
    }
    let (mut general, mut untimed, mut transfer) = (real, real, real);
    general.queue_count = 2;
    untimed.queue_flags = vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER;
    untimed.timestamp_valid_bits = 0;
    transfer.queue_flags = vk::QueueFlags::TRANSFER;
    vec![general, untimed, transfer]
}

/// Answers in Vulkan's two steps: the count alone, or as many families as there is room for.
unsafe fn enumerate<T>(
    physical: vk::PhysicalDevice,
    count: *mut u32,
    list: *mut T,
    store: fn(&mut T, vk::QueueFamilyProperties),
) {
    let mut families = families(physical);
    if !list.is_null() {
        families.truncate(*count as usize);
        for (index, family) in families.iter().enumerate() {
            store(&mut *list.add(index), *family);
        }
    }
    *count = families.len() as u32;
}

unsafe extern "system" fn list_families(
    physical: vk::PhysicalDevice,
    count: *mut u32,
    list: *mut vk::QueueFamilyProperties,
) {
    enumerate(physical, count, list, |entry, family| *entry = family);
}

unsafe extern "system" fn list_families2(
    physical: vk::PhysicalDevice,
    count: *mut u32,
    list: *mut vk::QueueFamilyProperties2,
) {
    enumerate(physical, count, list, |entry, family| {
        entry.queue_family_properties = family;
    });
}

unsafe extern "system" fn get_queue(device: vk::Device, family: u32, index: u32, queue: *mut vk::Queue) {
    let stand_in = || {
        let object = Box::into_raw(Box::new(dispatch_key(device)));
        vk::Queue::from_raw(object as usize)
    };
    let stand_ins = &mut device_of(device).queues.lock().stand_ins;
    *queue = *stand_ins.entry((family, index)).or_insert_with(stand_in);
}

unsafe extern "system" fn get_queue2(device: vk::Device, info: *const vk::DeviceQueueInfo2, queue: *mut vk::Queue) {
    get_queue(device, (*info).queue_family_index, (*info).queue_index, queue);
}

unsafe extern "system" fn create_pool(
    device: vk::Device,
    info: *const vk::CommandPoolCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    pool: *mut vk::CommandPool,
) -> vk::Result {
    let real = vk::CommandPoolCreateInfo { queue_family_index: 0, ..*info };
    (device_of(device).next.create_command_pool)(device, &real, allocator, pool)
}

// The driver would take a stand-in for one of its own queues, and write to it.

extern "system" fn ignore_name(_: vk::Device, _: *const vk::DebugUtilsObjectNameInfoEXT) -> vk::Result {
    vk::Result::SUCCESS
}

extern "system" fn ignore_label(_: vk::Queue, _: *const vk::DebugUtilsLabelEXT) {}

extern "system" fn ignore_label_end(_: vk::Queue) {}
