//! A device whose time is a count of its work, so that every run measures the same, however busy the machine is.
//!
//! The time is one word of memory. Shaders are rewritten to add to it as they multiply, and to load it when they read
//! a clock. A timestamp is a copy of the word.
//!
//! This relies on lavapipe with `LP_NUM_THREADS=0`. There a device address is a host pointer and subgroups run one
//! at a time. All the active lanes of a subgroup load, add and store together, so the time advances once for them all.

use std::collections::HashMap;
use std::ffi::c_void;
use std::{mem, ptr};

use shaderprof_spirv::{Capability, Op};
use vulkanalia::vk::{self, Handle};

use crate::Quirk;
use crate::loader::{Device, device_of, hooks};
use crate::words::{Instruction, Words};

/// The nanoseconds that timestamps give for one tick of the counting clock.
pub const NS_PER_TICK: u32 = 4;
/// The ticks that an integer or floating-point multiplication takes. Other arithmetic takes none.
pub const MULTIPLY_TICKS: u32 = 8;
/// The ticks that reading a shader clock takes.
pub const READ_TICKS: u32 = 25;
/// The ticks that starting a subgroup takes, before its first instruction.
pub const START_TICKS: u32 = 10;

pub(crate) const BITS: u32 = 32;
/// With the top bit set the clock's width shows at once, and a wrap is too far off for `doctor` to wait for it.
const FIRST_TICK: u32 = 1 << 31;
/// Under [`Quirk::WrappingTimestamps`] the clock starts this close to its wrap.
const TICKS_BEFORE_WRAP: u32 = 100_000;
const QUERY_BYTES: u64 = 8;

const PHYSICAL_STORAGE_BUFFER: u32 = 5349;
const PHYSICAL_ADDRESSING: u32 = 5348;
/// The memory operands `Volatile | Aligned`, and the alignment.
const VOLATILE: [u32; 2] = [1 | 2, 4];

pub(crate) fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "CreateQueryPool" => create_pool,
        "CmdWriteTimestamp" => write_timestamp,
        "CmdCopyQueryPoolResults" => copy_results,
        "GetQueryPoolResults" => get_results,
    };
    hook.filter(|_| Quirk::CountingClock.is_on())
}

/// A buffer that is zeroed, stays mapped and is never destroyed.
#[derive(Clone, Copy)]
struct MappedBuffer {
    handle: vk::Buffer,
    address: u64,
}

impl MappedBuffer {
    unsafe fn new(device: &Device, size: u64) -> Self {
        let (next, mut handle, mut memory, mut mapped) =
            (&device.next, vk::Buffer::null(), vk::DeviceMemory::null(), ptr::null_mut());
        let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let buffer_info = vk::BufferCreateInfo { size, usage, ..Default::default() };
        let memory_info = vk::MemoryAllocateInfo { allocation_size: size.next_multiple_of(4096), ..Default::default() };
        let results = [
            (next.create_buffer)(device.handle, &buffer_info, ptr::null(), &mut handle),
            (next.allocate_memory)(device.handle, &memory_info, ptr::null(), &mut memory),
            (next.bind_buffer_memory)(device.handle, handle, memory, 0),
            (next.map_memory)(device.handle, memory, 0, size, vk::MemoryMapFlags::empty(), &mut mapped),
        ];
        assert_eq!(results, [vk::Result::SUCCESS; 4]);
        mapped.cast::<u8>().write_bytes(0, size as usize);
        Self { handle, address: mapped as u64 }
    }
}

/// One device's time, and the buffers that stand in for its pools of timestamps.
#[derive(Default)]
pub(crate) struct CountingClock {
    time: Option<MappedBuffer>,
    pools: HashMap<vk::QueryPool, MappedBuffer>,
}

impl Device {
    unsafe fn time(&self) -> MappedBuffer {
        *self.counting_clock.lock().time.get_or_insert_with(|| {
            let buffer = MappedBuffer::new(self, size_of::<u32>() as u64);
            let first = if Quirk::WrappingTimestamps.is_on() { TICKS_BEFORE_WRAP.wrapping_neg() } else { FIRST_TICK };
            (buffer.address as *mut u32).write(first);
            buffer
        })
    }

    pub(crate) unsafe fn counted_ticks(&self) -> u32 {
        (self.time().address as *const u32).read_volatile()
    }

    fn timestamps_of(&self, pool: vk::QueryPool) -> Option<MappedBuffer> {
        self.counting_clock.lock().pools.get(&pool).copied()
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
    let pools = &mut device.counting_clock.lock().pools;
    if (*info).query_type == vk::QueryType::TIMESTAMP {
        pools.insert(*pool, MappedBuffer::new(device, u64::from((*info).query_count) * QUERY_BYTES));
    } else {
        pools.remove(&*pool);
    }
    result
}

/// Without this quirk it only calls the driver. With it, the driver's timestamp makes the query available.
pub(crate) unsafe extern "system" fn write_timestamp(
    cmd: vk::CommandBuffer,
    stage: vk::PipelineStageFlags,
    pool: vk::QueryPool,
    query: u32,
) {
    let device = device_of(cmd);
    if let Some(timestamps) = device.timestamps_of(pool) {
        // lavapipe rasterises what is pending at a barrier, and allows a copy inside a render pass.
        let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
        let memory = vk::MemoryBarrier::default();
        (device.next.cmd_pipeline_barrier)(cmd, all, all, flags, 1, &memory, 0, ptr::null(), 0, ptr::null());
        let low_word = vk::BufferCopy { src_offset: 0, dst_offset: u64::from(query) * QUERY_BYTES, size: 4 };
        (device.next.cmd_copy_buffer)(cmd, device.time().handle, timestamps.handle, 1, &low_word);
    }
    (device.next.cmd_write_timestamp)(cmd, stage, pool, query);
}

fn assert_plain_results(stride: u64, flags: vk::QueryResultFlags) {
    assert!(stride == QUERY_BYTES && flags - vk::QueryResultFlags::WAIT == vk::QueryResultFlags::_64);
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
    let Some(timestamps) = device.timestamps_of(pool) else {
        return (device.next.cmd_copy_query_pool_results)(cmd, pool, first, count, buffer, offset, stride, flags);
    };
    assert_plain_results(stride, flags);
    let [src_offset, size] = [first, count].map(|queries| u64::from(queries) * QUERY_BYTES);
    let region = vk::BufferCopy { src_offset, dst_offset: offset, size };
    (device.next.cmd_copy_buffer)(cmd, timestamps.handle, buffer, 1, &region);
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
    let result = (device.next.get_query_pool_results)(handle, pool, first, count, size, data, stride, flags);
    if let (vk::Result::SUCCESS, Some(timestamps)) = (result, device.timestamps_of(pool)) {
        assert_plain_results(stride, flags);
        data.cast::<u64>().copy_from((timestamps.address as *const u64).add(first as usize), count as usize);
    }
    result
}

/// The declarations through which a module reaches the time.
pub(crate) struct TimeWord {
    uint: u32,
    pointer_type: u32,
    address: u32,
}

impl TimeWord {
    pub unsafe fn declare(module: &mut Words, device: &Device) -> Self {
        let capability = Instruction::new(Op::Capability, &[Capability::PhysicalStorageBufferAddresses as u32]);
        module.globals.insert(0, capability);
        let model = module.globals.iter_mut().find(|global| global.op() == Some(Op::MemoryModel));
        model.unwrap().operands[0] = PHYSICAL_ADDRESSING;
        let uint = module.type_of(Op::TypeInt, &[32, 0]);
        let pair = module.type_of(Op::TypeVector, &[uint, 2]);
        let pointer_type = module.type_of(Op::TypePointer, &[PHYSICAL_STORAGE_BUFFER, uint]);
        Self { uint, pointer_type, address: module.wide_constant(pair, device.time().address) }
    }

    /// Adds code that advances the time, and gives the new time.
    fn advance(&self, module: &mut Words, ticks: u32) -> u32 {
        let pointer = module.value(Op::Bitcast, self.pointer_type, &[self.address]);
        let before = module.value(Op::Load, self.uint, &[pointer, VOLATILE[0], VOLATILE[1]]);
        let ticks = module.constant(Op::Constant, self.uint, &[ticks]);
        let after = module.value(Op::IAdd, self.uint, &[before, ticks]);
        module.code.push(Instruction::new(Op::Store, &[pointer, after, VOLATILE[0], VOLATILE[1]]));
        after
    }

    /// Adds the code that takes the place of an `OpReadClockKHR` of this result type, and gives the reading.
    pub fn read(&self, module: &mut Words, type_: u32) -> u32 {
        let (low, high) = (self.advance(module, READ_TICKS), module.constant(Op::Constant, self.uint, &[0]));
        let pair = module.type_of(Op::TypeVector, &[self.uint, 2]);
        let reading = module.value(Op::CompositeConstruct, pair, &[low, high]);
        if type_ == pair { reading } else { module.value(Op::Bitcast, type_, &[reading]) }
    }

    /// Makes the module's work advance the time. Work is added up until the time could next be read.
    pub fn charge_work(&self, module: &mut Words) {
        let entry_points: Vec<u32> = module.globals_of(Op::EntryPoint).map(|entry| entry[1]).collect();
        let mut unpaid = 0;
        for instruction in mem::take(&mut module.code) {
            match instruction.op() {
                Some(Op::Function) if entry_points.contains(&instruction.operands[1]) => unpaid = START_TICKS,
                Some(Op::IMul | Op::FMul) => unpaid += MULTIPLY_TICKS,
                Some(Op::AtomicLoad | Op::AtomicExchange) if Quirk::SlowAtomics.is_on() => {
                    unpaid += 50 * MULTIPLY_TICKS
                }
                Some(Op::GroupNonUniformElect) if Quirk::Watchdog.is_on() => unpaid += 25 * MULTIPLY_TICKS,
                Some(op) if unpaid > 0 && ends_straight_code(op) => _ = self.advance(module, mem::take(&mut unpaid)),
                _ => {}
            }
            module.code.push(instruction);
        }
    }
}

/// Whether the instruction reads the time, lets other code run, or stops the lane's stores.
fn ends_straight_code(op: Op) -> bool {
    let ends_block = op.is_control_flow() && !matches!(op, Op::Label | Op::Phi);
    let calls = matches!(op, Op::FunctionCall | Op::TraceRayKHR | Op::ExecuteCallableKHR | Op::ReportIntersectionKHR);
    let ends_shader = matches!(op, Op::TerminateRayKHR | Op::IgnoreIntersectionKHR | Op::EmitMeshTasksEXT);
    ends_block
        || ends_shader
        || calls
        || matches!(op, Op::ReadClockKHR | Op::ControlBarrier | Op::DemoteToHelperInvocation)
}
