//! The blocks of an entry point's functions, and the structured regions that they form.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use crate::{EntryPoint, Error, Id, Instruction, Module};

/// The deepest nesting of control flow that SPIR-V allows.
const MAX_NESTING: usize = 1023;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Construct {
    Function,
    Loop,
    Then,
    Else,
    Case(u32),
    Default,
    /// The only arm of a switch. Optimisers wrap inlined functions in these.
    Wrapper,
}

/// A function, a loop, or one arm of a selection.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub construct: Construct,
    pub parent: Option<usize>,
    pub first_block: usize,
    pub depth: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub label: Id,
    /// Positions in the module's code, from the label to the terminator.
    pub code: Range<usize>,
    pub function: usize,
    pub successors: Vec<usize>,
    /// The blocks that branch here and are reached themselves.
    pub predecessors: Vec<usize>,
    pub merge: Option<usize>,
    pub continue_target: Option<usize>,
    pub reached: bool,
    /// The innermost region that holds the block, if it is reached.
    pub region: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub id: Id,
    pub blocks: Range<usize>,
    /// The function's regions. The first is the function itself, and each comes after the one around it.
    pub regions: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Flow {
    pub functions: Vec<Function>,
    pub blocks: Vec<Block>,
    pub regions: Vec<Region>,
}

impl Block {
    pub fn is_loop_header(&self) -> bool {
        self.continue_target.is_some()
    }

    pub fn terminator(&self) -> usize {
        self.code.end - 1
    }

    /// The last place for new code: a merge instruction stays next to its branch.
    pub fn tail(&self) -> usize {
        self.terminator() - usize::from(self.merge.is_some())
    }

    /// The first place for new code: variables and phis stay first.
    pub fn head(&self, code: &[Instruction]) -> usize {
        let stays_first = |&position: &usize| code[position].is(Op::Variable) || code[position].is(Op::Phi);
        self.code.clone().rfind(stays_first).unwrap_or(self.code.start).min(self.tail() - 1) + 1
    }
}

/// Whether the invocation can store nothing more after this instruction.
pub(crate) fn ends_invocation(instruction: &Instruction) -> bool {
    matches!(
        instruction.op(),
        Some(
            Op::Kill
                | Op::TerminateInvocation
                | Op::DemoteToHelperInvocation
                | Op::TerminateRayKHR
                | Op::TerminateRayNV
                | Op::IgnoreIntersectionKHR
                | Op::IgnoreIntersectionNV
                | Op::EmitMeshTasksEXT
        )
    )
}

/// Whether the invocation may end here. Reporting an intersection ends it if that hit ends the ray's search.
pub(crate) fn may_end_invocation(instruction: &Instruction) -> bool {
    ends_invocation(instruction) || instruction.is(Op::ReportIntersectionKHR)
}

pub(crate) fn returns(instruction: &Instruction) -> bool {
    instruction.is(Op::Return) || instruction.is(Op::ReturnValue)
}

impl Flow {
    pub fn of(module: &Module, entry: &EntryPoint) -> Result<Self, Error> {
        let mut flow = Self::default();
        flow.find_blocks(module, entry);
        if !flow.functions.iter().any(|function| function.id == entry.function) {
            return Err(Error::Malformed("its entry point has no body"));
        }
        let wide = wide_values(module);
        for function in 0..flow.functions.len() {
            let cases = flow.link_blocks(module, function, &wide)?;
            flow.find_regions(module, function, &cases)?;
        }
        Ok(flow)
    }

    fn find_blocks(&mut self, module: &Module, entry: &EntryPoint) {
        let mut open: Option<(Id, usize)> = None;
        for (position, instruction) in module.code.iter().enumerate() {
            match (instruction.op(), open) {
                (Some(Op::Function), _) => {
                    let id = instruction.word(1);
                    open = entry.functions.contains(&id).then_some((id, self.blocks.len()));
                }
                (Some(Op::Label), Some(_)) => self.blocks.push(Block {
                    label: instruction.word(0),
                    code: position..position + 1,
                    function: self.functions.len(),
                    ..Block::default()
                }),
                (Some(Op::FunctionEnd), Some((id, first))) => {
                    if first < self.blocks.len() {
                        self.functions.push(Function { id, blocks: first..self.blocks.len(), regions: 0..0 });
                    }
                    open = None;
                }
                // These may follow a terminator.
                (Some(Op::Line | Op::NoLine), _) | (_, None) => {}
                (_, Some((_, first))) => {
                    if let Some(block) = self.blocks[first..].last_mut() {
                        block.code.end = position + 1;
                    }
                }
            }
        }
    }

    /// Returns the first literal of each block that is a switch's case.
    fn link_blocks(
        &mut self,
        module: &Module,
        function: usize,
        wide: &FxHashSet<Id>,
    ) -> Result<FxHashMap<usize, u32>, Error> {
        let blocks = self.functions[function].blocks.clone();
        let by_label: FxHashMap<Id, usize> = blocks.clone().map(|index| (self.blocks[index].label, index)).collect();
        let find = |label: Id| by_label.get(&label).copied().ok_or(Error::Malformed("a branch leads to no block"));
        let mut cases = FxHashMap::default();
        for block in &mut self.blocks[blocks] {
            let [_, .., terminator] = &module.code[block.code.clone()] else {
                return Err(Error::Malformed("a block is empty"));
            };
            let mut labels = match terminator.op() {
                Some(Op::Branch) => vec![terminator.word(0)],
                Some(Op::BranchConditional) => vec![terminator.word(1), terminator.word(2)],
                Some(Op::Switch) => vec![terminator.word(1)],
                _ => Vec::new(),
            };
            if terminator.is(Op::Switch) {
                let width = 2 + usize::from(wide.contains(&terminator.word(0)));
                for case in terminator.words_from(2).chunks_exact(width) {
                    labels.push(case[width - 1]);
                    cases.entry(find(case[width - 1])?).or_insert(case[0]);
                }
                labels.sort_unstable();
            }
            labels.dedup();
            block.successors = labels.into_iter().map(find).collect::<Result<_, _>>()?;
            let before = &module.code[block.terminator() - 1];
            if before.is(Op::SelectionMerge) || before.is(Op::LoopMerge) {
                block.merge = Some(find(before.word(0))?);
                block.continue_target = before.is(Op::LoopMerge).then(|| find(before.word(1))).transpose()?;
            }
        }
        Ok(cases)
    }

    /// Gives each block of a function its region. A header is met before its construct, and places its merge block and
    /// its arms. Every other block is in the region of the first that branches to it.
    fn find_regions(&mut self, module: &Module, function: usize, cases: &FxHashMap<usize, u32>) -> Result<(), Error> {
        let (first_block, first_region) = (self.functions[function].blocks.start, self.regions.len());
        let mut placed =
            FxHashMap::from_iter([(first_block, self.add_region(Construct::Function, None, first_block)?)]);
        let mut pending = vec![first_block];
        self.blocks[first_block].reached = true;
        while let Some(index) = pending.pop() {
            let Block { merge, continue_target, successors, .. } = self.blocks[index].clone();
            let mut region = placed.get(&index).copied().unwrap_or(first_region);
            if let Some(merge) = merge {
                placed.entry(merge).or_insert(region);
            }
            if let Some(target) = continue_target {
                region = self.add_region(Construct::Loop, Some(region), index)?;
                placed.entry(target).or_insert(region);
            }
            self.blocks[index].region = region;
            let is_switch = module.code[self.blocks[index].terminator()].is(Op::Switch);
            for (arm, &next) in successors.iter().enumerate() {
                if let std::collections::hash_map::Entry::Vacant(place) = placed.entry(next) {
                    let construct = match arm {
                        _ if successors.len() == 1 => Construct::Wrapper,
                        _ if is_switch => cases.get(&next).map_or(Construct::Default, |&value| Construct::Case(value)),
                        0 => Construct::Then,
                        _ => Construct::Else,
                    };
                    let is_selection = merge.is_some() && continue_target.is_none();
                    place.insert(if is_selection { self.add_region(construct, Some(region), next)? } else { region });
                }
                self.blocks[next].predecessors.push(index);
                if !std::mem::replace(&mut self.blocks[next].reached, true) {
                    pending.push(next);
                }
            }
        }
        self.functions[function].regions = first_region..self.regions.len();
        Ok(())
    }

    fn add_region(&mut self, construct: Construct, parent: Option<usize>, first_block: usize) -> Result<usize, Error> {
        let depth = parent.map_or(0, |parent| self.regions[parent].depth + 1);
        if depth > MAX_NESTING {
            return Err(Error::Limit { what: "levels of nesting", limit: MAX_NESTING });
        }
        self.regions.push(Region { construct, parent, first_block, depth });
        Ok(self.regions.len() - 1)
    }

    /// The region, and then each one around it.
    pub fn outwards(&self, region: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(region), |&region| self.regions[region].parent)
    }

    pub fn contains(&self, region: usize, block: usize) -> bool {
        let depth = self.regions[region].depth;
        self.outwards(self.blocks[block].region).find(|&outer| self.regions[outer].depth <= depth) == Some(region)
    }

    /// Whether a loop inside `region` holds the block.
    pub fn is_in_inner_loop(&self, region: usize, block: usize) -> bool {
        let mut between = self.outwards(self.blocks[block].region).take_while(|&outer| outer != region);
        between.any(|outer| self.regions[outer].construct == Construct::Loop)
    }

    /// The one block that enters a loop, if it does nothing else.
    pub fn preheader(&self, header: usize) -> Option<usize> {
        let Block { predecessors, region, .. } = &self.blocks[header];
        let mut entering = predecessors.iter().filter(|&&from| !self.contains(*region, from));
        let only = entering.next().filter(|_| entering.next().is_none()).copied()?;
        let Block { successors, merge, continue_target, .. } = &self.blocks[only];
        (successors.len() == 1 && (merge.is_none() || continue_target.is_some())).then_some(only)
    }

    pub fn reached_blocks(&self, function: usize) -> impl Iterator<Item = usize> {
        self.functions[function].blocks.clone().filter(|&block| self.blocks[block].reached)
    }

    pub fn block_at(&self, position: usize) -> usize {
        self.blocks.partition_point(|block| block.code.start <= position).saturating_sub(1)
    }
}

/// The 64-bit integers that a switch might select by, since its literals then take two words.
fn wide_values(module: &Module) -> FxHashSet<Id> {
    let types: Vec<Id> =
        module.globals_of(Op::TypeInt).filter(|int| int.word(1) == 64).map(|int| int.word(0)).collect();
    let values = module.instructions().filter(|value| types.contains(&value.word(0)) && value.has_result_type());
    values.map(|value| value.word(1)).collect()
}
