//! How much of its caller's stack a hook uses.
//!
//! The program makes each call on a fresh stack and sees how far down it was written. What a call needs under the
//! layer is compared with what it needs alone, since the loader and the driver use the same stack.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::{fs, ptr, slice};

use corosensei::stack::{DefaultStack, Stack};
use shaderprof_suite::parts::{Canvas, vertex_shader};
use shaderprof_suite::prelude::*;
use vulkanalia::loader::{LIBRARY, LibloadingLoader, Loader};

use crate::support::canvas::fragment_shaders;
use crate::support::record_secondary;

const MOST_BYTES: usize = 16 << 10;
const STACK_BYTES: usize = 2 << 20;
const PAINT: u8 = 0xa5;
const DEPTHS_FILE: &str = "depths.json";
/// The standard library sorts short lists without the buffer that it keeps on the stack.
const CONSTANTS: u32 = 40;

/// The bytes of stack that each step used.
#[derive(Default)]
struct Depths(BTreeMap<&'static str, usize>);

impl Depths {
    fn measure<T>(&mut self, step: &'static str, calls: impl FnOnce() -> T) -> T {
        let mut stack = DefaultStack::new(STACK_BYTES).unwrap();
        let bottom = ptr::with_exposed_provenance_mut::<u8>(stack.base().get() - STACK_BYTES);
        // SAFETY: the stack has this many writable bytes below its base, and nothing runs on it yet.
        unsafe { bottom.write_bytes(PAINT, STACK_BYTES) };
        let result = corosensei::on_stack(&mut stack, calls);
        // SAFETY: the stack has this many bytes below its base, all of them written, and nothing runs on it any more.
        let untouched = unsafe { slice::from_raw_parts(bottom, STACK_BYTES) }.iter().position(|&byte| byte != PAINT);
        self.0.insert(step, STACK_BYTES - untouched.unwrap());
        result
    }
}

/// It calls the commands themselves, because the bindings' wrappers need more stack than any hook may.
fn instance_and_device(depths: &mut Depths) {
    // The library stays loaded, as it does in a program that is linked with it.
    let loader = Box::leak(Box::new(validated!(LibloadingLoader::new(LIBRARY)).unwrap()));
    let statics = validated!(vk::StaticCommands::load(|name| loader
        .load(CStr::from_ptr(name).to_bytes_with_nul())
        .ok()
        .map(|command| command as _)));
    let entry = validated!(Entry::from_commands(&statics));
    let application = vk::ApplicationInfo::builder().api_version(vk::make_version(1, 1, 0));
    let info = vk::InstanceCreateInfo::builder().application_info(&application).build();
    let (create, mut handle) = (entry.commands().create_instance, vk::Instance::null());
    let created = depths.measure("create the instance", || validated!(create(&info, ptr::null(), &mut handle)));
    assert_eq!(created, vk::Result::SUCCESS);
    let instance = validated!(Instance::from_created(&statics, &info, handle)).unwrap();

    let physical = validated!(instance.enumerate_physical_devices()).unwrap()[0];
    let queues = [vk::DeviceQueueCreateInfo::builder().queue_priorities(&[1.0])];
    let info = vk::DeviceCreateInfo::builder().queue_create_infos(&queues).build();
    let (create, mut handle) = (instance.commands().create_device, vk::Device::null());
    let created = depths.measure("create a device", || validated!(create(physical, &info, ptr::null(), &mut handle)));
    assert_eq!(created, vk::Result::SUCCESS);
    let load = instance.commands().get_device_proc_addr;
    let device = validated!(Device::from_created(load, physical, &info, handle)).unwrap();
    depths.measure("get a queue", || validated!(device.get_device_queue(0, 0)));
    depths.measure("destroy an unused device", || validated!(device.destroy_device(None)));
    depths.measure("destroy an instance", || validated!(instance.destroy_instance(None)));
}

/// Its control flow is nested deeply, which probes follow.
fn nested_shader() -> Shader {
    let constants = (0..CONSTANTS).map(|id| format!("layout(constant_id = {id}) const uint c{id} = 0;"));
    let branches = (0..CONSTANTS).map(|id| format!("if (values[0] != c{id}) {{ values[1] += 1;"));
    let source = format!(
        "{} layout(local_size_x = 1) in; layout(binding = 0) buffer Data {{ uint values[]; }}; void main() {{ {} {} }}",
        constants.collect::<String>(),
        branches.collect::<String>(),
        "}".repeat(CONSTANTS as usize)
    );
    Shader::compute("nested", &source)
}

fn compute(gpu: &Gpu, depths: &mut Depths) {
    let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
    let data = depths.measure("create a buffer", || gpu.buffer(64, usage));
    let (set_layout, set) = depths.measure("write a set", || gpu.storage_set(&[data.handle]));
    let layout = depths.measure("create a layout", || gpu.pipeline_layout(&[set_layout], 4));
    let shader = nested_shader();
    let module = depths.measure("create a module", || gpu.module(&shader));
    let entry = |constant_id| vk::SpecializationMapEntry { constant_id, offset: 0, size: 4 };
    let entries: Vec<_> = (0..CONSTANTS).rev().map(entry).collect();
    let constants = vk::SpecializationInfo::builder().map_entries(&entries).data(&[7; 4]);
    let stage = shader.stage_info(module).specialization_info(&constants);
    let pipeline = depths.measure("create a compute pipeline", || gpu.compute_pipeline_of(layout, &stage));

    let secondary = record_secondary(gpu, |cmd| {
        depths.measure("fill", || validated!(gpu.cmd_fill_buffer(cmd, data.handle, 0, 64, 1)));
        depths.measure("barrier", || gpu.barrier(cmd));
        depths.measure("bind", || {
            gpu.bind_compute(cmd, pipeline);
            gpu.bind_sets(cmd, layout, &[set]);
            gpu.push(cmd, layout, 0, &[1]);
        });
        depths.measure("dispatch", || validated!(gpu.cmd_dispatch(cmd, 1, 1, 1)));
    });
    let primary = depths.measure("execute a secondary", || {
        gpu.record(|cmd| {
            validated!(gpu.cmd_execute_commands(cmd, &[secondary]));
            gpu.barrier(cmd);
        })
    });
    depths.measure("submit", || gpu.execute(&[primary]));
    depths.measure("submit again", || gpu.execute(&[primary]));
    output(&data.bytes());
}

fn graphics(gpu: &Gpu, depths: &mut Depths) {
    let canvas = depths.measure("create an image", || Canvas::new(gpu, 1));
    let canvas = depths.measure("create a render pass", || canvas.with_pass(1));
    let [_, light] = fragment_shaders();
    let shaders = [vertex_shader(), light];
    let stages = shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader)));
    let pipeline = depths.measure("create a graphics pipeline", || canvas.pipeline(&stages, |_| ()));
    let primary = gpu.record(|cmd| {
        let (begin, inline) = (canvas.pass_begin_info(), vk::SubpassContents::INLINE);
        depths.measure("begin a pass", || validated!(gpu.cmd_begin_render_pass(cmd, &begin, inline)));
        canvas.bind(cmd, pipeline);
        depths.measure("draw", || validated!(gpu.cmd_draw(cmd, 3, 1, 0, 0)));
        depths.measure("end a pass", || validated!(gpu.cmd_end_render_pass(cmd)));
        gpu.barrier(cmd);
    });
    depths.measure("submit a pass", || gpu.execute(&[primary]));
    canvas.output();
}

#[test]
fn no_hook_needs_more_than_16_kib_in_any_mode() {
    Case::new(Setup::vulkan(1, 1)).run_without_gpu(
        |setup| {
            let mut depths = Depths::default();
            instance_and_device(&mut depths);
            let gpu = Box::new(Gpu::new(setup));
            compute(&gpu, &mut depths);
            graphics(&gpu, &mut depths);
            depths.measure("destroy everything", || drop(gpu));
            fs::write(DEPTHS_FILE, serde_json::to_vec(&depths.0).unwrap()).unwrap();
        },
        |program| {
            program.record(&["--draws", "--zones", "--shader", "compute"]);
            // The validation layer's own frames would hide ours, or be charged to the calls that we add.
            let program = program.with_variable("VK_INSTANCE_LAYERS", "");
            let depths = |outcome: Outcome| -> BTreeMap<String, usize> {
                outcome.succeeded();
                serde_json::from_slice(&fs::read(program.path(DEPTHS_FILE)).unwrap()).unwrap()
            };
            let alone = depths(program.run(program.command()));
            let modes: [&[&str]; 5] = [
                &["record"],
                &["record", "--draws", "--isolate"],
                &["record", "--zones", "--shader", "compute"],
                &["record", "--zones", "--shader", "fragment"],
                &["capture", "-d", "0", "-o", "dispatch.spcap"],
            ];
            for mode in modes {
                let mut added = depths(program.under(mode));
                for (step, bytes) in &mut added {
                    *bytes = bytes.saturating_sub(alone[step]);
                }
                eprintln!("{mode:?} adds at most {:?} bytes", added.values().max());
                added.retain(|_, bytes| *bytes > MOST_BYTES);
                assert!(added.is_empty(), "{mode:?} adds these bytes to the stack: {added:?}");
            }
        },
    );
}
