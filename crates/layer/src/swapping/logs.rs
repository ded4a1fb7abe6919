//! The memory in which rehearsed draws log their fragments, one frame at a time.
//!
//! Shaders find the log through a few words of the device's own memory, where the atomic that counts records is quick.
//! Those words open the log only around the submits of the frame that is checked.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use shaderprof_analysis::Abilities;
use shaderprof_base::{Stage, write_atomically};
use shaderprof_gpu::{Access, Buffer, Commands, Placement};
use shaderprof_launch::swap::{Check, Logged, Notice};
use vulkanalia::vk;

use super::comparison::Comparison;
use crate::device::Device;

const CONTROL_BYTES: u64 = 16;
/// The log starts with a copy of the count of words, and is padded so that records are aligned.
const HEADER_BYTES: u64 = 16;
const NO_MEMORY: &str = "the device had no memory left for a log of fragments";

pub struct FragmentLogs {
    /// The families of the device's queues. The error says why its fragment shaders cannot log.
    families: Result<Vec<u32>, String>,
    control: OnceLock<Mutex<Option<Arc<Buffer>>>>,
    latest: Mutex<Option<FrameLog>>,
}

struct FrameLog {
    check: Check,
    frame: u64,
    extent: [u32; 2],
    /// It is `None` once the launcher has been told the outcome.
    buffer: Option<Arc<Buffer>>,
    /// How many groups of command buffers that write to it have not finished.
    pending: usize,
}

/// Our commands around one group of command buffers that rehearses draws.
pub struct LogCommands {
    control: Arc<Buffer>,
    /// The log with its capacity, and whether this is the first group to write to it. Without one, nothing is logged.
    log: Option<(Arc<Buffer>, u32, bool)>,
}

impl FragmentLogs {
    pub fn new(abilities: &Result<Abilities, String>, families: Vec<u32>) -> Self {
        let families = abilities.as_ref().map_err(String::clone).and_then(|abilities| {
            abilities
                .missing_for(Stage::Fragment)
                .map_or(Ok(families), |feature| Err(format!("the device lacks {feature}")))
        });
        Self { families, control: OnceLock::new(), latest: Mutex::default() }
    }

    fn allocate(&self, device: &Device, bytes: u64, placement: Placement) -> Result<Arc<Buffer>, String> {
        let (families, usage) = (self.families.as_ref()?, vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS);
        Buffer::shared(&device.gpu, bytes, usage, placement, families).map(Arc::new).map_err(|_| NO_MEMORY.into())
    }

    /// The words through which shaders find the log. The error says why there are none.
    pub(super) fn control(&self, device: &Device) -> Result<Arc<Buffer>, String> {
        self.families.as_ref()?;
        let on_device = Placement::Like(vk::MemoryPropertyFlags::DEVICE_LOCAL);
        let control = self.control.get_or_init(|| Mutex::new(self.allocate(device, CONTROL_BYTES, on_device).ok()));
        control.lock().clone().ok_or(NO_MEMORY.into())
    }

    /// Plans a group that rehearses draws. It logs if it is in the first frame that does so for `check`.
    pub(super) fn plan(
        &self,
        device: &Device,
        comparison: &Comparison,
        check: Option<&Check>,
        extent: [u32; 2],
    ) -> Option<LogCommands> {
        let mut commands = LogCommands { control: self.control(device).ok()?, log: None };
        let Some(check) = check else { return Some(commands) };
        let (frame, mut latest) = (device.session.frames.current(), self.latest.lock());
        let is_first = latest.as_ref().is_none_or(|log| log.check.number != check.number && log.pending == 0);
        if is_first {
            *latest = None;
            let buffer = self.allocate(device, HEADER_BYTES + u64::from(check.capacity) * 4, Placement::Host);
            let mut log = FrameLog { check: check.clone(), frame, extent, buffer: None, pending: 0 };
            match buffer {
                Ok(buffer) => log.buffer = Some(buffer),
                Err(reason) => log.tell(comparison, Err(reason)),
            }
            *latest = Some(log);
        }
        if let Some(log) = latest.as_mut().filter(|log| (log.check.number, log.frame) == (check.number, frame))
            && let Some(buffer) = &log.buffer
        {
            commands.log = Some((buffer.clone(), check.capacity, is_first));
            log.extent = [0, 1].map(|axis| log.extent[axis].max(extent[axis]));
            log.pending += 1;
        }
        Some(commands)
    }

    /// Notes that a group which logs has run. With a `failure`, it may not have.
    pub(super) fn finish_group(&self, comparison: &Comparison, failure: Option<&str>) {
        if let Some(log) = self.latest.lock().as_mut() {
            log.pending = log.pending.saturating_sub(1);
            if let Some(reason) = failure
                && let Some(buffer) = log.buffer.take()
            {
                // The device may still write to it.
                std::mem::forget(buffer);
                log.tell(comparison, Err(reason.to_owned()));
            }
        }
    }

    /// Hands the log to the launcher, if its frame is over.
    pub(super) fn save_if_complete(&self, comparison: &Comparison, is_last: bool) {
        let mut latest = self.latest.lock();
        let is_over =
            |log: &&mut FrameLog| log.pending == 0 && (is_last || comparison.session.frames.current() > log.frame);
        let Some(log) = latest.as_mut().filter(is_over) else { return };
        let Some(buffer) = log.buffer.take() else { return };
        let finished = FrameLog { check: log.check.clone(), buffer: None, ..*log };
        // A submit takes this lock, so it is not held while the file is written.
        drop(latest);
        finished.tell(comparison, finished.save(&buffer));
    }

    pub(super) fn release(&self) {
        *self.latest.lock() = None;
        if let Some(control) = self.control.get() {
            *control.lock() = None;
        }
    }
}

impl FrameLog {
    /// Returns how many words the fragments took. The file is written only if they all had room.
    fn save(&self, buffer: &Buffer) -> Result<u64, String> {
        // SAFETY: the device lives until the tools have been released, and all that writes the log has finished.
        let (header, records) = unsafe { (buffer.bytes(0, 4), buffer.bytes(HEADER_BYTES, buffer.size - HEADER_BYTES)) };
        let words = u64::from(u32::from_ne_bytes(header.try_into().map_err(|_| NO_MEMORY)?));
        if let Some(records) = records.get(..words as usize * 4) {
            let path = self.check.log.reach()?;
            write_atomically(&path, |file| file.write_all(records))
                .map_err(|error| format!("{} cannot be written: {error}", path.display()))?;
        }
        Ok(words)
    }

    fn tell(&self, comparison: &Comparison, words: Result<u64, String>) {
        let Self { frame, extent, .. } = *self;
        comparison.tell(Notice::Logged(Logged {
            check: self.check.number,
            frame,
            words,
            kinds: comparison.kinds(),
            extent,
        }));
    }
}

impl LogCommands {
    pub fn logs(&self) -> bool {
        self.log.is_some()
    }

    fn write(&self, commands: Commands, first_word: u64, words: &[u32]) {
        commands.barrier(Access::ALL, Access::ALL);
        commands.update((self.control.handle(), first_word * 4), words);
        commands.barrier(Access::COPY_WRITE, Access::ALL);
    }

    pub fn record_before(&self, commands: Commands) {
        let Some((log, capacity, is_first)) = &self.log else { return self.write(commands, 1, &[0]) };
        let records = log.address + HEADER_BYTES;
        let words = [0, *capacity, records as u32, (records >> 32) as u32];
        let first = usize::from(!is_first);
        self.write(commands, first as u64, &words[first..]);
    }

    pub fn record_after(&self, commands: Commands) {
        if let Some((log, ..)) = &self.log {
            self.write(commands, 1, &[0]);
            commands.copy((self.control.handle(), 0), (log.handle(), 0), 4);
            commands.barrier(Access::ALL, Access::HOST_READ);
        }
    }
}
