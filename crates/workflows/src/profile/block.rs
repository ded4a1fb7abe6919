//! Profiles a block of code that repeats its work.
//!
//! Its first frames are timed and its next are looked into, as in a running program. The layer holds the block up
//! between the two, so even a short one gets its answer. The rest is timed too, to check that the first frames were
//! typical, and the replays wait until the block has ended.

use std::path::Path;

use anyhow::{Result, anyhow};
use shaderprof_report::{Costly, Summary};

use super::folder::Folder;
use super::live::Live;
use super::sampling::{Method, Round, Sampler};
use super::{Options, Profile, analyse_costliest};
use crate::isa::Compilers;
use crate::obstacles::NoWork;
use crate::program::BlockOwner;
use crate::program::live::{LiveRun, WindowPlan};
use crate::progress::{Level, Progress};
use crate::{block, cache};

const ENDED_EARLY: &str = "The block ended before shaderprof could look inside it. Repeat the work more often, or give \
                           a smaller number of frames.";

/// Of the options, those about the program and its steering are not used.
pub fn run_block(owner: &BlockOwner, options: &Options, progress: &dyn Progress) -> Result<Profile> {
    let compilers = Compilers::new(&options.targets, options.device.as_deref(), options.timeout, progress)?;
    let run = LiveRun::of_block(owner, progress)?;
    let mut folder = Folder::claim(&options.folder, &options.program)?;
    let mut live = Live::new(options, run, options.frames, ENDED_EARLY, progress);
    let timed = live.time_frames(&mut folder);
    if live.run.is_launched() {
        block::expect_whole(&live.run.conclude())?;
    }
    let no_work = || anyhow!("the block submitted no GPU work, so there is nothing to profile");
    let summary = timed.map_err(|error| if error.is::<NoWork>() { no_work() } else { error })?.ok_or_else(no_work)?;
    analyse_costliest(
        options,
        &mut BlockSampler { live, progress },
        &mut folder,
        options.top,
        &compilers,
        summary,
        progress,
    )
}

struct BlockSampler<'a> {
    live: Live<'a>,
    progress: &'a dyn Progress,
}

impl BlockSampler<'_> {
    /// Lets the block run to its end. It gives `None` if there was no more work.
    fn time_rest(&mut self) -> Result<Option<Summary>> {
        let (run, scratch) = (&mut self.live.run, cache::scratch_folder()?);
        if run.stop().is_some() {
            return Ok(None);
        }
        let trace = scratch.path().join("rest.pftrace");
        let window = run.open_window(WindowPlan { trace: trace.clone(), ..WindowPlan::default() })?;
        run.wait_for_end();
        run.close_window(window)?;
        let summary = trace.is_file().then(|| Summary::with_sources(&trace, &[])).transpose()?;
        Ok(summary.filter(Summary::has_work))
    }
}

impl Sampler for BlockSampler<'_> {
    fn run(&mut self, requests: &[(&Costly, Method)], trace: &Path) -> Result<Option<Round>> {
        self.live.run(requests, trace)
    }

    fn can_choose_probes(&self) -> bool {
        false
    }

    fn why_stopped(&mut self) -> String {
        self.live.why_stopped()
    }

    fn finish(&mut self, timed: &mut Summary) -> Option<&'static str> {
        let rest = self.time_rest().unwrap_or_else(|error| {
            self.progress.note(Level::Warning, &format!("the rest of the block was not timed: {error:#}"));
            None
        });
        if self.live.has_filled_window() {
            timed.add_note(describe_extent(timed, rest.as_ref()));
        }
        None
    }
}

/// Says which part of the block the figures are of, and whether its `rest` was like that part.
fn describe_extent(timed: &Summary, rest: Option<&Summary>) -> String {
    let times = &timed.account.frame_times;
    let unit = if times.presented { "frames" } else { "submits" };
    let extent = format!("These figures are of the block's first {} {unit}.", timed.frame_count());
    let Some((rest, later)) = rest.and_then(|rest| Some((rest, rest.account.ranking.first()?))) else { return extent };
    let (count, first) = (rest.frame_count(), timed.account.ranking.first());
    if first.is_some_and(|first| (first.hash, &first.name) == (later.hash, &later.name)) {
        format!("{extent} In its last {count}, the same work was the costliest.")
    } else {
        format!(
            "{extent} They may mislead: in its last {count}, {} was the costliest. Give a number of frames that covers \
             a whole repeat, or move the setup out of the block.",
            later.title
        )
    }
}
