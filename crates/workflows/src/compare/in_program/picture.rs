//! Has the program log the fragments of both shaders in a few frames, and compares them.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shaderprof_base::Stage;
use shaderprof_launch::swap::{Check, Logged, Showing};
use shaderprof_report::compare::in_program::{FrameCheck, Picture, RecordKind};

use super::host::Host;
use crate::errors::InFile;
use crate::program::Spare;
use crate::program::live::Waited;
use crate::progress::BarGuard;

/// Before the timing and again after it, this many frames are checked, or as many as are begun within this time.
const FRAMES: u32 = 4;
const TIME_FOR_FRAMES: Duration = Duration::from_secs(2);
/// The capacity of the first log, and the largest, in words.
const FIRST_CAPACITY: u32 = 1 << 22;
const MAX_CAPACITY: u32 = 1 << 28;
/// After some draws have been found not to be checkable, the others' log has this long to arrive.
const WAIT_FOR_OTHER_DRAWS: Duration = Duration::from_millis(500);
const NO_FRAGMENTS: &str = "the shader drew no fragment in the frames that were checked";

#[derive(Default)]
pub struct PictureChecker {
    pub worst: Option<FrameCheck>,
    frames: u32,
    /// How many words the fullest frame so far took.
    most_words: u64,
    /// Why some of the shader's work was not checked.
    gap: Option<String>,
    /// Why no frame has been checked so far.
    shortfall: Option<String>,
}

impl PictureChecker {
    pub fn picture(self) -> Picture {
        let shortfall = self.shortfall.filter(|_| self.worst.is_none());
        Picture::new(self.worst.as_ref(), self.frames, self.gap.or(shortfall))
    }

    pub fn check_frames(&mut self, host: &mut Host) -> Result<()> {
        self.gap = self.gap.take().or(match host.first_usage()?.shader.stage {
            Stage::Compute => {
                Some("a dispatch cannot run twice in the program; to check them, compare on a capture".into())
            }
            stage if stage.is_ray_tracing() => {
                Some("rays write their results themselves, so they cannot run twice".into())
            }
            _ => None,
        });
        if self.gap.is_some() && self.worst.is_none() {
            return Ok(());
        }
        let (bar, mut started) = (BarGuard::new(host.progress), None::<Instant>);
        bar.show_status("checking the picture");
        let (mut window, mut checked, mut is_new_run) = (None, 0, false);
        while checked < FRAMES && started.is_none_or(|started| started.elapsed() < TIME_FOR_FRAMES) {
            let number = host.new_number();
            let mut order = |host: &mut Host| {
                if window.is_none() {
                    let skip = host.frames_to_skip()?;
                    window = Some(host.open_window(skip, None)?);
                }
                let log = host.scratch_file("fragments");
                let log = host.run()?.route(Spare::FragmentLog, &log)?;
                host.show(Showing::Check(Check { number, capacity: self.capacity(), log }))
            };
            // Commands that were recorded with rehearsals keep them, however often they are submitted.
            if is_new_run && host.is_running() {
                order(host)?;
            } else {
                is_new_run = host.give_or_start(&mut order)?;
            }
            let waited = wait_for_log(host, number, is_new_run)?;
            let Some(logged) = host.logged.extract_if(.., |logged| logged.check == number).last() else {
                if waited == Waited::TimedOut && self.worst.is_none() && host.unchecked.is_empty() {
                    return host.stalled();
                }
                self.shortfall = Some(match waited {
                    Waited::Interrupted => "shaderprof was interrupted first".into(),
                    _ => "the program did not draw with the shader while it was to be checked".into(),
                });
                let may_come = waited == Waited::ProgramEnded || host.is_resubmitted;
                if is_new_run
                    || self.worst.is_some()
                    || !may_come
                    || !host.unchecked.is_empty()
                    || waited == Waited::Interrupted
                {
                    break;
                }
                window = None;
                continue;
            };
            match logged.words {
                Ok(words) if words <= self.capacity().into() => {
                    self.add_frame(host, &logged)?;
                    (checked, started) = (checked + 1, started.or(Some(Instant::now())));
                }
                Ok(words) if words <= MAX_CAPACITY.into() => self.most_words = words,
                Ok(_) => {
                    let limit = (u64::from(MAX_CAPACITY) * 4) >> 20;
                    self.gap = Some(format!(
                        "a frame's fragments take more than the limit of {limit} MiB; make the window smaller"
                    ));
                    break;
                }
                Err(reason) => {
                    self.gap = Some(reason);
                    break;
                }
            }
            if !host.is_running() {
                if checked > 0 {
                    break;
                }
                window = None;
            }
        }
        self.gap = self.gap.take().or(host.unchecked.first().cloned());
        window.map_or(Ok(()), |window| host.run()?.close_window(window).map(drop))
    }

    /// The next frame may be somewhat fuller than the fullest so far.
    fn capacity(&self) -> u32 {
        (self.most_words + self.most_words / 4).clamp(FIRST_CAPACITY.into(), MAX_CAPACITY.into()) as u32
    }

    fn add_frame(&mut self, host: &mut Host, logged: &Logged) -> Result<()> {
        let path = host.scratch_file("fragments");
        let bytes = fs::read(host.run()?.written_at(Spare::FragmentLog, &path)).or_else(|error| {
            // An empty log leaves no trace of itself in a sandbox.
            if logged.words == Ok(0) { Ok(Vec::new()) } else { Err(error) }
        });
        let words: Vec<u32> = bytes.in_file(&path)?.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
        let kinds: Vec<RecordKind> = logged
            .kinds
            .iter()
            .map(|kind| RecordKind::new(&kind.channels, &kind.formats, kind.is_depth_tested))
            .collect();
        let extent = host.options.difference.as_ref().map(|_| logged.extent);
        let frame = FrameCheck::of(&words, &kinds, host.options.tolerance, extent)
            .context("the log of fragments is damaged; the new shader may write out of bounds")?;
        if frame.covered == 0 {
            self.shortfall = Some(NO_FRAGMENTS.into());
            return Ok(());
        }
        self.frames += 1;
        if self.worst.as_ref().is_none_or(|worst| frame.is_worse_than(worst)) {
            self.worst = Some(frame);
        }
        Ok(())
    }
}

fn wait_for_log(host: &mut Host, number: u32, is_new_run: bool) -> Result<Waited> {
    let has_log = |host: &Host| host.logged.iter().any(|logged| logged.check == number);
    let is_hopeless = |host: &Host| !host.unchecked.is_empty() || (host.is_resubmitted && !is_new_run);
    let limit = host.longest_wait();
    match host.wait(Some(limit), |host| has_log(host) || is_hopeless(host))? {
        Waited::Happened if !has_log(host) && !host.unchecked.is_empty() => {
            host.wait(Some(WAIT_FOR_OTHER_DRAWS), has_log)
        }
        waited => Ok(waited),
    }
}
