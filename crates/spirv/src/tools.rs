//! SPIRV-Tools and SPIRV-Cross, run as external programs. Only text and validation need them.

use std::io::{self, Write};
use std::process::{Command, Stdio};

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("{0} is not installed; get it with `sudo apt-get install spirv-tools`, or use a binary .spv file")]
    Missing(&'static str),
    #[error("{0} could not be run: {1}")]
    Io(&'static str, io::Error),
    #[error("{0} says: {1}")]
    Rejected(&'static str, String),
}

fn run(tool: &'static str, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, ToolError> {
    let mut command = Command::new(tool);
    command.args(arguments).arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = command.spawn().and_then(|mut child| {
        let stdin = child.stdin.take();
        std::thread::scope(|scope| {
            // A tool may print before it has read everything. If it stops reading, its status says why.
            std::thread::Builder::new().spawn_scoped(scope, || stdin.map(|mut stdin| stdin.write_all(input)))?;
            child.wait_with_output()
        })
    });
    match output {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(ToolError::Rejected(tool, String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(ToolError::Missing(tool)),
        Err(error) => Err(ToolError::Io(tool, error)),
    }
}

pub fn assemble(text: &str, target_env: &str) -> Result<Vec<u8>, ToolError> {
    run("spirv-as", &["--target-env", target_env, "-o", "-"], text.as_bytes())
}

pub fn disassemble(module: &[u8]) -> Result<String, ToolError> {
    Ok(String::from_utf8_lossy(&run("spirv-dis", &["--no-color"], module)?).into_owned())
}

/// Turns a module into GLSL with SPIRV-Cross, with a `#line` directive for each `OpLine`.
pub fn decompile(module: &[u8]) -> Result<String, ToolError> {
    let arguments = ["--vulkan-semantics", "--version", "460", "--no-es", "--emit-line-directives"];
    Ok(String::from_utf8_lossy(&run("spirv-cross", &arguments, module)?).into_owned())
}

/// Checks a module against Vulkan's rules, with the most permissive layouts that a device can offer.
pub fn validate(module: &[u8]) -> Result<(), ToolError> {
    let arguments = ["--target-env", "vulkan1.3", "--scalar-block-layout", "--workgroup-scalar-block-layout"];
    run("spirv-val", &arguments, module).map(drop)
}
