//! Reads the shaders and passes of one trace, each with its times by size, and its totals.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashMap;
use shaderprof_base::{DriverTraits, Nanoseconds, ShaderHash, Stage};
use shaderprof_trace::{self as trace, ShaderInfo, WorkKind};

use super::scopes::Scopes;
use super::series::{self, CallTimes, Series};
use super::totals::Whole;
use crate::account::{Frames, Ledger, Overview, Titles};
use crate::tally::{Estimate, sum};

/// Whether an item is a pass or a shader of some stage. Only items of one kind are compared. JSON and tables have the
/// stage's name, or `pass`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Shader(Stage),
    #[default]
    Pass,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shader(stage) => stage.name(),
            Self::Pass => "pass",
        }
    }
}

impl serde::Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A shader or a pass, with its times.
#[derive(Debug, Default)]
pub(super) struct TimedItem {
    pub name: String,
    /// See [`Titles::of`].
    pub title: String,
    pub hash: Option<ShaderHash>,
    pub stage: Kind,
    /// Where it first ran: the index of the process, and how many executions of its kind came before.
    pub place: (usize, u64),
    pub calls: u64,
    pub gpu_ns: Option<Nanoseconds>,
    /// The part of `gpu_ns` that is a share of passes' times, if any is.
    pub estimated_ns: Option<Nanoseconds>,
    /// Its measured times for each size, as [`CallTimes::into_sorted`] gives them.
    pub times: BTreeMap<[u32; 3], Vec<Nanoseconds>>,
}

impl TimedItem {
    pub fn estimate(&self) -> Option<Estimate> {
        self.estimated_ns.map(|part| Estimate::of(part, self.gpu_ns.unwrap_or_default()))
    }
}

/// All that `diff` needs from one trace.
#[derive(Debug, Default)]
pub struct Recorded {
    /// The shaders and passes, in the order of their places.
    pub(super) items: Vec<TimedItem>,
    pub(super) whole: Whole,
    pub(super) scopes: Scopes,
    pub(super) devices: BTreeSet<String>,
    /// The traits that any of the devices has.
    pub(super) driver: DriverTraits,
    pub(super) complete: bool,
    pub(super) has_probes: bool,
}

impl Recorded {
    pub fn of_trace(path: &Path) -> Result<Self, trace::Error> {
        let (ledger, series) = series::read(path)?;
        let (titles, frames, processes) = (Titles::of_ledger(&ledger), Frames::of(&ledger), &ledger.processes);
        let items = timed_items(&ledger, &titles, &series);
        let scopes = Scopes::of(&ledger, &frames, series);
        let devices = processes.iter().flat_map(|process| process.devices.values());
        Ok(Self {
            items,
            whole: Whole::of(scopes.whole.sums, &Overview::of(&ledger, &frames, &titles), &frames.times()),
            scopes,
            driver: ledger.driver,
            devices: devices.map(|origin| origin.device.clone()).collect(),
            has_probes: trace::read_probed(path, processes)?.iter().any(|(_, probed)| probed.executions > 0),
            complete: processes.iter().all(|process| process.complete),
        })
    }
}

/// The pass or the shaders that a group's time counts for, without any figures.
fn items_of_group(ledger: &Ledger, titles: &Titles, group: usize) -> Vec<TimedItem> {
    let key = &ledger.groups[group].key;
    let of_shader = |shader: &ShaderInfo| TimedItem {
        name: titles.name(shader).into(),
        title: titles.of(shader),
        hash: Some(shader.hash),
        stage: Kind::Shader(shader.stage),
        ..TimedItem::default()
    };
    match ledger.passes.row_of_group(group).map(|row| &ledger.passes.rows[row].name) {
        Some(name) => vec![TimedItem { name: name.clone(), title: name.clone(), ..TimedItem::default() }],
        None if key.kind.runs_shaders() => ledger.catalog(key).shaders(key.object).iter().map(of_shader).collect(),
        None => Vec::new(),
    }
}

fn timed_items(ledger: &Ledger, titles: &Titles, all: &[Series]) -> Vec<TimedItem> {
    let (mut items, mut indices) = (Vec::<(TimedItem, BTreeMap<_, CallTimes>)>::new(), FxHashMap::default());
    for series in all {
        let key = &ledger.groups[series.group].key;
        // Draws are not told apart by what they drew, so that more triangles count as a slower call.
        let size = if key.kind == WorkKind::Draw { [0; 3] } else { key.size };
        for found in items_of_group(ledger, titles, series.group) {
            let index = *indices.entry((found.name.clone(), found.hash, found.stage)).or_insert(items.len());
            if index == items.len() {
                items.push((TimedItem { place: (series.process, series.place), ..found }, BTreeMap::new()));
            }
            let (item, times) = &mut items[index];
            item.calls += series.all.calls;
            item.gpu_ns = sum(item.gpu_ns, series.is_timed.then_some(series.all.ns));
            item.estimated_ns = sum(item.estimated_ns, series.estimated_ns);
            times.entry(size).or_default().merge(&series.times);
        }
    }
    let with_times = |(item, times): (TimedItem, BTreeMap<_, CallTimes>)| TimedItem {
        times: times.into_iter().map(|(size, times)| (size, times.into_sorted())).collect(),
        ..item
    };
    items.into_iter().map(with_times).collect()
}
