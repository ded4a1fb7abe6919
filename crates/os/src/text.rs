//! The system's strings, which are bytes in no particular encoding.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// This undoes [`OsStr::as_encoded_bytes`], also for a part of the bytes.
pub fn from_bytes(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}
