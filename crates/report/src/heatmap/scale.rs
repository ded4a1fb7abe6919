//! Turns ticks into colours, and into text.

use shaderprof_base::{Nanoseconds, TickPeriod, Ticks};

use super::levels::Levels;
use crate::format::scaled;

pub(crate) type Rgb = [u8; 3];

/// Untouched cells are grey, because no colour of the scale is.
pub(crate) const UNTOUCHED: Rgb = [104, 110, 116];

/// The scale of colours. It is linear from zero, so that the noise in an even map looks as small as it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    /// The ticks of the brightest colour.
    pub top: f64,
    /// Whether some cells are slower than the top.
    pub clipped: bool,
    /// Cells that are too short for the clock all have the colour of these ticks.
    pub shortest: f64,
}

impl Scale {
    pub fn new(levels: &Levels) -> Self {
        // Twice the median leaves room above an even background for the few cells that `high` leaves out.
        let top = levels.high.max(2.0 * levels.median);
        let clipped = levels.slowest > 1.25 * top;
        Self { top: if clipped { top } else { top.max(levels.slowest) }, clipped, shortest: levels.shortest }
    }

    pub fn colour(self, ticks: f64) -> Rgb {
        colorous::INFERNO.eval_continuous((ticks.max(self.shortest) / self.top).clamp(0.0, 1.0)).into_array()
    }
}

/// Writes ticks with three significant digits, as a time if the clock's rate is known.
pub(crate) fn amount(ticks: Ticks<f64>, ns_per_tick: Option<TickPeriod>) -> String {
    let (value, unit) =
        match ns_per_tick.filter(|period| period.0.is_normal() && period.0 > 0.0).map(|period| ticks * period) {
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
