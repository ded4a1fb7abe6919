//! A trace's slices as lanes: for each queue its labels, its work, and the draws inside its passes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use shaderprof_base::ObjectId;
use shaderprof_trace::{self as trace, Catalog, Process, Slice, Sliced, WorkKind};

use super::bars::{self, Bar, Bars};

const MOST_WORK_BARS: usize = 1_250_000;
const MOST_LABEL_BARS: usize = 200_000;
const MOST_QUEUES: usize = 16;
const LABEL_LANES: usize = 4;
/// Past this many subjects a new one loses its size, or a label its name. Past twice as many, all lose their names.
const MOST_SUBJECTS: usize = 5000;
const MOST_REMEMBERED: usize = 1 << 16;

/// A process's index and a queue's key.
type Queue = (usize, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Labels(usize),
    Work,
    Draws,
}

/// What a bar is of.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
struct Subject {
    kind: &'static str,
    name: String,
    hashes: Vec<String>,
    size: Option<[u32; 3]>,
}

pub struct Timeline<'a> {
    processes: &'a [Process],
    queues: BTreeMap<u64, String>,
    work: Bars<(Queue, Row)>,
    labels: Bars<(Queue, Row)>,
    subjects: FxHashMap<Subject, usize>,
    /// Naming a slice takes far longer than finding it here.
    remembered: FxHashMap<(usize, WorkKind, ObjectId, u32, [u32; 3]), usize>,
    deeper_labels: bool,
}

impl Subject {
    fn of_work(catalog: &Catalog, kind: WorkKind, id: ObjectId, label: u32, size: [u32; 3]) -> Self {
        let shaders = if kind.runs_shaders() { catalog.shaders(id) } else { Vec::new() };
        let mut names: Vec<&str> = shaders.iter().map(|shader| shader.name.as_str()).collect();
        names.dedup();
        let (word, name) = match kind {
            WorkKind::Dispatch => ("dispatch", names.join(" + ")),
            WorkKind::IndirectDispatch => ("indirect dispatch", names.join(" + ")),
            WorkKind::Draw => ("draw", names.join(" + ")),
            WorkKind::Rays => ("ray launch", names.join(" + ")),
            WorkKind::Pass => ("pass", catalog.pass_name(id, label, size)),
            WorkKind::Copy => ("copy", catalog.name(id).unwrap_or("copy").into()),
            WorkKind::Build => ("build", catalog.name(id).unwrap_or("build").into()),
        };
        let has_size = matches!(kind, WorkKind::Dispatch | WorkKind::Rays) && size != [0; 3];
        let hashes = shaders.iter().map(|shader| shader.hash.to_string()).collect();
        Self { kind: word, name, hashes, size: has_size.then_some(size) }
    }
}

impl<'a> Timeline<'a> {
    pub fn read(path: &Path, processes: &'a [Process]) -> Result<Self, trace::Error> {
        let mut timeline = Self {
            processes,
            queues: BTreeMap::new(),
            work: Bars::new(MOST_WORK_BARS),
            labels: Bars::new(MOST_LABEL_BARS),
            subjects: FxHashMap::default(),
            remembered: FxHashMap::default(),
            deeper_labels: false,
        };
        timeline.queues = trace::slices(path, |slice| timeline.add(slice))?;
        timeline.work.finish();
        timeline.labels.finish();
        Ok(timeline)
    }

    fn add(&mut self, Slice { process, queue, start_ns, duration_ns, of }: Slice) {
        // A program that is still running may have started another since the first reading.
        let Some(Process { catalog, .. }) = self.processes.get(process) else { return };
        let bar = |subject| Bar { start: start_ns.0, duration: duration_ns.0, count: 1, subject };
        match of {
            Sliced::Label { depth: LABEL_LANES.., .. } => self.deeper_labels = true,
            Sliced::Label { name, depth } => {
                let subject = self.index_of(Subject { kind: "label", name: name.into(), ..Subject::default() });
                self.labels.add(((process, queue), Row::Labels(depth)), bar(subject));
            }
            Sliced::Work { kind, object: id, label, size } => {
                let key = (process, kind, id, if kind == WorkKind::Pass { label } else { 0 }, size);
                let subject = self.remembered.get(&key).copied().unwrap_or_else(|| {
                    let subject = self.index_of(Subject::of_work(catalog, kind, id, label, size));
                    self.remembered.extend((self.remembered.len() < MOST_REMEMBERED).then_some((key, subject)));
                    subject
                });
                let row = if kind == WorkKind::Draw { Row::Draws } else { Row::Work };
                self.work.add(((process, queue), row), bar(subject));
            }
        }
    }

    fn index_of(&mut self, mut subject: Subject) -> usize {
        let next = self.subjects.len();
        if next >= MOST_SUBJECTS && !self.subjects.contains_key(&subject) {
            subject.size = None;
            if subject.kind == "label" || (next >= 2 * MOST_SUBJECTS && !self.subjects.contains_key(&subject)) {
                subject = Subject { kind: subject.kind, name: "(too many to name)".into(), ..Subject::default() };
            }
        }
        *self.subjects.entry(subject).or_insert(next)
    }

    /// Keeps the busiest queues, and counts the others.
    fn drop_idle_queues(&mut self) -> usize {
        let work = self.work.lanes.iter().filter(|((_, row), _)| *row == Row::Work);
        let busy_ns = |bars: &[Bar]| bars.iter().fold(0, |sum: u64, bar| sum.saturating_add(bar.duration));
        let mut queues: Vec<_> = work.map(|(&(queue, _), bars)| (Reverse(busy_ns(bars)), queue)).collect();
        queues.sort_unstable();
        let dropped = queues.len().saturating_sub(MOST_QUEUES);
        queues.truncate(MOST_QUEUES);
        for bars in [&mut self.work, &mut self.labels] {
            bars.lanes.retain(|(queue, _), _| queues.iter().any(|(_, kept)| kept == queue));
        }
        dropped
    }

    /// A `Timeline` of `script/types.d.ts`, merged until it takes at most `room` bytes. Labels give way first.
    pub fn into_json(mut self, room: usize) -> io::Result<Value> {
        let omitted_queues = self.drop_idle_queues();
        let mut subjects: Vec<(Subject, usize)> = self.subjects.drain().collect();
        subjects.sort_unstable_by_key(|&(_, index)| index);
        let subjects: Value = subjects.into_iter().map(|(subject, _)| json!(subject)).collect();
        let room = room.saturating_sub(subjects.to_string().len()).max(room / 4);
        let firsts = self.work.lanes.values().chain(self.labels.lanes.values()).filter_map(|bars| bars.first());
        let origin = firsts.map(|bar| bar.start).min().unwrap_or(0);

        let (mut lanes, label_bytes) = packed_within(&mut self.labels, origin, room / 6)?;
        lanes.append(&mut packed_within(&mut self.work, origin, room.saturating_sub(label_bytes))?.0);
        let lane = |(((process, queue), row), bars): ((Queue, Row), Value)| {
            let Process { name, pid, .. } = &self.processes[process];
            let queue = self.queues.get(&queue).map_or("queue", String::as_str);
            let row = match row {
                Row::Labels(_) => "labels",
                Row::Work => "work",
                Row::Draws => "draws",
            };
            json!({ "queue": format!("{name} ({pid}), {queue}"), "row": row, "bars": bars })
        };
        Ok(json!({
            "subjects": subjects,
            "lanes": lanes.into_iter().map(lane).collect::<Vec<_>>(),
            "bucket_ns": self.work.bucket_ns,
            "label_bucket_ns": self.labels.bucket_ns,
            "deeper_labels": self.deeper_labels,
            "omitted_queues": omitted_queues,
        }))
    }
}

/// The lanes, and the bytes that they take.
fn packed_within<Lane: Copy + Ord>(
    bars: &mut Bars<Lane>,
    origin: u64,
    room: usize,
) -> io::Result<(BTreeMap<Lane, Value>, usize)> {
    let mut can_shrink = true;
    loop {
        let lanes = bars.lanes.iter().map(|(&lane, bars)| Ok((lane, bars::packed(bars, origin)?)));
        let lanes: BTreeMap<Lane, Value> = lanes.collect::<io::Result<_>>()?;
        let bytes = lanes.values().map(|lane| lane.to_string().len()).sum();
        if bytes <= room || !can_shrink {
            return Ok((lanes, bytes));
        }
        can_shrink = bars.halve();
    }
}
