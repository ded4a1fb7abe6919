//! Copies a structure of the program's with all that it points to, by the layouts in the generated table.

use std::ffi::CStr;
use std::fmt;
use std::mem::MaybeUninit;

use vulkanalia::vk;

use super::layout::{Elements, Field, Layout, Length};
use super::table::CHAINED;

/// Why a structure cannot be copied. It reads as the object of "was created with".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncopyable {
    UnknownStructure(i32),
    /// A member for which the layer does not know when Vulkan ignores it.
    UnknownRule(&'static str),
    OpaqueData,
    /// An object of a type that the layer cannot keep alive.
    Object(vk::ObjectType),
    /// Its objects may use an allocator that ends when the program destroys them.
    OwnAllocator,
}

impl fmt::Display for Uncopyable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnknownStructure(s_type) => {
                write!(formatter, "a structure that shaderprof does not know (sType {s_type})")
            }
            Self::UnknownRule(member) => write!(formatter, "{member}, which shaderprof cannot copy"),
            Self::OwnAllocator => {
                write!(formatter, "objects that may have allocation callbacks other than the device's")
            }
            Self::OpaqueData => write!(formatter, "data whose size only the driver knows"),
            Self::Object(kind) => write!(formatter, "an object that shaderprof cannot keep alive ({kind:?})"),
        }
    }
}

/// Says whether Vulkan reads the member with this full name, or `None` if that is not known.
pub type Rules<'a> = &'a dyn Fn(&str) -> Option<bool>;

/// Some structures, which point only into memory that this value owns. Ignored members and outputs are null.
pub struct DeepCopy<T> {
    pub structures: Vec<T>,
    /// The objects that the structures name.
    pub objects: Vec<(vk::ObjectType, u64)>,
    _blocks: Vec<Block>,
}

// SAFETY: the pointers in the structures lead only to the blocks, which are owned and never change.
unsafe impl<T> Send for DeepCopy<T> {}

/// Memory that is aligned as a shader's binary must be, which is enough for any structure.
type Block = Vec<MaybeUninit<u128>>;

impl<T: Copy> DeepCopy<T> {
    /// # Safety
    /// `layout` is that of `T`, and the originals are valid for Vulkan except in the members that `rules` call ignored.
    pub unsafe fn new(originals: &[T], layout: &Layout, rules: Rules) -> Result<Self, Uncopyable> {
        let mut copier = Copier { rules, blocks: Vec::new(), objects: Vec::new() };
        let mut structures = originals.to_vec();
        for structure in &mut structures {
            // SAFETY: the caller promises that this is a valid structure of the layout.
            unsafe { copier.deepen(std::ptr::from_mut(structure).cast(), layout) }?;
        }
        Ok(Self { structures, objects: copier.objects, _blocks: copier.blocks })
    }
}

/// Each unsafe method takes `structure`, a bytewise copy of a valid structure that still points to the program's memory.
struct Copier<'a> {
    rules: Rules<'a>,
    blocks: Vec<Block>,
    objects: Vec<(vk::ObjectType, u64)>,
}

impl Copier<'_> {
    /// Replaces each of the structure's pointers with one to a copy.
    unsafe fn deepen(&mut self, structure: *mut u8, layout: &Layout) -> Result<(), Uncopyable> {
        // SAFETY: the table gives the offset and the kind of each field of this structure.
        layout.fields.iter().try_for_each(|(offset, field)| unsafe { self.deepen_field(structure, *offset, field) })
    }

    unsafe fn deepen_field(&mut self, structure: *mut u8, offset: usize, field: &Field) -> Result<(), Uncopyable> {
        // SAFETY: every field is a pointer or a handle, of eight aligned bytes. It is read only once it is known to be
        // in use, and a pointer that is in use is null or points to what the table says.
        unsafe {
            let place = structure.add(offset).cast::<*const u8>();
            *place = match *field {
                Field::Selected(selector, value, field) if *structure.add(selector).cast::<i32>() == value => {
                    return self.deepen_field(structure, offset, field);
                }
                Field::Selected(..) => return Ok(()),
                Field::Conditional(name, field) => match (self.rules)(name) {
                    Some(true) => return self.deepen_field(structure, offset, field),
                    None if !(*place).is_null() => return Err(Uncopyable::UnknownRule(name)),
                    _ => {
                        // Drivers are known to walk these arrays even where Vulkan lets a program leave them out.
                        if let Field::Array(_, Length::Count(count)) = *field
                            && (name.ends_with(".pStages") || name.contains(".pColorAttachment"))
                        {
                            *structure.add(count).cast::<u32>() = 0;
                        }
                        std::ptr::null()
                    }
                },
                Field::Output => std::ptr::null(),
                _ if (*place).is_null() => return Ok(()),
                Field::Handle(kind) => {
                    self.note_object(kind, *place.cast());
                    return Ok(());
                }
                Field::Opaque => return Err(Uncopyable::OpaqueData),
                Field::Text => self.copy_bytes(*place, CStr::from_ptr((*place).cast()).count_bytes() + 1),
                Field::Chain => {
                    let s_type = *(*place).cast::<i32>();
                    let known = CHAINED.binary_search_by_key(&s_type, |&(known, _)| known);
                    let layout = &CHAINED[known.map_err(|_| Uncopyable::UnknownStructure(s_type))?].1;
                    self.copy_array(*place, &Elements::Structures(layout), 1)?
                }
                Field::Array(ref elements, ref length) => {
                    self.copy_array(*place, elements, count(structure, length))?
                }
            };
        }
        Ok(())
    }

    /// # Safety
    /// `first` points to `count` valid elements, or `count` is 0.
    unsafe fn copy_array(
        &mut self,
        first: *const u8,
        elements: &Elements,
        count: usize,
    ) -> Result<*mut u8, Uncopyable> {
        if count == 0 {
            return Ok(std::ptr::null_mut());
        }
        let size = match *elements {
            Elements::Plain(size) => size,
            Elements::Handles(_) => size_of::<u64>(),
            Elements::Structures(layout) => layout.size,
        };
        // SAFETY: the caller promises the elements, and the copy has as many.
        unsafe {
            let copy = self.copy_bytes(first, size * count);
            let mut each = (0..count).map(|index| copy.add(index * size));
            match *elements {
                Elements::Plain(_) => {}
                Elements::Handles(kind) => each.for_each(|handle| self.note_object(kind, *handle.cast())),
                Elements::Structures(layout) => each.try_for_each(|structure| self.deepen(structure, layout))?,
            }
            Ok(copy)
        }
    }

    /// # Safety
    /// `first` points to `size` bytes.
    unsafe fn copy_bytes(&mut self, first: *const u8, size: usize) -> *mut u8 {
        let mut block: Block = vec![MaybeUninit::uninit(); size.div_ceil(size_of::<u128>())];
        let copy = block.as_mut_ptr().cast::<u8>();
        // SAFETY: the caller promises the bytes, and the block has room for them.
        unsafe { first.copy_to_nonoverlapping(copy, size) };
        self.blocks.push(block);
        copy
    }

    fn note_object(&mut self, kind: i32, handle: u64) {
        if handle != 0 {
            self.objects.push((vk::ObjectType::from_raw(kind), handle));
        }
    }
}

/// # Safety
/// `length` is from the layout of `structure`.
unsafe fn count(structure: *const u8, length: &Length) -> usize {
    // SAFETY: the table says that a number of this type is at this offset.
    unsafe {
        match *length {
            Length::One => 1,
            Length::Count(offset) => *structure.add(offset).cast::<u32>() as usize,
            Length::Size(offset) => *structure.add(offset).cast::<usize>(),
            Length::SampleMask(offset) => (*structure.add(offset).cast::<u32>()).div_ceil(32) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use shaderprof_gpu::chain::find;
    use vulkanalia::prelude::v1_0::*;

    use super::super::table;
    use super::*;
    use crate::arrays::{slice, text};

    type Info = vk::ComputePipelineCreateInfo;

    fn copy_of(info: Info, rules: Rules) -> Result<DeepCopy<Info>, Uncopyable> {
        // SAFETY: the tests point only to valid structures.
        unsafe { DeepCopy::new(&[info], &table::VkComputePipelineCreateInfo, rules) }
    }

    #[test]
    fn the_generated_sizes_are_those_of_the_bindings() {
        assert_eq!(table::VkComputePipelineCreateInfo.size, size_of::<Info>());
        assert_eq!(table::VkGraphicsPipelineCreateInfo.size, size_of::<vk::GraphicsPipelineCreateInfo>());
        assert_eq!(table::VkShaderCreateInfoEXT.size, size_of::<vk::ShaderCreateInfoEXT>());
    }

    #[test]
    fn a_copy_keeps_its_values_when_the_originals_change() {
        let (mut name, mut data, mut code) = (*b"main\0", [1, 2, 3], [7u32, 8]);
        let entries = [vk::SpecializationMapEntry { constant_id: 5, offset: 1, size: 2 }];
        let constants = vk::SpecializationInfo::builder().map_entries(&entries).data(&data).build();
        let mut inline = vk::ShaderModuleCreateInfo::builder().code(&code).code_size(8).build();
        let mut subgroups = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo {
            required_subgroup_size: 16,
            next: (&raw mut inline).cast(),
            ..Default::default()
        };
        let mut stage =
            vk::PipelineShaderStageCreateInfo::builder().name(&name).specialization_info(&constants).build();
        stage.next = (&raw const subgroups).cast();
        let copy = copy_of(Info { stage, layout: Handle::from_raw(9), ..Info::default() }, &|_| Some(false)).unwrap();
        (name[0], data[0], code[0], inline.code_size, subgroups.required_subgroup_size) = (b'x', 0, 0, 0, 0);
        std::hint::black_box((&name, &data, &code, &inline, &subgroups));

        let stage = copy.structures[0].stage;
        // SAFETY: the copy owns all that it points to.
        unsafe {
            let constants = *stage.specialization_info;
            assert_eq!(text(stage.name), "main");
            assert_eq!(slice(constants.data.cast::<u8>(), constants.data_size), [1, 2, 3]);
            assert_eq!(slice(constants.map_entries, constants.map_entry_count), entries);
            let inline = find::<vk::ShaderModuleCreateInfo>(stage.next).unwrap();
            assert_eq!(slice(inline.code, inline.code_size / 4), [7, 8]);
            let subgroups = find::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(stage.next).unwrap();
            assert_eq!(subgroups.required_subgroup_size, 16);
        }
        assert_eq!(copy.objects, [(vk::ObjectType::PIPELINE_LAYOUT, 9)]);
    }

    #[test]
    fn a_member_that_may_be_ignored_is_followed_only_by_its_rule() {
        let info = Info { base_pipeline_handle: Handle::from_raw(4), ..Info::default() };
        let base = |rule| copy_of(info, &|_| rule).map(|copy| (copy.structures[0].base_pipeline_handle, copy.objects));
        assert_eq!(base(Some(true)), Ok((Handle::from_raw(4), vec![(vk::ObjectType::PIPELINE, 4)])));
        assert_eq!(base(Some(false)), Ok((vk::Pipeline::null(), Vec::new())));
        assert_eq!(base(None), Err(Uncopyable::UnknownRule("VkComputePipelineCreateInfo.basePipelineHandle")));
    }

    #[test]
    fn an_unknown_structure_is_named_and_not_copied() {
        let unknown: [u64; 2] = [2_000_000_000, 0];
        let copy = copy_of(Info { next: unknown.as_ptr().cast(), ..Info::default() }, &|_| Some(false));
        assert_eq!(copy.err(), Some(Uncopyable::UnknownStructure(2_000_000_000)));
    }
}
