//! Measures whether a device's figures can be trusted.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use shaderprof_base::Stage;
use shaderprof_replay::Adapter;

use super::check::{Check, CheckResult};
use super::layer_checks::LayerChecks;
use super::planted::{BARRIERS, CONCENTRATED, DIVERGENT, MIXED};
use super::{accuracy, reconvergence};
use crate::progress::{BarGuard, Progress};

/// Other work on the machine can spoil a measurement, so one that fails is made again while there is time.
const ATTEMPTS: u32 = 3;
const TIME_FOR_REPEATS: Duration = Duration::from_secs(35);

#[derive(Debug, Serialize)]
pub struct Verification {
    /// The device's index.
    pub device: usize,
    pub passed: bool,
    pub seconds: f64,
    pub checks: Vec<Check>,
}

/// A check's name, what the device lacks for it, and the function that makes it.
type Planned<'a> = (&'static str, Option<&'static str>, &'a dyn Fn() -> Result<Check>);

pub fn run(adapter: &Adapter, progress: &dyn Progress) -> Result<Verification> {
    let (started, bar) = (Instant::now(), BarGuard::new(progress));
    let scratch = crate::cache::scratch_folder()?;
    let layer = LayerChecks { adapter, folder: scratch.path() };
    let missing_for_replay = (!adapter.can_replay()).then_some("Vulkan 1.1 or timestamps");
    let missing_for_counts = missing_for_replay.or((!adapter.can_count()).then_some("bufferDeviceAddress"));
    let missing_for_shares = missing_for_counts.or(adapter.missing_for_probes().map(|_| "a shader clock"));
    let missing_subgroups = adapter.abilities.measures_lanes(Stage::Compute).then_some("subgroup operations");
    let planned: [Planned; 9] = [
        ("arithmetic, memory", missing_for_counts, &|| accuracy::shares(adapter, MIXED)),
        ("barriers", missing_for_counts, &|| accuracy::shares(adapter, BARRIERS)),
        ("divergence", missing_for_counts, &|| accuracy::shares(adapter, DIVERGENT)),
        ("one slow workgroup", missing_for_counts, &|| accuracy::shares(adapter, CONCENTRATED)),
        ("probes' slowdown", missing_for_shares, &|| accuracy::slowdown(adapter)),
        ("capture, replay", missing_for_replay, &|| layer.capture_and_replay()),
        ("heatmap", missing_for_shares, &|| layer.heatmap()),
        ("recording overhead", missing_for_replay, &|| layer.overhead()),
        ("lanes reconverge", missing_for_replay.or(missing_subgroups), &|| reconvergence::check(adapter)),
    ];
    let attempt = |&(name, missing, check): &Planned, attempts| {
        let outcome =
            missing.map_or_else(check, |missing| Ok(Check::limit(format!("not measured: the device lacks {missing}"))));
        Check {
            name,
            attempts,
            ..outcome.unwrap_or_else(|error| Check::judged(false, format!("{error:#}"), Value::Null))
        }
    };
    let mut checks = Vec::new();
    for check in &planned {
        bar.show_status(format!("verifying: check {}", checks.len() + 1));
        checks.push(attempt(check, 1));
    }
    for attempts in 2..=ATTEMPTS {
        for (check, planned) in checks.iter_mut().zip(&planned) {
            if check.outcome == CheckResult::Failed && started.elapsed() < TIME_FOR_REPEATS {
                let first_figures = check.first_figures.take().or(Some(check.figures.take()));
                *check = Check { first_figures, ..attempt(planned, attempts) };
            }
        }
    }
    if missing_for_counts.is_none() && missing_for_shares.is_some() {
        let detail =
            "the device lacks a shader clock: counts are exact, shares are estimates, and there are no heatmaps";
        checks.insert(0, Check { name: "shader clock", ..Check::limit(detail.into()) });
    }
    let passed = checks.iter().all(|check| check.outcome != CheckResult::Failed);
    Ok(Verification { device: adapter.index, passed, seconds: started.elapsed().as_secs_f64(), checks })
}
