//! Has shaders compiled in workers: by the device's own driver, or by RADV for other chips.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shaderprof_base::Stage;
use shaderprof_capture::{Origin, Shader, ShaderCode};
use shaderprof_replay::{Error, Vulkan, activity};
use shaderprof_report::isa::{CompiledShader, Target};
use shaderprof_spirv::Module;

use super::radv;
use crate::progress::{Level, Progress};
use crate::worker::{self, DriverFault, DriverTimeout, Job};

/// Where to compile. With no chip, it is the device's own driver.
pub struct Compilers<'a> {
    chips: Vec<Chip>,
    device: Option<&'a str>,
    timeout: DriverTimeout,
    progress: &'a dyn Progress,
}

/// A chip that RADV has been seen to stand in for.
struct Chip {
    /// What the user called it.
    name: String,
    compiler: String,
    environment: Vec<(&'static str, OsString)>,
}

impl<'a> Compilers<'a> {
    /// Tries each of the `chips`, so that a wrong name is an error before any long work.
    pub fn new(
        chips: &[String],
        device: Option<&'a str>,
        timeout: DriverTimeout,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let chips = chips.iter().map(|chip| Chip::new(chip, timeout, progress)).collect::<Result<_>>()?;
        Ok(Self { chips, device, timeout, progress })
    }

    /// Gives a target for each chip, or one for the device. `file` holds the shaders, and is named in errors.
    /// The list is empty if the device does not say what it compiles.
    pub fn compile(&self, shaders: &[ShaderCode], with_assembly: bool, file: &Path) -> Vec<Target> {
        let run = |device: Option<&str>, environment: &[_]| {
            let job = CompileJob { shaders: shaders.into(), device: device.map(Into::into), with_assembly };
            let failed = |error| Some(Target { error: Some(format!("{error:#}")), ..Target::default() });
            worker::run_with(&job, environment, file, self.timeout, self.progress).unwrap_or_else(failed)
        };
        if self.chips.is_empty() {
            return Vec::from_iter(run(self.device, &[]));
        }
        let for_chip = |chip: &Chip| {
            let target = run(None, &chip.environment).unwrap_or_default();
            let error = target.error.map(|error| format!("for {}: {error}", chip.name));
            Target { name: chip.name.clone(), compiler: chip.compiler.clone(), error, ..target }
        };
        self.chips.iter().map(for_chip).collect()
    }

    /// As [`Self::compile`], for a command whose own result stands without these figures.
    /// A warning calls the shader `name`.
    pub fn compile_or_warn(&self, shader: ShaderCode, name: &str, file: &Path) -> Vec<Target> {
        let targets = self.compile(&[shader], false, file);
        for error in targets.iter().filter_map(|target| target.error.as_ref()) {
            self.progress.note(Level::Warning, &format!("the registers of {name} are not known: {error}"));
        }
        targets
    }
}

impl Chip {
    fn new(name: &str, timeout: DriverTimeout, progress: &dyn Progress) -> Result<Self> {
        // Some chips crash RADV only once it opens a device.
        let module = Module::doing_nothing("main", [1; 3]).to_bytes().into();
        let empty = Shader { name: "an empty shader".into(), entry_point: "main".into(), module, ..Shader::default() };
        let (empty, mut cause) = (ShaderCode::alone(Stage::Compute, empty, Origin::default()), String::new());
        for family in radv::names_of(name) {
            let environment = radv::environment(family)?;
            let job = CompileJob { shaders: vec![empty.clone()], device: None, with_assembly: false };
            match worker::run_with(&job, &environment, Path::new(name), timeout, progress) {
                // A RADV that ignores the variable would compile for a GPU that the machine does have.
                Ok(Some(found)) if found.name.to_lowercase().contains(&format!("radv {})", family.to_lowercase())) => {
                    return Ok(Self { name: name.into(), compiler: found.compiler, environment });
                }
                // RADV ends the process if it does not know the name.
                Err(error) if error.is::<DriverFault>() && !radv::is_known(name) => bail!(radv::unknown_chip(name)),
                Err(error) if cause.is_empty() => cause = format!("\nThe attempt gave: {error:#}"),
                _ => {}
            }
        }
        bail!("the installed RADV cannot compile for {name} without the GPU. {}.{cause}", radv::HOW_TO_INSTALL)
    }
}

#[derive(Serialize, Deserialize)]
pub struct CompileJob {
    shaders: Vec<ShaderCode>,
    device: Option<String>,
    with_assembly: bool,
}

impl Job for CompileJob {
    const NAME: &str = "compile";
    /// It is `None` if the device does not say what it compiles.
    type Output = Option<Target>;

    fn run(self, _: &dyn Progress) -> Result<Option<Target>> {
        let preferred = self.shaders.first().map_or("", |code| &code.origin.device);
        let adapter = Vulkan::load()?.choose(self.device.as_deref(), preferred)?;
        if !adapter.has_statistics() {
            return Ok(None);
        }
        let mut target = Target { name: adapter.name.clone(), compiler: adapter.driver.clone(), ..Target::default() };
        let mut errors = Vec::new();
        for code @ ShaderCode { shader, .. } in &self.shaders {
            const OTHER_WAYS: &str = "Try another --target or a newer driver, or give `isa` another --shader";
            let _shader = activity::about(&shader.name);
            let named = |compiled| CompiledShader { name: shader.name.clone(), hash: shader.hash, compiled };
            let cause = match adapter.compile(code, self.with_assembly) {
                Ok(pieces) if pieces.is_empty() => "the driver lists no code for it".into(),
                Ok(pieces) => {
                    target.stages.extend(pieces.into_iter().map(named));
                    continue;
                }
                Err(Error::Unsupported { missing, .. }) if missing.contains("meshShader") => {
                    "the driver offers no mesh shaders. RADV does only with an RDNA 2 or later GPU present".into()
                }
                Err(Error::Unsupported { missing, .. }) => {
                    format!("the chip or this version of its driver lacks {missing}. {OTHER_WAYS}")
                }
                Err(error) => error.to_string(),
            };
            errors.push(format!("{} ({:.8}) cannot be compiled: {cause}", shader.name, shader.hash));
        }
        target.error = (!errors.is_empty()).then(|| errors.join("\n"));
        Ok(Some(target))
    }
}
