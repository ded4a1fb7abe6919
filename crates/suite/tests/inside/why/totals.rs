//! Operations and bytes are the textbook's, and are held against peaks that are measured once.

use std::fs;

use super::*;

#[track_caller]
fn totals(why: &Value) -> [u64; 4] {
    assert_eq!(why["footprint_estimated"], false);
    ["flops", "bytes_read", "bytes_written", "footprint_bytes"].map(|field| why[field].as_u64().unwrap())
}

#[test]
fn a_matrix_product_a_reduction_and_a_copy_have_the_textbooks_figures() {
    on_all_drivers(|bench| {
        const N: u64 = 32;
        let product = "uint row = gl_GlobalInvocationID.y; float sum = 0;
            for (uint k = 0; k < 32; k++) sum += real_a[row * 32 + k] * real_b[k * 32 + id];
            real_c[row * 32 + id] = sum;";
        for body in [
            product.into(),
            product.replace(
                "sum += real_a[row * 32 + k] * real_b[k * 32 + id]",
                "sum = fma(real_a[row * 32 + k], real_b[k * 32 + id], sum)",
            ),
        ] {
            let why = bench.why(source([8, 8], "", &body), [4, 4]).why;
            assert_eq!(totals(&why), [2 * N * N * N, 8 * N * N * N, 4 * N * N, 12 * N * N]);
            // An iteration has two multiplications and three additions, and the store's index one of each.
            assert_eq!(why["operations"], json!({ "float32": 2 * N * N * N, "int32": (5 * N + 2) * N * N }));
        }

        let reduction = "sums[here] = real_a[id];
            for (uint half_width = 32; half_width > 0; half_width /= 2) {
                barrier();
                if (here < half_width) sums[here] += sums[here + half_width];
            }
            if (here == 0) real_c[gl_WorkGroupID.x] = sums[0];";
        let found = bench.why(source([64, 1], "shared float sums[64];", reduction), [16, 1]);
        assert_eq!(totals(&found.why), [1024 - 16, 4 * 1024, 4 * 16, 4 * (1024 + 16)]);
        assert_eq!(found.kinds(), [""; 0]);

        let why = bench.why(source([64, 1], "", "real_c[id] = modf(real_a[id], real_b[id]);"), [1, 1]).why;
        assert_eq!(totals(&why)[1..], [256, 512, 768]);

        let found = bench.why(source([64, 1], "", "c[id] = a[id];"), [16, 1]);
        assert_eq!((totals(&found.why), found.kinds()), ([0, 4096, 4096, 8192], vec![]));
    });
}

#[test]
fn narrow_numbers_and_dot_products_count_by_their_type() {
    let setup = why_setup()
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.shader_float16)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.storage_buffer_8bit_access)
        .feature::<vk::PhysicalDeviceVulkan13Features>(|f| &mut f.shader_integer_dot_product);
    let extensions = ["shader_explicit_arithmetic_types_float16", "shader_8bit_storage", "spirv_intrinsics"];
    let extensions: String = extensions.map(|name| format!("#extension GL_EXT_{name} : require\n")).concat();
    let declarations = "layout(binding = 1) buffer Bytes { uint8_t bytes[]; };
        spirv_instruction(extensions = [\"SPV_KHR_integer_dot_product\"], capabilities = [6018, 6019], id = 4451)
        uint packed_dot(uint left, uint right, spirv_literal int format);";
    let body = "vec4 v = vec4(uint(bytes[id]));
        f16vec2 h = f16vec2(v.xy) * f16vec2(v.zw);
        real_c[id] = dot(v, mat4(v, v, v, v) * vec4(h, packed_dot(id, id, 0), 1));";
    with_dispatch(Case::new(setup).must_run_on(LAVAPIPE), dispatch, |bench| {
        let source = source([64, 1], declarations, body).replacen("#extension", &format!("{extensions}#extension"), 1);
        let why = bench.why(source, [1, 1]).why;
        assert_eq!(why["operations"], json!({ "float16": 2 * 64, "float32": (28 + 7) * 64, "int8": 7 * 64 }));
        assert_eq!(totals(&why)[1..], [64, 256, 320]);
    });
}

#[test]
fn a_cooperative_matrix_counts_once_for_its_subgroup() {
    let setup = why_setup()
        .extension(vk::KHR_COOPERATIVE_MATRIX_EXTENSION)
        .feature::<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>(|f| &mut f.cooperative_matrix)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.vulkan_memory_model)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.shader_float16);
    let extensions =
        ["KHR_cooperative_matrix", "KHR_memory_scope_semantics", "EXT_shader_explicit_arithmetic_types_float16"];
    let extensions: String = extensions.map(|name| format!("#extension GL_{name} : require\n")).concat();
    let body = "coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseA> left;
        coopmat<float16_t, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> right;
        coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator> sum = coopmat<float, gl_ScopeSubgroup, 8, 8, gl_MatrixUseAccumulator>(0);
        coopMatLoad(left, a, 0, 4, gl_CooperativeMatrixLayoutRowMajor);
        coopMatLoad(right, b, 0, 4, gl_CooperativeMatrixLayoutRowMajor);
        coopMatStore(coopMatMulAdd(left, right, sum), real_c, gl_WorkGroupID.x * 64, 8, gl_CooperativeMatrixLayoutRowMajor);";
    with_dispatch(Case::new(setup).must_run_on(CURRENT_LAVAPIPE), dispatch, |bench| {
        if toolchains().len() < 2 || bench.program.driver_kind() != CURRENT_LAVAPIPE[0] {
            return skip("matrices of 8 by 8 need current lavapipe, and a newer glslang in SHADERPROF_TEST_TOOLS");
        }
        let source =
            source([bench.lanes as u32, 1], "", body).replacen("#extension", &format!("{extensions}#extension"), 1);
        bench.capture_on(
            &bench.glsl_file(&newest_toolchain(), "kernel.comp", &source, &["--target-env", "vulkan1.3"]),
            [3, 1],
        );
        let why = bench.why_of_capture(&[]);
        let figures = ["flops", "matrix_operations", "bytes_read", "bytes_written"].map(|field| number(&why[field]));
        assert_eq!(figures, [1024.0, 1024.0, 256.0, 256.0].map(|each| 3.0 * each));
        assert!(
            why["not_covered"].to_string().contains("part of a matrix") && why["footprint_estimated"] == true,
            "{why}"
        );
    });
}

#[test]
fn peaks_are_measured_once_and_decide_the_bound() {
    with_dispatch(Case::new(why_setup()).with_counting_clock().on_one_driver(), dispatch, |bench| {
        let program = bench.program.with_variable("XDG_CACHE_HOME", bench.program.path("cache"));
        let bench = Bench { program: &program, ..*bench };
        let body = "uint x = a[id]; for (uint i = 0; i < 2000; i++) x = x * x + i; c[id] = x;";
        let measured = bench.why(source([64, 1], "", body), [16, 1]).why;
        let files = fs::read_dir(program.path("cache/shaderprof")).unwrap().map(|entry| entry.unwrap().path());
        let [file] =
            &files.filter(|path| path.extension().is_some_and(|found| found == "json")).collect::<Vec<_>>()[..]
        else {
            panic!()
        };
        assert_eq!(serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap(), measured["peak"]);

        let (integers, bytes) = (number(&measured["integer_operations_per_s"]), number(&measured["bytes_per_s"]));
        for (bound, [integer_peak, memory_peak], speedup) in
            [("compute", [2.0, 50.0], 2.0), ("memory", [50.0, 4.0], 4.0), ("latency", [40.0, 50.0], 40.0)]
        {
            let (integers, bytes) = (integer_peak * integers, memory_peak * bytes);
            let peak = json!({ "flops_per_s": 1.0, "integer_operations_per_s": integers, "bytes_per_s": bytes, "by_size": [] });
            fs::write(file, peak.to_string()).unwrap();
            let why = bench.why_of_capture(&[]);
            assert_eq!(why["bound"], bound);
            assert_near(&why, "most_speedup", speedup, 0.01);
        }
        fs::write(file, "{").unwrap();
        assert!(number(&bench.why_of_capture(&[])["peak"]["flops_per_s"]) > 1.0);
    });
}
