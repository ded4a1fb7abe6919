//! Counts frames, and knows which of them are in the window that is measured.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use shaderprof_launch::Length;

/// A window that lasts until its work repeats has this many frames at least, from its first shader on.
const LEAST_REPEATING_FRAMES: u64 = 8;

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
    /// It is there while the window lasts until its work repeats.
    used_shaders: Mutex<Option<UsedShaders>>,
    awaits_repeat: AtomicBool,
}

#[derive(Default)]
struct UsedShaders {
    first_frame: Option<u64>,
    hashes: FxHashSet<u64>,
}

impl Frames {
    /// Chooses the frames after `skip` of them. They are counted from the next frame that has not begun.
    pub fn open_window(&self, skip: u64, length: Length) {
        // What is recorded from now on gets timestamps, although no frame is chosen yet.
        self.start.store(u64::MAX, SeqCst);
        self.end.store(u64::MAX, SeqCst);
        self.choose(self.next_whole().saturating_add(skip), length);
    }

    /// As [`Self::open_window`], but the present frame counts even if it has begun. So the very next submit does.
    pub fn open_window_at_once(&self, skip: u64, length: Length) {
        self.choose(self.current.load(SeqCst).saturating_add(skip), length);
    }

    fn choose(&self, start: u64, length: Length) {
        let (awaits_repeat, mut used) = (matches!(length, Length::UntilRepeated), self.used_shaders.lock());
        *used = awaits_repeat.then(UsedShaders::default);
        self.awaits_repeat.store(awaits_repeat, Relaxed);
        self.end.store(if let Length::Frames(count) = length { start.saturating_add(count) } else { u64::MAX }, SeqCst);
        self.start.store(start, SeqCst);
    }

    /// Whether the window's end still depends on [`Self::note_shader`].
    pub fn awaits_repeat(&self) -> bool {
        self.awaits_repeat.load(Relaxed) && !self.is_past_window()
    }

    /// Notes that the present frame uses the shader with this hash. A new one moves the window's end, so that as many
    /// frames follow it as it took to meet all the shaders.
    pub fn note_shader(&self, hash: u64) {
        let (frame, mut used) = (self.current(), self.used_shaders.lock());
        if let Some(used) = used.as_mut().filter(|_| self.is_in_window(frame))
            && used.hashes.insert(hash)
        {
            let first = *used.first_frame.get_or_insert(frame);
            self.end.store(first + LEAST_REPEATING_FRAMES.max(2 * (frame + 1).saturating_sub(first)), SeqCst);
        }
    }

    /// The first frame for which the program has neither recorded nor submitted anything.
    pub fn next_whole(&self) -> u64 {
        self.current.load(SeqCst).max(self.begun.load(SeqCst))
    }

    pub fn close_window(&self) {
        let mut used = self.used_shaders.lock();
        *used = None;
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

    /// Returns whether that was the window's last frame.
    pub fn end_frame(&self) -> bool {
        self.current.fetch_add(1, Relaxed) + 1 == self.end.load(Relaxed)
    }

    /// Without a surface, each submit of work ends a frame. Returns whether it has ended the window's last.
    pub fn count_submit(&self) -> bool {
        // The number changes even if two threads race, and an atomic addition would cost more.
        self.submits.store(self.submits() + 1, Relaxed);
        !self.end_at_presents.load(Relaxed) && self.end_frame()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_opens_after_the_skipped_frames_and_then_closes() {
        let frames = Frames::default();
        frames.open_window(1, Length::Frames(2));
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
            frames.open_window(0, Length::Frames(2));
            Vec::from_iter((0..9).filter(|&frame| frames.is_in_window(frame)))
        };
        assert_eq!(chosen(), [1, 2]);
        frames.mark_begun();
        assert_eq!(chosen(), [2, 3]);
    }

    #[test]
    fn a_window_that_awaits_a_repeat_ends_after_two_whole_ones() {
        let length_with = |shader_of: fn(u64) -> Option<u64>| {
            let frames = Frames::default();
            frames.open_window_at_once(0, Length::UntilRepeated);
            (1..100).find(|frame| {
                shader_of(frame - 1).inspect(|&hash| frames.note_shader(hash));
                frames.count_submit()
            })
        };
        assert_eq!(length_with(|_| Some(7)), Some(LEAST_REPEATING_FRAMES));
        assert_eq!(length_with(|frame| Some(frame % 15)), Some(30));
        assert_eq!(length_with(|frame| (frame >= 40).then_some(7)), Some(40 + LEAST_REPEATING_FRAMES), "uploads");
        assert_eq!(length_with(Some), None);
    }

    #[test]
    fn with_a_surface_only_presents_end_frames() {
        let frames = Frames::default();
        frames.open_window(0, Length::UntilClosed);
        frames.expect_presents();
        frames.count_submit();
        frames.end_frame();
        assert_eq!((frames.current(), frames.is_in_window(frames.current())), (1, true));
    }
}
