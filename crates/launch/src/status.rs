//! A folder through which the layer, in any number of processes, reports to the launcher.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Loaded,
    /// A shader was dispatched for the first time.
    Shader(String),
    /// The selector matches a shader that cannot be captured, because of its stage.
    NotCompute {
        name: String,
        stage: String,
    },
    /// How many dispatches a process recorded, and how many of them the selector matched.
    Counted {
        dispatches: u64,
        matching: u64,
    },
    /// The chosen dispatch was recorded in a command buffer.
    Recorded,
    Submitted,
    Progress {
        done: u64,
        total: u64,
    },
    Captured,
    CaptureFailed(String),
}

#[derive(Clone, Debug)]
pub struct Status {
    folder: PathBuf,
    /// Keeps the events and the claim of one of several captures apart.
    suffix: String,
}

impl Status {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, suffix: String::new() }
    }

    /// The status of one of several captures.
    pub fn part(&self, index: usize) -> Self {
        Self { folder: self.folder.clone(), suffix: format!("-{index}") }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}{}", self.suffix))
    }

    /// The launcher's side, in an empty folder.
    pub fn create(folder: PathBuf) -> io::Result<Self> {
        File::create(folder.join("events"))?;
        File::create(folder.join("recording"))?;
        Ok(Self::at(folder))
    }

    /// A launcher that has gone cannot be told, and the program must go on regardless.
    pub fn send(&self, event: &Event) {
        let line = serde_json::to_string(event).unwrap_or_default() + "\n";
        let file = File::options().append(true).create(true).open(self.file("events"));
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }

    pub fn events(&self) -> Vec<Event> {
        let text = fs::read_to_string(self.file("events")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// True for the first process that asks.
    pub fn claim_capture(&self) -> bool {
        File::create_new(self.file("claimed")).is_ok()
    }

    /// Removing a file works even on a full disk.
    pub fn mark_recording_stopped(&self) {
        let _ = fs::remove_file(self.folder.join("recording"));
    }

    pub fn recording_stopped(&self) -> bool {
        !self.folder.join("recording").exists()
    }
}
