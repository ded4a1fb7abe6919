use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args};
use indicatif::BinaryBytes;
use shaderprof_base::DispatchId;
use shaderprof_workflows::Progress;
use shaderprof_workflows::capture::{self, Captured, Options, Selection, all_shapes};
use shaderprof_workflows::shell::typed_path;

use crate::flags::{ProgramWords, TimeoutFlag};
use crate::terminal::{exit_as_program, say, show};

#[derive(Args)]
#[command(group(ArgGroup::new("choice").required(true).args(["dispatch", "shader"])))]
pub struct Arguments {
    /// The dispatch's id; `report --dispatches` lists them
    #[arg(short, long, value_name = "ID")]
    dispatch: Option<DispatchId>,
    /// A shader's name, the first four or more digits of its hash, or `compute`
    #[arg(long, value_name = "SEL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    shader: Option<String>,
    /// Which of that shader's dispatches, counted from 0 [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "dispatch")]
    nth: Option<u64>,
    /// Save a dispatch of each grid, specialization and size of buffers that the shader's module runs with, for
    /// `compare`. It runs the program twice
    #[arg(long, requires = "shader", conflicts_with_all = ["dispatch", "nth"])]
    all_shapes: bool,
    /// The capture to write, or with --all-shapes a folder
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    timeout: TimeoutFlag,
    #[command(flatten)]
    program: ProgramWords,
}

pub fn run(arguments: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let Arguments { dispatch, shader, nth, all_shapes, output, timeout, program } = arguments;
    if let Some(selector) = shader.clone().filter(|_| all_shapes) {
        let options =
            all_shapes::Options { program: program.into(), selector, folder: output, timeout: timeout.into() };
        return Ok(exit_as_program(all_shapes::run(&options, progress)?, |list| {
            if let Some(list) = list {
                show(format_args!("\n{list}\n"));
                let folder = typed_path(&options.folder);
                say(format!("saved them in {folder}. Next:\n  shaderprof compare {folder} --with EDITED --markdown"));
            }
            Ok(())
        }));
    }
    let selection = match shader {
        Some(selector) => Selection::Shader { selector, nth: nth.unwrap_or(0) },
        None => Selection::Dispatch(dispatch.unwrap_or_default()),
    };
    let options = Options { program: program.into(), selection, output, timeout: timeout.into() };
    Ok(exit_as_program(capture::run(&options, progress)?, |Captured { dispatch, resource_bytes }| {
        let (name, file) = (dispatch.shader.name.escape_debug(), typed_path(&options.output));
        say(format!(
            "saved dispatch {} of {name}, with {} of resources, to {file}. Next:\n  shaderprof replay {file}",
            dispatch.id,
            BinaryBytes(resource_bytes)
        ));
        Ok(())
    }))
}
