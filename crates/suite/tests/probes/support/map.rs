//! A heatmap's raw values.

use std::fmt;
use std::fs;
use std::path::Path;

use super::Rect;

pub struct Map {
    pub size: [u32; 2],
    ticks: Vec<f32>,
}

impl Map {
    /// Reads a `.npy` file of version 1.
    #[track_caller]
    pub fn read(path: &Path) -> Self {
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
        Self { size, ticks }
    }

    fn cells(&self) -> impl Iterator<Item = ([u32; 2], f32)> {
        (0..).zip(&self.ticks).map(|(index, &ticks)| ([index % self.size[0], index / self.size[0]], ticks))
    }

    /// The lower quartile within `rect`. Pre-emption only ever adds time.
    pub fn level(&self, rect: Rect) -> f32 {
        let mut ticks: Vec<f32> = self.cells().filter(|(cell, _)| rect.contains(*cell)).map(|cell| cell.1).collect();
        ticks.sort_by(f32::total_cmp);
        ticks[ticks.len() / 4]
    }

    /// Whether the cells that cost over a third of the level of `rect` are that rectangle, to 95%.
    pub fn is_hot(&self, rect: Rect) -> bool {
        let threshold = self.level(rect) / 3.0;
        let verdicts = || self.cells().map(|(cell, ticks)| (rect.contains(cell), ticks > threshold));
        let both = verdicts().filter(|&(planted, found)| planted && found).count();
        let either = verdicts().filter(|&(planted, found)| planted || found).count();
        both > 0 && both * 100 >= either * 95
    }

    #[track_caller]
    pub fn assert_hot(&self, rect: Rect) {
        assert!(self.is_hot(rect), "the hot cells are not {rect:?}:\n{self}");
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
