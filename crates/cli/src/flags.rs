//! The flags and the parsers of values that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use shaderprof_report::heatmap::ScaleTop;
use shaderprof_workflows::DriverTimeout;
use shaderprof_workflows::compare::EditedShader;
use shaderprof_workflows::program::{ProgramCommand, Steering};
use shaderprof_workflows::record::TraceOptions;

#[derive(Args)]
pub struct ProgramWords {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "APP")]
    command: Vec<OsString>,
}

impl From<ProgramWords> for ProgramCommand {
    fn from(words: ProgramWords) -> Self {
        Self { command: words.command }
    }
}

#[derive(Args)]
pub struct SteeringFlags {
    /// Let the program run untouched until Enter, or SIGUSR1 to shaderprof; then record --frames [default: 60]
    #[arg(long)]
    on_demand: bool,
    /// End the program and its descendants once --frames [default: 60] have been measured
    #[arg(long)]
    exit_after: bool,
}

impl SteeringFlags {
    /// It is `None` without either flag, when the program is simply run to its end.
    pub fn given(self) -> Option<Steering> {
        let Self { on_demand, exit_after } = self;
        (on_demand || exit_after).then_some(Steering { on_demand, exit_after })
    }
}

#[derive(Args)]
pub struct TimeoutFlag {
    /// Take the driver for hung if one compile or run lasts this long; 0 waits for ever [default: 30, or 10 times the
    /// dispatch's time in the program or the longest step so far, if that is more]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    driver_timeout: Option<Duration>,
}

impl From<TimeoutFlag> for DriverTimeout {
    fn from(flag: TimeoutFlag) -> Self {
        match flag.driver_timeout {
            None => Self::Automatic,
            Some(Duration::ZERO) => Self::Never,
            Some(limit) => Self::After(limit),
        }
    }
}

#[derive(Args)]
pub struct TargetFlag {
    /// Give registers and occupancy for these AMD chips, such as navi21,gfx1100; it needs RADV and no GPU [default:
    /// the device's own, if its driver gives them]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub target: Vec<String>,
}

// A command that has these flags must also have a `--with`.
#[derive(Args)]
pub struct CompilerFlags {
    /// Define a macro for the compiler
    #[arg(short = 'D', value_name = "NAME[=VALUE]", requires = "with")]
    defines: Vec<String>,
    /// Add a folder to the compiler's include path
    #[arg(short = 'I', value_name = "FOLDER", requires = "with")]
    includes: Vec<PathBuf>,
    /// The entry point of the shader that --with gives [default: the old shader's, else `main`]
    #[arg(long, value_name = "NAME", requires = "with")]
    entry: Option<String>,
    /// What to compile for [default: what the old shader needs, and at least vulkan1.1]
    #[arg(
        long,
        value_name = "ENV",
        requires = "with",
        value_parser = ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"]
    )]
    target_env: Option<String>,
}

impl CompilerFlags {
    pub fn of(self, path: PathBuf) -> EditedShader {
        let Self { defines, includes, entry, target_env } = self;
        EditedShader { path, defines, includes, entry, target_env }
    }
}

#[derive(Args)]
pub struct ScaleFlag {
    /// What gets the heatmap's brightest colour: auto, which leaves outliers out; max; a multiple of the median, such as
    /// 4x; or a time, such as 20us
    #[arg(long, value_name = "TOP", default_value = "auto", requires = "heatmap")]
    pub heatmap_top: ScaleTop,
}

// A command that has these flags must also have a `--heatmap` in the group `probes`.
#[derive(Args)]
#[command(group = ArgGroup::new("probes").multiple(true))]
pub struct TraceFlags {
    /// The trace to write
    #[arg(short, long, value_name = "FILE", default_value = "shaderprof.pftrace")]
    output: PathBuf,
    /// Time each draw, and not only each pass
    #[arg(long)]
    draws: bool,
    /// Put a barrier before each piece of work, so that none overlaps another
    #[arg(long)]
    isolate: bool,
    /// Leave out the first N frames. Without a window, each submit of work is a frame
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Record only N frames; the program runs on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Time the markers inside every shader, or the regions of the one that --shader selects if it has none
    #[arg(long, group = "probes")]
    zones: bool,
    /// Count and time in different executions, which disturbs a GPU far less; counts are then of some of the calls
    #[arg(long, requires = "zones")]
    sample: bool,
    /// Probe only this shader: a name, a stage, or the start of a hash
    #[arg(long, value_name = "SEL", requires = "probes", value_parser = NonEmptyStringValueParser::new())]
    shader: Option<String>,
}

impl From<TraceFlags> for TraceOptions {
    fn from(TraceFlags { output, draws, isolate, skip, frames, zones, sample, shader }: TraceFlags) -> Self {
        Self { output, draws, isolate, skip, frames, zones, sample, shader }
    }
}

pub fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("give a number, 0 or more")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    Duration::try_from_secs_f64(non_negative(text)?).map_err(|_| "give fewer seconds")
}
