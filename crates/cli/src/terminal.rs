//! Prints results on standard output, and messages on standard error, which keeps them apart from a program's output.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result};
use serde::Serialize;
use shaderprof_base::printable;
use shaderprof_report::Summary;
use shaderprof_report::account::Sentence;
use shaderprof_workflows::program::Outcome;
use shaderprof_workflows::shell::typed_path;

use crate::caller;

/// Writes a message with our name before it. Control characters in it are made harmless.
pub fn say(message: impl Display) {
    show(format_args!("shaderprof: {}\n", printable_lines(&message.to_string())));
}

fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(printable)).join("\n")
}

pub fn say_error(error: &Error) {
    let text = format!("{error:#}");
    if !caller::send_error(&printable_lines(&text)) {
        say(format!("error: {text}"));
    }
}

pub fn say_written(files: &[&Path]) {
    let files: Vec<String> = files.iter().copied().map(typed_path).collect();
    say(format!("wrote {}", files.join(" and ")));
}

/// Writes text that is already safe to print to standard error. If that is closed, there is nowhere to say so.
pub fn show(text: impl Display) {
    let text = text.to_string();
    if !caller::send_message(&text) {
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

pub fn show_summary(summary: &Summary) {
    show(format_args!("\n{}\n", summary.brief()));
}

/// Gives each sentence a line of its own.
pub fn in_lines(sentences: &[Sentence]) -> String {
    sentences.iter().map(|sentence| format!("{sentence}\n")).collect()
}

pub fn print(text: impl Display) -> io::Result<()> {
    io::stdout().write_all(text.to_string().as_bytes())
}

pub fn print_json(document: &impl Serialize) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut output, document)?;
    writeln!(output)?;
    output.flush()
}

pub fn print_text_or_json(result: &(impl Display + Serialize), as_json: bool) -> io::Result<()> {
    if caller::send_result(result) {
        Ok(())
    } else if as_json {
        print_json(result)
    } else {
        print(result)
    }
}

/// The status that a shell gives a command which this signal has ended.
pub fn after_signal(signal: i32) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}

/// Ends a command that ran the user's program: describes its result or its error, and gives the status to exit with.
pub fn exit_as_program<T>(outcome: Outcome<T>, describe: impl FnOnce(T) -> Result<()>) -> ExitCode {
    let has_failed = outcome.result.and_then(describe).inspect_err(say_error).is_err();
    ExitCode::from(outcome.exit.launcher_status(has_failed))
}
