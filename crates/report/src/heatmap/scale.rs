//! Turns ticks into colours, and into text.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shaderprof_base::{Nanoseconds, TickPeriod, Ticks};

use super::levels::Levels;
use crate::format::scaled;

pub(crate) type Rgb = [u8; 3];

/// Untouched cells are grey, because no colour of the scale is.
pub(crate) const UNTOUCHED: Rgb = [104, 110, 116];
/// The hottest area's outline is cyan, which is not on the scale either.
pub(crate) const OUTLINE: Rgb = [0, 229, 255];

/// What gets the brightest colour. Slower cells are clipped to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ScaleTop {
    /// The highest value that is not an outlier.
    #[default]
    Automatic,
    Slowest,
    TimesMedian(f64),
    Time(Nanoseconds<f64>),
}

impl FromStr for ScaleTop {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The bounds keep the top a usable number, whatever a map's values are.
        let number = |unit| text.strip_suffix(unit)?.trim().parse().ok().filter(|value| (1e-6..=1e9).contains(value));
        let time = |(unit, scale): (_, f64)| number(unit).map(|value: f64| Self::Time(Nanoseconds(value * scale)));
        match text {
            "auto" => Ok(Self::Automatic),
            "max" => Ok(Self::Slowest),
            _ => number("x")
                .map(Self::TimesMedian)
                .or_else(|| [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)].into_iter().find_map(time))
                .ok_or("give auto, max, a multiple of the median such as 4x, or a time such as 20us"),
        }
    }
}

/// The scale of colours. It is linear from zero, so that the noise in an even map looks as small as it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    /// The ticks of the brightest colour.
    pub top: f64,
    /// Cells that are too short for the clock all have the colour of these ticks.
    pub shortest: f64,
}

impl Scale {
    pub fn new(levels: &Levels, top: ScaleTop, ns_per_tick: Option<TickPeriod>) -> Self {
        let top = match (top, usable(ns_per_tick)) {
            (ScaleTop::Slowest, _) => levels.slowest,
            (ScaleTop::TimesMedian(factor), _) => factor * levels.median,
            (ScaleTop::Time(time), Some(period)) => (time / period).0,
            (ScaleTop::Automatic | ScaleTop::Time(_), _) => {
                // Twice the median puts an even map in the middle of the scale, so that what is slower stands out.
                let top = levels.highest_usual().max(2.0 * levels.median);
                if levels.slowest > 1.25 * top { top } else { top.max(levels.slowest) }
            }
        };
        Self { top, shortest: levels.shortest }
    }

    pub fn colour(self, ticks: f64) -> Rgb {
        colour_at(ticks.max(self.shortest) / self.top)
    }
}

/// The colour at a fraction of the way from the bottom of the scale to its top.
pub(crate) fn colour_at(fraction: f64) -> Rgb {
    colorous::INFERNO.eval_continuous(if fraction > 0.0 { fraction.min(1.0) } else { 0.0 }).into_array()
}

/// A damaged trace may hold any number as its clock's period.
pub(super) fn usable(ns_per_tick: Option<TickPeriod>) -> Option<TickPeriod> {
    ns_per_tick.filter(|period| period.0.is_normal() && period.0 > 0.0)
}

/// Writes ticks with three significant digits, as a time if the clock's rate is known.
pub(crate) fn amount(ticks: Ticks<f64>, ns_per_tick: Option<TickPeriod>) -> String {
    let (value, unit) = match usable(ns_per_tick).map(|period| ticks * period) {
        Some(Nanoseconds(nanoseconds)) if nanoseconds < 1e3 => (nanoseconds, "ns"),
        Some(nanoseconds) => scaled(nanoseconds.whole()),
        None => {
            let units = [(1e9, "G ticks"), (1e6, "M ticks"), (1e3, "k ticks")];
            let (scale, unit) = units.into_iter().find(|&(scale, _)| ticks.0 >= scale).unwrap_or((1.0, " ticks"));
            return format!("{}{unit}", digits(ticks.0 / scale));
        }
    };
    format!("{} {unit}", digits(value))
}

fn digits(value: f64) -> String {
    match value {
        1e4.. => format!("{value:.1e}"),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
