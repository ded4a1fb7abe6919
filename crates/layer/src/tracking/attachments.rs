//! A place where a tool keeps its own state about an object, without the object's type knowing of the tool.

use std::any::Any;
use std::sync::OnceLock;

/// At most one value of each type. A value can be added at any time, and stays as long as the object does.
/// Reading takes no lock.
#[derive(Default)]
pub struct Attachments(OnceLock<Box<Link>>);

struct Link {
    value: Box<dyn Any + Send + Sync>,
    rest: Attachments,
}

impl Attachments {
    pub fn get<T: Any>(&self) -> Option<&T> {
        std::iter::successors(self.0.get(), |link| link.rest.0.get()).find_map(|link| link.value.downcast_ref())
    }

    /// The attached value of this type. If there is none, `make` gives one.
    pub fn get_or_attach<T: Any + Send + Sync>(&self, make: impl Fn() -> T) -> &T {
        let mut place = self;
        loop {
            let link = place.0.get_or_init(|| Box::new(Link { value: Box::new(make()), rest: Self::default() }));
            match link.value.downcast_ref() {
                Some(value) => return value,
                None => place = &link.rest,
            }
        }
    }

    /// Returns false, and drops `value`, if there is one of its type already.
    pub fn attach<T: Any + Send + Sync>(&self, value: T) -> bool {
        let (mut place, mut new) = (self, Box::new(Link { value: Box::new(value), rest: Self::default() }));
        loop {
            let Err(refused) = place.0.set(new) else { return true };
            match place.0.get() {
                Some(link) if !link.value.is::<T>() => (place, new) = (&link.rest, refused),
                _ => return false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_keeps_its_first_value() {
        let attachments = Attachments::default();
        assert_eq!(attachments.get::<u32>(), None);
        assert_eq!([attachments.attach(1u32), attachments.attach("a"), attachments.attach(2u32)], [true, true, false]);
        assert_eq!((attachments.get::<u32>(), attachments.get::<&str>()), (Some(&1), Some(&"a")));
        assert_eq!((*attachments.get_or_attach(|| 3u32), *attachments.get_or_attach(|| 4u8)), (1, 4));
    }

    #[test]
    fn of_several_threads_one_attaches() {
        let attachments = Attachments::default();
        let firsts = std::thread::scope(|scope| {
            let threads = [(); 8].map(|()| scope.spawn(|| attachments.attach(0u8)));
            threads.map(|thread| thread.join().unwrap())
        });
        assert_eq!(firsts.iter().filter(|&&is_first| is_first).count(), 1);
    }
}
