//! One kernel that the tests capture and edit.

use std::fs;

use serde_json::Value;
pub use shaderprof_suite::prelude::*;

pub const CAPTURE: &str = "old.spcap";
pub const GROUPS: u32 = 4;
pub const COUNT: u32 = 64 * GROUPS;
/// The program sets the constant `SCALE` to 3.
pub const KERNEL: &str = "
    layout(local_size_x = 64, local_size_x_id = 0) in;
    layout(constant_id = 1) const float SCALE = 1.0;
    layout(constant_id = 2) const int STEPS = 1;
    layout(constant_id = 3) const bool NEGATE = false;
    layout(constant_id = 4) const uint TILE = 1;
    layout(push_constant) uniform Pushed { uint count; };
    layout(binding = 0) readonly buffer Source { float source[]; };
    layout(binding = 1) buffer Result { float result[]; };
    layout(binding = 2) buffer Tally { float total; uint tally[]; };
    shared float tile[TILE * 2 * gl_WorkGroupSize.x];
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i >= count) return;
        uint x = i;
        for (int step = 0; step < STEPS; step++) x = (x ^ (x >> 15)) * 1664525u + 1;
        tile[gl_LocalInvocationID.x] = source[i];
        float value = tile[gl_LocalInvocationID.x] * SCALE;
        result[i] = NEGATE || x == count ? -value : value;
        tally[i] += i;
    }";

pub fn plain() -> Case {
    Case::new(Setup::vulkan(1, 1))
}

/// Runs the kernel twice, so the second dispatch finds its result there already. `source[i]` is `i`.
pub fn twice(gpu: &Gpu) {
    let floats = |values: Vec<f32>| gpu.buffer_with(&values, vk::BufferUsageFlags::STORAGE_BUFFER);
    let [result, tally] = [0, 1].map(|extra| floats(vec![0.0; COUNT as usize + extra]));
    let source = floats((0..COUNT).map(|index| index as f32).collect());
    let (set_layout, set) = gpu.storage_set(&[source.handle, result.handle, tally.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 4);
    let (shader, scale) = (Shader::compute("scale", KERNEL), 3f32.to_ne_bytes());
    let entries = [vk::SpecializationMapEntry { constant_id: 1, offset: 0, size: 4 }];
    let constants = vk::SpecializationInfo::builder().map_entries(&entries).data(&scale);
    let pipeline =
        gpu.compute_pipeline_of(layout, &shader.stage_info(gpu.module(&shader)).specialization_info(&constants));
    gpu.run(|cmd| {
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        gpu.push(cmd, layout, 0, &[COUNT]);
        for _ in 0..2 {
            validated!(gpu.cmd_dispatch(cmd, GROUPS, 1, 1));
            gpu.barrier(cmd);
        }
    });
    output(&result.bytes());
}

/// Runs `check` with a capture of the program's dispatch `id`.
pub fn captured(id: &'static str, check: impl Fn(&Program)) -> impl Fn(&Program) {
    move |program| {
        program.under(&["capture", "-d", id, "-o", CAPTURE]).succeeded();
        check(program);
    }
}

/// The source with each first text replaced by the second.
pub fn edited(source: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(format!("#version 460\n{source}"), |source, (from, to)| {
        assert!(source.contains(from), "{from}");
        source.replace(from, to)
    })
}

pub fn write_module(program: &Program, name: &str, shader: &Shader) {
    fs::write(program.path(name), shader.words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>()).unwrap();
}

/// Compares with the fewest timed runs that give an interval.
pub fn compare(program: &Program, flags: &[&str]) -> Outcome {
    program.shaderprof(&[&["compare", CAPTURE, "--time-limit", "0"], flags].concat())
}

pub fn try_source(program: &Program, source: &str, flags: &[&str]) -> Outcome {
    fs::write(program.path("new.comp"), source).unwrap();
    compare(program, &[&["--with", "new.comp"], flags].concat())
}

#[track_caller]
pub fn with_edits(program: &Program, edits: &[(&str, &str)], flags: &[&str]) -> Value {
    try_source(program, &edited(KERNEL, edits), &[flags, &["--json"]].concat()).succeeded().json()
}

#[track_caller]
pub fn assert_fails(outcome: Outcome, phrases: &[&str]) {
    let outcome = outcome.exited_with(1);
    assert!(
        outcome.stdout.is_empty() && phrases.iter().all(|phrase| outcome.stderr.contains(phrase)),
        "{phrases:?}: {outcome}"
    );
}
