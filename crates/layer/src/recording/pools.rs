//! Lends queries and result memory in small amounts. Borrowing takes no lock unless a pool must grow.

use std::ops::Deref;
use std::sync::Arc;

use crossbeam_queue::SegQueue;
use parking_lot::Mutex;
use shaderprof_gpu::{self as gpu, Buffer, Owned};
use vulkanalia::{VkResult, vk};

/// Many command buffers hold only a few commands, and a program can keep 100,000 of them.
const SMALL_CHUNK: u32 = 8;
/// A page holds a large chunk's results, so that no copy of queries has to be split.
pub const PAGE_RESULTS: u32 = 128;
/// What a result holds until the device copies it there.
pub const UNWRITTEN: u64 = u64::MAX;
const PAGE_BYTES: u64 = PAGE_RESULTS as u64 * 8;
const QUERIES_PER_POOL: u32 = 4096;
const PAGES_PER_BUFFER: u32 = 256;

/// What the queries of a pool measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryKind {
    Timestamp,
    /// A draw's primitives, vertices and fragments.
    AllCounts,
    FragmentCount,
}

impl QueryKind {
    /// How many results one query has.
    pub fn results(self) -> u32 {
        if self == Self::AllCounts { 3 } else { 1 }
    }

    /// A large chunk has a query for each of the 32 views that a pass can have, and its results fit in a page.
    fn large_chunk(self) -> u32 {
        if self == Self::Timestamp { PAGE_RESULTS } else { 32 }
    }

    fn new_pool(self, device: &Arc<gpu::Device>) -> VkResult<Owned<vk::QueryPool>> {
        use vk::QueryPipelineStatisticFlags as Flags;
        let geometry = match self {
            Self::Timestamp => return Owned::timestamps(device, QUERIES_PER_POOL),
            Self::AllCounts => Flags::INPUT_ASSEMBLY_PRIMITIVES | Flags::VERTEX_SHADER_INVOCATIONS,
            Self::FragmentCount => Flags::empty(),
        };
        Owned::statistics(device, geometry | Flags::FRAGMENT_SHADER_INVOCATIONS, QUERIES_PER_POOL)
    }
}

/// Consecutive queries of one pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queries {
    pub pool: vk::QueryPool,
    pub first: u32,
    pub count: u32,
}

/// Room for [`PAGE_RESULTS`] results in mapped memory.
#[derive(Clone)]
pub struct Page {
    pub buffer: Arc<Buffer>,
    offset: u64,
}

impl Page {
    /// The buffer and offset of a result.
    pub fn place(&self, index: u32) -> (vk::Buffer, u64) {
        (self.buffer.handle(), self.offset + u64::from(index) * 8)
    }

    /// Makes all its results [`UNWRITTEN`].
    ///
    /// # Safety
    /// The device has not been destroyed, and nothing else is using the page.
    pub unsafe fn erase(&self) {
        // SAFETY: the page lies in the buffer, and the caller promises the rest.
        unsafe { self.buffer.fill(self.offset, PAGE_BYTES, UNWRITTEN as u8) };
    }
}

/// An item that goes back to its free list when this is dropped.
pub struct Lease<T: Clone> {
    item: T,
    free: Arc<SegQueue<T>>,
}

impl<T: Clone> Lease<T> {
    /// Takes an item from the list. While the list is empty, `grow` adds to it.
    pub fn take(free: &Arc<SegQueue<T>>, grow: impl Fn() -> VkResult<()>) -> Option<Self> {
        loop {
            match free.pop() {
                Some(item) => return Some(Self { item, free: free.clone() }),
                None => grow().ok()?,
            }
        }
    }
}

impl<T: Clone> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T: Clone> Drop for Lease<T> {
    fn drop(&mut self) {
        self.free.push(self.item.clone());
    }
}

pub struct Pools {
    device: Arc<gpu::Device>,
    query_pools: Mutex<Vec<Owned<vk::QueryPool>>>,
    /// The small and the large chunks that are free, for each kind of query.
    chunks: [[Arc<SegQueue<Queries>>; 2]; 3],
    pages: Arc<SegQueue<Page>>,
}

impl Pools {
    pub fn new(device: Arc<gpu::Device>) -> Self {
        let (query_pools, chunks, pages) = Default::default();
        Self { device, query_pools, chunks, pages }
    }

    /// A small chunk of queries if `wanted` fit in one, and otherwise a large one. `None` if memory has run out.
    pub fn chunk(&self, kind: QueryKind, wanted: u32) -> Option<Lease<Queries>> {
        let [small, large] = &self.chunks[kind as usize];
        let (free, count) = if wanted <= SMALL_CHUNK { (small, SMALL_CHUNK) } else { (large, kind.large_chunk()) };
        Lease::take(free, || {
            let pool = kind.new_pool(&self.device)?;
            for first in (0..QUERIES_PER_POOL).step_by(count as usize) {
                free.push(Queries { pool: *pool, first, count });
            }
            self.query_pools.lock().push(pool);
            Ok(())
        })
    }

    /// A page whose results are all [`UNWRITTEN`]. `None` if memory has run out.
    pub fn page(&self) -> Option<Lease<Page>> {
        let page = Lease::take(&self.pages, || {
            let buffer = Arc::new(Buffer::staging(&self.device, PAGE_BYTES * u64::from(PAGES_PER_BUFFER))?);
            for index in 0..u64::from(PAGES_PER_BUFFER) {
                self.pages.push(Page { buffer: buffer.clone(), offset: index * PAGE_BYTES });
            }
            Ok(())
        })?;
        // SAFETY: the lease makes the page ours alone, and the device lives because the program is using it.
        unsafe { page.erase() };
        Some(page)
    }

    /// Destroys the queries and the memory, once every lease has been returned.
    pub fn clear(&self) {
        self.query_pools.lock().clear();
        while self.pages.pop().is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_grows_only_while_all_its_items_are_lent() {
        let (free, grown) = (Arc::new(SegQueue::new()), std::cell::Cell::new(0));
        let take = || {
            let grow = || {
                free.push(grown.replace(grown.get() + 1));
                Ok(())
            };
            Lease::take(&free, grow).unwrap()
        };
        let (first, second) = (take(), take());
        drop(first);
        assert_eq!((*take(), *second, grown.get()), (0, 1, 2));
    }

    #[test]
    fn nothing_is_lent_when_the_list_cannot_grow() {
        let free = Arc::new(SegQueue::<u32>::new());
        assert!(Lease::take(&free, || Err(vk::ErrorCode::OUT_OF_DEVICE_MEMORY)).is_none());
    }
}
