//! Says in words what bounds a dispatch, and how much there is to gain.

use shaderprof_analysis::{Bound, Demand, Roof, Roofline};

use super::Totals;
use crate::format::{about, time, with_prefix};

/// A smaller speedup than this is within the noise of the peaks.
const LEAST_SPEEDUP: f64 = 1.1;
/// A GPU that is bound by a peak has at least this part of it, even if the launch takes half its time.
const FAR_FROM_PEAK: f64 = 0.2;
/// Bytes that are asked for this many times are worth keeping nearer.
const MUCH_REUSE: f64 = 8.0;

pub(super) fn in_words(
    Roofline { bound, roof, reached, most_speedup }: Roofline,
    demand: Demand,
    totals: &Totals,
) -> String {
    // Only a software driver is taken to be bound by a peak that is so far away.
    let as_far_as = if reached < FAR_FROM_PEAK { ", as far as a software driver can show" } else { "" };
    let reached = match reached * 100.0 {
        ..1.0 => "under 1% of".into(),
        percent @ ..100.0 => format!("{percent:.0}% of"),
        _ => "all of".into(),
    };
    let nearest = match roof {
        Roof::Floats => format!("its floating-point operations reach {reached} the peak"),
        Roof::Integers => format!("its integer operations reach {reached} the peak"),
        Roof::Requests => format!("its requests reach {reached} the fastest cache's rate"),
        Roof::Footprint => {
            let size = with_prefix(demand.footprint_bytes as f64, "B");
            format!("it moves its {size} of data at {reached} the best rate for that size")
        }
    };
    let mut sentences = vec![match bound {
        Bound::Memory => format!("It is bound by memory{as_far_as}: {nearest}."),
        Bound::Compute => format!("It is bound by compute{as_far_as}: {nearest}."),
        Bound::Latency => format!("It is bound by latency, and near no peak: at best, {nearest}."),
        Bound::Launch => format!(
            "It is bound by its launch: it takes {}, and an empty shader {}. Give each dispatch and each invocation \
             more work.",
            time(demand.gpu_ns),
            time(demand.launch_ns)
        ),
    }];
    // A GPU's matrix units are far faster than the peak that was measured.
    sentences.push(match most_speedup {
        _ if 2 * totals.matrix_operations > totals.flops + totals.integer_operations && bound != Bound::Launch => {
            "Most of its operations are on cooperative matrices, whose own peak was not measured, so the gain is not \
             known."
                .into()
        }
        ..LEAST_SPEEDUP => "The same work can hardly be faster.".into(),
        _ => format!("The same work could be at most {} times as fast.", about(most_speedup)),
    });
    let reuse = totals.asked_bytes() as f64 / demand.footprint_bytes.max(1) as f64;
    if roof == Roof::Requests
        && reuse >= MUCH_REUSE
        && totals.asked_bytes() > totals.shared_bytes()
        && bound != Bound::Launch
    {
        sentences.push(format!(
            "It asks for each byte {} times, which registers or shared memory could save.",
            about(reuse)
        ));
    }
    sentences.join(" ")
}
