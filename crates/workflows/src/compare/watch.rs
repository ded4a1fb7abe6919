//! Compares again whenever the shader is saved. Files are polled by path, which works with every editor and file system.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use anyhow::{Result, bail};
use shaderprof_os::files::FileId;
use shaderprof_replay::Vulkan;
use shaderprof_report::compare::Comparison;

use super::compilers;
use super::edited;
use super::options::{EditedShader, Options};
use crate::input::Input;
use crate::progress::{Level, Progress};

const POLL: Duration = Duration::from_millis(100);
const MAX_FILES: usize = 10_000;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// A file's identity, size and time of change. It is `None` where there is no file yet.
type FileVersion = Option<(FileId, u64, SystemTime)>;

fn version(path: &Path) -> FileVersion {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((FileId::from(&file), file.len(), file.modified().ok()?))
}

/// Compares the shader now and after each save, and gives each result to `receive`.
///
/// It ends only if the capture, the device or a target cannot be opened, or if `receive` fails.
pub fn watch(
    options: &Options,
    shader: &EditedShader,
    progress: &dyn Progress,
    mut receive: impl FnMut(Result<Comparison>) -> Result<()>,
) -> Result<Infallible> {
    // No save of the shader would mend these errors.
    if options.file.is_dir() {
        bail!("{}: it is a folder, and --watch takes one capture; give one of those in it", options.file.display());
    }
    let input = Input::open_alone(&options.file, progress)?;
    Vulkan::load()?.choose(options.device.as_deref(), &input.dispatch().origin.device)?;
    drop(input);
    crate::isa::Compilers::new(&options.targets, None, options.timeout, progress)?;

    loop {
        // The versions are taken first, so that a save during the run is not missed.
        let mut files = WatchedFiles::of(shader);
        receive(edited::measure(options, shader, progress))?;
        progress.note(Level::Info, &format!("watching {}; Ctrl-C ends", shader.path.display()));
        while !files.were_saved() {
            thread::sleep(POLL);
        }
    }
}

/// A shader's file and those that it includes, as they were when they were last looked at.
pub struct WatchedFiles(BTreeMap<PathBuf, FileVersion>);

impl WatchedFiles {
    pub fn of(shader: &EditedShader) -> Self {
        Self(sources(&shader.path, &compilers::include_path(shader)))
    }

    /// Whether any has changed. A save can take several steps, so it then waits until they have come to rest.
    pub fn were_saved(&mut self) -> bool {
        let have_changed = self.refresh();
        let mut is_changing = have_changed;
        while is_changing {
            thread::sleep(POLL);
            is_changing = self.refresh();
        }
        have_changed
    }

    fn refresh(&mut self) -> bool {
        let changed = self.0.iter_mut().map(|(path, known)| std::mem::replace(known, version(path)) != *known);
        changed.filter(|&changed| changed).count() > 0
    }
}

/// The shader, and every place where something that it includes may be. The compiler is not asked, because it does
/// not say when the source has an error.
fn sources(shader: &Path, folders: &[PathBuf]) -> BTreeMap<PathBuf, FileVersion> {
    let mut versions = BTreeMap::new();
    let mut pending = vec![shader.to_owned()];
    while let Some(path) = pending.pop().filter(|_| versions.len() < MAX_FILES) {
        let found = version(&path);
        if versions.insert(path.clone(), found).is_some() || found.is_none_or(|(_, size, _)| size > MAX_SOURCE_BYTES) {
            continue;
        }
        let own_folder = path.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned()));
        for name in String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).lines().flat_map(included) {
            pending.extend(own_folder.iter().chain(folders).map(|folder| folder.join(&name)));
        }
    }
    versions
}

/// The files that a line of GLSL or Slang may name.
fn included(line: &str) -> Vec<String> {
    let line = line.trim_start_matches(['\u{feff}', '#', ' ', '\t']);
    let line = line.strip_prefix("__exported").unwrap_or(line).trim_start();
    let Some(rest) = ["include", "import ", "__include "].iter().find_map(|word| line.strip_prefix(word)) else {
        return Vec::new();
    };
    let rest = rest.trim_start();
    match rest.strip_prefix(['"', '<']).and_then(|quoted| quoted.split(['"', '>']).next()) {
        Some(name) => vec![name.into(), format!("{name}.slang")],
        None => {
            let module = rest.split(';').next().unwrap_or_default().trim().replace('.', "/") + ".slang";
            vec![module.replace('_', "-"), module]
        }
    }
}
