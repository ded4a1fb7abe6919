//! The runner's flags and result rows, on a module written in each revision of the format.

use std::fs;

use super::*;

const TEXT: &str = "scale.spvasm";
const FACTOR: u32 = 0x0102_0305;
const WORDS: u32 = 128;

/// Adds each word's index times a push constant to it, inside the counter `scaling`.
const TEMPLATE: &str = r#"
OpCapability Shader
OpExtension "SPV_KHR_non_semantic_info"
%vksp = OpExtInstImport "NonSemantic.VkspReflection.$REVISION"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %id %data %pushed
OpExecutionMode %main LocalSize 64 1 1
$STRINGS
OpDecorate %id BuiltIn GlobalInvocationId
OpDecorate %words ArrayStride 4
OpDecorate %Data Block
OpMemberDecorate %Data 0 Offset 0
OpDecorate %Pushed Block
OpMemberDecorate %Pushed 0 Offset 0
OpDecorate %data DescriptorSet 0
OpDecorate %data Binding 0
%void = OpTypeVoid
%action = OpTypeFunction %void
%uint = OpTypeInt 32 0
%uvec3 = OpTypeVector %uint 3
%words = OpTypeRuntimeArray %uint
%Data = OpTypeStruct %words
%Pushed = OpTypeStruct %uint
%to_id = OpTypePointer Input %uvec3
%to_data = OpTypePointer StorageBuffer %Data
%to_word = OpTypePointer StorageBuffer %uint
%to_pushed = OpTypePointer PushConstant %Pushed
%to_factor = OpTypePointer PushConstant %uint
%zero = OpConstant %uint 0
$CONSTANTS
%id = OpVariable %to_id Input
%data = OpVariable %to_data StorageBuffer
%pushed = OpVariable %to_pushed PushConstant
$DESCRIPTION
%main = OpFunction %void None %action
%entry = OpLabel
%xyz = OpLoad %uvec3 %id
%index = OpCompositeExtract %uint %xyz 0
%start = OpExtInst %void %vksp StartCounter $COUNTER
%factor_at = OpAccessChain %to_factor %pushed %zero
%factor = OpLoad %uint %factor_at
%product = OpIMul %uint %index %factor
%word_at = OpAccessChain %to_word %data %zero %index
%word = OpLoad %uint %word_at
%sum = OpIAdd %uint %word %product
OpStore %word_at %sum
%stop = OpExtInst %void %vksp StopCounter %start
OpReturn
OpFunctionEnd
"#;

/// The template in one revision. Stale push constants follow the newest, as that tool lists them.
fn module_text(revision: u32) -> String {
    let (mut strings, mut constants, mut declared) = (String::new(), String::new(), 0);
    let mut operand = |literal: &str| {
        if revision < 4 {
            return literal.to_owned();
        }
        declared += 1;
        if literal.starts_with('"') {
            strings += &format!("%v{declared} = OpString {literal}\n");
        } else {
            constants += &format!("%v{declared} = OpConstant %uint {literal}\n");
        }
        format!("%v{declared}")
    };
    let (dispatch_id, view) = if revision == 1 { ("", "") } else { ("0", "0 0") };
    let configuration = format!(r#"".VK_KHR_storage_buffer_storage_class" 0 "" "scale" "main" 2 1 1 {dispatch_id}"#);
    let instructions = [
        ("Configuration", configuration),
        ("PushConstants", format!(r#"0 4 "{}" 32"#, hex(&[FACTOR]))),
        ("PushConstants", r#"0 4 "ffffffff" 32"#.to_owned()),
        ("DescriptorSetBuffer", format!("0 0 7 0 0 0 512 32 4294967295 0 512 0 0 {view}")),
    ];
    let mut description = String::new();
    for (number, (name, operands)) in instructions.iter().enumerate() {
        let operands: Vec<_> = operands.split_whitespace().map(&mut operand).collect();
        description += &format!("%d{number} = OpExtInst %void %vksp {name} {}\n", operands.join(" "));
    }
    let counter = operand("\"scaling\"");
    let parts = [revision.to_string(), strings, constants, description, counter];
    let names = ["$REVISION", "$STRINGS", "$CONSTANTS", "$DESCRIPTION", "$COUNTER"];
    names.iter().zip(parts).fold(TEMPLATE.to_owned(), |text, (name, part)| text.replace(name, &part))
}

/// Stands in for the program: outputs what one run of the module makes of zeros.
fn expected_words(_: &Gpu) {
    output(&bytes_of(&(0..WORDS).map(|index| index.wrapping_mul(FACTOR)).collect::<Vec<_>>()));
}

fn runner(program: &Program, revision: u32, flags: &[&str]) -> Outcome {
    fs::write(program.path(TEXT), module_text(revision)).unwrap();
    linked(program, "runner", &[&["-i", TEXT], flags].concat())
}

/// Each result row as `SOURCE label`, and its figure with its unit.
fn rows(outcome: &Outcome) -> Vec<(String, &str)> {
    let rows = outcome.stdout.lines().filter_map(|line| line.strip_prefix('[')?.split_once(']'));
    let rows = rows.filter_map(|(source, rest)| Some((source, rest.split_once(':')?)));
    rows.map(|(source, (label, figure))| (format!("{} {}", source.trim(), label.trim()), figure.trim())).collect()
}

fn labels(outcome: &Outcome) -> Vec<String> {
    rows(outcome).into_iter().map(|(label, _)| label).collect()
}

#[test]
fn all_four_revisions_run_with_their_newest_push_constants() {
    plain().run(expected_words, |program| {
        for revision in 1..=4 {
            runner(program, revision, &["-o", RESULT]).succeeded();
            assert_same_bytes(&take_dump(program, TEXT, RESULT), &program.output);
        }
    });
}

#[test]
fn result_rows() {
    plain().on_one_driver().run(expected_words, |program| {
        let times = ["HOST Submit", "HOST WaitIdle", "HOST Total", "GPU Total", "GPU Cold", "GPU Hot", "GPU Hot avg"];
        let several = runner(program, 4, &["-c", "-m", "2", "-n", "3"]).succeeded();
        assert!(several.stdout.lines().any(|line| line == "scale-main-2.1.1"), "{several}");
        assert!(several.stdout.contains("[   GPU]  Hot avg: "), "{several}");
        assert_eq!(labels(&several), times);
        for (label, figure) in rows(&several) {
            let (number, unit) = figure.split_once(' ').unwrap();
            assert!(
                number.parse::<f64>().is_ok() && ["ns", "us", "ms", "s"].contains(&unit.trim()),
                "{label}: {figure}"
            );
        }
        assert_eq!(labels(&program.shaderprof(&["replay", TEXT, "-c"]).succeeded()), times[..6]);
        assert_eq!(labels(&runner(program, 4, &["-n", "0"]).succeeded()), [""; 0]);
    });
}

#[test]
fn a_counter_has_a_row_unless_counters_are_off() {
    Case::new(clock_setup()).must_run_on(LAVAPIPE).run(expected_words, |program| {
        for revision in [1, 4] {
            let outcome = runner(program, revision, &["-n", "5"]).succeeded();
            let (label, figure) = rows(&outcome).pop().unwrap();
            let share: f64 = figure.strip_suffix('%').unwrap().parse().unwrap();
            assert!(label == "SHADER scaling" && (0.0..=100.0).contains(&share), "{outcome}");
        }
        assert!(!runner(program, 4, &["-c"]).succeeded().stdout.contains("scaling"));
    });
}

#[test]
fn target_priority_and_verbosity() {
    plain().run(expected_words, |program| {
        let quiet = runner(program, 4, &["-c", "-e", "vulkan1.2", "-p", "1", "-o", RESULT]).succeeded();
        assert_same_bytes(&take_dump(program, TEXT, RESULT), &program.output);
        let verbose = runner(program, 4, &["-c", "-e", "vulkan1.2", "-p", "1", "-o", RESULT, "-v"]).succeeded();
        let lines = |outcome: &Outcome| outcome.stdout.lines().chain(outcome.stderr.lines()).count();
        assert!(lines(&verbose) > lines(&quiet), "{verbose}");
        assert_says(&runner(program, 4, &["-e", "vulkan9.9"]).exited_with(1), &["vulkan9.9"]);
        // Only medium priority is sure to be offered.
        let low = runner(program, 4, &["-c", "-p", "0"]);
        if !low.status.success() {
            assert_says(&low.exited_with(1), &["priority", "-p"]);
        }
        runner(program, 4, &["-p", "4"]).exited_with(2);
    });
}
