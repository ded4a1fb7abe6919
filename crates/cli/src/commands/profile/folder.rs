//! The folder that `profile` writes. It may hold other files, and none of those is ever replaced.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use shaderprof_capture::FileKind;

use super::second_run::{LOG, PROBED_TRACE};
use super::{JSON, PAGE, TRACE};
use crate::outputs::Outputs;
use crate::program::Program;

/// Every kind of file that we write shows whose it is within this many bytes.
const HEAD_BYTES: u64 = 1024;

/// Other commands are refused the folder's files until this is dropped.
pub struct Folder {
    path: PathBuf,
    outputs: Outputs,
    /// It held the trace of an earlier profile, which vouches for the log, whose text is the program's.
    was_ours: bool,
}

impl Folder {
    /// Makes the folder, and takes the files that every profile writes.
    pub fn take(path: &Path, program: &Program) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("{}: the folder cannot be made; choose another with -o", path.display()))?;
        let was_ours = path.join(TRACE).is_file();
        let mut folder = Self { path: path.to_owned(), outputs: program.outputs(), was_ours };
        [TRACE, PAGE, JSON, PROBED_TRACE, LOG].into_iter().try_for_each(|name| folder.take_file(name))?;
        Ok(folder)
    }

    /// Takes the capture and the heatmap of each shader, whose names are known only after the first run.
    pub fn take_shaders(&mut self, stems: impl Iterator<Item = String>) -> Result<()> {
        // Two stages of one module can have the same stem.
        for stem in BTreeSet::from_iter(stems) {
            ["spcap", "png", "npy"].into_iter().try_for_each(|kind| self.take_file(&format!("{stem}.{kind}")))?;
        }
        Ok(())
    }

    fn take_file(&mut self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        self.outputs.take(&path)?;
        if path.exists() && !(path.is_file() && self.is_ours(&path)) {
            bail!(
                "{}: shaderprof did not write it, and will not replace it; move it, or give -o another folder",
                path.display()
            );
        }
        Ok(())
    }

    fn is_ours(&self, path: &Path) -> bool {
        let mut head = Vec::new();
        if File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err() {
            return false;
        }
        let text: String = String::from_utf8_lossy(&head).split_whitespace().collect();
        let kind = FileKind::of(path).ok();
        match path.extension().and_then(|extension| extension.to_str()) {
            // A run that was killed early leaves an empty trace.
            Some("pftrace") => matches!(kind, Some(FileKind::Trace | FileKind::Empty)),
            Some("spcap") => kind == Some(FileKind::Capture),
            Some("html") => text.contains("<title>shaderprof</title>") && text.contains("require-trusted-types-for"),
            Some("json") => is_report(path),
            // A profile that has drawn heatmaps has also had a second run.
            Some("png" | "npy") if !self.path.join(LOG).exists() => false,
            Some("png") => head.starts_with(b"\x89PNG"),
            Some("npy") => head.starts_with(b"\x93NUMPY"),
            _ => self.was_ours,
        }
    }
}

/// Whether a file has the fields that the JSON of every version of `report` has.
fn is_report(path: &Path) -> bool {
    #[derive(serde::Deserialize)]
    struct Fields {
        #[serde(rename = "schema")]
        _schema: u32,
        #[serde(rename = "untimed")]
        _untimed: u64,
        #[serde(rename = "shaders")]
        _shaders: serde::de::IgnoredAny,
    }
    File::open(path).is_ok_and(|file| serde_json::from_reader::<_, Fields>(std::io::BufReader::new(file)).is_ok())
}
