//! `extract`: the modules that it writes, its warnings and its flags.

use std::fs;

use super::description::*;
use super::*;
use crate::state::{dispatch_from_a_base, run_specialized};

/// Runs a program of SPIRV-Tools for Vulkan 1.3. False if it is not installed.
#[track_caller]
fn spirv_tool(program: &Program, name: &str, arguments: &[&str]) -> bool {
    if which::which(name).is_err() {
        shaderprof_suite::skip(&format!("{name} is missing (package spirv-tools)"));
        return false;
    }
    let mut command = program.tool(name);
    command.args(["--target-env", "vulkan1.3"]).args(arguments);
    program.run(command).succeeded();
    true
}

#[test]
fn a_module_is_valid_and_holds_the_newest_state() {
    plain().run(typical_program, |program| {
        program.record(&[]);
        let outcome = extract(program, "1", MODULE);
        assert!(!outcome.stderr.contains("cannot express"), "{outcome}");
        spirv_tool(program, "spirv-val", &[MODULE]);

        let description = Description::of(&read(program, MODULE));
        let [configuration] = description.all(CONFIGURATION)[..] else { panic!("{description:?}") };
        assert!(configuration[0].starts_with(".VK_"), "{configuration:?}");
        assert_eq!(configuration[4..], ["mixer", "16", "1", "1", "1"]);
        let [pushed] = description.all(PUSH_CONSTANTS)[..] else { panic!("{description:?}") };
        assert_eq!(pushed[..2], ["0", &(pushed[2].len() / 2).to_string()]);
        assert!(pushed[2].starts_with(&hex(&PUSHED)), "{pushed:?}");

        let (buffer, image) = (description.binding(BUFFER, [1, 0]), description.binding(IMAGE, [1, 1]));
        assert_eq!((buffer.len(), buffer[2], buffer[8]), (15, 7, INPUT_RANGE as u32));
        assert_eq!(description.binding(BUFFER, [1, 5])[14], vk::Format::R32_UINT.as_raw() as u32);
        assert_eq!((image.len(), &image[7..9]), (33, &EXTENT[..]));
        assert_eq!(image[26..30], [5, 0, 0, 4], "the swizzle is in the order a, b, g, r");
        let sampler = description.binding(SAMPLER, [1, 2]);
        assert_eq!([sampler[10], sampler[15], sampler[16]], [LOD_BIAS, MIN_LOD, MAX_LOD].map(f32::to_bits));
    });
}

#[test]
fn assembly_is_valid_and_says_what_the_binary_says() {
    plain().on_one_driver().run(typical_program, |program| {
        program.record(&[]);
        extract(program, "1", MODULE);
        extract(program, "1", "module.spvasm");
        if spirv_tool(program, "spirv-as", &["module.spvasm", "-o", "assembled.spv"]) {
            spirv_tool(program, "spirv-val", &["assembled.spv"]);
            assert_eq!(Description::of(&read(program, "assembled.spv")), Description::of(&read(program, MODULE)));
        }
    });
}

/// Both programs read only their result buffer, so the same start must give the same end.
#[test]
fn specialization_and_a_base_workgroup_survive_the_trip() {
    for run in [run_specialized, dispatch_from_a_base] {
        Case::new(Setup::vulkan(1, 1)).on_one_driver().run(run, |program| {
            program.record(&[]);
            extract(program, "0", MODULE);
            run_with_layer(program, &[("VKSP_EXTRACT_BUFFERS_FROM", MODULE)]);
            program.shaderprof(&["replay", MODULE, "-b", BUFFERS, "-o", RESULT]).succeeded();
            assert_same_bytes(&take_dump(program, MODULE, RESULT), &program.output);
        });
    }
}

#[test]
fn an_export_says_what_the_format_cannot_express() {
    Case::new(inline_setup()).on_one_driver().run(
        |gpu| {
            let shared = input(gpu).handle;
            let levels = Texture::sampled(gpu, &sampled_info(RGBA).mip_levels(2));
            let bindings = [
                Binding::storages(0, &inputs::<2>(gpu)),
                Binding::storage(1, shared),
                Binding::storage(2, shared),
                Binding::combined(3, levels.descriptor()),
                Binding::inline(4, &noise(4)),
            ];
            let declarations = "WORDS(0) a[2]; WORDS(1) b; WORDS(2) c; layout(AT(3)) uniform sampler2D t;
                                layout(AT(4)) uniform Block { uvec4 block; };";
            let body = "take(a[1].words[i] + b.words[i] + c.words[i]); take(textureLod(t, vec2(0), 1)); take(block);";
            Kernel::of(gpu, &bindings, declarations, body).run();
        },
        |program| {
            program.record(&[]);
            let losses = ["array at set 1 binding 0", "binding 2 overlaps", "level", "combined", "inline uniform"];
            assert_says(&extract(program, "0", MODULE), &losses);
            spirv_tool(program, "spirv-val", &[MODULE]);
            program.shaderprof(&["replay", MODULE]).succeeded();
        },
    );
}

#[test]
fn its_flags_through_our_command_and_through_its_own_name() {
    const MARK: u32 = 0x5eed_5eed;
    plain().on_one_driver().run(typical_program, |program| {
        program.record(&[]);
        let extractor = |flags: &[&str]| {
            let outcome =
                linked(program, "extractor", &[&["-i", Recording::FILE, "-d", "1", "-o", "out"], flags].concat());
            (outcome.succeeded(), read(program, "out"))
        };
        extract(program, "1", MODULE);
        let binary = read(program, MODULE);
        program.shaderprof(&["extract", "-i", Recording::FILE, "-d", "1", "-b", "-o", "ours"]).succeeded();
        assert_same_bytes(&read(program, "ours"), &binary);

        let (quiet, module) = extractor(&["-b"]);
        assert_same_bytes(&module, &binary);
        assert!(String::from_utf8(extractor(&[]).1).unwrap().contains("NonSemantic.VkspReflection.4"));
        let (verbose, _) = extractor(&["-b", "-v"]);
        assert!(verbose.stdout.len() + verbose.stderr.len() > quiet.stdout.len() + quiet.stderr.len(), "{verbose}");

        fs::write(program.path("edited.spv"), bytes_of(&typical_shader(&format!("take({MARK}u);")).words)).unwrap();
        let (_, edited) = extractor(&["-b", "-s", "edited.spv"]);
        assert!(words_of(&edited).contains(&MARK) && !words_of(&binary).contains(&MARK));
        assert_eq!(Description::of(&edited).all(BUFFER), Description::of(&binary).all(BUFFER));
        let (warned, module) = extractor(&["-b", "-s", "absent.spv"]);
        assert_says(&warned, &["absent.spv"]);
        assert_same_bytes(&module, &binary);

        let unknown = linked(program, "extractor", &["-i", Recording::FILE, "-d", "73", "-o", "none"]);
        assert_says(&unknown.exited_with(1), &["73"]);
    });
}
