//! The tool that saves a dispatch with what it read and wrote.
//!
//! When the chosen dispatch is recorded, copies of its resources are recorded around it (`target`). At its first
//! submit the descriptors are final, and anything that those copies missed is copied around the whole command buffer
//! (`job`). When that has run, the collector's thread writes the file (`save`).

mod job;
mod needs;
mod requests;
mod save;
mod staging;
mod target;

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_base::ObjectId;
use shaderprof_gpu::Commands;
use shaderprof_trace::{ShaderInfo, StageRecord, Writer};
use vulkanalia::vk;

use job::Job;
use requests::RequestList;
pub use requests::Requests;
use target::Target;

use crate::device::{Device, Queue};
use crate::recording::{
    Created, Encoder, ExecutedSecondary, Finished, GroupNeeds, Recording, RecordingObserver, Stamp, SubmissionObserver,
    Tool, Work,
};
use crate::stack::on_own_stack;
use crate::tracking::{Attachments, Program};

pub struct Capture {
    requests: &'static Requests,
    /// The shaders that are not compute shaders, by each object that may yet give them a name. A user who selects
    /// one of them gets an error that says so.
    other_stages: Mutex<FxHashMap<ObjectId, Vec<StageRecord>>>,
}

impl Capture {
    pub fn new(requests: &'static Requests) -> Self {
        Self { requests, other_stages: Mutex::default() }
    }
}

impl Tool for Capture {
    fn programs_created(&self, device: &Device, created: &Created) {
        if !self.requests.current().selects_by_shader() {
            return;
        }
        for (info, program) in created.stages().filter(|(info, _)| info.stage != vk::ShaderStageFlags::COMPUTE) {
            let Some(stage) = info.known_stage() else { continue };
            let named_by = [info.module.id, program.id];
            let stage = info.record_as(stage, named_by.into());
            for object in named_by {
                self.other_stages.lock().entry(object).or_default().push(stage.clone());
            }
            self.requests.current().refuse_if_selected(&device.objects.shader_info(&stage));
        }
    }

    fn object_named(&self, device: &Device, object: ObjectId, _: &str) {
        let stages = self.other_stages.lock().get(&object).cloned();
        for stage in stages.iter().flatten() {
            self.requests.current().refuse_if_selected(&device.objects.shader_info(stage));
        }
    }

    fn begin_recording(&self, _: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        let requests = Some(self.requests.current()).filter(|requests| !requests.is_empty())?;
        Some(Box::new(Targets { requests, list: Vec::new(), shaders: KnownShaders::default() }))
    }

    fn begin_submission(&self, _: &Queue, _: bool) -> Option<Box<dyn SubmissionObserver>> {
        Some(Box::new(Jobs::default()))
    }
}

/// The chosen dispatches in one command buffer. If there are any, this is attached to its recording.
struct Targets {
    requests: RequestList,
    list: Vec<Target>,
    shaders: KnownShaders,
}

/// The shaders of one recording under their present names. Looking a name up takes a lock, so it is not done for
/// each dispatch.
#[derive(Default)]
struct KnownShaders {
    by_program: FxHashMap<ObjectId, ShaderInfo>,
    names_given: u64,
}

impl KnownShaders {
    fn of(&mut self, device: &Device, program: &Program) -> Option<&ShaderInfo> {
        let (stage, names_given) = (program.stages.first()?, device.objects.names_given());
        if std::mem::replace(&mut self.names_given, names_given) != names_given {
            self.by_program.clear();
        }
        Some(self.by_program.entry(program.id).or_insert_with(|| device.objects.shader_info(stage)))
    }
}

fn targets_of(recording: &Recording) -> &[Target] {
    recording.attachments.get::<Targets>().map_or(&[], |targets| &targets.list)
}

impl RecordingObserver for Targets {
    fn before_work(&mut self, encoder: &mut Encoder, work: &Work, program: Option<&Arc<Program>>) {
        let (Work::Dispatch { id, grid, arguments }, Some(program)) = (*work, program) else { return };
        let shader = self.requests.selects_by_shader().then(|| self.shaders.of(&encoder.device, program)).flatten();
        let size = (!encoder.device.session.frames.is_in_second_half_of_window()).then_some(grid.groups);
        if let Some(request) = self.requests.choosing(id, size, program, shader) {
            on_own_stack(|| self.list.push(Target::begin(request, encoder, id, program, grid, arguments)));
            encoder.time_next_work();
        }
    }

    fn after_work(&mut self, encoder: &mut Encoder, work: &Work, _: Option<&Arc<Program>>, stamps: [Stamp; 2]) {
        if let (Work::Dispatch { id, .. }, Some(target)) = (*work, self.list.last_mut())
            && target.dispatch_id == id
        {
            target.end(encoder.commands(), stamps);
        }
    }

    fn after_secondary(&mut self, encoder: &mut Encoder, secondary: &ExecutedSecondary) {
        for target in targets_of(secondary.recording) {
            // Only the first execution of a chosen dispatch is saved.
            if !self.list.iter().any(|earlier| std::ptr::eq(earlier.request, target.request)) {
                self.list.push(target.in_primary(encoder, secondary));
            }
        }
    }

    fn end(self: Box<Self>, attachments: &Attachments) {
        if !self.list.is_empty() {
            attachments.attach(*self);
        }
    }
}

/// The captures that one submission makes.
#[derive(Default)]
struct Jobs {
    /// Each job has the index of its execution.
    list: Vec<(Job, usize)>,
    /// Where the jobs of the newest group start.
    group_start: usize,
}

impl SubmissionObserver for Jobs {
    fn needs_own_group(&self, recording: &Recording) -> bool {
        !targets_of(recording).is_empty()
    }

    fn add_group(&mut self, queue: &Queue, group: &[&Arc<Recording>], first_execution: usize) -> GroupNeeds {
        self.group_start = self.list.len();
        for (recording, execution) in group.iter().zip(first_execution..) {
            let started =
                targets_of(recording).iter().filter_map(|target| Job::start(&queue.device, recording, target));
            self.list.extend(started.map(|job| (job, execution)));
        }
        let has_jobs = self.list.len() > self.group_start;
        GroupNeeds { commands_before: has_jobs, commands_after: has_jobs, timestamps: has_jobs, whole_time: false }
    }

    fn record_before(&mut self, commands: Commands) {
        for (job, _) in &self.list[self.group_start..] {
            job.record_before(commands);
        }
    }

    fn record_after(&mut self, device: &Device, commands: Commands) {
        for (job, _) in &mut self.list[self.group_start..] {
            job.record_after(device, commands);
        }
    }

    fn give_up(&mut self, first_execution: usize, reason: &'static str) {
        for (job, _) in self.list.extract_if(.., |(_, execution)| *execution >= first_execution) {
            job.fail(reason);
        }
    }

    fn is_essential(&self) -> bool {
        !self.list.is_empty()
    }

    fn finished(&mut self, finished: &Finished, _: Option<&mut Writer>) {
        for (job, execution) in &mut self.list {
            let timestamps = finished
                .executions
                .get(*execution)
                .and_then(|run| Some(run.results(finished.results).ok()?.timestamps));
            save::save(job, finished.queue, timestamps);
        }
    }
}
