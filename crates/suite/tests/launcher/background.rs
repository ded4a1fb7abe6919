//! Programs that their launcher leaves in the background.

use std::fs;

use crate::support::{ROUND, assert_says, dispatches, shell, with_program};

#[test]
fn a_program_that_starts_after_its_script_has_ended_is_the_whole_trace() {
    with_program(|program| {
        let script = r#"
            shaderprof record -o t -- sh -c './app; ./app'
            late='(while kill -0 $$ 2>/dev/null; do sleep 0.02; done; ./app) &'
            in_time shaderprof record -o t -- sh -c "$late"
            in_time shaderprof capture -d 1 -o c.spcap -- sh -c "$late""#;
        assert_says(&shell(program, script).succeeded(), "saved dispatch 1");
        assert_eq!(dispatches(program, "t"), ROUND);
    });
}

#[test]
fn a_descendant_that_has_loaded_the_layer_is_waited_for() {
    with_program(|program| {
        let script = "
            shaderprof record -o t -- bash -c 'HOLD=1 setsid ./app & wait_for holding' 2>log &
            until grep -q 'in the background; Ctrl-C' log; do sleep 0.02; done
            touch go; wait $!";
        shell(program, script).succeeded();
        assert_eq!(dispatches(program, "t"), 2 * ROUND);
    });
}

#[test]
fn a_latecomer_touches_neither_its_own_runs_outputs_nor_the_next_ones() {
    with_program(|program| {
        let script = "
            late='./app; (wait_for go; ./app && touch $0.done) &'
            shaderprof record -o t -- bash -c \"$late\" trace
            shaderprof capture -d 0 -o c.spcap -- bash -c \"$late\" capture
            rm c.spcap
            shaderprof record -o t -- bash -c 'touch go; wait_for trace.done; wait_for capture.done; ./app; ./app'
            test ! -e c.spcap";
        let outcome = shell(program, script).succeeded();
        assert_says(&outcome, "after the shaderprof command that started it ended");
        assert!(!outcome.stderr.contains("waiting up to"), "{outcome}");
        assert_eq!(dispatches(program, "t"), 2 * ROUND);
    });
}

#[test]
fn a_descendant_that_never_uses_vulkan_is_given_up_on() {
    with_program(|program| {
        let script = "fails shaderprof record -o t -- bash -c '(wait_for go; touch done) &'
            touch go; wait_for done; test ! -e t";
        let outcome = shell(program, script).succeeded();
        assert_says(&outcome, "waiting up to 5 s");
        assert_says(&outcome, "never loaded");
    });
}

#[test]
fn a_process_that_outlives_its_run_writes_no_more() {
    with_program(|program| {
        for signal in ["TERM", "KILL"] {
            let script = format!(
                "rm -f holding go done log t
                shaderprof record -o t -- bash -c '(HOLD=1 ./app && touch done) & wait_for holding' 2>log &
                until grep -q 'in the background; Ctrl-C' log && shaderprof report t | grep -q add; do sleep 0.02; done
                kill -{signal} $!; wait $! || test {signal} = KILL
                until grep -q 'recording stopped' log; do sleep 0.02; done
                cp t before; touch go; wait_for done"
            );
            shell(program, &script).succeeded();
            assert_eq!(fs::read(program.path("t")).unwrap(), fs::read(program.path("before")).unwrap());
            assert_eq!(dispatches(program, "t"), ROUND);
        }
    });
}
