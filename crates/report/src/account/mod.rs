//! One account of all the time in a trace. The terminal, the JSON and the page all take their answer from it.
//!
//! A [`Ledger`] reads the trace. The ranking divides the GPU's time, the overview the wall time, and the frames the run.

mod activity;
mod counts;
mod evidence;
mod first_uses;
mod frame_tree;
mod frames;
mod gaps;
mod headline;
mod headline_inside;
mod ledger;
#[cfg(test)]
mod made_up;
mod names;
mod overview;
mod passes;
mod pipelines;
mod ranking;
mod sentence;
mod stages;
mod stalls;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use serde::Serialize;
use shaderprof_base::Nanoseconds;
use shaderprof_trace as trace;

use crate::labels::LabelRow;
pub use counts::Counts;
pub use frame_tree::{FrameNode, FrameTree, NodeKind, NodeShader};
pub use frames::{Frame, FrameTimes, Frames, Hitch, HitchCause};
pub use gaps::GapCause;
pub(crate) use ledger::{Entry, Group, Ledger};
pub use names::Titles;
pub use overview::{IdleTime, LongGap, Overview, RecreatedPipeline};
pub(crate) use passes::PassRows;
pub(crate) use pipelines::PipelineRow;
pub use ranking::{RankKind, Ranked};
pub use sentence::{Part, Sentence};
pub use text::Fact;
pub(crate) use text::time_if_any;

/// The answer is `idle` if the GPU is idle for more than this share of the steady run.
const MOSTLY_IDLE: f64 = 0.5;

/// Its fields are part of the JSON of `report`.
#[derive(Debug, Default, Serialize)]
pub struct Account {
    /// The first row of the ranking, or `idle`. It is `None` if no work was timed.
    pub answer: Option<Ranked>,
    pub overview: Overview,
    /// All timed work, costliest first.
    pub ranking: Vec<Ranked>,
    pub frame_times: FrameTimes,
    pub(crate) pipelines: Vec<PipelineRow>,
    #[serde(skip)]
    pub frames: Frames,
    #[serde(skip)]
    pub titles: Titles,
    #[serde(skip)]
    steady_ns: Nanoseconds,
}

impl Account {
    /// `gpu_ns` is all the timed work of the trace at `path`.
    pub(crate) fn of(path: &Path, ledger: &Ledger, titles: Titles, gpu_ns: Nanoseconds) -> Result<Self, trace::Error> {
        let (frames, ranking) = (Frames::of(ledger), ranking::rank(path, ledger, &titles)?);
        let mut account = Self {
            answer: None,
            overview: Overview::of(ledger, &frames, &titles),
            steady_ns: ranking.iter().map(|row| row.steady_ns).sum(),
            ranking,
            frame_times: frames.times(),
            pipelines: pipelines::rows(ledger, &titles, gpu_ns),
            frames,
            titles,
        };
        account.choose_answer();
        Ok(account)
    }

    fn choose_answer(&mut self) {
        let Overview { steady_idle_ns, steady_idle_share, .. } = self.overview;
        let idle = steady_idle_ns.zip(steady_idle_share).filter(|&(_, share)| share > MOSTLY_IDLE);
        self.answer = idle.map(|(ns, share)| Ranked::idle(ns, share)).or_else(|| self.ranking.first().cloned());
    }

    /// The GPU's time without first uses and waits for a core. Every share in the terminal and on the page is of this.
    pub fn steady_ns(&self) -> Nanoseconds {
        self.steady_ns
    }

    /// The share of a label's time. That still holds any waits for a core, since it is not known in which label they were.
    pub(crate) fn share_of_label(&self, label: &LabelRow) -> Option<f64> {
        let all_ns = self.steady_ns + self.overview.stalled_ns;
        (all_ns.0 > 0).then(|| label.steady_ns().ratio_to(all_ns))
    }

    /// The share that a steady time has of [`Self::steady_ns`].
    pub fn share_of(&self, steady_ns: Option<Nanoseconds>) -> Option<f64> {
        let all_ns = self.steady_ns();
        steady_ns.filter(|_| all_ns.0 > 0).map(|own| own.ratio_to(all_ns))
    }
}
