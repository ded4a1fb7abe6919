//! `doctor --verify`: measures whether this device's figures can be trusted.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use shaderprof_base::printable;
use shaderprof_replay::Adapter;

use super::accuracy;
use super::planted::{BARRIERS, CONCENTRATED, DIVERGENT, MIXED};
use super::programs::Programs;
use crate::terminal::spinner;

/// Other work on the machine can spoil a measurement, so one that fails is made again while there is time.
const ATTEMPTS: u32 = 3;
const TIME_FOR_REPEATS: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Pass,
    Fail,
    /// The device lacks what the check needs.
    Limit,
}

#[derive(Serialize)]
pub struct Check {
    name: &'static str,
    outcome: Outcome,
    detail: String,
    attempts: u32,
    figures: Value,
    /// Those of the first attempt, if there were more.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_figures: Option<Value>,
}

#[derive(Serialize)]
pub struct Verification {
    device: usize,
    pub passed: bool,
    seconds: f64,
    checks: Vec<Check>,
}

impl Check {
    pub fn judged(passes: bool, detail: String, figures: Value) -> Self {
        Self {
            name: "",
            outcome: if passes { Outcome::Pass } else { Outcome::Fail },
            detail,
            attempts: 1,
            figures,
            first_figures: None,
        }
    }

    fn limit(detail: String) -> Self {
        Self { outcome: Outcome::Limit, ..Self::judged(true, detail, Value::Null) }
    }
}

/// A check's name, what the device lacks for it, and the check.
type Planned<'a> = (&'static str, Option<&'static str>, &'a dyn Fn() -> Result<Check>);

pub fn run(adapter: &Adapter) -> Result<Verification> {
    let (started, bar) = (Instant::now(), spinner("verifying: check"));
    let scratch = crate::cache::scratch_folder()?;
    let programs = Programs { adapter, folder: scratch.path() };
    let for_replay = (!adapter.can_replay()).then_some("Vulkan 1.1 or timestamps");
    let for_counts = for_replay.or((!adapter.can_count()).then_some("bufferDeviceAddress"));
    let for_shares = for_counts.or(adapter.missing_for_probes().map(|_| "a shader clock"));
    let planned: [Planned; 8] = [
        ("arithmetic, memory", for_counts, &|| accuracy::shares(adapter, MIXED)),
        ("barriers", for_counts, &|| accuracy::shares(adapter, BARRIERS)),
        ("divergence", for_counts, &|| accuracy::shares(adapter, DIVERGENT)),
        ("one slow workgroup", for_counts, &|| accuracy::shares(adapter, CONCENTRATED)),
        ("probes' slowdown", for_shares, &|| accuracy::slowdown(adapter)),
        ("capture, replay", for_replay, &|| programs.capture_and_replay()),
        ("heatmap", for_shares, &|| programs.heatmap()),
        ("recording overhead", for_replay, &|| programs.overhead()),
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
    let mut checks: Vec<Check> = planned.iter().inspect(|_| bar.inc(1)).map(|check| attempt(check, 1)).collect();
    for attempts in 2..=ATTEMPTS {
        for (check, planned) in checks.iter_mut().zip(&planned) {
            if check.outcome == Outcome::Fail && started.elapsed() < TIME_FOR_REPEATS {
                let first_figures = check.first_figures.take().or(Some(check.figures.take()));
                *check = Check { first_figures, ..attempt(planned, attempts) };
            }
        }
    }
    if for_counts.is_none() && for_shares.is_some() {
        let detail =
            "the device lacks a shader clock: counts are exact, shares are estimates, and there are no heatmaps";
        checks.insert(0, Check { name: "shader clock", ..Check::limit(detail.into()) });
    }
    let passed = checks.iter().all(|check| check.outcome != Outcome::Fail);
    Ok(Verification { device: adapter.index, passed, seconds: started.elapsed().as_secs_f64(), checks })
}

impl fmt::Display for Verification {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "\nVerification of device {}", self.device)?;
        for Check { name, outcome, detail, attempts, .. } in &self.checks {
            let word = match outcome {
                Outcome::Pass => "pass",
                Outcome::Fail => "FAIL",
                Outcome::Limit => "limit",
            };
            let again = if *attempts > 1 { format!(" (attempt {attempts})") } else { String::new() };
            writeln!(formatter, "  {word:<5}  {name:<18}  {}{again}", printable(detail))?;
        }
        match self.passed {
            true => writeln!(formatter, "Passed in {:.0} s.", self.seconds),
            false => writeln!(
                formatter,
                "FAILED in {:.0} s. If the machine was idle, attach this output to a bug report.",
                self.seconds
            ),
        }
    }
}
