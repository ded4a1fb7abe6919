//! Intercepts the signals that would end shaderprof while a program runs, so that it can still report on the program.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag::register_conditional_default;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;

/// While no program runs, a signal ends us as it would without our handlers.
static IS_IDLE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let is_idle = Arc::new(AtomicBool::new(true));
    for &signal in &*SIGNALS {
        let _ = register_conditional_default(signal, is_idle.clone());
    }
    is_idle
});
static SIGNALS: LazyLock<Vec<i32>> = LazyLock::new(|| not_ignored([SIGINT, SIGTERM, SIGHUP, SIGQUIT]).collect());

/// Signals are intercepted until this is dropped.
pub struct Signals(SignalsInfo<WithOrigin>);

impl Signals {
    pub fn intercept() -> io::Result<Self> {
        let signals = SignalsInfo::new(&*SIGNALS)?;
        IS_IDLE.store(false, Relaxed);
        Ok(Self(signals))
    }

    pub fn pending(&mut self) -> Vec<Origin> {
        self.0.pending().collect()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        IS_IDLE.store(true, Relaxed);
    }
}

/// Leaves out the signals that are ignored. The program inherits that, as `nohup` intends, only if we set no handler.
fn not_ignored(signals: [i32; 4]) -> impl Iterator<Item = i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signals.into_iter().filter(move |signal| mask.unwrap_or(0) >> (signal - 1) & 1 == 0)
}
