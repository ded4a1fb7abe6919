use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use crate::terminal::print;

#[derive(Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(Arguments { shell }: Arguments, mut grammar: Command) -> Result<ExitCode> {
    // The script is made in memory, because the generator panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "shaderprof", &mut script);
    print(String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
