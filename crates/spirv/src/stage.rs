//! The stages of a module's entry points, and the choice of one entry point.

pub use shaderprof_base::Stage;
use spirv::{ExecutionModel as Model, Op};

use crate::reflect::interface_start;
use crate::{EntryPoint, Error, Instruction, Module};

/// The stage of an `OpEntryPoint`, if Vulkan has it.
fn stage_of(entry_point: &Instruction) -> Option<Stage> {
    Some(match Model::from_u32(entry_point.word(0))? {
        Model::GLCompute => Stage::Compute,
        Model::Vertex => Stage::Vertex,
        Model::TessellationControl => Stage::TessellationControl,
        Model::TessellationEvaluation => Stage::TessellationEvaluation,
        Model::Geometry => Stage::Geometry,
        Model::Fragment => Stage::Fragment,
        Model::TaskEXT | Model::TaskNV => Stage::Task,
        Model::MeshEXT | Model::MeshNV => Stage::Mesh,
        Model::RayGenerationKHR => Stage::RayGeneration,
        Model::IntersectionKHR => Stage::Intersection,
        Model::AnyHitKHR => Stage::AnyHit,
        Model::ClosestHitKHR => Stage::ClosestHit,
        Model::MissKHR => Stage::Miss,
        Model::CallableKHR => Stage::Callable,
        Model::Kernel => return None,
    })
}

fn is_entry_point(declaration: &Instruction, stage: Stage, name: &str) -> bool {
    stage_of(declaration) == Some(stage) && declaration.string(2) == name
}

impl Module {
    pub fn entry_points(&self) -> impl Iterator<Item = (Stage, String)> {
        self.globals_of(Op::EntryPoint).filter_map(|entry| Some((stage_of(entry)?, entry.string(2))))
    }

    pub fn entry_point(&self, stage: Stage, name: &str) -> Result<EntryPoint, Error> {
        match self.globals_of(Op::EntryPoint).find(|entry| is_entry_point(entry, stage, name)) {
            Some(entry) => Ok(self.call_graph().entry_point(entry.word(1))),
            None => {
                let found = self.entry_points().filter(|entry| entry.0 == stage).map(|entry| entry.1).collect();
                Err(Error::NoEntryPoint { stage, wanted: name.to_owned(), found })
            }
        }
    }

    pub fn compute_entry_point(&self, name: &str) -> Result<EntryPoint, Error> {
        self.entry_point(Stage::Compute, name)
    }

    /// Keeps one entry point, and gives it the name that a pipeline asks for.
    pub fn keep_entry_point_as(&mut self, stage: Stage, name: &str, new_name: &str) -> Result<(), Error> {
        self.keep_entry_point(stage, name)?;
        for entry in self.globals.iter_mut().filter(|entry| entry.is(Op::EntryPoint)) {
            let mut renamed = Instruction::with_string(Op::EntryPoint, &[entry.word(0), entry.word(1)], new_name);
            renamed.operands.extend_from_slice(entry.words_from(interface_start(entry)));
            *entry = renamed;
        }
        Ok(())
    }

    /// Removes the other entry points, whose stages might not allow what probes do.
    pub(crate) fn keep_entry_point(&mut self, stage: Stage, name: &str) -> Result<EntryPoint, Error> {
        let entry = self.entry_point(stage, name)?;
        self.globals.retain(|instruction| match instruction.op() {
            Some(Op::EntryPoint) => is_entry_point(instruction, stage, name),
            Some(Op::ExecutionMode | Op::ExecutionModeId) => instruction.word(0) == entry.function,
            _ => true,
        });
        Ok(entry)
    }
}
