//! Standard input, which is shared with the program and with the shell's other jobs.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::SeekFrom;
use rustix::io::retry_on_intr;

const BACKGROUND_INTERVAL: Duration = Duration::from_millis(200);

/// How far standard input has been read, if it is a file.
pub fn input_position() -> Option<u64> {
    rustix::fs::tell(io::stdin()).ok()
}

pub fn set_input_position(position: u64) {
    let _ = rustix::fs::seek(io::stdin(), SeekFrom::Start(position));
}

/// Passes on what is typed at the terminal while this job is in the foreground. It returns once the terminal has gone.
pub fn read_typed(mut receive: impl FnMut(&[u8])) -> io::Result<()> {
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
        let length = retry_on_intr(|| rustix::io::read(&terminal, &mut typed))?;
        receive(&typed[..length]);
    }
}
