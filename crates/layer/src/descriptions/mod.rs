//! What pipelines and shader objects were made from, so that they can be made again with other code.
//!
//! A [`Recipe`] can make such a variant. During the call that creates an object, the program's own create info is its
//! recipe. A run that may want a variant later keeps a [`Description`]: a deep copy, with the objects that it names.

mod deep_copy;
mod description;
mod graphics_state;
mod layout;
mod other_code;
mod pipeline_info;
mod recipe;
#[rustfmt::skip]
mod table;

pub use description::Description;
pub use other_code::{Temporaries, with_code, without_markers};
pub use pipeline_info::PipelineInfo;
pub use recipe::{Codes, Recipe, Valid};
