//! A recorded trace, as `shaderprof report` and Perfetto see it.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Outcome, Program, Running, config, skip, wait_until};

const REPORT_ARGUMENTS: [&str; 4] = ["report", Recording::FILE, "--dispatches", "--json"];

/// A trace and the run that made it.
pub struct Recording {
    pub outcome: Outcome,
    pub report: Report,
    pub path: PathBuf,
}

impl Recording {
    /// The name that a case's trace has in its folder.
    pub const FILE: &str = "trace.pftrace";

    /// Reports on the [`FILE`](Self::FILE) that the run `outcome` wrote.
    #[track_caller]
    pub fn read(program: &Program, outcome: Outcome) -> Self {
        let printed = program.shaderprof(&REPORT_ARGUMENTS);
        let printed = printed.succeeded();
        let report = Report::deserialize(printed.json());
        Self {
            outcome,
            report: report.unwrap_or_else(|error| panic!("{error}: {printed}")),
            path: program.path(Self::FILE),
        }
    }

    /// Each query's rows from Perfetto's trace processor; without that tool, a skip and `None`.
    pub fn query<const N: usize>(&self, queries: [&str; N]) -> Option<[Vec<Value>; N]> {
        let Some(tool) = config::trace_sql() else {
            skip("the timeline was not checked, as SHADERPROF_TRACE_SQL is not set");
            return None;
        };
        let mut command = Command::new(tool);
        command.arg(&self.path).args(queries);
        let answer = Running::start(command).finish().succeeded();
        let rows = |line| serde_json::from_str(line).unwrap();
        let tables: Vec<Vec<Value>> = answer.stdout.lines().map(rows).collect();
        Some(tables.try_into().expect("one line for each query"))
    }
}

/// In a program: waits until what its recording has written so far satisfies `has_happened`.
#[track_caller]
pub fn wait_for_trace(event: &str, has_happened: impl Fn(&Report) -> bool) {
    wait_until(event, || {
        let mut report = Command::new(config::shaderprof_binary());
        let printed = report.args(REPORT_ARGUMENTS).output().unwrap().stdout;
        serde_json::from_slice(&printed).is_ok_and(|report| has_happened(&report))
    });
}

/// The document that `report --dispatches --json` prints.
#[derive(Debug, Deserialize)]
pub struct Report {
    pub complete: bool,
    pub dispatches: u64,
    pub draws: u64,
    pub trace_rays: u64,
    pub untimed: u64,
    pub frames: u64,
    pub gpu_ns: u64,
    pub shaders: Vec<ShaderRow>,
    pub passes: Vec<NamedRow>,
    pub commands: Vec<NamedRow>,
    pub labels: Vec<LabelRow>,
    pub processes: Vec<ProcessRow>,
    pub notes: Vec<String>,
    pub untimed_reasons: Vec<ReasonRow>,
    pub dispatch_list: Vec<DispatchRow>,
}

impl Report {
    /// The one shader called `name`.
    #[track_caller]
    pub fn shader(&self, name: &str) -> &ShaderRow {
        let named: Vec<_> = self.shaders.iter().filter(|row| row.name == name).collect();
        assert!(named.len() == 1, "not one {name}: {:#?}", self.shaders);
        named[0]
    }
}

#[derive(Debug, Deserialize)]
pub struct ShaderRow {
    pub name: String,
    pub hash: String,
    pub stage: String,
    pub calls: u64,
    pub gpu_ns: Option<u64>,
    pub median_ns: Option<u64>,
    #[serde(default)]
    pub estimated: bool,
    pub sizes: Vec<SizeRow>,
    #[serde(default)]
    pub probed: bool,
    pub not_probed: Option<String>,
    pub zones: Option<Vec<ZoneRow>>,
    pub regions: Option<RegionRow>,
    pub invocations: Option<u64>,
    pub shader_ticks: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct ZoneRow {
    pub name: String,
    pub share: Option<f64>,
    pub count: Option<u64>,
}

#[derive(Debug, Deserialize)]
pub struct RegionRow {
    pub kind: String,
    pub share: Option<f64>,
    pub count: Option<u64>,
    pub iterations: Option<u64>,
    #[serde(default)]
    pub children: Vec<RegionRow>,
}

#[derive(Debug, Deserialize)]
pub struct SizeRow {
    pub groups: Option<[u32; 3]>,
    pub calls: u64,
}

#[derive(Debug, Deserialize)]
pub struct NamedRow {
    pub name: String,
    pub calls: u64,
    #[serde(deserialize_with = "zero_if_untimed")]
    pub gpu_ns: u64,
}

#[derive(Debug, Deserialize)]
pub struct LabelRow {
    pub path: Vec<String>,
    pub calls: u64,
    pub gpu_ns: u64,
}

#[derive(Debug, Deserialize)]
pub struct ProcessRow {
    pub pid: u32,
    pub name: String,
    pub complete: bool,
}

#[derive(Debug, Deserialize)]
pub struct ReasonRow {
    pub reason: String,
    pub count: u64,
}

#[derive(Debug, Deserialize)]
pub struct DispatchRow {
    pub id: u64,
    pub pid: u32,
    pub shader: String,
    pub hash: String,
    pub groups: Option<[u32; 3]>,
    #[serde(deserialize_with = "zero_if_untimed")]
    pub gpu_ns: u64,
}

fn zero_if_untimed<'de, D: Deserializer<'de>>(field: D) -> Result<u64, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}
