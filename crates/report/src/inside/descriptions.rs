//! Describes each region by what it does, for a reader who has no source to look at.

use std::collections::BTreeMap;

use shaderprof_analysis::{Measurement, RegionCost, RegionKind};
use shaderprof_spirv::{AccessKind, Scalar, Structure};

use crate::format::about;

/// A description names at most this many kinds of access, and nothing that happens in fewer runs than `RAREST`.
const NAMED_ACCESSES: usize = 3;
const RAREST: f64 = 0.05;

/// Arithmetic comes in the order in which it says most about a region.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Deed<'a> {
    MatrixProduct,
    MultiplyAdd,
    FloatOperation,
    IntegerOperation,
    Access(AccessKind, &'a str),
}

type Deeds<'a> = BTreeMap<Deed<'a>, f64>;

/// Gives the description of each region that ran, such as "loop of 32 iterations, each with 4 loads from binding 0".
pub(super) fn describe(structure: &Structure, measurement: &Measurement) -> Vec<Option<String>> {
    let (work, mut of_block) = (structure.work(), vec![Deeds::new(); measurement.blocks.len()]);
    let mut add = |block: usize, deed, count: u64| *of_block[block].entry(deed).or_default() += count as f64;
    for access in &work.accesses {
        add(access.block, Deed::Access(access.kind, &access.name), 1);
    }
    for step in &work.arithmetic {
        if step.is_matrix_product {
            add(step.block, Deed::MatrixProduct, 1);
            continue;
        }
        let is_float = matches!(step.scalar, Scalar::Float(_));
        add(step.block, if is_float { Deed::FloatOperation } else { Deed::IntegerOperation }, step.operations);
        add(step.block, Deed::MultiplyAdd, step.multiply_adds);
    }
    let mut of_node = vec![Deeds::new(); structure.nodes.len()];
    for (instance, lanes) in structure.block_instances.iter().zip(measurement.lanes_by_instance(structure)) {
        for (&deed, count) in of_block[instance.block].iter().filter(|_| lanes > 0.0) {
            *of_node[instance.node].entry(deed).or_default() += count * lanes;
        }
    }
    let mut descriptions = vec![None; measurement.regions.len()];
    for ((index, node), region) in structure.nodes.iter().enumerate().zip(&measurement.regions).rev() {
        let deeds = std::mem::take(&mut of_node[index]);
        descriptions[index] = in_words(region, &deeds);
        for (deed, count) in deeds {
            *of_node[node.parent.unwrap_or(index)].entry(deed).or_default() += count;
        }
    }
    descriptions
}

fn in_words(region: &RegionCost, deeds: &Deeds) -> Option<String> {
    let entries = Some(region.entries.lanes as f64).filter(|&entries| entries > 0.0)?;
    let counted =
        |count: f64, one: &str| format!("{} {one}{}", about(count), if about(count) == "1" { "" } else { "s" });
    if region.runs() == 0 {
        return Some("loop whose body never ran".into());
    }
    let per_run =
        deeds.iter().map(|(&deed, count)| (deed, count / region.runs() as f64)).filter(|&(_, count)| count >= RAREST);
    let (mut accesses, arithmetic): (Vec<_>, Vec<_>) = per_run.partition(|(deed, _)| matches!(deed, Deed::Access(..)));
    accesses.sort_by(|left, right| right.1.total_cmp(&left.1));
    let phrase = |&(deed, count): &(Deed, f64)| match deed {
        Deed::MatrixProduct => counted(count, "matrix product"),
        Deed::MultiplyAdd => counted(count, "multiply-add"),
        Deed::FloatOperation => counted(count, "floating-point operation"),
        Deed::IntegerOperation => counted(count, "integer operation"),
        Deed::Access(AccessKind::Load, name) => format!("{} from {name}", counted(count, "load")),
        Deed::Access(AccessKind::Store, name) => format!("{} to {name}", counted(count, "store")),
        Deed::Access(AccessKind::Atomic, name) => format!("{} on {name}", counted(count, "atomic")),
    };
    let phrases: Vec<String> = accesses.iter().take(NAMED_ACCESSES).chain(arithmetic.first()).map(phrase).collect();
    let (opening, joint) = match region.kind {
        RegionKind::Loop if region.runs() == region.entries.lanes => ("loop of 1 iteration".into(), " with"),
        RegionKind::Loop => {
            (format!("loop of {}", counted(region.runs() as f64 / entries, "iteration")), ", each with")
        }
        RegionKind::Branch => ("branch".into(), " with"),
        RegionKind::Function => ("function".into(), " with"),
    };
    Some(if phrases.is_empty() { opening } else { format!("{opening}{joint} {}", phrases.join(", ")) })
}
