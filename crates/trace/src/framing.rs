//! The top level of a trace file: a list of protobuf packets, each with one field whose number says what it holds.

use std::fs::File;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use shaderprof_os::files::FileExt;

use crate::Error;

/// The number of Perfetto's field `Trace.packet`, which wraps every packet.
pub const PACKET: u32 = 1;
/// The number of Perfetto's field `TracePacket.clock_snapshot`.
pub const CLOCK_SNAPSHOT: u32 = 6;
/// The number of Perfetto's field `TracePacket.compressed_packets`, which holds a batch's timeline.
pub const TIMELINE: u32 = 50;
/// This field holds the format's version, in decimal. It and the fields below have numbers that Perfetto ignores.
pub const VERSION: u32 = 1896;
/// This field holds the process's key and the record's id, in 8 bytes each, and then a `ProbeRecord`.
pub const PROBES: u32 = 1895;
/// This field holds a module's 16-byte hash, and then its deflated bytes.
pub const MODULE: u32 = 1898;
/// This field holds a `Batch`.
pub const BATCH: u32 = 1899;

/// Appends a packet whose only field is `field`.
pub fn put_packet(output: &mut Vec<u8>, field: u32, payload: &[u8]) {
    let mut inner = Vec::new();
    encode_key(field, WireType::LengthDelimited, &mut inner);
    encode_varint(payload.len() as u64, &mut inner);
    encode_key(PACKET, WireType::LengthDelimited, output);
    encode_varint((inner.len() + payload.len()) as u64, output);
    output.extend(inner);
    output.extend(payload);
}

pub fn deflate(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Fails if the result would be longer than `limit`, so that a damaged file cannot exhaust the memory.
pub fn inflate(bytes: &[u8], limit: u64) -> Result<Vec<u8>, Error> {
    let mut inflated = Vec::new();
    let read = ZlibDecoder::new(bytes).take(limit + 1).read_to_end(&mut inflated);
    if read.map_err(|error| Error::Damaged(error.to_string()))? as u64 > limit {
        return Err(Error::Damaged(format!("a packet inflates to more than the limit of {limit} bytes")));
    }
    Ok(inflated)
}

/// A packet in a file: the number of its field, and where its payload starts and ends.
#[derive(Clone, Copy)]
pub struct Packet {
    pub field: u32,
    offset: u64,
    pub end: u64,
}

impl Packet {
    /// Reads the head of the packet at `start`, in a file of `length` bytes.
    pub fn at(file: &File, start: u64, length: u64) -> Result<Self, Error> {
        let mut head = [0; 32];
        let head = &mut head[..(length - start).min(32) as usize];
        file.read_exact_at(head, start)?;
        let mut rest = &head[..];
        let position = |rest: &[u8]| start + (head.len() - rest.len()) as u64;
        let damaged = || Error::Damaged(format!("no packet starts at byte {start}"));
        if !matches!(decode_key(&mut rest), Ok((PACKET, WireType::LengthDelimited))) {
            return Err(damaged());
        }
        let size = decode_varint(&mut rest).map_err(|_| Error::Cut(start))?;
        let end = position(rest).checked_add(size).filter(|&end| end <= length).ok_or(Error::Cut(start))?;
        let (field, _) = decode_key(&mut rest).map_err(|_| damaged())?;
        decode_varint(&mut rest).map_err(|_| damaged())?;
        let offset = position(rest);
        if offset > end { Err(damaged()) } else { Ok(Self { field, offset, end }) }
    }

    /// Reads the payload, or its first `limit` bytes.
    pub fn read(&self, file: &File, limit: u64) -> io::Result<Vec<u8>> {
        let mut payload = vec![0; (self.end - self.offset).min(limit) as usize];
        file.read_exact_at(&mut payload, self.offset)?;
        Ok(payload)
    }
}
