//! One process's writer. It gathers a batch, and appends it to the file as whole packets.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;

use prost::Message;
use prost::encoding::message::encode;
use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{DispatchId, LabelId, ModuleHash, Nanoseconds, ObjectId, now_ns};
use shaderprof_capture::{BoundSet, Origin};
use xxhash_rust::xxh3::xxh3_64;

use crate::append::Appender;
use crate::framing::{self, deflate, put_packet};
use crate::perfetto::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use crate::records::{self, Batch, Facts, Label, ProcessRecord, STATES_DISPATCHES, STATES_SETS, Target, Text};
use crate::timeline::{self, Category, Key, Timeline};
use crate::track::Track;
use crate::{
    Attachment, Call, Catalog, DispatchState, DrawCounts, LabelScope, Outcome, Probed, Program, Submit, WorkKind,
};

/// A batch is appended when it reaches this size, which bounds the memory of writer and reader.
const BATCH_BYTES: usize = 1 << 18;
/// The most bytes that a row of the columns takes.
const ROW_BYTES: usize = 66;
/// The most bytes that a draw's counts take, or a row in the table of submits or of calls.
const EXTRA_BYTES: usize = 40;
/// After this many descriptor sets the writer forgets them all, and writes each again when it next appears.
const REMEMBERED_SETS: usize = 1 << 15;
/// The ids of fixed texts start here, far above those of the program's objects.
const FIRST_TEXT_ID: u64 = 1 << 48;

/// What the layer found out about an execution's time.
#[derive(Clone, Copy, Debug)]
pub enum Timing {
    /// It ran between these two moments on the GPU's clock.
    Span { start: Nanoseconds, end: Nanoseconds },
    /// See [`Outcome::InPass`].
    InPass,
    /// It was not timed, for this reason.
    Untimed(&'static str),
}

/// An execution as the layer reports it. Readers get it back as an [`crate::Execution`].
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub kind: WorkKind,
    /// Its program, its render pass, or the result of [`Writer::text_id`] for its command's name.
    pub object: ObjectId,
    pub dispatch_id: DispatchId,
    /// Its workgroups, rays or pixels along each axis.
    pub size: [u32; 3],
    /// How many commands it stands for. Draws that were not timed alone share one execution.
    pub count: u32,
    pub timing: Timing,
}

/// The strings that a program's slices use, as they are interned in the current batch.
#[derive(Clone, Copy)]
struct SliceTexts {
    name: timeline::Text,
    module: timeline::Text,
    entry_point: timeline::Text,
}

/// The latest value of each column that holds differences. Each batch starts again from zeros.
#[derive(Default)]
struct Latest {
    dispatch_id: u64,
    work_end: u64,
    submit_row: u64,
    submit_frame: u64,
    submit_time: u64,
    call_frame: u64,
    call_start: u64,
}

/// Makes `value` the latest, and returns its difference from the one before.
fn step(latest: &mut u64, value: u64) -> i64 {
    value.wrapping_sub(std::mem::replace(latest, value)) as i64
}

fn with_probe_mark(slice_name: String, is_probed: bool) -> String {
    if is_probed { slice_name + " (with probes)" } else { slice_name }
}

/// Adds one process's executions to a trace. Errors are kept until [`Self::flush`] returns them.
pub struct Writer {
    appender: Appender,
    /// The first failure to append. Nothing is written after it.
    failure: Option<io::Error>,
    /// A random number that marks this process's packets. Unlike a pid, it is unique within a trace.
    key: u64,
    pid: u32,
    catalog: Catalog,
    label_ids: FxHashMap<(u32, Arc<str>), u32>,
    text_ids: FxHashMap<&'static str, ObjectId>,
    target_ids: FxHashMap<Vec<Attachment>, u32>,
    known_modules: FxHashSet<ModuleHash>,
    /// The modules that are written only if some work runs them, and the programs that have been looked up in them.
    deferred_modules: FxHashMap<ModuleHash, Arc<[u8]>>,
    programs_that_ran: FxHashSet<ObjectId>,
    known_sets: FxHashSet<u64>,
    known_notes: FxHashSet<String>,
    threads: FxHashSet<u32>,
    tracks: FxHashMap<ObjectId, Track>,
    was_complete: bool,
    next_pass_is_probed: bool,
    next_pass_target: u32,
    next_draw_counts: DrawCounts,

    // The remaining fields hold the batch that is being gathered.
    modules: Vec<(ModuleHash, Vec<u8>)>,
    facts: Facts,
    /// An upper bound on the size of `modules` and `facts`.
    pending_bytes: usize,
    latest: Latest,
    states: Vec<u8>,
    timeline: Timeline,
    slice_texts: FxHashMap<ObjectId, SliceTexts>,
}

impl Writer {
    /// Adds this process to the trace at `path`. With `replace`, the trace of an earlier run is emptied first.
    pub fn open(path: &Path, name: &str, max_bytes: Option<u64>, replace: bool) -> io::Result<Self> {
        let pid = std::process::id();
        let key = RandomState::new().hash_one((pid, now_ns()));
        let mut writer = Self {
            appender: Appender::open(path, max_bytes, replace)?,
            failure: None,
            key,
            pid,
            catalog: Catalog::default(),
            label_ids: FxHashMap::default(),
            text_ids: FxHashMap::default(),
            target_ids: FxHashMap::default(),
            known_modules: FxHashSet::default(),
            deferred_modules: FxHashMap::default(),
            programs_that_ran: FxHashSet::default(),
            known_sets: FxHashSet::default(),
            known_notes: FxHashSet::default(),
            threads: FxHashSet::default(),
            tracks: FxHashMap::default(),
            was_complete: false,
            next_pass_is_probed: false,
            next_pass_target: 0,
            next_draw_counts: DrawCounts::default(),
            modules: Vec::new(),
            facts: Facts { process: Some(ProcessRecord { pid, name: name.to_owned() }), ..Facts::default() },
            pending_bytes: name.len() + 1,
            latest: Latest::default(),
            states: Vec::new(),
            // Perfetto keeps sequence 1 for itself.
            timeline: Timeline::new(pid + 2),
            slice_texts: FxHashMap::default(),
        };
        let process = Some(ProcessDescriptor { pid, name: name.to_owned() });
        writer.timeline.describe(TrackDescriptor { uuid: writer.uuid(0), process, ..TrackDescriptor::default() });
        writer.flush(false)?;
        Ok(writer)
    }

    /// The id of one of this process's tracks. The process itself is 0, threads have odd numbers, and queues even ones.
    fn uuid(&self, number: u64) -> u64 {
        (self.key >> 24 | 1 << 40) + number
    }

    pub fn add_device(&mut self, id: ObjectId, origin: &Origin) {
        let text = serde_json::to_string(origin).unwrap_or_default();
        self.make_room(text.len());
        self.facts.devices.push(Text { number: id.0, text });
    }

    pub fn add_queue(&mut self, id: ObjectId, name: String) {
        let uuid = self.uuid(id.0 * 2);
        self.tracks.entry(id).or_insert_with(|| Track::new(uuid));
        self.timeline.describe(TrackDescriptor { uuid, name, parent_uuid: self.uuid(0), ..TrackDescriptor::default() });
    }

    pub fn add_module(&mut self, hash: ModuleHash, module: &[u8]) {
        if let Some(Ok(deflated)) = self.known_modules.insert(hash).then(|| deflate(module)) {
            self.make_room(deflated.len());
            self.modules.push((hash, deflated));
        }
    }

    /// Adds a module once some work runs it. A game that has been running for a while has thousands that none will.
    pub fn add_module_if_run(&mut self, hash: ModuleHash, module: Arc<[u8]>) {
        self.deferred_modules.insert(hash, module);
    }

    fn add_deferred_modules(&mut self, program: ObjectId) {
        let stages = self.catalog.programs.get(&program).map_or(&[][..], |program| &program.stages);
        let hashes = stages.iter().filter_map(|stage| Some(ModuleHash(stage.module_hash[..].try_into().ok()?)));
        for hash in hashes.collect::<Vec<_>>() {
            if let Some(module) = self.deferred_modules.remove(&hash) {
                self.add_module(hash, &module);
            }
        }
    }

    pub fn add_program(&mut self, mut program: Program) {
        self.make_room(program.encoded_len());
        self.facts.programs.push(program.clone());
        program.compute_shader = String::new();
        self.catalog.programs.insert(ObjectId(program.id), program);
    }

    /// Writes a shader's results at once, in place of any earlier ones with this `id`.
    pub fn add_probed(&mut self, id: ObjectId, probed: &Probed) {
        // The results refer to names and a module that may not be in the file yet.
        if self.pending_bytes > 0 || self.was_complete {
            self.append_batch(false);
        }
        if self.failure.is_none() {
            self.failure = probed.packet(self.key, id).and_then(|packet| self.appender.append(&[], &packet)).err();
        }
    }

    /// Says whether the pass that is added next draws with a probed shader, so that its slice can show that.
    pub fn mark_next_pass_probed(&mut self, is_probed: bool) {
        self.next_pass_is_probed = is_probed;
    }

    /// Says what the pass that is added next draws to.
    pub fn set_next_pass_attachments(&mut self, attachments: &[Attachment]) {
        self.next_pass_target = self.target_ids.get(attachments).copied().unwrap_or_else(|| {
            let (target, id) = (Target { attachments: attachments.to_vec() }, self.target_ids.len() as u32 + 1);
            self.make_room(target.encoded_len());
            self.facts.targets.push(target);
            self.target_ids.insert(attachments.to_vec(), id);
            id
        });
    }

    /// Says what the device counted in the draw that is added next.
    pub fn set_next_draw_counts(&mut self, counts: DrawCounts) {
        self.next_draw_counts = counts;
    }

    pub fn set_name(&mut self, id: ObjectId, name: &str) {
        self.make_room(name.len());
        self.facts.names.push(Text { number: id.0, text: name.to_owned() });
        self.catalog.names.insert(id, name.to_owned());
        self.slice_texts.clear();
    }

    /// The id of a fixed text, such as a command's name. The text is stored the first time that it is used.
    pub fn text_id(&mut self, text: &'static str) -> ObjectId {
        let next = ObjectId(FIRST_TEXT_ID + self.text_ids.len() as u64);
        let id = *self.text_ids.entry(text).or_insert(next);
        if id == next {
            self.set_name(id, text);
        }
        id
    }

    /// Adds a sentence that a reader of the figures must know. Repeats of it are dropped.
    pub fn note(&mut self, note: &str) {
        if !self.known_notes.contains(note) {
            self.known_notes.insert(note.to_owned());
            self.make_room(note.len());
            self.facts.notes.push(note.to_owned());
        }
    }

    /// Stores a descriptor set, and returns the hash by which a [`DispatchState`] refers to it.
    pub fn add_set(&mut self, set: &BoundSet) -> u64 {
        let text = serde_json::to_string(set).unwrap_or_default();
        let hash = xxh3_64(text.as_bytes());
        if self.known_sets.len() == REMEMBERED_SETS {
            self.known_sets.clear();
        }
        // A set that is too large for readers is left out. Extracting a dispatch that uses it then reports that.
        if text.len() < records::MAX_BATCH_BYTES as usize / 2 && self.known_sets.insert(hash) {
            self.make_room(0);
            encode(STATES_SETS, &Text { number: hash, text }, &mut self.states);
        }
        hash
    }

    pub fn add_state(&mut self, state: &DispatchState) {
        encode(STATES_DISPATCHES, state, &mut self.states);
    }

    /// Says that the executions which are added next are those of this submit.
    pub fn begin_submit(&mut self, Submit { frame, at, barriers }: Submit) {
        self.make_room(EXTRA_BYTES);
        let (columns, latest) = (&mut self.facts.submits, &mut self.latest);
        columns.first_rows.push(step(&mut latest.submit_row, self.facts.executions.kinds.len() as u64));
        columns.frames.push(step(&mut latest.submit_frame, frame));
        columns.times.push(step(&mut latest.submit_time, at.0));
        columns.barriers.push(barriers);
    }

    /// Adds a call of the Vulkan command `name`, with a slice on the track of the thread `tid`.
    pub fn call(&mut self, tid: u32, name: &str, Call { kind, frame, start, end, created }: Call) {
        self.make_room(EXTRA_BYTES);
        let (columns, latest) = (&mut self.facts.calls, &mut self.latest);
        columns.kinds.push(kind as u32);
        columns.frames.push(step(&mut latest.call_frame, frame));
        columns.starts.push(step(&mut latest.call_start, start.0));
        columns.durations.push((end - start).0);
        columns.created.push(created);

        let uuid = self.uuid(u64::from(tid) * 2 + 1);
        if self.threads.insert(tid) {
            let thread = Some(ThreadDescriptor { pid: self.pid, tid });
            self.timeline.describe(TrackDescriptor { uuid, thread, ..TrackDescriptor::default() });
        }
        let name = self.timeline.text(name);
        self.timeline.begin(uuid, start, Category::Cpu, name);
        self.timeline.end(uuid, end);
    }

    pub fn frame(&mut self, number: u64, at: Nanoseconds) {
        self.make_room(0);
        self.facts.frames += 1;
        let name = self.timeline.text(&format!("frame {number}"));
        self.timeline.instant(self.uuid(0), at, Category::Frame, name);
    }

    /// Begins a label, or ends the innermost if there is no name.
    pub fn label(&mut self, queue: ObjectId, scope: LabelScope, name: Option<Arc<str>>) {
        match (self.tracks.get_mut(&queue), name) {
            (Some(track), Some(name)) => track.push_label(scope, name),
            (Some(track), None) => track.pop_label(scope),
            (None, _) => {}
        }
    }

    /// Sets what is added to a queue's GPU times to put them on the timeline.
    pub fn set_clock_offset(&mut self, queue: ObjectId, offset: Nanoseconds<i64>) {
        if let Some(track) = self.tracks.get_mut(&queue) {
            track.offset = offset;
        }
    }

    /// Adds an execution, and returns what it was charged. A pass stays open until [`Self::end_pass`].
    pub fn work(&mut self, queue: ObjectId, work: &Work) -> Outcome {
        if !self.deferred_modules.is_empty() && self.programs_that_ran.insert(work.object) {
            self.add_deferred_modules(work.object);
        }
        self.make_room(ROW_BYTES + if work.kind == WorkKind::Draw { EXTRA_BYTES } else { 0 });
        let label = self.label_id(queue);
        let outcome = match work.timing {
            Timing::Span { start, end } => self.slice(queue, work, label, start, end),
            Timing::InPass => Outcome::InPass,
            Timing::Untimed(reason) => {
                if work.kind.runs_shaders() {
                    self.count_untimed(work.count, reason);
                } else {
                    self.note(&format!("Some passes, copies or builds were not timed: {reason}."));
                }
                Outcome::Untimed
            }
        };
        let id = if work.kind.is_dispatch() { work.dispatch_id.0 } else { self.latest.dispatch_id };
        let columns = &mut self.facts.executions;
        columns.kinds.push(work.kind as u32);
        columns.objects.push(work.object.0);
        columns.labels.push(label);
        columns.dispatch_ids.push(step(&mut self.latest.dispatch_id, id));
        columns.sizes.extend(work.size);
        columns.counts.push(work.count);
        columns.outcomes.push(outcome.encode());
        match work.kind {
            WorkKind::Draw => columns.draw_counts.extend(std::mem::take(&mut self.next_draw_counts).encode()),
            WorkKind::Pass => columns.targets.push(std::mem::take(&mut self.next_pass_target)),
            _ => {}
        }
        outcome
    }

    pub fn end_pass(&mut self, queue: ObjectId) {
        if let Some(track) = self.tracks.get_mut(&queue) {
            track.end_pass(&mut self.timeline);
        }
    }

    /// Counts executions of shaders that have no time.
    pub fn count_untimed(&mut self, count: u32, reason: &'static str) {
        self.pending_bytes += 1;
        if let Some(entry) = self.facts.untimed.iter_mut().find(|entry| entry.text == reason) {
            entry.number += u64::from(count);
        } else {
            self.facts.untimed.push(Text { number: count.into(), text: reason.to_owned() });
        }
    }

    /// The id of the innermost label on a queue. Labels that the trace does not have yet are added to it.
    fn label_id(&mut self, queue: ObjectId) -> u32 {
        let Some(track) = self.tracks.get_mut(&queue) else { return 0 };
        let id = track.label_id.unwrap_or_else(|| {
            track.label_names().fold(0, |parent, name| {
                *self.label_ids.entry((parent, name.clone())).or_insert_with(|| {
                    let label = Label { parent, name: name.to_string() };
                    self.pending_bytes += label.encoded_len();
                    self.facts.labels.push(label.clone());
                    self.catalog.labels.push(label);
                    self.catalog.labels.len() as u32
                })
            })
        });
        *track.label_id.insert(id)
    }

    /// Adds a timed execution to the timeline, and returns the time that it was charged.
    fn slice(&mut self, queue: ObjectId, work: &Work, label: u32, start: Nanoseconds, end: Nanoseconds) -> Outcome {
        let (category, name) = match work.kind {
            WorkKind::Dispatch | WorkKind::IndirectDispatch => (Category::Gpu, self.texts_of(work.object).name),
            WorkKind::Draw => (Category::Draw, self.texts_of(work.object).name),
            WorkKind::Rays => (Category::Rays, self.texts_of(work.object).name),
            WorkKind::Pass => {
                let name = self.catalog.pass_name(work.object, LabelId(label), work.size);
                (Category::Pass, self.timeline.text(&with_probe_mark(name, self.next_pass_is_probed)))
            }
            WorkKind::Copy => (Category::Copy, self.timeline.text(self.catalog.name(work.object).unwrap_or("copy"))),
            WorkKind::Submit => {
                (Category::Pass, self.timeline.text(self.catalog.name(work.object).unwrap_or("submit")))
            }
            WorkKind::Build => (Category::Build, self.timeline.text(self.catalog.name(work.object).unwrap_or("build"))),
        };
        let Some(track) = self.tracks.get_mut(&queue) else { return Outcome::Untimed };
        let (at, duration) = track.place(&mut self.timeline, start, end);
        self.facts.executions.gaps.push(step(&mut self.latest.work_end, at.0));
        self.latest.work_end = (at + duration).0;
        if let Some(texts) = self.slice_texts.get(&work.object).filter(|_| work.kind.is_dispatch()) {
            if work.kind == WorkKind::Dispatch {
                for (key, count) in [Key::GroupCountX, Key::GroupCountY, Key::GroupCountZ].into_iter().zip(work.size) {
                    self.timeline.annotate_number(key, count.into());
                }
            }
            self.timeline.annotate_text(Key::Shader, texts.module);
            self.timeline.annotate_text(Key::ShaderName, texts.entry_point);
            self.timeline.annotate_number(Key::DispatchId, work.dispatch_id.0);
        }
        self.timeline.begin(track.uuid, at, category, name);
        match work.kind {
            WorkKind::Pass => track.begin_pass(at, duration),
            _ => self.timeline.end(track.uuid, at + duration),
        }
        Outcome::Measured(duration)
    }

    fn texts_of(&mut self, program: ObjectId) -> SliceTexts {
        *self.slice_texts.entry(program).or_insert_with(|| {
            let mut names: Vec<String> = self.catalog.shaders(program).into_iter().map(|shader| shader.name).collect();
            names.dedup();
            let stage = self.catalog.programs.get(&program).and_then(|program| program.stages.first());
            SliceTexts {
                name: self
                    .timeline
                    .text(&with_probe_mark(names.join(" + "), self.catalog.probed_stages(program).next().is_some())),
                module: self.timeline.text(&format!("vksp_s{}", stage.map_or(0, |stage| stage.module_number))),
                entry_point: self.timeline.text(stage.map_or("", |stage| &stage.entry_point)),
            }
        })
    }

    /// Appends the batch if it is full. This is called before each addition, and `bytes` is how much that adds to the
    /// facts or the modules.
    fn make_room(&mut self, bytes: usize) {
        if self.pending_bytes.max(self.states.len()).max(self.timeline.len()) >= BATCH_BYTES {
            self.append_batch(false);
        }
        self.pending_bytes += bytes + 1;
    }

    /// Appends what has gathered. `complete` says that the process may end now with nothing lost.
    pub fn flush(&mut self, complete: bool) -> io::Result<()> {
        for track in self.tracks.values_mut() {
            track.close_labels(&mut self.timeline, complete);
        }
        if self.pending_bytes + self.timeline.len() > 0 || complete != self.was_complete {
            self.append_batch(complete);
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    fn append_batch(&mut self, complete: bool) {
        let facts = Facts { complete, ..std::mem::take(&mut self.facts) };
        if self.failure.is_none() {
            self.failure = self.append(&facts).err();
        }
        (self.was_complete, self.pending_bytes, self.latest) = (complete, 0, Latest::default());
        self.modules.clear();
        self.states.clear();
        self.timeline.clear();
        self.slice_texts.clear();
    }

    fn append(&mut self, facts: &Facts) -> io::Result<()> {
        let mut packets = Vec::new();
        if self.timeline.len() > 0 {
            put_packet(&mut packets, framing::TIMELINE, &deflate(self.timeline.bytes())?);
        }
        let batch =
            Batch { process_key: self.key, facts: deflate(&facts.encode_to_vec())?, states: deflate(&self.states)? };
        put_packet(&mut packets, framing::BATCH, &batch.encode_to_vec());
        self.appender.append(&self.modules, &packets)
    }
}
