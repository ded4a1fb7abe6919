//! Turns the arrays and strings in a program's arguments into Rust values.

use std::ffi::{CStr, c_char};

/// A Vulkan array. Its pointer may be anything if it is empty, and null if it is optional.
///
/// # Safety
/// Any other pointer is to `count` values, which do not change while the result is in use.
#[inline]
pub unsafe fn slice<'a, T>(pointer: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: the caller promises the values.
        Ok(count @ 1..) if !pointer.is_null() => unsafe { std::slice::from_raw_parts(pointer, count) },
        _ => &[],
    }
}

/// A name or a label. It is cut at a length that no real one reaches.
///
/// # Safety
/// The pointer is null, or is to a string that ends with a zero byte.
pub unsafe fn text(pointer: *const c_char) -> String {
    const MAX_BYTES: usize = 4096;
    // SAFETY: the caller promises the string.
    let bytes = if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() };
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]).into_owned()
}
