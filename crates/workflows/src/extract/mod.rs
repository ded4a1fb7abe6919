//! Turns one dispatch of a trace into a file that describes it, without contents, or one shader into a file to edit.

mod shader;

use std::path::{Path, PathBuf};

use anyhow::Result;
use shaderprof_base::DispatchId;
use shaderprof_capture::{Dispatch, NoContents, spcap, vksp};

use crate::errors::InFile;
use crate::outputs::Outputs;
use crate::progress::{Level, Progress};
use crate::{files, input};
pub(crate) use shader::one_shader;
pub use shader::shader;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub trace: PathBuf,
    pub dispatch_id: DispatchId,
    /// Whose dispatch to take, if several processes have this id. By default it is the first one's.
    pub process: Option<u32>,
    pub output: PathBuf,
    pub format: Format,
    /// A module to take the shader from, in place of the trace's.
    pub shader: Option<PathBuf>,
    /// Describe each binding in a note.
    pub list_bindings: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// A module as text.
    #[default]
    Assembly,
    /// A module as SPIR-V words.
    Binary,
    /// A capture without contents.
    Capture,
}

impl Format {
    /// The format that a file's extension suggests.
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("spcap") => Self::Capture,
            Some("spv") => Self::Binary,
            _ => Self::Assembly,
        }
    }
}

/// Writes the output, and gives the dispatch that it describes.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Dispatch> {
    let Options { trace, output, .. } = options;
    files::expect_trace(trace)?;
    let mut outputs = Outputs::new().protecting("the trace", [trace]).protecting("the shader", &options.shader);
    outputs.claim(output)?;
    let (mut dispatch, mut warnings) =
        shaderprof_trace::extract(trace, options.dispatch_id, options.process).in_file(trace)?;
    match &options.shader {
        Some(path) if path.exists() => replace_shader(&mut dispatch, path).in_file(path)?,
        Some(path) => {
            warnings.push(format!("{} is missing, so the trace's copy of the shader is used.", path.display()))
        }
        None => {}
    }
    if options.list_bindings {
        input::list_bindings(&dispatch, progress);
    }

    if options.format == Format::Capture {
        spcap::write(output, &dispatch, &NoContents, &mut |_, _| ()).in_file(output)?;
        warnings.extend(dispatch.notes.iter().cloned());
    } else {
        let (module, limits) = vksp::export(&dispatch).in_file(output)?;
        vksp::write_module(output, module, options.format == Format::Binary).in_file(output)?;
        warnings.extend(limits);
    }
    for warning in &warnings {
        progress.note(Level::Warning, warning);
    }
    Ok(dispatch)
}

fn replace_shader(dispatch: &mut Dispatch, path: &Path) -> Result<(), shaderprof_capture::Error> {
    let mut module = vksp::read_module(path, vksp::DEFAULT_TARGET_ENV)?;
    module.raise_version(module.version);
    dispatch.shader.module = module.to_bytes().into();
    dispatch.shader.hash = dispatch.shader.computed_hash();
    dispatch.check()
}
