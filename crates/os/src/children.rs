//! Starts, reaps and outlives child processes.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::io::retry_on_intr;
use rustix::process::{self, Signal, WaitId, WaitIdOptions, WaitOptions, getpid, wait, waitid};

use crate::processes::Pid;

/// What [`reap_one`] found.
pub enum Reaped {
    /// The status is the child's exit status, or 128 plus the signal that killed it.
    Child {
        pid: Pid,
        status: u8,
    },
    AllRunning,
    NoChildren,
}

/// A command that starts another copy of the running executable, under this name.
pub fn own_executable(name: &str) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(name);
    Ok(command)
}

/// While this is on, the orphans among this process's descendants become its children.
pub fn adopt_orphans(is_on: bool) {
    let _ = process::set_child_subreaper(is_on.then(getpid));
}

/// Has this process killed when its parent ends.
pub fn die_with_parent() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
}

pub fn has_any() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// Returns once the child has ended, and leaves it to be reaped.
pub fn wait_for_end(child: Pid) {
    if let Some(child) = process::Pid::from_raw(child as i32) {
        let _ = retry_on_intr(|| waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
    }
}

/// Reaps a child that has ended, without waiting for one.
pub fn reap_one() -> Reaped {
    match retry_on_intr(|| wait(WaitOptions::NOHANG)) {
        Ok(Some((pid, status))) => {
            let signal = status.terminating_signal().map(|signal| 128 + signal);
            Reaped::Child { pid: pid.as_raw_pid() as Pid, status: status.exit_status().or(signal).unwrap_or(1) as u8 }
        }
        Ok(None) => Reaped::AllRunning,
        Err(_) => Reaped::NoChildren,
    }
}

/// The signal that ended a child, if one did.
pub fn fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// The status of a child that this signal has ended.
pub fn status_after(signal: i32) -> ExitStatus {
    ExitStatus::from_raw(signal)
}
