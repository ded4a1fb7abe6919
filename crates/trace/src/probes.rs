//! What probes measured inside the program's shaders. Each record is a packet of its own, since a map can be large.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use prost::Message;
use shaderprof_base::{ModuleHash, ObjectId, TickPeriod, Ticks};
use shaderprof_spirv::MAX_MODULE_BYTES;

use crate::framing::{self, deflate, inflate, put_packet};
use crate::read::{TraceFile, decode_bounded};
use crate::records::{MapRecord, ProbeRecord};
use crate::{Error, Process, StageRecord};

/// The most cells that a heatmap may have, which is enough for an 8K screen.
pub const MAX_MAP_CELLS: u64 = 1 << 25;
const MAX_MEASUREMENT_BYTES: u64 = 128 << 20;
const MAX_RECORD_BYTES: u64 = 256 << 20;
const MAX_RECORDS: usize = 1 << 20;
/// Reading a trace's probe results may take this much memory, plus `RESULTS_RATIO` times the file's size.
const RESULTS_BYTES: u64 = 512 << 20;
const RESULTS_RATIO: u64 = 64;
/// A record starts with its process's key and its own id.
const HEADER_BYTES: usize = 16;

/// What probes measured in one shader on one device, or why they could not.
#[derive(Clone, Debug, Default)]
pub struct Probed {
    pub shader: StageRecord,
    /// Why the shader has no probes, or lacks some that were asked for.
    pub refusal: Option<String>,
    /// The analysis crate's `Measurement`, as JSON.
    pub measurement: Option<Vec<u8>>,
    pub map: Option<Map>,
    /// Sentences that tell a reader what limits these figures.
    pub notes: Vec<String>,
    /// How many commands ran with the probes in.
    pub executions: u64,
}

/// A shader's heatmap. A shader that ran at several sizes has the map of the size that cost the most.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    pub width: u32,
    pub height: u32,
    pub executions: u64,
    pub ns_per_tick: Option<TickPeriod>,
    /// The time of all its subgroups in all executions, by which maps of different stages compare.
    pub cost: f64,
    /// A cell with fewer ticks than this is too short for the clock. Older traces lack this, and have 0.
    pub shortest_ticks: Ticks<f64>,
    /// The ticks of each cell, row by row, averaged over the executions.
    pub ticks: Vec<f32>,
}

impl Map {
    fn to_record(&self) -> io::Result<MapRecord> {
        let Self { width, height, executions, ns_per_tick, cost, shortest_ticks, .. } = *self;
        let ticks: Vec<[u8; 4]> = self.ticks.iter().map(|ticks| ticks.to_le_bytes()).collect();
        Ok(MapRecord {
            width,
            height,
            executions,
            ns_per_tick: ns_per_tick.map(|period| period.0),
            cost,
            shortest_ticks: shortest_ticks.0,
            ticks: deflate(ticks.as_flattened())?,
        })
    }

    fn from_record(record: MapRecord) -> Result<Self, Error> {
        let MapRecord { width, height, executions, ns_per_tick, cost, shortest_ticks, ticks } = record;
        let cells = u64::from(width) * u64::from(height);
        if !(1..=MAX_MAP_CELLS).contains(&cells) {
            return Err(Error::Damaged(format!("a heatmap has {cells} cells, and the limit is {MAX_MAP_CELLS}")));
        }
        let bytes = inflate(&ticks, cells * 4)?;
        if bytes.len() as u64 != cells * 4 {
            return Err(Error::Damaged(format!("a {width}x{height} heatmap has {} bytes", bytes.len())));
        }
        let ticks = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let (ns_per_tick, shortest_ticks) = (ns_per_tick.map(TickPeriod), Ticks(shortest_ticks));
        Ok(Self { width, height, executions, ns_per_tick, cost, shortest_ticks, ticks })
    }
}

impl Probed {
    pub(crate) fn packet(&self, process_key: u64, id: ObjectId) -> io::Result<Vec<u8>> {
        let mut notes = self.notes.clone();
        let measurement = self.measurement.as_deref().filter(|json| json.len() as u64 <= MAX_MEASUREMENT_BYTES);
        if measurement.is_none() && self.measurement.is_some() {
            notes.push("The shader has too many regions for a trace to hold, so they are left out.".into());
        }
        let record = ProbeRecord {
            shader: self.shader.clone(),
            refusal: self.refusal.clone(),
            measurement: measurement.map(deflate).transpose()?.unwrap_or_default(),
            map: self.map.as_ref().map(Map::to_record).transpose()?,
            notes,
            executions: self.executions,
        };
        let mut payload = [process_key.to_le_bytes(), id.0.to_le_bytes()].concat();
        record.encode(&mut payload)?;
        let mut packet = Vec::new();
        put_packet(&mut packet, framing::PROBES, &payload);
        Ok(packet)
    }

    fn from_record(record: ProbeRecord) -> Result<Self, Error> {
        let ProbeRecord { shader, refusal, measurement, map, notes, executions } = record;
        let measurement =
            (!measurement.is_empty()).then(|| inflate(&measurement, MAX_MEASUREMENT_BYTES)).transpose()?;
        Ok(Self { shader, refusal, measurement, map: map.map(Map::from_record).transpose()?, notes, executions })
    }
}

/// Reads the latest results of each shader on each device. Each comes with its process's index in `processes`, which is
/// what [`crate::read`] returned.
pub fn read_probed(path: &Path, processes: &[Process]) -> Result<Vec<(usize, Probed)>, Error> {
    let trace = TraceFile::open(path)?;
    let indices: HashMap<u64, usize> = processes.iter().map(|process| process.key).zip(0..).collect();
    let mut latest = BTreeMap::new();
    trace.packets(framing::PROBES, |packet| {
        let header = packet.read(&trace.file, HEADER_BYTES as u64)?;
        let &[key, id] = header.as_chunks().0 else { return Err(Error::Damaged("a probe's record is empty".into())) };
        // A program that is still running may have started another process since `processes` was read.
        if let Some(&process) = indices.get(&u64::from_le_bytes(key)) {
            latest.insert((process, u64::from_le_bytes(id)), packet);
        }
        if latest.len() > MAX_RECORDS {
            return Err(Error::Damaged(format!("it has more than the limit of {MAX_RECORDS} probed shaders")));
        }
        Ok(())
    })?;
    let mut budget = budget_for(&trace);
    let read = |((process, _), packet): ((usize, u64), framing::Packet)| {
        let payload = packet.read(&trace.file, MAX_RECORD_BYTES)?;
        let probed = Probed::from_record(decode_bounded(&payload[HEADER_BYTES..], &[])?)?;
        let cells = probed.map.as_ref().map_or(0, |map| map.ticks.len());
        spend(&mut budget, cells * 4 + probed.measurement.as_ref().map_or(0, Vec::len))?;
        Ok((process, probed))
    };
    latest.into_iter().map(read).collect()
}

/// Reads the modules with these hashes. Those that the trace lacks are left out of the result.
pub fn read_modules(path: &Path, hashes: &[&[u8]]) -> Result<HashMap<Vec<u8>, Vec<u8>>, Error> {
    const HASH_BYTES: usize = size_of::<ModuleHash>();
    let trace = TraceFile::open(path)?;
    let (mut modules, mut budget) = (HashMap::new(), budget_for(&trace));
    trace.packets(framing::MODULE, |packet| {
        let hash = packet.read(&trace.file, HASH_BYTES as u64)?;
        if hash.len() == HASH_BYTES && hashes.contains(&&hash[..]) {
            let payload = packet.read(&trace.file, MAX_MODULE_BYTES as u64)?;
            let module = inflate(&payload[HASH_BYTES..], MAX_MODULE_BYTES as u64)?;
            spend(&mut budget, module.len())?;
            modules.insert(hash, module);
        }
        Ok(())
    })?;
    Ok(modules)
}

fn budget_for(trace: &TraceFile) -> u64 {
    RESULTS_BYTES.saturating_add(trace.length.saturating_mul(RESULTS_RATIO))
}

fn spend(budget: &mut u64, bytes: usize) -> Result<(), Error> {
    let too_much = || Error::Damaged(format!("its probes' results inflate to over {RESULTS_RATIO} times its size"));
    *budget = budget.checked_sub(bytes as u64).ok_or_else(too_much)?;
    Ok(())
}
