//! The functions that begin and end a timed span.
//!
//! At an end, one lane that is active there adds the ticks to its own sum, so a span is charged once for each subgroup,
//! also in a divergent branch. Where lanes end it at different times, a word of the subgroup's scratch area holds the
//! time up to which it has been charged.

use rustc_hash::FxHashMap;
use spirv::Op;

use super::builder::Builder;
use super::clock::Clock;
use super::lanes::Lanes;
use crate::Id;

/// The components of a timer's state.
const STARTED: u32 = 0;
const TICKS: u32 = 1;
const SUBGROUPS: u32 = 2;
const IS_OPEN: u32 = 3;
/// A time has 31 bits, which leaves this bit of a timer's ticks free.
const ENTERED: u32 = 31;
/// The components of what has run inside a zone.
const CHILD_TICKS: u32 = 0;
const CHILDREN: u32 = 1;
const DESCENDANTS: u32 = 2;
/// The scratch words of a timer whose lanes end apart. They hold the time up to which it has been charged, and the
/// number of the subgroup that wrote that.
pub(super) const TIMER_SCRATCH_WORDS: u32 = 2;
/// In a timer's scratch word, this says that the current entry has been charged in full.
const CLOSED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TimerKind {
    /// Whether lanes that began it together may end it at different times.
    pub ends_apart: bool,
    /// Whether it adds its ticks to those of the children of the zone around it.
    pub nests: bool,
    /// Whether an invocation may begin it more than once. If not, its entry is [`ENTERED`], which saves a register.
    pub repeats: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub kind: TimerKind,
    state: Id,
    /// The running totals of inner zones when it began, and their growth while it was open.
    inner: [Id; 2],
    scratch_word: Id,
}

pub(super) struct Timers {
    pub clock: Clock,
    lanes: Lanes,
    /// The running totals of the zones that have run, as far as this lane was the one that counted them.
    totals: Id,
    /// What the last end added to this lane's ticks.
    pub charged: Id,
    begins: FxHashMap<TimerKind, Id>,
    ends: FxHashMap<TimerKind, Id>,
    scratch_words: u32,
}

impl Timer {
    /// Loads the timer's ticks and subgroups, and then the sums of what ran inside it.
    pub fn sums(&self, b: &mut Builder, with_inner: bool) -> Vec<Id> {
        let ticks = b.load_field(self.state, TICKS);
        let own = match self.kind.repeats {
            true => [ticks, b.load_field(self.state, SUBGROUPS)],
            false => [
                b.math_with(Op::BitwiseAnd, ticks, !(1 << ENTERED)),
                b.math_with(Op::ShiftRightLogical, ticks, ENTERED),
            ],
        };
        let inner = [CHILD_TICKS, CHILDREN, DESCENDANTS].into_iter().filter(|_| with_inner);
        own.into_iter().chain(inner.map(|field| b.load_field(self.inner[1], field))).collect()
    }

    fn count_entry(&self, b: &mut Builder, elected: Id) {
        let counted = b.one_if(elected);
        if self.kind.repeats {
            b.add_to_field(self.state, SUBGROUPS, counted);
        } else {
            let bit = b.math_with(Op::ShiftLeftLogical, counted, ENTERED);
            b.add_to_field(self.state, TICKS, bit);
        }
    }

    /// Whether the timer is open. Only a timer whose lanes end apart keeps track of that.
    pub fn is_open(&self, b: &mut Builder) -> Id {
        let flag = b.load_field(self.state, IS_OPEN);
        b.test_with(Op::INotEqual, flag, 0)
    }

    /// Sets the sums of a closed timer to zero.
    pub fn clear(&self, b: &mut Builder) {
        let uvec4 = b.vector(4);
        b.clear(self.state, uvec4);
        if self.kind.nests {
            b.clear(self.inner[1], uvec4);
        }
    }
}

impl Timers {
    pub fn new(b: &mut Builder, clock: Clock, lanes: Lanes) -> Self {
        let uvec4 = b.vector(4);
        let (totals, charged) = (b.private(uvec4), b.private_uint());
        Self {
            clock,
            lanes,
            totals,
            charged,
            begins: FxHashMap::default(),
            ends: FxHashMap::default(),
            scratch_words: 1,
        }
    }

    pub fn add(&mut self, b: &mut Builder, kind: TimerKind) -> Timer {
        let uvec4 = b.vector(4);
        let state = b.private(uvec4);
        let timer = Timer {
            kind,
            state,
            inner: [(); 2].map(|()| if kind.nests { b.private(uvec4) } else { state }),
            scratch_word: b.constant(if kind.ends_apart { self.scratch_words } else { 0 }),
        };
        self.scratch_words += if kind.ends_apart { TIMER_SCRATCH_WORDS } else { 0 };
        timer
    }

    /// Begins a timer without reading the clock, whose time is zero.
    pub fn begin_at_zero(&self, b: &mut Builder, timer: Timer) {
        self.open(b, timer, |b| b.constant(0));
    }

    pub fn begin(&mut self, b: &mut Builder, timer: Timer, enabled: Id) {
        let kind = timer.kind;
        let function = self.begins.get(&kind).copied().unwrap_or_else(|| {
            let pointer = state_pointer(b);
            b.function([pointer, pointer, b.uint, b.bool], |b, [state, before, scratch_word, enabled]| {
                let timer = Timer { kind, state, inner: [before; 2], scratch_word };
                b.when(enabled, |b| self.open(b, timer, |b| self.clock.now(b)));
            })
        });
        self.begins.insert(kind, function);
        b.call(&[function, timer.state, timer.inner[0], timer.scratch_word, enabled]);
    }

    /// Ends a timer. After an end that `is_last`, no lane that is still open adds anything.
    pub fn end(&mut self, b: &mut Builder, timer: Timer, enabled: Id, is_last: bool) {
        let kind = timer.kind;
        let function = self.ends.get(&kind).copied().unwrap_or_else(|| {
            let pointer = state_pointer(b);
            let types = [pointer, pointer, pointer, b.uint, b.uint, b.bool];
            b.function(types, |b, [state, before, inner, scratch_word, closing, enabled]| {
                let timer = Timer { kind, state, inner: [before, inner], scratch_word };
                let is_open = if kind.ends_apart { timer.is_open(b) } else { b.always };
                let is_due = b.both(is_open, enabled);
                b.when(is_due, |b| {
                    let now = self.clock.now(b);
                    self.close(b, timer, now, closing);
                });
            })
        });
        self.ends.insert(kind, function);
        let closing = b.constant(if is_last { CLOSED } else { 0 });
        b.call(&[function, timer.state, timer.inner[0], timer.inner[1], timer.scratch_word, closing, enabled]);
    }

    fn open(&self, b: &mut Builder, timer: Timer, now: impl FnOnce(&mut Builder) -> Id) {
        let elected = self.lanes.elect(b);
        if timer.kind.ends_apart {
            timer.count_entry(b, elected);
        }
        if timer.kind.nests {
            let counted = b.one_if(elected);
            b.add_to_field(self.totals, CHILDREN, counted);
            b.add_to_field(self.totals, DESCENDANTS, counted);
        }
        self.start(b, timer, elected, now);
    }

    /// Goes on with a timer that was closed for a moment, without counting another entry.
    pub fn reopen(&self, b: &mut Builder, timer: Timer, now: Id) {
        let elected = self.lanes.elect(b);
        self.start(b, timer, elected, |_| now);
    }

    fn start(&self, b: &mut Builder, timer: Timer, elected: Id, now: impl FnOnce(&mut Builder) -> Id) {
        if timer.kind.nests {
            b.statement(Op::CopyMemory, &[timer.inner[0], self.totals]);
        }
        let (now, one) = (now(b), b.constant(1));
        b.store_field(timer.state, STARTED, now);
        if timer.kind.ends_apart {
            b.store_field(timer.state, IS_OPEN, one);
            if let Some([word, owner, number]) = self.scratch(b, timer) {
                b.when(elected, |b| {
                    b.atomic(Op::AtomicExchange, owner, &[number]);
                    b.atomic(Op::AtomicExchange, word, &[now]);
                });
            }
        }
    }

    /// Pointers to the timer's two words, and this subgroup's number.
    fn scratch(&self, b: &mut Builder, timer: Timer) -> Option<[Id; 3]> {
        let second = b.math_with(Op::IAdd, timer.scratch_word, 1);
        Some([
            self.lanes.scratch_word(b, timer.scratch_word)?,
            self.lanes.scratch_word(b, second)?,
            self.lanes.number(b)?,
        ])
    }

    /// Charges the time up to `now`. `closing` is ORed into what the timer's scratch word becomes.
    pub fn close(&self, b: &mut Builder, timer: Timer, now: Id, closing: Id) {
        let started = b.load_field(timer.state, STARTED);
        let (elapsed, elected) = (b.saturating_sub(now, started), self.lanes.elect(b));
        let own = b.or_zero(elected, elapsed);
        b.store(self.charged, own);
        if timer.kind.ends_apart {
            let zero = b.constant(0);
            b.store_field(timer.state, IS_OPEN, zero);
            if let Some([word, owner, number]) = self.scratch(b, timer) {
                b.when(elected, |b| {
                    // If another subgroup has been given the scratch area, the lane's own time has to do.
                    let owner = b.atomic(Op::AtomicLoad, owner, &[]);
                    let is_ours = b.test(Op::IEqual, &[owner, number]);
                    b.when(is_ours, |b| {
                        let mark = b.math(Op::BitwiseOr, &[now, closing]);
                        let charged_until = b.atomic(Op::AtomicExchange, word, &[mark]);
                        let rest = b.saturating_sub(now, charged_until);
                        let (rest, is_open) = (b.min(rest, elapsed), b.test_with(Op::INotEqual, charged_until, CLOSED));
                        let rest = b.or_zero(is_open, rest);
                        b.store(self.charged, rest);
                    });
                });
            }
        } else {
            // Counted only now, the entry takes no register while the span's own code runs.
            timer.count_entry(b, elected);
        }
        let charged = b.load(self.charged);
        b.add_to_field(timer.state, TICKS, charged);
        if timer.kind.nests {
            for field in [CHILD_TICKS, CHILDREN, DESCENDANTS] {
                let (total, before) = (b.load_field(self.totals, field), b.load_field(timer.inner[0], field));
                let growth = b.saturating_sub(total, before);
                b.add_to_field(timer.inner[1], field, growth);
                // The zone around this one sees this one, and not its children.
                if field != DESCENDANTS {
                    b.store_field(self.totals, field, before);
                }
            }
            b.add_to_field(self.totals, CHILD_TICKS, charged);
        }
    }
}

fn state_pointer(b: &mut Builder) -> Id {
    let uvec4 = b.vector(4);
    b.private_pointer(uvec4)
}
