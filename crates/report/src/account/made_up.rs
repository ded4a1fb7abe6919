//! Writes made-up traces for tests. Times are in milliseconds.

use std::path::PathBuf;

use shaderprof_base::{DispatchId, DriverTraits, Nanoseconds, ObjectId, Stage};
use shaderprof_capture::Origin;
use shaderprof_trace::{
    Attachment, Call, CallKind, DrawCounts, Program, StageRecord, Submit, Timing, Work, WorkKind, Writer,
};
use tempfile::TempDir;

use crate::Summary;

pub const LAVAPIPE: DriverTraits = DriverTraits {
    is_software: true,
    defers_timestamps: true,
    compiles_at_first_use: true,
    stalls_at_timestamps: false,
};

pub fn ms(milliseconds: f64) -> Nanoseconds {
    Nanoseconds((milliseconds * 1e6).round() as u64)
}

/// A program that does one thing after another.
pub struct Run {
    pub path: PathBuf,
    pub writer: Writer,
    pub queue: ObjectId,
    pub now: Nanoseconds,
    pub frame: u64,
    /// Whether frames end at presents, and not at submits.
    pub presents: bool,
    pub last_id: u64,
    pub _folder: TempDir,
}

impl Run {
    pub fn on(driver: DriverTraits) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("t.pftrace");
        let mut writer = Writer::open(&path, "test", None, false).unwrap();
        writer.add_device(ObjectId(1), &Origin { driver_traits: Some(driver), ..Origin::default() });
        for queue in [2, 3] {
            writer.add_queue(ObjectId(queue), "queue".into());
        }
        Self {
            path,
            writer,
            queue: ObjectId(2),
            now: ms(1000.0),
            frame: 0,
            presents: false,
            last_id: 10,
            _folder: folder,
        }
    }

    pub fn new() -> Self {
        Self::on(DriverTraits::default())
    }

    /// Creates a pipeline. Each stage has a name and a hash.
    pub fn pipeline(&mut self, stages: &[(Stage, &str, u8)]) -> ObjectId {
        let record = |&(stage, name, hash): &(Stage, &str, u8)| StageRecord {
            stage_name: stage.to_string(),
            entry_point: name.into(),
            hash: u64::from_be_bytes([hash; 8]),
            ..StageRecord::default()
        };
        self.last_id += 1;
        let (id, stages, created_in_frame) = (self.last_id, stages.iter().map(record).collect(), Some(self.frame));
        self.writer.add_program(Program { id, stages, created_in_frame, ..Program::default() });
        ObjectId(id)
    }

    pub fn kernel(&mut self, name: &str, hash: u8) -> ObjectId {
        self.pipeline(&[(Stage::Compute, name, hash)])
    }

    pub fn painter(&mut self, hash: u8) -> ObjectId {
        self.pipeline(&[(Stage::Vertex, "place", 1), (Stage::Fragment, "paint", hash)])
    }

    pub fn pause(&mut self, milliseconds: f64) {
        self.now += ms(milliseconds);
    }

    pub fn call(&mut self, kind: CallKind, milliseconds: f64) {
        let (start, created) = (self.now, u32::from(kind == CallKind::CreatePipelines));
        self.pause(milliseconds);
        self.writer.call(1, "call", Call { kind, frame: self.frame, start, end: self.now, created });
        if kind.is_present() {
            self.writer.frame(self.frame, self.now);
            self.frame += 1;
        }
    }

    /// Submits what `work` adds, with two barriers, and waits for it.
    pub fn submit(&mut self, work: impl FnOnce(&mut Self)) {
        self.call(CallKind::Submit, 0.0);
        self.writer.begin_submit(Submit { frame: self.frame, at: self.now, barriers: 2 });
        work(self);
        self.call(CallKind::Wait, 0.0);
        self.frame += u64::from(!self.presents);
    }

    pub fn work(&mut self, kind: WorkKind, object: ObjectId, size: [u32; 3], milliseconds: f64) {
        let timing = Timing::Span { start: self.now, end: self.now + ms(milliseconds) };
        self.writer.work(self.queue, &Work { kind, object, dispatch_id: DispatchId(7), size, count: 1, timing });
        self.pause(milliseconds);
    }

    pub fn dispatch(&mut self, kernel: ObjectId, milliseconds: f64) {
        self.work(WorkKind::Dispatch, kernel, [1; 3], milliseconds);
    }

    pub fn command(&mut self, kind: WorkKind, name: &'static str, milliseconds: f64) {
        let name = self.writer.text_id(name);
        self.work(kind, name, [0; 3], milliseconds);
    }

    /// A pass to the image with this number. Each draw has a pipeline, primitives, fragments and a time.
    pub fn pass(&mut self, image: u32, own_ms: f64, draws: &[(ObjectId, u64, u64, f64)]) {
        let (start, whole_ms) = (self.now, own_ms + draws.iter().map(|draw| draw.3).sum::<f64>());
        let format = if image < 5 { "R8_UNORM" } else { "D32_SFLOAT" };
        self.writer.set_next_pass_attachments(&[Attachment {
            format: format.into(),
            number: image,
            ..Default::default()
        }]);
        self.work(WorkKind::Pass, ObjectId::NONE, [100, 100, 1], whole_ms);
        self.now = start;
        for &(pipeline, primitives, fragments, milliseconds) in draws {
            let [vertices, primitives, fragments] = [primitives * 3, primitives, fragments].map(Some);
            self.writer.set_next_draw_counts(DrawCounts { vertices, primitives, fragments });
            self.work(WorkKind::Draw, pipeline, [0; 3], milliseconds);
        }
        self.writer.end_pass(self.queue);
        self.now = start + ms(whole_ms);
    }

    pub fn summary(&mut self) -> Summary {
        self.writer.flush(true).unwrap();
        Summary::of_trace(&self.path).unwrap()
    }
}
