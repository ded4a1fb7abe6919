//! One subgroup that runs for far longer than all the others.

use shaderprof_suite::prelude::*;

use crate::support::checks::zones;
use crate::support::glsl::MARKED;
use crate::support::{Probing, has_clock, plain_case};

/// A round of `grind` is a chain of 400 multiplications and additions, which takes at least 200 ns on any processor.
const LEAST_NS_IN_ROUND: f64 = 200.0;

/// Runs `groups` workgroups of one invocation, in a shader that can call `grind(x, rounds)`.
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

/// A zone that lanes can leave from a loop keeps its time in a scratch area, and 16,384 subgroups later that
/// area is lent again.
#[test]
fn a_zone_keeps_its_time_when_its_scratch_area_goes_to_a_later_subgroup() {
    let functions = "
        uint advance(uint x, bool is_slow) {
            BEGIN(whole);
            if (is_slow) { BEGIN(hot); x = grind(x, 10000); END(hot); x = grind(x, 50000); }
            for (uint i = 0; i < 2; i++) if (x == i) return x;
            END(whole);
            return x;
        }";
    // The counting clock would run one subgroup at a time.
    plain_case().probe_with_real_clock(
        |gpu| run(gpu, 40_000, functions),
        |program| {
            zones(program);
            let report = program.shaderprof(&["report", Recording::FILE, "--json"]).succeeded().json();
            let zones = report["shaders"][0]["zones"].as_array().unwrap();
            let zone = |name| zones.iter().find(|zone| zone["name"] == name).unwrap();
            assert_eq!(zone("whole")["count"], 40_000);
            if has_clock(program) {
                // If the slow subgroup is lost, this is next to nothing. A busy machine can only add to it.
                let own_ticks = zone("whole")["own_share"].as_f64().unwrap()
                    * report["shaders"][0]["shader_ticks"].as_f64().unwrap();
                let own_ns = own_ticks * report["shaders"][0]["clock"]["ns_per_tick"].as_f64().unwrap_or(1.0);
                assert!(own_ns > 50_000.0 * LEAST_NS_IN_ROUND, "{own_ns} ns: {zones:?}");
            }
        },
    );
}

/// This clock counts 2^31 ticks in a million multiplications, and the subgroup makes nearly five million.
#[test]
fn a_subgroup_that_outlasts_the_clock_reads_as_its_limit_and_replay_says_so() {
    let functions = "
        uint advance(uint x, bool is_slow) {
            for (uint k = 0; k < 60; k++) { BEGIN(whole); x = grind(x, 200); END(whole); }
            return x;
        }";
    let setup = Setup::vulkan(1, 2).extension(vk::KHR_SHADER_CLOCK_EXTENSION);
    Case::new(setup).with_counting_clock().quirk(Quirk::FastClock).on_one_driver().probe(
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
