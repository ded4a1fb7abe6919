//! Device addresses among a module's constants, specialization constants included.
//!
//! Nothing marks a constant as an address, so one that points into a buffer is taken for one. Shaders are full
//! of small integers, though, and two of those can spell an address on a driver whose addresses are round or small.

use std::collections::{BTreeMap, HashMap};

use spirv::{Decoration, Op};

use crate::specialize::literal;
use crate::{Error, Id, Instruction, Module, Scalar};

/// A low word and a high word that are both below these limits look like any count or size, and are not taken for an
/// address.
const DISTINCTIVE_LOW: u64 = 1 << 16;
const DISTINCTIVE_HIGH: u64 = 1 << 8;

#[derive(Clone, Copy, Debug)]
pub struct ConstantAddress {
    pub address: u64,
    holder: Holder,
}

/// Where in the module an address is written.
#[derive(Clone, Copy, Debug)]
enum Holder {
    /// A 64-bit constant.
    Whole(Id),
    /// This operand of a composite and the next, such as the components of a `uvec2`.
    Neighbours { composite: Id, operand: usize },
    /// Two constants that the shader joins in some other way.
    Halves { low: Id, high: Id },
}

struct Integer {
    type_id: Id,
    value: u64,
    is_wide: bool,
    is_specializable: bool,
}

fn is_composite(instruction: &Instruction) -> bool {
    matches!(instruction.op(), Some(Op::ConstantComposite | Op::SpecConstantComposite | Op::CompositeConstruct))
}

fn constant(type_id: Id, id: Id, value: u64, is_wide: bool) -> Instruction {
    let words = [value as u32, (value >> 32) as u32];
    Instruction::with_result(Op::Constant, type_id, id, &words[..1 + usize::from(is_wide)])
}

impl Module {
    /// The 32-bit and 64-bit integer constants, by id.
    fn integers(&self, specialized: impl Fn(u32) -> Option<u64>) -> BTreeMap<Id, Integer> {
        let (spec_ids, scalars) = (self.decorated(Decoration::SpecId), self.scalars());
        let integer = |declared: &Instruction| {
            let (type_id, id, default) = (declared.word(0), declared.word(1), literal(declared)?);
            let &(Scalar::Int(bits @ (32 | 64)) | Scalar::Uint(bits @ (32 | 64))) = scalars.get(&type_id)? else {
                return None;
            };
            let value = spec_ids.get(&id).and_then(|&spec_id| specialized(spec_id)).unwrap_or(default);
            Some((id, Integer { type_id, value, is_wide: bits == 64, is_specializable: spec_ids.contains_key(&id) }))
        };
        self.globals.iter().filter_map(integer).collect()
    }

    /// Finds the constants that point into a buffer. `specialized` gives the bits for a specialization id. `has_buffer`
    /// says whether any buffer lies between two addresses, both included.
    pub fn constant_addresses(
        &self,
        specialized: impl Fn(u32) -> Option<u64>,
        has_buffer: impl Fn(u64, u64) -> bool,
    ) -> Vec<ConstantAddress> {
        const WORD: u64 = u32::MAX as u64;
        let integers = self.integers(specialized);
        let is_distinctive = |address: u64| address & WORD >= DISTINCTIVE_LOW || address >> 32 >= DISTINCTIVE_HIGH;
        let mut found = Vec::new();
        let mut add = |address: u64, holder| {
            let is_address = has_buffer(address, address);
            if is_address {
                found.push(ConstantAddress { address, holder });
            }
            is_address
        };

        for (&id, integer) in &integers {
            if integer.is_wide && (integer.is_specializable || is_distinctive(integer.value)) {
                add(integer.value, Holder::Whole(id));
            }
        }
        for composite in self.instructions().filter(|instruction| is_composite(instruction)) {
            let word = |operand| integers.get(&composite.word(operand)).filter(|integer| !integer.is_wide);
            let mut operand = 2;
            while operand + 1 < composite.operands.len() {
                let joined = word(operand).zip(word(operand + 1)).map(|(low, high)| high.value << 32 | low.value);
                let holder = Holder::Neighbours { composite: composite.word(1), operand };
                let is_address = joined.is_some_and(|address| is_distinctive(address) && add(address, holder));
                operand += if is_address { 2 } else { 1 };
            }
        }
        let words_from = |least| integers.iter().filter(move |(_, integer)| (least..=WORD).contains(&integer.value));
        let highs = words_from(DISTINCTIVE_HIGH).map(|(&id, integer)| (id, integer.value << 32));
        for (high, start) in highs.filter(|&(_, start)| has_buffer(start, start | WORD)) {
            for (&low, integer) in words_from(DISTINCTIVE_LOW).filter(|&(&low, _)| low != high) {
                add(start | integer.value, Holder::Halves { low, high });
            }
        }
        found
    }

    /// Returns a copy in which each of these addresses has its new value, as a plain constant that no pipeline can
    /// specialize.
    pub fn with_addresses(&self, moved: &[(ConstantAddress, u64)]) -> Result<Self, Error> {
        let integers = self.integers(|_| None);
        let (mut values, mut operands) = (HashMap::new(), HashMap::<Id, Vec<(usize, u64)>>::new());
        for &(found, address) in moved {
            let halves = [address & u64::from(u32::MAX), address >> 32];
            match found.holder {
                Holder::Whole(id) => values.extend([(id, address)]),
                Holder::Halves { low, high } => values.extend([low, high].into_iter().zip(halves)),
                Holder::Neighbours { composite, operand } => {
                    operands.entry(composite).or_default().extend((operand..).zip(halves))
                }
            }
        }

        let mut module = self.clone();
        // A composite gets new constants, because several addresses may share one for their high word.
        let rebuild = |module: &mut Self, composite: &mut Instruction| {
            let changes = operands.get(&composite.word(1)).filter(|_| is_composite(composite));
            for &(operand, value) in changes.into_iter().flatten() {
                let Some(old) = integers.get(&composite.word(operand)) else { continue };
                let id = module.new_id();
                module.globals.push(constant(old.type_id, id, value, false));
                composite.operands[operand] = id;
            }
        };
        for mut global in std::mem::take(&mut module.globals) {
            let id = global.word(1);
            match literal(&global).and(values.get(&id)).zip(integers.get(&id)) {
                Some((&value, old)) => global = constant(old.type_id, id, value, old.is_wide),
                None => rebuild(&mut module, &mut global),
            }
            module.globals.push(global);
        }
        module.edit_code(rebuild);
        module.remove_if(|decorate| {
            decorate.is(Op::Decorate)
                && decorate.word(1) == Decoration::SpecId as u32
                && values.contains_key(&decorate.word(0))
        });
        // The copy is parsed again, so that later edits do not look a changed constant up by its old value.
        Self::parse(&module.to_bytes())
    }
}
