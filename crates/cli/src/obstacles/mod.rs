//! Finds out what shut the layer out of a program. `layer.rs` overcomes what variables can; the rest is named.

pub mod configuration;
mod executables;
mod processes;
mod snapshot;

use std::fmt;

pub use executables::{layer_needs, of_executable};
pub use processes::Observer;

/// More would bury the first.
const LISTED: usize = 6;

/// Why the layer saw no work. It is displayed as the end of a sentence that says so.
#[derive(Default)]
pub struct Causes {
    list: Vec<String>,
    /// They were seen in a process that used Vulkan.
    pub are_certain: bool,
}

impl Causes {
    fn new(found: impl IntoIterator<Item = String>, are_certain: bool) -> Self {
        let mut list = Vec::new();
        for cause in found {
            if list.len() < LISTED && !list.contains(&cause) {
                list.push(cause);
            }
        }
        Self { list, are_certain }
    }

    /// These causes, and then some more that are likely.
    pub fn or_else(&self, more: &[&str]) -> Self {
        Self::new(self.list.iter().cloned().chain(more.iter().map(|&cause| cause.to_owned())), false)
    }
}

impl fmt::Display for Causes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.list[..], self.are_certain) {
            ([], _) => return Ok(()),
            ([only], true) => return write!(formatter, ": {only}"),
            (_, true) => write!(formatter, ", for these reasons:")?,
            (_, false) => write!(formatter, ". Likely causes:")?,
        }
        self.list.iter().try_for_each(|cause| write!(formatter, "\n  - {cause}"))
    }
}
