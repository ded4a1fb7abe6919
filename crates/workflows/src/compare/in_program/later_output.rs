//! The output of a program's later runs. It may be started a hundred times, so a line that repeats is shown only once.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;

use xxhash_rust::xxh3::xxh3_64;

pub struct LaterOutput {
    writer: File,
    reader: BufReader<File>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
    shown: HashSet<u64>,
}

impl LaterOutput {
    pub fn create(path: &Path) -> io::Result<Self> {
        let writer = File::options().create(true).append(true).open(path)?;
        Ok(Self { writer, reader: BufReader::new(File::open(path)?), line: Vec::new(), shown: HashSet::new() })
    }

    /// Gives what sends a command's output here.
    pub fn redirection(&self) -> io::Result<impl FnOnce(&mut Command) + use<>> {
        let (output, errors) = (self.writer.try_clone()?, self.writer.try_clone()?);
        Ok(|command: &mut Command| _ = command.stdout(output).stderr(errors))
    }

    /// Passes the lines that are new on to standard error, where the first run's went.
    pub fn show_new_lines(&mut self) {
        while self.reader.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if self.shown.insert(xxh3_64(&self.line)) {
                let _ = io::stderr().write_all(&self.line);
            }
            self.line.clear();
        }
    }
}

impl Drop for LaterOutput {
    fn drop(&mut self) {
        self.show_new_lines();
    }
}
