//! Walks through the packets of a trace that Perfetto wrote, and through those inside its compressed packets.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::ZlibDecoder;
use prost::encoding::{WireType, decode_key};

use crate::Error;
use crate::framing::{self, PACKET};
use crate::read::fields;

/// The number of Perfetto's field `TracePacket.zstd_compressed_packets`.
const ZSTD_PACKETS: u32 = 133;
/// A zstd window may have 16 MiB.
const MAX_WINDOW_LOG: u32 = 24;
/// A larger packet is passed over unread. Ours have 32 KiB, and a service compresses about 1 MiB into one.
const MAX_PACKET_BYTES: u64 = 64 << 20;
const MAX_VARINT_BYTES: u32 = 10;

/// Takes the number and the payload of a field.
type Visitor<'a> = dyn FnMut(u32, &[u8]) -> Result<(), Error> + 'a;

/// Visits each field of each packet.
pub fn scan(trace: impl Read, visit: &mut Visitor) -> Result<(), Error> {
    walk(trace, &mut |field, payload| {
        let inflated: Box<dyn Read> = match field {
            framing::TIMELINE => Box::new(ZlibDecoder::new(payload)),
            ZSTD_PACKETS => {
                let mut decoder = zstd::Decoder::with_buffer(payload)?;
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Box::new(decoder)
            }
            _ => return visit(field, payload),
        };
        // Perfetto compresses only once. Following deeper levels would let a small file take any time.
        walk(inflated, visit).map_err(|error| match error {
            Error::Cut(_) => Error::Damaged("a compressed packet does not hold packets".into()),
            Error::Io(error) => Error::Damaged(format!("a compressed packet cannot be read: {error}")),
            error => error,
        })
    })
}

/// Visits the fields of the packets in one stream, and holds only one packet at a time.
fn walk(stream: impl Read, visit: &mut Visitor) -> Result<(), Error> {
    let (mut stream, mut packet, mut start) = (BufReader::new(stream), Vec::new(), 0);
    while let Some(&key) = stream.fill_buf()?.first() {
        if !matches!(decode_key(&mut &[key][..]), Ok((PACKET, WireType::LengthDelimited))) {
            return Err(Error::Damaged(format!("no packet starts at byte {start}")));
        }
        stream.consume(1);
        let (size, size_bytes) = read_varint(&mut stream)?.ok_or(Error::Cut(start))?;
        let mut contents = stream.by_ref().take(size);
        packet.clear();
        let read = if size > MAX_PACKET_BYTES {
            io::copy(&mut contents, &mut io::sink())?
        } else {
            contents.read_to_end(&mut packet)? as u64
        };
        if read < size {
            return Err(Error::Cut(start));
        }
        fields(&packet).try_for_each(|(field, payload)| visit(field, payload))?;
        start += 1 + size_bytes + size;
    }
    Ok(())
}

/// A number and how many bytes it took, or `None` if it does not end.
fn read_varint(stream: impl BufRead) -> io::Result<Option<(u64, u64)>> {
    let mut value = 0;
    for (index, byte) in (0..MAX_VARINT_BYTES).zip(stream.bytes()) {
        let byte = byte?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok(Some((value, u64::from(index) + 1)));
        }
    }
    Ok(None)
}
