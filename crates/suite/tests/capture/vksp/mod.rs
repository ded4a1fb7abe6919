//! vulkan-shader-profiler's interface: its files, flags, variables and program names.

mod description;
mod extractor;
mod layer;
mod runner;

use std::os::unix::fs::symlink;

use shaderprof_suite::shaderprof_binary;

use crate::support::*;

const MODULE: &str = "module.spv";
const BUFFERS: &str = "module.spv.buffers";

/// Runs `shaderprof extract` on the case's trace.
#[track_caller]
fn extract(program: &Program, id: &str, file: &str) -> Outcome {
    program.shaderprof(&["extract", Recording::FILE, "-d", id, "-o", file]).succeeded()
}

/// Runs the binary through a link named `vulkan-shader-profiler-NAME`.
fn linked(program: &Program, name: &str, arguments: &[&str]) -> Outcome {
    let link = program.path(&format!("vulkan-shader-profiler-{name}"));
    if !link.exists() {
        symlink(shaderprof_binary(), &link).unwrap();
    }
    let mut command = program.tool(link);
    command.args(arguments);
    program.run(command)
}

/// The program with the layer enabled by its name, and none of our own variables.
fn with_layer(program: &Program) -> Program {
    let printed = program.shaderprof(&["env", "-o", "unused.pftrace"]).succeeded();
    assert!(printed.stdout.contains("VK_LAYER_SHADER_PROFILER"), "{printed}");
    let exports = printed.stdout.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    let for_loader = exports.filter(|(name, _)| name.starts_with("VK_"));
    for_loader.fold(program.clone(), |program, (name, value)| program.with_variable(name, value.trim_matches('\'')))
}

/// Runs the program with the layer and `variables`, and checks that its output is unchanged.
#[track_caller]
fn run_with_layer(program: &Program, variables: &[(&str, &str)]) -> Outcome {
    let layered =
        variables.iter().fold(with_layer(program), |program, (name, value)| program.with_variable(name, value));
    let outcome = layered.run(layered.command()).succeeded();
    program.assert_same_output(&outcome);
    outcome
}

const PUSHED: [u32; 4] = [0x0403_0201, 0xa1b2_c3d4, 0x0bad_f00d, 7];
const LOD_BIAS: f32 = 0.1;
const MIN_LOD: f32 = 1.0e-7;
const MAX_LOD: f32 = 1.0;
const INPUT_RANGE: u64 = 404;

/// Dispatch 1 uses a rewritten descriptor, overwritten push constants, a sampler with awkward
/// floats and a padded linear image. It is executed three times, and each result is output.
fn typical_program(gpu: &Gpu) {
    gpu.execute(&[Kernel::reading(gpu, input(gpu).handle).record()]);
    let image = Texture::sampled(gpu, &sampled_info(RGBA).tiling(vk::ImageTiling::LINEAR));
    let swizzle = vk::ComponentMapping { r: vk::ComponentSwizzle::G, a: vk::ComponentSwizzle::B, ..Default::default() };
    let image = image.descriptor_of(image.view_info(vk::ImageViewType::_2D).components(swizzle));
    let bindings = [
        Binding::storage(0, input(gpu).handle),
        Binding::images(1, Kind::SAMPLED_IMAGE, &[image]),
        Binding::samplers(2, &[sampler(gpu, linear().mip_lod_bias(LOD_BIAS).min_lod(MIN_LOD).max_lod(MAX_LOD))]),
        Binding::buffers(3, Kind::UNIFORM_BUFFER, &[uniform_input(gpu)]),
        Binding::texels(5, Kind::UNIFORM_TEXEL_BUFFER, &[texel_input(gpu)]),
    ];
    let kernel = Kernel::new(gpu, &typical_shader(""), &[Set::new(gpu, &bindings)]);
    kernel.sets[1].write(gpu, &[Binding::storages(0, &[range(input(gpu).handle, STEP, INPUT_RANGE)])]);
    let cmd = gpu.record(|cmd| {
        kernel.push(cmd, 0, &[PUSHED[0], 0, 0, PUSHED[3]]);
        kernel.push(cmd, 4, &PUSHED[1..3]);
        kernel.bind_and_dispatch(cmd);
    });
    for _ in 0..3 {
        kernel.submit(cmd);
    }
}

fn typical_shader(more: &str) -> Shader {
    let declarations = "layout(push_constant) uniform Pushed { uvec4 pushed; }; WORDS(0) s; ROWS(3) u;
        layout(AT(1)) uniform texture2D t; layout(AT(2)) uniform sampler f; layout(AT(5)) uniform usamplerBuffer b;";
    let body = "take(pushed); take(s.words[i % s.words.length()]); take(u.rows[i % 16]);
        take(textureLod(sampler2D(t, f), p.xy, 0)); take(texelFetch(b, int(i)).x);";
    mixer(declarations, &format!("{POINT} {body} {more}"))
}

/// The result of a program's execution number `index`.
fn result_of(program: &Program, index: usize) -> &[u8] {
    program.output.chunks(RESULT_BYTES as usize).nth(index).unwrap()
}
