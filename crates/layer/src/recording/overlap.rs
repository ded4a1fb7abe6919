//! Notices when a simultaneous-use command buffer is pending on two queues at once.
//!
//! Both executions then write the same queries, so neither one's timestamps can be trusted.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use shaderprof_base::ObjectId;

pub const OVERLAPS: &str = "the command buffer was pending on two queues at once";

/// Says whether a submission has finished on the device.
pub trait Completion: Send + Sync {
    fn has_finished(&self) -> bool;
}

/// One execution's use of a recording's queries. It ends when this is dropped, or when its submission finishes.
pub struct QueryUse {
    queue: ObjectId,
    completion: Arc<dyn Completion>,
    overlaps: AtomicBool,
}

impl QueryUse {
    pub fn new(queue: ObjectId, completion: Arc<dyn Completion>) -> Arc<Self> {
        Arc::new(Self { queue, completion, overlaps: false.into() })
    }

    pub fn overlaps(&self) -> bool {
        self.overlaps.load(Ordering::Relaxed)
    }
}

/// The uses of one recording's queries, by queue and in order. Only submits take the lock.
#[derive(Default)]
pub struct QueryUsers(Mutex<Vec<(ObjectId, VecDeque<Weak<QueryUse>>)>>);

impl QueryUsers {
    /// Adds a use. If there are unfinished ones on other queues, it and they are marked as overlapping.
    pub fn add(&self, new: &Arc<QueryUse>) {
        let mut queues = self.0.lock();
        if queues.iter().all(|&(queue, _)| queue != new.queue) {
            queues.push((new.queue, VecDeque::new()));
        }
        for (queue, uses) in queues.iter_mut() {
            if *queue == new.queue {
                while uses.front().is_some_and(|oldest| oldest.strong_count() == 0) {
                    uses.pop_front();
                }
                uses.push_back(Arc::downgrade(new));
                continue;
            }
            let is_pending = |other: &Arc<QueryUse>| !other.completion.has_finished();
            let pending: Vec<_> = uses.drain(..).filter_map(|other| other.upgrade()).filter(is_pending).collect();
            for other in &pending {
                other.overlaps.store(true, Ordering::Relaxed);
                new.overlaps.store(true, Ordering::Relaxed);
            }
            // A queue finishes its work in order, so the last of these can speak for all.
            uses.extend(pending.last().map(Arc::downgrade));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Completion for AtomicBool {
        fn has_finished(&self) -> bool {
            self.load(Ordering::Relaxed)
        }
    }

    fn submit(users: &QueryUsers, queue: u64, has_finished: bool) -> Arc<QueryUse> {
        let used = QueryUse::new(ObjectId(queue), Arc::new(AtomicBool::new(has_finished)));
        users.add(&used);
        used
    }

    #[test]
    fn only_uses_that_are_pending_on_two_queues_overlap() {
        let users = QueryUsers::default();
        let uses = [(1, true), (1, false), (1, false), (2, false), (2, false)];
        let uses = uses.map(|(queue, has_finished)| submit(&users, queue, has_finished));
        assert_eq!(uses.each_ref().map(|used| used.overlaps()), [false, true, true, true, true]);
    }

    #[test]
    fn taking_turns_on_two_queues_is_no_overlap() {
        let users = QueryUsers::default();
        let finished = submit(&users, 1, true);
        let collected = submit(&users, 2, false);
        assert!(!collected.overlaps());
        drop(collected);
        assert!(!submit(&users, 1, false).overlaps() && !finished.overlaps());
    }

    #[test]
    fn uses_that_have_ended_take_no_memory() {
        let users = QueryUsers::default();
        (0..100).for_each(|_| drop(submit(&users, 1, false)));
        assert_eq!(users.0.lock()[0].1.len(), 1);
    }
}
