//! Runs a program, and saves one dispatch with its inputs and outputs.

pub mod all_shapes;
mod events;
pub(crate) mod trial;

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use shaderprof_base::write_atomically;
use shaderprof_capture::{Dispatch, spcap};
pub use shaderprof_launch::Selection;
use shaderprof_launch::{Event, RunState, Settings, Task};

use crate::errors::InFile;
use crate::program::{Finished, Outcome, ProgramCommand};
use crate::progress::{BarGuard, Level, Progress};
use crate::worker::DriverTimeout;
pub(crate) use events::expect_capture;
use trial::Trial;
pub(crate) use trial::TrialJob;

#[derive(Clone, Debug)]
pub struct Options {
    pub program: ProgramCommand,
    pub selection: Selection,
    pub output: PathBuf,
    /// This limits the trial replay of the new capture.
    pub timeout: DriverTimeout,
}

/// A capture that has been written.
#[derive(Debug)]
pub struct Captured {
    pub dispatch: Dispatch,
    /// The size of its buffers and images, before compression.
    pub resource_bytes: u64,
}

pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome<Captured>> {
    let mut outputs = options.program.outputs();
    let task = Task::Capture { path: outputs.claim(&options.output)?, selection: options.selection.clone() };
    // An open file can still be read after the capture has taken its name.
    let earlier = options.output.is_file().then(|| File::open(&options.output).ok()).flatten();
    let mut bar = None;
    let show_saving = |state: &RunState| match state.captures.iter().flatten().next_back() {
        Some(&Event::Progress { done, total }) => {
            bar.get_or_insert_with(|| BarGuard::new(progress)).show_bytes("saving", done, total)
        }
        _ => bar = None,
    };
    let finished = options.program.run(Settings { task: Some(task), ..Settings::default() }, progress, show_saving)?;
    drop(bar);
    Ok(Outcome { exit: finished.exit, result: check_capture(options, &finished, earlier, progress) })
}

/// Makes sure that there is a capture and that it can be replayed. If it cannot, the `earlier` file comes back.
fn check_capture(
    options: &Options,
    finished: &Finished,
    earlier: Option<File>,
    progress: &dyn Progress,
) -> Result<Captured> {
    let path = &options.output;
    finished.expect_layer()?;
    expect_capture(&finished.captures.concat(), &options.selection)?;
    let (dispatch, _) = spcap::open(path).in_file(path)?;
    match trial::run(path, options.timeout, progress) {
        Trial::Passed => {}
        Trial::Faulted(error) => {
            progress.note(Level::Warning, &format!("the capture is kept, but its trial replay failed: {error:#}"))
        }
        Trial::Refused(reason) => {
            let undone = match earlier {
                Some(mut earlier) => write_atomically(path, |file| io::copy(&mut earlier, file).map(drop)),
                None => path.canonicalize().and_then(fs::remove_file),
            };
            undone.in_file(path)?;
            bail!("the dispatch cannot be captured: {reason}");
        }
    }
    for note in &dispatch.notes {
        progress.note(Level::Warning, note);
    }
    Ok(Captured { resource_bytes: dispatch.resource_bytes(), dispatch })
}
