//! The layer under its old name and variables, and the `.buffers` files that it writes.

use std::fs;

use super::description::*;
use super::*;

fn report(program: &Program, trace: &str) -> serde_json::Value {
    program.shaderprof(&["report", trace, "--json"]).succeeded().json()
}

#[test]
fn the_trace_goes_to_its_destination_and_replaces_the_last() {
    plain().on_one_driver().run(typical_program, |program| {
        run_with_layer(program, &[]);
        assert_eq!(report(program, "vulkan-shader-profiler.trace")["dispatches"], 4);
        for _ in 0..2 {
            run_with_layer(program, &[("VKSP_TRACE_DEST", "chosen.trace")]);
            assert_eq!(report(program, "chosen.trace")["dispatches"], 4);
        }
    });
}

#[test]
fn a_trace_stops_at_its_size_limit_and_says_so() {
    const DISPATCHES: u64 = 6000;
    plain().on_one_driver().run(
        |gpu| {
            let kernel = Kernel::reading(gpu, input(gpu).handle);
            let cmd = gpu.record(|cmd| (0..50).for_each(|_| kernel.bind_and_dispatch(cmd)));
            for _ in 0..DISPATCHES / 50 {
                kernel.submit(cmd);
            }
        },
        |program| {
            let outcome = run_with_layer(program, &[("VKSP_TRACE_DEST", "t"), ("VKSP_TRACE_MAX_SIZE", "32")]);
            assert_says(&outcome, &["VKSP_TRACE_MAX_SIZE"]);
            let size = read(program, "t").len();
            assert!(size <= 32 << 10, "the trace has {size} bytes");
            let document = report(program, "t");
            assert!(document["dispatches"].as_u64().unwrap() < DISPATCHES, "{document}");
        },
    );
}

#[test]
fn modules_are_saved_in_the_shader_folder() {
    plain().on_one_driver().run(typical_program, |program| {
        fs::create_dir(program.path("shaders")).unwrap();
        run_with_layer(program, &[("VKSP_SHADER_DIR", "shaders")]);
        assert_eq!(fs::read_dir(program.path("shaders")).unwrap().count(), 2);
        for (number, shader) in [buffer_mixer(1), typical_shader("")].iter().enumerate() {
            assert_same_bytes(&read(program, &format!("shaders/vksp_s{number}.spv")), &bytes_of(&shader.words));
        }
    });
}

/// Records with the layer alone, extracts dispatch `id` to `module`, and saves its inputs.
fn extract_with_buffers(program: &Program, id: &str, module: &str) {
    run_with_layer(program, &[("VKSP_TRACE_DEST", Recording::FILE)]);
    extract(program, id, module);
    run_with_layer(program, &[("VKSP_EXTRACT_BUFFERS_FROM", module)]);
}

/// Contents are not restored between runs, so three runs give the program's third result.
#[test]
fn saved_inputs_reproduce_the_result() {
    for (case, module) in [(plain(), MODULE), (plain().quirk(Quirk::UnmappableMemory).on_one_driver(), "m.spvasm")] {
        case.run(typical_program, |program| {
            extract_with_buffers(program, "1", module);
            let buffers = format!("{module}.buffers");
            program.shaderprof(&["replay", module, "-b", &buffers, "-o", RESULT]).succeeded();
            assert_same_bytes(&take_dump(program, module, RESULT), result_of(program, 0));
            linked(program, "runner", &["-i", module, "-b", &buffers, "-m", "1", "-n", "2", "-o", RESULT]).succeeded();
            assert_same_bytes(&take_dump(program, module, RESULT), result_of(program, 2));
        });
    }
}

/// The rows are long enough to need no padding, so the dump starts with the packed texels.
#[test]
fn saved_inputs_reproduce_a_storage_image() {
    plain().run(
        |gpu| {
            let info = storage_info().extent(vk::Extent3D { width: 64, height: 16, depth: 1 });
            let texture = Texture::new(gpu, &info, Layout::GENERAL);
            let bindings = [Binding::images(0, Kind::STORAGE_IMAGE, &[texture.descriptor()])];
            let body = "ivec2 at = ivec2(i % 64, i / 64); take(imageLoad(s, at).x); imageStore(s, at, uvec4(~state));";
            gpu.execute(&[Kernel::of(gpu, &bindings, "layout(AT(0), r32ui) uniform uimage2D s;", body).record()]);
            output(&texture.texels(texture.image.range));
        },
        |program| {
            extract_with_buffers(program, "0", MODULE);
            program.shaderprof(&["replay", MODULE, "-b", BUFFERS, "-o", "1.0"]).succeeded();
            let dump = take_dump(program, MODULE, "1.0");
            assert_eq!(dump.len() as u32, Description::of(&read(program, MODULE)).binding(IMAGE, [1, 0])[30]);
            assert_same_bytes(&dump[..program.output.len()], &program.output);
        },
    );
}

#[test]
fn one_file_for_each_binding_merges_into_the_same_buffers_file() {
    plain().on_one_driver().run(typical_program, |program| {
        extract_with_buffers(program, "1", MODULE);
        let joined = read(program, BUFFERS);
        let (id, entries) = read_buffers(&joined);
        let places: Vec<_> = entries.iter().map(|(place, _)| *place).collect();
        assert_eq!((id, &places[..]), (1, &[[0, 0], [1, 0], [1, 1], [1, 3], [1, 5]][..]));
        assert_eq!(entries[1].1.len() as u32, Description::of(&read(program, MODULE)).binding(BUFFER, [1, 0])[10]);

        let remove = |name| fs::remove_file(program.path(name)).unwrap();
        remove(BUFFERS);
        run_with_layer(program, &[("VKSP_EXTRACT_BUFFERS_FROM", MODULE), ("VKSP_EXTRACT_MULTIPLE_BUFFERS", "1")]);
        assert!(!program.path(BUFFERS).exists());
        for ([set, binding], bytes) in entries {
            assert_same_bytes(&read(program, &format!("{BUFFERS}.{set}.{binding}")), bytes);
        }
        program.shaderprof(&["merge-buffers", MODULE]).succeeded();
        assert_same_bytes(&read(program, BUFFERS), &joined);
        remove(BUFFERS);
        linked(program, "merge-buffers", &[MODULE]).succeeded();
        assert_same_bytes(&read(program, BUFFERS), &joined);

        remove("module.spv.buffers.1.3");
        assert_says(&linked(program, "merge-buffers", &[MODULE]).exited_with(1), &["buffers.1.3"]);
    });
}
