//! Bulky data as short text. `script/unpack.js` reads it.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

/// Deflated, then in Base64.
pub fn pack(bytes: &[u8]) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(base64(&encoder.finish()?))
}

/// Without padding.
fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = |chunk: &[u8]| {
        let bits = chunk.iter().zip([16, 8, 0]).fold(0, |bits, (&byte, shift)| bits | usize::from(byte) << shift);
        [18, 12, 6, 0].map(|shift| char::from(DIGITS[bits >> shift & 63])).into_iter().take(chunk.len() + 1)
    };
    bytes.chunks(3).flat_map(digits).collect()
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
