//! Tries a new capture, so that one which `replay` would refuse is not kept.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shaderprof_replay::{Options, Replayer, Vulkan};
use shaderprof_spirv::Module;

use crate::errors::{Advised, FileError};
use crate::input::Input;
use crate::progress::Progress;
use crate::worker::{self, DriverFault, DriverTimeout, Job, any_path};

const WILD_ADDRESS: &str = "its shader follows a device address that could not be relocated, and its replay crashed. \
                            An address must lie whole in a buffer or a constant, and not be computed";

pub enum Trial {
    Passed,
    /// The capture cannot be replayed, for this reason. The reason does not name the file.
    Refused(String),
    /// The trial did not get to its end, through no fault of the capture that we can tell.
    Faulted(anyhow::Error),
}

pub fn run(capture: &Path, timeout: DriverTimeout, progress: &dyn Progress) -> Trial {
    match worker::run(&TrialJob { capture: capture.to_owned() }, capture, timeout, progress) {
        Ok(None) => Trial::Passed,
        Ok(Some(cause)) => Trial::Refused(format!("a replay of it fails, because {cause}")),
        Err(error) if error.downcast_ref().is_some_and(DriverFault::is_crash_of_shader) => {
            Trial::Refused(WILD_ADDRESS.into())
        }
        Err(error) => Trial::Faulted(error),
    }
}

#[derive(Serialize, Deserialize)]
pub struct TrialJob {
    #[serde(with = "any_path")]
    capture: PathBuf,
}

impl Job for TrialJob {
    const NAME: &str = "trial";
    /// Why `replay` would refuse the capture, if it would.
    type Output = Option<String>;

    fn run(self, progress: &dyn Progress) -> Result<Option<String>> {
        Ok(attempt(&self.capture, progress).err().as_ref().map(cause_of))
    }
}

/// Builds the dispatch as `replay` would. It is also run if its shader follows device addresses, because a capture has
/// to guess which bytes are addresses.
fn attempt(capture: &Path, progress: &dyn Progress) -> Result<()> {
    let input = Input::open_alone(capture, progress)?;
    let dispatch = input.dispatch();
    let _shader = worker::announce_dispatch(dispatch);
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

/// What went wrong, without the file's name and without the advice, which is for a user of `replay`.
fn cause_of(error: &anyhow::Error) -> String {
    use shaderprof_capture::Error::{Cut, Damaged};
    if let Some(FileError { error, .. }) = error.downcast_ref() {
        cause_of(error)
    } else if let Some(Advised { cause, .. }) = error.downcast_ref() {
        cause.clone()
    } else if let Some(shaderprof_replay::Error::Unsupported { device, missing }) = error.downcast_ref() {
        format!("{device} lacks {missing}")
    } else if let Some(Cut(detail)) = error.downcast_ref() {
        format!("it is cut short ({detail})")
    } else if let Some(Damaged(detail)) = error.downcast_ref() {
        format!("it is damaged ({detail})")
    } else {
        error.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::errors::InFile;

    #[test]
    fn a_cause_has_neither_the_file_nor_the_advice_whatever_the_names_hold() {
        let lacking = shaderprof_replay::Error::Unsupported { device: "GPU; rev. 2".into(), missing: "int8".into() };
        let error = Err::<(), _>(lacking).in_file(Path::new("a; b: c.spcap")).unwrap_err();
        assert_eq!(cause_of(&error), "GPU; rev. 2 lacks int8");
    }
}
