//! The kinds of dispatch, and what the trace says of each.

use std::env;

use shaderprof_suite::prelude::*;
use shaderprof_suite::{Report, Running};

use crate::support::planted::{Planted, assert_rounds, idle_dispatches, one_round};
use crate::support::round_of;
use crate::support::timeline::{of_category, sound_slices};

fn sizes(report: &Report, shader: &str) -> Vec<(Option<[u32; 3]>, u64)> {
    let sizes = report.shader(shader).sizes.iter();
    let mut sizes: Vec<_> = sizes.map(|size| (size.groups, size.calls)).collect();
    sizes.sort();
    sizes
}

fn indirect_arguments(gpu: &Gpu) -> Buffer {
    let usage = vk::BufferUsageFlags::INDIRECT_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
    gpu.buffer_with(&[2_u32, 1, 1], usage)
}

#[test]
fn slices_carry_ids_and_follow_their_cpu_calls() {
    Case::new(Setup::vulkan(1, 0)).run(one_round, |program| {
        let recording = program.record(&[]);
        assert_rounds(&recording.report, 1);
        let Some(slices) = sound_slices(&recording) else {
            return;
        };
        let dispatches = of_category(&slices, "gpu");
        let seen = dispatches.iter().map(|s| (s.name.as_str(), s.dispatch_id, s.groups_x));
        let expected = round_of("heavy", "light").into_iter().zip(0..);
        let expected = expected.map(|(name, id)| (name, Some(id), Some(1)));
        assert_eq!(seen.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        assert!(dispatches[0].track_name.is_some());

        let calls = of_category(&slices, "cpu");
        let count = |name| calls.iter().filter(|call| call.name == name).count();
        let names = ["vkCreateShaderModule", "vkCreateComputePipelines", "vkQueueSubmit"];
        assert_eq!(names.map(count), [2, 2, 1]);
        let mut earlier = calls.iter().filter(|call| names.contains(&call.name.as_str()));
        assert!(earlier.all(|call| call.ts <= dispatches[0].ts), "{slices:#?}");
        assert_eq!(count("vkWaitForFences"), 1);
    });
}

#[test]
fn indirect_dispatches() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let arguments = indirect_arguments(gpu);
            gpu.run(|cmd| {
                for pipeline in round_of(planted.heavy, planted.light) {
                    planted.bind(cmd, pipeline);
                    validated!(gpu.cmd_dispatch_indirect(cmd, arguments.handle, 0));
                    gpu.barrier(cmd);
                }
                planted.round(cmd);
            });
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_rounds(&report, 2);
            assert_eq!(sizes(&report, "light"), [(None, 4), (Some([1, 1, 1]), 4)]);
        },
    );
}

#[test]
fn base_dispatches() {
    Case::new(Setup::vulkan(1, 1)).run(
        |gpu| {
            let planted = Planted::with(gpu, |layout, shader| {
                let info = vk::ComputePipelineCreateInfo::builder()
                    .flags(vk::PipelineCreateFlags::DISPATCH_BASE)
                    .stage(shader.stage_info(gpu.module(shader)))
                    .layout(layout);
                let cache = vk::PipelineCache::null();
                let created = validated!(gpu.create_compute_pipelines(cache, &[info], None));
                gpu.own(created.map(|(pipelines, _)| pipelines[0]))
            });
            gpu.run(|cmd| {
                for pipeline in round_of(planted.heavy, planted.light) {
                    planted.bind(cmd, pipeline);
                    validated!(gpu.cmd_dispatch_base(cmd, 3, 0, 0, 2, 1, 1));
                    gpu.barrier(cmd);
                }
            });
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_rounds(&report, 1);
            assert_eq!(sizes(&report, "light"), [(Some([2, 1, 1]), 4)]);
        },
    );
}

/// Barriers cannot be seen in the times of a software driver, which runs one command at a time.
/// Synchronization validation does see them: they cure a hazard that the program plants.
#[test]
fn isolate_puts_barriers_between_dispatches() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            one_round(gpu);
            let arguments = indirect_arguments(gpu).handle;
            if env::var_os("HAZARD").is_some() {
                gpu.run(|cmd| {
                    idle_dispatches(gpu, cmd, 1);
                    validated!(gpu.cmd_dispatch_indirect(cmd, arguments, 0));
                    validated!(gpu.cmd_dispatch(cmd, 1, 1, 1));
                    validated!(gpu.cmd_fill_buffer(cmd, arguments, 0, 12, 2));
                });
            }
        },
        |program| {
            assert_rounds(&program.record(&["--isolate"]).report, 1);

            let hazardous = program.with_variable("HAZARD", "1");
            let plain = hazardous.command_under(&["record", "-o", Recording::FILE]);
            let plain = Running::start(plain).finish_unvalidated();
            assert!(plain.stdout.contains("SYNC-HAZARD"), "barriers unasked for: {plain}");
            assert_eq!(hazardous.record(&["--isolate"]).report.shader("idle").calls, 3);
        },
    );
}
