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
    /// With no selector, every shader is selected.
    selectors: &'static [String],
    /// Some selector may be a debug name. This holds even without debug utils, since SlangPy names pipelines regardless.
    pub awaits_names: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The shaders, by their hash and stage.
    shaders: FxHashMap<(u64, Stage), Arc<ProbedShader>>,
    names: FxHashMap<ObjectId, String>,
    /// The shaders that a name for each object could select.
    waiting: FxHashMap<ObjectId, Vec<Arc<ProbedShader>>>,
}

impl Selection {
    pub fn new(session: &'static Session, selectors: &'static [String]) -> Self {
        let is_hash = |selector: &str| selector.len() >= HASH_DIGITS && selector.bytes().all(|c| c.is_ascii_hexdigit());
        let awaits_names = selectors.iter().any(|selector| Stage::named(selector).is_none() && !is_hash(selector));
        Self { session, selectors, awaits_names, state: Mutex::default() }
    }

    /// Returns the shader of a new program's stage, if it is selected or a later name could select it.
    pub fn add(&self, info: &StageInfo, program: &Program) -> Option<Arc<ProbedShader>> {
        let stage = info.known_stage()?;
        // The first object that has a name gives it to the shader. A pipeline's would not tell its hit shaders apart.
        let named_by = match stage {
            Stage::Compute => vec![program.id, info.module.id],
            _ if stage.is_called_by_rays() => vec![info.module.id],
            _ => vec![info.module.id, program.id],
        };
        let record = info.record_as(stage, named_by.clone());
        let shared_row = program.shared_row().filter(|_| stage == Stage::RayGeneration);

        let state = &mut *self.state.lock();
        let selects = |row: &StageRecord| {
            let shader = row.info(|id| state.names.get(&id).map(String::as_str));
            self.selectors.iter().any(|selector| shader.is_selected_by(selector))
        };
        let key = (record.hash, stage);
        let is_selected = self.selectors.is_empty()
            || selects(&record)
            || shared_row.iter().any(selects)
            || state.shaders.get(&key).is_some_and(|known| known.is_selected());
        let may_be_named = self.awaits_names && !stage.is_called_by_rays() && !state.names.contains_key(&named_by[0]);
        if !is_selected && !may_be_named {
            return None;
        }
        let new = || Arc::new(ProbedShader::new(self.session, stage, record, info.module.clone()));
        let shader = state.shaders.entry(key).or_insert_with(new).clone();
        if is_selected {
            shader.select();
        } else {
            for object in named_by {
                state.waiting.entry(object).or_default().push(shader.clone());
            }
        }
        Some(shader)
    }

    /// Lets a name for a pipeline select a shader that it takes from a library.
    pub fn add_linked(&self, shader: &Arc<ProbedShader>, pipeline: ObjectId) {
        if self.awaits_names && !shader.is_selected() && !shader.stage.is_called_by_rays() {
            self.state.lock().waiting.entry(pipeline).or_default().push(shader.clone());
        }
    }

    /// Returns the shaders that the name selects.
    pub fn set_name(&self, object: ObjectId, name: &str) -> Vec<Arc<ProbedShader>> {
        if self.selectors.is_empty() || name.is_empty() {
            return Vec::new();
        }
        let mut state = self.state.lock();
        state.names.insert(object, name.to_owned());
        let is_selector = self.selectors.iter().any(|selector| selector == name);
        let named = if is_selector { state.waiting.remove(&object).unwrap_or_default() } else { Vec::new() };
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
        Selection::new(Box::leak(Box::default()), vec![selector.to_owned()].leak())
    }

    /// Adds a compute pipeline with this id, whose module has the next id and this code.
    fn add(selection: &Selection, id: u64, code: &[u8]) -> Option<Arc<ProbedShader>> {
        let module = Arc::new(Module { id: ObjectId(id + 1), hash: ModuleHash::of(code), ..Module::default() });
        let stage = StageInfo { stage: ShaderStageFlags::COMPUTE, module, shader: Default::default() };
        selection.add(&stage, &Program::compute(ObjectId(id), &stage, 0, None))
    }

    #[test]
    fn a_stage_or_a_hash_is_decided_at_once() {
        assert!(add(&selection("compute"), 10, b"a").unwrap().is_selected());
        for selector in ["fragment", "0123abcd"] {
            assert!(!selection(selector).awaits_names && add(&selection(selector), 10, b"a").is_none());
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
