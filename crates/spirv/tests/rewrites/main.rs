//! Each rewrite on small modules. Every result must pass `spirv-val`.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failure in a test's helper is a failed test")]

mod probed_forms;
mod probes;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shaderprof_spirv::tools::{self, ToolError};
use shaderprof_spirv::{Error, Module, Op, Resource, ResourceKind, Stage, Structure, Version, source_file};

const OLD: (&str, &str) = (include_str!("in/old_storage_buffer.spvasm"), "spv1.0");
const TWO: (&str, &str) = (include_str!("in/two_entry_points.spvasm"), "spv1.5");

fn assembled((text, target): (&str, &str)) -> Option<Vec<u8>> {
    // A raw number suits assemblers that know the set's names and those that do not.
    match tools::assemble(&text.replace("%vksp 2", "%vksp !2").replace("%vksp 3", "%vksp !3"), target) {
        Err(ToolError::Missing(tool)) if std::env::var_os("CI").is_none() => {
            std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {tool} is missing\n").as_bytes())
                .unwrap();
            None
        }
        other => Some(other.unwrap()),
    }
}

fn structure(bytes: &[u8], entry_point: &str) -> Result<Structure, Error> {
    Structure::new(Module::parse(bytes)?, Stage::Compute, entry_point)
}

/// Our own listing, because `spirv-dis` differs between versions.
fn listing(module: &Module) -> String {
    module
        .instructions()
        .map(|instruction| format!("{:?} {:?}\n", instruction.op().unwrap(), instruction.operands))
        .collect()
}

#[test]
fn a_module_passes_through_unchanged_with_an_unknown_instruction() {
    let Some(mut bytes) = assembled(OLD) else { return };
    let before_return = bytes.len() - 8;
    bytes.splice(before_return..before_return, [2 << 16 | 0xfff0, 77].map(u32::to_le_bytes).concat());
    assert_eq!(Module::parse(&bytes).unwrap().to_bytes(), bytes);
}

#[test]
fn reflection_finds_only_what_the_entry_point_uses() {
    let Some(bytes) = assembled(OLD) else { return };
    let module = Module::parse(&bytes).unwrap();
    let entry = module.compute_entry_point("main").unwrap();
    let resource = |set, binding, kind, writable| Resource { set, binding, kind, writable, runtime_sized: false };
    let expected =
        [resource(0, 2, ResourceKind::UniformTexelBuffer, false), resource(1, 0, ResourceKind::StorageBuffer, true)];
    assert_eq!(module.resources(&entry), expected);
    assert_eq!(module.push_constant_extent(&entry), Some(24));
    assert_eq!(module.local_size(&entry, |_| None), Some([8, 2, 1]));
    assert_eq!(source_file(&bytes).as_deref(), Some("shaders/old.comp"));
    let error = module.compute_entry_point("absent").unwrap_err();
    assert_eq!(error.to_string(), r#"it has no compute entry point named "absent"; it has ["main"]"#);
}

#[test]
fn an_old_module_becomes_valid_at_every_later_version() {
    let Some(bytes) = assembled(OLD) else { return };
    let mut module = Module::parse(&bytes).unwrap();
    module.strip_non_semantic();
    let mut restamped = module.clone();
    restamped.version = Version(1, 6);
    assert!(tools::validate(&restamped.to_bytes()).is_err());

    module.allow_restamping();
    insta::assert_snapshot!(listing(&module));
    for minor in 4..=6 {
        module.version = Version(1, minor);
        tools::validate(&module.to_bytes()).unwrap();
    }
}

#[test]
fn another_entry_points_counters_are_not_ours() {
    let Some(bytes) = assembled(TWO) else { return };
    assert_eq!(structure(&bytes, "main").unwrap().zones.len(), 1);
    assert!(structure(&bytes, "other").unwrap().zones.is_empty());
}

#[test]
fn an_unmatched_counter_is_named() {
    let Some(bytes) = assembled((&OLD.0.replace("%stop =", "; "), OLD.1)) else { return };
    let error = structure(&bytes, "main").unwrap_err();
    assert_eq!(error.to_string(), r#"the counter "store" has no StopCounter; add one after it"#);
}

#[test]
fn another_tools_probes_are_mended_or_removed_but_other_64_bit_work_is_kept() {
    let source = include_str!("in/vksp_probes.spvasm");
    let Some(bytes) = assembled((source, "spv1.5")) else { return };
    let mut module = Module::parse(&bytes).unwrap();
    module.relax_vksp_probes();
    tools::validate(&module.to_bytes()).unwrap();
    let plain = module.without_vksp_probes().unwrap();
    tools::validate(&plain.to_bytes()).unwrap();
    assert_eq!(plain.capabilities().collect::<Vec<_>>(), [shaderprof_spirv::Capability::Shader]);

    let used = source.replace("OpReturn", "%low = OpUConvert %uint %ticks\nOpReturn");
    assert!(Module::parse(&assembled((&used, "spv1.5")).unwrap()).unwrap().without_vksp_probes().is_none());
}

#[test]
fn a_decoration_group_that_would_multiply_past_the_limit_is_refused() {
    let Some(bytes) = assembled(OLD) else { return };
    let instruction = |op: Op, operands: &[u32]| [&[(operands.len() as u32 + 1) << 16 | op as u32], operands].concat();
    let words = [
        instruction(Op::Decorate, &[900, 0]).repeat(1000),
        instruction(Op::DecorationGroup, &[900]),
        instruction(Op::GroupDecorate, &[[900].as_slice(), &[1; 60_000]].concat()),
    ];
    let group: Vec<u8> = words.concat().into_iter().flat_map(u32::to_le_bytes).collect();
    let error = Module::parse(&[&bytes[..20], &group, &bytes[20..]].concat()).unwrap_err();
    assert_eq!(error.to_string(), "it has more than the limit of 16777216 words of grouped decorations");
}

#[test]
fn every_cut_is_refused() {
    let Some(bytes) = assembled(OLD) else { return };
    for length in 0..bytes.len() {
        assert!(Module::parse(&bytes[..length]).is_err(), "{length} bytes");
    }
}

#[test]
fn whatever_parses_is_written_as_a_module_that_parses() {
    let Some(bytes) = assembled(OLD) else { return };
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() };
    proptest!(config, |(changes in prop::collection::vec((20..bytes.len(), any::<u8>()), 1..6))| {
        let mut bytes = bytes.clone();
        for (at, value) in changes {
            bytes[at] = value;
        }
        if let Ok(mut module) = Module::parse(&bytes) {
            let _ = structure(&bytes, "main").and_then(|structure| structure.with_probes(&structure.full_depth(), 64));
            module.allow_restamping();
            prop_assert!(Module::parse(&module.to_bytes()).is_ok());
        }
    });
}

#[test]
fn an_array_gets_a_length_that_is_computed_from_vectors() {
    let text = "OpCapability Shader\nOpMemoryModel Logical GLSL450\nOpEntryPoint GLCompute %main \"main\"\n\
        OpDecorate %width SpecId 0\n%void = OpTypeVoid\n%type = OpTypeFunction %void\n%uint = OpTypeInt 32 0\n\
        %pair = OpTypeVector %uint 2\n%two = OpConstant %uint 2\n%width = OpSpecConstant %uint 1\n\
        %sides = OpSpecConstantComposite %pair %two %width\n%twice = OpSpecConstantOp %pair IAdd %sides %sides\n\
        %swapped = OpSpecConstantOp %pair VectorShuffle %twice %twice 3 0\n\
        %length = OpSpecConstantOp %uint CompositeExtract %swapped 0\n%array = OpTypeArray %uint %length\n\
        %pointer = OpTypePointer Workgroup %array\n%tile = OpVariable %pointer Workgroup\n\
        %main = OpFunction %void None %type\n%start = OpLabel\n%all = OpLoad %array %tile\nOpReturn\nOpFunctionEnd\n";
    let Some(bytes) = assembled((text, "spv1.0")) else { return };
    let mut module = Module::parse(&bytes).unwrap();
    module.set_defaults(|_| Some(15));
    assert_eq!(Structure::new(module, Stage::Compute, "main").unwrap().work().accesses[0].amount, 4 * 30);
}
