//! How the program's threads wake the collector's thread, and wait for it in the two cases where they must.
//!
//! They share only atomics with it, so a submit never waits for a lock that is held during a poll or a write.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Backlogs are counted in recorded commands. The collector is woken early at this one.
const WAKE_BACKLOG: usize = 1 << 11;
/// At this backlog a submit lets the collector catch up first, which bounds the layer's memory.
const MAX_BACKLOG: usize = 1 << 15;
/// A collector that takes nothing for this long is stuck, perhaps on a dead disk. The program then goes on, and the
/// backlog grows until the collector does.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(5);
const RECHECK_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Pacing {
    /// The collector's thread and its process. It is locked only to be copied or replaced.
    thread: Mutex<Option<(u32, Thread)>>,
    backlog: AtomicUsize,
    is_stuck: AtomicBool,
    urgent_rounds_requested: AtomicU64,
    urgent_rounds_served: AtomicU64,
}

impl Pacing {
    pub fn set_thread(&self, thread: Option<Thread>) {
        *self.thread.lock() = thread.map(|thread| (std::process::id(), thread));
    }

    /// Returns false if there is no thread to wake. A forked child has its parent's memory but not its threads.
    fn wake(&self) -> bool {
        let thread = self.thread.lock().clone();
        thread.filter(|&(pid, _)| pid == std::process::id()).map(|(_, thread)| thread.unpark()).is_some()
    }

    /// Counts commands that have been handed to the collector.
    pub fn add_backlog(&self, commands: usize) {
        let before = self.backlog.fetch_add(commands, Relaxed);
        if before < WAKE_BACKLOG && before + commands >= WAKE_BACKLOG {
            self.wake();
        }
    }

    /// Returns at once unless the collector has fallen far behind.
    pub fn let_collector_catch_up(&self) {
        let is_behind = || self.backlog.load(Relaxed) >= MAX_BACKLOG && !self.is_stuck.load(Relaxed);
        if is_behind() && self.wake() {
            let started = Instant::now();
            while is_behind() {
                std::thread::sleep(RECHECK_INTERVAL);
                self.is_stuck.fetch_or(started.elapsed() >= LONGEST_CATCH_UP, Relaxed);
            }
        }
    }

    /// Has the collector look for results that a tool cannot afford to lose, and waits for that round to end.
    /// Returns false if there is no collector.
    pub fn await_urgent_round(&self) -> bool {
        let request = self.urgent_rounds_requested.fetch_add(1, SeqCst) + 1;
        while self.urgent_rounds_served.load(SeqCst) < request {
            if !self.wake() {
                return false;
            }
            std::thread::sleep(RECHECK_INTERVAL);
        }
        true
    }

    /// Runs one round of the collector's thread. `round` is told whether a thread of the program is waiting for it.
    pub fn serve(&self, round: impl FnOnce(bool)) {
        let requested = self.urgent_rounds_requested.load(SeqCst);
        self.backlog.store(0, Relaxed);
        self.is_stuck.store(false, Relaxed);
        round(self.urgent_rounds_served.load(SeqCst) < requested);
        self.urgent_rounds_served.store(requested, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `program` beside a collector that serves one round each time it is woken. Returns each round's urgency.
    fn rounds_during(program: impl FnOnce(&Pacing)) -> Vec<bool> {
        let (pacing, has_ended) = (Pacing::default(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let collector = scope.spawn(|| {
                let mut rounds = Vec::new();
                while !has_ended.load(SeqCst) {
                    std::thread::park();
                    pacing.serve(|is_urgent| rounds.push(is_urgent));
                }
                rounds
            });
            pacing.set_thread(Some(collector.thread().clone()));
            program(&pacing);
            has_ended.store(true, SeqCst);
            collector.thread().unpark();
            collector.join().unwrap()
        })
    }

    #[test]
    fn a_submit_goes_on_only_once_a_large_backlog_has_been_taken() {
        let rounds = rounds_during(|pacing| {
            pacing.add_backlog(MAX_BACKLOG);
            pacing.let_collector_catch_up();
            assert_eq!(pacing.backlog.load(Relaxed), 0);
        });
        assert!(!rounds.contains(&true));
    }

    #[test]
    fn each_request_gets_one_urgent_round() {
        let rounds = rounds_during(|pacing| assert!((0..3).all(|_| pacing.await_urgent_round())));
        assert_eq!(rounds.iter().filter(|&&is_urgent| is_urgent).count(), 3);
    }

    #[test]
    fn nobody_waits_for_a_collector_that_has_no_thread() {
        let pacing = Pacing::default();
        pacing.add_backlog(MAX_BACKLOG);
        pacing.let_collector_catch_up();
        assert!(!pacing.await_urgent_round() && !pacing.is_stuck.load(Relaxed));
    }
}
