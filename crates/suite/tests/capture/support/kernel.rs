//! A compute shader that hashes what it reads into a result buffer, in place.

use super::*;

pub const GROUP_SIZE: usize = 64;
pub const GROUPS: u32 = 16;
pub const RESULT_BYTES: u64 = GROUP_SIZE as u64 * GROUPS as u64 * 4;
pub const PUSH_BYTES: u32 = 128;

/// The shader of a [`Kernel`]. In `body`, `i` is the invocation and `take(x)` hashes a value.
///
/// For `declarations`, `AT(b)` stands for binding `b` of set 1, `WORDS(b) name;` declares a
/// storage buffer there, and `ROWS(b) name;` a uniform buffer of [`STEP`] bytes.
pub fn mixer_for(target: &str, name: &str, declarations: &str, body: &str) -> Shader {
    let source = format!(
        "#define AT(b) set = 1, binding = b
        #define WORDS(b) layout(AT(b)) buffer Words##b {{ uint words[]; }}
        #define ROWS(b) layout(AT(b)) uniform Rows##b {{ uvec4 rows[16]; }}
        {declarations}
        layout(local_size_x = {GROUP_SIZE}) in;
        layout(set = 0, binding = 0) buffer Result {{ uint result[]; }};
        uint state;
        void take(uint x) {{ state = (state ^ x ^ (state >> 15)) * 1664525u + 1; }}
        void take(uvec4 x) {{ take(x.x); take(x.y); take(x.z); take(x.w); }}
        void take(vec4 x) {{ take(floatBitsToUint(x)); }}
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            state = result[i];
            {body}
            result[i] = state;
        }}"
    );
    Shader::compile(vk::ShaderStageFlags::COMPUTE, target, name, &source)
}

/// A [`mixer_for`] Vulkan 1.0, named `mixer`.
pub fn mixer(declarations: &str, body: &str) -> Shader {
    mixer_for("vulkan1.0", "mixer", declarations, body)
}

/// A mixer of the storage buffers at the first `count` bindings of set 1.
pub fn buffer_mixer(count: u32) -> Shader {
    let declarations: String = (0..count).map(|b| format!("WORDS({b}) in{b};")).collect();
    let body: String = (0..count).map(|b| format!("take(in{b}.words[i % in{b}.words.length()]);")).collect();
    mixer(&declarations, &body)
}

/// A mixer of eight words of push constants.
pub fn push_mixer(name: &str) -> Shader {
    mixer_for("vulkan1.0", name, "layout(push_constant) uniform Pushed { uvec4 a, b; };", "take(a); take(b);")
}

/// A pipeline with its result in set 0 and its inputs in the sets after that.
pub struct Kernel<'a> {
    gpu: &'a Gpu,
    pub result: Buffer,
    pub sets: Vec<Set>,
    pub layout: vk::PipelineLayout,
    pub pipeline: vk::Pipeline,
}

impl<'a> Kernel<'a> {
    pub fn new(gpu: &'a Gpu, shader: &Shader, inputs: &[Set]) -> Self {
        let kernel = Self::without_pipeline(gpu, inputs);
        Self { pipeline: gpu.compute_pipeline(kernel.layout, shader), ..kernel }
    }

    /// A [`mixer`] whose set 1 holds `bindings`.
    pub fn of(gpu: &'a Gpu, bindings: &[Binding], declarations: &str, body: &str) -> Self {
        Self::new(gpu, &mixer(declarations, body), &[Set::new(gpu, bindings)])
    }

    /// A [`buffer_mixer`] of one buffer.
    pub fn reading(gpu: &'a Gpu, buffer: vk::Buffer) -> Self {
        Self::new(gpu, &buffer_mixer(1), &[Set::new(gpu, &[Binding::storage(0, buffer)])])
    }

    pub fn without_pipeline(gpu: &'a Gpu, inputs: &[Set]) -> Self {
        let result = input(gpu);
        let sets = [&[Set::new(gpu, &[Binding::storage(0, result.handle)])], inputs].concat();
        let layouts: Vec<_> = sets.iter().map(|set| set.layout).collect();
        let layout = gpu.pipeline_layout(&layouts, PUSH_BYTES);
        Self { gpu, result, sets, layout, pipeline: vk::Pipeline::null() }
    }

    /// The same kernel with the pipeline that `info` describes, given this one's layout.
    pub fn with_pipeline(self, info: vk::ComputePipelineCreateInfoBuilder) -> Self {
        Self { pipeline: pipeline_from(self.gpu, info.layout(self.layout)), ..self }
    }

    /// Binds the pipeline and the sets, where there are any.
    pub fn bind(&self, cmd: vk::CommandBuffer) {
        if !self.pipeline.is_null() {
            self.gpu.bind_compute(cmd, self.pipeline);
        }
        for (set, number) in self.sets.iter().zip(0..).filter(|(set, _)| !set.handle.is_null()) {
            validated!(self.gpu.cmd_bind_descriptor_sets(cmd, COMPUTE, self.layout, number, &[set.handle], &[]));
        }
    }

    pub fn push(&self, cmd: vk::CommandBuffer, offset: u32, words: &[u32]) {
        self.gpu.push(cmd, self.layout, offset, words);
    }

    /// Records one dispatch of what is bound, and a barrier.
    pub fn dispatch(&self, cmd: vk::CommandBuffer) {
        validated!(self.gpu.cmd_dispatch(cmd, GROUPS, 1, 1));
        self.gpu.barrier(cmd);
    }

    pub fn bind_and_dispatch(&self, cmd: vk::CommandBuffer) {
        self.bind(cmd);
        self.dispatch(cmd);
    }

    /// A command buffer that binds and dispatches.
    pub fn record(&self) -> vk::CommandBuffer {
        self.gpu.record(|cmd| self.bind_and_dispatch(cmd))
    }

    /// Executes `cmd` and outputs the result.
    pub fn submit(&self, cmd: vk::CommandBuffer) {
        self.gpu.execute(&[cmd]);
        output(&self.result.bytes());
    }

    /// Records `commands`, executes them and outputs the result.
    pub fn run_commands(&self, commands: impl FnOnce(vk::CommandBuffer)) {
        self.gpu.run(commands);
        output(&self.result.bytes());
    }

    /// Binds, records `more_state`, dispatches and outputs the result.
    pub fn run_with(&self, more_state: impl FnOnce(vk::CommandBuffer)) {
        self.run_commands(|cmd| {
            self.bind(cmd);
            more_state(cmd);
            self.dispatch(cmd);
        });
    }

    pub fn run(&self) {
        self.submit(self.record());
    }
}

pub fn pipeline_from(gpu: &Gpu, info: vk::ComputePipelineCreateInfoBuilder) -> vk::Pipeline {
    let created = validated!(gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None));
    gpu.own(created.map(|(pipelines, _)| pipelines[0]))
}

pub fn pipeline_info(stage: vk::PipelineShaderStageCreateInfoBuilder) -> vk::ComputePipelineCreateInfoBuilder<'static> {
    vk::ComputePipelineCreateInfo::builder().stage(stage)
}

/// The program of one kernel that reads one buffer.
pub fn one_dispatch(gpu: &Gpu) {
    Kernel::reading(gpu, input(gpu).handle).run();
}
