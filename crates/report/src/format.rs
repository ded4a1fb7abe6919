//! Writes times, shares, sizes, counts and notes as text.

use std::fmt;

use shaderprof_base::{Nanoseconds, printable};

/// Puts a `~` before a figure that is an estimate.
pub(crate) fn marked(figure: String, is_estimate: bool) -> String {
    if is_estimate { format!("~{figure}") } else { figure }
}

/// A duration in the largest unit that leaves it at least 1, with the name of that unit.
pub(crate) fn scaled(Nanoseconds(nanoseconds): Nanoseconds) -> (f64, &'static str) {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| nanoseconds as f64 >= scale).unwrap_or((1.0, "ns"));
    (nanoseconds as f64 / scale, unit)
}

/// A time with three significant digits and its unit, or a dash if it was not measured.
pub fn time(nanoseconds: impl Into<Option<Nanoseconds>>) -> String {
    match nanoseconds.into().map(scaled) {
        None => "-".into(),
        Some((value, unit)) if unit == "ns" || value >= 100.0 => format!("{value:.0} {unit}"),
        Some((value, unit)) if value >= 10.0 => format!("{value:.1} {unit}"),
        Some((value, unit)) => format!("{value:.2} {unit}"),
    }
}

pub(crate) fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// A size such as `8x8x1`. Only an indirect command has none.
pub(crate) fn groups(groups: Option<[u32; 3]>) -> String {
    groups.map_or("indirect".into(), |[x, y, z]| format!("{x}x{y}x{z}"))
}

/// A number with its thousands set apart, such as `480,000`.
pub(crate) fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}

/// A count with the singular or the plural after it.
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub(crate) fn write_notes(formatter: &mut fmt::Formatter, notes: &[String]) -> fmt::Result {
    notes.iter().try_for_each(|note| writeln!(formatter, "Note: {}", printable(note)))
}
