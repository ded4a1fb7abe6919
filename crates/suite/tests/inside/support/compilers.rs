//! The real compilers, run in the case's folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use naga::back::spv;
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::*;

/// Every tool is told to write this file.
pub const COMPILED: &str = "compiled.spv";
const INCLUDES: &str = "#extension GL_GOOGLE_include_directive : require";
const OP_SOURCE: u32 = 3;
const OP_EXTENSION: u32 = 10;

/// The folders that hold glslang and SPIRV-Tools, oldest first. An empty one stands for `PATH`.
pub fn toolchains() -> Vec<PathBuf> {
    [PathBuf::new()].into_iter().chain(env::var_os("SHADERPROF_TEST_TOOLS").map(PathBuf::from)).collect()
}

pub fn newest_toolchain() -> PathBuf {
    toolchains().pop().unwrap()
}

/// The program that `variable` names, or `name` on `PATH`. Without either, the test is skipped.
pub fn optional_tool(variable: &str, name: &str) -> Option<PathBuf> {
    let found = env::var_os(variable).map(PathBuf::from).or_else(|| which::which(name).ok());
    if found.is_none() {
        skip(&format!("{name} is missing (scripts/compilers installs it)"));
    }
    found
}

/// The module with each instruction's operands as `edit` returns them for its opcode, or without it.
fn edited(module: &[u8], edit: impl Fn(u32, &[u32]) -> Option<&[u32]>) -> Vec<u8> {
    let words = words_of(module);
    let (header, mut rest) = words.split_at(5);
    let mut kept = header.to_vec();
    while let Some(&first) = rest.first() {
        let (opcode, instruction) = (first & 0xffff, rest.split_off(..first as usize >> 16).unwrap());
        if let Some(operands) = edit(opcode, &instruction[1..]) {
            kept.push((operands.len() as u32 + 1) << 16 | opcode);
            kept.extend(operands);
        }
    }
    bytes_of(&kept)
}

/// Old glslang declares an instruction set as an extension too, and the validation layer reports that.
pub fn without_false_extension(module: &[u8]) -> Vec<u8> {
    edited(module, |opcode, operands| {
        (opcode != OP_EXTENSION || !bytes_of(operands).starts_with(b"NonSemantic.ShaderProf")).then_some(operands)
    })
}

/// Keeps the file names and line numbers of `-g`.
pub fn without_source_text(module: &[u8]) -> Vec<u8> {
    edited(module, |opcode, operands| Some(if opcode == OP_SOURCE { &operands[..3] } else { operands }))
}

/// The number of the first line of `text` that holds `wanted`.
#[track_caller]
pub fn line_of(text: &str, wanted: &str) -> usize {
    text.lines().position(|line| line.contains(wanted)).unwrap() + 1
}

impl Bench<'_> {
    #[track_caller]
    pub fn tool(&self, executable: impl AsRef<OsStr>, arguments: &[&str]) -> Outcome {
        let mut command = self.program.tool(executable);
        command.args(arguments);
        self.program.run(command)
    }

    /// Runs a tool that writes [`COMPILED`], and reads that.
    #[track_caller]
    pub fn compile(&self, executable: impl AsRef<OsStr>, arguments: &[&str]) -> Vec<u8> {
        self.tool(executable, arguments).succeeded();
        fs::read(self.program.path(COMPILED)).unwrap()
    }

    /// What `shaderprof include` prints.
    pub fn headers(&self) -> String {
        self.program.shaderprof(&["include"]).succeeded().stdout.strip_suffix('\n').unwrap().to_owned()
    }

    pub fn example(&self, extension: &str) -> String {
        format!("{}/examples/zones.{extension}", self.headers())
    }

    /// A file just as one toolchain's glslang compiles it.
    #[track_caller]
    pub fn glslang(&self, toolchain: &Path, file: &str, flags: &[&str]) -> Vec<u8> {
        let include = format!("-I{}", self.headers());
        self.compile(toolchain.join("glslangValidator"), &[&["-V", &include, "-o", COMPILED, file], flags].concat())
    }

    /// GLSL that has no `#version`, and may use the header's markers.
    #[track_caller]
    pub fn glsl_by(&self, toolchain: &Path, source: &str, flags: &[&str]) -> Vec<u8> {
        let source = format!("#version 450\n{INCLUDES}\n#include \"shaderprof.glsl\"\n{source}");
        without_false_extension(&self.glsl_file(toolchain, "kernel.comp", &source, flags))
    }

    #[track_caller]
    pub fn glsl(&self, source: &str) -> Vec<u8> {
        self.glsl_by(Path::new(""), source, &[])
    }

    /// Whole GLSL, saved as `file`.
    #[track_caller]
    pub fn glsl_file(&self, toolchain: &Path, file: &str, source: &str, flags: &[&str]) -> Vec<u8> {
        self.write(file, source);
        self.glslang(toolchain, file, flags)
    }

    #[track_caller]
    pub fn optimised(&self, toolchain: &Path, module: &[u8], passes: &[&str]) -> Vec<u8> {
        self.write("input.spv", module);
        self.compile(toolchain.join("spirv-opt"), &[passes, &["input.spv", "-o", COMPILED]].concat())
    }

    #[track_caller]
    pub fn assembled(&self, text: &str) -> Vec<u8> {
        self.write("input.spvasm", text);
        self.compile("spirv-as", &["--target-env", "vulkan1.0", "input.spvasm", "-o", COMPILED])
    }

    #[track_caller]
    pub fn disassembled(&self, module: &[u8]) -> String {
        self.write("input.spv", module);
        self.tool("spirv-dis", &["input.spv"]).succeeded().stdout
    }

    #[track_caller]
    pub fn slang(&self, slangc: &Path, file: &str, flags: &[&str]) -> Vec<u8> {
        // Optimising needs a library that not every build of slangc has.
        let fixed = ["-target", "spirv", "-O0", "-entry", "main", "-stage", "compute", "-o", COMPILED];
        self.compile(slangc, &[&fixed[..], &["-I", &self.headers(), file], flags].concat())
    }
}

/// WGSL as `naga -g` compiles it, with every entry point.
pub fn naga(file_name: &str, source: &str) -> Vec<u8> {
    let module = naga::front::wgsl::parse_str(source).unwrap();
    let info = Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module).unwrap();
    let mut options = spv::Options::default();
    options.flags |= spv::WriterFlags::DEBUG;
    options.debug_info =
        Some(spv::DebugInfo { source_code: source, file_name, language: spv::SourceLanguage::Unknown });
    bytes_of(&spv::write_vec(&module, &info, &options, None).unwrap())
}
