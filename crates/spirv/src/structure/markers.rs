//! Finds the markers that a shader's author wrote, in each of their three forms.

use std::collections::HashMap;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::flow::Flow;
use crate::{Error, Id, Instruction, Module};

/// The name of vulkan-shader-profiler's instruction set, before its revision.
pub const VKSP_SET_PREFIX: &str = "NonSemantic.VkspReflection.";
pub const START_COUNTER: u32 = 2;
pub const STOP_COUNTER: u32 = 3;
pub(crate) const OWN_SET: &str = "NonSemantic.ShaderProf.1";
const BEGIN: u32 = 1;
const END: u32 = 2;
/// The headers put this before a variable that only carries a zone's name.
const VARIABLE_PREFIX: &str = "sp_zone_";
const MAX_ZONES: usize = 1024;
const MAX_MARKERS: usize = 8192;

/// The markers of one zone, by position in the module's code.
#[derive(Clone, Debug, Default)]
pub(super) struct ZoneMarkers {
    pub name: String,
    pub begins: Vec<usize>,
    pub ends: Vec<usize>,
    /// Whether the zone is one of vulkan-shader-profiler's counters.
    pub is_counter: bool,
}

/// What ties a zone's markers together.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Name(String),
    /// A variable that has lost its name.
    Variable(Id),
    /// The result of a `StartCounter`.
    Counter(Id),
}

struct Marker {
    position: usize,
    begins: bool,
    key: Key,
    counter_name: Option<String>,
}

/// Whether a function of this name begins or ends a zone, and the zone's name.
pub(crate) fn marker_function(name: &str) -> Option<(bool, &str)> {
    let bare = name.split('(').next()?.rsplit(['.', ':']).next()?;
    let (begins, zone) = match bare.strip_prefix("sp_begin_") {
        Some(zone) => (true, zone),
        None => (false, bare.strip_prefix("sp_end_")?),
    };
    // naga puts an underscore after a name that ends in a digit.
    Some((
        begins,
        zone.strip_suffix('_').filter(|rest| rest.ends_with(|last: char| last.is_ascii_digit())).unwrap_or(zone),
    ))
}

struct MarkerFinder<'a> {
    names: &'a FxHashMap<Id, String>,
    strings: HashMap<Id, String>,
    constants: FxHashMap<Id, u32>,
    /// For each pointer to a member of a local variable, the variable's type.
    structures: FxHashMap<Id, Id>,
    own_sets: Vec<Id>,
    vksp_sets: Vec<Id>,
}

impl MarkerFinder<'_> {
    fn marker(&self, position: usize, instruction: &Instruction) -> Option<Marker> {
        let word = |index| instruction.word(index);
        let mut counter_name = None;
        let (begins, key) = match (instruction.op()?, word(3)) {
            (Op::FunctionCall, _) => {
                let (begins, name) = marker_function(self.names.get(&word(2))?)?;
                (begins, Key::Name(name.into()))
            }
            (Op::ExtInst, BEGIN | END) if self.own_sets.contains(&word(2)) => {
                (word(3) == BEGIN, self.key(word(4), word(5)))
            }
            (Op::ExtInst, START_COUNTER) if self.vksp_sets.contains(&word(2)) => {
                counter_name = self.strings.get(&word(4)).cloned();
                (true, Key::Counter(word(1)))
            }
            (Op::ExtInst, STOP_COUNTER) if self.vksp_sets.contains(&word(2)) => (false, Key::Counter(word(4))),
            _ => return None,
        };
        Some(Marker { position, begins, key, counter_name })
    }

    /// Finds what identifies a marker's zone. The GLSL header also passes a member of a structure whose type has the
    /// name, which survives inlining.
    fn key(&self, operand: Id, member: Id) -> Key {
        let number = self.constants.get(&operand).map(|number| format!("zone {number}"));
        let named_type =
            || self.names.get(&self.structures.get(&member).copied()?).filter(|name| name.starts_with(VARIABLE_PREFIX));
        let variable = self
            .names
            .get(&operand)
            .or_else(named_type)
            .map(|name| name.strip_prefix(VARIABLE_PREFIX).unwrap_or(name).into());
        self.strings.get(&operand).cloned().or(number).or(variable).map_or(Key::Variable(operand), Key::Name)
    }
}

/// The zones in the order of their first markers. Each has a beginning and an end.
pub(super) fn find(module: &Module, flow: &Flow, names: &FxHashMap<Id, String>) -> Result<Vec<ZoneMarkers>, Error> {
    let sets = |prefix| module.imports().filter(|(_, name)| name.starts_with(prefix)).map(|(id, _)| id).collect();
    if !module.has_markers() {
        return Ok(Vec::new());
    }
    let finder = MarkerFinder {
        names,
        strings: module.strings(),
        constants: module.globals_of(Op::Constant).map(|constant| (constant.word(1), constant.word(2))).collect(),
        structures: structures(module),
        own_sets: sets(OWN_SET),
        vksp_sets: sets(VKSP_SET_PREFIX),
    };
    let positions = flow.blocks.iter().flat_map(|block| block.code.clone());
    let mut markers: Vec<Marker> = positions.filter_map(|at| finder.marker(at, &module.code[at])).collect();
    if markers.len() > MAX_MARKERS {
        return Err(Error::Limit { what: "markers", limit: MAX_MARKERS });
    }
    pair_nameless(&mut markers);

    let (mut zones, mut by_key) = (Vec::<ZoneMarkers>::new(), FxHashMap::default());
    for Marker { position, begins, key, counter_name } in markers {
        let index = *by_key.entry(key.clone()).or_insert_with(|| {
            let name = if let Key::Name(name) = &key { name.clone() } else { format!("zone {}", zones.len()) };
            zones.push(ZoneMarkers { name, is_counter: matches!(key, Key::Counter(_)), ..ZoneMarkers::default() });
            zones.len() - 1
        });
        let zone = &mut zones[index];
        if let Some(name) = counter_name {
            zone.name = name;
        }
        if begins { &mut zone.begins } else { &mut zone.ends }.push(position);
    }
    if zones.len() > MAX_ZONES {
        return Err(Error::Limit { what: "zones", limit: MAX_ZONES });
    }
    match zones.iter().find(|zone| zone.begins.is_empty() || zone.ends.is_empty()) {
        Some(zone) => Err(zone.unmatched(zone.ends.is_empty())),
        None => Ok(zones),
    }
}

fn structures(module: &Module) -> FxHashMap<Id, Id> {
    let (types, of) = (module.types(), |op| module.code.iter().filter(move |instruction| instruction.is(op)));
    let variables: FxHashMap<Id, Id> = of(Op::Variable).map(|variable| (variable.word(1), variable.word(0))).collect();
    of(Op::AccessChain)
        .filter_map(|chain| Some((chain.word(1), types.pointee(*variables.get(&chain.word(2))?)?)))
        .collect()
}

/// Without names, a variable that only ends a zone belongs to the nearest one that only begins one.
fn pair_nameless(markers: &mut [Marker]) {
    let uses = |begins: bool| -> FxHashSet<Key> {
        markers.iter().filter(|marker| marker.begins == begins).map(|marker| marker.key.clone()).collect()
    };
    let (beginning, ending) = (uses(true), uses(false));
    let (mut open, mut last_closed) = (Vec::new(), None);
    for marker in markers.iter_mut().filter(|marker| matches!(marker.key, Key::Variable(_))) {
        if marker.begins && !ending.contains(&marker.key) {
            open.push(marker.key.clone());
        } else if !marker.begins && !beginning.contains(&marker.key) {
            last_closed = open.pop().or(last_closed);
            if let Some(key) = &last_closed {
                marker.key = key.clone();
            }
        }
    }
}

impl ZoneMarkers {
    pub fn unmatched(&self, lacks_end: bool) -> Error {
        let name = &self.name;
        Error::Marker(match (self.is_counter, lacks_end) {
            (true, true) => format!("the counter {name:?} has no StopCounter; add one after it"),
            (true, false) => format!("a StopCounter of {name:?} follows no StartCounter; give it the result of one"),
            (false, true) => format!("the zone {name:?} begins and does not end; add an end marker with that name"),
            (false, false) => format!("the zone {name:?} ends and has not begun; add a begin marker with that name"),
        })
    }
}
