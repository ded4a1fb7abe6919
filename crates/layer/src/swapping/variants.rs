//! Makes the variants of a pipeline or of shader objects: with the edit in, or with a fragment shader that only logs.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use shaderprof_base::{ObjectId, Stage};
use shaderprof_launch::swap::Swap;
use shaderprof_spirv::{Channel, FragmentLog, Module};
use vulkanalia::prelude::v1_0::*;

use super::source::{Part, Source, SourceShader};
use crate::descriptions::{Codes, Recipe};
use crate::device::Device;
use crate::recording::Substitute;
use crate::tracking::Program;

/// What a variant has in place of the program's own code.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub swap: &'a Swap,
    pub has_edit: bool,
    pub log: Option<Logging<'a>>,
}

#[derive(Clone, Copy)]
pub struct Logging<'a> {
    pub control: u64,
    /// The number of the records' kind.
    pub kind: u32,
    pub channels: &'a [Channel],
    /// Hidden fragments are left out. Only a source for which [`Source::can_test_depth_alone`] holds can do that.
    pub tests_depth: bool,
}

/// The number of the edit, whether the variant has it, and the kind of record that it logs.
type Key = (u32, bool, Option<u32>);

/// A substitute for each of a source's objects. The error says why there are none.
type Variant = Result<Vec<Substitute>, String>;

/// This is locked while a variant is made, so that none is made twice. Older edits may still be in command buffers.
#[derive(Default)]
struct Variants(Mutex<FxHashMap<Key, Variant>>);

impl Change<'_> {
    fn key(&self) -> Key {
        (self.swap.edit, self.has_edit, self.log.map(|log| log.kind))
    }

    fn applies_to(&self, shader: &SourceShader) -> bool {
        (self.has_edit && shader.is_replaced_by(self.swap))
            || (self.log.is_some() && shader.record.stage() == Stage::Fragment)
    }

    /// The shader's module before any log is put in.
    pub fn module_of(&self, shader: &SourceShader) -> Result<Module, String> {
        let is_edit = self.has_edit && shader.is_replaced_by(self.swap);
        Module::parse(if is_edit { &self.swap.module } else { &shader.info.module.bytes })
            .map_err(|error| format!("a shader of its pipeline cannot be read: {error}"))
    }

    fn code_of(&self, shader: &SourceShader) -> Result<Vec<u32>, String> {
        let mut module = self.module_of(shader)?;
        if let Some(log) = self.log.filter(|_| shader.record.stage() == Stage::Fragment) {
            let (tag, early_tests) = (log.kind << 1 | u32::from(self.has_edit), log.tests_depth);
            let log = FragmentLog { control: log.control, tag, channels: log.channels, early_tests };
            module = module.with_fragment_log(&shader.record.entry_point, &log).map_err(|error| error.to_string())?;
        }
        Ok(module.to_words())
    }
}

impl Source {
    fn variants(&self) -> MutexGuard<'_, FxHashMap<Key, Variant>> {
        self.attachments.get_or_attach(Variants::default).0.lock()
    }

    /// The variant that was made for this edit, if one was.
    pub fn existing_variant(&self, edit: u32, has_edit: bool) -> Option<Variant> {
        self.variants().get(&(edit, has_edit, None)).cloned()
    }

    /// The variant whose first object has the program with this id.
    pub fn variant_starting_with(&self, first: ObjectId) -> Option<Vec<Substitute>> {
        let variants = self.variants();
        variants
            .values()
            .flatten()
            .find(|objects| objects.first().is_some_and(|object| object.program.id == first))
            .cloned()
    }

    /// Gives the variant, and makes it if need be. Without a `recipe`, it is made from the description.
    pub fn variant(self: &Arc<Self>, device: &Device, change: Change, recipe: Option<&dyn Recipe>) -> Variant {
        let mut variants = self.variants();
        let made = variants.entry(change.key()).or_insert_with(|| {
            let handles = match (recipe, &self.description) {
                _ if !self.shaders.iter().any(|shader| change.applies_to(shader)) => {
                    self.objects.iter().map(|&(handle, _)| handle).collect()
                }
                (Some(recipe), _) => self.create(device, change, recipe)?,
                (None, description) => {
                    let create = |recipe: Result<&dyn Recipe, _>| match recipe {
                        Ok(recipe) => self.create(device, change, recipe),
                        Err(cause) => Err(format!("it was created with {cause}, and cannot be created again")),
                    };
                    let created = description.as_ref().and_then(|description| description.with_recipe(create));
                    created.ok_or("its pipeline cannot be created again")??
                }
            };
            let substitute = |(index, handle)| self.substitute(device, change, index, handle);
            Ok(handles.into_iter().enumerate().map(substitute).collect())
        });
        made.clone()
    }

    /// Whether a variant can test depth and stencil without writing them.
    pub fn can_test_depth_alone(&self) -> bool {
        let mut can = false;
        if let Some(description) = &self.description {
            description.with_recipe(|recipe| {
                if let Ok(recipe) = recipe {
                    recipe.without_depth_writes(&mut |_| can = true);
                }
            });
        }
        can
    }

    fn create(&self, device: &Device, change: Change, recipe: &dyn Recipe) -> Result<Vec<u64>, String> {
        let code = |shader: &Option<SourceShader>| {
            shader.as_ref().filter(|shader| change.applies_to(shader)).map(|shader| change.code_of(shader)).transpose()
        };
        let codes: Codes = self.stages.iter().map(code).collect::<Result<_, _>>()?;
        let library = |(own, source): &(vk::Pipeline, Option<Arc<Self>>)| {
            let variant = source.as_ref().map(|source| source.variant(device, change, None)).transpose()?;
            Ok(variant.and_then(|objects| Some(Handle::from_raw(objects.first()?.handle))).unwrap_or(*own))
        };
        let libraries: Vec<vk::Pipeline> = self.libraries.iter().map(library).collect::<Result<_, String>>()?;
        // SAFETY: the launcher has checked that the edit fits, a log changes no interface, and a library's variant
        // lives as long as the library does.
        let create = |recipe: &dyn Recipe| unsafe { recipe.create_variant(device, codes.clone(), libraries.clone()) };
        if !change.log.is_some_and(|log| log.tests_depth) {
            return create(recipe);
        }
        let mut created = Err("its pipeline's depth state could not be changed".to_owned());
        recipe.without_depth_writes(&mut |recipe| created = create(recipe));
        created
    }

    /// Even the program's own object gets a program of its own, so that the trace says which side each execution is on.
    fn substitute(self: &Arc<Self>, device: &Device, change: Change, index: usize, handle: u64) -> Substitute {
        let own = self.objects.get(index).map(|(_, own)| own.copy_as(device.session.new_id()));
        let program = Program { is_edited: Some(change.has_edit), ..own.unwrap_or_default() };
        Part::attach(&program, self, index);
        if change.log.is_none() {
            device.trace_program(&program, None);
        }
        Substitute { handle, program: Arc::new(program) }
    }

    /// The handles that we have created in the place of one of its objects.
    pub fn handles_of_variants(&self, index: usize) -> Vec<u64> {
        let own = self.objects.get(index).map(|&(handle, _)| handle);
        let variants = self.variants();
        let handles = variants.values().flatten().filter_map(|objects| Some(objects.get(index)?.handle));
        handles.filter(|&handle| Some(handle) != own).collect()
    }
}
