//! The `shaderprof` command. It parses the command line, calls a workflow and prints the result.
#![forbid(unsafe_code)]

mod arguments;
mod caller;
mod commands;
mod flags;
mod progress;
mod terminal;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Result;

use arguments::Command;
use progress::TerminalProgress;

fn main() -> ExitCode {
    let result = shaderprof_workflows::serve_if_worker().unwrap_or_else(|| run(arguments::parse()?));
    result.unwrap_or_else(|error| {
        // A closed pipe means that the reader has all that it wants, as with `| head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        terminal::say_error(&error);
        shaderprof_workflows::interruption().map_or(ExitCode::FAILURE, terminal::after_signal)
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let progress = &TerminalProgress::default();
    match command {
        Command::Profile(arguments) => commands::profile::run(arguments, progress),
        Command::Record(arguments) => commands::record::run(arguments, progress),
        Command::Report(arguments) => commands::report::run(arguments, progress),
        Command::Extract(arguments) => commands::extract::run(arguments, progress),
        Command::Capture(arguments) => commands::capture::run(arguments, progress),
        Command::Replay(arguments) => commands::replay::run(arguments, progress),
        Command::Compare(arguments) => commands::compare::run(arguments, progress),
        Command::Isa(arguments) => commands::isa::run(arguments, progress),
        Command::Diff(arguments) => commands::diff::run(arguments),
        Command::Block(arguments) => commands::block::run(arguments, progress),
        Command::Include => commands::include::run(),
        Command::Demo(arguments) => commands::demo::run(arguments),
        Command::Doctor(arguments) => commands::doctor::run(arguments, progress),
        Command::Env(arguments) => commands::env::run(arguments, progress),
        Command::MergeBuffers(arguments) => commands::merge_buffers::run(arguments),
        Command::Completions(arguments) => commands::completions::run(arguments, arguments::grammar()),
    }
}
