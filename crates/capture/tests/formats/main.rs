//! Round trips through each file format, and files that are wrong.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod addresses;
mod spcap;
mod vksp;

use std::io::{self, Read};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shaderprof_base::{DispatchId, SpecConstant};
use shaderprof_capture::{
    Binding, Buffer, BufferRange, Contents, Descriptor, DescriptorKind, Dispatch, Grid, Image, ImageView, Memory, Part,
    Sampler, Shader, Side, Stream,
};
use shaderprof_spirv::{MAGIC, Op};

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// A compute shader that does nothing, so that any bindings fit it.
fn empty_shader() -> Shader {
    let instructions: [(Op, &[u32]); 10] = [
        (Op::Capability, &[1]),
        (Op::MemoryModel, &[0, 1]),
        (Op::EntryPoint, &[5, 3, u32::from_le_bytes(*b"main"), 0]),
        (Op::ExecutionMode, &[3, 17, 1, 1, 1]),
        (Op::TypeVoid, &[1]),
        (Op::TypeFunction, &[2, 1]),
        (Op::Function, &[1, 3, 0, 2]),
        (Op::Label, &[4]),
        (Op::Return, &[]),
        (Op::FunctionEnd, &[]),
    ];
    let mut words = vec![MAGIC, 0x1_0000, 0, 5, 0];
    for (op, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | op as u32);
        words.extend(operands);
    }
    let module = words.into_iter().flat_map(u32::to_le_bytes).collect();
    let mut shader = Shader { name: "empty".into(), module, entry_point: "main".into(), ..Shader::default() };
    shader.hash = shader.computed_hash();
    shader
}

fn bind(dispatch: &mut Dispatch, kind: DescriptorKind, descriptor: Descriptor) {
    let index = dispatch.bindings.len() as u32;
    let (set, binding, descriptors) = (index / 2, index % 2 * 3, vec![descriptor]);
    dispatch.bindings.push(Binding {
        set,
        binding,
        kind,
        count: 1,
        stage_flags: 0x20,
        writable: true,
        descriptors,
        inline_data: Vec::new(),
    });
}

fn with_buffers(sizes: &[u64]) -> Dispatch {
    let mut dispatch = Dispatch { shader: empty_shader(), ..Dispatch::default() };
    for (buffer, &size) in sizes.iter().enumerate() {
        dispatch.buffers.push(Buffer { size, memory: Memory { properties: 1, type_index: 0 } });
        let range = BufferRange { buffer, offset: 0, size, format: None };
        bind(&mut dispatch, DescriptorKind::StorageBuffer, Descriptor { buffer: Some(range), ..Descriptor::default() });
    }
    dispatch
}

prop_compose! {
    fn dispatches()(
        sizes in prop::collection::vec(1..5000u64, 0..4),
        (id, groups, name) in (any::<u32>(), any::<[u32; 3]>(), "\\PC{1,12}"),
        constants in prop::collection::vec(any::<[u8; 4]>(), 0..4),
        pushed in prop::collection::vec(any::<[u8; 4]>(), 32..40),
        (width, height, swizzle) in (1..20u32, 1..20u32, prop::array::uniform4(0..7i32)),
        (bias, max_lod) in (-8.0..8.0f32, 0.0..1000.0f32),
    ) -> Dispatch {
        let mut dispatch = with_buffers(&sizes);
        (dispatch.id, dispatch.push_constants) = (DispatchId(id.into()), pushed.concat());
        dispatch.grid = Grid { groups, ..Grid::default() };
        let shader = &mut dispatch.shader;
        shader.specialization =
            constants.iter().zip(0..).map(|(value, id)| SpecConstant { id, value: value.to_vec() }).collect();
        (shader.name, shader.hash) = (name, shader.computed_hash());

        const RGBA8: i32 = 37;
        let view =
            ImageView { view_type: 1, format: RGBA8, swizzle, aspect: 1, levels: 1, layers: 1, ..ImageView::default() };
        let (extent, memory) = ([width, height, 1], Memory { properties: 1, type_index: 0 });
        let mut image = Image { image_type: 1, format: RGBA8, extent, levels: 1, layers: 1, ..Image::default() };
        (image.memory, image.memory_size) = (memory, 4096);
        image.planes = image.planes_of(&view).collect();
        dispatch.images.push(image);
        let sampler = Sampler { lod_bias_bits: bias.to_bits(), max_lod_bits: max_lod.to_bits(), ..Sampler::default() };
        let combined = Descriptor { image: Some(view), sampler: Some(sampler), ..Descriptor::default() };
        bind(&mut dispatch, DescriptorKind::CombinedImageSampler, combined);
        dispatch
    }
}

/// Bytes that differ by part, side and position.
struct Patterns<'a>(&'a Dispatch);

impl Contents for Patterns<'_> {
    fn open(&self, part: Part, side: Side) -> io::Result<Option<Stream<'_>>> {
        let seed = format!("{part}{side:?}").bytes().map(u64::from).sum::<u64>();
        let mut bytes = vec![0; self.0.size_of(part) as usize];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        Ok(Some(Box::new(io::Cursor::new(bytes))))
    }
}

fn bytes_of(contents: &dyn Contents, part: Part, side: Side, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    contents.open(part, side)?.unwrap().take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}
