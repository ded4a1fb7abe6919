//! Where a command buffer runs probes, and what must be ready before it does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{ObjectId, Stage};
use shaderprof_gpu::{Access, Commands};
use vulkanalia::vk;

use super::{Prober, Subject, probed_shaders};
use crate::recording::Encoder;
use crate::tracking::Program;

const FROM_BASE: &str =
    "Its map counts from each dispatch's base workgroup, so dispatches with different bases overlap.";
const MIXED_BASES: &str = "Its dispatches' bases are not a whole dispatch apart, so some are shifted in its map.";

/// The workgroups or rays of a command. A draw and an indirect command have no size.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Reach {
    pub size: Option<[u32; 3]>,
    pub base: [u32; 2],
}

#[derive(Clone)]
enum Use {
    /// If `is_told`, the command buffer itself tells fragment shaders the extent.
    Pass {
        extent: [u32; 2],
        is_told: bool,
    },
    Run {
        program: Arc<Program>,
        reach: Reach,
        count: u32,
    },
}

/// In the order of execution, with those of secondary buffers.
#[derive(Default)]
pub struct Uses {
    list: Vec<Use>,
    /// The extent that it has last told fragment shaders.
    told: Option<[u32; 2]>,
    /// Its last pass began before any fragment shader was mapped.
    in_untold_pass: bool,
    lacks_extent: bool,
}

/// Writes words that shaders read, after all earlier work and before all later.
fn tell(commands: Commands, place: (vk::Buffer, u64), words: &[u32]) {
    commands.barrier(Access::ALL, Access::ALL);
    commands.update(place, words);
    commands.barrier(Access::COPY_WRITE, Access::ALL);
}

impl Uses {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Comes before a pass begins.
    pub fn begin_pass(&mut self, prober: &Prober, encoder: &mut Encoder, extent: [u32; 2]) {
        let equipment = prober.equipment.as_ref().ok().filter(|_| prober.maps_fragments.load(Relaxed));
        self.in_untold_pass = equipment.is_none();
        self.list.push(Use::Pass { extent, is_told: equipment.is_some() });
        if let Some(equipment) = equipment.filter(|_| self.told.replace(extent) != Some(extent)) {
            tell(encoder.commands(), equipment.pass_extent.place(0), &extent);
        }
    }

    pub fn run(&mut self, program: &Arc<Program>, reach: Reach) {
        match self.list.last_mut() {
            Some(Use::Run { program: last, reach: same, count }) if last.id == program.id && *same == reach => {
                *count += 1
            }
            _ => self.push(Use::Run { program: program.clone(), reach, count: 1 }),
        }
    }

    /// After a secondary buffer was executed.
    pub fn execute(&mut self, secondary: &Self) {
        secondary.list.iter().cloned().for_each(|used| self.push(used));
        self.told = secondary.told.or(self.told);
    }

    fn push(&mut self, used: Use) {
        match &used {
            Use::Pass { is_told, .. } => self.in_untold_pass = !is_told,
            Use::Run { program, .. } => {
                self.lacks_extent |= self.in_untold_pass && probed_shaders(program).any(|subject| maps_pixels(subject));
            }
        }
        self.list.push(used);
    }

    /// A mapped fragment shader was made in the middle of one of its passes, so its submit must tell the extent.
    pub fn lacks_extent(&self) -> bool {
        self.lacks_extent
    }
}

fn maps_pixels(subject: &Subject) -> bool {
    subject.stage == Stage::Fragment && subject.directory().is_some()
}

pub(super) struct Ran {
    pub subject: Arc<Subject>,
    pub commands: u64,
    pub passes: u64,
}

/// What one submission of the chosen frames runs with probes in.
#[derive(Default)]
pub struct Runs {
    /// By shader and extent.
    pub(super) shaders: FxHashMap<(ObjectId, Option<[u32; 3]>), Ran>,
}

/// Words to write before a group of command buffers that has probes.
#[derive(Default)]
pub struct Prologue(Vec<((vk::Buffer, u64), Vec<u32>)>);

impl Prologue {
    pub fn has_commands(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn record(&self, commands: Commands) {
        self.0.iter().for_each(|(place, words)| tell(commands, *place, words));
    }
}

impl Prober {
    /// Gives maps to a group of command buffers that is being submitted. `None` if it runs no probes.
    pub fn prepare<'a>(
        &self,
        group: impl Iterator<Item = &'a Uses>,
        in_window: bool,
        runs: &mut Runs,
    ) -> Option<Prologue> {
        let equipment = self.equipment.as_ref().ok()?;
        let (mut has_probes, mut pass, mut untold, mut drawn) = (false, None, None, FxHashSet::default());
        for used in group.flat_map(|uses| &uses.list) {
            let (program, reach, count) = match *used {
                Use::Run { ref program, reach, count } => (program, reach, count),
                Use::Pass { extent, is_told } => {
                    pass = Some((extent, is_told));
                    drawn.clear();
                    continue;
                }
            };
            has_probes = true;
            for subject in probed_shaders(program).filter(|_| in_window) {
                let is_drawn = subject.stage != Stage::Compute && !subject.stage.is_ray_tracing();
                let mut extent = reach.size;
                if let Some((sides @ [width, height], is_told)) = pass.filter(|_| maps_pixels(subject)) {
                    extent = Some([width, height, 1]);
                    untold = untold.or((!is_told).then_some(sides));
                }
                let ran = runs.shaders.entry((subject.id, extent)).or_insert_with(|| {
                    let directory = subject.directory().filter(|_| extent.is_some() || !is_drawn);
                    if let Some(Err(reason)) = directory.map(|directory| directory.provide(&equipment.arena, extent)) {
                        subject.note(format!(
                            "Some of its sizes have no map: {reason}. --shader, --skip and --frames leave more room."
                        ));
                    }
                    Ran { subject: subject.clone(), commands: 0, passes: 0 }
                });
                if let Some((directory, size)) = subject.directory().zip(reach.size) {
                    if !directory.start_at(size, reach.base) {
                        subject.note(MIXED_BASES);
                    } else if reach.base != [0; 2] {
                        subject.note(FROM_BASE);
                    }
                }
                ran.commands += u64::from(count);
                ran.passes += u64::from(is_drawn && drawn.insert(subject.id));
            }
        }
        let mut prologue = has_probes.then(Prologue::default)?;
        prologue.0.extend(untold.map(|extent| (equipment.pass_extent.place(0), extent.into())));
        // Earlier frames may still be running, so the gate moves on the device and not here.
        let step = if in_window { 1 } else { 2 * u32::from(!self.session.traces()) };
        let gate = equipment.gate.filter(|_| self.gate_steps.fetch_max(step, Relaxed) < step);
        prologue.0.extend(gate.map(|gate| (gate.place(step - 1), vec![1])));
        Some(prologue)
    }
}
