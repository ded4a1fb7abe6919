//! Tries the layer on a program, to see whether this machine's loader lets it in.

use std::fs::File;

use anyhow::Result;
use shaderprof_launch::{Settings, Tracing};

use crate::program::Program;

const NOWHERE: &str = "/dev/null";

pub fn try_layer() -> Result<()> {
    let command = vec![std::env::current_exe()?.into(), "doctor".into(), "--only-create-instance".into()];
    let tracing = Tracing { path: NOWHERE.into(), ..Tracing::default() };
    let settings = Settings { tracing: Some(tracing), ..Settings::default() };
    Program { command }.run_again(settings, File::create(NOWHERE)?)?.expect_layer()
}
