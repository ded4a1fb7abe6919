//! The time since the shader began, in 32 bits, from a clock of any width.

use spirv::{Capability, Op, Scope};

use super::builder::Builder;
use super::lanes::Lanes;
use crate::Id;

/// How much work, in instruction weights, a loop does between two readings. That takes far less time than a narrow
/// clock's wrap, even if it all misses the caches.
const WORK_BETWEEN_READINGS: u32 = 2048;
/// A difference within a sixteenth of a whole wrap is a step back, and this shift gives that sixteenth.
const BACK_SHIFT: u32 = 4;
/// The word of a subgroup's scratch area that holds its time.
const TIME_WORD: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockScope {
    Subgroup,
    Device,
}

#[derive(Clone, Copy, Debug)]
pub struct ProbeClock {
    pub scope: ClockScope,
    /// The bits of the low word that count. If they are not known, readings must be under half a wrap apart.
    pub mask: Option<u32>,
    /// What one reading costs.
    pub read_ticks: u32,
    /// Whether loops read the clock now and then, because a subgroup may outlast a wrap. This needs the mask.
    pub read_in_loops: bool,
    /// Whether time at a barrier is left out. A software driver spends it on the workgroup's other subgroups.
    pub stops_at_barriers: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub settings: ProbeClock,
    lanes: Lanes,
    /// The first reading. It never changes, so a GPU keeps it in a scalar register however the lanes diverge.
    first: Id,
    /// Whether the time has reached its limit, where it then stays although the clock goes on to wrap.
    is_over: Id,
    stopped: Id,
    /// How often the time has stopped and started again. Each time, the cost of one more reading is taken out.
    pub pauses: Id,
}

/// Reads the clock, and gives its low and its high word.
pub(super) fn read(b: &mut Builder, scope: ClockScope) -> [Id; 2] {
    b.module.require_capability(Capability::ShaderClockKHR);
    b.module.require_extension("SPV_KHR_shader_clock");
    let scope = b.constant(if scope == ClockScope::Subgroup { Scope::Subgroup } else { Scope::Device } as u32);
    let uvec2 = b.vector(2);
    let reading = b.value(Op::ReadClockKHR, uvec2, &[scope]);
    [0, 1].map(|half| b.math(Op::CompositeExtract, &[reading, half]))
}

/// `later - earlier` modulo the clock's width. Less than half a wrap that crosses one starts with
/// the clock's top bit set, so the highest bit of the readings gives the width whenever it matters.
///
/// The result is signed. Nearly a whole wrap is taken for a step back, which a clock makes when a subgroup moves to
/// another core. Anything else stops at the highest number, so that a slow subgroup does not read as a fast one.
pub(super) fn difference(b: &mut Builder, earlier: Id, later: Id, mask: Option<u32>) -> Id {
    // Just after a wrap the readings show too few bits, but then they rise.
    let may_be_back = if mask.is_some() { b.always } else { b.test(Op::ULessThan, &[later, earlier]) };
    let mask = mask.map(|mask| b.constant(mask)).unwrap_or_else(|| {
        let either = b.math(Op::BitwiseOr, &[earlier, later]);
        [1, 2, 4, 8, 16].into_iter().fold(either, |mask, shift| {
            let shifted = b.math_with(Op::ShiftRightLogical, mask, shift);
            b.math(Op::BitwiseOr, &[mask, shifted])
        })
    });
    let difference = b.math(Op::ISub, &[later, earlier]);
    let (forward, longest_back) =
        (b.math(Op::BitwiseAnd, &[difference, mask]), b.math_with(Op::ShiftRightLogical, mask, BACK_SHIFT));
    let short_of_wrap = b.math(Op::ISub, &[mask, forward]);
    let is_near_wrap = b.test(Op::ULessThan, &[short_of_wrap, longest_back]);
    let (is_back, back) = (b.both(may_be_back, is_near_wrap), b.math(Op::Not, &[short_of_wrap]));
    let limit = b.constant(i32::MAX as u32);
    let forward = b.min(forward, limit);
    b.math(Op::Select, &[is_back, back, forward])
}

impl Clock {
    pub fn new(b: &mut Builder, settings: ProbeClock, lanes: Lanes) -> Self {
        let [first, stopped, pauses] = [(); 3].map(|()| b.private_uint());
        Self { settings, lanes, first, is_over: b.private(b.bool), stopped, pauses }
    }

    /// A pointer to the subgroup's time, if loops read the clock. A lane that sits out a long loop would miss wraps, so
    /// it cannot keep the time itself.
    fn shared_time(&self, b: &mut Builder) -> Option<Id> {
        let index = self.settings.read_in_loops.then(|| b.constant(TIME_WORD))?;
        self.lanes.scratch_word(b, index)
    }

    /// Sets the time to zero.
    pub fn start(&self, b: &mut Builder) {
        let zero = b.constant(0);
        if let Some(word) = self.shared_time(b) {
            b.atomic(Op::AtomicExchange, word, &[zero]);
        }
        let [reading, _] = read(b, self.settings.scope);
        b.store(self.first, reading);
    }

    pub fn first_reading(&self, b: &mut Builder) -> Id {
        b.load(self.first)
    }

    pub fn now(&self, b: &mut Builder) -> Id {
        let ([reading, _], first) = (read(b, self.settings.scope), b.load(self.first));
        let time = match self.shared_time(b) {
            Some(word) => {
                let time = b.atomic(Op::AtomicLoad, word, &[]);
                let last = b.math(Op::IAdd, &[first, time]);
                let passed = difference(b, last, reading, self.settings.mask);
                // After a step back the time goes back too, so that the step is not counted twice.
                let time = b.math(Op::IAdd, &[time, passed]);
                b.atomic(Op::AtomicExchange, word, &[time]);
                time
            }
            None => difference(b, first, reading, self.settings.mask),
        };
        let (limit, was_over) = (b.constant(i32::MAX as u32), b.test(Op::Load, &[self.is_over]));
        let is_at_limit = b.test(Op::IEqual, &[time, limit]);
        let is_over = b.test(Op::LogicalOr, &[was_over, is_at_limit]);
        b.store(self.is_over, is_over);
        let (time, stopped) = (b.math(Op::Select, &[is_over, limit, time]), b.load(self.stopped));
        b.saturating_sub(time, stopped)
    }

    /// The functions that stop the time and start it again.
    pub fn pause_and_resume(&self, b: &mut Builder) -> [Id; 2] {
        let (paused_at, is_paused) = (b.private_uint(), b.private_uint());
        let (zero, one) = (b.constant(0), b.constant(1));
        let pause = b.function([], |b, []| {
            let now = self.now(b);
            b.store(paused_at, now);
            b.store(is_paused, one);
        });
        let resume = b.function([], |b, []| {
            let flag = b.load(is_paused);
            let is_due = b.test_with(Op::INotEqual, flag, 0);
            b.when(is_due, |b| {
                let (now, paused_at) = (self.now(b), b.load(paused_at));
                let waited = b.saturating_sub(now, paused_at);
                let with_readings = b.math_with(Op::IAdd, waited, self.settings.read_ticks);
                b.update(self.stopped, Op::IAdd, with_readings);
                b.update(self.pauses, Op::IAdd, one);
                b.store(is_paused, zero);
            });
        });
        [pause, resume]
    }

    /// The function to call in each iteration of a loop, with the iteration's weight.
    pub fn in_loops(&self, b: &mut Builder) -> Id {
        let work = b.private_uint();
        b.function([b.uint], |b, [weight]| {
            let done = b.update(work, Op::IAdd, weight);
            let is_due = b.test_with(Op::UGreaterThanEqual, done, WORK_BETWEEN_READINGS);
            b.when(is_due, |b| {
                let zero = b.constant(0);
                b.store(work, zero);
                self.now(b);
            });
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::Module;

    /// Runs the instructions that `difference` emits for a clock of unknown width.
    fn evaluate(earlier: u32, later: u32) -> u32 {
        let mut b = Builder::new(Module::empty_compute().0).unwrap();
        let (earlier, later) = (b.constant(earlier), b.constant(later));
        let result = difference(&mut b, earlier, later, None);
        let mut values: HashMap<Id, u32> = b.module.globals_of(Op::Constant).map(|c| (c.word(1), c.word(2))).collect();
        for instruction in &b.code {
            let [left, right, third] =
                [2, 3, 4].map(|index| values.get(&instruction.word(index)).copied().unwrap_or(0));
            let value = match instruction.op().unwrap() {
                Op::BitwiseOr => left | right,
                Op::BitwiseAnd | Op::LogicalAnd => left & right,
                Op::Not => !left,
                Op::ULessThan => (left < right).into(),
                Op::Select if left != 0 => right,
                Op::Select => third,
                Op::ShiftRightLogical => left >> right,
                Op::ISub => left.wrapping_sub(right),
                other => panic!("{other:?} is not evaluated here"),
            };
            values.insert(instruction.word(1), value);
        }
        values[&result]
    }

    #[test]
    fn a_difference_survives_a_wrap_of_any_width() {
        for width in [12, 20, 31, 32] {
            let mask = u32::MAX >> (32 - width);
            for start in [0, 1, 1000, mask / 2, mask - 1000, mask] {
                for ticks in [0, 1, 1001, mask / 2] {
                    assert_eq!(evaluate(start, start.wrapping_add(ticks) & mask), ticks, "{width} bits from {start}");
                }
            }
        }
    }

    #[test]
    fn a_step_back_is_negative_and_a_long_time_stops_at_the_limit() {
        assert_eq!([evaluate(1 << 31, (1 << 31) - 40), evaluate(900_000, 899_960)], [40u32.wrapping_neg(); 2]);
        assert_eq!([evaluate(5, 1020), evaluate(5, 3 << 30)], [1015, i32::MAX as u32]);
    }
}
