//! Looks inside the old and the new shader, for code that never ran and for the findings that an edit has changed.

use std::collections::BTreeMap;

use anyhow::Result;
use shaderprof_os::signals::Interrupted;
use shaderprof_report::compare::{Candidate, Coverage, Evidence, FindingChanges, Inputs, Side};

use super::axes::Combination;
use super::options::{EditedShader, Options};
use crate::progress::{BarGuard, Progress};
use crate::replay::{self, Changes};

/// How to replay the old and the new shader of one comparison.
pub struct Replays([replay::Options; 2]);

impl Replays {
    pub fn new(
        options: &Options,
        with: Option<&EditedShader>,
        inputs: Option<Inputs>,
        combination: Combination,
        candidate: &Candidate,
    ) -> Self {
        let (file, device, timeout) = (options.file.clone(), options.device.clone(), options.timeout);
        let old = replay::Options { file, device, timeout, ignore_markers: true, ..replay::Options::default() };
        let (capture, source) =
            (with.filter(|_| inputs == Some(Inputs::Own)), with.filter(|_| inputs != Some(Inputs::Own)));
        let new = replay::Options {
            file: capture.map_or(&old.file, |capture| &capture.path).clone(),
            with: source.map(|source| source.with_defines(&combination.defines())),
            changes: Some(Changes { combination, groups: candidate.groups }),
            ..old.clone()
        };
        Self([old, new])
    }
}

/// `replays` start with the costliest shape's. Whatever fails becomes a note, because the comparison stands without it.
pub fn gather(replays: &[Replays], why: bool, notes: &mut Vec<String>, progress: &dyn Progress) -> Result<Evidence> {
    let mut or_note = |what: &str, error: anyhow::Error| match error.is::<Interrupted>() {
        true => Err(error),
        false => {
            notes.push(format!("{what}: {error:#}."));
            Ok(())
        }
    };
    let mut evidence = Evidence::default();
    match [Side::Old, Side::New].into_iter().map(|side| cover(replays, side, progress)).collect::<Result<Vec<_>>>() {
        Ok(sides) => evidence.not_run = Some(sides.iter().flatten().flat_map(Coverage::not_run).collect()),
        Err(error) => or_note("It is not known whether every loop and branch ran", error)?,
    }
    if let Some(Replays(sides)) = replays.first().filter(|_| why) {
        let findings = |side: &replay::Options| -> Result<_> {
            let report =
                replay::run(&replay::Options { why: Some(replay::DEFAULT_LANES), ..side.clone() }, progress)?.report;
            Ok(report.why.map(|why| why.findings).unwrap_or_default())
        };
        match findings(&sides[0]).and_then(|old| Ok(FindingChanges::between(old, findings(&sides[1])?))) {
            Ok(changes) => evidence.findings = Some(changes),
            Err(error) => or_note("There are no findings", error)?,
        }
    }
    Ok(evidence)
}

/// Gives the coverage of each different module. A folder of new captures may have several.
fn cover(replays: &[Replays], side: Side, progress: &dyn Progress) -> Result<Vec<Coverage>> {
    let (bar, mut modules) = (BarGuard::new(progress), BTreeMap::<[u8; 16], Coverage>::new());
    for (Replays(sides), number) in replays.iter().zip(1..) {
        bar.show_status(format!("counting what ran: {number} of {}", replays.len()));
        let (module, coverage) = replay::coverage(&sides[usize::from(side == Side::New)], side, progress)?;
        modules.entry(module).or_default().merge(coverage);
        if modules.values().all(|coverage| coverage.not_run().next().is_none()) && number > modules.len() {
            break;
        }
    }
    Ok(modules.into_values().collect())
}
