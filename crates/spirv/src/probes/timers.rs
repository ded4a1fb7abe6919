//! The functions that begin and end a timed span.
//!
//! At an end, one lane that is active there adds the ticks to its own sum, so a span is charged once
//! for each subgroup, also in a divergent branch. Where lanes end it at different times, a word of
//! the subgroup's cell holds the time up to which it has been charged.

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
/// The components of what has run inside a zone.
const CHILD_TICKS: u32 = 0;
const CHILDREN: u32 = 1;
const DESCENDANTS: u32 = 2;
/// The time up to which it has been charged, and the subgroup that wrote that.
pub(super) const TIMER_CELL_WORDS: u32 = 2;
/// In a cell's word: this entry is charged in full.
const CLOSED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    /// See `Span::parts`.
    pub parts: bool,
    /// It adds itself to the zone around it.
    pub nests: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub kind: Kind,
    state: Id,
    /// The running totals of inner zones when it began, and their growth while it was open.
    inner: [Id; 2],
    cell_word: Id,
}

pub(super) struct Timers {
    pub clock: Clock,
    lanes: Lanes,
    /// Of the zones that have run, as far as this lane was the one that counted them.
    totals: Id,
    /// What the last end added to this lane's ticks.
    pub charged: Id,
    begins: FxHashMap<Kind, Id>,
    ends: FxHashMap<Kind, Id>,
    cell_words: u32,
}

impl Timer {
    /// Ticks and subgroups, and then what ran inside.
    pub fn sums(&self, b: &mut Builder, with_inner: bool) -> Vec<Id> {
        let own = [TICKS, SUBGROUPS].map(|field| (self.state, field));
        let inner = [CHILD_TICKS, CHILDREN, DESCENDANTS].map(|field| (self.inner[1], field));
        let fields = own.into_iter().chain(inner.into_iter().filter(|_| with_inner));
        fields.map(|(vector, field)| b.load_field(vector, field)).collect()
    }

    /// Only a timer whose lanes part keeps track of this.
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
        Self { clock, lanes, totals, charged, begins: FxHashMap::default(), ends: FxHashMap::default(), cell_words: 1 }
    }

    pub fn add(&mut self, b: &mut Builder, kind: Kind) -> Timer {
        let uvec4 = b.vector(4);
        let state = b.private(uvec4);
        let timer = Timer {
            kind,
            state,
            inner: [(); 2].map(|()| if kind.nests { b.private(uvec4) } else { state }),
            cell_word: b.constant(if kind.parts { self.cell_words } else { 0 }),
        };
        self.cell_words += if kind.parts { TIMER_CELL_WORDS } else { 0 };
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
            b.function([pointer, pointer, b.uint, b.bool], |b, [state, before, cell_word, enabled]| {
                let timer = Timer { kind, state, inner: [before; 2], cell_word };
                b.when(enabled, |b| self.open(b, timer, |b| self.clock.now(b)));
            })
        });
        self.begins.insert(kind, function);
        b.call(&[function, timer.state, timer.inner[0], timer.cell_word, enabled]);
    }

    /// After an end that `is_last`, no lane that is still open adds anything.
    pub fn end(&mut self, b: &mut Builder, timer: Timer, enabled: Id, is_last: bool) {
        let kind = timer.kind;
        let function = self.ends.get(&kind).copied().unwrap_or_else(|| {
            let pointer = state_pointer(b);
            let types = [pointer, pointer, pointer, b.uint, b.uint, b.bool];
            b.function(types, |b, [state, before, inner, cell_word, closing, enabled]| {
                let timer = Timer { kind, state, inner: [before, inner], cell_word };
                let is_open = if kind.parts { timer.is_open(b) } else { b.yes };
                let is_due = b.both(is_open, enabled);
                b.when(is_due, |b| {
                    let now = self.clock.now(b);
                    self.close(b, timer, now, closing);
                });
            })
        });
        self.ends.insert(kind, function);
        let closing = b.constant(if is_last { CLOSED } else { 0 });
        b.call(&[function, timer.state, timer.inner[0], timer.inner[1], timer.cell_word, closing, enabled]);
    }

    fn open(&self, b: &mut Builder, timer: Timer, now: impl FnOnce(&mut Builder) -> Id) {
        let elected = self.lanes.elect(b);
        let counted = b.one_if(elected);
        b.add_to_field(timer.state, SUBGROUPS, counted);
        if timer.kind.nests {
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
        if timer.kind.parts {
            b.store_field(timer.state, IS_OPEN, one);
            if let Some([word, owner, number]) = self.cell(b, timer) {
                b.when(elected, |b| {
                    b.atomic(Op::AtomicExchange, owner, &[number]);
                    b.atomic(Op::AtomicExchange, word, &[now]);
                });
            }
        }
    }

    /// Pointers to the timer's two words, and this subgroup's number.
    fn cell(&self, b: &mut Builder, timer: Timer) -> Option<[Id; 3]> {
        let second = b.math_with(Op::IAdd, timer.cell_word, 1);
        Some([self.lanes.cell_word(b, timer.cell_word)?, self.lanes.cell_word(b, second)?, self.lanes.number(b)?])
    }

    /// `closing` is ORed into what the cell's word becomes.
    pub fn close(&self, b: &mut Builder, timer: Timer, now: Id, closing: Id) {
        let started = b.load_field(timer.state, STARTED);
        let (elapsed, elected) = (b.excess(now, started), self.lanes.elect(b));
        let own = b.or_zero(elected, elapsed);
        b.store(self.charged, own);
        if timer.kind.parts {
            let zero = b.constant(0);
            b.store_field(timer.state, IS_OPEN, zero);
            if let Some([word, owner, number]) = self.cell(b, timer) {
                b.when(elected, |b| {
                    // If another subgroup has been given the cell, the lane's own time has to do.
                    let owner = b.atomic(Op::AtomicLoad, owner, &[]);
                    let is_ours = b.test(Op::IEqual, &[owner, number]);
                    b.when(is_ours, |b| {
                        let mark = b.math(Op::BitwiseOr, &[now, closing]);
                        let charged_until = b.atomic(Op::AtomicExchange, word, &[mark]);
                        let rest = b.excess(now, charged_until);
                        let (rest, is_open) =
                            (b.least(rest, elapsed), b.test_with(Op::INotEqual, charged_until, CLOSED));
                        let rest = b.or_zero(is_open, rest);
                        b.store(self.charged, rest);
                    });
                });
            }
        }
        let charged = b.load(self.charged);
        b.add_to_field(timer.state, TICKS, charged);
        if timer.kind.nests {
            for field in [CHILD_TICKS, CHILDREN, DESCENDANTS] {
                let (total, before) = (b.load_field(self.totals, field), b.load_field(timer.inner[0], field));
                let growth = b.excess(total, before);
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
