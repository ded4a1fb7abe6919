//! What can be seen of any process from outside. Each answer is `None` for one that has ended, or that hides it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

pub type Pid = u32;

fn entry(pid: Pid, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

fn read(pid: Pid, name: &str) -> Option<String> {
    fs::read(entry(pid, name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn all() -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    read(pid, "stat")?.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

/// The processes that descend from this one, parents first, without the `spared` and theirs.
pub fn descendants(spared: &[Pid]) -> Vec<Pid> {
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for (pid, parent) in all().filter(|pid| !spared.contains(pid)).filter_map(|pid| Some((pid, parent_of(pid)?))) {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut next) = (vec![std::process::id()], 0);
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found.split_off(1)
}

pub fn name_of(pid: Pid) -> Option<String> {
    Some(read(pid, "comm")?.trim_end().to_owned())
}

/// It does not go by the process's id, which in a sandbox may be another's.
pub fn own_name() -> String {
    fs::read_to_string("/proc/self/comm").unwrap_or_default().trim_end().to_owned()
}

/// The first word of its command line, which even a process that has gained privileges shows.
pub fn command_of(pid: Pid) -> Option<String> {
    Some(read(pid, "cmdline")?.split('\0').next()?.to_owned())
}

/// The path of its executable, as the process knows it.
pub fn executable_of(pid: Pid) -> Option<PathBuf> {
    fs::read_link(executable_file(pid)).ok()
}

/// The path by which we can read its executable, even inside a sandbox.
pub fn executable_file(pid: Pid) -> PathBuf {
    entry(pid, "exe")
}

/// The path by which we reach a file that the process knows as `path`.
pub fn as_seen_by(pid: Pid, path: &Path) -> PathBuf {
    entry(pid, "root").join(path.strip_prefix("/").unwrap_or(path))
}

/// Its executable, its libraries and the other files that it has mapped.
pub fn mapped_files(pid: Pid) -> Option<Vec<PathBuf>> {
    let maps = read(pid, "maps")?;
    let mut files: Vec<PathBuf> = maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect();
    files.dedup();
    Some(files)
}

/// Each `NAME=VALUE` that it was started with. A process that sets its own title writes over these.
pub fn environment_of(pid: Pid) -> Option<Vec<String>> {
    Some(read(pid, "environ")?.split_terminator('\0').map(str::to_owned).collect())
}
