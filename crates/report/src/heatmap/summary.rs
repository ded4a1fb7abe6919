//! A heatmap in a few figures.

use std::fmt;

use serde::Serialize;
use shaderprof_launch::printable;

use super::levels::Levels;
use super::scale::amount;
use super::{Cell, Heatmap, HotArea, area};
use crate::table::{counted, percent};

/// Cells below this multiple of the median are ordinary.
const EVEN_RATIO: f64 = 1.5;

/// The figures are of the touched cells, and null if there is none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeatmapSummary {
    pub shader: String,
    pub hash: String,
    pub cell: Cell,
    pub width: u32,
    pub height: u32,
    pub executions: u64,
    pub ns_per_tick: Option<f64>,
    pub touched: u64,
    pub median_ticks: Option<f64>,
    pub slowest_ticks: Option<f64>,
    /// x and y.
    pub slowest_at: Option<[u32; 2]>,
    /// The slowest over the median.
    pub imbalance: Option<f64>,
    /// The 99th percentile over the median, which one pre-empted cell of many does not move.
    pub p99_imbalance: Option<f64>,
    /// Null if no area stands out.
    pub hottest: Option<HotArea>,
    /// No area stands out, and at most a few cells do.
    pub even: bool,
}

impl HeatmapSummary {
    pub(super) fn new(map: &Heatmap) -> Self {
        let levels = Levels::of(&map.ticks);
        let hottest = levels.and_then(|levels| area::hottest(map, &levels));
        let slowest = levels.and_then(|levels| map.ticks.iter().position(|&ticks| f64::from(ticks) == levels.slowest));
        let width = map.width.max(1) as usize;
        Self {
            shader: map.shader.clone(),
            hash: map.hash.clone(),
            cell: map.cell,
            width: map.width,
            height: map.height,
            executions: map.executions,
            ns_per_tick: map.ns_per_tick,
            touched: levels.map_or(0, |levels| levels.touched as u64),
            median_ticks: levels.map(|levels| levels.median),
            slowest_ticks: levels.map(|levels| levels.slowest),
            slowest_at: slowest.map(|index| [(index % width) as u32, (index / width) as u32]),
            imbalance: levels.map(|levels| levels.slowest / levels.median),
            p99_imbalance: levels.map(|levels| levels.p99 / levels.median),
            hottest,
            even: hottest.is_none() && levels.is_some_and(|levels| levels.high < EVEN_RATIO * levels.median),
        }
    }
}

/// Such as "640x360 pixels, mean of 10 executions".
pub(super) fn extent(width: u32, height: u32, cell: Cell, executions: u64) -> String {
    let mean = if executions > 1 { "mean of " } else { "" };
    format!("{width}x{height} {}, {mean}{}", cell.plural(), counted(executions, "execution", "executions"))
}

fn span(axis: char, first: u32, length: u32) -> String {
    if length > 1 { format!("{axis} {first} to {}", first + (length - 1)) } else { format!("{axis} {first}") }
}

impl fmt::Display for HeatmapSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (one, many) = (self.cell.name(), self.cell.plural());
        let extent = extent(self.width, self.height, self.cell, self.executions);
        writeln!(formatter, "Heatmap of {}: {extent}", printable(&self.shader))?;
        let (Some(median), Some(slowest), Some([x, y]), Some(imbalance), Some(p99)) =
            (self.median_ticks, self.slowest_ticks, self.slowest_at, self.imbalance, self.p99_imbalance)
        else {
            return writeln!(formatter, "  No {one} was touched.");
        };
        let cells = f64::from(self.width) * f64::from(self.height);
        let touched = counted(self.touched, one, many);
        writeln!(formatter, "  Touched       {touched} ({})", percent(Some(self.touched as f64 / cells)))?;
        writeln!(formatter, "  Median        {}", amount(median, self.ns_per_tick))?;
        writeln!(formatter, "  Slowest       {} at x {x}, y {y}", amount(slowest, self.ns_per_tick))?;
        writeln!(formatter, "  Imbalance     {imbalance:.2}x slowest over median, {p99:.2}x at the 99th percentile")?;
        let hottest = match self.hottest {
            Some(area) => format!(
                "{}, {}: {} of the time in {} of the touched {many}",
                span('x', area.x, area.width),
                span('y', area.y, area.height),
                percent(Some(area.share)),
                percent(Some(area.cell_share)),
            ),
            None if !self.even => format!("none: the slow {many} are scattered"),
            None if imbalance < EVEN_RATIO => "none: the map is even".into(),
            None => format!("none: the map is even, apart from a few {many}"),
        };
        writeln!(formatter, "  Hottest area  {hottest}")
    }
}
