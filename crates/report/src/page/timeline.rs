//! Prepares a trace's slices for the page.
//!
//! A process has a track for its frames and one for each thread. Each of its queues has tracks for its labels, its work,
//! and the draws in its passes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use shaderprof_base::Nanoseconds;
use shaderprof_trace::{self as trace, Process, Slice, SliceContent, TrackId, WorkKind};

use super::bars::{Bar, Bars};
use super::descriptions::{BarKind, Descriptions, WorkKey};
use crate::Summary;
use crate::account::{Account, Frames};

const MOST_WORK_BARS: usize = 1_250_000;
/// The limit for each of labels, calls and frames.
const MOST_OTHER_BARS: usize = 200_000;
const MOST_QUEUES: usize = 16;
/// This many threads have a track each, if they made `LEAST_CALLS`. The others of a process share `SHARED_TRACKS`.
const MOST_THREADS: usize = 4;
const LEAST_CALLS: u64 = 10;
const SHARED_TRACKS: usize = 3;
/// Labels are drawn down to this depth.
const LABEL_TRACKS: usize = 4;

/// What a track's slices come from. Tracks are drawn in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Frames,
    Thread(TrackId),
    OtherThreads,
    Queue(TrackId),
}

/// What a track shows. Labels have a track for each depth, and threads that share tracks have as many as they need.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Frames,
    Calls(usize),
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
    summary: &'a Summary,
    processes: &'a [Process],
    track_names: BTreeMap<TrackId, String>,
    work: Bars<Track>,
    labels: Bars<Track>,
    calls: Bars<Track>,
    frames: Bars<Track>,
    descriptions: Descriptions<'a>,
    /// When each process's current frame began. Its first frame begins with its first slice.
    frame_starts: FxHashMap<usize, Nanoseconds>,
    /// Whether some labels are too deep to be drawn.
    deeper_labels: bool,
    /// How many queues and threads have slices that are not drawn.
    omitted_tracks: usize,
}

impl<'a> Timeline<'a> {
    pub fn read(path: &Path, summary: &'a Summary, processes: &'a [Process]) -> Result<Self, trace::Error> {
        let mut timeline = Self {
            summary,
            processes,
            track_names: BTreeMap::new(),
            work: Bars::new(MOST_WORK_BARS),
            labels: Bars::new(MOST_OTHER_BARS),
            calls: Bars::new(MOST_OTHER_BARS),
            frames: Bars::new(MOST_OTHER_BARS),
            descriptions: Descriptions::default(),
            frame_starts: FxHashMap::default(),
            deeper_labels: false,
            omitted_tracks: 0,
        };
        timeline.track_names = trace::slices(path, processes, |slice| timeline.add(slice))?;
        timeline.add_accounted_frames();
        for bars in timeline.all_bars() {
            bars.finish();
        }
        timeline.omitted_tracks = timeline.drop_idle_queues() + timeline.gather_minor_threads();
        Ok(timeline)
    }

    /// The moment from which the page counts time.
    pub fn origin(&self) -> Nanoseconds {
        let tracks =
            [&self.work, &self.labels, &self.calls, &self.frames].into_iter().flat_map(|bars| bars.tracks.values());
        tracks.filter_map(|bars| Some(bars.first()?.start)).min().unwrap_or_default()
    }

    fn all_bars(&mut self) -> [&mut Bars<Track>; 4] {
        [&mut self.work, &mut self.labels, &mut self.calls, &mut self.frames]
    }

    fn add(&mut self, Slice { process, track, start_ns, duration_ns, content }: Slice) {
        // A program that is still running may have started another process since `processes` was read.
        let Some(Process { catalog, .. }) = self.processes.get(process) else { return };
        let frames = &self.summary.account.frames;
        // Pipelines that were created in skipped frames are in the trace too, and would leave the work at its far end.
        let start_after_skip = frames.all.first().filter(|first| first.number > 0).map(|first| first.start);
        if matches!(content, SliceContent::Call { .. }) && Some(start_ns + duration_ns) < start_after_skip {
            return;
        }
        let frame_start = self.frame_starts.entry(process).or_insert(start_ns);
        let bar = |description, number| Bar::new(start_ns, duration_ns, description, number);
        let on_queue = |row| Track { process, source: Source::Queue(track), row };
        match content {
            SliceContent::Label { depth: LABEL_TRACKS.., .. } => self.deeper_labels = true,
            SliceContent::Label { name, depth } => {
                self.labels.add(on_queue(Row::Labels(depth)), bar(self.descriptions.of_name(BarKind::Label, name), 0));
            }
            SliceContent::Work { kind, object, size, dispatch_id, nth_pass, .. } => {
                let pass_name = (kind == WorkKind::Pass).then(|| self.summary.pass_name(process, nth_pass)).flatten();
                let work = WorkKey { process, kind, object, pass_name, size };
                let description = self.descriptions.of_work(catalog, &self.summary.account.titles, work);
                let row = if kind == WorkKind::Draw { Row::Draws } else { Row::Work };
                self.work.add(on_queue(row), bar(description, dispatch_id.0));
            }
            SliceContent::Call { name, kind } => {
                let description = self.descriptions.of_name(BarKind::of_call(kind), name);
                self.calls
                    .add(Track { process, source: Source::Thread(track), row: Row::Calls(0) }, bar(description, 0));
            }
            // The account has the frames of one process, unless the trace is too old. Any other's come from their marks.
            SliceContent::FrameEnd { .. } if frames.process == process && !frames.all.is_empty() => {}
            SliceContent::FrameEnd { number } => {
                let start = std::mem::replace(frame_start, start_ns).min(start_ns);
                let frame = Bar::new(start, start_ns - start, self.descriptions.of_name(BarKind::Frame, ""), number);
                self.frames.add(Track { process, source: Source::Frames, row: Row::Frames }, frame);
            }
        }
    }

    fn add_accounted_frames(&mut self) {
        let Account { frames: Frames { process, are_presented, all, .. }, frame_times, .. } = &self.summary.account;
        // A program that only submits once has nothing that a reader would call a frame.
        if !are_presented && all.len() < 2 {
            return;
        }
        let causes: FxHashMap<u64, _> = frame_times.hitches.iter().map(|hitch| (hitch.frame, hitch.cause)).collect();
        let track = Track { process: *process, source: Source::Frames, row: Row::Frames };
        for frame in all {
            let description = match causes.get(&frame.number) {
                Some(cause) => self.descriptions.of_name(BarKind::Hitch, cause.name()),
                None => self.descriptions.of_name(BarKind::Frame, ""),
            };
            self.frames.add(track, Bar::new(frame.start, frame.ns(), description, frame.number));
        }
    }

    /// Keeps only the busiest queues, with the frames and threads of their processes. Returns how many other queues
    /// there were.
    fn drop_idle_queues(&mut self) -> usize {
        let busy_ns = |bars: &[Bar]| bars.iter().map(|bar| bar.duration).sum::<Nanoseconds>();
        let work = self.work.tracks.iter().filter(|(track, _)| track.row == Row::Work);
        let mut queues: Vec<_> = work.map(|(&track, bars)| (Reverse(busy_ns(bars)), track)).collect();
        queues.sort_unstable();
        let kept = &queues[..queues.len().min(MOST_QUEUES)];
        for bars in self.all_bars() {
            bars.tracks.retain(|track, _| {
                let mut of_process = kept.iter().filter(|(_, queue)| queue.process == track.process);
                of_process.any(|(_, queue)| queue.source == track.source || !matches!(track.source, Source::Queue(_)))
            });
        }
        queues.len() - kept.len()
    }

    /// Moves the calls of threads that made few to shared tracks, since some programs start a thread for each pipeline
    /// that they create. Returns how many threads have a call for which those tracks had no room.
    fn gather_minor_threads(&mut self) -> usize {
        let calls = |bars: &[Bar]| bars.iter().map(|bar| bar.count).sum::<u64>();
        let mut threads: Vec<_> =
            self.calls.tracks.iter().map(|(&track, bars)| (Reverse(calls(bars)), track)).collect();
        threads.sort_unstable();
        let is_major = |(Reverse(calls), _): &&(Reverse<u64>, Track)| *calls >= LEAST_CALLS;
        let major = threads.iter().take(MOST_THREADS).take_while(is_major).count().max(1);
        let mut minor = Vec::new();
        for &(_, thread) in threads.iter().skip(major) {
            minor.extend(self.calls.tracks.remove(&thread).into_iter().flatten().map(|bar| (thread, bar)));
        }
        minor.sort_by_key(|(_, bar)| bar.start);
        let mut incomplete = BTreeSet::new();
        for (thread, bar) in minor {
            let shared = |index| Track { source: Source::OtherThreads, row: Row::Calls(index), ..thread };
            match (0..SHARED_TRACKS).map(shared).find(|track| self.calls.end_of(track) <= bar.start) {
                Some(track) => self.calls.tracks.entry(track).or_default().push(bar),
                None => _ = incomplete.insert(thread),
            }
        }
        incomplete.len()
    }

    fn caption(&self, Track { process, source, .. }: Track) -> String {
        let Process { name, pid, frames, .. } = &self.processes[process];
        let track_name = |track| self.track_names.get(&track).map(String::as_str);
        match source {
            Source::Frames if *frames == 0 => format!("{name} ({pid}), frames: one for each submit"),
            Source::Frames => format!("{name} ({pid}), frames"),
            Source::Thread(track) => format!("{name} ({pid}), CPU, {}", track_name(track).unwrap_or("thread")),
            Source::OtherThreads => format!("{name} ({pid}), CPU, threads with few calls"),
            Source::Queue(track) => format!("{name} ({pid}), {}", track_name(track).unwrap_or("queue")),
        }
    }

    /// Gives what `script/types.d.ts` calls a `Timeline`, with bars merged until it takes at most `room` bytes. Labels,
    /// calls and frames each get only a small part of that room.
    pub fn into_json(mut self, room: usize) -> io::Result<Value> {
        let descriptions = self.descriptions.to_json();
        let room = room.saturating_sub(descriptions.to_string().len()).max(room / 4);
        let origin = self.origin();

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
                Row::Calls(_) => "calls",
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
            "omitted_tracks": self.omitted_tracks,
        }))
    }
}
