//! `compare --watch` in a running program.

use serde_json::{Value, json};

use crate::support::*;

const WATCHING: &str = "Ctrl-C ends";
/// The game writes its latest picture to this file.
const SHOWN: &str = "shown";

#[test]
fn a_first_version_that_does_not_compile_does_not_end_the_watch_of_a_short_program() {
    plain().with_counting_clock().on_one_driver().run(game, |program| {
        program.save("new.frag", "no such shader");
        let short = program.with_variable(Game::FRAMES_VARIABLE, "40");
        let mut running =
            Running::start(short.command_under(&["compare", "--shader=paint", "--with=new.frag", "--watch"]));
        running.wait_for_text(WATCHING, 1);
        program.save("new.frag", &posed_fragment(STEPS, 1));
        running.wait_for_text("verdict  faster", 1);
        running.signal_job(libc::SIGINT);
        running.finish().exited_with(130);
    });
}

#[test]
fn each_save_is_shown_and_judged_and_an_error_leaves_the_last_good_one() {
    plain().with_counting_clock().run(
        |gpu| {
            let canvas = canvas(gpu);
            let (pipeline, texels) = (pipeline_of(&canvas, &shaders()), canvas.texel_buffer());
            let greens = std::cell::RefCell::new(std::fs::File::create(SHOWN).unwrap());
            Game::from_variables().play(gpu, &texels, output, |cmd, pose| {
                std::io::Write::write_all(&mut *greens.borrow_mut(), &texels.bytes()[1..2]).unwrap();
                canvas.clear(cmd);
                canvas.in_own_pass(cmd, || {
                    canvas.bind(cmd, pipeline);
                    draw_pose(gpu, cmd, pose);
                });
                canvas.copy_to(cmd, &texels);
            });
        },
        |program| {
            let expect_green = |green: u8| {
                let shown = || std::fs::read(program.path(SHOWN)).unwrap();
                // In turns, neither shader runs for more than four frames in a row.
                let least = shown().len() + 20;
                shaderprof_suite::wait_until("the edit is shown", || {
                    shown().len() >= least && shown().ends_with(&[green; 20])
                });
            };
            program.save("new.frag", &posed_fragment(STEPS, 1));
            let arguments = ["compare", "--shader", "paint", "--with", "new.frag", "--watch", "--json"];
            let mut running = Running::start(program.endless().command_under(&arguments));
            running.wait_for_text(WATCHING, 1);
            let saves = [
                (paint_with("colour.g = 200 / 255.0;"), 200),
                (paint_with("no such statement"), 200),
                (paint_with("colour.g = 250 / 255.0;"), 250),
            ];
            for (done, (source, green)) in (2..).zip(saves) {
                program.save("new.frag", &source);
                running.wait_for_text(WATCHING, done);
                expect_green(green);
            }
            program.quit();

            let outcome = running.finish().succeeded();
            let line = |line| {
                let result: Value = serde_json::from_str(line).unwrap();
                json!([result["verdict"], result["outputs_match"], result["error"].is_string()])
            };
            let expected =
                json!([["faster", true, false], ["same", false, false], [null, null, true], ["same", false, false]]);
            assert_eq!(Value::from_iter(outcome.stdout.lines().map(line)), expected, "{outcome}");
        },
    );
}
