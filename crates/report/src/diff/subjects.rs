//! The shaders and passes of one trace, each with its times by size.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{DriverTraits, Nanoseconds, Stage};
use shaderprof_trace::{self as trace, Outcome, WorkKind};

use crate::tally::{Estimate, sum};

/// Only items of one kind are compared. In JSON and tables it is a stage's name, or `pass`.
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

/// A shader or a pass.
#[derive(Debug, Default)]
pub(super) struct Subject {
    pub name: String,
    pub hash: Option<String>,
    pub stage: Kind,
    /// Of its first execution: the process, and how many executions of its kind came before.
    pub place: (usize, u64),
    pub calls: u64,
    pub gpu_ns: Option<Nanoseconds>,
    /// The part of `gpu_ns` that is a share of passes' times, if any is.
    pub estimated_ns: Option<Nanoseconds>,
    /// Measured times, sorted. The first execution of each pipeline is left out, because it may include compiling.
    pub times: BTreeMap<[u32; 3], Vec<Nanoseconds>>,
}

impl Subject {
    pub fn estimate(&self) -> Option<Estimate> {
        self.estimated_ns.map(|part| Estimate::of(part, self.gpu_ns.unwrap_or_default()))
    }
}

#[derive(Debug, Default)]
pub struct Recorded {
    /// In order of their places.
    pub(super) subjects: Vec<Subject>,
    pub(super) devices: BTreeSet<String>,
    /// The traits that any of the devices has.
    pub(super) driver: DriverTraits,
    pub(super) complete: bool,
    pub(super) has_probes: bool,
}

#[derive(Default)]
struct Group {
    first: u64,
    calls: u64,
    gpu_ns: Option<Nanoseconds>,
    estimated_ns: Option<Nanoseconds>,
    times: Vec<Nanoseconds>,
}

impl Recorded {
    pub fn of_trace(path: &Path) -> Result<Self, trace::Error> {
        let (mut groups, mut warm) = (FxHashMap::<_, Group>::default(), FxHashSet::default());
        let mut counts = FxHashMap::<_, u64>::default();
        let processes = trace::read(path, |execution| {
            let (process, subject, kind) = (execution.process, execution.object, execution.kind);
            if kind != WorkKind::Pass && !kind.runs_shaders() {
                return;
            }
            let label = if kind == WorkKind::Pass { execution.label } else { 0 };
            let size = if kind == WorkKind::Draw { [0; 3] } else { execution.size };
            let before = counts.entry((process, kind)).or_default();
            let group = groups
                .entry((process, subject, kind, label, size))
                .or_insert(Group { first: *before, ..Group::default() });
            *before += 1;
            group.calls += u64::from(execution.count);
            let Some(time) = execution.outcome.nanoseconds() else { return };
            group.gpu_ns = sum(group.gpu_ns, Some(time));
            let is_first = warm.insert((process, subject, kind));
            if matches!(execution.outcome, Outcome::Estimate(_)) {
                group.estimated_ns = sum(group.estimated_ns, Some(time));
            } else if !is_first {
                group.times.push(time);
            }
        })?;

        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(key, group)| (key.0, group.first, *key));
        let (mut subjects, mut indices) = (Vec::<Subject>::new(), FxHashMap::default());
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
                let index = *indices.entry(identity).or_insert(subjects.len());
                if index == subjects.len() {
                    subjects.push(Subject { name, hash, stage, place: (process, group.first), ..Subject::default() });
                }
                let subject = &mut subjects[index];
                subject.calls += group.calls;
                subject.gpu_ns = sum(subject.gpu_ns, group.gpu_ns);
                subject.estimated_ns = sum(subject.estimated_ns, group.estimated_ns);
                subject.times.entry(size).or_default().extend(&group.times);
            }
        }
        subjects.iter_mut().flat_map(|subject| subject.times.values_mut()).for_each(|times| times.sort_unstable());
        let devices = processes.iter().flat_map(|process| process.devices.values());
        Ok(Self {
            subjects,
            driver: DriverTraits::of_any(devices.clone().map(|origin| origin.driver())),
            devices: devices.map(|origin| origin.device.clone()).collect(),
            has_probes: trace::read_probed(path, &processes)?.iter().any(|(_, probed)| probed.executions > 0),
            complete: processes.iter().all(|process| process.complete),
        })
    }
}
