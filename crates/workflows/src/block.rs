//! Measures blocks of code in the process that starts shaderprof, which is how the Python module works.
//!
//! That process sets the variables of [`enable`] in itself. For each block it then starts a shaderprof that gives its
//! layer the orders, so nothing of ours runs between blocks. [`crate::profile::run_block`] also looks inside shaders.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use shaderprof_launch::{Run, Settings};
use shaderprof_os::signals::Interrupted;
use shaderprof_report::Summary;

use crate::errors::InFile;
use crate::layer::Layer;
use crate::outputs::Outputs;
use crate::program::live::{LiveRun, WindowPlan};
use crate::program::{BlockOwner, Finished};
use crate::progress::Progress;
use crate::recording::EarlierFile;
use crate::{files, obstacles};

/// Makes the status file, and gives each variable with its value, or with none if it must be unset.
pub fn enable(owner: &BlockOwner) -> Result<Vec<(&'static str, Option<OsString>)>> {
    if Settings::is_under_launcher() {
        bail!(
            "a shaderprof command is already measuring this whole process, so its blocks cannot be recorded; run it \
             without that command, or leave out shaderprof.enable() and shaderprof.recording()"
        );
    }
    if obstacles::has_started_vulkan(owner.pid) {
        bail!(
            "Vulkan has already started in this process, and a layer cannot be added later; call shaderprof.enable() \
             before the first adapter or device is requested, and in a notebook restart the kernel first"
        );
    }
    Run::create_lasting(&owner.status).in_file(&owner.status)?;
    let of_loader = Layer::cached()?.variables(true).into_iter().map(|(name, value)| (name, Some(value)));
    Ok(of_loader.chain(owner.settings().variables()).collect())
}

/// Times the work that is submitted in one block. A block without any gives an empty summary and no trace.
pub fn record(owner: &BlockOwner, output: &Path, progress: &dyn Progress) -> Result<Summary> {
    let mut run = LiveRun::of_block(owner, progress)?;
    let mut outputs = Outputs::new();
    let trace = outputs.claim(output)?;
    let earlier = EarlierFile::set_aside(&trace, progress)?;
    let mut measure = || {
        let window = run.open_window(WindowPlan { trace: trace.clone(), ..WindowPlan::default() })?;
        run.launch(|_| ())?;
        run.wait_for_end();
        run.close_window(window)?;
        expect_whole(&run.conclude())?;
        Summary::with_sources(&trace, &files::source_folders(&[], &trace)).in_file(output)
    };
    let summary: Result<Summary> = measure();
    if summary.as_ref().is_ok_and(Summary::has_work) {
        earlier.discard()
    } else {
        earlier.restore()
    }
    summary
}

/// Fails unless the block ran to its end, and the layer was there for all of it.
pub(crate) fn expect_whole(finished: &Finished) -> Result<()> {
    if finished.was_interrupted {
        bail!(Interrupted);
    }
    if finished.exit.recording_stopped {
        bail!("recording stopped during the block, and the process said why on its standard error; restart it");
    }
    finished.expect_layer()
}
