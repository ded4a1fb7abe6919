//! Speaks to a program that calls shaderprof, which is the Python module, in place of the terminal.
//!
//! Our standard error is shared with the profiled program, so the caller could not pick our words out of it. It
//! names a file in front of the command, and gets a line of JSON there for each [`Entry`].

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use serde::Serialize;
use shaderprof_report::Summary;
use shaderprof_report::account::Sentence;
use shaderprof_report::page::Analysis;

use crate::terminal::in_lines;

pub const FLAG: &str = "--caller-file";

static FILE: OnceLock<File> = OnceLock::new();

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Entry<'a, T> {
    /// What standard error would have got.
    Message(&'a str),
    Error(&'a str),
    /// A command's result: its JSON, its text for a terminal, and for a trace its main findings and its notes.
    Result {
        report: &'a T,
        text: String,
        headline: Vec<String>,
        notes: Vec<String>,
    },
}

pub fn connect(path: &Path) -> io::Result<()> {
    let file = File::options().create(true).append(true).open(path)?;
    FILE.get_or_init(|| file);
    Ok(())
}

/// Returns whether there is a caller. If it cannot be written to, it finds the entry missing and says so.
fn send<'a, T: Serialize + 'a>(entry: impl FnOnce() -> Entry<'a, T>) -> bool {
    let Some(mut file) = FILE.get() else { return false };
    if let Ok(line) = serde_json::to_string(&entry()) {
        let _ = file.write_all((line + "\n").as_bytes());
    }
    true
}

/// Returns whether there is a caller, as the functions below do.
pub fn send_message(text: &str) -> bool {
    send(|| Entry::<()>::Message(text))
}

pub fn send_error(text: &str) -> bool {
    send(|| Entry::<()>::Error(text))
}

pub fn send_result(result: &(impl Display + Serialize)) -> bool {
    send(|| Entry::Result { report: result, text: result.to_string(), headline: Vec::new(), notes: Vec::new() })
}

pub fn send_summary(summary: &Summary, analyses: &[Analysis]) -> bool {
    send_report(summary, summary, analyses, |headline| format!("{}\n{}", summary.brief(), in_lines(headline)))
}

pub fn is_connected() -> bool {
    FILE.get().is_some()
}

/// `report` is the JSON of `summary`, perhaps with more fields. `text` is given the headline.
pub fn send_report(
    report: &impl Serialize,
    summary: &Summary,
    analyses: &[Analysis],
    text: impl FnOnce(&[Sentence]) -> String,
) -> bool {
    send(|| {
        let sentences = if summary.account.ranking.is_empty() { Vec::new() } else { summary.headline(analyses) };
        let text = text(&sentences);
        let headline = sentences.iter().map(ToString::to_string).collect();
        Entry::Result { report, text, headline, notes: summary.brief_notes() }
    })
}
