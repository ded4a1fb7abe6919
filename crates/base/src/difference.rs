//! How one set of outputs differs from another. These fields are in the JSON of `replay` and `compare`.

use serde::{Deserialize, Serialize};

/// Between a replay and the program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Where the first differing byte is: `SET.BINDING`, or a buffer's address.
    pub binding: String,
    /// In an array of descriptors, the one that the offset counts from.
    pub element: Option<u32>,
    pub first_offset: u64,
    pub bytes: u64,
    /// The data's type is not known, so the largest difference of a word is given both ways.
    pub largest_f32: f64,
    pub largest_u32: u32,
}

/// Between a variant of a shader and the captured one, number by number.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mismatch {
    /// How many numbers differ in their bits.
    pub count: u64,
    /// How many of those the tolerance does not allow. If there are any, `first` and `largest` are among them.
    pub beyond_tolerance: u64,
    /// It showed only once the outputs were overwritten before the run.
    pub unwritten: bool,
    pub first: Element,
    pub largest: Element,
}

/// One number that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Element {
    /// `SET.BINDING`, with `[ELEMENT]` in an array, or a buffer's address.
    pub binding: String,
    /// In bytes, from the start of what the descriptor covers.
    pub offset: u64,
    /// `None` if it is not known. Then the values are 32-bit words.
    #[serde(rename = "type")]
    pub scalar: Option<String>,
    /// As text, because JSON has neither NaN nor 64-bit integers.
    pub old: String,
    pub new: String,
    /// Infinite, which is null in JSON, if either value is not finite.
    pub distance: f64,
}
