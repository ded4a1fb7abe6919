//! Prepares a trace's slices for the page.
//!
//! A process has a track for its frames and one for each thread. Each of its queues has tracks for its labels, its work,
//! and the draws in its passes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{self as trace, Process, Slice, SliceContent, TrackId, WorkKind};

use super::bars::{Bar, Bars};
use super::descriptions::{BarKind, Descriptions, WorkKey};

const MOST_WORK_BARS: usize = 1_250_000;
/// The limit for each of labels, calls and frames.
const MOST_OTHER_BARS: usize = 200_000;
const MOST_QUEUES: usize = 16;
const MOST_THREADS: usize = 6;
/// Labels are drawn down to this depth.
const LABEL_TRACKS: usize = 4;

/// What a track's slices come from. Tracks are drawn in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Frames,
    Thread(TrackId),
    Queue(TrackId),
}

/// What a track shows. Labels have a track for each depth.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Frames,
    Calls,
    Labels(usize),
    Work,
    Draws,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Track {
    process: usize,
    source: Source,
    row: Row,
}

pub struct Timeline<'a> {
    processes: &'a [Process],
    track_names: BTreeMap<TrackId, String>,
    work: Bars<Track>,
    labels: Bars<Track>,
    calls: Bars<Track>,
    frames: Bars<Track>,
    descriptions: Descriptions,
    /// When each process's current frame began. Its first frame begins with its first slice.
    frame_starts: FxHashMap<usize, Nanoseconds>,
    /// Whether some labels are too deep to be drawn.
    deeper_labels: bool,
}

impl<'a> Timeline<'a> {
    pub fn read(path: &Path, processes: &'a [Process]) -> Result<Self, trace::Error> {
        let mut timeline = Self {
            processes,
            track_names: BTreeMap::new(),
            work: Bars::new(MOST_WORK_BARS),
            labels: Bars::new(MOST_OTHER_BARS),
            calls: Bars::new(MOST_OTHER_BARS),
            frames: Bars::new(MOST_OTHER_BARS),
            descriptions: Descriptions::default(),
            frame_starts: FxHashMap::default(),
            deeper_labels: false,
        };
        timeline.track_names = trace::slices(path, processes, |slice| timeline.add(slice))?;
        for bars in timeline.all_bars() {
            bars.finish();
        }
        Ok(timeline)
    }

    fn all_bars(&mut self) -> [&mut Bars<Track>; 4] {
        [&mut self.work, &mut self.labels, &mut self.calls, &mut self.frames]
    }

    fn add(&mut self, Slice { process, track, start_ns, duration_ns, content }: Slice) {
        // A program that is still running may have started another process since `processes` was read.
        let Some(Process { catalog, .. }) = self.processes.get(process) else { return };
        let frame_start = self.frame_starts.entry(process).or_insert(start_ns);
        let bar = |description, number| Bar::new(start_ns, duration_ns, description, number);
        let on_queue = |row| Track { process, source: Source::Queue(track), row };
        match content {
            SliceContent::Label { depth: LABEL_TRACKS.., .. } => self.deeper_labels = true,
            SliceContent::Label { name, depth } => {
                self.labels.add(on_queue(Row::Labels(depth)), bar(self.descriptions.of_name(BarKind::Label, name), 0));
            }
            SliceContent::Work { kind, object, label, size, dispatch_id, .. } => {
                let description = self.descriptions.of_work(catalog, WorkKey { process, kind, object, label, size });
                let row = if kind == WorkKind::Draw { Row::Draws } else { Row::Work };
                self.work.add(on_queue(row), bar(description, dispatch_id.0));
            }
            SliceContent::Call { name, kind } => {
                let description = self.descriptions.of_name(BarKind::of_call(kind), name);
                self.calls.add(Track { process, source: Source::Thread(track), row: Row::Calls }, bar(description, 0));
            }
            SliceContent::FrameEnd { number } => {
                let start = std::mem::replace(frame_start, start_ns).min(start_ns);
                let frame = Bar::new(start, start_ns - start, self.descriptions.of_name(BarKind::Frame, ""), number);
                self.frames.add(Track { process, source: Source::Frames, row: Row::Frames }, frame);
            }
        }
    }

    /// Keeps only the busiest queues, with the frames and the busiest threads of their processes. Returns how many other
    /// queues and threads there were.
    fn drop_idle_tracks(&mut self) -> usize {
        let queues = self.work.busiest_first().into_iter().filter(|track| track.row == Row::Work);
        let (queues, threads) = (Vec::from_iter(queues), self.calls.busiest_first());
        let busy_queues = queues.iter().take(MOST_QUEUES);
        let processes: BTreeSet<usize> = busy_queues.clone().map(|queue| queue.process).collect();
        let busy_threads = threads.iter().filter(|thread| processes.contains(&thread.process)).take(MOST_THREADS);
        let kept: BTreeSet<_> = busy_queues.chain(busy_threads).map(|track| (track.process, track.source)).collect();
        for bars in self.all_bars() {
            bars.tracks.retain(|track, _| match track.source {
                Source::Frames => processes.contains(&track.process),
                source => kept.contains(&(track.process, source)),
            });
        }
        queues.len() + threads.len() - kept.len()
    }

    fn caption(&self, Track { process, source, .. }: Track) -> String {
        let Process { name, pid, .. } = &self.processes[process];
        let track_name = |track| self.track_names.get(&track).map(String::as_str);
        match source {
            Source::Frames => format!("{name} ({pid}), frames"),
            Source::Thread(track) => format!("{name} ({pid}), CPU, {}", track_name(track).unwrap_or("thread")),
            Source::Queue(track) => format!("{name} ({pid}), {}", track_name(track).unwrap_or("queue")),
        }
    }

    /// Gives what `script/types.d.ts` calls a `Timeline`, with bars merged until it takes at most `room` bytes. Labels,
    /// calls and frames each get only a small part of that room.
    pub fn into_json(mut self, room: usize) -> io::Result<Value> {
        let omitted_tracks = self.drop_idle_tracks();
        let descriptions = self.descriptions.to_json();
        let room = room.saturating_sub(descriptions.to_string().len()).max(room / 4);
        let firsts = self.all_bars().into_iter().flat_map(|bars| bars.tracks.values()).filter_map(|bars| bars.first());
        let origin = firsts.map(|bar| bar.start).min().unwrap_or_default();

        let (mut tracks, mut work_room) = (BTreeMap::new(), room);
        for bars in [&mut self.labels, &mut self.calls, &mut self.frames] {
            let (packed, bytes) = bars.packed_within(origin, room / 7)?;
            tracks.extend(packed);
            work_room = work_room.saturating_sub(bytes);
        }
        tracks.extend(self.work.packed_within(origin, work_room)?.0);
        let mut captioned = BTreeSet::new();
        let track = |(track, bars): (Track, Value)| {
            let row = match track.row {
                Row::Frames => "frames",
                Row::Calls => "calls",
                Row::Labels(_) => "labels",
                Row::Work => "work",
                Row::Draws => "draws",
            };
            let caption = captioned.insert((track.process, track.source)).then(|| self.caption(track));
            json!({ "caption": caption, "row": row, "bars": bars })
        };
        Ok(json!({
            "descriptions": descriptions,
            "tracks": tracks.into_iter().map(track).collect::<Vec<_>>(),
            "buckets_ns": {
                "work": self.work.bucket_ns,
                "labels": self.labels.bucket_ns,
                "calls": self.calls.bucket_ns,
                "frames": self.frames.bucket_ns,
            },
            "deeper_labels": self.deeper_labels,
            "omitted_tracks": omitted_tracks,
        }))
    }
}
