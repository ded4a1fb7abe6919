//! Reads memory of this process that may not be mapped.

use std::mem::MaybeUninit;

/// Has the kernel fill `copy` from the address `start` on, as far as that is readable. It returns false if not even the
/// first page could be read, as in a sandbox that denies the call. `copy` must be no longer than a page.
pub fn read_if_mapped(start: usize, copy: &mut [MaybeUninit<u64>]) -> bool {
    /// Larger pages are multiples of this one.
    const SMALLEST_PAGE: usize = 4096;
    let size = size_of_val(copy);
    let in_first_page = (SMALLEST_PAGE - start % SMALLEST_PAGE).min(size);
    let span =
        |address: usize, iov_len| libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len };
    let from = [span(start, in_first_page), span(start + in_first_page, size - in_first_page)];
    let to = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len: size };
    // SAFETY: the destination is ours and large enough; an unreadable source only shortens the copy.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), 2, 0) };
    copied >= in_first_page as isize
}
