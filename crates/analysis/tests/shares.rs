//! How a shader's time is divided among its regions, checked exactly with made-up counts and sums.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

use shaderprof_analysis::{BlockCost, Evidence, Measurement, Scope, ShaderClock, TimerSet};
use shaderprof_base::{DriverTraits, Ticks};
use shaderprof_spirv::{BlockInstance, ClockSample, ClockScope, Count, ProbeSums, Probes, Stage, Structure, TimerSums};

/// Each region's parent and the weight of its own code. The shader holds `OUTER` and `BESIDE`, and `OUTER` holds
/// `INNER`.
const TREE: [(Option<usize>, f32); 4] = [(None, 10.0), (Some(0), 20.0), (Some(OUTER), 60.0), (Some(0), 10.0)];
const OUTER: usize = 1;
const INNER: usize = 2;
const BESIDE: usize = 3;

/// The ticks of the whole shader in one run, and those of each timed region, in the order of the regions.
type Run<'a> = (u64, &'a [(usize, u64)]);

/// A shader whose regions are `tree`. They all share counter 0, and any module can lend its other parts.
fn structure_of(tree: &[(Option<usize>, f32)]) -> Structure {
    let module = ClockSample::shader(ClockScope::Subgroup, 64, 128).unwrap();
    let mut structure = Structure::new(module, Stage::Compute, "main").unwrap();
    let root = structure.nodes[0].clone();
    (structure.nodes, structure.block_instances) = Default::default();
    for (node, &(parent, weight)) in tree.iter().enumerate() {
        structure.nodes.push(root.clone());
        structure.nodes[node].parent = parent;
        structure.block_instances.push(BlockInstance { block: 0, node, counter: 0, weight });
    }
    structure
}

/// A clock that is free to read, and for which a span of under 100 ticks is too short.
fn free_clock() -> ShaderClock {
    ShaderClock { step_ticks: Ticks(50), ..ShaderClock::uncalibrated(Scope::Subgroup) }
}

/// What one subgroup measures, if it passes counter 0 once and every other counter three times. Each run has its own
/// set of timers.
fn measure(structure: &Structure, clock: ShaderClock, runs: &[Run]) -> Measurement {
    let mut evidence = Evidence::new(structure);
    let counters: Vec<usize> = (0..structure.counters()).collect();
    let count = |subgroups| Count { lanes: 8 * subgroups, subgroups };
    let counts = counters.iter().map(|&counter| count(if counter == 0 { 1 } else { 3 })).collect();
    evidence.add_counts(
        &Probes { counters, ..Probes::default() },
        &[ProbeSums { counters: counts, ..ProbeSums::default() }],
    );

    let timer = |ticks| TimerSums { ticks, subgroups: 1, ..TimerSums::default() };
    for &(whole, timed) in runs {
        let (regions, timers) = timed.iter().map(|&(region, ticks)| (region, timer(ticks))).unzip();
        let mut set = TimerSet::new(structure, Probes { regions, ..Probes::default() }, clock, DriverTraits::default());
        set.add_run(&[ProbeSums { whole: timer(whole), regions: timers, ..ProbeSums::default() }]);
        evidence.timer_sets.push(set);
    }
    evidence.measurement((!runs.is_empty()).then_some(clock), false, true)
}

fn ticks(measurement: &Measurement) -> Vec<f64> {
    measurement.regions.iter().map(|region| region.ticks.0).collect()
}

/// The ticks of each region of [`TREE`], and whether it counts as timed.
fn divided(runs: &[Run]) -> (Vec<f64>, Vec<bool>) {
    let measurement = measure(&structure_of(&TREE), free_clock(), runs);
    (ticks(&measurement), measurement.regions.iter().map(|region| region.timed).collect())
}

#[test]
fn without_a_clock_a_region_costs_its_weights_times_their_counts() {
    assert_eq!(divided(&[]), (vec![100.0, 80.0, 60.0, 10.0], vec![false; 4]));

    let mut structure = structure_of(&TREE);
    structure.block_instances[INNER].counter = 1;
    assert_eq!(ticks(&measure(&structure, free_clock(), &[])), [220.0, 200.0, 180.0, 10.0]);
}

#[test]
fn the_whole_shaders_time_is_spread_by_weights() {
    assert_eq!(divided(&[(1000, &[])]), (vec![1000.0, 800.0, 600.0, 100.0], vec![true, false, false, false]));
}

#[test]
fn a_timed_region_keeps_its_time_and_the_rest_is_spread_around_it() {
    let expected = (vec![1000.0, 400.0, 300.0, 300.0], vec![true, true, false, false]);
    assert_eq!(divided(&[(1000, &[(OUTER, 400)])]), expected);
}

#[test]
fn a_slower_run_gives_its_shares_and_not_its_ticks() {
    assert_eq!(divided(&[(1000, &[]), (2000, &[(OUTER, 800)])]).0, [1000.0, 400.0, 300.0, 300.0]);
}

#[test]
fn a_child_from_another_run_never_exceeds_its_parent() {
    let runs: [Run; 2] = [(1000, &[(OUTER, 400)]), (1000, &[(INNER, 500)])];
    assert_eq!(divided(&runs).0, [1000.0, 400.0, 400.0, 300.0]);
}

#[test]
fn beside_children_that_are_too_short_code_takes_at_most_four_times_its_weight() {
    // The shader's own code has a tenth of the weight, so it takes 400 ticks. Its children share the other 600.
    assert_eq!(divided(&[(1000, &[(OUTER, 50), (BESIDE, 25)])]).0, [1000.0, 400.0, 300.0, 200.0]);
    // One child that the clock can time is enough to trust them all.
    assert_eq!(divided(&[(1000, &[(OUTER, 100), (BESIDE, 25)])]).0, [1000.0, 100.0, 75.0, 25.0]);
}

#[test]
fn a_region_that_is_nine_tenths_timed_children_is_no_estimate() {
    assert_eq!(divided(&[(1000, &[(INNER, 840)])]), (vec![1000.0, 920.0, 840.0, 40.0], vec![true, true, true, false]));
    assert_eq!(divided(&[(1000, &[(INNER, 800)])]), (vec![1000.0, 900.0, 800.0, 50.0], vec![true, false, true, false]));
}

#[test]
fn the_cost_of_reading_the_clock_is_in_no_share() {
    // Each timer holds one of its own readings, and both of each timer inside it.
    let clock = ShaderClock { read_ticks: Ticks(10.0), ..free_clock() };
    let measurement = measure(&structure_of(&TREE), clock, &[(1050, &[(OUTER, 430), (INNER, 110)])]);
    assert_eq!((ticks(&measurement), measurement.probe_ticks), (vec![1000.0, 400.0, 100.0, 300.0], Ticks(50.0)));
}

#[test]
fn a_part_that_was_all_probes_keeps_a_twentieth_of_a_reading() {
    let clock = ShaderClock { read_ticks: Ticks(20.0), ..free_clock() };
    let measurement = measure(&structure_of(&TREE), clock, &[(460, &[(OUTER, 420)])]);
    assert_eq!(ticks(&measurement), [401.0, 400.0, 300.0, 0.5]);
}

#[test]
fn whatever_was_timed_the_blocks_add_up_to_the_shader_and_children_fit_their_parent() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let region = |index| ((index > 0).then(|| random.usize(..index)), f32::from(random.u8(1..)));
        let tree: Vec<_> = (0..12).map(region).collect();
        // Each timed region has a run of its own, so the runs contradict each other freely.
        let mut timed: Vec<_> = (1..tree.len()).map(|region| [(region, random.u64(1..1000))]).collect();
        timed.retain(|_| random.bool());
        let runs: Vec<Run> =
            [(1000, &[][..])].into_iter().chain(timed.iter().map(|timed| (1000, &timed[..]))).collect();
        let measurement = measure(&structure_of(&tree), free_clock(), &runs);

        let in_blocks: f64 = measurement.blocks.iter().map(|block| block.ticks.0).sum();
        assert!((in_blocks - 1000.0).abs() < 1e-9, "{in_blocks} ticks in {tree:?} with {timed:?}");
        for (index, region) in measurement.regions.iter().enumerate() {
            let children = measurement.regions.iter().filter(|child| child.parent == Some(index));
            let inside: f64 = children.map(|child| child.ticks.0).sum();
            assert!(inside <= region.ticks.0 + 1e-9, "region {index} of {tree:?} with {timed:?}");
        }
    }
}

#[test]
fn a_block_without_its_parts_is_divided_as_its_regions_own_time_is() {
    let mut measurement = measure(&structure_of(&TREE), free_clock(), &[(1000, &[(OUTER, 400), (INNER, 100)])]);
    let block = |ticks| BlockCost { ticks: Ticks(ticks), regions: vec![OUTER, INNER], ..BlockCost::default() };
    measurement.blocks = vec![block(40.0)];
    assert_eq!(measurement.ticks_by_region(), [[(OUTER, Ticks(30.0)), (INNER, Ticks(10.0))]]);

    let mut newer = measurement.clone();
    newer.blocks = vec![BlockCost { region_ticks: vec![Ticks(1.0), Ticks(7.0)], ..block(8.0) }];
    measurement.add(&newer);
    assert_eq!(measurement.ticks_by_region(), [[(OUTER, Ticks(31.0)), (INNER, Ticks(17.0))]]);
}
