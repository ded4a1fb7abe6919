//! Profiles a program in one run: it times a window of frames, and looks inside the costliest shaders in the next.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use shaderprof_base::ShaderHash;
use shaderprof_launch::{Event, Length, Probing, Settings, Task, Tracing};
use shaderprof_report::account::Ranked;
use shaderprof_report::{Costly, Summary};

use super::folder::{Folder, NEXT_TRACE, TRACE, capture_name};
use super::rerun::{self, first_dispatch};
use super::sampling::{Attempt, INTERRUPTED, Method, Round, Sample, Sampler};
use super::{Options, Profile, analyse_costliest};
use crate::errors::InFile;
use crate::isa::Compilers;
use crate::program::live::{DEFAULT_FRAMES, LiveRun, PlannedCapture, Waited, WindowPlan};
use crate::program::{Outcome, Trigger};
use crate::progress::{Level, Phase, Progress};
use crate::recording::{self, EarlierFile};
use crate::shell::typed_path;

/// Counters and timers take turns, and the first run of each may include compiling it.
const LEAST_PROBED_FRAMES: u64 = 16;
/// The frames with probes get this long, and this many times what as many frames took without.
const WAIT_FOR_FRAMES: Duration = Duration::from_secs(10);
const SLOWDOWN: u32 = 10;
const PROGRAM_ENDED_EARLY: &str =
    "The program ended before shaderprof could look inside it. Give a smaller --frames, or profile it without --live.";
const BLOCK_ENDED_EARLY: &str = "The block ended before shaderprof could look inside it. After the submits that are timed, \
                                 it must encode and submit its work again, and present it if there is a window. Repeat \
                                 that more often, or give a smaller `frames`.";
const TRACES_RAYS: &str = "It traces rays, and such a pipeline cannot be replaced in a running program. A profile in two \
                           runs can look inside it.";

/// Gives each profile to `receive` as soon as its files are written, while the program may still be running.
pub fn run_live(
    options: &Options,
    progress: &dyn Progress,
    receive: impl FnMut(Profile) -> Result<()>,
) -> Result<Outcome<()>> {
    let steering = options.steering;
    let trigger = steering.on_demand.then(Trigger::listen).transpose()?;
    let compilers = Compilers::new(&options.targets, options.device.as_deref(), options.timeout, progress)?;
    let mut folder = Folder::claim(&options.folder, &options.program)?;
    let has_inside = options.top > 0;
    let tracing = Tracing {
        path: std::path::absolute(options.folder.join(TRACE))?,
        draws: true,
        probing: Probing { zones: has_inside, sample: true, heatmap: has_inside, selectors: Vec::new() },
        waits_for_orders: true,
        ..Tracing::default()
    };
    let task = has_inside.then_some(Task::CaptureOnOrders);
    let run =
        LiveRun::prepare(&options.program, Settings { tracing: Some(tracing), task, ..Settings::default() }, progress)?;
    let frames = options.frames.unwrap_or(DEFAULT_FRAMES);
    let mut live = Live { trigger: trigger.as_ref(), ..Live::new(options, run, Some(frames), progress) };
    if trigger.is_some() {
        live.run.launch(|_| ())?;
    }
    let result = live.make_profiles(&mut folder, &compilers, receive);
    Ok(live.run.finish_with(steering, result))
}

pub(super) struct Live<'a> {
    options: &'a Options,
    progress: &'a dyn Progress,
    pub run: LiveRun<'a>,
    trigger: Option<&'a Trigger>,
    /// How many frames to time. Without a number, they are timed until their work repeats.
    wanted_frames: Option<u64>,
    /// The timed window ended by itself, and not with the program.
    pub has_filled_window: bool,
    /// The rankings of the windows after it, each with whether it had probes.
    pub later_rankings: Vec<(Vec<Ranked>, bool)>,
    /// How many frames were timed, and how long they took.
    frames: u64,
    duration: Duration,
    /// The folder holds a profile of this run.
    has_profile: bool,
    /// The shaders whose commands were found to be only resubmitted.
    resubmitted: Vec<ShaderHash>,
}

impl<'a> Live<'a> {
    pub fn new(options: &'a Options, run: LiveRun<'a>, wanted_frames: Option<u64>, progress: &'a dyn Progress) -> Self {
        Self {
            options,
            progress,
            run,
            trigger: None,
            wanted_frames,
            later_rankings: Vec::new(),
            has_filled_window: false,
            frames: 1,
            duration: Duration::ZERO,
            has_profile: false,
            resubmitted: Vec::new(),
        }
    }

    /// Makes one profile, or one for each trigger.
    fn make_profiles(
        &mut self,
        folder: &mut Folder,
        compilers: &Compilers,
        mut receive: impl FnMut(Profile) -> Result<()>,
    ) -> Result<()> {
        let (options, progress) = (self.options, self.progress);
        loop {
            if self.trigger.is_some_and(|trigger| self.run.wait_for_trigger(trigger) != Waited::Happened) {
                return if self.has_profile { Ok(()) } else { Err(recording::untriggered(&self.run.conclude())) };
            }
            if let Some(summary) = self.time_frames(folder)? {
                receive(analyse_costliest(options, self, folder, options.top, compilers, summary, progress)?)?;
                self.has_profile = true;
            }
            if self.trigger.is_none() || options.steering.exit_after || self.run.state().recording_stopped {
                return Ok(());
            }
        }
    }

    /// Records the window that is ranked. It gives `None` if there is nothing new, and the user has been told why.
    pub fn time_frames(&mut self, folder: &mut Folder) -> Result<Option<Summary>> {
        let trace = self.options.folder.join(TRACE);
        self.resubmitted.clear();
        self.later_rankings.clear();
        // An earlier profile stays in its place until there is a trace for the next one.
        let path = if self.has_profile { folder.claim_next_trace()? } else { trace.clone() };
        let earlier = EarlierFile::set_aside(&path, self.progress)?;
        let (skip, length) = (self.options.skip, self.wanted_frames.map_or(Length::UntilRepeated, Length::Frames));
        let window = self.run.open_window(WindowPlan { trace: path.clone(), skip, length, ..WindowPlan::default() })?;
        if !self.options.steering.on_demand {
            self.run.launch(|_| ())?;
        }
        self.has_filled_window = self.run.record(window, self.wanted_frames)? == Waited::Happened;

        let summary = recording::read_window(&path, skip, &trace, &self.run.conclude());
        if !matches!(summary, Ok(Some(_))) {
            let _ = fs::remove_file(&path);
        }
        match summary {
            Ok(Some(summary)) => {
                earlier.discard();
                self.frames = self.wanted_frames.unwrap_or(summary.frame_count().max(1));
                self.duration = Duration::from_nanos(summary.account.overview.wall_ns.unwrap_or_default().0);
                if self.has_profile {
                    let moved = folder.move_profile_aside(&self.options.program)?;
                    fs::rename(self.options.folder.join(NEXT_TRACE), &trace).in_file(&trace)?;
                    self.progress
                        .note(Level::Info, &format!("the profile before this one is now in {}", typed_path(&moved)));
                }
                Ok(Some(summary))
            }
            Err(error) if self.has_profile => {
                self.progress.note(Level::Warning, &format!("there is no new profile: {error:#}"));
                Ok(None)
            }
            other => other,
        }
    }

    fn judge_capture(&self, shader: &Costly, events: &[Event]) -> Option<Attempt> {
        if let Some(reason) = rerun::refusal(events) {
            return Some(Attempt::Uncapturable(reason.into()));
        }
        let path = self.options.folder.join(capture_name(shader));
        events.contains(&Event::Captured).then(|| rerun::try_capture(path, self.options.timeout, self.progress))
    }

    /// Why a shader gave no sample in a window with this `summary`.
    fn explain_absence(&mut self, shader: &Costly, summary: Option<&Summary>, frames: u64, waited: Waited) -> String {
        let has_run = summary
            .into_iter()
            .flat_map(Summary::shaders)
            .any(|ran| (ran.hash, ran.stage) == (shader.hash, shader.stage));
        match waited {
            Waited::ProgramEnded | Waited::Interrupted => self.why_stopped(),
            _ if has_run => {
                self.resubmitted.push(shader.hash);
                format!(
                    "Its commands were not recorded again in the next {frames} frames, but only resubmitted. A profile \
                     in two runs can look inside it."
                )
            }
            Waited::TimedOut => {
                "It stopped being used: the program drew too few frames while shaderprof waited.".into()
            }
            Waited::Happened => format!(
                "It stopped being used: it did not run in the next {frames} frames. Profile a scene that lasts longer."
            ),
        }
    }
}

impl Sampler for Live<'_> {
    fn run(&mut self, requests: &[(&Costly, Method)], trace: &Path) -> Result<Option<Round>> {
        let traces_rays = |shader: &Costly| shader.stage.is_ray_tracing();
        let missing = |reason: String| Attempt::Final(Sample::Missing(reason));
        if requests.iter().all(|(shader, _)| traces_rays(shader)) {
            let attempts = requests.iter().map(|_| missing(TRACES_RAYS.into())).collect();
            return Ok(Some(Round { attempts, ..Round::default() }));
        }
        if self.run.stop().is_some() {
            return Ok(None);
        }
        let (probed, captured): (Vec<_>, Vec<_>) = requests.iter().partition(|(_, method)| method.is_in_place());
        let probes: Vec<String> = probed
            .iter()
            .filter(|(shader, _)| !traces_rays(shader))
            .map(|&(shader, _): &(&Costly, Method)| shader.hash.to_string())
            .collect();
        let capture = |&(shader, _): &(&Costly, Method)| PlannedCapture {
            selector: shader.hash.to_string(),
            groups: first_dispatch(shader)
                .filter(|dispatch| !dispatch.grid.indirect)
                .map(|dispatch| dispatch.grid.groups),
            path: self.options.folder.join(capture_name(shader)),
        };
        self.progress.phase(Phase::LookingInside { captures: captured.len(), probes: probes.len() });
        let frames = self.frames.max(LEAST_PROBED_FRAMES);
        let window = self.run.open_window(WindowPlan {
            trace: trace.to_owned(),
            skip: 0,
            length: Length::Frames(frames),
            probes: Some(probes).filter(|probes| !probes.is_empty()),
            captures: captured.iter().map(capture).collect(),
        })?;
        // A block needs no limit, since its user hears nothing until it has ended.
        let limit = WAIT_FOR_FRAMES + self.duration.mul_f64(frames as f64 / self.frames as f64) * SLOWDOWN;
        let waited = match self.run.wait_until_open(&window, Some(self.options.timeout.for_program(self.duration))) {
            Waited::Happened => self.run.wait_for_frames(&window, Some(limit).filter(|_| !self.run.is_block())),
            other => other,
        };
        let mut events = self.run.close_window(window)?.into_iter();

        let summary = recording::read_window(trace, 0, trace, &self.run.conclude()).ok().flatten();
        let mut attempts = Vec::new();
        for &(shader, method) in requests {
            let found = match method {
                _ if traces_rays(shader) => Some(missing(TRACES_RAYS.into())),
                _ if method.is_in_place() => summary.as_ref().and_then(|summary| rerun::judge_probes(shader, summary)),
                _ => self.judge_capture(shader, &events.next().unwrap_or_default()),
            };
            attempts
                .push(found.unwrap_or_else(|| missing(self.explain_absence(shader, summary.as_ref(), frames, waited))));
        }
        self.later_rankings.extend(summary.map(|summary| (summary.account.ranking, !probed.is_empty())));
        Ok(Some(Round { attempts, ..Round::default() }))
    }

    fn can_choose_probes(&self) -> bool {
        false
    }

    fn why_stopped(&mut self) -> String {
        let status = self.run.conclude().exit.status;
        match self.run.stop() {
            Some(Waited::Interrupted) => INTERRUPTED.into(),
            _ if status != 0 => {
                format!("The program ended with status {status} before shaderprof could look inside it.")
            }
            _ if self.run.is_block() => BLOCK_ENDED_EARLY.into(),
            _ => PROGRAM_ENDED_EARLY.into(),
        }
    }

    fn needs_fresh_start(&self, shader: &Costly) -> bool {
        shader.stage.is_ray_tracing() || self.resubmitted.contains(&shader.hash)
    }

    fn finish(&mut self, _: &mut Summary) -> Result<Option<&'static str>> {
        // Pressing Enter again because nothing seemed to happen is no wish for a second profile.
        if let Some(trigger) = self.trigger {
            trigger.take();
        }
        if self.options.steering.exit_after || self.run.stop() == Some(Waited::Interrupted) {
            self.run.end_program();
        }
        Ok(self.run.stop().is_none().then_some(
            "The program ran on during this replay, and may have slowed it. For times of the replay alone, give \
             --exit-after, or replay the capture later.",
        ))
    }
}
