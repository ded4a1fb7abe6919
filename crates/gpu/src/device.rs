//! A device's commands, and objects that destroy themselves.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use shaderprof_base::DriverTraits;
use vulkanalia::prelude::v1_0::*;

pub struct Device {
    pub handle: vk::Device,
    pub commands: vk::DeviceCommands,
    pub(crate) memory: vk::PhysicalDeviceMemoryProperties,
    destroyed: AtomicBool,
}

impl Device {
    /// # Safety
    /// `commands` and `memory` belong to `handle`, which lives until [`Self::destroy`].
    pub unsafe fn new(
        handle: vk::Device,
        commands: vk::DeviceCommands,
        memory: vk::PhysicalDeviceMemoryProperties,
    ) -> Arc<Self> {
        Arc::new(Self { handle, commands, memory, destroyed: AtomicBool::new(false) })
    }

    pub fn memory_properties(&self, type_index: u32) -> vk::MemoryPropertyFlags {
        self.memory.memory_types.get(type_index as usize).map(|kind| kind.property_flags).unwrap_or_default()
    }

    /// Objects that are dropped later are left alone.
    ///
    /// # Safety
    /// The device is idle, and nothing uses it or its objects afterwards.
    pub unsafe fn destroy(&self, allocator: *const vk::AllocationCallbacks) {
        self.destroyed.store(true, Ordering::Release);
        // SAFETY: the device is idle, and the flag keeps our objects from using it later.
        unsafe { (self.commands.destroy_device)(self.handle, allocator) }
    }
}

impl DeviceV1_0 for Device {
    fn commands(&self) -> &vk::DeviceCommands {
        &self.commands
    }

    fn handle(&self) -> vk::Device {
        self.handle
    }
}

pub trait Destroy: Copy {
    /// # Safety
    /// The object is of this device, and nothing uses it any more.
    unsafe fn destroy(self, device: &Device);
}

macro_rules! destroyed_by {
    ($($handle:ident => $command:ident,)*) => {$(
        impl Destroy for vk::$handle {
            unsafe fn destroy(self, device: &Device) {
                // SAFETY: the object belongs to this device, and nothing uses it any more.
                unsafe { device.$command(self, None) }
            }
        }
    )*};
}

destroyed_by! {
    Buffer => destroy_buffer,
    BufferView => destroy_buffer_view,
    CommandPool => destroy_command_pool,
    DescriptorPool => destroy_descriptor_pool,
    DescriptorSetLayout => destroy_descriptor_set_layout,
    DeviceMemory => free_memory,
    Fence => destroy_fence,
    Framebuffer => destroy_framebuffer,
    Image => destroy_image,
    ImageView => destroy_image_view,
    Pipeline => destroy_pipeline,
    PipelineLayout => destroy_pipeline_layout,
    QueryPool => destroy_query_pool,
    RenderPass => destroy_render_pass,
    Sampler => destroy_sampler,
    ShaderModule => destroy_shader_module,
}

pub struct Owned<T: Destroy> {
    pub(crate) device: Arc<Device>,
    handle: T,
}

impl<T: Destroy> Owned<T> {
    /// # Safety
    /// `handle` is a new object of `device`, and the result outlives all work that uses it.
    pub unsafe fn new(device: &Arc<Device>, handle: T) -> Self {
        Self { device: device.clone(), handle }
    }
}

impl<T: Destroy> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.handle
    }
}

impl<T: Destroy> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.device.destroyed.load(Ordering::Acquire) {
            // SAFETY: promised to `new`.
            unsafe { self.handle.destroy(&self.device) }
        }
    }
}

impl Owned<vk::Fence> {
    pub fn fence(device: &Arc<Device>) -> VkResult<Self> {
        // SAFETY: a default create info is valid.
        unsafe { Ok(Self::new(device, device.create_fence(&vk::FenceCreateInfo::default(), None)?)) }
    }

    /// Whether the fence was signalled within the time; if so, it is reset.
    pub fn take_signal(&mut self, timeout_ns: u64) -> VkResult<bool> {
        // SAFETY: the fence is ours alone, and is reset only once it is signalled.
        unsafe {
            let status = match timeout_ns {
                0 => self.device.get_fence_status(self.handle)?,
                _ => self.device.wait_for_fences(&[self.handle], true, timeout_ns)?,
            };
            if status == vk::SuccessCode::SUCCESS {
                self.device.reset_fences(&[self.handle])?;
            }
            Ok(status == vk::SuccessCode::SUCCESS)
        }
    }
}

impl Owned<vk::Pipeline> {
    /// Runs the `main` of a module.
    ///
    /// # Safety
    /// The module is valid on this device and fits the layout, and the result outlives all work that uses it.
    pub unsafe fn compute(device: &Arc<Device>, words: &[u32], layout: vk::PipelineLayout) -> VkResult<Self> {
        let code = vk::ShaderModuleCreateInfo::builder().code(words).code_size(size_of_val(words));
        let stage = vk::PipelineShaderStageCreateInfo::builder().stage(vk::ShaderStageFlags::COMPUTE).name(b"main\0");
        // SAFETY: the module is valid on this device and fits the layout.
        unsafe {
            let module = Owned::new(device, device.create_shader_module(&code, None)?);
            let info = vk::ComputePipelineCreateInfo::builder().stage(stage.module(*module)).layout(layout);
            let (created, _) = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None)?;
            Ok(Self::new(device, *created.first().ok_or(vk::ErrorCode::UNKNOWN)?))
        }
    }
}

impl Owned<vk::QueryPool> {
    pub fn timestamps(device: &Arc<Device>, query_count: u32) -> VkResult<Self> {
        let info = vk::QueryPoolCreateInfo { query_type: vk::QueryType::TIMESTAMP, query_count, ..Default::default() };
        // SAFETY: the create info is complete.
        unsafe { Ok(Self::new(device, device.create_query_pool(&info, None)?)) }
    }

    /// The device must have `pipelineStatisticsQuery` on.
    pub fn statistics(
        device: &Arc<Device>,
        pipeline_statistics: vk::QueryPipelineStatisticFlags,
        query_count: u32,
    ) -> VkResult<Self> {
        let query_type = vk::QueryType::PIPELINE_STATISTICS;
        let info = vk::QueryPoolCreateInfo { query_type, query_count, pipeline_statistics, ..Default::default() };
        // SAFETY: the create info is complete.
        unsafe { Ok(Self::new(device, device.create_query_pool(&info, None)?)) }
    }
}

/// The traits of the driver behind a physical device.
pub fn driver_traits(properties: &vk::PhysicalDeviceProperties) -> DriverTraits {
    let is_cpu = properties.device_type == vk::PhysicalDeviceType::CPU;
    DriverTraits::of_device(&properties.device_name.to_string_lossy(), Some(is_cpu))
}
