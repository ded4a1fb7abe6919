//! The reasons why the layer saw no work, and the error that lists them.

use std::fmt;

/// At most this many causes are listed, because more would bury the first.
const LISTED: usize = 6;

/// The error of a run in which the layer saw no work.
#[derive(Debug, thiserror::Error)]
#[error("{}{causes}", self.symptom())]
pub struct NoWork {
    pub layer_loaded: bool,
    pub causes: Causes,
}

impl NoWork {
    fn symptom(&self) -> &'static str {
        if self.layer_loaded { "the layer loaded, but saw no GPU work" } else { "the layer never loaded" }
    }

    /// The message without its list of causes. It names the cause only if there is one, and that is certain.
    pub fn one_line(&self) -> String {
        let is_known = self.causes.are_certain && self.causes.list.len() == 1;
        if is_known { self.to_string() } else { self.symptom().into() }
    }
}

/// Why the layer saw no work. It is displayed as the end of a sentence that says so.
#[derive(Clone, Debug, Default)]
pub struct Causes {
    list: Vec<String>,
    /// They were seen in a process that used Vulkan.
    pub are_certain: bool,
}

impl Causes {
    pub(super) fn new(found: impl IntoIterator<Item = String>, are_certain: bool) -> Self {
        let mut list = Vec::new();
        for cause in found {
            if list.len() < LISTED && !list.contains(&cause) {
                list.push(cause);
            }
        }
        Self { list, are_certain }
    }

    /// Gives these causes followed by `more`, which are only likely.
    pub fn with_likely(&self, more: &[&str]) -> Self {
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
