//! The worker's side of the pipes.

use std::ffi::OsString;
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result};
use serde::Serialize;
use shaderprof_capture::Dispatch;
use shaderprof_os::children::die_with_parent;
use shaderprof_replay::activity;

use super::protocol::{FLAG, Job, Message, read_value, write_value};
use crate::progress::{Bar, Level, Progress};

/// The pipe to the supervisor. It is global because the replayer reports its activity through a plain function.
static REPLIES: OnceLock<Mutex<File>> = OnceLock::new();

/// Does nothing in a process that is not a worker.
fn send<T: Serialize>(message: &Message<T>) {
    if let Some(Ok(pipe)) = REPLIES.get().map(Mutex::lock) {
        // If the supervisor has gone, this process is about to be killed.
        let _ = write_value(&*pipe, message);
    }
}

/// This process, as its supervisor started it.
pub struct Worker {
    job_name: OsString,
    request_pipe: PathBuf,
    reply_pipe: PathBuf,
}

impl Worker {
    /// Gives `None` if this process is not a worker.
    pub fn of_this_process() -> Option<Self> {
        let mut arguments = std::env::args_os().skip(1);
        arguments.next().filter(|first| first == FLAG)?;
        Some(Self {
            job_name: arguments.next()?,
            request_pipe: arguments.next()?.into(),
            reply_pipe: arguments.next()?.into(),
        })
    }

    /// Does the job and sends its result, unless the job is of another type than `J`.
    pub fn serve<J: Job>(&self) -> Option<Result<()>> {
        (self.job_name == J::NAME).then(|| {
            let job: J = self.connect()?;
            activity::observe(|activity| send(&Message::<()>::Doing(activity.clone())));
            send(&Message::Ended(job.run(&ToSupervisor).map_err(|error| format!("{error:#}"))));
            Ok(())
        })
    }

    fn connect<J: Job>(&self) -> Result<J> {
        const NO_PIPE: &str = "the pipe to the supervising process cannot be opened; check that /proc is mounted";
        // Otherwise a hung worker would spin on after its supervisor was killed.
        die_with_parent()?;
        let replies = File::options().write(true).open(&self.reply_pipe).context(NO_PIPE)?;
        REPLIES.get_or_init(|| Mutex::new(replies));
        let requests = BufReader::new(File::open(&self.request_pipe).context(NO_PIPE)?);
        read_value(requests).context("the supervising process sent no request")?
    }
}

struct ToSupervisor;

impl Progress for ToSupervisor {
    fn note(&self, level: Level, text: &str) {
        send(&Message::<()>::Note(level, text.into()));
    }

    fn bar(&self, bar: Option<Bar>) {
        send(&Message::<()>::Bar(bar));
    }
}

/// Tells the supervisor which dispatch the driver's next steps are for, and how long it may take.
pub fn announce_dispatch(dispatch: &Dispatch) -> activity::Scope {
    send(&Message::<()>::TimeInProgram(dispatch.origin.gpu_ns.unwrap_or_default().into()));
    activity::about(&dispatch.shader.name)
}
