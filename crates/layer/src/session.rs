//! The state of one process: its settings, its counters, and the thread that writes.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_queue::SegQueue;
use parking_lot::Mutex;
use shaderprof_base::{ObjectId, now_ns, printable};
use shaderprof_launch::{self as launch, OwnedPath, Settings, Status};
use vulkanalia::vk;

use crate::capture::Capturers;
use crate::linux;
use crate::stack::on_own_stack;
use crate::timing::{Collector, Event, Patience};

/// Well inside the 250 ms by which a killed program's trace may lag.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// In commands that wait to be written. The writer is woken early at the first number.
const WAKE_BACKLOG: usize = 1 << 13;
const MAX_BACKLOG: usize = 1 << 15;

static CURRENT: Mutex<Option<&'static Session>> = Mutex::new(None);

thread_local! {
    /// A signal handler that calls `exit` here would wait for this thread itself.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

fn busy(work: impl FnOnce()) {
    BUSY.set(true);
    work();
    BUSY.set(false);
}

#[derive(Default)]
struct Lifetime {
    instances: usize,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub struct Session {
    pid: u32,
    pub settings: Settings,
    pub status: Option<Status>,
    pub capturer: Option<Capturers>,
    pub collector: Mutex<Collector>,
    events: SegQueue<Event>,
    backlog: AtomicUsize,
    lifetime: Mutex<Lifetime>,
    /// The writer's thread runs.
    awake: AtomicBool,
    exit_hook_armed: AtomicBool,
    exiting: AtomicBool,
    submits: AtomicU64,
    /// The process may end now without another call to us.
    winding_down: AtomicBool,
    stopped: AtomicBool,
    /// The launcher has been told that there is work in the trace.
    has_worked: AtomicBool,
    frame: AtomicU64,
    presents: AtomicBool,
    last_id: AtomicU64,
    pub devices: AtomicU32,
    pub modules: AtomicU32,
    pub dispatches: AtomicU64,
}

/// Prints one line on the program's standard error, which may be closed.
pub fn say(message: &str) {
    let _ = std::io::stderr().write_all(format!("shaderprof: {}\n", printable(message)).as_bytes());
}

/// Runs our own bookkeeping. If that panics, recording stops and the program goes on.
#[inline]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn stop() {
        if let Some(session) = Session::existing() {
            session.stop("shaderprof hit an internal error; please report it");
        }
    }
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| stop()).ok()
}

/// The settings, and the status of the launcher's run if there is one. The error says why this
/// process must leave the outputs alone.
fn join_run() -> Result<(Settings, Option<Status>), String> {
    let mut settings = Settings::from_environment()?;
    let status = settings.status.as_deref().map(Status::join).transpose()?;
    match (&status, &settings.tracing) {
        (Some(status), _) => status.reach_outputs(&mut settings).inspect_err(|error| status.send_obstacle(error))?,
        (None, Some(tracing)) if OwnedPath::is_taken(&tracing.path) => {
            return Err(format!("{} belongs to a shaderprof command that is still running", tracing.path.display()));
        }
        (None, _) => {}
    }
    Ok((settings, status))
}

extern "C" fn on_exit() {
    guard(|| {
        let session = Session::existing()?;
        session.exiting.store(true, Relaxed);
        // One of several registrations does the work.
        (!BUSY.get() && session.exit_hook_armed.swap(false, Relaxed)).then(|| session.wind_down())
    });
}

impl Session {
    /// A forked child inherits the memory of its parent's session, but not its thread.
    fn existing() -> Option<&'static Self> {
        CURRENT.lock().filter(|session| session.pid == std::process::id())
    }

    /// The session, for a new instance. Each call is paired with [`Self::release`].
    pub fn acquire() -> &'static Self {
        let mut current = CURRENT.lock();
        let ours = current.filter(|session| session.pid == std::process::id());
        let session = *current.insert(ours.unwrap_or_else(Self::start));
        drop(current);

        let mut lifetime = session.lifetime.lock();
        lifetime.instances += 1;
        session.winding_down.store(false, Relaxed);
        if lifetime.thread.is_none() {
            session.awake.store(true, Relaxed);
            let thread = linux::spawn(|| session.write_while_awake());
            lifetime.thread =
                thread.map_err(|error| session.stop(&format!("no thread could be started: {error}"))).ok();
        }
        session.renew_exit_hook();
        session
    }

    pub fn release(&self) {
        let mut lifetime = self.lifetime.lock();
        lifetime.instances -= 1;
        if lifetime.instances == 0 {
            self.awake.store(false, Relaxed);
            if let Some(thread) = lifetime.thread.take() {
                thread.thread().unpark();
                let _ = thread.join();
            }
            self.wind_down();
        }
    }

    /// Tells the launcher why a program that loaded the layer has no instance.
    pub fn report_failed_instance(result: vk::Result) {
        let process = linux::process_name();
        let current = CURRENT.lock();
        // A process with a session has had an instance, and would leave the run if it opened the status twice.
        if current.is_none_or(|session| session.pid != std::process::id())
            && let Ok(Settings { status: Some(path), .. }) = Settings::from_environment()
            && let Ok(status) = Status::join(&path)
        {
            let advice = "see whether it runs without shaderprof";
            status.send_obstacle(&format!("vkCreateInstance failed in {process} with {result:?}; {advice}"));
        }
    }

    fn start() -> &'static Self {
        let (settings, status) = join_run().unwrap_or_else(|error| {
            say(&format!("{error}. Nothing is recorded."));
            Default::default()
        });
        let capturer = settings.task.clone().map(|task| Capturers::new(task, status.clone()));
        let session =
            Box::leak(Box::new(Self { pid: std::process::id(), settings, status, capturer, ..Self::default() }));
        session.collector.lock().open(session);
        session
    }

    fn write_while_awake(&self) {
        while self.awake.load(Relaxed) {
            std::thread::park_timeout(POLL_INTERVAL);
            guard(|| self.collector.lock().collect(self, Patience::None));
        }
    }

    /// Does the writer's work on one of the program's threads.
    pub fn collect(&self, patience: Patience) {
        busy(|| on_own_stack(|| self.collector.lock().collect(self, patience)));
    }

    fn wind_down(&self) {
        self.winding_down.store(true, Relaxed);
        self.collect(Patience::Exit);
        self.capturer.iter().for_each(|capturer| capturer.report_counts(self.dispatches.load(Relaxed)));
    }

    pub fn is_winding_down(&self) -> bool {
        self.winding_down.load(Relaxed)
    }

    /// The layers and the driver below may have destroyed their statics, so Vulkan must be left alone.
    pub fn is_exiting(&self) -> bool {
        self.exiting.load(Relaxed)
    }

    /// Exit handlers run in reverse order. Ours should precede those of libraries that have just
    /// loaded, and of statics that have just been made, so that our thread stops calling them in time.
    pub fn renew_exit_hook(&self) {
        self.exit_hook_armed.store(true, Relaxed);
        linux::at_exit(on_exit);
    }

    /// Renews the exit hook ever more rarely, and whenever the program submits after the hook has run.
    pub fn count_submit(&self) {
        if (self.submits.fetch_add(1, Relaxed) + 1).is_power_of_two() || !self.exit_hook_armed.load(Relaxed) {
            self.renew_exit_hook();
        }
    }

    /// Ends the recording, with one message.
    pub fn stop(&self, reason: &str) {
        if !self.stopped.swap(true, Relaxed) {
            say(&format!("recording stopped: {reason}. The program goes on."));
            self.status.iter().for_each(Status::send_recording_stopped);
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub fn new_id(&self) -> ObjectId {
        ObjectId(self.last_id.fetch_add(1, Relaxed) + 1)
    }

    pub fn send(&self, event: Event) {
        let weight = event.weight();
        busy(|| self.events.push(event));
        let backlog = self.backlog.fetch_add(weight, Relaxed) + weight;
        if backlog >= WAKE_BACKLOG && backlog - weight < WAKE_BACKLOG {
            let lifetime = self.lifetime.try_lock();
            lifetime.iter().flat_map(|lifetime| &lifetime.thread).for_each(|thread| thread.thread().unpark());
        }
    }

    /// If the writer has fallen far behind, the submitting thread does its work. That bounds our memory.
    pub fn relieve_writer(&self) {
        if self.backlog.load(Relaxed) >= MAX_BACKLOG {
            self.collect(Patience::None);
        }
    }

    /// The events so far. Later ones wait, so that a busy program cannot keep the collector going.
    pub fn take_events(&self) -> impl Iterator<Item = Event> {
        self.backlog.store(0, Relaxed);
        (0..self.events.len()).map_while(|_| self.events.pop())
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Sends an event that only the trace needs.
    pub fn trace(&self, event: impl FnOnce() -> Event) {
        if self.traces() {
            self.send(event());
        }
    }

    /// The trace is being written, or will be once the skipped frames have passed.
    pub fn traces(&self) -> bool {
        let before_end = |tracing: &launch::Tracing| {
            tracing.frames.is_none_or(|frames| self.frame.load(Relaxed) < tracing.skip.saturating_add(frames))
        };
        !self.is_stopped() && self.settings.tracing.as_ref().is_some_and(before_end)
    }

    pub fn probing(&self) -> Option<&launch::Probing> {
        self.settings.tracing.as_ref().map(|tracing| &tracing.probing).filter(|probing| probing.is_on())
    }

    /// What is submitted now goes in the trace.
    pub fn in_window(&self) -> bool {
        self.traces() && self.settings.tracing.as_ref().is_some_and(|tracing| self.frame.load(Relaxed) >= tracing.skip)
    }

    /// Runs a call of the program's as a CPU slice.
    pub fn cpu_slice<T>(&self, name: &'static str, call: impl FnOnce() -> T) -> T {
        let start = now_ns();
        let result = call();
        self.trace(|| Event::Cpu { thread: linux::thread_id(), name, start, end: now_ns() });
        result
    }

    /// The program has a surface, so its frames end at presents.
    pub fn expect_presents(&self) {
        self.presents.store(true, Relaxed);
    }

    pub fn presented(&self) {
        if self.in_window() {
            self.send(Event::Frame { number: self.frame.load(Relaxed), at: now_ns() });
        }
        self.frame.fetch_add(1, Relaxed);
    }

    /// Without a surface, each submit of work ends a frame.
    pub fn submitted_work(&self) {
        if let Some(status) = &self.status
            && !self.has_worked.load(Relaxed)
            && (self.settings.tracing.is_none() || self.in_window())
        {
            self.has_worked.store(true, Relaxed);
            status.send_worked();
        }
        if !self.presents.load(Relaxed) {
            self.frame.fetch_add(1, Relaxed);
        }
    }
}
