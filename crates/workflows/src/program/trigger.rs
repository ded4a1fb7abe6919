//! The user's sign that a window of frames is to start: Enter at a terminal, or SIGUSR1.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_os::{signals, terminal};

use crate::progress::Phase;

pub struct Trigger {
    has_fired: Arc<AtomicBool>,
    reads_enter: bool,
}

impl Trigger {
    /// It listens for the rest of the process's life, since SIGUSR1 would otherwise end the process.
    pub fn listen() -> io::Result<Self> {
        let (has_fired, reads_enter) = (Arc::new(AtomicBool::new(false)), io::stdin().is_terminal());
        signals::flag_user_signal(has_fired.clone())?;
        if reads_enter {
            let has_fired = has_fired.clone();
            // Ctrl-D gives nothing. A terminal that the program has put in raw mode gives a carriage return for Enter.
            let receive = move |typed: &[u8]| {
                has_fired.fetch_or(typed.iter().any(|byte| b"\n\r".contains(byte)), Relaxed);
            };
            std::thread::Builder::new().spawn(move || terminal::read_typed(receive))?;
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
