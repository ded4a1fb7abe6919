//! A shader of one invocation that only reads a clock, from which the host learns the clock's width, rate, step and
//! cost.

use spirv::Op;

use super::builder::Builder;
use super::clock::{ClockScope, difference, read};
use crate::{Error, Module};

/// What one run saw. The shader finds the number of rounds in the buffer's first word.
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
}

const READINGS_IN_ROUND: u64 = 4;
const RESULTS: usize = 7;

impl ClockSample {
    pub const BUFFER_BYTES: u64 = (1 + RESULTS as u64) * 4;
    /// The most rounds in a run. lavapipe 22.3 cuts a longer loop short.
    pub const MAX_ROUNDS: u32 = 60_000;

    pub fn read(bytes: &[u8]) -> Self {
        let word = |index: usize| bytes.as_chunks().0.get(index).map_or(0, |&word| u32::from_le_bytes(word));
        let [ticks, low_bits, high_bits, wraps, standstills, least, last] =
            std::array::from_fn(|index| word(1 + index));
        let readings = u64::from(word(0)) * READINGS_IN_ROUND;
        Self { readings, ticks, low_bits, high_bits, wraps, standstills, least_step: (!least).wrapping_add(1), last }
    }

    /// Builds the module for a buffer at `address`. Its entry point is `main`.
    pub fn shader(scope: ClockScope, address: u64) -> Result<Module, Error> {
        let (module, main) = Module::empty_compute();
        let mut builder = Builder::new(module)?;
        builder.define(main, [], |b, []| {
            let results: [_; RESULTS] = std::array::from_fn(|_| b.private_uint());
            let [ticks, low_bits, high_bits, wraps, standstills, least, last] = results;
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
                    for (events, op) in [(wraps, Op::ULessThan), (standstills, Op::IEqual)] {
                        let happened = b.test(op, &[low, earlier]);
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
            for (result, offset) in results.into_iter().zip(1..) {
                let (word, value) = (b.word(buffer, zero, offset), b.load(result));
                b.atomic(Op::AtomicExchange, word, &[value]);
            }
        });
        builder.finish()
    }
}
