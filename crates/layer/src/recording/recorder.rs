//! The layer's side of one command buffer while the program records it. This is the hot path.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use shaderprof_base::{DispatchId, ObjectId};
use shaderprof_gpu as gpu;
use shaderprof_trace::WorkKind;
use vulkanalia::prelude::v1_0::*;

use super::bound::BoundPrograms;
use super::contents::{EARLY_COMMANDS, Op, Recording};
use super::counting::DrawCounter;
use super::counts::Counts;
use super::encoder::Encoder;
use super::profiled::ProfiledDevice;
use super::queries::Stamp;
use super::tool::{ExecutedSecondary, RecordingObserver, Work};
use crate::device::Device;
use crate::tracking::{BindOp, ColorFormats, PassAttachment, Set, SetSource};

/// How the program begins a command buffer.
#[derive(Default)]
pub struct Begin {
    pub is_simultaneous: bool,
    /// For a secondary buffer that continues a pass, the view mask of that pass.
    pub continues_pass: Option<u32>,
    /// The formats of the subpass that it continues.
    pub color_formats: ColorFormats,
    /// It is a secondary buffer that may run inside a pipeline statistics query of the program's.
    pub inherits_statistics: bool,
    /// The same, for an occlusion query.
    pub inherits_occlusion: bool,
}

#[derive(Default)]
pub struct PassBegin {
    pub render_pass: ObjectId,
    pub attachments: Box<[PassAttachment]>,
    pub extent: [u32; 2],
    /// The far corner of the render area, from the origin of the target.
    pub far_corner: [u32; 2],
    pub view_masks: Vec<u32>,
    pub color_formats: ColorFormats,
    pub is_resuming: bool,
    pub is_suspending: bool,
}

pub struct Recorder {
    pub device: Arc<ProfiledDevice>,
    dispatch_counter: &'static AtomicU64,
    encoder: Encoder,
    counter: DrawCounter,
    observers: Vec<Box<dyn RecordingObserver>>,
    programs: BoundPrograms,
    /// The number and the contents of the set that was last pushed.
    pushed: Option<(u32, Arc<Set>)>,
    /// The number and the handle of the set that was last bound.
    last_set: Option<(u32, vk::DescriptorSet)>,
}

// Each recording allocates one, and glibc's quick cache for each thread holds no larger blocks.
const _: () = assert!(size_of::<Recorder>() <= 1024);

impl Recorder {
    pub(super) fn new(device: Arc<ProfiledDevice>, mut encoder: Encoder, begin: &Begin) -> Self {
        let observers = device.tools().filter_map(|tool| tool.begin_recording(&mut encoder)).collect();
        if let Some(view_mask) = begin.continues_pass {
            device.expect_graphics();
            encoder.enter_pass(vec![view_mask], begin.color_formats.clone(), false, true);
        }
        let may_substitute = encoder.recording.is_traced || device.session.swapped().is_some();
        let programs = BoundPrograms::new(may_substitute && !encoder.destination.is_protected);
        let dispatch_counter = &device.session.dispatches;
        let counter = DrawCounter::new(begin.inherits_statistics);
        encoder.counts_samples = begin.inherits_occlusion;
        Self { device, dispatch_counter, encoder, counter, observers, programs, pushed: None, last_set: None }
    }

    pub(super) fn end(self) -> Recording {
        let mut recording = self.encoder.recording;
        recording.queries.end_run();
        for observer in self.observers {
            observer.end(&recording.attachments);
        }
        recording.ops.shrink_to_fit();
        recording.words.shrink_to_fit();
        recording.set_handles.shrink_to_fit();
        recording
    }

    #[inline]
    pub fn gpu(&self) -> &gpu::Device {
        &self.encoder.gpu
    }

    fn push(&mut self, op: Op) {
        self.encoder.recording.ops.push(op);
    }

    /// Builds an op in its place in the list. Copying one that was just built stalls the processor, which for the most
    /// frequent commands would cost more than all else that is done for them.
    #[inline(always)]
    fn push_in_place(&mut self, build: impl FnOnce() -> Op) {
        self.encoder.recording.ops.extend(std::iter::once_with(build));
    }

    /// Notes a command that may take time, but has no row of its own.
    #[inline]
    pub fn interrupt(&mut self) {
        self.encoder.interrupt();
    }

    /// Notes a barrier, or a wait for events.
    #[inline]
    pub fn barrier(&mut self) {
        self.encoder.recording.barriers += 1;
        self.interrupt();
    }

    /// Notes a barrier that gives an image a new layout.
    pub fn change_layout(&mut self, image: vk::Image, layout: vk::ImageLayout) {
        self.encoder.recording.changes_layouts = true;
        self.device.objects.images.with(image, |image| image.last_layout.store(layout.as_raw(), Relaxed));
    }

    /// Notes that the program begins a query of its own.
    pub fn begin_query(&mut self, pool: vk::QueryPool) {
        self.interrupt();
        match self.device.objects.query_types.get(pool) {
            Some(vk::QueryType::PIPELINE_STATISTICS) => self.counter.program_begins_query(pool),
            Some(vk::QueryType::OCCLUSION) => self.encoder.counts_samples = true,
            _ => {}
        }
    }

    pub fn end_query(&mut self, pool: vk::QueryPool) {
        self.interrupt();
        self.counter.program_ends_query(pool);
        if self.encoder.counts_samples && self.device.objects.query_types.get(pool) == Some(vk::QueryType::OCCLUSION) {
            self.encoder.counts_samples = false;
        }
    }

    pub fn set_device_mask(&mut self) {
        self.encoder.set_device_mask();
    }

    /// Begins a label with this name, or ends the innermost one.
    pub fn label(&mut self, name: Option<Arc<str>>) {
        self.push(Op::Label(name));
    }

    /// The pipeline that the driver is to get, if the bind repeats the last one and so changes nothing.
    #[inline]
    pub fn repeated_pipeline(&self, point: vk::PipelineBindPoint, pipeline: vk::Pipeline) -> Option<vk::Pipeline> {
        self.programs.last_pipeline.filter(|last| (last.0, last.1) == (point, pipeline)).map(|(.., bound)| bound)
    }

    /// Returns the pipeline that the driver is to get.
    pub fn bind_pipeline(&mut self, bind_point: vk::PipelineBindPoint, pipeline: vk::Pipeline) -> vk::Pipeline {
        self.programs.bind_pipeline(&self.device, bind_point, pipeline)
    }

    /// Returns the shader that the driver is to get.
    pub fn bind_shader(&mut self, stage: vk::ShaderStageFlags, shader: vk::ShaderEXT) -> vk::ShaderEXT {
        self.programs.bind_shader(&self.device, stage, shader)
    }

    /// Binds the program's own objects for the rest of the recording. Device-generated commands name the objects
    /// that are bound, and the program knows only its own.
    pub fn stop_substituting(&mut self) {
        self.programs.stop_substituting(&self.device, self.encoder.commands());
    }

    /// Whether this set is the last one that was bound, and under this number. Programs often bind what is bound already.
    #[inline]
    pub fn repeats_set(&self, number: u32, set: vk::DescriptorSet) -> bool {
        self.last_set == Some((number, set))
    }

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
            let source = SetSource::Bound(self.encoder.recording.set_handles.len() as u32);
            self.encoder.recording.set_handles.push(set);
            self.last_set = Some((number, set));
            self.push_in_place(|| Op::Bind(BindOp::Set { number, source, dynamic_offsets }));
        }
    }

    /// Pushed descriptors add to those that were pushed before with a layout of the same shape.
    pub fn push_descriptors(&mut self, layout: vk::PipelineLayout, number: u32, write: impl FnOnce(&Device, &mut Set)) {
        let layout = self.device.objects.pipeline_layouts.with(layout, |all| all.sets.get(number as usize)?.clone());
        let Some(layout) = layout.flatten() else { return };
        let mut set = match self.pushed.take() {
            Some((previous, set)) if previous == number => Arc::unwrap_or_clone(set),
            _ => Set::new(layout.clone(), 0),
        };
        self.last_set = None;
        set.change_layout(layout);
        write(&self.device, &mut set);
        let source = SetSource::Pushed(self.pushed.insert((number, Arc::new(set))).1.clone());
        self.push(Op::Bind(BindOp::Set { number, source, dynamic_offsets: 0..0 }));
    }

    #[inline]
    pub fn push_constants(&mut self, offset: u32, bytes: &[u8]) {
        let words = self.add_words(bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)));
        self.push_in_place(|| Op::Bind(BindOp::PushConstants { offset, words }));
    }

    #[inline]
    fn add_words(&mut self, words: impl Iterator<Item = u32>) -> Range<u32> {
        let all = &mut self.encoder.recording.words;
        let start = all.len() as u32;
        all.extend(words);
        start..all.len() as u32
    }

    #[inline]
    pub fn next_dispatch_id(&self) -> DispatchId {
        DispatchId(self.dispatch_counter.fetch_add(1, Relaxed))
    }

    /// Comes before [`Self::start_work`] for a draw, which `draw` records.
    #[inline(always)]
    pub fn rehearse_draw(&mut self, draw: &dyn Fn(&Device)) {
        if !self.observers.is_empty() && self.programs.may_substitute() {
            self.let_observers_rehearse(draw);
        }
    }

    #[inline(never)]
    fn let_observers_rehearse(&mut self, draw: &dyn Fn(&Device)) {
        if let Some(program) = self.programs.run_by(&self.device, &Work::Draw { has_vertices: true }) {
            for observer in &mut self.observers {
                observer.rehearse_draw(&mut self.encoder, program, draw);
            }
        }
    }

    /// Comes before the command that does the work. That is given as a function, so that it is built only if a tool looks.
    #[inline(always)]
    pub fn start_work(&mut self, work: impl Fn() -> Work) -> Stamp {
        if !self.observers.is_empty() {
            self.tell_observers(&work(), None);
        }
        let stamp = self.encoder.start_work();
        if let Work::Draw { has_vertices } = work()
            && self.encoder.times_draws
            && stamp != Stamp::NONE
        {
            self.counter.start(&mut self.encoder, has_vertices);
        }
        stamp
    }

    /// Comes after the command that does the work.
    #[inline(always)]
    pub fn finish_work(&mut self, work: impl Fn() -> Work) {
        let is_counted = matches!(work(), Work::Draw { .. }) && self.encoder.times_draws;
        let counts = if is_counted { self.counter.finish(&self.encoder) } else { Counts::NotWanted };
        let stamps = self.encoder.finish_work();
        if !self.observers.is_empty() {
            self.tell_observers(&work(), Some(stamps));
        }
        match work() {
            Work::Dispatch { id, grid, .. } => {
                if grid.base != [0; 3] {
                    self.push(Op::BaseGroup(grid.base));
                }
                let program = self.programs.compute.id;
                self.push_in_place(|| Op::Dispatch {
                    program,
                    id,
                    groups: grid.groups,
                    indirect: grid.indirect,
                    stamps,
                });
            }
            Work::Draw { .. } => self.add_draw(stamps, counts),
            Work::Rays { size } => self.push(Op::Rays { program: self.programs.rays.id, size, stamps }),
            Work::Command { kind, name } => self.push(Op::Command { kind, name, stamps }),
            // A pass has `begin_pass` and `end_pass`, because other work lies inside it.
            Work::Pass { .. } => {}
        }
    }

    #[inline]
    fn add_draw(&mut self, stamps: [Stamp; 2], counts: Counts) {
        let bound = self.programs.graphics(&self.device);
        match self.encoder.recording.ops.last_mut() {
            Some(Op::Draws { program, count, stamps: [Stamp::NONE, _], .. })
                if *program == bound.id && stamps[0] == Stamp::NONE =>
            {
                *count += 1;
            }
            _ => self.push_in_place(|| Op::Draws {
                program: bound.id,
                is_altered: bound.is_altered,
                count: 1,
                stamps,
                counts,
            }),
        }
    }

    /// The work has been recorded if its stamps are given, and is about to be otherwise.
    #[inline(never)]
    fn tell_observers(&mut self, work: &Work, stamps: Option<[Stamp; 2]>) {
        if stamps.is_none() && matches!(work, Work::Dispatch { .. }) {
            self.programs.next_turn(&self.device, self.encoder.own_commands());
        }
        let program = self.programs.run_by(&self.device, work);
        for observer in &mut self.observers {
            match stamps {
                Some(stamps) => observer.after_work(&mut self.encoder, work, program, stamps),
                None => observer.before_work(&mut self.encoder, work, program),
            }
        }
        // The observers learn only here that the last pass has ended.
        if matches!(work, Work::Pass { .. }) {
            self.programs.next_turn(&self.device, self.encoder.own_commands());
        }
    }

    /// Notes work that is only counted.
    pub fn untimed_work(&mut self, reason: &'static str) {
        self.interrupt();
        self.encoder.recording.has_work = true;
        self.push(Op::Untimed(reason));
    }

    /// Comes before the command that begins a pass. Nothing may stand between a suspension and its resumption.
    pub fn begin_pass(&mut self, begin: PassBegin) {
        self.device.expect_graphics();
        if !begin.is_resuming {
            let stamp = self.start_work(|| Work::Pass { far_corner: begin.far_corner });
            let PassBegin { render_pass, attachments, extent, .. } = begin;
            self.push(Op::BeginPass { render_pass, attachments, extent, stamp });
        }
        let recording = &mut self.encoder.recording;
        (recording.has_work, recording.changes_layouts) = (true, true);
        recording.starts_resumed |= begin.is_resuming && recording.ends_suspended.is_none();
        self.encoder.enter_pass(begin.view_masks, begin.color_formats, begin.is_suspending, false);
    }

    pub fn next_subpass(&mut self) {
        self.encoder.next_subpass();
    }

    /// Comes after the command that ends a pass.
    pub fn end_pass(&mut self) {
        if let Some(stamp) = self.encoder.leave_pass() {
            self.push(Op::EndPass(stamp));
        }
    }

    /// Comes before the command that executes one secondary buffer.
    pub fn start_secondary(&mut self, secondary: &Recording) {
        self.encoder.reset_secondary(secondary);
        if self.times_as_whole(secondary) {
            self.encoder.start_work();
        }
    }

    /// Inside a pass, the pass's own time covers a secondary buffer that has no timestamps.
    fn times_as_whole(&self, secondary: &Recording) -> bool {
        secondary.is_early() && self.encoder.will_time_work() && self.encoder.can_follow(secondary)
    }

    /// Comes after the command that executes one secondary buffer.
    pub fn finish_secondary(&mut self, secondary: Arc<Recording>) {
        if self.times_as_whole(&secondary) {
            let stamps = self.encoder.finish_work();
            self.push(Op::Command { kind: WorkKind::Submit, name: EARLY_COMMANDS, stamps });
        }
        let first_result = self.encoder.include_results(&secondary);
        let first_stamp = first_result.ok().map(|first| first.timestamps);
        let can_add_commands = self.encoder.can_follow(&secondary);
        let executed = ExecutedSecondary { recording: &secondary, first_stamp, can_add_commands };
        for observer in &mut self.observers {
            observer.after_secondary(&mut self.encoder, &executed);
        }

        let recording = &mut self.encoder.recording;
        let own = Some(&secondary).filter(|secondary| secondary.shares_queries());
        for shared in own.into_iter().chain(&secondary.shared_secondaries) {
            if !recording.shared_secondaries.iter().any(|known| Arc::ptr_eq(known, shared)) {
                recording.shared_secondaries.push(shared.clone());
            }
        }
        recording.has_work |= secondary.has_work;
        recording.barriers += secondary.barriers;
        recording.assumes_no_graphics |= secondary.assumes_no_graphics;
        recording.changes_layouts |= secondary.changes_layouts;
        recording.starts_resumed |= secondary.starts_resumed && recording.ends_suspended.is_none();
        recording.ends_suspended = secondary.ends_suspended.or(recording.ends_suspended);
        let first_set = recording.set_handles.len() as u32;
        recording.set_handles.extend(&secondary.set_handles);
        self.push(Op::Secondary { recording: secondary, first_result, first_set });
    }
}
