//! What is worth trying: what was measured, where, and what to do about it.

mod divergence;
mod grid;
mod memory;

use serde::{Deserialize, Serialize};
use shaderprof_analysis::Compiled;
use shaderprof_spirv::NodeKind;

use super::model::Model;
use super::text::list_places;
use super::{Access, Observed, Why};
use crate::Place;
use crate::format::{counted, with_commas};

const MAX_FINDINGS: usize = 5;
/// Nothing says how often spilled values are used, so spills are ranked as if they took this share.
const SHARE_OF_SPILLS: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Uncoalesced,
    BankConflict,
    AtomicContention,
    Divergence,
    SmallGrid,
    PartialSubgroup,
    Spills,
    UnusedLoop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    #[serde(flatten)]
    pub place: Place,
    pub text: String,
    /// The part of a GPU's time that mending it would save, by the model. It is `None` where the model cannot say.
    pub share_at_stake: Option<f64>,
}

impl Finding {
    fn of_whole(kind: FindingKind, share_at_stake: Option<f64>, text: String) -> Self {
        Self { kind, place: Place::default(), text, share_at_stake }
    }
}

/// The sentence that names more places with the same fault, after a space.
fn same_at(places: impl Iterator<Item = Place>) -> String {
    let places: Vec<Place> = places.collect();
    if places.is_empty() { String::new() } else { format!(" The same holds at {}.", list_places(&places)) }
}

fn rank(findings: &mut [Finding]) {
    let stake = |finding: &Finding| {
        finding.share_at_stake.unwrap_or(if finding.kind == FindingKind::Spills { SHARE_OF_SPILLS } else { 0.0 })
    };
    findings.sort_by(|left, right| stake(right).total_cmp(&stake(left)));
}

fn keep_best(findings: &mut Vec<Finding>) {
    rank(findings);
    findings.truncate(MAX_FINDINGS);
}

pub(super) fn find(observed: &Observed, accesses: &[(usize, Access)]) -> Vec<Finding> {
    let model = Model::new(observed, accesses);
    let mut findings = memory::find(observed, &model, accesses);
    findings.extend(divergence::find(observed, &model));
    findings.extend([grid::small_grid(observed, &model), grid::partial_subgroup(observed)].into_iter().flatten());
    findings.extend(unused_loops(observed));
    keep_best(&mut findings);
    findings
}

/// Names the outermost loops whose bodies never ran, except those that the specialization removes anyway.
fn unused_loops(observed: &Observed) -> Option<Finding> {
    let (nodes, regions) = (&observed.structure.nodes, &observed.counted.regions);
    // An optimiser makes a loop that never repeats of a function with several returns.
    let is_unused = |node: usize| {
        nodes[node].kind == NodeKind::Loop
            && observed.counted.blocks[nodes[node].main_block].entries.lanes == 0
            && observed.structure.can_repeat(node)
    };
    let is_outermost =
        |&node: &usize| !std::iter::successors(nodes[node].parent, |&outer| nodes[outer].parent).any(is_unused);
    let mut unused: Vec<usize> = (0..regions.len()).filter(|&node| is_unused(node)).filter(is_outermost).collect();
    unused.first()?;
    let specialized = observed.structure.specialized().ok()?;
    unused.retain(|&node| !specialized.is_killed[nodes[node].main_block]);
    let places: Vec<Place> = unused.iter().map(|&node| observed.place(nodes[node].position)).collect();
    let (subject, it) = if places.iter().all(|place| *place == places[0]) { ("loop", "it") } else { ("loops", "them") };
    let text = format!(
        "The {subject} at {} never ran in this dispatch, so these figures say nothing of {it}. Before you change \
         {it}, capture a dispatch that runs {it}.",
        list_places(&places)
    );
    Some(Finding { kind: FindingKind::UnusedLoop, place: places.into_iter().next()?, text, share_at_stake: None })
}

impl Why {
    /// Adds a finding if the compiler for `chip` had to put values in memory, unless there is one already.
    pub fn add_spills(&mut self, chip: &str, compiled: &Compiled) {
        // A scalar that is spilled goes to a vector register, and takes no scratch memory.
        let measured = match (compiled.spills.unwrap_or(0), compiled.scratch_bytes) {
            (_, Some(0)) | (0, None) => return,
            (0, Some(bytes)) => format!("keeps {} bytes in scratch memory", with_commas(bytes)),
            (spills, _) => format!("spills {} to memory", counted(spills, "register", "registers")),
        };
        if self.findings.iter().all(|finding| finding.kind != FindingKind::Spills) {
            let text = format!(
                "On {chip} the compiler {measured}. Keep fewer values alive at once: unroll less, give each \
                 invocation a smaller tile, and index private arrays only with constants."
            );
            self.findings.push(Finding::of_whole(FindingKind::Spills, None, text));
            keep_best(&mut self.findings);
        }
    }
}
