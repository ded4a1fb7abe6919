//! The program that is measured: many small dispatches, each with its own binds and constants.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shaderprof_suite::clock_ns;
use shaderprof_suite::measuring::peak_bytes;
use shaderprof_suite::prelude::*;

pub const DISPATCHES_PER_SUBMIT: u32 = 100;

/// What the program itself does to time its dispatches.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub enum OwnTimestamps {
    None,
    /// It writes two for each dispatch and never reads them, which is less than any profiler can do.
    Written,
    WrittenAndRead,
}

/// What the benchmark asks of the measured program.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Order {
    Cycle(Workload),
    KeepCommandBuffers(u32, OwnTimestamps),
}

impl Order {
    /// Carries it out, and returns the measurement as JSON.
    pub fn run(self) -> serde_json::Value {
        match self {
            Self::Cycle(workload) => serde_json::to_value(workload.run()).unwrap(),
            Self::KeepCommandBuffers(count, own_timestamps) => keep_command_buffers(count, own_timestamps).into(),
        }
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Workload {
    pub threads: u32,
    /// By each thread, after one that warms up and is not measured.
    pub submits: u32,
    pub own_timestamps: OwnTimestamps,
}

/// Times are in nanoseconds for a dispatch. They are means, so that occasional work counts.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Cost {
    /// CPU time of the program's threads between beginning and ending command buffers.
    pub recording: f64,
    /// CPU time of the program's threads, with their submits and waits.
    pub thread: f64,
    /// CPU time of the whole process: the driver's threads and the layer's too.
    pub process: f64,
    /// Until the device is destroyed, by when the layer has written everything.
    pub wall: f64,
    pub peak_bytes: u64,
}

impl Workload {
    pub fn dispatches(&self) -> u32 {
        self.threads * self.submits * DISPATCHES_PER_SUBMIT
    }

    fn run(&self) -> Cost {
        // The measured device is a second one, so that its end does not include the instance's.
        let setup = Setup::vulkan(1, 1);
        let first = Gpu::new(&setup);
        let gpu = first.sibling(&setup, |info| *info);
        let queue = Mutex::new(gpu.queue);
        let recorders: Vec<_> = (0..self.threads).map(|_| Recorder::new(&gpu, &queue, self.own_timestamps)).collect();
        for recorder in &recorders {
            recorder.cycle();
        }

        let (start, process_start) = (Instant::now(), clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
        let together = Barrier::new(recorders.len());
        let (recording, thread) = thread::scope(|scope| {
            let measure = |recorder: &Recorder| {
                together.wait();
                let start = thread_ns();
                let recording: u64 = (0..self.submits).map(|_| recorder.cycle()).sum();
                (recording, thread_ns() - start)
            };
            let threads: Vec<_> = recorders.iter().map(|recorder| scope.spawn(move || measure(recorder))).collect();
            let times = threads.into_iter().map(|thread| thread.join().unwrap());
            times.fold((0, 0), |sum, time| (sum.0 + time.0, sum.1 + time.1))
        });
        drop(gpu);

        let each = |total: u64| total as f64 / f64::from(self.dispatches());
        Cost {
            recording: each(recording),
            thread: each(thread),
            process: each(clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID) - process_start),
            wall: each(start.elapsed().as_nanos() as u64),
            peak_bytes: peak_bytes(std::process::id()).unwrap(),
        }
    }
}

/// Records this many command buffers of one dispatch and keeps them all, then submits each once.
/// Returns the process's peak memory.
fn keep_command_buffers(count: u32, own_timestamps: OwnTimestamps) -> u64 {
    let gpu = Gpu::new(&Setup::vulkan(1, 1));
    let queue = Mutex::new(gpu.queue);
    let recorder = Recorder::new(&gpu, &queue, OwnTimestamps::None);
    let (pool, begin) = (gpu.command_pool(0), vk::CommandBufferBeginInfo::builder());
    let queries = vk::QueryPoolCreateInfo::builder().query_type(vk::QueryType::TIMESTAMP).query_count(2 * count);
    let timestamps =
        (own_timestamps != OwnTimestamps::None).then(|| gpu.own(validated!(gpu.create_query_pool(&queries, None))));
    let record = |index: u32| {
        gpu.record_into(gpu.command_buffer(pool, vk::CommandBufferLevel::PRIMARY), &begin, |cmd| {
            if let Some(pool) = timestamps {
                validated!(gpu.cmd_reset_query_pool(cmd, pool, 2 * index, 2));
            }
            recorder.dispatch(cmd, 0, timestamps.map(|pool| (pool, 2 * index)));
        })
    };
    let buffers: Vec<vk::CommandBuffer> = (0..count).map(record).collect();
    buffers.chunks(DISPATCHES_PER_SUBMIT as usize).for_each(|batch| recorder.submit_and_wait(batch));
    peak_bytes(std::process::id()).unwrap()
}

fn thread_ns() -> u64 {
    clock_ns(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// What one thread records with.
struct Recorder<'a> {
    gpu: &'a Gpu,
    queue: &'a Mutex<vk::Queue>,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
    pipeline: vk::Pipeline,
    cmd: vk::CommandBuffer,
    fence: vk::Fence,
    timestamps: Option<vk::QueryPool>,
    reads_timestamps: bool,
}

impl<'a> Recorder<'a> {
    const QUERIES: u32 = 2 * DISPATCHES_PER_SUBMIT;

    fn new(gpu: &'a Gpu, queue: &'a Mutex<vk::Queue>, own_timestamps: OwnTimestamps) -> Self {
        let source = "
            layout(push_constant) uniform Constants { uint index; };
            layout(binding = 0) buffer Data { uint values[]; };
            void main() { values[index] += 1; }";
        let data = gpu.buffer(u64::from(DISPATCHES_PER_SUBMIT) * 4, vk::BufferUsageFlags::STORAGE_BUFFER);
        let (set_layout, set) = gpu.storage_set(&[data.handle]);
        let layout = gpu.pipeline_layout(&[set_layout], 4);
        let pool = vk::QueryPoolCreateInfo::builder().query_type(vk::QueryType::TIMESTAMP).query_count(Self::QUERIES);
        Self {
            gpu,
            queue,
            layout,
            set,
            pipeline: gpu.compute_pipeline(layout, &Shader::compute("count", source)),
            cmd: gpu.command_buffer(gpu.command_pool(0), vk::CommandBufferLevel::PRIMARY),
            fence: gpu.fence(),
            timestamps: (own_timestamps != OwnTimestamps::None)
                .then(|| gpu.own(validated!(gpu.create_query_pool(&pool, None)))),
            reads_timestamps: own_timestamps == OwnTimestamps::WrittenAndRead,
        }
    }

    /// Records, submits and waits. Returns the CPU time of the recording.
    fn cycle(&self) -> u64 {
        let gpu = self.gpu;
        let begin = vk::CommandBufferBeginInfo::builder().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let start = thread_ns();
        let buffers = [gpu.record_into(self.cmd, &begin, |cmd| self.record(cmd))];
        let recording = thread_ns() - start;

        self.submit_and_wait(&buffers);
        if let Some(pool) = self.timestamps.filter(|_| self.reads_timestamps) {
            let mut results = [0; 8 * Self::QUERIES as usize];
            let flags = vk::QueryResultFlags::_64 | vk::QueryResultFlags::WAIT;
            validated!(gpu.get_query_pool_results(pool, 0, Self::QUERIES, &mut results, 8, flags)).unwrap();
        }
        recording
    }

    fn submit_and_wait(&self, buffers: &[vk::CommandBuffer]) {
        let batch = vk::SubmitInfo::builder().command_buffers(buffers);
        validated!(self.gpu.queue_submit(*self.queue.lock(), &[batch], self.fence)).unwrap();
        self.gpu.wait(self.fence);
        validated!(self.gpu.reset_fences(&[self.fence])).unwrap();
    }

    fn record(&self, cmd: vk::CommandBuffer) {
        if let Some(pool) = self.timestamps {
            validated!(self.gpu.cmd_reset_query_pool(cmd, pool, 0, Self::QUERIES));
        }
        for index in 0..DISPATCHES_PER_SUBMIT {
            self.dispatch(cmd, index, self.timestamps.map(|pool| (pool, 2 * index)));
        }
    }

    /// `queries` is the first of two that take a timestamp on either side of the dispatch.
    fn dispatch(&self, cmd: vk::CommandBuffer, index: u32, queries: Option<(vk::QueryPool, u32)>) {
        let gpu = self.gpu;
        let stamp = |side| {
            if let Some((pool, first)) = queries {
                validated!(gpu.cmd_write_timestamp(cmd, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, first + side));
            }
        };
        gpu.bind_compute(cmd, self.pipeline);
        gpu.bind_sets(cmd, self.layout, &[self.set]);
        validated!(gpu.cmd_push_constants(cmd, self.layout, vk::ShaderStageFlags::ALL, 0, &index.to_ne_bytes()));
        stamp(0);
        validated!(gpu.cmd_dispatch(cmd, 1, 1, 1));
        stamp(1);
    }
}
