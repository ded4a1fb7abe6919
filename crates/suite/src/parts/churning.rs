//! Work whose amount a test or a benchmark chooses.

use crate::prelude::*;

/// The most invocations in a workgroup that every device allows.
const MAX_GROUP_SIZE: u64 = 128;

/// GLSL for `x = churn(x)`, a chain of `steps` steps that no compiler can shorten. Each has one multiplication.
pub fn churn(steps: u32) -> String {
    format!(
        "uint churn(uint x) {{
            for (uint k = 0; k < {steps}; k++) x = (x ^ (x >> 7)) * 1664525u + k + 1;
            return x;
        }}"
    )
}

/// A compute shader in which each invocation churns its own word of binding 0.
pub fn churning_shader(name: &str, group_size: u32, steps: u32) -> Shader {
    let main = format!(
        "layout(local_size_x = {group_size}) in;
        layout(binding = 0) buffer Data {{ uint values[]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            values[i] = churn(values[i] + i);
        }}"
    );
    Shader::compute(name, &(churn(steps) + &main))
}

/// Dispatches `groups` workgroups of each [`churning_shader`] in turn, `repeats` times over, each in its own submit.
pub fn dispatch_in_turn(gpu: &Gpu, shaders: &[Shader], groups: u32, repeats: usize) {
    let data = gpu.buffer(u64::from(groups) * MAX_GROUP_SIZE * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 0);
    let pipelines: Vec<_> = shaders.iter().map(|shader| gpu.compute_pipeline(layout, shader)).collect();
    for pipeline in pipelines.repeat(repeats) {
        gpu.run(|cmd| {
            gpu.bind_compute(cmd, pipeline);
            gpu.bind_sets(cmd, layout, &[set]);
            validated!(gpu.cmd_dispatch(cmd, groups, 1, 1));
        });
    }
}
