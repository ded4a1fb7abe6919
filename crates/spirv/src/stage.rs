//! The kinds of shader, and the choice of one entry point.

use spirv::{ExecutionModel as Model, Op};

use crate::{EntryPoint, Error, Instruction, Module};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Compute,
    Vertex,
    TessellationControl,
    TessellationEvaluation,
    Geometry,
    Fragment,
    Task,
    Mesh,
    RayGeneration,
    Intersection,
    AnyHit,
    ClosestHit,
    Miss,
    Callable,
}

impl Stage {
    fn of(entry_point: &Instruction) -> Option<Self> {
        Some(match Model::from_u32(entry_point.word(0))? {
            Model::GLCompute => Self::Compute,
            Model::Vertex => Self::Vertex,
            Model::TessellationControl => Self::TessellationControl,
            Model::TessellationEvaluation => Self::TessellationEvaluation,
            Model::Geometry => Self::Geometry,
            Model::Fragment => Self::Fragment,
            Model::TaskEXT | Model::TaskNV => Self::Task,
            Model::MeshEXT | Model::MeshNV => Self::Mesh,
            Model::RayGenerationKHR => Self::RayGeneration,
            Model::IntersectionKHR => Self::Intersection,
            Model::AnyHitKHR => Self::AnyHit,
            Model::ClosestHitKHR => Self::ClosestHit,
            Model::MissKHR => Self::Miss,
            Model::CallableKHR => Self::Callable,
            Model::Kernel => return None,
        })
    }

    /// A subgroup of such a shader may be taken apart at any call of another.
    pub fn is_ray_tracing(self) -> bool {
        matches!(
            self,
            Self::RayGeneration | Self::Intersection | Self::AnyHit | Self::ClosestHit | Self::Miss | Self::Callable
        )
    }

    pub(crate) fn has_workgroups(self) -> bool {
        matches!(self, Self::Compute | Self::Task | Self::Mesh)
    }
}

/// As in reports and selectors.
impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Compute => "compute",
            Self::Vertex => "vertex",
            Self::TessellationControl => "tessellation_control",
            Self::TessellationEvaluation => "tessellation_evaluation",
            Self::Geometry => "geometry",
            Self::Fragment => "fragment",
            Self::Task => "task",
            Self::Mesh => "mesh",
            Self::RayGeneration => "raygen",
            Self::Intersection => "intersection",
            Self::AnyHit => "any_hit",
            Self::ClosestHit => "closest_hit",
            Self::Miss => "miss",
            Self::Callable => "callable",
        })
    }
}

impl Module {
    pub fn entry_points(&self) -> impl Iterator<Item = (Stage, String)> {
        self.globals_of(Op::EntryPoint).filter_map(|entry| Some((Stage::of(entry)?, entry.string(2))))
    }

    /// Removes the other entry points, whose stages might not allow what probes do.
    pub(crate) fn keep_entry_point(&mut self, stage: Stage, name: &str) -> Result<EntryPoint, Error> {
        let is_wanted = |entry: &Instruction| Stage::of(entry) == Some(stage) && entry.string(2) == name;
        let Some(function) = self.globals_of(Op::EntryPoint).find(|entry| is_wanted(entry)).map(|entry| entry.word(1))
        else {
            let found = self.entry_points().filter(|entry| entry.0 == stage).map(|entry| entry.1).collect();
            return Err(Error::NoEntryPoint { stage, wanted: name.to_owned(), found });
        };
        self.globals.retain(|instruction| match instruction.op() {
            Some(Op::EntryPoint) => is_wanted(instruction),
            Some(Op::ExecutionMode | Op::ExecutionModeId) => instruction.word(0) == function,
            _ => true,
        });
        Ok(self.call_graph().entry_point(function))
    }
}
