//! Writes what a binding holds after the runs to a file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shaderprof_base::write_atomically;
use shaderprof_capture::vksp::{Place, suffixed};
use shaderprof_capture::{Binding, DescriptorKind};
use shaderprof_replay::Replayer;

use crate::errors::InFile;
use crate::input::{Input, Source};

/// A binding, which is written as `SET.BINDING`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BindingName {
    pub set: u32,
    pub binding: u32,
}

impl BindingName {
    /// Where this binding of the replayed `file` is written.
    pub fn file_beside(self, file: &Path) -> PathBuf {
        suffixed(file, &format!(".{}.{}.buffer", self.set, self.binding))
    }
}

impl FromStr for BindingName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('.')
            .and_then(|(set, binding)| Some(Self { set: set.parse().ok()?, binding: binding.parse().ok()? }));
        numbers.ok_or("give a set and a binding, such as 0.1")
    }
}

fn find(input: &Input, BindingName { set, binding: number }: BindingName) -> Result<&Binding> {
    let has_contents = |binding: &&Binding| binding.kind != DescriptorKind::Sampler;
    if let Some(binding) = input.dispatch().binding(set, number).filter(has_contents) {
        return Ok(binding);
    }
    let bindings = input.dispatch().bindings.iter().filter(has_contents);
    let names: Vec<String> = bindings.map(|binding| format!("{}.{}", binding.set, binding.binding)).collect();
    bail!("its shader uses no buffer or image at {set}.{number}; give -o one of [{}]", names.join(", "))
}

/// Fails unless the shader uses each of these bindings.
pub fn check(input: &Input, names: &[BindingName]) -> Result<()> {
    names.iter().try_for_each(|&name| find(input, name).map(drop))
}

pub fn write(replayer: &Replayer, input: &Input, file: &Path, names: &[BindingName]) -> Result<()> {
    for &name in names {
        let path = name.file_beside(file);
        write_atomically(&path, |output| write_binding(replayer, input, find(input, name)?, output)).in_file(&path)?;
    }
    Ok(())
}

/// A module's binding is laid out like its `.buffers` entry. A capture's is exactly what its descriptors cover.
fn write_binding(replayer: &Replayer, input: &Input, binding: &Binding, output: &mut dyn Write) -> Result<()> {
    let entry = match &input.source {
        Source::Module(imported) => {
            imported.entries.iter().find(|entry| (entry.set, entry.binding) == (binding.set, binding.binding))
        }
        Source::Capture(..) => None,
    };
    match entry {
        Some(entry) => replayer.read_part(entry.part(), |bytes| match entry.place {
            Place::Buffer(_) => io::copy(bytes, output).map(drop),
            Place::Image { .. } => entry.write(bytes, &|image| replayer.linear_pitches(image), output),
        })?,
        None => {
            output.write_all(&binding.inline_data)?;
            for descriptor in &binding.descriptors {
                replayer.read_descriptor(descriptor, |bytes| io::copy(bytes, output))?;
            }
        }
    }
    Ok(())
}
