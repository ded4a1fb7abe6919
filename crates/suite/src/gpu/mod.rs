//! A compact Vulkan toolkit for test programs. Anything else is a raw call through [`Gpu`].

mod commands;
mod owned;
mod pipelines;
mod resources;
mod setup;

use std::ffi::c_char;
use std::ops::Deref;
use std::ptr;
use std::sync::LazyLock;

use parking_lot::Mutex;
use vulkanalia::loader::{LIBRARY, LibloadingLoader};
use vulkanalia::prelude::v1_1::*;

pub use owned::Owned;
pub use resources::{Buffer, Image};
pub use setup::Setup;

use crate::validated;

static ENTRY: LazyLock<Entry> = LazyLock::new(|| {
    // SAFETY: the library is the system's Vulkan loader, so its commands have the types that the bindings give them.
    // The static keeps it loaded until the process ends.
    unsafe { Entry::new(LibloadingLoader::new(LIBRARY).unwrap()).unwrap() }
});

/// An instance and a device, with up to two queues of each family that can compute or copy. Dropping it destroys all
/// that it owns.
pub struct Gpu {
    pub instance: Instance,
    pub physical: vk::PhysicalDevice,
    pub device: Device,
    /// The first queue of family 0.
    pub queue: vk::Queue,
    /// A pool for family 0 whose buffers can be reset one by one.
    pub pool: vk::CommandPool,
    owns_instance: bool,
    objects: Mutex<Vec<owned::Object>>,
}

impl Gpu {
    /// A new instance and device.
    pub fn new(setup: &Setup) -> Self {
        let offered = validated!(ENTRY.enumerate_instance_extension_properties(None));
        setup::require_extensions(&setup.instance_extensions, &offered.unwrap());
        let application = vk::ApplicationInfo::builder().api_version(setup.version.into());
        let extensions = pointers(&setup.instance_extensions);
        let info =
            vk::InstanceCreateInfo::builder().application_info(&application).enabled_extension_names(&extensions);
        let instance = validated!(ENTRY.create_instance(&info, None)).unwrap();
        let physical = validated!(instance.enumerate_physical_devices()).unwrap()[0];
        let mut gpu = Self::on_instance(instance, physical, setup, |info| *info);
        gpu.owns_instance = true;
        gpu
    }

    /// Another device of this instance, made from what `edit` returns for the usual description.
    pub fn sibling(&self, setup: &Setup, edit: impl FnOnce(&vk::DeviceCreateInfo) -> vk::DeviceCreateInfo) -> Self {
        Self::on_instance(self.instance.clone(), self.physical, setup, edit)
    }

    fn on_instance(
        instance: Instance,
        physical: vk::PhysicalDevice,
        setup: &Setup,
        edit: impl FnOnce(&vk::DeviceCreateInfo) -> vk::DeviceCreateInfo,
    ) -> Self {
        setup.require(&instance, physical);

        let families = validated!(instance.get_physical_device_queue_family_properties(physical));
        // A GPU offers dozens of queues, and no test needs more than these.
        let priorities = [1.0; 2];
        let is_special =
            vk::QueueFlags::VIDEO_DECODE_KHR | vk::QueueFlags::VIDEO_ENCODE_KHR | vk::QueueFlags::OPTICAL_FLOW_NV;
        let usual = families.iter().zip(0..).filter(|(family, _)| !family.queue_flags.intersects(is_special));
        let queues = usual.map(|(family, index)| {
            vk::DeviceQueueCreateInfo::builder()
                .queue_family_index(index)
                .queue_priorities(&priorities[..family.queue_count.min(2) as usize])
        });
        let queues: Vec<_> = queues.collect();
        let extensions = pointers(&setup.extensions);
        let mut info = vk::DeviceCreateInfo::builder()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&setup.core_features);
        let mut features = setup.features.clone();
        for feature in &mut features {
            feature.next = info.next.expose_provenance();
            info.next = ptr::from_ref(feature).cast();
        }
        let device = validated!(instance.create_device(physical, &edit(&info), None)).unwrap();
        let mut gpu = Self {
            queue: validated!(device.get_device_queue(0, 0)),
            pool: vk::CommandPool::null(),
            instance,
            physical,
            device,
            owns_instance: false,
            objects: Mutex::default(),
        };
        gpu.pool = gpu.command_pool(0);
        gpu
    }

    /// The lanes in a subgroup. Asking takes Vulkan 1.1.
    pub fn subgroup_size(&self) -> u32 {
        let mut subgroup = vk::PhysicalDeviceSubgroupProperties::default();
        let mut properties = vk::PhysicalDeviceProperties2::builder().push_next(&mut subgroup);
        validated!(self.instance.get_physical_device_properties2(self.physical, &mut properties));
        subgroup.subgroup_size
    }

    /// The device's properties and limits.
    pub fn properties(&self) -> vk::PhysicalDeviceProperties {
        validated!(self.instance.get_physical_device_properties(self.physical))
    }
}

impl Deref for Gpu {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // A lost device is destroyed like any other.
        validated!(self.device_wait_idle()).ok();
        self.destroy_owned();
        validated!(self.destroy_device(None));
        if self.owns_instance {
            validated!(self.instance.destroy_instance(None));
        }
    }
}

fn pointers(names: &[vk::ExtensionName]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}
