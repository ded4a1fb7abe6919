//! Reads a trace's records, a batch at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::path::Path;

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use shaderprof_base::{DispatchId, LabelId, Nanoseconds, ObjectId};
use shaderprof_capture::{FileKind, Origin};

use crate::columns::visit_executions;
use crate::draws::DrawCheck;
use crate::framing::{self, Packet, inflate};
use crate::records::{self, Batch, Facts, MAX_BATCH_BYTES};
use crate::service::{Caveats, unpack};
use crate::{Call, Catalog, DrawCounts, Error, Outcome, Submit, TargetId, WorkKind};

/// What a trace says about one profiled process, apart from its executions.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// A random number that marks the process's packets. Unlike a pid, it is unique within a trace.
    pub(crate) key: u64,
    pub pid: u32,
    pub name: String,
    /// Whether the process ended cleanly, with everything written.
    pub complete: bool,
    /// It is not complete only because a Perfetto session lacks its end, which the notes say.
    pub is_cut_by_session: bool,
    pub frames: u64,
    pub devices: BTreeMap<ObjectId, Origin>,
    pub catalog: Catalog,
    /// How many executions of shaders were not timed, for each reason.
    pub untimed: BTreeMap<String, u64>,
    pub notes: BTreeSet<String>,
    /// The calls of all its threads, roughly in the order of their ends. An older trace has none.
    pub calls: Vec<Call>,
    /// How many barriers its submits executed.
    pub barriers: u64,
    latest_submit: Option<Submit>,
    /// For each timed pass in order, whether its draws have estimates in place of their own times.
    pub(crate) is_pass_estimated: Vec<bool>,
}

/// One run of a command on the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Execution {
    /// The index of its process in the result of [`read`].
    pub process: usize,
    pub kind: WorkKind,
    /// Its program, its render pass or its command's name, which the process's catalog describes.
    pub object: ObjectId,
    /// The innermost debug label around it.
    pub label: LabelId,
    /// This is meaningful only for a dispatch.
    pub dispatch_id: DispatchId,
    /// Its workgroups, rays or pixels along each axis.
    pub size: [u32; 3],
    /// How many commands it stands for. Draws that were not timed alone share one execution.
    pub count: u32,
    pub outcome: Outcome,
    /// When it began, on the clock of [`shaderprof_base::now_ns`], if it was timed. An older trace does not say.
    pub start: Option<Nanoseconds>,
    /// The submit that ran it. An older trace does not say.
    pub submit: Option<Submit>,
    pub draw_counts: DrawCounts,
    /// For a pass, its attachments.
    pub target: TargetId,
}

/// Passes each execution to `visit`, in each process's order of submission, and returns the processes.
pub fn read(path: &Path, mut visit: impl FnMut(&Execution)) -> Result<Vec<Process>, Error> {
    TraceFile::open(path)?.read(&mut visit)
}

/// Fails for a system trace that is known to lack work, so that its totals mean nothing. Otherwise it gives what a
/// reader must still know of the session.
pub fn expect_whole_session(path: &Path) -> Result<BTreeSet<String>, Error> {
    let caveats = TraceFile::open(path)?.caveats;
    if caveats.lacks_work() { Err(Error::LacksWork) } else { Ok(caveats.notes) }
}

/// An open trace. Whatever is appended after it was opened is not read.
pub(crate) struct TraceFile {
    /// For a system trace, this is a temporary file with the trace of ours that was in it.
    pub file: File,
    pub length: u64,
    pub caveats: Caveats,
}

/// The most fields that a message may have. An empty one takes two bytes in the file but a hundred once decoded, so a
/// damaged file could otherwise exhaust the memory. Writers stay far below this.
const MAX_FIELDS: usize = 1 << 19;
/// Reading a trace's names, labels and programs may take this much memory, plus `CATALOG_RATIO` times its size.
const CATALOG_BYTES: u64 = 64 << 20;
const CATALOG_RATIO: u64 = 64;

/// The number and payload of each of a message's fields, up to the first that is malformed.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (number, wire_type) = decode_key(&mut message).ok()?;
        let before = message;
        skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        let mut payload = &before[..before.len() - message.len()];
        let is_message = wire_type == WireType::LengthDelimited && decode_varint(&mut payload).is_ok();
        Some((number, if is_message { payload } else { &[] }))
    })
}

/// Inflates a message, and decodes it as [`decode_bounded`] does.
pub(crate) fn decode<M: Message + Default>(deflated: &[u8], nested: &[u32]) -> Result<M, Error> {
    decode_bounded(&inflate(deflated, MAX_BATCH_BYTES)?, nested)
}

/// Decodes a message that has at most `MAX_FIELDS` fields. Those inside the fields numbered `nested` count too.
pub(crate) fn decode_bounded<M: Message + Default>(bytes: &[u8], nested: &[u32]) -> Result<M, Error> {
    let count = |(number, payload)| 1 + if nested.contains(&number) { fields(payload).count() } else { 0 };
    if fields(bytes).map(count).sum::<usize>() > MAX_FIELDS {
        return Err(Error::Damaged(format!("a batch has more than the limit of {MAX_FIELDS} records")));
    }
    M::decode(bytes).map_err(|error| Error::Damaged(error.to_string()))
}

impl TraceFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path)?;
        // A program that is still running appends under the same lock, so this length ends a packet.
        let locked = file.lock_shared();
        let length = file.metadata()?.len();
        locked.and_then(|()| file.unlock()).ok();
        match FileKind::of(path)? {
            FileKind::Trace => Ok(Self { file, length, caveats: Caveats::default() }),
            FileKind::SystemTrace => {
                let (file, caveats) = unpack(file, length)?;
                Ok(Self { length: file.metadata()?.len(), file, caveats })
            }
            _ => Err(Error::NotATrace),
        }
    }

    /// Visits each packet that holds `field`.
    pub fn packets(&self, field: u32, mut visit: impl FnMut(Packet) -> Result<(), Error>) -> Result<(), Error> {
        let mut offset = 0;
        while offset < self.length {
            let packet = Packet::at(&self.file, offset, self.length)?;
            if packet.field == framing::VERSION {
                let version = String::from_utf8_lossy(&packet.read(&self.file, 20)?).parse();
                match version.map_err(|_| Error::Damaged("its version is not a number".into()))? {
                    ..=records::VERSION => {}
                    newer => return Err(Error::Newer(newer)),
                }
            } else if packet.field == field {
                visit(packet)?;
            }
            offset = packet.end;
        }
        Ok(())
    }

    /// Visits each batch with the index of its process.
    pub fn batches(&self, mut visit: impl FnMut(usize, Batch) -> Result<(), Error>) -> Result<(), Error> {
        let mut indices = HashMap::new();
        self.packets(framing::BATCH, |packet| {
            let payload = packet.read(&self.file, 2 * MAX_BATCH_BYTES)?;
            let batch = Batch::decode(&payload[..]).map_err(|error| Error::Damaged(error.to_string()))?;
            let next = indices.len();
            visit(*indices.entry(batch.process_key).or_insert(next), batch)
        })
    }

    pub fn read(&self, visit: &mut dyn FnMut(&Execution)) -> Result<Vec<Process>, Error> {
        let mut processes = Vec::new();
        let mut budget = CATALOG_BYTES.saturating_add(self.length.saturating_mul(CATALOG_RATIO));
        let mut check = DrawCheck::new(visit);
        self.batches(|index, batch| {
            let facts: Facts = decode(&batch.facts, records::FACTS_LISTS)?;
            budget = budget.checked_sub(facts.kept_bytes()).ok_or_else(|| {
                Error::Damaged(format!("its names and programs inflate to over {CATALOG_RATIO} times its size"))
            })?;
            processes.resize_with(processes.len().max(index + 1), Process::default);
            let (process, columns) = (&mut processes[index], (&facts.executions, &facts.submits));
            process.key = batch.process_key;
            visit_executions(index, columns, &mut process.latest_submit, &mut |execution| check.add(execution))?;
            process.add(facts)
        })?;
        for (process, shared_out) in check.finish() {
            processes[process].is_pass_estimated = shared_out;
        }
        for process in &mut processes {
            self.caveats.apply(process);
        }
        if processes.is_empty() { Err(Error::Cut(self.length)) } else { Ok(processes) }
    }
}

impl Process {
    /// How many passes have their time shared out among their draws, as [`Outcome::Estimate`].
    pub fn estimated_passes(&self) -> u64 {
        self.is_pass_estimated.iter().filter(|&&is_estimated| is_estimated).count() as u64
    }

    fn add(&mut self, facts: Facts) -> Result<(), Error> {
        if let Some(process) = facts.process {
            (self.pid, self.name) = (process.pid, process.name);
        }
        self.complete = facts.complete;
        self.frames = self.frames.saturating_add(facts.frames);
        for device in facts.devices {
            let origin = serde_json::from_str(&device.text).map_err(|error| Error::Damaged(error.to_string()))?;
            self.devices.insert(ObjectId(device.number), origin);
        }
        self.catalog.programs.extend(facts.programs.into_iter().map(|program| (ObjectId(program.id), program)));
        self.catalog.names.extend(facts.names.into_iter().map(|name| (ObjectId(name.number), name.text)));
        self.catalog.labels.extend(facts.labels);
        self.catalog.targets.extend(facts.targets);
        self.calls.extend(facts.calls.rows()?);
        self.barriers = facts.submits.barriers.iter().fold(self.barriers, |total, &count| total.saturating_add(count));
        for untimed in facts.untimed {
            let count = self.untimed.entry(untimed.text).or_default();
            *count = count.saturating_add(untimed.number);
        }
        self.notes.extend(facts.notes);
        Ok(())
    }
}
