//! The layer's side of one command buffer while the program records it. This is the hot path.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::{DispatchId, ObjectId};
use shaderprof_capture::Grid;
use shaderprof_gpu::{Access, Commands};
use shaderprof_trace::WorkKind;
use vulkanalia::prelude::v1_0::*;

use super::bound::{Bound, BoundPrograms};
use super::pools::CHUNK_QUERIES;
use super::recording::{Op, Queries, Recording, Run, Stamp, copy_runs};
use crate::capture::{Site, Target};
use crate::device::Device;
use crate::probing::Reach;
use crate::stack::on_own_stack;
use crate::tracking::{BindOp, CommandPool, Set, SetLayout, SetSource};

const OUT_OF_MEMORY: &str = "the device had no memory left for timestamps";

#[derive(Default)]
pub struct Begin {
    pub simultaneous: bool,
    /// The view mask of the pass that a secondary buffer continues.
    pub continues_pass: Option<u32>,
}

#[derive(Default)]
pub struct PassBegin {
    pub render_pass: ObjectId,
    pub extent: [u32; 2],
    /// Of the render area, from the target's origin.
    pub far_corner: [u32; 2],
    pub view_masks: Vec<u32>,
    pub resuming: bool,
    pub suspending: bool,
}

struct Pass {
    /// The masks of this subpass and the following ones, last first.
    view_masks: Vec<u32>,
    suspending: bool,
    times_draws: bool,
}

/// What lasts for one recording.
#[derive(Default)]
struct Progress {
    timed: bool,
    isolate: bool,
    pass: Option<Pass>,
    /// The latest timestamp, while nothing that takes time has followed it.
    fresh_stamp: Option<Stamp>,
    /// The start of the work that is being recorded.
    started: Option<Stamp>,
    /// The part of the newest chunk that is used, as an index into the recording's resets.
    chunk_use: Option<usize>,
    pushed: Option<(u32, Arc<Set>)>,
    last_set: Option<(u32, vk::DescriptorSet)>,
}

pub struct Recorder {
    pub device: Arc<Device>,
    handle: vk::CommandBuffer,
    family: u32,
    protected: bool,
    pub is_secondary: bool,
    /// The result of the last complete recording.
    pub finished: Option<Arc<Recording>>,
    recording: Recording,
    progress: Progress,
    programs: BoundPrograms,
}

impl Recorder {
    /// # Safety
    /// Methods that record are called only from hooks of commands on `handle`.
    pub unsafe fn new(device: Arc<Device>, handle: vk::CommandBuffer, pool: &CommandPool, is_secondary: bool) -> Self {
        let CommandPool { family, protected, .. } = *pool;
        let (recording, progress, programs) = Default::default();
        Self { device, handle, family, protected, is_secondary, finished: None, recording, progress, programs }
    }

    fn commands<'a>(&self, device: &'a Device) -> Commands<'a> {
        // SAFETY: promised to `new`. Our own objects live as long as the recording.
        unsafe { Commands::new(&device.gpu, self.handle) }
    }

    pub fn begin(&mut self, begin: Begin) {
        let session = self.device.session;
        let protected = self.protected.then_some("the command buffer is protected");
        self.recording = Recording {
            untimed: protected.or(self.device.untimed_reason(self.family)),
            simultaneous: begin.simultaneous,
            ..Recording::default()
        };
        if let Some(previous) = self.finished.take() {
            self.recording.ops.reserve(previous.ops.len());
            self.recording.words.reserve(previous.words.len());
        }
        self.programs.reset(session.traces() && !self.protected);
        self.progress = Progress {
            timed: session.traces() && self.recording.untimed.is_none(),
            isolate: session.settings.tracing.as_ref().is_some_and(|tracing| tracing.isolate),
            ..Progress::default()
        };
        if let Some(view_mask) = begin.continues_pass {
            self.device.expect_graphics();
            self.enter_pass(vec![view_mask], false, true);
        }
    }

    pub fn end(&mut self) {
        self.finished = Some(Arc::new(std::mem::take(&mut self.recording)));
    }

    /// A command that may take time, but is not timed itself.
    #[inline]
    pub fn interrupt(&mut self) {
        self.progress.fresh_stamp = None;
    }

    pub fn barrier(&mut self, layouts: impl Iterator<Item = (vk::Image, vk::ImageLayout)>) {
        self.interrupt();
        for (image, layout) in layouts.take_while(|_| self.device.session.capturer.is_some()) {
            self.recording.changes_layouts = true;
            self.device.objects.images.with(image, |image| image.last_layout.store(layout.as_raw(), Relaxed));
        }
    }

    pub fn mask_devices(&mut self) {
        if self.device.is_group {
            self.recording.untimed = Some("the command buffer sets its own device mask");
            (self.recording.unreadable, self.progress.timed) = (true, false);
        }
    }

    pub fn untimed_work(&mut self, reason: &'static str) {
        self.interrupt();
        self.recording.has_work = true;
        self.recording.ops.push(Op::Untimed(reason));
    }

    pub fn label(&mut self, name: Option<Arc<str>>) {
        self.recording.ops.push(Op::Label(name));
    }

    /// Returns the pipeline to bind.
    #[inline]
    pub fn bind_pipeline(&mut self, bind_point: vk::PipelineBindPoint, pipeline: vk::Pipeline) -> vk::Pipeline {
        self.programs.bind_pipeline(&self.device, bind_point, pipeline)
    }

    /// Returns the shader to bind.
    pub fn bind_shader(&mut self, stage: vk::ShaderStageFlags, shader: vk::ShaderEXT) -> vk::ShaderEXT {
        self.programs.bind_shader(&self.device, stage, shader)
    }

    /// Generated commands name the objects that are bound, and the program knows only its own.
    pub fn unbind_twins(&mut self) {
        let commands = self.commands(&self.device);
        self.programs.unbind_twins(&self.device, commands);
    }

    #[inline]
    pub fn bind_sets(
        &mut self,
        layout: vk::PipelineLayout,
        first: u32,
        sets: &[vk::DescriptorSet],
        mut offsets: &[u32],
    ) {
        let layout = if offsets.is_empty() { None } else { self.device.objects.pipeline_layouts.get(layout) };
        for (number, &set) in (first..).zip(sets) {
            let set_layout = layout.as_ref().and_then(|layout| layout.sets.get(number as usize)?.as_ref());
            let count = set_layout.filter(|_| !set.is_null()).map_or(0, |layout| layout.dynamic_count);
            let dynamic_offsets = self.add_words(offsets.split_off(..count).unwrap_or(&[]).iter().copied());
            // Programs often bind what is bound already.
            if self.progress.last_set.replace((number, set)) == Some((number, set)) && count == 0 {
                continue;
            }
            let index = self.recording.set_handles.len() as u32;
            self.recording.set_handles.push(set);
            self.recording.ops.push(Op::Bind(BindOp::Set { number, source: SetSource::Bound(index), dynamic_offsets }));
        }
    }

    /// Pushed descriptors add to those pushed before with a layout of the same shape.
    pub fn push_descriptors(&mut self, layout: vk::PipelineLayout, number: u32, write: impl FnOnce(&Device, &mut Set)) {
        let set_layout = |layout: &Arc<crate::tracking::PipelineLayout>| layout.sets.get(number as usize).cloned();
        let layout: Option<Arc<SetLayout>> =
            self.device.objects.pipeline_layouts.with(layout, set_layout).flatten().flatten();
        let Some(layout) = layout else { return };
        let mut set = match self.progress.pushed.take() {
            Some((previous, set)) if previous == number => Arc::unwrap_or_clone(set),
            _ => Set::new(layout.clone(), 0),
        };
        self.progress.last_set = None;
        set.change_layout(layout);
        write(&self.device, &mut set);
        let source = SetSource::Pushed(self.progress.pushed.insert((number, Arc::new(set))).1.clone());
        self.recording.ops.push(Op::Bind(BindOp::Set { number, source, dynamic_offsets: 0..0 }));
    }

    #[inline]
    pub fn push_constants(&mut self, offset: u32, bytes: &[u8]) {
        let words = self.add_words(bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)));
        self.recording.ops.push(Op::Bind(BindOp::PushConstants { offset, words }));
    }

    #[inline]
    fn add_words(&mut self, words: impl Iterator<Item = u32>) -> std::ops::Range<u32> {
        let start = self.recording.words.len() as u32;
        self.recording.words.extend(words);
        start..self.recording.words.len() as u32
    }

    /// Takes the time between the commands before it and those after it.
    #[inline]
    fn stamp(&mut self) -> Option<Stamp> {
        let stamp = self.write_timestamp()?;
        if !self.device.defers_timestamps.load(Relaxed) {
            self.recording.assumes_no_graphics = true;
        } else if self.progress.pass.is_none() {
            self.commands(&self.device).barrier(Access::NONE, Access::NONE);
        } else {
            // A pass allows no such barrier, but a timestamp flushes too. This one is taken tile by tile along
            // with the next draw, and is not used.
            self.write_timestamp()?;
        }
        Some(*self.progress.fresh_stamp.insert(stamp))
    }

    /// In a multiview pass a timestamp takes a query for each view; the first has the time.
    #[inline]
    fn write_timestamp(&mut self) -> Option<Stamp> {
        let view_mask = self.progress.pass.as_ref().and_then(|pass| pass.view_masks.last());
        let views = view_mask.map_or(1, |mask| mask.count_ones().max(1));
        let has_room = |&index: &usize| self.recording.resets[index].count + views <= CHUNK_QUERIES;
        let index = match self.progress.chunk_use.filter(has_room) {
            Some(index) => index,
            None => self.take_chunk()?,
        };
        let used = &mut self.recording.resets[index];
        let (pool, query, starts_chunk) = (used.pool, used.first + used.count, used.count == 0);
        used.count += views;
        self.commands(&self.device).timestamp(pool, query);
        match self.recording.runs.last_mut() {
            Some(Run::Queries(run)) if !starts_chunk && (run.pool, run.first + run.count) == (pool, query) => {
                run.count += 1
            }
            _ => self.recording.runs.push(Run::Queries(Queries { pool, first: query, count: 1 })),
        }
        self.recording.results += 1;
        Some(Stamp(self.recording.results - 1))
    }

    #[cold]
    fn take_chunk(&mut self) -> Option<usize> {
        let Some(chunk) = self.device.pools.chunk(&self.device.gpu) else {
            (self.recording.untimed, self.progress.timed) = (Some(OUT_OF_MEMORY), false);
            return None;
        };
        // It can run again before a submission has the chance to reset its queries.
        if self.recording.simultaneous && self.progress.pass.is_none() {
            self.commands(&self.device).reset_queries(chunk.pool, chunk.first, CHUNK_QUERIES);
        }
        self.recording.resets.push(Queries { pool: chunk.pool, first: chunk.first, count: 0 });
        self.recording.chunks.push(chunk);
        Some(*self.progress.chunk_use.insert(self.recording.resets.len() - 1))
    }

    /// Before a piece of work. It starts at the end of the last, if nothing came between.
    #[inline]
    pub fn start_work(&mut self) {
        self.recording.has_work = true;
        self.progress.started = None;
        if !self.progress.timed || self.progress.pass.as_ref().is_some_and(|pass| !pass.times_draws) {
            return;
        }
        if self.progress.isolate && self.progress.pass.is_none() {
            self.commands(&self.device).barrier(Access::ALL, Access::ALL);
            self.interrupt();
        }
        let shared = self.progress.fresh_stamp.filter(|_| self.device.sees_all_work.load(Relaxed));
        self.progress.started = shared.or_else(|| self.stamp());
    }

    #[inline]
    fn finish_work(&mut self) -> [Stamp; 2] {
        self.interrupt();
        self.progress.started.take().and_then(|start| Some([start, self.stamp()?])).unwrap_or([Stamp::NONE; 2])
    }

    /// Returns the dispatch's id.
    #[inline]
    pub fn start_dispatch(&mut self, grid: Grid, arguments: (vk::Buffer, u64)) -> DispatchId {
        let id = DispatchId(self.device.session.dispatches.fetch_add(1, Relaxed));
        if self.device.session.capturer.is_some() && on_own_stack(|| self.start_capture(id, grid, arguments)) {
            self.recording.has_work = true;
            self.progress.started = self.recording.untimed.is_none().then(|| self.stamp()).flatten();
        } else {
            self.start_work();
        }
        id
    }

    #[cold]
    fn start_capture(&mut self, id: DispatchId, grid: Grid, arguments: (vk::Buffer, u64)) -> bool {
        let device = self.device.clone();
        let program = self.programs.compute_program();
        let site = Site { device: &device, family: self.family, protected: self.protected, recording: &self.recording };
        let target =
            program.and_then(|program| Target::begin(&site, self.commands(&device), id, program, grid, arguments));
        target.map(|target| self.recording.targets.push(target)).is_some()
    }

    #[inline]
    pub fn finish_dispatch(&mut self, id: DispatchId, grid: Grid) {
        let stamps = self.finish_work();
        let commands = self.commands(&self.device);
        if let Some(target) = self.recording.targets.last_mut().filter(|target| target.dispatch_id() == id) {
            target.end(commands, stamps.map(|stamp| (stamp != Stamp::NONE).then_some(stamp.0)));
            self.interrupt();
        }
        if grid.base != [0; 3] {
            self.recording.ops.push(Op::BaseGroup(grid.base));
        }
        let reach = Reach { size: (!grid.indirect).then_some(grid.groups), base: [grid.base[0], grid.base[1]] };
        self.note_probes(self.programs.compute, reach);
        let program = self.programs.compute.id;
        self.recording.ops.push(Op::Dispatch { program, id, groups: grid.groups, indirect: grid.indirect, stamps });
    }

    #[inline]
    pub fn finish_draw(&mut self) {
        let (stamps, bound) = (self.finish_work(), self.programs.graphics(&self.device));
        self.note_probes(bound, Reach::default());
        let program = bound.id;
        match self.recording.ops.last_mut() {
            Some(Op::Draws { program: last, count, stamps: [Stamp::NONE, _] })
                if *last == program && stamps[0] == Stamp::NONE =>
            {
                *count += 1;
            }
            _ => self.recording.ops.push(Op::Draws { program, count: 1, stamps }),
        }
    }

    pub fn finish_rays(&mut self, size: [u32; 3]) {
        let stamps = self.finish_work();
        self.note_probes(self.programs.rays, Reach { size: (size != [0; 3]).then_some(size), base: [0; 2] });
        self.recording.ops.push(Op::Rays { program: self.programs.rays.id, size, stamps });
    }

    #[inline]
    fn note_probes(&mut self, bound: Bound, reach: Reach) {
        if let Some(program) = self.programs.probed(bound) {
            self.recording.probe_uses.run(program, reach);
        }
    }

    pub fn finish_command(&mut self, kind: WorkKind, name: &'static str) {
        let stamps = self.finish_work();
        self.recording.ops.push(Op::Command { kind, name, stamps });
    }

    /// Before the command that begins a pass. Nothing may stand between a suspension and its resumption.
    pub fn begin_pass(&mut self, begin: PassBegin) {
        self.device.expect_graphics();
        if begin.resuming {
            self.recording.has_work = true;
            self.recording.starts_resumed |= self.recording.ends_suspended.is_none();
        } else {
            if let Some(prober) = self.device.prober.as_ref().filter(|_| !self.protected) {
                let commands = self.commands(&self.device);
                if self.recording.probe_uses.begin_pass(prober, commands, begin.far_corner) {
                    self.interrupt();
                }
            }
            self.start_work();
            let stamp = self.progress.started.take().unwrap_or(Stamp::NONE);
            self.recording.ops.push(Op::BeginPass { render_pass: begin.render_pass, extent: begin.extent, stamp });
        }
        self.recording.changes_layouts = true;
        self.enter_pass(begin.view_masks, begin.suspending, begin.resuming && self.recording.starts_resumed);
    }

    fn enter_pass(&mut self, mut view_masks: Vec<u32>, suspending: bool, begun_elsewhere: bool) {
        let draws = self.device.session.settings.tracing.as_ref().is_some_and(|tracing| tracing.draws);
        // Such a buffer can run twice in one pass, where its queries cannot be reset.
        let times_draws = draws && !(self.recording.simultaneous && begun_elsewhere);
        self.recording.skips_draws |= draws && !times_draws;
        view_masks.reverse();
        self.progress.pass = Some(Pass { view_masks, suspending, times_draws });
        self.interrupt();
    }

    pub fn next_subpass(&mut self) {
        if let Some(pass) = &mut self.progress.pass {
            pass.view_masks.pop();
        }
        self.interrupt();
    }

    /// After the command that ends a pass.
    pub fn end_pass(&mut self) {
        let suspending = self.progress.pass.take().is_some_and(|pass| pass.suspending);
        self.recording.ends_suspended = Some(suspending);
        self.interrupt();
        if !suspending {
            let stamp = self.progress.timed.then(|| self.stamp()).flatten();
            self.recording.ops.push(Op::EndPass(stamp.unwrap_or(Stamp::NONE)));
        }
    }

    /// After the command that executes one secondary buffer.
    pub fn executed(&mut self, secondary: Arc<Recording>) {
        self.interrupt();
        let device = self.device.clone();
        let commands = self.commands(&device);
        let can_add_commands =
            self.progress.pass.is_none() && !secondary.starts_resumed && secondary.ends_suspended != Some(true);
        let recording = &mut self.recording;
        let first_result = if secondary.unreadable {
            Err(secondary.untimed.unwrap_or(OUT_OF_MEMORY))
        } else if !secondary.simultaneous || secondary.runs.is_empty() {
            recording.resets.extend(&secondary.resets);
            recording.runs.extend(&secondary.runs);
            Ok(recording.results)
        } else if !can_add_commands {
            Err("a simultaneous-use secondary command buffer suspends or resumes a pass")
        } else if let Some(places) = recording.saved.reserve(&device, &secondary.runs) {
            // It may run again before the submission ends, so its results are put aside now.
            copy_runs(commands, &secondary.runs, &places);
            let saved = secondary.runs.iter().zip(places).map(|(run, place)| Run::Saved { place, count: run.count() });
            recording.runs.extend(saved);
            Ok(recording.results)
        } else {
            Err(OUT_OF_MEMORY)
        };
        if first_result.is_ok() {
            recording.results += secondary.results;
        } else if !secondary.simultaneous {
            recording.resets.extend(&secondary.resets);
        }
        for target in &secondary.targets {
            if !recording.targets.iter().any(|earlier| earlier.is_for_same_capture(target)) {
                let keeper = (secondary.simultaneous && can_add_commands).then_some(commands);
                recording.targets.push(target.nested(&device, first_result.ok(), keeper));
            }
        }
        let own = Some(&secondary).filter(|secondary| secondary.simultaneous && !secondary.runs.is_empty());
        for shared in own.into_iter().chain(&secondary.shared) {
            if !recording.shared.iter().any(|known| Arc::ptr_eq(known, shared)) {
                recording.shared.push(shared.clone());
            }
        }
        recording.probe_uses.execute(&secondary.probe_uses);
        recording.has_work |= secondary.has_work;
        recording.assumes_no_graphics |= secondary.assumes_no_graphics;
        recording.changes_layouts |= secondary.changes_layouts;
        recording.starts_resumed |= secondary.starts_resumed && recording.ends_suspended.is_none();
        recording.ends_suspended = secondary.ends_suspended.or(recording.ends_suspended);
        let first_set = recording.set_handles.len() as u32;
        recording.set_handles.extend(&secondary.set_handles);
        recording.ops.push(Op::Secondary { recording: secondary, first_result, first_set });
    }

    /// Before the command that executes one secondary buffer.
    pub fn will_execute(&mut self, secondary: &Recording) {
        // Its draws took their queries inside a pass, where it could not reset them itself.
        if secondary.simultaneous && self.progress.pass.is_none() && !secondary.starts_resumed {
            let commands = self.commands(&self.device);
            secondary.resets.iter().for_each(|used| commands.reset_queries(used.pool, used.first, used.count));
        }
    }
}
