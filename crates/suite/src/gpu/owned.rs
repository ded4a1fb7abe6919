//! Objects that are destroyed with their [`Gpu`], so that programs need no clean-up code.

use vulkanalia::prelude::v1_1::*;
use vulkanalia::vk::{ExtShaderObjectExtensionDeviceCommands, KhrAccelerationStructureExtensionDeviceCommands};

use crate::{Gpu, validated};

/// A handle that a [`Gpu`] can own.
pub trait Owned: Handle<Repr = u64> {
    /// Destroys the object whose handle is `raw`.
    fn destroy_raw(device: &Device, raw: u64);
}

macro_rules! owned {
    ($($handle:ident => $destroy:ident,)*) => {$(
        impl Owned for vk::$handle {
            fn destroy_raw(device: &Device, raw: u64) {
                validated!(device.$destroy(Self::from_raw(raw), None));
            }
        }
    )*};
}

owned! {
    AccelerationStructureKHR => destroy_acceleration_structure_khr,
    Buffer => destroy_buffer,
    BufferView => destroy_buffer_view,
    CommandPool => destroy_command_pool,
    DescriptorPool => destroy_descriptor_pool,
    DescriptorSetLayout => destroy_descriptor_set_layout,
    DescriptorUpdateTemplate => destroy_descriptor_update_template,
    DeviceMemory => free_memory,
    Event => destroy_event,
    Fence => destroy_fence,
    Framebuffer => destroy_framebuffer,
    Image => destroy_image,
    ImageView => destroy_image_view,
    Pipeline => destroy_pipeline,
    PipelineLayout => destroy_pipeline_layout,
    QueryPool => destroy_query_pool,
    RenderPass => destroy_render_pass,
    Sampler => destroy_sampler,
    Semaphore => destroy_semaphore,
    ShaderEXT => destroy_shader_ext,
    ShaderModule => destroy_shader_module,
}

pub(super) struct Object {
    kind: vk::ObjectType,
    raw: u64,
    destroy: fn(&Device, u64),
}

impl Gpu {
    /// Takes the result of a `create` call, and destroys the object when the device goes.
    #[track_caller]
    pub fn own<T: Owned>(&self, created: VkResult<T>) -> T {
        let handle = created.unwrap();
        self.objects.lock().push(Object { kind: T::TYPE, raw: handle.as_raw(), destroy: T::destroy_raw });
        handle
    }

    /// Destroys an owned object now.
    pub fn destroy<T: Owned>(&self, handle: T) {
        let raw = handle.as_raw();
        let is_other = |object: &Object| (object.kind, object.raw) != (T::TYPE, raw);
        self.objects.lock().retain(is_other);
        T::destroy_raw(self, raw);
    }

    pub(super) fn destroy_owned(&self) {
        for object in self.objects.lock().drain(..).rev() {
            (object.destroy)(self, object.raw);
        }
    }
}
