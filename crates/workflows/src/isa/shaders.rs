//! Finds the shaders to compile in a module, a capture or a trace.

use std::path::Path;

use anyhow::{Context, Result, bail};
use shaderprof_base::Stage;
use shaderprof_capture::{FileKind, Origin, Shader, ShaderCode, vksp};
use shaderprof_report::Summary;
use shaderprof_spirv::{Module, VKSP_SET_PREFIX, source_file};
use shaderprof_trace::{self as trace, ShaderInfo};

use crate::errors::{Advised, InFile};
use crate::files;
use crate::input::{self, Input, Usage, Validity};
use crate::progress::Progress;

/// An error lists at most this many shaders, and a selector takes at most this many.
const MOST_SHADERS: usize = 32;

/// Gives the selected shaders, and notes on how they may differ from what the program ran.
pub fn read(path: &Path, selector: Option<&str>, progress: &dyn Progress) -> Result<(Vec<ShaderCode>, Vec<String>)> {
    let kinds = [FileKind::Module, FileKind::Text, FileKind::Capture, FileKind::Trace, FileKind::SystemTrace];
    let mut notes = Vec::new();
    let shaders = match files::expect_kind(path, &kinds, "a SPIR-V module, a capture or a trace")? {
        FileKind::Trace | FileKind::SystemTrace => of_trace(path, selector, &mut notes).in_file(path)?,
        kind => {
            let module = (kind != FileKind::Capture).then(|| vksp::read_module(path, vksp::DEFAULT_TARGET_ENV));
            let is_plain = |module: &Module| {
                let describes_dispatch = |(_, set): (_, String)| set.starts_with(VKSP_SET_PREFIX);
                !module.imports().any(describes_dispatch) || vksp::import(module.clone()).is_err()
            };
            let all = match module.transpose().in_file(path)?.filter(is_plain) {
                Some(module) => of_module(path, module, &mut notes).in_file(path)?,
                None => of_dispatch(path, progress)?,
            };
            selected(all, selector, info, &mut notes).in_file(path)?
        }
    };
    notes.extend(shaders.iter().filter_map(note_on_pipeline));
    notes.dedup();
    Ok((shaders, notes))
}

fn info(ShaderCode { stage, shader, .. }: &ShaderCode) -> ShaderInfo {
    ShaderInfo { name: shader.name.clone(), hash: shader.hash, stage: *stage, several_raygen: false }
}

fn note_on_pipeline(code: &ShaderCode) -> Option<String> {
    let note = match code.stage {
        Stage::Compute => return None,
        Stage::RayGeneration => {
            "The shaders that its rays call are left out. A driver that joins them to it needs more."
        }
        _ if code.others.is_some() => {
            "Formats, blending and samples are not the program's, which can change a few figures."
        }
        _ => {
            "It was compiled beside stand-ins that use all of its inputs and outputs. A trace has its true neighbours."
        }
    };
    Some(note.into())
}

fn selected<T>(
    all: Vec<T>,
    selector: Option<&str>,
    info: impl Fn(&T) -> ShaderInfo,
    notes: &mut Vec<String>,
) -> Result<Vec<T>> {
    let is_selected = |shader: &T| selector.is_none_or(|selector| info(shader).is_selected_by(selector));
    let (mut chosen, others): (Vec<T>, Vec<T>) = all.into_iter().partition(is_selected);
    if chosen.is_empty() {
        let line = |shader: ShaderInfo| format!("\n  {:.8}  {} ({})", shader.hash, shader.name, shader.stage);
        let known: String = others.iter().take(MOST_SHADERS).map(info).map(line).collect();
        match selector.filter(|_| !known.is_empty()) {
            Some(selector) => bail!("no shader in it matches {selector:?}. Give a name, a stage or a hash:{known}"),
            None => bail!("it has no shader; give a module with an entry point, or a trace of a program that ran one"),
        }
    }
    if chosen.len() > MOST_SHADERS {
        notes.push(format!(
            "Only the first {MOST_SHADERS} of {} shaders are shown. Choose with --shader.",
            chosen.len()
        ));
        chosen.truncate(MOST_SHADERS);
    }
    Ok(chosen)
}

fn of_dispatch(path: &Path, progress: &dyn Progress) -> Result<Vec<ShaderCode>> {
    let usage = Usage { has_buffers: false, target_env: vksp::DEFAULT_TARGET_ENV, will_run: false };
    let input = Input::open(path, usage, progress)?;
    Ok(vec![ShaderCode::alone(Stage::Compute, input.dispatch().shader.clone(), input.dispatch().origin.clone())])
}

fn of_module(path: &Path, module: Module, notes: &mut Vec<String>) -> Result<Vec<ShaderCode>> {
    if let Validity::Invalid(complaint) = input::validate(&mut module.clone()) {
        bail!(Advised::new("it is not valid SPIR-V, and could crash the compiler", format!("correct it. {complaint}")));
    }
    if !module.specializable().is_empty() {
        notes.push(
            "Its specialization constants have their default values. A trace or a capture has the program's.".into(),
        );
    }
    let (bytes, has_several) = (module.to_bytes(), module.entry_points().nth(1).is_some());
    let source = source_file(&bytes);
    let file_name = source.as_deref().map_or(path, Path::new).file_name().unwrap_or_default().to_string_lossy();
    let shared = Shader { module: bytes.into(), ..Shader::default() };
    let code = |(stage, entry_point): (Stage, String)| {
        let name = if has_several || entry_point != "main" { entry_point.clone() } else { file_name.to_string() };
        let shader = Shader { name, entry_point, ..shared.clone() };
        ShaderCode::alone(stage, Shader { hash: shader.computed_hash(), ..shader }, Origin::default())
    };
    Ok(module.entry_points().map(code).collect())
}

/// Gives the selected shaders of a trace, costliest first.
pub fn of_trace(path: &Path, selector: Option<&str>, notes: &mut Vec<String>) -> Result<Vec<ShaderCode>> {
    let mut ranked: Vec<ShaderInfo> = Summary::of_trace(path)?.shaders_by_rank().collect();
    if selector.is_none() && ranked.len() > 1 {
        notes.push(format!(
            "This is the costliest of the trace's {} shaders. Choose another with --shader.",
            ranked.len()
        ));
        ranked.truncate(1);
    }
    let processes = trace::read(path, |_| ())?;
    let mut shaders = Vec::new();
    for ShaderInfo { name, hash, stage, .. } in selected(ranked, selector, Clone::clone, notes)? {
        let code = trace::shader_code(path, &processes, hash, stage)?.with_context(|| {
            format!("it lacks the SPIR-V of {name}, which came from a driver's binary or stands for several shaders; give the module")
        })?;
        if code.shader.computed_hash() != hash {
            notes.push(format!(
                "An earlier shaderprof made this trace, so {name} has its default specialization. Record it again."
            ));
        }
        shaders.push(code);
    }
    Ok(shaders)
}
