use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_base::DispatchId;
use shaderprof_capture::{Dispatch, NoContents, spcap, vksp};

use crate::files::{self, InFile};
use crate::outputs::Outputs;
use crate::terminal::{say, typed};

#[derive(Args)]
pub struct Arguments {
    #[arg(required_unless_present = "input", conflicts_with = "input")]
    trace: Option<PathBuf>,
    /// The trace, as vulkan-shader-profiler takes it
    #[arg(short, value_name = "TRACE")]
    input: Option<PathBuf>,
    /// The dispatch's id; `report --dispatches` lists them
    #[arg(short, long, value_name = "ID")]
    dispatch: DispatchId,
    /// The file to write: binary if it ends in .spv, a capture without contents if in .spcap, else assembly
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Write binary, whatever the file is called
    #[arg(short)]
    binary: bool,
    /// Take the shader from this module instead of the trace
    #[arg(short, value_name = "FILE")]
    shader: Option<PathBuf>,
    /// The process, if several in the trace have this id [default: the first]
    #[arg(long, value_name = "PID")]
    process: Option<u32>,
    /// Also list the bindings
    #[arg(short)]
    verbose: bool,
    /// Only -b chooses the format, as in vulkan-shader-profiler's extractor.
    #[arg(long, hide = true)]
    ignore_extension: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let (trace, output) = (arguments.trace.or(arguments.input).unwrap_or_default(), &arguments.output);
    files::expect_trace(&trace)?;
    let mut outputs = Outputs::new().sparing("the trace", [&trace]).sparing("the shader", &arguments.shader);
    outputs.take(output)?;
    let (mut dispatch, mut warnings) =
        shaderprof_trace::extract(&trace, arguments.dispatch, arguments.process).in_file(&trace)?;
    match &arguments.shader {
        Some(path) if path.exists() => replace_shader(&mut dispatch, path).in_file(path)?,
        Some(path) => {
            warnings.push(format!("{} is missing, so the trace's copy of the shader is used.", path.display()))
        }
        None => {}
    }
    if arguments.verbose {
        super::replay::list_bindings(&dispatch);
    }

    let extension = output.extension().filter(|_| !arguments.ignore_extension).unwrap_or_default();
    if extension == "spcap" && !arguments.binary {
        spcap::write(output, &dispatch, &NoContents, &mut |_, _| ()).in_file(output)?;
        warnings.extend(dispatch.notes.iter().cloned());
    } else {
        let (module, limits) = vksp::export(&dispatch).in_file(output)?;
        vksp::write_module(output, module, arguments.binary || extension == "spv").in_file(output)?;
        warnings.extend(limits);
    }
    warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    let file = typed(output);
    say(format!(
        "wrote dispatch {} of {} to {file}. Next:\n  shaderprof replay {file}",
        dispatch.id,
        dispatch.shader.name.escape_debug()
    ));
    Ok(ExitCode::SUCCESS)
}

fn replace_shader(dispatch: &mut Dispatch, path: &Path) -> Result<(), shaderprof_capture::Error> {
    let mut module = vksp::read_module(path, vksp::DEFAULT_TARGET_ENV)?;
    module.raise_version(module.version);
    dispatch.shader.module = module.to_bytes().into();
    dispatch.shader.hash = dispatch.shader.computed_hash();
    dispatch.check()
}
