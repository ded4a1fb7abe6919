use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use shaderprof_base::DispatchId;
use shaderprof_workflows::Progress;
use shaderprof_workflows::extract::{self, Format, Options};
use shaderprof_workflows::shell::typed_path;

use crate::terminal::say;

#[derive(Args)]
pub struct Arguments {
    #[arg(required_unless_present = "input", conflicts_with = "input")]
    trace: Option<PathBuf>,
    /// The trace, as vulkan-shader-profiler takes it
    #[arg(short, value_name = "TRACE")]
    input: Option<PathBuf>,
    /// The dispatch's id; `report --dispatches` lists them
    #[arg(short, long, value_name = "ID", required_unless_present = "selector")]
    dispatch: Option<DispatchId>,
    /// Write only this shader, of any stage: a name, a stage, or the start of a hash
    #[arg(
        long = "shader",
        value_name = "SEL",
        conflicts_with_all = ["dispatch", "shader", "process", "verbose"],
        value_parser = NonEmptyStringValueParser::new()
    )]
    selector: Option<String>,
    /// The file to write. A dispatch is binary if it ends in .spv, a capture without contents if in .spcap, else
    /// assembly. A shader is a module if it ends in .spv or .spvasm, else source to edit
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
    /// Let only -b choose the format, as vulkan-shader-profiler's extractor does
    #[arg(long, hide = true)]
    ignore_extension: bool,
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let (trace, file) = (arguments.trace.or(arguments.input).unwrap_or_default(), typed_path(&arguments.output));
    if let Some(selector) = &arguments.selector {
        let code = extract::shader(&trace, selector, &arguments.output, arguments.binary, progress)?;
        say(format!("wrote {} ({}, {:.8}) to {file}", code.shader.name.escape_debug(), code.stage, code.shader.hash));
        return Ok(ExitCode::SUCCESS);
    }
    let format = if arguments.binary {
        Format::Binary
    } else if arguments.ignore_extension {
        Format::Assembly
    } else {
        Format::of(&arguments.output)
    };
    let options = Options {
        trace,
        dispatch_id: arguments.dispatch.unwrap_or_default(),
        process: arguments.process,
        output: arguments.output,
        format,
        shader: arguments.shader,
        list_bindings: arguments.verbose,
    };
    let dispatch = extract::run(&options, progress)?;
    let name = dispatch.shader.name.escape_debug();
    say(format!("wrote dispatch {} of {name} to {file}. Next:\n  shaderprof replay {file}", dispatch.id));
    Ok(ExitCode::SUCCESS)
}
