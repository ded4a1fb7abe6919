//! Commands and extensions that are newer than the bindings, or than the layer's registry.

use std::ffi::{CStr, c_void};
use std::{mem, ptr};

use shaderprof_suite::UNKNOWN_EXTENSION;
use shaderprof_suite::prelude::*;

use crate::support::canvas::{Canvas, Rounds, assert_timed_by_draw};
use crate::support::planted::{Planted, assert_rounds, one_round};
use crate::support::round_of;

const FEATURES: i32 = 1_000_318_006;
const DRAW_INFO: i32 = 1_000_318_009;
const DISPATCH_INFO: i32 = 1_000_318_011;
/// `VK_ADDRESS_COMMAND_FULLY_BOUND_BIT_KHR`
const FULLY_BOUND: u32 = 2;

/// The shape of that extension's structures.
#[repr(C)]
struct Chained<Fields> {
    s_type: i32,
    next: *const c_void,
    fields: Fields,
}

#[repr(C)]
struct DispatchFields {
    /// The address and the size.
    range: [u64; 2],
    flags: u32,
}

#[repr(C)]
struct DrawFields {
    /// The address, the size and the stride.
    range: [u64; 3],
    flags: u32,
    count: u32,
}

type WithInfo<Fields> = unsafe extern "system" fn(vk::CommandBuffer, *const Chained<Fields>);
type FillMemory = unsafe extern "system" fn(vk::CommandBuffer, *const [u64; 2], u32, u32);

fn address_setup() -> Setup {
    Setup::vulkan(1, 3)
        .extension_named(c"VK_KHR_device_address_commands")
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.buffer_device_address)
}

/// A case whose extension the validation layer may not know. Releases before this one name the warning otherwise.
fn newer_case(setup: Setup) -> Case {
    Case::new(setup).needs_validation(341).tolerating("WARNING-CreateDevice-extension-not-found")
}

fn address_case() -> Case {
    // A validation layer that is older than the extension objects to its structure, and passes its commands on.
    newer_case(address_setup()).must_run_on(CURRENT_LAVAPIPE).tolerating("VUID-VkDeviceCreateInfo-pNext-pNext")
}

/// A device that has the extension's feature too, which the bindings cannot name.
fn with_address_commands(gpu: &Gpu) -> Gpu {
    let mut feature = Chained { s_type: FEATURES, next: ptr::null(), fields: vk::TRUE };
    gpu.sibling(&address_setup(), |info| {
        feature.next = info.next;
        vk::DeviceCreateInfo { next: ptr::from_ref(&feature).cast(), ..*info }
    })
}

fn command<Function>(gpu: &Gpu, name: &CStr) -> Function {
    let function = validated!((gpu.instance.commands().get_device_proc_addr)(gpu.device.handle(), name.as_ptr()));
    // SAFETY: each caller names the command's own type.
    unsafe { mem::transmute_copy(&function.unwrap()) }
}

fn address_of(gpu: &Gpu, words: &[u32], usage: vk::BufferUsageFlags) -> (Buffer, u64) {
    let buffer = gpu.buffer_with(words, usage | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
    let address = gpu.address(buffer.handle);
    (buffer, address)
}

#[test]
fn dispatches_and_fills_by_address_are_timed_and_a_dispatch_is_captured() {
    address_case().run(
        |gpu| {
            let gpu = &with_address_commands(gpu);
            let planted = Planted::new(gpu);
            let (_, sizes) = address_of(gpu, &[0, 3, 1, 1], vk::BufferUsageFlags::INDIRECT_BUFFER);
            let fields = DispatchFields { range: [sizes + 4, 12], flags: FULLY_BOUND };
            let info = Chained { s_type: DISPATCH_INFO, next: ptr::null(), fields };
            let dispatch: WithInfo<DispatchFields> = command(gpu, c"vkCmdDispatchIndirect2KHR");
            let (filled, address) = address_of(gpu, &[0; 4], vk::BufferUsageFlags::TRANSFER_DST);
            let fill: FillMemory = command(gpu, c"vkCmdFillMemoryKHR");
            gpu.run(|cmd| {
                for pipeline in round_of(planted.heavy, planted.light) {
                    planted.bind(cmd, pipeline);
                    validated!(dispatch(cmd, &info));
                    gpu.barrier(cmd);
                }
                validated!(fill(cmd, &[address, 16], FULLY_BOUND, 9));
            });
            assert_eq!(filled.words(), [9; 4]);
            planted.output();
        },
        |program| {
            let report = program.record(&[]).report;
            assert_rounds(&report, 1);
            let [fill] = &report.commands[..] else { panic!("{:?}", report.commands) };
            assert!(fill.name == "vkCmdFillMemoryKHR" && fill.calls == 1 && fill.gpu_ns > 0, "{fill:?}");
            assert!(report.notes.iter().all(|note| !note.contains("VK_KHR")), "{:?}", report.notes);

            program.under(&["capture", "-d", "1", "-o", "dispatch.spcap"]).succeeded();
            let replay = program.shaderprof(&["replay", "dispatch.spcap", "-n", "1", "--json"]).succeeded().json();
            assert!(replay["verified"] == true && replay["groups"][0] == 3, "{replay}");
        },
    );
}

#[test]
fn draws_by_address_are_timed() {
    address_case().run(
        |gpu| {
            let gpu = &with_address_commands(gpu);
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            let painters = canvas.painters();
            let (_, triangle) = address_of(gpu, &[3, 1, 0, 0], vk::BufferUsageFlags::INDIRECT_BUFFER);
            let fields = DrawFields { range: [triangle, 16, 16], flags: FULLY_BOUND, count: 1 };
            let info = Chained { s_type: DRAW_INFO, next: ptr::null(), fields };
            let draw: WithInfo<DrawFields> = command(gpu, c"vkCmdDrawIndirect2KHR");
            canvas.run_pass(|cmd| (0..2).for_each(|_| canvas.round_by(cmd, painters, || validated!(draw(cmd, &info)))));
            canvas.output();
        },
        |program| assert_timed_by_draw(&program.record(&["--draws"]).report, 1, 2),
    );
}

#[test]
fn an_extension_that_the_registry_lacks_is_named() {
    let setup = Setup::vulkan(1, 1).extension_named(UNKNOWN_EXTENSION);
    newer_case(setup).quirk(Quirk::FutureExtension).on_one_driver().run(one_round, |program| {
        let (recording, name) = (program.record(&[]), UNKNOWN_EXTENSION.to_str().unwrap());
        assert_rounds(&recording.report, 1);
        assert!(recording.report.notes.iter().any(|note| note.contains(name)), "{:?}", recording.report.notes);
        assert!(recording.outcome.stderr.contains(name), "{}", recording.outcome);
    });
}

#[test]
fn work_that_cannot_be_timed_is_counted_under_its_name_even_if_there_is_no_other() {
    // Validation would object to a launch without its extension, and no driver here has that.
    Case::new(Setup::vulkan(1, 1)).quirk(Quirk::FutureExtension).on_one_driver().run_without_gpu(
        |setup| {
            let gpu = &Gpu::new(setup);
            if std::env::var_os("LAUNCH").is_some() {
                let launch: WithInfo<()> = command(gpu, c"vkCmdCuLaunchKernelNVX");
                gpu.run(|cmd| (0..3).for_each(|_| validated!(launch(cmd, ptr::null()))));
            }
            output(b"ran");
        },
        |program| {
            let program = program.with_variable("VK_INSTANCE_LAYERS", shaderprof_quirks::LAYER_NAME);
            let report = program.with_variable("LAUNCH", "1").record(&[]).report;
            let [untimed] = &report.untimed_reasons[..] else { panic!("{:?}", report.untimed_reasons) };
            assert!(report.untimed == 3 && untimed.reason.contains("vkCmdCuLaunchKernelNVX"), "{untimed:?}");
        },
    );
}
