//! Reads the shaders and passes of one trace, each with its times by size.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{DriverTraits, LabelId, Nanoseconds, Stage};
use shaderprof_trace::{self as trace, Outcome, WorkKind};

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
    pub hash: Option<String>,
    pub stage: Kind,
    /// Where it first ran: the index of the process, and how many executions of its kind came before.
    pub place: (usize, u64),
    pub calls: u64,
    pub gpu_ns: Option<Nanoseconds>,
    /// The part of `gpu_ns` that is a share of passes' times, if any is.
    pub estimated_ns: Option<Nanoseconds>,
    /// Its measured times for each size, sorted. The first execution of each pipeline is left out, because it may
    /// include compiling.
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
    pub(super) devices: BTreeSet<String>,
    /// The traits that any of the devices has.
    pub(super) driver: DriverTraits,
    pub(super) complete: bool,
    pub(super) has_probes: bool,
}

/// The executions of one program or pass at one size.
#[derive(Default)]
struct Group {
    /// How many executions of its kind came before its first.
    first: u64,
    calls: u64,
    gpu_ns: Option<Nanoseconds>,
    estimated_ns: Option<Nanoseconds>,
    times: Vec<Nanoseconds>,
}

impl Recorded {
    pub fn of_trace(path: &Path) -> Result<Self, trace::Error> {
        let (mut groups, mut has_run) = (FxHashMap::<_, Group>::default(), FxHashSet::default());
        let mut counts = FxHashMap::<_, u64>::default();
        let processes = trace::read(path, |execution| {
            let (process, object, kind) = (execution.process, execution.object, execution.kind);
            if kind != WorkKind::Pass && !kind.runs_shaders() {
                return;
            }
            let label = if kind == WorkKind::Pass { execution.label } else { LabelId::NONE };
            let size = if kind == WorkKind::Draw { [0; 3] } else { execution.size };
            let before = counts.entry((process, kind)).or_default();
            let group = groups
                .entry((process, object, kind, label, size))
                .or_insert(Group { first: *before, ..Group::default() });
            *before += 1;
            group.calls += u64::from(execution.count);
            let Some(time) = execution.outcome.nanoseconds() else { return };
            group.gpu_ns = sum(group.gpu_ns, Some(time));
            let is_first = has_run.insert((process, object, kind));
            if matches!(execution.outcome, Outcome::Estimate(_)) {
                group.estimated_ns = sum(group.estimated_ns, Some(time));
            } else if !is_first {
                group.times.push(time);
            }
        })?;

        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(key, group)| (key.0, group.first, *key));
        let (mut items, mut indices) = (Vec::<TimedItem>::new(), FxHashMap::default());
        for ((process, id, kind, label, size), group) in groups {
            let catalog = &processes[process].catalog;
            let named = match kind {
                WorkKind::Pass => vec![(catalog.pass_name(id, label, size), None, Kind::Pass)],
                _ => catalog
                    .shaders(id)
                    .into_iter()
                    .map(|shader| (shader.name, Some(shader.hash.to_string()), Kind::Shader(shader.stage)))
                    .collect(),
            };
            for (name, hash, stage) in named {
                let identity = (hash.clone().unwrap_or_else(|| name.clone()), stage);
                let index = *indices.entry(identity).or_insert(items.len());
                if index == items.len() {
                    items.push(TimedItem { name, hash, stage, place: (process, group.first), ..TimedItem::default() });
                }
                let item = &mut items[index];
                item.calls += group.calls;
                item.gpu_ns = sum(item.gpu_ns, group.gpu_ns);
                item.estimated_ns = sum(item.estimated_ns, group.estimated_ns);
                item.times.entry(size).or_default().extend(&group.times);
            }
        }
        for times in items.iter_mut().flat_map(|item| item.times.values_mut()) {
            times.sort_unstable();
        }
        let devices = processes.iter().flat_map(|process| process.devices.values());
        Ok(Self {
            items,
            driver: DriverTraits::of_any(devices.clone().map(|origin| origin.driver())),
            devices: devices.map(|origin| origin.device.clone()).collect(),
            has_probes: trace::read_probed(path, &processes)?.iter().any(|(_, probed)| probed.executions > 0),
            complete: processes.iter().all(|process| process.complete),
        })
    }
}
