//! Hands the outputs to a program that may be in a sandbox, and takes back what it wrote.
//!
//! The layer writes at an output's own path if it can. Otherwise it writes a file whose descriptor the
//! program inherits: the trace itself, or an unnamed file that stands in for a capture.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shaderprof_base::write_atomically;
use shaderprof_launch::{CaptureFailure, Event, Route, RunState, Settings};
use shaderprof_os::descriptors::{self, Inheritable};
use shaderprof_os::files::FileId;

use crate::errors::InFile;

struct Output {
    path: PathBuf,
    inherited: File,
    /// What was at the path before the run.
    earlier: Option<FileId>,
}

fn copy_whole(mut stand_in: &File, path: &Path) -> io::Result<()> {
    write_atomically(path, |file| stand_in.rewind().and_then(|()| io::copy(&mut stand_in, file)).map(drop))
}

fn is_written(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

impl Output {
    /// Gives `None` for a device, such as /dev/null.
    fn open(path: &Path, open: impl FnOnce() -> io::Result<File>) -> Result<Option<Self>> {
        if path.exists() && !path.is_file() {
            return Ok(None);
        }
        Ok(Some(Self { earlier: FileId::of(path), inherited: open().in_file(path)?, path: path.to_owned() }))
    }

    fn is_written(&self) -> bool {
        is_written(&self.inherited)
    }

    /// Puts a capture's stand-in in its place if that was written, and adds to the events what became of it.
    fn collect_capture(&self, events: &mut Vec<Event>) {
        if events.contains(&Event::Captured) && self.is_written() {
            if let Err(error) = copy_whole(&self.inherited, &self.path) {
                let (path, reason) = (self.path.display().to_string(), error.to_string());
                *events = vec![Event::CaptureFailed(CaptureFailure::Unwritable { path, reason })];
            }
        } else if events.is_empty() && FileId::of(&self.path).is_some_and(|now| Some(now) != self.earlier) {
            // The program could not write to the status file, but the capture speaks for itself.
            events.push(Event::Captured);
        }
    }
}

/// The most captures that one window makes.
const SPARE_CAPTURES: usize = 8;

/// An unnamed file that stands in for an output whose path is not known until the program is running.
#[derive(Clone, Copy)]
pub enum Spare {
    Trace,
    FragmentLog,
    Capture(usize),
}

/// The outputs of one run. A trace that stays empty is removed when this is dropped.
pub struct Handover {
    trace: Option<Output>,
    captures: Vec<Option<Output>>,
    spares: Vec<File>,
}

impl Handover {
    pub fn prepare(settings: &Settings) -> Result<Self> {
        let trace = |path: &Path| Output::open(path, || File::create(path).and_then(|_| File::open(path)));
        let capture = |path: &PathBuf| Output::open(path, || tempfile::tempfile_in(path.parent().unwrap_or(path)));
        let (ordered, fixed): (Vec<_>, Vec<_>) = settings.tracing.iter().partition(|tracing| tracing.waits_for_orders);
        let spare = |path: &Path| {
            tempfile::tempfile_in(path.parent().unwrap_or(path)).or_else(|_| tempfile::tempfile()).in_file(path)
        };
        Ok(Self {
            spares: ordered
                .iter()
                .flat_map(|tracing| (0..2 + SPARE_CAPTURES).map(|_| spare(&tracing.path)))
                .collect::<Result<_>>()?,
            captures: settings.capture_paths().iter().map(capture).collect::<Result<_>>()?,
            trace: fixed.first().map(|tracing| trace(&tracing.path)).transpose()?.flatten(),
        })
    }

    fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.trace.iter().chain(self.captures.iter().flatten())
    }

    pub fn routes(&self) -> Vec<Route> {
        self.outputs().map(|output| Route::new(&output.path, &output.inherited)).collect()
    }

    fn spare(&self, spare: Spare) -> Option<&File> {
        self.spares.get(match spare {
            Spare::Trace => 0,
            Spare::FragmentLog => 1,
            Spare::Capture(nth) => 2 + nth,
        })
    }

    /// Empties a spare file, and gives the route by which it stands in for the absolute `path`.
    pub fn lend(&self, spare: Spare, path: &Path) -> Result<Route> {
        let file = self.spare(spare).context("there are too many files to write at once").in_file(path)?;
        file.set_len(0).in_file(path)?;
        Ok(Route::new(path, file))
    }

    /// The path of what the program has written for `path`.
    pub fn written_at(&self, spare: Spare, path: &Path) -> PathBuf {
        let written = self.spare(spare).filter(|file| is_written(file));
        written.map_or(path.to_owned(), descriptors::path_of)
    }

    /// Copies a spare file to `path`, if the program had to write that one.
    pub fn take_back(&self, spare: Spare, path: &Path) -> Result<()> {
        self.spare(spare).filter(|file| is_written(file)).map_or(Ok(()), |file| copy_whole(file, path).in_file(path))
    }

    /// A program that is started while these exist inherits the outputs and the run's status file.
    pub fn inheritable_descriptors(&self, status: Option<&Path>) -> io::Result<Vec<Inheritable>> {
        // A copy of the run's own descriptor would keep its lock alive after we have gone.
        let status = status.map(File::open).transpose()?;
        self.outputs()
            .map(|output| &output.inherited)
            .chain(&self.spares)
            .chain(&status)
            .map(Inheritable::new)
            .collect()
    }

    /// After the run, completes its `state` with what the outputs show.
    pub fn collect(&self, state: &mut RunState) {
        for (output, events) in self.captures.iter().zip(&mut state.captures) {
            if let Some(output) = output {
                output.collect_capture(events);
            }
        }
        let is_captured = state.captures.iter().flatten().any(|event| *event == Event::Captured);
        state.loaded |= is_captured || self.trace.as_ref().is_some_and(Output::is_written);
        state.worked |= is_captured;
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(trace) = &self.trace
            && trace.path.metadata().is_ok_and(|metadata| metadata.len() == 0)
        {
            let _ = fs::remove_file(&trace.path);
        }
    }
}
