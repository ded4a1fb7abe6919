//! Lists every executed dispatch of a trace, without holding them in memory.

use std::io::{self, Write};
use std::path::Path;

use rustc_hash::FxHashMap;
use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};
use shaderprof_base::{DispatchId, Nanoseconds, printable};
use shaderprof_trace::{self as trace, Outcome, Process, WorkKind};

use crate::format::{groups, time};

#[derive(Serialize)]
struct Row<'a> {
    id: DispatchId,
    pid: u32,
    shader: &'a str,
    hash: &'a str,
    groups: Option<[u32; 3]>,
    gpu_ns: Option<Nanoseconds>,
}

/// The dispatches of a trace. It reads the trace again each time that it is written as a table or as JSON.
pub struct DispatchList<'a> {
    path: &'a Path,
    /// The processes come from a first reading, because a program can name a shader after its first use.
    processes: Vec<Process>,
}

impl<'a> DispatchList<'a> {
    pub fn of_trace(path: &'a Path) -> Result<Self, trace::Error> {
        Ok(Self { path, processes: trace::read(path, |_| ())? })
    }

    /// Visits each dispatch until `visit` fails. The outer error is the trace's, and the inner one is that of `visit`.
    fn try_for_each<E>(&self, mut visit: impl FnMut(Row) -> Result<(), E>) -> Result<Result<(), E>, trace::Error> {
        let mut names = FxHashMap::default();
        let mut result = Ok(());
        trace::read(self.path, |execution| {
            let Some(process) =
                self.processes.get(execution.process).filter(|_| execution.kind.is_dispatch() && result.is_ok())
            else {
                return;
            };
            let (shader, hash) = names.entry((execution.process, execution.object)).or_insert_with(|| {
                let shader = process.catalog.shaders(execution.object).swap_remove(0);
                (shader.name, shader.hash.to_string())
            });
            result = visit(Row {
                id: execution.dispatch_id,
                pid: process.pid,
                shader,
                hash,
                groups: (execution.kind == WorkKind::Dispatch).then_some(execution.size),
                gpu_ns: if let Outcome::Measured(duration) = execution.outcome { Some(duration) } else { None },
            });
        })?;
        Ok(result)
    }

    /// Writes the list as a table. The outer error is from reading the trace, and the inner one from writing.
    pub fn write_table(&self, output: &mut dyn Write) -> Result<io::Result<()>, trace::Error> {
        writeln!(output, "{:>8}  {:>8}  {:>9}  {:<14}  {:<8}  shader", "id", "process", "time", "size", "hash")?;
        self.try_for_each(|row| {
            let (time, size, name) = (time(row.gpu_ns), groups(row.groups), printable(row.shader));
            writeln!(output, "{:>8}  {:>8}  {time:>9}  {size:<14}  {:.8}  {name}", row.id, row.pid, row.hash)
        })
    }
}

impl Serialize for DispatchList<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        self.try_for_each(|row| list.serialize_element(&row)).map_err(S::Error::custom)??;
        list.end()
    }
}
