//! Places one queue's timestamps on the CPU's timeline.

use std::time::{Duration, Instant};

use shaderprof_base::now_ns;
use shaderprof_gpu::{Calibration, GpuClock};
use shaderprof_trace::Writer;

use crate::device::Queue;
use crate::recording::Finished;

const CALIBRATION_INTERVAL: Duration = Duration::from_millis(500);
const NO_CALIBRATION: &str = "The driver offers no clock calibration, so the places of GPU slices on the timeline are \
                              estimated from submit times. Their durations are measured.";
const BAD_CALIBRATION: &str = "The driver offers clock calibration, but some of its readings were imprecise or did not \
                               fit the submit times. The places of those GPU slices on the timeline are estimated. \
                               Their durations are measured.";

pub struct QueueClock {
    clock: GpuClock,
    calibration: Option<Calibration>,
    calibrated_at: Instant,
}

impl QueueClock {
    /// It calibrates at once, because the program may exit before there is another chance.
    pub fn new(queue: &Queue) -> Self {
        let (clock, calibration) = (GpuClock::new(queue.timestamp_format()), queue.device.calibration());
        Self { clock, calibration, calibrated_at: Instant::now() }
    }

    /// Tells the trace where a submission lies on the CPU's clock. Returns the clock that converts its timestamps.
    pub fn align(&mut self, finished: &Finished, writer: &mut Writer) -> &GpuClock {
        let Finished { queue, executions, results, submitted_at, may_call_vulkan, .. } = *finished;
        let is_usable = executions.iter().any(|execution| execution.results(results).is_ok());
        let (Some(&first), Some(&last), true) = (results.timestamps.first(), results.timestamps.last(), is_usable)
        else {
            return &self.clock;
        };
        if may_call_vulkan && (self.calibration.is_none() || self.calibrated_at.elapsed() > CALIBRATION_INTERVAL) {
            // A reading is imprecise whenever this thread is interrupted. The last good one serves until the next.
            self.calibration = queue.device.calibration().or(self.calibration);
            self.calibrated_at = Instant::now();
        }
        if !self.clock.align([first, last], [submitted_at, now_ns()], self.calibration) {
            writer.note(if queue.device.calibrate.is_some() { BAD_CALIBRATION } else { NO_CALIBRATION });
        }
        writer.set_clock_offset(queue.id, self.clock.offset());
        &self.clock
    }
}
