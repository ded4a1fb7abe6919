//! Builds the packets that Perfetto shows for one batch. Each batch interns its own strings, so it can be read alone.

use rustc_hash::FxHashMap;
use shaderprof_base::Nanoseconds;

use crate::framing::PACKET;
use crate::perfetto::{
    CLOCK_MONOTONIC, DebugAnnotation, INCREMENTAL_STATE_CLEARED, INSTANT, Interned, InternedData, SLICE_BEGIN,
    SLICE_END, TracePacket, TracePacketDefaults, TrackDescriptor, TrackEvent,
};

/// The kinds of slice. Each one's number is its position in `CATEGORIES`, counted from 1.
#[derive(Clone, Copy)]
pub(crate) enum Category {
    Gpu = 1,
    Draw,
    Rays,
    Pass,
    Copy,
    Build,
    Label,
    Frame,
    Cpu,
}

const CATEGORIES: [&str; 9] = ["gpu", "draw", "rays", "pass", "copy", "build", "label", "frame", "cpu"];

/// The names of a slice's annotations. Each one's number is its position in `KEYS`, counted from 1.
#[derive(Clone, Copy)]
pub(crate) enum Key {
    GroupCountX = 1,
    GroupCountY,
    GroupCountZ,
    Shader,
    ShaderName,
    DispatchId,
}

const KEYS: [&str; 6] = ["groupCountX", "groupCountY", "groupCountZ", "shader", "shader_name", "dispatchId"];

/// The id of an interned string, which is valid until [`Timeline::clear`].
#[derive(Clone, Copy)]
pub(crate) struct Text(u64);

#[derive(Default)]
pub(crate) struct Timeline {
    sequence_id: u32,
    bytes: Vec<u8>,
    texts: FxHashMap<String, Text>,
    /// The annotations of the next event. The list is reused, so that events do not allocate.
    annotations: Vec<DebugAnnotation>,
}

impl Timeline {
    pub fn new(sequence_id: u32) -> Self {
        Self { sequence_id, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The batch so far, as a serialized `Trace`.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.texts.clear();
        self.bytes.clear();
    }

    pub fn describe(&mut self, track: TrackDescriptor) {
        self.put(&mut TracePacket { track_descriptor: Some(Box::new(track)), ..TracePacket::default() });
    }

    /// Interns a string, so that events can refer to it by a number.
    pub fn text(&mut self, text: &str) -> Text {
        if let Some(&known) = self.texts.get(text) {
            return known;
        }
        let iid = self.texts.len() as u64 + 1;
        self.texts.insert(text.to_owned(), Text(iid));
        let entry = vec![Interned { iid, text: text.to_owned() }];
        let data = InternedData { event_names: entry.clone(), annotation_strings: entry, ..InternedData::default() };
        self.put(&mut TracePacket { interned_data: Some(Box::new(data)), ..TracePacket::default() });
        Text(iid)
    }

    pub fn annotate_number(&mut self, key: Key, value: u64) {
        self.annotations.push(DebugAnnotation {
            name_iid: key as u64,
            uint_value: Some(value),
            string_value_iid: None,
        });
    }

    pub fn annotate_text(&mut self, key: Key, Text(iid): Text) {
        self.annotations.push(DebugAnnotation { name_iid: key as u64, uint_value: None, string_value_iid: Some(iid) });
    }

    pub fn begin(&mut self, track: u64, at: Nanoseconds, category: Category, name: Text) {
        self.event(SLICE_BEGIN, track, at, Some((category, name)));
    }

    pub fn end(&mut self, track: u64, at: Nanoseconds) {
        self.event(SLICE_END, track, at, None);
    }

    pub fn instant(&mut self, track: u64, at: Nanoseconds, category: Category, name: Text) {
        self.event(INSTANT, track, at, Some((category, name)));
    }

    fn event(&mut self, event_type: i32, track_uuid: u64, at: Nanoseconds, named: Option<(Category, Text)>) {
        let event = TrackEvent {
            category_iid: named.map(|(category, _)| category as u64),
            annotations: std::mem::take(&mut self.annotations),
            event_type,
            name_iid: named.map(|(_, Text(iid))| iid),
            track_uuid,
        };
        let mut packet = TracePacket { timestamp: Some(at.0), track_event: Some(event), ..TracePacket::default() };
        self.put(&mut packet);
        self.annotations = packet.track_event.map(|event| event.annotations).unwrap_or_default();
        self.annotations.clear();
    }

    fn put(&mut self, packet: &mut TracePacket) {
        if self.bytes.is_empty() {
            self.start_batch();
        }
        packet.sequence_id = self.sequence_id;
        prost::encoding::message::encode(PACKET, packet, &mut self.bytes);
    }

    fn start_batch(&mut self) {
        let interned =
            |texts: &[&str]| texts.iter().zip(1..).map(|(&text, iid)| Interned { iid, text: text.into() }).collect();
        let data = InternedData {
            categories: interned(&CATEGORIES),
            annotation_names: interned(&KEYS),
            ..InternedData::default()
        };
        let packet = TracePacket {
            sequence_id: self.sequence_id,
            sequence_flags: INCREMENTAL_STATE_CLEARED,
            interned_data: Some(Box::new(data)),
            defaults: Some(TracePacketDefaults { timestamp_clock_id: CLOCK_MONOTONIC }),
            ..TracePacket::default()
        };
        prost::encoding::message::encode(PACKET, &packet, &mut self.bytes);
    }
}
