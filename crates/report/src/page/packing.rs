//! Compresses bulky data into short text, which `script/unpack.js` reads.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use flate2::Compression;
use flate2::write::ZlibEncoder;

/// Deflates the bytes, and writes the result in Base64.
pub fn pack(bytes: &[u8]) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(STANDARD_NO_PAD.encode(encoder.finish()?))
}

/// Packs numbers as byte planes: the lowest byte of every number, then the next byte of every number, and so on as far
/// as any needs. The bytes of one plane are alike, so this deflates far better than whole numbers do.
pub fn planes(numbers: &[u64]) -> io::Result<String> {
    let bits = u64::BITS - numbers.iter().fold(0, |all, number| all | number).leading_zeros();
    let mut bytes = Vec::new();
    for shift in (0..bits).step_by(8) {
        bytes.extend(numbers.iter().map(|number| (number >> shift) as u8));
    }
    pack(&bytes)
}
