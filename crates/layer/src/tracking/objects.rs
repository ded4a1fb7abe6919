//! Every tracked object of one device, by its handle.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::ObjectId;
use shaderprof_trace::{ShaderInfo, StageRecord};
use vulkanalia::vk;

use super::allocators::Allocators;
use super::descriptors::{Set, SetLayout, Template};
use super::handle_map::HandleMap;
use super::programs::{Module, PipelineLayout, Program};
use super::resources::{Allocation, Buffer, BufferSlice, Image, ImageView, Sampler};
use super::targets::ImageNumbers;

/// For each subpass, the format at each location. Only a run that swaps shaders keeps them.
pub type ColorFormats = Option<Arc<Vec<Vec<vk::Format>>>>;

pub struct RenderPass {
    pub color_formats: ColorFormats,
    pub id: ObjectId,
    pub subpasses: Vec<Subpass>,
    /// The indices of the attachments that it draws or resolves to.
    pub written_attachments: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Subpass {
    /// It is 0 without multiview.
    pub view_mask: u32,
    pub has_color: bool,
    pub has_depth_stencil: bool,
}

impl RenderPass {
    pub fn subpass(&self, index: u32) -> Subpass {
        self.subpasses.get(index as usize).copied().unwrap_or_default()
    }
}

pub struct CommandPool {
    pub family: u32,
    pub protected: bool,
    pub buffers: FxHashSet<vk::CommandBuffer>,
}

#[derive(Default)]
pub struct Objects {
    pub allocators: Allocators,
    pub allocations: HandleMap<vk::DeviceMemory, Arc<Allocation>>,
    pub buffers: HandleMap<vk::Buffer, Arc<Buffer>>,
    pub buffer_views: HandleMap<vk::BufferView, BufferSlice>,
    pub images: HandleMap<vk::Image, Arc<Image>>,
    pub image_numbers: ImageNumbers,
    pub image_views: HandleMap<vk::ImageView, Arc<ImageView>>,
    pub samplers: HandleMap<vk::Sampler, Arc<Sampler>>,
    pub set_layouts: HandleMap<vk::DescriptorSetLayout, Arc<SetLayout>>,
    pub pipeline_layouts: HandleMap<vk::PipelineLayout, Arc<PipelineLayout>>,
    pub templates: HandleMap<vk::DescriptorUpdateTemplate, Arc<Template>>,
    /// A set is copied on write, so a submission keeps the contents that it ran with.
    pub sets: HandleMap<vk::DescriptorSet, Arc<Set>>,
    pub descriptor_pools: HandleMap<vk::DescriptorPool, FxHashSet<vk::DescriptorSet>>,
    pub modules: HandleMap<vk::ShaderModule, Arc<Module>>,
    pub pipelines: HandleMap<vk::Pipeline, Arc<Program>>,
    pub shaders: HandleMap<vk::ShaderEXT, Arc<Program>>,
    /// The id that the trace has for each combination of graphics shader objects that has been drawn with.
    pub combinations: RwLock<FxHashMap<Vec<ObjectId>, ObjectId>>,
    pub render_passes: HandleMap<vk::RenderPass, Arc<RenderPass>>,
    /// The views of each framebuffer that is not imageless.
    pub framebuffers: HandleMap<vk::Framebuffer, Arc<[vk::ImageView]>>,
    pub query_types: HandleMap<vk::QueryPool, vk::QueryType>,
    pub present_modes: HandleMap<vk::SwapchainKHR, vk::PresentModeKHR>,
    pub command_pools: HandleMap<vk::CommandPool, CommandPool>,
    /// Debug names, which are kept only in a run that may select a shader by one.
    names: HandleMap<ObjectId, Arc<str>>,
    names_given: AtomicU64,
}

impl Objects {
    pub fn remove_image(&self, handle: vk::Image) {
        let Some(image) = self.images.remove(handle) else { return };
        image.life.end();
        if let Some(target) = &image.target {
            self.image_numbers.give_back((image.description.format, image.description.extent), target.number);
        }
    }

    pub fn set_name(&self, object: ObjectId, name: &str) {
        self.names.insert(object, name.into());
        self.names_given.fetch_add(1, Ordering::Release);
    }

    pub fn remove_name(&self, object: ObjectId) {
        self.names.remove(object);
    }

    /// While this count stays the same, so does every [`Self::shader_info`].
    pub fn names_given(&self) -> u64 {
        self.names_given.load(Ordering::Acquire)
    }

    /// The shader as a user selects it, under the debug names that have been given so far.
    pub fn shader_info(&self, stage: &StageRecord) -> ShaderInfo {
        let named = |&id: &u64| Some((ObjectId(id), self.names.get(ObjectId(id))?));
        let names: Vec<(ObjectId, Arc<str>)> = stage.named_by.iter().filter_map(named).collect();
        stage.info(|id| names.iter().find(|(named, _)| *named == id).map(|(_, name)| &**name))
    }

    /// The buffer and offset of `size` bytes at a device address, if a buffer that can be copied holds them.
    pub fn buffer_at(&self, address: vk::DeviceAddress, size: u64) -> Option<(Arc<Buffer>, u64)> {
        let places = self.buffers.collect(|buffer| {
            let offset = address.checked_sub(buffer.addressable()?.address)?;
            (buffer.is_copyable() && offset.saturating_add(size) <= buffer.size).then(|| (buffer.clone(), offset))
        });
        places.into_iter().flatten().next()
    }
}
