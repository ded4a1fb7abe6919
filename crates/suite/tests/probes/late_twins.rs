//! Shaders that a debug name selects after their creation, so that their twins are made from descriptions.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Barrier;
use std::{ptr, thread};

use shaderprof_suite::parts::{
    Canvas, RECENT_VALIDATION, Shape, library, library_setup, rendering_setup, set_name, shader_object,
};
use shaderprof_suite::prelude::*;
use shaderprof_suite::{POISON_VARIABLE, PROBES_ONLY_VARIABLE};
use vk::{ExtShaderObjectExtensionDeviceCommands, ShaderStageFlags as Stage, SystemAllocationScope as Scope};

use crate::support::checks::{Expected, assert_work};
use crate::support::glsl::MARKED;
use crate::support::grid::{Grid, grids, hot_kernel, kernel};
use crate::support::painting::{corners_at, hot_fragment, paint, paintings, plain_canvas};
use crate::support::{Probing, SIZE};

const SELECT: [&str; 3] = ["--zones", "--shader", "late"];

fn with_names(setup: Setup) -> Case {
    Case::new(setup.instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION))
}

fn name_late(gpu: &Gpu, object: impl Handle<Repr = u64>) {
    set_name(gpu, object, Some(c"late"));
}

/// The check that the shader called `late` was probed in all its executions.
fn finds_late(expected: Expected) -> impl Fn(&Program) {
    move |program| assert_work(program, program.record(&SELECT).report.shader("late"), expected.entries)
}

/// Validation would object if the twin were made from a destroyed object, or if one outlived the device.
#[test]
fn a_compute_pipeline_outlives_its_module_its_layouts_and_its_constants() {
    with_names(Setup::vulkan(1, 3).feature::<vk::PhysicalDeviceVulkan13Features>(|f| &mut f.maintenance4)).probe(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), kernel(MARKED, "grid", "variant == 7 && inside(cell, HOT)"));
            let set_layout = gpu.set_layout(&[vk::DescriptorType::STORAGE_BUFFER]);
            let (module, layout) = (gpu.module(&shader), gpu.pipeline_layout(&[set_layout], 0));
            let (entry, mut data) = ([vk::SpecializationMapEntry::builder().size(4)], 7_u32.to_ne_bytes());
            let constants = vk::SpecializationInfo::builder().map_entries(&entry).data(&data);
            let pipeline = gpu.compute_pipeline_of(layout, &shader.stage_info(module).specialization_info(&constants));
            std::hint::black_box(&mut data).fill(0);
            gpu.destroy(module);
            gpu.destroy(layout);
            gpu.destroy(set_layout);

            name_late(gpu, pipeline);
            grid.run(pipeline);
            grid.output();
        },
        finds_late(grids(1)),
    );
}

/// The pipeline has no tessellation and no depth, so Vulkan lets the pointers to their states be anything.
#[test]
fn a_graphics_pipeline_outlives_its_render_pass_and_has_garbage_where_vulkan_ignores_it() {
    with_names(Setup::vulkan(1, 2)).probe(
        |gpu| {
            let (canvas, other) = (plain_canvas(gpu), plain_canvas(gpu));
            let shaders = [corners_at(0.5), hot_fragment()];
            let modules = shaders.each_ref().map(|shader| gpu.module(shader));
            let stages = [0, 1].map(|index| shaders[index].stage_info(modules[index]));
            let pipeline = other.pipeline(&stages, |info| {
                (info.tessellation_state, info.depth_stencil_state) = (ptr::dangling(), ptr::dangling());
            });
            gpu.destroy(other.pass);
            gpu.destroy(modules[0]);

            name_late(gpu, modules[1]);
            paint(&canvas, &[pipeline]);
        },
        finds_late(paintings(1)),
    );
}

#[test]
fn a_graphics_pipeline_for_dynamic_rendering() {
    with_names(rendering_setup()).probe(
        |gpu| {
            let (canvas, shaders) = (Canvas::shaped(gpu, Shape::plain(SIZE)), [corners_at(0.5), hot_fragment()]);
            let stages = shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader)));
            let pipeline = canvas.pipeline(&stages, |_| {});
            name_late(gpu, stages[1].module);
            paint(&canvas, &[pipeline]);
        },
        finds_late(paintings(1)),
    );
}

#[test]
fn a_pipeline_that_is_linked_from_libraries() {
    use vk::GraphicsPipelineLibraryFlagsEXT as Part;
    with_names(library_setup()).probe(
        |gpu| {
            let (canvas, vertex, fragment) = (plain_canvas(gpu), corners_at(0.5), hot_fragment());
            let fragment_stage = fragment.stage_info(gpu.module(&fragment));
            let front = Part::VERTEX_INPUT_INTERFACE | Part::PRE_RASTERIZATION_SHADERS;
            let libraries = [
                library(&canvas, front, vertex.stage_info(gpu.module(&vertex))),
                library(&canvas, Part::FRAGMENT_SHADER | Part::FRAGMENT_OUTPUT_INTERFACE, fragment_stage),
            ];
            let link = vk::PipelineLibraryCreateInfoKHR::builder().libraries(&libraries);
            let pipeline = canvas.pipeline(&[], |info| info.next = ptr::from_ref(&link).cast());
            name_late(gpu, fragment_stage.module);
            paint(&canvas, &[pipeline]);
        },
        finds_late(paintings(1)),
    );
}

#[test]
fn a_shader_object_outlives_its_code() {
    let setup = rendering_setup()
        .extension(vk::EXT_SHADER_OBJECT_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderObjectFeaturesEXT>(|f| &mut f.shader_object);
    with_names(setup).needs_validation(RECENT_VALIDATION).must_run_on(CURRENT_LAVAPIPE).probe(
        |gpu| {
            let (grid, mut shader) = (Grid::new(gpu), hot_kernel());
            let object = shader_object(gpu, &shader, &[grid.set_layout]);
            std::hint::black_box(&mut shader.words).fill(0);

            name_late(gpu, object);
            gpu.run(|cmd| {
                validated!(gpu.cmd_bind_shaders_ext(cmd, &[Stage::COMPUTE], &[object]));
                gpu.bind_sets(cmd, grid.layout, &[grid.set]);
                validated!(gpu.cmd_dispatch(cmd, SIZE[0], SIZE[1], 1));
            });
            grid.output();
        },
        finds_late(grids(1)),
    );
}

#[test]
fn an_unknown_structure_prevents_a_late_twin_but_not_one_that_a_hash_selects() {
    const UNKNOWN: i32 = 1_000_999_000;
    with_names(Setup::vulkan(1, 2)).tolerating("VUID-VkComputePipelineCreateInfo-pNext-pNext").on_one_driver().probe(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), hot_kernel());
            let unknown = vk::BaseInStructure { s_type: vk::StructureType::from_raw(UNKNOWN), next: ptr::null() };
            let stage = shader.stage_info(gpu.module(&shader));
            let mut info = vk::ComputePipelineCreateInfo::builder().stage(stage).layout(grid.layout);
            info.next = ptr::from_ref(&unknown).cast();
            let created = validated!(gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None));
            let pipeline = gpu.own(created.map(|(pipelines, _)| pipelines[0]));
            name_late(gpu, pipeline);
            grid.run(pipeline);
            grid.output();
        },
        |program| {
            let outcome = program.under(&[&["record", "-o", Recording::FILE], &SELECT[..]].concat()).exited_with(1);
            let report = Recording::read(program, outcome).report;
            let row = report.shader("late");
            let reason = row.not_probed.as_deref().unwrap_or_default();
            assert!(row.calls == 1 && reason.contains(&format!("sType {UNKNOWN}")), "{row:#?}");

            let by_hash = program.record(&["--zones", "--shader", &row.hash]).report;
            assert_work(program, by_hash.shader("late"), grids(1).entries);
        },
    );
}

#[test]
fn a_late_twin_is_compiled_off_the_programs_threads() {
    const POISON: &str = "987654321";
    with_names(Setup::vulkan(1, 2)).quirk(Quirk::CrashCompilingOnProgramThreads).on_one_driver().probe_with_real_clock(
        |gpu| {
            let grid = Grid::new(gpu);
            let pipeline = grid.pipeline(&kernel(MARKED, "grid", &format!("cell.x != {POISON}u && inside(cell, HOT)")));
            name_late(gpu, pipeline);
            grid.run(pipeline);
            grid.output();
        },
        |program| {
            let program = program.with_variable(POISON_VARIABLE, POISON).with_variable(PROBES_ONLY_VARIABLE, "1");
            finds_late(grids(1))(&program);
            // A stage selects at creation, and then the twin is compiled in the program's own call.
            let early = program.command_under(&["record", "-o", Recording::FILE, "--zones", "--shader", "compute"]);
            assert!(!program.run(early).status.success());
        },
    );
}

/// Whichever thread names its pipeline second must wait for the twin that the first is compiling.
#[test]
fn two_threads_give_one_shader_its_name_at_once() {
    with_names(Setup::vulkan(1, 2)).on_one_driver().probe(
        |gpu| {
            let (grid, together) = (Grid::new(gpu), Barrier::new(2));
            let name_and_record = |pipeline| {
                let cmd = gpu.command_buffer(gpu.command_pool(0), vk::CommandBufferLevel::PRIMARY);
                together.wait();
                name_late(gpu, pipeline);
                gpu.record_into(cmd, &vk::CommandBufferBeginInfo::builder(), |cmd| grid.dispatch(cmd, pipeline))
            };
            let pipelines = [(); 2].map(|()| grid.pipeline(&hot_kernel()));
            let buffers = thread::scope(|scope| {
                let threads = pipelines.map(|pipeline| scope.spawn(move || name_and_record(pipeline)));
                threads.map(|thread| thread.join().unwrap())
            });
            gpu.wait(gpu.submit_to(gpu.queue, &buffers));
            grid.output();
        },
        finds_late(grids(2)),
    );
}

/// The arena is made unreadable once the module has been destroyed, so any later use of the module would crash.
#[test]
fn a_module_in_an_allocator_of_its_own_is_not_kept() {
    const ARENA_BYTES: usize = 16 << 20;
    struct Arena(*mut u8, Cell<usize>);
    extern "system" fn allocate(arena: *mut c_void, size: usize, align: usize, _: Scope) -> *mut c_void {
        // SAFETY: the arena outlives the module, and one module needs far less than all of it.
        unsafe {
            let Arena(start, used) = &*arena.cast();
            let offset = used.get().next_multiple_of(align);
            used.set(offset + size);
            start.add(offset).cast()
        }
    }
    extern "system" fn reallocate(_: *mut c_void, _: *mut c_void, _: usize, _: usize, _: Scope) -> *mut c_void {
        ptr::null_mut()
    }
    extern "system" fn free(_: *mut c_void, _: *mut c_void) {}

    with_names(Setup::vulkan(1, 2)).on_one_driver().probe_with_real_clock(
        |gpu| {
            let (grid, shader) = (Grid::new(gpu), hot_kernel());
            let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: the mapping is new.
            let arena =
                Arena(unsafe { libc::mmap(ptr::null_mut(), ARENA_BYTES, access, flags, -1, 0) }.cast(), 0.into());
            let callbacks = vk::AllocationCallbacks {
                user_data: ptr::from_ref(&arena).cast_mut().cast(),
                allocation: Some(allocate),
                reallocation: Some(reallocate),
                free: Some(free),
                ..Default::default()
            };
            let module = validated!(gpu.create_shader_module(&shader.module_info(), Some(&callbacks))).unwrap();
            let pipeline = gpu.compute_pipeline_of(grid.layout, &shader.stage_info(module));
            validated!(gpu.destroy_shader_module(module, Some(&callbacks)));
            // SAFETY: nothing that was allocated in the arena is left.
            unsafe { libc::mprotect(arena.0.cast(), ARENA_BYTES, libc::PROT_NONE) };

            name_late(gpu, pipeline);
            grid.run(pipeline);
            grid.output();
        },
        |program| {
            let outcome = program.under(&[&["record", "-o", Recording::FILE], &SELECT[..]].concat()).exited_with(1);
            assert!(outcome.stderr.contains("allocation callbacks"), "{outcome}");
        },
    );
}
