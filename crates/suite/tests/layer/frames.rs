//! Presents as frame marks, and the window that `--skip` and `--frames` choose.

use std::ffi::CString;

use shaderprof_suite::parts::set_name;
use shaderprof_suite::prelude::*;
use shaderprof_trace::CallKind;
use vk::{
    ExtHeadlessSurfaceExtensionInstanceCommands, KhrSurfaceExtensionInstanceCommands,
    KhrSwapchainExtensionDeviceCommands,
};

use crate::support::canvas::{AREA, rendering_setup};
use crate::support::planted::Planted;
use crate::support::timeline::{of_category, sound_slices};
use crate::support::trace::Trace;
use crate::support::{binary_semaphore, execute_batches};

const FRAMES: u32 = 6;

/// Frames are told apart by their dispatches' sizes: the first has one group, the second two.
fn frames_seen(recording: &Recording) -> Vec<u32> {
    assert_eq!(recording.report.untimed, 0);
    let rows = recording.report.dispatch_list.iter();
    rows.map(|row| row.groups.unwrap()[0]).collect()
}

fn with_window(setup: Setup) -> Setup {
    setup
        .instance_extension(vk::KHR_SURFACE_EXTENSION)
        .instance_extension(vk::EXT_HEADLESS_SURFACE_EXTENSION)
        .extension(vk::KHR_SWAPCHAIN_EXTENSION)
}

struct Window<'a> {
    gpu: &'a Gpu,
    surface: vk::SurfaceKHR,
    swapchain: vk::SwapchainKHR,
    images: Vec<Image>,
}

impl<'a> Window<'a> {
    fn new(gpu: &'a Gpu, mode: vk::PresentModeKHR) -> Self {
        let (instance, physical) = (&gpu.instance, gpu.physical);
        let headless = vk::HeadlessSurfaceCreateInfoEXT::default();
        let surface = validated!(instance.create_headless_surface_ext(&headless, None)).unwrap();
        let limits = validated!(instance.get_physical_device_surface_capabilities_khr(physical, surface));
        let formats = validated!(instance.get_physical_device_surface_formats_khr(physical, surface));
        let (limits, format) = (limits.unwrap(), formats.unwrap()[0]);
        let info = vk::SwapchainCreateInfoKHR::builder()
            .surface(surface)
            .min_image_count(limits.min_image_count)
            .image_format(format.format)
            .image_color_space(format.color_space)
            .image_extent(AREA.extent)
            .image_array_layers(1)
            .image_usage(vk::ImageUsageFlags::COLOR_ATTACHMENT)
            .pre_transform(limits.current_transform)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(mode);
        let swapchain = validated!(gpu.create_swapchain_khr(&info, None)).unwrap();
        let range =
            vk::ImageSubresourceRange::builder().aspect_mask(vk::ImageAspectFlags::COLOR).level_count(1).layer_count(1);
        let image = |handle| Image { handle, format: format.format, extent: vk::Extent3D::default(), range: *range };
        let handles = validated!(gpu.get_swapchain_images_khr(swapchain)).unwrap();
        Self { gpu, surface, swapchain, images: handles.into_iter().map(image).collect() }
    }

    /// Submits what `record` gives for the next image together with its change of layout, and presents it.
    fn present(&self, record: impl FnOnce(&Image) -> vk::CommandBuffer) {
        let gpu = self.gpu;
        let [acquired, ready] = [(); 2].map(|()| [binary_semaphore(gpu)]);
        let next = validated!(gpu.acquire_next_image_khr(self.swapchain, u64::MAX, acquired[0], vk::Fence::null()));
        let (swapchains, indices) = ([self.swapchain], [next.unwrap().0]);
        let (from, to) = (vk::ImageLayout::UNDEFINED, vk::ImageLayout::PRESENT_SRC_KHR);
        let image = &self.images[indices[0] as usize];
        let buffers = [record(image), gpu.record(|cmd| gpu.transition(cmd, image, from, to))];
        let batch = vk::SubmitInfo::builder()
            .wait_semaphores(&acquired)
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
            .command_buffers(&buffers)
            .signal_semaphores(&ready);
        execute_batches(gpu, &[batch]);
        let info =
            vk::PresentInfoKHR::builder().wait_semaphores(&ready).swapchains(&swapchains).image_indices(&indices);
        validated!(gpu.queue_present_khr(gpu.queue, &info)).unwrap();
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        validated!(self.gpu.device_wait_idle()).unwrap();
        validated!(self.gpu.destroy_swapchain_khr(self.swapchain, None));
        validated!(self.gpu.instance.destroy_surface_khr(self.surface, None));
    }
}

#[test]
fn presents_mark_and_count_frames() {
    Case::new(with_window(Setup::vulkan(1, 1))).must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let (planted, window) = (Planted::new(gpu), Window::new(gpu, vk::PresentModeKHR::FIFO));
            for frame in 1..=FRAMES {
                let work = gpu.record(|cmd| planted.dispatch(cmd, planted.light, frame));
                gpu.execute(&[work]);
                window.present(|_| work);
            }
            planted.output();
        },
        |program| {
            let whole = program.record(&[]);
            assert_eq!(frames_seen(&whole), [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]);
            assert_eq!(whole.report.frames, u64::from(FRAMES));
            if let Some(slices) = sound_slices(&whole) {
                let (marks, dispatches) = (of_category(&slices, "frame"), of_category(&slices, "gpu"));
                let before = |ts| dispatches.iter().filter(|slice| slice.ts < ts).count();
                let counts: Vec<_> = marks.iter().map(|mark| before(mark.ts)).collect();
                assert_eq!(counts, [2, 4, 6, 8, 10, 12]);
            }

            let window = program.record(&["--skip", "2", "--frames", "3"]);
            assert_eq!(frames_seen(&window), [3, 3, 4, 4, 5, 5]);
            assert_eq!(window.report.frames, 3);
            let trace = Trace::of(&window);
            assert_eq!(trace.frames_of(CallKind::SyncedPresent), [1, 2, 3, 4], "frame 2 starts where frame 1 ends");
            assert_eq!(trace.frames_of(CallKind::Acquire), [2, 3, 4]);
            assert_eq!(trace.frames_of(CallKind::Submit), [2, 2, 3, 3, 4, 4]);
        },
    );
}

#[test]
fn a_swapchains_images_are_one_target_and_mailbox_presents_are_not_synced() {
    let setup = with_window(rendering_setup()).instance_extension(vk::EXT_DEBUG_UTILS_EXTENSION);
    Case::new(setup).must_run_on(RECENT_SOFTWARE).run(
        |gpu| {
            let (window, layout) = (Window::new(gpu, vk::PresentModeKHR::MAILBOX), vk::ImageLayout::GENERAL);
            for frame in 0..FRAMES {
                window.present(|image| {
                    let view = gpu.view(image, vk::ImageViewType::_2D);
                    set_name(gpu, view, Some(&CString::new(format!("view {frame}")).unwrap()));
                    let colors = [vk::RenderingAttachmentInfo::builder().image_view(view).image_layout(layout)];
                    let info = vk::RenderingInfo::builder().render_area(AREA).layer_count(1).color_attachments(&colors);
                    gpu.record(|cmd| {
                        gpu.transition(cmd, image, vk::ImageLayout::UNDEFINED, layout);
                        validated!(gpu.cmd_begin_rendering(cmd, &info));
                        validated!(gpu.cmd_end_rendering(cmd));
                    })
                });
            }
            output(b"presented");
        },
        |program| {
            let trace = Trace::of(&program.record(&[]));
            let mut targets = trace.targets();
            targets.dedup();
            assert!(matches!(&targets.concat()[..], [only] if only.ends_with(" x1 presented")), "{targets:?}");
            assert!(!targets[0][0].contains("view"), "{targets:?}");
            assert_eq!(trace.frames_of(CallKind::Present), [0, 1, 2, 3, 4, 5]);
        },
    );
}

#[test]
fn without_a_surface_each_submit_of_timed_work_is_a_frame() {
    Case::new(Setup::vulkan(1, 0)).run(
        |gpu| {
            // All is recorded before the window opens, as a program with static buffers does.
            let planted = Planted::new(gpu);
            let record = |frame| gpu.record(|cmd| planted.dispatch(cmd, planted.light, frame));
            for work in (1..=FRAMES).map(record).collect::<Vec<_>>() {
                gpu.execute(&[work]);
                gpu.execute(&[gpu.record(|cmd| gpu.barrier(cmd))]);
            }
            planted.output();
        },
        |program| {
            assert_eq!(frames_seen(&program.record(&["--skip", "4"])), [5, 6]);
            assert_eq!(frames_seen(&program.record(&["--frames", "2"])), [1, 2]);
            let window = program.record(&["--skip", "1", "--frames", "3"]);
            assert_eq!(frames_seen(&window), [2, 3, 4]);
            let ids: Vec<u64> = window.report.dispatch_list.iter().map(|row| row.id).collect();
            assert_eq!(ids, [1, 2, 3], "ids do not depend on the window");

            let too_late = ["record", "-o", Recording::FILE, "--skip", "100"];
            program.under(&too_late).exited_with(1);
        },
    );
}
