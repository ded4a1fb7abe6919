//! Chooses the shaders of a trace that are worth a closer look, and a typical dispatch of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashMap;
use shaderprof_base::{DispatchId, ObjectId, ShaderHash, Stage};
use shaderprof_capture::Dispatch;
use shaderprof_trace::{self as trace, Outcome, ShaderInfo};

use crate::Summary;
use crate::account::Ranked;
use crate::page::Analysis;
use crate::summary::ShaderRow;

/// A dispatch is typical if its time is within the first factor of the median. Failing that, one within the second will
/// do, although its replay can then seem far from the program.
const TYPICAL: [f64; 2] = [1.25, 2.0];

/// A shader that is worth a closer look.
#[derive(Clone, Debug)]
pub struct Costly {
    pub name: String,
    /// See [`crate::account::Titles::of`].
    pub title: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    /// See [`trace::ShaderInfo::several_raygen`].
    pub several_raygen: bool,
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

/// The shaders of a row of the ranking, from the one that is most to blame.
fn suspects(row: &Ranked) -> Vec<&ShaderInfo> {
    let mut shaders: Vec<&ShaderInfo> = row.shader.iter().chain(&row.stages).collect();
    shaders.sort_by_key(|shader| (row.hash != Some(shader.hash), shader.stage != Stage::Fragment));
    shaders.dedup();
    shaders
}

impl Summary {
    /// The shaders that ran: first the main suspect of each row of the ranking, then other stages, then any without a time.
    pub(crate) fn ranked_shaders(&self) -> Vec<&ShaderRow> {
        let ranking = &self.account.ranking;
        let main = ranking.iter().flat_map(|row| suspects(row).into_iter().take(1));
        let mut places = FxHashMap::default();
        for (place, shader) in main.chain(ranking.iter().flat_map(suspects)).enumerate() {
            places.entry((shader.hash, shader.stage)).or_insert(place);
        }
        let mut rows =
            Vec::from_iter(self.shaders.iter().filter(|row| row.stage != Stage::Unknown && row.figures.calls > 0));
        // Where no time tells shaders apart, those that prepare geometry are the least likely to matter.
        let place = |row: &ShaderRow| places.get(&(row.hash, row.stage)).copied().unwrap_or(usize::MAX);
        rows.sort_by_key(|row| {
            (place(row), row.figures.gpu_ns.is_none() && !matches!(row.stage, Stage::Fragment | Stage::Compute))
        });
        rows
    }

    /// The shaders that ran, in the order of the ranking.
    pub fn shaders_by_rank(&self) -> impl Iterator<Item = ShaderInfo> {
        self.ranked_shaders().into_iter().map(ShaderRow::info)
    }

    /// The first `count` shaders in the order of the ranking. If the first row is of draws, its other stages follow,
    /// because their times show which one is to blame.
    pub fn costliest(&self, path: &Path, count: usize) -> Result<Vec<Costly>, trace::Error> {
        let stages = self.account.ranking.first().filter(|_| count > 0).map_or(&[][..], |first| &first.stages);
        let is_wanted = |&(place, row): &(usize, &ShaderRow)| {
            place < count || stages.iter().any(|stage| (stage.hash, stage.stage) == (row.hash, row.stage))
        };
        let rows: Vec<&ShaderRow> =
            self.ranked_shaders().into_iter().enumerate().filter(is_wanted).map(|(_, row)| row).collect();
        let mut dispatches = typical_dispatches(path, &rows)?;
        let costly = |row: &ShaderRow| Costly {
            name: row.name.clone(),
            title: row.title.clone(),
            hash: row.hash,
            stage: row.stage,
            several_raygen: row.several_raygen,
            dispatch: dispatches.remove(&row.hash),
        };
        Ok(rows.into_iter().map(costly).collect())
    }

    /// The shader's name unless that comes from its hash, and otherwise its stage if no other shader has that.
    pub fn lasting_selector(&self, shader: &Costly) -> Option<String> {
        let others = || self.shaders.iter().filter(|row| row.hash != shader.hash && row.stage == shader.stage);
        if shader.name.contains(&format!("{:.8}", shader.hash)) {
            others().next().is_none().then(|| shader.stage.to_string())
        } else {
            Some(shader.name.clone())
        }
    }

    /// Puts analyses in the order of the ranking, which their evidence may have changed.
    pub fn sort_by_rank(&self, analyses: &mut [Analysis]) {
        let rows = self.ranked_shaders();
        analyses.sort_by_cached_key(|analysis| {
            rows.iter().position(|row| (row.hash, row.stage) == (analysis.hash, analysis.stage))
        });
    }
}

/// A dispatch that could be captured. The fields are in order of importance, and the least candidate is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// Whether it falls short, by having another size than the costliest or a time that is not typical.
    is_second_best: bool,
    has_other_size: bool,
    is_far: bool,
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
        rows.iter().map(|row| row.sizes.iter().rev().max_by_key(|size| size.figures.steady_ns())).collect();
    trace::read(path, |execution| {
        let Some(&row) = programs.get(&(execution.process, execution.object)) else { return };
        let Some(size) = sizes[row].filter(|_| best[row].is_none_or(|best| best.is_second_best)) else {
            return;
        };
        let is_within = |factor: f64| match (execution.outcome, size.figures.steady_median_ns) {
            (Outcome::Measured(time), Some(median)) => time.max(median).0 as f64 <= factor * time.min(median).0 as f64,
            _ => false,
        };
        let [is_typical, is_near] = TYPICAL.map(is_within);
        let has_other_size = size.groups != (execution.kind == trace::WorkKind::Dispatch).then_some(execution.size);
        let candidate = Candidate {
            is_second_best: !is_typical || has_other_size,
            has_other_size,
            is_far: !is_near,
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
