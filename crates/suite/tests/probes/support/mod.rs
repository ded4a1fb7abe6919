//! Programs with planted work, and the checks that find it.

pub mod checks;
pub mod glsl;
pub mod grid;
pub mod map;
pub mod painting;

use shaderprof_suite::prelude::*;

/// The usual size of a grid, a target or a launch.
pub const SIZE: [u32; 2] = [64, 48];
pub const CELLS: u64 = (SIZE[0] * SIZE[1]) as u64;

/// Where work is planted. No flip or transposition of a map leaves it in place.
pub const HOT: Rect = Rect { x: [32, 56], y: [8, 24] };
/// A second place, apart from the first.
pub const OTHER: Rect = Rect { x: [8, 24], y: [16, 40] };

/// Cells from each first coordinate up to, and not including, the second.
#[derive(Clone, Copy, Debug)]
pub struct Rect {
    pub x: [u32; 2],
    pub y: [u32; 2],
}

impl Rect {
    pub fn contains(&self, [x, y]: [u32; 2]) -> bool {
        (self.x[0]..self.x[1]).contains(&x) && (self.y[0]..self.y[1]).contains(&y)
    }

    pub fn area(&self) -> u64 {
        ((self.x[1] - self.x[0]) * (self.y[1] - self.y[0])).into()
    }
}

/// Vulkan 1.2 with no feature on, so that the layer has to enable all that it needs.
pub fn plain_case() -> Case {
    Case::new(Setup::vulkan(1, 2))
}

pub trait Probing {
    /// Like [`Case::run`], for a check that asks [`has_clock`]. The clocks count, wherever the driver allows that.
    fn probe(self, program: impl FnOnce(&Gpu), check: impl Fn(&Program))
    where
        Self: Sized,
    {
        self.probe_with_real_clock(program, |program| check(&program.with_counting_clock()));
    }

    fn probe_with_real_clock(self, program: impl FnOnce(&Gpu), check: impl Fn(&Program));
}

impl Probing for Case {
    fn probe_with_real_clock(self, program: impl FnOnce(&Gpu), check: impl Fn(&Program)) {
        let announced = |gpu: &Gpu| {
            let offered = validated!(gpu.instance.enumerate_device_extension_properties(gpu.physical, None)).unwrap();
            let clock = offered.iter().any(|offer| offer.extension_name == vk::KHR_SHADER_CLOCK_EXTENSION.name);
            output(&[clock.into()]);
            program(gpu);
        };
        self.run(announced, check);
    }
}

/// Whether the driver has a shader clock, by the program's word and not the profiler's.
pub fn has_clock(program: &Program) -> bool {
    program.output[0] == 1
}
