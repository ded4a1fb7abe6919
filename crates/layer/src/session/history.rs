//! What a trace that starts late must know of the time before: the objects that the program has made and named.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use shaderprof_base::{ModuleHash, ObjectId};
use shaderprof_capture::Origin;
use shaderprof_trace::{Program, Writer};

use super::events::Event;

#[derive(Default)]
pub struct History {
    devices: BTreeMap<ObjectId, Origin>,
    queues: BTreeMap<ObjectId, String>,
    /// The layer's own record of a module shares these bytes for as long as it exists.
    modules: BTreeMap<ObjectId, (ModuleHash, Arc<[u8]>)>,
    /// How many modules were left when the unused ones were last forgotten.
    modules_kept: usize,
    programs: BTreeMap<ObjectId, Program>,
    names: BTreeMap<ObjectId, String>,
    notes: BTreeSet<String>,
}

impl History {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Device(id, origin) => drop(self.devices.insert(*id, (**origin).clone())),
            Event::Queue(id, name) => drop(self.queues.insert(*id, name.clone())),
            Event::Module { id, hash, bytes, .. } => drop(self.modules.insert(*id, (*hash, bytes.clone()))),
            Event::Program(program) => drop(self.programs.insert(ObjectId(program.id), (**program).clone())),
            Event::Destroyed(id) => {
                self.programs.remove(id);
                self.names.remove(id);
            }
            Event::Name(id, name) => drop(self.names.insert(*id, name.clone())),
            Event::Note(note) => drop(self.notes.insert(note.clone())),
            Event::NotProbed(..) | Event::Call { .. } | Event::Frame { .. } => {}
        }
    }

    /// The modules that no more programs can be made from. It looks only whenever their number has doubled.
    pub fn destroyed_modules(&self) -> Vec<ObjectId> {
        let modules = self.modules.iter().take_while(|_| self.modules.len() > 2 * self.modules_kept);
        modules.filter(|(_, (_, bytes))| Arc::strong_count(bytes) == 1).map(|(&id, _)| id).collect()
    }

    /// Forgets those of the `destroyed` modules that no program needs. The events up to now must have been added since
    /// they were listed, or a program that was just made from one could be missed.
    pub fn forget_unused(&mut self, destroyed: Vec<ObjectId>) {
        if destroyed.is_empty() {
            return;
        }
        let stages = || self.programs.values().flat_map(|program| &program.stages);
        let naming: FxHashSet<u64> = stages().flat_map(|stage| stage.named_by.iter().copied()).collect();
        let mut needed: FxHashSet<&[u8]> = stages().map(|stage| &stage.module_hash[..]).collect();
        for id in destroyed.into_iter().filter(|id| !naming.contains(&id.0)) {
            self.names.remove(&id);
            if !self.modules.get(&id).is_some_and(|(hash, _)| needed.remove(&hash.0[..])) {
                self.modules.remove(&id);
            }
        }
        self.modules_kept = self.modules.len();
    }

    pub fn write_to(&self, writer: &mut Writer) {
        self.devices.iter().for_each(|(&id, origin)| writer.add_device(id, origin));
        self.queues.iter().for_each(|(&id, name)| writer.add_queue(id, name.clone()));
        self.modules.values().for_each(|(hash, bytes)| writer.add_module_if_run(*hash, bytes.clone()));
        self.programs.values().for_each(|program| writer.add_program(program.clone()));
        self.names.iter().for_each(|(&id, name)| writer.set_name(id, name));
        self.notes.iter().for_each(|note| writer.note(note));
    }
}

#[cfg(test)]
mod tests {
    use shaderprof_trace::StageRecord;

    use super::*;

    #[test]
    fn a_module_is_kept_while_it_exists_or_a_program_has_it() {
        let (mut history, codes) =
            (History::default(), [b"held", b"used", b"gone"].map(|code| Arc::<[u8]>::from(&code[..])));
        for (bytes, id) in codes.iter().cloned().zip(1..) {
            history.add(&Event::Module { id: ObjectId(id), number: 0, hash: ModuleHash::of(&bytes), bytes });
        }
        let stages = vec![StageRecord { module_hash: ModuleHash::of(b"used").0.into(), ..StageRecord::default() }];
        history.add(&Event::Program(Box::new(Program { id: 9, stages, ..Program::default() })));
        let _held = { codes }.into_iter().next();
        history.forget_unused(history.destroyed_modules());
        assert_eq!(Vec::from_iter(history.modules.into_keys()), [ObjectId(1), ObjectId(2)]);
    }
}
