//! Reads the timeline's slices: executions, labels, calls on the CPU and the ends of frames.
//!
//! A batch's timeline comes just before its records. It begins one slice for each of their timed executions, and one
//! for each of their calls, in order.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use prost::Message;
use prost::encoding::decode_key;
use rustc_hash::FxHashMap;
use shaderprof_base::{DispatchId, LabelId, Nanoseconds, ObjectId};

use crate::catalog::MAX_LABEL_DEPTH;
use crate::columns::visit_executions;
use crate::framing::{self, inflate};
use crate::perfetto::{INSTANT, InternedData, SLICE_BEGIN, SLICE_END, TrackDescriptor};
use crate::read::{TraceFile, decode};
use crate::records::{FACTS_LISTS, Facts, MAX_BATCH_BYTES};
use crate::timeline::Category;
use crate::{CallKind, Error, Execution, Outcome, Process, WorkKind};

/// Names one of the timeline's tracks. Each process has a track, and so has each of its queues and threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId(u64);

/// A stretch of time on a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice<'a> {
    /// The index of its process in the result of [`crate::read`].
    pub process: usize,
    /// Its queue or thread, which the result of [`slices`] names. A frame's end is on the track of its process.
    pub track: TrackId,
    /// When it began, on the clock of [`shaderprof_base::now_ns`].
    pub start_ns: Nanoseconds,
    pub duration_ns: Nanoseconds,
    pub content: SliceContent<'a>,
}

/// What a slice shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SliceContent<'a> {
    /// An execution. `nth_pass` is how many passes its process had begun before it, timed or not. The other fields
    /// are those of [`Execution`].
    Work { kind: WorkKind, object: ObjectId, label: LabelId, size: [u32; 3], dispatch_id: DispatchId, nth_pass: usize },
    /// A debug label that has `depth` others around it.
    Label { name: &'a str, depth: usize },
    /// A call of the Vulkan command `name` on the CPU. An older trace does not give its kind.
    Call { name: &'a str, kind: Option<CallKind> },
    /// The present that ends a frame. Its slice has no duration.
    FrameEnd { number: u64 },
}

/// A `TracePacket` without its annotations, which would take most of the time to decode.
#[derive(Message)]
struct Packet {
    #[prost(uint64, tag = "8")]
    timestamp: u64,
    #[prost(message, tag = "11")]
    event: Option<Event>,
    #[prost(message, boxed, tag = "12")]
    interned: Option<Box<InternedData>>,
    #[prost(message, boxed, tag = "60")]
    track: Option<Box<TrackDescriptor>>,
}

/// A `TrackEvent` without its annotations.
#[derive(Message)]
struct Event {
    #[prost(uint64, tag = "3")]
    category: u64,
    #[prost(int32, tag = "9")]
    event_type: i32,
    #[prost(uint64, tag = "10")]
    name: u64,
    #[prost(uint64, tag = "11")]
    track: u64,
}

/// A slice that has begun and not ended. A label that will be reported has its start and name here. Any other slice is
/// `None`, and is kept only so that its end can be matched with it.
type OpenSlice = Option<(Nanoseconds, Rc<str>)>;

struct Reader<'a> {
    processes: &'a [Process],
    track_names: BTreeMap<TrackId, String>,
    /// The start, name and kind of the call that each thread is in. Calls do not nest.
    open_calls: FxHashMap<TrackId, (Nanoseconds, Rc<str>, Option<CallKind>)>,
    /// The open slices of each queue, outermost first.
    open: FxHashMap<TrackId, Vec<OpenSlice>>,
    /// How many passes the records of each process have had.
    passes_read: FxHashMap<usize, usize>,
    /// How many timed passes of each process have begun.
    passes_seen: FxHashMap<usize, usize>,
    /// For each queue that is inside a pass whose draws have only estimates, how many slices are open around the pass.
    withheld_from: FxHashMap<TrackId, usize>,
}

/// Passes each timed execution to `visit` as it begins, and each label and call as it ends. Returns the names of the
/// queues and threads.
///
/// `processes` is what [`crate::read`] returned. It says which passes' draws have only estimates. The inside of such
/// a pass is left out, since it is not known when its draws ran.
pub fn slices(
    path: &Path,
    processes: &[Process],
    mut visit: impl FnMut(Slice),
) -> Result<BTreeMap<TrackId, String>, Error> {
    let trace = TraceFile::open(path)?;
    let packets_of = |field| {
        let mut packets = Vec::new();
        let listed = trace.packets(field, |packet| {
            packets.push(packet);
            Ok(())
        });
        listed.map(|()| packets.into_iter().peekable())
    };
    let (mut timelines, mut batches) = (packets_of(framing::TIMELINE)?, packets_of(framing::BATCH)?);
    let (track_names, open_calls, open, passes_read, passes_seen, withheld_from) = Default::default();
    let mut reader = Reader { processes, track_names, open_calls, open, passes_read, passes_seen, withheld_from };
    trace.batches(|process, batch| {
        let end = batches.next().map_or(0, |packet| packet.end);
        // The last timeline before a batch is its own. Any earlier one lost its records when its process was killed.
        let Some(timeline) = std::iter::from_fn(|| timelines.next_if(|packet| packet.end < end)).last() else {
            return Ok(());
        };
        let packets = inflate(&timeline.read(&trace.file, 2 * MAX_BATCH_BYTES)?, MAX_BATCH_BYTES)?;
        let facts: Facts = decode(&batch.facts, FACTS_LISTS)?;
        reader.add(process, &packets, &facts, &mut visit)
    })?;
    Ok(reader.track_names)
}

/// The duration and content of each row that was timed, in the order in which the timeline begins their slices.
/// `passes` counts the passes of the process.
fn timed_rows(facts: &Facts, passes: &mut usize) -> Result<Vec<(Nanoseconds, SliceContent<'static>)>, Error> {
    let mut rows = Vec::new();
    visit_executions(0, (&facts.executions, &facts.submits), &mut None, &mut |execution| {
        let Execution { kind, object, label, size, dispatch_id, outcome, .. } = *execution;
        let nth_pass = *passes;
        *passes += usize::from(kind == WorkKind::Pass);
        if let Outcome::Measured(duration) = outcome {
            rows.push((duration, SliceContent::Work { kind, object, label, size, dispatch_id, nth_pass }));
        }
    })?;
    Ok(rows)
}

impl Reader<'_> {
    fn name_track(&mut self, track: TrackDescriptor) {
        if let Some(thread) = track.thread {
            self.track_names.insert(TrackId(track.uuid), format!("thread {}", thread.tid));
        } else if track.parent_uuid != 0 {
            self.track_names.insert(TrackId(track.uuid), track.name);
        }
    }

    /// Whether the timed pass that a process begins next has draws with only estimates. A pass that a running program added
    /// after `processes` was read has not been checked, so it is taken to have them.
    fn next_pass_is_estimated(&mut self, process: usize) -> bool {
        let seen = self.passes_seen.entry(process).or_default();
        let is_estimated = self.processes.get(process).and_then(|process| process.is_pass_estimated.get(*seen));
        *seen += 1;
        is_estimated.copied().unwrap_or(true)
    }

    /// Reads one batch's timeline, and matches its slices with the rows of `facts`.
    fn add(
        &mut self,
        process: usize,
        mut packets: &[u8],
        facts: &Facts,
        visit: &mut dyn FnMut(Slice),
    ) -> Result<(), Error> {
        let mut rows = timed_rows(facts, self.passes_read.entry(process).or_default())?.into_iter();
        let mut names = FxHashMap::<u64, Rc<str>>::default();
        let mut call_kinds = facts.calls.kinds.iter().map(|&kind| CallKind::ALL.get(kind as usize).copied());
        while !packets.is_empty() {
            let packet = decode_key(&mut packets).and_then(|_| Packet::decode_length_delimited(&mut packets));
            let Packet { timestamp, event, interned, track } =
                packet.map_err(|error| Error::Damaged(error.to_string()))?;
            let timestamp = Nanoseconds(timestamp);
            if let Some(interned) = interned {
                names.extend(interned.event_names.into_iter().map(|name| (name.iid, name.text.into())));
            }
            if let Some(track) = track {
                self.name_track(*track);
            }
            let Some(Event { category, event_type, name, track }) = event else { continue };
            let track = TrackId(track);
            let name = || names.get(&name).cloned().unwrap_or_default();
            let open = self.open.entry(track).or_default();
            let is_withheld = self.withheld_from.contains_key(&track);
            match event_type {
                INSTANT if category == Category::Frame as u64 => {
                    if let Some(Ok(number)) = name().strip_prefix("frame ").map(str::parse) {
                        let content = SliceContent::FrameEnd { number };
                        visit(Slice { process, track, start_ns: timestamp, duration_ns: Nanoseconds(0), content });
                    }
                }
                SLICE_BEGIN if category == Category::Cpu as u64 => {
                    self.open_calls.insert(track, (timestamp, name(), call_kinds.next().flatten()));
                }
                SLICE_BEGIN if open.len() > 2 * MAX_LABEL_DEPTH => {
                    return Err(Error::Damaged("its slices begin and do not end".into()));
                }
                SLICE_BEGIN if category == Category::Label as u64 => {
                    let name = name();
                    // A label that is begun again and again and never ended is shown once, and not inside itself.
                    let is_repeat = open.iter().flatten().next_back().is_some_and(|(_, outer)| *outer == name);
                    open.push((!is_repeat && !is_withheld).then_some((timestamp, name)));
                }
                SLICE_BEGIN => {
                    let depth = open.len();
                    open.push(None);
                    let is_work = (Category::Gpu as u64..=Category::Build as u64).contains(&category);
                    let Some((duration_ns, content)) = is_work.then(|| rows.next()).flatten() else { continue };
                    if matches!(content, SliceContent::Work { kind: WorkKind::Pass, .. })
                        && self.next_pass_is_estimated(process)
                    {
                        self.withheld_from.insert(track, depth);
                    }
                    if !is_withheld {
                        visit(Slice { process, track, start_ns: timestamp, duration_ns, content });
                    }
                }
                SLICE_END => {
                    if let Some((start_ns, name, kind)) = self.open_calls.remove(&track) {
                        let content = SliceContent::Call { name: &name, kind };
                        visit(Slice { process, track, start_ns, duration_ns: timestamp - start_ns, content });
                    } else if let Some((start_ns, name)) = open.pop().flatten() {
                        let content = SliceContent::Label { name: &name, depth: open.iter().flatten().count() };
                        visit(Slice { process, track, start_ns, duration_ns: timestamp - start_ns, content });
                    }
                    if self.withheld_from.get(&track) == Some(&open.len()) {
                        self.withheld_from.remove(&track);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
