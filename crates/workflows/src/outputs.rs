//! The files that a command writes. They are checked before it starts, because it may run for long,
//! and they are its own until it ends.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use shaderprof_base::resolve_path;
use shaderprof_launch::OwnedPath;
use shaderprof_os::files::FileId;
use shaderprof_report::heatmap::Heatmap;

/// Checks that a file can be written, and gives its absolute path.
pub fn writable(path: &Path) -> Result<PathBuf> {
    let cannot = || format!("{}: it cannot be written; choose another path", path.display());
    match path.metadata() {
        Ok(existing) if existing.is_dir() => Err(anyhow!("it is a folder").context(cannot())),
        Ok(existing) if !existing.is_file() => std::path::absolute(path).with_context(cannot),
        _ => {
            let resolved = resolve_path(path).with_context(cannot)?;
            let trial = tempfile::tempfile_in(resolved.parent().unwrap_or(&resolved));
            trial.map_err(|error| anyhow!(error.kind())).with_context(cannot)?;
            Ok(resolved)
        }
    }
}

/// Other commands are refused these files until this is dropped.
#[must_use]
pub struct Outputs {
    /// The files that no output may replace, each with the words that name it in an error.
    inputs: Vec<(FileId, String)>,
    owned: Vec<(PathBuf, OwnedPath)>,
}

impl Outputs {
    pub fn new() -> Self {
        Self { inputs: Vec::new(), owned: Vec::new() }
    }

    /// Keeps the outputs from replacing the files `paths`, which `role` names, as in "the trace".
    pub fn protecting(mut self, role: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.inputs.extend(paths.into_iter().filter_map(|path| Some((FileId::of(path.as_ref())?, role.to_owned()))));
        self
    }

    /// Reserves one output for this command, and gives its absolute path.
    pub fn claim(&mut self, path: &Path) -> Result<PathBuf> {
        let (resolved, shown) = (writable(path)?, path.display());
        // Any number of commands can write to a device, such as /dev/null.
        if resolved.exists() && !resolved.is_file() {
            return Ok(resolved);
        }
        let id = FileId::of(&resolved);
        if let Some((_, role)) = self.inputs.iter().find(|(input, _)| Some(*input) == id) {
            bail!("{shown}: it would replace {role}; give the output a path of its own");
        }
        if self.owned.iter().any(|(owned, _)| *owned == resolved) {
            bail!("{shown}: two outputs would go to this file; give each a path of its own");
        }
        let owned = OwnedPath::take(&resolved).with_context(|| {
            format!("{shown}: another shaderprof command is writing it; wait for that one, or choose another path")
        })?;
        if let Some(pid) = shaderprof_trace::active_writer(&resolved) {
            bail!("{shown}: process {pid} is still recording into it; end that process, or choose another path");
        }
        self.owned.push((resolved.clone(), owned));
        Ok(resolved)
    }

    /// Reserves a heatmap's picture and the file of its values.
    pub fn claim_heatmap(&mut self, picture: Option<&Path>) -> Result<()> {
        let Some(picture) = picture else { return Ok(()) };
        self.claim(picture)?;
        self.claim(&Heatmap::npy_path(picture)).map(drop)
    }
}
