//! SPIRV-Tools and SPIRV-Cross, run as external programs. Only text and validation need them.

use std::io::{self, Write};
use std::process::{Command, Stdio};

/// SPIRV-Tools has only these messages to show that it refuses what is newer than itself.
const SIGNS_OF_AGE: [&str; 3] =
    ["Invalid capability operand", "Invalid execution mode operand", "Invalid extended instruction import"];
const HOW_TO_UPGRADE: &str = "a current one, such as the Vulkan SDK's, first on PATH";

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("{0} is not installed; get it with `sudo apt-get install {package}`, or use a binary .spv file", package = package_of(.0))]
    Missing(&'static str),
    #[error("{0} could not be run: {1}")]
    Io(&'static str, io::Error),
    #[error("{0} is older than a feature that the module uses; put {HOW_TO_UPGRADE}, or use a binary .spv file")]
    TooOld(&'static str),
    #[error("{0} says: {1}")]
    Rejected(&'static str, String),
}

fn package_of(tool: &str) -> &str {
    if tool == "spirv-cross" { tool } else { "spirv-tools" }
}

impl ToolError {
    /// A note that says what is missing, why, and what to do. `consequence` is a clause such as "There is no GLSL".
    ///
    /// The tool's own message is left out, because it speaks of a module's words, which the user never wrote.
    pub fn note(&self, consequence: &str) -> String {
        let cause_and_remedy = match self {
            Self::Missing(tool) => {
                format!("{tool} is not installed. Get it with `sudo apt-get install {}`", package_of(tool))
            }
            Self::Io(tool, error) => {
                format!("{tool} could not be run ({}). Check the one on PATH with `{tool} --help`", error.kind())
            }
            Self::TooOld(tool) => {
                format!("the installed {tool} is older than a feature that this shader uses. Put {HOW_TO_UPGRADE}")
            }
            Self::Rejected(tool, _) => {
                format!("the installed {tool} cannot read this shader. It may help to put {HOW_TO_UPGRADE}")
            }
        };
        format!("{consequence}, because {cause_and_remedy}.")
    }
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
        Ok(output) => {
            let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            // The assembler reads text that the user may have edited, so its message is the useful one.
            let is_too_old = tool != "spirv-as" && SIGNS_OF_AGE.iter().any(|sign| message.contains(sign));
            Err(if is_too_old { ToolError::TooOld(tool) } else { ToolError::Rejected(tool, message) })
        }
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

/// Fixes each specialization constant at its default, and removes the code that can then never run.
pub fn specialize(module: &[u8]) -> Result<Vec<u8>, ToolError> {
    let passes = [
        "--freeze-spec-const",
        "--fold-spec-const-op-composite",
        "--ccp",
        "--eliminate-dead-branches",
        "--eliminate-dead-code-aggressive",
        "--eliminate-dead-const",
    ];
    run("spirv-opt", &[&passes[..], &["--skip-validation", "-o", "-"]].concat(), module)
}

/// Checks a module against Vulkan's rules, with the most permissive layouts that a device can offer.
pub fn validate(module: &[u8]) -> Result<(), ToolError> {
    let arguments = ["--target-env", "vulkan1.3", "--scalar-block-layout", "--workgroup-scalar-block-layout"];
    run("spirv-val", &arguments, module).map(drop)
}
