//! Writes one shader of a trace, of any stage, as a module or as source to edit.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use shaderprof_base::write_atomically;
use shaderprof_capture::ShaderCode;
use shaderprof_report::embedded_source;
use shaderprof_spirv::{Generator, Module, Structure, tools};

use crate::errors::InFile;
use crate::outputs::Outputs;
use crate::progress::{Level, Progress};
use crate::{files, isa};

/// The extension of `output` chooses what is written, unless it must be `binary`. It gives the shader.
pub fn shader(
    trace: &Path,
    selector: &str,
    output: &Path,
    binary: bool,
    progress: &dyn Progress,
) -> Result<ShaderCode> {
    files::expect_trace(trace)?;
    let mut outputs = Outputs::new().protecting("the trace", [trace]);
    outputs.claim(output)?;
    let code = one_shader(trace, selector).in_file(trace)?;
    let extension = output.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let bytes = match if binary { "spv" } else { &extension } {
        "spv" => code.shader.module.to_vec(),
        "spvasm" => tools::disassemble(&code.shader.module).in_file(output)?.into(),
        "spcap" => bail!("{}: a capture is of a dispatch; give -d in place of --shader", output.display()),
        other => source(&code, other, progress).in_file(output)?.into(),
    };
    write_atomically(output, |file| file.write_all(&bytes)).in_file(output)?;
    if !code.shader.specialization.is_empty() {
        progress.note(
            Level::Info,
            "its specialization constants keep their defaults in the file, and `compare` gives them the program's",
        );
    }
    Ok(code)
}

/// Shaders that differ only in their specialization have the same code, so any of them will do.
pub(crate) fn one_shader(trace: &Path, selector: &str) -> Result<ShaderCode> {
    let shaders = isa::shaders_of_trace(trace, Some(selector), &mut Vec::new())?;
    let code_of = |code: &ShaderCode| (code.stage, code.shader.entry_point.clone(), code.shader.module.clone());
    if shaders.iter().any(|other| code_of(other) != code_of(&shaders[0])) {
        let line = |ShaderCode { shader, stage, .. }: &ShaderCode| {
            format!("\n  {:.8}  {} ({stage})", shader.hash, shader.name)
        };
        bail!(
            "several shaders match {selector:?}. Give the hash of one:{}",
            shaders.iter().map(line).collect::<String>()
        );
    }
    shaders.into_iter().next().context("it has no shader")
}

/// The embedded source if that is in the language that `extension` asks for, and otherwise decompiled GLSL.
fn source(code: &ShaderCode, extension: &str, progress: &dyn Progress) -> Result<String> {
    let mut module = Module::parse(&code.shader.module)?;
    module.strip_markers();
    let structure = Structure::new(module, code.stage, &code.shader.entry_point)?;
    let wants_glsl = !["wgsl", "slang", "hlsl"].contains(&extension);
    let is_glsl = |text: &str| text.lines().any(|line| line.trim_start().starts_with("#version"));
    // GLSL whose version was given by a flag cannot be compiled by itself, and is no other language either.
    let may_be_other = structure.generator() != Generator::Glslang || extension == "hlsl";
    let is_wanted = |text: &str| if wants_glsl { is_glsl(text) } else { !is_glsl(text) && may_be_other };
    if let Some(text) = embedded_source(&structure).filter(|text| is_wanted(text)) {
        progress.note(
            Level::Info,
            "this is the source that the module embeds. It needs any macros that it was compiled with",
        );
        return Ok(text);
    }
    if !wants_glsl {
        bail!(
            "the module does not embed its {extension} source; ask for a .glsl file, which is decompiled, or a .spv \
             file"
        );
    }
    let text = tools::decompile(&structure.bare_module(false).to_bytes())?;
    progress.note(Level::Info, "the module embeds no GLSL that is complete, so this was decompiled by SPIRV-Cross");
    Ok(text)
}
