//! Runs a program while it is traced, and reads the trace back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow, bail};
use shaderprof_capture::vksp::suffixed;
use shaderprof_launch::{Settings, Tracing};
use shaderprof_report::Summary;

use crate::errors::InFile;
use crate::files;
use crate::obstacles::NoWork;
use crate::program::{Finished, ProgramCommand};
use crate::progress::{Level, Progress};

/// An earlier file at the path of a trace or a capture, which is moved aside and comes back unless it is discarded.
///
/// The layer writes at the trace's own path, so that there is a trace whichever process is killed.
pub struct EarlierFile<'a> {
    path: PathBuf,
    aside: Option<PathBuf>,
    progress: &'a dyn Progress,
}

impl<'a> EarlierFile<'a> {
    pub fn set_aside(path: &Path, progress: &'a dyn Progress) -> Result<Self> {
        let aside = path.is_file().then(|| suffixed(path, &format!(".{}.previous", std::process::id())));
        if let Some(aside) = &aside {
            fs::rename(path, aside).in_file(path)?;
        }
        Ok(Self { path: path.to_owned(), aside, progress })
    }

    /// Removes the new file, and puts back the earlier one if there is one.
    pub fn restore(self) {
        if self.path.is_file() {
            let _ = fs::remove_file(&self.path);
        }
    }

    pub fn discard(mut self) {
        if let Some(aside) = self.aside.take() {
            let _ = fs::remove_file(aside);
        }
    }
}

impl Drop for EarlierFile<'_> {
    fn drop(&mut self) {
        if self.aside.take().is_some_and(|aside| fs::rename(aside, &self.path).is_ok()) {
            self.progress.note(Level::Info, &format!("{} is left as it was", self.path.display()));
        }
    }
}

/// Gives how the program ended, and what [`read_window`] found. Errors call the trace `named`, as the user did.
/// With `exit_after`, the program is ended after its frames.
pub fn record(
    program: &ProgramCommand,
    tracing: &Tracing,
    exit_after: bool,
    named: &Path,
    progress: &dyn Progress,
) -> Result<(Finished, Result<Option<Summary>>)> {
    let earlier = EarlierFile::set_aside(&tracing.path, progress)?;
    let settings = Settings { tracing: Some(tracing.clone()), ..Settings::default() };
    let finished = if exit_after {
        program.run_for_frames(settings, |_| (), progress)
    } else {
        program.run(settings, progress, |_| ())
    }?;
    let summary = read_window(&tracing.path, tracing.skip, named, &finished);
    if let Ok(Some(_)) = summary {
        earlier.discard();
    }
    Ok((finished, summary))
}

/// Gives `None` if the layer stopped before it wrote any work. The layer has then said why.
pub fn read_window(path: &Path, skip: u64, named: &Path, finished: &Finished) -> Result<Option<Summary>> {
    let summary = path.is_file().then(|| {
        shaderprof_trace::drop_torn_packet(path)?;
        Summary::with_sources(path, &files::source_folders(&[], path))
    });
    if !matches!(&summary, Some(Ok(summary)) if summary.has_work()) {
        finished.expect_layer()?;
    }
    match summary {
        Some(Ok(summary)) if summary.has_work() => Ok(Some(summary)),
        _ if finished.exit.recording_stopped => Ok(None),
        Some(Err(error)) => Err(error).in_file(named),
        None if !path.exists() => bail!("the program ended before the recording began"),
        None => bail!("{}: it is not a file that can be read back; give -o the path of one", named.display()),
        Some(Ok(_)) => {
            let mut usual = vec![
                "the program only listed the devices, or fell back to the CPU; many need a flag to use the GPU",
                "it ended or crashed before it submitted anything",
            ];
            if skip > 0 {
                usual.push("it had no more frames than --skip leaves out");
            }
            Err(NoWork { layer_loaded: true, causes: finished.causes.with_likely(&usual) }.into())
        }
    }
}

/// The error of a run that ended while it was waiting for the trigger.
pub fn untriggered(finished: &Finished) -> Error {
    if finished.was_interrupted {
        return anyhow!("nothing was recorded, because shaderprof was interrupted before Enter or SIGUSR1");
    }
    let in_time = "the program ended before Enter or SIGUSR1, so nothing was recorded; give either while it runs, or \
                   leave out --on-demand";
    finished.expect_layer().err().unwrap_or_else(|| anyhow!(in_time))
}
