//! Finds the zones that a shader's author marked.

use std::collections::HashMap;

use spirv::Op;

use crate::{EntryPoint, Error, Id, Module};

/// The name of vulkan-shader-profiler's instruction set, before its revision.
pub const VKSP_SET_PREFIX: &str = "NonSemantic.VkspReflection.";
pub const START_COUNTER: u32 = 2;
pub const STOP_COUNTER: u32 = 3;
const MAX_ZONES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Marker {
    Begin(usize),
    End(usize),
}

#[derive(Default)]
pub(crate) struct Markers {
    pub names: Vec<String>,
    /// By position in the module's code.
    pub sites: HashMap<usize, Marker>,
}

impl Module {
    pub(crate) fn markers(&self, entry: &EntryPoint) -> Result<Markers, Error> {
        let sets: HashMap<Id, String> = self.imports().filter(|(_, name)| name.starts_with(VKSP_SET_PREFIX)).collect();
        let strings = self.strings();
        let mut markers = Markers::default();
        let mut zone_of_start = HashMap::new();
        let mut stops = Vec::new();
        let mut reached = false;
        for (position, instruction) in self.code.iter().enumerate() {
            match instruction.op() {
                Some(Op::Function) => reached = entry.functions.contains(&instruction.word(1)),
                Some(Op::FunctionEnd) => reached = false,
                Some(Op::ExtInst) if reached && sets.contains_key(&instruction.word(2)) => match instruction.word(3) {
                    START_COUNTER => {
                        if markers.names.len() == MAX_ZONES {
                            return Err(Error::Marker(format!("it has more than the limit of {MAX_ZONES} counters")));
                        }
                        zone_of_start.insert(instruction.word(1), markers.names.len());
                        markers.sites.insert(position, Marker::Begin(markers.names.len()));
                        let name = strings.get(&instruction.word(4)).cloned();
                        markers.names.push(name.unwrap_or_else(|| format!("zone {}", markers.names.len())));
                    }
                    STOP_COUNTER => stops.push((position, instruction.word(4))),
                    _ => {}
                },
                _ => {}
            }
        }
        let mut stopped = vec![false; markers.names.len()];
        for (position, start) in stops {
            let &zone = zone_of_start.get(&start).ok_or_else(|| {
                Error::Marker(format!("a StopCounter names %{start}, which is not the result of a StartCounter"))
            })?;
            stopped[zone] = true;
            markers.sites.insert(position, Marker::End(zone));
        }
        match stopped.iter().position(|stopped| !stopped) {
            Some(zone) => Err(Error::Marker(format!("the counter {:?} has no StopCounter", markers.names[zone]))),
            None => Ok(markers),
        }
    }
}
