//! Bulky data as short text. `script/unpack.js` reads it.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use flate2::Compression;
use flate2::write::ZlibEncoder;

/// Deflated, then in Base64.
pub fn pack(bytes: &[u8]) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(STANDARD_NO_PAD.encode(encoder.finish()?))
}

/// The lowest byte of every number, then the next of every number, and so on as far as any needs. Bytes of one rank
/// are alike, so this deflates far better than whole numbers do.
pub fn planes(numbers: &[u64]) -> io::Result<String> {
    let bits = u64::BITS - numbers.iter().fold(0, |all, number| all | number).leading_zeros();
    let mut bytes = Vec::new();
    for shift in (0..bits).step_by(8) {
        bytes.extend(numbers.iter().map(|number| (number >> shift) as u8));
    }
    pack(&bytes)
}
