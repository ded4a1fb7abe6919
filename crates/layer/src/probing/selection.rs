//! Decides which shaders the user's selectors choose. A debug name can choose one long after it was created.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_base::{ObjectId, Stage};
use shaderprof_trace::StageRecord;

use super::shader::ProbedShader;
use crate::session::Session;
use crate::tracking::{Program, StageInfo};

/// A selector of at least this many hexadecimal digits is a hash, and no name is awaited for it.
const HASH_DIGITS: usize = 8;

pub struct Selection {
    session: &'static Session,
    /// A shader may be selected after it was created: by a later window, or by a debug name. The latter holds even
    /// without debug utils, since SlangPy names pipelines regardless.
    pub may_select_later: bool,
    /// Names and what they could select are kept. A program that waits for hours could give no end of them.
    follows_names: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With an empty list every shader is selected, and without a list none is.
    selectors: Option<Vec<String>>,
    /// The shaders, by their hash and stage.
    shaders: FxHashMap<(u64, Stage), Arc<ProbedShader>>,
    /// How many were left when those that no pipeline has any more were last dropped.
    shaders_kept: usize,
    names: FxHashMap<ObjectId, String>,
    /// The shaders that a name for each object could select.
    waiting: FxHashMap<ObjectId, Vec<Arc<ProbedShader>>>,
}

impl State {
    fn selects(&self, record: &StageRecord) -> bool {
        self.selectors.as_ref().is_some_and(|selectors| {
            let shader = record.info(|id| self.names.get(&id).map(String::as_str));
            selectors.is_empty() || selectors.iter().any(|selector| shader.is_selected_by(selector))
        })
    }

    fn selected_by_name_of(&self, object: ObjectId) -> &[Arc<ProbedShader>] {
        let is_selector = |name: &String| self.selectors.iter().flatten().any(|selector| selector == name);
        self.waiting
            .get(&object)
            .filter(|_| self.names.get(&object).is_some_and(is_selector))
            .map_or(&[], Vec::as_slice)
    }
}

impl Selection {
    pub fn new(session: &'static Session, selectors: Option<Vec<String>>) -> Self {
        let is_hash = |selector: &str| selector.len() >= HASH_DIGITS && selector.bytes().all(|c| c.is_ascii_hexdigit());
        // A window's selectors are hashes, or those of the settings.
        let mut all =
            selectors.iter().flatten().chain(session.probing().into_iter().flat_map(|probing| &probing.selectors));
        let awaits_names = all.any(|selector| Stage::named(selector).is_none() && !is_hash(selector));
        let follows_names = awaits_names || !session.settings.waits_for_orders();
        let may_select_later = awaits_names || session.settings.waits_for_orders();
        Self { session, may_select_later, follows_names, state: Mutex::new(State { selectors, ..State::default() }) }
    }

    pub fn selectors(&self) -> Vec<String> {
        self.state.lock().selectors.clone().unwrap_or_default()
    }

    pub fn is_on(&self) -> bool {
        self.state.lock().selectors.is_some()
    }

    /// Whether these selectors choose any of the device's shaders.
    pub fn would_select(&self, selectors: Vec<String>) -> bool {
        let state = &mut *self.state.lock();
        let present = state.selectors.replace(selectors);
        let selects_any = state.shaders.values().any(|shader| state.selects(&shader.record))
            || state.names.keys().any(|&object| !state.selected_by_name_of(object).is_empty());
        state.selectors = present;
        selects_any
    }

    /// Selects other shaders, for a new window, and returns them.
    pub fn change(&self, selectors: Option<Vec<String>>) -> Vec<Arc<ProbedShader>> {
        let state = &mut *self.state.lock();
        state.selectors = selectors;
        state.shaders.values().for_each(|shader| shader.deselect());
        let by_name = state.names.keys().flat_map(|&object| state.selected_by_name_of(object));
        for shader in state.shaders.values().filter(|shader| state.selects(&shader.record)).chain(by_name) {
            shader.select();
        }
        state.shaders.values().filter(|shader| shader.is_selected()).cloned().collect()
    }

    /// Returns the shader of a new program's stage, if it is selected or could be later.
    pub fn add(&self, info: &StageInfo, program: &Program) -> Option<Arc<ProbedShader>> {
        let record = info.record_in(program.id)?;
        let (stage, named_by) = (record.stage(), Vec::from_iter(record.named_by.iter().copied().map(ObjectId)));
        let shared_row = program.shared_row().filter(|_| stage == Stage::RayGeneration);

        let state = &mut *self.state.lock();
        let key = (record.hash, stage);
        let is_selected = state.selects(&record)
            || shared_row.iter().any(|row| state.selects(row))
            || state.shaders.get(&key).is_some_and(|known| known.is_selected());
        let may_be_named =
            self.may_select_later && !stage.is_called_by_rays() && !state.names.contains_key(&named_by[0]);
        if !is_selected && !may_be_named && !self.session.settings.waits_for_orders() {
            return None;
        }
        if state.shaders.len() > 2 * state.shaders_kept {
            state
                .shaders
                .retain(|_, shader| Arc::strong_count(shader) > 1 || shader.is_selected() || shader.is_planned());
            state.shaders_kept = state.shaders.len();
        }
        let new = || Arc::new(ProbedShader::new(self.session, stage, record, info.module.clone()));
        let shader = state.shaders.entry(key).or_insert_with(new).clone();
        if is_selected {
            shader.select();
        } else if self.follows_names {
            for object in named_by {
                state.waiting.entry(object).or_default().push(shader.clone());
            }
        }
        Some(shader)
    }

    /// Lets a name for a pipeline select a shader that it takes from a library.
    pub fn add_linked(&self, shader: &Arc<ProbedShader>, pipeline: ObjectId) {
        if self.may_select_later && self.follows_names && !shader.is_selected() && !shader.stage.is_called_by_rays() {
            self.state.lock().waiting.entry(pipeline).or_default().push(shader.clone());
        }
    }

    /// Returns the shaders that the name selects.
    pub fn set_name(&self, object: ObjectId, name: &str) -> Vec<Arc<ProbedShader>> {
        let mut state = self.state.lock();
        if name.is_empty()
            || !self.follows_names
            || (state.selectors.as_ref().is_some_and(Vec::is_empty) && !self.may_select_later)
        {
            return Vec::new();
        }
        state.names.insert(object, name.to_owned());
        let named = state.selected_by_name_of(object).to_vec();
        for shader in &named {
            shader.select();
        }
        named
    }

    /// Whether no shader is selected so far, and `object` has no name.
    pub fn may_yet_select(&self, object: ObjectId) -> bool {
        let state = self.state.lock();
        !state.names.contains_key(&object) && !state.shaders.values().any(|shader| shader.is_selected())
    }

    pub fn shaders(&self) -> Vec<Arc<ProbedShader>> {
        self.state.lock().shaders.values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use shaderprof_base::ModuleHash;
    use vulkanalia::vk::ShaderStageFlags;

    use super::*;
    use crate::tracking::Module;

    fn selection(selector: &str) -> Selection {
        Selection::new(Box::leak(Box::default()), Some(vec![selector.to_owned()]))
    }

    /// Adds a compute pipeline with this id, whose module has the next id and this code.
    fn add(selection: &Selection, id: u64, code: &[u8]) -> Option<Arc<ProbedShader>> {
        let module = Arc::new(Module { id: ObjectId(id + 1), hash: ModuleHash::of(code), ..Module::default() });
        let stage = StageInfo { stage: ShaderStageFlags::COMPUTE, module, shader: Default::default(), layout: None };
        selection.add(&stage, &Program::compute(ObjectId(id), &stage, 0, None))
    }

    #[test]
    fn a_stage_or_a_hash_is_decided_at_once() {
        assert!(add(&selection("compute"), 10, b"a").unwrap().is_selected());
        for selector in ["fragment", "0123abcd"] {
            assert!(!selection(selector).may_select_later && add(&selection(selector), 10, b"a").is_none());
        }
    }

    #[test]
    fn a_later_name_selects_its_shader_in_every_pipeline() {
        let selection = selection("blur");
        let [named, other] = [(10, b"a"), (20, b"b")].map(|(id, code)| add(&selection, id, code).unwrap());
        assert_eq!(selection.set_name(ObjectId(20), "sharpen").len(), 0);
        assert!(selection.may_yet_select(ObjectId(10)) && !selection.may_yet_select(ObjectId(20)));
        assert_eq!(selection.set_name(ObjectId(10), "blur").len(), 1);
        assert!(named.is_selected() && !other.is_selected());
        assert!(Arc::ptr_eq(&add(&selection, 30, b"a").unwrap(), &named));
    }
}
