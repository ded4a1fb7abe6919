//! Merges what probes measured in the running program, for each shader over all processes and devices.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use shaderprof_analysis::{Measurement, Turns};
use shaderprof_base::{Nanoseconds, Stage, Ticks};
use shaderprof_capture::Shader;
use shaderprof_spirv::{Module, Structure};
use shaderprof_trace::{self as trace, Map, Probed, Process, ShaderInfo};

use crate::heatmap::levels::Levels;
use crate::heatmap::{Cell, Heatmap, HeatmapSummary};
use crate::isa::Target;
use crate::page::Analysis;
use crate::{Inside, ReplayReport};

/// Only this many of the costliest shaders get a listing, because making one may run an external program.
const MAX_LISTED: usize = 16;

const UNSPLIT_BLOCKS: &str = "An earlier shaderprof made this trace. A line that follows a call that may not return \
                              is counted as if the call always did; record again for its true count.";
const UNKNOWN_SHORTEST: &str = "An earlier shaderprof made this heatmap. Its times may be too short for the clock, \
                                which would make its figures noise; record again to find out.";
/// A heatmap from an older trace does not say what its clock can measure. A span that was too short has one tick, and a
/// cell has at most this many subgroups, so a median up to this may be nothing but such spans.
const MOST_CLAMPED_TICKS: f64 = 256.0;

/// A shader that `--zones` or `--heatmap` chose.
#[derive(Clone, Debug)]
pub struct ProbedShader {
    pub shader: ShaderInfo,
    /// See [`crate::account::Titles::of`].
    pub title: String,
    /// How many commands ran with its probes in. If none did, `refusals` says why.
    pub executions: u64,
    /// The mean time of those that were timed inside, without first uses.
    pub call_ns: Option<Nanoseconds>,
    /// Its zones, or its regions with their lines. This is `None` if it has only a heatmap.
    pub inside: Option<Inside>,
    /// Its heatmap. A trace holds those of only the costliest shaders.
    pub heatmap: Option<Heatmap>,
    /// Why the shader has no probes, or lacks some.
    pub refusals: Vec<String>,
    /// Sentences that say what limits these figures.
    pub notes: Vec<String>,
}

/// The fields that a shader's row gains in the JSON of `report`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct ProbeFields {
    /// Whether the shader's times were taken with probes in.
    pub probed: bool,
    #[serde(flatten)]
    pub inside: Option<Inside>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heatmap: Option<HeatmapSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_probed: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probe_notes: Vec<String>,
    /// Only the JSON of `profile` has these fields.
    #[serde(flatten)]
    pub analysis: Option<AnalysisFields>,
}

/// The fields that a shader's row gains in the JSON of `profile`.
#[derive(Debug, Serialize)]
pub(crate) struct AnalysisFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<ReplayReport>,
    /// Why nothing was measured inside the shader.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_analysed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capture: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heatmap_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe_slowdown: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    targets: Vec<Target>,
    analysis_notes: Vec<String>,
}

impl ProbeFields {
    pub fn add_analysis(&mut self, analysis: &Analysis) {
        let is_replayed = analysis.replay.is_some();
        let is_probed_in_place = !is_replayed && analysis.inside.invocations.is_some();
        if is_probed_in_place {
            self.inside = Some(analysis.inside.clone());
            self.heatmap = analysis.heatmap.as_ref().map(Heatmap::summary);
        }
        self.analysis = Some(AnalysisFields {
            replay: analysis.replay.clone(),
            not_analysed: (!is_replayed && !is_probed_in_place).then(|| analysis.notes.join(" ")),
            capture: analysis.capture.clone(),
            heatmap_file: analysis.heatmap_file.clone(),
            probe_slowdown: analysis.probe_slowdown,
            targets: analysis.targets.clone(),
            analysis_notes: analysis.notes.clone(),
        });
    }
}

impl From<ProbedShader> for Analysis {
    fn from(probed: ProbedShader) -> Self {
        let ProbeFields { not_probed, probe_notes, .. } = probed.fields();
        Self {
            hash: probed.shader.hash,
            name: probed.title,
            stage: probed.shader.stage,
            probed_executions: probed.executions,
            probed_call_ns: probed.call_ns,
            inside: probed.inside.unwrap_or_default(),
            heatmap: probed.heatmap,
            notes: not_probed
                .map(|reason| format!("It was not probed: {reason}."))
                .into_iter()
                .chain(probe_notes)
                .collect(),
            ..Self::default()
        }
    }
}

impl ProbedShader {
    /// Whether the largest of its calls, or a part of a pass, went to counting and so is in no heatmap.
    pub fn has_partial_map(&self) -> bool {
        self.notes.iter().any(|note| note == Turns::PARTIAL_MAP)
    }

    /// Whether the time of its timed calls can be compared with that of all its calls in another run.
    pub(crate) fn has_typical_timed_calls(&self) -> bool {
        let mut notes = self.inside.iter().flat_map(|inside| &inside.notes);
        !self.has_partial_map() && notes.all(|note| note != Inside::CALLS_DIFFER)
    }

    /// Whether the table of shaders lists it, even if no timed command ran it.
    pub(crate) fn has_row(&self) -> bool {
        self.executions > 0 || self.shader.stage.is_called_by_rays()
    }

    pub(crate) fn fields(&self) -> ProbeFields {
        let probed = self.executions > 0;
        let partly =
            self.refusals.iter().filter(|_| probed).map(|reason| format!("Some probes are missing: {reason}."));
        ProbeFields {
            probed,
            inside: self.inside.clone(),
            heatmap: self.heatmap.as_ref().map(Heatmap::summary),
            not_probed: (!probed).then(|| self.refusals.join("; ")),
            probe_notes: partly.chain(self.notes.iter().cloned()).collect(),
            analysis: None,
        }
    }
}

/// One shader's results, summed over the processes and devices that ran it.
struct Merged {
    shader: ShaderInfo,
    record: trace::StageRecord,
    /// Its specialization, as far as the trace has it.
    settings: Shader,
    executions: u64,
    measurement: Option<Measurement>,
    /// The shader's heatmaps, one for each size.
    maps: Vec<Map>,
    refusals: BTreeSet<String>,
    notes: BTreeSet<String>,
}

impl Merged {
    fn add(&mut self, probed: Probed) -> Result<(), trace::Error> {
        self.executions = self.executions.saturating_add(probed.executions);
        self.refusals.extend(probed.refusal);
        self.notes.extend(probed.notes);
        if let Some(json) = probed.measurement {
            let measurement =
                serde_json::from_slice(&json).map_err(|error| trace::Error::Damaged(error.to_string()))?;
            match &mut self.measurement {
                Some(sum) => sum.add(&measurement),
                none => *none = Some(measurement),
            }
        }
        let Some(map) = probed.map else { return Ok(()) };
        match self.maps.iter_mut().find(|known| (known.width, known.height) == (map.width, map.height)) {
            Some(known) => {
                known.executions = known.executions.saturating_add(map.executions);
                known.cost += map.cost;
                known.shortest_ticks = known.shortest_ticks.max(map.shortest_ticks);
                let weight = map.executions as f32 / known.executions.max(1) as f32;
                for (mean, ticks) in known.ticks.iter_mut().zip(map.ticks) {
                    *mean += (ticks - *mean) * weight;
                }
            }
            None => self.maps.push(map),
        }
        Ok(())
    }

    /// The cost by which shaders are ordered: first that of the costliest map, and then the measured ticks.
    fn cost(&self) -> [f64; 2] {
        let of_maps = self.maps.iter().map(|map| map.cost).fold(0.0, f64::max);
        [of_maps, self.measurement.as_ref().map_or(0.0, |measurement| measurement.ticks.0)]
    }

    fn has_regions(&self) -> bool {
        self.measurement.as_ref().is_some_and(|measurement| !measurement.regions.is_empty())
    }

    /// Adds the lines and the listings, from the structure that `measurement` was made of.
    fn annotate(&self, inside: &mut Inside, measurement: &Measurement, module: &[u8], folders: &[PathBuf]) {
        let Ok(mut module) = Module::parse(module) else { return };
        module.set_defaults(|id| self.settings.constant(id));
        let Some((stage, _)) = module.entry_points().find(|(stage, _)| *stage == self.shader.stage) else {
            return;
        };
        let (entry_point, fits) = (&self.record.entry_point, |structure: &Structure| measurement.is_of(structure));
        if let Some(structure) = Structure::new(module.clone(), stage, entry_point).ok().filter(fits) {
            inside.annotate(measurement, &structure, folders);
        } else if let Some(structure) = Structure::with_unsplit_blocks(module, stage, entry_point).ok().filter(fits) {
            inside.annotate(measurement, &structure, folders);
            inside.notes.push(UNSPLIT_BLOCKS.into());
        }
    }

    fn finish(self, module: Option<&[u8]>, source_folders: &[PathBuf]) -> ProbedShader {
        let mut inside = self.measurement.as_ref().map(|measurement| {
            let mut inside = Inside::new(measurement);
            if let Some(module) = module {
                self.annotate(&mut inside, measurement, module, source_folders);
            }
            inside
        });
        let shader = self.shader;
        let heatmap = self.maps.into_iter().max_by(|left, right| left.cost.total_cmp(&right.cost)).map(|map| Heatmap {
            shader: shader.name.clone(),
            hash: shader.hash,
            cell: match shader.stage {
                Stage::Fragment => Cell::Pixel,
                Stage::RayGeneration => Cell::Ray,
                _ => Cell::Workgroup,
            },
            width: map.width,
            height: map.height,
            ticks: map.ticks,
            shortest_ticks: map.shortest_ticks,
            ns_per_tick: map.ns_per_tick,
            executions: map.executions,
        });
        let old_map = heatmap.as_ref().filter(|map| map.shortest_ticks == Ticks(0.0));
        let old_median = old_map.and_then(Levels::of).map(|levels| levels.median);
        let of_old_map = old_median.filter(|&ticks| ticks <= MOST_CLAMPED_TICKS).map(|_| UNKNOWN_SHORTEST.into());
        let of_inside = inside.iter_mut().flat_map(|inside| std::mem::take(&mut inside.notes));
        let notes = of_inside.chain(self.notes).chain(of_old_map).collect();
        let refusals = self.refusals.into_iter().collect();
        let (title, executions) = (shader.name.clone(), self.executions);
        ProbedShader { shader, title, executions, call_ns: None, inside, heatmap, refusals, notes }
    }
}

/// Reads the probed shaders of a trace. The one with the costliest heatmap comes first.
pub(crate) fn read(
    path: &Path,
    processes: &[Process],
    source_folders: &[PathBuf],
) -> Result<Vec<ProbedShader>, trace::Error> {
    let mut shaders = BTreeMap::new();
    for (process, probed) in trace::read_probed(path, processes)? {
        let new = || Merged {
            shader: probed.shader.info(|id| processes[process].catalog.name(id)),
            record: probed.shader.clone(),
            settings: trace::shader_settings(&processes[process], &probed.shader).unwrap_or_default(),
            executions: 0,
            measurement: None,
            maps: Vec::new(),
            refusals: BTreeSet::new(),
            notes: BTreeSet::new(),
        };
        shaders.entry((probed.shader.hash, probed.shader.stage())).or_insert_with(new).add(probed)?;
    }
    let mut shaders: Vec<Merged> = shaders.into_values().collect();
    shaders.sort_by(|left, right| {
        let ([left_map, left], [right_map, right]) = (left.cost(), right.cost());
        right_map.total_cmp(&left_map).then(right.total_cmp(&left))
    });
    let listed = shaders.iter().filter(|shader| shader.has_regions()).take(MAX_LISTED);
    let hashes: Vec<&[u8]> = listed.map(|shader| &shader.record.module_hash[..]).collect();
    let modules = if hashes.is_empty() { Default::default() } else { trace::read_modules(path, &hashes)? };
    let mut listings = 0..MAX_LISTED;
    let finish = |shader: Merged| {
        let module =
            modules.get(&shader.record.module_hash).filter(|_| shader.has_regions() && listings.next().is_some());
        shader.finish(module.map(Vec::as_slice), source_folders)
    };
    Ok(shaders.into_iter().map(finish).collect())
}
