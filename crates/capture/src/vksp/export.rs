//! Writes a dispatch into its module, as instructions of revision 4 of `NonSemantic.VkspReflection`.

use shaderprof_spirv::{Id, Instruction, Module, Op, VKSP_SET_PREFIX};

use super::{
    BUFFER, COMPUTE_STAGE, CONFIGURATION, EXTRAS_PREFIX, Extras, IMAGE, PUSH_CONSTANTS, SAMPLER,
    SPECIALIZATION_MAP_ENTRY, remove_description,
};
use crate::{Binding, BufferRange, DescriptorKind, Dispatch, Error, ImageView, Sampler};

/// The `VkBufferUsageFlags` of every exported buffer: both directions of transfer, and texel, uniform and storage use.
const BUFFER_USAGE: u32 = 0x3f;
/// vulkan-shader-profiler allocates exactly `memorySize` bytes, so sizes are rounded up by as much as any driver would.
const ALLOCATION_STEP: u64 = 256;
/// A string must fit in one instruction, which has at most 65,535 words.
const MAX_STRING_BYTES: u64 = 260_000;

/// Returns a module that describes the dispatch, and notes on what the format could not express.
pub fn export(dispatch: &Dispatch) -> Result<(Module, Vec<String>), Error> {
    let mut module = Module::parse(&dispatch.shader.module)?;
    remove_description(&mut module);
    let set = module.import_non_semantic(&format!("{VKSP_SET_PREFIX}4"));
    let (shader, origin) = (&dispatch.shader, &dispatch.origin);
    let extras = Extras {
        hash: Some(shader.hash),
        device: origin.device.clone(),
        driver_traits: origin.driver_traits,
        features: origin.features.clone(),
        subgroup_size: origin.subgroup_size,
        gpu_ns: origin.gpu_ns,
        required_subgroup_size: shader.required_subgroup_size,
        varying_subgroup_size: shader.varying_subgroup_size,
        full_subgroups: shader.full_subgroups,
        base: dispatch.grid.base,
        notes: dispatch.notes.clone(),
        ..Extras::default()
    };
    let mut exporter = Exporter { module, set, dispatch, extras, ours_only: Vec::new() };
    exporter.pipeline()?;
    dispatch.bindings.iter().try_for_each(|binding| exporter.binding(binding))?;

    let json = serde_json::to_string(&exporter.extras).map_err(std::io::Error::from)?;
    exporter.string(&format!("{EXTRAS_PREFIX}{json}"))?;
    let Exporter { module, extras: Extras { mut notes, .. }, ours_only, .. } = exporter;
    notes.extend(ours_only.into_iter().map(|what| {
        format!("The format cannot express {what}. `shaderprof replay` restores it; other readers will not.")
    }));
    Ok((module, notes))
}

/// The extensions that matter to shaders. vulkan-shader-profiler enables every one that is listed, and fails on an
/// empty list.
fn extension_list(dispatch: &Dispatch) -> String {
    const FOR_SHADERS: [&str; 9] = [
        "shader_",
        "bit_storage",
        "variable_pointers",
        "memory_model",
        "subgroup",
        "_layout",
        "cooperative",
        "buffer_device_address",
        "spirv",
    ];
    let relevant = dispatch.origin.extensions.iter().filter(|name| FOR_SHADERS.iter().any(|word| name.contains(word)));
    relevant.fold(".VK_KHR_storage_buffer_storage_class".to_owned(), |list, name| format!("{list}.{name}"))
}

struct Exporter<'a> {
    module: Module,
    set: Id,
    dispatch: &'a Dispatch,
    extras: Extras,
    /// Phrases for the things that only [`Extras`] carries, and that other readers therefore miss.
    ours_only: Vec<String>,
}

impl Exporter<'_> {
    fn string(&mut self, text: &str) -> Result<Id, Error> {
        Error::check_limit("the length of a string in the module", text.len() as u64, MAX_STRING_BYTES)?;
        Ok(self.module.add_string(&text.replace('\0', " ")))
    }

    fn numbers(&mut self, values: &[u32]) -> Vec<Id> {
        values.iter().map(|&value| self.module.uint(value)).collect()
    }

    fn emit(&mut self, instruction: u32, operands: &[Id]) {
        let head = [self.module.void_type(), self.module.new_id(), self.set, instruction];
        self.module.push_global(Instruction::new(Op::ExtInst, &[&head, operands].concat()));
    }

    fn emit_numbers(&mut self, instruction: u32, groups: &[&[u32]]) {
        let operands = self.numbers(&groups.concat());
        self.emit(instruction, &operands);
    }

    fn pipeline(&mut self) -> Result<(), Error> {
        let Dispatch { id, shader, grid, push_constants, .. } = self.dispatch;
        let data: Vec<u8> = shader.specialization.iter().flat_map(|constant| constant.value.clone()).collect();
        let mut operands = vec![self.string(&extension_list(self.dispatch))?, self.module.uint(data.len() as u32)];
        for text in [&hex::encode(data), &shader.name, &shader.entry_point] {
            operands.push(self.string(text)?);
        }
        operands.extend(self.numbers(&grid.groups));
        Error::check_limit("the dispatch id", id.0, u32::MAX.into())?;
        operands.push(self.module.uint(id.0 as u32));
        self.emit(CONFIGURATION, &operands);

        if !push_constants.is_empty() {
            let mut operands = self.numbers(&[0, push_constants.len() as u32]);
            operands.extend([self.string(&hex::encode(push_constants))?, self.module.uint(COMPUTE_STAGE)]);
            self.emit(PUSH_CONSTANTS, &operands);
        }
        let mut offset = 0;
        for constant in &shader.specialization {
            let size = constant.value.len() as u32;
            self.emit_numbers(SPECIALIZATION_MAP_ENTRY, &[&[constant.id, offset, size]]);
            offset += size;
        }

        if grid.base != [0; 3] {
            self.ours_only.push("the base workgroup".into());
        }
        if shader.required_subgroup_size.is_some() || shader.varying_subgroup_size || shader.full_subgroups {
            self.ours_only.push("subgroup size control".into());
        }
        if shader.robustness.is_some() {
            self.note_loss("the pipeline's own robustness", "it is left out");
        }
        if self.module.uses_device_addresses() {
            self.note_loss("buffers that are reached by device address", "they are left out");
        }
        Ok(())
    }

    /// Notes that the format cannot express `what`, and what a replay gets `instead`.
    fn note_loss(&mut self, what: &str, instead: &str) {
        self.extras.notes.push(format!("The format cannot express {what}: {instead}. `shaderprof capture` can."));
    }

    fn binding(&mut self, binding: &Binding) -> Result<(), Error> {
        if binding.kind == DescriptorKind::InlineUniformBlock {
            self.ours_only.push(format!("the inline uniform block at {binding}"));
            self.extras.inline_blocks.push(binding.clone());
            return Ok(());
        }
        let is_written =
            |descriptor: &&crate::Descriptor| descriptor.part().is_some() || binding.kind == DescriptorKind::Sampler;
        let descriptor = binding.descriptors.iter().find(is_written).ok_or_else(|| {
            Error::Unusable(format!(
                "{binding} is null or empty, which the format cannot express; use `shaderprof capture`"
            ))
        })?;
        if binding.count > 1 {
            self.note_loss(&format!("the array at {binding}"), "one element stands for all");
            self.extras.counts.insert(format!("{}.{}", binding.set, binding.binding), binding.count);
        }
        if binding.kind == DescriptorKind::CombinedImageSampler {
            self.ours_only.push(format!("the combined image sampler at {binding}"));
        }
        let shares_memory = |(other, shared): (&Binding, &crate::Descriptor)| {
            (other.set, other.binding) < (binding.set, binding.binding) && shared.part() == descriptor.part()
        };
        if descriptor.part().is_some() && self.dispatch.descriptors().any(shares_memory) {
            self.note_loss(&format!("that {binding} overlaps another binding"), "each has its own memory");
        }

        let head = [binding.set, binding.binding, binding.kind as u32];
        if let Some(range) = &descriptor.buffer {
            self.buffer(binding, &head, range)?;
        }
        if let Some(view) = &descriptor.image {
            self.image(binding, &head, view)?;
        }
        if let Some(sampler) = &descriptor.sampler {
            self.sampler(binding, &head, sampler);
        }
        Ok(())
    }

    fn buffer(&mut self, binding: &Binding, head: &[u32], range: &BufferRange) -> Result<(), Error> {
        let memory_size = size_operand(binding, range.size.next_multiple_of(ALLOCATION_STEP))?;
        let (size, memory_type) = (range.size as u32, self.dispatch.buffers[range.buffer].memory.type_index);
        let buffer = [0, 0, 0, size, BUFFER_USAGE, size, 0, memory_size, memory_type, 0];
        self.emit_numbers(BUFFER, &[head, &buffer, &[0, range.format.unwrap_or(0) as u32]]);
        Ok(())
    }

    fn image(&mut self, binding: &Binding, head: &[u32], view: &ImageView) -> Result<(), Error> {
        let image = &self.dispatch.images[view.image];
        if (view.base_level, view.levels, view.base_layer, view.layers) != (0, 1, 0, 1) {
            self.note_loss(&format!("contents beyond level 0 and layer 0 at {binding}"), "they are zero");
        }
        let [r, g, b, a] = view.swizzle.map(|component| component as u32);
        let groups: [&[u32]; 7] = [
            head,
            &[view.layout as u32, image.flags, image.image_type as u32, image.format as u32],
            &image.extent,
            &[image.levels, image.layers, 1, image.tiling as u32, image.usage, 0, 0, 0],
            &[view.aspect, view.base_level, view.levels, view.base_layer, view.layers],
            &[0, view.view_type as u32, view.format as u32, a, b, g, r],
            &[size_operand(binding, image.memory_size)?, image.memory.type_index, 0],
        ];
        self.emit_numbers(IMAGE, &groups);
        Ok(())
    }

    fn sampler(&mut self, binding: &Binding, head: &[u32], sampler: &Sampler) {
        if sampler.custom_border.is_some() || sampler.reduction_mode != 0 {
            self.note_loss(&format!("the custom border or reduction mode at {binding}"), "it is left out");
        }
        let border_color = if sampler.custom_border.is_some() { 0 } else { sampler.border_color as u32 };
        let groups: [&[u32]; 6] = [
            head,
            &[sampler.flags, sampler.mag_filter as u32, sampler.min_filter as u32, sampler.mipmap_mode as u32],
            &sampler.address_modes.map(|mode| mode as u32),
            &[
                sampler.lod_bias_bits,
                sampler.max_anisotropy_bits.is_some().into(),
                sampler.max_anisotropy_bits.unwrap_or(0),
            ],
            &[sampler.compare_op.is_some().into(), sampler.compare_op.unwrap_or(0) as u32],
            &[sampler.min_lod_bits, sampler.max_lod_bits, border_color, sampler.unnormalized_coordinates.into()],
        ];
        self.emit_numbers(SAMPLER, &groups);
    }
}

fn size_operand(binding: &Binding, size: u64) -> Result<u32, Error> {
    u32::try_from(size).map_err(|_| {
        Error::Unusable(format!(
            "{binding} has {size} bytes, and the format's sizes end at 4 GiB; use `shaderprof capture`"
        ))
    })
}
