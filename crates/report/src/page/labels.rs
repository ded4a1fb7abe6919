//! Prepares the page's table of labels, in which each label opens into the work directly under it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use shaderprof_base::{LabelId, Nanoseconds, ObjectId, ShaderHash, Stage};
use shaderprof_trace::{Execution, Process, WorkKind};

use super::tables::{self, MOST_ROWS, cut, inner_limit};
use crate::Summary;
use crate::labels::{self, LabelRow};
use crate::tally::{Estimate, Tally};

/// Beyond this many tallies, executions still count in their labels' totals but are not listed under them.
const MOST_TALLIES: usize = 1 << 17;

/// Executions that are added up together. They can be named only at the end of the trace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Group<'a> {
    process: usize,
    label: LabelId,
    kind: WorkKind,
    object: ObjectId,
    pass_name: Option<&'a str>,
}

/// Names something that ran under a label. A shader also has its hash and stage.
type WorkName = (String, Option<(ShaderHash, Stage)>);

/// Tells an execution from the others. An older trace has no starts, and the earliest that matches is then the one.
type ExecutionKey = (usize, WorkKind, ObjectId, Option<Nanoseconds>);

fn key_of(execution: &Execution) -> ExecutionKey {
    (execution.process, execution.kind, execution.object, execution.start)
}

/// A pass's group, and its time without the first uses that have been found in it so far.
type LatestPass<'a> = (Group<'a>, Nanoseconds);

/// What ran directly under each label.
pub struct Labels<'a> {
    summary: &'a Summary,
    tallies: FxHashMap<Group<'a>, Tally>,
    /// What each of the first uses that are still to come took beyond the usual.
    excesses: FxHashMap<ExecutionKey, Nanoseconds>,
    /// How many passes each process has begun, and the latest.
    passes: FxHashMap<usize, (usize, Option<LatestPass<'a>>)>,
}

impl<'a> Labels<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let excesses = summary.slow_first_uses.iter().map(|(execution, ns)| (key_of(execution), *ns)).collect();
        Self { summary, tallies: FxHashMap::default(), excesses, passes: FxHashMap::default() }
    }

    pub fn add(&mut self, execution: &Execution) {
        let Execution { process, label, kind, object, .. } = *execution;
        let mut group = Group { process, label, kind, object, pass_name: None };
        let duration = execution.outcome.nanoseconds().unwrap_or_default();
        let (passes, latest_pass) = self.passes.entry(process).or_default();
        if kind == WorkKind::Pass {
            group.pass_name = self.summary.pass_name(process, *passes);
            (*passes, *latest_pass) = (*passes + 1, Some((group, duration)));
        }
        if label != LabelId::NONE && (self.tallies.len() < MOST_TALLIES || self.tallies.contains_key(&group)) {
            self.tallies.entry(group).or_default().add(execution);
        }
        let Some(excess_ns) = self.excesses.remove(&key_of(execution)) else { return };
        let mut mark = |group, ns| {
            self.tallies.entry(group).and_modify(|tally| tally.mark_first_use(ns, excess_ns));
        };
        if kind != WorkKind::Pass {
            mark(group, duration);
        }
        // A draw's time is part of its pass's.
        if let Some((pass, pass_ns)) = latest_pass.as_mut().filter(|_| matches!(kind, WorkKind::Draw | WorkKind::Pass))
        {
            mark(*pass, *pass_ns);
            *pass_ns = *pass_ns - excess_ns;
        }
    }

    /// The rows of the table of labels. Each label comes after the one around it, and has that one's index.
    pub fn rows(&self, processes: &[Process]) -> Value {
        let Summary { labels, account, .. } = self.summary;
        let kept = labels::costliest(labels, MOST_ROWS);
        let places: FxHashMap<Vec<&str>, usize> = kept.iter().map(|label| path(label)).zip(0..).collect();
        let contents = self.contents(processes, &places);
        let limit = inner_limit(contents.iter().map(BTreeMap::len));
        let row = |(label, contents): (&&LabelRow, &BTreeMap<WorkName, Tally>)| {
            let mut outer = path(label);
            let (name, parent) = (outer.pop(), places.get(&outer));
            let kinds = label.work.phrases();
            json!({
                "name": name,
                "parent": parent,
                "work": kinds.join(", "),
                "figures": {
                    // For work of several kinds, one number would not say what it counts.
                    "calls": (kinds.len() == 1).then_some(label.calls),
                    "steady_ns": label.steady_ns(),
                    "share": account.share_of_label(label),
                    "first_use_ns": label.first_use_ns,
                    "estimated": Estimate::is_marked(label.estimate),
                },
                "contents": self.content_rows(contents, limit),
            })
        };
        json!({ "omitted": labels.len() - kept.len(), "rows": kept.iter().zip(&contents).map(row).collect::<Vec<_>>() })
    }

    fn contents(&self, processes: &[Process], places: &FxHashMap<Vec<&str>, usize>) -> Vec<BTreeMap<WorkName, Tally>> {
        let mut contents: Vec<BTreeMap<WorkName, Tally>> = places.iter().map(|_| BTreeMap::new()).collect();
        for (group, tally) in &self.tallies {
            let catalog = &processes[group.process].catalog;
            let Some(&place) = places.get(&catalog.label_path(group.label)) else { continue };
            let names: Vec<WorkName> = if group.kind.runs_shaders() {
                let (titles, shaders) = (&self.summary.account.titles, catalog.shaders(group.object));
                shaders.iter().map(|shader| (titles.of(shader), Some((shader.hash, shader.stage)))).collect()
            } else {
                vec![(group.pass_name.or(catalog.name(group.object)).unwrap_or("pass").into(), None)]
            };
            for work in names {
                contents[place].entry(work).or_default().merge(tally);
            }
        }
        contents
    }

    fn content_rows(&self, contents: &BTreeMap<WorkName, Tally>, limit: usize) -> Value {
        let mut rows = Vec::from_iter(contents.iter().map(|(work, tally)| (work, tally.figures(Nanoseconds(0)))));
        rows.sort_by_key(|(_, figures)| figures.steady_order());
        let rows = rows.iter().map(|((name, shader), figures)| {
            let (hash, stage) = shader.unzip();
            json!({ "name": name, "hash": hash, "stage": stage, "figures": tables::figures(self.summary, figures) })
        });
        cut(rows, limit)
    }
}

fn path(label: &LabelRow) -> Vec<&str> {
    label.path.iter().map(String::as_str).collect()
}
