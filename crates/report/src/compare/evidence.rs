//! What `compare` finds inside the two shaders: the code that its inputs never reached, and the findings that changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shaderprof_analysis::RegionKind;

use super::text::Lines;
use crate::Region;
use crate::why::Finding;

/// The text names this many loops and branches of each shader.
const NAMED: usize = 5;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The loops and branches that never ran, without those inside them. It is `None` unless both shaders were counted.
    pub not_run: Option<Vec<NotRun>>,
    /// It is `None` without `--why`.
    pub findings: Option<FindingChanges>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotRun {
    pub shader: Side,
    pub kind: RegionKind,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Words such as `blur.comp:13`, or else a line of the listing that `replay --lines` shows.
    pub place: Option<String>,
}

/// The loops and branches of one module, by their positions in its code, over any number of runs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Coverage(BTreeMap<(usize, bool), Covered>);

#[derive(Debug, Serialize, Deserialize)]
struct Covered {
    has_run: bool,
    /// The code around it has run.
    was_reached: bool,
    region: NotRun,
}

impl Coverage {
    pub fn of(root: &Region, shader: Side) -> Self {
        let (mut coverage, mut pending) = (Self::default(), vec![(root, true)]);
        while let Some((region, was_reached)) = pending.pop() {
            let has_run = region.iterations.unwrap_or(region.count) > 0;
            pending.extend(region.children.iter().map(|child| (child, has_run)));
            if region.kind != RegionKind::Function {
                let Region { kind, line, position, .. } = *region;
                let region = NotRun { shader, kind, file: region.file.clone(), line, place: region.place.clone() };
                coverage.add((position, kind == RegionKind::Loop), Covered { has_run, was_reached, region });
            }
        }
        coverage
    }

    fn add(&mut self, key: (usize, bool), covered: Covered) {
        let (has_run, was_reached) = (covered.has_run, covered.was_reached);
        let known = self.0.entry(key).or_insert(covered);
        (known.has_run, known.was_reached) = (known.has_run || has_run, known.was_reached || was_reached);
    }

    pub fn merge(&mut self, other: Self) {
        for (key, covered) in other.0 {
            self.add(key, covered);
        }
    }

    /// The outermost that have not run.
    pub fn not_run(&self) -> impl Iterator<Item = NotRun> {
        self.0.values().filter(|covered| covered.was_reached && !covered.has_run).map(|covered| covered.region.clone())
    }
}

/// The findings of `--why`, by what the edit did to them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FindingChanges {
    pub gone: Vec<Finding>,
    /// These are as the new shader has them.
    pub remaining: Vec<Finding>,
    pub new: Vec<Finding>,
}

impl FindingChanges {
    /// An edit moves lines, so findings of one kind are paired by their code, and then in their order.
    pub fn between(mut old: Vec<Finding>, mut new: Vec<Finding>) -> Self {
        let mut remaining = Vec::new();
        for by_code in [true, false] {
            let mut take_partner = |finding: &mut Finding| {
                let is_partner =
                    |old: &Finding| old.kind == finding.kind && (!by_code || old.place.code == finding.place.code);
                old.iter().position(is_partner).map(|index| old.remove(index)).is_some()
            };
            remaining.extend(new.extract_if(.., &mut take_partner));
        }
        Self { gone: old, remaining, new }
    }
}

impl Evidence {
    /// Each line starts with a title. `inputs` names what the shaders ran on, such as "no shape".
    pub(super) fn lines(&self, inputs: &str) -> Lines {
        let mut lines = Vec::new();
        for (side, name) in [(Side::Old, "old"), (Side::New, "new")] {
            let mut regions = Vec::from_iter(self.not_run.iter().flatten().filter(|region| region.shader == side));
            regions.sort_by_key(|region| region.kind != RegionKind::Loop);
            let describe = |region: &&NotRun| {
                let kind = if region.kind == RegionKind::Loop { "loop" } else { "branch" };
                region.place.as_ref().map_or(format!("a {kind}"), |place| format!("the {kind} at {place}"))
            };
            let mut named = Vec::from_iter(regions.iter().take(NAMED).map(describe));
            named.extend((regions.len() > NAMED).then(|| format!("and {} more", regions.len() - NAMED)));
            if !named.is_empty() {
                lines.push(("NOT RUN", format!("in the {name} shader, {inputs} ran {}", named.join(", "))));
            }
        }
        if let Some(FindingChanges { gone, remaining, new }) = &self.findings {
            for (title, findings) in [("gone", gone), ("remains", remaining), ("appeared", new)] {
                lines.extend(findings.iter().map(|finding| (title, finding.in_words())));
            }
            if gone.is_empty() {
                lines.push(("gone", "no finding went away".into()));
            }
        }
        lines
    }

    pub(super) fn note(&self) -> Option<String> {
        let note = "Code that never ran was neither timed nor checked. If the edit touches it, compare on inputs that reach it.";
        self.not_run.as_ref().is_some_and(|regions| !regions.is_empty()).then(|| note.into())
    }
}
