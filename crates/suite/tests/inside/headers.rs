//! The headers and their examples, from source to zones.

use std::fs;
use std::path::Path;

use shaderprof_suite::Running;

use crate::support::*;

/// Every example has these two zones, and computes the same.
#[track_caller]
fn check_example(bench: &Bench, module: &[u8]) {
    let stir = |x: u32, rounds| (0..rounds).fold(x, |x, i| x.wrapping_mul(x).wrapping_add(i));
    let expected: Vec<u32> = (0..N as u32).map(|x| stir(stir(x, 1000), 3000)).collect();
    assert!(bench.output_of(module).starts_with(&bytes_of(&expected)), "the output is wrong without the profiler");
    let zones = bench.zones(module);
    assert_counts(&zones, &[("light", N), ("heavy", N)]);
    bench.assert_share(named(&zones, "light"), 0.25);
    bench.assert_share(named(&zones, "heavy"), 0.75);
}

fn mentions(module: &[u8], text: &str) -> bool {
    module.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn include_unpacks_every_file_and_mends_a_changed_one() {
    on_one_driver(|bench| {
        let cache = bench.program.path("a cache é");
        let program = bench.program.with_variable("XDG_CACHE_HOME", &cache);
        let printed = program.shaderprof(&["include"]).succeeded().stdout;
        let folder = Path::new(printed.trim_end());
        assert!(folder.starts_with(&cache), "{printed}");
        fs::write(folder.join("shaderprof.glsl"), "edited").unwrap();
        assert_eq!(program.shaderprof(&["include"]).succeeded().stdout, printed);

        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../workflows/include");
        for part in ["", "examples"] {
            let files = fs::read_dir(sources.join(part)).unwrap().map(|entry| entry.unwrap().path());
            for file in files.filter(|path| path.is_file()) {
                let unpacked = folder.join(part).join(file.file_name().unwrap());
                assert_eq!(fs::read(unpacked).ok(), fs::read(&file).ok(), "{file:?}");
            }
        }

        bench.write("a file", "");
        let blocked = bench.program.with_variable("XDG_CACHE_HOME", bench.program.path("a file"));
        let spare = bench.program.path("");
        let elsewhere = blocked.with_variable("XDG_RUNTIME_DIR", &spare).shaderprof(&["include"]).succeeded().stdout;
        let folder = Path::new(elsewhere.trim_end());
        assert!(folder.starts_with(spare) && folder.join("shaderprof.glsl").is_file(), "{elsewhere}");
    });
}

#[test]
fn glsl_example() {
    on_each_driver(|bench| {
        for toolchain in toolchains() {
            check_example(bench, &without_false_extension(&bench.glslang(&toolchain, &bench.example("comp"), &["-g"])));
        }
    });
}

#[test]
fn what_old_glslang_declares_wrongly_harms_nothing() {
    on_each_driver(|bench| {
        let module = bench.glslang(Path::new(""), &bench.example("comp"), &[]);
        let alone = Running::start(bench.running(&module).command()).finish_unvalidated().succeeded();
        assert!(alone.output == bench.output_of(&without_false_extension(&module)), "{alone}");
        // The program's own module draws a message, but no module of the replay's may.
        Running::start(bench.capture_command(&module)).finish_unvalidated().succeeded();
        assert_counts(&bench.replayed(&[])["zones"], &[("light", N), ("heavy", N)]);
    });
}

fn awkward_names() -> String {
    kernel(
        "uint helper(uint x) { SP_BEGIN(in_helper); x = stir(x, 3); SP_END(in_helper); return x; }
        void finish() { SP_END(handed_over); }",
        "SP_BEGIN(x); x = helper(x); SP_END(x);
        SP_BEGIN(x); x = helper(x + 1); SP_END(x);
        SP_BEGIN(stir); x = stir(x, 2); SP_END(stir);
        SP_BEGIN(handed_over); x ^= id; finish();
        SP_BEGIN(pass2);
        if (id % 4 == 0) { x += 1; SP_END(pass2); } else { x *= 3; SP_END(pass2); }",
    )
}

const AWKWARD_COUNTS: [(&str, u64); 5] =
    [("x", 2 * N), ("in_helper", 2 * N), ("stir", N), ("handed_over", N), ("pass2", N)];

#[test]
fn glsl_names_need_no_declaration() {
    on_one_driver(|bench| {
        for toolchain in toolchains() {
            for flags in [&[][..], &["-g"], &["-gVS"]] {
                eprintln!("-- {toolchain:?} {flags:?}");
                assert_counts(&bench.zones(&bench.glsl_by(&toolchain, &awkward_names(), flags)), &AWKWARD_COUNTS);
            }
        }
    });
}

#[test]
fn glsl_names_outlast_inlining() {
    on_one_driver(|bench| {
        for toolchain in toolchains() {
            for flags in [&[][..], &["-g"]] {
                let module = bench.optimised(&toolchain, &bench.glsl_by(&toolchain, &awkward_names(), flags), &["-O"]);
                assert_counts(&bench.zones(&module), &AWKWARD_COUNTS);
            }
        }
    });
}

#[test]
fn glsl_zones_without_names_are_numbered() {
    let source = kernel(
        "",
        "SP_BEGIN(outer); x = stir(x, 1000);
        if (id % 2 == 0) { SP_BEGIN(inner); x = stir(x, 3000); SP_END(inner); }
        SP_END(outer);",
    );
    on_one_driver(|bench| {
        let zones = bench.zones(&bench.optimised(Path::new(""), &bench.glsl(&source), &["-O", "--strip-debug"]));
        assert_counts(&zones, &[("zone 0", N), ("zone 1", N / 2)]);
        bench.assert_share(named(&zones, "zone 1"), 0.75);
    });
}

#[test]
fn glsl_markers_change_no_output_and_can_be_disabled() {
    on_each_driver(|bench| {
        for toolchain in toolchains() {
            let disabled = bench.glsl_by(&toolchain, &awkward_names(), &["-DSP_DISABLE"]);
            assert!(!mentions(&disabled, "NonSemantic") && !mentions(&disabled, "sp_"));
            let marked = bench.glsl_by(&toolchain, &awkward_names(), &[]);
            let expected = bench.output_of(&disabled);
            assert!(bench.output_of(&marked) == expected);
            assert!(bench.output_of(&bench.optimised(&toolchain, &marked, &["-O"])) == expected);
        }
    });
}

#[test]
fn slang_example() {
    on_each_driver(|bench| {
        let Some(slangc) = optional_tool("SLANGC", "slangc") else { return };
        for flags in [&[][..], &["-g2"]] {
            check_example(bench, &bench.slang(&slangc, &bench.example("slang"), flags));
        }
        assert!(!mentions(&bench.slang(&slangc, &bench.example("slang"), &["-DSP_DISABLE"]), "ShaderProf"));
    });
}

#[test]
fn hlsl_example_through_slangc() {
    on_each_driver(|bench| {
        let Some(slangc) = optional_tool("SLANGC", "slangc") else { return };
        check_example(bench, &bench.slang(&slangc, &bench.example("hlsl"), &[]));
    });
}

#[test]
fn wgsl_example() {
    on_each_driver(|bench| {
        let source = fs::read_to_string(bench.example("wgsl")).unwrap();
        check_example(bench, &naga("zones.wgsl", &source));
    });
}

#[test]
fn wgsl_header_with_a_name_that_ends_in_a_digit() {
    on_one_driver(|bench| {
        let header = fs::read_to_string(format!("{}/shaderprof.wgsl", bench.headers())).unwrap();
        let source = header.replace("NAME", "pass2")
            + "@group(0) @binding(0) var<storage, read_write> words: array<u32>;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
                sp_begin_pass2(); words[id.x] *= 3u; sp_end_pass2();
            }";
        assert_counts(&bench.zones(&naga("pass.wgsl", &source)), &[("pass2", N)]);
    });
}

#[test]
fn zig_example() {
    let setup = setup()
        .core_feature(|f| &mut f.shader_int16)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.shader_int8);
    in_case(Case::new(setup).must_run_on(LAVAPIPE), |bench| {
        let Some(zig) = optional_tool("ZIG", "zig") else { return };
        let build = |root: &str| {
            let fixed = "build-obj -target spirv32-vulkan -mcpu vulkan_v1_2 -ofmt=spirv -fno-llvm -fno-strip \
                         -O ReleaseFast -femit-bin=compiled.spv --dep shaderprof";
            let modules = [format!("-Mroot={root}"), format!("-Mshaderprof={}/shaderprof.zig", bench.headers())];
            let arguments: Vec<&str> = fixed.split(' ').chain(modules.iter().map(String::as_str)).collect();
            bench.compile(&zig, &arguments)
        };
        let source = fs::read_to_string(bench.example("zig")).unwrap();
        bench.write("disabled.zig", source + "pub const sp_disable = true;");
        assert!(!mentions(&build("disabled.zig"), "sp_begin"));

        let module = build(&bench.example("zig"));
        let toolchain = newest_toolchain();
        if !bench.tool(toolchain.join("spirv-dis"), &[COMPILED]).status.success() {
            return skip("SPIRV-Tools is too old to read Zig's modules (set SHADERPROF_TEST_TOOLS)");
        }
        let passes = ["--skip-validation", "--eliminate-dead-functions", "--eliminate-dead-code-aggressive"];
        check_example(bench, &bench.optimised(&toolchain, &module, &passes));
    });
}
