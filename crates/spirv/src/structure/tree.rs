//! The regions of all functions as one tree, with a function once for each way to call it.

use rustc_hash::FxHashMap;
use spirv::Op;

use super::flow::Construct;
use super::{Location, Structure};
use crate::Error;

/// The most blocks in a shader, if each counts once for each context of its function.
const MAX_BLOCK_INSTANCES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Function,
    Loop,
    /// One arm of an `if` or a `switch`.
    Branch,
}

/// A region, in one context. The first is the entry point, and each comes after its parent.
#[derive(Clone, Debug)]
pub struct Node {
    pub kind: NodeKind,
    pub name: String,
    pub parent: Option<usize>,
    /// Where in the code it starts. For a function, that is the call.
    pub position: usize,
    pub location: Option<Location>,
    /// The counter of its entries.
    pub entries: usize,
    /// The counter of a loop's runs of its body.
    pub iterations: Option<usize>,
    /// The block that runs once for each iteration of a loop, and for each entry into any other node.
    pub main_block: usize,
    /// Whether the compiler made it, so that the author would not recognise it.
    pub artificial: bool,
    pub(crate) region: usize,
    pub(crate) context: u32,
}

/// A block, in one context.
#[derive(Clone, Copy, Debug)]
pub struct BlockInstance {
    pub block: usize,
    pub node: usize,
    pub counter: usize,
    pub weight: f32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub position: usize,
    pub callee: usize,
    /// The callee's context is the caller's plus this.
    pub context_offset: u32,
}

/// What a region's nodes have in common.
#[derive(Clone, Default)]
struct NodeTemplate {
    name: String,
    position: usize,
    entry_block: usize,
    iteration_block: Option<usize>,
    artificial: bool,
}

impl Structure {
    /// Lists the calls, each function's after all calls of that function, and counts the contexts.
    pub(super) fn order_calls(&mut self, is_marker: impl Fn(u32) -> bool) -> Result<Vec<usize>, Error> {
        let flow = &self.flow;
        let by_id: FxHashMap<u32, usize> = flow.functions.iter().map(|function| function.id).zip(0..).collect();
        let root = by_id.get(&self.entry.function).copied().unwrap_or(0);
        let mut calls: Vec<Option<Vec<(usize, usize)>>> = vec![None; flow.functions.len()];
        let (mut callers, mut pending) = (vec![0; flow.functions.len()], vec![root]);
        while let Some(function) = pending.pop() {
            calls[function].get_or_insert_with(|| {
                let positions = flow.reached_blocks(function).flat_map(|block| flow.blocks[block].code.clone());
                let callee_at = |position: usize| {
                    let call = Some(&self.module.code[position]).filter(|call| call.is(Op::FunctionCall))?;
                    Some((position, *by_id.get(&call.word(2)).filter(|_| !is_marker(call.word(2)))?))
                };
                let found: Vec<_> = positions.filter_map(callee_at).collect();
                for &(_, callee) in found.iter() {
                    callers[callee] += 1;
                }
                pending.extend(found.iter().map(|&(_, callee)| callee));
                found
            });
        }

        self.contexts = vec![0; flow.functions.len()];
        self.contexts[root] = 1;
        let (mut order, mut instances) = (Vec::new(), 0);
        if callers[root] == 0 {
            pending.push(root);
        }
        while let Some(function) = pending.pop() {
            order.push(function);
            instances += self.contexts[function] as usize * flow.functions[function].blocks.len();
            if instances > MAX_BLOCK_INSTANCES {
                return Err(Error::Limit { what: "blocks, once every call is inlined", limit: MAX_BLOCK_INSTANCES });
            }
            for (position, callee) in calls[function].take().unwrap_or_default() {
                self.calls.push(Call { position, callee, context_offset: self.contexts[callee] });
                self.contexts[callee] = self.contexts[callee].saturating_add(self.contexts[function]);
                callers[callee] -= 1;
                if callers[callee] == 0 {
                    pending.push(callee);
                }
            }
        }
        if calls.iter().any(Option::is_some) { Err(Error::Malformed("a function calls itself")) } else { Ok(order) }
    }

    /// Builds the nodes and the block instances. `order` has each function after its callers.
    pub(super) fn grow_tree(&mut self, order: &[usize], function_names: impl Fn(u32) -> String) {
        let (templates, owners) = (self.templates(function_names), self.counter_owners());
        // For each function and context: the call's position and block instance.
        let mut called_from = vec![Vec::<(usize, BlockInstance)>::new(); self.flow.functions.len()];
        let mut calls = self.calls.iter().peekable();
        for &function in order {
            let flow = &self.flow;
            let (blocks, regions) = (flow.functions[function].blocks.clone(), flow.functions[function].regions.clone());
            let mut instances_by_context = Vec::new();
            for context in 0..self.contexts[function] {
                let caller = called_from[function].get(context as usize).copied();
                let first_node = self.nodes.len();
                let node_of = |region: usize| first_node + region - regions.start;
                let mut instances: Vec<Option<BlockInstance>> = vec![None; blocks.len()];
                for block in flow.reached_blocks(function) {
                    let shared = match caller {
                        Some((_, call)) if block == blocks.start => Some(call),
                        _ => instances[owners[block] - blocks.start],
                    };
                    let counter = shared.map(|instance| instance.counter).unwrap_or_else(|| {
                        self.counter_sites.push((block, context));
                        self.counter_sites.len() - 1
                    });
                    let (node, weight) = (node_of(flow.blocks[block].region), self.block_weights[block]);
                    instances[block - blocks.start] = Some(BlockInstance { block, node, counter, weight });
                }
                let counter_of = |block: usize| instances[block - blocks.start].map_or(0, |instance| instance.counter);
                for region in regions.clone() {
                    let NodeTemplate { name, position, entry_block, iteration_block, artificial } =
                        templates[region].clone();
                    let (kind, position) = match flow.regions[region].construct {
                        Construct::Function => (NodeKind::Function, caller.map_or(position, |(call, _)| call)),
                        Construct::Loop => (NodeKind::Loop, position),
                        _ => (NodeKind::Branch, position),
                    };
                    self.nodes.push(Node {
                        kind,
                        name,
                        parent: flow.regions[region].parent.map(node_of).or(caller.map(|(_, call)| call.node)),
                        position,
                        location: self.source.locations[position],
                        entries: counter_of(entry_block),
                        iterations: iteration_block.map(counter_of),
                        main_block: iteration_block.unwrap_or(entry_block),
                        artificial,
                        region,
                        context,
                    });
                }
                self.block_instances.extend(instances.iter().flatten());
                instances_by_context.push(instances);
            }
            while let Some(call) = calls.next_if(|call| blocks.contains(&flow.block_at(call.position))) {
                let block = flow.block_at(call.position) - blocks.start;
                let instances = instances_by_context.iter().filter_map(|instances| instances[block]);
                called_from[call.callee].extend(instances.map(|instance| (call.position, instance)));
            }
        }
    }

    /// Whether the arm only works out the second half of a condition.
    fn is_short_circuit(&self, arm: usize, bool_type: Option<u32>) -> bool {
        let (blocks, code) = (&self.flow.blocks, &self.module.code);
        let Some((header, merge)) = self.header_of(arm).zip(self.merge_of(arm)) else { return false };
        let mut phis = code[blocks[merge].code.clone()].iter().filter(|instruction| instruction.is(Op::Phi));
        let only_phi = phis.next().filter(|_| phis.next().is_none());
        blocks[header].successors.contains(&merge) && only_phi.is_some_and(|phi| Some(phi.word(0)) == bool_type)
    }

    fn templates(&self, function_names: impl Fn(u32) -> String) -> Vec<NodeTemplate> {
        let flow = &self.flow;
        let mut weights = vec![0.0; flow.regions.len()];
        for (block, weight) in flow.blocks.iter().zip(&self.block_weights).filter(|(block, _)| block.reached) {
            let calls = self.module.code[block.code.clone()].iter().filter(|step| step.is(Op::FunctionCall));
            weights[block.region] += weight + calls.count() as f32;
        }
        for (index, region) in flow.regions.iter().enumerate().rev() {
            if let Some(parent) = region.parent {
                weights[parent] += weights[index];
            }
        }

        let bool_type = self.module.globals_of(Op::TypeBool).next().map(|declared| declared.word(0));
        let mut templates = vec![NodeTemplate::default(); flow.regions.len()];
        for (index, region) in flow.regions.iter().enumerate() {
            let first = &flow.blocks[region.first_block];
            let first_step = first.code.clone().find(|&position| self.is_step(position)).unwrap_or(first.tail());
            let header_end = self.header_of(index).map_or(first_step, |header| flow.blocks[header].tail());
            let (name, position) = match region.construct {
                Construct::Function => (function_names(flow.functions[first.function].id), first_step),
                Construct::Loop => ("loop".into(), header_end),
                Construct::Then if self.is_short_circuit(index, bool_type) => ("&& or ||".into(), header_end),
                Construct::Then => ("if".into(), header_end),
                Construct::Else => ("else".into(), first_step),
                Construct::Case(value) => (format!("case {}", value as i32), first_step),
                Construct::Default | Construct::Wrapper => ("default".into(), first_step),
            };
            let is_empty = first.successors == Vec::from_iter(self.merge_of(index))
                && !first.code.clone().take(first.code.len() - 1).any(|position| self.is_step(position));
            let template = &mut templates[index];
            template.artificial |=
                region.construct == Construct::Wrapper || (is_empty && region.construct != Construct::Loop);
            (template.name, template.position, template.entry_block) = (name, position, region.first_block);
            if region.construct == Construct::Loop {
                let (body, test_exits) = self.iteration_block(index, weights[index]);
                template.entry_block = flow.preheader(region.first_block).unwrap_or(region.first_block);
                template.iteration_block = Some(body);
                // A loop's own test, where the compiler wrote it as `if (…) {} else break`.
                for block in test_exits.into_iter().chain([body]) {
                    let arm = flow.blocks[block].region;
                    if arm > index
                        && flow.regions[arm].first_block == block
                        && flow.regions[arm].construct != Construct::Loop
                    {
                        templates[arm].artificial = true;
                    }
                }
            }
        }
        templates
    }
}
