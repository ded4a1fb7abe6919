//! The bytes of a dispatch's resources, as streams.

use std::fmt;
use std::io::{self, Read};

/// A resource that has contents, by its index in the dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Buffer(usize),
    Image(usize),
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Buffer(index) => write!(formatter, "buffer-{index}"),
            Self::Image(index) => write!(formatter, "image-{index}"),
        }
    }
}

/// Which of a resource's contents is meant: that before the dispatch ran, or that after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Input,
    Output,
}

pub type Stream<'a> = Box<dyn Read + 'a>;

/// A source of the bytes of a dispatch's resources, such as a capture file.
pub trait Contents {
    /// Opens a part's bytes from before or after the dispatch. A missing input stands for zeros, and a missing output
    /// is not checked.
    fn open(&self, part: Part, side: Side) -> io::Result<Option<Stream<'_>>>;
}

/// The contents of a dispatch for which none are stored.
pub struct NoContents;

impl Contents for NoContents {
    fn open(&self, _: Part, _: Side) -> io::Result<Option<Stream<'_>>> {
        Ok(None)
    }
}
