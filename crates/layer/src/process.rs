//! Starts and ends the layer's work in one process, and decides which tools each device gets.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use shaderprof_launch::{Order, OwnedPath, Settings, Status};
use shaderprof_os::{processes, threads};
use vulkanalia::vk;

use crate::capture::{Capture, Requests};
use crate::device::Device;
use crate::probing::Probing;
use crate::recording::{Collector, ProfiledDevice, Round, Tool};
use crate::session::{INTERNAL_ERROR, Session, critical_section, is_in_critical_section, say};
use crate::stack::on_own_stack;
use crate::swapping::{Comparison, FragmentLogs, Swapping};
use crate::timing::{Repetition, Timing};

/// This is well inside the 250 ms by which a killed program's trace may lag.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

static CURRENT: Mutex<Option<&'static Process>> = Mutex::new(None);
/// The exit handler has been registered since it last did its work.
static IS_EXIT_HANDLER_ARMED: AtomicBool = AtomicBool::new(false);

pub struct Process {
    pid: u32,
    pub session: &'static Session,
    collector: Collector,
    capture_requests: Option<Requests>,
    comparison: Option<Comparison>,
    /// How much of the status file has been searched for orders.
    orders_read: Mutex<u64>,
    /// The collector's thread runs while the program has an instance.
    instances: Mutex<(usize, Option<JoinHandle<()>>)>,
    keeps_polling: AtomicBool,
}

/// Runs our own bookkeeping inside a hook. If that panics, recording stops and the program goes on.
#[inline]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn stop() {
        if let Some(process) = Process::existing() {
            process.session.stop(INTERNAL_ERROR);
        }
    }
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| stop()).ok()
}

impl Process {
    /// A forked child inherits its parent's memory but not its threads, so it starts afresh.
    fn existing() -> Option<&'static Self> {
        CURRENT.lock().filter(|process| process.pid == std::process::id())
    }

    fn start() -> &'static Self {
        let (settings, status) = join_run().unwrap_or_else(|error| {
            say(&format!("{error}. Nothing is recorded."));
            Default::default()
        });
        let capture_requests = settings.task.clone().map(|task| Requests::new(task, status.clone()));
        let session = Box::leak(Box::new(Session::new(settings, status)));
        Box::leak(Box::new(Self {
            pid: std::process::id(),
            session,
            collector: Collector::new(session),
            capture_requests,
            comparison: session.swapped().map(|selector| Comparison::new(session, selector)),
            orders_read: Mutex::new(0),
            instances: Mutex::default(),
            keeps_polling: false.into(),
        }))
    }

    /// Counts a new instance. Each call is paired with [`Self::remove_instance`].
    pub fn add_instance() -> &'static Self {
        let mut current = CURRENT.lock();
        let ours = current.filter(|process| process.pid == std::process::id());
        let process = *current.insert(ours.unwrap_or_else(Self::start));
        drop(current);

        let (count, thread) = &mut *process.instances.lock();
        *count += 1;
        process.collector.expect_more();
        if thread.is_none() {
            process.set_listening(true);
            // An order that was given before the program started must hold from its first call on.
            process.obey_orders();
            process.keeps_polling.store(true, Relaxed);
            let started = threads::spawn(|| process.poll());
            *thread =
                started.map_err(|error| process.session.stop(&format!("no thread could be started: {error}"))).ok();
            process.session.pacing.set_thread(thread.as_ref().map(|thread| thread.thread().clone()));
        }
        renew_exit_handler();
        process
    }

    pub fn remove_instance(&self) {
        let (count, thread) = &mut *self.instances.lock();
        *count -= 1;
        if *count == 0 {
            self.keeps_polling.store(false, Relaxed);
            self.session.pacing.set_thread(None);
            if let Some(thread) = thread.take() {
                thread.thread().unpark();
                let _ = thread.join();
            }
            self.finish();
            self.set_listening(false);
        }
    }

    /// Gives a new device the tools that the run asks for. A new tool is added here.
    pub fn add_device(
        &'static self,
        device: Arc<Device>,
        probing: Option<Probing>,
        logs: Option<FragmentLogs>,
    ) -> Arc<ProfiledDevice> {
        let mut tools: Vec<Box<dyn Tool>> = Vec::new();
        if let Some(tracing) = &self.session.settings.tracing {
            tools.push(Box::new(Timing::new(tracing)));
        }
        if self.session.settings.measures_blocks() {
            tools.push(Box::new(Repetition));
        }
        if let Some(probing) = probing {
            tools.push(Box::new(probing));
        }
        if let Some(requests) = &self.capture_requests {
            tools.push(Box::new(Capture::new(requests)));
        }
        if let Some((comparison, logs)) = self.comparison.as_ref().zip(logs) {
            tools.push(Box::new(Swapping::new(comparison, logs)));
        }
        let device = Arc::new(ProfiledDevice::new(device, tools));
        self.collector.add_device(device.clone());
        renew_exit_handler();
        device
    }

    /// Writes what is left of an idle device's work, and destroys our objects on it.
    pub fn remove_device(&self, device: &ProfiledDevice) {
        device.is_being_destroyed.store(true, Relaxed);
        self.collect_here(Round::DeviceDestroyed(device.id));
        device.release();
    }

    fn poll(&self) {
        while self.keeps_polling.load(Relaxed) {
            std::thread::park_timeout(POLL_INTERVAL);
            self.session.guard(|| self.obey_orders());
            self.session.pacing.serve(|is_urgent| {
                self.session.guard(|| self.collector.collect(if is_urgent { Round::Urgent } else { Round::Routine }));
            });
        }
    }

    fn obey_orders(&self) {
        let session = self.session;
        let Some(status) = session.status.as_ref().filter(|_| session.settings.waits_for_orders()) else { return };
        let orders = status.read_orders(&mut self.orders_read.lock());
        // A process that joins late finds windows that are long over.
        let last_of_windows = orders.iter().rposition(|order| matches!(order, Order::Open(_) | Order::Close));
        // The folder of a block that was given up may be gone too.
        let may_open = || !session.is_stopped() && !status.is_over();
        for (index, order) in orders.into_iter().enumerate() {
            let set_captures = |captures| {
                if let Some(requests) = &self.capture_requests {
                    requests.replace(captures, status);
                }
            };
            match order {
                Order::Swap(swap) => {
                    if let Some(comparison) = &self.comparison {
                        comparison.obey(swap);
                    }
                }
                Order::Open(window) if Some(index) == last_of_windows && may_open() => {
                    let open = || self.collector.open_window(&window, || set_captures(window.captures.clone()));
                    critical_section(|| on_own_stack(open));
                }
                Order::Open(_) | Order::Close => {
                    session.frames.close_window();
                    set_captures(Vec::new());
                    // The launcher of a later block has not heard of it.
                    if session.is_stopped() && session.settings.measures_blocks() {
                        status.send_recording_stopped();
                    }
                }
            }
        }
    }

    fn set_listening(&self, is_listening: bool) {
        if let Some(status) = self.session.status.as_ref().filter(|_| self.session.settings.measures_blocks()) {
            status.set_listening(is_listening);
        }
    }

    /// Does the collector's work on one of the program's threads.
    fn collect_here(&self, round: Round) {
        critical_section(|| on_own_stack(|| self.collector.collect(round)));
    }

    /// Completes the outputs, since the process may now end without another call to us.
    fn finish(&self) {
        self.collect_here(Round::Exit);
        if let Some(requests) = &self.capture_requests {
            requests.current().report_counts(self.session.dispatches.load(Relaxed));
        }
    }

    /// Tells the launcher why a program that loaded the layer has no instance.
    pub fn report_failed_instance(result: vk::Result) {
        let name = processes::own_name();
        let current = CURRENT.lock();
        // A process that has had an instance would leave the run if it opened the status twice.
        if current.is_none_or(|process| process.pid != std::process::id())
            && let Ok(Settings { status: Some(path), block_owner, .. }) = Settings::from_environment()
            && let Ok(status) = Status::join(&path, block_owner.is_some())
        {
            let advice = "see whether it runs without shaderprof";
            status.send_obstacle(&format!("vkCreateInstance failed in {name} with {result:?}; {advice}"));
        }
    }
}

/// The settings, and the status of the launcher's run if there is one. The error says why this process must leave
/// the outputs alone.
fn join_run() -> Result<(Settings, Option<Status>), String> {
    let mut settings = Settings::from_environment()?;
    let status = settings.status.as_deref().map(|path| Status::join(path, settings.measures_blocks())).transpose()?;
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
        let Some(process) = Process::existing() else { return };
        process.session.begin_exit();
        // The handler is registered several times, and only the first call has work to do.
        if !is_in_critical_section() && IS_EXIT_HANDLER_ARMED.swap(false, Relaxed) {
            process.finish();
        }
    });
}

/// Exit handlers run in reverse order. Ours should precede those of libraries that have just loaded, and of statics
/// that have just been made, so that our thread stops calling them in time.
fn renew_exit_handler() {
    IS_EXIT_HANDLER_ARMED.store(true, Relaxed);
    threads::at_exit(on_exit);
}

/// Renews the exit handler ever more rarely, and whenever the program submits after the handler has run.
pub fn count_submit() {
    static SUBMITS: AtomicU64 = AtomicU64::new(0);
    if (SUBMITS.fetch_add(1, Relaxed) + 1).is_power_of_two() || !IS_EXIT_HANDLER_ARMED.load(Relaxed) {
        renew_exit_handler();
    }
}
