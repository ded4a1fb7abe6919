//! Tries the layer on a program, to see whether this machine's loader lets it in.

use std::fs::File;

use anyhow::Result;
use shaderprof_launch::{Settings, Tracing};
use shaderprof_os::files::NULL_DEVICE;
use shaderprof_replay::Vulkan;

use crate::program::ProgramCommand;
use crate::progress::Progress;

/// The program that the layer is tried on. The binary runs this for `doctor --only-create-instance`.
pub fn create_instance() -> Result<()> {
    Vulkan::load()?;
    Ok(())
}

pub fn try_layer(progress: &dyn Progress) -> Result<()> {
    let command = vec![std::env::current_exe()?.into(), "doctor".into(), "--only-create-instance".into()];
    let tracing = Tracing { path: NULL_DEVICE.into(), ..Tracing::default() };
    let settings = Settings { tracing: Some(tracing), ..Settings::default() };
    ProgramCommand { command }.run_again(settings, false, File::create(NULL_DEVICE)?, progress)?.expect_layer()
}
