//! A queue from the program's threads to the collector. Neither side ever waits for the other.

use std::cell::Cell;

use crossbeam_queue::SegQueue;

thread_local! {
    static IS_IN_CRITICAL_SECTION: Cell<bool> = const { Cell::new(false) };
}

/// Runs work that the exit handler must not interrupt. A signal handler can call `exit` on this thread at any
/// moment, and the exit handler would then wait forever for what this thread has half done.
pub fn critical_section<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_IN_CRITICAL_SECTION.replace(true);
    let result = work();
    IS_IN_CRITICAL_SECTION.set(before);
    result
}

pub fn is_in_critical_section() -> bool {
    IS_IN_CRITICAL_SECTION.get()
}

pub struct Inbox<T>(SegQueue<T>);

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self(SegQueue::new())
    }
}

impl<T> Inbox<T> {
    pub fn push(&self, item: T) {
        critical_section(|| self.0.push(item));
    }

    /// The items so far. Later ones are left for the next time, so that a busy program cannot keep the reader going.
    pub fn take(&self) -> impl Iterator<Item = T> {
        (0..self.0.len()).map_while(|_| self.0.pop())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_arrives_while_it_is_read_is_left_for_later() {
        let inbox = Inbox::default();
        inbox.push(1);
        inbox.push(2);
        assert_eq!(inbox.take().inspect(|item| inbox.push(item * 10)).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(inbox.take().collect::<Vec<_>>(), [10, 20]);
        assert!(inbox.is_empty() && !is_in_critical_section());
    }
}
