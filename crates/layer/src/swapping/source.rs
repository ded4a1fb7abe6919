//! What each of the program's pipelines and shader objects is made of, as far as swapping a shader needs to know.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock, Weak};

use rustc_hash::FxBuildHasher;
use shaderprof_base::{ShaderHash, Stage};
use shaderprof_launch::swap::{Layout, LayoutBinding, Swap};
use shaderprof_trace::StageRecord;
use vulkanalia::prelude::v1_0::*;

use crate::descriptions::Description;
use crate::device::Device;
use crate::recording::{Created, Substitute};
use crate::tracking::{Attachments, Program, StageInfo};

#[derive(Clone)]
pub struct SourceShader {
    pub info: StageInfo,
    pub record: StageRecord,
}

impl SourceShader {
    pub fn identity(&self) -> (ShaderHash, Stage) {
        (self.record.shader_hash(), self.record.stage())
    }

    pub fn is_replaced_by(&self, swap: &Swap) -> bool {
        let (hash, stage) = self.identity();
        stage == swap.stage && swap.hashes.contains(&hash)
    }

    pub fn layout(&self) -> Option<Layout> {
        let (layout, stage) = (self.info.layout.as_ref()?, self.info.stage);
        let mut bindings = Vec::new();
        for (set, of_set) in (0..).zip(&layout.sets) {
            let visible = of_set.iter().flat_map(|set| set.bindings()).filter(|binding| binding.stages.contains(stage));
            bindings.extend(visible.map(|own| LayoutBinding {
                set,
                binding: own.number,
                kind: own.kind.as_raw(),
                count: own.count,
            }));
        }
        Some(Layout { bindings, push_constants: layout.push_constants_of(stage) })
    }
}

/// A pipeline, or shader objects that are linked together.
pub struct Source {
    /// The handle of each object with a copy of its program, since the programs themselves own this value.
    pub objects: Vec<(u64, Program)>,
    /// Its own stages, in the order of its create info. A stage that is newer than this layer is `None`.
    pub stages: Vec<Option<SourceShader>>,
    /// Its own shaders and those of its libraries.
    pub shaders: Vec<SourceShader>,
    pub libraries: Vec<(vk::Pipeline, Option<Arc<Source>>)>,
    pub description: Option<Arc<Description>>,
    pub is_shader_object: bool,
    /// For a ray-tracing pipeline, what runs in its place. That is settled when it is created.
    pub rays: Option<OnceLock<Substitute>>,
    /// Its variants and its rehearsals are kept here.
    pub attachments: Attachments,
}

/// Attached to one of the program's objects, and to its variants: its source, and its position among that one's objects.
pub struct Part {
    source: Weak<Source>,
    pub index: usize,
}

/// Only the program's own object keeps its source alive, because the source owns the variants.
struct Owner(Arc<Source>);

impl Part {
    pub fn attach(program: &Program, source: &Arc<Source>, index: usize) {
        program.attachments.attach(Self { source: Arc::downgrade(source), index });
    }

    pub fn of(program: &Program) -> Option<(Arc<Source>, usize)> {
        let part: &Self = program.attachments.get()?;
        Some((part.source.upgrade()?, part.index))
    }

    /// The parts of what one piece of work runs: a pipeline, or each bound shader object.
    pub fn all_of(program: &Program) -> Vec<(Arc<Source>, usize)> {
        std::iter::once(program).chain(program.parts.iter().map(Arc::as_ref)).filter_map(Self::of).collect()
    }
}

impl Source {
    pub fn attach(device: &Device, created: &Created) -> Option<Arc<Self>> {
        let first = created.programs.first()?;
        let shader = |(info, program): (&StageInfo, &Program)| {
            Some(SourceShader { record: info.record_in(program.id)?, info: info.clone() })
        };
        let stages: Vec<_> = created.stages().map(shader).collect();
        let source_of = |library: &Arc<Program>| Some(library.attachments.get::<Owner>()?.0.clone());
        let library = |&handle| (handle, device.objects.pipelines.with(handle, source_of).flatten());
        let libraries: Vec<_> = created.recipe.libraries().iter().map(library).collect();

        let mut shaders: Vec<SourceShader> = stages.iter().flatten().cloned().collect();
        for mut linked in libraries.iter().flat_map(|(_, source)| source).flat_map(|source| source.shaders.clone()) {
            linked.record.named_by.extend((!linked.record.stage().is_called_by_rays()).then_some(first.id.0));
            shaders.push(linked);
        }
        let copies = created.programs.iter().map(|program| program.copy_as(program.id));
        let source = Arc::new(Self {
            objects: created.handles.iter().copied().zip(copies).collect(),
            stages,
            shaders,
            libraries,
            description: Description::of(first).cloned(),
            is_shader_object: created.recipe.makes_shader_objects(),
            rays: created.recipe.traces_rays().then(OnceLock::new),
            attachments: Attachments::default(),
        });
        for (index, program) in created.programs.iter().enumerate() {
            program.attachments.attach(Owner(source.clone()));
            Part::attach(program, &source, index);
        }
        Some(source)
    }

    /// The shaders of one of its objects.
    pub fn shaders_of(&self, index: usize) -> impl Iterator<Item = &SourceShader> {
        let of_object = self.stages.get(index).filter(|_| self.is_shader_object).and_then(Option::as_ref);
        of_object.into_iter().chain(self.shaders.iter().filter(|_| !self.is_shader_object))
    }

    /// Tells usages apart, in a way that holds in every run of the program.
    ///
    /// A shader object and a ray-tracing library get their variants before it is known what they are used with.
    pub fn key_of(&self, shader: &SourceShader) -> u64 {
        let linked_with = self.shaders.iter().filter(|_| !self.is_shader_object && self.rays.is_none());
        let others: Vec<ShaderHash> = linked_with.map(|other| other.info.hash()).collect();
        FxBuildHasher.hash_one((shader.info.hash(), shader.layout(), others))
    }

    pub fn has_target(&self, swap: &Swap) -> bool {
        self.shaders.iter().any(|shader| shader.is_replaced_by(swap))
    }

    /// Whether it has the compared shader, and the launcher has found that the edit fits there.
    pub fn is_approved(&self, swap: &Swap) -> bool {
        let mut targets = self.shaders.iter().filter(|shader| shader.is_replaced_by(swap)).peekable();
        targets.peek().is_some() && targets.all(|shader| swap.approved.contains(&self.key_of(shader)))
    }
}
