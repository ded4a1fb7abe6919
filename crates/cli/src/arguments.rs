//! Lists the commands, and parses the command line.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::{CommandFactory, Parser, Subcommand};

use crate::caller;
use crate::commands::{
    block, capture, compare, completions, demo, diff, doctor, env, extract, isa, merge_buffers, profile, record,
    replay, report,
};

/// A Vulkan shader profiler: from an unmodified program to its slowest shader, on any GPU.
#[derive(Parser)]
#[command(name = "shaderprof", bin_name = "shaderprof", version)]
#[command(after_help = "Start with:\n  shaderprof profile -- shaderprof demo")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program, and find its slowest shader and the slowest loop in it
    #[command(
        after_help = "Examples:\n  shaderprof profile -o results -- ./app --its-own-flag\n  shaderprof profile --on-demand -- ./game"
    )]
    Profile(profile::Arguments),
    /// Run a program, time its GPU work, and write a Perfetto trace
    #[command(after_help = "Example:\n  shaderprof record -o game.pftrace --skip 100 --frames 10 -- ./game")]
    Record(record::Arguments),
    /// Print where a trace's GPU time went
    #[command(after_help = "Example:\n  shaderprof report game.pftrace --dispatches")]
    Report(report::Arguments),
    /// Turn one dispatch of a trace into a module that describes it, without contents
    #[command(after_help = "Examples:\n  shaderprof extract game.pftrace -d 12 -o blur.spvasm\n  \
                            shaderprof extract game.pftrace --shader fragment -o water.glsl")]
    Extract(extract::Arguments),
    /// Run a program, and save one dispatch with its inputs and outputs
    #[command(after_help = "Example:\n  shaderprof capture --shader blur.comp -o blur.spcap -- shaderprof demo")]
    Capture(capture::Arguments),
    /// Time a capture or an extracted module without the program, and look inside its shader
    #[command(after_help = "Examples:\n  shaderprof replay blur.spcap --lines --heatmap blur.png\n  \
                            shaderprof replay blur.spcap --with blur.comp -D RADIUS=4 --lines --why\n  \
                            shaderprof replay blur.spcap -n 50 -o 0.1")]
    Replay(replay::Arguments),
    /// Time an edited shader against the old one, on a capture or in the running program, and check the outputs
    #[command(after_help = "Examples:\n  shaderprof compare blur.spcap --with blur.comp --watch\n  \
                            shaderprof compare blur.spcap --sweep 0=32,64,128 --sweep 1=1,2\n  \
                            shaderprof compare --shader water.frag --with water.frag --difference water.png -- ./game")]
    Compare(compare::Arguments),
    /// Show a shader's registers, spills, occupancy and assembly, also for an AMD GPU that you do not have
    #[command(after_help = "Examples:\n  shaderprof isa blur.spcap --target navi21,gfx1100\n  \
                            shaderprof isa game.pftrace --shader fragment --assembly")]
    Isa(isa::Arguments),
    /// Compare two traces shader by shader
    #[command(after_help = "Example:\n  shaderprof diff old.pftrace new.pftrace --fail-above 5")]
    Diff(diff::Arguments),
    /// Print the folder that holds the marker headers and their examples
    #[command(after_help = "Example:\n  glslangValidator -V -g -I\"$(shaderprof include)\" blur.comp")]
    Include,
    /// Run a small Vulkan program to try the other commands on
    #[command(after_help = "Example:\n  shaderprof record -- shaderprof demo")]
    Demo(demo::Arguments),
    /// List the devices and tools, and how to get what is missing
    #[command(after_help = "Example:\n  shaderprof doctor --verify")]
    Doctor(doctor::Arguments),
    /// Print the variables that record a program without the launcher, for Steam or a service
    #[command(after_help = "Example:\n  eval \"$(shaderprof env -o game.pftrace)\"; ./game")]
    Env(env::Arguments),
    /// Join the files MODULE.buffers.SET.BINDING into MODULE.buffers
    #[command(after_help = "Example:\n  shaderprof merge-buffers blur.spvasm")]
    MergeBuffers(merge_buffers::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(shaderprof completions bash)")]
    Completions(completions::Arguments),
    /// Measure a block of the calling process. This is the Python module's, and may change with it
    #[command(hide = true)]
    Block(block::Arguments),
}

pub fn grammar() -> clap::Command {
    Arguments::command()
}

/// Through a link with the name of one of vulkan-shader-profiler's programs, we act as that program.
pub fn parse() -> Result<Command> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let called = words.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let command: &[&str] = match called.and_then(|name| name.strip_prefix("vulkan-shader-profiler-")) {
        Some("runner") => &["replay"],
        Some("extractor") => &["extract", "--ignore-extension"],
        Some("merge-buffers") => &["merge-buffers"],
        _ => &[],
    };
    let after_program = words.len().min(1);
    words.splice(after_program..after_program, command.iter().map(OsString::from));
    if let [_, flag, path, ..] = &words[..]
        && flag == caller::FLAG
    {
        caller::connect(Path::new(path)).with_context(|| format!("{}: it cannot be written", path.display()))?;
        words.drain(1..3);
        return match Arguments::try_parse_from(words) {
            Ok(arguments) => Ok(arguments.command),
            // The usage and the hint about --help that follow the first paragraph are for a terminal.
            Err(error) => {
                bail!("{}", error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
            }
        };
    }
    Ok(Arguments::parse_from(words).command)
}
