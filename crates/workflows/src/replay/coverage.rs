//! Counts which of a shader's loops and branches run on a capture's inputs.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shaderprof_base::ModuleHash;
use shaderprof_replay::{Replayer, Vulkan, activity};
use shaderprof_report::Inside;
use shaderprof_report::compare::{Coverage, Side};

use super::inside::Inspection;
use super::options::Options;
use super::substitute::substitute;
use crate::errors::InFile;
use crate::files::source_folders;
use crate::input::Input;
use crate::progress::Progress;
use crate::worker::{self, Job};

/// Gives the hash of the module too, since only the coverage of one module can be merged.
pub fn coverage(options: &Options, side: Side, progress: &dyn Progress) -> Result<([u8; 16], Coverage)> {
    worker::run(&CoverageJob { options: options.clone(), side }, &options.file, options.timeout, progress)
}

#[derive(Serialize, Deserialize)]
pub struct CoverageJob {
    options: Options,
    side: Side,
}

impl Job for CoverageJob {
    const NAME: &str = "coverage";
    type Output = ([u8; 16], Coverage);

    fn run(self, progress: &dyn Progress) -> Result<Self::Output> {
        let (options, path) = (&self.options, &self.options.file);
        let mut input = Input::open_alone(path, progress)?;
        let _shader = worker::announce_dispatch(input.dispatch());
        let adapter = Vulkan::load()?.choose(options.device.as_deref(), &input.dispatch().origin.device)?;
        substitute(&mut input, options, &adapter, false, progress)?;
        let (dispatch, inspection) = (input.dispatch(), Inspection { lines: true, ..Inspection::default() });
        inspection.prepare(dispatch, &adapter).in_file(path)?;

        let setup = shaderprof_replay::Options { restore: true, probes: true, ..Default::default() };
        let mut replayer = Replayer::new(&adapter, dispatch, setup).in_file(path)?;
        replayer.fill(input.contents(), &|_| ()).in_file(path)?;
        // The first run may include compiling, and the time decides into how many submits the counting is cut.
        let gpu_ns = replayer.time(2).in_file(path)?.into_iter().min().unwrap_or_default();
        let _shader = activity::about(format!("{} with counters", dispatch.shader.name));
        let structure = inspection.prepare(replayer.relocated()?.as_ref().unwrap_or(dispatch), &adapter)?;
        let structure = structure.context("the shader has no code")?;
        let measurement = replayer.count_regions(&structure, gpu_ns).in_file(path)?;
        let mut inside = Inside::new(&measurement);
        inside.annotate(&measurement, &structure, &source_folders(&[], path));
        let coverage = inside.regions.map(|root| Coverage::of(&root, self.side)).unwrap_or_default();
        Ok((ModuleHash::of(&dispatch.shader.module).0, coverage))
    }
}
