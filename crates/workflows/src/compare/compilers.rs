//! Turns an edited shader into a module, with the user's own compiler.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Result, anyhow, bail};
use shaderprof_base::Stage;
use shaderprof_capture::{FileKind, vksp};
use shaderprof_spirv::{MAX_MODULE_BYTES, Module, Version};

use super::options::{EditedShader, Purpose, Replaced};
use super::wgsl;
use crate::{cache, include};

const NEEDED: &str = "give a .spv, .spvasm, .slang, .wgsl or GLSL file";
/// Each target environment, with the minor number of the newest SPIR-V version that it takes.
const TARGETS: [(&str, u8); 4] = [("vulkan1.0", 0), ("vulkan1.1", 3), ("vulkan1.2", 5), ("vulkan1.3", 6)];

/// The user's folders in which a shader's includes are looked for, in order.
pub fn include_path(shader: &EditedShader) -> Vec<PathBuf> {
    let own = shader.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    [own.to_owned()].into_iter().chain(shader.includes.iter().cloned()).collect()
}

/// Compiles, assembles or reads the shader.
pub fn build(shader: &EditedShader, old: &Replaced, purpose: Purpose, notes: &mut Vec<String>) -> Result<Module> {
    let (path, stage) = (&shader.path, old.stage);
    // Rays and meshes need SPIR-V 1.4, which a program on Vulkan 1.1 gets through an extension.
    let is_extended = stage.is_ray_tracing() || matches!(stage, Stage::Task | Stage::Mesh);
    // An edit may add subgroup operations, and every device that replays has Vulkan 1.1.
    let suits = |&(name, minor): &(&str, u8)| match &shader.target_env {
        Some(chosen) => chosen == name,
        None if is_extended && old.module.version <= Version(1, 4) => minor == 3,
        None => Version(1, minor) >= old.module.version.max(Version(1, 3)),
    };
    let (environment, minor) = TARGETS.into_iter().find(suits).unwrap_or(TARGETS[3]);
    let minor = if is_extended { minor.max(4) } else { minor };
    let kind = FileKind::of(path).map_err(|error| anyhow!("{error}; check the path, and {NEEDED}"))?;
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default().to_lowercase();
    if fs::metadata(path)?.len() > MAX_MODULE_BYTES as u64 {
        bail!("it is larger than the limit of {MAX_MODULE_BYTES} bytes; {NEEDED}");
    }
    let text = match kind {
        FileKind::Text if extension != "spv" => String::from_utf8_lossy(&fs::read(path)?).into_owned(),
        FileKind::Text | FileKind::Module => String::new(),
        FileKind::Empty => bail!("it is empty; {NEEDED}"),
        _ => bail!("it is neither SPIR-V nor source text; {NEEDED}"),
    };
    let text = text.trim_start_matches('\u{feff}');
    if text.is_empty() || extension == "spvasm" || text.starts_with("; SPIR-V") {
        if !shader.defines.is_empty() {
            bail!("it is SPIR-V, to which -D does not apply; give its source, or leave -D out");
        }
        // The assembler's target only bounds the version that a disassembly states.
        let states_version = text.contains("; Version:") && shader.target_env.is_none();
        return Ok(vksp::read_module(path, if states_version { vksp::DEFAULT_TARGET_ENV } else { environment })?);
    }
    if let Some(other) = Stage::KNOWN.into_iter().find(|other| other.extension() == extension && *other != stage) {
        bail!("its name says that it is a {other} shader, and it is to replace a {stage} shader; give one of those");
    }
    let mut folders = include_path(shader);
    folders.push(include::folder()?);
    let scratch = cache::scratch_folder()?;
    let compilation = Compilation { shader, stage, purpose, folders, scratch: scratch.path() };
    match extension.as_str() {
        "wgsl" => wgsl::compile(shader, text, old, purpose, minor, notes),
        "slang" | "hlsl" => compilation.slang(&extension, minor),
        _ => compilation.glsl(text, environment, minor),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it does not compile. {compiler} says:\n{messages}")]
struct CompileError {
    compiler: String,
    messages: String,
}

impl CompileError {
    /// slangc exits with the same status for every failure, so only its message shows this.
    fn slang_lacks_optimiser(&self) -> bool {
        self.messages.contains("downstream compiler")
    }
}

struct Compilation<'a> {
    shader: &'a EditedShader,
    stage: Stage,
    purpose: Purpose,
    /// The compiler's include path.
    folders: Vec<PathBuf>,
    scratch: &'a Path,
}

impl Compilation<'_> {
    fn glsl(mut self, text: &str, environment: &str, minor: u8) -> Result<Module> {
        // The compilers refuse a byte-order mark, so they get a copy.
        let copy = self.scratch.join("edited").with_extension(self.stage.extension());
        let mut command = if let Ok(glslc) = which::which("glslc") {
            fs::write(&copy, text)?;
            let mut command = Command::new(glslc);
            command.arg(format!("--target-env={environment}")).arg(format!("--target-spv=spv1.{minor}"));
            command
        } else if let Ok(glslang) = which::which("glslangValidator").or_else(|_| which::which("glslang")) {
            fs::write(&copy, with_include_directive(text))?;
            // glslang searches the last folder first.
            self.folders.reverse();
            let mut command = Command::new(glslang);
            command.args(["--quiet", "--target-env", environment, "--target-env", &format!("spirv1.{minor}")]);
            command
        } else {
            bail!("no GLSL compiler is on PATH; get one with `sudo apt-get install glslc`, or give a .spv file");
        };
        command.args((self.purpose == Purpose::Lines).then_some("-g"));
        self.run(command, &copy)
    }

    fn slang(self, language: &str, minor: u8) -> Result<Module> {
        let named = env::var_os("SLANGC").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(slangc) = named.or_else(|| which::which("slangc").ok()) else {
            bail!("slangc is not on PATH; add it, set SLANGC to its path, or give a .spv file");
        };
        let attempt = |extra: &[&str]| {
            let mut command = Command::new(&slangc);
            command.args(["-target", "spirv", "-profile", &format!("spirv_1_{}", minor.max(3))]).args(extra);
            // slangc knows the language only by an extension in small letters.
            command.args(["-lang", language]).args((self.purpose == Purpose::Lines).then_some("-g2"));
            if let Some(entry) = &self.shader.entry {
                command.args(["-entry", entry, "-stage", slang_stage(self.stage), "-fvk-use-entrypoint-name"]);
            }
            self.run(command, &std::path::absolute(&self.shader.path)?)
        };
        // Some packages of Slang lack its optimiser.
        attempt(&[]).or_else(|error| {
            if error.downcast_ref().is_some_and(CompileError::slang_lacks_optimiser) {
                attempt(&["-O0"])
            } else {
                Err(error)
            }
        })
    }

    fn run(&self, mut command: Command, source: &Path) -> Result<Module> {
        let module = self.scratch.join("edited.spv");
        command.args(self.shader.defines.iter().map(|define| format!("-D{define}")));
        let links = tempfile::tempdir_in(self.scratch)?;
        // What the compiler is told that each file and folder is called, and what the user calls it.
        let mut names = vec![(source.display().to_string(), self.shader.path.display().to_string())];
        for (index, folder) in self.folders.iter().enumerate() {
            let mut given = folder.clone();
            // glslang 12 mangles a path that is not ASCII in the debug information, so it gets a link.
            if self.purpose == Purpose::Lines {
                given = links.path().join(format!("{index}.link"));
                shaderprof_os::files::symlink(std::path::absolute(folder)?, &given)?;
                names.push((given.display().to_string(), folder.display().to_string()));
            }
            command.arg(OsString::from_iter([OsStr::new("-I"), given.as_os_str()]));
        }
        let compiler = Path::new(command.get_program()).display().to_string();
        let output = command.arg(source).arg("-o").arg(&module).stdin(Stdio::null()).output();
        let output = output.map_err(|error| anyhow!("{compiler} could not be run: {error}"))?;
        if !output.status.success() {
            let messages = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            let messages = names.iter().fold(messages, |messages, (given, own)| messages.replace(given, own));
            bail!(CompileError { compiler, messages: messages.trim().into() });
        }
        let bytes =
            fs::read(module).map_err(|_| anyhow!("{compiler} made no module of it; give a {} shader", self.stage))?;
        let mut module = Module::parse(&bytes)?;
        for (given, own) in &names {
            module.replace_prefix(given, own);
        }
        Ok(module)
    }
}

fn slang_stage(stage: Stage) -> &'static str {
    match stage {
        Stage::TessellationControl => "hull",
        Stage::TessellationEvaluation => "domain",
        Stage::Task => "amplification",
        Stage::RayGeneration => "raygeneration",
        Stage::AnyHit => "anyhit",
        Stage::ClosestHit => "closesthit",
        other => other.name(),
    }
}

/// Enables `#include` for glslang. glslc takes `#include` without being asked, and sources are written for that.
fn with_include_directive(text: &str) -> String {
    let code = without_comments(text);
    let is_version =
        |line: &str| line.trim_start().strip_prefix('#').is_some_and(|rest| rest.trim_start().starts_with("version"));
    let mut end = 0;
    for line in code.split_inclusive('\n') {
        end += line.len();
        if is_version(line) {
            let (head, tail) = text.split_at(end);
            let next_line = head.lines().count() + 1;
            return format!("{head}#extension GL_GOOGLE_include_directive : enable\n#line {next_line}\n{tail}\n");
        }
    }
    format!("{text}\n")
}

/// The text with a space for each byte of a comment. As for the preprocessor, a line continues after a block comment.
fn without_comments(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some(slash) = rest.find('/') {
        let (before, after) = rest.split_at(slash);
        let length = match after.as_bytes().get(1) {
            Some(b'/') => after.find('\n').unwrap_or(after.len()),
            Some(b'*') => after[2..].find("*/").map_or(after.len(), |end| end + 4),
            _ => 1,
        };
        code.extend([before, &" ".repeat(length)]);
        rest = &after[length..];
    }
    code + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_include_directive_follows_the_version_whatever_comments_there_are() {
        for (head, next_line) in [
            ("#version 450\n", 2),
            ("#version 450 /* core */\r\n", 2),
            ("#version 450 // not /* a block\n", 2),
            ("# version 450 /* é\n two */\n", 3),
            ("/*\n#version 100\n*/ #version 450\n", 4),
        ] {
            let expected = format!("{head}#extension GL_GOOGLE_include_directive : enable\n#line {next_line}\nrest\n");
            assert_eq!(with_include_directive(&format!("{head}rest")), expected);
        }
    }
}
