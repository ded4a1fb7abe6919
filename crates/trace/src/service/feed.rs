//! Follows a trace that is still being written, and makes the packets that one session is to get.

use std::fs::File;

use prost::Message;
use prost::encoding::message::encode;
use shaderprof_base::Nanoseconds;
use shaderprof_os::files::FileExt;

use super::piece::{Ending, PIECE_BYTES, PIECE_FIELD, Piece};
use super::track_events::TrackEvents;
use crate::Error;
use crate::framing::{self, Packet, inflate};
use crate::records::MAX_BATCH_BYTES;

/// One session's place in a trace. Each packet that it gives is an encoded `TracePacket`.
pub struct Feed {
    run: u64,
    /// Where the first group starts that has not been given.
    offset: u64,
    pieces: u64,
    events: TrackEvents,
}

impl Feed {
    /// `run` must differ between the traces that one session gets. Slices that begin before `session_start` are left
    /// out. The pieces always start with the trace, because its later records refer to the earlier ones.
    pub fn new(run: u64, session_start: Nanoseconds) -> Self {
        Self { run, offset: 0, pieces: 0, events: TrackEvents::since(session_start) }
    }

    /// The packets for the trace's next group. There are none while that has not been written whole.
    pub fn next_packets(&mut self, trace: &File) -> Result<Vec<Vec<u8>>, Error> {
        let Some((timelines, end)) = self.next_group(trace)? else { return Ok(Vec::new()) };
        let mut group = vec![0; (end - self.offset) as usize];
        trace.read_exact_at(&mut group, self.offset)?;

        let (mut packets, mut predates_session) = (Vec::new(), false);
        for timeline in timelines {
            let timeline = inflate(&timeline.read(trace, 2 * MAX_BATCH_BYTES)?, MAX_BATCH_BYTES)?;
            predates_session |= self.events.convert(&timeline, &mut packets)?.left_out_slices;
        }
        let mut parts = group.chunks(PIECE_BYTES).peekable();
        while let Some(bytes) = parts.next() {
            let ends_group = parts.peek().is_none();
            packets.push(self.packet(Piece { bytes: bytes.into(), ends_group, predates_session, ..Piece::default() }));
            self.pieces += 1;
        }
        self.offset = end;
        Ok(packets)
    }

    /// The packet that says that nothing is missing before it. A feed that has given nothing needs none.
    pub fn last_packet(&self, ending: Ending) -> Option<Vec<u8>> {
        (self.pieces > 0).then(|| self.packet(Piece { ending: Some(ending.into()), ..Piece::default() }))
    }

    /// The timelines in the next group, and where it ends. A group is one packet with the timelines just before it,
    /// because readers pair a timeline with the batch that follows it.
    ///
    /// This takes no lock, so that it can never hold up the program. Bytes within the file's length are already written.
    fn next_group(&self, trace: &File) -> Result<Option<(Vec<Packet>, u64)>, Error> {
        let length = trace.metadata()?.len();
        let (mut timelines, mut offset) = (Vec::new(), self.offset);
        while offset < length {
            let packet = match Packet::at(trace, offset, length) {
                Err(Error::Cut(_)) => break,
                packet => packet?,
            };
            if packet.field != framing::TIMELINE {
                return Ok(Some((timelines, packet.end)));
            }
            timelines.push(packet);
            offset = packet.end;
        }
        Ok(None)
    }

    fn packet(&self, piece: Piece) -> Vec<u8> {
        let piece = Piece { run: self.run, number: self.pieces, ..piece };
        let mut packet = Vec::with_capacity(piece.encoded_len() + 8);
        encode(PIECE_FIELD, &piece, &mut packet);
        packet
    }
}
