//! Keeps objects alive after the program has destroyed them, for as long as the layer still needs them.
//!
//! A capture's copies name resources that the program's own commands do not, and a description names the layouts,
//! modules and render pass that its pipeline was made from.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use crossbeam_queue::SegQueue;
use rustc_hash::FxHashMap;
use vulkanalia::vk;

/// An object's type and handle.
pub type ObjectKey = (vk::ObjectType, u64);

/// The program's call that destroys an object, put off until later.
pub type Destruction = Box<dyn FnOnce() + Send>;

pub fn key_of<H: vk::Handle<Repr = u64>>(handle: H) -> ObjectKey {
    (H::TYPE, handle.as_raw())
}

/// Keeps some objects alive until it is dropped. Dropping it takes no lock and destroys nothing, so any thread can.
pub struct Pin {
    objects: Vec<ObjectKey>,
    dropped: Arc<SegQueue<Vec<ObjectKey>>>,
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.dropped.push(std::mem::take(&mut self.objects));
    }
}

#[derive(Default)]
struct Pinned {
    pins: usize,
    /// A driver may give equal objects one handle, so there can be several.
    postponed: Vec<Destruction>,
}

#[derive(Default)]
pub struct Pins {
    pinned: FxHashMap<ObjectKey, Pinned>,
    /// The objects of each pin that has been dropped, and not yet counted.
    dropped: Arc<SegQueue<Vec<ObjectKey>>>,
}

impl Pins {
    pub fn pin(&mut self, objects: impl IntoIterator<Item = ObjectKey>) -> Pin {
        let objects: Vec<ObjectKey> = objects.into_iter().collect();
        for &object in &objects {
            self.pinned.entry(object).or_default().pins += 1;
        }
        Pin { objects, dropped: self.dropped.clone() }
    }

    /// Keeps the destruction of a pinned object for later. That of any other object is given back.
    pub fn postpone(&mut self, object: ObjectKey, destruction: Destruction) -> Option<Destruction> {
        let Some(pinned) = self.pinned.get_mut(&object) else { return Some(destruction) };
        pinned.postponed.push(destruction);
        None
    }

    /// The postponed destructions of the objects that have lost their last pin.
    pub fn take_due(&mut self) -> Vec<Destruction> {
        let mut due = Vec::new();
        for object in std::iter::from_fn(|| self.dropped.pop()).flatten() {
            if let Entry::Occupied(mut entry) = self.pinned.entry(object) {
                entry.get_mut().pins -= 1;
                if entry.get().pins == 0 {
                    due.extend(entry.remove().postponed);
                }
            }
        }
        due
    }

    /// All postponed destructions, for a device that is about to go.
    pub fn take_all(&mut self) -> Vec<Destruction> {
        self.pinned.drain().flat_map(|(_, pinned)| pinned.postponed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUT: ObjectKey = (vk::ObjectType::PIPELINE_LAYOUT, 1);
    const MODULE: ObjectKey = (vk::ObjectType::SHADER_MODULE, 1);

    fn is_postponed(pins: &mut Pins, object: ObjectKey) -> bool {
        pins.postpone(object, Box::new(|| ())).is_none()
    }

    #[test]
    fn a_destruction_waits_for_the_last_pin_on_its_own_object() {
        let mut pins = Pins::default();
        let (first, second) = (pins.pin([LAYOUT, MODULE]), pins.pin([LAYOUT]));
        assert!(is_postponed(&mut pins, LAYOUT) && is_postponed(&mut pins, MODULE));
        assert!(!is_postponed(&mut pins, (vk::ObjectType::RENDER_PASS, 1)));
        assert_eq!(pins.take_due().len(), 0);
        drop(first);
        assert_eq!(pins.take_due().len(), 1);
        drop(second);
        assert_eq!(pins.take_due().len(), 1);
        assert!(!is_postponed(&mut pins, LAYOUT));
    }

    #[test]
    fn the_end_of_the_device_takes_what_is_still_pinned() {
        let mut pins = Pins::default();
        let pin = pins.pin([LAYOUT, MODULE]);
        assert!(is_postponed(&mut pins, LAYOUT) && is_postponed(&mut pins, LAYOUT));
        assert_eq!(pins.take_all().len(), 2);
        drop(pin);
        assert_eq!(pins.take_due().len(), 0);
    }
}
