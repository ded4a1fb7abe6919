//! Small modules with each kind of probe in, as text. A change to what probes emit shows here as a diff.

use shaderprof_spirv::{ClockScope, MapProbe, Module, ProbeClock, Probes, Stage, Structure, tools};

use crate::assembled;

const LOOP: (&str, &str, Stage) = (include_str!("in/zone_in_a_loop.spvasm"), "spv1.3", Stage::Compute);
const DISCARD: (&str, &str, Stage) = (include_str!("in/discard.spvasm"), "spv1.4", Stage::Fragment);

/// Addresses that are easy to find in the text.
const SUMS: u64 = 1_000_000;
const MAP: MapProbe = MapProbe { directory: 2_000_000, pass_extent: 3_000_000 };

const CLOCK: Option<ProbeClock> = Some(ProbeClock {
    scope: ClockScope::Subgroup,
    mask: Some(u32::MAX),
    read_ticks: 20,
    read_in_loops: false,
    stops_at_barriers: false,
});

/// Checks that the module is valid with the probes, and compares its disassembly with the snapshot `name`.
#[track_caller]
fn assert_probed_form(name: &str, (text, target, stage): (&str, &str, Stage), probes: impl Fn(&Structure) -> Probes) {
    let Some(bytes) = assembled((text, target)) else { return };
    let structure = Structure::new(Module::parse(&bytes).unwrap(), stage, "main").unwrap();
    let probed = structure.with_probes(&probes(&structure), SUMS).unwrap().to_bytes();
    tools::validate(&probed).unwrap();
    // The header's comments and the indentation differ between releases of the disassembler.
    let disassembly = tools::disassemble(&probed).unwrap();
    let lines = disassembly.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(';'));
    insta::assert_snapshot!(name, lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn block_counters() {
    assert_probed_form("block_counters", LOOP, |structure| Probes {
        counters: (0..structure.counters()).collect(),
        slots: 1,
        ..Probes::default()
    });
}

#[test]
fn a_timer_around_a_loop() {
    assert_probed_form("loop_timer", LOOP, |_| Probes {
        regions: vec![1],
        clock: CLOCK,
        slots: 1,
        ..Probes::default()
    });
}

#[test]
fn a_zone() {
    assert_probed_form("zone", LOOP, |_| Probes { zones: true, clock: CLOCK, slots: 1, ..Probes::default() });
}

#[test]
fn a_heatmap_of_a_fragment_shader_that_discards() {
    assert_probed_form("heatmap", DISCARD, |_| Probes { map: Some(MAP), clock: CLOCK, ..Probes::default() });
}
