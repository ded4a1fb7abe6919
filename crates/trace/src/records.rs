//! The messages that shaderprof adds to a Perfetto trace. Their field numbers are the trace format: add to them, and
//! never reuse one.
//!
//! Protobuf fields can only be plain numbers, so ids and times are bare here. Readers get them as newtypes.

use prost::Message;
use shaderprof_base::Nanoseconds;

use crate::{Attachment, Outcome};

pub(crate) const VERSION: u64 = 1;
/// The most that a batch's facts or states may inflate to. Writers flush far below it.
pub(crate) const MAX_BATCH_BYTES: u64 = 16 << 20;
/// A damaged trace cannot make `extract` allocate more push constants than this.
pub(crate) const MAX_PUSH_CONSTANT_BYTES: u32 = 1 << 16;

/// What one process added since its last batch.
#[derive(Clone, Message)]
pub(crate) struct Batch {
    #[prost(fixed64, tag = "1")]
    pub process_key: u64,
    /// The batch's [`Facts`], deflated.
    #[prost(bytes, tag = "2")]
    pub facts: Vec<u8>,
    /// The batch's [`States`], deflated. They are kept apart because only `extract` reads them.
    #[prost(bytes, tag = "3")]
    pub states: Vec<u8>,
}

/// The part of a batch that reports read: the executions, and the names and programs that they refer to.
#[derive(Clone, Message)]
pub(crate) struct Facts {
    #[prost(message, tag = "1")]
    pub process: Option<ProcessRecord>,
    /// Whether the process ended cleanly. Only the value in its last batch counts.
    #[prost(bool, tag = "2")]
    pub complete: bool,
    /// In each entry, the number is the device's id and the text is its `Origin` as JSON.
    #[prost(message, repeated, tag = "3")]
    pub devices: Vec<Text>,
    #[prost(message, repeated, tag = "4")]
    pub programs: Vec<Program>,
    #[prost(message, repeated, tag = "5")]
    pub names: Vec<Text>,
    #[prost(message, repeated, tag = "6")]
    pub labels: Vec<Label>,
    #[prost(message, required, tag = "7")]
    pub executions: Columns,
    /// In each entry, the number counts executions and the text says why they were not timed.
    #[prost(message, repeated, tag = "8")]
    pub untimed: Vec<Text>,
    #[prost(string, repeated, tag = "9")]
    pub notes: Vec<String>,
    #[prost(uint64, tag = "10")]
    pub frames: u64,
    #[prost(message, required, tag = "11")]
    pub submits: SubmitColumns,
    #[prost(message, required, tag = "12")]
    pub calls: CallColumns,
    #[prost(message, repeated, tag = "13")]
    pub targets: Vec<Target>,
}

/// The field numbers of [`Facts::programs`] and [`Facts::targets`], whose entries are lists themselves.
pub(crate) const FACTS_LISTS: &[u32] = &[4, 13];

impl Facts {
    /// Roughly how much memory a reader needs to keep these facts.
    pub fn kept_bytes(&self) -> u64 {
        const ENTRY_BYTES: usize = 128;
        let texts = self.devices.iter().chain(&self.names).chain(&self.untimed).map(|text| &text.text);
        let texts = texts.chain(self.labels.iter().map(|label| &label.name)).chain(&self.notes);
        let texts = texts.chain(self.process.iter().map(|process| &process.name)).map(String::len);
        let programs =
            self.programs.iter().map(|program| 2 * program.encoded_len() + program.stages.len() * ENTRY_BYTES);
        let targets = self.targets.iter().map(|target| target.encoded_len() + target.attachments.len() * ENTRY_BYTES);
        let calls = self.calls.kinds.len() * size_of::<crate::Call>();
        texts.chain(programs).chain(targets).chain([calls]).map(|bytes| (bytes + ENTRY_BYTES) as u64).sum()
    }
}

#[derive(Clone, Message)]
pub(crate) struct ProcessRecord {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "2")]
    pub name: String,
}

/// A text with a number. The field that holds it says what the two mean.
#[derive(Clone, Message)]
pub(crate) struct Text {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}

/// A debug label inside the label `parent`. Its id is its position among the process's labels, counted from 1.
#[derive(Clone, Message)]
pub(crate) struct Label {
    #[prost(uint32, tag = "1")]
    pub parent: u32,
    #[prost(string, tag = "2")]
    pub name: String,
}

/// The attachments of a pass. Its id is its position among the process's targets, counted from 1.
#[derive(Clone, Message)]
pub(crate) struct Target {
    #[prost(message, repeated, tag = "1")]
    pub attachments: Vec<Attachment>,
}

/// The shaders that one command runs: a pipeline, or a combination of shader objects.
#[derive(Clone, Message)]
pub struct Program {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub device: u64,
    #[prost(message, repeated, tag = "3")]
    pub stages: Vec<StageRecord>,
    /// For a compute program, the capture crate's `Shader` as JSON.
    #[prost(string, tag = "4")]
    pub compute_shader: String,
    #[prost(uint32, tag = "5")]
    pub push_constant_bytes: u32,
    /// Why the program's dispatches cannot be extracted, if they cannot.
    #[prost(string, optional, tag = "6")]
    pub refusal: Option<String>,
    /// The frame in which the program created this pipeline or shader object. What the layer made itself has none.
    #[prost(uint64, optional, tag = "7")]
    pub created_in_frame: Option<u64>,
    /// While a shader is compared in its program, whether this has the edited one. Other programs have no value.
    #[prost(bool, optional, tag = "8")]
    pub is_edited: Option<bool>,
}

/// One shader of a program.
#[derive(Clone, Message)]
pub struct StageRecord {
    /// The stage as [`shaderprof_base::Stage::name`] spells it. Read it through [`Self::stage`].
    #[prost(string, tag = "1")]
    pub stage_name: String,
    #[prost(fixed64, tag = "2")]
    pub hash: u64,
    #[prost(bytes, tag = "3")]
    pub module_hash: Vec<u8>,
    /// The module's place in the order in which the process created its modules, from 0.
    #[prost(uint32, tag = "4")]
    pub module_number: u32,
    #[prost(string, tag = "5")]
    pub entry_point: String,
    #[prost(string, optional, tag = "6")]
    pub source_file: Option<String>,
    /// The ids of the objects whose debug name the shader may take. The first that has a name gives it.
    #[prost(uint64, repeated, tag = "7")]
    pub named_by: Vec<u64>,
    /// Whether this program runs the shader with probes in it.
    #[prost(bool, tag = "8")]
    pub probed: bool,
    /// Whether this stands for all the ray generation shaders of a pipeline that has several. Older traces lack this
    /// field, so read it through [`Self::info`].
    #[prost(bool, tag = "9")]
    pub several_raygen: bool,
    /// The capture crate's `Shader` as JSON, for a stage other than compute that has specialization constants.
    #[prost(string, tag = "10")]
    pub settings: String,
    /// Whether this program has the counters of a sample, so that its time says nothing about that of the timers.
    #[prost(bool, tag = "11")]
    pub only_counts: bool,
}

/// What probes have measured in one shader so far, or why they could not. It replaces any earlier one with its id.
#[derive(Clone, Message)]
pub(crate) struct ProbeRecord {
    #[prost(message, required, tag = "1")]
    pub shader: StageRecord,
    #[prost(string, optional, tag = "2")]
    pub refusal: Option<String>,
    /// The analysis crate's `Measurement` as JSON, deflated. It is empty if the shader has only a heatmap.
    #[prost(bytes, tag = "3")]
    pub measurement: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub map: Option<MapRecord>,
    #[prost(string, repeated, tag = "5")]
    pub notes: Vec<String>,
    #[prost(uint64, tag = "6")]
    pub executions: u64,
}

/// The stored form of a [`crate::Map`].
#[derive(Clone, Message)]
pub(crate) struct MapRecord {
    #[prost(uint32, tag = "1")]
    pub width: u32,
    #[prost(uint32, tag = "2")]
    pub height: u32,
    #[prost(uint64, tag = "3")]
    pub executions: u64,
    #[prost(double, optional, tag = "4")]
    pub ns_per_tick: Option<f64>,
    #[prost(double, tag = "5")]
    pub cost: f64,
    /// The cells as little-endian `f32`, deflated.
    #[prost(bytes, tag = "6")]
    pub ticks: Vec<u8>,
    #[prost(double, tag = "7")]
    pub shortest_ticks: f64,
}

/// A table of executions in order of submission, stored by column because that compresses well. Each execution is a
/// row, and a pass precedes its draws.
#[derive(Clone, Message)]
pub(crate) struct Columns {
    #[prost(uint32, repeated, tag = "1")]
    pub kinds: Vec<u32>,
    /// The id of each row's program, render pass or command name.
    #[prost(uint64, repeated, tag = "2")]
    pub objects: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub labels: Vec<u32>,
    /// Each dispatch id is stored as its difference from that of the row before.
    #[prost(sint64, repeated, tag = "4")]
    pub dispatch_ids: Vec<i64>,
    /// This column has three values for each row.
    #[prost(uint32, repeated, tag = "5")]
    pub sizes: Vec<u32>,
    /// How many commands each row stands for. Draws that were not timed alone share a row.
    #[prost(uint32, repeated, tag = "6")]
    pub counts: Vec<u32>,
    /// Each row's time, as [`Outcome::encode`] writes it.
    #[prost(uint64, repeated, tag = "7")]
    pub outcomes: Vec<u64>,

    // Older traces lack the remaining columns.
    /// For each timed row, its start on the CPU's clock less the end of the timed row before it.
    #[prost(sint64, repeated, tag = "8")]
    pub gaps: Vec<i64>,
    /// For each draw, three values as [`crate::DrawCounts::encode`] writes them.
    #[prost(uint64, repeated, tag = "9")]
    pub draw_counts: Vec<u64>,
    /// For each pass, the id of its target.
    #[prost(uint32, repeated, tag = "10")]
    pub targets: Vec<u32>,
}

/// A table of [`crate::Submit`]s. Each signed value is stored as its difference from that of the row before.
#[derive(Clone, Message)]
pub(crate) struct SubmitColumns {
    /// How many of the batch's executions come before each submit.
    #[prost(sint64, repeated, tag = "1")]
    pub first_rows: Vec<i64>,
    #[prost(sint64, repeated, tag = "2")]
    pub frames: Vec<i64>,
    #[prost(sint64, repeated, tag = "3")]
    pub times: Vec<i64>,
    #[prost(uint64, repeated, tag = "4")]
    pub barriers: Vec<u64>,
}

/// A table of [`crate::Call`]s. Each signed value is stored as its difference from that of the row before.
#[derive(Clone, Message)]
pub(crate) struct CallColumns {
    #[prost(uint32, repeated, tag = "1")]
    pub kinds: Vec<u32>,
    #[prost(sint64, repeated, tag = "2")]
    pub frames: Vec<i64>,
    #[prost(sint64, repeated, tag = "3")]
    pub starts: Vec<i64>,
    #[prost(uint64, repeated, tag = "4")]
    pub durations: Vec<u64>,
    #[prost(uint32, repeated, tag = "5")]
    pub created: Vec<u32>,
}

impl Outcome {
    /// Packs an outcome into one number: 0 is untimed, 1 is timed with its pass, and the rest are nanoseconds plus 2.
    pub(crate) fn encode(self) -> u64 {
        match self {
            Self::Untimed => 0,
            Self::InPass | Self::Estimate(_) => 1,
            Self::Measured(duration) => duration.0.saturating_add(2),
        }
    }

    pub(crate) fn decode(value: u64) -> Self {
        match value {
            0 => Self::Untimed,
            1 => Self::InPass,
            _ => Self::Measured(Nanoseconds(value - 2)),
        }
    }
}

/// The field numbers of [`States`], which the writer encodes one entry at a time.
pub(crate) const STATES_SETS: u32 = 1;
pub(crate) const STATES_DISPATCHES: u32 = 2;

/// The part of a batch that says what was bound at each dispatch.
#[derive(Clone, Message)]
pub(crate) struct States {
    /// In each entry, the text is a `BoundSet` as JSON and the number is the hash of that text.
    #[prost(message, repeated, tag = "1")]
    pub sets: Vec<Text>,
    #[prost(message, repeated, tag = "2")]
    pub dispatches: Vec<DispatchState>,
}

/// What was bound at a dispatch's first execution.
#[derive(Clone, Message)]
pub struct DispatchState {
    #[prost(uint64, tag = "1")]
    pub dispatch_id: u64,
    #[prost(message, repeated, tag = "2")]
    pub sets: Vec<SetReference>,
    #[prost(bytes, tag = "3")]
    pub push_constants: Vec<u8>,
    /// The id of the first workgroup. It is empty if that is (0, 0, 0).
    #[prost(uint32, repeated, tag = "4")]
    pub base_group: Vec<u32>,
}

/// A descriptor set that was bound as the set `number`.
#[derive(Clone, Message)]
pub struct SetReference {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// The hash that [`crate::Writer::add_set`] returned for the set.
    #[prost(fixed64, tag = "2")]
    pub hash: u64,
    #[prost(uint32, repeated, tag = "3")]
    pub dynamic_offsets: Vec<u32>,
}
