//! The program's objects, as far as timing and capturing need them. Nothing here calls Vulkan.
#![forbid(unsafe_code)]

mod bindings;
mod descriptors;
mod handle_map;
mod programs;
mod resources;

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_base::ObjectId;
use vulkanalia::vk;

pub use bindings::{BindOp, Bindings, SetSource};
pub use descriptors::{LayoutBinding, Set, SetLayout, Slot, Template, Update, Written};
pub use handle_map::HandleMap;
pub use programs::{Module, PipelineLayout, Program, STAGES, StageInfo};
pub use resources::{Allocation, Buffer, BufferSlice, Image, ImageView, Life, Sampler};

pub struct RenderPass {
    pub id: ObjectId,
    /// By subpass; empty without multiview.
    pub view_masks: Vec<u32>,
}

pub struct CommandPool {
    pub family: u32,
    pub protected: bool,
    pub buffers: rustc_hash::FxHashSet<vk::CommandBuffer>,
}

/// The objects of one device.
#[derive(Default)]
pub struct Objects {
    pub allocations: HandleMap<vk::DeviceMemory, Arc<Allocation>>,
    pub buffers: HandleMap<vk::Buffer, Arc<Buffer>>,
    pub buffer_views: HandleMap<vk::BufferView, BufferSlice>,
    pub images: HandleMap<vk::Image, Arc<Image>>,
    pub image_views: HandleMap<vk::ImageView, Arc<ImageView>>,
    pub samplers: HandleMap<vk::Sampler, Arc<Sampler>>,
    pub set_layouts: HandleMap<vk::DescriptorSetLayout, Arc<SetLayout>>,
    pub pipeline_layouts: HandleMap<vk::PipelineLayout, Arc<PipelineLayout>>,
    pub templates: HandleMap<vk::DescriptorUpdateTemplate, Arc<Template>>,
    /// Copied on write, so a submission keeps the contents that it ran with.
    pub sets: HandleMap<vk::DescriptorSet, Arc<Set>>,
    pub descriptor_pools: HandleMap<vk::DescriptorPool, rustc_hash::FxHashSet<vk::DescriptorSet>>,
    pub modules: HandleMap<vk::ShaderModule, Arc<Module>>,
    pub pipelines: HandleMap<vk::Pipeline, Arc<Program>>,
    pub shaders: HandleMap<vk::ShaderEXT, Arc<Program>>,
    /// The program of each combination of graphics shader objects.
    pub combinations: Mutex<FxHashMap<Vec<ObjectId>, ObjectId>>,
    pub render_passes: HandleMap<vk::RenderPass, Arc<RenderPass>>,
    pub command_pools: HandleMap<vk::CommandPool, CommandPool>,
}
