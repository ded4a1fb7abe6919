//! What `profile` is asked to do.

use std::path::PathBuf;

use crate::program::{ProgramCommand, Steering};
use crate::worker::DriverTimeout;

#[derive(Clone, Debug)]
pub struct Options {
    pub program: ProgramCommand,
    /// The folder for the page, the trace and the captures. It is made if it is missing.
    pub folder: PathBuf,
    /// How many of the costliest shaders to analyse.
    pub top: usize,
    /// Whether to say why each replayed shader takes its time.
    pub why: bool,
    /// How many frames to leave out at the start.
    pub skip: u64,
    /// How many frames to record. By default all are.
    pub frames: Option<u64>,
    /// When the frames start, and what becomes of the program after them. Only a live profile can wait for a trigger.
    pub steering: Steering,
    /// Where else to look for source that a shader does not embed.
    pub source_folders: Vec<PathBuf>,
    /// The device to replay on, as its number or part of its name. By default it is the program's own.
    pub device: Option<String>,
    /// The AMD chips to give registers for. With none, they are the device's, if its driver gives them.
    pub targets: Vec<String>,
    pub timeout: DriverTimeout,
}
