//! The findings of `doctor` as text.

use std::fmt;

use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::{TickPeriod, Ticks, printable};

use super::check::{Check, CheckResult};
use super::devices::{Ability, Device};
use super::findings::{Findings, Tool};
use super::verify::Verification;

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "shaderprof {}", self.version)?;
        if let Some(version) = &self.loader {
            writeln!(formatter, "Vulkan loader {version}")?;
        }
        if let Some(folder) = &self.layer {
            writeln!(formatter, "Layer in {}", printable(folder))?;
        }
        if let Some(loads) = self.layer_loads {
            let (answer, verb) = if loads { ("yes", "loaded") } else { ("no", "did not load") };
            writeln!(formatter, "  {answer:<3}  It {verb} into a trial program.")?;
        }
        writeln!(formatter, "  It can load into {}, if they gain no privileges.", self.layer_needs)?;
        for obstacle in &self.obstacles {
            writeln!(formatter, "  Warning: {}.", printable(obstacle))?;
        }
        for device in &self.devices {
            let Device { index, name, driver, vulkan, .. } = device;
            writeln!(formatter, "\n{}", printable(&format!("Device {index}: {name}, {driver}, Vulkan {vulkan}")))?;
            for Ability { name, available, detail } in &device.abilities {
                writeln!(formatter, "  {:<3}  {name:<11}  {detail}", if *available { "yes" } else { "no" })?;
            }
            for clock in &device.clocks {
                writeln!(formatter, "  The {}", describe(clock))?;
            }
            if device.software {
                writeln!(
                    formatter,
                    "  This is a software driver: its times are the CPU's. For a GPU's, install that GPU's Vulkan \
                     driver."
                )?;
            }
        }
        writeln!(formatter, "\nTools (optional)")?;
        self.tools.iter().try_for_each(|Tool { name, purpose, path, install }| match path {
            Some(path) => writeln!(formatter, "  yes  {name:<16}  {purpose}: {}", printable(path)),
            None => writeln!(formatter, "  no   {name:<16}  {purpose}: get it with `{install}`"),
        })?;
        self.verification.as_ref().map_or(Ok(()), |verification| verification.fmt(formatter))
    }
}

fn describe(clock: &ShaderClock) -> String {
    let scope = if clock.scope == Scope::Subgroup { "subgroup" } else { "device" };
    let width = format!("{}{} bits", if clock.wraps { "" } else { "at least " }, clock.bits);
    let in_ns = |ticks: Ticks<f64>| {
        clock.ns_per_tick.map(|period| format!(" ({:.0} ns)", (ticks * period).0)).unwrap_or_default()
    };
    let rate = clock.ns_per_tick.map_or("an unknown rate".into(), |TickPeriod(ns)| format!("{ns:.2} ns a tick"));
    let (step, read) = (clock.step_ticks.0, clock.read_ticks.0);
    format!("{scope} clock: {width}, {rate}, steps of {step}, {read:.1} ticks{} a reading", in_ns(clock.read_ticks))
}

impl fmt::Display for Verification {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "\nVerification of device {}", self.device)?;
        for Check { name, outcome, detail, attempts, .. } in &self.checks {
            let word = match outcome {
                CheckResult::Passed => "pass",
                CheckResult::Failed => "FAIL",
                CheckResult::Limit => "limit",
            };
            let again = if *attempts > 1 { format!(" (attempt {attempts})") } else { String::new() };
            writeln!(formatter, "  {word:<5}  {name:<18}  {}{again}", printable(detail))?;
        }
        let seconds = self.seconds;
        if self.passed {
            writeln!(formatter, "Passed in {seconds:.0} s.")
        } else {
            writeln!(
                formatter,
                "FAILED in {seconds:.0} s. If the machine was idle, attach this output to a bug report."
            )
        }
    }
}
