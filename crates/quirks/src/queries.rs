//! Rewrites timestamps on their way to the host.
//!
//! Results that a command copies into mapped memory are rewritten there, once, when a fence or an
//! idle queue first shows that the copy has finished. Only 64-bit results are handled.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::c_void;

use vulkanalia::vk;

use crate::clock::{self, Clock};
use crate::loader::{device_of, hooks};
use crate::submit::Serial;

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "CreateQueryPool" => create_pool,
        "GetQueryPoolResults" => get_results,
        "CmdCopyQueryPoolResults" => copy_results,
        "BeginCommandBuffer" => begin,
        "BindBufferMemory" => bind,
        "MapMemory" => map,
    };
    hook.filter(|_| clock::is_altered())
}

/// Timestamps that a command writes to a buffer.
#[derive(Clone, Copy)]
struct ResultCopy {
    buffer: vk::Buffer,
    offset: u64,
    stride: u64,
    count: u32,
}

#[derive(Default)]
pub struct Queries {
    timestamp_pools: HashSet<vk::QueryPool>,
    bindings: HashMap<vk::Buffer, (vk::DeviceMemory, u64)>,
    /// The address of each allocation's first byte.
    mappings: HashMap<vk::DeviceMemory, u64>,
    recorded: HashMap<vk::CommandBuffer, Vec<ResultCopy>>,
    pending: VecDeque<(Serial, ResultCopy)>,
}

impl Queries {
    pub fn submitted(&mut self, serial: Serial, cmd: vk::CommandBuffer) {
        let copies = self.recorded.get(&cmd).into_iter().flatten();
        self.pending.extend(copies.map(|copy| (serial, *copy)));
    }

    /// Rewrites what the submits up to `serial` copied.
    pub unsafe fn finished(&mut self, serial: Serial, clock: &Clock) {
        let count = self.pending.partition_point(|(own, _)| *own <= serial);
        for (_, copy) in self.pending.drain(..count) {
            let (memory, start) = self.bindings[&copy.buffer];
            let address = self.mappings[&memory] + start + copy.offset;
            rewrite(clock, address, copy.stride, copy.count);
        }
    }
}

unsafe fn rewrite(clock: &Clock, address: u64, stride: u64, count: u32) {
    for index in 0..u64::from(count) {
        let value = (address + index * stride) as *mut u64;
        *value = clock.ticks(*value);
    }
}

unsafe extern "system" fn create_pool(
    handle: vk::Device,
    info: *const vk::QueryPoolCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    pool: *mut vk::QueryPool,
) -> vk::Result {
    let device = device_of(handle);
    let result = (device.next.create_query_pool)(handle, info, allocator, pool);
    let pools = &mut device.queries.lock().timestamp_pools;
    if (*info).query_type == vk::QueryType::TIMESTAMP {
        pools.insert(*pool);
    } else {
        pools.remove(&*pool);
    }
    result
}

unsafe extern "system" fn get_results(
    handle: vk::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    size: usize,
    data: *mut c_void,
    stride: u64,
    flags: vk::QueryResultFlags,
) -> vk::Result {
    let device = device_of(handle);
    let next = device.next.get_query_pool_results;
    let result = next(handle, pool, first, count, size, data, stride, flags);
    if result == vk::Result::SUCCESS && device.queries.lock().timestamp_pools.contains(&pool) {
        assert!(flags.contains(vk::QueryResultFlags::_64));
        rewrite(&device.clock, data as u64, stride, count);
    }
    result
}

unsafe extern "system" fn copy_results(
    cmd: vk::CommandBuffer,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    buffer: vk::Buffer,
    offset: u64,
    stride: u64,
    flags: vk::QueryResultFlags,
) {
    let device = device_of(cmd);
    let next = device.next.cmd_copy_query_pool_results;
    next(cmd, pool, first, count, buffer, offset, stride, flags);
    let mut queries = device.queries.lock();
    if queries.timestamp_pools.contains(&pool) {
        assert!(flags.contains(vk::QueryResultFlags::_64));
        queries.recorded.entry(cmd).or_default().push(ResultCopy { buffer, offset, stride, count });
    }
}

unsafe extern "system" fn begin(cmd: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo) -> vk::Result {
    let device = device_of(cmd);
    device.queries.lock().recorded.remove(&cmd);
    (device.next.begin_command_buffer)(cmd, info)
}

unsafe extern "system" fn bind(
    handle: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    let device = device_of(handle);
    let binding = (memory, offset);
    device.queries.lock().bindings.insert(buffer, binding);
    (device.next.bind_buffer_memory)(handle, buffer, memory, offset)
}

unsafe extern "system" fn map(
    handle: vk::Device,
    memory: vk::DeviceMemory,
    offset: u64,
    size: u64,
    flags: vk::MemoryMapFlags,
    data: *mut *mut c_void,
) -> vk::Result {
    let device = device_of(handle);
    let result = (device.next.map_memory)(handle, memory, offset, size, flags, data);
    let start = *data as u64 - offset;
    device.queries.lock().mappings.insert(memory, start);
    result
}
