//! Tries a new capture, so that one which `replay` would refuse is not kept.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Result, bail};
use shaderprof_base::write_atomically;
use shaderprof_replay::{Options, Replayer, Vulkan};
use shaderprof_spirv::Module;

use super::input::Input;
use crate::files::InFile;
use crate::terminal::say;
use crate::worker::{self, DriverFault, Timeout};

pub(super) const TASK: &str = "trial";

const WILD_ADDRESS: &str = "its shader follows a device address that could not be relocated, and its replay crashed. \
                            An address must lie whole in a buffer or a constant, and not be computed";

pub enum Trial {
    Passed,
    /// With the reason, which does not name the file.
    Refused(String),
    /// The trial did not get to its end, through no fault of the capture that we can tell.
    Faulted(anyhow::Error),
}

pub fn run(capture: &Path, timeout: Timeout) -> Trial {
    match worker::run::<Option<String>>(TASK, super::words(capture, []), capture, timeout) {
        Ok(None) => Trial::Passed,
        Ok(Some(reason)) => Trial::Refused(reason),
        Err(error) if error.downcast_ref().is_some_and(DriverFault::is_crash_of_shader) => {
            Trial::Refused(WILD_ADDRESS.into())
        }
        Err(error) => Trial::Faulted(error),
    }
}

/// The worker's side: why `replay` would refuse the capture, if it would.
pub(super) fn refusal(capture: &Path) -> Option<String> {
    let reason = format!("{:#}", attempt(capture).err()?);
    let reason = reason.strip_prefix(&format!("{}: ", capture.display())).unwrap_or(&reason);
    // What follows is advice for a user of `replay`.
    let cause = reason.split("; ").next().unwrap_or_default();
    Some(format!("a replay of it fails, because {cause}"))
}

/// Only a shader that follows addresses is run, because only those rest on a guess.
fn attempt(capture: &Path) -> Result<()> {
    let input = Input::open_alone(capture)?;
    let dispatch = input.dispatch();
    let _shader = worker::about(dispatch);
    // The program may have chosen a driver that we do not see, and another device's refusal would prove nothing.
    let adapter = Vulkan::load().and_then(|vulkan| vulkan.choose(None, &dispatch.origin.device));
    let Some(adapter) = adapter.ok().filter(|adapter| adapter.name == dispatch.origin.device) else { return Ok(()) };
    let mut replayer = Replayer::new(&adapter, dispatch, Options::default())?;
    if Module::parse(&dispatch.shader.module)?.uses_device_addresses() {
        replayer.fill(input.contents(), &|_| ())?;
        replayer.time(1)?;
    }
    Ok(())
}

/// Tries the capture that has just replaced `earlier`. If it is refused, that file comes back.
pub fn keep_if_replayable(capture: &Path, earlier: Option<File>, timeout: Timeout) -> Result<()> {
    match run(capture, timeout) {
        Trial::Passed => {}
        Trial::Faulted(error) => say(format!("warning: the capture is kept, but its trial replay failed: {error:#}")),
        Trial::Refused(reason) => {
            match earlier {
                Some(mut earlier) => write_atomically(capture, |file| io::copy(&mut earlier, file).map(drop)),
                None => capture.canonicalize().and_then(fs::remove_file),
            }
            .in_file(capture)?;
            bail!("the dispatch cannot be captured: {reason}");
        }
    }
    Ok(())
}
