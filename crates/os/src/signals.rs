//! Sends signals, and intercepts those that would end shaderprof, so that it can still report what it has measured.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

use rustix::process::{self, Signal};
use signal_hook::consts::{SIGABRT, SIGBUS, SIGHUP, SIGQUIT, SIGSEGV, SIGUSR1};
pub use signal_hook::consts::{SIGINT, SIGKILL, SIGTERM};
use signal_hook::flag::{register_conditional_default, register_usize};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
pub use signal_hook::low_level::signal_name;

use crate::processes::Pid;

/// The signals by which a process's own faults end it.
pub const FAULTS: [i32; 3] = [SIGSEGV, SIGBUS, SIGABRT];

/// While nothing intercepts it, a signal ends us as it would without our handlers.
static IS_IDLE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let is_idle = Arc::new(AtomicBool::new(true));
    for &signal in &*SIGNALS {
        let _ = register_conditional_default(signal, is_idle.clone());
        let _ = register_usize(signal, LATEST.clone(), signal as usize);
    }
    is_idle
});
/// How many values of [`Signals`] there are.
static INTERCEPTIONS: AtomicUsize = AtomicUsize::new(0);
/// The latest signal that is to stop whatever takes long, or 0.
static LATEST: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static SIGNALS: LazyLock<Vec<i32>> = LazyLock::new(|| not_ignored([SIGINT, SIGTERM, SIGHUP, SIGQUIT]).collect());

/// The error of work that was given up because of a signal.
#[derive(Debug, thiserror::Error)]
#[error("it was interrupted")]
pub struct Interrupted;

/// The signal that has come to stop whatever takes long, if one has.
pub fn interruption() -> Option<i32> {
    Some(LATEST.load(Relaxed) as i32).filter(|&signal| signal != 0)
}

pub fn is_interrupted() -> bool {
    interruption().is_some()
}

/// Ctrl-C that has served to end a run of the program stops nothing else. Other signals still want haste.
pub fn forget_ctrl_c() {
    let _ = LATEST.compare_exchange(SIGINT as usize, 0, Relaxed, Relaxed);
}

/// Does nothing if the process has gone.
pub fn send(pid: Pid, signal: i32) {
    if let Some((pid, signal)) = process::Pid::from_raw(pid as i32).zip(Signal::from_named_raw(signal)) {
        let _ = process::kill_process(pid, signal);
    }
}

/// From now on SIGUSR1 sets `flag`, and no longer ends this process.
pub fn flag_user_signal(flag: Arc<AtomicBool>) -> io::Result<()> {
    signal_hook::flag::register(SIGUSR1, flag).map(drop)
}

pub struct Received {
    pub signal: i32,
    /// Another process sent it, and not the terminal.
    pub is_from_process: bool,
}

/// Signals are intercepted until this is dropped.
pub struct Signals(SignalsInfo<WithOrigin>);

impl Signals {
    pub fn intercept() -> io::Result<Self> {
        let signals = SignalsInfo::new(&*SIGNALS)?;
        INTERCEPTIONS.fetch_add(1, Relaxed);
        IS_IDLE.store(false, Relaxed);
        Ok(Self(signals))
    }

    pub fn pending(&mut self) -> Vec<Received> {
        self.0
            .pending()
            .map(|origin| Received { signal: origin.signal, is_from_process: origin.process.is_some() })
            .collect()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        IS_IDLE.store(INTERCEPTIONS.fetch_sub(1, Relaxed) == 1, Relaxed);
    }
}

/// Leaves out the signals that are ignored. The program inherits that, as `nohup` intends, only if we set no handler.
fn not_ignored(signals: [i32; 4]) -> impl Iterator<Item = i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signals.into_iter().filter(move |signal| mask.unwrap_or(0) >> (signal - 1) & 1 == 0)
}
