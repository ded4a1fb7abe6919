//! Replaces decoration groups by the plain decorations that they stand for, so that no other code needs to know them.

use rustc_hash::FxHashMap;
use spirv::Op;

use crate::{Error, Id, Instruction};

/// A small module can apply a large group to many targets, so the size of the result has a limit of its own.
const MAX_EXPANDED_WORDS: usize = 1 << 24;

pub(crate) fn expand(globals: &mut Vec<Instruction>) -> Result<(), Error> {
    let declared = globals.iter().filter(|instruction| instruction.is(Op::DecorationGroup));
    let mut groups: FxHashMap<Id, Vec<Instruction>> = declared.map(|group| (group.word(0), Vec::new())).collect();
    if groups.is_empty() {
        return Ok(());
    }
    let mut uses = Vec::new();
    globals.retain(|instruction| {
        let Some(decorations) = groups.get_mut(&instruction.word(0)) else { return true };
        match instruction.op() {
            Some(Op::Decorate | Op::DecorateId | Op::DecorateString) => decorations.push(instruction.clone()),
            Some(Op::GroupDecorate | Op::GroupMemberDecorate) => uses.push(instruction.clone()),
            Some(Op::DecorationGroup | Op::Name) => {}
            // Its first operand is a literal that only happens to equal the group's id.
            _ => return true,
        }
        false
    });

    let mut words = 0;
    for applied in uses {
        let to_members = applied.is(Op::GroupMemberDecorate);
        for decoration in &groups[&applied.word(0)] {
            let op = match (decoration.op(), to_members) {
                (Some(Op::DecorateString), true) => Op::MemberDecorateString,
                (Some(op), false) => op,
                _ => Op::MemberDecorate,
            };
            // A target is an id, or the id of a structure and the number of its member.
            for target in applied.words_from(1).chunks_exact(1 + usize::from(to_members)) {
                let operands = [target, decoration.words_from(1)].concat();
                words += operands.len();
                if words > MAX_EXPANDED_WORDS || operands.len() >= usize::from(u16::MAX) {
                    return Err(Error::Limit { what: "words of grouped decorations", limit: MAX_EXPANDED_WORDS });
                }
                globals.push(Instruction::new(op, &operands));
            }
        }
    }
    Ok(())
}
