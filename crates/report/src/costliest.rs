//! Chooses the shaders of a trace that are worth a closer look, and a typical dispatch of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashMap;
use shaderprof_base::{DispatchId, Nanoseconds, ObjectId, ShaderHash, Stage};
use shaderprof_capture::Dispatch;
use shaderprof_trace::{self as trace, Outcome};

use crate::Summary;
use crate::summary::ShaderRow;
use crate::tally::{Estimate, Figures};

/// A dispatch within this factor of its size's median is typical.
const TYPICAL: u64 = 2;

/// A shader that is worth a closer look.
#[derive(Clone, Debug)]
pub struct Costly {
    pub name: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    /// See [`trace::ShaderInfo::several_raygen`].
    pub several_raygen: bool,
    pub calls: u64,
    pub gpu_ns: Option<Nanoseconds>,
    /// Its share of all GPU time.
    pub share: Option<f64>,
    /// Whether its time and share are estimates, made by sharing its passes' times out among their draws.
    pub is_estimate: bool,
    /// Whether its time is its own, and not merely that of the draws that it is a minor stage of.
    pub owns_its_time: bool,
    /// For a compute shader, the dispatch to capture. The error says why none can be captured.
    pub dispatch: Option<Result<TypicalDispatch, String>>,
}

/// The dispatch that stands for a compute shader.
#[derive(Clone, Debug)]
pub struct TypicalDispatch {
    pub id: DispatchId,
    /// What the trace says of it, or `None` if that could not be read.
    pub description: Option<Dispatch>,
}

/// The total time if each execution had taken the median. That leaves out a first one that includes compiling.
fn steady_ns(figures: &Figures) -> Nanoseconds {
    (figures.median_ns.unwrap_or_default() * figures.calls).min(figures.gpu_ns.unwrap_or_default())
}

impl ShaderRow {
    fn steady_ns(&self) -> Nanoseconds {
        self.sizes
            .iter()
            .map(|size| steady_ns(&size.figures))
            .reduce(std::ops::Add::add)
            .unwrap_or(steady_ns(&self.figures))
    }

    /// Every stage of a draw shows the whole draw's time, and most of that is usually the fragment shader's.
    fn owns_its_time(&self) -> bool {
        matches!(self.stage, Stage::Compute | Stage::Fragment | Stage::RayGeneration)
    }
}

impl Summary {
    /// The `count` costliest shaders, costliest first. On a driver that compiles during a first execution, the first is
    /// the one that costs the most without the compiling.
    pub fn costliest(&self, path: &Path, count: usize) -> Result<Vec<Costly>, trace::Error> {
        let mut rows: Vec<&ShaderRow> =
            self.shaders.iter().filter(|row| row.stage != Stage::Unknown && row.figures.calls > 0).collect();
        rows.sort_by_key(|row| !row.owns_its_time());
        let costliest_when_steady =
            (0..rows.len()).rev().max_by_key(|&index| (rows[index].owns_its_time(), rows[index].steady_ns()));
        if let Some(index) = costliest_when_steady.filter(|_| self.driver.compiles_at_first_use) {
            rows[..=index].rotate_right(1);
        }
        rows.truncate(count);

        let mut dispatches = typical_dispatches(path, &rows)?;
        let costly = |row: &ShaderRow| Costly {
            name: row.name.clone(),
            hash: row.hash,
            stage: row.stage,
            several_raygen: row.several_raygen,
            calls: row.figures.calls,
            gpu_ns: row.figures.gpu_ns,
            share: row.figures.share,
            is_estimate: Estimate::is_marked(row.figures.estimate),
            owns_its_time: row.owns_its_time(),
            dispatch: dispatches.remove(&row.hash),
        };
        Ok(rows.into_iter().map(costly).collect())
    }
}

/// A dispatch that could be captured. The fields are in order of importance, and the least candidate is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// Whether it falls short, by having another size than the costliest or a time that is not typical.
    is_second_best: bool,
    has_other_size: bool,
    process: usize,
    id: DispatchId,
    program: ObjectId,
}

/// For each compute shader, by its hash, the earliest typical dispatch at its costliest size.
fn typical_dispatches(
    path: &Path,
    rows: &[&ShaderRow],
) -> Result<BTreeMap<ShaderHash, Result<TypicalDispatch, String>>, trace::Error> {
    let mut ran = BTreeSet::<(usize, ObjectId)>::new();
    let processes = trace::read(path, |execution| {
        if execution.kind.is_dispatch() {
            ran.insert((execution.process, execution.object));
        }
    })?;
    let row_of = |(process, program): (usize, ObjectId)| {
        let hash = processes[process].catalog.shaders(program).first()?.hash;
        Some(((process, program), rows.iter().position(|row| row.hash == hash)?))
    };
    let programs: FxHashMap<(usize, ObjectId), usize> = ran.into_iter().filter_map(row_of).collect();

    let mut best = vec![None::<Candidate>; rows.len()];
    let sizes: Vec<_> =
        rows.iter().map(|row| row.sizes.iter().rev().max_by_key(|size| steady_ns(&size.figures))).collect();
    trace::read(path, |execution| {
        let Some(&row) = programs.get(&(execution.process, execution.object)) else { return };
        let Some(size) = sizes[row].filter(|_| best[row].is_none_or(|best| best.is_second_best)) else {
            return;
        };
        let is_typical = match (execution.outcome, size.figures.median_ns) {
            (Outcome::Measured(time), Some(median)) => (median / TYPICAL..=median * TYPICAL).contains(&time),
            _ => false,
        };
        let has_other_size = size.groups != (execution.kind == trace::WorkKind::Dispatch).then_some(execution.size);
        let candidate = Candidate {
            is_second_best: !is_typical || has_other_size,
            has_other_size,
            process: execution.process,
            id: execution.dispatch_id,
            program: execution.object,
        };
        best[row] = Some(best[row].map_or(candidate, |best| best.min(candidate)));
    })?;
    let choice = |(row, best): (&&ShaderRow, Option<_>)| {
        let Candidate { process, id, program, .. } = best?;
        // What keeps a dispatch from being extracted, such as a swapchain image, keeps it from being captured.
        let extracted = trace::extract(path, id, Some(processes[process].pid));
        let choice = match (extracted, processes[process].catalog.refusal(program)) {
            (Err(trace::Error::Unextractable(_, reason)), _) => Err(reason),
            (_, Some(reason)) => Err(reason.to_owned()),
            (extracted, None) => Ok(TypicalDispatch { id, description: extracted.ok().map(|(dispatch, _)| dispatch) }),
        };
        Some((row.hash, choice))
    };
    Ok(rows.iter().zip(best).filter_map(choice).collect())
}
