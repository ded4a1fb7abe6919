//! Reads when each execution and label began, which only the timeline holds.
//!
//! A batch's timeline comes just before its records, and begins one slice for each of their timed rows, in order.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::rc::Rc;

use prost::Message;
use prost::encoding::decode_key;
use rustc_hash::FxHashMap;
use shaderprof_base::{Nanoseconds, ObjectId};

use crate::catalog::MAX_LABEL_DEPTH;
use crate::framing::{self, inflate};
use crate::perfetto::{InternedData, SLICE_BEGIN, SLICE_END, TrackDescriptor};
use crate::read::{TraceFile, decode};
use crate::records::{Columns, FACTS_PROGRAMS, Facts, MAX_BATCH_BYTES};
use crate::timeline::Category;
use crate::{Error, Execution, Outcome, WorkKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice<'a> {
    /// An index into the result of [`crate::read`].
    pub process: usize,
    /// A key of the result of [`slices`].
    pub queue: u64,
    /// On the clock of [`shaderprof_base::now_ns`].
    pub start_ns: Nanoseconds,
    pub duration_ns: Nanoseconds,
    pub of: Sliced<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sliced<'a> {
    Work { kind: WorkKind, object: ObjectId, label: u32, size: [u32; 3] },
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

/// A label's start and name. Other slices are open only to be matched with their ends.
type OpenSlice = Option<(Nanoseconds, Rc<str>)>;

#[derive(Default)]
struct Reader {
    queues: BTreeMap<u64, String>,
    open: FxHashMap<u64, Vec<OpenSlice>>,
    /// For each process's timed passes that are still to come, whether its draws have only estimates.
    estimated_passes: FxHashMap<usize, VecDeque<bool>>,
    /// For each queue that is inside such a pass, how many slices are open around the pass.
    withheld_from: FxHashMap<u64, usize>,
}

/// Passes each timed execution to `visit` as it begins, and each label as it ends. Returns the queues' names.
///
/// The inside of a pass is left out if its draws have only estimates, since it is not known when they ran.
pub fn slices(path: &Path, mut visit: impl FnMut(Slice)) -> Result<BTreeMap<u64, String>, Error> {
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
    let mut reader = Reader::default();
    trace.read(&mut |execution| reader.note_estimates(execution))?;
    trace.batches(|process, batch| {
        let end = batches.next().map_or(0, |packet| packet.end);
        // An earlier timeline lost its records when its process was killed.
        let Some(timeline) = std::iter::from_fn(|| timelines.next_if(|packet| packet.end < end)).last() else {
            return Ok(());
        };
        let packets = inflate(&timeline.read(&trace.file, 2 * MAX_BATCH_BYTES)?, MAX_BATCH_BYTES)?;
        let facts: Facts = decode(&batch.facts, FACTS_PROGRAMS)?;
        reader.add(process, &packets, &facts.executions, &mut visit)
    })?;
    Ok(reader.queues)
}

/// Each with its duration.
fn timed_rows(columns: &Columns) -> impl Iterator<Item = (Nanoseconds, Sliced<'static>)> {
    columns.sizes.as_chunks::<3>().0.iter().enumerate().filter_map(|(row, &size)| {
        let Outcome::Measured(duration) = Outcome::decode(*columns.outcomes.get(row)?) else { return None };
        let kind = *WorkKind::ALL.get(*columns.kinds.get(row)? as usize)?;
        let (object, label) = (ObjectId(*columns.objects.get(row)?), *columns.labels.get(row)?);
        Some((duration, Sliced::Work { kind, object, label, size }))
    })
}

impl Reader {
    fn note_estimates(&mut self, &Execution { process, kind, outcome, .. }: &Execution) {
        match (kind, outcome) {
            (WorkKind::Pass, Outcome::Measured(_)) => {
                self.estimated_passes.entry(process).or_default().push_back(false);
            }
            (_, Outcome::Estimate(_)) => {
                if let Some(latest) = self.estimated_passes.get_mut(&process).and_then(VecDeque::back_mut) {
                    *latest = true;
                }
            }
            _ => {}
        }
    }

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
                self.queues.insert(track.uuid, track.name);
            }
            let Some(Event { category, event_type, name, track: queue }) = event else { continue };
            let open = self.open.entry(queue).or_default();
            let is_withheld = self.withheld_from.contains_key(&queue);
            match event_type {
                SLICE_BEGIN if open.len() > 2 * MAX_LABEL_DEPTH => {
                    return Err(Error::Damaged("its slices begin and do not end".into()));
                }
                SLICE_BEGIN if category == Category::Label as u64 => {
                    let name = names.get(&name).cloned().unwrap_or_default();
                    // A label that is begun again and again, and never ended, is one slice and not a staircase.
                    let is_repeat = open.iter().flatten().next_back().is_some_and(|(_, outer)| *outer == name);
                    open.push((!is_repeat && !is_withheld).then_some((timestamp, name)));
                }
                SLICE_BEGIN => {
                    open.push(None);
                    let is_work = (Category::Gpu as u64..=Category::Build as u64).contains(&category);
                    let Some((duration_ns, of)) = is_work.then(|| rows.next()).flatten() else { continue };
                    if matches!(of, Sliced::Work { kind: WorkKind::Pass, .. })
                        && self.estimated_passes.get_mut(&process).and_then(VecDeque::pop_front) == Some(true)
                    {
                        self.withheld_from.insert(queue, open.len() - 1);
                    }
                    if !is_withheld {
                        visit(Slice { process, queue, start_ns: timestamp, duration_ns, of });
                    }
                }
                SLICE_END => {
                    if let Some((start_ns, name)) = open.pop().flatten() {
                        let of = Sliced::Label { name: &name, depth: open.iter().flatten().count() };
                        visit(Slice { process, queue, start_ns, duration_ns: timestamp - start_ns, of });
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
