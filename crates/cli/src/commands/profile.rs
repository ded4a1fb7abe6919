use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_base::printable;
use shaderprof_workflows::Progress;
use shaderprof_workflows::profile::{self, Options, Profile};
use shaderprof_workflows::program::{DEFAULT_FRAMES, ProgramCommand, Steering};
use shaderprof_workflows::shell::{typed_path, typed_word};

use super::report::worst_frame_command;
use crate::caller;
use crate::flags::{ProgramWords, SteeringFlags, TargetFlag, TimeoutFlag};
use crate::terminal::{exit_as_program, in_lines, say, show};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: ProfileFlags,
    /// Run the program once: time --frames [default: 60], then look inside its shaders in the next ones.
    /// --on-demand implies it
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    steering: SteeringFlags,
    #[command(flatten)]
    program: ProgramWords,
}

#[derive(Args)]
pub struct ProfileFlags {
    /// The folder for the page, the trace and the captures
    #[arg(short, long, value_name = "DIR", default_value = "shaderprof-profile")]
    output: PathBuf,
    /// How many of the costliest shaders to analyse
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=8))]
    top: u8,
    /// Do not log addresses, so that there is no roofline and there are no findings
    #[arg(long)]
    no_why: bool,
    /// Leave out the first N frames. Without a window, each submit of work is a frame
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Record only N frames; the program runs on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Also look here for source that a shader does not embed; can be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Where to replay: a number from `doctor`, or part of a device's name [default: the program's own]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    #[command(flatten)]
    target: TargetFlag,
    #[command(flatten)]
    timeout: TimeoutFlag,
}

impl ProfileFlags {
    pub fn of(self, program: ProgramCommand, steering: Steering) -> Options {
        let Self { output, top, no_why, skip, frames, source_dir, device, target, timeout } = self;
        Options {
            program,
            folder: output,
            top: top.into(),
            why: !no_why,
            skip,
            frames,
            steering,
            source_folders: source_dir,
            device,
            targets: target.target,
            timeout: timeout.into(),
        }
    }
}

pub fn run(Arguments { flags, live, steering, program }: Arguments, progress: &dyn Progress) -> Result<ExitCode> {
    let options = flags.of(program.into(), steering.given().unwrap_or_default());
    let is_live = live || options.steering.on_demand;
    let describe = |profile: Profile| {
        caller::send_summary(&profile.summary, &profile.analyses);
        show("\n");
        say(format!("{}\n{}", in_lines(&profile.headline), next_steps(&options, is_live, &profile)));
        Ok(())
    };
    Ok(if is_live {
        exit_as_program(profile::run_live(&options, progress, describe)?, Ok)
    } else {
        exit_as_program(profile::run(&options, progress)?, |profile| profile.map_or(Ok(()), describe))
    })
}

/// The commands that lead from the slowest shader to an edit that is proven to help.
fn next_steps(options: &Options, is_live: bool, profile: &Profile) -> String {
    let slowest = profile.analyses.first();
    let lacks_lines = slowest.and_then(|slowest| slowest.measured_inside().how_to_get_lines.clone());
    let mut steps = Vec::from_iter(lacks_lines.clone());
    steps.push(format!("Open {} in a browser. Next:", typed_path(&profile.page)));
    let trace = typed_path(&profile.trace);
    steps.extend(worst_frame_command(&profile.summary, &trace));
    if let Some(capture) = slowest.and_then(|slowest| slowest.capture.as_ref()) {
        let capture = typed_path(&options.folder.join(capture));
        let source = profile.editable_source.as_deref().map_or("EDITED.comp".into(), typed_path);
        steps.push(format!("  shaderprof replay {capture} --lines --why"));
        if lacks_lines.is_some() {
            steps.push(format!(
                "  shaderprof replay {capture} --with SOURCE --lines --why    # your own lines; -D defines macros"
            ));
        }
        let (folder, program) = (options.folder.join("shapes"), options.program.typed());
        let (shapes, new_shapes) = (typed_path(&folder), typed_path(&options.folder.join("new-shapes")));
        let hash = slowest.map(|slowest| slowest.hash).unwrap_or_default();
        if !profile.is_generated || profile.editable_source.is_some() {
            steps.push(format!("  shaderprof compare {capture} --with {source}"));
        }
        steps.push("To prove an edit on every shape in which the program runs it:".into());
        steps.push(format!("  shaderprof capture --shader {hash:.8} --all-shapes -o {shapes} -- {program}"));
        if profile.is_generated {
            let selector = profile.lasting_selector.as_deref().map_or("NEW_HASH".into(), typed_word);
            steps.push("The shader is generated, so edit the program, and capture that too:".into());
            steps.push(format!("  shaderprof capture --shader {selector} --all-shapes -o {new_shapes} -- {program}"));
        }
        let with = if profile.is_generated { new_shapes } else { source };
        steps.push(format!("  shaderprof compare {shapes} --with {with} --markdown"));
    } else {
        // Another window of frames would give figures that cannot be compared with these.
        let Steering { mut on_demand, mut exit_after } = options.steering;
        let mut skip = options.skip;
        if profile.needs_fresh_start {
            (on_demand, exit_after, skip) =
                (false, true, profile.summary.account.frames.first_number().unwrap_or(skip));
        }
        let flag = |is_given: bool, flag: String| if is_given { flag + " " } else { String::new() };
        let start = flag(on_demand, "--on-demand".into()) + &flag(skip > 0, format!("--skip {skip}"));
        let frames = options.frames.or((is_live || exit_after).then_some(DEFAULT_FRAMES));
        let frames = frames.map_or(String::new(), |frames| format!("--frames {frames} "));
        let program = format!("-- {}", options.program.typed());
        let window = format!("{start}{frames}{}{program}", flag(exit_after, "--exit-after".into()));
        if profile.needs_fresh_start {
            steps.push(format!("  shaderprof profile {window}    # in two runs"));
        } else if let Some(slowest) = slowest {
            steps.push(format!("  shaderprof record --zones --sample --shader {:.8} {window}", slowest.hash));
        }
        if let Some((slowest, source)) = slowest.zip(profile.extracted_source.as_deref().map(typed_path)) {
            steps.push(format!(
                "To prove an edit to {}, get its source, change it, and compare:",
                printable(&slowest.name)
            ));
            steps.push(format!("  shaderprof extract {trace} --shader {:.8} -o {source}", slowest.hash));
            steps.push(format!("  shaderprof compare --shader {:.8} --with {source} {start}{program}", slowest.hash));
        } else {
            steps.push(format!("  shaderprof record --draws -o edited.pftrace {window}"));
            steps.push(format!("  shaderprof diff {trace} edited.pftrace"));
        }
    }
    steps.join("\n")
}
