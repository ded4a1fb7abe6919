//! The command line, as far as it needs no driver.

#![allow(clippy::unwrap_used, reason = "a failure in a test's helper is a failed test")]

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use shaderprof_base::write_atomically;
use shaderprof_capture::{Contents, Side, spcap};
use tempfile::TempDir;

/// One file of each format version that has been released. They must open for ever.
const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats");

/// A folder with a trace and a capture, in which no Vulkan driver is found.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::Builder::new().prefix("dossier é ").tempdir().unwrap());
        for name in ["v1.pftrace", "v1.spcap"] {
            fs::copy(Path::new(FORMATS).join(name), folder.0.path().join(name)).unwrap();
        }
        folder
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn run(&self, line: &str) -> Output {
        let binary = env!("CARGO_BIN_EXE_shaderprof");
        let mut command = Command::new(binary);
        command.args(line.split(' ').map(|word| word.replace("SELF", binary))).current_dir(&self.0);
        let none = self.0.path().join("no-driver.json");
        command
            .env("VK_DRIVER_FILES", &none)
            .env("VK_ICD_FILENAMES", &none)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.output().unwrap()
    }

    fn succeeds(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn fails(&self, line: &str, status: i32, reason: &str) {
        let output = self.run(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(reason), "{line}: {message}");
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
    }
}

#[test]
fn a_version_1_trace_whose_draws_cannot_explain_their_passes_gives_estimates() {
    let folder = Folder::new();
    folder.write("draws.pftrace", &fs::read(Path::new(FORMATS).join("v1-deferred-draws.pftrace")).unwrap());
    let report: Value = serde_json::from_str(&folder.succeeds("report draws.pftrace --json --html page.html")).unwrap();
    let shader = &report["shaders"][0];
    assert!(shader["name"] == "raymarch.frag" && shader["estimated"] == true, "{shader}");
    assert_eq!(shader["gpu_ns"], report["passes"][0]["gpu_ns"]);
    assert!(String::from_utf8(folder.read("page.html")).unwrap().contains(r#""estimated":true"#));
}

#[test]
fn a_version_1_trace_opens_whole() {
    let folder = Folder::new();
    insta::assert_snapshot!(folder.succeeds("report v1.pftrace") + &folder.succeeds("report v1.pftrace --dispatches"));
    let report: Value = serde_json::from_str(&folder.succeeds("report v1.pftrace --json")).unwrap();
    assert_eq!((&report["schema"], &report["complete"], &report["dispatches"]), (&1.into(), &true.into(), &12.into()));

    folder.succeeds("extract v1.pftrace -d 2 -o extracted.spcap");
    let (extracted, _) = spcap::open(&folder.0.path().join("extracted.spcap")).unwrap();
    let (mut captured, _) = spcap::open(&folder.0.path().join("v1.spcap")).unwrap();
    captured.origin.gpu_ns = extracted.origin.gpu_ns;
    assert_eq!(extracted, captured);
}

#[test]
fn a_version_1_trace_with_probes_opens_whole() {
    let folder = Folder::new();
    folder.write("probes.pftrace", include_bytes!("formats/v1-probes.pftrace"));
    insta::assert_snapshot!(folder.succeeds("report probes.pftrace --heatmap map.png"));
    assert_eq!(folder.read("map.npy").len(), 128 + 64 * 64 * 4);
    folder.fails("report v1.pftrace --heatmap map.png", 1, "v1.pftrace: there is no heatmap");
    folder.fails("report probes.pftrace --heatmap probes.pftrace", 1, "would replace the trace");
}

#[test]
fn a_version_1_trace_whose_blocks_go_on_after_a_discard_keeps_its_lines_and_warns_of_them() {
    let folder = Folder::new();
    folder.write("unsplit.pftrace", include_bytes!("formats/v1-unsplit-blocks.pftrace"));
    let report = folder.succeeds("report unsplit.pftrace");
    assert!(report.contains("256    6.4      5      atomicAdd(seen, 1u);"), "{report}");
    assert!(report.contains("record again for its true count"), "{report}");
}

#[test]
fn a_system_trace_that_a_perfetto_service_wrote_opens_whole() {
    let folder = Folder::new();
    let bytes = include_bytes!("formats/v1-system.pftrace");
    folder.write("system.pftrace", bytes);
    let report: Value = serde_json::from_str(&folder.succeeds("report system.pftrace --json --html p.html")).unwrap();
    // These are the figures of the trace that `record` itself wrote in that run.
    assert!(report["complete"] == true && report["dispatches"] == 12 && report["gpu_ns"] == 128_906_176, "{report}");
    folder.succeeds("extract system.pftrace -d 2 -o extracted.spcap");
    let (extracted, _) = spcap::open(&folder.0.path().join("extracted.spcap")).unwrap();
    assert_eq!((extracted.shader.name.as_str(), extracted.bindings.len()), ("shade.comp", 2));

    folder.write("cut.pftrace", &bytes[..bytes.len() - 1]);
    folder.fails("report cut.pftrace", 1, "cut.pftrace: it is cut short");
    // Its first packet is the service's own.
    folder.write("other.pftrace", &bytes[..2 + usize::from(bytes[1])]);
    folder.fails("report other.pftrace", 1, "other.pftrace: it is a Perfetto trace without shaderprof's records");
    folder.fails("replay system.pftrace", 1, "system.pftrace: it is a trace");
}

#[test]
#[cfg(not(feature = "traced"))]
fn a_plain_build_refuses_traced_before_the_program_starts() {
    let folder = Folder::new();
    for flags in ["--traced", "--traced --exit-after"] {
        folder.fails(&format!("record {flags} -- touch started"), 1, "build with `--features traced`");
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
}

#[test]
fn a_version_1_capture_opens_whole() {
    let (dispatch, archive) = spcap::open(&Path::new(FORMATS).join("v1.spcap")).unwrap();
    assert_eq!((dispatch.shader.name.as_str(), dispatch.grid.groups), ("shade.comp", [16, 16, 1]));
    let sides =
        dispatch.parts().flat_map(|part| [Side::Input, Side::Output].map(|side| archive.open(part, side).unwrap()));
    let sizes: Vec<_> = sides.map(|stream| Some(std::io::copy(&mut stream?, &mut std::io::sink()).unwrap())).collect();
    assert_eq!(sizes, [Some(1 << 20), None, Some(1 << 20), Some(1 << 20)]);
}

#[test]
fn a_version_2_capture_opens_whole() {
    let (dispatch, archive) = spcap::open(&Path::new(FORMATS).join("v2.spcap")).unwrap();
    assert_eq!((dispatch.buffers.len(), dispatch.images.len()), (1, 300));
    for side in [Side::Input, Side::Output] {
        let size = |part| std::io::copy(&mut archive.open(part, side).unwrap().unwrap(), &mut std::io::sink()).unwrap();
        assert_eq!(dispatch.parts().map(size).sum::<u64>(), 4096 + 300 * 60);
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let folder = Folder::new();
    folder.succeeds("extract v1.pftrace -d 0 -o whole.spv");
    for (cut, whole) in [("cut.pftrace", "v1.pftrace"), ("cut.spcap", "v1.spcap"), ("cut.spv", "whole.spv")] {
        let bytes = folder.read(whole);
        folder.write(cut, &bytes[..bytes.len() * 2 / 3]);
    }
    folder.write("empty", b"");
    folder.write("picture", b"\x89PNG\r\n\x1a\n\0\0");
    folder.write("plain.spv", include_bytes!("../../demo/src/blur.comp.spv"));
    for (line, reason) in [
        ("report absent", "absent: No such file"),
        ("replay absent", "absent: No such file"),
        ("report empty", "empty: it is empty"),
        ("replay empty", "empty: it is empty"),
        ("report .", "Is a directory"),
        ("report cut.pftrace", "cut.pftrace: it is cut short"),
        ("extract cut.pftrace -d 0 -o out.spv", "cut.pftrace: it is cut short"),
        ("replay cut.spcap", "cut.spcap: it is cut short"),
        ("replay cut.spv", "cut.spv: its shader cannot be used: it is cut short"),
        ("report v1.spcap", "v1.spcap: it is a capture"),
        ("replay v1.pftrace", "v1.pftrace: it is a trace"),
        ("replay picture", "picture: it is of no kind"),
        ("replay plain.spv", "plain.spv: it is a plain module"),
        ("replay v1.spcap -o 3.3", "give -o one of [0.1, 0.2]"),
        ("extract v1.pftrace -d 12 -o out.spv", "no dispatch 12 (the highest id is 11)"),
        ("extract v1.pftrace -d 0 -o absent/out.spv", "absent/out.spv: it cannot be written"),
    ] {
        folder.fails(line, 1, reason);
    }
    assert!(!folder.0.path().join("out.spv").exists());
}

#[test]
fn a_failed_run_says_why_and_keeps_the_earlier_file() {
    let folder = Folder::new();
    let before = [folder.read("v1.pftrace"), folder.read("v1.spcap")];
    for command in ["record -o v1.pftrace", "capture -d 0 -o v1.spcap"] {
        folder.fails(&format!("{command} -- no-such-program"), 1, "no-such-program: the program was not found");
        folder.fails(&format!("{command} -- true"), 1, "the layer never loaded");
        folder.fails(&format!("{command} -- SELF unknown"), 2, "the layer never loaded");
    }
    assert_eq!([folder.read("v1.pftrace"), folder.read("v1.spcap")], before);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
}

#[test]
fn no_command_replaces_its_input_under_any_name() {
    let folder = Folder::new();
    let path = |name: &str| folder.0.path().join(name);
    folder.succeeds("extract v1.pftrace -d 0 -o m.spv");
    folder.write("weights.bin", b"\0\0");
    folder.write("app", b"#!/bin/sh\n");
    fs::set_permissions(path("app"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(".", path("here")).unwrap();
    for (input, line) in [
        ("v1.pftrace", "extract v1.pftrace -d 0 -o OUT"),
        ("m.spv", "extract v1.pftrace -d 0 -s m.spv -o OUT"),
        ("v1.pftrace", "report v1.pftrace --html OUT"),
        ("v1.pftrace", "report v1.pftrace --heatmap OUT"),
        ("v1.spcap", "replay v1.spcap --heatmap OUT"),
        ("weights.bin", "replay m.spv -b weights.bin --heatmap OUT"),
        ("app", "record -o OUT -- ./app"),
        ("weights.bin", "record --heatmap OUT -- ./app --model=weights.bin"),
        ("v1.spcap", "capture -d 0 -o OUT -- SELF replay v1.spcap"),
    ] {
        let before = folder.read(input);
        symlink(input, path("soft")).unwrap();
        fs::hard_link(path(input), path("hard")).unwrap();
        for output in [input, &format!("here/./{input}"), "soft", "hard"] {
            folder.fails(&line.replace("OUT", output), 1, &format!("{output}: it would replace"));
        }
        assert_eq!(folder.read(input), before);
        for link in ["soft", "hard"] {
            fs::remove_file(path(link)).unwrap();
        }
    }
    // These outputs get their names from another.
    for (input, output, line) in [
        ("v1.spcap", "map.npy", "replay v1.spcap --heatmap map.png"),
        ("v1.pftrace", "values.npy", "report v1.pftrace --heatmap values.png"),
        ("v1.spcap", "v1.spcap.0.1.buffer", "replay v1.spcap -o 0.1"),
        ("m.spv", "m.spv.buffers", "merge-buffers m.spv"),
    ] {
        symlink(input, path(output)).unwrap();
        folder.fails(line, 1, &format!("{output}: it would replace"));
    }
    symlink("new.pftrace", path("dangling.png")).unwrap();
    folder.fails("record -o new.pftrace --heatmap dangling.png -- true", 1, "two outputs would go to this file");
}

/// Whatever ends the process during the write, the folder is left as it is then.
#[test]
fn a_file_has_no_name_until_it_is_whole() {
    let folder = Folder::new();
    let count = || fs::read_dir(&folder.0).unwrap().count();
    for name in ["v1.spcap", "new.spcap"] {
        let written = write_atomically(&folder.0.path().join(name), |file| {
            file.write_all(b"whole")?;
            file.flush()?;
            assert_eq!(count(), 2);
            Ok::<_, std::io::Error>(())
        });
        written.unwrap();
        assert_eq!(folder.read(name), b"whole");
    }
    assert_eq!(count(), 3);
}

#[test]
fn a_profile_folder_of_version_0_1_counts_as_ours() {
    let folder = Folder::new();
    folder.write("trace.pftrace", &folder.read("v1.pftrace"));
    folder.write("index.html", include_bytes!("formats/v1-page-start.html"));
    folder.write("profile.json", include_bytes!("formats/v1-profile.json"));
    folder.write("second-run.log", b"the program's messages");
    folder.fails("profile -o . -- true", 1, "the layer never loaded");
    folder.write("profile.json", br#"{"schema": 1, "name": "a user's profile"}"#);
    folder.fails("profile -o . -- true", 1, "profile.json: shaderprof did not write it");
}

#[test]
fn a_machine_without_a_driver_is_told_what_to_install() {
    let folder = Folder::new();
    for line in ["doctor", "demo", "replay v1.spcap", "record -- SELF demo"] {
        folder.fails(line, 1, "sudo apt-get install");
    }
}

#[test]
fn a_signal_that_nohup_ignores_stays_ignored_in_the_program() {
    let folder = Folder::new();
    let line = [env!("CARGO_BIN_EXE_shaderprof"), "record", "--", "sh", "-c", "kill -HUP $$; echo survived"];
    let mut command = Command::new("nohup");
    command.args(line).current_dir(&folder.0).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    assert_eq!(command.output().unwrap().stdout, b"survived\n");
}

#[test]
fn a_usage_error_exits_with_2() {
    let folder = Folder::new();
    for line in [
        "record",
        "capture -o x -- true",
        "capture -d 1 --nth 2 -o x -- true",
        "replay v1.spcap -o 1",
        "record --shader blur -- true",
        "extract v1.pftrace",
    ] {
        folder.fails(line, 2, "error:");
    }
}
