//! Opens either kind of file that can be replayed, and checks its module before a driver sees it.

use std::path::Path;

use anyhow::{Result, bail};
use shaderprof_capture::spcap::{self, Archive};
use shaderprof_capture::vksp::{self, BuffersFile, Imported};
use shaderprof_capture::{Contents, Descriptor, Dispatch, FileKind, NoContents};
use shaderprof_replay::Replayer;
use shaderprof_report::ShaderId;
use shaderprof_spirv::tools::{self, ToolError};
use shaderprof_spirv::{Module, Op};

use crate::errors::{Advised, InFile};
use crate::files;
use crate::progress::{Level, Progress};

pub enum Source {
    Capture(Dispatch, Archive),
    /// A module that describes its own dispatch, as `extract` and vulkan-shader-profiler write them.
    Module(Imported),
}

/// A file to replay.
pub struct Input {
    pub source: Source,
    /// What the user should know about the file, for the report.
    pub notes: Vec<String>,
}

/// How a file will be used, which decides what is wrong with it.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    /// Its contents will come from a `.buffers` file.
    pub has_buffers: bool,
    /// The environment to assemble a module for, if it is text.
    pub target_env: &'a str,
    /// Its shader will be run, and not only compiled.
    pub will_run: bool,
}

impl Input {
    /// Opens a file that will be run with no contents but its own.
    pub fn open_alone(path: &Path, progress: &dyn Progress) -> Result<Self> {
        Self::open(path, Usage { has_buffers: false, target_env: vksp::DEFAULT_TARGET_ENV, will_run: true }, progress)
    }

    pub fn open(path: &Path, usage: Usage, progress: &dyn Progress) -> Result<Self> {
        let Usage { has_buffers, target_env, will_run } = usage;
        let kinds = [FileKind::Capture, FileKind::Module, FileKind::Text];
        let source = match files::expect_kind(path, &kinds, "a file from `shaderprof capture` or `shaderprof extract`")?
        {
            FileKind::Capture if has_buffers => {
                bail!("{}: a capture has its own contents; leave out -b", path.display())
            }
            FileKind::Capture => spcap::open(path).map(|(dispatch, archive)| Source::Capture(dispatch, archive)),
            _ => vksp::read_module(path, target_env).and_then(vksp::import).map(Source::Module),
        };
        let mut input = Self { source: source.in_file(path)?, notes: Vec::new() };
        let has_contents = matches!(&input.source, Source::Capture(_, archive) if !archive.is_empty());
        if !has_contents && !has_buffers && input.dispatch().parts().next().is_some() {
            input.notes.push(
                "The file has no contents, so the inputs are zeros. Times that depend on data will differ.".into(),
            );
        }
        input.check_module(has_contents, will_run, progress).in_file(path)?;
        Ok(input)
    }

    pub fn dispatch(&self) -> &Dispatch {
        match &self.source {
            Source::Capture(dispatch, _) | Source::Module(Imported { dispatch, .. }) => dispatch,
        }
    }

    pub fn dispatch_mut(&mut self) -> &mut Dispatch {
        match &mut self.source {
            Source::Capture(dispatch, _) | Source::Module(Imported { dispatch, .. }) => dispatch,
        }
    }

    pub fn contents(&self) -> &dyn Contents {
        match &self.source {
            Source::Capture(_, archive) => archive,
            Source::Module(_) => &NoContents,
        }
    }

    fn check_module(&mut self, was_captured: bool, will_run: bool, progress: &dyn Progress) -> Result<()> {
        let mut module = Module::parse(&self.dispatch().shader.module)?;
        if module.uses_device_addresses() && !was_captured && will_run {
            bail!(Advised::new(
                "its shader follows device addresses, which would point nowhere",
                "use `shaderprof capture`, which relocates them"
            ));
        }
        match validate(&mut module) {
            Validity::Valid | Validity::Unchecked(ToolError::Missing(_)) => {}
            Validity::Unchecked(error) => self.notes.push(error.note("The shader was not validated")),
            // A driver has already run it, in the program.
            Validity::Invalid(_) if was_captured => {
                let warning = "spirv-val finds that the program's module is not valid, so a driver may run it wrongly. \
                               Run the program under the Vulkan validation layer to see which rule it breaks";
                progress.note(Level::Warning, warning);
            }
            Validity::Invalid(complaint) => {
                bail!(Advised::new(
                    "its module is not valid, and could crash the driver",
                    format!("correct it, or extract it again. {complaint}")
                ))
            }
        }
        Ok(())
    }

    /// Lets a module from a trace of vulkan-shader-profiler's runner run where there is no shader clock.
    pub fn drop_vksp_probes(&mut self) {
        let Source::Module(Imported { dispatch, .. }) = &mut self.source else { return };
        let Ok(mut module) = Module::parse(&dispatch.shader.module) else { return };
        module.strip_non_semantic();
        if let Some(plain) = module.without_vksp_probes() {
            dispatch.shader.module = plain.to_bytes().into();
            let note = "This device has no shader clock, so the module's own clock readings were left out, and the \
                        buffer that sums them is not written.";
            self.notes.push(note.into());
        }
    }

    /// Opens the `.buffers` file with a module's contents, if there is one.
    pub fn open_buffers(&self, path: Option<&Path>, replayer: &Replayer) -> Result<Option<BuffersFile>> {
        let (Source::Module(imported), Some(path)) = (&self.source, path) else { return Ok(None) };
        files::expect_kind(path, &[FileKind::Buffers], "the .buffers file that was written for this module")?;
        BuffersFile::open(path, imported, &|image| replayer.linear_pitches(image)).map(Some).in_file(path)
    }
}

/// Describes the dispatch's constants and each of its bindings, in a note each.
pub fn list_bindings(dispatch: &Dispatch, progress: &dyn Progress) {
    let (push, constants) = (dispatch.push_constants.len(), dispatch.shader.specialization.len());
    progress.note(Level::Info, &format!("{push} bytes of push constants, {constants} specialization constants"));
    let size = |descriptor: &Descriptor| {
        descriptor.buffer.map(|range| range.size).or(descriptor.part().map(|part| dispatch.size_of(part)))
    };
    for binding in &dispatch.bindings {
        let bytes: u64 = binding.descriptors.iter().filter_map(size).sum();
        progress.note(Level::Info, &format!("{binding}: {:?} x {}, {bytes} bytes", binding.kind, binding.count));
    }
}

/// How reports name the shader of a dispatch.
pub fn shader_id(dispatch: &Dispatch) -> ShaderId {
    let shader = &dispatch.shader;
    ShaderId { name: shader.name.clone(), hash: shader.hash, entry_point: shader.entry_point.clone() }
}

pub enum Validity {
    Valid,
    /// The validator is missing, cannot be run, or does not know all that the module uses.
    Unchecked(ToolError),
    /// This is the validator's complaint.
    Invalid(String),
}

/// Validates a module, after removing from it what does not affect running, and what an older validator may not know.
pub fn validate(module: &mut Module) -> Validity {
    module.strip_non_semantic();
    module.remove_if(|instruction| instruction.is(Op::Source) || instruction.is(Op::SourceContinued));
    match tools::validate(&module.to_bytes()) {
        Ok(()) => Validity::Valid,
        Err(error @ ToolError::Rejected(..)) => Validity::Invalid(error.to_string()),
        Err(error) => Validity::Unchecked(error),
    }
}
