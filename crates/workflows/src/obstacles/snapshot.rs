//! What the system shows of one process at one moment.

use std::path::{Path, PathBuf};

use shaderprof_launch::STATUS_VARIABLE;
use shaderprof_os::processes::{self, Pid, as_seen_by, executable_of};

use super::executables;

/// A C library is recognised by the start of its file name.
const C_LIBRARIES: [&str; 3] = ["libc.so", "libc-2.", "ld-musl"];

/// The executable of a process that has gained privileges, and so hides all but its command line, with
/// a sentence that says how it has.
pub fn privileged_executable(pid: Pid) -> Option<(PathBuf, String)> {
    let executable = which::which(processes::command_of(pid)?).ok()?;
    let obstacle = executables::of_privileges(&executable.to_string_lossy(), &executable)?;
    Some((executable, obstacle))
}

/// A library whose file name begins in one of these ways.
pub fn library_among<'a>(files: &'a [PathBuf], starts: &[&str]) -> Option<&'a Path> {
    let matches = |name: &str| starts.iter().any(|start| name.starts_with(start));
    files.iter().map(PathBuf::as_path).find(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(matches))
}

pub struct Snapshot {
    pid: Pid,
    executable: PathBuf,
    mapped_files: Vec<PathBuf>,
    /// It was started without the launcher's variables.
    lacks_variables: bool,
    /// The layer's folder, if the process cannot see it.
    hidden_folder: Option<PathBuf>,
}

impl Snapshot {
    /// Gives `None` if the process ends, or becomes another program, while it is being read.
    pub fn take(pid: Pid, executable: PathBuf, layer_library: &Path) -> Option<Self> {
        let mapped_files = processes::mapped_files(pid)?;
        // A process that sets its own title, as Chromium's do, writes over this text, which then shows nothing.
        let is_another_variable =
            |entry: &String| entry.split_once('=').is_some_and(|(name, _)| name != STATUS_VARIABLE);
        let lacks_variables = processes::environment_of(pid)?.iter().all(is_another_variable);
        let is_hidden = !as_seen_by(pid, layer_library).exists();
        let hidden_folder = layer_library.parent().filter(|_| is_hidden).map(Path::to_owned);
        let is_the_same = as_seen_by(pid, Path::new("/")).exists() && executable_of(pid)? == executable;
        is_the_same.then_some(Self { pid, executable, mapped_files, lacks_variables, hidden_folder })
    }

    pub fn library(&self, starts: &[&str]) -> Option<&Path> {
        library_among(&self.mapped_files, starts)
    }

    pub fn c_library(&self) -> Option<&Path> {
        self.library(&C_LIBRARIES)
    }

    /// Why the layer cannot load into this process.
    pub fn obstacle(&self) -> Option<String> {
        let (name, file) = (self.executable.to_string_lossy(), processes::executable_file(self.pid));
        let in_files = executables::of_architecture(&name, &file)
            .or_else(|| executables::of_privileges(&name, &file))
            .or_else(|| executables::of_c_library(&name, &as_seen_by(self.pid, self.c_library()?)));
        if in_files.is_some() {
            return in_files;
        }
        // Until its C library is mapped, a process may not have been given its environment either.
        if self.c_library().is_some() && self.lacks_variables {
            return Some(format!(
                "{name} was started without shaderprof's environment variables, as happens after `env -i` or sudo; \
                 move shaderprof inside whatever clears them, or set there what `shaderprof env` prints"
            ));
        }
        Some(format!(
            "{name} runs in a sandbox that hides the layer's folder {}; let the sandbox read it, or set \
             XDG_CACHE_HOME to a folder that it can",
            self.hidden_folder.as_ref()?.display()
        ))
    }
}
