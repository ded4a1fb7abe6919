//! Runs a shader with every combination of some values for its specialization constants and its macros.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use shaderprof_capture::Grid;
use shaderprof_replay::Error;
use shaderprof_replay::variants::{Variant, local_size};
use shaderprof_report::compare::{Baseline, Candidate, Refused, Sweep, Tried, Values, Verdict};

use super::axes::{Axis, Combination, Constants};
use super::edited::on_old_inputs;
use super::measure::Session;
use super::options::{EditedShader, Options, Purpose};
use super::registers::{self, WithShaders};
use super::replacement::Replacement;
use crate::errors::InFile;
use crate::progress::{BarGuard, Progress};
use crate::worker::Job;

/// By default, all the combinations together are timed for this many times as long as one comparison is.
const SCREENING_FACTOR: u32 = 2;
/// naga recurses, and is used to the stack of a main thread.
const COMPILER_STACK_BYTES: usize = 16 << 20;
/// If the best is not what it seemed when it is timed afresh, the next gets its chance, up to this many in all.
const MOST_FINALISTS: usize = 3;

/// Times and checks, without looking inside the shaders.
pub(super) fn measure(
    options: &Options,
    with: Option<&EditedShader>,
    axes: &[Axis],
    progress: &dyn Progress,
) -> Result<Sweep> {
    let job = SweepJob { options: options.clone(), with: with.cloned(), axes: axes.to_vec() };
    registers::run(&job, options, progress).map(|(sweep, targets)| Sweep { targets, ..sweep })
}

#[derive(Serialize, Deserialize)]
pub struct SweepJob {
    options: Options,
    with: Option<EditedShader>,
    axes: Vec<Axis>,
}

impl Job for SweepJob {
    const NAME: &str = "sweep";
    type Output = WithShaders<Sweep>;

    fn run(self, progress: &dyn Progress) -> Result<Self::Output> {
        let (session, with) = (Session::open(&self.options, progress)?, self.with.as_ref());
        let Entries { entries, refused, notes } = Entries::of(&session, with, &self.axes)?;
        let (mut baseline, ranked, wrong) = rank(&session, &entries).in_file(&self.options.file)?;
        baseline.notes.extend(notes);
        let [x, y, z] = baseline.old_groups;
        let was_adjusted =
            |tried: &Tried| entries.iter().any(|entry| entry.values == tried.values && entry.was_adjusted);
        baseline.notes.extend(wrong.iter().any(was_adjusted).then(|| {
            format!(
                "The number of workgroups was adjusted to their size. If each does a fixed part of the work, such as a \
                 row, keep the number with --groups {x},{y},{z}."
            )
        }));
        let best = ranked.first().and_then(|best| entries.iter().find(|entry| entry.values == best.values));
        let sweep = Sweep {
            baseline,
            with: with.map(|with| with.path.display().to_string()),
            evidence: Default::default(),
            old_values: Constants::of(&session.input.dispatch().shader)?.values_for(&self.axes),
            ranked,
            wrong,
            refused,
            targets: Default::default(),
        };
        Ok(WithShaders::new(sweep, &session, best.map(|best| best.variant.shader().clone())))
    }
}

/// A combination that can run.
struct Entry {
    values: Values,
    variant: Variant,
    /// Its number of workgroups was made to suit their size.
    was_adjusted: bool,
}

#[derive(Default)]
struct Entries {
    entries: Vec<Entry>,
    refused: Vec<Refused>,
    notes: BTreeSet<String>,
}

impl Entries {
    fn of(session: &Session, with: Option<&EditedShader>, axes: &[Axis]) -> Result<Self> {
        let path = with.map_or(&session.options.file, |with| &with.path);
        let combinations = Combination::all(axes).in_file(path)?;
        let builds = build_each(session, with, combinations.iter().map(Combination::defines).collect())?;
        let mut all = Self::default();
        let modules = Vec::from_iter(builds.values().flatten().map(|built| &built.shader.module));
        if modules.len() > 1 && modules.iter().all(|module| *module == modules[0]) {
            all.notes.insert("Every value of the macros gives the same module. Check their names.".into());
        }
        let is_with_capture = with.is_some_and(EditedShader::is_capture);
        for combination in combinations {
            let built = match &builds[&combination.defines()] {
                Ok(built) => built,
                Err(error) => {
                    let reason = format!("{error:#}").lines().take(2).collect::<Vec<_>>().join(" ");
                    all.refused.push(Refused { values: combination.untyped_values(), reason });
                    continue;
                }
            };
            let (mut shader, values) = combination.specialize(&Constants::of(&built.shader)?).in_file(path)?;
            if all.entries.iter().any(|entry| entry.values == values) {
                continue;
            }
            let settings = values.iter().map(|(name, value)| format!(" {name}={value}"));
            shader.name += &format!(" with{}", String::from_iter(settings));
            let mut new = built.clone();
            new.shader = shader;
            let mut names = session.options.groups.iter().flat_map(|groups| groups.names());
            if let Some(name) = names.find(|name| new.value_of(name).is_none()) {
                bail!(
                    "{}: --groups uses {name}, which is no macro and no constant of it; sweep that, give it with -D, or give a constant's id, as in 128/#1",
                    path.display()
                );
            }
            all.notes.extend(built.notes.iter().cloned());
            // A capture's grid is for its own shader, and any other grid is the old one.
            let sized_for = if is_with_capture { &built.shader } else { &session.input.dispatch().shader };
            match variant(session, new, local_size(sized_for)?) {
                Ok(variant) => {
                    let was_adjusted = session.options.groups.is_none() && variant.groups() != built.grid.groups;
                    all.entries.push(Entry { values, variant, was_adjusted });
                }
                Err(Error::Unsupported { missing, .. }) => {
                    all.refused.push(Refused { values, reason: format!("the device lacks {missing}") })
                }
                Err(other) => all.refused.push(Refused { values, reason: other.to_string() }),
            }
        }
        Ok(all)
    }
}

/// Builds the shader once for each list of macros, on all cores. It is an error if no build succeeds.
fn build_each(
    session: &Session,
    with: Option<&EditedShader>,
    defines: BTreeSet<Vec<String>>,
) -> Result<BTreeMap<Vec<String>, Result<Replacement>>> {
    let (captured, all) = (session.input.dispatch(), Vec::from_iter(defines));
    let Some(with) = with else { return Ok(BTreeMap::from([(Vec::new(), Ok(Replacement::of(captured)))])) };
    let with_macros = |defines: &[String]| with.with_defines(defines);
    if let Some(new) = on_old_inputs(captured, &with_macros(&all.concat()), session.progress)? {
        return Ok(BTreeMap::from([(Vec::new(), Ok(new))]));
    }

    let (bar, next, builds) = (BarGuard::new(session.progress), AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    bar.show_status(format!("compiling {} times", all.len()));
    let work = || {
        while let Some(defines) = all.get(next.fetch_add(1, Relaxed)) {
            let built = Replacement::of_source(captured, &with_macros(defines), Purpose::Timing);
            builds.lock().map(|mut builds| builds.insert(defines.clone(), built)).ok();
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).try_for_each(|_| {
            thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, work).map(drop)
        })
    })?;
    let mut builds = builds.into_inner().unwrap_or_default();
    if builds.values().all(Result::is_err)
        && let Some((_, Err(error))) = builds.pop_first()
    {
        return Err(error).in_file(&with.path);
    }
    Ok(builds)
}

/// `old_size` is that of the workgroups which the grid of `new` is for.
fn variant(session: &Session, mut new: Replacement, old_size: Option<[u32; 3]>) -> Result<Variant, Error> {
    match (&session.options.groups, old_size.zip(local_size(&new.shader)?)) {
        (Some(groups), _) => new.set_groups(groups)?,
        (None, Some((old, size))) => {
            new.grid = covering(new.grid, old, size).map_err(|reason| Error::Misfit(reason.into()))?
        }
        (None, None) => return Err(Error::Misfit("its workgroup's size cannot be worked out; give --groups".into())),
    }
    new.variant(&session.adapter, session.input.dispatch())
}

/// Gives those that are right, with the best first, and those that are wrong.
fn rank(session: &Session, entries: &[Entry]) -> Result<(Baseline, Vec<Tried>, Vec<Tried>)> {
    let variants = entries.iter().map(|entry| entry.variant.clone()).collect();
    let (baseline, candidates) = session.screen(variants, session.usual_limit() * SCREENING_FACTOR)?;
    let tried =
        entries.iter().zip(candidates).map(|(entry, candidate)| Tried { values: entry.values.clone(), candidate });
    let (mut ranked, mut wrong): (Vec<_>, Vec<_>) =
        tried.partition(|tried| tried.candidate.outputs_match == Some(true));
    let ratio = |tried: &Tried| tried.candidate.timing.as_ref().map(|timing| timing.ratio);
    let by_estimate = |left: &Tried, right: &Tried| {
        let [left, right] = [left, right].map(|tried| ratio(tried).map_or(f64::INFINITY, |ratio| ratio.estimate));
        left.total_cmp(&right)
    };
    ranked.sort_by(by_estimate);

    // The fastest of many was also lucky, in its runs and in where its code came to lie. So it is built and timed again.
    let mut finalists = Vec::<Tried>::new();
    while entries.len() > 1 && !ranked.is_empty() && finalists.len() < MOST_FINALISTS {
        let has_lost_to_next =
            |best: &Tried| ratio(best).zip(ratio(&ranked[0])).is_some_and(|(own, next)| own.is_clearly_above(&next));
        if !finalists.first().is_none_or(has_lost_to_next) {
            break;
        }
        let values = ranked.remove(0).values;
        let Some(entry) = entries.iter().find(|entry| entry.values == values) else { break };
        let (_, candidate) = session.measure(entry.variant.clone())?;
        if candidate.outputs_match == Some(true) {
            finalists.push(Tried { values, candidate });
            finalists.sort_by(by_estimate);
        } else {
            wrong.push(Tried { values, candidate: Candidate { timing: None, ..candidate } });
        }
    }
    if !finalists.is_empty() {
        let best = finalists.remove(0);
        let verdict = best.candidate.timing.as_ref().map_or(Verdict::Same, |timing| timing.verdict);
        ranked.append(&mut finalists);
        ranked.sort_by(by_estimate);
        for timing in ranked.iter_mut().filter_map(|tried| tried.candidate.timing.as_mut()) {
            timing.verdict = timing.verdict.at_best(verdict);
        }
        ranked.insert(0, best);
    }
    Ok((baseline, ranked, wrong))
}

/// The grid in which workgroups of the `new` size cover the invocations of those of the `old`.
pub fn covering(mut grid: Grid, old: [u32; 3], new: [u32; 3]) -> Result<Grid, &'static str> {
    if new.contains(&0) {
        return Err("its workgroup has a size of 0");
    }
    for axis in 0..3 {
        let [old, new, count, base] = [old, new, grid.groups, grid.base].map(|sides| u64::from(sides[axis]));
        if !(base * old).is_multiple_of(new) {
            return Err("no workgroup of this size starts where the dispatch does");
        }
        let groups =
            |invocations: u64| u32::try_from(invocations.div_ceil(new)).map_err(|_| "it needs too many workgroups");
        (grid.groups[axis], grid.base[axis]) = (groups(count * old)?, groups(base * old)?);
    }
    Ok(grid)
}
