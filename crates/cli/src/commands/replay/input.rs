//! Opens either kind of file that can be replayed, and checks its module before a driver sees it.

use std::path::Path;

use anyhow::{Result, bail};
use shaderprof_capture::spcap::{self, Archive};
use shaderprof_capture::vksp::{self, BuffersFile, Imported};
use shaderprof_capture::{Dispatch, FileKind};
use shaderprof_replay::Replayer;
use shaderprof_spirv::Module;
use shaderprof_spirv::tools::{self, ToolError};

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
        let kinds = [FileKind::Capture, FileKind::Module, FileKind::Text];
        let source = match files::expect_kind(path, &kinds, "a file from `shaderprof capture` or `shaderprof extract`")?
        {
            FileKind::Capture if arguments.buffers.is_some() => {
                bail!("{}: a capture has its own contents; leave out -b", path.display())
            }
            FileKind::Capture => spcap::open(path).map(|(dispatch, archive)| Source::Capture(dispatch, archive)),
            _ => vksp::read_module(path, &arguments.target_env).and_then(vksp::import).map(Source::Module),
        };
        let mut input = Self { source: source.in_file(path)?, notes: Vec::new() };
        let has_contents = matches!(&input.source, Source::Capture(_, archive) if !archive.is_empty());
        if !has_contents && arguments.buffers.is_none() && input.dispatch().parts().next().is_some() {
            input.notes.push(
                "The file has no contents, so the inputs are zeros. Times that depend on data will differ.".into(),
            );
        }
        input.check_module(has_contents, arguments.runs != Some(0)).in_file(path)?;
        Ok(input)
    }

    pub fn dispatch(&self) -> &Dispatch {
        match &self.source {
            Source::Capture(dispatch, _) | Source::Module(Imported { dispatch, .. }) => dispatch,
        }
    }

    fn check_module(&mut self, was_captured: bool, will_run: bool) -> Result<()> {
        /// How the validator's parser refuses what is newer than itself.
        const TOO_NEW: [&str; 3] =
            ["Invalid capability operand", "Invalid execution mode operand", "Invalid extended instruction import"];
        let mut module = Module::parse(&self.dispatch().shader.module)?;
        if module.uses_device_addresses() && !was_captured && will_run {
            bail!(
                "its shader follows device addresses, which would point nowhere; use `shaderprof capture`, which \
                 relocates them"
            );
        }
        module.strip_non_semantic();
        let complaint = match tools::validate(&module.to_bytes()) {
            Err(error @ ToolError::Rejected(..)) => error.to_string(),
            _ => return Ok(()),
        };
        let first_line = complaint.lines().next().unwrap_or_default();
        if TOO_NEW.iter().any(|sign| complaint.contains(sign)) {
            self.notes.push(format!("The module is newer than the validator, so it was not checked. {first_line}"));
        } else if was_captured {
            // A driver has already run it, in the program.
            crate::terminal::say(format!("warning: the program's module is not valid. {first_line}"));
        } else {
            bail!("its module is not valid, and could crash the driver; correct it, or extract it again. {complaint}");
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
