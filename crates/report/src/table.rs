//! Aligned columns and units, for a terminal.

use std::fmt;

use shaderprof_base::{Nanoseconds, printable};

/// The most rows that a table has, unless all are asked for.
pub(crate) const USUAL_ROWS: usize = 100;

pub(crate) struct Table {
    /// The columns before this one are text, and the rest numbers.
    first_number: usize,
    rows: Vec<Vec<String>>,
    /// The line below the rows.
    footer: Option<String>,
}

impl Table {
    pub fn new(text: &[&str], numbers: &[&str]) -> Self {
        Self {
            first_number: text.len(),
            rows: vec![text.iter().chain(numbers).map(|&title| title.to_owned()).collect()],
            footer: None,
        }
    }

    pub fn row<const N: usize>(&mut self, cells: [String; N]) {
        self.rows.push(cells.iter().map(|cell| printable(cell)).collect());
    }

    /// Says below the rows that `count` more are left out, and which `command` shows them.
    pub fn omit(&mut self, count: usize, command: &str) {
        self.footer = (count > 0).then(|| omitted(count, command));
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        /// A longer cell pushes its own row aside, and not the others.
        const WIDEST: usize = 56;
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count().min(WIDEST)).max()
        };
        let widths: Vec<usize> = (0..self.rows[0].len()).filter_map(width).collect();
        for row in &self.rows {
            let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
                if column < self.first_number { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            };
            let cells: Vec<String> = row.iter().zip(&widths).enumerate().map(pad).collect();
            writeln!(formatter, "{}", cells.join("  ").trim_end())?;
        }
        self.footer.iter().try_for_each(|footer| writeln!(formatter, "{footer}"))
    }
}

pub(crate) fn omitted(count: usize, command: &str) -> String {
    format!("and {count} more, which `shaderprof {command} --full` shows")
}

/// A figure, with the mark of an estimate if it is one.
pub(crate) fn marked(figure: String, is_estimate: bool) -> String {
    if is_estimate { format!("~{figure}") } else { figure }
}

/// The value and the unit of a duration.
pub(crate) fn scaled(Nanoseconds(nanoseconds): Nanoseconds) -> (f64, &'static str) {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| nanoseconds as f64 >= scale).unwrap_or((1.0, "ns"));
    (nanoseconds as f64 / scale, unit)
}

/// Three significant digits, or a dash for a time that was not measured.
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

pub(crate) fn groups(groups: Option<[u32; 3]>) -> String {
    groups.map_or("indirect".into(), |[x, y, z]| format!("{x}x{y}x{z}"))
}

pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub(crate) fn write_notes(formatter: &mut fmt::Formatter, notes: &[String]) -> fmt::Result {
    notes.iter().try_for_each(|note| writeln!(formatter, "Note: {}", printable(note)))
}

/// `SET.BINDING[ELEMENT]` in words, because in a sentence it reads as a fraction. Other places stay as they are.
pub fn spelled_out(place: &str) -> String {
    let Some((set, rest)) = place.split_once('.') else { return place.into() };
    match rest.split_once('[') {
        Some((binding, element)) => format!("set {set}, binding {binding}, element {}", element.trim_end_matches(']')),
        None => format!("set {set}, binding {rest}"),
    }
}
