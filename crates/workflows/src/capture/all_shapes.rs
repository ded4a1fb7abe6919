//! Saves a dispatch of each shape of one shader. A first run of the program finds the shapes, and a second captures them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use shaderprof_base::{DispatchId, Stage, write_atomically};
use shaderprof_capture::{FileKind, ShaderCode, spcap};
use shaderprof_launch::{NamedCapture, Selection, Settings, Task, Tracing};
use shaderprof_report::shapes::{SavedShape, ShapeList, WantedShape};
use shaderprof_report::{ShaderId, Summary};
use shaderprof_spirv::Module;

use super::events::expect_capture;
use super::trial::{self, Trial};
use crate::errors::InFile;
use crate::program::{Outcome, ProgramCommand};
use crate::progress::{Level, Progress};
use crate::worker::DriverTimeout;
use crate::{cache, extract, recording, shapes};

#[derive(Clone, Debug)]
pub struct Options {
    pub program: ProgramCommand,
    /// Any shader with the same module and entry point as the selected one counts.
    pub selector: String,
    pub folder: PathBuf,
    /// This limits the trial replay of each capture.
    pub timeout: DriverTimeout,
}

/// The result is `None` if the layer stopped before it wrote any work. It has then said why.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Outcome<Option<ShapeList>>> {
    let folder = &options.folder;
    fs::create_dir_all(folder).context("it cannot be a folder; give -o another path").in_file(folder)?;
    let mut outputs = options.program.outputs();
    outputs.claim(&folder.join(shapes::LIST))?;
    let earlier = shapes::read_list(folder).context("the folder has a file of that name already")?.unwrap_or_default();

    let scratch = cache::scratch_folder()?;
    let tracing = Tracing { path: scratch.path().join("shapes.pftrace"), ..Tracing::default() };
    progress.note(Level::Info, "[1/2] recording the program, to find the shapes");
    let (finished, summary) = recording::record(&options.program, &tracing, false, &tracing.path, progress)?;
    let save = |summary: Summary| {
        if summary.dispatches == 0 {
            bail!("the program ran no dispatches, and only compute shaders can be captured; use `compare --shader`");
        }
        let code = extract::one_shader(&tracing.path, &options.selector)?;
        if code.stage != Stage::Compute {
            bail!(
                "{} is a {} shader, and only compute shaders can be captured; use `compare --shader`",
                code.shader.name,
                code.stage
            );
        }
        let all = shaderprof_trace::shapes(&tracing.path, &code)?;
        let shader = ShaderId {
            name: code.shader.name.clone(),
            hash: code.shader.hash,
            entry_point: code.shader.entry_point.clone(),
        };
        let (list, wanted) = ShapeList::plan(shader, summary.account.steady_ns(), summary.driver, &all);
        for WantedShape { saved, .. } in &wanted {
            expect_replaceable(&folder.join(&saved.file), saved, &earlier)?;
        }
        // The captures wait beside their places, so that a run which fails leaves the earlier ones as they were.
        let staging =
            tempfile::Builder::new().prefix("shaderprof-").suffix(".partial").tempdir_in(folder).in_file(folder)?;
        let list = capture(options, &code, list, wanted, staging.path(), scratch.path(), progress)?;
        publish(&list, staging.path(), folder, &earlier)?;
        Ok(list)
    };
    Ok(Outcome { exit: finished.exit, result: summary.and_then(|summary| summary.map(save).transpose()) })
}

fn expect_replaceable(path: &Path, saved: &SavedShape, earlier: &ShapeList) -> Result<()> {
    let is_ours = earlier.shapes.iter().any(|old| old.file == saved.file)
        || FileKind::of(path).is_ok_and(|kind| kind == FileKind::Capture);
    if path.exists() && !is_ours {
        bail!("{}: it is no capture, and would be replaced; give -o another folder", path.display());
    }
    Ok(())
}

/// Times would choose other calls in two runs, and the captures of two builds must be of the same one.
fn middle_call(WantedShape { calls, .. }: &WantedShape) -> DispatchId {
    calls.calls.get(calls.calls.len() / 2).map(|&(id, _)| id).unwrap_or_default()
}

fn capture(
    options: &Options,
    code: &ShaderCode,
    mut list: ShapeList,
    wanted: Vec<WantedShape>,
    staging: &Path,
    scratch: &Path,
    progress: &dyn Progress,
) -> Result<ShapeList> {
    // Addresses in a shader's constants are part of its hash, and differ from run to run.
    let has_addresses = Module::parse(&code.shader.module)?.uses_device_addresses();
    let named = |shape: &WantedShape| NamedCapture {
        selector: if has_addresses { Stage::Compute.to_string() } else { shape.calls.hash.to_string() },
        first_id: middle_call(shape),
        file_name: shape.saved.file.clone(),
    };
    let captures = Vec::from_iter(wanted.iter().map(named));
    progress.note(Level::Info, &format!("[2/2] running it again, to capture {}; let it run as before", captures.len()));
    let task = Task::CaptureEach { folder: std::path::absolute(staging)?, captures: captures.clone() };
    let settings = Settings { task: Some(task), ..Settings::default() };
    let finished = options.program.run_again(settings, false, File::create(scratch.join("log"))?, progress)?;
    finished.expect_layer()?;

    let mut first_error = None;
    for ((shape, NamedCapture { selector, .. }), events) in wanted.into_iter().zip(captures).zip(&finished.captures) {
        let path = staging.join(&shape.saved.file);
        let checked = expect_capture(events, &Selection::Shader { selector, nth: 0 })
            .and_then(|()| expect_shape(&path, &shape.saved, code, has_addresses))
            .and_then(|()| match trial::run(&path, options.timeout, progress) {
                Trial::Refused(reason) => bail!(reason),
                Trial::Passed | Trial::Faulted(_) => Ok(()),
            });
        match checked {
            Ok(()) => list.shapes.push(shape.saved),
            Err(error) => {
                list.notes.push(format!("{} was not captured: {error:#}.", shape.saved.name()));
                list.leave_out(&shape);
                first_error = first_error.or(Some(error));
            }
        }
    }
    if list.shapes.iter().any(|saved| saved.shape.groups.is_none()) {
        list.notes.push(
            "A trace does not hold the size of an indirect dispatch, so those of all sizes share a shape.".into(),
        );
    }
    match first_error.filter(|_| list.shapes.is_empty()) {
        Some(error) => Err(error.context("no shape was captured")),
        None => Ok(list),
    }
}

fn expect_shape(path: &Path, saved: &SavedShape, code: &ShaderCode, has_addresses: bool) -> Result<()> {
    let (dispatch, _) = spcap::open(path)?;
    let (found, wanted) = (dispatch.shape(), &saved.shape);
    let is_same_shader = has_addresses
        || (dispatch.shader.module == code.shader.module && found.specialization == wanted.specialization);
    if !is_same_shader || (found.groups, &found.extents) != (wanted.groups, &wanted.extents) {
        bail!("the second run had another dispatch in its place; make the program do the same work each time");
    }
    Ok(())
}

/// Moves the captures into the folder, and removes those of the `earlier` list that they do not replace.
fn publish(list: &ShapeList, staging: &Path, folder: &Path, earlier: &ShapeList) -> Result<()> {
    for SavedShape { file, .. } in &list.shapes {
        fs::rename(staging.join(file), folder.join(file)).in_file(&folder.join(file))?;
    }
    let path = folder.join(shapes::LIST);
    write_atomically(&path, |file| serde_json::to_writer_pretty(file, list).map_err(io::Error::from)).in_file(&path)?;
    for stale in earlier.shapes.iter().filter(|old| list.shapes.iter().all(|new| new.file != old.file)) {
        let path = folder.join(&stale.file);
        if FileKind::of(&path).is_ok_and(|kind| kind == FileKind::Capture) {
            fs::remove_file(&path).in_file(&path)?;
        }
    }
    Ok(())
}
