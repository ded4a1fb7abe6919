//! `replay --why`, on a program with one of each kind of memory.

mod findings;
mod patterns;
mod pointers;
mod sources;
mod totals;

use std::env;

use crate::support::*;

/// Each buffer has this many words, and each word starts as its index.
const WORDS: u32 = 1 << 16;
const GROUPS_VARIABLE: &str = "SHADERPROF_TEST_GROUPS";
const IMAGE_SIDE: u32 = 32;

/// What the program binds. `many` has two descriptors, of which the second starts in the middle of `a`.
const BINDINGS: &str = "#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(binding = 0) buffer A { uint a[]; };
layout(binding = 0) buffer WideA { uvec4 wide_a[]; };
layout(binding = 0) buffer RealA { float real_a[]; };
layout(binding = 1) buffer B { uint b[]; };
layout(binding = 1) buffer RealB { float real_b[]; };
layout(binding = 2) buffer C { uint c[]; };
layout(binding = 2) buffer RealC { float real_c[]; };
layout(binding = 3) uniform Table { uvec4 rows[64]; } table;
layout(binding = 4, rgba8ui) uniform uimage2D picture;
layout(binding = 5) buffer Many { uint words[]; } many[2];
";

fn why_setup() -> Setup {
    setup()
        .core_feature(|f| &mut f.shader_storage_buffer_array_dynamic_indexing)
        .feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.buffer_device_address)
}

fn on_all_drivers(check: impl Fn(&Bench)) {
    with_dispatch(Case::new(why_setup()), dispatch, check);
}

fn on_any_driver(check: impl Fn(&Bench)) {
    with_dispatch(Case::new(why_setup()).on_one_driver(), dispatch, check);
}

/// The push constant is the address of one more buffer.
fn dispatch(gpu: &Gpu, shader: &Shader) {
    use vk::{BufferUsageFlags as Usage, DescriptorType as Kind};
    let filled = |usage| gpu.buffer_with(&Vec::from_iter(0..WORDS), usage);
    let [a, b, c, d] = [(); 4].map(|()| filled(Usage::STORAGE_BUFFER));
    let (table, addressed) = (filled(Usage::UNIFORM_BUFFER), filled(Usage::SHADER_DEVICE_ADDRESS));
    let usage = vk::ImageUsageFlags::STORAGE | vk::ImageUsageFlags::TRANSFER_DST;
    let image =
        gpu.image(&Image::info_2d(vk::Format::R8G8B8A8_UINT, [IMAGE_SIDE; 2], usage), vk::ImageAspectFlags::COLOR);

    let kinds = [[Kind::STORAGE_BUFFER; 3], [Kind::UNIFORM_BUFFER, Kind::STORAGE_IMAGE, Kind::STORAGE_BUFFER]].concat();
    let binding = |(&descriptor_type, binding)| vk::DescriptorSetLayoutBinding {
        binding,
        descriptor_type,
        descriptor_count: if binding == 5 { 2 } else { 1 },
        stage_flags: vk::ShaderStageFlags::COMPUTE,
        ..Default::default()
    };
    let bindings: Vec<_> = kinds.iter().zip(0..).map(binding).collect();
    let info = vk::DescriptorSetLayoutCreateInfo::builder().bindings(&bindings);
    let set_layout = gpu.own(validated!(gpu.create_descriptor_set_layout(&info, None)));
    let set = gpu.descriptor_set(set_layout, &[&kinds[..], &[Kind::STORAGE_BUFFER]].concat());
    let write = |binding: u32| {
        vk::WriteDescriptorSet::builder().dst_set(set).dst_binding(binding).descriptor_type(kinds[binding as usize])
    };
    let range = |buffer: &Buffer, offset, range| vk::DescriptorBufferInfo { buffer: buffer.handle, offset, range };
    let whole = |buffer| range(buffer, 0, vk::WHOLE_SIZE);
    let ranges = [
        whole(&a),
        whole(&b),
        whole(&c),
        range(&table, 0, 1024),
        whole(&d),
        range(&a, 2 * u64::from(WORDS), vk::WHOLE_SIZE),
    ];
    let (image_view, image_layout) = (gpu.view(&image, vk::ImageViewType::_2D), vk::ImageLayout::GENERAL);
    let views = [vk::DescriptorImageInfo { image_view, image_layout, ..Default::default() }];
    let mut writes = Vec::from_iter((0..4).map(|binding| write(binding).buffer_info(&ranges[binding as usize..][..1])));
    writes.extend([write(4).image_info(&views), write(5).buffer_info(&ranges[4..])]);
    validated!(gpu.update_descriptor_sets(&writes, &[] as &[vk::CopyDescriptorSet]));

    let (layout, address) = (gpu.pipeline_layout(&[set_layout], 8), gpu.address(addressed.handle));
    let pipeline = gpu.compute_pipeline(layout, shader);
    let groups: Vec<u32> = env::var(GROUPS_VARIABLE).unwrap().split(',').map(|count| count.parse().unwrap()).collect();
    gpu.run(|cmd| {
        gpu.transition(cmd, &image, vk::ImageLayout::UNDEFINED, image_layout);
        let black = vk::ClearColorValue { uint32: [0; 4] };
        validated!(gpu.cmd_clear_color_image(cmd, image.handle, image_layout, &black, &[image.range]));
        gpu.barrier(cmd);
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        gpu.push(cmd, layout, 0, &[address as u32, (address >> 32) as u32]);
        validated!(gpu.cmd_dispatch(cmd, groups[0], groups[1], 1));
    });
    output(&c.bytes());
}

/// A kernel with the program's bindings. Its `main` has the global `id` and the local `here`.
fn source(size: [u32; 2], declarations: &str, body: &str) -> String {
    format!(
        "{BINDINGS}layout(local_size_x = {}, local_size_y = {}) in;
        {declarations}
        void main() {{
            uint id = gl_GlobalInvocationID.x, here = gl_LocalInvocationIndex;
            {body}
        }}",
        size[0], size[1]
    )
}

/// An answer, and the source that its lines are of.
struct Answer {
    why: Value,
    source: String,
}

impl Bench<'_> {
    fn capture_on(&self, module: &[u8], [x, y]: [u32; 2]) {
        Bench { program: &self.program.with_variable(GROUPS_VARIABLE, format!("{x},{y}")), ..*self }.capture(module);
    }

    fn with_lines(&self, source: &str) -> Vec<u8> {
        self.glsl_file(&newest_toolchain(), "kernel.comp", source, &["-g", "--target-env", "vulkan1.2"])
    }

    /// The `why` of the last capture, whose outputs must be right with the probes in.
    #[track_caller]
    fn why_of_capture(&self, flags: &[&str]) -> Value {
        let mut replay = self.replay(&[&["--why", "--json"], flags].concat()).succeeded().json();
        assert_eq!([&replay["verified"], &replay["why"]["verified"]], [true; 2], "{replay}");
        replay["why"].take()
    }

    #[track_caller]
    fn why(&self, source: String, groups: [u32; 2]) -> Answer {
        self.capture_on(&self.with_lines(&source), groups);
        Answer { why: self.why_of_capture(&[]), source }
    }
}

impl Answer {
    /// The one access to `name` on the line that holds `mark`.
    #[track_caller]
    fn access(&self, mark: &str, name: &str) -> &Value {
        let line = line_of(&self.source, mark);
        let found = rows(&self.why["accesses"]).iter().filter(|row| row["line"] == line && row["name"] == name);
        let [only] = found.collect::<Vec<_>>()[..] else {
            panic!("not one access to {name} at {mark}: {}", self.why["accesses"])
        };
        only
    }

    /// Some of that access's fields.
    #[track_caller]
    fn figures(&self, mark: &str, name: &str, fields: &[&str]) -> Vec<f64> {
        fields.iter().map(|field| number(&self.access(mark, name)[field])).collect()
    }

    #[track_caller]
    fn sectors(&self, mark: &str, name: &str) -> Vec<f64> {
        self.figures(mark, name, &["lane_stride", "sectors", "ideal_sectors"])
    }

    fn kinds(&self) -> Vec<&str> {
        rows(&self.why["findings"]).iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
    }
}
