//! Programs' common parts, and the checks that go with them.

pub mod canvas;
pub mod planted;
pub mod timeline;
pub mod trace;

pub use shaderprof_suite::parts::{churn, churning_shader, record_secondary, record_secondary_as};
use shaderprof_suite::prelude::*;

/// The least time that a step of [`churn`] takes in a workgroup of 128 invocations, or in a draw of more. Each step
/// waits for the one before, through four operations, and a software driver runs at most 16 lanes at a time.
///
/// A busy machine only ever adds time, so work that is charged less than this has lost its time to a neighbour.
pub const LEAST_STEP_NS: u64 = 4;

/// The order of a round: one heavy piece of work amid four light ones. Time that is charged one
/// place too early or too late lands on the wrong shader.
pub fn round_of<T: Copy>(heavy: T, light: T) -> [T; 5] {
    [light, light, heavy, light, light]
}

/// Vulkan 1.2 with timeline semaphores.
pub fn timeline_setup() -> Setup {
    Setup::vulkan(1, 2).feature::<vk::PhysicalDeviceVulkan12Features>(|f| &mut f.timeline_semaphore)
}

/// Vulkan 1.3 with `vkQueueSubmit2`.
pub fn submit2_setup() -> Setup {
    Setup::vulkan(1, 3).feature::<vk::PhysicalDeviceVulkan13Features>(|f| &mut f.synchronization2)
}

pub fn binary_semaphore(gpu: &Gpu) -> vk::Semaphore {
    let info = vk::SemaphoreCreateInfo::default();
    gpu.own(validated!(gpu.create_semaphore(&info, None)))
}

pub fn timeline_semaphore(gpu: &Gpu) -> vk::Semaphore {
    let mut kind = vk::SemaphoreTypeCreateInfo::builder().semaphore_type(vk::SemaphoreType::TIMELINE);
    let info = vk::SemaphoreCreateInfo::builder().push_next(&mut kind);
    gpu.own(validated!(gpu.create_semaphore(&info, None)))
}

/// Submits `batches` in one call, and waits.
pub fn execute_batches(gpu: &Gpu, batches: &[impl vk::Cast<Target = vk::SubmitInfo>]) {
    let fence = gpu.fence();
    validated!(gpu.queue_submit(gpu.queue, batches, fence)).unwrap();
    gpu.wait(fence);
}

pub fn query_pool(gpu: &Gpu, info: vk::QueryPoolCreateInfoBuilder) -> vk::QueryPool {
    gpu.own(validated!(gpu.create_query_pool(&info.query_count(1), None)))
}

/// The result of a pool's first query.
pub fn query_result(gpu: &Gpu, pool: vk::QueryPool) -> u64 {
    let mut bytes = [0; 8];
    let flags = vk::QueryResultFlags::_64 | vk::QueryResultFlags::WAIT;
    validated!(gpu.get_query_pool_results(pool, 0, 1, &mut bytes, 8, flags)).unwrap();
    u64::from_ne_bytes(bytes)
}

/// Records a timestamp into a pool of its own.
pub fn write_timestamp(gpu: &Gpu, cmd: vk::CommandBuffer) -> vk::QueryPool {
    let info = vk::QueryPoolCreateInfo::builder().query_type(vk::QueryType::TIMESTAMP);
    let pool = query_pool(gpu, info);
    validated!(gpu.cmd_reset_query_pool(cmd, pool, 0, 1));
    validated!(gpu.cmd_write_timestamp(cmd, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, 0));
    pool
}

/// The program with the variables that `shaderprof env` prints, and those variables.
pub fn without_launcher(program: &Program) -> (Program, Vec<(String, String)>) {
    let printed = program.shaderprof(&["env", "-o", Recording::FILE]);
    let printed = printed.succeeded();
    let parse = |line: &str| {
        let (name, value) = line.strip_prefix("export ")?.split_once('=')?;
        let value = value.strip_prefix('\'')?.strip_suffix('\'')?;
        Some((name.to_owned(), value.to_owned()))
    };
    let variables: Option<Vec<_>> = printed.stdout.lines().map(parse).collect();
    let variables = variables.unwrap_or_else(|| panic!("not all exports: {printed}"));
    let set = |program: Program, (name, value): &(String, String)| program.with_variable(name, value);
    (variables.iter().fold(program.clone(), set), variables)
}
