//! The device's clock: its period, its width and its calibration.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use vulkanalia::vk;

use crate::loader::{device_of, hooks, instance_of};
use crate::{Quirk, array, counting_clock};

const SECOND: i64 = 1_000_000_000;
const MILLISECOND: i64 = 1_000_000;

/// The errors of successive imprecise calibrations, and the deviation that they admit to.
const CALIBRATION_ERRORS: [i64; 3] = [40 * MILLISECOND, -30 * MILLISECOND, 15 * MILLISECOND];
const ADMITTED_DEVIATION: u64 = 50 * MILLISECOND as u64;

pub fn hook(name: &str) -> Option<*const ()> {
    hooks! { name;
        "GetPhysicalDeviceProperties" => properties,
        "GetPhysicalDeviceProperties2" => properties2,
        "GetCalibratedTimestamps" => calibrate,
    }
}

/// Whether the driver's timestamps must be converted on their way to the host.
pub fn is_altered() -> bool {
    !Quirk::CountingClock.is_on() && (Quirk::WrappingTimestamps.is_on() || Quirk::SlowTicks.is_on())
}

pub fn valid_bits() -> u32 {
    if Quirk::CountingClock.is_on() {
        counting_clock::BITS
    } else if Quirk::WrappingTimestamps.is_on() {
        36
    } else {
        64
    }
}

fn period() -> f32 {
    if Quirk::CountingClock.is_on() {
        counting_clock::NS_PER_TICK as f32
    } else if Quirk::SlowTicks.is_on() {
        52.083_332
    } else {
        1.0
    }
}

#[derive(Default)]
pub struct Clock {
    first_nanoseconds: OnceLock<u64>,
    calibrations: AtomicUsize,
}

impl Clock {
    /// The timestamp to report for one of the driver's.
    pub fn ticks(&self, nanoseconds: u64) -> u64 {
        if !is_altered() {
            return nanoseconds;
        }
        let first = *self.first_nanoseconds.get_or_init(|| nanoseconds);
        let after_wrap = nanoseconds.wrapping_sub(first) as i64 - SECOND;
        let ticks = (after_wrap as f64 / f64::from(period())).floor() as i64;
        (1_u64 << 36).wrapping_add_signed(ticks) & (u64::MAX >> (64 - valid_bits()))
    }

    fn calibration_error(&self) -> i64 {
        if Quirk::CalibrationAhead.is_on() {
            3 * SECOND
        } else if Quirk::CalibrationBehind.is_on() {
            -3 * SECOND
        } else if Quirk::ImpreciseCalibration.is_on() {
            let count = self.calibrations.fetch_add(1, Ordering::Relaxed);
            CALIBRATION_ERRORS[count % CALIBRATION_ERRORS.len()]
        } else {
            0
        }
    }
}

unsafe extern "system" fn properties(physical: vk::PhysicalDevice, properties: *mut vk::PhysicalDeviceProperties) {
    (instance_of(physical).next.get_physical_device_properties)(physical, properties);
    if Quirk::NamedTurnip.is_on() {
        (*properties).device_name = vk::StringArray::from_cstr(c"Turnip Adreno (TM) 740");
    }
    let limits = &mut (*properties).limits;
    limits.timestamp_period = period();
    if Quirk::SeveralQueues.is_on() {
        limits.timestamp_compute_and_graphics = vk::FALSE;
    }
}

unsafe extern "system" fn properties2(physical: vk::PhysicalDevice, chain: *mut vk::PhysicalDeviceProperties2) {
    (instance_of(physical).next.get_physical_device_properties2)(physical, chain);
    properties(physical, &raw mut (*chain).properties);
    crate::compiler::set_features((*chain).next, vk::TRUE);
}

unsafe extern "system" fn calibrate(
    handle: vk::Device,
    count: u32,
    infos: *const vk::CalibratedTimestampInfoKHR,
    values: *mut u64,
    deviation: *mut u64,
) -> vk::Result {
    let device = device_of(handle);
    let result = (device.next.get_calibrated_timestamps_khr)(handle, count, infos, values, deviation);
    for (index, info) in array(infos, count).iter().enumerate() {
        if info.time_domain == vk::TimeDomainKHR::DEVICE {
            let value = &mut *values.add(index);
            let error = device.clock.calibration_error();
            *value = device.clock.ticks(value.wrapping_add_signed(error));
        }
    }
    if Quirk::ImpreciseCalibration.is_on() {
        *deviation = ADMITTED_DEVIATION;
    }
    result
}
