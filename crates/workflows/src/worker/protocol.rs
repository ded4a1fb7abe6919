//! What a supervisor and its worker say to each other.
//!
//! Both pipes carry CBOR, because JSON has no infinity and rounds numbers as it is read.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shaderprof_replay::activity::Activity;

use crate::progress::{Bar, Level, Progress};

/// A worker's first argument. The job's name and the descriptors of the two pipes follow it.
pub const FLAG: &str = "--internal-worker";

/// A request that a worker can serve. A new job must also be listed in [`crate::serve_if_worker`].
pub trait Job: Serialize + DeserializeOwned {
    /// Tells the jobs apart, also in a list of processes.
    const NAME: &str;
    type Output: Serialize + DeserializeOwned + Send + 'static;

    /// Runs in the worker. Notes and bars reach the supervisor's progress. Steps and partial results do not, so a
    /// job gives all that it finds in its output.
    fn run(self, progress: &dyn Progress) -> Result<Self::Output>;
}

/// What a worker tells its supervisor. `T` is the job's output.
#[derive(Serialize, Deserialize)]
pub enum Message<T> {
    Doing(Activity),
    /// How long the dispatch took in the user's program.
    TimeInProgram(Duration),
    Note(Level, String),
    Bar(Option<Bar>),
    /// The job's output, or its error's message.
    Ended(Result<T, String>),
}

/// Encodes the whole value first, so that it takes one write and an error leaves the pipe clean.
pub fn write_value(mut pipe: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(io::Error::other)?;
    pipe.write_all(&bytes)
}

/// Gives `None` at the end of the pipe, also if a crash has cut the last value short.
pub fn read_value<T: DeserializeOwned>(pipe: impl Read) -> Option<Result<T>> {
    // The other end is our own code, and a shader's regions can nest deeper than the default limit.
    match ciborium::de::from_reader_with_recursion_limit(pipe, usize::MAX) {
        Err(ciborium::de::Error::Io(_)) => None,
        result => Some(result.map_err(Into::into)),
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use shaderprof_analysis::Statistic;
    use shaderprof_report::ReplayReport;

    use super::super::any_path;
    use super::*;

    fn encoded(value: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_value(&mut bytes, value).unwrap();
        bytes
    }

    #[test]
    fn numbers_that_json_would_change_arrive_unchanged() {
        let values = [f64::INFINITY, 0.1 + 0.2, f64::MIN_POSITIVE];
        let statistics = values.map(|value| Statistic { name: "Occupancy".into(), value }).into();
        let bytes = encoded(&ReplayReport { statistics, ..ReplayReport::default() });
        let report: ReplayReport = read_value(&bytes[..]).unwrap().unwrap();
        assert_eq!(Vec::from_iter(report.statistics.iter().map(|statistic| statistic.value)), values);
    }

    #[test]
    fn a_path_that_is_not_utf8_arrives_unchanged() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Request(#[serde(with = "any_path")] Vec<PathBuf>);
        let request = Request(vec![shaderprof_os::text::from_bytes(b"caf\xe9.spcap").into()]);
        assert_eq!(read_value::<Request>(&encoded(&request)[..]).unwrap().unwrap(), request);
    }

    #[test]
    fn a_message_that_a_crash_cut_short_is_the_end_of_the_pipe() {
        let bytes = encoded(&Message::<()>::Note(Level::Warning, "a note".into()));
        assert!(matches!(read_value(&bytes[..]), Some(Ok(Message::<()>::Note(Level::Warning, _)))));
        assert!((0..bytes.len()).all(|length| read_value::<Message<()>>(&bytes[..length]).is_none()));
    }
}
