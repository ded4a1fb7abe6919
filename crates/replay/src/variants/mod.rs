//! Runs variants of a dispatch on its inputs. A variant has another shader, specialization or size.

mod apart;
mod fit;
mod numbers;
mod outputs;

use std::collections::BTreeSet;

use shaderprof_base::Nanoseconds;
use shaderprof_capture::{Contents, Dispatch, Grid, Shader};
use shaderprof_gpu::Owned;
use shaderprof_spirv::{EntryPoint, Module, Variable};
use vulkanalia::vk;

use crate::activity::Step;
use crate::crew::side_by_side;
use crate::pipeline::PipelineMaker;
use crate::requirements::Requirements;
use crate::{Adapter, Options, Replayer, Result, WarmUp, activity};
pub use numbers::Tolerance;
pub use outputs::{Outputs, Reference};

/// A shader and its grid that fit a dispatch's bindings and a device.
#[derive(Clone)]
pub struct Variant {
    /// The dispatch, with the variant's shader and grid. Only the captured shader's own variant keeps the resources.
    dispatch: Dispatch,
    /// The module as the driver gets it, without markers and debug instructions.
    module: Module,
    requirements: Requirements,
    variables: Vec<Variable>,
    /// The size of a workgroup, or `None` if the module computes it in a way that cannot be followed.
    pub local_size: Option<[u32; 3]>,
}

/// A module with its specialization filled in, to read sizes from.
struct Specialized {
    module: Module,
    entry: EntryPoint,
}

impl Specialized {
    fn of(shader: &Shader) -> Result<Self> {
        let module = Module::parse(&shader.module)?.specialized(|id| shader.constant(id));
        Ok(Self { entry: module.compute_entry_point(&shader.entry_point)?, module })
    }

    fn local_size(&self) -> Option<[u32; 3]> {
        self.module.local_size(&self.entry, |_| None)
    }
}

/// The size of a shader's workgroup, under its specialization.
pub fn local_size(shader: &Shader) -> Result<Option<[u32; 3]>> {
    Ok(Specialized::of(shader)?.local_size())
}

impl Variant {
    /// Checks the shader without showing it to the driver. The error names the binding that does not fit, or what the
    /// device lacks.
    pub fn new(adapter: &Adapter, captured: &Dispatch, shader: Shader, grid: Grid) -> Result<Self> {
        let mut variant = Self::with_resources(adapter, captured, shader, grid)?;
        // The resources are dropped, because a sweep may hold a thousand variants and a dispatch a million descriptors.
        // The first variant of the set keeps them for all.
        let Dispatch { bindings, buffers, images, addresses, .. } = &mut variant.dispatch;
        for binding in bindings {
            binding.descriptors = Vec::new();
        }
        (*buffers, *images, *addresses) = Default::default();
        Ok(variant)
    }

    fn with_resources(adapter: &Adapter, captured: &Dispatch, shader: Shader, grid: Grid) -> Result<Self> {
        let (old, new) = (Specialized::of(&captured.shader)?, Specialized::of(&shader)?);
        let mut dispatch = Dispatch { shader, grid, ..captured.clone() };
        fit::check(&dispatch, &old, &new).map_err(crate::Error::Misfit)?;
        for resource in new.module.resources(&new.entry).iter().filter(|resource| resource.writable) {
            let key = (resource.set, resource.binding);
            if let Ok(index) = dispatch.bindings.binary_search_by_key(&key, |binding| (binding.set, binding.binding)) {
                dispatch.bindings[index].writable = true;
            }
        }
        let mut module = Module::parse(&dispatch.shader.module)?;
        module.strip_non_semantic();
        let requirements = Requirements::of(adapter, [captured, &dispatch], &module, &new.entry, false)?;
        let (variables, local_size) = (new.module.descriptor_variables(&new.entry), new.local_size());
        let variant = Self { dispatch, module, requirements, variables, local_size };
        fit::check_device(adapter, &variant, &new)?;
        Ok(variant)
    }

    /// As [`Self::new`], but gives a dispatch that can be replayed in the captured one's place.
    pub fn as_dispatch(adapter: &Adapter, captured: &Dispatch, shader: Shader, grid: Grid) -> Result<Dispatch> {
        Ok(Self::with_resources(adapter, captured, shader, grid)?.dispatch)
    }

    /// Gives it push constants of its own, as many as the captured shader has. They must hold no address.
    pub fn with_push_constants(mut self, bytes: &[u8]) -> Self {
        if bytes.len() == self.dispatch.push_constants.len() {
            self.dispatch.push_constants = bytes.into();
        }
        self
    }

    pub fn shader(&self) -> &Shader {
        &self.dispatch.shader
    }

    pub fn groups(&self) -> [u32; 3] {
        self.dispatch.grid.groups
    }

    /// Whether this launches more invocations than `other` along some axis.
    fn launches_more_than(&self, other: &Self) -> bool {
        let reach = |variant: &Self, axis: usize| {
            Some(u64::from(variant.local_size?[axis]) * u64::from(variant.groups()[axis]))
        };
        (0..3).any(|axis| reach(self, axis) > reach(other, axis))
    }
}

/// A dispatch's own shader and its variants.
pub struct Lineup {
    /// The dispatch. Whatever any variant may write is writable here, so that it is restored and compared.
    dispatch: Dispatch,
    /// The variants by their numbers. The dispatch's own shader comes first.
    variants: Vec<Variant>,
}

impl Lineup {
    pub fn new(adapter: &Adapter, captured: &Dispatch) -> Result<Self> {
        let own = Variant::with_resources(adapter, captured, captured.shader.clone(), captured.grid)?;
        Ok(Self { dispatch: own.dispatch.clone(), variants: vec![own] })
    }

    /// Adds a variant, and returns its number. The dispatch's own shader is number 0.
    pub fn add(&mut self, variant: Variant) -> usize {
        for (binding, its) in self.dispatch.bindings.iter_mut().zip(&variant.dispatch.bindings) {
            binding.writable |= its.writable;
        }
        self.variants.push(variant);
        self.variants.len() - 1
    }
}

/// A dispatch's own shader and its variants on a device, ready to be run and compared.
pub struct Bench<'a> {
    variants: &'a [Variant],
    /// Sentences that say where these runs differ from the program's.
    pub notes: Vec<String>,
    // Fields are dropped in order, so the pipelines go before the replayer's device.
    pipelines: Vec<Owned<vk::Pipeline>>,
    replayer: Replayer<'a>,
}

impl<'a> Bench<'a> {
    /// Compiles every variant and loads the inputs. `progress` is told the size of each piece that has been loaded.
    pub fn new(
        adapter: &Adapter,
        lineup: &'a Lineup,
        options: Options,
        contents: &dyn Contents,
        progress: &dyn Fn(u64),
    ) -> Result<Self> {
        const ROBUST: &str = "robustBufferAccess";
        let Lineup { dispatch, variants } = lineup;
        let mut all = Requirements::default();
        for Variant { requirements, .. } in variants {
            all.features.extend(requirements.features.iter().cloned());
            all.extensions.extend(requirements.extensions.iter().cloned());
        }
        let overshoots = variants.iter().any(|variant| variant.launches_more_than(&variants[0]));
        if overshoots && adapter.features.contains(ROBUST) && all.features.insert(ROBUST.into()) {
            all.notes.push(format!(
                "More invocations are launched than in the capture, so all runs have {ROBUST}. The program does not \
                    enable that, so in the program the shader must check its own bounds."
            ));
        }
        let mut replayer = Replayer::with_requirements(adapter, dispatch, options, all)?;
        replayer.fill(contents, progress)?;
        let mut pipelines = Vec::new();
        for together in variants.chunks(std::thread::available_parallelism().map_or(1, usize::from)) {
            pipelines.extend(compile(&replayer, together)?);
        }
        for (variant, pipeline) in variants.iter().zip(&pipelines) {
            if variant.dispatch.push_constants != dispatch.push_constants {
                replayer.set_push_constants_of(**pipeline, &variant.dispatch.push_constants);
            }
        }
        Ok(Self { variants, notes: replayer.notes().to_vec(), pipelines, replayer })
    }

    /// Runs the dispatch's own shader until its times have settled.
    pub fn warm_up(&self) -> Result<WarmUp> {
        self.replayer.warm_up(false)
    }

    /// Runs the variants with these numbers in this order, and gives each run's time on the GPU.
    pub fn time(&self, order: &[usize]) -> Result<Vec<Nanoseconds>> {
        let _shaders = self.about(order);
        self.replayer.time_each(&order.iter().map(|&number| self.launch(number)).collect::<Vec<_>>())
    }

    /// Names the variants that are about to run. Any of them may be the one that the driver fails on.
    fn about(&self, numbers: &[usize]) -> activity::Scope {
        about(BTreeSet::from_iter(numbers).into_iter().map(|&number| &self.variants[number]))
    }

    fn launch(&self, number: usize) -> (vk::Pipeline, Grid) {
        (*self.pipelines[number], self.variants[number].dispatch.grid)
    }
}

fn about<'a>(variants: impl IntoIterator<Item = &'a Variant>) -> activity::Scope {
    activity::about(Vec::from_iter(variants.into_iter().map(|variant| &*variant.dispatch.shader.name)).join(" and "))
}

/// Compiles the variants at once. The driver has just taken the captured shader, so that is not named as a suspect.
fn compile(replayer: &Replayer, variants: &[Variant]) -> Result<Vec<Owned<vk::Pipeline>>> {
    let _shaders =
        about(variants.iter().filter(|variant| variants.len() == 1 || variant.shader() != &replayer.dispatch().shader));
    let _step = activity::step(Step::Compiling);
    let relocate = |variant: &Variant| -> Result<_> {
        let relocated = replayer.resources().relocation.apply_to_module(&variant.module, variant.shader())?;
        Ok(relocated.unwrap_or_else(|| variant.module.clone()))
    };
    let modules = variants.iter().map(relocate).collect::<Result<Vec<Module>>>()?;
    side_by_side(variants.iter().zip(&modules).map(|(Variant { dispatch, requirements, .. }, module)| {
        (PipelineMaker { dispatch, requirements, ..replayer.pipeline_maker() }, module, false)
    }))
}
