//! Sorts the dispatches of one module and entry point by their shapes.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{DispatchId, Nanoseconds, ObjectId, ShaderHash};
use shaderprof_capture::{BoundSet, Extent, Grid, ShaderCode, Shape};
use shaderprof_spirv::Module;

use crate::extract::from_json;
use crate::read::{TraceFile, decode};
use crate::records::STATES_DISPATCHES;
use crate::{Error, Execution, Process, SetReference, WorkKind, records};

/// The executions of one shape.
pub struct ShapeCalls {
    pub shape: Shape,
    pub hash: ShaderHash,
    /// Each execution's dispatch and time, in order. One that was not timed has none, and neither has a pipeline's first
    /// on a driver that compiles in it.
    pub calls: Vec<(DispatchId, Option<Nanoseconds>)>,
}

/// The shapes in which the module and entry point of `code` ran, in the order of their first calls.
pub fn shapes(path: &Path, code: &ShaderCode) -> Result<Vec<ShapeCalls>, Error> {
    let trace = TraceFile::open(path)?;
    let (processes, module_hash) = (trace.read(&mut |_| ())?, shaderprof_base::ModuleHash::of(&code.shader.module));
    let mut programs = FxHashMap::default();
    for (index, process) in processes.iter().enumerate() {
        for program in process.catalog.programs().filter(|program| !program.compute_shader.is_empty()) {
            let is_wanted = |stage: &&records::StageRecord| {
                stage.module_hash == module_hash.0 && stage.entry_point == code.shader.entry_point
            };
            if let Some(stage) = program.stages.first().filter(is_wanted) {
                let shader: shaderprof_capture::Shader = from_json(&program.compute_shader)?;
                programs.insert((index, ObjectId(program.id)), (stage.shader_hash(), shader));
            }
        }
    }
    let mut executions: Vec<Execution> = Vec::new();
    trace.read(&mut |execution| {
        if execution.kind.is_dispatch() && programs.contains_key(&(execution.process, execution.object)) {
            executions.push(*execution);
        }
    })?;

    let module = Module::parse(&code.shader.module).map_err(|error| Error::Damaged(error.to_string()))?;
    let entry =
        module.compute_entry_point(&code.shader.entry_point).map_err(|error| Error::Damaged(error.to_string()))?;
    let used: FxHashSet<(u32, u32)> = module.resources(&entry).iter().map(|used| (used.set, used.binding)).collect();
    let sets = BoundSets::read(&trace, &executions)?;
    let (mut shapes, mut places, mut has_run) = (Vec::<ShapeCalls>::new(), BTreeMap::new(), FxHashSet::default());
    for execution in &executions {
        let key = (execution.process, execution.object);
        let (hash, shader) = &programs[&key];
        let grid =
            Grid { groups: execution.size, indirect: execution.kind == WorkKind::IndirectDispatch, ..Grid::default() };
        let shape = Shape::new(shader, grid, sets.extents(execution, &used));
        let place = *places.entry(shape.clone()).or_insert_with(|| {
            shapes.push(ShapeCalls { shape, hash: *hash, calls: Vec::new() });
            shapes.len() - 1
        });
        let compiles = has_run.insert(key) && compiles_at_first_use(&processes[execution.process]);
        shapes[place].calls.push((execution.dispatch_id, execution.outcome.nanoseconds().filter(|_| !compiles)));
    }
    Ok(shapes)
}

fn compiles_at_first_use(process: &Process) -> bool {
    process.devices.values().any(|origin| origin.driver().compiles_at_first_use)
}

/// The descriptor sets of some dispatches. Each key starts with a process.
#[derive(Default)]
struct BoundSets {
    of_dispatches: FxHashMap<(usize, u64), Vec<SetReference>>,
    /// The extents in each set, which all have the set number 0.
    extents: FxHashMap<(usize, u64), Vec<Extent>>,
}

impl BoundSets {
    fn read(trace: &TraceFile, executions: &[Execution]) -> Result<Self, Error> {
        let mut sets = Self::default();
        let wanted: FxHashSet<_> = executions.iter().map(|run| (run.process, run.dispatch_id.0)).collect();
        trace.batches(|process, batch| {
            let states: records::States = decode(&batch.states, &[STATES_DISPATCHES])?;
            for state in states.dispatches.into_iter().filter(|state| wanted.contains(&(process, state.dispatch_id))) {
                sets.of_dispatches.entry((process, state.dispatch_id)).or_insert(state.sets);
            }
            Ok(())
        })?;
        let referred = sets.of_dispatches.iter().flat_map(|(key, bound)| bound.iter().map(|set| (key.0, set.hash)));
        let wanted: FxHashSet<_> = referred.collect();
        trace.batches(|process, batch| {
            let states: records::States = decode(&batch.states, &[STATES_DISPATCHES])?;
            for set in states.sets.iter().filter(|set| wanted.contains(&(process, set.number))) {
                let bound: BoundSet = from_json(&set.text)?;
                let extents = Extent::all(&bound.bindings, |key| bound.images.get(&key));
                sets.extents.insert((process, set.number), extents);
            }
            Ok(())
        })?;
        Ok(sets)
    }

    fn extents(&self, execution: &Execution, used: &FxHashSet<(u32, u32)>) -> Vec<Extent> {
        let bound = self.of_dispatches.get(&(execution.process, execution.dispatch_id.0)).into_iter().flatten();
        let extents = bound.flat_map(|set| {
            let of_set = self.extents.get(&(execution.process, set.hash)).into_iter().flatten();
            of_set.map(|extent| Extent { set: set.number, ..*extent })
        });
        extents.filter(|extent| used.contains(&(extent.set, extent.binding))).collect()
    }
}
