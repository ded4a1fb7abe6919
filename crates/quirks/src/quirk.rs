//! The quirks, and the variable that chooses them.

use std::env;
use std::ffi::CStr;
use std::sync::LazyLock;

/// The name to enable the layer by.
pub const LAYER_NAME: &str = "VK_LAYER_SHADERPROF_quirks";

/// Holds the chosen quirks' [names](Quirk::name), separated by commas.
pub const VARIABLE: &str = "SHADERPROF_QUIRKS";

/// A device extension that no registry has. The layer's manifest lists it.
pub const UNKNOWN_EXTENSION: &CStr = c"VK_SHADERPROF_future_work";

/// One way in which the device differs from the real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Both shader clocks and the timestamps count work in place of time. See
    /// [`counting_clock`](crate::counting_clock).
    /// The quirks that alter the shader clocks apply on top of this one.
    CountingClock,
    /// Timestamps have 36 bits, and wrap a second after the device's first one. A counting clock keeps its 32 bits,
    /// and wraps after a little work.
    WrappingTimestamps,
    /// A tick is about 52 ns.
    SlowTicks,
    /// Calibration puts the device's clock three seconds ahead of its timestamps.
    CalibrationAhead,
    /// Calibration puts the device's clock three seconds behind its timestamps.
    CalibrationBehind,
    /// Each calibration is off by tens of milliseconds, and says so.
    ImpreciseCalibration,
    /// Family 0 has two queues, family 1 computes but has no timestamps, and family 2 only
    /// transfers. All feed the one real queue, so none may wait for a later submit to another.
    /// They cannot present or bind sparse memory.
    SeveralQueues,
    /// Memory type 0 is device-local and cannot be mapped; type 1 is the host's.
    UnmappableMemory,
    /// As [`Self::UnmappableMemory`], and type 2 is a heap of 256 MiB on the device that can be mapped, without a cache.
    /// It [logs](crate::LOG_VARIABLE) `allocate TYPE BYTES`, and `free WORDS` with the words of type 2 that are not zero.
    SmallMappableHeap,
    /// `VK_EXT_memory_budget` says that each heap has 6 MiB left.
    TightBudget,
    /// The device has [`COMPILER_EXTENSIONS`](crate::COMPILER_EXTENSIONS), and its graphics pipelines cannot be bound.
    GpuCompiler,
    /// Under [`Self::GpuCompiler`], a shader has no register to spare.
    CrowdedRegisters,
    /// A replay's dispatches are slow at first, and faster with each submit.
    RisingClocks,
    /// With a counting clock, counters are slow, and a replay's submit of half a second loses the device.
    Watchdog,
    /// With a counting clock, an atomic load or exchange takes as long as fifty multiplications.
    SlowAtomics,
    /// The device has the name that Turnip gives one.
    NamedTurnip,
    /// `vkSetEvent` loses the device.
    LostDevice,
    /// Until `vkSetEvent`, a wait for a fence times out at once, or never returns if it has no limit.
    StalledQueue,
    /// Timestamps inside a render pass object are taken after all of its draws, as on a tiling GPU.
    DeferredDraws,
    /// The device has [`UNKNOWN_EXTENSION`], and a `vkCmdCuLaunchKernelNVX` that does nothing.
    FutureExtension,
    /// Polling never finds a fence signalled, and `SIGTERM` arrives during each wait for one.
    SignalWhileWaiting,
    /// The subgroup clock that shaders read has 20 bits.
    NarrowSubgroupClock,
    /// The device clock that shaders read has 20 bits.
    NarrowDeviceClock,
    /// Both shader clocks move in steps of 4,096 ticks.
    CoarseClock,
    /// Both shader clocks step back by 256 ticks once in 8,192, and make that up later.
    ClockStepsBack,
    /// Both shader clocks tick 8 times more slowly, which leaves them 29 bits.
    SlowClock,
    /// Both shader clocks tick 256 times faster.
    FastClock,
    /// `shaderDeviceClock` is hidden, and a module that reads that clock ends the process.
    NoDeviceClock,
    /// `VK_KHR_shader_clock` is hidden, and a module that reads either clock ends the process.
    NoShaderClock,
    /// `pipelineStatisticsQuery` is offered, but a device that asks for it in `pEnabledFeatures` is refused.
    RefusedStatistics,
    /// A device allows 99 allocations in all its life, freed or not.
    FewAllocations,
    /// The process aborts when it is given a [poisoned](crate::POISON_VARIABLE) module.
    CrashCompiling,
    /// As [`Self::CrashCompiling`], except on the threads that shaderprof starts.
    CrashCompilingOnProgramThreads,
    /// The call that is given a poisoned module never returns.
    HangCompiling,
    /// The process aborts at a replay's first dispatch after a poisoned module.
    CrashRunning,
    /// A replay's first dispatch after a poisoned module never returns.
    HangRunning,
    /// Each present [logs](crate::LOG_VARIABLE) `present NS`, with the time since 1970. Nothing else changes.
    LoggedPresents,
}

impl Quirk {
    /// The word for this quirk in [`VARIABLE`].
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn is_on(self) -> bool {
        static CHOSEN: LazyLock<String> = LazyLock::new(|| env::var(VARIABLE).unwrap_or_default());
        CHOSEN.split(',').any(|word| word == self.name())
    }
}
