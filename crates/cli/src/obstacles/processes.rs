//! Watches the program's processes through /proc until the layer sees work. A process that lacks the
//! layer cannot report, and after it has ended there is nothing left to examine.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::snapshot::{Pid, Snapshot, executable_of, privileged_executable, read};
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
const OTHER_APIS: [(&str, &str); 4] =
    [("libGL.so", "OpenGL"), ("libEGL.so", "OpenGL"), ("libOpenCL.so", "OpenCL"), ("libcuda.so", "CUDA")];
/// A wrapper such as `xvfb-run` starts one of these beside the program. That it uses OpenGL explains nothing.
const DISPLAY_SERVERS: [&str; 6] = ["Xvfb", "Xorg", "Xephyr", "Xwayland", "Xvnc", "weston"];

const UNSEEN: [&str; 4] = [
    "the program ended before it used Vulkan, or uses another API; many have a flag that selects Vulkan",
    "there is no Vulkan driver; `shaderprof doctor` shows what is missing",
    "the work was handed to a process that shaderprof did not start, such as Steam, a container or a window that was \
     already open; start that one with the variables that `shaderprof env` prints",
    "a script, a sandbox or the program itself removed those variables",
];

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
        self.has_loader || self.has_layer || self.driver.is_some()
    }

    /// A library counts even after it has been unloaded again.
    fn update(&mut self, now: &Snapshot) {
        self.has_loader |= now.library(&LOADERS).is_some();
        self.has_layer |= now.library(&[LIBRARY_NAME]).is_some();
        self.driver = self.driver.take().or_else(|| Some(now.library(&DRIVERS)?.display().to_string()));
        let other_api = OTHER_APIS.iter().find(|(library, _)| now.library(&[library]).is_some());
        self.other_api = self.other_api.or(other_api.map(|(_, api)| *api));

        let stage = now.c_library().map(|_| self.uses_vulkan());
        if self.obstacle.is_none() && (stage.is_none() || stage != self.examined_with_vulkan) {
            (self.obstacle, self.examined_with_vulkan) = (now.obstacle(), stage);
        }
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

fn parent_of(pid: Pid) -> Option<Pid> {
    read(pid, "stat")?.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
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

    fn look_at(&mut self, pid: Pid) {
        while self.sightings.len() >= MAX_SIGHTINGS {
            self.sightings.pop_first();
        }
        let Some(executable) = executable_of(pid) else {
            if let Some((executable, obstacle)) = privileged_executable(pid) {
                self.sightings.entry((pid, executable)).or_default().obstacle = Some(obstacle);
            }
            return;
        };
        let sighting = self.sightings.entry((pid, executable.clone())).or_default();
        // Reading its maps would hold up a program that is being timed.
        if !sighting.has_layer
            && let Some(snapshot) = Snapshot::take(pid, executable, &self.layer_library)
        {
            sighting.update(&snapshot);
        }
    }

    /// A layer that has lost its variables loads, but cannot say so itself.
    pub fn saw_layer(&self) -> bool {
        self.sightings.values().any(|sighting| sighting.has_layer)
    }

    /// Why the layer saw no work. `named` are the executables on the command line, which may have ended
    /// unseen, and `reported` is what the layer itself said.
    pub fn causes(&self, named: &[PathBuf], reported: Vec<String>, layer_joined: bool) -> Causes {
        let mut certain = reported;
        let (mut likely, mut unexplained) = (Vec::new(), Vec::new());
        for ((_, executable), sighting) in &self.sightings {
            let name = executable.display();
            match sighting {
                Sighting { obstacle: Some(obstacle), .. } if sighting.uses_vulkan() => certain.push(obstacle.clone()),
                Sighting { obstacle: Some(obstacle), .. } => likely.push(obstacle.clone()),
                Sighting { has_layer: true, .. } if layer_joined => {}
                Sighting { has_layer: true, .. } => certain.push(format!(
                    "{name} removed or changed the SHADERPROF_* variables that tell the layer what to do, or crashed \
                     while it created its instance; see whether it has an option to keep its environment"
                )),
                Sighting { has_loader: false, driver: Some(driver), .. } => certain.push(format!(
                    "{name} opens the driver {driver} directly, without the Vulkan loader library, so no layer can \
                     load; see whether it has an option to use the system's loader"
                )),
                Sighting { driver: Some(_), .. } => unexplained.push(executable.clone()),
                _ if DISPLAY_SERVERS.iter().any(|server| executable.ends_with(server)) => {}
                Sighting { other_api: Some(api), .. } => {
                    likely.push(format!("{name} uses {api}; many programs have a flag that selects Vulkan"))
                }
                _ => {}
            }
        }
        if !certain.is_empty() {
            return Causes::new(certain, true);
        }
        if layer_joined {
            return Causes::new(likely, false);
        }
        let configured = configuration::obstacles(Some(&unexplained));
        if !unexplained.is_empty() && !configured.is_empty() {
            return Causes::new(configured, true);
        }
        if let Some(name) = unexplained.first().map(|executable| executable.display()) {
            let guesses = [
                format!(
                    "{name} cleared or changed its own environment variables before it created a Vulkan instance; see \
                     whether it has an option to keep them"
                ),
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
