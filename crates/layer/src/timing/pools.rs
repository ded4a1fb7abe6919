//! Queries and result memory, lent in small pieces. Borrowing takes no lock unless a pool must grow.

use std::ops::Deref;
use std::sync::Arc;

use crossbeam_queue::SegQueue;
use parking_lot::Mutex;
use shaderprof_gpu::{self as gpu, Buffer, Owned};
use vulkanalia::{VkResult, vk};

pub const CHUNK_QUERIES: u32 = 128;
/// At least a chunk, so that any run of queries fits in one page.
pub const PAGE_RESULTS: u32 = 128;
/// What a result holds until it is copied.
pub const UNWRITTEN: u64 = u64::MAX;
const PAGE_BYTES: u64 = PAGE_RESULTS as u64 * 8;
const CHUNKS_PER_POOL: u32 = 32;
const PAGES_PER_BUFFER: u32 = 256;

#[derive(Clone, Copy)]
pub struct Chunk {
    pub pool: vk::QueryPool,
    pub first: u32,
}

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
}

/// Goes back to its pool when dropped.
pub struct Lease<T: Clone> {
    piece: T,
    free: Arc<SegQueue<T>>,
}

impl<T: Clone> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.piece
    }
}

impl<T: Clone> Drop for Lease<T> {
    fn drop(&mut self) {
        self.free.push(self.piece.clone());
    }
}

fn lease<T: Clone>(free: &Arc<SegQueue<T>>, grow: impl Fn() -> VkResult<()>) -> Option<Lease<T>> {
    loop {
        match free.pop() {
            Some(piece) => return Some(Lease { piece, free: free.clone() }),
            None => grow().ok()?,
        }
    }
}

#[derive(Default)]
pub struct Pools {
    query_pools: Mutex<Vec<Owned<vk::QueryPool>>>,
    chunks: Arc<SegQueue<Chunk>>,
    pages: Arc<SegQueue<Page>>,
}

impl Pools {
    pub fn chunk(&self, device: &Arc<gpu::Device>) -> Option<Lease<Chunk>> {
        lease(&self.chunks, || {
            let pool = Owned::timestamps(device, CHUNK_QUERIES * CHUNKS_PER_POOL)?;
            (0..CHUNKS_PER_POOL)
                .for_each(|index| self.chunks.push(Chunk { pool: *pool, first: index * CHUNK_QUERIES }));
            self.query_pools.lock().push(pool);
            Ok(())
        })
    }

    pub fn page(&self, device: &Arc<gpu::Device>) -> Option<Lease<Page>> {
        let page = lease(&self.pages, || {
            let buffer = Arc::new(Buffer::staging(device, PAGE_BYTES * u64::from(PAGES_PER_BUFFER))?);
            for index in 0..u64::from(PAGES_PER_BUFFER) {
                self.pages.push(Page { buffer: buffer.clone(), offset: index * PAGE_BYTES });
            }
            Ok(())
        })?;
        // SAFETY: the lease makes the page ours, and the program is using the device.
        unsafe { page.buffer.fill(page.offset, PAGE_BYTES, UNWRITTEN as u8) };
        Some(page)
    }

    /// Destroys everything. Every lease has been returned.
    pub fn clear(&self) {
        self.query_pools.lock().clear();
        while self.pages.pop().is_some() {}
    }
}
