//! The ways in which a shader gets to be the one that runs.

use std::ptr;

use shaderprof_suite::parts::{
    Canvas, Shape, library, library_setup, set_drawing_state, set_name, shader_object, shader_object_case,
    shader_object_info, storage_descriptor,
};
use shaderprof_suite::prelude::*;
use vk::{ExtShaderObjectExtensionDeviceCommands, ShaderStageFlags as Stage};

use crate::support::checks::{Expected, assert_work, finds, heatmap, zone, zones};
use crate::support::glsl::{MARKED, UNMARKED};
use crate::support::grid::{GROUP, Grid, grids, hot_kernel, kernel};
use crate::support::painting::{corners_at, hot_fragment, paint, paintings, plain_canvas};
use crate::support::{CELLS, HOT, OTHER, Probing, Rect, SIZE, plain_case};

const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

#[test]
fn every_descriptor_set_and_push_constant_byte_in_use() {
    plain_case().probe(
        |gpu| {
            let (grid, limits) = (Grid::new(gpu), gpu.properties().limits);
            let (sets, words) = (limits.max_bound_descriptor_sets, limits.max_push_constants_size / 4);
            let inputs = (1..sets).map(|set| gpu.buffer_with(&[set], vk::BufferUsageFlags::STORAGE_BUFFER).handle);
            let inputs = inputs.map(|buffer| gpu.storage_set(&[buffer]));
            let (layouts, bound): (Vec<_>, Vec<_>) = [(grid.set_layout, grid.set)].into_iter().chain(inputs).unzip();
            let each = |line: fn(u32) -> String| (1..sets).map(line).collect::<String>();
            let declarations =
                each(|set| format!("layout(set = {set}, binding = 0) buffer B{set} {{ uint in{set}; }};"));
            let reads = each(|set| format!("x = x * 3 + in{set};"));
            let body = format!(
                "layout(binding = 0) buffer Data {{ uint values[]; }};
                layout(push_constant) uniform Constants {{ uint words[{words}]; }};
                {declarations}
                void main() {{
                    uvec2 cell = gl_WorkGroupID.xy;
                    uint index = cell.y * gl_NumWorkGroups.x + cell.x, x = work(cell, inside(cell, HOT));
                    {reads}
                    values[index] += x + words[index % {words}];
                }}"
            );
            let layout = gpu.pipeline_layout(&layouts, words * 4);
            gpu.run(|cmd| {
                gpu.bind_compute(cmd, gpu.compute_pipeline(layout, &MARKED.compile(Stage::COMPUTE, "grid", &body)));
                gpu.bind_sets(cmd, layout, &bound);
                gpu.push(cmd, layout, 0, &(1..=words).collect::<Vec<_>>());
                // The second dispatch relies on all that was bound before the first.
                for _ in 0..2 {
                    validated!(gpu.cmd_dispatch(cmd, SIZE[0], SIZE[1], 1));
                    gpu.barrier(cmd);
                }
            });
            grid.output();
        },
        finds([Expected::of("grid", 2)]),
    );
}

#[test]
#[expect(deprecated, reason = "programs still use them")]
fn descriptor_buffers() {
    use vk::{BufferUsageFlags as Usage, ExtDescriptorBufferExtensionDeviceCommands};
    let setup = Setup::vulkan(1, 3)
        .extension(vk::EXT_DESCRIPTOR_BUFFER_EXTENSION)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.buffer_device_address)
        .feature::<vk::PhysicalDeviceDescriptorBufferFeaturesEXT>(|f| &mut f.descriptor_buffer);
    Case::new(setup).needs_validation(268).must_run_on(CURRENT_LAVAPIPE).probe(
        |gpu| {
            let bindings = [vk::DescriptorSetLayoutBinding::builder()
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(Stage::COMPUTE)];
            let flags = vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT;
            let info = vk::DescriptorSetLayoutCreateInfo::builder().flags(flags).bindings(&bindings);
            let set = gpu.own(validated!(gpu.create_descriptor_set_layout(&info, None)));
            let layout = gpu.pipeline_layout(&[set], 0);
            let flags = vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT;
            let pipeline = try_pipeline(gpu, layout, vk::PipelineCache::null(), flags).unwrap();

            let data = gpu.buffer(CELLS * 4, Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS);
            let usage = Usage::RESOURCE_DESCRIPTOR_BUFFER_EXT | Usage::SHADER_DEVICE_ADDRESS;
            let table = gpu.buffer(validated!(gpu.get_descriptor_set_layout_size_ext(set)), usage);
            let offset = validated!(gpu.get_descriptor_set_layout_binding_offset_ext(set, 0));
            table.write(offset as usize, &storage_descriptor(gpu, gpu.address(data.handle), data.size));
            let binding = vk::DescriptorBufferBindingInfoEXT::builder().address(gpu.address(table.handle));
            gpu.run(|cmd| {
                gpu.bind_compute(cmd, pipeline);
                validated!(gpu.cmd_bind_descriptor_buffers_ext(cmd, &[binding.usage(usage)]));
                validated!(gpu.cmd_set_descriptor_buffer_offsets_ext(cmd, COMPUTE, layout, 0, &[0], &[0]));
                validated!(gpu.cmd_dispatch(cmd, SIZE[0], SIZE[1], 1));
            });
            output(&data.bytes());
        },
        finds([grids(1)]),
    );
}

/// A pipeline of the usual kernel, unless the driver says that it would have to compile it.
fn try_pipeline(
    gpu: &Gpu,
    layout: vk::PipelineLayout,
    cache: vk::PipelineCache,
    flags: vk::PipelineCreateFlags,
) -> Option<vk::Pipeline> {
    let shader = hot_kernel();
    let stage = shader.stage_info(gpu.module(&shader));
    let info = vk::ComputePipelineCreateInfo::builder().flags(flags).stage(stage).layout(layout);
    let (pipelines, code) = validated!(gpu.create_compute_pipelines(cache, &[info], None)).unwrap();
    (code == vk::SuccessCode::SUCCESS).then(|| gpu.own(Ok(pipelines[0])))
}

/// The cache's data and the driver's answers are part of the output.
#[test]
fn a_pipeline_cache_holds_what_it_would_without_probes() {
    use vk::PipelineCreateFlags as Flags;
    let setup =
        Setup::vulkan(1, 3).feature::<vk::PhysicalDeviceVulkan13Features>(|f| &mut f.pipeline_creation_cache_control);
    Case::new(setup).probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let mut data = Vec::new();
            for _cold_then_warm in 0..2 {
                let info = vk::PipelineCacheCreateInfo::builder().initial_data(&data);
                let cache = validated!(gpu.create_pipeline_cache(&info, None)).unwrap();
                let cached = try_pipeline(gpu, grid.layout, cache, Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
                output(&[cached.is_some().into()]);
                grid.run(cached.or_else(|| try_pipeline(gpu, grid.layout, cache, Flags::empty())).unwrap());
                data = validated!(gpu.get_pipeline_cache_data(cache)).unwrap();
                output(&data);
                validated!(gpu.destroy_pipeline_cache(cache, None));
            }
            grid.output();
        },
        finds([grids(2)]),
    );
}

#[test]
fn a_compute_shader_object() {
    shader_object_case().probe(
        |gpu| {
            let grid = Grid::new(gpu);
            let object = shader_object(gpu, &hot_kernel(), &[grid.set_layout]);
            gpu.run(|cmd| {
                validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::COMPUTE], &[object]));
                gpu.bind_sets(cmd, grid.layout, &[grid.set]);
                validated!(gpu.cmd_dispatch(cmd, SIZE[0], SIZE[1], 1));
            });
            grid.output();
        },
        finds([grids(1)]),
    );
}

#[test]
fn graphics_shader_objects_apart_and_linked() {
    for flags in [vk::ShaderCreateFlagsEXT::empty(), vk::ShaderCreateFlagsEXT::LINK_STAGE] {
        shader_object_case().probe(
            |gpu| {
                let (canvas, shaders) = (Canvas::shaped(gpu, Shape::plain(SIZE)), [corners_at(0.5), hot_fragment()]);
                let infos = shaders.each_ref().map(|shader| shader_object_info(shader, &[]).flags(flags));
                let (objects, _) = validated!(gpu.create_shaders_ext(&infos, None)).unwrap();
                let objects: Vec<_> = objects.into_iter().map(|object| gpu.own(Ok(object))).collect();
                canvas.run_pass(|cmd| {
                    set_drawing_state(&canvas, cmd);
                    validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::VERTEX, Stage::FRAGMENT], &objects));
                    validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0));
                });
                canvas.output();
            },
            finds([paintings(1)]),
        );
    }
}

#[test]
fn graphics_pipelines_linked_from_libraries() {
    use vk::GraphicsPipelineLibraryFlagsEXT as Part;
    Case::new(library_setup()).probe(
        |gpu| {
            let canvas = plain_canvas(gpu);
            let part = |parts, shader: Shader| library(&canvas, parts, shader.stage_info(gpu.module(&shader)));
            let back = part(Part::FRAGMENT_SHADER | Part::FRAGMENT_OUTPUT_INTERFACE, hot_fragment());
            let linked = [0.25, 0.75].map(|depth| {
                let front = part(Part::VERTEX_INPUT_INTERFACE | Part::PRE_RASTERIZATION_SHADERS, corners_at(depth));
                let libraries = [front, back];
                let link = vk::PipelineLibraryCreateInfoKHR::builder().libraries(&libraries);
                canvas.pipeline(&[], |info| info.next = ptr::from_ref(&link).cast())
            });
            paint(&canvas, &linked);
        },
        finds([paintings(2)]),
    );
}

#[test]
fn one_module_in_two_pipelines_and_destroyed_before_they_run() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), hot_kernel());
            let module = gpu.module(&shader);
            let pipelines = [(); 2].map(|()| gpu.compute_pipeline_of(grid.layout, &shader.stage_info(module)));
            gpu.destroy(module);
            for pipeline in pipelines {
                grid.run(pipeline);
                gpu.destroy(pipeline);
            }
            grid.output();
        },
        finds([grids(2)]),
    );
}

#[test]
fn specializations_of_one_module_are_told_apart() {
    plain_case().on_one_driver().probe(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), kernel(MARKED, "grid", "inside(cell, variant == 1 ? HOT : OTHER)"));
            let module = gpu.module(&shader);
            for variant in [1_u32, 2, 2] {
                let (entry, data) = ([vk::SpecializationMapEntry::builder().size(4)], variant.to_ne_bytes());
                let constants = vk::SpecializationInfo::builder().map_entries(&entry).data(&data);
                let stage = shader.stage_info(module).specialization_info(&constants);
                grid.run(gpu.compute_pipeline_of(grid.layout, &stage));
            }
            grid.output();
        },
        |program| {
            let report = zones(program);
            for (calls, place) in [(1, HOT), (2, OTHER)] {
                let row = report.shaders.iter().find(|row| row.calls == calls).unwrap();
                assert_work(program, row, [CELLS, place.area()].map(|cells| cells * calls * GROUP));
                Expected { place, ..grids(1) }.assert_map_with(program, &["--shader", &row.hash[..8]]);
            }
        },
    );
}

/// One module, whose two entry points share the function that holds the zone.
fn two_entry_points() -> Vec<u32> {
    let entry = |name: &str, place: Rect| {
        let ([left, right], [top, bottom]) = (place.x, place.y);
        format!(
            "@compute @workgroup_size(8) fn {name}(@builtin(workgroup_id) cell: vec3u, @builtin(local_invocation_index) lane: u32) {{
                let is_hot = cell.x >= {left} && cell.x < {right} && cell.y >= {top} && cell.y < {bottom};
                work(cell.y * {} + cell.x, lane, is_hot);
            }}",
            SIZE[0]
        )
    };
    let shared = "
        @group(0) @binding(0) var<storage, read_write> values: array<atomic<u32>>;
        fn sp_begin_hot() {}
        fn sp_end_hot() {}
        fn work(index: u32, lane: u32, is_hot: bool) {
            var x = index + lane;
            if is_hot {
                sp_begin_hot();
                for (var k = 0u; k < 10000u; k++) { x = (x ^ (x >> 7u)) * 1664525u + k; }
                sp_end_hot();
            }
            atomicAdd(&values[index], x);
        }";
    let module = naga::front::wgsl::parse_str(&[shared, &entry("east", HOT), &entry("west", OTHER)].concat()).unwrap();
    let mut validator = naga::valid::Validator::new(naga::valid::ValidationFlags::all(), Default::default());
    let options = naga::back::spv::Options {
        lang_version: (1, 3),
        flags: naga::back::spv::WriterFlags::DEBUG,
        fake_missing_bindings: true,
        ..Default::default()
    };
    naga::back::spv::write_vec(&module, &validator.validate(&module).unwrap(), &options, None).unwrap()
}

#[test]
fn entry_points_of_one_module_are_told_apart() {
    plain_case().probe(
        |gpu| {
            let (grid, words) = (Grid::new(gpu), two_entry_points());
            let [east, west] = [c"east", c"west"].map(|name| Shader {
                stage: Stage::COMPUTE,
                name: name.into(),
                words: words.clone(),
            });
            let module = gpu.module(&east);
            for shader in [&east, &west, &west] {
                grid.run(gpu.compute_pipeline_of(grid.layout, &shader.stage_info(module)));
            }
            grid.output();
        },
        |program| {
            let report = zones(program);
            for (name, calls, place) in [("east", 1, HOT), ("west", 2, OTHER)] {
                assert_eq!(zone(report.shader(name), "hot").1, calls * place.area() * GROUP);
                heatmap(program, name, &["--shader", name]).inspect(|map| map.assert_hot(place));
            }
        },
    );
}

#[test]
fn a_debug_name_given_after_the_pipeline_was_made_selects_it() {
    Case::new(Setup::vulkan(1, 2).instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION)).on_one_driver().probe(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), hot_kernel());
            let module = gpu.module(&shader);
            let named = gpu.compute_pipeline_of(grid.layout, &shader.stage_info(module));
            gpu.destroy(module);
            set_name(gpu, named, Some(c"named late"));
            let costlier = grid.pipeline(&kernel(MARKED, "costlier", "inside(cell, OTHER)"));
            for pipeline in [costlier, named, costlier] {
                grid.run(pipeline);
            }
            grid.output();
        },
        finds([Expected { shader: "named late", ..grids(1) }]),
    );
}

/// Only the derivative has markers. The program's feedback is that of its own pipeline.
#[test]
fn a_derivative_pipeline_with_feedback_in_one_call_with_its_base() {
    use vk::PipelineCreateFlags as Flags;
    Case::new(Setup::vulkan(1, 3)).on_one_driver().probe(
        |gpu| {
            let (grid, shaders) = (Grid::new(gpu), [kernel(UNMARKED, "base", "false"), hot_kernel()]);
            let [base, derived] = shaders.each_ref().map(|shader| {
                vk::ComputePipelineCreateInfo::builder()
                    .stage(shader.stage_info(gpu.module(shader)))
                    .layout(grid.layout)
            });
            let (mut whole, mut stages) =
                (vk::PipelineCreationFeedback::default(), [vk::PipelineCreationFeedback::default()]);
            let mut feedback = vk::PipelineCreationFeedbackCreateInfo::builder()
                .pipeline_creation_feedback(&mut whole)
                .pipeline_stage_creation_feedbacks(&mut stages);
            let infos = [
                base.flags(Flags::ALLOW_DERIVATIVES).build(),
                derived.flags(Flags::DERIVATIVE).base_pipeline_index(0).push_next(&mut feedback).build(),
            ];
            let (made, _) = validated!(gpu.create_compute_pipelines(vk::PipelineCache::null(), &infos, None)).unwrap();
            output(&whole.flags.bits().to_le_bytes());
            for pipeline in made {
                grid.run(gpu.own(Ok(pipeline)));
            }
            grid.output();
        },
        |program| {
            let report = zones(program);
            grids(1).assert_zones(program, &report);
            assert!(!report.shader("base").probed);
        },
    );
}

/// The size of the binary is part of the output, and probes would add to it. So would the counting clock.
#[test]
fn a_shader_binary_has_no_probes_and_cannot_get_any() {
    shader_object_case().probe_with_real_clock(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), hot_kernel());
            let (sets, original) = ([grid.set_layout], shader_object(gpu, &shader, &[grid.set_layout]));
            let binary = validated!(gpu.get_shader_binary_data_ext(original)).unwrap();
            output(&binary.len().to_le_bytes());
            let info = shader_object_info(&shader, &sets).code_type(vk::ShaderCodeTypeEXT::BINARY).code(&binary);
            let restored = gpu.own(validated!(gpu.create_shaders_ext(&[info], None)).map(|(objects, _)| objects[0]));
            for object in [original, restored] {
                gpu.run(|cmd| {
                    validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::COMPUTE], &[object]));
                    gpu.bind_sets(cmd, grid.layout, &[grid.set]);
                    validated!(gpu.cmd_dispatch(cmd, SIZE[0], SIZE[1], 1));
                    gpu.barrier(cmd);
                });
            }
            grid.output();
        },
        |program| {
            let report = program.record(&["--zones", "--shader", "compute"]).report;
            let (probed, restored): (Vec<_>, Vec<_>) = report.shaders.iter().partition(|row| row.probed);
            assert_work(program, probed[0], grids(1).entries);
            assert!(restored[0].not_probed.as_ref().unwrap().contains("binary"), "{restored:#?}");
        },
    );
}
