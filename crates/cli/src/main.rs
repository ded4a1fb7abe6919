//! The `shaderprof` command.

mod arguments;
mod cache;
mod commands;
mod demo;
mod files;
mod layer;
mod obstacles;
mod outputs;
mod probes;
mod program;
mod recording;
mod terminal;

use std::io::ErrorKind;
use std::process::ExitCode;

use arguments::Command;

fn main() -> ExitCode {
    let result = match arguments::parse() {
        Command::Profile(arguments) => commands::profile::run(arguments),
        Command::Record(arguments) => commands::record::run(arguments),
        Command::Report(arguments) => commands::report::run(arguments),
        Command::Extract(arguments) => commands::extract::run(arguments),
        Command::Capture(arguments) => commands::capture::run(arguments),
        Command::Replay(arguments) => commands::replay::run(arguments),
        Command::Compare(arguments) => commands::compare::run(arguments),
        Command::Diff(arguments) => commands::diff::run(arguments),
        Command::Include(arguments) => commands::include::run(arguments),
        Command::Completions(arguments) => commands::completions::run(arguments),
        Command::Demo(arguments) => demo::run(arguments),
        Command::Doctor(arguments) => commands::doctor::run(arguments),
        Command::Env(arguments) => commands::env::run(arguments),
        Command::MergeBuffers(arguments) => commands::merge_buffers::run(arguments),
    };
    result.unwrap_or_else(|error| {
        // The reader has all that it wants, as with `| head`.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        terminal::say(format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
