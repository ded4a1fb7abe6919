//! Which dispatch `profile` captures, and what it does with one that cannot be captured.

use serde_json::Value;
use vk::{
    ExtHeadlessSurfaceExtensionInstanceCommands, KhrSurfaceExtensionInstanceCommands,
    KhrSwapchainExtensionDeviceCommands,
};

use crate::support::*;

/// The check for a program with one dispatch, which `profile` needs this many runs of to count it. If the device has a
/// clock, one more run maps it.
fn probed_in_place(reason: &str, runs: usize) -> impl Fn(&Program) {
    move |program| {
        let (outcome, shaders) = profile(program, &[]);
        let shader = &shaders[0];
        assert_eq!(
            (&shader["invocations"], &shader["capture"]),
            (&(RESULT_BYTES / 4).into(), &Value::Null),
            "{outcome}"
        );
        assert!(shader["analysis_notes"].to_string().contains(reason), "{}", shader["analysis_notes"]);
        let has_clock = program.driver_kind() != shaderprof_suite::DriverKind::SwiftShader;
        assert_eq!(shader["heatmap"].is_object(), has_clock, "{shader}");
        assert!(outcome.output == program.output.repeat(runs + usize::from(has_clock)), "{outcome}");
        assert!(
            std::fs::read_dir(program.path("out"))
                .unwrap()
                .all(|file| file.unwrap().path().extension().unwrap() != "spcap")
        );
    }
}

fn write_a_swapchain_image(gpu: &Gpu) {
    let (instance, physical) = (&gpu.instance, gpu.physical);
    let surface =
        validated!(instance.create_headless_surface_ext(&vk::HeadlessSurfaceCreateInfoEXT::default(), None)).unwrap();
    let limits = validated!(instance.get_physical_device_surface_capabilities_khr(physical, surface)).unwrap();
    let formats = validated!(instance.get_physical_device_surface_formats_khr(physical, surface)).unwrap();
    let offer = formats.iter().find(|offer| offer.format == RGBA);
    let Some(offer) = offer.filter(|_| limits.supported_usage_flags.contains(vk::ImageUsageFlags::STORAGE)) else {
        shaderprof_suite::unsupported("swapchain images that a shader can write")
    };
    let info = vk::SwapchainCreateInfoKHR::builder()
        .surface(surface)
        .min_image_count(limits.min_image_count)
        .image_format(RGBA)
        .image_color_space(offer.color_space)
        .image_extent(vk::Extent2D { width: 32, height: 32 })
        .image_array_layers(1)
        .image_usage(vk::ImageUsageFlags::STORAGE)
        .pre_transform(limits.current_transform)
        .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
        .present_mode(vk::PresentModeKHR::FIFO);
    let (swapchain, fence) = (validated!(gpu.create_swapchain_khr(&info, None)).unwrap(), gpu.fence());
    let handles = validated!(gpu.get_swapchain_images_khr(swapchain)).unwrap();
    let (index, _) = validated!(gpu.acquire_next_image_khr(swapchain, u64::MAX, vk::Semaphore::null(), fence)).unwrap();
    gpu.wait(fence);

    let range =
        vk::ImageSubresourceRange::builder().aspect_mask(vk::ImageAspectFlags::COLOR).level_count(1).layer_count(1);
    let image = Image { handle: handles[index as usize], format: RGBA, extent: Default::default(), range: *range };
    let image_view = gpu.view(&image, vk::ImageViewType::_2D);
    let descriptor = vk::DescriptorImageInfo { image_view, image_layout: Layout::GENERAL, ..Default::default() };
    let kernel = Kernel::of(
        gpu,
        &[Binding::images(0, Kind::STORAGE_IMAGE, &[descriptor])],
        "layout(AT(0), rgba8) writeonly uniform image2D screen;",
        "take(i); imageStore(screen, ivec2(i % 32, i / 32), unpackUnorm4x8(state));",
    );
    kernel.run_with(|cmd| gpu.transition(cmd, &image, Layout::UNDEFINED, Layout::GENERAL));
    gpu.destroy(image_view);
    validated!(gpu.destroy_swapchain_khr(swapchain, None));
    validated!(instance.destroy_surface_khr(surface, None));
}

#[test]
fn a_shader_that_writes_a_swapchain_image_is_probed_in_the_second_run() {
    let setup = Setup::vulkan(1, 1)
        .instance_extension(vk::KHR_SURFACE_EXTENSION)
        .instance_extension(vk::EXT_HEADLESS_SURFACE_EXTENSION)
        .extension(vk::KHR_SWAPCHAIN_EXTENSION);
    Case::new(setup).must_run_on(CURRENT_LAVAPIPE).run(write_a_swapchain_image, probed_in_place("swapchain image", 2));
}

#[test]
fn a_shader_that_the_layer_refuses_is_probed_in_a_third_run() {
    sparse_case().run(read_sparse, probed_in_place("sparse", 3));
}

#[test]
fn a_shader_whose_capture_would_not_replay_is_probed_in_a_third_run() {
    Case::new(address_setup()).on_one_driver().run(follow_a_computed_address, probed_in_place("relocated", 3));
}

/// Its hash is another in each run, as long as the system places memory at random.
#[test]
fn a_shader_with_an_address_in_its_constants_is_found_again() {
    Case::new(address_setup()).on_one_driver().run(follow_a_specialized_address, |program| {
        let (outcome, shaders) = profile(program, &[]);
        assert_eq!(shaders[0]["replay"]["verified"], true, "{outcome}");
    });
}

/// Each submit is a frame, and frame N dispatches N + 1 workgroups.
#[test]
fn skipped_frames_are_neither_counted_nor_captured() {
    plain().on_one_driver().run(
        |gpu| {
            let kernel = Kernel::new(gpu, &mixer("", "take(i);"), &[]);
            for groups in 1..=4 {
                kernel.run_commands(|cmd| {
                    kernel.bind(cmd);
                    validated!(gpu.cmd_dispatch(cmd, groups, 1, 1));
                });
            }
        },
        |program| {
            let (outcome, shaders) = profile(program, &["--skip", "2", "--frames", "1"]);
            let (calls, replay) = (&shaders[0]["calls"], &shaders[0]["replay"]);
            assert!(shaders.len() == 1 && calls == 1 && replay["verified"] == true, "{outcome}");
            assert_eq!((&replay["dispatch_id"], &replay["groups"][0]), (&2.into(), &3.into()));
        },
    );
}

/// The command buffer runs in every frame, so its dispatch has one id.
#[test]
fn a_resubmitted_dispatch_is_captured_although_its_first_frames_are_skipped() {
    plain().on_one_driver().run(
        |gpu| {
            let kernel = Kernel::new(gpu, &mixer("", "take(i);"), &[]);
            let cmd = kernel.record();
            for _ in 0..4 {
                kernel.submit(cmd);
            }
        },
        |program| {
            let (outcome, shaders) = profile(program, &["--skip", "3"]);
            assert!(shaders[0]["calls"] == 1 && shaders[0]["replay"]["verified"] == true, "{outcome}");
        },
    );
}
