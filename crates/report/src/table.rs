//! Lays rows out in aligned columns, for a terminal.

use std::collections::BTreeMap;
use std::fmt;

use shaderprof_base::printable;

/// The most rows that a table has, unless all are asked for.
pub(crate) const USUAL_ROWS: usize = 100;

pub(crate) struct Table {
    /// The columns before this one hold text and are aligned left. The rest hold numbers and are aligned right.
    first_number: usize,
    rows: Vec<Vec<String>>,
    /// The text that follows the columns, for each row that has any.
    remarks: BTreeMap<usize, String>,
    /// The line below the rows.
    footer: Option<String>,
}

impl Table {
    /// Starts a table with the titles of its `text` columns, and then those of its columns of `numbers`.
    pub fn new(text: &[&str], numbers: &[&str]) -> Self {
        Self {
            first_number: text.len(),
            rows: vec![text.iter().chain(numbers).map(|&title| title.to_owned()).collect()],
            remarks: BTreeMap::new(),
            footer: None,
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell)).collect());
    }

    /// Puts text after the columns of the last row.
    pub fn remark(&mut self, text: &str) {
        self.remarks.insert(self.rows.len() - 1, printable(text));
    }

    /// Says below the rows that `count` more are left out, and which `command` shows them.
    pub fn omit(&mut self, count: usize, command: &str) {
        self.footer = (count > 0).then(|| omitted(count, command));
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = (0..self.rows[0].len()).map(|column| if column < self.first_number { "---" } else { "---:" }.into());
        let mut lines = Vec::from_iter(
            self.rows.iter().map(|row| line(row.iter().map(|cell| crate::format::in_markdown(cell)).collect())),
        );
        lines.insert(1, line(rule.collect()));
        lines.concat()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        /// No column is padded beyond this. A longer cell pushes the rest of its own row aside, and not the other rows.
        const WIDEST: usize = 56;
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count().min(WIDEST)).max()
        };
        let widths: Vec<usize> = (0..self.rows[0].len()).filter_map(width).collect();
        for (index, row) in self.rows.iter().enumerate() {
            let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
                if column < self.first_number { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            };
            let cells = row.iter().zip(&widths).enumerate().map(pad);
            let cells: Vec<String> = cells.chain(self.remarks.get(&index).cloned()).collect();
            writeln!(formatter, "{}", cells.join("  ").trim_end())?;
        }
        match &self.footer {
            Some(footer) => writeln!(formatter, "{footer}"),
            None => Ok(()),
        }
    }
}

/// Says that `count` more rows are left out, and which `command` shows them.
pub(crate) fn omitted(count: usize, command: &str) -> String {
    format!("and {count} more, which `shaderprof {command} --full` shows")
}
