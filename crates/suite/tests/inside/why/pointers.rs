//! Every way to reach memory is followed, and what cannot be is named.

use super::*;

#[test]
fn addresses_arrays_of_descriptors_structures_and_images_are_covered() {
    let declarations = "
        layout(buffer_reference, buffer_reference_align = 4) buffer Far { uint words[]; };
        layout(push_constant) uniform Push { Far far; };
        struct Particle { vec3 place; vec3 speed; };
        layout(binding = 1) buffer Particles { Particle particles[]; };
        layout(binding = 1, row_major) buffer Turns { mat4 turns[]; };
        struct Large { uint words[200]; };
        shared Large large;";
    let body = "
        uint x = far.words[id * 2 + 1]; // addressed
        x += many[gl_WorkGroupID.x % 2].words[here]; // array
        x += a[32768 + here]; // overlapping
        Particle p = particles[id]; // structure
        vec4 column = turns[id][1]; // column
        Large copy = large; // whole
        ivec2 at = ivec2(id % 32, id / 32);
        imageStore(picture, at, imageLoad(picture, at) + 1); // texels
        c[id] = x + floatBitsToUint(p.place.x) + floatBitsToUint(column.y) + (copy.words[3] & 0);";
    on_all_drivers(|bench| {
        let found = bench.why(source([64, 1], declarations, body), [4, 1]);
        assert_eq!(found.sectors("// addressed", "Far"), [8.0, 8.0, 4.0]);
        assert_eq!(found.sectors("// array", "many"), [4.0, 4.0, 4.0]);
        assert_eq!(found.sectors("// structure", "particles"), [32.0, 32.0, 24.0]);
        assert_eq!(found.sectors("// column", "turns"), [64.0, 64.0, 16.0]);
        let images = rows(&found.why["accesses"]).iter().filter(|row| row["space"] == "image");
        let images: Vec<Value> =
            images.map(|row| json!([row["kind"], row["name"], row["count"], row["bytes"]])).collect();
        assert_eq!(images, [json!(["load", "picture", 256, 1024]), json!(["store", "picture", 256, 1024])]);
        let [uncovered] = rows(&found.why["not_covered"]) else { panic!("{}", found.why) };
        let place = format!("kernel.comp:{}", line_of(&found.source, "// whole"));
        assert!(
            uncovered.to_string().contains("load from large") && uncovered.to_string().contains(&place),
            "{uncovered}"
        );
        assert_eq!(found.why["footprint_estimated"], true);

        // Two of these four loads reach the same bytes through different bindings.
        let body = "c[id] = far.words[id * 2] + many[0].words[here] + many[1].words[here] + a[32768 + here];";
        let found = bench.why(source([64, 1], declarations, body), [4, 1]);
        assert_eq!(
            (&found.why["footprint_bytes"], &found.why["footprint_estimated"]),
            (&json!(4 * (256 + 128 + 256)), &json!(false))
        );
    });
}

#[test]
fn variable_pointers_are_followed_through_choices_calls_variables_and_loops() {
    let setup = why_setup()
        .feature::<vk::PhysicalDeviceVulkan11Features>(|f| &mut f.variable_pointers_storage_buffer)
        .feature::<vk::PhysicalDeviceVulkan11Features>(|f| &mut f.variable_pointers);
    with_dispatch(Case::new(setup).must_run_on(LAVAPIPE), dispatch, |bench| {
        bench.write("pointers.spvasm", include_str!("pointers.spvasm"));
        bench.capture_on(
            &bench.compile("spirv-as", &["--target-env", "vulkan1.1", "pointers.spvasm", "-o", COMPILED]),
            [2, 1],
        );
        let why = bench.why_of_capture(&[]);
        let figures =
            |row: &Value| json!([row["name"], row["binding"], row["count"], row["lane_stride"], row["sectors"]]);
        let expected = [
            json!(["a or b", null, 128, null, 8.0]),
            json!(["b", 1, 128, 16, 16.0]),
            json!(["a", 0, 384, 4, 14.0 / 3.0]),
            json!(["c", 2, 128, 4, 4.0]),
        ];
        assert_eq!(Vec::from_iter(rows(&why["accesses"]).iter().map(figures)), expected);
        assert_eq!((&why["not_covered"], &why["footprint_estimated"]), (&json!([]), &json!(false)));
        // `a` has the first 130 words, `b` 64 odd ones and 128 multiples of four, and `c` 128.
        assert_eq!(why["footprint_bytes"], 4 * (130 + 64 + 128 + 128));
    });
}

#[test]
fn wgsl_and_slang_get_their_own_names_and_lines() {
    const WGSL: &str = "@group(0) @binding(0) var<storage, read_write> values: array<u32>;
        @group(0) @binding(2) var<storage, read_write> results: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            var x = 0u;
            for (var i = 0u; i < 3u; i++) {
                x += values[id.x * 8u + i]; // strided
            }
            results[id.x] = x;
        }";
    const SLANG: &str = "[[vk::binding(0)]] RWStructuredBuffer<uint> values;
        [[vk::binding(2)]] RWStructuredBuffer<uint> results;
        [numthreads(64, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
            uint x = 0;
            for (uint i = 0; i < 3; i++)
                x += values[id.x * 8 + i]; // strided
            results[id.x] = x;
        }";
    on_any_driver(|bench| {
        bench.write("kernel.slang", SLANG);
        let slang =
            optional_tool("SLANGC", "slangc").map(|slangc| (SLANG, bench.slang(&slangc, "kernel.slang", &["-g1"])));
        for (source, module) in [(WGSL, naga("kernel.wgsl", WGSL))].into_iter().chain(slang) {
            bench.capture_on(&module, [16, 1]);
            let found = Answer { why: bench.why_of_capture(&[]), source: source.into() };
            assert_eq!(
                (found.sectors("// strided", "values"), found.kinds()),
                (vec![32.0, 32.0, 4.0], vec!["uncoalesced"])
            );
        }
    });
}
