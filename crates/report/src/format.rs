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

/// A mean, with a decimal only if it is small and not whole.
pub(crate) fn about(value: f64) -> String {
    match value {
        ..0.095 if value > 0.0 => format!("{value:.*}", (-value.log10()).ceil() as usize),
        ..9.95 => format!("{value:.1}").trim_end_matches(".0").into(),
        _ => with_commas(value.round() as u64),
    }
}

/// An amount with three significant digits, and a decimal prefix before its unit.
pub(crate) fn with_prefix(amount: f64, unit: &str) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match prefixes.into_iter().map(|(scale, prefix)| (amount / scale, prefix)).find(|&(value, _)| value >= 0.9995) {
        Some((value, prefix)) => {
            format!("{value:.*} {prefix}{unit}", usize::from(value < 99.95) + usize::from(value < 9.995))
        }
        None => format!("{amount:.0} {unit}"),
    }
}

/// A line of code on one short line.
pub(crate) fn quoted_code(code: &str) -> String {
    const MOST_CHARACTERS: usize = 96;
    let mut code = code.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = code.char_indices().nth(MOST_CHARACTERS) {
        code.replace_range(end.., "...");
    }
    code
}

/// Text that Markdown shows as it is. An underscore inside a word is no markup, and names have many.
pub(crate) fn in_markdown(text: &str) -> String {
    let characters = Vec::from_iter(printable(text).chars());
    let is_word =
        |index: Option<usize>| index.and_then(|index| characters.get(index)).is_some_and(|own| own.is_alphanumeric());
    let escaped = characters.iter().enumerate().map(|(index, &character)| match character {
        '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => "_".into(),
        '<' => "&lt;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '&' | '#' | '@' | '$' => format!("\\{character}"),
        _ => character.to_string(),
    });
    escaped.collect()
}

/// A count with the singular or the plural after it.
pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub(crate) fn write_notes(formatter: &mut fmt::Formatter, notes: &[String]) -> fmt::Result {
    notes.iter().try_for_each(|note| writeln!(formatter, "Note: {}", printable(note)))
}
