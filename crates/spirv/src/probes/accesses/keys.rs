//! Gives the lanes of one request the same key, without any help from the device's own subgroups.
//!
//! A key is a hash of the workgroup, of the group of lanes in it, of the chain of calls, and of the iteration of every
//! loop around the code. A lane that skips an iteration therefore stays in step with the others.

use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Op};

use crate::probes::builder::Builder;
use crate::structure::flow::Construct;
use crate::{Id, Structure};

/// The odd multipliers of two independent hashes. One decides whether a request is in the sample, which leaves it too
/// few bits to tell requests apart.
const MULTIPLIERS: [[u32; 2]; 2] = [[0x9e37_79b1, 0x85eb_ca6b], [0xc2b2_ae35, 0x27d4_eb2f]];

type Key = [Id; 2];

pub(super) struct RequestKeys<'a> {
    structure: &'a Structure,
    /// The variable that holds the invocation's place in its request.
    pub lane: Id,
    /// The variables of the innermost loop or function around each region.
    variables: Vec<Key>,
    /// The callee's region for each call.
    calls: FxHashMap<usize, usize>,
}

fn mixed(b: &mut Builder, key: Key, value: Id) -> Key {
    [0, 1].map(|half| {
        let start = b.math(Op::IAdd, &[key[half], value]);
        MULTIPLIERS[half].into_iter().fold(start, |hash, multiplier| {
            let product = b.math_with(Op::IMul, hash, multiplier);
            let high = b.math_with(Op::ShiftRightLogical, product, 15);
            b.math(Op::BitwiseXor, &[product, high])
        })
    })
}

impl<'a> RequestKeys<'a> {
    pub fn new(b: &mut Builder, structure: &'a Structure) -> Self {
        let (flow, mut variables) = (&structure.flow, Vec::<Key>::new());
        for region in &flow.regions {
            let inherited =
                region.parent.filter(|_| region.construct != Construct::Loop).map(|parent| variables[parent]);
            variables.push(inherited.unwrap_or_else(|| [b.private_uint(), b.private_uint()]));
        }
        let calls = structure.calls.iter().map(|call| (call.position, flow.functions[call.callee].regions.start));
        Self { structure, lane: b.private_uint(), variables, calls: calls.collect() }
    }

    pub fn start(&self, b: &mut Builder, lanes: u32) {
        let index = b.built_in(BuiltIn::LocalInvocationIndex, b.uint);
        let (lane, group) = (b.math_with(Op::UMod, index, lanes), b.math_with(Op::UDiv, index, lanes));
        b.store(self.lane, lane);
        let (workgroup, seed) = (b.built_in_xyz(BuiltIn::WorkgroupId), [b.constant(1); 2]);
        let key = workgroup.into_iter().chain([group]).fold(seed, |key, part| mixed(b, key, part));
        self.set(b, self.structure.nodes[0].region, key);
    }

    /// The key of the request that the block is making.
    pub fn current(&self, b: &mut Builder, block: usize) -> Key {
        self.variables[self.structure.flow.blocks[block].region].map(|variable| b.load(variable))
    }

    fn set(&self, b: &mut Builder, region: usize, key: Key) {
        for (variable, half) in self.variables[region].into_iter().zip(key) {
            b.store(variable, half);
        }
    }

    /// Gives a region a key that is made from the block's, and from a position that no other step has.
    fn derive(&self, b: &mut Builder, block: usize, position: usize, region: usize) {
        let (key, position) = (self.current(b, block), b.constant(position as u32));
        let key = mixed(b, key, position);
        self.set(b, region, key);
    }

    /// Adds what must precede a position: a new key for each iteration, for a loop that is entered, and for a callee.
    pub fn before(&self, b: &mut Builder, index: usize, position: usize, is_head: bool) {
        let flow = &self.structure.flow;
        let block = &flow.blocks[index];
        if block.is_loop_header() && is_head {
            self.derive(b, index, block.code.start, block.region);
        }
        if let Some(&callee) = self.calls.get(&position) {
            self.derive(b, index, position, callee);
        }
        for next in block.successors.iter().filter(|_| position == block.tail()).map(|&next| &flow.blocks[next]) {
            if next.is_loop_header() && !flow.contains(next.region, index) {
                self.derive(b, index, position, next.region);
            }
        }
    }
}
