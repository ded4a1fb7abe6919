//! The trace's destination: a file that several processes add whole packets to, under a lock.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;

use prost::Message;
use shaderprof_base::{ModuleHash, now_ns, since_boot_ns};
use shaderprof_capture::FileKind;
use shaderprof_os::files::{FileExt, size_limit};
use shaderprof_os::locks::{self, Mode};
use shaderprof_os::processes::Pid;

use crate::framing::{self, Packet, put_packet};
use crate::perfetto::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, Clock, ClockSnapshot};
use crate::{Error, records};

/// Adds packets to the end of a trace, in turn with the other processes that write to it.
pub(crate) struct Appender {
    file: File,
    max_bytes: u64,
    /// The packets before this offset have been checked to be whole.
    end: u64,
    /// The hashes of the modules in those packets, so that no module is stored twice.
    modules: HashSet<Vec<u8>>,
}

impl Appender {
    /// Opens or creates the trace. With `replace`, an earlier trace is emptied, unless a running process still writes
    /// to it.
    pub fn open(path: &Path, max_bytes: Option<u64>, replace: bool) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        // Writing past the process's limit would raise a signal that ends the program.
        let limits = [max_bytes, size_limit()];
        let max_bytes = limits.into_iter().flatten().min().unwrap_or(u64::MAX);
        let mut appender = Self { file, max_bytes, end: 0, modules: HashSet::new() };
        appender.locked(|appender| {
            let metadata = appender.file.metadata()?;
            // Each writer holds a shared record lock for as long as it lives, so an exclusive one shows that there is
            // no writer. Record locks do not interact with the lock that guards appending.
            let is_unused = || locks::try_lock_whole(&appender.file, Mode::Exclusive);
            if replace && metadata.is_file() && is_unused() {
                appender.file.set_len(0)?;
            } else if metadata.len() > 0 && FileKind::of(path)? != FileKind::Trace {
                return Err(io::Error::other("it exists and is not a trace"));
            }
            locks::try_lock_whole(&appender.file, Mode::Shared);
            Ok(())
        })?;
        Ok(appender)
    }

    /// Appends the modules that no process has stored yet, and then `packets`. A failure leaves the file as it was.
    pub fn append(&mut self, modules: &[(ModuleHash, Vec<u8>)], packets: &[u8]) -> io::Result<()> {
        self.locked(|appender| {
            appender.catch_up()?;
            let mut bytes = if appender.end == 0 { header() } else { Vec::new() };
            for (hash, deflated) in modules.iter().filter(|(hash, _)| appender.modules.insert(hash.0.to_vec())) {
                put_packet(&mut bytes, framing::MODULE, &[&hash.0, &deflated[..]].concat());
            }
            bytes.extend(packets);
            let end = appender.end + bytes.len() as u64;
            if end > appender.max_bytes {
                return Err(io::Error::other(format!(
                    "it would pass its size limit of {} bytes (raise VKSP_TRACE_MAX_SIZE or `ulimit -f`)",
                    appender.max_bytes
                )));
            }
            appender
                .file
                .write_all_at(&bytes, appender.end)
                .inspect_err(|_| drop(appender.file.set_len(appender.end)))?;
            appender.end = end;
            Ok(())
        })
    }

    /// Skips what other processes have appended, and drops a last packet whose writer was killed halfway through it.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let metadata = self.file.metadata()?;
        if metadata.is_file() && metadata.len() < self.end {
            return Err(io::Error::other("another program has replaced it"));
        }
        while self.end < metadata.len() {
            match Packet::at(&self.file, self.end, metadata.len()) {
                Ok(packet) => {
                    if packet.field == framing::MODULE {
                        self.modules.insert(packet.read(&self.file, size_of::<ModuleHash>() as u64)?);
                    }
                    self.end = packet.end;
                }
                Err(Error::Cut(_)) => return self.file.set_len(self.end),
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(())
    }

    /// Runs `action` while no other process can append.
    fn locked(&mut self, action: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        while let Err(error) = self.file.lock() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        let result = action(self);
        self.file.unlock().and(result)
    }
}

/// Drops the half-written last packet of a program that was killed while it wrote.
pub fn drop_torn_packet(path: &Path) -> io::Result<()> {
    Appender::open(path, None, false)?.locked(Appender::catch_up)
}

/// The id of a running process that is writing to the trace at `path`, if there is one.
pub fn active_writer(path: &Path) -> Option<Pid> {
    // Opening a pipe would wait for its other end.
    let file = path.is_file().then(|| File::open(path).ok())??;
    locks::holder_of_whole(&file)
}

/// The packets that start a trace: the magic bytes, the format's version, and the relation between the clocks.
fn header() -> Vec<u8> {
    let mut bytes = FileKind::TRACE_MAGIC.to_vec();
    put_packet(&mut bytes, framing::VERSION, records::VERSION.to_string().as_bytes());
    let clocks = [(CLOCK_MONOTONIC, now_ns()), (CLOCK_BOOTTIME, since_boot_ns())]
        .map(|(clock_id, now)| Clock { clock_id, timestamp: now.0 });
    let snapshot = ClockSnapshot { clocks: clocks.into(), primary_trace_clock: CLOCK_MONOTONIC };
    put_packet(&mut bytes, framing::CLOCK_SNAPSHOT, &snapshot.encode_to_vec());
    bytes
}
