//! Finds in a trace what probes measured in the running program, and explains why something is missing.

use std::path::Path;

use anyhow::{Error, Result, anyhow};
use shaderprof_base::printable;
use shaderprof_report::heatmap::{Heatmap, ScaleTop};
use shaderprof_report::{ProbedShader, Summary};

/// An error lists at most this many shaders or reasons.
const LISTED: usize = 8;

fn chosen<'a>(summary: &'a Summary, selector: Option<&'a str>) -> impl Iterator<Item = &'a ProbedShader> {
    summary.probed().iter().filter(move |probed| selector.is_none_or(|selector| probed.shader.is_selected_by(selector)))
}

/// Writes the costliest map, of the shaders that `selector` selects.
pub fn save_heatmap<'a>(
    summary: &'a Summary,
    selector: Option<&'a str>,
    path: &Path,
    top: ScaleTop,
) -> Result<&'a Heatmap> {
    let found = chosen(summary, selector).find_map(|shader| shader.heatmap.as_ref());
    let heatmap = found.ok_or_else(|| explain(summary, selector, "there is no heatmap"))?;
    heatmap.save(path, top)?;
    Ok(heatmap)
}

/// A selected shader must have been measured. Without a selector, having no markers is no error.
pub fn expect_zones(summary: &Summary, selector: Option<&str>) -> Result<()> {
    if selector.is_some() && !summary.probed().iter().any(|shader| shader.inside.is_some()) {
        return Err(explain(summary, selector, "no zones or regions were measured"));
    }
    Ok(())
}

fn explain(summary: &Summary, selector: Option<&str>, failure: &str) -> Error {
    let list = |lines: Vec<String>| {
        let more = (lines.len() > LISTED).then(|| format!("and {} more", lines.len() - LISTED));
        lines.into_iter().take(LISTED).chain(more).map(|line| format!("\n  {}", printable(&line))).collect::<String>()
    };
    let lines = |of: fn(&ProbedShader) -> &[String]| -> Vec<String> {
        let named = |probed| of(probed).iter().map(move |line| format!("{}: {line}", probed.title));
        chosen(summary, selector).flat_map(named).collect()
    };
    let refusals = lines(|probed| &probed.refusals);
    if !refusals.is_empty() {
        return anyhow!("{failure}:{}", list(refusals));
    }
    if chosen(summary, selector).next().is_some() {
        let notes = list(lines(|probed| &probed.notes));
        return anyhow!("{failure}: a trace has only the costliest maps; record with --heatmap and --shader{notes}");
    }
    let Some(selector) = selector else {
        return anyhow!("{failure}: no compute, fragment or raygen shader ran under `record --heatmap`");
    };
    match summary.shaders().find(|shader| shader.is_selected_by(selector)) {
        Some(shader) => anyhow!(
            "{failure} for {selector:?}: its probes did not run, or it got that name only after its commands were \
             recorded. Record with --shader {:.8}, or --shader {}",
            shader.hash.to_string(),
            shader.stage
        ),
        None => {
            let known = summary
                .shaders()
                .map(|shader| format!("{:.8}  {} ({})", shader.hash.to_string(), shader.name, shader.stage));
            anyhow!(
                "{failure}: no shader that ran matches {selector:?}. Give a name, a stage or a hash:{}",
                list(known.collect())
            )
        }
    }
}
