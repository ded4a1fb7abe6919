//! Watches the program's processes from outside until the layer sees work. A process that lacks the
//! layer cannot report, and after it has ended there is nothing left to examine.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use shaderprof_os::processes::{self, Pid, executable_of, parent_of};

use super::causes::Causes;
use super::snapshot::{Snapshot, privileged_executable};
use super::{configuration, executables};
use crate::layer::{LIBRARY_NAME, Layer};

/// The interval between looks is the run's age divided by this. So they are frequent at first, when a short program
/// could be missed, and grow rarer.
const AGE_PER_INTERVAL: u32 = 10;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(4);
const LONGEST_INTERVAL: Duration = Duration::from_millis(50);
const MAX_PROCESSES: usize = 1024;

/// Libraries are recognised by the starts of their file names.
pub(super) const LOADERS: [&str; 2] = ["libvulkan.so", "libvulkan-"];
pub(super) const DRIVERS: [&str; 4] = ["libvulkan_", "libvk_swiftshader", "amdvlk", "libmali"];
const OTHER_APIS: [(&str, &str); 4] =
    [("libGL.so", "OpenGL"), ("libEGL.so", "OpenGL"), ("libOpenCL.so", "OpenCL"), ("libcuda.so", "CUDA")];
/// A wrapper such as `xvfb-run` starts one of these beside the program. That it uses OpenGL explains nothing.
const DISPLAY_SERVERS: [&str; 6] = ["Xvfb", "Xorg", "Xephyr", "Xwayland", "Xvnc", "weston"];

/// The usual causes, for a run in which no process was seen to use Vulkan.
const UNSEEN: [&str; 4] = [
    "the program ended before it used Vulkan, or uses another API; many have a flag that selects Vulkan",
    "there is no Vulkan driver; `shaderprof doctor` shows what is missing",
    "the work was handed to a process that shaderprof did not start, such as Steam, a container or a window that was \
     already open; start that one with the variables that `shaderprof env` prints",
    "a script, a sandbox or the program itself removed those variables",
];

/// What has been seen of one executable in one process.
#[derive(Default)]
struct ProcessFacts {
    has_loader: bool,
    has_layer: bool,
    driver: Option<String>,
    other_api: Option<&'static str>,
    obstacle: Option<String>,
    /// Whether it used Vulkan when its files were last examined. They are examined again when it begins to.
    examined_with_vulkan: Option<bool>,
}

impl ProcessFacts {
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

        let uses_vulkan = now.c_library().map(|_| self.uses_vulkan());
        if self.obstacle.is_none() && (uses_vulkan.is_none() || uses_vulkan != self.examined_with_vulkan) {
            (self.obstacle, self.examined_with_vulkan) = (now.obstacle(), uses_vulkan);
        }
    }
}

/// Collects what can be seen of the program's processes from outside.
pub struct Observer {
    layer_library: PathBuf,
    started: Instant,
    shortest_interval: Duration,
    next_look: Instant,
    /// Says of each process on the machine whether it descends from us. Orphans stay ours, so this never changes.
    descends: HashMap<Pid, bool>,
    facts_by_process: BTreeMap<(Pid, PathBuf), ProcessFacts>,
}

impl Observer {
    /// It must be made before the program starts. One that `runs_long` is looked at rarely even then, so as not to slow
    /// its loading.
    pub fn new(layer: &Layer, runs_long: bool) -> Self {
        let (started, shortest_interval) =
            (Instant::now(), if runs_long { LONGEST_INTERVAL } else { SHORTEST_INTERVAL });
        Self {
            layer_library: layer.folder.join(LIBRARY_NAME),
            started,
            shortest_interval,
            next_look: started + shortest_interval,
            descends: processes::all().map(|pid| (pid, false)).collect(),
            facts_by_process: BTreeMap::new(),
        }
    }

    /// Looks at the processes if that is due, and gives the time until it is due again.
    pub fn look(&mut self) -> Duration {
        if Instant::now() >= self.next_look {
            self.descends = processes::all().map(|pid| (pid, self.is_descendant(pid))).collect();
            let descendants: Vec<Pid> = self.descends.iter().filter(|(_, is)| **is).map(|(pid, _)| *pid).collect();
            for pid in descendants {
                self.look_at(pid);
            }
            let is_worth_keeping =
                |facts: &ProcessFacts| facts.uses_vulkan() || facts.obstacle.is_some() || facts.other_api.is_some();
            self.facts_by_process.retain(|(pid, _), facts| self.descends.contains_key(pid) || is_worth_keeping(facts));
            let interval = (self.started.elapsed() / AGE_PER_INTERVAL).clamp(self.shortest_interval, LONGEST_INTERVAL);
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
        while self.facts_by_process.len() >= MAX_PROCESSES {
            self.facts_by_process.pop_first();
        }
        let Some(executable) = executable_of(pid) else {
            if let Some((executable, obstacle)) = privileged_executable(pid) {
                self.facts_by_process.entry((pid, executable)).or_default().obstacle = Some(obstacle);
            }
            return;
        };
        let facts = self.facts_by_process.entry((pid, executable.clone())).or_default();
        // Reading its maps would hold up a program that is being timed.
        if !facts.has_layer
            && let Some(snapshot) = Snapshot::take(pid, executable, &self.layer_library)
        {
            facts.update(&snapshot);
        }
    }

    /// A layer that has lost its variables loads, but cannot say so itself.
    pub fn saw_layer(&self) -> bool {
        self.facts_by_process.values().any(|facts| facts.has_layer)
    }

    /// Why the layer saw no work. `named` are the executables on the command line, which may have ended
    /// unseen, and `reported` is what the layer itself said.
    pub fn causes(&self, named: &[PathBuf], reported: Vec<String>, layer_joined: bool) -> Causes {
        let mut certain = reported;
        let (mut likely, mut unexplained) = (Vec::new(), Vec::new());
        for ((_, executable), facts) in &self.facts_by_process {
            let name = executable.display();
            match facts {
                ProcessFacts { obstacle: Some(obstacle), .. } if facts.uses_vulkan() => certain.push(obstacle.clone()),
                ProcessFacts { obstacle: Some(obstacle), .. } => likely.push(obstacle.clone()),
                ProcessFacts { has_layer: true, .. } if layer_joined => {}
                ProcessFacts { has_layer: true, .. } => certain.push(format!(
                    "{name} removed or changed the SHADERPROF_* variables that tell the layer what to do, or crashed \
                     while it created its instance; see whether it has an option to keep its environment"
                )),
                ProcessFacts { has_loader: false, driver: Some(driver), .. } => certain.push(format!(
                    "{name} opens the driver {driver} directly, without the Vulkan loader library, so no layer can \
                     load; see whether it has an option to use the system's loader"
                )),
                ProcessFacts { driver: Some(_), .. } => unexplained.push(executable.clone()),
                _ if DISPLAY_SERVERS.iter().any(|server| executable.ends_with(server)) => {}
                ProcessFacts { other_api: Some(api), .. } => {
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
        Causes::new(found, false).with_likely(&UNSEEN)
    }
}
