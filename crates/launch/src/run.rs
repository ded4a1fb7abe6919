//! The launcher's side of a run's status file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use shaderprof_os::files::readable_by_all;
use shaderprof_os::locks::{Holder, Mode};
use shaderprof_os::processes::Pid;
use tempfile::TempPath;

use crate::orders::{Order, WindowStep};
use crate::routes::Route;
use crate::status::{Event, LISTENERS, Line, MEMBERS, RUNNING};
use crate::swap::Notice;

/// A younger status file may be one that its launcher is about to lock.
const STALE_AFTER: Duration = Duration::from_secs(60);

/// What the processes of a run have said so far.
#[derive(Default)]
pub struct RunState {
    /// The layer has loaded into some process.
    pub loaded: bool,
    /// Some process has submitted work that the run is meant to see.
    pub worked: bool,
    /// A process gave up recording before it ended, and has said why on its standard error.
    pub recording_stopped: bool,
    /// Why the layer could do nothing in a process where it loaded.
    pub obstacles: Vec<String>,
    /// The events of each capture.
    pub captures: Vec<Vec<Event>>,
    /// What the layer has said of a comparison, and has not been taken yet.
    pub notices: Vec<Notice>,
    /// The latest step of each window in each process.
    windows: BTreeMap<(u32, u64), WindowStep>,
}

impl RunState {
    /// Whether some process has got this far with the window, and no further.
    pub fn is_any_at(&self, window: u32, steps: &[WindowStep]) -> bool {
        self.windows.range((window, 0)..=(window, u64::MAX)).any(|(_, step)| steps.contains(step))
    }
}

/// One run of a program. Its members are the processes that have loaded the layer and still live.
pub struct Run {
    file: File,
    /// The file's name, if it is to be removed with this.
    own_path: Option<TempPath>,
    first_window: u32,
    /// How many bytes of the file have been read.
    read_to: u64,
    pub state: RunState,
}

impl Run {
    /// Makes a status file in `folder`, which holds nothing but such files.
    pub fn start(folder: &Path, routes: Vec<Route>, captures: usize) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        remove_stale_files(folder);
        let mut names = tempfile::Builder::new();
        let named =
            names.prefix("run-").rand_bytes(12).permissions(readable_by_all()).append(true).tempfile_in(folder)?;
        let (file, path) = named.into_parts();
        // Where there are no locks, the run has no members to wait for, and is over once its file has gone.
        let _ = RUNNING.try_lock(&file, Holder::OpenFile, Mode::Exclusive);
        Line::Routes(routes).append_to(&file)?;
        let state = RunState { captures: vec![Vec::new(); captures], ..RunState::default() };
        Ok(Self { file, own_path: Some(path), first_window: 1, read_to: 0, state })
    }

    /// Makes a status file that serves one launcher after another, each of which calls [`Self::resume`].
    pub fn create_lasting(path: &Path) -> io::Result<()> {
        Line::Routes(Vec::new()).append_to(&File::create_new(path)?)
    }

    /// Takes over a lasting status file, and ignores what has been said in it. Gives `None` if another launcher has it.
    pub fn resume(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options().read(true).append(true).open(path)?;
        if !RUNNING.try_lock(&file, Holder::OpenFile, Mode::Exclusive)? {
            return Ok(None);
        }
        // Each earlier window has added more than a byte, so the length is above all of their numbers.
        let read_to = file.metadata()?.len();
        Ok(Some(Self { file, own_path: None, first_window: read_to as u32, read_to, state: RunState::default() }))
    }

    /// The path of a file that [`Self::start`] has made.
    pub fn path(&self) -> Option<&Path> {
        self.own_path.as_deref()
    }

    /// The number for this launcher's first window.
    pub fn first_window(&self) -> u32 {
        self.first_window
    }

    /// Whether some member would read an order now.
    pub fn is_listening(&self) -> bool {
        matches!(LISTENERS.other_holder(&self.file), Ok(Some(_)))
    }

    pub fn give_order(&self, order: Order) -> io::Result<()> {
        Line::Order(order).append_to(&self.file)
    }

    /// Adds to [`Self::state`] what has been said since the last call.
    pub fn update_state(&mut self) {
        self.state.loaded |= self.member().is_some();
        for line in Line::read_from(&self.file, &mut self.read_to) {
            match line {
                Line::Loaded => self.state.loaded = true,
                Line::Worked => self.state.worked = true,
                Line::RecordingStopped => self.state.recording_stopped = true,
                Line::Obstacle(reason) => self.state.obstacles.push(reason),
                Line::Event { capture, event } => {
                    if let Some(events) = self.state.captures.get_mut(capture) {
                        events.push(event);
                    }
                }
                Line::Window { number, member, step } => drop(self.state.windows.insert((number, member), step)),
                Line::Notice(notice) => self.state.notices.push(notice),
                Line::Routes(_) | Line::Order(_) | Line::Claim { .. } => {}
            }
        }
    }

    /// The process id of one of the members.
    pub fn member(&self) -> Option<Pid> {
        MEMBERS.other_holder(&self.file).ok().flatten()
    }

    /// Admits no more members, unless there is one now, in which case this returns false.
    pub fn close_if_empty(&self) -> bool {
        MEMBERS.try_lock(&self.file, Holder::OpenFile, Mode::Exclusive).unwrap_or(true)
    }

    /// Admits no more members, and asks those that there are to stop writing and leave.
    pub fn dismiss_members(&self) {
        RUNNING.unlock(&self.file, Holder::OpenFile);
    }
}

/// Removes the status files of launchers that were killed.
fn remove_stale_files(folder: &Path) {
    let is_stale = |path: &Path| {
        let file = File::open(path).ok()?;
        let age = file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        Some(age > STALE_AFTER && matches!(RUNNING.other_holder(&file), Ok(None)))
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if is_stale(&entry.path()) == Some(true) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
