//! The program's calls on the CPU, which tell a report what the GPU's idle time follows.

use std::cell::Cell;

use shaderprof_base::{Nanoseconds, now_ns};
use shaderprof_os::threads;
use shaderprof_trace::{Call, CallKind};

use super::{Event, Session};

/// A wait of this length is always recorded, since a thread can make only a thousand of them in a second.
const LONG_WAIT: Nanoseconds = Nanoseconds(1_000_000);
/// How many shorter waits of one kind a thread records between two submits.
const MAX_SHORT_WAITS: u8 = 16;
/// A thread spins once it has asked this often in a row for one thing that is not ready, without a submit between.
const POLLS_OF_A_SPIN: u8 = 4;

/// A call that has begun, and is not in the trace yet.
#[must_use]
pub struct BegunCall {
    name: &'static str,
    call: Call,
}

impl BegunCall {
    fn ended(self) -> Self {
        Self { call: Call { end: now_ns(), ..self.call }, ..self }
    }
}

/// Keeps a thread that spins on a call from flooding the trace.
#[derive(Clone, Copy)]
struct ShortWaits {
    /// The count of the process's submits to which the other field belongs.
    submits: u64,
    /// How many waits, readbacks and acquisitions have been recorded.
    recorded: [u8; 3],
}

impl ShortWaits {
    const NONE: Self = Self { submits: 0, recorded: [0; 3] };

    /// Counts a short wait, and returns whether it is to be recorded.
    fn admit(&mut self, kind: CallKind, submits: u64) -> bool {
        if self.submits != submits {
            *self = Self { submits, ..Self::NONE };
        }
        let recorded = match kind {
            CallKind::Readback => &mut self.recorded[1],
            CallKind::Acquire => &mut self.recorded[2],
            _ => &mut self.recorded[0],
        };
        *recorded = recorded.saturating_add(1);
        *recorded <= MAX_SHORT_WAITS
    }
}

/// A thread's latest polls that found the same thing not ready.
#[derive(Clone, Copy)]
struct FailedPolls {
    /// What they asked about, and the count of the process's submits at the time.
    key: [u64; 2],
    count: u8,
}

impl FailedPolls {
    const NONE: Self = Self { key: [0; 2], count: 0 };

    fn and(self, key: [u64; 2]) -> Self {
        Self { key, count: if key == self.key { self.count.saturating_add(1) } else { 1 } }
    }
}

thread_local! {
    static FAILED_POLLS: Cell<FailedPolls> = const { Cell::new(FailedPolls::NONE) };
    static SHORT_WAITS: Cell<ShortWaits> = const { Cell::new(ShortWaits::NONE) };
}

impl Session {
    /// Begins a call if the trace has the calls of this frame.
    pub fn begin_call(&self, name: &'static str, kind: CallKind, frame: u64) -> Option<BegunCall> {
        let is_wanted = match kind {
            // What is created before the window opens may be used in it.
            CallKind::CreateModule | CallKind::CreatePipelines => self.traces(),
            // The window's first frame starts where the present before it ends.
            CallKind::Present | CallKind::SyncedPresent => self.is_chosen(frame) || self.is_chosen(frame + 1),
            CallKind::Submit | CallKind::Wait | CallKind::Readback | CallKind::Acquire => self.is_chosen(frame),
        };
        let start = is_wanted.then(now_ns)?;
        Some(BegunCall { name, call: Call { kind, frame, start, end: start, created: 0 } })
    }

    pub fn end_call(&self, begun: Option<BegunCall>) {
        self.end_creation(begun, 0);
    }

    /// Ends a call that has made this many pipelines or shader objects.
    pub fn end_creation(&self, begun: Option<BegunCall>, created: usize) {
        if let Some(BegunCall { name, call }) = begun.map(BegunCall::ended) {
            self.send_call(name, Call { created: created as u32, ..call });
        }
    }

    /// Ends a call that a program may spin on. `has_succeeded` says whether it found what it was waiting for.
    pub fn end_wait(&self, begun: Option<BegunCall>, has_succeeded: bool) {
        let Some(BegunCall { name, call }) = begun.map(BegunCall::ended) else { return };
        let admit = || {
            let mut short_waits = SHORT_WAITS.get();
            let is_admitted = short_waits.admit(call.kind, self.frames.submits());
            SHORT_WAITS.set(short_waits);
            is_admitted
        };
        if call.end - call.start >= LONG_WAIT || (has_succeeded && admit()) {
            self.send_call(name, call);
        }
    }

    /// Notes a poll that found `subject` not ready, and returns whether this thread is spinning on it.
    pub fn spins_on(&self, subject: u64) -> bool {
        let polls = FAILED_POLLS.get().and([subject, self.frames.submits()]);
        FAILED_POLLS.set(polls);
        polls.count >= POLLS_OF_A_SPIN
    }

    /// The call may have closed the window, so this does not ask whether the trace is still being written.
    fn send_call(&self, name: &'static str, call: Call) {
        self.send(Event::Call { thread: threads::thread_id(), name, call });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spin_uses_up_the_short_waits_of_its_own_kind_until_the_next_submit() {
        let mut waits = ShortWaits::NONE;
        assert_eq!((0..1000).filter(|_| waits.admit(CallKind::Wait, 1)).count(), usize::from(MAX_SHORT_WAITS));
        assert!(waits.admit(CallKind::Readback, 1) && !waits.admit(CallKind::Wait, 1));
        assert!(waits.admit(CallKind::Wait, 2));
    }

    #[test]
    fn only_asking_for_one_thing_again_and_again_is_a_spin() {
        let session = Session::default();
        assert!(!(1..1000).any(|fence| session.spins_on(fence)));
        let once_a_frame = |_| {
            session.frames.count_submit();
            session.spins_on(7)
        };
        assert!(!(0..1000).any(once_a_frame));
        assert_eq!((0..1000).filter(|_| !session.spins_on(8)).count(), usize::from(POLLS_OF_A_SPIN) - 1);
    }
}
