//! Says what the timeline's bars show. Many bars share one description, and refer to it by its index.

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use shaderprof_base::ObjectId;
use shaderprof_trace::{CallKind, Catalog, WorkKind};

use crate::account::Titles;

/// Beyond this many descriptions, a new one loses its size, or for a label its name. Beyond twice as many, every new
/// one loses its name.
const MOST_DESCRIPTIONS: usize = 5000;
const MOST_REMEMBERED: usize = 1 << 16;

/// What kind of thing a bar shows. The page has these names in its text.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BarKind {
    Label,
    Frame,
    Hitch,
    Dispatch,
    #[serde(rename = "indirect dispatch")]
    IndirectDispatch,
    Draw,
    #[serde(rename = "ray launch")]
    RayLaunch,
    Pass,
    Copy,
    Build,
    Submit,
    #[serde(rename = "CPU call")]
    Call,
    #[serde(rename = "CPU wait")]
    Wait,
    #[serde(rename = "CPU compile")]
    Compile,
}

/// This is what `script/types.d.ts` calls a `BarDescription`.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Description {
    kind: BarKind,
    name: String,
    hashes: Vec<String>,
    size: Option<[u32; 3]>,
}

/// All that the description of an execution depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WorkKey<'a> {
    pub process: usize,
    pub kind: WorkKind,
    pub object: ObjectId,
    /// For a pass, the name of its row in the table.
    pub pass_name: Option<&'a str>,
    pub size: [u32; 3],
}

#[derive(Default)]
pub struct Descriptions<'a> {
    indices: FxHashMap<Description, usize>,
    /// The index of the description of work that was seen before. Describing it again would take far longer.
    remembered: FxHashMap<WorkKey<'a>, usize>,
}

impl BarKind {
    pub fn of_call(kind: Option<CallKind>) -> Self {
        match kind {
            Some(CallKind::Wait | CallKind::Readback | CallKind::Acquire) => Self::Wait,
            Some(CallKind::CreateModule | CallKind::CreatePipelines) => Self::Compile,
            _ => Self::Call,
        }
    }
}

impl Description {
    fn named(kind: BarKind, name: &str) -> Self {
        Self { kind, name: name.into(), hashes: Vec::new(), size: None }
    }

    fn of_work(catalog: &Catalog, titles: &Titles, WorkKey { kind, object, pass_name, size, .. }: WorkKey) -> Self {
        let shaders = if kind.runs_shaders() { catalog.shaders(object) } else { Vec::new() };
        let (bar_kind, name) = match kind {
            WorkKind::Dispatch => (BarKind::Dispatch, titles.of_all(&shaders)),
            WorkKind::IndirectDispatch => (BarKind::IndirectDispatch, titles.of_all(&shaders)),
            WorkKind::Draw => (BarKind::Draw, titles.of_all(&shaders)),
            WorkKind::Rays => (BarKind::RayLaunch, titles.of_all(&shaders)),
            WorkKind::Pass => (BarKind::Pass, pass_name.unwrap_or("pass").into()),
            WorkKind::Copy => (BarKind::Copy, catalog.name(object).unwrap_or("copy").into()),
            WorkKind::Submit => (BarKind::Submit, catalog.name(object).unwrap_or("submit").into()),
            WorkKind::Build => (BarKind::Build, catalog.name(object).unwrap_or("build").into()),
        };
        let has_size = matches!(kind, WorkKind::Dispatch | WorkKind::Rays) && size != [0; 3];
        let hashes = shaders.iter().map(|shader| shader.hash.to_string()).collect();
        Self { kind: bar_kind, name, hashes, size: has_size.then_some(size) }
    }
}

impl<'a> Descriptions<'a> {
    /// The index of the description that has only a kind and a name.
    pub fn of_name(&mut self, kind: BarKind, name: &str) -> usize {
        self.index_of(Description::named(kind, name))
    }

    /// The index of an execution's description.
    pub fn of_work(&mut self, catalog: &Catalog, titles: &Titles, work: WorkKey<'a>) -> usize {
        self.remembered.get(&work).copied().unwrap_or_else(|| {
            let index = self.index_of(Description::of_work(catalog, titles, work));
            if self.remembered.len() < MOST_REMEMBERED {
                self.remembered.insert(work, index);
            }
            index
        })
    }

    fn index_of(&mut self, mut description: Description) -> usize {
        let next = self.indices.len();
        if next >= MOST_DESCRIPTIONS && !self.indices.contains_key(&description) {
            description.size = None;
            if description.kind == BarKind::Label
                || (next >= 2 * MOST_DESCRIPTIONS && !self.indices.contains_key(&description))
            {
                description = Description::named(description.kind, "(too many to name)");
            }
        }
        *self.indices.entry(description).or_insert(next)
    }

    /// Lists the descriptions in the order of their indices.
    pub fn to_json(&self) -> Value {
        let mut descriptions = Vec::from_iter(&self.indices);
        descriptions.sort_unstable_by_key(|&(_, index)| index);
        descriptions.into_iter().map(|(description, _)| json!(description)).collect()
    }
}
