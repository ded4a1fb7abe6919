//! Waits until the program runs the shader that the user has selected, or says why it does not.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, bail};
use shaderprof_launch::swap::SeenShader;
use shaderprof_os::signals::Interrupted;

use super::host::Host;
use crate::program::Trigger;
use crate::program::live::Waited;
use crate::progress::Level;
use crate::recording;

/// Once a program has been at work for this long without a new shader, the selected one is taken not to come.
const WAIT_FOR_SHADER: Duration = Duration::from_secs(15);
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// Another shader that the selector matches usually comes with the first, and listing them is the better error.
const WAIT_FOR_OTHERS: Duration = Duration::from_millis(150);
/// An error lists at most this many shaders.
const LISTED: usize = 30;

pub fn find_shader(host: &mut Host, trigger: Option<&Trigger>) -> Result<()> {
    let started = Instant::now();
    host.start(None)?;
    if let Some(trigger) = trigger
        && host.run()?.wait_for_trigger(trigger) != Waited::Happened
    {
        return Err(recording::untriggered(&host.run()?.conclude()));
    }
    if host.options.skip > 0 {
        let window = host.open_window(host.options.skip, Some(1))?;
        host.run()?.wait_for_frames(&window, None);
        host.run()?.close_window(window)?;
    }

    let (mut known, mut last_news, mut has_said) = (0, Instant::now(), false);
    let waited = loop {
        let waited = host.wait(Some(WAIT_FOR_OTHERS), |_| false)?;
        if std::mem::replace(&mut known, host.shaders.len()) != known || !host.run()?.state().worked {
            last_news = Instant::now();
        }
        // A program that is still loading may have more to add to the list.
        let quiet = if host.expect_one_shader().is_ok() { WAIT_FOR_OTHERS } else { QUIET_WAIT };
        let is_settled = !host.usages.is_empty() && last_news.elapsed() >= quiet;
        if waited != Waited::TimedOut || is_settled || last_news.elapsed() > WAIT_FOR_SHADER {
            break waited;
        }
        if last_news.elapsed() > QUIET_WAIT && !std::mem::replace(&mut has_said, true) {
            host.progress.note(Level::Info, &format!("waiting for the program to run {:?}", host.options.selector));
        }
    };
    if trigger.is_none() {
        host.start_time = started.elapsed();
    }
    match waited {
        Waited::Interrupted => bail!(Interrupted),
        _ if host.usages.is_empty() => Err(explain_absence(host, waited)?),
        _ => host.expect_one_shader(),
    }
}

fn explain_absence(host: &mut Host, waited: Waited) -> Result<Error> {
    host.run()?.conclude().expect_layer()?;
    let selector = &host.options.selector;
    let when = match waited {
        Waited::TimedOut => format!(" within {} s. If it comes later, give --on-demand", WAIT_FOR_SHADER.as_secs()),
        _ => " before the program ended".into(),
    };
    Ok(match host.shaders.values().find(|shader| shader.is_selected) {
        Some(shader) => anyhow!("the program made {}, but did not run it{when}", shader.name),
        None if host.shaders.is_empty() => anyhow!("the program made no shader{when}"),
        None => anyhow!(
            "no shader matched {selector:?}{when}. Give a name, a stage or a hash:{}",
            list(host.shaders.values())
        ),
    })
}

/// Shaders that differ only in their specialization have the same code, so one edit serves them all.
pub fn expect_one<'a>(selected: impl Iterator<Item = &'a SeenShader> + Clone, selector: &str) -> Result<()> {
    let codes = BTreeSet::from_iter(selected.clone().map(|shader| (shader.stage, shader.module, &shader.entry_point)));
    if codes.len() > 1 {
        bail!("several shaders match {selector:?}. Give the hash of one:{}", list(selected));
    }
    Ok(())
}

fn list<'a>(shaders: impl Iterator<Item = &'a SeenShader>) -> String {
    let mut lines: Vec<_> =
        shaders.map(|shader| (shader.stage, shader.name.escape_debug().to_string(), shader.hash)).collect();
    lines.sort();
    let more = (lines.len() > LISTED).then(|| format!("\n  and {} more", lines.len() - LISTED));
    lines
        .iter()
        .take(LISTED)
        .map(|(stage, name, hash)| format!("\n  {hash:.8}  {name} ({stage})"))
        .chain(more)
        .collect()
}
