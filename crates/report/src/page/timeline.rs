//! Prepares a trace's slices for the page. Each queue has tracks for its labels, its work, and the draws in its passes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use shaderprof_base::{LabelId, Nanoseconds, ObjectId};
use shaderprof_trace::{self as trace, Catalog, Process, Slice, SliceContent, TrackId, WorkKind};

use super::bars::{self, Bar, Bars};

const MOST_WORK_BARS: usize = 1_250_000;
const MOST_LABEL_BARS: usize = 200_000;
const MOST_QUEUES: usize = 16;
/// Labels are drawn down to this depth.
const LABEL_TRACKS: usize = 4;
/// Beyond this many descriptions, a new one loses its size, or for a label its name. Beyond twice as many, every new
/// one loses its name.
const MOST_DESCRIPTIONS: usize = 5000;
const MOST_REMEMBERED: usize = 1 << 16;

/// The index of a process, and one of its queues.
type Queue = (usize, TrackId);

/// Which of a queue's tracks a bar is on. Labels have a track for each depth.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Labels(usize),
    Work,
    Draws,
}

/// What kind of thing a bar shows. The page has these names in its text.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum BarKind {
    Label,
    Dispatch,
    #[serde(rename = "indirect dispatch")]
    IndirectDispatch,
    Draw,
    #[serde(rename = "ray launch")]
    RayLaunch,
    Pass,
    Copy,
    Build,
}

/// What a bar shows. Many bars share one description.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct BarDescription {
    kind: BarKind,
    name: String,
    hashes: Vec<String>,
    size: Option<[u32; 3]>,
}

pub struct Timeline<'a> {
    processes: &'a [Process],
    queues: BTreeMap<TrackId, String>,
    work: Bars<(Queue, Row)>,
    labels: Bars<(Queue, Row)>,
    /// Each description, with the index by which bars refer to it.
    descriptions: FxHashMap<BarDescription, usize>,
    /// The index of the description of work that was seen before. Describing it again would take far longer.
    remembered: FxHashMap<(usize, WorkKind, ObjectId, LabelId, [u32; 3]), usize>,
    /// Whether some labels are too deep to be drawn.
    deeper_labels: bool,
}

impl BarDescription {
    fn named(kind: BarKind, name: &str) -> Self {
        Self { kind, name: name.into(), hashes: Vec::new(), size: None }
    }

    fn of_work(catalog: &Catalog, kind: WorkKind, id: ObjectId, label: LabelId, size: [u32; 3]) -> Self {
        let shaders = if kind.runs_shaders() { catalog.shaders(id) } else { Vec::new() };
        let mut names: Vec<&str> = shaders.iter().map(|shader| shader.name.as_str()).collect();
        names.dedup();
        let (bar_kind, name) = match kind {
            WorkKind::Dispatch => (BarKind::Dispatch, names.join(" + ")),
            WorkKind::IndirectDispatch => (BarKind::IndirectDispatch, names.join(" + ")),
            WorkKind::Draw => (BarKind::Draw, names.join(" + ")),
            WorkKind::Rays => (BarKind::RayLaunch, names.join(" + ")),
            WorkKind::Pass => (BarKind::Pass, catalog.pass_name(id, label, size)),
            WorkKind::Copy => (BarKind::Copy, catalog.name(id).unwrap_or("copy").into()),
            WorkKind::Build => (BarKind::Build, catalog.name(id).unwrap_or("build").into()),
        };
        let has_size = matches!(kind, WorkKind::Dispatch | WorkKind::Rays) && size != [0; 3];
        let hashes = shaders.iter().map(|shader| shader.hash.to_string()).collect();
        Self { kind: bar_kind, name, hashes, size: has_size.then_some(size) }
    }
}

impl<'a> Timeline<'a> {
    pub fn read(path: &Path, processes: &'a [Process]) -> Result<Self, trace::Error> {
        let mut timeline = Self {
            processes,
            queues: BTreeMap::new(),
            work: Bars::new(MOST_WORK_BARS),
            labels: Bars::new(MOST_LABEL_BARS),
            descriptions: FxHashMap::default(),
            remembered: FxHashMap::default(),
            deeper_labels: false,
        };
        timeline.queues = trace::slices(path, processes, |slice| timeline.add(slice))?;
        timeline.work.finish();
        timeline.labels.finish();
        Ok(timeline)
    }

    fn add(&mut self, Slice { process, queue, start_ns, duration_ns, content }: Slice) {
        // A program that is still running may have started another process since `processes` was read.
        let Some(Process { catalog, .. }) = self.processes.get(process) else { return };
        let bar = |description| Bar { start: start_ns, duration: duration_ns, count: 1, description };
        match content {
            SliceContent::Label { depth: LABEL_TRACKS.., .. } => self.deeper_labels = true,
            SliceContent::Label { name, depth } => {
                let description = self.index_of(BarDescription::named(BarKind::Label, name));
                self.labels.add(((process, queue), Row::Labels(depth)), bar(description));
            }
            SliceContent::Work { kind, object: id, label, size } => {
                let key = (process, kind, id, if kind == WorkKind::Pass { label } else { LabelId::NONE }, size);
                let description = self.remembered.get(&key).copied().unwrap_or_else(|| {
                    let description = self.index_of(BarDescription::of_work(catalog, kind, id, label, size));
                    if self.remembered.len() < MOST_REMEMBERED {
                        self.remembered.insert(key, description);
                    }
                    description
                });
                let row = if kind == WorkKind::Draw { Row::Draws } else { Row::Work };
                self.work.add(((process, queue), row), bar(description));
            }
        }
    }

    fn index_of(&mut self, mut description: BarDescription) -> usize {
        let next = self.descriptions.len();
        if next >= MOST_DESCRIPTIONS && !self.descriptions.contains_key(&description) {
            description.size = None;
            if description.kind == BarKind::Label
                || (next >= 2 * MOST_DESCRIPTIONS && !self.descriptions.contains_key(&description))
            {
                description = BarDescription::named(description.kind, "(too many to name)");
            }
        }
        *self.descriptions.entry(description).or_insert(next)
    }

    /// Keeps only the busiest queues, and returns how many others there were.
    fn drop_idle_queues(&mut self) -> usize {
        let work = self.work.tracks.iter().filter(|((_, row), _)| *row == Row::Work);
        let busy_ns = |bars: &[Bar]| bars.iter().map(|bar| bar.duration).sum::<Nanoseconds>();
        let mut queues: Vec<_> = work.map(|(&(queue, _), bars)| (Reverse(busy_ns(bars)), queue)).collect();
        queues.sort_unstable();
        let dropped = queues.len().saturating_sub(MOST_QUEUES);
        queues.truncate(MOST_QUEUES);
        for bars in [&mut self.work, &mut self.labels] {
            bars.tracks.retain(|(queue, _), _| queues.iter().any(|(_, kept)| kept == queue));
        }
        dropped
    }

    /// Gives what `script/types.d.ts` calls a `Timeline`, with bars merged until it takes at most `room` bytes. Labels
    /// get only a small part of that room.
    pub fn into_json(mut self, room: usize) -> io::Result<Value> {
        let omitted_queues = self.drop_idle_queues();
        let mut descriptions: Vec<(BarDescription, usize)> = self.descriptions.drain().collect();
        descriptions.sort_unstable_by_key(|&(_, index)| index);
        let descriptions: Value = descriptions.into_iter().map(|(description, _)| json!(description)).collect();
        let room = room.saturating_sub(descriptions.to_string().len()).max(room / 4);
        let firsts = self.work.tracks.values().chain(self.labels.tracks.values()).filter_map(|bars| bars.first());
        let origin = firsts.map(|bar| bar.start).min().unwrap_or_default();

        let (mut tracks, label_bytes) = packed_within(&mut self.labels, origin, room / 6)?;
        tracks.append(&mut packed_within(&mut self.work, origin, room.saturating_sub(label_bytes))?.0);
        let track = |(((process, queue), row), bars): ((Queue, Row), Value)| {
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
            "descriptions": descriptions,
            "tracks": tracks.into_iter().map(track).collect::<Vec<_>>(),
            "bucket_ns": self.work.bucket_ns,
            "label_bucket_ns": self.labels.bucket_ns,
            "deeper_labels": self.deeper_labels,
            "omitted_queues": omitted_queues,
        }))
    }
}

/// Packs the tracks, merging their bars until they fit in `room` bytes if that is possible. Also returns their size.
fn packed_within<Track: Copy + Ord>(
    bars: &mut Bars<Track>,
    origin: Nanoseconds,
    room: usize,
) -> io::Result<(BTreeMap<Track, Value>, usize)> {
    let mut can_shrink = true;
    loop {
        let tracks = bars.tracks.iter().map(|(&track, bars)| Ok((track, bars::packed(bars, origin)?)));
        let tracks: BTreeMap<Track, Value> = tracks.collect::<io::Result<_>>()?;
        let bytes = tracks.values().map(|track| track.to_string().len()).sum();
        if bytes <= room || !can_shrink {
            return Ok((tracks, bytes));
        }
        can_shrink = bars.halve();
    }
}
