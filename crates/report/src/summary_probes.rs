//! The part of a summary's text that comes from probes.

use std::fmt;

use shaderprof_base::{Ticks, printable};

use crate::summary::ShaderRow;
use crate::table::{Table, USUAL_ROWS, counted, omitted, time, write_notes};
use crate::{Inside, Summary};

const BRIEF_SHADERS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Brief,
    Usual,
    /// Whole tables, region trees and listings.
    All,
}

impl Detail {
    /// How many rows to show of a list that has these limits.
    pub fn limit(self, brief: usize, usual: usize) -> usize {
        match self {
            Self::Brief => brief,
            Self::Usual => usual,
            Self::All => usize::MAX,
        }
    }
}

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
        table.row([shader.name.clone(), shader.stage.to_string(), count.to_string(), amount(1), amount(count)]);
    }
    table
}

fn has_parts(inside: &Inside) -> bool {
    !inside.zones.is_empty() || inside.regions.is_some()
}

pub(crate) fn write(formatter: &mut fmt::Formatter, summary: &Summary, detail: Detail) -> fmt::Result {
    let rays = ray_table(summary, detail.limit(USUAL_ROWS, USUAL_ROWS));
    if !rays.is_empty() {
        writeln!(formatter, "\n{rays}Times are summed over invocations, and include the shaders that each one calls.")?;
    }
    let limit = detail.limit(BRIEF_SHADERS, USUAL_ROWS);
    let with_parts = summary.shaders.iter().filter_map(|row| Some((row, row.probes.inside.as_ref()?)));
    let with_parts: Vec<_> = with_parts.filter(|(_, inside)| has_parts(inside)).collect();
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
    // `record` shows the one map that it writes.
    let maps = summary.shaders.iter().filter_map(|shader| shader.probes.heatmap.as_ref());
    let maps: Vec<_> = maps.filter(|_| detail != Detail::Brief).collect();
    maps.iter().take(limit).try_for_each(|map| write!(formatter, "\n{map}"))?;
    if maps.len() > limit {
        writeln!(formatter, "\n{}", omitted(maps.len() - limit, "report"))?;
    }
    Ok(())
}

/// Those that no shader's own section has. A note that many shaders share is given once.
pub(crate) fn notes(summary: &Summary) -> Vec<String> {
    const NAMED: usize = 3;
    let mut shared = std::collections::BTreeMap::<String, Vec<&str>>::new();
    for shader in &summary.shaders {
        let refusal = shader.probes.not_probed.iter().map(|reason| format!("Not probed: {reason}."));
        let notes = shader.probes.probe_notes.iter().filter(|_| !shader.probes.inside.as_ref().is_some_and(has_parts));
        refusal.chain(notes.cloned()).for_each(|note| shared.entry(note).or_default().push(&shader.name));
    }
    let with_names = |(note, names): (String, Vec<&str>)| {
        let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
        format!("{}{more}: {note}", names[..names.len().min(NAMED)].join(", "))
    };
    let has_probes = summary.shaders.iter().any(|shader| shader.probes.probed);
    let slowed = "A shader marked * ran with probes in. They add to its time, and to that of its draws and passes.";
    has_probes.then(|| slowed.to_owned()).into_iter().chain(shared.into_iter().map(with_names)).collect()
}
