//! Twins: pipelines and shader objects with probes in, which are bound in place of the program's own.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use shaderprof_base::Stage;
use shaderprof_trace::StageRecord;
use vulkanalia::prelude::v1_0::*;

use super::resources::ProbeResources;
use super::shader::ProbedShader;
use super::turns::{turn_after, turn_within};
use crate::descriptions::{Description, Recipe};
use crate::device::Device;
use crate::recording::{Created, HeldTurns, Substitute};
use crate::tracking::Program;

type Shaders = Vec<Arc<ProbedShader>>;

/// Attached to a twin's program: the shaders that have probes in it, each with the turn that those are of.
struct WithProbes(Vec<(Arc<ProbedShader>, usize)>);

/// The shaders that have probes in a twin, or in a combination of shader objects, with their turns.
pub fn probed_shaders(program: &Program) -> impl Iterator<Item = &(Arc<ProbedShader>, usize)> + Clone {
    let parts = std::iter::once(program).chain(program.parts.iter().map(Arc::as_ref));
    parts.filter_map(|part| part.attachments.get::<WithProbes>()).flat_map(|probed| &probed.0)
}

/// A pipeline, or shader objects that are linked together, with the twins that have been made of them.
pub struct Original {
    /// A copy of each object's program, since the programs themselves own this value.
    programs: Vec<Program>,
    /// The shader of each of its own stages, where that is selected or may yet be.
    shaders: Vec<Option<Arc<ProbedShader>>>,
    libraries: Vec<(vk::Pipeline, Option<Arc<Original>>)>,
    description: Option<Arc<Description>>,
    /// Whether a ray-tracing pipeline's twin is the one that runs. The program keeps the group handles of one or the
    /// other, so this never changes once it is known.
    runs_ray_twin: Option<OnceLock<bool>>,
    /// The shaders for which a twin was last tried. This is held while one is made, so that none is made twice.
    tried: Mutex<Shaders>,
    /// The newest twin is the one that is bound. Older ones may still be in command buffers.
    twins: Mutex<Vec<Twin>>,
}

struct Twin {
    probed: Shaders,
    /// For each turn, a substitute for each of the original's objects.
    turns: Vec<Vec<Substitute>>,
}

impl Twin {
    /// The substitutes that are due. A fragment shader decides if it can, because its map needs whole passes.
    fn current(&self, held: &mut HeldTurns) -> Option<&[Substitute]> {
        let leader = self.probed.iter().max_by_key(|shader| (shader.turns() > 1, shader.stage == Stage::Fragment))?;
        let known = held.iter().find(|&&(shader, _)| shader == leader.id).map(|&(_, uses)| uses);
        let uses = known.unwrap_or_else(|| leader.uses());
        held.extend((known.is_none() && self.turns.len() > 1).then_some((leader.id, uses)));
        self.turns.get(turn_after(uses, self.turns.len())).map(Vec::as_slice)
    }
}

/// Attached to one of the program's objects: its original, and its position among that one's objects.
pub struct PartOfOriginal {
    pub original: Arc<Original>,
    index: usize,
}

impl Original {
    /// Attaches a new original to its programs. Returns `None` if it can never have a twin.
    pub fn attach(device: &Device, created: &Created, shaders: Vec<Option<Arc<ProbedShader>>>) -> Option<Arc<Self>> {
        let original_of = |library: &Arc<Program>| Some(library.attachments.get::<PartOfOriginal>()?.original.clone());
        let library = |&handle| (handle, device.objects.pipelines.with(handle, original_of).flatten());
        let libraries: Vec<_> = created.recipe.libraries().iter().map(library).collect();
        if shaders.iter().all(Option::is_none) && libraries.iter().all(|(_, original)| original.is_none()) {
            return None;
        }
        let original = Arc::new(Self {
            programs: created.programs.iter().map(|program| program.with_probes(program.id, |_| false)).collect(),
            shaders,
            libraries,
            description: Description::of(created.programs.first()?).cloned(),
            runs_ray_twin: created.recipe.traces_rays().then(OnceLock::new),
            tried: Mutex::default(),
            twins: Mutex::default(),
        });
        for (index, program) in created.programs.iter().enumerate() {
            program.attachments.attach(PartOfOriginal { original: original.clone(), index });
        }
        Some(original)
    }

    pub fn linked_shaders(&self) -> Shaders {
        self.libraries.iter().flat_map(|(_, library)| library).flat_map(|library| library.all_shaders()).collect()
    }

    pub fn all_shaders(&self) -> Shaders {
        distinct(self.shaders.iter().flatten().cloned().chain(self.linked_shaders()).collect())
    }

    /// The shaders that should have probes now.
    fn wanted_shaders(
        &self,
        device: &Device,
        resources: Result<&ProbeResources, &str>,
        recipe: Option<&dyn Recipe>,
    ) -> Shaders {
        let recipe = recipe.filter(|_| resources.is_ok_and(|resources| resources.abilities.reports_statistics));
        let compile = |shader: &ProbedShader, code: Option<Vec<u32>>| {
            let code_of =
                |own: &Option<Arc<ProbedShader>>| own.as_ref().filter(|own| own.id == shader.id).and(code.clone());
            // SAFETY: probes change no shader's interface, and the device's request has turned the statistics on.
            unsafe { recipe?.try_variant(device, self.shaders.iter().map(code_of).collect(), shader.stage) }
        };
        let mut shaders = self.all_shaders();
        let traces_rays = self.runs_ray_twin.is_some();
        shaders.retain(|shader| {
            (traces_rays || shader.is_selected()) && shader.make_plan(resources, &|code| compile(shader, code))
        });
        // A ray-tracing pipeline can get no later twin. So until one of its shaders is selected, they all get probes.
        if shaders.iter().any(|shader| shader.is_selected()) {
            shaders.retain(|shader| shader.is_selected());
        }
        shaders
    }

    /// Makes a twin from the description, if more of its shaders have been selected since the last one.
    pub fn update_from_description(&self, device: &Device, resources: Result<&ProbeResources, &str>) {
        if let Err(reason) = resources {
            self.update(device, resources, Err(reason.to_owned()));
        } else if let Some(description) = &self.description {
            description.with_recipe(|recipe| {
                let recipe = recipe.map_err(|cause| {
                    if device.session.settings.waits_for_orders() {
                        return format!(
                            "it was created with {cause}, so it could not be created again with probes; record it from \
                             the start instead"
                        );
                    }
                    format!(
                        "it was named only after it was created with {cause}, so it could not be created again with \
                         probes; select it by its hash instead"
                    )
                });
                self.update(device, resources, recipe);
            });
        }
    }

    /// Makes a twin, if more of its shaders have been selected since the last one. A shader that gets none is told why.
    pub fn update(
        &self,
        device: &Device,
        resources: Result<&ProbeResources, &str>,
        recipe: Result<&dyn Recipe, String>,
    ) {
        let mut tried = self.tried.lock();
        let wanted = self.wanted_shaders(device, resources, recipe.as_ref().ok().copied());
        let new: Shaders = wanted.iter().filter(|shader| !contains(&tried, shader)).cloned().collect();
        // A later window may select fewer shaders, whose times must not include the others' probes.
        let has_fewer = !wanted.is_empty() && wanted.len() < tried.len() && self.runs_ray_twin.is_none();
        if new.is_empty() && !has_fewer {
            return;
        }
        if self.reuse_twin(&wanted) {
            *tried = wanted;
            return;
        }
        match recipe.and_then(|recipe| self.make_twin(device, resources, recipe, &wanted)) {
            Ok(twin) => self.twins.lock().extend(twin),
            Err(reason) => new.iter().for_each(|shader| shader.refuse(&reason)),
        }
        *tried = wanted;
    }

    /// Makes an earlier twin the newest, if one has probes in just these shaders.
    fn reuse_twin(&self, wanted: &Shaders) -> bool {
        let mut twins = self.twins.lock();
        let ids = |shaders: &Shaders| Vec::from_iter(shaders.iter().map(|shader| shader.id));
        let found = twins.iter().position(|twin| ids(&twin.probed) == ids(wanted));
        found.map(|index| twins[index..].rotate_left(1)).is_some()
    }

    /// Returns `None` if none of the `wanted` shaders can take its probes.
    fn make_twin(
        &self,
        device: &Device,
        resources: Result<&ProbeResources, &str>,
        recipe: &dyn Recipe,
        wanted: &Shaders,
    ) -> Result<Option<Twin>, String> {
        let mut twin = Twin { probed: Vec::new(), turns: Vec::new() };
        let turns = wanted.iter().map(|shader| shader.turns()).max().unwrap_or(1);
        for turn in 0..turns {
            match self.make_turn(device, resources, recipe, wanted, [turn, turns]) {
                Ok(Some((probed, objects))) => {
                    twin.probed = probed;
                    twin.turns.push(objects);
                }
                Ok(None) => break,
                Err(reason) if turn == 0 => return Err(reason),
                // The turns that the driver took are still of use.
                Err(reason) => {
                    wanted.iter().for_each(|shader| shader.refuse(&reason));
                    break;
                }
            }
        }
        Ok(Some(twin).filter(|twin| !twin.turns.is_empty()))
    }

    /// Makes the objects of one turn out of several, and says which shaders have probes in them.
    fn make_turn(
        &self,
        device: &Device,
        resources: Result<&ProbeResources, &str>,
        recipe: &dyn Recipe,
        wanted: &Shaders,
        [turn, turns]: [usize; 2],
    ) -> Result<Option<(Shaders, Vec<Substitute>)>, String> {
        let (early_tests, mut probed) = (recipe.allows_early_tests(), Vec::new());
        let code_of = |shader: &Option<Arc<ProbedShader>>| {
            let shader = shader.as_ref().filter(|shader| contains(wanted, shader))?;
            let own_turn = turn_within(turn, shader.turns());
            shader.probed_code(own_turn, early_tests).inspect(|_| probed.push((shader.clone(), own_turn)))
        };
        let codes = self.shaders.iter().map(code_of).collect();
        let mut link = |library: &Self| {
            library.update_from_description(device, resources);
            let twins = library.twins.lock();
            let twin = twins.last().filter(|twin| twin.probed.iter().any(|shader| contains(wanted, shader)))?;
            let object = twin.turns.get(turn_within(turn, twin.turns.len()))?.first()?;
            probed.extend(probed_shaders(&object.program).cloned());
            Some(Handle::from_raw(object.handle))
        };
        let libraries =
            self.libraries.iter().map(|(own, library)| library.as_deref().and_then(&mut link).unwrap_or(*own));
        let libraries = libraries.collect();
        probed.sort_by_key(|(shader, _)| shader.id);
        probed.dedup_by_key(|(shader, _)| shader.id);
        if probed.is_empty() {
            return Ok(None);
        }
        // SAFETY: probes change no shader's interface, and a library's twin lives as long as the library does.
        let handles = unsafe { recipe.create_variant(device, codes, libraries) }?;
        let object = |(handle, own): (u64, &Program)| {
            let is_in_object = |(shader, _): &&(Arc<ProbedShader>, usize)| {
                self.programs.len() == 1 || own.stages.iter().any(|stage| shader.is(stage))
            };
            let probed: Vec<_> = probed.iter().filter(is_in_object).cloned().collect();
            // A launch's time includes that of the shaders that it calls.
            let has_probes = |stage: &StageRecord| {
                probed.iter().any(|(shader, _)| shader.is(stage) || stage.stage() == Stage::RayGeneration)
            };
            let mut program = own.with_probes(device.session.new_id(), has_probes);
            for stage in program.stages.iter_mut().filter(|stage| stage.probed) {
                stage.only_counts = turns > 1 && turn == 0;
            }
            program.attachments.attach(WithProbes(probed));
            device.trace_program(&program, None);
            Substitute { handle, program: Arc::new(program) }
        };
        let objects = handles.into_iter().zip(&self.programs).map(object).collect();
        Ok(Some((probed.into_iter().map(|(shader, _)| shader).collect(), objects)))
    }
}

impl PartOfOriginal {
    /// The twin to use in this object's place, if any. Without `is_allowed`, only a settled ray-tracing twin is used.
    pub fn substitute(&self, is_allowed: bool, turns: &mut HeldTurns) -> Option<Substitute> {
        let twins = self.original.twins.lock();
        let twin = twins.last()?;
        let is_wanted = || is_allowed && twin.probed.iter().any(|shader| shader.is_selected());
        let runs = self.original.runs_ray_twin.as_ref().map_or_else(is_wanted, |choice| *choice.get_or_init(is_wanted));
        twin.current(turns)?.get(self.index).filter(|_| runs).cloned()
    }

    /// Makes a ray-tracing pipeline's twin the one that runs, unless that is settled already.
    pub fn settle_on_twin(&self) {
        if let Some(choice) = &self.original.runs_ray_twin {
            choice.get_or_init(|| true);
        }
    }

    /// The handles of all this object's twins.
    pub fn twin_handles(&self) -> Vec<u64> {
        let twins = self.original.twins.lock();
        twins.iter().flat_map(|twin| &twin.turns).filter_map(|objects| Some(objects.get(self.index)?.handle)).collect()
    }
}

fn contains(shaders: &Shaders, shader: &ProbedShader) -> bool {
    shaders.binary_search_by_key(&shader.id, |other| other.id).is_ok()
}

/// Sorts shaders by their ids, as [`contains`] needs them, and lists each once.
fn distinct(mut shaders: Shaders) -> Shaders {
    shaders.sort_by_key(|shader| shader.id);
    shaders.dedup_by_key(|shader| shader.id);
    shaders
}
