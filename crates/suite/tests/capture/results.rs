//! What `replay` says about a capture: times, verdicts and differences.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn nanoseconds(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no time"))
}

#[test]
fn its_own_time_stands_beside_the_time_in_the_program() {
    plain().run(one_dispatch, |program| {
        capture(program, FIRST_DISPATCH);
        let document = program.shaderprof(&["replay", CAPTURE, "-n", "7", "--json"]).succeeded().json();
        assert_eq!([&document["runs"], &document["difference"]], [&json!(7), &Value::Null], "{document}");
        let spread = ["min", "p5", "median", "p95", "max"].map(|field| nanoseconds(&document["gpu_ns"][field]));
        assert!(spread[0] > 0.0 && spread.is_sorted(), "{spread:?}");
        assert!(nanoseconds(&document["program_gpu_ns"]) > 0.0);
        assert_eq!(document["program_gpu_ns"], manifest(program)["dispatch"]["origin"]["gpu_ns"]);

        let text = try_replay(program, &[]).succeeded().stdout.to_lowercase();
        assert!(["mixer", "median", "program", "verified"].iter().all(|word| text.contains(word)), "{text}");
    });
}

#[test]
fn the_cost_of_lines_comes_with_that_of_an_empty_launch() {
    plain().run(one_dispatch, |program| {
        capture(program, FIRST_DISPATCH);
        assert!(try_replay(program, &["--json"]).succeeded().json()["launch_ns"].is_null());
        let document = try_replay(program, &["--lines", "--json", "-o", RESULT]).succeeded().json();
        assert!(document["verified"] == true && nanoseconds(&document["launch_ns"]) > 0.0, "{document}");
        assert_same_bytes(&take_dump(program, CAPTURE, RESULT), &program.output);
        let text = try_replay(program, &["--lines"]).succeeded();
        assert!(text.stdout.contains("for an empty shader"), "{text}");
    });
}

#[test]
fn cold_runs_give_the_same_bytes() {
    for case in [plain(), plain().quirk(Quirk::UnmappableMemory).on_one_driver()] {
        case.run(one_dispatch, |program| {
            capture(program, FIRST_DISPATCH);
            let document = try_replay(program, &["--cold", "--json", "-o", RESULT]).succeeded().json();
            assert!(document["verified"] == true && nanoseconds(&document["gpu_ns"]["median"]) > 0.0, "{document}");
            assert_same_bytes(&take_dump(program, CAPTURE, RESULT), &program.output);
        });
    }
}

/// The order of float atomics seldom varies on a software driver, so this kernel stores the clock.
#[test]
fn a_kernel_whose_output_varies_is_reported_as_that() {
    Case::new(clock_setup()).must_run_on(LAVAPIPE).run(
        |gpu| {
            let declarations = "#extension GL_ARB_shader_clock : require\nWORDS(3) times;";
            let body = "take(i); if (i >= 100) times.words[i] = clock2x32ARB().x;";
            Kernel::of(gpu, &[Binding::storage(3, input(gpu).handle)], declarations, body).run();
        },
        |program| {
            capture(program, FIRST_DISPATCH);
            let document = try_replay(program, &["--json"]).succeeded().json();
            assert!(document["varies"] == true && document["verified"] == false, "{document}");
            let difference = &document["difference"];
            assert!(difference["first_offset"].as_u64() >= Some(400), "{difference}");
            assert!(difference["largest_u32"].as_u64() > Some(0), "{difference}");
            let text = try_replay(program, &[]).succeeded();
            assert!(text.stdout.contains("varies"), "{text}");
        },
    );
}

/// The capture's push constant is changed from 1.5 to 4.0, so ten floats come out 2.5 too large.
#[test]
fn a_true_mismatch_is_located_and_measured() {
    let [recorded, edited] = [1.5_f32, 4.0].map(f32::to_bits);
    plain().run(
        |gpu| {
            let declarations = "layout(push_constant) uniform Pushed { uint value; }; WORDS(2) s;";
            let body = "take(i); if (i >= 50 && i < 60) s.words[i] = value;";
            let kernel = Kernel::of(gpu, &[Binding::storage(2, input(gpu).handle)], declarations, body);
            kernel.run_with(|cmd| kernel.push(cmd, 0, &[recorded]));
        },
        |program| {
            round_trip(program);
            let [from, to] = [recorded, edited].map(|word| format!("\"{}", hex(&[word])).into_bytes());
            let mut archive = read(program, CAPTURE);
            let at = archive.windows(from.len()).position(|window| window == from).unwrap();
            archive[at..][..to.len()].copy_from_slice(&to);
            fs::write(program.path(CAPTURE), archive).unwrap();

            let document = try_replay(program, &["--json"]).exited_with(1).json();
            assert!(document["verified"] == false && document["varies"] == false, "{document}");
            let difference = &document["difference"];
            assert!(difference["binding"].to_string().contains('2'), "{difference}");
            // The floats differ in their two upper bytes.
            assert!((200..=202).contains(&difference["first_offset"].as_u64().unwrap()), "{difference}");
            assert_eq!(difference["largest_f32"], 2.5);
            assert_eq!(difference["largest_u32"], edited - recorded);
            let text = try_replay(program, &[]).exited_with(1);
            assert!(text.stdout.contains(" of set 1, binding 2;"), "{text}");
        },
    );
}

#[test]
fn a_dispatch_extracted_from_a_trace_has_nothing_to_verify() {
    plain().run(one_dispatch, |program| {
        program.record(&[]);
        program.shaderprof(&["extract", Recording::FILE, "-d", "0", "-o", CAPTURE]).succeeded();
        let document = try_replay(program, &["--json"]).succeeded().json();
        assert_eq!(document.get("verified"), Some(&Value::Null), "{document}");
        assert_eq!(document["groups"], json!([GROUPS, 1, 1]));
    });
}

#[test]
fn a_binding_or_device_that_does_not_exist_is_an_error() {
    plain().on_one_driver().run(one_dispatch, |program| {
        capture(program, FIRST_DISPATCH);
        assert_says(&try_replay(program, &["-o", "1.57"]).exited_with(1), &["57"]);
        assert_says(&try_replay(program, &["--device", "abacus"]).exited_with(1), &["abacus"]);
        let device = try_replay(program, &["--json"]).succeeded().json()["device"].clone();
        let chosen = try_replay(program, &["--json", "--device", &device.as_str().unwrap()[..6]]).succeeded();
        assert_eq!(chosen.json()["device"], device);
    });
}

#[test]
fn a_capture_of_each_released_version_replays() {
    let runtime_arrays = Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.runtime_descriptor_array);
    for (name, case) in [("v1.spcap", plain()), ("v2.spcap", Case::new(runtime_arrays).must_run_on(RECENT_SOFTWARE))] {
        case.on_one_driver().run(one_dispatch, |program| {
            let path = format!("{}/../cli/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"));
            let document = program.shaderprof(&["replay", &path, "-n", "1", "--json"]).json();
            // The first has floats, which another driver may round differently.
            let largest = document["difference"]["largest_u32"].as_u64().unwrap_or(0);
            assert!(document["verified"].is_boolean() && largest <= 64, "{document}");
        });
    }
}
