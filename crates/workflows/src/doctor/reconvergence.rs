//! Checks that lanes meet again after they have diverged. Probes rely on that, and Vulkan does not promise it.

use anyhow::Result;
use shaderprof_capture::{NoContents, Part};
use shaderprof_replay::{Adapter, Options, Replayer};

use super::check::Check;
use super::planted::RECONVERGING;

const AFTER: [&str; 3] = ["a loop", "a branch", "a call"];

pub fn check(adapter: &Adapter) -> Result<Check> {
    let (dispatch, mut results) = (RECONVERGING.dispatch(), Vec::new());
    let mut replayer = Replayer::new(adapter, &dispatch, Options::default())?;
    replayer.fill(&NoContents, &|_| ())?;
    replayer.time(1)?;
    replayer.read_part(Part::Buffer(1), |buffer| buffer.read_to_end(&mut results))?;
    Ok(judge(results.as_chunks().0))
}

/// Each invocation says how many lanes were with it at the start, and then after each of [`AFTER`].
fn judge(invocations: &[[u8; 4]]) -> Check {
    let fewest = [0, 1, 2, 3].map(|place| invocations.iter().map(|lanes| lanes[place]).min().unwrap_or(0));
    let is_apart = |place: usize| fewest[0] == 0 || invocations.iter().any(|lanes| lanes[place] != lanes[0]);
    let apart: Vec<&str> = (1..).zip(AFTER).filter_map(|(place, after)| is_apart(place).then_some(after)).collect();
    let detail = if apart.is_empty() {
        format!("all {} lanes meet again after a loop, a branch and a call", fewest[0])
    } else {
        format!("lanes stay apart after {}, so divergent code seems slower than it is", apart.join(" and "))
    };
    let figures = serde_json::json!({ "lanes_at_start": fewest[0], "fewest_lanes": fewest[1..] });
    Check::judged(apart.is_empty(), detail, figures)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::check::CheckResult::Failed;

    #[test]
    fn lanes_that_stay_apart_or_never_ran_fail_the_check() {
        assert!(judge(&[[32; 4]; 2]).outcome != Failed && judge(&[[0; 4]; 2]).outcome == Failed);
        let apart = judge(&[[32; 4], [32, 32, 11, 32]]);
        assert!(apart.outcome == Failed && apart.detail.contains("after a branch, so"));
    }
}
