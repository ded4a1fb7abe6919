//! Prepares the rows of the page's tables. Each list is cut to its costliest rows, so that the page's size is bounded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use shaderprof_base::{LabelId, Nanoseconds, ObjectId, Stage};
use shaderprof_trace::{Execution, Process, WorkKind};

use crate::Summary;
use crate::labels::{self, LabelRow};
use crate::summary::{NamedRow, ShaderRow};
use crate::tally::{Estimate, Tally};

const MOST_ROWS: usize = 2000;
/// The most rows that can open under the rows of one table, all taken together.
const MOST_INNER_ROWS: usize = 6000;
const MOST_PROGRAMS: usize = 8;
/// Beyond this many tallies, executions still count in their labels' totals but are not listed under them.
const MOST_TALLIES: usize = 1 << 17;

/// Keeps the first `most` rows, as what `script/types.d.ts` calls `Rows`.
fn cut(rows: impl ExactSizeIterator<Item = Value>, most: usize) -> Value {
    json!({ "omitted": rows.len().saturating_sub(most), "rows": rows.take(most).collect::<Vec<_>>() })
}

/// The most rows that each of these lists may keep, for all of them together to stay within `MOST_INNER_ROWS`.
fn inner_limit(lengths: impl Iterator<Item = usize> + Clone) -> usize {
    let fits = |&limit: &usize| lengths.clone().map(|length| length.min(limit)).sum::<usize>() <= MOST_INNER_ROWS;
    (0..=8).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
}

pub fn programs(summary: &Summary) -> Vec<&str> {
    let names: BTreeSet<&str> = summary.processes.iter().map(|process| process.name.as_str()).collect();
    names.into_iter().take(MOST_PROGRAMS).collect()
}

pub fn shaders(summary: &Summary) -> Value {
    let limit = inner_limit(summary.shaders.iter().take(MOST_ROWS).map(|shader| shader.sizes.len()));
    let row = |shader: &ShaderRow| {
        let sizes = cut(shader.sizes.iter().map(|size| json!(size)), limit);
        json!({
            "name": shader.name,
            "hash": shader.hash,
            "stage": shader.stage,
            "probed": shader.probes.probed,
            "figures": shader.figures,
            "sizes": sizes,
        })
    };
    cut(summary.shaders.iter().map(row), MOST_ROWS)
}

pub fn named(rows: &[NamedRow]) -> Value {
    cut(rows.iter().map(|row| json!(row)), MOST_ROWS)
}

/// Names something that ran under a label. A shader also has its hash and stage.
type WorkName = (String, Option<(String, Stage)>);

/// What ran directly under each label.
#[derive(Default)]
pub struct Labels {
    tallies: FxHashMap<(usize, LabelId, WorkKind, ObjectId), Tally>,
}

impl Labels {
    pub fn add(&mut self, execution: &Execution) {
        let key = (execution.process, execution.label, execution.kind, execution.object);
        if execution.label == LabelId::NONE || (self.tallies.len() >= MOST_TALLIES && !self.tallies.contains_key(&key))
        {
            return;
        }
        self.tallies.entry(key).or_default().add(execution);
    }

    /// The rows of the table of labels. Each label comes after the one around it, and has that one's index.
    pub fn rows(&self, summary: &Summary, processes: &[Process]) -> Value {
        let kept = labels::costliest(&summary.labels, MOST_ROWS);
        let places: FxHashMap<Vec<&str>, usize> = kept.iter().map(|label| path(label)).zip(0..).collect();
        let contents = self.contents(processes, &places);
        let limit = inner_limit(contents.iter().map(BTreeMap::len));
        let row = |(label, contents): (&&LabelRow, &BTreeMap<WorkName, Tally>)| {
            let mut outer = path(label);
            let mut contents: Vec<_> = contents.iter().collect();
            contents.sort_by_key(|(_, tally)| Reverse(tally.durations.total()));
            let contents = cut(contents.into_iter().map(|(work, tally)| content(work, tally)), limit);
            let (name, parent) = (outer.pop(), places.get(&outer));
            let kinds = label.work.phrases();
            json!({
                "name": name,
                "parent": parent,
                "work": kinds.join(", "),
                // For work of several kinds, one number would not say what it counts.
                "calls": (kinds.len() == 1).then_some(label.calls),
                "gpu_ns": label.gpu_ns,
                "estimated": Estimate::is_marked(label.estimate),
                "contents": contents,
            })
        };
        json!({ "omitted": summary.labels.len() - kept.len(), "rows": kept.iter().zip(&contents).map(row).collect::<Vec<_>>() })
    }

    fn contents(&self, processes: &[Process], places: &FxHashMap<Vec<&str>, usize>) -> Vec<BTreeMap<WorkName, Tally>> {
        let mut contents: Vec<BTreeMap<WorkName, Tally>> = places.iter().map(|_| BTreeMap::new()).collect();
        for (&(process, label, kind, object), tally) in &self.tallies {
            let catalog = &processes[process].catalog;
            let Some(&place) = places.get(&catalog.label_path(label)) else { continue };
            let names: Vec<WorkName> = if kind.runs_shaders() {
                let shaders = catalog.shaders(object).into_iter();
                shaders.map(|shader| (shader.name, Some((shader.hash.to_string(), shader.stage)))).collect()
            } else {
                vec![(catalog.name(object).unwrap_or("pass").into(), None)]
            };
            for work in names {
                contents[place].entry(work).or_default().merge(tally);
            }
        }
        contents
    }
}

fn path(label: &LabelRow) -> Vec<&str> {
    label.path.iter().map(String::as_str).collect()
}

fn content((name, shader): &WorkName, tally: &Tally) -> Value {
    let figures = tally.figures(Nanoseconds(0));
    json!({
        "name": name,
        "hash": shader.as_ref().map(|(hash, _)| hash),
        "stage": shader.as_ref().map(|(_, stage)| stage),
        "calls": figures.calls,
        "gpu_ns": figures.gpu_ns,
        "median_ns": figures.median_ns,
        "p95_ns": figures.p95_ns,
        "estimated": Estimate::is_marked(figures.estimate),
    })
}
