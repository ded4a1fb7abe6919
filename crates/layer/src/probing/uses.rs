//! Where a command buffer runs probes, and what must be ready before it does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{ObjectId, Stage};
use shaderprof_gpu::{Access, Commands};
use vulkanalia::vk::{self, Handle};

use super::maps::{MapCopy, NewMap};
use super::resources::ProbeResources;
use super::shader::ProbedShader;
use super::twins::probed_shaders;
use crate::recording::Encoder;
use crate::tracking::Program;

const FROM_BASE: &str =
    "Its map counts from each dispatch's base workgroup, so dispatches with different bases overlap.";
const MIXED_BASES: &str = "Its dispatches' bases are not a whole dispatch apart, so some are shifted in its map.";

/// The workgroups or rays of a command. A draw and an indirect command have no size.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RunSize {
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
        grid: RunSize,
        count: u32,
    },
}

/// A command buffer's passes and probed work in the order of execution, with those of its secondary buffers.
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

    /// Comes before the command that begins a render pass.
    pub fn begin_pass(&mut self, resources: &ProbeResources, encoder: &mut Encoder, extent: [u32; 2]) {
        let is_told = resources.maps_fragments.load(Relaxed);
        self.push(Use::Pass { extent, is_told });
        if is_told && self.told.replace(extent) != Some(extent) {
            tell(encoder.commands(), resources.pass_extent.place(0), &extent);
        }
    }

    pub fn run(&mut self, program: &Arc<Program>, grid: RunSize) {
        match self.list.last_mut() {
            Some(Use::Run { program: last, grid: same, count }) if last.id == program.id && *same == grid => {
                *count += 1
            }
            _ => self.push(Use::Run { program: program.clone(), grid, count: 1 }),
        }
    }

    /// Adds the uses of a secondary buffer that has been executed.
    pub fn execute(&mut self, secondary: &Self) {
        for used in &secondary.list {
            self.push(used.clone());
        }
        self.told = secondary.told.or(self.told);
    }

    fn push(&mut self, used: Use) {
        match &used {
            Use::Pass { is_told, .. } => self.in_untold_pass = !is_told,
            Use::Run { program, .. } => {
                self.lacks_extent |=
                    self.in_untold_pass && probed_shaders(program).any(|(shader, _)| shader.maps_pixels());
            }
        }
        self.list.push(used);
    }

    pub fn has_pass(&self) -> bool {
        self.list.iter().any(|used| matches!(used, Use::Pass { .. }))
    }

    /// What a secondary buffer draws inside a pass of its primary's.
    pub fn drawn_in_outer_pass(&self) -> impl Iterator<Item = &Program> {
        let programs = self.list.iter().map_while(|used| match used {
            Use::Run { program, .. } => Some(&**program),
            Use::Pass { .. } => None,
        });
        programs.filter(|program| program.compute.is_none())
    }

    /// Whether a mapped fragment shader was made in the middle of one of its passes, so its submit must tell the extent.
    pub fn lacks_extent(&self) -> bool {
        self.lacks_extent
    }
}

/// How often one submission runs one shader at one extent.
pub struct ShaderRuns {
    pub shader: Arc<ProbedShader>,
    pub commands: u64,
    /// How many of the commands had its first set of probes.
    pub first_turns: u64,
    /// The passes that drew in its map.
    pub passes: u64,
    /// What this submission copies of its maps. It is `None` until a command is seen to use them.
    pub copies: Option<Vec<MapCopy>>,
}

/// What one submission of the chosen frames runs with probes in, by the shader's id and the extent.
pub type SubmittedRuns = FxHashMap<(ObjectId, Option<[u32; 3]>), ShaderRuns>;

/// Our commands before and after a group of command buffers that has probes.
#[derive(Default)]
pub struct GroupCommands {
    new_maps: Vec<NewMap>,
    words: Vec<((vk::Buffer, u64), Vec<u32>)>,
    copies: Vec<MapCopy>,
}

impl GroupCommands {
    pub fn has_commands_before(&self) -> bool {
        !(self.new_maps.is_empty() && self.words.is_empty())
    }

    pub fn record_before(&self, commands: Commands) {
        for map in &self.new_maps {
            commands.fill(map.cells.place(0), map.bytes, 0);
            tell(commands, map.capacity_place, &[map.capacity]);
        }
        for (place, words) in &self.words {
            tell(commands, *place, words);
        }
    }

    pub fn record_after(&self, commands: Commands) {
        if !self.copies.is_empty() {
            commands.barrier(Access::ALL, Access::ALL);
            for MapCopy { from, to, bytes, .. } in &self.copies {
                commands.copy(*from, *to, *bytes);
            }
            commands.barrier(Access::ALL, Access::ALL);
        }
    }

    /// Gives maps to a group of command buffers that is being submitted, and adds what it runs to `runs`. Returns
    /// `None` if it runs no probes.
    pub fn for_group<'a>(
        resources: &ProbeResources,
        group: impl Iterator<Item = &'a Uses>,
        in_window: bool,
        runs: &mut SubmittedRuns,
    ) -> Option<Self> {
        let (mut has_probes, mut pass, mut untold, mut drawn) = (false, None, None, FxHashSet::default());
        // For each shader of the current pass, whether its first draw only counted.
        let mut counts_in_pass = FxHashMap::default();
        let (mut around, mut copied) = (Self::default(), FxHashSet::default());
        for used in group.flat_map(|uses| &uses.list) {
            let (program, grid, count) = match *used {
                Use::Run { ref program, grid, count } => (program, grid, count),
                Use::Pass { extent, is_told } => {
                    pass = Some((extent, is_told));
                    drawn.clear();
                    counts_in_pass.clear();
                    continue;
                }
            };
            has_probes = true;
            for (shader, turn) in probed_shaders(program).filter(|_| in_window) {
                let is_drawn = shader.stage != Stage::Compute && !shader.stage.is_ray_tracing();
                let mut extent = grid.size;
                if let Some((sides @ [width, height], is_told)) = pass.filter(|_| shader.maps_pixels()) {
                    extent = Some([width, height, 1]);
                    untold = untold.or((!is_told).then_some(sides));
                }
                let new =
                    || ShaderRuns { shader: shader.clone(), commands: 0, first_turns: 0, passes: 0, copies: None };
                let run = runs.entry((shader.id, extent)).or_insert_with(new);
                run.commands += u64::from(count);
                run.first_turns += if *turn == 0 { count.into() } else { 0 };
                if shader.maps_pixels() && *counts_in_pass.entry(shader.id).or_insert(*turn == 0) != (*turn == 0) {
                    shader.state.lock().mixes_turns = true;
                }
                let is_mapped = (*turn > 0 || shader.turns() == 1) && (extent.is_some() || !is_drawn);
                let Some(directory) = shader.directory().filter(|_| is_mapped) else { continue };
                let copies = run.copies.get_or_insert_with(|| {
                    if let Err(reason) = directory.provide(&resources.arena, extent, &mut around.new_maps) {
                        shader.note(format!(
                            "Some of its sizes have no map: {reason}. --shader, --skip and --frames leave more room."
                        ));
                    }
                    directory.copies_due(extent)
                });
                if copied.insert((shader.id, extent)) {
                    around.copies.extend_from_slice(copies);
                }
                if let Some(size) = grid.size {
                    if !directory.start_at(size, grid.base) {
                        shader.note(MIXED_BASES);
                    } else if grid.base != [0; 2] {
                        shader.note(FROM_BASE);
                    }
                }
                run.passes += u64::from(is_drawn && drawn.insert(shader.id));
            }
        }
        if !has_probes {
            return None;
        }
        // An indirect command copies every map of its shader, and a direct one may have asked for the same.
        around.copies.sort_by_key(|copy| (copy.to.0.as_raw(), copy.to.1));
        around.copies.dedup_by_key(|copy| copy.to);
        around.words.extend(untold.map(|extent| (resources.pass_extent.place(0), extent.into())));
        // Earlier frames may still be running, so the gate moves on the device and not here.
        let must_move = |steps: u32| (steps.is_multiple_of(2) == in_window).then_some(steps + 1);
        if let Some(gate) = resources.gate
            && let Ok(steps) = resources.gate_steps.fetch_update(Relaxed, Relaxed, must_move)
        {
            around.words.push((gate.place(steps % 2), vec![steps / 2 + 1]));
        }
        Some(around)
    }
}
