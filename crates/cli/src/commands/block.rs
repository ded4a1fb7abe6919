use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use shaderprof_workflows::program::{BlockOwner, ProgramCommand};
use shaderprof_workflows::{Progress, block, profile};

use super::profile::ProfileFlags;
use crate::caller;
use crate::terminal::print_json;

#[derive(Args)]
pub struct Arguments {
    /// The process whose blocks are measured
    pid: u32,
    /// Its status file
    status: PathBuf,
    #[command(subcommand)]
    step: Step,
}

#[derive(Subcommand)]
enum Step {
    /// Print the bytes of each variable that the process must set, or null for one that it must unset
    Enable,
    /// Time one block
    Record {
        #[arg(long)]
        output: PathBuf,
    },
    /// Profile one block
    Profile(ProfileFlags),
}

pub fn run(Arguments { pid, status, step }: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let owner = BlockOwner { pid, status };
    match step {
        Step::Enable => {
            let variables = block::enable(&owner)?.into_iter();
            print_json(&BTreeMap::from_iter(
                variables.map(|(name, value)| (name, value.map(|value| value.into_encoded_bytes()))),
            ))?;
        }
        Step::Record { output } => {
            caller::send_summary(&block::record(&owner, &output, progress)?, &[]);
        }
        Step::Profile(flags) => {
            let options = flags.of(ProgramCommand::default(), Default::default());
            let profile = profile::run_block(&owner, &options, progress)?;
            caller::send_summary(&profile.summary, &profile.analyses);
        }
    }
    Ok(ExitCode::SUCCESS)
}
