//! The notes below a summary's tables, which say what limits its figures.

use std::collections::BTreeMap;

use super::probes_text::has_section;
use super::{Detail, Summary};
use crate::format::counted;
use crate::table::{USUAL_ROWS, omitted};

/// Of the processes that did not end cleanly, this many get a note each.
const NAMED_PROCESSES: usize = 5;
/// A note that many shaders share names this many of them.
const NAMED_SHADERS: usize = 3;

const WITH_PROBES: &str =
    "A shader marked * ran with probes in. They add to its time, and to that of its draws and passes.";
const TIMED_BY_DRAW: &str = "In the table of shaders, each stage of a draw shows the whole draw's time, which is also \
    part of its pass's. In the ranking, a pass is without its draws.";
const TIMED_BY_PASS: &str = "Graphics is timed by pass. `record --draws` times each draw.";

impl Summary {
    pub(crate) fn notes(&self, detail: Detail) -> Vec<String> {
        let mut notes = self.notes_on_unfinished_processes(detail);
        for row in &self.untimed_reasons {
            let executions = counted(row.count, "execution was", "executions were");
            notes.push(format!("{executions} not timed: {}.", row.reason));
        }
        notes.extend(self.notes.iter().chain(&self.findings).cloned());
        if self.shaders.iter().any(|shader| shader.probes.probed) {
            notes.push(WITH_PROBES.into());
        }
        notes.extend(self.notes_on_probes());
        let graphics =
            || self.shaders.iter().filter(|shader| shader.sizes.is_empty() && !shader.stage.is_ray_tracing());
        if graphics().any(|shader| shader.figures.gpu_ns.is_some()) {
            notes.extend((detail != Detail::Brief).then(|| TIMED_BY_DRAW.into()));
        } else if graphics().next().is_some() && self.passes.iter().any(|pass| pass.figures.gpu_ns.is_some()) {
            notes.push(TIMED_BY_PASS.into());
        }
        let most = detail.limit(USUAL_ROWS, USUAL_ROWS);
        if notes.len() > most {
            let rest = omitted(notes.len() - most, "report");
            notes.splice(most.., [rest]);
        }
        notes
    }

    /// The notes that [`Self::brief`] shows.
    pub fn brief_notes(&self) -> Vec<String> {
        self.notes(Detail::Brief)
    }

    fn notes_on_unfinished_processes(&self, detail: Detail) -> Vec<String> {
        let mut unfinished = self.processes.iter().filter(|process| !process.complete && !process.is_cut_by_session);
        let mut notes = Vec::new();
        for process in unfinished.by_ref().take(detail.limit(NAMED_PROCESSES, NAMED_PROCESSES)) {
            notes.push(format!(
                "{} (process {}) did not end cleanly, or is still running. Its last work may be missing.",
                process.name, process.pid
            ));
        }
        let unnamed = unfinished.count() as u64;
        if unnamed > 0 {
            notes.push(format!("The same holds for {}.", counted(unnamed, "other process", "other processes")));
        }
        notes
    }

    /// The notes on probes that no shader's own section shows. A note that many shaders share is given once.
    fn notes_on_probes(&self) -> Vec<String> {
        let mut names_by_note = BTreeMap::<String, Vec<&str>>::new();
        for shader in &self.shaders {
            let refusal = shader.probes.not_probed.iter().map(|reason| format!("Not probed: {reason}."));
            let is_shown_in_section = shader.probes.inside.as_ref().is_some_and(has_section);
            for note in refusal.chain(shader.probes.probe_notes.iter().filter(|_| !is_shown_in_section).cloned()) {
                names_by_note.entry(note).or_default().push(&shader.title);
            }
        }
        let with_names = |(note, names): (String, Vec<&str>)| {
            let (named, unnamed) = names.split_at(names.len().min(NAMED_SHADERS));
            let more = if unnamed.is_empty() { String::new() } else { format!(" and {} more", unnamed.len()) };
            format!("{}{more}: {note}", named.join(", "))
        };
        names_by_note.into_iter().map(with_names).collect()
    }
}
