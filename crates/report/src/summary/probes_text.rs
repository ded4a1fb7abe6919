//! Writes the part of a summary's text that comes from probes.

use std::fmt;

use shaderprof_base::{Ticks, printable};

use super::{Detail, ShaderRow, Summary};
use crate::Inside;
use crate::format::{counted, time, write_notes};
use crate::table::{Table, USUAL_ROWS, omitted};

/// The brief summary shows the insides of this many shaders.
const BRIEF_SHADERS: usize = 3;

fn ray_table(summary: &Summary, limit: usize) -> Table {
    let mut table = Table::new(&["ray-tracing shader", "stage"], &["invocations", "summed time", "mean"]);
    let rays = summary.shaders.iter().filter(|shader| shader.stage.is_ray_tracing());
    let mut rows: Vec<(&ShaderRow, &Inside)> =
        rays.filter_map(|row| Some((row, row.probes.inside.as_ref()?))).collect();
    rows.sort_by_key(|(_, inside)| std::cmp::Reverse(inside.shader_ticks.unwrap_or_default().0 as u64));
    table.omit(rows.len().saturating_sub(limit), "report");
    for (shader, inside) in rows.into_iter().take(limit) {
        let (count, ns_per_tick) = (inside.invocations.unwrap_or(0), inside.clock.and_then(|clock| clock.ns_per_tick));
        let amount = |over: u64| match (inside.shader_ticks.map(|ticks| ticks / over.max(1) as f64), ns_per_tick) {
            (Some(ticks), Some(period)) => time((ticks * period).whole()),
            (Some(Ticks(ticks)), None) => format!("{ticks:.0} ticks"),
            (None, _) => "-".into(),
        };
        table.row([shader.title.clone(), shader.stage.to_string(), count.to_string(), amount(1), amount(count)]);
    }
    table
}

/// Whether a shader has zones or regions, and so gets a section of its own.
pub(super) fn has_section(inside: &Inside) -> bool {
    !inside.zones.is_empty() || inside.regions.is_some()
}

pub(super) fn write(formatter: &mut fmt::Formatter, summary: &Summary, detail: Detail) -> fmt::Result {
    let rays = ray_table(summary, detail.limit(USUAL_ROWS, USUAL_ROWS));
    if !rays.is_empty() {
        writeln!(formatter, "\n{rays}Times are summed over invocations, and include the shaders that each one calls.")?;
    }
    let limit = detail.limit(BRIEF_SHADERS, USUAL_ROWS);
    let with_parts = summary.shaders.iter().filter_map(|row| Some((row, row.probes.inside.as_ref()?)));
    let with_parts: Vec<_> = with_parts.filter(|(_, inside)| has_section(inside)).collect();
    for (shader, inside) in with_parts.iter().take(limit) {
        let ShaderRow { name, hash, stage, .. } = shader;
        let invocations = counted(inside.invocations.unwrap_or(0), "invocation", "invocations");
        writeln!(formatter, "\n{}", printable(&format!("Inside {name} ({hash:.8}, {stage}, {invocations})")))?;
        match detail {
            Detail::Brief => write!(formatter, "{}", Inside { listings: Vec::new(), ..(*inside).clone() }.text(false))?,
            _ => write!(formatter, "{}", inside.text(detail == Detail::All))?,
        }
        write_notes(formatter, &shader.probes.probe_notes)?;
    }
    if with_parts.len() > limit {
        writeln!(formatter, "\nand {} more with zones or regions", with_parts.len() - limit)?;
    }
    // The brief summary has no heatmaps, because `record` prints that of the one picture that it writes.
    let maps = summary.shaders.iter().filter_map(|shader| shader.probes.heatmap.as_ref());
    let maps: Vec<_> = maps.filter(|_| detail != Detail::Brief).collect();
    for map in maps.iter().take(limit) {
        write!(formatter, "\n{map}")?;
    }
    if maps.len() > limit {
        writeln!(formatter, "\n{}", omitted(maps.len() - limit, "report"))?;
    }
    Ok(())
}
