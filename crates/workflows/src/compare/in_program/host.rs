//! The program in which a shader is compared. It is started again whenever an order must hold from its beginning.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use shaderprof_base::{ShaderHash, Stage};
use shaderprof_launch::swap::{Logged, Notice, SeenShader, Showing, Swap, Usage};
use shaderprof_launch::{Order, Settings, Tracing};
use shaderprof_os::signals;
use shaderprof_spirv::Module;
use tempfile::TempDir;

use super::edit::Edit;
use super::fit::Modules;
use super::later_output::LaterOutput;
use super::{Options, selection};
use crate::cache;
use crate::compare::watch::WatchedFiles;
use crate::errors::InFile;
use crate::program::live::{LiveRun, OpenWindow, Waited, WindowPlan};
use crate::progress::Progress;

/// How often the watched files are looked at.
const INTERVAL: Duration = Duration::from_millis(100);

/// The error of a comparison that was given up, because the shader has been saved again.
#[derive(Debug, thiserror::Error)]
#[error("the shader was saved again")]
pub struct Saved;

/// What to order in a run that has not been launched yet.
pub type FirstOrders<'a, 'b> = &'b mut dyn FnMut(&mut Host<'a>) -> Result<()>;

pub struct Host<'a> {
    pub options: &'a Options,
    pub progress: &'a dyn Progress,
    /// It is declared before the folder that it writes to, so that the program is ended first.
    run: Option<LiveRun<'a>>,
    later_output: LaterOutput,
    scratch: TempDir,
    pub shaders: BTreeMap<(ShaderHash, Stage), SeenShader>,
    pub usages: Vec<Usage>,
    modules: Modules,
    pub edit: Option<Edit>,
    showing: Option<Showing>,
    /// The numbers of edits and checks come from this count.
    last_number: u32,
    pub logged: Vec<Logged>,
    /// Why some draws with the present edit cannot be checked.
    pub unchecked: BTreeSet<String>,
    /// The program does not record the shader's commands afresh, so it follows only the orders from before its start.
    pub is_resubmitted: bool,
    /// How often the program has been started.
    pub runs: u32,
    /// The program has ended by itself while it was needed, so its end is no sign that the user has had enough.
    is_short: bool,
    /// The status with which a run has failed while the present edit was in.
    pub failed_status: Option<u8>,
    watched: Option<WatchedFiles>,
    /// How long the program's first run took to reach the shader.
    pub start_time: Duration,
}

impl<'a> Host<'a> {
    pub fn new(options: &'a Options, progress: &'a dyn Progress) -> Result<Self> {
        let scratch = cache::scratch_folder()?;
        Ok(Self {
            options,
            progress,
            run: None,
            later_output: LaterOutput::create(&scratch.path().join("output"))?,
            scratch,
            shaders: BTreeMap::new(),
            usages: Vec::new(),
            modules: Modules::default(),
            edit: None,
            showing: None,
            last_number: 0,
            logged: Vec::new(),
            unchecked: BTreeSet::new(),
            is_resubmitted: false,
            runs: 0,
            is_short: false,
            failed_status: None,
            watched: None,
            start_time: Duration::ZERO,
        })
    }

    pub fn run(&mut self) -> Result<&mut LiveRun<'a>> {
        self.run.as_mut().context("the program is not running")
    }

    /// How long the program may go without running the shader. Starting it and compiling both count.
    pub fn longest_wait(&self) -> Duration {
        self.options.timeout.for_program(self.start_time)
    }

    pub fn scratch_file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn new_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn first_usage(&self) -> Result<&Usage> {
        self.usages.first().context("the shader has not run")
    }

    /// The shader's latest name.
    pub fn name_of(&self, shader: &SeenShader) -> String {
        self.shaders.get(&(shader.hash, shader.stage)).unwrap_or(shader).name.clone()
    }

    pub fn selected_hashes(&self) -> Vec<ShaderHash> {
        self.shaders.values().filter(|shader| shader.is_selected).map(|shader| shader.hash).collect()
    }

    /// Whether only whole runs can give the shader a side.
    pub fn needs_whole_runs(&self) -> bool {
        self.is_resubmitted || self.usages.first().is_some_and(|usage| usage.shader.stage.is_ray_tracing())
    }

    pub fn has_edit_in(&self) -> bool {
        !matches!(self.showing, None | Some(Showing::Old))
    }

    pub fn is_running(&mut self) -> bool {
        self.run.as_mut().is_some_and(|run| run.stop().is_none())
    }

    /// Whether the program is running, and would obey a new order.
    pub fn is_following_orders(&mut self) -> bool {
        self.is_running() && !self.needs_whole_runs()
    }

    /// Ends any earlier run, and starts the program.
    pub fn start(&mut self, first_orders: Option<FirstOrders<'a, '_>>) -> Result<()> {
        if self.runs > 0 && self.options.on_demand {
            bail!(match self.needs_whole_runs() {
                true =>
                    "the shader can be swapped only as the program starts, because it traces rays or its commands are \
                     recorded once, so the program must run several times; in place of --on-demand, give --skip with the \
                     number of frames before the scene",
                false => "the program ended before the comparison did; let it run for longer after the trigger",
            });
        }
        (self.run, self.showing) = (None, None);
        let swapped = Some(self.options.selector.clone());
        let tracing =
            Tracing { path: self.trace(), draws: true, waits_for_orders: true, swapped, ..Tracing::default() };
        let settings = Settings { tracing: Some(tracing), ..Settings::default() };
        self.run = Some(LiveRun::prepare(&self.options.program, settings, self.progress)?);
        first_orders.map_or(Ok(()), |give| give(self))?;
        self.runs += 1;
        if self.runs > 1 {
            let redirection = self.later_output.redirection()?;
            return self.run()?.launch(redirection);
        }
        // Standard output is for our result.
        self.run()?.launch(|command| _ = command.stdout(std::io::stderr()))
    }

    /// Gives orders to the running program if it would follow them, and otherwise to a new run. Returns whether it is new.
    pub fn give_or_start(&mut self, orders: FirstOrders<'a, '_>) -> Result<bool> {
        if self.is_following_orders() {
            return orders(self).map(|()| false);
        }
        self.is_short |= !self.is_running();
        self.start(Some(orders)).map(|()| true)
    }

    pub fn trace(&self) -> PathBuf {
        self.scratch_file("compared.pftrace")
    }

    pub fn open_window(&mut self, skip: u64, frames: Option<u64>) -> Result<OpenWindow> {
        let trace = self.trace();
        // The layer would add to an earlier window's trace.
        let _ = std::fs::remove_file(&trace);
        self.run()?.open_window(WindowPlan { trace, skip, length: frames.into(), ..WindowPlan::default() })
    }

    /// The frames that a window must leave out, which only a run that has not been launched yet has.
    pub fn frames_to_skip(&mut self) -> Result<u64> {
        Ok(if self.run()?.is_launched() { 0 } else { self.options.skip })
    }

    /// Compiles the user's shader, and checks it against every usage so far. On an error the last edit stays.
    pub fn load_edit(&mut self) -> Result<()> {
        let (number, source) = (self.new_number(), &self.options.shader);
        let edit = Edit::build(number, source, self.first_usage()?, &self.modules)
            .and_then(|mut edit| edit.approve(&self.usages, &self.modules).map(|_| edit));
        (self.edit, self.showing) = (Some(edit.in_file(&source.path)?), None);
        (self.unchecked, self.failed_status) = Default::default();
        Ok(())
    }

    pub fn show(&mut self, showing: Showing) -> Result<()> {
        let edit = self.edit.as_ref().context("there is no edit")?;
        let swap = Swap {
            edit: edit.number,
            module: edit.module.to_bytes(),
            stage: self.first_usage()?.shader.stage,
            hashes: self.selected_hashes(),
            approved: edit.approved.iter().copied().collect(),
            showing: showing.clone(),
        };
        self.showing = Some(showing);
        self.run()?.give_order(Order::Swap(swap))
    }

    /// Waits for `has_happened`, and meanwhile answers what the program says.
    pub fn wait(&mut self, limit: Option<Duration>, mut has_happened: impl FnMut(&Self) -> bool) -> Result<Waited> {
        let started = Instant::now();
        loop {
            let left = limit.map_or(INTERVAL, |limit| limit.saturating_sub(started.elapsed()).min(INTERVAL));
            let waited = self.run()?.wait_until(Some(left), |state| !state.notices.is_empty());
            self.later_output.show_new_lines();
            self.take_notices()?;
            if self.watched.as_mut().is_some_and(WatchedFiles::were_saved) {
                bail!(Saved);
            } else if signals::is_interrupted() {
                return Ok(Waited::Interrupted);
            } else if has_happened(self) {
                return Ok(Waited::Happened);
            } else if waited == Waited::ProgramEnded {
                return self.expect_no_crash().map(|()| waited);
            } else if limit.is_some_and(|limit| started.elapsed() >= limit) {
                return Ok(Waited::TimedOut);
            }
        }
    }

    /// A program that checks its own results may well fail with the edit in, but a signal means a fault.
    fn expect_no_crash(&mut self) -> Result<()> {
        let exit = self.run()?.conclude().exit;
        if exit.status == 0 || exit.was_interrupted() || !self.has_edit_in() {
            return Ok(());
        }
        match shaderprof_os::signals::signal_name(i32::from(exit.status) - 128) {
            Some(name) => {
                Err(anyhow!("the program crashed ({name}) with the edit in; check its indices and its loops"))
                    .in_file(&self.options.shader.path)
            }
            None => {
                self.failed_status = Some(exit.status);
                Ok(())
            }
        }
    }

    /// The error of a wait for [`Self::longest_wait`] that was in vain, if nothing can be said without it.
    pub fn stalled<T>(&self) -> Result<T> {
        Err(anyhow!(
            "with the edit in, the program did not finish running the shader for {} s. Check the edit's loops. If the \
             program uses the shader only for a while, give --on-demand; if it is only slow, a longer --driver-timeout",
            self.longest_wait().as_secs()
        ))
        .in_file(&self.options.shader.path)
    }

    fn take_notices(&mut self) -> Result<()> {
        let (notices, mut has_new_selection) = (std::mem::take(&mut self.run()?.state().notices), false);
        let (present, mut refusal) = (self.edit.as_ref().map(|edit| edit.number), None);
        for notice in notices {
            match notice {
                Notice::Shader(shader) => {
                    // A later run announces a shader again, under the name that it has before the program names it.
                    let known = self
                        .shaders
                        .entry((shader.hash, shader.stage))
                        .or_insert_with(|| SeenShader { is_selected: false, ..shader.clone() });
                    has_new_selection |= shader.is_selected && !known.is_selected;
                    if self.runs == 1 || !known.is_selected {
                        *known = shader;
                    }
                }
                Notice::Module { hash, code } => {
                    _ = self.modules.0.entry(hash).or_insert_with(|| Module::parse(&code).ok())
                }
                Notice::Usage(usage) => {
                    let others = |usage: &Usage| Vec::from_iter(usage.others.iter().map(|other| other.hash));
                    if !self.usages.iter().any(|known| known.key == usage.key && others(known) == others(&usage)) {
                        self.usages.push(*usage);
                    }
                }
                Notice::Refused { edit, reason } if Some(edit) == present => refusal = Some(reason),
                Notice::Unchecked { edit, reason } if Some(edit) == present => _ = self.unchecked.insert(reason),
                Notice::Refused { .. } | Notice::Unchecked { .. } => {}
                Notice::Logged(logged) => self.logged.push(logged),
                Notice::Resubmitted => self.is_resubmitted = true,
            }
        }
        if has_new_selection && self.edit.is_some() {
            self.expect_one_shader()?;
        }
        if self.run()?.state().recording_stopped {
            bail!("the layer stopped recording, and has said why");
        }
        let path = &self.options.shader.path;
        if let Some(reason) = refusal {
            return Err(anyhow!("it could not be put in the program: {reason}")).in_file(path);
        }
        let has_news =
            self.edit.as_mut().map(|edit| edit.approve(&self.usages, &self.modules)).transpose().in_file(path)?;
        match self.showing.clone().filter(|_| has_news == Some(true) || has_new_selection) {
            Some(showing) => self.show(showing),
            None => Ok(()),
        }
    }

    pub fn expect_one_shader(&self) -> Result<()> {
        selection::expect_one(self.shaders.values().filter(|shader| shader.is_selected), &self.options.selector)
    }

    /// Ends whatever a comparison that failed has left under way, and goes back to the last edit that worked.
    pub fn abandon(&mut self, last_good: Option<Edit>) -> Result<()> {
        self.run()?.give_order(Order::Close)?;
        if self.edit.is_some() && last_good.is_none() {
            self.show(Showing::Old)?;
        }
        (self.edit, self.showing) = (last_good, None);
        Ok(())
    }

    pub fn watch(&mut self, files: WatchedFiles) {
        self.watched = Some(files);
    }

    /// Shows the last good edit until the shader is saved. Returns false if the watch is over instead.
    pub fn show_edit_until_saved(&mut self, report: &mut dyn FnMut(Error) -> Result<()>) -> Result<bool> {
        if self.edit.is_some() && !signals::is_interrupted() && (self.is_running() || !self.is_short) {
            self.give_or_start(&mut |host| host.show(Showing::New))?;
        }
        loop {
            match self.wait(None, |_| false) {
                Err(error) if error.is::<Saved>() => return Ok(true),
                // After a crash, the next save starts the program again.
                Err(error) => {
                    (self.showing, self.is_short) = (None, self.is_short || !self.is_running());
                    report(error)?;
                    if self.run()?.state().recording_stopped {
                        return Ok(false);
                    }
                }
                // Without an edit that works, nothing has yet shown whether the program ends by itself.
                Ok(Waited::ProgramEnded) if self.is_short || self.edit.is_none() => std::thread::sleep(INTERVAL),
                Ok(_) => return Ok(false),
            }
        }
    }
}
