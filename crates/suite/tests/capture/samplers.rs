//! Every field of a sampler.

use std::collections::HashSet;

use vk::{Filter, SamplerAddressMode as Address};

use crate::support::*;

/// Gives each sampler a workgroup that evaluates `sample`, in which `S` is that sampler. The
/// program checks that no two agree, so a field that is lost at replay changes the result.
fn sample_with_each(gpu: &Gpu, texture: Texture, kind: &str, sample: &str, infos: &[vk::SamplerCreateInfoBuilder]) {
    let samplers: Vec<_> = infos.iter().map(|&info| sampler(gpu, info)).collect();
    let image = texture.descriptor_of(texture.view_info(match kind {
        "sampler3D" => vk::ImageViewType::_3D,
        _ => vk::ImageViewType::_2D,
    }));
    let images: Vec<_> = samplers.iter().map(|&sampler| vk::DescriptorImageInfo { sampler, ..image }).collect();
    let branch = |n| format!("if (gl_WorkGroupID.x == {n}) take({});", sample.replace('S', &format!("s[{n}]")));
    let branches: String = (0..infos.len()).map(branch).collect();
    let kernel = Kernel::of(
        gpu,
        &[Binding::images(0, Kind::COMBINED_IMAGE_SAMPLER, &images)],
        &format!("layout(AT(0)) uniform {kind} s[{}];", infos.len()),
        &format!("state = 0; {{ uint i = gl_LocalInvocationID.x; {POINT} {branches} }}"),
    );
    kernel.run();
    let result = kernel.result.words();
    let distinct: HashSet<_> = result.chunks(GROUP_SIZE).take(infos.len()).collect();
    assert_eq!(distinct.len(), infos.len(), "two samplers gave the same result");
}

fn mipmapped(gpu: &Gpu) -> Texture<'_> {
    Texture::sampled(gpu, &sampled_info(RGBA).mip_levels(4))
}

fn bordered<'a>(colour: vk::BorderColor) -> vk::SamplerCreateInfoBuilder<'a> {
    nearest().address_mode_u(Address::CLAMP_TO_BORDER).border_color(colour)
}

#[test]
fn filters_and_levels_of_detail() {
    plain().run(
        |gpu| {
            let infos = [
                linear(),
                linear().mag_filter(Filter::NEAREST),
                linear().min_filter(Filter::NEAREST),
                linear().mipmap_mode(vk::SamplerMipmapMode::NEAREST),
                linear().mip_lod_bias(0.3),
                linear().min_lod(0.7),
                linear().max_lod(1.4),
            ];
            sample_with_each(gpu, mipmapped(gpu), "sampler2D", "textureLod(S, p.xy, p.z * 4 - 1)", &infos);
        },
        round_trip,
    );
}

#[test]
fn address_modes_and_borders() {
    plain().run(
        |gpu| {
            let infos = [
                nearest(),
                nearest().address_mode_u(Address::MIRRORED_REPEAT),
                nearest().address_mode_v(Address::MIRRORED_REPEAT),
                nearest().address_mode_w(Address::CLAMP_TO_EDGE),
                bordered(vk::BorderColor::FLOAT_TRANSPARENT_BLACK),
                bordered(vk::BorderColor::FLOAT_OPAQUE_WHITE),
            ];
            let mut info = sampled_info(RGBA).image_type(vk::ImageType::_3D);
            info.extent.depth = 5;
            sample_with_each(gpu, Texture::sampled(gpu, &info), "sampler3D", "textureLod(S, p * 3 - 1, 0)", &infos);
        },
        round_trip,
    );
}

#[test]
fn unnormalized_coordinates() {
    plain().run(
        |gpu| {
            let edge = Address::CLAMP_TO_EDGE;
            let clamped = nearest().address_mode_u(edge).address_mode_v(edge).max_lod(0.0);
            let texture = Texture::sampled(gpu, &sampled_info(RGBA));
            let infos = [clamped, clamped.unnormalized_coordinates(true)];
            sample_with_each(gpu, texture, "sampler2D", "textureLod(S, p.xy * 12, 0)", &infos);
        },
        round_trip,
    );
}

#[test]
fn depth_comparison() {
    plain().run(
        |gpu| {
            let infos = [vk::CompareOp::LESS, vk::CompareOp::GREATER, vk::CompareOp::NEVER]
                .map(|operation| nearest().compare_enable(true).compare_op(operation));
            let texture = Texture::sampled(gpu, &sampled_info(vk::Format::D16_UNORM));
            sample_with_each(gpu, texture, "sampler2DShadow", "vec4(textureLod(S, p, 0))", &infos);
        },
        round_trip,
    );
}

#[test]
fn anisotropy() {
    Case::new(Setup::vulkan(1, 0).core_feature(|f| &mut f.sampler_anisotropy)).run(
        |gpu| {
            let infos = [linear(), linear().anisotropy_enable(true).max_anisotropy(4.0)];
            let sample = "textureGrad(S, p.xy, vec2(0.3, 0), vec2(0, 0.08))";
            sample_with_each(gpu, mipmapped(gpu), "sampler2D", sample, &infos);
        },
        round_trip,
    );
}

#[test]
fn reduction_modes() {
    // Older validation does not know that the extension, which replay enables, implies the feature.
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.sampler_filter_minmax))
        .needs_validation(303)
        .must_run_on(LAVAPIPE)
        .run(
            |gpu| {
                let [mut least, mut most] = [vk::SamplerReductionMode::MIN, vk::SamplerReductionMode::MAX]
                    .map(|mode| vk::SamplerReductionModeCreateInfo::builder().reduction_mode(mode));
                let infos = [linear(), linear().push_next(&mut least), linear().push_next(&mut most)];
                let texture = Texture::sampled(gpu, &sampled_info(vk::Format::R8_UNORM));
                sample_with_each(gpu, texture, "sampler2D", "textureLod(S, p.xy, 0)", &infos);
            },
            round_trip,
        );
}

#[test]
fn custom_border_colours() {
    let setup = Setup::vulkan(1, 1)
        .extension(vk::EXT_CUSTOM_BORDER_COLOR_EXTENSION)
        .feature::<vk::PhysicalDeviceCustomBorderColorFeaturesEXT>(|f| &mut f.custom_border_colors);
    Case::new(setup).run(
        |gpu| {
            let mut colour = vk::SamplerCustomBorderColorCreateInfoEXT::builder()
                .custom_border_color(vk::ClearColorValue { float32: [0.1, 0.3, 0.7, 0.9] })
                .format(RGBA);
            let custom = bordered(vk::BorderColor::FLOAT_CUSTOM_EXT).push_next(&mut colour);
            let infos = [custom, bordered(vk::BorderColor::FLOAT_TRANSPARENT_BLACK)];
            sample_with_each(gpu, mipmapped(gpu), "sampler2D", "textureLod(S, p.xy * 2, 0)", &infos);
        },
        round_trip,
    );
}
