//! What an entry point is made of: its regions, zones and source lines.
//!
//! A function that is called from several places is measured apart for each. A "context" is one chain of calls that
//! leads to a function, and a "node" is a region in one context.

mod bare;
mod bodies;
mod counters;
mod early_ends;
pub(crate) mod flow;
pub(crate) mod markers;
mod preheaders;
mod readable;
pub(crate) mod source;
pub(crate) mod spans;
mod tree;
mod weights;
mod zones;

use rustc_hash::FxHashMap;
use spirv::Op;

pub use readable::{Specialized, Value};
pub use source::{Location, SourceFile};
pub use tree::{BlockInstance, Node, NodeKind};
pub use zones::Zone;

use crate::{EntryPoint, Error, Generator, Id, Instruction, Module, Stage};
use flow::Flow;
use markers::marker_function;
use source::SourceMap;
use tree::Call;

/// An instruction that does some of the shader's work.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub position: usize,
    pub block: usize,
    pub weight: f32,
    pub location: Option<Location>,
}

/// One entry point, divided into the parts that probes can time and count.
#[derive(Clone, Debug)]
pub struct Structure {
    pub stage: Stage,
    pub nodes: Vec<Node>,
    pub block_instances: Vec<BlockInstance>,
    pub zones: Vec<Zone>,
    /// The module, changed so that it has no other entry point, a preheader for every loop, and a new block wherever an
    /// invocation may have ended.
    pub(crate) module: Module,
    pub(crate) entry: EntryPoint,
    pub(crate) flow: Flow,
    pub(crate) calls: Vec<Call>,
    /// The number of contexts of each function.
    pub(crate) contexts: Vec<u32>,
    /// The block and the context of each counter.
    pub(crate) counter_sites: Vec<(usize, u32)>,
    /// For each block, whether an invocation can end in it, or in a function that it calls.
    pub(crate) ends_lanes: Vec<bool>,
    source: SourceMap,
    weights: Vec<f32>,
    block_weights: Vec<f32>,
    non_semantic_sets: Vec<Id>,
}

impl Structure {
    /// Analyses one entry point. A marker without its partner is an error.
    pub fn new(module: Module, stage: Stage, entry_point: &str) -> Result<Self, Error> {
        Self::build(module, stage, entry_point, true)
    }

    /// The structure that traces of early releases refer to, in which a block goes on after a call that may not
    /// return. It is for reading those traces, and must not be probed.
    pub fn with_unsplit_blocks(module: Module, stage: Stage, entry_point: &str) -> Result<Self, Error> {
        Self::build(module, stage, entry_point, false)
    }

    fn build(mut module: Module, stage: Stage, entry_point: &str, splits_blocks: bool) -> Result<Self, Error> {
        let entry = module.keep_entry_point(stage, entry_point)?;
        let mut flow = Flow::of(&module, &entry)?;
        if preheaders::insert(&mut module, &flow) {
            flow = Flow::of(&module, &entry)?;
        }
        if splits_blocks && early_ends::split_blocks(&mut module, &flow) {
            flow = Flow::of(&module, &entry)?;
        }
        let names: FxHashMap<Id, String> =
            module.globals_of(Op::Name).map(|name| (name.word(0), name.string(1))).collect();
        let marked = markers::find(&module, &flow, &names)?;
        let (root, weights) = (entry.function, weights::weigh(&module));
        let non_semantic = module.imports().filter(|(_, name)| name.starts_with("NonSemantic."));
        let mut structure = Self {
            stage,
            nodes: Vec::new(),
            block_instances: Vec::new(),
            zones: Vec::new(),
            entry,
            calls: Vec::new(),
            contexts: Vec::new(),
            counter_sites: Vec::new(),
            ends_lanes: early_ends::blocks_that_end_lanes(&module, &flow),
            source: SourceMap::of(&module),
            block_weights: flow.blocks.iter().map(|block| weights[block.code.clone()].iter().sum()).collect(),
            weights,
            non_semantic_sets: non_semantic.map(|(id, _)| id).collect(),
            flow,
            module,
        };
        let order = structure.order_calls(|id| names.get(&id).is_some_and(|name| marker_function(name).is_some()))?;

        let debug_names = std::mem::take(&mut structure.source.function_names);
        structure.grow_tree(&order, |id| {
            let name = debug_names.get(&id).or(names.get(&id)).and_then(|name| name.split('(').next());
            let fallback = || if id == root { entry_point.to_owned() } else { format!("function %{id}") };
            name.filter(|name| !name.is_empty()).map_or_else(fallback, str::to_owned)
        });
        structure.zones = structure.pair_zones(marked)?;
        Ok(structure)
    }

    pub fn counters(&self) -> usize {
        self.counter_sites.len()
    }

    /// The block's counters, one for each of its contexts.
    fn counters_of(&self, block: usize) -> impl Iterator<Item = usize> {
        self.block_instances.iter().filter(move |instance| instance.block == block).map(|instance| instance.counter)
    }

    /// The id of each block's label.
    pub fn labels(&self) -> impl Iterator<Item = Id> {
        self.flow.blocks.iter().map(|block| block.label)
    }

    /// Given a value for each block instance, sums them for each node, including the nodes inside it.
    pub fn sum_by_node(&self, instances: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.nodes.len()];
        for (instance, value) in self.block_instances.iter().zip(instances) {
            sums[instance.node] += value;
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                sums[parent] += sums[index];
            }
        }
        sums
    }

    pub fn generator(&self) -> Generator {
        self.module.generator()
    }

    /// The line of the source that a position is on, if the module says.
    pub fn location(&self, position: usize) -> Option<Location> {
        self.source.locations.get(position).copied().flatten()
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.source.files
    }

    fn is_step(&self, position: usize) -> bool {
        let instruction = &self.module.code[position];
        match instruction.op() {
            Some(Op::Label | Op::Line | Op::NoLine | Op::Variable | Op::Phi | Op::SelectionMerge | Op::Unreachable) => {
                false
            }
            Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR) => !self.non_semantic_sets.contains(&instruction.word(2)),
            _ => true,
        }
    }

    /// The instructions that do the shader's work, in the order of the code.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let blocks = self.flow.blocks.iter().enumerate().filter(|(_, block)| block.reached);
        let positions = blocks.flat_map(|(index, block)| block.code.clone().map(move |position| (index, position)));
        positions.filter(|&(_, position)| self.is_step(position)).map(|(block, position)| Step {
            position,
            block,
            weight: self.weights[position],
            location: self.source.locations[position],
        })
    }

    /// The code in the order of positions, with `None` for what only serves debuggers and profilers.
    pub fn code(&self) -> impl Iterator<Item = Option<&Instruction>> {
        self.module.code.iter().map(|instruction| match instruction.op() {
            Some(Op::Line | Op::NoLine) => None,
            Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR) => {
                (!self.non_semantic_sets.contains(&instruction.word(2))).then_some(instruction)
            }
            _ => Some(instruction),
        })
    }
}
