use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use shaderprof_base::DispatchId;
use shaderprof_capture::spcap;
use shaderprof_launch::{Event, Progress, Selection, Settings, Task};

use crate::commands::replay::trial;
use crate::files::InFile;
use crate::program::Program;
use crate::terminal::{progress, say, typed};
use crate::worker::Timeout;

/// An error lists at most this many of the program's shaders.
const LISTED_SHADERS: usize = 30;
const IN_PLACE: &str = "use `shaderprof profile` or `shaderprof record --zones --shader`";

#[derive(Args)]
#[command(group(ArgGroup::new("choice").required(true).args(["dispatch", "shader"])))]
pub struct Arguments {
    /// The dispatch's id; `report --dispatches` lists them
    #[arg(short, long, value_name = "ID")]
    dispatch: Option<DispatchId>,
    /// A shader's name, the first four or more digits of its hash, or `compute`
    #[arg(long, value_name = "SEL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    shader: Option<String>,
    /// Which of that shader's dispatches, counted from 0 [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "dispatch")]
    nth: Option<u64>,
    /// The capture to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    timeout: Timeout,
    #[command(flatten)]
    program: Program,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let selection = match arguments.shader {
        Some(selector) => Selection::Shader { selector, nth: arguments.nth.unwrap_or(0) },
        None => Selection::Dispatch(arguments.dispatch.unwrap_or_default()),
    };
    let mut outputs = arguments.program.outputs();
    let task = Task::Capture { path: outputs.take(&arguments.output)?, selection: selection.clone() };
    let earlier = arguments.output.is_file().then(|| File::open(&arguments.output).ok()).flatten();
    let mut bar = None;
    let watch = |run: &Progress| match run.captures.iter().flatten().next_back() {
        Some(&Event::Progress { done, total }) => {
            bar.get_or_insert_with(|| progress("saving", total)).set_position(done)
        }
        _ => bar = None,
    };
    let finished = arguments.program.run(Settings { task: Some(task), ..Settings::default() }, watch)?;
    drop(bar);

    let events = finished.parts.concat();
    let result = finished.expect_layer().and_then(|()| expect_capture(&events, &selection)).and_then(|()| {
        let (dispatch, _) = spcap::open(&arguments.output).in_file(&arguments.output)?;
        trial::keep_if_replayable(&arguments.output, earlier, arguments.timeout)?;
        dispatch.notes.iter().for_each(|note| say(format!("warning: {note}")));
        let bytes = indicatif::BinaryBytes(dispatch.parts().map(|part| dispatch.size_of(part)).sum());
        let (name, file) = (dispatch.shader.name.escape_debug(), typed(&arguments.output));
        say(format!(
            "saved dispatch {} of {name}, with {bytes} of resources, to {file}. Next:\n  shaderprof replay {file}",
            dispatch.id
        ));
        Ok(())
    });
    Ok(finished.exit_code(result))
}

/// Says how far the capture got, if it did not finish.
pub fn expect_capture(events: &[Event], selection: &Selection) -> Result<()> {
    let mut shaders = BTreeSet::new();
    let (mut counts, mut stage, mut not_compute) = (None, None, None);
    for event in events {
        match event {
            Event::Captured => return Ok(()),
            Event::CaptureFailed(message) => bail!("{message}"),
            Event::Shader(name) => drop(shaders.insert(name.escape_debug().to_string())),
            Event::NotCompute { name, stage } => not_compute = Some((name.escape_debug(), stage.name())),
            &Event::Counted { dispatches, matching } => counts = counts.max(Some((matching, dispatches))),
            Event::Recorded => {
                stage = stage.or(Some(
                    "the program recorded it, but never submitted it; choose one that `report --dispatches` lists",
                ))
            }
            Event::Submitted => {
                stage = Some(
                    "the program was killed, or left without exit(), before the capture was written; choose an \
                     earlier one",
                )
            }
            Event::Progress { .. } => {}
        }
    }
    if let (Some((name, kind)), None, None | Some((0, _))) = (not_compute, stage, counts) {
        bail!(
            "{name} is {} {} shader, and only compute shaders can be captured. To look inside it, {IN_PLACE}",
            if kind.starts_with(['a', 'i']) { "an" } else { "a" },
            kind.replace('_', " ")
        );
    }
    let wanted = match selection {
        Selection::Dispatch(id) => format!("dispatch {id}"),
        Selection::Shader { selector, nth } => format!("dispatch {nth} of the shader {selector:?}"),
    };
    let reason = match (stage, selection, counts) {
        (Some(stage), ..) => bail!("{wanted} was not captured: {stage}"),
        (_, Selection::Shader { .. }, Some((matching @ 1.., _))) => {
            format!("that shader had {matching} dispatches, and --nth counts from 0")
        }
        (_, Selection::Shader { .. }, _) if !shaders.is_empty() => {
            let listed: Vec<String> = shaders.into_iter().take(LISTED_SHADERS).collect();
            format!("only compute shaders can be captured, and the program's include {}", listed.join(", "))
        }
        (_, Selection::Dispatch(_), Some((_, 0))) => bail!(
            "the program recorded no dispatches, and only compute shaders can be captured. To look inside a fragment \
             shader, or one of another stage, {IN_PLACE}"
        ),
        (.., Some((_, 0))) => "the program recorded no dispatches, and only compute shaders can be captured".into(),
        (.., Some((_, dispatches))) => format!("the program recorded {dispatches} dispatches, and ids count from 0"),
        (.., None) => "the program ended abruptly before it".into(),
    };
    bail!("{wanted} never came: {reason}. `shaderprof record` and `report --dispatches` list what there is")
}
