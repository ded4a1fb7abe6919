//! Plays a finished submission's recordings against its results, into the trace.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shaderprof_base::{DispatchId, ObjectId, Ticks};
use shaderprof_gpu::GpuClock;
use shaderprof_trace::{DispatchState, LabelScope, SetReference, Timing, Work, WorkKind, Writer};

use super::recording::{Op, Recording, Stamp};
use super::submission::{CONTESTED, Submission};
use crate::tracking::{Bindings, Set, SetSource};

const UNSTAMPED: &str = "the command buffer was recorded without timestamps";
const DRAWS_IN_PASS: &str = "Some draws are timed only with their pass, because their simultaneous-use command buffer \
                             continues a pass. Their shaders' times leave them out.";

/// The trace's hash of each set that was seen lately, by address. Holding the set keeps the address its own.
pub type SetHashes = FxHashMap<usize, (Arc<Set>, u64)>;

/// One execution of a primary or secondary recording.
#[derive(Clone, Copy)]
struct Scope<'a> {
    recording: &'a Recording,
    results: Result<&'a [u64], &'static str>,
    /// `None` if the trace has the state already.
    sets: Option<&'a [Option<Arc<Set>>]>,
}

impl<'a> Scope<'a> {
    fn ticks(&self, stamp: Stamp) -> Result<Ticks, &'static str> {
        let missing = self.recording.untimed.unwrap_or(UNSTAMPED);
        self.results?.get(stamp.0 as usize).copied().map(Ticks).ok_or(missing)
    }

    fn secondary(&self, recording: &'a Recording, first_result: Result<u32, &'static str>, first_set: u32) -> Self {
        let results = self.results.and_then(|results| Ok(results.get(first_result? as usize..).unwrap_or(&[])));
        Self { recording, results, sets: self.sets.and_then(|sets| sets.get(first_set as usize..)) }
    }

    /// Each pass's end, in order. A pass can end in a later command buffer than it began in.
    fn pass_ends(&self, ends: &mut Vec<Result<Ticks, &'static str>>) {
        for op in self.recording.ends_suspended.iter().flat_map(|_| &self.recording.ops) {
            match op {
                Op::EndPass(stamp) => ends.push(self.ticks(*stamp)),
                Op::Secondary { recording, first_result, first_set } => {
                    self.secondary(recording, *first_result, *first_set).pass_ends(ends);
                }
                _ => {}
            }
        }
    }
}

pub struct Player<'a> {
    writer: &'a mut Writer,
    queue: ObjectId,
    clock: &'a GpuClock,
    set_hashes: &'a mut SetHashes,
    /// Outside the chosen frames only labels are followed.
    in_window: bool,
    pass_ends: std::vec::IntoIter<Result<Ticks, &'static str>>,
    /// For each pass to come, whether it draws with probes.
    probed_passes: std::slice::Iter<'a, bool>,
    /// What a draw without timestamps of its own gets.
    draw_timing: Timing,
    state: DispatchState,
}

impl<'a> Player<'a> {
    pub fn play(
        writer: &'a mut Writer,
        queue: ObjectId,
        clock: &'a GpuClock,
        set_hashes: &'a mut SetHashes,
        submission: &'a Submission,
        results: &[u64],
    ) {
        let scopes = submission.executions.iter().map(|execution| {
            let recording = &*execution.recording;
            let first = if recording.is_contested() { Err(CONTESTED) } else { execution.first_result };
            let results = first.map(|first| results.get(first as usize..).unwrap_or(&[]));
            Scope { recording, results, sets: execution.sets.as_deref() }
        });
        let mut ends = Vec::new();
        scopes.clone().for_each(|scope| scope.pass_ends(&mut ends));
        let mut player = Self {
            writer,
            queue,
            clock,
            set_hashes,
            in_window: submission.in_window,
            pass_ends: ends.into_iter(),
            probed_passes: submission.probed.passes.iter(),
            draw_timing: Timing::Untimed(UNSTAMPED),
            state: DispatchState::default(),
        };
        scopes.for_each(|scope| player.scope(scope));
    }

    fn timing(&self, start: Result<Ticks, &'static str>, end: Result<Ticks, &'static str>) -> Timing {
        match (start, end) {
            (Ok(start), Ok(end)) => {
                Timing::Span { start: self.clock.nanoseconds(start), end: self.clock.nanoseconds(end) }
            }
            (Err(reason), _) | (_, Err(reason)) => Timing::Untimed(reason),
        }
    }

    fn scope(&mut self, scope: Scope) {
        let mut bindings = Bindings::default();
        let mut base = None;
        for op in &scope.recording.ops {
            let span = |[start, end]: [Stamp; 2]| self.timing(scope.ticks(start), scope.ticks(end));
            let work =
                |kind, object, size, timing| Work { kind, object, dispatch_id: DispatchId(0), size, count: 1, timing };
            let work = match *op {
                Op::Label(ref name) => {
                    self.writer.label(self.queue, LabelScope::Commands, name.clone());
                    continue;
                }
                Op::Secondary { ref recording, first_result, first_set } => {
                    self.scope(scope.secondary(recording, first_result, first_set));
                    continue;
                }
                _ if !self.in_window => continue,
                Op::Bind(ref change) => {
                    scope.sets.iter().for_each(|_| bindings.apply(change, &scope.recording.words));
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
                Op::Draws { program, count, stamps } => {
                    let timing = match span(stamps) {
                        timed @ Timing::Span { .. } => timed,
                        _ => self.draw_timing,
                    };
                    if scope.recording.skips_draws {
                        self.writer.note(DRAWS_IN_PASS);
                    }
                    Work { count, ..work(WorkKind::Draw, program, [0; 3], timing) }
                }
                Op::Rays { program, size, stamps } => work(WorkKind::Rays, program, size, span(stamps)),
                Op::Command { kind, name, stamps } => {
                    let timing = span(stamps);
                    work(kind, self.writer.text_id(name), [0; 3], timing)
                }
                Op::BeginPass { render_pass, extent: [width, height], stamp } => {
                    self.writer.mark_next_pass_probed(self.probed_passes.next() == Some(&true));
                    let end = self.pass_ends.next().unwrap_or(Err("its pass was never ended"));
                    let timing = self.timing(scope.ticks(stamp), end);
                    self.draw_timing = if let Timing::Untimed(_) = timing { timing } else { Timing::InPass };
                    work(WorkKind::Pass, render_pass, [width, height, 1], timing)
                }
            };
            self.writer.work(self.queue, &work);
        }
    }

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
