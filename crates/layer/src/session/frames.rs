//! Counts frames, and knows which of them are in the window that is measured.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The default chooses no frame, which suits a run that writes no trace.
#[derive(Default)]
pub struct Frames {
    /// The window's first frame, and the one after its last.
    start: AtomicU64,
    end: AtomicU64,
    /// One more than the last frame in which the program has recorded or submitted anything.
    begun: AtomicU64,
    current: AtomicU64,
    submits: AtomicU64,
    end_at_presents: AtomicBool,
}

impl Frames {
    /// Chooses `count` frames, or all, after `skip` of them. They are counted from the next frame that has not begun.
    pub fn open_window(&self, skip: u64, count: Option<u64>) {
        // What is recorded from now on gets timestamps, although no frame is chosen yet.
        self.start.store(u64::MAX, SeqCst);
        self.end.store(u64::MAX, SeqCst);
        let start = self.next_whole().saturating_add(skip);
        self.end.store(count.map_or(u64::MAX, |count| start.saturating_add(count)), SeqCst);
        self.start.store(start, SeqCst);
    }

    /// The first frame for which the program has neither recorded nor submitted anything.
    pub fn next_whole(&self) -> u64 {
        self.current.load(SeqCst).max(self.begun.load(SeqCst))
    }

    pub fn close_window(&self) {
        self.end.fetch_min(self.current(), SeqCst);
    }

    /// Notes that the program has begun a command buffer, or submitted one.
    pub fn mark_begun(&self) {
        let next = self.current() + 1;
        // Many threads record at once, and only reading keeps them from fighting over the cache line.
        if self.begun.load(Relaxed) < next {
            self.begun.fetch_max(next, SeqCst);
        }
    }

    pub fn is_in_second_half_of_window(&self) -> bool {
        self.current() >= self.start.load(Relaxed).midpoint(self.end.load(Relaxed))
    }

    pub fn current(&self) -> u64 {
        self.current.load(Relaxed)
    }

    /// A number that changes with each submit of work.
    pub fn submits(&self) -> u64 {
        self.submits.load(Relaxed)
    }

    pub fn is_in_window(&self, frame: u64) -> bool {
        (self.start.load(Relaxed)..self.end.load(Relaxed)).contains(&frame)
    }

    pub fn is_past_window(&self) -> bool {
        self.current() >= self.end.load(Relaxed)
    }

    /// Notes that the program has a surface, so that its frames end at presents.
    pub fn expect_presents(&self) {
        self.end_at_presents.store(true, Relaxed);
    }

    pub fn count_present(&self) {
        self.current.fetch_add(1, Relaxed);
    }

    /// Without a surface, each submit of work ends a frame.
    pub fn count_submit(&self) {
        // The number changes even if two threads race, and an atomic addition would cost more.
        self.submits.store(self.submits() + 1, Relaxed);
        if !self.end_at_presents.load(Relaxed) {
            self.current.fetch_add(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_opens_after_the_skipped_frames_and_then_closes() {
        let frames = Frames::default();
        frames.open_window(1, Some(2));
        let states = [(); 4].map(|()| {
            let state = (frames.is_in_window(frames.current()), frames.is_past_window());
            frames.count_submit();
            state
        });
        assert_eq!(states, [(false, false), (true, false), (true, false), (false, true)]);
    }

    #[test]
    fn a_late_window_leaves_out_the_frame_that_has_begun() {
        let frames = Frames::default();
        frames.count_submit();
        let chosen = || {
            frames.open_window(0, Some(2));
            Vec::from_iter((0..9).filter(|&frame| frames.is_in_window(frame)))
        };
        assert_eq!(chosen(), [1, 2]);
        frames.mark_begun();
        assert_eq!(chosen(), [2, 3]);
    }

    #[test]
    fn with_a_surface_only_presents_end_frames() {
        let frames = Frames::default();
        frames.open_window(0, None);
        frames.expect_presents();
        frames.count_submit();
        frames.count_present();
        assert_eq!((frames.current(), frames.is_in_window(frames.current())), (1, true));
    }
}
