//! What tells the images that passes draw to apart.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_trace::Attachment;
use vulkanalia::vk;

/// An object's debug name, which the program can change or take away at any time.
#[derive(Debug, Default)]
pub struct DebugName(Mutex<Option<Arc<str>>>);

impl DebugName {
    pub fn set(&self, name: &str) {
        *self.0.lock() = (!name.is_empty()).then(|| name.into());
    }

    pub fn get(&self) -> Option<Arc<str>> {
        self.0.lock().clone()
    }
}

/// An image of the program's own that a pass can draw to.
#[derive(Debug)]
pub struct TargetImage {
    pub samples: u32,
    /// Its number from [`ImageNumbers`].
    pub number: u32,
    pub name: DebugName,
}

/// An attachment as it is when its pass is recorded. Unlike the trace's, it can be made without allocating.
pub struct PassAttachment {
    pub format: vk::Format,
    pub samples: u32,
    pub name: Option<Arc<str>>,
    /// This is `None` for a swapchain's image.
    pub number: Option<u32>,
}

impl PassAttachment {
    /// Describes the attachment for the trace.
    pub fn record(&self) -> Attachment {
        // The bindings print a format that they do not know as its number.
        let format = Some(format!("{:?}", self.format)).filter(|name| name.parse::<i32>().is_err());
        Attachment {
            format: format.unwrap_or_default(),
            samples: self.samples,
            name: self.name.as_deref().unwrap_or_default().to_owned(),
            is_presented: self.number.is_none(),
            number: self.number.unwrap_or(0),
        }
    }
}

/// An image's format and size.
pub type ImageShape = (i32, [u32; 3]);

/// Gives each image the lowest number that no other live image of its shape has.
#[derive(Default)]
pub struct ImageNumbers(Mutex<FxHashMap<ImageShape, Numbers>>);

#[derive(Default)]
struct Numbers {
    /// How many different numbers have been given out.
    count: u32,
    returned: BTreeSet<u32>,
}

impl ImageNumbers {
    pub fn take(&self, shape: ImageShape) -> u32 {
        let mut shapes = self.0.lock();
        let numbers = shapes.entry(shape).or_default();
        numbers.returned.pop_first().unwrap_or_else(|| {
            numbers.count += 1;
            numbers.count - 1
        })
    }

    pub fn give_back(&self, shape: ImageShape, number: u32) {
        if let Entry::Occupied(mut numbers) = self.0.lock().entry(shape) {
            numbers.get_mut().returned.insert(number);
            // A window that is being resized goes through very many shapes.
            if numbers.get().returned.len() == numbers.get().count as usize {
                numbers.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gets_the_lowest_free_number_of_its_shape() {
        let (numbers, small, large) = (ImageNumbers::default(), (37, [8, 8, 1]), (37, [16, 16, 1]));
        assert_eq!([small, small, small, large].map(|shape| numbers.take(shape)), [0, 1, 2, 0]);
        numbers.give_back(small, 2);
        numbers.give_back(small, 0);
        numbers.give_back(large, 0);
        assert_eq!([(); 3].map(|()| numbers.take(small)), [0, 2, 3]);
        assert_eq!(numbers.0.lock().len(), 1);
    }

    #[test]
    fn a_format_that_the_bindings_do_not_know_has_no_name() {
        let name = |format| PassAttachment { format, samples: 1, name: None, number: None }.record().format;
        assert_eq!([vk::Format::D32_SFLOAT, vk::Format::from_raw(999_999)].map(name), ["D32_SFLOAT", ""]);
    }
}
