//! One subgroup that runs for far longer than all the others.

use shaderprof_suite::prelude::*;

use crate::support::checks::zones;
use crate::support::glsl::MARKED;
use crate::support::{Probing, has_clock, plain_case};

/// Runs `groups` workgroups of one invocation. `grind(x, rounds)` takes at least 0.3 us a round, on any processor.
fn run(gpu: &Gpu, groups: u32, functions: &str) {
    let round = "x = x * x + i;".repeat(400);
    let body = format!(
        "layout(local_size_x = 1) in;
        layout(binding = 0) buffer Data {{ uint words[]; }};
        uint grind(uint x, uint rounds) {{ for (uint i = 0; i < rounds; i++) {{ {round} }} return x; }}
        {functions}
        void main() {{ words[gl_WorkGroupID.x] = advance(words[gl_WorkGroupID.x], gl_WorkGroupID.x == 0); }}"
    );
    let data = gpu.buffer_with(&Vec::from_iter(1..=groups), vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 0);
    let pipeline = gpu.compute_pipeline(layout, &MARKED.compile(vk::ShaderStageFlags::COMPUTE, "kernel", &body));
    gpu.run(|cmd| {
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        validated!(gpu.cmd_dispatch(cmd, groups, 1, 1));
    });
    output(&data.bytes());
}

/// A zone that lanes can leave from a loop keeps its time in a cell, and 16,384 subgroups later that cell is lent again.
#[test]
fn a_zone_keeps_its_time_when_its_cell_goes_to_a_later_subgroup() {
    let functions = "
        uint advance(uint x, bool is_slow) {
            BEGIN(whole);
            if (is_slow) { BEGIN(hot); x = grind(x, 10000); END(hot); x = grind(x, 50000); }
            for (uint i = 0; i < 2; i++) if (x == i) return x;
            END(whole);
            return x;
        }";
    plain_case().probe(
        |gpu| run(gpu, 40_000, functions),
        |program| {
            zones(program);
            let report = program.shaderprof(&["report", Recording::FILE, "--json"]).succeeded().json();
            let zones = report["shaders"][0]["zones"].as_array().unwrap();
            let zone = |name| zones.iter().find(|zone| zone["name"] == name).unwrap();
            assert_eq!(zone("whole")["count"], 40_000);
            // Its own part is five times the inner zone's. If the slow subgroup is lost, it is next to nothing.
            let (own, inner) = (zone("whole")["own_share"].as_f64(), zone("hot")["share"].as_f64());
            assert!(!has_clock(program) || own.unwrap() > inner.unwrap() / 10.0, "{zones:?}");
        },
    );
}

/// This clock counts 2^31 ticks in 8 ms, and the subgroup takes more than twice as long.
#[test]
fn a_subgroup_that_outlasts_the_clock_reads_as_its_limit_and_replay_says_so() {
    let functions = "
        uint advance(uint x, bool is_slow) {
            for (uint k = 0; k < 60; k++) { BEGIN(whole); x = grind(x, 1000); END(whole); }
            return x;
        }";
    let setup = Setup::vulkan(1, 2).extension(vk::KHR_SHADER_CLOCK_EXTENSION);
    Case::new(setup).quirk(Quirk::FastClock).on_one_driver().probe(
        |gpu| run(gpu, 1, functions),
        |program| {
            let ticks = zones(program).shader("kernel").shader_ticks.unwrap();
            assert!((0.99..=1.0).contains(&(ticks / f64::from(i32::MAX))), "{ticks}");

            program.under(&["capture", "-d", "0", "-o", "slow.spcap"]).succeeded();
            let replay = program.shaderprof(&["replay", "slow.spcap", "-n", "1", "--json"]).succeeded().json();
            assert!(replay["notes"].to_string().contains("longer than probes can count"), "{replay}");
            assert_eq!(replay["zones"][0]["count"], 60, "{replay}");
        },
    );
}
