//! The program's objects, as far as the tools need to know them. Nothing here calls Vulkan.
#![forbid(unsafe_code)]

mod allocators;
mod attachments;
mod bindings;
mod descriptors;
mod handle_map;
mod objects;
mod pins;
mod programs;
mod resources;
mod targets;

pub use attachments::Attachments;
pub use bindings::{BindOp, Bindings, SetSource};
pub use descriptors::{LayoutBinding, Set, SetLayout, Slot, Template, Update, Written};
pub use handle_map::HandleMap;
pub use objects::{ColorFormats, CommandPool, Objects, RenderPass, Subpass};
pub use pins::{Destruction, ObjectKey, Pin, Pins, key_of};
pub use programs::{Module, PipelineLayout, Program, StageInfo};
pub use resources::{Allocation, Buffer, BufferSlice, Image, ImageView, Life, Sampler};
pub use targets::{DebugName, PassAttachment, TargetImage};
