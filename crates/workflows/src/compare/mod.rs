//! Times variants of a captured shader against that shader, and checks their outputs.
//!
//! A variant is an edited shader, that of another capture, or either with the values of a sweep. They are compared on
//! one capture, or on each of a folder. A shader of any stage can also be compared [in its program](in_program).

mod axes;
mod compilers;
mod edited;
mod evidence;
mod folder;
mod groups;
pub mod in_program;
mod measure;
mod options;
mod registers;
mod replacement;
mod stopping;
mod sweep;
mod timing;
mod watch;
mod wgsl;

use anyhow::{Result, bail};
use shaderprof_report::compare::{Candidate, Comparison, FolderComparison, FolderSweep, Sweep, Verdict};

pub use axes::Axis;
pub(crate) use axes::{Combination, Constants};
pub(crate) use edited::{EditJob, on_old_inputs};
use evidence::Replays;
pub use groups::GroupCounts;
pub(crate) use options::Purpose;
pub use options::{EditedShader, FloatType, Options};
pub(crate) use replacement::Replacement;
pub(crate) use sweep::SweepJob;
pub use watch::watch;

use crate::progress::Progress;

pub enum Compared {
    Edit(Box<Comparison>),
    Sweep(Box<Sweep>),
    FolderEdit(Box<FolderComparison>),
    FolderSweep(Box<FolderSweep>),
}

/// Compares `with`, or the captured shader itself, under every combination of the axes' values.
pub fn run(options: &Options, with: Option<&EditedShader>, axes: &[Axis], progress: &dyn Progress) -> Result<Compared> {
    let edit = with.filter(|_| axes.is_empty());
    if options.file.is_dir() {
        return Ok(match edit {
            Some(edit) => Compared::FolderEdit(folder::edited(options, edit, progress)?.into()),
            None => Compared::FolderSweep(folder::sweep(options, with, axes, progress)?.into()),
        });
    }
    if let Some(with) = with.filter(|with| with.path.is_dir()) {
        bail!("{}: it is a folder, which pairs up only with another; give one of its captures", with.path.display());
    }
    // Only a gain needs to be defended, and looking inside takes as long again.
    let gather = |inputs, combination, candidate: Option<&Candidate>, notes: &mut Vec<String>| {
        let is_gain = |own: &&Candidate| {
            options.why || own.timing.as_ref().is_some_and(|timing| timing.verdict == Verdict::Faster)
        };
        candidate.filter(is_gain).map_or(Ok(Default::default()), |candidate| {
            evidence::gather(
                &[Replays::new(options, with, inputs, combination, candidate)],
                options.why,
                notes,
                progress,
            )
        })
    };
    if let Some(edit) = edit {
        let mut result = edited::measure(options, edit, progress)?;
        result.evidence =
            gather(result.inputs, Combination::default(), Some(&result.candidate), &mut result.baseline.notes)?;
        return Ok(Compared::Edit(result.into()));
    }
    let mut result = sweep::measure(options, with, axes, progress)?;
    let best = result.ranked.first();
    let combination = best.map(|best| Combination::from_values(&best.values, axes)).unwrap_or_default();
    result.evidence = gather(None, combination, best.map(|best| &best.candidate), &mut result.baseline.notes)?;
    Ok(Compared::Sweep(result.into()))
}
