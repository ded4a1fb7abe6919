//! Opens either kind of file that can be replayed, and checks its module before a driver sees it.

use std::path::Path;

use anyhow::{Result, bail};
use shaderprof_capture::spcap::{self, Archive};
use shaderprof_capture::vksp::{self, BuffersFile, Imported};
use shaderprof_capture::{Contents, Dispatch, FileKind, NoContents};
use shaderprof_replay::Replayer;
use shaderprof_spirv::tools::{self, ToolError};
use shaderprof_spirv::{Module, Op};

use super::Arguments;
use crate::files::{self, InFile};

pub enum Source {
    Capture(Dispatch, Archive),
    Module(Imported),
}

pub struct Input {
    pub source: Source,
    pub notes: Vec<String>,
}

impl Input {
    pub fn open(path: &Path, arguments: &Arguments) -> Result<Self> {
        Self::read(path, arguments.buffers.is_some(), &arguments.target_env, arguments.runs != Some(0))
    }

    /// To be run with no contents but its own.
    pub fn open_alone(path: &Path) -> Result<Self> {
        Self::read(path, false, vksp::DEFAULT_TARGET_ENV, true)
    }

    fn read(path: &Path, has_buffers: bool, target_env: &str, will_run: bool) -> Result<Self> {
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
        input.check_module(has_contents, will_run).in_file(path)?;
        Ok(input)
    }

    pub fn dispatch(&self) -> &Dispatch {
        match &self.source {
            Source::Capture(dispatch, _) | Source::Module(Imported { dispatch, .. }) => dispatch,
        }
    }

    pub fn contents(&self) -> &dyn Contents {
        match &self.source {
            Source::Capture(_, archive) => archive,
            Source::Module(_) => &NoContents,
        }
    }

    fn check_module(&mut self, was_captured: bool, will_run: bool) -> Result<()> {
        let mut module = Module::parse(&self.dispatch().shader.module)?;
        if module.uses_device_addresses() && !was_captured && will_run {
            bail!(
                "its shader follows device addresses, which would point nowhere; use `shaderprof capture`, which \
                 relocates them"
            );
        }
        match validate(&mut module) {
            Validity::Valid | Validity::NoValidator => {}
            Validity::TooNew(note) => self.notes.push(note),
            // A driver has already run it, in the program.
            Validity::Invalid(complaint) if was_captured => {
                let first_line = complaint.lines().next().unwrap_or_default();
                crate::terminal::say(format!("warning: the program's module is not valid. {first_line}"));
            }
            Validity::Invalid(complaint) => {
                bail!(
                    "its module is not valid, and could crash the driver; correct it, or extract it again. {complaint}"
                )
            }
        }
        Ok(())
    }

    /// Lets a module from a trace of vulkan-shader-profiler's runner run where there is no shader clock.
    pub fn drop_foreign_probes(&mut self) {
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

    pub fn open_buffers(&self, arguments: &Arguments, replayer: &Replayer) -> Result<Option<BuffersFile>> {
        let (Source::Module(imported), Some(path)) = (&self.source, &arguments.buffers) else { return Ok(None) };
        files::expect_kind(path, &[FileKind::Buffers], "the .buffers file that was written for this module")?;
        BuffersFile::open(path, imported, &|image| replayer.linear_pitches(image)).map(Some).in_file(path)
    }
}

pub enum Validity {
    Valid,
    NoValidator,
    /// With a note for the user.
    TooNew(String),
    Invalid(String),
}

/// First removes what does not affect running, and what an older validator may not know.
pub fn validate(module: &mut Module) -> Validity {
    /// How the validator's parser refuses what is newer than itself.
    const TOO_NEW: [&str; 3] =
        ["Invalid capability operand", "Invalid execution mode operand", "Invalid extended instruction import"];
    module.strip_non_semantic();
    module.remove_if(|instruction| instruction.is(Op::Source) || instruction.is(Op::SourceContinued));
    let complaint = match tools::validate(&module.to_bytes()) {
        Ok(()) => return Validity::Valid,
        Err(error @ ToolError::Rejected(..)) => error.to_string(),
        Err(_) => return Validity::NoValidator,
    };
    if !TOO_NEW.iter().any(|sign| complaint.contains(sign)) {
        return Validity::Invalid(complaint);
    }
    let first_line = complaint.lines().next().unwrap_or_default();
    Validity::TooNew(format!("The module is newer than the validator, so it was not checked. {first_line}"))
}
