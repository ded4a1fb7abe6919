//! Puts the probes into the code, and wraps the entry point in a function that sets them up and writes out their sums.

use rustc_hash::FxHashMap;
use spirv::Op;

use super::accesses::AccessLog;
use super::builder::Builder;
use super::clock::Clock;
use super::counters::Counters;
use super::grid::WholeGrid;
use super::lanes::Lanes;
use super::sites::{Action, PlacedProbe, TimedSpan};
use super::timers::{Timer, TimerKind, Timers};
use super::{ProbeLayout, Probes, slots};
use crate::{Error, Id, Module, Stage, Structure};

/// Any more sums than this are written by a loop, because a driver compiles each atomic slowly. The loop has few
/// rounds, because lavapipe 22.3 ends every loop once a shader has made 65,535 iterations.
const MAX_UNROLLED_SUMS: usize = 32;
const SUMS_IN_ROUND: usize = 16;
/// How many sums are added before any carry is checked. Each atomic that is in flight holds a register.
const SUMS_AT_ONCE: usize = 8;

pub(super) struct Rewriter<'a> {
    structure: &'a Structure,
    probes: &'a Probes,
    layout: &'a ProbeLayout,
    timed: &'a [TimedSpan],
    lanes: Lanes,
    /// What the timers share, the whole shader's timer, and one for each of `timed`. It is `None` without a clock.
    timers: Option<(Timers, Timer, Vec<Timer>)>,
    counters: Counters,
    /// The variable that holds the current context, for each function that has several.
    contexts: FxHashMap<usize, Id>,
    // The rest are the ids of functions. Each optional one is made when it is first called.
    finish: Id,
    checkpoint: Option<Id>,
    pausing: Option<[Id; 2]>,
    in_loops: Option<Id>,
}

impl<'a> Rewriter<'a> {
    pub fn run(
        structure: &'a Structure,
        probes: &'a Probes,
        layout: &'a ProbeLayout,
        timed: &'a [TimedSpan],
        module: Module,
        address: u64,
    ) -> Result<Module, Error> {
        let mut builder = Builder::new(module)?;
        let b = &mut builder;
        let scratch_areas = (layout.scratch_words > 0).then_some(address + layout.sums_bytes());
        let lanes = Lanes::new(b, structure.stage, probes.per_lane, scratch_areas);
        let timers = probes.clock.map(|settings| {
            let clock = Clock::new(b, settings, lanes);
            let mut timers = Timers::new(b, clock, lanes);
            let whole =
                timers.add(b, TimerKind { ends_apart: structure.lanes_end_early(), nests: false, repeats: false });
            let nests = structure.zones.iter().any(|zone| zone.has_children);
            let kind = |timed: &TimedSpan| TimerKind {
                ends_apart: timed.span.ends_apart,
                nests: nests && timed.is_zone,
                repeats: timed.repeats,
            };
            let each = timed.iter().map(|timed| timers.add(b, kind(timed))).collect();
            (timers, whole, each)
        });
        let several = structure.contexts.iter().enumerate().filter(|&(_, &contexts)| contexts > 1);
        let mut rewriter = Self {
            structure,
            probes,
            layout,
            timed,
            lanes,
            timers,
            counters: Counters::new(b, structure, probes, lanes),
            contexts: several.map(|(function, _)| (function, b.private_uint())).collect(),
            finish: b.module.new_id(),
            checkpoint: None,
            pausing: None,
            in_loops: None,
        };
        rewriter.rewrite(b, address);
        b.define(rewriter.finish, [], |b, []| rewriter.finish(b, address));
        if let Some(checkpoint) = rewriter.checkpoint {
            b.define(checkpoint, [], |b, []| rewriter.checkpoint(b));
        }
        builder.finish()
    }

    fn rewrite(&mut self, b: &mut Builder, address: u64) {
        let mut placed = self.structure.place(self.probes, self.timed).into_iter().peekable();
        let (entry, body) = (self.structure.entry.function, b.module.new_id());
        let mut grid = self.probes.whole_grid.and_then(|size| Some((WholeGrid::new(b)?, size)));
        let work = self.probes.accesses.as_ref().map(|probes| (self.structure.work(), probes));
        let mut log = work.as_ref().map(|(work, probes)| AccessLog::new(b, self.structure, work, probes, address));
        b.code.reserve(self.structure.module.code.len() + placed.len());
        for (position, instruction) in self.structure.module.code.iter().enumerate() {
            while let Some(probe) = placed.next_if(|probe| probe.site.position == position) {
                self.emit(b, probe);
            }
            let mut instruction = instruction.clone();
            // The wrapper takes over the entry point's id, and so its execution modes.
            if instruction.is(Op::Function) && instruction.word(1) == entry {
                instruction.operands[1] = body;
            }
            if let Some((grid, _)) = &mut grid {
                grid.redirect(b, &mut instruction);
            }
            if let Some(log) = &mut log {
                log.before(b, position);
            }
            b.code.push(instruction);
            if let Some(log) = &mut log {
                log.after(b, position);
            }
        }
        b.define(entry, [], |b, []| {
            if let Some((grid, size)) = &grid {
                grid.start(b, *size);
            }
            if let Some(log) = &log {
                log.start(b);
            }
            self.lanes.start(b, self.layout);
            if let Some((timers, whole, _)) = &self.timers {
                timers.begin_at_zero(b, *whole);
                timers.clock.start(b);
            }
            b.call(&[body]);
            for probe in placed {
                self.emit(b, probe);
            }
            b.call(&[self.finish]);
        });
    }

    fn emit(&mut self, b: &mut Builder, PlacedProbe { site, action, context }: PlacedProbe) {
        let mut enabled = b.always;
        if let Some((function, context)) = context {
            let current = b.load(self.contexts[&function]);
            enabled = b.test_with(Op::IEqual, current, context);
        }
        if let Some((condition, value)) = site.only_if {
            let is_taken = if value { condition } else { b.test(Op::LogicalNot, &[condition]) };
            enabled = b.both(enabled, is_taken);
        }
        match (action, &mut self.timers) {
            (Action::Count(block), _) => {
                let context =
                    self.contexts.get(&self.structure.flow.blocks[block].function).map(|&context| b.load(context));
                self.counters.count(b, block, context);
            }
            (Action::SetContext(index), _) => {
                let (call, flow) = (self.structure.calls[index], &self.structure.flow);
                let caller = self.contexts.get(&flow.blocks[flow.block_at(call.position)].function);
                let own = caller.map(|&caller| b.load(caller)).unwrap_or_else(|| b.constant(0));
                let context = b.math_with(Op::IAdd, own, call.context_offset);
                b.store(self.contexts[&call.callee], context);
            }
            (Action::Checkpoint, _) => {
                let checkpoint = *self.checkpoint.get_or_insert_with(|| b.module.new_id());
                b.call(&[checkpoint]);
            }
            (Action::Finish, _) => b.call(&[self.finish]),
            (Action::Begin(index), Some((timers, _, each))) => timers.begin(b, each[index], enabled),
            (Action::End(index), Some((timers, _, each))) => {
                timers.end(b, each[index.0], enabled, !self.timed[index.0].span.ends_after.is_empty());
            }
            (Action::Exit(index) | Action::EndLeftOpen(index), Some((timers, _, each))) => {
                timers.end(b, each[index.0], enabled, false);
            }
            (Action::Pause | Action::Resume, Some((timers, ..))) => {
                let [pause, resume] = *self.pausing.get_or_insert_with(|| timers.clock.pause_and_resume(b));
                b.call(&[if action == Action::Pause { pause } else { resume }]);
            }
            (Action::ReadInLoop(weight), Some((timers, ..))) => {
                let call = [*self.in_loops.get_or_insert_with(|| timers.clock.in_loops(b)), b.constant(weight)];
                b.call(&call);
            }
            (_, None) => {}
        }
    }

    /// Writes the body of the function that ends every timer and writes out the sums. An invocation calls it at the
    /// last moment at which its stores still count.
    fn finish(&mut self, b: &mut Builder, address: u64) {
        let (structure, zero) = (self.structure, b.constant(0));
        let mut sums = vec![vec![zero; 2]; 1 + self.timed.len()];
        let mut pauses = zero;
        if let Some((timers, whole, each)) = &mut self.timers {
            let zone_of = |timed: &TimedSpan| structure.zones.get(timed.result.checked_sub(self.probes.regions.len())?);
            for (&timer, timed) in each.iter().zip(self.timed).rev() {
                let spans_functions = zone_of(timed).is_some_and(|zone| zone.code.is_empty());
                if timer.kind.ends_apart && (whole.kind.ends_apart || spans_functions) {
                    timers.end(b, timer, b.always, false);
                }
            }
            let now = timers.clock.now(b);
            timers.close(b, *whole, now, zero);
            if self.layout.has_pauses {
                let (own, elected) = (b.load(timers.clock.pauses), self.lanes.elect(b));
                pauses = b.or_zero(elected, own);
            }
            if let Some(map) = self.probes.map {
                let (ticks, counts) = match structure.stage {
                    Stage::Compute => (b.load(timers.charged), self.lanes.elect(b)),
                    _ => (now, b.always),
                };
                // A cell gets at least one tick, because none means that no invocation touched it.
                let reading = b.constant(timers.clock.settings.read_ticks.saturating_add(1));
                let ticks = b.saturating_sub(ticks, reading);
                let ticks = b.math_with(Op::IAdd, ticks, 1);
                let ticks = b.or_zero(counts, ticks);
                behind_gate(b, self.probes.gate, |b| map.add(b, structure.stage, ticks, pauses));
            }
            sums[0] = whole.sums(b, false);
            for (timer, timed) in each.iter().zip(self.timed) {
                sums[1 + timed.result] = timer.sums(b, zone_of(timed).is_some_and(|zone| zone.has_children));
            }
        }
        if self.layout.slots > 0 {
            sums.extend(
                self.probes.counters.iter().map(|&counter| self.counters.sums(b, structure.counter_sites[counter])),
            );
            sums.extend(self.layout.has_pauses.then(|| vec![pauses]));
            behind_gate(b, self.probes.gate, |b| self.flush(b, address, &sums.concat()));
        }
        self.lanes.retire(b);
    }

    /// Finishes as if the invocation ended here, and then starts again from zero in case it does not.
    fn checkpoint(&self, b: &mut Builder) {
        let all: Vec<Timer> =
            self.timers.iter().flat_map(|(_, whole, each)| [whole].into_iter().chain(each)).copied().collect();
        let ending_apart = all.iter().filter(|timer| timer.kind.ends_apart);
        let were_open: Vec<(Timer, Id)> = ending_apart.map(|&timer| (timer, timer.is_open(b))).collect();
        b.call(&[self.finish]);
        self.counters.clear(b);
        let Some((timers, ..)) = &self.timers else { return };
        for timer in all.iter() {
            timer.clear(b);
        }
        let now = timers.clock.now(b);
        for (timer, was_open) in were_open {
            b.when(was_open, |b| timers.reopen(b, timer, now));
        }
    }

    fn flush(&self, b: &mut Builder, address: u64, sums: &[Id]) {
        let first_reading = self.timers.as_ref().map(|(timers, ..)| timers.clock.first_reading(b));
        let slot = slots::choose(b, self.structure.stage, self.layout.slots, first_reading);
        let first_word = b.math_with(Op::IMul, slot, self.layout.slot_words());
        let buffer = b.buffer(address);
        if sums.len() <= MAX_UNROLLED_SUMS {
            for (sums, offset) in sums.chunks(SUMS_AT_ONCE).zip((0..).step_by(2 * SUMS_AT_ONCE)) {
                let index = b.math_with(Op::IAdd, first_word, offset);
                b.add_wide(buffer, index, sums);
            }
            return;
        }
        // The values are separate variables, because some drivers index an array with a ladder of branches for each
        // element.
        let (round, values) = (b.private_uint(), [(); SUMS_IN_ROUND].map(|()| b.private_uint()));
        let (zero, one, rounds) = (b.constant(0), b.constant(1), sums.chunks(SUMS_IN_ROUND));
        b.store(round, zero);
        b.repeat(|b| {
            let current = b.load(round);
            for &value in values.iter() {
                b.store(value, zero);
            }
            for (sums, index) in rounds.clone().zip(0..) {
                let is_now = b.test_with(Op::IEqual, current, index);
                b.when(is_now, |b| {
                    for (&value, &sum) in values.iter().zip(sums) {
                        b.store(value, sum);
                    }
                });
            }
            let offset = b.math_with(Op::IMul, current, 2 * SUMS_IN_ROUND as u32);
            let first = b.math(Op::IAdd, &[first_word, offset]);
            for (&value, place) in values.iter().zip((0..).step_by(2)) {
                // They are added one at a time, because the last round's spare values are zeros that lie past the
                // slot's end.
                let (index, sum) = (b.math_with(Op::IAdd, first, place), b.load(value));
                b.add_wide(buffer, index, &[sum]);
            }
            let done = b.update(round, Op::IAdd, one);
            b.test_with(Op::ULessThan, done, rounds.len() as u32)
        });
    }
}

fn behind_gate(b: &mut Builder, gate: Option<u64>, write: impl FnOnce(&mut Builder)) {
    let Some(address) = gate else { return write(b) };
    let (buffer, zero) = (b.buffer(address), b.constant(0));
    let [opened, closed] = [0, 1].map(|word| b.load_word(buffer, zero, word));
    let is_open = b.test(Op::ULessThan, &[closed, opened]);
    b.when(is_open, write);
}
