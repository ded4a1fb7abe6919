//! The ratio, and whether the outputs match.

use serde_json::json;
use shaderprof_suite::counting_clock::{MULTIPLY_TICKS, START_TICKS};

use crate::support::*;

#[test]
fn a_shader_matches_itself_and_its_ratio_lies_in_its_interval() {
    plain().run(
        twice,
        captured("0", |program| {
            let same = with_edits(program, &[], &[]);
            assert!(same["outputs_match"] == true && same["difference"].is_null() && same["varies"] == false, "{same}");
            let ratio = ["low", "estimate", "high"].map(|end| same["ratio"][end].as_f64().unwrap());
            assert!(ratio[0] > 0.0 && ratio.is_sorted(), "{same}");
        }),
    );
}

#[test]
fn the_ratio_is_that_of_the_work() {
    plain().with_counting_clock().run(
        twice,
        captured("0", |program| {
            // Besides its steps, the kernel multiplies its value by `SCALE`.
            let ticks = |steps: u32| f64::from(START_TICKS + (steps + 1) * MULTIPLY_TICKS);
            for (steps, verdict) in [(0, "faster"), (1, "same"), (1000, "slower")] {
                let found = with_edits(program, &[("STEPS = 1", &format!("STEPS = {steps}"))], &[]);
                assert!(found["verdict"] == verdict && found["outputs_match"] == true, "{found}");
                let error = found["ratio"]["estimate"].as_f64().unwrap() / (ticks(steps) / ticks(1)) - 1.0;
                assert!(error.abs() < 1e-9, "{found}");
            }
        }),
    );
}

#[test]
fn a_mismatch_has_its_first_and_its_largest_difference() {
    plain().run(
        twice,
        captured("0", |program| {
            let edit = [("* SCALE;", "* SCALE + (i == 2 ? 0.25 : i == 100 ? 1.5 : 0.0);")];
            let found = with_edits(program, &edit, &[]);
            let element = |offset, old, new, distance| {
                json!({
                    "binding": "0.1", "offset": offset, "type": "float32", "is_float": true,
                    "old": old, "new": new, "distance": distance,
                })
            };
            assert!(found["outputs_match"] == false && found["difference"]["count"] == 2, "{found}");
            assert_eq!(found["difference"]["first"], element(8, "6.0", "6.25", 0.25));
            assert_eq!(found["difference"]["largest"], element(400, "300.0", "301.5", 1.5));
            let text = try_source(program, &edited(KERNEL, &edit), &[]).succeeded();
            assert!(
                text.stdout.contains("OUTPUTS DIFFER")
                    && text.stdout.contains("301.5 in place of 300.0 (float32), at byte 400 of set 0, binding 1"),
                "{text}"
            );

            let [tight, loose] = ["0.01", "0.05"].map(|limit| with_edits(program, &edit, &["--tolerance", limit]));
            assert!(tight["outputs_match"] == false && tight["difference"]["beyond_tolerance"] == 1, "{tight}");
            assert!(loose["outputs_match"] == true && loose["difference"]["count"] == 2, "{loose}");
        }),
    );
}

#[test]
fn integers_do_not_pass_as_tiny_floats() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            let edit = [("+= i;", "+= i + 1;")];
            let found = with_edits(program, &edit, &["--tolerance", "0.5"]);
            assert!(found["outputs_match"] == false && found["difference"]["first"]["type"] == "uint32", "{found}");
            assert_eq!(with_edits(program, &edit, &["--tolerance", "0.5", "--as", "float32"])["outputs_match"], true);
        }),
    );
}

#[test]
fn a_write_to_an_input_is_a_mismatch_and_is_undone() {
    plain().run(
        twice,
        captured("0", |program| {
            let found = with_edits(program, &[("readonly", ""), ("+= i;", "+= i; if (i == 5) source[i] += 1.0;")], &[]);
            assert!(found["outputs_match"] == false && found["varies"] == false, "{found}");
            assert!(found["difference"]["count"] == 1 && found["difference"]["first"]["binding"] == "0.0", "{found}");
        }),
    );
}

#[test]
fn outputs_left_unwritten_do_not_pass_for_what_was_there_already() {
    plain().run(
        twice,
        captured("1", |program| {
            assert_eq!(with_edits(program, &[], &[])["outputs_match"], true);
            let found = with_edits(program, &[("result[i] =", "if (i < 200) result[i] =")], &[]);
            assert!(found["outputs_match"] == false && found["difference"]["unwritten"] == true, "{found}");
            assert!(found["difference"]["count"] == 56 && found["difference"]["first"]["offset"] == 800, "{found}");
        }),
    );
}

#[test]
fn groups_sets_the_new_size_alone() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            let edit = [("local_size_x = 64", "local_size_x = 32")];
            let half = with_edits(program, &edit, &[]);
            assert!(half["outputs_match"] == false && half["notes"].to_string().contains("--groups 8,1,1"), "{half}");
            let whole = with_edits(program, &edit, &["--groups", "8"]);
            assert!(
                whole["outputs_match"] == true && whole["old_groups"][0] == 4 && whole["groups"][0] == 8,
                "{whole}"
            );
        }),
    );
}

/// The capture's own shader has no need of the clock's feature.
#[test]
fn an_output_that_varies_is_said_to() {
    let setup = Setup::vulkan(1, 1).extension(vk::KHR_SHADER_CLOCK_EXTENSION);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        twice,
        captured("0", |program| {
            let edits = [("460", "460\n#extension GL_ARB_shader_clock : require"), ("+= i;", "= clock2x32ARB().x;")];
            let found = with_edits(program, &edits, &[]);
            assert!(
                found["varies"] == true && found["old_varies"] == false && found["outputs_match"] == false,
                "{found}"
            );
        }),
    );
}

const PAINTER: &str = "
    layout(local_size_x = 8, local_size_y = 8) in;
    layout(binding = 0, rgba16f) uniform image2D picture;
    void main() { imageStore(picture, ivec2(gl_GlobalInvocationID.xy), vec4(0.5)); }";

fn paint_twice(gpu: &Gpu) {
    let (kind, layout) = (vk::DescriptorType::STORAGE_IMAGE, vk::ImageLayout::GENERAL);
    let info = Image::info_2d(vk::Format::R16G16B16A16_SFLOAT, [8, 8], vk::ImageUsageFlags::STORAGE);
    let image = gpu.image(&info, vk::ImageAspectFlags::COLOR);
    let set_layout = gpu.set_layout(&[kind]);
    let set = gpu.descriptor_set(set_layout, &[kind]);
    let view =
        [vk::DescriptorImageInfo::builder().image_view(gpu.view(&image, vk::ImageViewType::_2D)).image_layout(layout)];
    let write = vk::WriteDescriptorSet::builder().dst_set(set).descriptor_type(kind).image_info(&view);
    validated!(gpu.update_descriptor_sets(&[write], &[] as &[vk::CopyDescriptorSet]));
    let pipeline_layout = gpu.pipeline_layout(&[set_layout], 0);
    let pipeline = gpu.compute_pipeline(pipeline_layout, &Shader::compute("paint", PAINTER));
    gpu.run(|cmd| {
        gpu.transition(cmd, &image, vk::ImageLayout::UNDEFINED, layout);
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, pipeline_layout, &[set]);
        for _ in 0..2 {
            validated!(gpu.cmd_dispatch(cmd, 1, 1, 1));
            gpu.barrier(cmd);
        }
    });
    output(b"painted");
}

#[test]
fn an_image_is_compared_in_its_format_and_must_be_declared_as_it_is() {
    plain().run(
        paint_twice,
        captured("1", |program| {
            let run = |edits: &[_]| try_source(program, &edited(PAINTER, edits), &["--json", "--tolerance", "0.01"]);
            let close = run(&[("vec4(0.5)", "vec4(0.5, 0.5, 0.50390625, 0.5)")]).succeeded().json();
            let first = &close["difference"]["first"];
            assert!(close["outputs_match"] == true && first["type"] == "float16" && first["offset"] == 4, "{close}");
            let partial = run(&[("{ image", "{ if (gl_GlobalInvocationID.x > 0) image")]).succeeded().json();
            assert!(partial["outputs_match"] == false && partial["difference"]["unwritten"] == true, "{partial}");

            assert_fails(run(&[("rgba16f", "rgba32f")]), &["set 0 binding 0", "R32G32B32A32_SFLOAT"]);
            assert_fails(
                run(&[("image2D", "image3D"), ("ivec2", "ivec3"), (".xy", "")]),
                &["set 0 binding 0", "3D image"],
            );
        }),
    );
}
