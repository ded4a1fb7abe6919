use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use shaderprof_report::heatmap::Heatmap;
use shaderprof_workflows::Progress;
use shaderprof_workflows::record::{self, Options, Recorded};
use shaderprof_workflows::shell::typed_path;

use super::report::worst_frame_command;
use crate::caller;
use crate::flags::{ProgramWords, ScaleFlag, SteeringFlags, TraceFlags};
use crate::terminal::{exit_as_program, in_lines, say, say_written, show, show_summary};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    trace: TraceFlags,
    /// Draw where the costliest shader's time goes, by pixel, ray or workgroup; the values go to FILE.npy
    #[arg(long, value_name = "FILE.png", group = "probes")]
    heatmap: Option<PathBuf>,
    #[command(flatten)]
    scale: ScaleFlag,
    /// Also send the recording to a running Perfetto service, as track events in the category vksp
    #[arg(long)]
    traced: bool,
    #[command(flatten)]
    steering: SteeringFlags,
    #[command(flatten)]
    program: ProgramWords,
}

pub fn run(
    Arguments { trace, heatmap, scale, traced, steering, program }: Arguments,
    progress: &dyn Progress,
) -> Result<ExitCode> {
    let options =
        Options { program: program.into(), trace: trace.into(), heatmap, heatmap_top: scale.heatmap_top, traced };
    if let Some(steering) = steering.given() {
        let outcome = record::run_live(&options, steering, progress, |recorded| describe(&options, recorded))?;
        return Ok(exit_as_program(outcome, Ok));
    }
    let outcome = record::run(&options, progress)?;
    Ok(exit_as_program(outcome, |recorded| recorded.map_or(Ok(()), |recorded| describe(&options, recorded))))
}

fn describe(options: &Options, Recorded { summary, heatmap, zones }: Recorded) -> Result<()> {
    let trace = typed_path(&options.trace.output);
    caller::send_summary(&summary, &[]);
    show_summary(&summary);
    if !summary.account.ranking.is_empty() {
        show(format_args!("{}\n", in_lines(&summary.headline(&[]))));
    }
    say(format!("wrote {trace}, which https://ui.perfetto.dev opens. Next:\n  shaderprof report {trace}"));
    if let Some(command) = worst_frame_command(&summary, &trace) {
        show(format_args!("{command}\n"));
    }
    if let Some(hash) = summary.costliest_compute_shader() {
        show(format_args!("  shaderprof capture --shader {hash:.8} -o slowest.spcap -- APP...\n"));
    }
    if let Some((heatmap, picture)) = heatmap?.zip(options.heatmap.as_ref()) {
        show(format_args!("\n{heatmap}"));
        say_written(&[picture, &Heatmap::npy_path(picture)]);
    }
    zones?;
    if options.trace.zones && summary.probed().is_empty() {
        say("no shader that ran has markers. Add some (see `shaderprof include`), or give --shader to time the \
             loops and functions of one shader");
    }
    Ok(())
}
