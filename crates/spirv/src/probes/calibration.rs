//! A shader of one invocation that only reads a clock, from which the host learns the clock's width, rate, step and
//! cost.

use spirv::Op;

use super::builder::Builder;
use super::clock::{ClockScope, difference, read};
use crate::{Error, Id, Module};

/// What one run saw. The shader finds the number of rounds in the buffer's first word, and in its second how often to
/// begin and end a span whose lanes end apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockSample {
    pub readings: u64,
    /// The ticks from the first reading to the last.
    pub ticks: u32,
    /// The low words of all readings, ORed together, and then likewise their high words.
    pub low_bits: u32,
    pub high_bits: u32,
    /// How often the low word fell, and how often it stood still.
    pub wraps: u32,
    pub standstills: u32,
    /// The smallest step that was not zero.
    pub least_step: u32,
    pub last: u32,
    /// The ticks of those beginnings, and of those ends, each with one reading.
    pub span_ticks: [u32; 2],
}

const READINGS_IN_ROUND: u64 = 4;
const RESULTS: usize = 9;
const INPUTS: usize = 2;

impl ClockSample {
    pub const BUFFER_BYTES: u64 = (INPUTS + RESULTS) as u64 * 4;
    pub const SCRATCH_BYTES: u64 = 8;
    /// The most rounds in a run. lavapipe 22.3 cuts a longer loop short.
    pub const MAX_ROUNDS: u32 = 60_000;

    pub fn read(bytes: &[u8]) -> Self {
        let word = |index: usize| bytes.as_chunks().0.get(index).map_or(0, |&word| u32::from_le_bytes(word));
        let [ticks, low_bits, high_bits, wraps, standstills, least, last, begins, ends] =
            std::array::from_fn(|index| word(INPUTS + index));
        let readings = u64::from(word(0)) * READINGS_IN_ROUND;
        Self {
            readings,
            ticks,
            low_bits,
            high_bits,
            wraps,
            standstills,
            least_step: (!least).wrapping_add(1),
            last,
            span_ticks: [begins, ends],
        }
    }

    /// Builds the module for a buffer at `address`, and a `scratch` area in the device's memory. Its entry point is `main`.
    pub fn shader(scope: ClockScope, address: u64, scratch: u64) -> Result<Module, Error> {
        let (module, main) = Module::empty_compute();
        let mut builder = Builder::new(module)?;
        builder.define(main, [], |b, []| {
            let results: [_; RESULTS] = std::array::from_fn(|_| b.private_uint());
            let [ticks, low_bits, high_bits, wraps, standstills, least, last, begins, ends] = results;
            let (buffer, zero, one, done) = (b.buffer(address), b.constant(0), b.constant(1), b.private_uint());
            let rounds = b.load_word(buffer, zero, 0);
            let [first, _] = read(b, scope);
            b.store(last, first);
            b.repeat(|b| {
                for _ in 0..READINGS_IN_ROUND {
                    let ([low, high], earlier) = (read(b, scope), b.load(last));
                    b.store(last, low);
                    b.update(low_bits, Op::BitwiseOr, low);
                    b.update(high_bits, Op::BitwiseOr, high);
                    let step = difference(b, earlier, low, None);
                    b.update(ticks, Op::IAdd, step);
                    let (fell, advanced) =
                        (b.test(Op::ULessThan, &[low, earlier]), b.test_with(Op::SGreaterThan, step, 0));
                    for (events, happened) in
                        [(wraps, b.both(fell, advanced)), (standstills, b.test(Op::IEqual, &[low, earlier]))]
                    {
                        let event = b.one_if(happened);
                        b.update(events, Op::IAdd, event);
                    }
                    // One is subtracted so that a step of zero counts as the largest. The least is kept inverted,
                    // because its variable starts as zero.
                    let (below, inverted) = (b.math(Op::ISub, &[step, one]), b.load(least));
                    let so_far = b.math(Op::Not, &[inverted]);
                    let smaller = b.min(below, so_far);
                    let inverted = b.math(Op::Not, &[smaller]);
                    b.store(least, inverted);
                }
                let done = b.update(done, Op::IAdd, one);
                b.test(Op::ULessThan, &[done, rounds])
            });
            let spans = b.load_word(buffer, zero, 1);
            let has_spans = b.test_with(Op::INotEqual, spans, 0);
            b.when(has_spans, |b| time_spans(b, scope, scratch, spans, [begins, ends]));
            for (result, offset) in results.into_iter().zip(INPUTS as u32..) {
                let (word, value) = (b.word(buffer, zero, offset), b.load(result));
                b.atomic(Op::AtomicExchange, word, &[value]);
            }
        });
        builder.finish()
    }
}

/// Goes through memory `count` times as the timers do, and adds the ticks of the beginnings and the ends to `sums`.
fn time_spans(b: &mut Builder, scope: ClockScope, scratch: u64, count: Id, sums: [Id; 2]) {
    let (buffer, zero, one, done) = (b.buffer(scratch), b.constant(0), b.constant(1), b.private_uint());
    let [word, owner] = [0, 1].map(|index| b.word(buffer, zero, index));
    b.repeat(|b| {
        let ([began, _], number) = (read(b, scope), b.load(done));
        b.atomic(Op::AtomicExchange, owner, &[number]);
        b.atomic(Op::AtomicExchange, word, &[began]);
        let ([ended, _], found) = (read(b, scope), b.atomic(Op::AtomicLoad, owner, &[]));
        let is_ours = b.test(Op::IEqual, &[found, number]);
        b.when(is_ours, |b| {
            // The branch is never taken. It makes the next reading wait for the result, as a timer's sum does.
            let before = b.atomic(Op::AtomicExchange, word, &[ended]);
            let is_lost = b.test(Op::INotEqual, &[before, began]);
            b.when(is_lost, |b| _ = b.atomic(Op::AtomicExchange, owner, &[before]));
        });
        let [left, _] = read(b, scope);
        for (sum, [earlier, later]) in sums.into_iter().zip([[began, ended], [ended, left]]) {
            let ticks = difference(b, earlier, later, None);
            b.update(sum, Op::IAdd, ticks);
        }
        let done = b.update(done, Op::IAdd, one);
        b.test(Op::ULessThan, &[done, count])
    });
}
