//! The result of `compare` in a running program. The fields of these structures are that command's JSON.

mod difference_picture;
mod formats;
mod fragments;
mod samples;
mod text;

use serde::Serialize;
use shaderprof_base::{Nanoseconds, Stage};

pub use difference_picture::DifferencePicture;
pub use fragments::{FrameCheck, PixelDifference, RecordKind};
pub use samples::{Effects, Samples};

use super::{Ratio, Timing, Verdict};
use crate::{ShaderId, Spread};

#[derive(Debug, Serialize)]
pub struct InProgram {
    pub schema: u32,
    pub device: String,
    pub driver: String,
    pub shader: ShaderId,
    pub stage: Stage,
    /// The file of the edited shader.
    pub with: String,
    pub alternation: Alternation,
    /// How many runs of the program were timed.
    pub program_runs: u32,
    /// The time of the shader's own work in a frame.
    #[serde(flatten)]
    pub own: OwnTiming,
    /// Whether that is the time of its whole passes, because the driver does not time single draws truly.
    pub timed_by_pass: bool,
    /// The time of the passes that draw with it, and of all the GPU's work in the frames that have it.
    pub pass: Option<Timing>,
    pub frame: Option<Timing>,
    /// Whether frames end at presents. Otherwise each submit is a frame.
    pub presented: bool,
    /// The median time from one present to the next while the shaders took turns.
    pub frame_wall_ns: Option<Nanoseconds>,
    /// Why there is no ratio, if there is none.
    pub not_timed: Option<String>,
    #[serde(flatten)]
    pub picture: Picture,
    pub tolerance: Option<f64>,
    /// The picture of the difference, if one was written.
    pub difference: Option<String>,
    pub notes: Vec<String>,
}

/// How the old and the new shader were made to take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Alternation {
    Frames,
    Runs,
}

/// A [`Timing`] whose fields are null where there is none.
#[derive(Debug, Default, Serialize)]
pub struct OwnTiming {
    pub ratio: Option<Ratio>,
    pub verdict: Option<Verdict>,
    pub tight: Option<bool>,
    pub runs: u64,
    pub old_gpu_ns: Option<Spread>,
    pub new_gpu_ns: Option<Spread>,
}

impl From<Timing> for OwnTiming {
    fn from(Timing { ratio, verdict, tight, runs, old_gpu_ns, new_gpu_ns }: Timing) -> Self {
        let (old_gpu_ns, new_gpu_ns) = (Some(old_gpu_ns), Some(new_gpu_ns));
        Self { ratio: Some(ratio), verdict: Some(verdict), tight: Some(tight), runs, old_gpu_ns, new_gpu_ns }
    }
}

impl OwnTiming {
    fn get(&self) -> Option<Timing> {
        let (ratio, verdict, tight) = (self.ratio?, self.verdict?, self.tight?);
        Some(Timing {
            ratio,
            verdict,
            tight,
            runs: self.runs,
            old_gpu_ns: self.old_gpu_ns?,
            new_gpu_ns: self.new_gpu_ns?,
        })
    }
}

/// What the check of the picture found. Its counts are of the worst frame.
#[derive(Debug, Default, Serialize)]
pub struct Picture {
    /// It is `None` if some or all of the shader's work could not be checked, and no difference was found.
    pub outputs_match: Option<bool>,
    pub frames_checked: u32,
    /// The pixels that differ by more than the tolerance.
    pub differing_pixels: Option<u64>,
    /// The pixels that differ, but by no more than the tolerance.
    pub tolerated_pixels: Option<u64>,
    /// The pixels that either shader drew.
    pub checked_pixels: Option<u64>,
    pub largest_difference: Option<PixelDifference>,
    /// Why some or all of the shader's work was not checked.
    pub not_checked: Option<String>,
    /// Some differing pixel has several fragments, or may be hidden by the depth test.
    #[serde(skip)]
    may_be_hidden: bool,
}

impl Picture {
    /// `worst` is that of all the frames that were checked, if any was.
    pub fn new(worst: Option<&FrameCheck>, frames_checked: u32, not_checked: Option<String>) -> Self {
        let Some(worst) = worst else { return Self { not_checked, ..Self::default() } };
        Self {
            outputs_match: if worst.differing > 0 { Some(false) } else { not_checked.is_none().then_some(true) },
            frames_checked,
            differing_pixels: (worst.differing > 0 || not_checked.is_none()).then_some(worst.differing),
            tolerated_pixels: Some(worst.tolerated),
            checked_pixels: Some(worst.covered),
            largest_difference: worst.largest.clone(),
            not_checked,
            may_be_hidden: worst.may_be_hidden,
        }
    }
}
