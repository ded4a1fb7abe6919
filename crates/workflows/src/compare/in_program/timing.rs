//! Times the old and the new shader in turns: of frames where the program allows that, and otherwise of whole runs.

use std::time::{Duration, Instant};

use anyhow::Result;
use shaderprof_launch::swap::Showing;
use shaderprof_os::signals;
use shaderprof_report::compare::in_program::{Alternation, Effects, Samples};

use super::host::Host;
use crate::compare::stopping::{StoppingRule, TIME_LIMIT};
use crate::errors::InFile;
use crate::program::Spare;
use crate::program::live::{OpenWindow, Waited};
use crate::progress::{BarGuard, Level};

/// The trace is first read after this long, and then whenever its age has grown by the given fraction. Each look is a
/// chance to stop by luck, and reads it all again, so they grow rarer.
const FIRST_LOOK: Duration = Duration::from_millis(250);
const GROWTH_BETWEEN_LOOKS: u32 = 4;
/// If this many frames have run the shader and given no block, its commands do not follow the turns.
const FRAMES_WITHOUT_BLOCK: usize = 400;
/// A whole run is timed until it has this many frames, or for this long once it has a few.
const FRAMES_OF_RUN: usize = 100;
const LEAST_FRAMES_OF_RUN: usize = 4;
const TIME_OF_RUN: Duration = Duration::from_secs(1);
/// Starting a program takes most of a run, so whole runs get this many times the usual limit.
const WHOLE_RUNS_FACTOR: u32 = 2;

pub struct Timed {
    pub effects: Effects,
    pub alternation: Alternation,
    /// How many runs were timed.
    pub program_runs: u32,
    /// The frames of the last run that had any.
    pub last: Samples,
    /// Why there are too few frames for a ratio, should there be.
    pub shortfall: String,
    pub notes: Vec<String>,
}

impl Timed {
    fn new(alternation: Alternation) -> Self {
        let (effects, program_runs, last, notes) = Default::default();
        Self {
            effects,
            alternation,
            program_runs,
            last,
            shortfall: "the program stopped running the shader".into(),
            notes,
        }
    }

    fn count_run(&mut self, samples: Samples) {
        self.program_runs += 1;
        if samples.frames_with_shader > 0 {
            self.last = samples;
        }
    }
}

pub fn measure(host: &mut Host) -> Result<Timed> {
    let in_turns = if host.needs_whole_runs() { None } else { in_turns(host)? };
    let mut timed = in_turns.map_or_else(|| in_whole_runs(host), Ok)?;
    if signals::is_interrupted() {
        timed.shortfall = "shaderprof was interrupted before there were enough frames".into();
        timed.notes.push("The comparison was interrupted.".into());
    }
    Ok(timed)
}

/// Gives the order and opens a window, in a new run if need be. Returns whether the run is new.
fn begin(host: &mut Host, showing: &Showing, needs_new_run: bool) -> Result<(OpenWindow, bool)> {
    let mut window = OpenWindow::default();
    let mut orders = |host: &mut Host| {
        let skip = host.frames_to_skip()?;
        host.show(showing.clone())?;
        host.open_window(skip, None).map(|opened| window = opened)
    };
    let is_new =
        if needs_new_run { host.start(Some(&mut orders)).map(|()| true) } else { host.give_or_start(&mut orders) }?;
    Ok((window, is_new))
}

/// Reads the window's frames again and again, until `has_enough` or until no more come. Then it closes the window.
fn follow(
    host: &mut Host,
    window: OpenWindow,
    mut has_enough: impl FnMut(&Host, &Samples) -> bool,
) -> Result<(Samples, Waited)> {
    let (mut first_frame, mut last_news, mut frames) = (None::<Instant>, Instant::now(), 0);
    let followed = loop {
        let pause = first_frame.map_or(Duration::ZERO, |first| first.elapsed() / GROWTH_BETWEEN_LOOKS).max(FIRST_LOOK);
        let (waited, samples) = (host.wait(Some(pause), |_| false)?, read(host)?);
        if std::mem::replace(&mut frames, samples.frames_with_shader) != frames {
            (first_frame, last_news) = (first_frame.or(Some(Instant::now())), Instant::now());
        }
        if has_enough(host, &samples) {
            break (samples, Waited::Happened);
        } else if waited != Waited::TimedOut {
            break (samples, waited);
        } else if last_news.elapsed() > host.longest_wait() {
            // A few frames can have been under way when the edit went in.
            if samples.count() < LEAST_FRAMES_OF_RUN && host.has_edit_in() {
                return host.stalled();
            }
            break (samples, waited);
        }
    };
    host.run()?.close_window(window)?;
    Ok(followed)
}

fn read(host: &mut Host) -> Result<Samples> {
    let trace = host.trace();
    let path = host.run()?.written_at(Spare::Trace, &trace);
    if !path.metadata().is_ok_and(|found| found.len() > 0) {
        return Ok(Samples::default());
    }
    // A program that was killed may have left half a packet.
    if !host.is_running() {
        shaderprof_trace::drop_torn_packet(&path).in_file(&path)?;
    }
    Samples::read(&path, &host.selected_hashes()).in_file(&path)
}

/// Gives `None` if the shaders cannot take turns within a run.
fn in_turns(host: &mut Host) -> Result<Option<Timed>> {
    let (bar, rule) = (BarGuard::new(host.progress), StoppingRule::start(host.options.time_limit, TIME_LIMIT));
    let mut timed = Timed::new(Alternation::Frames);
    while !signals::is_interrupted() {
        let (window, is_new_run) = begin(host, &Showing::Turns { seed: fastrand::u64(..) }, false)?;
        let (earlier, mut is_stuck) = (timed.effects.clone(), false);
        let (samples, waited) = follow(host, window, |host, samples| {
            bar.show_status(format!("timing: {} s", rule.started.elapsed().as_secs()));
            timed.effects = earlier.clone();
            timed.effects.add_turns(samples);
            let own = &timed.effects.own;
            is_stuck = host.is_resubmitted || (own.count() == 0 && samples.frames_with_shader >= FRAMES_WITHOUT_BLOCK);
            is_stuck || !rule.needs_more(own.precision(), own)
        })?;
        timed.count_run(samples);
        let is_too_short =
            waited == Waited::ProgramEnded && is_new_run && timed.effects.own.count() == earlier.own.count();
        if is_stuck || (is_too_short && !timed.effects.own.has_interval()) {
            host.is_resubmitted |= is_stuck;
            return Ok(None);
        }
        if waited != Waited::ProgramEnded || is_too_short || host.options.on_demand {
            break;
        }
    }
    Ok(Some(timed))
}

fn in_whole_runs(host: &mut Host) -> Result<Timed> {
    let why = match host.first_usage()?.shader.stage.is_ray_tracing() {
        true => "a ray-tracing pipeline cannot be swapped while the program runs",
        false if host.is_resubmitted => "the program does not record its commands afresh in each frame",
        false => "the program has too few frames for turns",
    };
    if !host.options.on_demand {
        host.progress.note(Level::Info, &format!("{why}, so it is run several times with each shader"));
    }
    let (bar, rule) =
        (BarGuard::new(host.progress), StoppingRule::start(host.options.time_limit, TIME_LIMIT * WHOLE_RUNS_FACTOR));
    let mut timed = Timed::new(Alternation::Runs);
    timed
        .notes
        .push(format!("Whole runs took turns, because {why}. They must draw the same scene for the ratio to hold."));
    while rule.needs_more(timed.effects.own.precision(), &timed.effects.own) {
        let (mut runs, first) = (<[Samples; 2]>::default(), usize::from(fastrand::bool()));
        for side in [first, 1 - first] {
            if signals::is_interrupted() {
                return Ok(timed);
            }
            bar.show_status(format!("timing: run {}", timed.program_runs + 1 + u32::from(side != first)));
            let (window, _) = begin(host, &[Showing::Old, Showing::New][side], true)?;
            let mut first_frames = None::<Instant>;
            (runs[side], _) = follow(host, window, |_, samples| {
                let has_some = samples.count() >= LEAST_FRAMES_OF_RUN;
                samples.count() >= FRAMES_OF_RUN
                    || (has_some && first_frames.get_or_insert_with(Instant::now).elapsed() >= TIME_OF_RUN)
            })?;
        }
        let is_comparable = !signals::is_interrupted() && timed.effects.add_runs(&runs);
        let has_run = runs.iter().all(|run| run.frames_with_shader > 0);
        runs.into_iter().for_each(|run| timed.count_run(run));
        if !is_comparable {
            if has_run {
                timed.shortfall =
                    "the shader runs only once or twice in a run, and the driver compiles it then; let the \
                     program run it more often"
                        .into();
            }
            break;
        }
    }
    Ok(timed)
}
