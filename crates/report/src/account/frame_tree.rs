//! Lists the work that was submitted in a frame, as a tree of labels, passes and commands in the order of execution.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;
use shaderprof_base::{DispatchId, Nanoseconds, ShaderHash, Stage, printable};
use shaderprof_trace::{self as trace, Catalog, Execution, Outcome, WorkKind};

use super::{Counts, HitchCause, passes};
use crate::Summary;
use crate::format::{counted, groups, marked, time, with_commas};
use crate::table::Table;
use crate::tally::sum;

/// The text has at most this many rows, unless all are asked for.
const USUAL_ROWS: usize = 300;

/// Its fields are `frame` in the JSON of `report --frame`.
#[derive(Debug, Serialize)]
pub struct FrameTree {
    pub frame: u64,
    pub ns: Nanoseconds,
    /// Why it is a hitch, if it is one.
    pub cause: Option<HitchCause>,
    /// The cause in words, with its evidence.
    #[serde(skip)]
    pub explanation: Option<String>,
    pub children: Vec<FrameNode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    #[default]
    Label,
    Pass,
    Draw,
    Dispatch,
    Rays,
    Copy,
    Build,
    Submit,
}

/// A label, a pass, or consecutive commands that do the same.
#[derive(Debug, Default, Serialize)]
pub struct FrameNode {
    pub kind: NodeKind,
    pub name: String,
    /// How many commands it stands for. A label has 0.
    pub calls: u64,
    /// Its time, first uses included.
    pub gpu_ns: Option<Nanoseconds>,
    pub estimated: bool,
    /// Its pixels, workgroups or rays along each axis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<[u32; 3]>,
    /// The id of its first dispatch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch_id: Option<DispatchId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shaders: Vec<NodeShader>,
    #[serde(flatten)]
    pub counts: Option<Counts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<FrameNode>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct NodeShader {
    pub name: String,
    pub hash: ShaderHash,
    pub stage: Stage,
}

impl FrameNode {
    fn of(summary: &Summary, catalog: &Catalog, execution: &Execution, nth_pass: usize) -> Self {
        let Execution { kind, object, size, .. } = *execution;
        let (titles, shaders) =
            (&summary.account.titles, if kind.runs_shaders() { catalog.shaders(object) } else { Vec::new() });
        let command = || catalog.name(object).unwrap_or_default().to_owned();
        let (node_kind, name) = match kind {
            WorkKind::Dispatch | WorkKind::IndirectDispatch => (NodeKind::Dispatch, titles.of_all(&shaders)),
            WorkKind::Draw => (NodeKind::Draw, titles.of_all(&shaders)),
            WorkKind::Rays => (NodeKind::Rays, titles.of_all(&shaders)),
            WorkKind::Pass => (NodeKind::Pass, summary.pass_name(execution.process, nth_pass).unwrap_or("pass").into()),
            WorkKind::Copy => (NodeKind::Copy, command()),
            WorkKind::Submit => (NodeKind::Submit, command()),
            WorkKind::Build => (NodeKind::Build, command()),
        };
        let shader = |shader| NodeShader { name: titles.name(shader).into(), hash: shader.hash, stage: shader.stage };
        Self {
            kind: node_kind,
            name,
            calls: execution.count.into(),
            gpu_ns: execution.outcome.nanoseconds(),
            estimated: matches!(execution.outcome, Outcome::Estimate(_)),
            size: Some(size).filter(|&size| size != [0; 3] && kind != WorkKind::IndirectDispatch),
            dispatch_id: kind.is_dispatch().then_some(execution.dispatch_id),
            attachments: catalog.attachments(execution.target).iter().map(passes::describe).collect(),
            shaders: shaders.iter().map(shader).collect(),
            counts: (kind == WorkKind::Draw).then(|| Counts::of(execution)),
            children: Vec::new(),
        }
    }

    fn add_time(&mut self, other: &Self) {
        (self.gpu_ns, self.estimated) = (sum(self.gpu_ns, other.gpu_ns), self.estimated || other.estimated);
    }

    /// Adds `work` at the end of `nodes`, inside these labels. A draw goes in the latest pass, whose labels are
    /// `pass_labels`.
    fn insert(mut nodes: &mut Vec<Self>, labels: &[&str], pass_labels: &[&str], work: Self) {
        let mut labels = labels;
        if work.kind == NodeKind::Draw {
            while nodes.last().is_some_and(|last| last.kind == NodeKind::Label) {
                let last = nodes.len() - 1;
                nodes = &mut nodes[last].children;
            }
            if let Some(last) = nodes.len().checked_sub(1).filter(|&last| nodes[last].kind == NodeKind::Pass) {
                nodes = &mut nodes[last].children;
                labels = &labels[labels.iter().zip(pass_labels).take_while(|(own, outer)| own == outer).count()..];
            }
        }
        for &label in labels {
            if !nodes.last().is_some_and(|last| last.kind == NodeKind::Label && last.name == label) {
                nodes.push(Self { name: label.into(), ..Self::default() });
            }
            let last = nodes.len() - 1;
            nodes[last].add_time(&work);
            nodes = &mut nodes[last].children;
        }
        match nodes.last_mut().filter(|last| last.does_the_same_as(&work)) {
            Some(last) => {
                last.add_time(&work);
                last.calls += work.calls;
                if let Some((counts, more)) = last.counts.as_mut().zip(work.counts) {
                    counts.merge(more);
                }
            }
            None => nodes.push(work),
        }
    }

    /// Draws with one pipeline stay apart if their numbers of primitives differ, since that often explains their times.
    fn does_the_same_as(&self, other: &Self) -> bool {
        let primitives = |node: &Self| node.counts.and_then(|counts| counts.primitives?.checked_div(counts.draws));
        let is_alike =
            (self.kind, &self.name, self.size, &self.shaders) == (other.kind, &other.name, other.size, &other.shaders);
        is_alike && self.kind != NodeKind::Pass && primitives(self) == primitives(other)
    }

    /// What the table says of it beside its name.
    pub fn detail(&self) -> String {
        let count = |count: Option<u64>, what| count.map(|count| format!("{} {what}", with_commas(count)));
        let mut details = Vec::new();
        match self.kind {
            NodeKind::Label => {}
            NodeKind::Pass => {
                let size = self.size.map(|[width, height, _]| format!("{width}x{height}")).unwrap_or_default();
                let to = if self.attachments.is_empty() { "" } else { " to " };
                details.push(format!("{size}{to}{}", self.attachments.join(" + ")));
            }
            NodeKind::Draw => details.push(counted(self.calls, "draw", "draws")),
            NodeKind::Dispatch => {
                details.push(format!("{} of {}", counted(self.calls, "dispatch", "dispatches"), groups(self.size)))
            }
            NodeKind::Rays => {
                details.push(format!("{} of {}", counted(self.calls, "ray launch", "ray launches"), groups(self.size)))
            }
            NodeKind::Copy | NodeKind::Build | NodeKind::Submit => details.push(counted(self.calls, "call", "calls")),
        }
        details.extend(self.dispatch_id.map(|id| format!("{}id {id}", if self.calls > 1 { "from " } else { "" })));
        details.extend(self.counts.and_then(|counts| count(counts.primitives, "primitives")));
        details.extend(self.counts.and_then(|counts| count(counts.fragments, "fragments")));
        details.join(", ")
    }

    fn add_rows(&self, depth: usize, rows: &mut Vec<[String; 3]>) {
        let name = format!("{}{}", "  ".repeat(depth), self.name);
        rows.push([name, self.detail(), marked(time(self.gpu_ns), self.estimated)]);
        for child in &self.children {
            child.add_rows(depth + 1, rows);
        }
    }
}

impl FrameTree {
    /// The trees of those of the frames `numbers` that the trace at `path` has, in order. `summary` is that trace's.
    /// A frame with more than `most_executions` is left out.
    pub fn read(
        path: &Path,
        summary: &Summary,
        numbers: &[u64],
        most_executions: usize,
    ) -> Result<Vec<Self>, trace::Error> {
        let (frames, hitches) = (&summary.account.frames, &summary.account.frame_times.hitches);
        let mut trees = BTreeMap::new();
        for frame in frames.all.iter().filter(|frame| numbers.contains(&frame.number)) {
            let hitch = hitches.iter().find(|hitch| hitch.frame == frame.number);
            let (cause, explanation) = hitch.map(|hitch| (hitch.cause, hitch.explanation())).unzip();
            trees.insert(
                frame.number,
                Self { frame: frame.number, ns: frame.ns(), cause, explanation, children: Vec::new() },
            );
        }
        // Names are known only at the end of the trace, so the frames' executions are kept until then.
        let (mut executions, mut sizes, mut passes) = (Vec::new(), BTreeMap::<u64, usize>::new(), 0);
        let processes = trace::read(path, |execution| {
            if execution.process == frames.process {
                let frame = execution.submit.map(|submit| submit.frame).filter(|frame| trees.contains_key(frame));
                if let Some(frame) = frame {
                    executions.push((frame, *execution, passes));
                    if *sizes.entry(frame).and_modify(|size| *size += 1).or_insert(1) > most_executions {
                        trees.remove(&frame);
                    }
                }
                passes += usize::from(execution.kind == WorkKind::Pass);
            }
        })?;
        let mut pass_labels = Vec::new();
        for (frame, execution, nth_pass) in executions {
            let catalog = &processes[execution.process].catalog;
            let labels = catalog.label_path(execution.label);
            if execution.kind == WorkKind::Pass {
                pass_labels.clone_from(&labels);
            }
            if let Some(tree) = trees.get_mut(&frame) {
                FrameNode::insert(
                    &mut tree.children,
                    &labels,
                    &pass_labels,
                    FrameNode::of(summary, catalog, &execution, nth_pass),
                );
            }
        }
        Ok(trees.into_values().collect())
    }

    /// With `full`, no row is left out.
    pub fn text(&self, full: bool) -> impl fmt::Display {
        let gpu_ns = self.children.iter().map(|child| child.gpu_ns).fold(None, sum);
        let mut text = format!(
            "Frame {} took {}, and submitted {} of GPU work.\n",
            self.frame,
            time(self.ns),
            time(gpu_ns.unwrap_or_default())
        );
        if let Some(explanation) = &self.explanation {
            text += &format!("It is a hitch: {}.\n", printable(explanation));
        }
        let (mut rows, mut table) = (Vec::new(), Table::new(&["work", "details"], &["time"]));
        for child in &self.children {
            child.add_rows(0, &mut rows);
        }
        let limit = if full { usize::MAX } else { USUAL_ROWS };
        table.omit(rows.len().saturating_sub(limit), &format!("report --frame {}", self.frame));
        for row in rows.into_iter().take(limit) {
            table.row(row);
        }
        if table.is_empty() { text } else { format!("{text}\n{table}") }
    }
}
