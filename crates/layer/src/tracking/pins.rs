//! Our copies name resources that the program's own commands do not, and it may destroy those
//! while the command buffer is still in use. Their destruction then waits for the recording to go.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashSet;

type Destruction = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Pins {
    keys: FxHashSet<usize>,
    holder: Weak<()>,
    postponed: Vec<Destruction>,
}

impl Pins {
    /// The resources stay until the result is dropped.
    pub fn pin(&mut self, keys: impl IntoIterator<Item = usize>) -> Arc<()> {
        self.keys.extend(keys);
        let holder = self.holder.upgrade().unwrap_or_default();
        self.holder = Arc::downgrade(&holder);
        holder
    }

    /// Takes over the destruction of a pinned resource; false if it is not pinned.
    pub fn postpone(&mut self, key: usize, destruction: impl FnOnce() + Send + 'static) -> bool {
        if self.holder.strong_count() == 0 {
            self.release();
        }
        let pinned = self.keys.contains(&key);
        if pinned {
            self.postponed.push(Box::new(destruction));
        }
        pinned
    }

    pub fn release(&mut self) {
        self.keys.clear();
        self.postponed.drain(..).for_each(|destruction| destruction());
    }
}
