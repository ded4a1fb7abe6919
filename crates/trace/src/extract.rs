//! Rebuilds one dispatch from a trace. That gives its shader and bindings, but not the contents of its resources.

use std::path::Path;
use std::sync::Arc;

use shaderprof_base::{DispatchId, ModuleHash, ObjectId};
use shaderprof_capture::{BoundState, Dispatch, Grid, Shader};
use shaderprof_spirv::MAX_MODULE_BYTES;

use crate::framing::{self, inflate};
use crate::read::{TraceFile, decode};
use crate::records::{MAX_PUSH_CONSTANT_BYTES, STATES_DISPATCHES, States};
use crate::{DispatchState, Error, Execution, Outcome, Process, WorkKind};

/// Rebuilds the first execution of dispatch `id`, in the process `pid` or else in the first process that has one. It
/// comes with remarks for the user about how it was chosen.
pub fn extract(path: &Path, id: DispatchId, pid: Option<u32>) -> Result<(Dispatch, Vec<String>), Error> {
    let trace = TraceFile::open(path)?;
    let (execution, process, remarks) = find_execution(&trace, id, pid)?;
    let refuse = |reason: &str| Error::Unextractable(id, reason.to_owned());
    let program = process.catalog.programs.get(&execution.object).ok_or_else(|| refuse("its pipeline is unknown"))?;
    if let Some(reason) = &program.refusal {
        return Err(refuse(reason));
    }
    let stage = program.stages.first().ok_or_else(|| refuse("its pipeline has no shader"))?;
    let shader = Shader {
        name: stage.info(|id| process.catalog.name(id)).name,
        module: find_module(&trace, &stage.module_hash)?.ok_or_else(|| refuse("its module is not in the trace"))?,
        ..from_json(&program.compute_shader)?
    };

    let mut state = find_state(&trace, execution)?.ok_or_else(|| refuse("its state is not in the trace"))?;
    let bound = find_sets(&trace, execution, &state)?;
    state.push_constants.resize(program.push_constant_bytes.min(MAX_PUSH_CONSTANT_BYTES) as usize, 0);
    let indirect = execution.kind == WorkKind::IndirectDispatch;
    let mut dispatch = Dispatch {
        id,
        shader,
        origin: process.devices.get(&ObjectId(program.device)).cloned().unwrap_or_default(),
        grid: Grid { groups: execution.size, base: state.base_group.try_into().unwrap_or_default(), indirect },
        push_constants: state.push_constants,
        ..Dispatch::default()
    };
    if let Outcome::Measured(duration) = execution.outcome {
        dispatch.origin.gpu_ns = Some(duration);
    }
    bound.describe(&mut dispatch).and_then(|_| dispatch.check()).map_err(|error| refuse(&error.to_string()))?;
    if indirect {
        dispatch.grid.groups = [1; 3];
        let note = "The dispatch is indirect and a trace does not hold its size, so it has one workgroup. \
                    `shaderprof capture` finds the true size.";
        dispatch.notes.push(note.into());
    }
    Ok((dispatch, remarks))
}

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|error| Error::Damaged(error.to_string()))
}

fn find_execution(
    trace: &TraceFile,
    id: DispatchId,
    pid: Option<u32>,
) -> Result<(Execution, Process, Vec<String>), Error> {
    let mut firsts = std::collections::BTreeMap::new();
    let mut highest = None;
    let mut processes = trace.read(&mut |execution| {
        if execution.kind.is_dispatch() {
            highest = highest.max(Some(execution.dispatch_id));
            if execution.dispatch_id == id {
                firsts.entry(execution.process).or_insert(*execution);
            }
        }
    })?;
    firsts.retain(|&index, _| pid.is_none_or(|pid| processes[index].pid == pid));
    let Some(&execution) = firsts.values().next() else {
        let known = match (pid, highest) {
            _ if trace.caveats.lacks_work() => "it may be in the part that the Perfetto session lacks".into(),
            (Some(pid), _) => format!("in process {pid}"),
            (_, Some(highest)) if highest < id => format!("the highest id is {highest}"),
            (_, Some(_)) => "it was recorded, but not run while the trace was written".into(),
            (_, None) => "it has no dispatches at all".into(),
        };
        return Err(Error::NoSuchDispatch { id, known });
    };
    let process = processes.swap_remove(execution.process);
    let ambiguity = (firsts.len() > 1).then(|| {
        format!(
            "{} processes have a dispatch {id}. This one is from process {}; choose another with --process.",
            firsts.len(),
            process.pid
        )
    });
    let lost_runs = (trace.caveats.lost_runs > 0).then(|| {
        format!("The Perfetto session lost the start of another run. This dispatch is from process {}.", process.pid)
    });
    Ok((execution, process, ambiguity.into_iter().chain(lost_runs).collect()))
}

fn find_module(trace: &TraceFile, hash: &[u8]) -> Result<Option<Arc<[u8]>>, Error> {
    const HASH_BYTES: usize = size_of::<ModuleHash>();
    let mut module = None;
    trace.packets(framing::MODULE, |packet| {
        if hash.len() == HASH_BYTES && packet.read(&trace.file, HASH_BYTES as u64)? == hash {
            let payload = packet.read(&trace.file, MAX_MODULE_BYTES as u64)?;
            module = Some(inflate(&payload[HASH_BYTES..], MAX_MODULE_BYTES as u64)?.into());
        }
        Ok(())
    })?;
    Ok(module)
}

/// Visits the states of the execution's process until `visit` returns true.
fn search_states(
    trace: &TraceFile,
    execution: Execution,
    mut visit: impl FnMut(States) -> Result<bool, Error>,
) -> Result<(), Error> {
    let mut done = false;
    trace.batches(|process, batch| {
        done = done || (process == execution.process && visit(decode(&batch.states, &[STATES_DISPATCHES])?)?);
        Ok(())
    })
}

fn find_state(trace: &TraceFile, execution: Execution) -> Result<Option<DispatchState>, Error> {
    let mut found = None;
    search_states(trace, execution, |states| {
        found = states.dispatches.into_iter().find(|state| state.dispatch_id == execution.dispatch_id.0);
        Ok(found.is_some())
    })?;
    Ok(found)
}

fn find_sets(trace: &TraceFile, execution: Execution, state: &DispatchState) -> Result<BoundState, Error> {
    const MAX_SETS: usize = 64;
    let wanted = &state.sets[..state.sets.len().min(MAX_SETS)];
    let mut bound = BoundState::default();
    search_states(trace, execution, |states| {
        for reference in wanted {
            if let Some(set) = states.sets.iter().find(|set| set.number == reference.hash) {
                bound.sets.insert(reference.number, (from_json(&set.text)?, reference.dynamic_offsets.clone()));
            }
        }
        Ok(bound.sets.len() == wanted.len())
    })?;
    Ok(bound)
}
