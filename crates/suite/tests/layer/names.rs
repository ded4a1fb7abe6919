//! Debug names and labels.

use std::ffi::CStr;

use shaderprof_suite::Report;
use shaderprof_suite::parts::set_name;
use shaderprof_suite::prelude::*;
use vk::{ExtDebugMarkerExtensionDeviceCommands, ExtDebugUtilsExtensionInstanceCommands};

use crate::support::canvas::{Canvas, Rounds, fragment_shaders, vertex_shader};
use crate::support::planted::{Planted, assert_charged, assert_rounds, heavy_shader, light_shader};
use crate::support::record_secondary;
use crate::support::timeline::{of_category, sound_slices};

fn debug_utils_case() -> Case {
    Case::new(Setup::vulkan(1, 0).instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION))
}

fn label(name: &CStr) -> vk::DebugUtilsLabelEXTBuilder<'_> {
    vk::DebugUtilsLabelEXT::builder().label_name(name.to_bytes_with_nul())
}

fn begin_label(gpu: &Gpu, cmd: vk::CommandBuffer, name: &CStr) {
    validated!(gpu.instance.cmd_begin_debug_utils_label_ext(cmd, &label(name)));
}

fn end_label(gpu: &Gpu, cmd: vk::CommandBuffer) {
    validated!(gpu.instance.cmd_end_debug_utils_label_ext(cmd));
}

fn shader_names(report: &Report) -> Vec<&str> {
    let mut names: Vec<&str> = report.shaders.iter().map(|row| row.name.as_str()).collect();
    names.sort();
    names
}

#[test]
fn a_compute_shader_is_named_by_its_pipeline_then_its_module() {
    debug_utils_case().run(
        |gpu| {
            let mut planted = Planted::new(gpu);
            let from_named_module = |shader: &Shader, name| {
                let module = gpu.module(shader);
                set_name(gpu, module, Some(name));
                gpu.compute_pipeline_of(planted.layout, &shader.stage_info(module))
            };
            let heavy = from_named_module(&heavy_shader("entry"), c"hidden by the pipeline's");
            let light = from_named_module(&light_shader("entry"), c"Modul \"größer\"");
            set_name(gpu, heavy, Some(c"replaced"));
            set_name(gpu, heavy, Some(c"pipeline"));
            set_name(gpu, light, Some(c"removed"));
            set_name(gpu, light, None);
            set_name(gpu, planted.data.handle, Some(c"not a shader"));
            (planted.heavy, planted.light) = (heavy, light);
            planted.run_round();
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_charged(&report, ["pipeline", "Modul \"größer\""], 1);
        },
    );
}

#[test]
fn unnamed_shaders_are_main_and_their_hash() {
    Case::new(Setup::vulkan(1, 0)).on_one_driver().run(
        |gpu| {
            let mut planted = Planted::new(gpu);
            [planted.heavy, planted.light] = [heavy_shader("main"), light_shader("main")]
                .map(|shader| gpu.compute_pipeline(planted.layout, &shader));
            planted.run_round();
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_eq!(report.shaders.len(), 2);
            for shader in &report.shaders {
                let has_hash = shader.name.contains(&shader.hash[..4]);
                assert!(shader.name.starts_with("main") && has_hash, "{shader:?}");
            }
        },
    );
}

#[test]
fn a_graphics_shader_is_named_by_its_module_then_its_pipeline() {
    debug_utils_case().run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let (vertex, [_, fragment]) = (vertex_shader(), fragment_shaders());
            let stages = [&vertex, &fragment].map(|shader| shader.stage_info(gpu.module(shader)));
            set_name(gpu, stages[1].module, Some(c"module"));
            let pipeline = canvas.pipeline(&stages, |_| {});
            set_name(gpu, pipeline, Some(c"pipeline"));
            canvas.run_pass(|cmd| {
                begin_label(gpu, cmd, c"inside the pass");
                canvas.round(cmd, [pipeline; 2]);
                end_label(gpu, cmd);
            });
            canvas.output();
        },
        |program| {
            let recording = program.record(&["--draws"]);
            let report = &recording.report;
            assert_eq!(shader_names(report), ["module", "pipeline"]);
            assert_eq!(report.shader("module").stage, "fragment");
            assert_eq!(label_calls(report), [("inside the pass".to_owned(), 5)]);
            assert_label_holds(&recording, "draw", &[("inside the pass", 5)]);
        },
    );
}

/// Each label's path, joined with slashes, and its calls.
fn label_calls(report: &Report) -> Vec<(String, u64)> {
    let rows = report.labels.iter().map(|row| (row.path.join("/"), row.calls));
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows
}

/// The report has just these labels, each with the calls and the time of its range of the dispatch list.
#[track_caller]
fn assert_labels(report: &Report, expected: &[(&str, std::ops::Range<usize>)]) {
    let mut paths: Vec<_> = expected.iter().map(|(path, range)| ((*path).to_owned(), range.len() as u64)).collect();
    paths.sort();
    assert_eq!(label_calls(report), paths);
    for (path, range) in expected {
        let row = report.labels.iter().find(|row| row.path.join("/") == *path);
        let within: u64 = report.dispatch_list[range.clone()].iter().map(|row| row.gpu_ns).sum();
        assert_eq!(row.unwrap().gpu_ns, within, "{path}");
    }
}

/// Each label's slices enclose the given number of slices of `category`.
#[track_caller]
fn assert_label_holds(recording: &Recording, category: &str, expected: &[(&str, usize)]) {
    let Some(slices) = sound_slices(recording) else {
        return;
    };
    let labels = of_category(&slices, "label");
    for (name, count) in expected {
        let mut work = of_category(&slices, category);
        work.retain(|slice| labels.iter().any(|label| label.name == *name && label.contains(slice)));
        assert_eq!(work.len(), *count, "{name} in {slices:#?}");
    }
}

#[test]
fn labels_nest_across_queues_command_buffers_and_secondaries() {
    debug_utils_case().run(
        |gpu| {
            let planted = Planted::new(gpu);
            let secondary = record_secondary(gpu, |cmd| {
                begin_label(gpu, cmd, c"secondary");
                planted.round(cmd);
                end_label(gpu, cmd);
            });
            planted.run_round();
            validated!(gpu.instance.queue_begin_debug_utils_label_ext(gpu.queue, &label(c"queue")));
            gpu.run(|cmd| {
                planted.round(cmd);
                begin_label(gpu, cmd, c"spanning");
                validated!(gpu.cmd_execute_commands(cmd, &[secondary]));
            });
            gpu.run(|cmd| {
                planted.round(cmd);
                end_label(gpu, cmd);
            });
            validated!(gpu.instance.queue_end_debug_utils_label_ext(gpu.queue));
            planted.run_round();
            planted.output();
        },
        |program| {
            let recording = program.record(&[]);
            assert_rounds(&recording.report, 5);
            let expected = [("queue", 5..20), ("queue/spanning", 10..20), ("queue/spanning/secondary", 10..15)];
            assert_labels(&recording.report, &expected);
            let held = [("queue", 15), ("spanning", 10), ("secondary", 5)];
            assert_label_holds(&recording, "gpu", &held);
        },
    );
}

#[test]
fn labels_that_never_end() {
    debug_utils_case().run(
        |gpu| {
            let planted = Planted::new(gpu);
            validated!(gpu.instance.queue_begin_debug_utils_label_ext(gpu.queue, &label(c"queue")));
            gpu.run(|cmd| {
                planted.round(cmd);
                begin_label(gpu, cmd, c"command");
                planted.round(cmd);
            });
            planted.run_round();
            planted.output();
        },
        |program| {
            let recording = program.record(&[]);
            assert_rounds(&recording.report, 3);
            assert_labels(&recording.report, &[("queue", 0..15), ("queue/command", 5..15)]);
            assert_label_holds(&recording, "gpu", &[("queue", 15), ("command", 10)]);
        },
    );
}

#[test]
fn a_label_that_is_begun_for_every_submit_and_never_ended_is_one_row() {
    debug_utils_case().on_one_driver().run(
        |gpu| {
            let planted = Planted::new(gpu);
            for _ in 0..3 {
                validated!(gpu.instance.queue_begin_debug_utils_label_ext(gpu.queue, &label(c"graph")));
                planted.run_round();
            }
            planted.output();
        },
        |program| assert_labels(&program.record(&[]).report, &[("graph", 0..15)]),
    );
}

#[test]
#[expect(deprecated, reason = "older programs still use these extensions")]
fn debug_marker_names_and_labels() {
    let setup = Setup::vulkan(1, 0)
        .instance_extension(vk::EXT_DEBUG_REPORT_EXTENSION)
        .extension(vk::EXT_DEBUG_MARKER_EXTENSION);
    Case::new(setup).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let name = vk::DebugMarkerObjectNameInfoEXT::builder()
                .object_type(vk::DebugReportObjectTypeEXT::PIPELINE)
                .object(planted.heavy.as_raw())
                .object_name(b"marked\0");
            validated!(gpu.debug_marker_set_object_name_ext(&name)).unwrap();
            gpu.run(|cmd| {
                let marker = vk::DebugMarkerMarkerInfoEXT::builder().marker_name(b"marker\0");
                validated!(gpu.cmd_debug_marker_begin_ext(cmd, &marker));
                planted.round(cmd);
                validated!(gpu.cmd_debug_marker_end_ext(cmd));
                planted.round(cmd);
            });
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_charged(&report, ["marked", "light"], 2);
            assert_labels(&report, &[("marker", 0..5)]);
        },
    );
}
