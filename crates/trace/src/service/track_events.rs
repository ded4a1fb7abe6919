//! Turns a batch's timeline into the track events that a session gets.
//!
//! Their times stay on `CLOCK_MONOTONIC`, and say so. The service records how that relates to the trace's own clock,
//! also across a suspend, and Perfetto converts them with that.

use prost::Message;
use prost::encoding::decode_key;
use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::Nanoseconds;

use crate::Error;
use crate::perfetto::{
    Interned, NEEDS_INCREMENTAL_STATE, SLICE_BEGIN, SLICE_END, TracePacket, TrackDescriptor, TrackEvent,
};

/// The category of all our track events. It is vulkan-shader-profiler's, so that configurations for that tool work.
pub const CATEGORY: &str = "vksp";
const CATEGORY_IID: u64 = 1;

pub struct TrackEvents {
    session_start: Nanoseconds,
    tracks: FxHashMap<u64, TrackDescriptor>,
    /// For each track's open slices, outermost first, whether the session got their beginning.
    open: FxHashMap<u64, Vec<bool>>,
}

pub struct Converted {
    pub left_out_slices: bool,
}

impl TrackEvents {
    pub fn since(session_start: Nanoseconds) -> Self {
        Self { session_start, tracks: FxHashMap::default(), open: FxHashMap::default() }
    }

    /// Adds the timeline's packets to `output`. They describe their own tracks and strings, so they can still be read
    /// once a ring buffer has dropped those of earlier batches.
    pub fn convert(&mut self, mut timeline: &[u8], output: &mut Vec<Vec<u8>>) -> Result<Converted, Error> {
        let (mut packets, mut described, mut left_out_slices) = (Vec::new(), FxHashSet::default(), false);
        while !timeline.is_empty() {
            let packet = decode_key(&mut timeline).and_then(|_| TracePacket::decode_length_delimited(&mut timeline));
            let mut packet = packet.map_err(|error| Error::Damaged(error.to_string()))?;
            if let Some(track) = packet.track_descriptor {
                output.push(descriptor_packet(&track));
                self.tracks.insert(track.uuid, *track);
                continue;
            }
            if let Some(event) = &mut packet.track_event {
                if !self.admits(event, Nanoseconds(packet.timestamp.unwrap_or_default())) {
                    left_out_slices = true;
                    continue;
                }
                event.category_iid = event.category_iid.and(Some(CATEGORY_IID));
                self.describe(event.track_uuid, &mut described, &mut packets);
            }
            if let Some(interned) = packet.interned_data.as_mut().filter(|interned| !interned.categories.is_empty()) {
                interned.categories = vec![Interned { iid: CATEGORY_IID, text: CATEGORY.into() }];
            }
            // The service numbers the sequences itself, and drops a packet that has a number.
            packet.sequence_id = 0;
            // Without the batch's first packet, Perfetto would take the times for those of another clock.
            packet.sequence_flags |= NEEDS_INCREMENTAL_STATE;
            packets.push(packet.encode_to_vec());
        }
        // A batch from before the session would be only strings that no event uses.
        if !described.is_empty() {
            output.append(&mut packets);
        }
        Ok(Converted { left_out_slices })
    }

    /// Whether the session gets this event. It gets a slice's end only if it got its beginning.
    fn admits(&mut self, event: &TrackEvent, at: Nanoseconds) -> bool {
        let (open, is_in_session) = (self.open.entry(event.track_uuid).or_default(), at >= self.session_start);
        match event.event_type {
            SLICE_END => return open.pop().unwrap_or(false),
            SLICE_BEGIN => open.push(is_in_session),
            _ => {}
        }
        is_in_session
    }

    /// Describes a track and its parent, unless they are among those that the batch has `described`.
    fn describe(&self, uuid: u64, described: &mut FxHashSet<u64>, packets: &mut Vec<Vec<u8>>) {
        if let Some(track) = described.insert(uuid).then(|| self.tracks.get(&uuid)).flatten() {
            self.describe(track.parent_uuid, described, packets);
            packets.push(descriptor_packet(track));
        }
    }
}

fn descriptor_packet(track: &TrackDescriptor) -> Vec<u8> {
    TracePacket { track_descriptor: Some(Box::new(track.clone())), ..TracePacket::default() }.encode_to_vec()
}
