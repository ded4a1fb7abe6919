//! Threads that run inside another's program, and the end of that program.

use std::io;
use std::thread::{Builder, JoinHandle};

use rustix::thread::{CpuSet, gettid, sched_getcpu, sched_setaffinity};

pub fn thread_id() -> u32 {
    thread_local! {
        // The C library has this call only since glibc 2.30.
        static ID: u32 = gettid().as_raw_pid() as u32;
    }
    ID.with(|id| *id)
}

/// Pins this thread, and those that it starts later, to the core that it is on.
pub fn keep_to_one_core() -> io::Result<()> {
    let mut cores = CpuSet::new();
    cores.set(sched_getcpu());
    Ok(sched_setaffinity(None, &cores)?)
}

/// Handlers run in reverse order, so one that is added after the driver loaded runs while the driver works.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

/// Ends the process after this long, even if all its own threads are stuck in the driver. Only the first call counts.
pub fn kill_after(seconds: u64) {
    static STARTED: std::sync::Once = std::sync::Once::new();
    let wait_and_kill = move || {
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        // SAFETY: the signal ends the process, so no handler runs.
        unsafe { libc::raise(libc::SIGKILL) };
    };
    STARTED.call_once(|| drop(spawn(wait_and_kill)));
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    without_signals(|thread| thread.spawn(work))
}

/// Runs `work` on a thread that takes none of the program's signals, and waits for it.
pub fn on_own_thread(work: impl FnOnce() + Send) -> io::Result<()> {
    std::thread::scope(|scope| without_signals(|thread| thread.spawn_scoped(scope, work)).map(drop))
}

/// Lets `start` start a thread of the layer's, which inherits a mask of all signals.
fn without_signals<T>(start: impl FnOnce(Builder) -> T) -> T {
    // SAFETY: the sets are plain data, and this thread's mask is put back.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = start(Builder::new().name("shaderprof".into()));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}
