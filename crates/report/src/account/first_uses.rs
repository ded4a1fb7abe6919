//! Decides how much of each pipeline's first execution went to something that later ones do not repeat, such as compiling.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use shaderprof_base::{Nanoseconds, ShaderHash};
use shaderprof_trace::{Execution, WorkKind};

use super::ledger::{Group, Key, Ledger};
use crate::{Durations, Spread};

/// A first execution is an outlier if it is this many times as long as the 95th percentile of the later ones. The median
/// would not do, because a shader's calls can be long and short by turns.
const OUTLIER_FACTOR: f64 = 1.5;
/// A first execution is compared with at most this many other sizes of its shader.
const MOST_OTHER_SIZES: usize = 64;

/// The first execution of a pipeline, or an execution of a pass that holds one.
pub(crate) struct FirstUse {
    /// A pass is without the time of its draws.
    pub execution: Execution,
    /// Its time, with that of any draws.
    pub whole_ns: Nanoseconds,
    /// The index of its group.
    pub group: usize,
    /// For a draw, the group of its pass.
    pub pass: Option<usize>,
    /// What it took beyond the usual, which is 0 unless it is an outlier. It is `None` if nothing shows what is usual.
    pub excess_ns: Option<Nanoseconds>,
    /// Whether its shaders had not run before. They have if the program made the same pipeline again, and are
    /// taken to have if it made this one in a frame that was skipped.
    pub is_new: bool,
}

impl FirstUse {
    pub fn unjudged(execution: Execution, group: usize, pass: Option<usize>) -> Self {
        let whole_ns = execution.outcome.nanoseconds().unwrap_or_default();
        Self { execution, whole_ns, group, pass, excess_ns: None, is_new: false }
    }
}

/// Work whose executions can be compared with each other, whatever pipeline or process they ran in.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    Shaders(Vec<ShaderHash>),
    /// The index of a row of passes.
    Pass(usize),
}

/// The times of one subject at one size.
#[derive(Default)]
struct Times {
    later: Durations,
    /// The first executions of the same shaders in further pipelines. They are all that there is to compare with if a
    /// program makes a pipeline anew for each execution.
    repeated_firsts: Durations,
}

fn subject(ledger: &Ledger, group: usize) -> Subject {
    let key = &ledger.groups[group].key;
    match ledger.passes.row_of_group(group) {
        Some(row) => Subject::Pass(row),
        None => Subject::Shaders(ledger.catalog(key).shaders(key.object).iter().map(|shader| shader.hash).collect()),
    }
}

/// The most times as long as work of `other_size` that work like `key` can take.
fn scale(key: &Key, other_size: [u32; 3]) -> f64 {
    let growth = if key.kind == WorkKind::Draw {
        let steps = key.size.iter().zip(other_size).map(|(&own, other)| own.saturating_sub(other));
        2f64.powi(steps.max().unwrap_or(0) as i32)
    } else {
        let [own, other] = [key.size, other_size].map(|size| size.map(f64::from).iter().product::<f64>());
        // An indirect command's size is given as zeros, and could be anything.
        if own == 0.0 { f64::INFINITY } else { own / other }
    };
    growth.max(1.0)
}

/// Sets `excess_ns` and `is_new` in each of the ledger's first uses.
pub(super) fn judge(ledger: &mut Ledger) {
    let mut subjects = FxHashMap::<Subject, usize>::default();
    let mut times = Vec::<BTreeMap<[u32; 3], Times>>::new();
    let mut subject_of_group = FxHashMap::<usize, usize>::default();
    for (index, group) in ledger.groups.iter().enumerate() {
        if group.key.kind.runs_shaders() || group.key.kind == WorkKind::Pass {
            let subject = *subjects.entry(subject(ledger, index)).or_insert(times.len());
            times.resize_with(subjects.len(), BTreeMap::new);
            times[subject].entry(group.key.size).or_default().later.merge(&group.later.durations);
            subject_of_group.insert(index, subject);
        }
    }
    let mut has_run = vec![false; times.len()];
    let mut first_frames = FxHashMap::default();
    for stretch in &ledger.activity.stretches {
        first_frames.entry(stretch.process).or_insert(stretch.submit.frame);
    }
    for first in &mut ledger.first_uses {
        let (subject, Group { key, drawn, .. }) = (subject_of_group[&first.group], &ledger.groups[first.group]);
        let catalog = &ledger.processes[key.process].catalog;
        let first_frame = first_frames.get(&key.process).copied().filter(|&frame| frame > 0);
        let is_older = |&id| catalog.program(id).and_then(|program| program.created_in_frame) < first_frame;
        let is_skipped = if key.kind == WorkKind::Pass {
            first_frame.is_some() && drawn.iter().all(is_older)
        } else {
            is_older(&key.object)
        };
        first.is_new = !std::mem::replace(&mut has_run[subject], true) && !is_skipped;
        if !first.is_new {
            let of_size = times[subject].entry(ledger.groups[first.group].key.size).or_default();
            of_size.repeated_firsts.extend(first.execution.outcome.nanoseconds());
        }
    }

    let usual = |(size, times): (&[u32; 3], &Times)| {
        Some((*size, times.later.spread().or_else(|| times.repeated_firsts.spread())?))
    };
    let usual: Vec<BTreeMap<[u32; 3], Spread>> =
        times.iter().map(|sizes| sizes.iter().filter_map(usual).collect()).collect();
    for first in &mut ledger.first_uses {
        let (key, usual) = (&ledger.groups[first.group].key, &usual[subject_of_group[&first.group]]);
        let at_own_size = usual.get(&key.size).map(|spread| (spread, 1.0));
        // Another size is a weak guide, so it is used only where the driver is known to compile in a first execution.
        let others = usual.iter().take(if ledger.driver.compiles_at_first_use { MOST_OTHER_SIZES } else { 0 });
        let scaled = others.map(|(&size, spread)| (spread, scale(key, size))).filter(|(_, scale)| scale.is_finite());
        let median = |(spread, scale): &(&Spread, f64)| spread.median.0 as f64 * scale;
        // On a busy machine the slowest later calls have waited for a core, and must not hide a sure compile.
        let doubts_later = ledger.is_machine_busy && ledger.driver.compiles_at_first_use && first.is_new;
        let cheapest = || scaled.min_by(|left, right| median(left).total_cmp(&median(right)));
        let guide = at_own_size.filter(|_| !doubts_later).or_else(cheapest).or(at_own_size);
        first.excess_ns = first.execution.outcome.nanoseconds().zip(guide).map(|(time, (spread, scale))| {
            let slowest_usual = if doubts_later { spread.median } else { spread.p95 };
            let is_outlier = time.0 as f64 > slowest_usual.0 as f64 * scale * OUTLIER_FACTOR;
            if is_outlier { time - Nanoseconds(median(&(spread, scale)) as u64) } else { Nanoseconds(0) }
        });
    }
}
