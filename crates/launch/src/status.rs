//! The layer's side of a run's status file, to which any number of processes append lines of JSON.
//!
//! The file lies beside the layer, which a program must be able to see anyway, and the program also
//! inherits a descriptor of it. Locks on some of its bytes say who is alive, and end with their holders.

use std::fmt;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shaderprof_base::{DispatchId, Stage};
use shaderprof_os::descriptors;
use shaderprof_os::files::{FileExt, FileId};
use shaderprof_os::locks::{Byte, Holder, Mode};

use crate::orders::{Order, WindowStep};
use crate::routes::Route;
use crate::settings::Settings;
use crate::swap::Notice;

/// The launcher locks this byte until the run is over.
pub(crate) const RUNNING: Byte = Byte(0);
/// Each process of the run shares a lock on this byte. The launcher locks it to admit no more.
pub(crate) const MEMBERS: Byte = Byte(1);
/// A process shares a lock on this byte while it has an instance, since only then does it read orders.
pub(crate) const LISTENERS: Byte = Byte(2);

/// How far a capture has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A shader was dispatched for the first time.
    Shader(String),
    /// The selector matches a shader that cannot be captured, because of its stage.
    NotCompute {
        name: String,
        stage: Stage,
    },
    /// How many dispatches a process recorded, and how many of them the selector matched.
    Counted {
        dispatches: u64,
        matching: u64,
    },
    /// The chosen dispatch was recorded in a command buffer.
    Recorded,
    /// That command buffer was submitted.
    Submitted,
    /// This many of the capture's bytes have been written.
    Progress {
        done: u64,
        total: u64,
    },
    Captured,
    CaptureFailed(CaptureFailure),
}

/// Why a dispatch that was chosen has no capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CaptureFailure {
    /// The layer could not capture it.
    Refused { dispatch: DispatchId, reason: String },
    /// The layer captured it inside a sandbox, and the launcher could not copy the capture to this path.
    Unwritable { path: String, reason: String },
}

impl CaptureFailure {
    /// The reason alone, without the words that say which dispatch or file it concerns.
    pub fn reason(&self) -> &str {
        match self {
            Self::Refused { reason, .. } | Self::Unwritable { reason, .. } => reason,
        }
    }
}

impl fmt::Display for CaptureFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused { dispatch, reason } => write!(formatter, "dispatch {dispatch} cannot be captured: {reason}"),
            Self::Unwritable { path, reason } => write!(formatter, "{path} cannot be written: {reason}"),
        }
    }
}

/// One line of the status file. A `capture` is an index into the captures that the run was asked for.
#[derive(Serialize, Deserialize)]
pub(crate) enum Line {
    /// This is the first line. The launcher writes it and the orders, and the layer all others.
    Routes(Vec<Route>),
    Order(Order),
    Window {
        number: u32,
        member: u64,
        step: WindowStep,
    },
    Notice(Notice),
    Loaded,
    Worked,
    RecordingStopped,
    Obstacle(String),
    Event {
        capture: usize,
        event: Event,
    },
    /// The first claim to a capture wins.
    Claim {
        capture: usize,
        member: u64,
    },
}

impl Line {
    /// Reads the whole lines from `offset` on, which is moved past them.
    pub(crate) fn read_from(file: &File, offset: &mut u64) -> Vec<Self> {
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; length.saturating_sub(*offset) as usize];
        if file.read_exact_at(&mut bytes, *offset).is_err() {
            return Vec::new();
        }
        let whole = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole
            .inspect(|line| *offset += line.len() as u64)
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    }

    pub(crate) fn append_to(&self, mut file: &File) -> std::io::Result<()> {
        file.write_all((serde_json::to_string(self)? + "\n").as_bytes())
    }
}

/// A process's membership of a run. The launcher waits until the process ends or [leaves](Self::leave).
#[derive(Clone, Debug)]
pub struct Status {
    file: Arc<File>,
    id: Option<FileId>,
    /// A random number for this process. Processes in different sandboxes can have the same id.
    member: u64,
    /// Which of the run's captures the events are about.
    capture: usize,
}

impl Status {
    /// Joins the run whose status file is `path`. It is an error to come too late, unless the file `is_lasting`
    /// and so serves one launcher after another.
    pub fn join(path: &Path, is_lasting: bool) -> Result<Self, String> {
        let to_append = |path: &Path| File::options().read(true).append(true).open(path).ok();
        let has_its_name =
            |descriptor: &Path| descriptor.read_link().is_ok_and(|to| to.file_name() == path.file_name());
        // A process that can only read the file still joins, and the launcher then goes by the outputs.
        let file =
            to_append(path).or_else(|| to_append(&descriptors::find(has_its_name)?)).or_else(|| File::open(path).ok());
        let is_admitted = |file: &File| MEMBERS.try_lock(file, Holder::Process, Mode::Shared).unwrap_or(true);
        let member = RandomState::new().hash_one(std::process::id());
        let new = |file: File| Self { id: FileId::of_open(&file), file: Arc::new(file), member, capture: 0 };
        let status = file.filter(is_admitted).map(new);
        let status = status.filter(|status| is_lasting || !status.is_over());
        let status =
            status.ok_or("this program began to use Vulkan after the shaderprof command that started it ended")?;
        status.append(&Line::Loaded);
        Ok(status)
    }

    /// Changes the paths of the outputs that a sandbox hides from this process to ones that reach them.
    pub fn reach_outputs(&self, settings: &mut Settings) -> Result<(), String> {
        let Some(Line::Routes(routes)) = self.lines().into_iter().next() else { return Ok(()) };
        for route in routes {
            let reached = route.reach()?;
            if reached != route.path() {
                settings.redirect(route.path(), &reached);
            }
        }
        Ok(())
    }

    /// The orders from `offset` on, which is moved past them.
    pub fn read_orders(&self, offset: &mut u64) -> Vec<Order> {
        let lines = self.file().map(|file| Line::read_from(file, offset)).unwrap_or_default();
        lines.into_iter().filter_map(|line| if let Line::Order(order) = line { Some(order) } else { None }).collect()
    }

    pub fn send_window_step(&self, number: u32, step: WindowStep) {
        self.append(&Line::Window { number, member: self.member, step });
    }

    pub fn send_notice(&self, notice: Notice) {
        self.append(&Line::Notice(notice));
    }

    /// The same membership, for sending the events of the capture with this index.
    pub fn for_capture(&self, capture: usize) -> Self {
        Self { capture, ..self.clone() }
    }

    /// Gives `None` if the program has closed our descriptor, whose number may now be that of a file of its own.
    fn file(&self) -> Option<&File> {
        (FileId::of_open(&self.file) == self.id).then_some(&self.file)
    }

    fn lines(&self) -> Vec<Line> {
        self.file().map(|file| Line::read_from(file, &mut 0)).unwrap_or_default()
    }

    /// Errors are ignored, because the program must continue even if the launcher cannot be told.
    fn append(&self, line: &Line) {
        if let Some(file) = self.file() {
            let _ = line.append_to(file);
        }
    }

    pub fn send(&self, event: &Event) {
        self.append(&Line::Event { capture: self.capture, event: event.clone() });
    }

    /// Says that the program has submitted work that the run is meant to see.
    pub fn send_worked(&self) {
        self.append(&Line::Worked);
    }

    pub fn send_recording_stopped(&self) {
        self.append(&Line::RecordingStopped);
    }

    /// Says why the layer can do nothing in this process, although it loaded.
    pub fn send_obstacle(&self, reason: &str) {
        self.append(&Line::Obstacle(reason.to_owned()));
    }

    /// Asks for the right to write the capture. Only the first process that asks while the run lasts gets it.
    pub fn claim_capture(&self) -> bool {
        self.append(&Line::Claim { capture: self.capture, member: self.member });
        let first = self.lines().into_iter().find_map(|line| match line {
            Line::Claim { capture, member } if capture == self.capture => Some(member),
            _ => None,
        });
        first.is_none_or(|first| first == self.member) && !self.is_over()
    }

    /// Whether the launcher has stopped waiting or was killed. The outputs are then no longer ours to write.
    pub fn is_over(&self) -> bool {
        self.file().is_some_and(|file| matches!(RUNNING.other_holder(file), Ok(None)))
    }

    pub fn set_listening(&self, is_listening: bool) {
        match self.file() {
            Some(file) if is_listening => drop(LISTENERS.try_lock(file, Holder::Process, Mode::Shared)),
            Some(file) => LISTENERS.unlock(file, Holder::Process),
            None => {}
        }
    }

    /// Tells the launcher that this process will write no more.
    pub fn leave(&self) {
        if let Some(file) = self.file() {
            MEMBERS.unlock(file, Holder::Process);
        }
    }
}
