//! Reads when each execution and label began, which only the timeline holds.
//!
//! A batch's timeline comes just before its records, and begins one slice for each of their timed rows, in order.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use prost::Message;
use prost::encoding::decode_key;
use rustc_hash::FxHashMap;
use shaderprof_base::{LabelId, Nanoseconds, ObjectId};

use crate::catalog::MAX_LABEL_DEPTH;
use crate::framing::{self, inflate};
use crate::perfetto::{InternedData, SLICE_BEGIN, SLICE_END, TrackDescriptor};
use crate::read::{TraceFile, decode};
use crate::records::{Columns, FACTS_LISTS, Facts, MAX_BATCH_BYTES};
use crate::timeline::Category;
use crate::{Error, Outcome, Process, WorkKind};

/// Names one of the timeline's tracks. Each queue of each process has a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId(u64);

/// A stretch of time on a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice<'a> {
    /// The index of its process in the result of [`crate::read`].
    pub process: usize,
    /// The queue that it ran on, which the result of [`slices`] names.
    pub queue: TrackId,
    /// When it began, on the clock of [`shaderprof_base::now_ns`].
    pub start_ns: Nanoseconds,
    pub duration_ns: Nanoseconds,
    pub content: SliceContent<'a>,
}

/// What a slice shows: an execution, or a debug label that has `depth` others around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SliceContent<'a> {
    Work { kind: WorkKind, object: ObjectId, label: LabelId, size: [u32; 3] },
    Label { name: &'a str, depth: usize },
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
    queue_names: BTreeMap<TrackId, String>,
    /// The open slices of each queue, outermost first.
    open: FxHashMap<TrackId, Vec<OpenSlice>>,
    /// How many timed passes of each process have begun.
    passes_seen: FxHashMap<usize, usize>,
    /// For each queue that is inside a pass whose draws have only estimates, how many slices are open around the pass.
    withheld_from: FxHashMap<TrackId, usize>,
}

/// Passes each timed execution to `visit` as it begins, and each label as it ends. Returns the queues' names.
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
    let (queue_names, open, passes_seen, withheld_from) = Default::default();
    let mut reader = Reader { processes, queue_names, open, passes_seen, withheld_from };
    trace.batches(|process, batch| {
        let end = batches.next().map_or(0, |packet| packet.end);
        // The last timeline before a batch is its own. Any earlier one lost its records when its process was killed.
        let Some(timeline) = std::iter::from_fn(|| timelines.next_if(|packet| packet.end < end)).last() else {
            return Ok(());
        };
        let packets = inflate(&timeline.read(&trace.file, 2 * MAX_BATCH_BYTES)?, MAX_BATCH_BYTES)?;
        let facts: Facts = decode(&batch.facts, FACTS_LISTS)?;
        reader.add(process, &packets, &facts.executions, &mut visit)
    })?;
    Ok(reader.queue_names)
}

/// The duration and content of each row that was timed, in the order in which the timeline begins their slices.
fn timed_rows(columns: &Columns) -> impl Iterator<Item = (Nanoseconds, SliceContent<'static>)> {
    columns.sizes.as_chunks::<3>().0.iter().enumerate().filter_map(|(row, &size)| {
        let Outcome::Measured(duration) = Outcome::decode(*columns.outcomes.get(row)?) else { return None };
        let kind = *WorkKind::ALL.get(*columns.kinds.get(row)? as usize)?;
        let (object, label) = (ObjectId(*columns.objects.get(row)?), LabelId(*columns.labels.get(row)?));
        Some((duration, SliceContent::Work { kind, object, label, size }))
    })
}

impl Reader<'_> {
    /// Whether the timed pass that a process begins next has draws with only estimates. A pass that a running program added
    /// after `processes` was read has not been checked, so it is taken to have them.
    fn next_pass_is_estimated(&mut self, process: usize) -> bool {
        let seen = self.passes_seen.entry(process).or_default();
        let is_estimated = self.processes.get(process).and_then(|process| process.is_pass_estimated.get(*seen));
        *seen += 1;
        is_estimated.copied().unwrap_or(true)
    }

    /// Reads one batch's timeline, and matches its slices with the rows of `columns`.
    fn add(
        &mut self,
        process: usize,
        mut packets: &[u8],
        columns: &Columns,
        visit: &mut dyn FnMut(Slice),
    ) -> Result<(), Error> {
        let (mut rows, mut names) = (timed_rows(columns), FxHashMap::<u64, Rc<str>>::default());
        while !packets.is_empty() {
            let packet = decode_key(&mut packets).and_then(|_| Packet::decode_length_delimited(&mut packets));
            let Packet { timestamp, event, interned, track } =
                packet.map_err(|error| Error::Damaged(error.to_string()))?;
            let timestamp = Nanoseconds(timestamp);
            if let Some(interned) = interned {
                names.extend(interned.event_names.into_iter().map(|name| (name.iid, name.text.into())));
            }
            if let Some(track) = track.filter(|track| track.parent_uuid != 0) {
                self.queue_names.insert(TrackId(track.uuid), track.name);
            }
            let Some(Event { category, event_type, name, track }) = event else { continue };
            let queue = TrackId(track);
            let open = self.open.entry(queue).or_default();
            let is_withheld = self.withheld_from.contains_key(&queue);
            match event_type {
                SLICE_BEGIN if open.len() > 2 * MAX_LABEL_DEPTH => {
                    return Err(Error::Damaged("its slices begin and do not end".into()));
                }
                SLICE_BEGIN if category == Category::Label as u64 => {
                    let name = names.get(&name).cloned().unwrap_or_default();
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
                        self.withheld_from.insert(queue, depth);
                    }
                    if !is_withheld {
                        visit(Slice { process, queue, start_ns: timestamp, duration_ns, content });
                    }
                }
                SLICE_END => {
                    if let Some((start_ns, name)) = open.pop().flatten() {
                        let content = SliceContent::Label { name: &name, depth: open.iter().flatten().count() };
                        visit(Slice { process, queue, start_ns, duration_ns: timestamp - start_ns, content });
                    }
                    if self.withheld_from.get(&queue) == Some(&open.len()) {
                        self.withheld_from.remove(&queue);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
