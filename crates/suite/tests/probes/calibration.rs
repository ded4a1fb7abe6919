//! The shader clock is calibrated inside `vkCreateDevice`, which must return whatever the GPU is doing.

use shaderprof_suite::prelude::*;

use crate::support::checks::zones;
use crate::support::grid::{grids, one_grid};
use crate::support::{Probing, has_clock, plain_case};

#[test]
fn a_gpu_that_does_not_answer_leaves_the_clock_uncalibrated_and_the_program_running() {
    plain_case().quirk(Quirk::StalledQueue).must_run_on(LAVAPIPE).probe_with_real_clock(
        |gpu| {
            let event = gpu.own(validated!(gpu.create_event(&Default::default(), None)));
            validated!(gpu.set_event(event)).unwrap();
            one_grid(gpu);
        },
        |program| {
            let report = zones(program);
            grids(1).assert_zones(program, &report);
            let says_so = report.notes.iter().any(|note| note.contains("not calibrated"));
            assert_eq!(says_so, has_clock(program), "{:#?}", report.notes);
        },
    );
}
