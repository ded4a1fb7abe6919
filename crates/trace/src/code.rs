//! Finds a shader of any stage in a trace, with its specialization and the rest of its pipeline.

use std::path::Path;

use shaderprof_base::{ObjectId, ShaderHash, Stage};
use shaderprof_capture::{Shader, ShaderCode};

use crate::extract::from_json;
use crate::{Error, Process, Program, ShaderInfo, StageRecord, read_modules};

/// The result is `None` if the trace lacks the SPIR-V of the shader.
/// `processes` is what [`crate::read`] returned.
pub fn shader_code(
    path: &Path,
    processes: &[Process],
    hash: ShaderHash,
    stage: Stage,
) -> Result<Option<ShaderCode>, Error> {
    let is_wanted = |record: &StageRecord| record.shader_hash() == hash && record.stage() == stage;
    let programs =
        processes.iter().flat_map(|process| process.catalog.programs().map(move |program| (process, program)));
    // A library, or a shader object on its own, has fewer stages than what is drawn with it.
    let fullest = programs
        .filter(|(_, program)| program.stages.iter().any(is_wanted))
        .min_by_key(|(_, program)| (std::cmp::Reverse(program.stages.len()), program.id));
    let Some((process, program)) = fullest else { return Ok(None) };
    let hashes: Vec<&[u8]> = program.stages.iter().map(|record| &record.module_hash[..]).collect();
    let modules = read_modules(path, &hashes)?;
    let origin = process.devices.get(&ObjectId(program.device)).cloned().unwrap_or_default();
    let (mut own, mut others) = (None, Some(Vec::new()));
    for record in &program.stages {
        let ShaderInfo { name, hash, stage, several_raygen } = record.info(|id| process.catalog.name(id));
        let settings = settings(program, record)?;
        let code = modules.get(&record.module_hash).filter(|_| !several_raygen).map(|module| {
            ShaderCode::alone(stage, Shader { name, hash, module: module[..].into(), ..settings }, origin.clone())
        });
        match (code, &mut others) {
            (code, _) if is_wanted(record) => own = code,
            (Some(code), Some(others)) => others.push(code),
            _ => others = None,
        }
    }
    Ok(own.map(|own| ShaderCode { others, ..own }))
}

/// The entry point and the specialization of one of a process's shaders, without its module.
pub fn shader_settings(process: &Process, wanted: &StageRecord) -> Option<Shader> {
    let mut stages =
        process.catalog.programs().flat_map(|program| program.stages.iter().map(move |record| (program, record)));
    let (program, record) =
        stages.find(|(_, record)| (record.hash, record.stage()) == (wanted.hash, wanted.stage()))?;
    settings(program, record).ok()
}

/// A stage's entry point and specialization. An older trace has the latter only for compute shaders.
fn settings(program: &Program, record: &StageRecord) -> Result<Shader, Error> {
    match [&program.compute_shader, &record.settings].into_iter().find(|json| !json.is_empty()) {
        Some(json) => from_json(json),
        None => Ok(Shader { entry_point: record.entry_point.clone(), ..Shader::default() }),
    }
}
