//! Sums a heatmap up in a few figures.

use std::fmt;

use serde::{Deserialize, Serialize};
use shaderprof_base::{ShaderHash, TickPeriod, Ticks, printable};

use super::levels::Levels;
use super::scale::amount;
use super::{Cell, Heatmap, HotArea, area};
use crate::format::{counted, percent};

/// A cell below this multiple of the median does not make a map uneven.
const EVEN_RATIO: f64 = 1.5;
/// In a map that is too short for the clock, a few cells that are slow by less than this multiple of its limit may only
/// have had cold caches.
const COLD_RATIO: f64 = 100.0;

/// The figures of a heatmap's touched cells. They are null if there are none, or if they are too short for the clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeatmapSummary {
    pub shader: String,
    pub hash: ShaderHash,
    pub cell: Cell,
    pub width: u32,
    pub height: u32,
    pub executions: u64,
    pub ns_per_tick: Option<TickPeriod>,
    pub touched: u64,
    /// The least that the clock can measure in one cell.
    pub shortest_ticks: Ticks<f64>,
    /// Whether at least half of the touched cells take less than `shortest_ticks`.
    pub too_short: bool,
    pub median_ticks: Option<Ticks<f64>>,
    pub slowest_ticks: Option<Ticks<f64>>,
    /// The x and y of the slowest cell.
    pub slowest_at: Option<[u32; 2]>,
    /// The slowest cell's time divided by the median. If the map is `too_short`, this is a lower bound, and is given
    /// only if there is a hottest area.
    pub imbalance: Option<f64>,
    /// The 99th percentile divided by the median. One pre-empted cell among many does not move it.
    pub p99_imbalance: Option<f64>,
    /// The hottest area, or null if none stands out.
    pub hottest: Option<HotArea>,
    /// Whether no area stands out, and at most a few cells do.
    pub even: bool,
}

impl HeatmapSummary {
    pub(super) fn new(map: &Heatmap) -> Self {
        let levels = Levels::of(map);
        let measured = levels.filter(|levels| levels.measured(levels.median).is_some());
        let has_real_work =
            |levels: &Levels| levels.high > levels.shortest || levels.slowest > COLD_RATIO * levels.shortest;
        let hottest = measured.or(levels.filter(has_real_work)).and_then(|levels| area::hottest(map, &levels));
        // A median that is too short has been raised to the clock's limit, which makes these ratios lower bounds.
        let compared = measured.or(hottest.and(levels));
        let slowest = levels.and_then(|levels| levels.measured(levels.slowest));
        let slowest_index = slowest.and_then(|slowest| map.ticks.iter().position(|&ticks| f64::from(ticks) == slowest));
        let width = map.width.max(1) as usize;
        Self {
            shader: map.shader.clone(),
            hash: map.hash,
            cell: map.cell,
            width: map.width,
            height: map.height,
            executions: map.executions,
            ns_per_tick: map.ns_per_tick,
            touched: levels.map_or(0, |levels| levels.touched as u64),
            shortest_ticks: Ticks(levels.map_or(0.0, |levels| levels.shortest)),
            too_short: levels.is_some() && measured.is_none(),
            median_ticks: measured.map(|levels| Ticks(levels.median)),
            slowest_ticks: slowest.map(Ticks),
            slowest_at: slowest_index.map(|index| [(index % width) as u32, (index / width) as u32]),
            imbalance: compared.map(|levels| levels.slowest / levels.median),
            p99_imbalance: compared.map(|levels| levels.p99 / levels.median),
            hottest,
            even: hottest.is_none() && measured.is_some_and(|levels| levels.high < EVEN_RATIO * levels.median),
        }
    }
}

/// Describes a map's size, as in "640x360 pixels, mean of 10 executions".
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
        if self.touched == 0 {
            return writeln!(formatter, "  No {one} was touched.");
        }
        let amount = |ticks| amount(ticks, self.ns_per_tick);
        let cells = f64::from(self.width) * f64::from(self.height);
        let touched = counted(self.touched, one, many);
        writeln!(formatter, "  Touched       {touched} ({})", percent(Some(self.touched as f64 / cells)))?;
        let too_short = || {
            format!(
                "too short to map: under {}, the least that the clock can measure here",
                amount(self.shortest_ticks)
            )
        };
        writeln!(formatter, "  Median        {}", self.median_ticks.map_or_else(too_short, amount))?;
        if let Some((slowest, [x, y])) = self.slowest_ticks.zip(self.slowest_at) {
            writeln!(formatter, "  Slowest       {} at x {x}, y {y}", amount(slowest))?;
        }
        let at_least = if self.too_short { "at least " } else { "" };
        let imbalance = match self.imbalance.zip(self.p99_imbalance) {
            Some((slowest, p99)) => {
                format!("{at_least}{slowest:.2}x slowest over median, {at_least}{p99:.2}x at the 99th percentile")
            }
            None => "unknown".into(),
        };
        writeln!(formatter, "  Imbalance     {imbalance}")?;
        let hottest = match (self.hottest, self.imbalance) {
            (Some(area), _) => format!(
                "{}, {}: {}{} of the time in {} of the touched {many}",
                span('x', area.x, area.width),
                span('y', area.y, area.height),
                if self.too_short { "roughly " } else { "" },
                percent(Some(area.share)),
                percent(Some(area.cell_share)),
            ),
            (None, None) => "none that the clock can show".into(),
            (None, Some(_)) if !self.even => format!("none: the slow {many} are scattered"),
            (None, Some(..EVEN_RATIO)) => "none: the map is even".into(),
            (None, Some(_)) => format!("none: the map is even, apart from a few {many}"),
        };
        writeln!(formatter, "  Hottest area  {hottest}")
    }
}
