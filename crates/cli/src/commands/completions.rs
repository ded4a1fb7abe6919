use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use crate::terminal::print;

#[derive(Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(Arguments { shell }: Arguments) -> Result<ExitCode> {
    // Into memory, because the generator panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::arguments::grammar(), "shaderprof", &mut script);
    print(String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
