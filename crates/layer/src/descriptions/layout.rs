//! The terms in which the generated table says where a structure has pointers and handles.

/// A structure's size in bytes, and the offset of each member that is a pointer or a handle.
pub struct Layout {
    pub size: usize,
    pub fields: &'static [(usize, Field)],
}

impl Layout {
    pub const fn new(size: usize, fields: &'static [(usize, Field)]) -> Self {
        Self { size, fields }
    }
}

pub enum Field {
    /// A `pNext` pointer.
    Chain,
    /// A pointer to a string that ends with a zero byte.
    Text,
    Array(Elements, Length),
    /// The handle of an object with this `VkObjectType`.
    Handle(i32),
    /// A pointer to where the driver writes something for the program.
    Output,
    /// A pointer to data whose size only the driver knows.
    Opaque,
    /// A member, given by its full name, that Vulkan ignores in some cases. It may then hold anything.
    Conditional(&'static str, &'static Field),
    /// A member of a union, which is in use if the selector at this offset has this value.
    Selected(usize, i32, &'static Field),
}

pub enum Elements {
    /// Each has this many bytes, and no pointer or handle.
    Plain(usize),
    /// Each is the handle of an object with this `VkObjectType`.
    Handles(i32),
    Structures(&'static Layout),
}

/// How many elements an array has. Each offset is into the structure that points to the array.
pub enum Length {
    One,
    /// A 32-bit count is at this offset.
    Count(usize),
    /// A `size_t` is at this offset.
    Size(usize),
    /// A number of samples is at this offset, and the array has a bit for each, in 32-bit words.
    SampleMask(usize),
}
