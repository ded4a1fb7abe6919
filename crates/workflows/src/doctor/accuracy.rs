//! Checks shares and counts against planted kernels.
//!
//! The truth is established without probes: the kernel is timed whole, and with each part removed.

use anyhow::{Context, Result};
use serde::Serialize;
use shaderprof_analysis::RegionKind;
use shaderprof_base::{Stage, statistics};
use shaderprof_capture::NoContents;
use shaderprof_replay::variants::{Bench, Lineup, Variant};
use shaderprof_replay::{Adapter, Answers, Options, Questions, Replayer};
use shaderprof_report::Inside;
use shaderprof_spirv::{Module, Structure};

use super::check::Check;
use super::planted::{DIVERGENT, GROUPS, Kernel, ZONES};

/// A measured share may be this far from the true one.
const MAX_ERROR: f64 = 0.03;
/// Probes may slow a kernel down by this factor, if none of its zones is shorter than `SHORTEST_ZONE_NS`.
const MAX_SLOWDOWN: f64 = 1.05;
const SHORTEST_ZONE_NS: f64 = 10_000.0;
const TRUTH_ROUNDS: usize = 81;
/// This is a few milliseconds of one subgroup, and well below the 65,535 at which lavapipe 22.3 ends all loops.
const MAX_ITERATIONS: u32 = 40_000;
const TRIAL_REPEATS: usize = 40;
const SLOWDOWN_REPEATS: usize = 200;
/// A device has no unit to spare once a wider kernel takes this many times as long as the usual one. It can hold several times as
/// many subgroups as it takes to keep its units busy.
const SATURATED: f64 = 1.5;
const BEYOND_SATURATION: u32 = 2;
/// Every device allows this many times the usual workgroups along one axis.
const MOST_WIDENING: u32 = 1024;

/// One part's true and measured shares of the kernel's time. Without a clock, only the counts are checked.
#[derive(Serialize)]
struct Part {
    name: &'static str,
    truth: Option<f64>,
    zone: Option<f64>,
    r#loop: Option<f64>,
    line: Option<f64>,
    counts_exact: bool,
}

/// The kernel with enough workgroups to fill the device. Few drivers say how large theirs is, so that is measured.
fn filling(adapter: &Adapter, kernel: Kernel) -> Result<Kernel> {
    let time = |factor| -> Result<f64> {
        let dispatch = kernel.widened(factor).dispatch();
        let mut replayer = Replayer::new(adapter, &dispatch, Options::default())?;
        replayer.fill(&NoContents, &|_| ())?;
        Ok(replayer.warm_up(true)?.times.into_iter().min().unwrap_or_default().0 as f64)
    };
    // A CPU has fewer threads than the usual kernel has subgroups.
    if adapter.driver_traits().is_software || kernel.hot.is_some() || kernel.groups[0] != GROUPS {
        return Ok(kernel);
    }
    let (alone_ns, mut factor) = (time(1)?, 2);
    while factor * BEYOND_SATURATION < MOST_WIDENING && time(factor)? < alone_ns * SATURATED {
        factor *= 2;
    }
    Ok(kernel.widened(factor * BEYOND_SATURATION))
}

/// Gives the nanoseconds of each of the three parts, and then of all three together. Each is the median of what leaving
/// it out saves, in one workgroup unless the kernel has been made to fill the device.
fn costs_by_removal(adapter: &Adapter, kernel: Kernel) -> Result<[f64; 4]> {
    // The kernel is made longer, so that starting a run is a small part of it.
    let longest = (MAX_ITERATIONS / kernel.most_iterations()).max(1);
    let (groups, lengthening) = if kernel.groups[0] > GROUPS { (kernel.groups, 1) } else { ([1; 3], longest) };
    let kernel = Kernel { groups, iterations: kernel.iterations.map(|count| count * lengthening), ..kernel };
    let whole = kernel.dispatch();
    let mut lineup = Lineup::new(adapter, &whole)?;
    for removed in [0..1, 1..2, 2..3, 0..3] {
        lineup.add(Variant::new(adapter, &whole, kernel.without(removed).dispatch().shader, whole.grid)?);
    }
    let bench = Bench::new(adapter, &lineup, Options::default(), &NoContents, &|_| ())?;
    bench.warm_up()?;
    let mut savings: [Vec<f64>; 4] = Default::default();
    for _ in 0..TRUTH_ROUNDS {
        for (savings, variant) in savings.iter_mut().zip(1..) {
            // The first run wakes the device.
            let times = bench.time(&[0, 0, variant])?;
            savings.push((times[1].fractional() - times[2].fractional()).0);
        }
    }
    Ok(savings.map(|savings| statistics::median(savings).unwrap_or(0.0) / f64::from(lengthening)))
}

/// Workgroups run side by side, so a dispatch's time is not the sum of theirs. Hot and other workgroups are therefore
/// timed apart, one at a time.
fn true_shares(adapter: &Adapter, kernel: Kernel) -> Result<[f64; 3]> {
    let mut costs = costs_by_removal(adapter, Kernel { hot: kernel.hot.map(|_| [0, 0, 1, 1]), ..kernel })?;
    if kernel.hot.is_some() {
        let usual = costs_by_removal(adapter, kernel.without(1..2))?;
        // The other workgroups skip the second part, and add to the first, the third and the total.
        for part in [0, 2, 3] {
            costs[part] += usual[part] * f64::from(kernel.groups[0] - 1);
        }
    }
    Ok([0, 1, 2].map(|part| costs[part] / costs[3]))
}

fn look_inside(adapter: &Adapter, kernel: Kernel, questions: Questions) -> Result<(Answers, Structure)> {
    let dispatch = kernel.dispatch();
    let structure = Structure::new(Module::parse(&dispatch.shader.module)?, Stage::Compute, "main")?;
    let mut replayer = Replayer::new(adapter, &dispatch, Options { probes: true, ..Options::default() })?;
    replayer.fill(&NoContents, &|_| ())?;
    let gpu_ns = replayer.warm_up(true)?.times.into_iter().min().unwrap_or_default();
    Ok((replayer.look_inside(&structure, questions, gpu_ns, &|_| ())?, structure))
}

pub fn shares(adapter: &Adapter, kernel: Kernel) -> Result<Check> {
    let (has_clock, kernel) = (adapter.missing_for_probes().is_none(), filling(adapter, kernel)?);
    let truth = has_clock.then(|| true_shares(adapter, kernel)).transpose()?;
    let (answers, structure) = look_inside(adapter, kernel, Questions { regions: true, ..Questions::default() })?;
    let mut inside = Inside::new(&answers.measurement);
    inside.annotate(&answers.measurement, &structure, &[]);

    let part = |index: usize| {
        let (name, number, entries) = (ZONES[index], kernel.line(index), kernel.entries[index]);
        let zone = inside.zones.iter().find(|zone| zone.name == name)?;
        let mut regions = inside.regions.as_ref()?.walk().map(|(_, region)| region);
        let region = regions.find(|region| region.kind == RegionKind::Loop && region.line == Some(number))?;
        let line =
            inside.lines.as_ref()?.iter().find(|line| line.line == number && line.file.starts_with(kernel.name))?;
        let counts = [zone.count?, region.count, region.iterations?];
        Some(Part {
            name,
            truth: truth.map(|truth| truth[index]),
            zone: zone.share.share,
            r#loop: region.share.share,
            line: line.share.share,
            counts_exact: counts == [entries, entries, entries * u64::from(kernel.iterations[index])],
        })
    };
    let parts: Vec<Part> =
        (0..ZONES.len()).map(part).collect::<Option<_>>().context("a zone, loop or line is missing")?;
    let errors = parts
        .iter()
        .flat_map(|part| [part.zone, part.r#loop, part.line].map(|share| Some((share? - part.truth?).abs())));
    let (error, exact) = (errors.flatten().max_by(f64::total_cmp), parts.iter().all(|part| part.counts_exact));

    let list = |share: fn(&Part) -> Option<f64>| {
        parts.iter().map(|part| format!("{:.1}", share(part).unwrap_or(0.0) * 100.0)).collect::<Vec<_>>().join(":")
    };
    let counts = if exact { "counts exact" } else { "COUNTS WRONG" };
    let detail = error.map_or(counts.into(), |error| {
        let (zones, truth, points) = (list(|part| part.zone), list(|part| part.truth), error * 100.0);
        format!("zones read {zones}, truth {truth}; zones, loops and lines within {points:.1} points; {counts}")
    });
    let figures = serde_json::json!({ "parts": parts, "largest_error": error, "workgroups": kernel.groups[0] });
    Ok(Check::judged(exact && error.is_none_or(|error| error <= MAX_ERROR), detail, figures))
}

/// Checks the probes' cost with three zones, of which the shortest takes 10 us.
pub fn slowdown(adapter: &Adapter) -> Result<Check> {
    let full = filling(adapter, DIVERGENT)?;
    let measure = |iterations: u32, repeats| -> Result<(f64, f64)> {
        let kernel = Kernel { iterations: [iterations; 3], ..full };
        let (answers, _) = look_inside(adapter, kernel, Questions { repeats, ..Questions::default() })?;
        let means = Inside::new(&answers.measurement).zones.into_iter().filter_map(|zone| Some(zone.mean_ns?.0));
        let shortest = means.min_by(f64::total_cmp).context("the clock's rate is not known")?;
        Ok((shortest, *answers.slowdowns.first().context("nothing was timed")?))
    };
    let trial = DIVERGENT.iterations[0];
    let iterations = (f64::from(trial) * SHORTEST_ZONE_NS / measure(trial, TRIAL_REPEATS)?.0).ceil() as u32;
    let (shortest_ns, slowdown) = measure(iterations.clamp(1, 20_000), SLOWDOWN_REPEATS)?;
    let detail = format!("{slowdown:.3} times the time, with three zones of {:.1} us or more", shortest_ns / 1000.0);
    Ok(Check::judged(
        slowdown <= MAX_SLOWDOWN,
        detail,
        serde_json::json!({ "slowdown": slowdown, "shortest_zone_ns": shortest_ns }),
    ))
}
