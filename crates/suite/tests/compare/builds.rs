//! `compare` between shaders that were built in different ways: two captures, WGSL, and other generators.

use std::fs;

use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use serde_json::json;

use crate::support::*;

#[test]
fn another_capture_brings_its_push_constants_and_grid_to_the_old_inputs() {
    const WAY: &str = "WAY";
    plain().run(
        |gpu| {
            // The second build takes two words in each invocation, and is told so. It also runs on other data.
            let (each, first) = std::env::var(WAY).map_or((1, 0), |each| (each.parse().unwrap(), 9));
            let source = "layout(local_size_x = 32) in;
                layout(push_constant) uniform Pushed { uint each; };
                layout(binding = 0) buffer Data { uint values[]; };
                void main() { for (uint k = 0; k < each; k++) values[gl_GlobalInvocationID.x * each + k] *= 3; }";
            let data = gpu.buffer_with(&Vec::from_iter(first..first + 128_u32), vk::BufferUsageFlags::STORAGE_BUFFER);
            let (set_layout, set) = gpu.storage_set(&[data.handle]);
            let layout = gpu.pipeline_layout(&[set_layout], 4);
            gpu.run(|cmd| {
                gpu.bind_compute(cmd, gpu.compute_pipeline(layout, &Shader::compute("triple", source)));
                gpu.bind_sets(cmd, layout, &[set]);
                gpu.push(cmd, layout, 0, &[each]);
                validated!(gpu.cmd_dispatch(cmd, 4 / each, 1, 1));
            });
            output(&data.bytes());
        },
        captured("0", |program| {
            for (each, matches) in [("2", true), ("3", false)] {
                let other = program.with_variable(WAY, each);
                other.run(other.command_under(&["capture", "-d", "0", "-o", "new.spcap"])).succeeded();
                let found = compare(program, &["--with", "new.spcap", "--json"]).succeeded().json();
                assert_eq!((&found["inputs"], &found["outputs_match"]), (&json!("old"), &json!(matches)), "{found}");
            }
            assert_fails(compare(program, &["--with", "new.spcap", "-D", "X"]), &["new.spcap: it is a capture"]);
        }),
    );
}

const WGSL: &str = "
    override ROUNDS: u32 = 4;
    @group(0) @binding(3) var<storage, read> table: array<u32>;
    @group(0) @binding(5) var<storage, read> unused: array<u32>;
    @group(0) @binding(7) var<storage, read_write> values: array<u32>;
    var<workgroup> tile: array<u32, 32>;
    @compute @workgroup_size(32) fn mix(@builtin(global_invocation_id) id: vec3u) {
        var x = id.x;
        for (var k = 0u; k < ROUNDS; k++) { x = x * 5u + table[(x + k) % 64u] / (id.x + 1u); }
        tile[id.x % 32u] = x;
        values[id.x] = tile[id.x % 32u];
    }
    @compute @workgroup_size(1) fn unrelated() { values[0] = 1u; }";

/// Builds the kernel as wgpu does, for a program that has its checks on or off.
fn as_wgpu_builds(is_checked: bool) -> Shader {
    let module = naga::front::wgsl::parse_str(WGSL).unwrap();
    let info = naga::valid::Validator::new(Default::default(), Default::default()).validate(&module).unwrap();
    let pipeline = spv::PipelineOptions { shader_stage: naga::ShaderStage::Compute, entry_point: "mix".into() };
    let entry = Some((pipeline.shader_stage, "mix"));
    let (module, info) =
        naga::back::pipeline_constants::process_overrides(&module, &info, entry, &Default::default()).unwrap();
    let policy = if is_checked { BoundsCheckPolicy::Restrict } else { BoundsCheckPolicy::Unchecked };
    let renumber = |(binding, number)| {
        let info = spv::BindingInfo { descriptor_set: 0, binding: number, ..Default::default() };
        (naga::ResourceBinding { group: 0, binding }, info)
    };
    use spv::ZeroInitializeWorkgroupMemoryMode as Zeroing;
    let options = spv::Options {
        flags: spv::WriterFlags::LABEL_VARYINGS,
        binding_map: [(3, 0), (7, 1)].map(renumber).into(),
        bounds_check_policies: BoundsCheckPolicies { index: policy, buffer: policy, ..Default::default() },
        force_loop_bounding: is_checked,
        emit_int_div_checks: is_checked,
        zero_initialize_workgroup_memory: if is_checked { Zeroing::Polyfill } else { Zeroing::None },
        ..Default::default()
    };
    let words = spv::write_vec(&module, &info, &options, Some(&pipeline)).unwrap();
    Shader { stage: vk::ShaderStageFlags::COMPUTE, name: c"mix".into(), words }
}

#[test]
fn unedited_wgsl_is_built_into_the_very_module_that_was_captured() {
    for is_checked in [true, false] {
        // Current validation dislikes how naga lays out shared memory.
        let case = plain().with_counting_clock().tolerating("VUID-StandaloneSpirv-None-10684").on_one_driver();
        case.run(
            |gpu| {
                let buffers =
                    [(); 2].map(|()| gpu.buffer_with(&Vec::from_iter(0..64_u32), vk::BufferUsageFlags::STORAGE_BUFFER));
                let (set_layout, set) = gpu.storage_set(&buffers.map(|buffer| buffer.handle));
                let layout = gpu.pipeline_layout(&[set_layout], 0);
                gpu.run(|cmd| {
                    gpu.bind_compute(cmd, gpu.compute_pipeline(layout, &as_wgpu_builds(is_checked)));
                    gpu.bind_sets(cmd, layout, &[set]);
                    validated!(gpu.cmd_dispatch(cmd, 2, 1, 1));
                });
                output(&buffers[1].bytes());
            },
            captured("0", |program| {
                fs::write(program.path("kernel.WGSL"), format!("\u{feff}{}", WGSL.replace('\n', "\r\n"))).unwrap();
                let log = shaderprof_suite::parts::DriverLog::of(program);
                let found = compare(&log.program, &["--with", "kernel.WGSL", "--json"]).succeeded().json();
                assert_eq!((&found["verdict"], &found["outputs_match"]), (&json!("same"), &json!(true)));
                assert_eq!(log.modules().len(), 1);
                assert!(found["notes"].to_string().contains("their defaults: ROUNDS"), "{found}");

                let plain = WGSL.replace("override", "const").replace("@compute @workgroup_size(1) ", "");
                fs::write(program.path("plain.wgsl"), plain).unwrap();
                assert_eq!(
                    compare(program, &["--with", "plain.wgsl", "--json"]).succeeded().json()["outputs_match"],
                    true
                );

                let swept =
                    compare(program, &["--with", "kernel.WGSL", "--sweep-define", "ROUNDS=3,4", "--json"]).json();
                assert_eq!(
                    [&swept["wrong"][0]["values"], &swept["ranked"][0]["values"]],
                    [&json!({"ROUNDS": 3}), &json!({"ROUNDS": 4})]
                );
                assert_fails(compare(program, &["--with", "kernel.WGSL", "-D", "TILE=2"]), &["no override TILE"]);
            }),
        );
    }
}

#[test]
fn a_difference_in_generator_or_in_optimisation_gets_a_warning() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            let notes = |file| compare(program, &["--with", file, "--json"]).succeeded().json()["notes"].to_string();
            let mut shader = Shader::compute("scale", KERNEL);
            write_module(program, "same.spv", &shader);
            assert!(!notes("same.spv").contains("modules'"));

            let mut optimise = program.tool("spirv-opt");
            optimise.args(["-O", "same.spv", "-o", "optimised.spv"]);
            program.run(optimise).succeeded();
            assert!(notes("optimised.spv").contains("only the new one looks optimised"));

            shader.words[2] = 40 << 16;
            write_module(program, "slang.spv", &shader);
            assert!(notes("slang.spv").contains("the old is from glslang, and the new from Slang"));
        }),
    );
}

#[test]
fn why_lists_the_finding_that_an_edit_has_mended() {
    let strided = "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Data { uint values[]; };
        void main() { values[gl_LocalInvocationID.x * 64 + gl_WorkGroupID.x] += 1; }";
    plain().on_one_driver().run(
        |gpu| {
            shaderprof_suite::parts::dispatch_in_turn(gpu, &[Shader::compute("strided", strided)], 64, 1);
            output(b"ran");
        },
        captured("0", |program| {
            let source =
                edited(strided, &[("gl_LocalInvocationID.x * 64 + gl_WorkGroupID.x", "gl_GlobalInvocationID.x")]);
            let found = try_source(program, &source, &["--why", "--json"]).succeeded().json();
            let has_it = |list: &str| found["findings"][list].to_string().contains("uncoalesced");
            assert_eq!(["gone", "remaining", "new"].map(has_it), [true, false, false], "{found}");
            assert!(try_source(program, &source, &["--why", "--markdown"]).stdout.contains("- **Gone:** "));
        }),
    );
}
