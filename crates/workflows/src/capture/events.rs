//! Reads from the layer's events whether a dispatch was captured, and if not, why.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use shaderprof_launch::{Event, Selection};

/// An error lists at most this many of the program's shaders.
const LISTED_SHADERS: usize = 30;
const IN_PLACE: &str = "use `shaderprof profile` or `shaderprof record --zones --shader`";

/// If the capture did not finish, the error says how far it got.
pub fn expect_capture(events: &[Event], selection: &Selection) -> Result<()> {
    let mut shaders = BTreeSet::new();
    let (mut counts, mut unfinished, mut not_compute) = (None, None, None);
    for event in events {
        match event {
            Event::Captured => return Ok(()),
            Event::CaptureFailed(failure) => bail!("{failure}"),
            Event::Shader(name) => {
                shaders.insert(name.escape_debug().to_string());
            }
            Event::NotCompute { name, stage } => not_compute = Some((name.escape_debug(), stage.name())),
            &Event::Counted { dispatches, matching } => counts = counts.max(Some((matching, dispatches))),
            Event::Recorded => {
                unfinished = unfinished.or(Some(
                    "the program recorded it, but never submitted it; choose one that `report --dispatches` lists",
                ))
            }
            Event::Submitted => {
                unfinished = Some(
                    "the program was killed, or left without exit(), before the capture was written; choose an \
                     earlier one",
                )
            }
            Event::Progress { .. } => {}
        }
    }
    if let (Some((name, kind)), None, None | Some((0, _))) = (not_compute, unfinished, counts) {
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
    let reason = match (unfinished, selection, counts) {
        (Some(reason), ..) => bail!("{wanted} was not captured: {reason}"),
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
