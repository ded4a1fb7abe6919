//! The user's sign that a window of frames is to start: Enter at a terminal, or SIGUSR1.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use signal_hook::consts::SIGUSR1;

use crate::progress::Phase;

const BACKGROUND_INTERVAL: Duration = Duration::from_millis(200);

pub struct Trigger {
    has_fired: Arc<AtomicBool>,
    reads_enter: bool,
}

impl Trigger {
    /// It listens for the rest of the process's life, since SIGUSR1 would otherwise end the process.
    pub fn listen() -> io::Result<Self> {
        let (has_fired, reads_enter) = (Arc::new(AtomicBool::new(false)), io::stdin().is_terminal());
        signal_hook::flag::register(SIGUSR1, has_fired.clone())?;
        if reads_enter {
            let has_fired = has_fired.clone();
            std::thread::Builder::new().spawn(move || read_terminal(&has_fired))?;
        }
        Ok(Self { has_fired, reads_enter })
    }

    /// Whether it has fired since the last call.
    pub fn take(&self) -> bool {
        self.has_fired.swap(false, Relaxed)
    }

    pub fn waiting(&self, is_first: bool) -> Phase {
        Phase::WaitingForTrigger { reads_enter: self.reads_enter, is_first }
    }
}

/// Returns once the terminal has gone.
fn read_terminal(has_fired: &AtomicBool) -> rustix::io::Result<()> {
    let (terminal, mut typed) = (io::stdin(), [0; 256]);
    loop {
        let mut ready = [PollFd::new(&terminal, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ready, None))?;
        if ready[0].revents().intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL) {
            return Ok(());
        }
        // Reading from the background would stop us, and the input is then for another job.
        if rustix::termios::tcgetpgrp(&terminal).is_ok_and(|group| group != rustix::process::getpgrp()) {
            std::thread::sleep(BACKGROUND_INTERVAL);
            continue;
        }
        // Ctrl-D gives nothing. A terminal that the program has put in raw mode gives a carriage return for Enter.
        let length = retry_on_intr(|| rustix::io::read(&terminal, &mut typed))?;
        has_fired.fetch_or(typed[..length].iter().any(|byte| b"\n\r".contains(byte)), Relaxed);
    }
}
