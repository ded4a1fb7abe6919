//! Which dispatches the user wants captured, and what the launcher hears about each.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use shaderprof_base::DispatchId;
use shaderprof_capture::vksp::{self, Imported};
use shaderprof_launch::{CaptureFailure, Event, NamedCapture, OrderedCapture, Selection, Status, Task};
use shaderprof_trace::ShaderInfo;

use crate::session::say;
use crate::stack::on_own_stack;
use crate::tracking::Program;

/// All the captures that one process is asked for. They count dispatches across its devices.
pub struct Requests(Mutex<RequestList>);

/// The requests of one window. Command buffers can refer to them for good, so they are never freed.
#[derive(Clone, Copy)]
pub struct RequestList(&'static [Request]);

/// What capture attaches to a program: for each request, whether the launcher has been told the shader's name.
struct Announced(Vec<AtomicBool>);

impl Requests {
    pub fn new(task: Task, status: Option<Status>) -> Self {
        let of = |requests: Vec<Request>| Self(Mutex::new(RequestList(requests.leak())));
        let (folder, captures) = match task {
            Task::CaptureEach { folder, captures } => (folder, captures),
            Task::CaptureOnOrders => return of(Vec::new()),
            task => return of(vec![Request::new(task, status)]),
        };
        let one = |(index, NamedCapture { selector, first_id, file_name })| {
            let task =
                Task::Capture { path: folder.join(file_name), selection: Selection::Shader { selector, nth: 0 } };
            Request { first_id, ..Request::new(task, status.as_ref().map(|status| status.for_capture(index))) }
        };
        of(captures.into_iter().enumerate().map(one).collect())
    }

    /// Puts the captures of a new window in the place of those before.
    pub fn replace(&self, captures: Vec<OrderedCapture>, status: &Status) {
        let request = |OrderedCapture { index, selector, groups, file }| {
            let task = Task::Capture { path: file.reach().ok()?, selection: Selection::Shader { selector, nth: 0 } };
            Some(Request { groups, ..Request::new(task, Some(status.for_capture(index))) })
        };
        *self.0.lock() = RequestList(captures.into_iter().filter_map(request).collect::<Vec<_>>().leak());
    }

    pub fn current(&self) -> RequestList {
        *self.0.lock()
    }
}

impl RequestList {
    pub(super) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn selects_by_shader(&self) -> bool {
        self.0.iter().any(|request| request.selector().is_some())
    }

    /// Tells the launcher if it has selected this shader, which is not a compute shader.
    pub(super) fn refuse_if_selected(&self, shader: &ShaderInfo) {
        for request in self.0 {
            let is_selected = request.selector().is_some_and(|selector| shader.is_selected_by(selector));
            if is_selected && !request.has_refused_stage.swap(true, Relaxed) {
                request.tell(Event::NotCompute { name: shader.name.clone(), stage: shader.stage });
            }
        }
    }

    /// The request that chooses this dispatch. It is called once for each dispatch, since requests count them.
    /// Without a `size`, a request takes a dispatch of any size.
    pub(super) fn choosing(
        &self,
        dispatch_id: DispatchId,
        size: Option<[u32; 3]>,
        program: &Program,
        shader: Option<&ShaderInfo>,
    ) -> Option<&'static Request> {
        let announced = program.attachments.get_or_attach(|| Announced(self.0.iter().map(|_| false.into()).collect()));
        let mut chosen = None;
        for (index, request) in self.0.iter().enumerate() {
            let has_its_size = size.zip(request.groups).is_none_or(|(size, wanted)| size == wanted);
            if has_its_size && request.chooses(dispatch_id, shader, announced.0.get(index)) {
                chosen = chosen.or(Some(request));
            }
        }
        chosen
    }

    /// Tells the launcher how many dispatches there were, so that it can explain a capture that did not happen.
    pub fn report_counts(&self, dispatches: u64) {
        for request in self.0 {
            request.report_counts(dispatches);
        }
    }
}

pub(super) struct Request {
    pub task: Task,
    /// For vulkan-shader-profiler's way of extracting buffers, the module that names the dispatch.
    pub imported: Option<Imported>,
    status: Option<Status>,
    /// This is `None` if the module that names the dispatch cannot be read.
    selection: Option<Selection>,
    /// Earlier dispatches do not count.
    first_id: DispatchId,
    /// The size that it prefers.
    groups: Option<[u32; 3]>,
    has_refused_stage: AtomicBool,
    /// How many dispatches of the selected shader have been recorded.
    matching: AtomicU64,
    is_claimed: AtomicBool,
}

impl Request {
    fn new(task: Task, status: Option<Status>) -> Self {
        let (selection, imported) = match &task {
            Task::Capture { selection, .. } => (Some(selection.clone()), None),
            Task::CaptureEach { .. } | Task::CaptureOnOrders => (None, None),
            Task::ExtractBuffers { module, .. } => {
                let imported = vksp::read_module(module, vksp::DEFAULT_TARGET_ENV).and_then(vksp::import);
                let imported = imported.map_err(|error| say(&format!("{}: {error}", module.display()))).ok();
                (imported.as_ref().map(|imported| Selection::Dispatch(imported.dispatch.id)), imported)
            }
        };
        let (first_id, has_refused_stage, matching, is_claimed) = Default::default();
        Self { task, imported, status, selection, first_id, groups: None, has_refused_stage, matching, is_claimed }
    }

    fn selector(&self) -> Option<&str> {
        if let Some(Selection::Shader { selector, .. }) = &self.selection { Some(selector) } else { None }
    }

    fn chooses(&self, dispatch_id: DispatchId, shader: Option<&ShaderInfo>, is_announced: Option<&AtomicBool>) -> bool {
        match (&self.selection, shader) {
            _ if dispatch_id < self.first_id => false,
            (Some(Selection::Dispatch(id)), _) => *id == dispatch_id,
            (Some(Selection::Shader { selector, nth }), Some(shader)) => {
                if is_announced
                    .is_some_and(|is_announced| !is_announced.load(Relaxed) && !is_announced.swap(true, Relaxed))
                {
                    on_own_stack(|| self.tell(Event::Shader(shader.name.clone())));
                }
                shader.is_selected_by(selector) && self.matching.fetch_add(1, Relaxed) == *nth
            }
            _ => false,
        }
    }

    /// Returns true only once, and in only one of the run's processes.
    pub fn claim(&self) -> bool {
        !self.is_claimed.swap(true, Relaxed) && self.launcher().is_none_or(Status::claim_capture)
    }

    /// The launcher, if it is waiting for this capture.
    fn launcher(&self) -> Option<&Status> {
        self.status.as_ref().filter(|_| matches!(self.task, Task::Capture { .. }))
    }

    pub fn tell(&self, event: Event) {
        match (self.launcher(), event) {
            (Some(status), event) => status.send(&event),
            (None, Event::CaptureFailed(failure)) => say(&failure.to_string()),
            (None, _) => {}
        }
    }

    pub fn fail(&self, dispatch_id: DispatchId, reason: &str) {
        self.tell(Event::CaptureFailed(CaptureFailure::Refused { dispatch: dispatch_id, reason: reason.into() }));
    }

    fn report_counts(&self, dispatches: u64) {
        self.tell(Event::Counted { dispatches, matching: self.matching.load(Relaxed) });
        if let Some(imported) =
            self.imported.as_ref().filter(|_| dispatches > 0 && !self.is_claimed.swap(true, Relaxed))
        {
            self.fail(
                imported.dispatch.id,
                &format!("the program recorded {dispatches} dispatches, and did not run it"),
            );
        }
    }
}
