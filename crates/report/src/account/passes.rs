//! Decides which executions of render passes are one row, and gives each row a name of its own.
//!
//! Passes whose render pass has a debug name are one row for each name. Any others are one row if they have the same
//! label, size and attachments, and are linked by the shaders that they draw with. What is drawn changes from frame to
//! frame, so one set of shaders in common is enough.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use shaderprof_base::ShaderHash;
use shaderprof_trace::{Attachment, Process, WorkKind};

use super::ledger::Group;

#[derive(Debug)]
pub(crate) struct PassRow {
    /// No other row has this name.
    pub name: String,
    /// The attachments of its first execution, as [`describe`] gives them.
    pub attachments: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct PassRows {
    /// The rows, in the order of their first executions.
    pub rows: Vec<PassRow>,
    row_of_group: FxHashMap<usize, usize>,
    /// For each process, the group of each of its passes in order.
    groups_in_order: FxHashMap<usize, Vec<usize>>,
}

/// Says what an attachment is, such as `shadow map (D32_SFLOAT)`.
pub(crate) fn describe(attachment: &Attachment) -> String {
    let format = Some(attachment.format.clone()).filter(|format| !format.is_empty());
    let samples = (attachment.samples > 1).then(|| format!("{} samples", attachment.samples));
    let details = format.into_iter().chain(samples).collect::<Vec<_>>().join(", ");
    let name = if attachment.is_presented { "swapchain" } else { &attachment.name };
    match (name, details.as_str()) {
        ("", "") => "an image".into(),
        (only, "") | ("", only) => only.into(),
        _ => format!("{name} ({details})"),
    }
}

/// Follows the links from a group to the earliest one that it is joined with.
fn root(links: &mut [usize], mut group: usize) -> usize {
    while links[group] != group {
        links[group] = links[links[group]];
        group = links[group];
    }
    group
}

impl PassRows {
    pub fn of(groups: &[Group], processes: &[Process], groups_in_order: FxHashMap<usize, Vec<usize>>) -> Self {
        let passes = || groups.iter().enumerate().filter(|(_, group)| group.key.kind == WorkKind::Pass);
        let mut links: Vec<usize> = (0..groups.len()).collect();
        let mut earliest = FxHashMap::default();
        for (index, Group { key, drawn, .. }) in passes() {
            let catalog = &processes[key.process].catalog;
            let name = catalog.pass_name(key.object, key.label, key.size);
            let is_named = catalog.name(key.object).is_some();
            // A program may give each of a swapchain's images a name of its own.
            let anonymous = |attachment: &Attachment| match attachment.is_presented {
                true => Attachment { name: String::new(), ..attachment.clone() },
                false => attachment.clone(),
            };
            let target =
                (!is_named).then(|| (key.size, Vec::from_iter(catalog.attachments(key.target).iter().map(anonymous))));
            let hashes = |&program| catalog.shaders(program).iter().map(|shader| shader.hash).collect();
            let mut shader_sets: Vec<Vec<ShaderHash>> = drawn.iter().filter(|_| !is_named).map(hashes).collect();
            shader_sets.resize(shader_sets.len().max(1), Vec::new());
            for shaders in shader_sets {
                let other = *earliest.entry((name.clone(), target.clone(), shaders)).or_insert(index);
                let [own, other] = [index, other].map(|group| root(&mut links, group));
                links[own.max(other)] = own.min(other);
            }
        }

        let mut all = Self { groups_in_order, ..Self::default() };
        for (index, Group { key, .. }) in passes() {
            let row = all.row_of_group.get(&root(&mut links, index)).copied().unwrap_or(all.rows.len());
            all.row_of_group.insert(index, row);
            if row == all.rows.len() {
                let catalog = &processes[key.process].catalog;
                let attachments = catalog.attachments(key.target).iter().map(describe).collect();
                all.rows.push(PassRow { name: catalog.pass_name(key.object, key.label, key.size), attachments });
            }
        }
        all.tell_names_apart();
        all
    }

    /// Adds the attachments to names that several rows have, and where that is not enough, a number. Neither depends on
    /// the shaders, so a pass keeps its name when one of them is edited.
    fn tell_names_apart(&mut self) {
        for namesakes in self.namesakes() {
            if namesakes.iter().any(|&row| self.rows[row].attachments != self.rows[namesakes[0]].attachments) {
                for row in namesakes {
                    let PassRow { name, attachments } = &mut self.rows[row];
                    match &attachments[..] {
                        [] => {}
                        [only] => *name += &format!(" to {only}"),
                        [first, others @ ..] => *name += &format!(" to {first} and {} more", others.len()),
                    }
                }
            }
        }
        for namesakes in self.namesakes() {
            for (row, number) in namesakes.into_iter().zip(1..) {
                self.rows[row].name += &format!(" #{number}");
            }
        }
    }

    /// Each set of rows that share a name.
    fn namesakes(&self) -> Vec<Vec<usize>> {
        let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
        for (index, row) in self.rows.iter().enumerate() {
            by_name.entry(&row.name).or_default().push(index);
        }
        by_name.into_values().filter(|rows| rows.len() > 1).collect()
    }

    /// The index of a group's row, or `None` if the group is not of passes.
    pub fn row_of_group(&self, group: usize) -> Option<usize> {
        self.row_of_group.get(&group).copied()
    }

    /// The row of a process's `nth` pass, counted from 0 over all its passes, timed or not.
    pub fn row_of_execution(&self, process: usize, nth: usize) -> Option<&PassRow> {
        self.rows.get(self.row_of_group(*self.groups_in_order.get(&process)?.get(nth)?)?)
    }
}
