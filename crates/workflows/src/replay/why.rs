//! Finds out why the replayed shader takes its time, once its addresses have been logged.

use anyhow::Result;
use shaderprof_analysis::{Compiled, Measurement, Traffic};
use shaderprof_base::Stage;
use shaderprof_replay::Replayer;
use shaderprof_report::why::{Observed, Why};
use shaderprof_report::{Inside, ReplayReport};
use shaderprof_spirv::{Structure, Work};

use super::peaks;
use crate::progress::Progress;

const CHANGED_OUTPUTS: &str = "With the probes of --why in, the outputs were NOT the program's, so its figures may \
    be of other work. The shader may have a race, or the compiler may have rounded otherwise.";

/// What the probed runs of a shader have shown.
pub struct Logged<'a> {
    pub structure: &'a Structure,
    pub work: &'a Work,
    pub measurement: &'a Measurement,
    pub traffic: &'a Traffic,
    /// Whether the run that logged it gave the stored outputs, if there are any.
    pub same_outputs: Option<bool>,
    /// It has the listings.
    pub inside: &'a Inside,
}

/// Adds the answer to a `report` that has the times.
pub fn add(report: &mut ReplayReport, replayer: &Replayer, logged: Logged, progress: &dyn Progress) -> Result<()> {
    let Logged { structure, work, measurement, traffic, same_outputs, inside } = logged;
    let (adapter, gpu_ns) = (replayer.adapter(), report.gpu_ns.map(|spread| spread.median).unwrap_or_default());
    let verified = same_outputs.filter(|_| report.verified == Some(true));
    report.notes.extend((verified == Some(false)).then(|| CHANGED_OUTPUTS.into()));
    let peak = peaks::of_device(adapter, progress).map_err(|error| {
        report
            .notes
            .push(format!("What bounds it is not known, because the device's peaks could not be measured: {error:#}."));
    });
    let mut why = Why::new(&Observed {
        dispatch: replayer.dispatch(),
        structure,
        work,
        counted: measurement,
        traffic,
        inside,
        peak: peak.ok(),
        driver: adapter.driver_traits(),
        gpu_ns,
        launch_ns: report.launch_ns,
        is_cold: report.cold,
    });
    why.add_spills(&adapter.name, &Compiled::new(Stage::Compute, String::new(), 0, replayer.statistics()?));
    report.why = Some(Why { verified, ..why });
    Ok(())
}
