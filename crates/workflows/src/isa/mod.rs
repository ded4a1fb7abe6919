//! Shows what a GPU's compiler makes of a shader: its registers, its occupancy and its assembly.

mod compilers;
mod radv;
mod shaders;

use std::path::PathBuf;

use anyhow::{Result, bail};
use shaderprof_capture::ShaderCode;
use shaderprof_report::SCHEMA;
use shaderprof_report::isa::Isa;

use crate::progress::Progress;
use crate::worker::DriverTimeout;
pub(crate) use compilers::{CompileJob, Compilers};
pub(crate) use shaders::of_trace as shaders_of_trace;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A module, a capture or a trace.
    pub file: PathBuf,
    /// A name, a stage or the start of a hash. By default it is every entry point of a module, or the costliest shader
    /// of a trace.
    pub shader: Option<String>,
    /// The AMD chips to compile for. With none, the device's own driver compiles.
    pub targets: Vec<String>,
    pub assembly: bool,
    /// A device's number, or part of its name. By default it is the file's own, or else the most capable.
    pub device: Option<String>,
    pub timeout: DriverTimeout,
}

/// A target for which some shader could not be compiled has an `error`.
pub fn run(options: &Options, progress: &dyn Progress) -> Result<Isa> {
    let (shaders, mut notes) = shaders::read(&options.file, options.shader.as_deref(), progress)?;
    let compilers = Compilers::new(&options.targets, options.device.as_deref(), options.timeout, progress)?;
    let targets = compilers.compile(&shaders, options.assembly, &options.file);
    if targets.is_empty() {
        bail!(
            "the device lacks VK_KHR_pipeline_executable_properties, so its driver does not say what it compiles; choose \
             another with --device, or compile for an AMD chip, which needs no GPU, with --target navi21"
        );
    }
    if options.assembly
        && targets.iter().flat_map(|target| &target.stages).any(|shader| shader.compiled.assembly.is_none())
    {
        notes.push("The driver gives no assembly. RADV does, for any chip that --target names.".into());
    }
    let is_resized = |code: &ShaderCode| {
        let (asked, mut all) = (code.shader.required_subgroup_size, targets.iter().flat_map(|target| &target.stages));
        all.any(|found| {
            found.hash == code.shader.hash && asked.is_some_and(|size| size != found.compiled.subgroup_size)
        })
    };
    if shaders.iter().any(is_resized) {
        notes.push(
            "The program asked for a size of subgroup that this chip lacks, and may choose other constants for it."
                .into(),
        );
    }
    Ok(Isa { schema: SCHEMA, targets, notes })
}
