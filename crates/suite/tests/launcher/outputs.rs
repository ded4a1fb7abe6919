//! Who may write a path.

use std::fs;

use crate::support::{ROUND, assert_says, dispatches, names_in, shell, with_program};

#[test]
fn a_run_owns_its_output_under_every_spelling() {
    with_program(|program| {
        shell(program, "shaderprof record -o other -- ./app; mkdir out; ln -s out link").succeeded();
        for (first, file) in [
            ("record -o out/t", "t"),
            ("capture -d 4 -o out/c.spcap", "c.spcap"),
            ("profile --top 0 -o out", "profile.json"),
        ] {
            let script = format!(
                "rm -f holding go
                HOLD=1 shaderprof {first} -- ./app &
                wait_for holding
                fails shaderprof record -o link/{file} -- touch ran
                fails shaderprof capture -d 0 -o out/../out/{file} -- touch ran
                fails shaderprof report other --html out/{file}
                shaderprof record -o out/neighbour -- ./app
                touch go; wait $!; test ! -e ran"
            );
            let outcome = shell(program, &script).succeeded();
            assert_eq!(outcome.stderr.matches("another shaderprof command is writing it").count(), 3, "{outcome}");
        }
        assert_eq!([dispatches(program, "out/t"), dispatches(program, "out/trace.pftrace")], [2 * ROUND; 2]);
    });
}

#[test]
fn env_appends_but_never_shares_a_trace_with_a_run() {
    with_program(|program| {
        let script = r#"
            enabled() ( eval "$(shaderprof env -o t)"; exec ./app )
            enabled
            HOLD=1 enabled &
            wait_for holding
            fails shaderprof record -o t -- ./app
            touch go; wait $!; cp t appended; rm holding go

            HOLD=1 shaderprof record -o t -- ./app &
            wait_for holding
            enabled
            touch go; wait $!"#;
        let outcome = shell(program, script).succeeded();
        assert_says(&outcome, "is still recording into it");
        assert_says(&outcome, "belongs to a shaderprof command that is still running");
        assert_eq!([dispatches(program, "appended"), dispatches(program, "t")], [3 * ROUND, 2 * ROUND]);
    });
}

#[test]
fn an_output_may_be_named_like_an_argument_unless_that_is_a_file_of_the_users() {
    with_program(|program| {
        let script = "
            touch scene; echo mine >settings
            for _ in 1 2; do shaderprof record -o scene -- sh -c ./app scene; done
            fails shaderprof record -o settings -- sh -c ./app app --config=settings";
        assert_says(&shell(program, script).succeeded(), "settings: it would replace a file that the program is given");
        assert_eq!(dispatches(program, "scene"), ROUND);
        assert_eq!(fs::read_to_string(program.path("settings")).unwrap(), "mine\n");
    });
}

#[test]
fn a_killed_capture_leaves_no_file_and_no_lock() {
    with_program(|program| {
        let script = "
            mkdir out; set -m
            HOLD=1 shaderprof capture -d 4 -o out/c.spcap -- ./app &
            wait_for holding; kill -KILL -- -$!; fails wait $!";
        shell(program, script).succeeded();
        assert_eq!(names_in(program, "out"), [""; 0]);
        shell(program, "shaderprof capture -d 0 -o out/c.spcap -- ./app").succeeded();
        assert_eq!(names_in(program, "out"), ["c.spcap"]);
    });
}

#[test]
fn profile_replaces_its_own_files_and_no_others() {
    with_program(|program| {
        let again = "
            mkdir out; echo mine >out/notes; shaderprof profile -o out -- ./app
            rm out/trace.pftrace; shaderprof profile -o out -- ./app
            rm out/second-run.log; shaderprof profile -o out -- ./app";
        shell(program, again).succeeded();
        let ours = names_in(program, "out");
        assert!(ours.iter().any(|name| name.ends_with(".spcap")), "{ours:?}");
        let is_replaced = |name: &&String| *name != "notes" && !name.ends_with(".comp");
        for name in ours.iter().filter(is_replaced).map(String::as_str).chain(["probed.pftrace"]) {
            let script =
                format!("rm -rf site; mkdir site; echo mine >site/{name}; shaderprof profile -o site -- ./app");
            assert_says(&shell(program, &script).exited_with(1), &format!("site/{name}: shaderprof did not write it"));
            assert_eq!(fs::read_to_string(program.path("site").join(name)).unwrap(), "mine\n");
        }
        let edited = shell(program, "echo mine >out/index.html; shaderprof profile -o out -- ./app").exited_with(1);
        assert_says(&edited, "index.html: shaderprof did not write it");
    });
}
