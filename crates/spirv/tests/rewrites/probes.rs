//! Regions and probes.

use shaderprof_spirv::{ClockSample, ClockScope, Module, Op, Probes, Stage, Structure, tools};

use crate::{OLD, TWO, assembled, structure};

const BARE_LOOPS: (&str, &str) = (include_str!("in/bare_loops.spvasm"), "spv1.0");
const DISCARD: (&str, &str) = (include_str!("in/discard.spvasm"), "spv1.4");
const EARLY_ENDS: (&str, &str) = (include_str!("in/early_ends.spvasm"), "spv1.5");
const ALWAYS_BREAKS: (&str, &str) = (include_str!("in/always_breaks.spvasm"), "spv1.0");

fn outline(structure: &Structure) -> String {
    let line = |node: &shaderprof_spirv::Node| {
        let (name, parent, entries, iterations) = (&node.name, node.parent, node.entries, node.iterations);
        format!("{name}: in {parent:?}, entries in counter {entries}, iterations in {iterations:?}\n")
    };
    structure.nodes.iter().map(line).collect()
}

#[test]
fn loops_without_preheaders_and_a_function_with_two_callers_make_a_tree() {
    let Some(bytes) = assembled(BARE_LOOPS) else { return };
    insta::assert_snapshot!(outline(&structure(&bytes, "main").unwrap()));
}

#[test]
fn every_entry_point_is_valid_with_every_kind_of_probe() {
    for source in [OLD, TWO, BARE_LOOPS, DISCARD, EARLY_ENDS, ALWAYS_BREAKS] {
        let Some(bytes) = assembled(source) else { return };
        let module = Module::parse(&bytes).unwrap();
        for (stage, name) in module.entry_points() {
            let structure = Structure::new(module.clone(), stage, &name).unwrap();
            let full = structure.full_depth();
            for probes in [Probes { per_lane: true, ..full.clone() }, Probes { clock: None, ..full.clone() }, full] {
                let probed = structure.with_probes(&probes, 0x7654_3210_0000).unwrap();
                tools::validate(&probed.to_bytes())
                    .unwrap_or_else(|error| panic!("{stage} {name} {probes:?}: {error}"));
                let count =
                    |module: &Module, op| module.instructions().filter(|instruction| instruction.is(op)).count();
                let has = |op| count(&probed, op) > count(&module, op);
                assert_eq!(
                    (has(Op::ReadClockKHR), has(Op::GroupNonUniformElect)),
                    (probes.clock.is_some(), !probes.per_lane)
                );
                assert_eq!(probed.imports().count(), 0);
            }
            if stage == Stage::Compute {
                tools::validate(&structure.with_probes(&structure.full_log(), 64).unwrap().to_bytes()).unwrap();
            }
            tools::validate(&structure.bare_module(true).to_bytes()).unwrap();
        }
    }
    for scope in [ClockScope::Subgroup, ClockScope::Device] {
        tools::validate(&ClockSample::shader(scope, 64, 1 << 41).unwrap().to_bytes()).unwrap();
    }
}

#[test]
fn a_call_that_may_discard_ends_its_block_and_a_moved_sampled_image_stays_non_uniform() {
    let Some(bytes) = assembled(EARLY_ENDS) else { return };
    let module = Module::parse(&bytes).unwrap();
    let split = Structure::new(module.clone(), Stage::Fragment, "main").unwrap();
    let unsplit = Structure::with_unsplit_blocks(module, Stage::Fragment, "main").unwrap();
    assert_eq!(split.labels().count(), unsplit.labels().count() + 4);
    let text = tools::disassemble(&split.bare_module(false).to_bytes()).unwrap();
    assert_eq!(text.lines().filter(|line| line.contains("OpDecorate") && line.contains("NonUniform")).count(), 2);
}

#[test]
fn early_tests_are_forced_only_without_a_discard() {
    for (text, allowed) in [(DISCARD.0.to_owned(), false), (DISCARD.0.replace("OpKill", "OpReturn"), true)] {
        let Some(bytes) = assembled((&text, DISCARD.1)) else { return };
        let structure = Structure::new(Module::parse(&bytes).unwrap(), Stage::Fragment, "main").unwrap();
        let probed = structure.with_probes(&structure.full_depth(), 64).unwrap();
        assert_eq!(tools::disassemble(&probed.to_bytes()).unwrap().contains("EarlyFragmentTests"), allowed);
    }
}

#[test]
fn calls_that_multiply_past_the_limit_are_refused_and_recursion_is_too() {
    let module = |last_callee: &str| {
        let function = |level: usize| {
            let callee = if level == 40 { last_callee.to_owned() } else { format!("%f{}", level + 1) };
            let calls = ["a", "b"].map(|id| format!("%{id}{level} = OpFunctionCall %void {callee}\n")).concat();
            format!("%f{level} = OpFunction %void None %type\n%l{level} = OpLabel\n{calls}OpReturn\nOpFunctionEnd\n")
        };
        let head = "OpCapability Shader\nOpMemoryModel Logical GLSL450\nOpEntryPoint GLCompute %f0 \"main\"\n\
                    %void = OpTypeVoid\n%type = OpTypeFunction %void\n";
        let leaf = "%leaf = OpFunction %void None %type\n%end = OpLabel\nOpReturn\nOpFunctionEnd\n";
        assembled((&[head.into(), (0..=40).map(function).collect::<String>(), leaf.into()].concat(), "spv1.0"))
    };
    for (last_callee, complaint) in [("%leaf", "more than the limit of 262144 blocks"), ("%f1", "calls itself")] {
        let Some(bytes) = module(last_callee) else { return };
        assert!(structure(&bytes, "main").unwrap_err().to_string().contains(complaint));
    }
}
