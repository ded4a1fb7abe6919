//! A heatmap's raw values.

use std::fmt;
use std::fs;

use shaderprof_suite::Program;
use shaderprof_suite::counting_clock::MULTIPLY_TICKS;

use super::Rect;
use super::checks::VALUES;
use super::glsl::STEPS;

pub struct Map {
    pub size: [u32; 2],
    ticks: Vec<f32>,
    /// The ticks are those of the counting clock, so that their sizes can be judged.
    is_counted: bool,
}

impl Map {
    /// Reads the `.npy` file, of version 1, that comes with the program's latest picture.
    #[track_caller]
    pub fn read(program: &Program) -> Self {
        let path = &program.path(VALUES);
        let bytes = fs::read(path).unwrap_or_else(|error| panic!("no map in {path:?}: {error}"));
        let rest = bytes.strip_prefix(b"\x93NUMPY\x01\x00").unwrap();
        let (length, rest) = rest.split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u16::from_le_bytes(*length).into());
        let header = String::from_utf8_lossy(header).replace(' ', "");
        assert!(header.contains("'descr':'<f4'") && header.contains("'fortran_order':False"), "{header}");
        let shape = header.split(['(', ')']).nth(1).unwrap();
        let (height, width) = shape.split_once(',').unwrap();
        let size: [u32; 2] = [width, height].map(|side| side.parse().unwrap());
        assert_eq!(data.len() as u32, size[0] * size[1] * 4, "{header}");
        let ticks: Vec<f32> = data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        // A clock that wrapped, or a difference below zero, gives four thousand million or more.
        assert!(ticks.iter().all(|ticks| (0.0..2e9).contains(ticks)), "impossible ticks: {ticks:?}");
        Self { size, ticks, is_counted: program.has_counting_clock() }
    }

    fn cells(&self) -> impl Iterator<Item = ([u32; 2], f32)> {
        (0..).zip(&self.ticks).map(|(index, &ticks)| ([index % self.size[0], index / self.size[0]], ticks))
    }

    /// The least ticks of a cell within `rect`.
    pub fn least_in(&self, rect: Rect) -> f32 {
        self.cells().filter(|(cell, _)| rect.contains(*cell)).map(|(_, ticks)| ticks).reduce(f32::min).unwrap()
    }

    /// Every cell of `rect` has a time. If the clock counts, that is all the planted work, and no other cell has half
    /// of it.
    #[track_caller]
    pub fn assert_hot(&self, rect: Rect) {
        let least = self.least_in(rect);
        assert!(least > 0.0, "a cell of {rect:?} has no time:\n{self}");
        if self.is_counted {
            let planted = (STEPS * MULTIPLY_TICKS) as f32;
            let is_right = |(cell, ticks)| if rect.contains(cell) { ticks >= planted } else { ticks < least / 2.0 };
            assert!(self.cells().all(is_right), "the hot cells are not {rect:?}, whose least is {least}:\n{self}");
        }
    }

    /// Exactly the cells for which `is_touched` holds have a time.
    #[track_caller]
    pub fn assert_touched(&self, is_touched: impl Fn([u32; 2]) -> bool) {
        let wrong = self.cells().find(|&(cell, ticks)| is_touched(cell) != (ticks > 0.0));
        assert!(wrong.is_none(), "wrongly touched or untouched: {wrong:?}\n{self}");
    }
}

/// Each cell as the number of digits in its ticks.
impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for row in self.ticks.chunks(self.size[0] as usize) {
            row.iter().try_for_each(|&ticks| write!(f, "{}", (ticks + 1.0).log10().ceil()))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
