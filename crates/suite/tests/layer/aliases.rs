//! Commands called by the names that they had as extensions, before Vulkan's core took them in.

use shaderprof_suite::prelude::*;
use vk::{
    KhrCopyCommands2ExtensionDeviceCommands, KhrCreateRenderpass2ExtensionDeviceCommands,
    KhrDeviceGroupExtensionDeviceCommands, KhrDrawIndirectCountExtensionDeviceCommands,
};

use crate::support::canvas::{Canvas, Rounds, records_painting};
use crate::support::planted::{Planted, assert_rounds};
use crate::support::round_of;

#[test]
fn dispatch_base_and_copy_buffer2() {
    let setup =
        Setup::vulkan(1, 1).extension(vk::KHR_DEVICE_GROUP_EXTENSION).extension(vk::KHR_COPY_COMMANDS2_EXTENSION);
    Case::new(setup).run(
        |gpu| {
            let planted = Planted::new(gpu);
            let copy = gpu.buffer(planted.data.size, vk::BufferUsageFlags::TRANSFER_DST);
            let whole = [vk::BufferCopy2::builder().size(copy.size)];
            let info = vk::CopyBufferInfo2::builder().src_buffer(planted.data.handle).dst_buffer(copy.handle);
            gpu.run(|cmd| {
                for pipeline in round_of(planted.heavy, planted.light) {
                    planted.bind(cmd, pipeline);
                    validated!(gpu.cmd_dispatch_base_khr(cmd, 0, 0, 0, 1, 1, 1));
                    gpu.barrier(cmd);
                }
                validated!(gpu.cmd_copy_buffer2_khr(cmd, &info.regions(&whole)));
            });
            output(&copy.bytes());
        },
        |program| {
            let report = program.record(&[]).report;
            assert_rounds(&report, 1);
            assert_eq!(report.commands.len(), 1);
            assert!(report.commands[0].name.starts_with("vkCmdCopyBuffer2"), "{:?}", report.commands);
        },
    );
}

#[test]
fn render_pass2_and_draw_indirect_count() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::KHR_CREATE_RENDERPASS2_EXTENSION)
        .extension(vk::KHR_DRAW_INDIRECT_COUNT_EXTENSION);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            let canvas = Canvas::new(gpu, 1).with_pass(1);
            // One triangle; its instance count serves as the number of draws too.
            let list = gpu.buffer_with(&[3_u32, 1, 0, 0], vk::BufferUsageFlags::INDIRECT_BUFFER).handle;
            gpu.run(|cmd| {
                let inline = vk::SubpassBeginInfo::default();
                validated!(gpu.cmd_begin_render_pass2_khr(cmd, &canvas.pass_begin_info(), &inline));
                let draw = || validated!(gpu.cmd_draw_indirect_count_khr(cmd, list, 0, list, 4, 1, 16));
                for _ in 0..2 {
                    canvas.round_by(cmd, canvas.painters(), draw);
                }
                validated!(gpu.cmd_end_render_pass2_khr(cmd, &vk::SubpassEndInfo::default()));
            });
            canvas.output();
        },
        records_painting(1, 2),
    );
}
