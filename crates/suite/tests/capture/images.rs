//! Images of every shape, format and layout, and views of them.

use vk::{Format, ImageAspectFlags as Aspect, ImageUsageFlags as ImageUsage, ImageViewType as View};

use crate::support::*;

/// A view, its GLSL type, and the arguments of `textureLod` that reach all over it from `p`.
type Lookup = (vk::DescriptorImageInfo, &'static str, &'static str);

const FLAT: &str = "p.xy, i % 4";

fn sample_all(gpu: &Gpu, lookups: &[Lookup]) {
    let (mut bindings, mut declarations, mut body) = (Vec::new(), String::new(), POINT.to_owned());
    for (&(image, kind, arguments), n) in lookups.iter().zip(0..) {
        bindings.push(Binding::combined(n, image));
        declarations += &format!("layout(AT({n})) uniform {kind} t{n};");
        body += &format!("take(textureLod(t{n}, {arguments}));");
    }
    Kernel::of(gpu, &bindings, &declarations, &body).run();
}

pub fn sample_flat(gpu: &Gpu, image: vk::DescriptorImageInfo) {
    sample_all(gpu, &[(image, "sampler2D", FLAT)]);
}

fn whole_view(gpu: &Gpu, info: &vk::ImageCreateInfo, kind: View) -> vk::DescriptorImageInfo {
    let texture = Texture::sampled(gpu, info);
    texture.descriptor_of(texture.view_info(kind))
}

fn mipmapped_formats(gpu: &Gpu, formats: &[Format]) {
    let lookup = |&format| (whole_view(gpu, &sampled_info(format).mip_levels(4), View::_2D), "sampler2D", FLAT);
    sample_all(gpu, &formats.iter().map(lookup).collect::<Vec<_>>());
}

fn extent(width: u32, height: u32, depth: u32) -> vk::Extent3D {
    vk::Extent3D { width, height, depth }
}

fn cubes(count: u32) -> vk::ImageCreateInfoBuilder<'static> {
    let square = sampled_info(RGBA).extent(extent(6, 6, 1)).mip_levels(2);
    square.flags(vk::ImageCreateFlags::CUBE_COMPATIBLE).array_layers(6 * count)
}

/// Levels of one-byte texels have sizes that are no multiple of 4.
#[test]
fn mip_levels() {
    plain().run(|gpu| mipmapped_formats(gpu, &[Format::R8_UNORM, Format::B8G8R8A8_SRGB, RGBA]), round_trip);
}

#[test]
fn layers_in_one_and_two_dimensions() {
    plain().run(
        |gpu| {
            let layered = sampled_info(RGBA).mip_levels(3).array_layers(5);
            let rows = layered.image_type(vk::ImageType::_1D).extent(extent(37, 1, 1));
            let lookups = [
                (whole_view(gpu, &layered, View::_2D_ARRAY), "sampler2DArray", "vec3(p.xy, i % 5), i % 3"),
                (whole_view(gpu, &rows, View::_1D_ARRAY), "sampler1DArray", "vec2(p.x, i % 5), i % 3"),
            ];
            sample_all(gpu, &lookups);
        },
        round_trip,
    );
}

#[test]
fn three_dimensions() {
    plain().run(
        |gpu| {
            let info = sampled_info(RGBA).image_type(vk::ImageType::_3D).extent(extent(9, 5, 7)).mip_levels(3);
            sample_all(gpu, &[(whole_view(gpu, &info, View::_3D), "sampler3D", "p, i % 3")]);
        },
        round_trip,
    );
}

#[test]
fn cubes_and_arrays_of_them() {
    Case::new(Setup::vulkan(1, 0).core_feature(|f| &mut f.image_cube_array)).run(
        |gpu| {
            let two = Texture::sampled(gpu, &cubes(2));
            let second = two.descriptor_of(two.view_info(View::CUBE).subresource_range(two.part([0, 2], [6, 6])));
            let array = whole_view(gpu, &cubes(3), View::CUBE_ARRAY);
            let lookups =
                [(second, "samplerCube", "p - 0.5, i % 2"), (array, "samplerCubeArray", "vec4(p - 0.5, i % 3), i % 2")];
            sample_all(gpu, &lookups);
        },
        round_trip,
    );
}

#[test]
fn compressed_formats() {
    Case::new(Setup::vulkan(1, 0).core_feature(|f| &mut f.texture_compression_bc))
        .run(|gpu| mipmapped_formats(gpu, &[Format::BC1_RGBA_UNORM_BLOCK, Format::BC3_UNORM_BLOCK]), round_trip);
}

#[test]
fn depth_formats() {
    plain().run(|gpu| mipmapped_formats(gpu, &[Format::D16_UNORM, Format::D32_SFLOAT]), round_trip);
}

#[test]
fn depth_and_stencil_of_one_image() {
    plain().run(
        |gpu| {
            let info = sampled_info(Format::D32_SFLOAT_S8_UINT).mip_levels(4);
            let info = info.usage(info.usage | ImageUsage::DEPTH_STENCIL_ATTACHMENT);
            let texture = Texture::new(gpu, &info, Layout::DEPTH_STENCIL_READ_ONLY_OPTIMAL);
            let lookup = |(aspect_mask, kind)| {
                let part = vk::ImageSubresourceRange { aspect_mask, ..texture.image.range };
                (texture.descriptor_of(texture.view_info(View::_2D).subresource_range(part)), kind, FLAT)
            };
            sample_all(gpu, &[(Aspect::DEPTH, "sampler2D"), (Aspect::STENCIL, "usampler2D")].map(lookup));
        },
        round_trip,
    );
}

#[test]
fn depth_in_a_layout_of_its_own() {
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.separate_depth_stencil_layouts)).run(
        |gpu| {
            let info = sampled_info(Format::D32_SFLOAT_S8_UINT).mip_levels(4);
            let info = info.usage(info.usage | ImageUsage::DEPTH_STENCIL_ATTACHMENT);
            let texture = Texture::new(gpu, &info, Layout::DEPTH_STENCIL_READ_ONLY_OPTIMAL);
            let depth = vk::ImageSubresourceRange { aspect_mask: Aspect::DEPTH, ..texture.image.range };
            let descriptor = texture.descriptor_of(texture.view_info(View::_2D).subresource_range(depth));
            sample_flat(gpu, vk::DescriptorImageInfo { image_layout: Layout::DEPTH_READ_ONLY_OPTIMAL, ..descriptor });
        },
        round_trip,
    );
}

/// Samples element 0 of a partly bound array. Element 1 is a render target that is in `layout`.
fn sample_beside_a_render_target(gpu: &Gpu, layout: Layout) {
    let info = sampled_info(RGBA);
    let target = Texture::new(gpu, &info.usage(info.usage | ImageUsage::COLOR_ATTACHMENT), layout).descriptor();
    let table = [picture(gpu), vk::DescriptorImageInfo { image_layout: Layout::SHADER_READ_ONLY_OPTIMAL, ..target }];
    let bindings =
        [Binding::images(0, Kind::COMBINED_IMAGE_SAMPLER, &table).flags(vk::DescriptorBindingFlags::PARTIALLY_BOUND)];
    let body = format!("{POINT} take(textureLod(table[0], p.xy, 0));");
    Kernel::of(gpu, &bindings, "layout(AT(0)) uniform sampler2D table[2];", &body).run();
}

#[test]
fn a_render_target_in_a_partly_bound_array_is_copied_only_from_a_known_layout() {
    let setup = Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.descriptor_binding_partially_bound);
    let case = || Case::new(setup.clone()).must_run_on(RECENT_SOFTWARE);
    case().run(|gpu| sample_beside_a_render_target(gpu, Layout::SHADER_READ_ONLY_OPTIMAL), round_trip);
    let unknown = refused(&["set 1 binding 0", "layout"]);
    case().run(|gpu| sample_beside_a_render_target(gpu, Layout::COLOR_ATTACHMENT_OPTIMAL), unknown);
}

#[test]
fn views_with_swizzles_subranges_and_other_formats() {
    plain().run(
        |gpu| {
            use vk::ComponentSwizzle as From;
            let info = sampled_info(RGBA).flags(vk::ImageCreateFlags::MUTABLE_FORMAT).mip_levels(4).array_layers(6);
            let texture = Texture::sampled(gpu, &info);
            let view =
                |levels, layers| texture.view_info(View::_2D_ARRAY).subresource_range(texture.part(levels, layers));
            let swizzle = vk::ComponentMapping { r: From::B, g: From::ONE, b: From::A, a: From::G };
            let views = [
                (view([1, 2], [2, 3]).components(swizzle), "sampler2DArray"),
                (view([2, vk::REMAINING_MIP_LEVELS], [4, vk::REMAINING_ARRAY_LAYERS]), "sampler2DArray"),
                (view([0, 2], [0, 1]).format(Format::R16G16_UINT), "usampler2DArray"),
            ];
            sample_all(gpu, &views.map(|(view, kind)| (texture.descriptor_of(view), kind, "vec3(p.xy, i % 3), i % 2")));
        },
        round_trip,
    );
}

#[test]
fn linear_tiling() {
    plain().run(
        |gpu| {
            let info = sampled_info(RGBA).tiling(vk::ImageTiling::LINEAR);
            sample_flat(gpu, whole_view(gpu, &info, View::_2D));
        },
        round_trip,
    );
}

#[test]
fn the_general_and_read_only_layouts() {
    Case::new(Setup::vulkan(1, 3).feature::<Vulkan13>(|f| &mut f.synchronization2)).run(
        |gpu| {
            let lookup = |layout| (Texture::new(gpu, &sampled_info(RGBA), layout).descriptor(), "sampler2D", FLAT);
            sample_all(
                gpu,
                &[Layout::GENERAL, Layout::READ_ONLY_OPTIMAL, Layout::SHADER_READ_ONLY_OPTIMAL].map(lookup),
            );
        },
        round_trip,
    );
}

/// Only the viewed level is in the descriptor's layout, and only for part of the command buffer.
#[test]
fn layouts_and_texels_that_change_around_the_dispatch() {
    plain().run(
        |gpu| {
            let (resting, reading) = (Layout::TRANSFER_DST_OPTIMAL, Layout::SHADER_READ_ONLY_OPTIMAL);
            let texture = Texture::new(gpu, &sampled_info(RGBA).mip_levels(3), resting);
            let level = Image { range: texture.part([1, 1], [0, 1]), ..texture.image };
            let view = texture.descriptor_of(texture.view_info(View::_2D).subresource_range(level.range));
            let bindings = [Binding::combined(0, vk::DescriptorImageInfo { image_layout: reading, ..view })];
            let body = format!("{POINT} take(textureLod(t, p.xy, 0));");
            let kernel = Kernel::of(gpu, &bindings, "layout(AT(0)) uniform sampler2D t;", &body);
            kernel.run_commands(|cmd| {
                texture.fill(cmd);
                gpu.transition(cmd, &level, resting, reading);
                kernel.bind_and_dispatch(cmd);
                gpu.transition(cmd, &level, reading, resting);
                texture.fill(cmd);
            });
        },
        round_trip,
    );
}

/// Changes each texel of a 3D or layered storage image in place, and outputs `part` of it.
fn rewrite(gpu: &Gpu, texture: Texture, view: View, part: vk::ImageSubresourceRange) {
    let kind = if view == View::_3D { "uimage3D" } else { "uimage2DArray" };
    let image = texture.descriptor_of(texture.view_info(view).subresource_range(part));
    let body = "ivec3 size = imageSize(s), at = ivec3(i % size.x, i / size.x % size.y, i / size.x / size.y);
                if (at.z >= size.z) return;
                take(imageLoad(s, at)); imageStore(s, at, uvec4(state) >> uvec4(16, 17, 18, 19));";
    let declarations = format!("layout(AT(0), rgba16ui) uniform {kind} s;");
    Kernel::of(gpu, &[Binding::images(0, Kind::STORAGE_IMAGE, &[image])], &declarations, body).run();
    output(&texture.texels(part));
}

fn rewrite_a_subrange(gpu: &Gpu) {
    let info = storage_info().format(Format::R16G16B16A16_UINT).mip_levels(3).array_layers(5);
    let texture = Texture::new(gpu, &info, Layout::GENERAL);
    rewrite(gpu, texture, View::_2D_ARRAY, texture.part([1, 1], [1, 3]));
}

#[test]
fn a_subrange_of_a_storage_image_written_in_place() {
    plain().run(rewrite_a_subrange, reproduces(0, &[RESULT, "1.0"]));
}

#[test]
fn images_in_memory_that_cannot_be_mapped() {
    plain().quirk(Quirk::UnmappableMemory).run(rewrite_a_subrange, reproduces(0, &[RESULT, "1.0"]));
}

#[test]
fn a_3d_storage_image_written_in_place() {
    plain().run(
        |gpu| {
            let info = storage_info().format(Format::R16G16B16A16_UINT).image_type(vk::ImageType::_3D);
            let texture = Texture::new(gpu, &info.extent(extent(9, 5, 7)), Layout::GENERAL);
            rewrite(gpu, texture, View::_3D, texture.image.range);
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

/// GLSL that skips the invocations beyond an image of [`EXTENT`], and gives the others a texel.
const OWN_TEXEL: &str = "ivec2 at = ivec2(i % 22, i / 22); if (at.y >= 13) return;";

/// The kernel makes level 1 from level 0, and the dump of both levels shows the new one.
#[test]
fn one_image_behind_two_bindings() {
    plain().run(
        |gpu| {
            let info = storage_info().mip_levels(2).extent(extent(44, 26, 1));
            let texture = Texture::new(gpu, &info.usage(info.usage | ImageUsage::SAMPLED), Layout::GENERAL);
            let small =
                texture.descriptor_of(texture.view_info(View::_2D).subresource_range(texture.part([1, 1], [0, 1])));
            let bindings =
                [Binding::combined(0, texture.descriptor()), Binding::images(1, Kind::STORAGE_IMAGE, &[small])];
            let declarations = "layout(AT(0)) uniform usampler2D t; layout(AT(1), r32ui) writeonly uniform uimage2D s;";
            let body = format!("{OWN_TEXEL} take(texelFetch(t, at * 2, 0).x); imageStore(s, at, uvec4(state));");
            Kernel::of(gpu, &bindings, declarations, &body).run();
            output(&texture.texels(texture.image.range));
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

#[test]
fn an_image_with_no_transfer_usage() {
    plain().run(
        |gpu| {
            let image = Texture::blank(gpu, &storage_info().usage(ImageUsage::STORAGE), Layout::GENERAL).descriptor();
            let bindings = [Binding::images(0, Kind::STORAGE_IMAGE, &[image])];
            let [writer, reader] = ["imageStore(s, at, uvec4(state));", "take(imageLoad(s, at).x);"].map(|access| {
                Kernel::of(gpu, &bindings, "layout(AT(0), r32ui) uniform uimage2D s;", &format!("{OWN_TEXEL} {access}"))
            });
            reader.run_commands(|cmd| {
                writer.bind_and_dispatch(cmd);
                reader.bind_and_dispatch(cmd);
            });
        },
        reproduces(1, &[RESULT]),
    );
}

#[test]
fn only_the_viewed_layers_are_stored() {
    plain().run(
        |gpu| {
            let texture = Texture::sampled(gpu, &sampled_info(RGBA).extent(extent(64, 64, 1)).array_layers(64));
            let layer = texture.view_info(View::_2D).subresource_range(texture.part([0, 1], [40, 1]));
            sample_flat(gpu, texture.descriptor_of(layer));
        },
        round_trip_within(128 << 10),
    );
}
