//! Our own messages. Their field numbers are the trace format: add to them, and never reuse one.

use prost::Message;
use shaderprof_base::Nanoseconds;

use crate::Outcome;

pub(crate) const VERSION: u64 = 1;
/// The most that a batch's facts or states may inflate to. Writers flush far below it.
pub(crate) const MAX_BATCH_BYTES: u64 = 16 << 20;

/// What one process added since its last batch.
#[derive(Clone, Message)]
pub(crate) struct Batch {
    #[prost(fixed64, tag = "1")]
    pub process_key: u64,
    /// [`Facts`], deflated.
    #[prost(bytes, tag = "2")]
    pub facts: Vec<u8>,
    /// [`States`], deflated. Only `extract` reads them.
    #[prost(bytes, tag = "3")]
    pub states: Vec<u8>,
}

#[derive(Clone, Message)]
pub(crate) struct Facts {
    #[prost(message, tag = "1")]
    pub process: Option<ProcessRecord>,
    /// If this is the process's last batch, it ended cleanly.
    #[prost(bool, tag = "2")]
    pub complete: bool,
    /// The text is an `Origin` as JSON.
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
    /// The number is a count of executions, and the text their reason.
    #[prost(message, repeated, tag = "8")]
    pub untimed: Vec<Text>,
    #[prost(string, repeated, tag = "9")]
    pub notes: Vec<String>,
    #[prost(uint64, tag = "10")]
    pub frames: u64,
}

pub(crate) const FACTS_PROGRAMS: u32 = 4;

impl Facts {
    /// About how much memory a reader keeps of it.
    pub fn kept_bytes(&self) -> u64 {
        const ENTRY_BYTES: usize = 128;
        let texts = self.devices.iter().chain(&self.names).chain(&self.untimed).map(|text| &text.text);
        let texts = texts.chain(self.labels.iter().map(|label| &label.name)).chain(&self.notes);
        let texts = texts.chain(self.process.iter().map(|process| &process.name)).map(String::len);
        let programs =
            self.programs.iter().map(|program| 2 * program.encoded_len() + program.stages.len() * ENTRY_BYTES);
        texts.chain(programs).map(|bytes| (bytes + ENTRY_BYTES) as u64).sum()
    }
}

#[derive(Clone, Message)]
pub(crate) struct ProcessRecord {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, Message)]
pub(crate) struct Text {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}

/// One step of a path of labels. Its id is its position among the process's labels, from 1.
#[derive(Clone, Message)]
pub(crate) struct Label {
    #[prost(uint32, tag = "1")]
    pub parent: u32,
    #[prost(string, tag = "2")]
    pub name: String,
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
    /// A compute program's `Shader` as JSON.
    #[prost(string, tag = "4")]
    pub compute_shader: String,
    #[prost(uint32, tag = "5")]
    pub push_constant_bytes: u32,
    /// Why its dispatches cannot be extracted, if so.
    #[prost(string, optional, tag = "6")]
    pub refusal: Option<String>,
}

/// One shader of a program.
#[derive(Clone, Message)]
pub struct StageRecord {
    /// The result of [`Stage::name`]. Read it through [`Self::stage`].
    #[prost(string, tag = "1")]
    pub stage_name: String,
    #[prost(fixed64, tag = "2")]
    pub hash: u64,
    #[prost(bytes, tag = "3")]
    pub module_hash: Vec<u8>,
    /// Counts the process's modules from 0.
    #[prost(uint32, tag = "4")]
    pub module_number: u32,
    #[prost(string, tag = "5")]
    pub entry_point: String,
    #[prost(string, optional, tag = "6")]
    pub source_file: Option<String>,
    /// The objects whose debug name the shader takes, best first.
    #[prost(uint64, repeated, tag = "7")]
    pub named_by: Vec<u64>,
    /// This program runs it with probes in.
    #[prost(bool, tag = "8")]
    pub probed: bool,
    /// It stands for all the ray generation shaders of a pipeline that has several, under a hash that none of them
    /// has. Older traces lack this, so read it through [`Self::info`].
    #[prost(bool, tag = "9")]
    pub several_raygen: bool,
}

/// What probes have measured in one shader so far, or why they could not. It replaces any earlier one with its id.
#[derive(Clone, Message)]
pub(crate) struct ProbeRecord {
    #[prost(message, required, tag = "1")]
    pub shader: StageRecord,
    #[prost(string, optional, tag = "2")]
    pub refusal: Option<String>,
    /// A `Measurement` as JSON, deflated. Empty if there is only a map.
    #[prost(bytes, tag = "3")]
    pub measurement: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub map: Option<MapRecord>,
    #[prost(string, repeated, tag = "5")]
    pub notes: Vec<String>,
    #[prost(uint64, tag = "6")]
    pub executions: u64,
}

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
    /// Little-endian `f32`, deflated.
    #[prost(bytes, tag = "6")]
    pub ticks: Vec<u8>,
    #[prost(double, tag = "7")]
    pub shortest_ticks: f64,
}

/// Executions in order of submission, one value of each column for each. A pass precedes its draws.
#[derive(Clone, Message)]
pub(crate) struct Columns {
    #[prost(uint32, repeated, tag = "1")]
    pub kinds: Vec<u32>,
    /// A program, a render pass, or the name of a command.
    #[prost(uint64, repeated, tag = "2")]
    pub objects: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub labels: Vec<u32>,
    /// Each is the difference from the row before.
    #[prost(sint64, repeated, tag = "4")]
    pub dispatch_ids: Vec<i64>,
    /// Three values for each row.
    #[prost(uint32, repeated, tag = "5")]
    pub sizes: Vec<u32>,
    /// Draws that were not timed alone share a row.
    #[prost(uint32, repeated, tag = "6")]
    pub counts: Vec<u32>,
    /// See [`Outcome::encode`].
    #[prost(uint64, repeated, tag = "7")]
    pub outcomes: Vec<u64>,
}

impl Outcome {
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

pub(crate) const STATES_SETS: u32 = 1;
pub(crate) const STATES_DISPATCHES: u32 = 2;

#[derive(Clone, Message)]
pub(crate) struct States {
    /// The number is a hash of the text, which is a `BoundSet` as JSON.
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
    /// Empty for the origin.
    #[prost(uint32, repeated, tag = "4")]
    pub base_group: Vec<u32>,
}

#[derive(Clone, Message)]
pub struct SetReference {
    #[prost(uint32, tag = "1")]
    pub number: u32,
    /// What [`crate::Writer::add_set`] returned.
    #[prost(fixed64, tag = "2")]
    pub hash: u64,
    #[prost(uint32, repeated, tag = "3")]
    pub dynamic_offsets: Vec<u32>,
}
