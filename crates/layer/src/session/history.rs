//! What a trace that starts late must know of the time before: the objects that the program has made and named.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use shaderprof_base::{ModuleHash, ObjectId};
use shaderprof_capture::Origin;
use shaderprof_trace::{Program, Writer};

use super::Event;

#[derive(Default)]
pub struct History {
    devices: BTreeMap<ObjectId, Origin>,
    queues: BTreeMap<ObjectId, String>,
    /// Equal modules are kept once, so a program that makes its pipelines again and again adds nothing here.
    modules: FxHashMap<ModuleHash, Arc<[u8]>>,
    programs: BTreeMap<ObjectId, Program>,
    names: BTreeMap<ObjectId, String>,
    notes: BTreeSet<String>,
}

impl History {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Device(id, origin) => drop(self.devices.insert(*id, (**origin).clone())),
            Event::Queue(id, name) => drop(self.queues.insert(*id, name.clone())),
            Event::Module { hash, bytes, .. } => drop(self.modules.insert(*hash, bytes.clone())),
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

    pub fn write_to(&self, writer: &mut Writer) {
        self.devices.iter().for_each(|(&id, origin)| writer.add_device(id, origin));
        self.queues.iter().for_each(|(&id, name)| writer.add_queue(id, name.clone()));
        self.modules.iter().for_each(|(&hash, bytes)| writer.add_module_if_run(hash, bytes.clone()));
        self.programs.values().for_each(|program| writer.add_program(program.clone()));
        self.names.iter().for_each(|(&id, name)| writer.set_name(id, name));
        self.notes.iter().for_each(|note| writer.note(note));
    }
}
