//! The interfaces through which the tools plug into the core.

use std::sync::Arc;

use shaderprof_base::{DispatchId, Nanoseconds, ObjectId};
use shaderprof_capture::Grid;
use shaderprof_gpu::Commands;
use shaderprof_trace::{WorkKind, Writer};
use vulkanalia::vk;

use super::contents::{Execution, Recording};
use super::encoder::Encoder;
use super::queries::Stamp;
use super::results::Results;
use crate::descriptions::Recipe;
use crate::device::{Device, Queue};
use crate::tracking::{Attachments, Program, StageInfo};

/// One purpose that the layer serves on one device. Its methods can be called from any of the program's threads.
pub trait Tool: Send + Sync {
    fn queue_added(&self, _queue: &Queue) {}

    /// Whether it may make variants of pipelines and shader objects after their creation. They then get descriptions.
    fn needs_descriptions(&self) -> bool {
        false
    }

    fn programs_created(&self, _device: &Device, _created: &Created) {}

    /// A pipeline or a shader object is about to be destroyed, so the tool passes each of its substitutes to `destroy`.
    fn program_destroyed(&self, _program: &Program, _destroy: &dyn Fn(u64)) {}

    /// A window of frames is about to open, or has closed. This is called on the collector's thread.
    fn window_changed(&self, _device: &Device) {}

    fn object_named(&self, _device: &Device, _object: ObjectId, _name: &str) {}

    /// What to bind in place of a pipeline or shader object. It is asked once in each recording that binds it, and
    /// again after each dispatch and each pass if it has added to the [`HeldTurns`].
    /// Without `is_allowed`, a tool answers only if the program's own object can no longer be used.
    fn substitute(&self, _: &Device, _program: &Program, _is_allowed: bool, _: &mut HeldTurns) -> Option<Substitute> {
        None
    }

    /// The substitute whose shader groups the program must be given for a ray-tracing pipeline, if one is to run.
    fn ray_substitute(&self, _program: &Program) -> Option<Substitute> {
        None
    }

    /// The program begins a command buffer. An observer costs a call for each piece of work in it.
    fn begin_recording(&self, _encoder: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        None
    }

    /// The program is submitting. `in_window` says whether the submit is in one of the chosen frames.
    fn begin_submission(&self, _queue: &Queue, _in_window: bool) -> Option<Box<dyn SubmissionObserver>> {
        None
    }

    /// Called after each round of the collector, while there is a trace. With `is_last`, there may be no later chance to write anything.
    fn end_round(&self, _writer: &mut Writer, _is_last: bool) {}

    /// The device is idle and is about to be destroyed, so the tool destroys its objects on it.
    fn release(&self) {}
}

/// A new pipeline, a new shader object, or new shader objects that are linked together.
pub struct Created<'a> {
    pub programs: &'a [Program],
    /// The handle of each program.
    pub handles: &'a [u64],
    /// The stages of the one program, or the one stage of each program.
    pub stages: &'a [StageInfo],
    pub recipe: &'a dyn Recipe,
}

impl Created<'_> {
    /// Each stage with the program that it is in.
    pub fn stages(&self) -> impl Iterator<Item = (&StageInfo, &Program)> {
        self.stages.iter().zip(self.programs.iter().cycle())
    }
}

/// A pipeline or shader object of a tool's own, which must last as long as the one that it stands in for.
#[derive(Clone)]
pub struct Substitute {
    pub handle: u64,
    pub program: Arc<Program>,
}

/// For each shader whose substitutes take turns, how far it had come when the current dispatch or pass first bound it.
/// Other threads move it on meanwhile, and linked shader objects must all be of one turn.
pub type HeldTurns = Vec<(ObjectId, u64)>;

/// A command, or a render pass, that gets a row in the report.
#[derive(Clone, Copy)]
pub enum Work {
    Dispatch {
        id: DispatchId,
        grid: Grid,
        arguments: Arguments,
    },
    /// A draw with mesh shaders has no vertices.
    Draw {
        has_vertices: bool,
    },
    /// The size of an indirect launch is given as zeros.
    Rays {
        size: [u32; 3],
    },
    /// A copy or a build, which runs none of the program's shaders.
    Command {
        kind: WorkKind,
        name: &'static str,
    },
    /// The corner of its render area is measured from the origin of the target.
    Pass {
        far_corner: [u32; 2],
    },
}

/// Where a dispatch's size comes from.
#[derive(Clone, Copy)]
pub enum Arguments {
    Direct,
    InBuffer(vk::Buffer, u64),
    AtAddress(vk::DeviceAddress),
}

/// A tool's view of one command buffer while it is recorded. `program` holds the shaders that the work runs.
pub trait RecordingObserver: Send {
    /// Comes before a draw, which `draw` records once more. The tool must leave bound what was bound before, and
    /// must add nothing to an occlusion query.
    fn rehearse_draw(&mut self, _encoder: &mut Encoder, _program: &Program, _draw: &dyn Fn(&Device)) {}

    /// Commands that are added here come before the work's first timestamp.
    fn before_work(&mut self, _encoder: &mut Encoder, _work: &Work, _program: Option<&Arc<Program>>) {}

    /// Commands that are added here come after the work's last timestamp. This is not called for a pass.
    fn after_work(&mut self, _: &mut Encoder, _work: &Work, _program: Option<&Arc<Program>>, _stamps: [Stamp; 2]) {}

    fn after_secondary(&mut self, _encoder: &mut Encoder, _secondary: &ExecutedSecondary) {}

    /// The recording is complete. What the tool needs at each submit goes in its attachments.
    fn end(self: Box<Self>, _attachments: &Attachments) {}
}

/// A secondary command buffer that the one being recorded has just executed.
pub struct ExecutedSecondary<'a> {
    pub recording: &'a Recording,
    /// Where its timestamps start among those of the buffer that executes it, if they can be read.
    pub first_stamp: Option<u32>,
    /// False inside a render pass and beside a suspended one, where Vulkan allows no copy.
    pub can_add_commands: bool,
}

/// What a tool needs around one group of command buffers.
#[derive(Clone, Copy, Default)]
pub struct GroupNeeds {
    pub commands_before: bool,
    pub commands_after: bool,
    /// The group's timestamps are to be read, and with them the counts of its draws.
    pub timestamps: bool,
    /// The group is to be timed as a whole, from our buffer before it to our buffer after it.
    pub whole_time: bool,
}

/// A tool's view of one submit, from its planning on the program's thread to its end on the collector's.
///
/// The program's command buffers are taken in groups, and each group gets a buffer of ours on either side.
pub trait SubmissionObserver: Send {
    /// Whether the tool's commands must come right before and after this buffer.
    fn needs_own_group(&self, _recording: &Recording) -> bool {
        false
    }

    /// Announces the next group, whose first buffer will be the submission's execution number `first_execution`.
    fn add_group(&mut self, queue: &Queue, group: &[&Arc<Recording>], first_execution: usize) -> GroupNeeds;

    /// Records what must precede the newest group. It is called only if the tool asked for that.
    fn record_before(&mut self, _commands: Commands) {}

    /// Records what must follow the newest group. It is called only if the tool asked for that.
    fn record_after(&mut self, _device: &Device, _commands: Commands) {}

    /// The executions from this one on will have no results, and the tool's commands may or may not run.
    fn give_up(&mut self, _first_execution: usize, _reason: &'static str) {}

    /// Whether the run would fail without its results. The collector waits far longer for those.
    fn is_essential(&self) -> bool {
        false
    }

    /// The submission has run or was given up. There is a writer unless the run has no trace.
    fn finished(&mut self, finished: &Finished, writer: Option<&mut Writer>);
}

pub struct Finished<'a> {
    pub queue: &'a Queue,
    pub executions: &'a [Execution],
    /// The results of all its executions, among which [`Execution::results`] finds those of one.
    pub results: Results<'a>,
    /// The frame in which the program submitted it.
    pub frame: u64,
    pub submitted_at: Nanoseconds,
    /// False while the process exits, when a call to the layers below could crash it.
    pub may_call_vulkan: bool,
}
