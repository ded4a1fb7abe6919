//! Reads the dispatch out of a module of any revision, and repairs the module.

use std::collections::{BTreeMap, HashMap};

use shaderprof_base::{DispatchId, SpecConstant};
use shaderprof_spirv::{Id, Module, Op, START_COUNTER, STOP_COUNTER, VKSP_SET_PREFIX, decode_string};

use super::buffers::{Entry, Place};
use super::{
    BUFFER, COMPUTE_STAGE, CONFIGURATION, EXTRAS_PREFIX, Extras, IMAGE, INSTRUCTIONS, Imported, PUSH_CONSTANTS,
    SAMPLER, SPECIALIZATION_MAP_ENTRY, remove_description,
};
use crate::check::MAX_PUSH_CONSTANT_BYTES;
use crate::{
    Binding, Buffer, BufferRange, Descriptor, DescriptorKind, Dispatch, Error, Image, ImageView, Memory, Sampler,
};

const DEVICE_LOCAL: u32 = 1;
/// The format does not record the size of the layout's push constant range, so it is taken to be at least this, which
/// every device offers.
const MIN_PUSH_CONSTANT_BYTES: usize = 128;
const MAX_PUSHED_BYTES: u64 = 16 << 20;
const MAX_ARRAY_ELEMENTS: u64 = 1 << 20;

/// The module's constants and strings, which operands refer to by id.
struct Values {
    constants: HashMap<Id, u32>,
    strings: HashMap<Id, String>,
}

/// Reads the operands of one instruction. From revision 4 on they are ids, and before that they are literals.
struct Operands<'a> {
    name: &'static str,
    words: &'a [u32],
    ids: Option<&'a Values>,
}

impl Operands<'_> {
    fn error(&self, problem: &str) -> Error {
        Error::Unusable(format!("its {} instruction {problem}; correct it, or extract the module again", self.name))
    }

    fn word(&mut self) -> Result<u32, Error> {
        let &word = self.words.split_off_first().ok_or_else(|| self.error("has too few operands"))?;
        Ok(word)
    }

    fn number(&mut self) -> Result<u32, Error> {
        let word = self.word()?;
        let Some(Values { constants, .. }) = self.ids else { return Ok(word) };
        constants.get(&word).copied().ok_or_else(|| self.error("has an operand that is not a 32-bit constant"))
    }

    fn numbers<const N: usize>(&mut self) -> Result<[u32; N], Error> {
        let mut numbers = [0; N];
        numbers.iter_mut().try_for_each(|number| self.number().map(|value| *number = value))?;
        Ok(numbers)
    }

    /// Reads an operand that only later revisions have. It is 0 if it is missing.
    fn optional_number(&mut self) -> Result<u32, Error> {
        if self.words.is_empty() { Ok(0) } else { self.number() }
    }

    fn string(&mut self) -> Result<String, Error> {
        if let Some(Values { strings, .. }) = self.ids {
            return strings
                .get(&self.word()?)
                .cloned()
                .ok_or_else(|| self.error("has an operand that is not a string"));
        }
        let (text, length) = decode_string(self.words);
        self.words = self.words.get(length..).ok_or_else(|| self.error("has too few operands"))?;
        Ok(text)
    }

    fn bytes(&mut self, size: u32) -> Result<Vec<u8>, Error> {
        let bytes = hex::decode(self.string()?).ok().filter(|bytes| bytes.len() == size as usize);
        bytes.ok_or_else(|| self.error(&format!("does not hold {size} bytes in hexadecimal")))
    }

    /// Reads the bits of a float. vulkan-shader-profiler's extractor writes the bits as if they were the number, so
    /// that 1.0 arrives as 1065353216.0. Such a value is converted back.
    fn float_bits(&mut self) -> Result<u32, Error> {
        let bits = self.number()?;
        let value = f32::from_bits(bits);
        Ok(if (8_388_608.0..4_294_967_296.0).contains(&value) { value as u32 } else { bits })
    }
}

#[derive(Default)]
struct Importer {
    dispatch: Dispatch,
    configured: bool,
    specialization_data: Vec<u8>,
    specialization_map: Vec<[u32; 3]>,
    pushed_bytes: u64,
    pushes: Vec<(usize, Vec<u8>)>,
    bindings: BTreeMap<(u32, u32), Binding>,
    entries: BTreeMap<(u32, u32), Entry>,
}

/// Reads the dispatch that a module describes. The dispatch's own module no longer holds that description.
pub fn import(mut module: Module) -> Result<Imported, Error> {
    let revisions: HashMap<Id, u32> = (module.imports())
        .filter_map(|(id, name)| Some((id, name.strip_prefix(VKSP_SET_PREFIX)?.parse().ok()?)))
        .collect();
    if let Some(&newer) = revisions.values().find(|&&revision| revision > 4) {
        return Err(Error::Newer(newer.into()));
    }
    let constants = (module.instructions())
        .filter(|instruction| instruction.is(Op::Constant) && instruction.operands.len() == 3)
        .map(|constant| (constant.word(1), constant.word(2)))
        .collect();
    let values = Values { constants, strings: module.strings() };

    let mut importer = Importer::default();
    for instruction in module.instructions().filter(|instruction| instruction.is(Op::ExtInst)) {
        let Some(&revision) = revisions.get(&instruction.word(2)) else { continue };
        let number = instruction.word(3);
        let name = INSTRUCTIONS.get(number.wrapping_sub(1) as usize).copied().unwrap_or("VkspReflection");
        let ids = (revision >= 4).then_some(&values);
        importer.read(number, Operands { name, words: instruction.words_from(4), ids })?;
    }
    let extras = values.strings.values().find_map(|text| serde_json::from_str(text.strip_prefix(EXTRAS_PREFIX)?).ok());
    repair(&mut module, &revisions);
    importer.finish(&module, extras.unwrap_or_default())
}

/// Makes the module valid. Of the instruction set's instructions only the counters stay, converted to revision 4.
fn repair(module: &mut Module, revisions: &HashMap<Id, u32>) {
    let current = module.import_non_semantic(&format!("{VKSP_SET_PREFIX}4"));
    remove_description(module);
    module.remove_if(|import| import.is(Op::ExtInstImport) && revisions.get(&import.word(0)).is_some_and(|&r| r < 4));
    module.edit_code(|module, instruction| {
        if instruction.is(Op::ExtInst) && revisions.get(&instruction.word(2)).is_some_and(|&revision| revision < 4) {
            instruction.operands[2] = current;
            if instruction.word(3) == START_COUNTER {
                let name = module.add_string(&instruction.string(4));
                instruction.operands.truncate(4);
                instruction.operands.push(name);
            }
        }
    });
    module.relax_vksp_probes();
    module.raise_version(module.version);
}

impl Importer {
    fn read(&mut self, number: u32, mut operands: Operands) -> Result<(), Error> {
        match number {
            CONFIGURATION if self.configured => {}
            CONFIGURATION => self.configuration(operands)?,
            PUSH_CONSTANTS => {
                let [offset, size] = operands.numbers()?;
                let end = u64::from(offset) + u64::from(size);
                Error::check_limit("the end of its push constants", end, MAX_PUSH_CONSTANT_BYTES)?;
                self.pushed_bytes += u64::from(size);
                Error::check_limit("the size of all its PushConstants together", self.pushed_bytes, MAX_PUSHED_BYTES)?;
                self.pushes.push((offset as usize, operands.bytes(size)?));
            }
            SPECIALIZATION_MAP_ENTRY => self.specialization_map.push(operands.numbers()?),
            BUFFER | IMAGE | SAMPLER => self.descriptor(number, operands)?,
            START_COUNTER | STOP_COUNTER => {}
            _ => return Err(operands.error(&format!("has the unknown number {number}"))),
        }
        Ok(())
    }

    fn configuration(&mut self, mut operands: Operands) -> Result<(), Error> {
        let extensions = operands.string()?;
        self.dispatch.origin.extensions =
            extensions.split('.').filter(|name| !name.is_empty()).map(From::from).collect();
        let size = operands.number()?;
        self.specialization_data =
            if size == 0 { operands.string().map(|_| Vec::new())? } else { operands.bytes(size)? };
        self.dispatch.shader.name = operands.string()?;
        self.dispatch.shader.entry_point = operands.string()?;
        self.dispatch.grid.groups = operands.numbers()?;
        self.dispatch.id = DispatchId(operands.optional_number()?.into());
        self.configured = true;
        Ok(())
    }

    fn descriptor(&mut self, number: u32, mut operands: Operands) -> Result<(), Error> {
        let [set, binding, raw_kind] = operands.numbers()?;
        let kind = DescriptorKind::from_raw(raw_kind as i32).ok_or_else(|| operands.error("has an unknown type"))?;
        let new = || Binding {
            set,
            binding,
            kind,
            count: 1,
            stage_flags: COMPUTE_STAGE,
            writable: true,
            descriptors: vec![Descriptor::default()],
            inline_data: Vec::new(),
        };
        // A combined image sampler is described as an image and a sampler at one binding. If a binding is described
        // twice in the same way, the first description counts.
        let descriptor = &mut self.bindings.entry((set, binding)).or_insert_with(new).descriptors[0];
        let (memory_size, place) = match number {
            SAMPLER if descriptor.sampler.is_none() => {
                descriptor.sampler = Some(sampler(&mut operands)?);
                return Ok(());
            }
            BUFFER if descriptor.part().is_none() => {
                let (buffer, range) = buffer(&mut operands, kind, self.dispatch.buffers.len())?;
                descriptor.buffer = Some(range);
                self.dispatch.buffers.push(buffer);
                (buffer.size, Place::Buffer(range))
            }
            IMAGE if descriptor.part().is_none() => {
                let (image, view, offset) = image(&mut operands, self.dispatch.images.len())?;
                descriptor.image = Some(view);
                self.dispatch.images.push(image.clone());
                (image.memory_size, Place::Image { index: view.image, image, offset })
            }
            _ => return Ok(()),
        };
        self.entries.insert((set, binding), Entry { set, binding, memory_size, place });
        Ok(())
    }

    fn finish(mut self, module: &Module, extras: Extras) -> Result<Imported, Error> {
        if !self.configured {
            return Err(Error::Unusable(
                "it is a plain module, with no Configuration instruction to say how to run it; \
                 make one that has with `shaderprof extract`, or use `shaderprof capture`"
                    .into(),
            ));
        }
        let mut dispatch = self.dispatch;
        for [id, offset, size] in self.specialization_map {
            Error::check_limit("the size of a specialization constant", size.into(), 8)?;
            let value = self.specialization_data.get(offset as usize..offset as usize + size as usize);
            let outside = || Error::Damaged(format!("specialization constant {id} lies outside its data"));
            dispatch.shader.specialization.push(SpecConstant { id, value: value.ok_or_else(outside)?.to_vec() });
        }
        // The module lists the pushes newest first, and a later one overwrites an earlier one.
        for (offset, bytes) in self.pushes.into_iter().rev() {
            let end = offset + bytes.len();
            let size = end.next_multiple_of(4).max(MIN_PUSH_CONSTANT_BYTES).max(dispatch.push_constants.len());
            dispatch.push_constants.resize(size, 0);
            dispatch.push_constants[offset..end].copy_from_slice(&bytes);
        }

        let elements = extras.counts.values().map(|&count| u64::from(count)).sum();
        Error::check_limit("the number of its array elements", elements, MAX_ARRAY_ELEMENTS)?;
        for binding in self.bindings.values_mut() {
            binding.count = extras.counts.get(&format!("{}.{}", binding.set, binding.binding)).copied().unwrap_or(1);
            let first = binding.descriptors[0];
            binding.descriptors = (0..binding.count).map(|element| Descriptor { element, ..first }).collect();
        }
        self.bindings.extend(extras.inline_blocks.into_iter().map(|block| ((block.set, block.binding), block)));
        dispatch.bindings = self.bindings.into_values().collect();

        let shader = &mut dispatch.shader;
        shader.module = module.to_bytes().into();
        shader.hash = extras.hash.unwrap_or_else(|| shader.computed_hash());
        shader.required_subgroup_size = extras.required_subgroup_size;
        shader.varying_subgroup_size = extras.varying_subgroup_size;
        shader.full_subgroups = extras.full_subgroups;
        dispatch.grid.base = extras.base;
        dispatch.notes = extras.notes;
        let origin = &mut dispatch.origin;
        (origin.device, origin.driver_traits, origin.features) = (extras.device, extras.driver_traits, extras.features);
        (origin.subgroup_size, origin.gpu_ns) = (extras.subgroup_size, extras.gpu_ns);
        dispatch.check()?;
        Ok(Imported { dispatch, entries: self.entries.into_values().collect() })
    }
}

/// Reads a buffer's description. The buffer stands for its whole allocation, as an entry of a `.buffers` file does.
fn buffer(operands: &mut Operands, kind: DescriptorKind, index: usize) -> Result<(Buffer, BufferRange), Error> {
    let [_flags, _families, _sharing, size, _usage, range, offset, memory_size, type_index, bind_offset] =
        operands.numbers()?;
    let (_view_flags, format) = (operands.optional_number()?, operands.optional_number()?);
    let range = BufferRange {
        buffer: index,
        offset: u64::from(bind_offset) + u64::from(offset),
        size: if range == u32::MAX { size.saturating_sub(offset) } else { range }.into(),
        format: kind.is_texel_buffer().then_some(format as i32),
    };
    Ok((Buffer { size: memory_size.into(), memory: Memory { properties: DEVICE_LOCAL, type_index } }, range))
}

/// Reads an image's description: the image, its view, and its offset in its allocation.
fn image(operands: &mut Operands, index: usize) -> Result<(Image, ImageView, u64), Error> {
    let [layout, flags, image_type, format, width, height, depth, levels, layers, samples] = operands.numbers()?;
    let [tiling, usage, _sharing, _families, _initial_layout] = operands.numbers()?;
    let [aspect, base_level, level_count, base_layer, layer_count] = operands.numbers()?;
    let [_view_flags, view_type, view_format, a, b, g, r, memory_size, type_index, bind_offset] = operands.numbers()?;
    if samples != 1 {
        return Err(operands.error("describes a multisampled image, which cannot be replayed"));
    }
    let remaining = |count, base, all: u32| if count == u32::MAX { all.saturating_sub(base) } else { count };
    let view = ImageView {
        image: index,
        layout: layout as i32,
        view_type: view_type as i32,
        format: view_format as i32,
        swizzle: [r, g, b, a].map(|component| component as i32),
        aspect,
        base_level,
        levels: remaining(level_count, base_level, levels),
        base_layer,
        layers: remaining(layer_count, base_layer, layers),
    };
    let mut image = Image {
        flags,
        image_type: image_type as i32,
        format: format as i32,
        extent: [width, height, depth],
        levels,
        layers,
        tiling: tiling as i32,
        usage,
        memory: Memory { properties: DEVICE_LOCAL, type_index },
        memory_size: memory_size.into(),
        planes: Vec::new(),
    };
    image.planes = image.planes_of(&view).collect();
    Ok((image, view, bind_offset.into()))
}

fn sampler(operands: &mut Operands) -> Result<Sampler, Error> {
    let [flags, mag_filter, min_filter, mipmap_mode, u, v, w] = operands.numbers()?;
    let lod_bias_bits = operands.float_bits()?;
    let (anisotropy, max_anisotropy_bits) = (operands.number()?, operands.float_bits()?);
    let [compare, compare_op] = operands.numbers()?;
    let (min_lod_bits, max_lod_bits) = (operands.float_bits()?, operands.float_bits()?);
    let [border_color, unnormalized] = operands.numbers()?;
    Ok(Sampler {
        flags,
        mag_filter: mag_filter as i32,
        min_filter: min_filter as i32,
        mipmap_mode: mipmap_mode as i32,
        address_modes: [u, v, w].map(|mode| mode as i32),
        lod_bias_bits,
        max_anisotropy_bits: (anisotropy != 0).then_some(max_anisotropy_bits),
        compare_op: (compare != 0).then_some(compare_op as i32),
        min_lod_bits,
        max_lod_bits,
        border_color: border_color as i32,
        unnormalized_coordinates: unnormalized != 0,
        ..Sampler::default()
    })
}
