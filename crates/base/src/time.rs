//! The two units of time, which only a [`TickPeriod`] converts between.
//!
//! Both hold a `u64` unless they say otherwise. An `f64` is for means and estimates, and an `i64` for the offset
//! between two clocks. Whole numbers saturate, so that no figure in a damaged file can cause a panic.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shaderprof_os::clocks;

/// A duration, or a moment on some clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Nanoseconds<T = u64>(pub T);

/// A reading of a GPU's timestamp counter or shader clock, or the distance between readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ticks<T = u64>(pub T);

/// The nanoseconds that one tick of a clock lasts.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TickPeriod(pub f64);

/// Implements addition and subtraction for a unit, and multiplication and division by a plain number.
macro_rules! arithmetic {
    ($unit:ident, $number:ty, $add:path, $subtract:path, $multiply:path) => {
        impl Add for $unit<$number> {
            type Output = Self;
            #[inline]
            fn add(self, other: Self) -> Self {
                Self($add(self.0, other.0))
            }
        }

        impl AddAssign for $unit<$number> {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sum for $unit<$number> {
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self::default(), Add::add)
            }
        }

        impl Sub for $unit<$number> {
            type Output = Self;
            #[inline]
            fn sub(self, other: Self) -> Self {
                Self($subtract(self.0, other.0))
            }
        }

        impl Mul<$number> for $unit<$number> {
            type Output = Self;
            #[inline]
            fn mul(self, factor: $number) -> Self {
                Self($multiply(self.0, factor))
            }
        }

        impl Div<$number> for $unit<$number> {
            type Output = Self;
            #[inline]
            fn div(self, divisor: $number) -> Self {
                Self(self.0 / divisor)
            }
        }

        impl $unit<$number> {
            /// How many times `other` this is.
            #[inline]
            pub fn ratio_to(self, other: Self) -> f64 {
                self.0 as f64 / other.0 as f64
            }
        }
    };
}

arithmetic!(Nanoseconds, u64, u64::saturating_add, u64::saturating_sub, u64::saturating_mul);
arithmetic!(Nanoseconds, f64, Add::add, Sub::sub, Mul::mul);
arithmetic!(Ticks, f64, Add::add, Sub::sub, Mul::mul);

impl Nanoseconds {
    /// The same time as a float, for means and estimates.
    pub fn fractional(self) -> Nanoseconds<f64> {
        Nanoseconds(self.0 as f64)
    }

    /// This moment on another clock, which is `offset` ahead.
    #[inline]
    pub fn shifted(self, offset: Nanoseconds<i64>) -> Self {
        Self(self.0.saturating_add_signed(offset.0))
    }

    /// The offset that shifts `other` to this moment.
    #[inline]
    pub fn offset_from(self, other: Self) -> Nanoseconds<i64> {
        Nanoseconds(self.0.wrapping_sub(other.0).cast_signed())
    }
}

impl Nanoseconds<f64> {
    /// Rounds down to whole nanoseconds. A negative number becomes 0.
    pub fn whole(self) -> Nanoseconds {
        Nanoseconds(self.0 as u64)
    }
}

impl From<Duration> for Nanoseconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Nanoseconds> for Duration {
    fn from(nanoseconds: Nanoseconds) -> Self {
        Self::from_nanos(nanoseconds.0)
    }
}

impl Ticks<f64> {
    /// The larger of the two, as [`f64::max`] chooses it.
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl Mul<TickPeriod> for Ticks<f64> {
    type Output = Nanoseconds<f64>;
    #[inline]
    fn mul(self, period: TickPeriod) -> Nanoseconds<f64> {
        Nanoseconds(self.0 * period.0)
    }
}

impl Div<TickPeriod> for Nanoseconds<f64> {
    type Output = Ticks<f64>;
    #[inline]
    fn div(self, period: TickPeriod) -> Ticks<f64> {
        Ticks(self.0 / period.0)
    }
}

/// The present moment on `CLOCK_MONOTONIC`, which is the clock of every timestamp in a trace.
#[inline]
pub fn now_ns() -> Nanoseconds {
    Nanoseconds(clocks::monotonic())
}

/// The present moment on `CLOCK_BOOTTIME`, which goes on while the machine is suspended.
pub fn since_boot_ns() -> Nanoseconds {
    Nanoseconds(clocks::since_boot())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DispatchId, ObjectId};

    #[test]
    fn json_holds_the_bare_numbers() {
        let typed = (Nanoseconds(7u64), Ticks(1.5), TickPeriod(0.25), DispatchId(3), ObjectId(4));
        assert_eq!(serde_json::to_string(&typed).unwrap(), "[7,1.5,0.25,3,4]");
    }

    #[test]
    fn whole_nanoseconds_saturate() {
        let (most, one) = (Nanoseconds(u64::MAX), Nanoseconds(1));
        assert_eq!([most + one, most * 2, [most, most].into_iter().sum()], [most; 3]);
        assert_eq!([one - most, one.shifted(Nanoseconds(-5))], [Nanoseconds(0); 2]);
    }

    #[test]
    fn a_period_converts_both_ways() {
        assert_eq!(Ticks(400.0) * TickPeriod(2.5), Nanoseconds(1000.0));
        assert_eq!(Nanoseconds(1000.0) / TickPeriod(2.5), Ticks(400.0));
    }
}
