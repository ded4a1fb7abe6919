//! The findings on the shape of the grid: a GPU that is left empty, and subgroups that are only partly filled.

use shaderprof_base::volume;
use shaderprof_capture::Dispatch;

use super::{Finding, FindingKind};
use crate::format::{counted, with_commas};
use crate::why::Observed;
use crate::why::model::Model;

/// A grid can be widened only if its invocations have this many operations each to share out.
const LEAST_OPERATIONS_TO_SHARE: f64 = 256.0;
/// One multiprocessor has about 128 lanes, each of which does a multiply-add at 1.5 GHz.
const FLOPS_OF_MULTIPROCESSOR: f64 = 4e11;
/// A software driver stands for a small GPU, with this many.
const ASSUMED_MULTIPROCESSORS: u64 = 16;

pub(super) fn small_grid(observed: &Observed, model: &Model) -> Option<Finding> {
    let workgroups = volume(observed.dispatch.grid.groups);
    let measured = observed.peak.as_ref().filter(|_| !observed.driver.is_software);
    let measured = measured.map(|peak| (peak.flops_per_s / FLOPS_OF_MULTIPROCESSOR).ceil() as u64);
    let units = measured.unwrap_or(ASSUMED_MULTIPROCESSORS);
    let each = model.nodes[0].operations / observed.counted.entries.lanes.max(1) as f64;
    (workgroups < units && each >= LEAST_OPERATIONS_TO_SHARE).then(|| {
        let device = if measured.is_some() { "by its peak this GPU has about" } else { "even a small GPU has" };
        let text = format!(
            "The grid has {}, and {device} {units} multiprocessors, each of which needs one or more. An invocation \
             does {} operations: share them among more workgroups, or join several dispatches.",
            counted(workgroups, "workgroup", "workgroups"),
            with_commas(each as u64)
        );
        Finding::of_whole(FindingKind::SmallGrid, Some(1.0 - workgroups as f64 / units as f64), text)
    })
}

pub(super) fn partial_subgroup(observed: &Observed) -> Option<Finding> {
    let (size, lanes) = (observed.workgroup_size()?, u64::from(observed.traffic.lanes));
    let filled = size.checked_next_multiple_of(lanes).filter(|&filled| filled > size)?;
    let text = format!(
        "A workgroup has {}, which is no multiple of a subgroup's {lanes} lanes, so {} of its {filled} lanes never \
         work. Make its size a multiple of {lanes}.",
        counted(size, "invocation", "invocations"),
        filled - size
    );
    let Dispatch { shader, origin, .. } = observed.dispatch;
    let is_specialized_for = |&own: &u32| !shader.specialization.is_empty() && size.is_multiple_of(own.into());
    let caveat = origin.subgroup_size.filter(is_specialized_for).map(|own| {
        format!(
            " The program may do that already: it ran on subgroups of {own}, and may choose its size by the device."
        )
    });
    let text = text + &caveat.unwrap_or_default();
    Some(Finding::of_whole(FindingKind::PartialSubgroup, Some(1.0 - size as f64 / filled as f64), text))
}
