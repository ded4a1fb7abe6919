//! The layer's settings and the variables that carry them.

use std::env::var_os;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use shaderprof_base::DispatchId;

/// The name that vulkan-shader-profiler's layer has, so that scripts which enable it keep working.
pub const LAYER_NAME: &str = "VK_LAYER_SHADER_PROFILER";

const TRACE: &str = "SHADERPROF_TRACE";
const DRAWS: &str = "SHADERPROF_DRAWS";
const ISOLATE: &str = "SHADERPROF_ISOLATE";
const SKIP: &str = "SHADERPROF_SKIP";
const FRAMES: &str = "SHADERPROF_FRAMES";
const KILL_AFTER: &str = "SHADERPROF_KILL_AFTER";
const ZONES: &str = "SHADERPROF_ZONES";
const HEATMAP: &str = "SHADERPROF_HEATMAP";
const SAMPLE: &str = "SHADERPROF_SAMPLE";
const PROBE: &str = "SHADERPROF_PROBE";
const ON_ORDERS: &str = "SHADERPROF_ON_ORDERS";
const SWAP: &str = "SHADERPROF_SWAP";
const CAPTURE_ON_ORDERS: &str = "SHADERPROF_CAPTURE_ON_ORDERS";
const BLOCK_OWNER: &str = "SHADERPROF_BLOCK_OWNER";
const CAPTURE: &str = "SHADERPROF_CAPTURE";
const CAPTURE_EACH: &str = "SHADERPROF_CAPTURE_EACH";
const DISPATCH: &str = "SHADERPROF_DISPATCH";
const SHADER: &str = "SHADERPROF_SHADER";
const NTH: &str = "SHADERPROF_NTH";
/// This variable holds the path of the run's status file. Only the launcher sets it, and not `shaderprof env`.
pub const STATUS_VARIABLE: &str = "SHADERPROF_STATUS";

/// What goes into the trace, and where that is written.
#[derive(Clone, Debug, Default)]
pub struct Tracing {
    pub path: PathBuf,
    /// Time each draw, and not only each render pass.
    pub draws: bool,
    /// Put a barrier before each timed command, so that none overlaps another.
    pub isolate: bool,
    /// How many frames to leave out at the start.
    pub skip: u64,
    /// How many frames to record. By default all are.
    pub frames: Option<u64>,
    pub max_bytes: Option<u64>,
    /// The first process replaces an earlier file, where otherwise all add to it.
    pub replace: bool,
    /// A process with probes kills itself after this many seconds. Only `profile` sets it, for its later runs.
    pub kill_after_s: Option<u64>,
    pub probing: Probing,
    /// Nothing is traced until the launcher gives an order, which has its own path, frames and selectors.
    pub waits_for_orders: bool,
    /// The selector of the shader that orders may replace with an edited one.
    pub swapped: Option<String>,
}

/// What to measure inside the program's shaders. The results go in the trace.
#[derive(Clone, Debug, Default)]
pub struct Probing {
    /// Time the zones of marked shaders, and the regions of selected shaders that have none.
    pub zones: bool,
    /// Count and time in different executions, so that counters do not disturb the times.
    pub sample: bool,
    pub heatmap: bool,
    /// Probe only the shaders that one of these selects. If the list is empty, every shader is probed.
    pub selectors: Vec<String>,
}

impl Probing {
    pub fn is_on(&self) -> bool {
        self.zones || self.heatmap
    }
}

/// Which dispatch to capture.
#[derive(Clone, Debug)]
pub enum Selection {
    Dispatch(DispatchId),
    /// The `nth` dispatch, counted from 0, of the shaders that `selector` selects.
    Shader {
        selector: String,
        nth: u64,
    },
}

/// Asks for a shader's first dispatch whose id is at least `first_id`. The selector and the file's name have no spaces.
#[derive(Clone, Debug)]
pub struct NamedCapture {
    pub selector: String,
    pub first_id: DispatchId,
    pub file_name: String,
}

impl NamedCapture {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            selector: words.next()?.into(),
            first_id: words.next()?.parse().ok()?,
            file_name: words.next()?.into(),
        })
    }

    fn line(&self) -> String {
        format!("{} {} {}\n", self.selector, self.first_id, self.file_name)
    }
}

/// What the layer is to save, apart from a trace.
#[derive(Clone, Debug)]
pub enum Task {
    Capture {
        path: PathBuf,
        selection: Selection,
    },
    /// Several captures in one run. The events of each are kept apart in the status file.
    CaptureEach {
        folder: PathBuf,
        captures: Vec<NamedCapture>,
    },
    /// The captures that the launcher orders while the program runs.
    CaptureOnOrders,
    /// The inputs of an extracted module's dispatch are saved beside it, as vulkan-shader-profiler does.
    ExtractBuffers {
        module: PathBuf,
        file_per_binding: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub tracing: Option<Tracing>,
    pub task: Option<Task>,
    /// Each module is also saved here.
    pub shader_folder: Option<PathBuf>,
    /// The status file of the launcher's [`crate::Run`].
    pub status: Option<PathBuf>,
    /// The process that has enabled the layer in itself, to measure blocks of its own code. Each block has a launcher
    /// of its own, and between them there is none.
    pub block_owner: Option<u32>,
}

fn text(name: &str) -> Option<OsString> {
    var_os(name).filter(|value| !value.is_empty())
}

fn flag(name: &str) -> bool {
    text(name).is_some_and(|value| value != "0")
}

/// The path is made absolute, because the program may change its folder.
fn path(name: &str) -> Option<PathBuf> {
    std::path::absolute(text(name)?).ok()
}

fn number(name: &str) -> Result<Option<u64>, String> {
    let parse = |value: OsString| {
        value.to_string_lossy().trim().parse().map_err(|_| format!("{name} is {value:?}; set it to a whole number"))
    };
    text(name).map(parse).transpose()
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let block_owner = number(BLOCK_OWNER)?.map(|pid| pid as u32);
        // Its children inherit the variables, and their work is no part of its blocks.
        if block_owner.is_some_and(|owner| owner != std::process::id()) {
            return Ok(Self::default());
        }
        let selection = match text(SHADER) {
            Some(selector) => {
                Selection::Shader { selector: selector.to_string_lossy().into_owned(), nth: number(NTH)?.unwrap_or(0) }
            }
            None => Selection::Dispatch(DispatchId(number(DISPATCH)?.unwrap_or(0))),
        };
        let capture = path(CAPTURE).map(|path| match text(CAPTURE_EACH) {
            Some(list) => Task::CaptureEach {
                folder: path,
                captures: list.to_string_lossy().lines().filter_map(NamedCapture::parse).collect(),
            },
            None => Task::Capture { path, selection },
        });
        let own_trace = path(TRACE);
        // Without our variables the layer acts as vulkan-shader-profiler's, which always writes a trace.
        let vksp_trace = || match capture {
            Some(_) => None,
            None => path("VKSP_TRACE_DEST").or_else(|| std::path::absolute("vulkan-shader-profiler.trace").ok()),
        };
        let tracing = Tracing {
            path: PathBuf::new(),
            draws: flag(DRAWS),
            isolate: flag(ISOLATE),
            skip: number(SKIP)?.unwrap_or(0),
            frames: number(FRAMES)?,
            max_bytes: number("VKSP_TRACE_MAX_SIZE")?.map(|kib| kib.saturating_mul(1024)),
            replace: own_trace.is_none(),
            kill_after_s: number(KILL_AFTER)?,
            waits_for_orders: flag(ON_ORDERS),
            swapped: text(SWAP).map(|selector| selector.to_string_lossy().into_owned()),
            probing: Probing {
                zones: flag(ZONES),
                sample: flag(SAMPLE),
                heatmap: flag(HEATMAP),
                selectors: text(PROBE).unwrap_or_default().to_string_lossy().lines().map(str::to_owned).collect(),
            },
        };
        let file_per_binding = var_os("VKSP_EXTRACT_MULTIPLE_BUFFERS").is_some();
        let extract = path("VKSP_EXTRACT_BUFFERS_FROM").map(|module| Task::ExtractBuffers { module, file_per_binding });
        Ok(Self {
            tracing: own_trace.or_else(vksp_trace).map(|path| Tracing { path, ..tracing }),
            task: capture.or(flag(CAPTURE_ON_ORDERS).then_some(Task::CaptureOnOrders)).or(extract),
            shader_folder: path("VKSP_SHADER_DIR"),
            status: path(STATUS_VARIABLE),
            block_owner,
        })
    }

    /// Whether this process descends from a program that a launcher has started.
    pub fn is_under_launcher() -> bool {
        text(STATUS_VARIABLE).is_some() && text(BLOCK_OWNER).is_none()
    }

    pub fn measures_blocks(&self) -> bool {
        self.block_owner.is_some()
    }

    pub fn waits_for_orders(&self) -> bool {
        self.tracing.as_ref().is_some_and(|tracing| tracing.waits_for_orders)
    }

    /// Whether the layer may put code of its own in shaders, for which instances and devices need more features.
    pub fn rewrites_shaders(&self) -> bool {
        self.tracing.as_ref().is_some_and(|tracing| tracing.probing.is_on() || tracing.swapped.is_some())
    }

    /// Where the captures go, in the order in which the status file numbers them.
    pub fn capture_paths(&self) -> Vec<PathBuf> {
        match &self.task {
            Some(Task::Capture { path, .. }) => vec![path.clone()],
            Some(Task::CaptureEach { folder, captures }) => {
                captures.iter().map(|capture| folder.join(&capture.file_name)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Writes the output `from` at the absolute path `to` instead.
    pub(crate) fn redirect(&mut self, from: &Path, to: &Path) {
        if let Some(tracing) = self.tracing.as_mut().filter(|tracing| tracing.path == from) {
            tracing.path = to.into();
        }
        match &mut self.task {
            Some(Task::Capture { path, .. }) if path == from => *path = to.into(),
            Some(Task::CaptureEach { folder, captures }) => {
                for capture in captures.iter_mut().filter(|capture| folder.join(&capture.file_name) == from) {
                    capture.file_name = to.to_string_lossy().into_owned();
                }
            }
            _ => {}
        }
    }

    /// Each of our variables with its value, or with none if it must be unset.
    pub fn variables(&self) -> Vec<(&'static str, Option<OsString>)> {
        let tracing = self.tracing.as_ref();
        let (capture, selection, each) = match &self.task {
            Some(Task::Capture { path, selection }) => (Some(path), Some(selection), None),
            Some(Task::CaptureEach { folder, captures }) => (Some(folder), None, Some(captures)),
            _ => (None, None, None),
        };
        let (dispatch, shader, nth) = match selection {
            Some(Selection::Dispatch(id)) => (Some(*id), None, None),
            Some(Selection::Shader { selector, nth }) => (None, Some(selector.into()), Some(*nth)),
            None => (None, None, None),
        };
        let number = |value: Option<u64>| value.map(|value| value.to_string().into());
        let flag = |on: fn(&Tracing) -> bool| tracing.is_some_and(on).then(|| "1".into());
        vec![
            (TRACE, tracing.map(|tracing| tracing.path.clone().into())),
            (DRAWS, flag(|tracing| tracing.draws)),
            (ISOLATE, flag(|tracing| tracing.isolate)),
            (SKIP, number(tracing.map(|tracing| tracing.skip).filter(|&skip| skip > 0))),
            (FRAMES, number(tracing.and_then(|tracing| tracing.frames))),
            (KILL_AFTER, number(tracing.and_then(|tracing| tracing.kill_after_s))),
            (ZONES, flag(|tracing| tracing.probing.zones)),
            (SAMPLE, flag(|tracing| tracing.probing.sample)),
            (HEATMAP, flag(|tracing| tracing.probing.heatmap)),
            (
                PROBE,
                tracing
                    .map(|tracing| tracing.probing.selectors.join("\n").into())
                    .filter(|all: &OsString| !all.is_empty()),
            ),
            (ON_ORDERS, flag(|tracing| tracing.waits_for_orders)),
            (SWAP, tracing.and_then(|tracing| tracing.swapped.clone()).map(Into::into)),
            (CAPTURE_ON_ORDERS, matches!(self.task, Some(Task::CaptureOnOrders)).then(|| "1".into())),
            (CAPTURE, capture.map(Into::into)),
            (CAPTURE_EACH, each.map(|captures| captures.iter().map(NamedCapture::line).collect::<String>().into())),
            (DISPATCH, number(dispatch.map(|id| id.0))),
            (SHADER, shader),
            (NTH, number(nth)),
            (STATUS_VARIABLE, self.status.clone().map(Into::into)),
            (BLOCK_OWNER, number(self.block_owner.map(u64::from))),
        ]
    }
}
