//! Counts frames, and knows which of them `--skip` and `--frames` choose.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The default chooses no frame, which suits a run that writes no trace.
#[derive(Default)]
pub struct Frames {
    window: Range<u64>,
    current: AtomicU64,
    submits: AtomicU64,
    end_at_presents: AtomicBool,
}

impl Frames {
    pub fn new(skip: u64, count: Option<u64>) -> Self {
        Self { window: skip..count.map_or(u64::MAX, |count| skip.saturating_add(count)), ..Self::default() }
    }

    pub fn current(&self) -> u64 {
        self.current.load(Relaxed)
    }

    /// A number that changes with each submit of work.
    pub fn submits(&self) -> u64 {
        self.submits.load(Relaxed)
    }

    pub fn is_in_window(&self, frame: u64) -> bool {
        self.window.contains(&frame)
    }

    pub fn is_past_window(&self) -> bool {
        self.current() >= self.window.end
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
        let frames = Frames::new(1, Some(2));
        let states = [(); 4].map(|()| {
            let state = (frames.is_in_window(frames.current()), frames.is_past_window());
            frames.count_submit();
            state
        });
        assert_eq!(states, [(false, false), (true, false), (true, false), (false, true)]);
    }

    #[test]
    fn with_a_surface_only_presents_end_frames() {
        let frames = Frames::new(0, None);
        frames.expect_presents();
        frames.count_submit();
        frames.count_present();
        assert_eq!((frames.current(), frames.is_in_window(frames.current())), (1, true));
    }
}
