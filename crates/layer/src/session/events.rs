//! Facts that a program's thread hands to the collector, which writes them to the trace.

use std::sync::Arc;

use shaderprof_base::{ModuleHash, Nanoseconds, ObjectId};
use shaderprof_capture::Origin;
use shaderprof_trace::{Call, Probed, Program, Writer};

pub enum Event {
    Device(ObjectId, Box<Origin>),
    /// A new queue, or a new name for one.
    Queue(ObjectId, String),
    Module {
        id: ObjectId,
        number: u32,
        hash: ModuleHash,
        bytes: Arc<[u8]>,
    },
    Program(Box<Program>),
    /// The program has destroyed this pipeline or shader object.
    Destroyed(ObjectId),
    Name(ObjectId, String),
    /// A warning for the report.
    Note(String),
    /// The reason why a shader has no probes.
    NotProbed(ObjectId, Box<Probed>),
    /// A call that one of the program's threads made.
    Call {
        thread: u32,
        name: &'static str,
        call: Call,
    },
    Frame {
        number: u64,
        at: Nanoseconds,
    },
}

impl Event {
    pub fn write_to(self, writer: &mut Writer) {
        match self {
            Self::Device(id, origin) => writer.add_device(id, &origin),
            Self::Queue(id, name) => writer.add_queue(id, name),
            Self::Module { hash, bytes, .. } => writer.add_module(hash, &bytes),
            Self::Program(program) => writer.add_program(*program),
            Self::Destroyed(_) => {}
            Self::Name(id, name) => writer.set_name(id, &name),
            Self::Note(note) => writer.note(&note),
            Self::NotProbed(id, refusal) => writer.add_probed(id, &refusal),
            Self::Call { thread, name, call } => writer.call(thread, name, call),
            Self::Frame { number, at } => writer.frame(number, at),
        }
    }
}
