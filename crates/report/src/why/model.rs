//! A rough price of a dispatch on a GPU, by which findings are ranked. It depends on no clock and on no device.
//!
//! The unit is a cycle of one multiprocessor that issues four requests a cycle, fetches one sector, and serves each
//! bank once.

use std::collections::HashMap;

use shaderprof_analysis::{Pattern, SECTOR_BYTES};
use shaderprof_spirv::{NodeKind, Per};

use super::{Access, Observed, Space};

const OPERATION_CYCLES: f64 = 0.25;
/// A matrix unit does as many operations in one cycle.
const MATRIX_OPERATIONS_IN_CYCLE: f64 = 1024.0;
/// Each further lane at one address waits this long for its turn.
pub(super) const COLLISION_CYCLES: f64 = 4.0;

/// Lanes have gaps if they fill at most this part of the stretch from the first to the last.
const MOST_FILLED_WITH_GAPS: f64 = 0.6;

pub(super) struct Model {
    pub nodes: Vec<NodeModel>,
}

#[derive(Clone, Default)]
pub(super) struct NodeModel {
    /// The mean lanes of a request where the node is chosen, and then inside it.
    pub lanes_around: f64,
    pub lanes: f64,
    /// Whether idle lanes lie between the active ones, so that fewer requests could hold them all.
    pub has_gaps: bool,
    /// Its cycles and its invocations' operations, with those of the nodes inside it.
    pub cycles: f64,
    pub operations: f64,
    /// Its own blocks, in order.
    pub blocks: Vec<BlockModel>,
    /// The nodes directly inside it, each after the block that chooses it.
    pub children: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(super) struct BlockModel {
    pub block: usize,
    /// How often invocations ran it, and how many together.
    pub runs: f64,
    pub lanes: f64,
    pub cycles: f64,
    pub operations: f64,
}

impl Access {
    /// All of its requests, and not only those that were logged.
    pub(super) fn all_requests(&self) -> Option<f64> {
        Some(self.count as f64 / self.active_lanes?)
    }

    pub(super) fn cycles(&self) -> f64 {
        let Some(requests) = self.all_requests() else {
            return self.bytes as f64
                / if self.space == Space::Shared { 4 * SECTOR_BYTES } else { SECTOR_BYTES } as f64;
        };
        let waiting = self.collisions.map_or(0.0, |lanes| (lanes - 1.0) * COLLISION_CYCLES);
        requests * (self.sectors.or(self.bank_ways).unwrap_or(1.0) + waiting)
    }
}

impl Model {
    pub fn new(observed: &Observed, accesses: &[(usize, Access)]) -> Self {
        let Observed { structure, work, counted, traffic, .. } = observed;
        // For each block, the operations of one invocation, and the cycles of what is priced by other means.
        let mut of_block = vec![(0.0, 0.0); counted.blocks.len()];
        for step in &work.arithmetic {
            match step.per {
                Per::Invocation => of_block[step.block].0 += step.operations as f64,
                per => {
                    let operations = step.operations as f64 * observed.times(step.block, per) as f64;
                    of_block[step.block].1 += operations / MATRIX_OPERATIONS_IN_CYCLE;
                }
            }
        }
        for (index, row) in accesses {
            of_block[work.accesses[*index].block].1 += row.cycles();
        }
        let mut nodes = vec![NodeModel::default(); structure.nodes.len()];
        for (instance, runs) in
            structure.block_instances.iter().zip(counted.lanes_by_instance(structure)).filter(|&(_, runs)| runs > 0.0)
        {
            let (block, (operations, other)) = (instance.block, of_block[instance.block]);
            let cycles = other * runs / counted.blocks[block].entries.lanes as f64;
            nodes[instance.node].blocks.push(BlockModel {
                block,
                runs,
                lanes: 0.0,
                cycles,
                operations: runs * operations,
            });
        }

        let watched: HashMap<usize, &Pattern> =
            traffic.patterns.iter().map(|(watched, pattern)| (watched.block(work), pattern)).collect();
        let lanes = u64::from(traffic.lanes);
        let at_entry = observed.workgroup_size().map_or(lanes as f64, |size| size as f64 / size.div_ceil(lanes) as f64);
        for (index, node) in structure.nodes.iter().enumerate() {
            let chooser = structure.block_of(structure.chosen_at(index)).unwrap_or(0);
            let lanes_around = node.parent.map_or(at_entry, |parent| {
                let outer = &mut nodes[parent];
                outer.children.push((chooser, index));
                let before = &outer.blocks[..outer.blocks.partition_point(|own| own.block <= chooser)];
                before.last().map_or(outer.lanes, |own| own.lanes)
            });
            let (model, own) =
                (&mut nodes[index], watched.get(&node.main_block).filter(|_| node.kind != NodeKind::Function));
            (model.lanes_around, model.lanes) = (lanes_around, own.map_or(lanes_around, |own| own.active_lanes));
            model.has_gaps = own.is_some_and(|own| own.active_lanes <= MOST_FILLED_WITH_GAPS * own.spanned_lanes);
            // A block that runs less often than its node has lost lanes on the way. If it was not watched, it is taken
            // to have those of the block before.
            let (mut lanes, all_runs) = (model.lanes, counted.regions[index].runs() as f64);
            for own in &mut model.blocks {
                let measured = watched.get(&own.block).map_or(lanes, |pattern| pattern.active_lanes);
                lanes = if own.runs < all_runs { measured } else { model.lanes };
                (own.lanes, own.cycles) = (lanes, own.cycles + own.operations * OPERATION_CYCLES / lanes);
                model.cycles += own.cycles;
                model.operations += own.operations;
            }
        }
        for (index, parent) in
            structure.nodes.iter().enumerate().rev().filter_map(|(index, node)| Some((index, node.parent?)))
        {
            nodes[parent].cycles += nodes[index].cycles;
            nodes[parent].operations += nodes[index].operations;
        }
        Self { nodes }
    }

    /// The part of the whole dispatch that some cycles are.
    pub fn share(&self, cycles: f64) -> f64 {
        (cycles / self.nodes[0].cycles.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }
}
