//! Runs a program while it is traced, and reads the trace back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use shaderprof_capture::vksp::suffixed;
use shaderprof_launch::{Settings, Tracing};
use shaderprof_report::Summary;

use crate::files::{self, InFile};
use crate::program::{Finished, Program};
use crate::terminal::say;

/// An earlier file at the trace's path. The layer writes in place, so that a trace is there
/// whatever is killed; the earlier one comes back unless the new one has work in it.
struct Earlier<'a> {
    path: &'a Path,
    aside: Option<PathBuf>,
}

impl<'a> Earlier<'a> {
    fn set_aside(path: &'a Path) -> Result<Self> {
        let aside = path.is_file().then(|| suffixed(path, &format!(".{}.previous", std::process::id())));
        aside.iter().try_for_each(|aside| fs::rename(path, aside)).in_file(path)?;
        Ok(Self { path, aside })
    }

    fn discard(mut self) {
        self.aside.take().into_iter().for_each(|aside| drop(fs::remove_file(aside)));
    }
}

impl Drop for Earlier<'_> {
    fn drop(&mut self) {
        if self.aside.take().is_some_and(|aside| fs::rename(aside, self.path).is_ok()) {
            say(format!("{} is left as it was", self.path.display()));
        }
    }
}

/// How the program ended, and then what became of the trace, whose path the user gave as `named`.
pub fn record(program: &Program, tracing: &Tracing, named: &Path) -> Result<(Finished, Result<Option<Summary>>)> {
    let earlier = Earlier::set_aside(&tracing.path)?;
    let finished = program.run(Settings { tracing: Some(tracing.clone()), ..Settings::default() }, |_| ())?;
    let summary = read_back(tracing, named, &finished);
    match summary {
        Ok(Some(_)) => earlier.discard(),
        _ => drop(earlier),
    }
    Ok((finished, summary))
}

/// `None` if the layer stopped before it wrote any work, which it has said itself.
pub fn read_back(tracing: &Tracing, named: &Path, finished: &Finished) -> Result<Option<Summary>> {
    let path = &tracing.path;
    let summary = path.is_file().then(|| {
        shaderprof_trace::drop_torn_packet(path)?;
        Summary::with_sources(path, &files::source_folders(&[], path))
    });
    if !matches!(&summary, Some(Ok(summary)) if summary.has_work()) {
        finished.expect_layer()?;
    }
    match summary {
        Some(Ok(summary)) if summary.has_work() => Ok(Some(summary)),
        _ if finished.recording_stopped => Ok(None),
        Some(Err(error)) => Err(error).in_file(named),
        None => bail!("{}: it is not a file that can be read back; give -o the path of one", named.display()),
        Some(Ok(_)) => {
            let mut usual = vec![
                "the program only listed the devices, or fell back to the CPU; many need a flag to use the GPU",
                "it ended or crashed before it submitted anything",
            ];
            usual.extend((tracing.skip > 0).then_some("it had no more frames than --skip leaves out"));
            bail!("the layer loaded, but saw no GPU work{}", finished.causes.or_else(&usual))
        }
    }
}
