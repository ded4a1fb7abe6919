//! The findings on code that runs with few of its lanes.

use std::collections::BTreeMap;

use shaderprof_spirv::NodeKind;

use super::{Finding, FindingKind, rank, same_at};
use crate::Place;
use crate::format::about;
use crate::why::Observed;
use crate::why::model::Model;

/// Code diverges if it keeps at most this part of the lanes before it, and if that costs `LEAST_SHARE`.
const MOST_LANES_KEPT: f64 = 0.75;
const LEAST_SHARE: f64 = 0.1;
/// Shorter stretches are how every kernel checks its bounds and lets one lane write a result.
const LEAST_OPERATIONS: f64 = 24.0;
/// With fewer lanes than this, code is serial on purpose.
const SERIAL_LANES: f64 = 1.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Loop,
    Branch,
    /// A `return`, a `break` or a `continue`, after which the rest of a region has fewer lanes.
    Exit,
}

/// What the lanes lose at one place. The calls of one function, and the arms of one selection, are one place to mend.
struct Loss {
    /// The lanes that go on, and those before. They are of the first call or arm.
    lanes: [f64; 2],
    cycles: f64,
    /// The operations of one run, summed over the arms.
    operations: f64,
    /// Whether it matters however short it is, because it is repeated.
    is_repeated: bool,
}

fn losses(observed: &Observed, model: &Model) -> BTreeMap<(usize, Cause), Loss> {
    let (structure, mut losses) = (observed.structure, BTreeMap::new());
    let mut add = |key, lanes @ [kept, before]: [f64; 2], cycles: f64, operations: f64, is_repeated: bool| {
        if kept <= MOST_LANES_KEPT * before {
            let loss = losses.entry(key).or_insert(Loss { lanes, cycles: 0.0, operations: 0.0, is_repeated });
            loss.cycles += cycles * (1.0 - kept / before);
            loss.operations += operations;
        }
    };
    for (index, (node, own)) in structure.nodes.iter().zip(&model.nodes).enumerate() {
        let (runs, entries) =
            (observed.counted.regions[index].runs() as f64, observed.counted.regions[index].entries.lanes as f64);
        if runs > 0.0 && !node.artificial {
            let (cause, is_repeated) = match node.kind {
                // A loop that each lane runs at most once only checks bounds, as one that strides over a short array
                // does.
                NodeKind::Loop => (Cause::Loop, runs / own.lanes > 2.0 * entries / own.lanes_around),
                _ => (Cause::Branch, own.has_gaps && structure.repeats(index) && !observed.is_elected(node.main_block)),
            };
            add(
                (structure.chosen_at(index), cause),
                [own.lanes, own.lanes_around],
                own.cycles,
                own.operations / runs,
                is_repeated,
            );
        }
        for (at, pair) in
            own.blocks.windows(2).enumerate().filter(|(_, pair)| pair[1].lanes <= MOST_LANES_KEPT * pair[0].lanes)
        {
            let (earlier, later): (Vec<_>, Vec<_>) =
                own.children.iter().partition(|&&(chooser, _)| chooser < pair[1].block);
            let Some(&(_, exit)) = earlier.into_iter().max() else { continue };
            let blocks = own.blocks[at + 1..]
                .iter()
                .filter(|block| block.runs < runs)
                .map(|block| (block.cycles, block.operations));
            let inner = later.into_iter().map(|&(_, child)| (model.nodes[child].cycles, model.nodes[child].operations));
            let (cycles, operations) =
                blocks.chain(inner).fold((0.0, 0.0), |sums, next| (sums.0 + next.0, sums.1 + next.1));
            add(
                (structure.chosen_at(exit), Cause::Exit),
                [pair[1].lanes, pair[0].lanes],
                cycles,
                operations / pair[1].runs,
                false,
            );
        }
    }
    losses
}

fn in_words(cause: Cause, place: &Place, lanes: [f64; 2]) -> String {
    let (place, [kept, before]) = (place.in_words(), lanes.map(about));
    let subject = match cause {
        Cause::Loop => "The loop at",
        Cause::Branch => "The branch at",
        Cause::Exit => "The code after the early exit at",
    };
    let advice = match cause {
        Cause::Loop => {
            "Each lane waits for the one with the most iterations. Give neighbouring lanes equal work, by sorting \
             it, or let a subgroup share each long item."
        }
        _ if lanes[0] < SERIAL_LANES => {
            "The others wait for it. Share its work among them, as a reduction over the subgroup does."
        }
        _ => "The others wait while it runs. Number or sort the work so that neighbouring lanes go the same way.",
    };
    format!("{subject} {place} runs with {kept} of {before} lanes. {advice}")
}

pub(super) fn find(observed: &Observed, model: &Model) -> Vec<Finding> {
    let finding = |((position, cause), loss): ((usize, Cause), Loss)| {
        let place = observed.place(position);
        let text = in_words(cause, &place, loss.lanes);
        Finding { kind: FindingKind::Divergence, place, text, share_at_stake: Some(model.share(loss.cycles)) }
    };
    let matters = |(_, loss): &(_, Loss)| loss.is_repeated || loss.operations >= LEAST_OPERATIONS;
    let all = losses(observed, model).into_iter().filter(matters).map(finding);
    let (mut findings, mut small): (Vec<_>, Vec<_>) =
        all.partition(|finding| finding.share_at_stake >= Some(LEAST_SHARE));
    // Many small losses can be a large one together.
    let together: f64 = small.iter().filter_map(|finding| finding.share_at_stake).sum();
    if together >= LEAST_SHARE {
        rank(&mut small);
        let largest = small.remove(0);
        let text = largest.text.clone() + &same_at(small.into_iter().map(|finding| finding.place));
        findings.push(Finding { text, share_at_stake: Some(together.min(1.0)), ..largest });
    }
    findings
}
