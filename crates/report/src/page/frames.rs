//! Prepares the frame graph, and the contents of the frames that a reader is most likely to open.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};
use shaderprof_base::Nanoseconds;
use shaderprof_trace as trace;

use super::packing::planes;
use crate::Summary;
use crate::account::{Frame, FrameNode, FrameTree, Hitch, HitchCause};

/// Of more frames than this, the graph keeps the longest of each few in a row, and those that the page names.
const MOST_FRAMES: usize = 30_000;
const MOST_HITCHES: usize = 1000;
/// This many of the worst hitches have their contents in the page.
const HITCHES_WITH_TREES: usize = 30;
/// If the trace has no more frames and executions than these, every frame has its contents, as far as they fit.
const FEW_FRAMES: usize = 600;
const FEW_EXECUTIONS: u64 = 100_000;
/// A frame with more executions than this is left to `report --frame`, which keeps the page's memory bounded.
const MOST_TREE_EXECUTIONS: usize = 20_000;
const MOST_TREE_ROWS: usize = 300;
/// The most bytes for the contents of all frames together.
const TREE_BYTES: usize = 1_000_000;

/// Gives what `script/types.d.ts` calls `Frames`, or null if there are too few for a graph. Times count from `origin`.
pub fn to_json(path: &Path, summary: &Summary, origin: Nanoseconds) -> Result<Value, trace::Error> {
    let (all, times) = (&summary.account.frames.all, &summary.account.frame_times);
    let Some(median_ns) = times.median_ns.filter(|_| all.len() > 1) else { return Ok(Value::Null) };
    let typical = all.iter().min_by_key(|frame| frame.ns().0.abs_diff(median_ns.0)).map(|frame| frame.number);
    let hitches = &times.hitches[..times.hitches.len().min(MOST_HITCHES)];
    let after_gaps = summary.account.overview.longest_gaps.iter().map(|gap| gap.frame);
    let numbers = || typical.into_iter().chain(after_gaps.clone());

    let kept = kept_frames(all, &numbers().chain(hitches.iter().map(|hitch| hitch.frame)).collect());
    let column = |value: &dyn Fn(&Frame) -> u64| planes(&Vec::from_iter(kept.iter().map(|frame| value(frame))));
    let parts = HitchCause::ALL.map(|cause| Ok((cause.name(), column(&|frame| frame.parts_ns[cause as usize].0)?)));

    let worst = hitches.iter().take(HITCHES_WITH_TREES).map(|hitch| hitch.frame);
    let mut with_trees: Vec<u64> = typical.into_iter().chain(worst).chain(after_gaps.clone()).collect();
    if all.len() <= FEW_FRAMES && summary.dispatches + summary.draws <= FEW_EXECUTIONS {
        with_trees.extend(all.iter().map(|frame| frame.number));
    }
    let hitch =
        |hitch: &Hitch| json!({ "frame": hitch.frame, "cause": hitch.cause, "explanation": hitch.explanation() });
    Ok(json!({
        "count": times.count,
        "presented": times.presented,
        "median_ns": median_ns,
        "typical": typical,
        "hitches": { "rows": Vec::from_iter(hitches.iter().map(hitch)), "omitted": times.hitches.len() - hitches.len() },
        "length": kept.len(),
        "numbers": column(&|frame| frame.number)?,
        "starts": column(&|frame| (frame.start - origin).0)?,
        "durations": column(&|frame| frame.ns().0)?,
        "parts": parts.into_iter().collect::<std::io::Result<BTreeMap<_, _>>>()?,
        "trees": trees(path, summary, &with_trees)?,
    }))
}

fn kept_frames<'a>(all: &'a [Frame], named: &BTreeSet<u64>) -> Vec<&'a Frame> {
    let of_run = |run: &'a [Frame]| {
        let longest = run.iter().max_by_key(|frame| frame.ns()).map(|frame| frame.number);
        run.iter().filter(move |frame| Some(frame.number) == longest || named.contains(&frame.number))
    };
    all.chunks(all.len().div_ceil(MOST_FRAMES)).flat_map(of_run).collect()
}

/// The contents of those frames that fit, by number. Frames that come earlier in `numbers` get their room first.
fn trees(path: &Path, summary: &Summary, numbers: &[u64]) -> Result<BTreeMap<u64, Value>, trace::Error> {
    let read = FrameTree::read(path, summary, numbers, MOST_TREE_EXECUTIONS)?;
    let mut unplaced: BTreeMap<u64, FrameTree> = read.into_iter().map(|tree| (tree.frame, tree)).collect();
    let (mut trees, mut room) = (BTreeMap::new(), TREE_BYTES);
    for tree in numbers.iter().filter_map(|number| unplaced.remove(number)) {
        let mut nodes = Vec::new();
        flatten(&tree.children, 0, &mut nodes);
        let row = |&(depth, node): &(usize, &FrameNode)| {
            json!([depth, node.name, node.detail(), node.gpu_ns, node.estimated])
        };
        let rows = super::tables::cut(nodes.iter().map(row), MOST_TREE_ROWS);
        if let Some(left) = room.checked_sub(rows.to_string().len()) {
            room = left;
            trees.insert(tree.frame, rows);
        }
    }
    Ok(trees)
}

fn flatten<'a>(nodes: &'a [FrameNode], depth: usize, rows: &mut Vec<(usize, &'a FrameNode)>) {
    for node in nodes {
        rows.push((depth, node));
        flatten(&node.children, depth + 1, rows);
    }
}
