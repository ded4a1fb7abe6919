//! The workflows that need no driver, called as a library.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use shaderprof_base::DispatchId;
use shaderprof_capture::spcap;
use shaderprof_report::diff::Gate;
use shaderprof_workflows::extract::Format;
use shaderprof_workflows::progress::{Level, Partial, Silent};
use shaderprof_workflows::{Progress, diff, extract, report};
use tempfile::TempDir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/formats").join(name)
}

/// Keeps what a workflow says while it runs.
#[derive(Default)]
struct Log {
    notes: Mutex<Vec<(Level, String)>>,
    files: Mutex<Vec<PathBuf>>,
}

impl Progress for Log {
    fn note(&self, level: Level, text: &str) {
        self.notes.lock().unwrap().push((level, text.into()));
    }

    fn partial(&self, result: Partial) {
        if let Partial::Files(files) = result {
            self.files.lock().unwrap().extend(files.iter().map(PathBuf::from));
        }
    }
}

#[test]
fn report_gives_a_summary_and_announces_each_file_that_it_writes() {
    let (folder, log) = (TempDir::new().unwrap(), Log::default());
    let [picture, values, page] = ["map.png", "map.npy", "page.html"].map(|name| folder.path().join(name));
    let options = report::Options {
        trace: fixture("v1-probes.pftrace"),
        heatmap: Some(picture.clone()),
        html: Some(page.clone()),
        ..Default::default()
    };
    let report = report::run(&options, &log).unwrap();
    assert!(report.summary.probed().iter().any(|shader| shader.heatmap.is_some()));
    let announced = log.files.into_inner().unwrap();
    assert_eq!(announced, [picture, values, page]);
    assert!(announced.iter().all(|file| file.is_file()));
}

#[test]
fn an_output_that_would_replace_the_input_is_refused_before_anything_is_written() {
    let folder = TempDir::new().unwrap();
    let [trace, picture] = ["trace.pftrace", "map.png"].map(|name| folder.path().join(name));
    fs::copy(fixture("v1-probes.pftrace"), &trace).unwrap();
    let options =
        report::Options { heatmap: Some(picture.clone()), html: Some(trace.clone()), trace, ..Default::default() };
    let error = report::run(&options, &Silent).err().unwrap().to_string();
    assert!(error.contains("would replace the trace"), "{error}");
    assert!(!picture.exists());
}

#[test]
fn extract_gives_the_dispatch_that_it_wrote_and_warns_through_the_progress() {
    let (folder, log) = (TempDir::new().unwrap(), Log::default());
    let options = extract::Options {
        trace: fixture("v1.pftrace"),
        dispatch_id: DispatchId(2),
        output: folder.path().join("any name"),
        format: Format::Capture,
        shader: Some(folder.path().join("absent.spv")),
        ..Default::default()
    };
    let dispatch = extract::run(&options, &log).unwrap();
    assert_eq!(dispatch.shader.name, "shade.comp");
    assert_eq!(spcap::open(&options.output).unwrap().0, dispatch);
    let notes = log.notes.into_inner().unwrap();
    assert!(matches!(&notes[..], [(Level::Warning, text)] if text.contains("absent.spv is missing")), "{notes:?}");
}

#[test]
fn diff_finds_no_regression_from_a_trace_to_itself_and_refuses_a_capture() {
    let trace = fixture("v1.pftrace");
    let gate = Gate { fail_above: Some(0.0), gates_totals: true };
    let options = diff::Options { old_trace: trace.clone(), new_trace: trace, gate };
    let same = diff::run(&options).unwrap();
    assert!(same.can_gate() && !same.regression);
    let error = diff::run(&diff::Options { new_trace: fixture("v1.spcap"), ..options }).err().unwrap().to_string();
    assert!(error.contains("v1.spcap: it is a capture"), "{error}");
}
