//! `isa`, and the same figures in `profile` and `compare`. AMD's compiler is the system's RADV, which needs no GPU.

use shaderprof_suite::parts::{Canvas, vertex_shader};

use crate::support::*;

/// Keeps this many values alive at once.
fn crowded(values: u32) -> String {
    let body = format!(
        "uint kept[{values}];
        [[unroll]] for (uint i = 0; i < {values}; i++) kept[i] = words[(id + 16 * i) % 1024 + 1024];
        for (uint round = 0; round < words[2050] - 2048; round++) {{
            [[unroll]] for (uint i = 0; i < {values}; i++) kept[i] = kept[i] * kept[(i + 1) % {values}] + round;
        }}
        [[unroll]] for (uint i = 0; i < {values}; i++) x ^= kept[i];"
    );
    format!("#extension GL_EXT_control_flow_attributes : require\n{}", kernel("", &body))
}

#[test]
fn registers_occupancy_and_assembly_are_those_of_each_chip() {
    on_one_driver(|bench| {
        bench.write("crowded é.spv", bench.glsl(&crowded(60)));
        let isa = |flags: &[&str]| bench.program.shaderprof(&[&["isa", "crowded é.spv"], flags].concat());
        let found = isa(&["--target", "navi21,polaris10", "--assembly", "--json"]).succeeded().json();
        for (target, name) in rows(&found["targets"]).iter().zip(["navi21", "polaris10"]) {
            let stage = &target["stages"][0];
            assert_eq!(
                [&target["name"], &stage["stage"], &stage["spills"]],
                [&json!(name), &json!("compute"), &json!(0)]
            );
            assert!(number(&stage["registers"]) > 60.0 && number(&stage["instructions"]) > 120.0, "{stage}");
            assert_eq!(stage["occupancy"]["limited_by"], json!(["registers"]), "{stage}");
            assert!(stage["assembly"].as_str().unwrap().contains("s_endpgm"));
        }
        let text = isa(&["--target", "navi21"]).succeeded().stdout;
        assert!(text.contains("navi21, compiled by radv") && text.contains("fewer would give"), "{text}");
        assert!(!text.contains("s_endpgm"), "{text}");
    });
}

#[test]
fn spills_and_shared_memory_are_told_from_registers() {
    on_one_driver(|bench| {
        assert!(number(&bench.compiled(&bench.glsl(&crowded(300)), "navi21")["spills"]) > 0.0);
        let sharing =
            kernel("shared uint common_words[4096];", "common_words[x % 4096] = id; barrier(); x = common_words[id];");
        let stage = bench.compiled(&bench.glsl(&sharing), "navi21");
        assert_eq!(
            [&stage["shared_bytes"], &stage["occupancy"]["limited_by"]],
            [&json!(16384), &json!(["shared_memory"])]
        );
    });
}

#[test]
fn a_stage_that_is_compiled_alone_keeps_the_work_for_its_outputs() {
    let work = "vec4 work(vec4 x) { for (int i = 0; i < 20; i++) x = sin(x * 1.5); return x; }";
    let stages = [
        ("vert", "vertex", "layout(location = 0) in mat2 a; layout(location = 1) out vec4 b[2]; void main() { b[1] = work(vec4(a)); }"),
        ("frag", "fragment", "layout(location = 2) in vec3 a; layout(location = 3) flat in int i; layout(location = 1) out ivec4 b;
            layout(binding = 1, input_attachment_index = 0) uniform subpassInput s; void main() { b = ivec4(work(vec4(a, i) + subpassLoad(s)) * 9); }"),
        ("frag", "fragment", "layout(location = 0) in vec4 a; layout(location = 0) out vec4 b; layout(location = 0, index = 1) out vec4 c;
            void main() { b = a; c = work(a); }"),
        ("geom", "geometry", "layout(lines) in; layout(line_strip, max_vertices = 2) out; layout(location = 0) in vec4 a[];
            layout(location = 0) out vec4 b; void main() { b = work(a[1]); EmitVertex(); EmitVertex(); }"),
    ];
    on_one_driver(|bench| {
        for (extension, stage, source) in stages {
            let module = bench.glsl_file(
                "".as_ref(),
                &format!("one.{extension}"),
                &format!("#version 450\n{work}\n{source}"),
                &[],
            );
            let compiled = bench.compiled(&module, "navi21");
            assert!(compiled["stage"] == stage && number(&compiled["instructions"]) > 160.0, "{compiled}");
        }
    });
}

#[test]
fn what_cannot_be_compiled_gets_an_error_that_says_what_to_do() {
    on_one_driver(|bench| {
        bench.write("plain.spv", bench.glsl(&kernel("", "")));
        let halves = "#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require\n";
        bench.write(
            "halves.spv",
            bench.glsl(&(halves.to_owned() + &kernel("", "x = uint(float16_t(x) * float16_t(id));"))),
        );
        let fails = |program: &Program, arguments: &[&str], words: &str| {
            let outcome = program.shaderprof(&[&["isa"], arguments].concat()).exited_with(1);
            assert!(outcome.stderr.contains(words), "{outcome}");
        };
        fails(bench.program, &["plain.spv", "--target", "navi99"], "navi21 navi22");
        fails(bench.program, &["halves.spv", "--target", "tahiti"], "lacks the feature shaderFloat16");
        fails(bench.program, &["plain.spv", "--shader", "fragment", "--target", "navi21"], "(compute)");
        bench.write(
            "sharing.spv",
            bench.glsl(&kernel("shared uint many[32768];", "many[x] = id; barrier(); x = many[id];")),
        );
        fails(bench.program, &["sharing.spv", "--target", "navi21"], "131072 bytes of shared memory");
        let without_radv = bench.program.with_variable("XDG_DATA_DIRS", bench.program.path("nothing"));
        fails(&without_radv, &["plain.spv", "--target", "navi21"], "mesa-vulkan-drivers");
        if bench.program.driver_kind() != shaderprof_suite::DriverKind::Other {
            fails(bench.program, &["plain.spv"], "--target navi21");
        }
    });
}

#[test]
fn a_crash_of_the_compiler_is_an_error() {
    with_real_clock(Case::new(setup()).quirk(Quirk::CrashCompiling).on_one_driver(), |bench| {
        bench.write("poisoned.spv", bench.glsl(&kernel("", "x *= 987654321u;")));
        let poisoned = bench.program.with_variable(shaderprof_suite::POISON_VARIABLE, "987654321");
        let outcome = poisoned.shaderprof(&["isa", "poisoned.spv", "--target", "navi21"]).exited_with(1);
        assert!(outcome.stderr.contains("crashed (SIGABRT) while compiling poisoned.spv"), "{outcome}");
    });
}

#[test]
fn profile_and_compare_give_the_figures_of_a_target() {
    on_one_driver(|bench| {
        let program = bench.running(&bench.glsl(&crowded(4)));
        let profiled = program.run(program.command_under(&["profile", "--target", "gfx1100", "-o", "out"])).succeeded();
        assert!(profiled.stderr.contains("On gfx1100, compiled by radv"), "{profiled}");
        let read = |name: &str| std::fs::read_to_string(program.path("out").join(name)).unwrap();
        let shader = &serde_json::from_str::<Value>(&read("profile.json")).unwrap()["shaders"][0];
        assert!(read("index.html").contains("full occupancy"));

        bench.write("new.spv", bench.glsl(&crowded(60)));
        let capture = format!("out/{}", shader["capture"].as_str().unwrap());
        let arguments =
            ["compare", &capture, "--with", "new.spv", "--target", "gfx1100", "--time-limit", "0", "--json"];
        let targets = program.shaderprof(&arguments).succeeded().json()["targets"].take();
        let registers = |targets: &Value| number(&targets[0]["stages"][0]["registers"]);
        assert_eq!(registers(&targets["old"]), registers(&shader["targets"]));
        assert!(registers(&targets["old"]) < 32.0 && registers(&targets["new"]) > 60.0, "{targets}");
    });
}

#[test]
fn a_device_that_has_statistics_gives_them_without_a_flag() {
    in_case(counting_case().quirk(Quirk::GpuCompiler), |bench| {
        let module = bench.glsl(&kernel("", ""));
        bench.capture(&module);
        assert_eq!(bench.replayed_plainly()["statistics"][0], json!({ "name": "VGPRs", "value": 16.0 }));
        let found = bench.program.shaderprof(&["isa", CAPTURE, "--json"]).succeeded().json();
        assert_eq!(found["targets"][0]["stages"][0]["subgroups_per_simd"], 16, "{found}");
        bench.write("same.spv", module);
        let compared =
            bench.program.shaderprof(&["compare", CAPTURE, "--with", "same.spv", "--time-limit", "0"]).succeeded();
        assert!(compared.stdout.contains("subgroups per SIMD"), "{compared}");
    });
}

#[test]
fn a_fragment_shader_of_a_trace_has_the_programs_specialization() {
    let source = "layout(constant_id = 0) const int ROUNDS = 1; layout(location = 0) out vec4 colour;
        void main() { colour = gl_FragCoord; for (int i = 0; i < ROUNDS; i++) colour = sin(colour * 1.5); }";
    let program = |gpu: &Gpu| {
        let (canvas, vertex) = (Canvas::new(gpu, 1).with_pass(1), vertex_shader());
        let fragment = Shader::compile(vk::ShaderStageFlags::FRAGMENT, "vulkan1.0", "waves", source);
        let (entries, rounds) = ([vk::SpecializationMapEntry::builder().size(4)], 20u32.to_ne_bytes());
        let constants = vk::SpecializationInfo::builder().map_entries(&entries).data(&rounds);
        let stages = [
            vertex.stage_info(gpu.module(&vertex)),
            fragment.stage_info(gpu.module(&fragment)).specialization_info(&constants),
        ];
        let pipeline = canvas.pipeline(&stages, |_| {});
        canvas.run_pass(|cmd| {
            canvas.bind(cmd, pipeline);
            validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0));
        });
        canvas.output();
    };
    Case::new(Setup::vulkan(1, 1)).on_one_driver().run(program, |program| {
        program.record(&[]);
        let arguments = ["isa", Recording::FILE, "--shader", "waves", "--target", "navi21", "--json"];
        let found = program.shaderprof(&arguments).succeeded().json();
        assert!(number(&found["targets"][0]["stages"][0]["instructions"]) > 160.0, "{found}");
    });
}
