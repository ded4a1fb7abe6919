//! Ranks all the work of a trace by its time, so that each nanosecond of it is in exactly one row.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use shaderprof_base::{Nanoseconds, ShaderHash, Stage};
use shaderprof_trace::{self as trace, ShaderInfo, StageRecord, WorkKind};

use super::counts::Counts;
use super::ledger::{Group, Ledger};
use super::names::Titles;
use super::stages::{Side, StageModel};
use crate::tally::Estimate;

/// The modules of at most this many graphics shaders are read, costliest first.
const MOST_MODELLED: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RankKind {
    #[default]
    Compute,
    /// Draws whose time is due to their fragments.
    Fragments,
    /// Draws whose time is due to their vertices and primitives.
    Geometry,
    /// Graphics time for which no stage is blamed: a pass without its timed draws, or draws with no clear evidence.
    Pass,
    Rays,
    Build,
    Copy,
    /// Command buffers that were recorded before a late start, and so were timed only as a whole.
    Submit,
    /// Only an answer has this kind.
    Idle,
}

impl RankKind {
    pub fn name(self) -> &'static str {
        ["compute", "fragments", "geometry", "pass", "rays", "build", "copy", "submit", "idle"][self as usize]
    }
}

/// One row of the ranking.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ranked {
    pub kind: RankKind,
    pub name: String,
    /// The name as messages give it, with hashes where names are equal.
    pub title: String,
    /// The hash of the shader that is blamed, if one is.
    pub hash: Option<ShaderHash>,
    /// Its time without `first_use_ns` and waits for a core.
    pub steady_ns: Nanoseconds,
    /// Its share of the steady time of all rows. It is `None` only if that is 0.
    pub share: Option<f64>,
    pub calls: u64,
    pub first_use_ns: Nanoseconds,
    /// Whether the time is an estimate, made by sharing passes' times out among their draws.
    pub estimated: bool,
    /// Whether most of the time is of first uses that the driver compiled in, and that no later call could be compared with.
    pub may_include_compiling: bool,
    /// For draws, what the device counted in them.
    #[serde(flatten)]
    pub counts: Option<Counts>,
    /// The shader that is blamed.
    #[serde(skip)]
    pub shader: Option<ShaderInfo>,
    /// For draws, the shaders of the costliest pipeline among them.
    #[serde(skip)]
    pub stages: Vec<ShaderInfo>,
    /// For a pass, whether its draws were timed, and so have rows of their own.
    #[serde(skip)]
    pub excludes_draws: bool,
    /// The part of `steady_ns` that the model gives to the blamed side of the draws. For other work, it is all of it.
    #[serde(skip)]
    pub(super) blamed_ns: Nanoseconds,
    #[serde(skip)]
    estimated_ns: Nanoseconds,
    #[serde(skip)]
    unjudged_ns: Nanoseconds,
}

impl Ranked {
    /// The answer for a GPU that is mostly idle. Its share is of the steady run, and not of the GPU's time.
    pub(super) fn idle(steady_ns: Nanoseconds, share: f64) -> Self {
        let (name, title) = ("idle".into(), "idle".into());
        Self { kind: RankKind::Idle, name, title, steady_ns, share: Some(share), ..Self::default() }
    }

    pub(super) fn blame(&mut self, kind: RankKind, shader: &ShaderInfo, titles: &Titles) {
        (self.kind, self.name, self.title) = (kind, titles.name(shader).into(), titles.of(shader));
        (self.hash, self.shader) = (Some(shader.hash), Some(shader.clone()));
    }

    fn merge(&mut self, other: &Self) {
        self.steady_ns += other.steady_ns;
        self.calls += other.calls;
        self.first_use_ns += other.first_use_ns;
        self.blamed_ns += other.blamed_ns;
        self.estimated_ns += other.estimated_ns;
        self.unjudged_ns += other.unjudged_ns;
        self.excludes_draws |= other.excludes_draws;
        if let Some((counts, other)) = self.counts.as_mut().zip(other.counts) {
            counts.merge(other);
        }
    }
}

impl From<Side> for RankKind {
    fn from(side: Side) -> Self {
        match side {
            Side::Geometry => Self::Geometry,
            Side::Fragments => Self::Fragments,
        }
    }
}

pub(super) fn rank(trace: &Path, ledger: &Ledger, titles: &Titles) -> Result<Vec<Ranked>, trace::Error> {
    let model = StageModel::read(trace, &costliest_graphics_shaders(ledger))?;
    let mut unjudged_ns = vec![Nanoseconds(0); ledger.groups.len()];
    for first in
        ledger.first_uses.iter().filter(|first| ledger.driver.compiles_at_first_use && first.excess_ns.is_none())
    {
        unjudged_ns[first.group] += first.execution.outcome.nanoseconds().unwrap_or_default();
    }
    let row = |(index, group): (usize, &Group)| {
        let steady_ns = group.own_ns? - group.own_first_use_ns - group.all.stalled_ns;
        let mut row = Ranked {
            steady_ns,
            calls: group.all.calls,
            first_use_ns: group.own_first_use_ns,
            blamed_ns: steady_ns,
            estimated_ns: group.all.estimated_ns.unwrap_or_default(),
            unjudged_ns: unjudged_ns[index],
            ..Ranked::default()
        };
        describe(&mut row, ledger, index, titles, &model);
        Some(row)
    };
    Ok(merged(ledger.groups.iter().enumerate().filter_map(row).collect()))
}

/// Gives the row of one group its kind and its name.
fn describe(row: &mut Ranked, ledger: &Ledger, index: usize, titles: &Titles, model: &StageModel) {
    let group = &ledger.groups[index];
    let (key, catalog) = (&group.key, ledger.catalog(&group.key));
    let shaders = if key.kind.runs_shaders() { catalog.shaders(key.object) } else { Vec::new() };
    let mut name = |kind, name: &str| (row.kind, row.name, row.title) = (kind, name.into(), name.into());
    match key.kind {
        WorkKind::Dispatch | WorkKind::IndirectDispatch => row.blame(RankKind::Compute, &shaders[0], titles),
        WorkKind::Rays => row.blame(RankKind::Rays, &shaders[0], titles),
        WorkKind::Copy => name(RankKind::Copy, catalog.name(key.object).unwrap_or("copy")),
        WorkKind::Submit => name(RankKind::Submit, catalog.name(key.object).unwrap_or("submit")),
        WorkKind::Build => name(RankKind::Build, catalog.name(key.object).unwrap_or("build")),
        WorkKind::Pass => {
            let pass = ledger.passes.row_of_group(index).map(|row| &ledger.passes.rows[row]);
            name(RankKind::Pass, pass.map_or("pass", |pass| &pass.name));
            row.excludes_draws = group.own_ns < group.all.durations.total();
        }
        WorkKind::Draw => {
            name(RankKind::Pass, &titles.of_all(&shaders));
            let blamed = model.blame(&shaders, group.counts, row.steady_ns);
            // Draws without a fragment shader have nothing to blame for their pixels but the pipeline.
            if let Some(((side, share), shader)) =
                blamed.zip(blamed.and_then(|(side, _)| model.shader_of(&shaders, side)))
            {
                row.blame(side.into(), shader, titles);
                row.blamed_ns = (row.steady_ns.fractional() * share).whole();
            }
            (row.counts, row.stages) = (Some(group.counts), shaders);
            row.stages.sort_by_key(|shader| shader.stage == Stage::Fragment);
        }
    }
}

/// Joins the rows that blame the same thing, and puts the costliest first.
pub(super) fn merged(mut parts: Vec<Ranked>) -> Vec<Ranked> {
    parts.sort_by_key(|part| Reverse(part.steady_ns));
    let (mut rows, mut places) = (Vec::<Ranked>::new(), BTreeMap::new());
    for part in parts {
        let place =
            *places.entry((part.kind, part.hash, part.title.clone(), part.stages.is_empty())).or_insert(rows.len());
        match rows.get_mut(place) {
            Some(row) => row.merge(&part),
            None => rows.push(part),
        }
    }
    rows.sort_by_key(|row| Reverse(row.steady_ns));
    let all_ns: Nanoseconds = rows.iter().map(|row| row.steady_ns).sum();
    for row in &mut rows {
        row.share = (all_ns.0 > 0).then(|| row.steady_ns.ratio_to(all_ns));
        row.estimated =
            row.estimated_ns.0 > 0 && Estimate::of(row.estimated_ns, row.steady_ns + row.first_use_ns).estimated;
        row.may_include_compiling = row.unjudged_ns * 2 > row.steady_ns;
    }
    rows
}

fn costliest_graphics_shaders(ledger: &Ledger) -> Vec<&StageRecord> {
    let mut times = BTreeMap::<u64, (Nanoseconds, &StageRecord)>::new();
    for group in ledger.groups.iter().filter(|group| group.key.kind == WorkKind::Draw && group.key.size != [0; 3]) {
        for record in
            ledger.catalog(&group.key).program(group.key.object).into_iter().flat_map(|program| &program.stages)
        {
            times.entry(record.hash).or_insert((Nanoseconds(0), record)).0 += group.own_ns.unwrap_or_default();
        }
    }
    let mut times: Vec<_> = times.into_values().collect();
    times.sort_by_key(|&(ns, _)| Reverse(ns));
    times.into_iter().take(MOST_MODELLED).map(|(_, record)| record).collect()
}
