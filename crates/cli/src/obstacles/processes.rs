//! Watches the program's processes through /proc until the layer sees work. A process that lacks the
//! layer cannot report, and after it has ended there is nothing left to examine.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use shaderprof_launch::STATUS_VARIABLE;

use super::{Causes, configuration, executables};
use crate::layer::{LIBRARY_NAME, Layer};

/// Looks are frequent at first, so that a short program is seen, and rarer as the run goes on.
const LOOKS_PER_AGE: u32 = 10;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(4);
const LONGEST_INTERVAL: Duration = Duration::from_millis(50);
const MAX_SIGHTINGS: usize = 1024;

/// The starts of libraries' file names.
const LOADERS: [&str; 2] = ["libvulkan.so", "libvulkan-"];
const DRIVERS: [&str; 4] = ["libvulkan_", "libvk_swiftshader", "amdvlk", "libmali"];
const C_LIBRARIES: [&str; 3] = ["libc.so", "libc-2.", "ld-musl"];
const OTHER_APIS: [(&str, &str); 4] =
    [("libGL.so", "OpenGL"), ("libEGL.so", "OpenGL"), ("libOpenCL.so", "OpenCL"), ("libcuda.so", "CUDA")];

const UNSEEN: [&str; 4] = [
    "the program ended before it used Vulkan, or uses another API; many have a flag that selects Vulkan",
    "there is no Vulkan driver; `shaderprof doctor` shows what is missing",
    "the work was handed to a process that shaderprof did not start, such as Steam, a container or a window that was \
     already open; start that one with the variables that `shaderprof env` prints",
    "a script or sandbox removed those variables",
];

type Pid = u32;

/// What has been seen of one executable in one process.
#[derive(Default)]
struct Sighting {
    has_loader: bool,
    has_layer: bool,
    driver: Option<String>,
    other_api: Option<&'static str>,
    obstacle: Option<String>,
    /// Whether its files have been examined, which is done once more when it begins to use Vulkan.
    examined_with_vulkan: Option<bool>,
}

impl Sighting {
    fn uses_vulkan(&self) -> bool {
        self.has_loader || self.driver.is_some()
    }
}

pub struct Observer {
    layer_library: PathBuf,
    started: Instant,
    next_look: Instant,
    /// For each process on the machine, whether it descends from us. Orphans stay ours, so this never changes.
    descends: HashMap<Pid, bool>,
    sightings: BTreeMap<(Pid, PathBuf), Sighting>,
}

fn all_processes() -> impl Iterator<Item = Pid> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn read(pid: Pid, name: &str) -> Option<String> {
    fs::read(format!("/proc/{pid}/{name}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn parent_of(pid: Pid) -> Option<Pid> {
    read(pid, "stat")?.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

/// The path by which we reach a file that the process knows as `path`.
fn as_seen_by(pid: Pid, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

impl Observer {
    /// To be made before the program starts.
    pub fn new(layer: &Layer) -> Self {
        let started = Instant::now();
        Self {
            layer_library: layer.folder.join(LIBRARY_NAME),
            started,
            next_look: started + SHORTEST_INTERVAL,
            descends: all_processes().map(|pid| (pid, false)).collect(),
            sightings: BTreeMap::new(),
        }
    }

    /// Looks at the processes if that is due, and gives the time until it is due again.
    pub fn look(&mut self) -> Duration {
        if Instant::now() >= self.next_look {
            self.descends = all_processes().map(|pid| (pid, self.is_descendant(pid))).collect();
            let descendants: Vec<Pid> = self.descends.iter().filter(|(_, is)| **is).map(|(pid, _)| *pid).collect();
            for pid in descendants {
                self.look_at(pid);
            }
            let is_telling = |sighting: &Sighting| {
                sighting.uses_vulkan() || sighting.obstacle.is_some() || sighting.other_api.is_some()
            };
            self.sightings.retain(|(pid, _), sighting| self.descends.contains_key(pid) || is_telling(sighting));
            let interval = (self.started.elapsed() / LOOKS_PER_AGE).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            self.next_look = Instant::now() + interval;
        }
        self.next_look.saturating_duration_since(Instant::now())
    }

    fn is_descendant(&self, pid: Pid) -> bool {
        let mut ancestor = Some(pid);
        while let Some(pid) = ancestor.filter(|&pid| pid != 0) {
            if let Some(&known) = self.descends.get(&pid) {
                return known;
            }
            ancestor = parent_of(pid);
            if ancestor == Some(std::process::id()) {
                return true;
            }
        }
        false
    }

    fn look_at(&mut self, pid: Pid) -> Option<()> {
        while self.sightings.len() >= MAX_SIGHTINGS {
            self.sightings.pop_first();
        }
        let link = PathBuf::from(format!("/proc/{pid}/exe"));
        let Ok(executable) = link.read_link() else {
            // A process that has gained privileges hides all but its command line.
            let executable = which::which(read(pid, "cmdline")?.split('\0').next()?).ok()?;
            let obstacle = executables::of_privileges(&executable.to_string_lossy(), &executable)?;
            self.sightings.entry((pid, executable)).or_default().obstacle = Some(obstacle);
            return Some(());
        };
        // Reading its maps would hold up a program that is being timed.
        if self.sightings.get(&(pid, executable.clone())).is_some_and(|sighting| sighting.has_layer) {
            return None;
        }
        let maps = read(pid, "maps")?;
        let mapped: Vec<&Path> = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..]))).collect();
        let find = |starts: &[&str]| {
            let matches = |name: &str| starts.iter().any(|start| name.starts_with(start));
            mapped.iter().copied().find(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(matches))
        };
        let (environment, sees_layer) = (read(pid, "environ")?, as_seen_by(pid, &self.layer_library).exists());
        // What was read is worthless if the process has ended or become another program meanwhile.
        if as_seen_by(pid, Path::new("/")).metadata().is_err() || link.read_link().ok()? != executable {
            return None;
        }

        let name = executable.to_string_lossy().into_owned();
        let sighting = self.sightings.entry((pid, executable)).or_default();
        sighting.has_loader |= find(&LOADERS).is_some();
        sighting.has_layer |= find(&[LIBRARY_NAME]).is_some();
        sighting.driver = sighting.driver.take().or_else(|| Some(find(&DRIVERS)?.display().to_string()));
        let other_api = || OTHER_APIS.iter().find(|(library, _)| find(&[library]).is_some()).map(|(_, api)| *api);
        sighting.other_api = sighting.other_api.or_else(other_api);

        // Until its C library is mapped, a process may not have its environment either.
        let c_library = find(&C_LIBRARIES);
        let stage = c_library.map(|_| sighting.uses_vulkan());
        if sighting.obstacle.is_some() || (stage.is_some() && stage == sighting.examined_with_vulkan) {
            return Some(());
        }
        sighting.examined_with_vulkan = stage;
        let has_variables = environment.split('\0').any(|entry| entry.split('=').next() == Some(STATUS_VARIABLE));
        let folder = self.layer_library.parent()?.display();
        sighting.obstacle = executables::of_architecture(&name, &link)
            .or_else(|| executables::of_privileges(&name, &link))
            .or_else(|| executables::of_c_library(&name, &as_seen_by(pid, c_library?)))
            .or_else(|| {
                (c_library.is_some() && !has_variables).then(|| {
                    format!(
                        "{name} was started without shaderprof's environment variables, as happens after `env -i` or \
                         sudo; move shaderprof inside whatever clears them, or set there what `shaderprof env` prints"
                    )
                })
            })
            .or_else(|| {
                (!sees_layer).then(|| {
                    format!(
                        "{name} runs in a sandbox that hides the layer's folder {folder}; let the sandbox read it, or \
                         set XDG_CACHE_HOME to a folder that it can"
                    )
                })
            });
        Some(())
    }

    /// Why the layer saw no work. `named` are the executables on the command line, which may have ended
    /// unseen, and `reported` is what the layer itself said.
    pub fn causes(&self, named: &[PathBuf], reported: Vec<String>, layer_loaded: bool) -> Causes {
        let mut certain = reported;
        let (mut likely, mut unexplained) = (Vec::new(), Vec::new());
        for ((_, executable), sighting) in &self.sightings {
            let name = executable.display();
            match sighting {
                Sighting { obstacle: Some(obstacle), .. } if sighting.uses_vulkan() => certain.push(obstacle.clone()),
                Sighting { obstacle: Some(obstacle), .. } => likely.push(obstacle.clone()),
                Sighting { has_layer: true, .. } => {}
                Sighting { has_loader: false, driver: Some(driver), .. } => certain.push(format!(
                    "{name} opens the driver {driver} directly, without the Vulkan loader library, so no layer can \
                     load; see whether it has an option to use the system's loader"
                )),
                Sighting { driver: Some(_), .. } => unexplained.push(executable.clone()),
                Sighting { other_api: Some(api), .. } => {
                    likely.push(format!("{name} uses {api}; many programs have a flag that selects Vulkan"))
                }
                _ => {}
            }
        }
        if !certain.is_empty() {
            return Causes::new(certain, true);
        }
        if layer_loaded {
            return Causes::new(likely, false);
        }
        let configured = configuration::obstacles(Some(&unexplained));
        if !unexplained.is_empty() && !configured.is_empty() {
            return Causes::new(configured, true);
        }
        if let Some(name) = unexplained.first().map(|executable| executable.display()) {
            let guesses = [
                format!("{name} cleared or changed its own environment variables before it created a Vulkan instance"),
                "it only asked which extensions there are, or its instance could not be created".into(),
                "the Vulkan loader could not open the layer; set VK_LOADER_DEBUG=error,layer to see why".into(),
            ];
            return Causes::new(guesses, false);
        }
        let of_files = named.iter().filter_map(|path| executables::of_executable(path));
        let found = of_files.chain(likely).chain(configuration::obstacles(Some(named)));
        Causes::new(found, false).or_else(&UNSEEN)
    }
}
