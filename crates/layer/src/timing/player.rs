//! Walks a finished submission's recordings with its timestamps, and writes each piece of work to the trace.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shaderprof_base::{DispatchId, ObjectId, Ticks};
use shaderprof_gpu::GpuClock;
use shaderprof_trace::{DispatchState, LabelScope, SetReference, Timing, Work, WorkKind, Writer};
use smallvec::SmallVec;

use crate::recording::{Counts, EARLY_COMMANDS, Finished, Op, Position, Recording, Results, Stamp};
use crate::tracking::{Bindings, PassAttachment, Set, SetSource};

const UNSTAMPED: &str = "the command buffer was recorded without timestamps";
const RECORDED_EARLY: &str = "their command buffer was recorded before the trigger, and is timed only as a whole";
const TIMED_BY_SUBMIT: &str = "Some command buffers were recorded before the trigger and are only resubmitted, so they \
                               have no timestamps inside and are timed by submit. One with a single dispatch or pass \
                               gives its time to that. To time all their work, record from the start, with --skip.";
const TIMED_BY_SUBMIT_IN_BLOCK: &str = "Some command buffers were begun before the block, which is the trigger here, so \
                                        they have no timestamps inside and are timed by submit. They may be uploads \
                                        that a library has put off. To time all work, encode it inside the block.";
const DRAWS_IN_PASS: &str = "Some draws are timed only with their pass, because their simultaneous-use command buffer \
                             continues a pass. Their shaders' times leave them out.";

/// The trace's hash of each set that was seen lately, by address. Holding the set keeps the address its own.
pub type SetHashes = FxHashMap<usize, (Arc<Set>, u64)>;

/// The descriptor sets that a recording binds, in the order of its handles. An unknown set is `None`.
pub type SetContents = SmallVec<[Option<Arc<Set>>; 2]>;

/// A timestamp, or the reason why there is none.
type Reading = Result<Ticks, &'static str>;

/// One execution of a primary or secondary recording.
#[derive(Clone, Copy)]
struct Scope<'a> {
    recording: &'a Recording,
    results: Result<Results<'a>, &'static str>,
    /// This is `None` if the trace already has the state of its dispatches.
    sets: Option<&'a [Option<Arc<Set>>]>,
}

/// What is known of a pass only at its end, which can be in a later command buffer than its beginning.
#[derive(Clone, Copy)]
struct PassOutcome {
    end: Reading,
    has_altered_draws: bool,
}

impl<'a> Scope<'a> {
    fn ticks(&self, stamp: Stamp) -> Reading {
        let unstamped = if self.recording.is_traced { UNSTAMPED } else { RECORDED_EARLY };
        self.results?
            .timestamps
            .get(stamp.0 as usize)
            .copied()
            .ok_or(self.recording.untimed_reason.unwrap_or(unstamped))
    }

    fn secondary(
        &self,
        recording: &'a Recording,
        first_result: Result<Position, &'static str>,
        first_set: u32,
    ) -> Self {
        let results = self.results.and_then(|all| Ok(all.starting_at(first_result?)));
        Self { recording, results, sets: self.sets.and_then(|sets| sets.get(first_set as usize..)) }
    }

    /// Adds the passes that begin here to those of the submission so far.
    fn find_passes(&self, passes: &mut Vec<PassOutcome>) {
        for op in &self.recording.ops {
            match (op, passes.last_mut()) {
                (Op::BeginPass { .. }, _) => passes.push(UNENDED_PASS),
                (Op::EndPass(stamp), Some(pass)) => pass.end = self.ticks(*stamp),
                (Op::Draws { is_altered: true, .. }, Some(pass)) => pass.has_altered_draws = true,
                (Op::Secondary { recording, first_result, first_set }, _) => {
                    self.secondary(recording, *first_result, *first_set).find_passes(passes);
                }
                _ => {}
            }
        }
    }
}

/// How many pieces of work a recording has, where a pass with its draws is one.
fn count_work(recording: &Recording) -> usize {
    let count = |op: &Op| match op {
        Op::Dispatch { .. } | Op::Rays { .. } | Op::Command { .. } | Op::BeginPass { .. } | Op::Untimed(_) => 1,
        Op::Secondary { recording, .. } => count_work(recording),
        _ => 0,
    };
    recording.ops.iter().map(count).sum()
}

const UNENDED_PASS: PassOutcome = PassOutcome { end: Err("its pass was never ended"), has_altered_draws: false };

pub struct Player<'a> {
    writer: &'a mut Writer,
    queue: ObjectId,
    clock: &'a GpuClock,
    set_hashes: &'a mut SetHashes,
    /// Outside the chosen frames only labels are followed.
    in_window: bool,
    /// Why some work is timed only by submit, and what the user can do about it.
    note_on_submits: &'static str,
    passes_to_come: std::vec::IntoIter<PassOutcome>,
    /// What a draw without timestamps of its own gets.
    draw_timing: Timing,
    /// The time of a group of command buffers without timestamps, if the next piece of work is its only one.
    group_timing: Option<Timing>,
    /// This is kept between dispatches only to reuse its memory.
    state: DispatchState,
}

impl<'a> Player<'a> {
    /// `sets` has an entry for each execution.
    pub fn play(
        writer: &'a mut Writer,
        clock: &'a GpuClock,
        set_hashes: &'a mut SetHashes,
        finished: &Finished,
        sets: &[Option<SetContents>],
        in_window: bool,
    ) {
        let scopes = finished.executions.iter().zip(sets).map(|(execution, sets)| Scope {
            recording: &execution.recording,
            results: execution.results(finished.results),
            sets: sets.as_deref(),
        });
        let mut passes = Vec::new();
        if scopes.clone().any(|scope| scope.recording.ends_suspended.is_some()) {
            for scope in scopes.clone() {
                scope.find_passes(&mut passes);
            }
        }
        let measures_blocks = finished.queue.device.session.settings.measures_blocks();
        let mut player = Self {
            writer,
            queue: finished.queue.id,
            clock,
            set_hashes,
            in_window,
            note_on_submits: if measures_blocks { TIMED_BY_SUBMIT_IN_BLOCK } else { TIMED_BY_SUBMIT },
            passes_to_come: passes.into_iter(),
            draw_timing: Timing::Untimed(UNSTAMPED),
            group_timing: None,
            state: DispatchState::default(),
        };
        for (index, scope) in scopes.enumerate() {
            if let Some(([start, end], executions)) = finished.executions[index].group_time(finished.results) {
                let group = finished.executions[index..].iter().take(executions);
                player.add_group(player.timing(Ok(start), Ok(end)), group.map(|run| count_work(&run.recording)).sum());
            }
            player.play_scope(scope);
            // Buffers without work may come first in the group.
            player.group_timing.take_if(|_| scope.recording.has_work);
        }
    }

    /// Comes before the work of a group that is timed only as a whole.
    fn add_group(&mut self, timing: Timing, pieces_of_work: usize) {
        self.writer.note(self.note_on_submits);
        if pieces_of_work == 1 {
            self.group_timing = Some(timing);
        } else {
            let (object, dispatch_id) = (self.writer.text_id(EARLY_COMMANDS), DispatchId(0));
            let work = Work { kind: WorkKind::Submit, object, dispatch_id, size: [0; 3], count: 1, timing };
            self.writer.work(self.queue, &work);
        }
    }

    fn timing(&self, start: Reading, end: Reading) -> Timing {
        match (start, end) {
            (Ok(start), Ok(end)) => {
                Timing::Span { start: self.clock.nanoseconds(start), end: self.clock.nanoseconds(end) }
            }
            (Err(RECORDED_EARLY), _) | (_, Err(RECORDED_EARLY)) => Timing::InPass,
            (Err(reason), _) | (_, Err(reason)) => Timing::Untimed(reason),
        }
    }

    fn play_scope(&mut self, scope: Scope) {
        let mut bindings = Bindings::default();
        let mut base = None;
        for op in &scope.recording.ops {
            let own_span = |[start, end]: [Stamp; 2]| self.timing(scope.ticks(start), scope.ticks(end));
            let span = |stamps| self.group_timing.unwrap_or_else(|| own_span(stamps));
            let work =
                |kind, object, size, timing| Work { kind, object, dispatch_id: DispatchId(0), size, count: 1, timing };
            let work = match *op {
                Op::Label(ref name) => {
                    self.writer.label(self.queue, LabelScope::Commands, name.clone());
                    continue;
                }
                Op::Secondary { ref recording, first_result, first_set } => {
                    self.play_scope(scope.secondary(recording, first_result, first_set));
                    continue;
                }
                _ if !self.in_window => continue,
                Op::Bind(ref change) => {
                    if scope.sets.is_some() {
                        bindings.apply(change, &scope.recording.words);
                    }
                    continue;
                }
                Op::Untimed(reason) => {
                    self.writer.count_untimed(1, reason);
                    continue;
                }
                Op::BaseGroup(group) => {
                    base = Some(group);
                    continue;
                }
                Op::EndPass(_) => {
                    self.writer.end_pass(self.queue);
                    continue;
                }
                Op::Dispatch { program, id, groups, indirect, stamps } => {
                    let kind = if indirect { WorkKind::IndirectDispatch } else { WorkKind::Dispatch };
                    let dispatch = Work { dispatch_id: id, ..work(kind, program, groups, span(stamps)) };
                    self.describe(scope, &bindings, id, base.take());
                    dispatch
                }
                Op::Draws { program, count, stamps, counts, .. } => {
                    let timing = match own_span(stamps) {
                        timed @ Timing::Span { .. } => timed,
                        _ => self.draw_timing,
                    };
                    if scope.recording.skips_draws {
                        self.writer.note(DRAWS_IN_PASS);
                    }
                    if let Counts::Missing(reason) = counts {
                        self.writer.note(reason.note());
                    } else if let Some(counts) = scope.results.ok().and_then(|results| counts.read(results.counts)) {
                        self.writer.set_next_draw_counts(counts);
                    }
                    Work { count, ..work(WorkKind::Draw, program, [0; 3], timing) }
                }
                Op::Rays { program, size, stamps } => work(WorkKind::Rays, program, size, span(stamps)),
                Op::Command { kind, name, stamps } => {
                    let timing = span(stamps);
                    if kind == WorkKind::Submit {
                        self.writer.note(self.note_on_submits);
                    }
                    work(kind, self.writer.text_id(name), [0; 3], timing)
                }
                Op::BeginPass { render_pass, ref attachments, extent: [width, height], stamp } => {
                    let PassOutcome { end, has_altered_draws } = self.passes_to_come.next().unwrap_or(UNENDED_PASS);
                    self.writer.mark_next_pass_probed(has_altered_draws);
                    if !attachments.is_empty() {
                        let attachments: Vec<_> = attachments.iter().map(PassAttachment::record).collect();
                        self.writer.set_next_pass_attachments(&attachments);
                    }
                    let timing = self.group_timing.unwrap_or_else(|| self.timing(scope.ticks(stamp), end));
                    self.draw_timing = if let Timing::Untimed(_) = timing { timing } else { Timing::InPass };
                    work(WorkKind::Pass, render_pass, [width, height, 1], timing)
                }
            };
            self.writer.work(self.queue, &work);
        }
    }

    /// Writes the constants and descriptors of a dispatch, which `extract` needs.
    fn describe(&mut self, scope: Scope, bindings: &Bindings, dispatch_id: DispatchId, base: Option<[u32; 3]>) {
        let Some(sets) = scope.sets else { return };
        let state = &mut self.state;
        state.dispatch_id = dispatch_id.0;
        state.push_constants.clone_from(&bindings.push_constants);
        state.base_group = base.map(Vec::from).unwrap_or_default();
        state.sets.clear();
        for (number, source, offsets) in bindings.sets(&scope.recording.words) {
            let set = match source {
                SetSource::Bound(index) => sets.get(*index as usize).and_then(Option::as_ref),
                SetSource::Pushed(set) => Some(set),
            };
            let Some(set) = set else { continue };
            let known = self.set_hashes.entry(Arc::as_ptr(set).addr());
            let (_, hash) = *known.or_insert_with(|| (set.clone(), self.writer.add_set(&set.describe(false))));
            state.sets.push(SetReference { number, hash, dynamic_offsets: offsets.to_vec() });
        }
        self.writer.add_state(state);
    }
}
