//! The folder that `profile` writes. It may hold other files, and none of those is ever replaced.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use shaderprof_capture::FileKind;
use shaderprof_report::Costly;

use crate::errors::InFile;
use crate::outputs::Outputs;
use crate::program::ProgramCommand;

/// Every kind of file that we write shows whose it is within this many bytes.
const HEAD_BYTES: u64 = 1024;

/// A shader's files have at most this much of its name in theirs.
const NAME_CHARACTERS: usize = 40;

pub const TRACE: &str = "trace.pftrace";
pub const PAGE: &str = "index.html";
pub const JSON: &str = "profile.json";
/// What the program wrote to standard error in its last run.
pub const LOG: &str = "second-run.log";
/// The trace of a later profile of one run, until the profile before it has been moved aside.
pub const NEXT_TRACE: &str = "next.pftrace";
const PROBED_TRACE: &str = "probed.pftrace";

pub fn capture_name(shader: &Costly) -> String {
    format!("{}.spcap", file_stem(shader))
}

/// The name of a shader's files without their extensions. It is safe in a path and in a command, whatever the shader
/// is called.
pub fn file_stem(shader: &Costly) -> String {
    let safe = |character: char| if character.is_ascii_alphanumeric() { character } else { '_' };
    let bare = shader.name.split('.').next().filter(|bare| !bare.is_empty()).unwrap_or(&shader.name);
    let (name, hash): (String, _) =
        (bare.chars().take(NAME_CHARACTERS).map(safe).collect(), format!("{:.8}", shader.hash));
    if name.ends_with(&hash) { name } else { format!("{name}-{hash}") }
}

/// Other commands are refused the folder's files until this is dropped.
pub struct Folder {
    path: PathBuf,
    outputs: Outputs,
    /// It held an earlier profile, which vouches for the files whose contents do not show who wrote them.
    was_ours: bool,
    /// How many traces of runs with probes have been claimed.
    probed_traces: usize,
    /// The names of the files that have been claimed.
    names: BTreeSet<String>,
}

impl Folder {
    /// Makes the folder, and claims the files that every profile writes.
    pub fn claim(path: &Path, program: &ProgramCommand) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("{}: the folder cannot be made; choose another with -o", path.display()))?;
        let (outputs, names) = (program.outputs(), BTreeSet::new());
        let mut folder = Self { path: path.to_owned(), outputs, was_ours: false, probed_traces: 1, names };
        // Any one will do, because the user may have deleted the others.
        folder.was_ours = [TRACE, PAGE, JSON].into_iter().any(|name| folder.is_ours(&path.join(name)));
        folder.claim_usual_files()?;
        Ok(folder)
    }

    fn claim_usual_files(&mut self) -> Result<()> {
        [TRACE, PAGE, JSON, PROBED_TRACE, LOG].into_iter().try_for_each(|name| self.claim_file(name))
    }

    pub fn claim_next_trace(&mut self) -> Result<PathBuf> {
        if !self.names.contains(NEXT_TRACE) {
            self.claim_file(NEXT_TRACE)?;
        }
        Ok(self.path.join(NEXT_TRACE))
    }

    /// Moves the files of this run's last profile into a new folder inside this one, and gives that folder's path.
    pub fn move_profile_aside(&mut self, program: &ProgramCommand) -> Result<PathBuf> {
        let mut folders = (1..).map(|nth| self.path.join(format!("earlier-{nth}")));
        let aside = folders.find(|folder| folder.symlink_metadata().is_err()).unwrap_or_default();
        fs::create_dir(&aside).in_file(&aside)?;
        for name in std::mem::take(&mut self.names).iter().filter(|&name| name != NEXT_TRACE) {
            let path = self.path.join(name);
            if path.exists() {
                fs::rename(&path, aside.join(name)).in_file(&path)?;
            }
        }
        (self.outputs, self.was_ours, self.probed_traces) = (program.outputs(), true, 1);
        self.claim_usual_files().map(|()| aside)
    }

    /// Claims the capture and the heatmap of each shader, whose names are known only after the first run.
    pub fn claim_files_of(&mut self, shaders: &[Costly]) -> Result<()> {
        // Two stages of one module can have the same stem.
        for stem in BTreeSet::from_iter(shaders.iter().map(file_stem)) {
            for extension in ["spcap", "png", "npy"] {
                self.claim_file(&format!("{stem}.{extension}"))?;
            }
        }
        Ok(())
    }

    /// Removes the traces with probes that an earlier profile left, because the layer would add to them.
    pub fn remove_probed_traces(&self) {
        for path in self.probed_traces() {
            let _ = fs::remove_file(path);
        }
    }

    /// The traces with probes that are in the folder now.
    pub fn probed_traces(&self) -> Vec<PathBuf> {
        (1..).map(|nth| self.path.join(probed_trace(nth))).take_while(|path| self.is_ours(path)).collect()
    }

    /// Claims the path of a trace that no run has written yet.
    pub fn next_probed_trace(&mut self) -> Result<PathBuf> {
        if self.path.join(probed_trace(self.probed_traces)).exists() {
            self.probed_traces += 1;
            let name = probed_trace(self.probed_traces);
            self.claim_file(&name)?;
            let _ = fs::remove_file(self.path.join(name));
        }
        Ok(self.path.join(probed_trace(self.probed_traces)))
    }

    fn claim_file(&mut self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        self.outputs.claim(&path)?;
        if path.exists() && !self.is_ours(&path) {
            bail!(
                "{}: shaderprof did not write it, and will not replace it; move it, or give -o another folder",
                path.display()
            );
        }
        self.names.insert(name.to_owned());
        Ok(())
    }

    fn is_ours(&self, path: &Path) -> bool {
        let mut head = Vec::new();
        if !path.is_file() || File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err() {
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
            Some("png") => self.was_ours && head.starts_with(b"\x89PNG"),
            Some("npy") => self.was_ours && head.starts_with(b"\x93NUMPY"),
            _ => self.was_ours,
        }
    }
}

/// The name of the trace of the nth run that has probes, counted from 1.
fn probed_trace(nth: usize) -> String {
    if nth == 1 { PROBED_TRACE.into() } else { format!("probed-{nth}.pftrace") }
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
