//! Profiles a block of code that repeats its work.
//!
//! Its first frames are timed and its next are looked into, as in a running program. The layer holds the block up
//! between the two, so even a short one gets its answer. The rest is timed too, to check that the first frames were
//! typical, and the replays wait until the block has ended.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use shaderprof_base::Nanoseconds;
use shaderprof_os::signals::{self, Interrupted};
use shaderprof_report::account::Ranked;
use shaderprof_report::{Costly, Summary};

use super::folder::{Folder, TRACE, capture_name};
use super::live::Live;
use super::sampling::{Method, Round, Sampler};
use super::{Options, Profile, analyse_costliest};
use crate::isa::Compilers;
use crate::obstacles::NoWork;
use crate::program::BlockOwner;
use crate::program::live::{LiveRun, WindowPlan};
use crate::progress::{Level, Progress};
use crate::recording::EarlierFile;
use crate::{block, cache};

/// Of the options, those about the program and its steering are not used.
pub fn run_block(owner: &BlockOwner, options: &Options, progress: &dyn Progress) -> Result<Profile> {
    let compilers = Compilers::new(&options.targets, options.device.as_deref(), options.timeout, progress)?;
    let run = LiveRun::of_block(owner, progress)?;
    let mut folder = Folder::claim(&options.folder, &options.program)?;
    let live = Live::new(options, run, options.frames, progress);
    let mut sampler = BlockSampler { live, folder: &options.folder, earlier: BTreeMap::new(), progress };
    sampler.set_aside(folder.probed_traces().into_iter().chain([options.folder.join(TRACE)]))?;
    let timed = sampler.live.time_frames(&mut folder);
    if sampler.live.run.is_launched() {
        block::expect_whole(&sampler.live.run.conclude())?;
    }
    let skipped = if options.skip > 0 { " after what `skip` leaves out" } else { "" };
    let no_work = || anyhow!("the block submitted no GPU work{skipped}, so there is nothing to profile");
    let summary = timed.map_err(|error| if error.is::<NoWork>() { no_work() } else { error })?.ok_or_else(no_work)?;
    analyse_costliest(options, &mut sampler, &mut folder, options.top, &compilers, summary, progress)
}

struct BlockSampler<'a> {
    live: Live<'a>,
    folder: &'a Path,
    /// Until the block has come to its end, the files of an earlier profile can be put back.
    earlier: BTreeMap<PathBuf, EarlierFile<'a>>,
    progress: &'a dyn Progress,
}

impl Drop for BlockSampler<'_> {
    fn drop(&mut self) {
        std::mem::take(&mut self.earlier).into_values().for_each(EarlierFile::restore);
    }
}

impl BlockSampler<'_> {
    fn set_aside(&mut self, paths: impl Iterator<Item = PathBuf>) -> Result<()> {
        for path in paths {
            if !self.earlier.contains_key(&path) {
                self.earlier.insert(path.clone(), EarlierFile::set_aside(&path, self.progress)?);
            }
        }
        Ok(())
    }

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
        let folder = self.folder;
        self.set_aside(requests.iter().map(|(shader, _)| folder.join(capture_name(shader))).chain([trace.to_owned()]))?;
        self.live.run(requests, trace)
    }

    fn can_choose_probes(&self) -> bool {
        false
    }

    fn why_stopped(&mut self) -> String {
        self.live.why_stopped()
    }

    fn finish(&mut self, timed: &mut Summary) -> Result<Option<&'static str>> {
        match self.time_rest() {
            Ok(rest) => self.live.later_rankings.extend(rest.map(|rest| (rest.account.ranking, false))),
            Err(error) => {
                self.progress.note(Level::Warning, &format!("the rest of the block was not timed: {error:#}"))
            }
        }
        if signals::is_interrupted() {
            bail!(Interrupted);
        }
        std::mem::take(&mut self.earlier).into_values().for_each(EarlierFile::discard);
        if self.live.has_filled_window {
            timed.add_note(describe_extent(timed, &self.live.later_rankings));
        }
        Ok(None)
    }
}

/// Says which part of the block the figures are of, and whether all of it has the same costliest work.
fn describe_extent(timed: &Summary, later: &[(Vec<Ranked>, bool)]) -> String {
    let unit = if timed.account.frame_times.presented { "frames" } else { "submits" };
    let extent = format!("These figures are of the block's first {} {unit}.", timed.frame_count());
    let (first, is_same) =
        (&timed.account.ranking, |one: &Ranked, other: &Ranked| (one.hash, &one.name) == (other.hash, &other.name));
    // Probes slow the work that was ranked, so of a window with probes only new work counts.
    let counted = later.iter().flat_map(|(ranking, has_probes)| {
        ranking.iter().filter(move |row| !(*has_probes && first.iter().any(|known| is_same(known, row))))
    });
    let mut totals = BTreeMap::new();
    for row in first.iter().chain(counted) {
        totals.entry((row.hash, &row.name)).or_insert((Nanoseconds(0), row)).0 += row.steady_ns;
    }
    match totals.into_values().max_by_key(|&(ns, _)| ns).zip(first.first()) {
        Some(((_, costliest), ranked_first)) if !is_same(costliest, ranked_first) => format!(
            "{extent} They may mislead: over the whole block, {} was the costliest. Give `frames` that cover a whole \
             repeat, or move the setup out of the block.",
            costliest.title
        ),
        _ if later.is_empty() => extent,
        _ => format!("{extent} Over the whole block, the same work was the costliest."),
    }
}
