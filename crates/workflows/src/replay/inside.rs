//! Looks inside the replayed shader: zones, lines, the heatmap, and why it takes its time.

use std::path::PathBuf;

use anyhow::{Result, bail};
use shaderprof_analysis::Measurement;
use shaderprof_base::{Nanoseconds, Stage};
use shaderprof_capture::{Contents, Dispatch};
use shaderprof_replay::{Adapter, MAX_MAP_CELLS, Questions, Replayer};
use shaderprof_report::heatmap::{Cell, Heatmap};
use shaderprof_report::{Inside, ListingKind, ReplayReport};
use shaderprof_spirv::{Error, Module, Structure};

use super::why::{self, Logged};
use crate::progress::{BarGuard, Progress};

/// Shares are suspect if probes slow the shader down by more than this factor.
const HEAVY_PROBES: f64 = 1.5;

const NO_LISTING: &str =
    "The places are in a decompiled listing, which --lines shows. `--with SOURCE` gives your own lines.";

/// What to measure inside the shader.
#[derive(Clone, Default)]
pub struct Inspection {
    pub zones: bool,
    pub lines: bool,
    /// The lanes of a request, if `--why` is asked.
    pub why: Option<u32>,
    pub heatmap: bool,
    /// Where to look for source that the module does not embed.
    pub source_folders: Vec<PathBuf>,
}

impl Inspection {
    /// Gives the shader's structure if there is anything to measure. What cannot be measured is an error, before any run.
    pub fn prepare(&self, dispatch: &Dispatch, adapter: &Adapter) -> Result<Option<Structure>> {
        let device = &adapter.name;
        let other_device = "choose another device with --device (`shaderprof doctor` lists them)";
        let [width, height, _] = dispatch.grid.groups;
        match adapter.missing_for_probes() {
            Some(missing) if self.heatmap => {
                bail!("a heatmap needs a shader clock, and {device} lacks {missing}; {other_device}")
            }
            Some(missing) if (self.lines || self.why.is_some()) && !adapter.can_count() => {
                bail!("--lines and --why need {missing}, which {device} lacks; {other_device}")
            }
            _ if self.heatmap && u64::from(width) * u64::from(height) > MAX_MAP_CELLS => {
                bail!(
                    "it has {width}x{height} workgroups, and the limit for a heatmap is {MAX_MAP_CELLS}; \
                     capture a smaller dispatch"
                )
            }
            _ => {}
        }
        let mut module = Module::parse(&dispatch.shader.module)?;
        module.set_defaults(|id| dispatch.shader.constant(id));
        if !self.zones {
            module.strip_markers();
        }
        let is_asked = self.lines || self.heatmap || self.why.is_some();
        if !is_asked && !module.has_markers() {
            return Ok(None);
        }
        match Structure::new(module, Stage::Compute, &dispatch.shader.entry_point) {
            Ok(structure) => Ok((is_asked || !structure.zones.is_empty()).then_some(structure)),
            Err(error @ Error::Marker(_)) => bail!("{error}. With -c the markers are left out"),
            Err(error) => bail!("its shader cannot be probed: {error}; it can still be timed, with -c alone"),
        }
    }

    /// Asks for less and less until something can be measured. If that is not everything, it also gives a note that says why.
    pub fn prepare_as_much_as_possible(
        &mut self,
        dispatch: &Dispatch,
        adapter: &Adapter,
    ) -> (Option<Structure>, Option<String>) {
        let mut first_refusal = None;
        for (zones, heatmap) in [(true, true), (true, false), (false, true), (false, false)] {
            (self.zones, self.lines, self.heatmap) = (zones, true, heatmap);
            match self.prepare(dispatch, adapter) {
                Ok(structure) => return (structure, first_refusal),
                Err(error) => first_refusal = first_refusal.or(Some(format!("Not everything was measured: {error}."))),
            }
        }
        (None, first_refusal)
    }

    /// Runs the shader with probes, once `report` has its time.
    pub fn measure(
        &self,
        replayer: &Replayer,
        structure: &Structure,
        contents: &dyn Contents,
        report: &mut ReplayReport,
        progress: &dyn Progress,
    ) -> Result<Option<Heatmap>> {
        if !replayer.adapter().can_count() {
            report.inside = Inside::unmeasured(structure.zones.iter().map(|zone| zone.name.clone()));
            report.notes.push("The zones cannot be measured: this device lacks bufferDeviceAddress.".into());
            return Ok(None);
        }
        let work = self.why.map(|_| structure.work());
        let (traffic, contents) = (work.as_ref().zip(self.why), Some(contents));
        let questions = Questions { regions: self.lines, map: self.heatmap, repeats: 0, traffic, contents };
        let bar = BarGuard::new(progress);
        let show_runs = |runs| bar.show_status(format!("probing: run {runs}"));
        let gpu_ns = report.gpu_ns.map_or(Nanoseconds(0), |spread| spread.median);
        let answers = replayer.look_inside(structure, questions, gpu_ns, &show_runs)?;
        drop(bar);

        let mut measurement = answers.measurement;
        if answers.outlasts_clock {
            let note = "The dispatch takes longer than probes can count, 2^31 ticks. A subgroup that does too reads \
                        low; capture a shorter one.";
            report.notes.push(note.into());
        }
        report.notes.extend(answers.harm);
        measurement.zones.retain(|_| self.zones);
        let mut inside = Inside::new(&measurement);
        let notes_on_shares = inside.notes.len();
        if self.lines || self.why.is_some() {
            inside.annotate(&measurement, structure, &self.source_folders);
        }
        if let Some((work, traffic)) = work.as_ref().zip(answers.traffic.as_ref()) {
            let (measurement, same_outputs) = (&measurement, answers.logged_same_outputs);
            why::add(
                report,
                replayer,
                Logged { structure, work, measurement, traffic, same_outputs, inside: &inside },
                progress,
            )?;
        }
        if !self.lines {
            // The regions were only counted, so their shares would be wrong.
            let is_decompiled = inside.listings.iter().any(|listing| listing.kind != ListingKind::Source);
            let of_listings = inside.notes.split_off(notes_on_shares).into_iter();
            inside = Inside::new(&Measurement { regions: Vec::new(), ..measurement.clone() });
            inside.notes.extend(of_listings.chain(is_decompiled.then(|| NO_LISTING.into())));
        }
        report.inside = inside;
        report.notes.append(&mut report.inside.notes);
        let worst = answers.slowdowns.iter().copied().max_by(f64::total_cmp);
        report.probe_slowdown = if self.lines { worst } else { answers.slowdowns.first().copied() };
        (report.share_spread, report.probe_runs) = (answers.spread, answers.runs);
        if let Some(slowdown) = report.probe_slowdown.filter(|&slowdown| slowdown > HEAVY_PROBES) {
            report.notes.push(format!(
                "Probes made the shader take {slowdown:.1} times as long. Their cost is subtracted, but shares are rougher."
            ));
        }

        let heatmap = answers.map.map(|map| Heatmap {
            shader: report.shader.name.clone(),
            hash: report.shader.hash,
            cell: Cell::Workgroup,
            width: report.groups[0],
            height: report.groups[1],
            ticks: map.ticks,
            shortest_ticks: map.shortest_ticks,
            ns_per_tick: measurement.clock.and_then(|clock| clock.ns_per_tick),
            executions: 1,
        });
        report.heatmap = heatmap.as_ref().map(Heatmap::summary);
        Ok(heatmap)
    }
}
