//! Compares an edited shader of any stage with the program's own, inside the running program.

mod edit;
mod fit;
mod host;
mod later_output;
mod picture;
mod selection;
mod timing;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use shaderprof_base::write_atomically;
use shaderprof_os::signals::{self, Interrupted, Signals};
use shaderprof_report::compare::in_program::{DifferencePicture, InProgram};
use shaderprof_report::{SCHEMA, ShaderId};

use super::options::EditedShader;
use super::watch::WatchedFiles;
use crate::errors::InFile;
use crate::program::{ProgramCommand, Trigger};
use crate::progress::{Level, Progress};
use crate::worker::DriverTimeout;
use host::{Host, Saved};
use picture::PictureChecker;

#[derive(Clone, Debug)]
pub struct Options {
    pub program: ProgramCommand,
    /// A shader's name, its stage, or the start of its hash.
    pub selector: String,
    pub shader: EditedShader,
    /// How many frames of each run to leave out at the start.
    pub skip: u64,
    /// Start on Enter or SIGUSR1.
    pub on_demand: bool,
    /// How far a float may differ, as a part of its size if that is above 1.
    pub tolerance: Option<f64>,
    /// Where to draw the old picture, the new one and their difference.
    pub difference: Option<PathBuf>,
    /// Stop timing after this long, even if the interval is wide.
    pub time_limit: Option<Duration>,
    /// How long the program may go without running the shader.
    pub timeout: DriverTimeout,
}

/// A comparison, which is cut short if a signal came.
pub struct Compared {
    pub result: InProgram,
    pub signal: Option<i32>,
}

/// Compares once, and ends the program.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Compared> {
    with_host(options, progress, |host| {
        let result = compare(host)?;
        Ok(Compared { result, signal: signals::interruption() })
    })
}

/// Compares now and after each save, and gives each result to `receive`. Between saves the program shows the last edit
/// that worked. It ends when the user ends the program or sends a signal, and gives that signal.
pub fn watch(
    options: &Options,
    progress: &dyn Progress,
    mut receive: impl FnMut(Result<InProgram>) -> Result<()>,
) -> Result<Option<i32>> {
    with_host(options, progress, |host| {
        while !signals::is_interrupted() {
            // The versions are taken first, so that a save during the comparison is not missed.
            host.watch(WatchedFiles::of(&options.shader));
            let last_good = host.edit.clone();
            match compare(host) {
                Err(error) if error.is::<Saved>() => {
                    host.abandon(last_good)?;
                    continue;
                }
                Err(_) if signals::is_interrupted() => break,
                Ok(comparison) => receive(Ok(comparison))?,
                Err(error) => {
                    host.abandon(last_good)?;
                    receive(Err(error))?;
                }
            }
            if !signals::is_interrupted() {
                progress.note(Level::Info, &format!("watching {}; Ctrl-C ends", options.shader.path.display()));
            }
            if !host.show_edit_until_saved(&mut |error| receive(Err(error)))? {
                break;
            }
        }
        Ok(signals::interruption())
    })
}

/// Starts the program, and calls `work` once the selected shader has been seen to run.
fn with_host<T>(options: &Options, progress: &dyn Progress, work: impl FnOnce(&mut Host) -> Result<T>) -> Result<T> {
    let trigger = options.on_demand.then(Trigger::listen).transpose()?;
    // A mistyped path should not cost the time that a game takes to load.
    std::fs::File::open(&options.shader.path).in_file(&options.shader.path)?;
    let mut outputs = options.program.outputs().protecting("the shader that --with reads", [&options.shader.path]);
    if let Some(path) = &options.difference {
        outputs.claim(path)?;
    }
    let _signals = Signals::intercept()?;
    let mut host = Host::new(options, progress)?;
    selection::find_shader(&mut host, trigger.as_ref())?;
    // Ctrl-C also ends a compiler that is running, whose failure would then mislead.
    work(&mut host).map_err(|error| if signals::is_interrupted() { Interrupted.into() } else { error })
}

fn compare(host: &mut Host) -> Result<InProgram> {
    let options = host.options;
    host.load_edit()?;
    // Frames from both ends of the timing see more of a scene that moves.
    let mut checker = PictureChecker::default();
    checker.check_frames(host)?;
    let timed = timing::measure(host)?;
    if host.is_following_orders() {
        checker.check_frames(host)?;
    }

    let failure =
        host.failed_status.map(|status| format!("the program ended with status {status} while the edit was in"));
    if let Some(failure) = failure.as_ref().filter(|_| !timed.effects.own.has_interval() && checker.worst.is_none()) {
        return Err(anyhow!("{failure}, before anything was measured; see its messages")).in_file(&options.shader.path);
    }

    let drawn = options.difference.as_ref().zip(checker.worst.as_ref());
    if let Some((path, worst)) = drawn {
        write_atomically(path, |file| DifferencePicture(worst).write_png(file)).in_file(path)?;
    }
    let usage = host.first_usage()?;
    let mut notes = host.edit.as_ref().map(|edit| edit.notes.clone()).unwrap_or_default();
    notes.extend(failure.map(|failure| format!("In some run, {failure}. The edit may be wrong.")));
    notes.extend(timed.notes);
    if options.difference.is_some() && drawn.is_none() {
        notes.push("--difference has drawn nothing, because no picture was checked.".into());
    }
    let (shader, own) = (&usage.shader, timed.effects.own.timing());
    Ok(InProgram {
        schema: SCHEMA,
        device: usage.device.name.clone(),
        driver: usage.device.driver.clone(),
        shader: ShaderId { name: host.name_of(shader), hash: shader.hash, entry_point: shader.entry_point.clone() },
        stage: shader.stage,
        with: options.shader.path.display().to_string(),
        alternation: timed.alternation,
        program_runs: timed.program_runs,
        not_timed: own.is_none().then_some(timed.shortfall),
        own: own.map(Into::into).unwrap_or_default(),
        timed_by_pass: timed.last.is_timed_by_pass,
        pass: timed.effects.pass.timing(),
        frame: timed.effects.frame.timing(),
        presented: timed.last.are_presented,
        frame_wall_ns: timed.last.frame_wall_ns,
        difference: drawn.map(|(path, _)| path.display().to_string()),
        picture: checker.picture(),
        tolerance: options.tolerance,
        notes,
    })
}
