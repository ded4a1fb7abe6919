//! Our own text. It goes to standard error, so that standard output stays the program's or the result's.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::Serialize;
use shaderprof_base::printable;

/// Smaller contents are done before a bar could be read.
const PROGRESS_BYTES: u64 = 64 << 20;

pub fn say(message: impl Display) {
    let lines: Vec<String> = message.to_string().lines().map(printable).collect();
    show(format_args!("shaderprof: {}\n", lines.join("\n")));
}

/// For text that is already safe to print. There is nowhere to report a closed standard error.
pub fn show(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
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

/// A bar on a terminal, and one line elsewhere.
pub fn progress(action: &str, bytes: u64) -> ProgressBar {
    let bar = ProgressBar::with_draw_target(Some(bytes), ProgressDrawTarget::hidden());
    if bytes >= PROGRESS_BYTES {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {binary_bytes}/{binary_total_bytes}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.set_draw_target(ProgressDrawTarget::stderr());
        if bar.is_hidden() {
            say(format!("{action} {} MiB", bytes >> 20));
        }
    }
    bar.with_message(action.to_owned()).with_finish(ProgressFinish::AndClear)
}

/// A count that rises, on a terminal only.
pub fn spinner(action: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {msg} {pos}").unwrap_or_else(|_| ProgressStyle::default_spinner());
    ProgressBar::new_spinner().with_style(style).with_message(action.to_owned()).with_finish(ProgressFinish::AndClear)
}

/// One word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Quoted only if it has to be.
pub fn word_for_shell(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "/._-+,".contains(character));
    if is_plain && !word.is_empty() { word.into() } else { quoted(word) }
}

/// A path as it would be typed in a command.
pub fn typed(path: &Path) -> String {
    let path = path.to_string_lossy();
    format!("{}{}", if path.starts_with('-') { "./" } else { "" }, word_for_shell(&path))
}
