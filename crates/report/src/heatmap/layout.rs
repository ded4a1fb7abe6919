//! Decides where a map's cells go in a picture of readable and bounded size.
//!
//! A dot is what gets one colour: a cell, or in a huge map a block of cells.

use std::ops::Range;

use super::{HotArea, is_touched};

/// A small grid is enlarged to fit in this many pixels.
const ROOM: [usize; 2] = [1280, 720];
/// A map with more cells than this along an axis has several cells in each dot.
const MOST_DOTS: usize = 2048;
/// A thin grid is stretched to this many pixels, and no cell is enlarged beyond it.
const LEAST_PIXELS: usize = 128;
/// A one-dimensional grid that is longer than this is wrapped.
const LONGEST_LINE: usize = 32;

/// How cells become dots, and dots pixels, along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub cells: usize,
    pub cells_per_dot: usize,
    pub pixels_per_dot: usize,
}

impl Axis {
    pub fn dots(self) -> usize {
        self.cells.div_ceil(self.cells_per_dot)
    }

    pub fn pixels(self) -> usize {
        self.dots() * self.pixels_per_dot
    }

    /// The pixel in the middle of a cell.
    pub fn middle(self, cell: usize) -> usize {
        cell / self.cells_per_dot * self.pixels_per_dot + self.pixels_per_dot / 2
    }

    /// The cells to label, at least `spacing` pixels apart. The step is a power of two, as the sizes of grids and tiles
    /// tend to be.
    pub fn marks(self, spacing: usize) -> impl Iterator<Item = usize> {
        let step = (spacing * self.cells_per_dot).div_ceil(self.pixels_per_dot).next_power_of_two();
        (0..self.cells).step_by(step)
    }

    /// The dots that hold any of some cells.
    fn dots_of(self, cells: Range<usize>) -> Range<usize> {
        cells.start / self.cells_per_dot..cells.end.div_ceil(self.cells_per_dot)
    }

    fn cells_of(self, dot: usize) -> Range<usize> {
        dot * self.cells_per_dot..((dot + 1) * self.cells_per_dot).min(self.cells)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dot {
    /// The shader ran in some of the dot's cells, and this is their mean ticks.
    Touched(f64),
    Untouched,
    /// The dot lies past the end of a wrapped grid.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub x: Axis,
    pub y: Axis,
    /// Whether the grid is one-dimensional, and continues from the end of each row to the start of the next.
    pub wrapped: bool,
}

impl Layout {
    pub fn new(width: u32, height: u32) -> Self {
        let (width, height) = (width.max(1) as usize, height.max(1) as usize);
        let length = width.max(height);
        let wrapped = width.min(height) == 1 && length > LONGEST_LINE;
        let columns = if wrapped { length.isqrt().next_power_of_two().max(LONGEST_LINE / 2) } else { width };
        let rows = if wrapped { length.div_ceil(columns) } else { height };
        let shrink = columns.max(rows).div_ceil(MOST_DOTS);
        let enlarge = (ROOM[0] / columns).min(ROOM[1] / rows).clamp(1, LEAST_PIXELS);
        let axis = |cells: usize| {
            let cells_per_dot = shrink.min(cells / LEAST_PIXELS).max(1);
            let stretch = LEAST_PIXELS.div_ceil(cells.div_ceil(cells_per_dot));
            Axis { cells, cells_per_dot, pixels_per_dot: enlarge.max(stretch) }
        };
        Self { x: axis(columns), y: axis(rows), wrapped }
    }

    /// The columns and rows of the dots that cover an area. That is one rectangle, or in a wrapped grid up to three: the
    /// end of a row, whole rows, and the start of a row.
    pub fn rectangles(&self, area: &HotArea) -> Vec<[Range<usize>; 2]> {
        let [x, y, width, height] = [area.x, area.y, area.width, area.height].map(|value| value as usize);
        let in_dots = |[columns, rows]: [Range<usize>; 2]| [self.x.dots_of(columns), self.y.dots_of(rows)];
        if !self.wrapped {
            return vec![in_dots([x..x + width, y..y + height])];
        }
        let (row_length, mut rectangles) = (self.x.cells, Vec::new());
        let (mut next, end) = (x + y, x + y + width * height);
        while next < end {
            let (column, row) = (next % row_length, next / row_length);
            let columns = (end - next).min(row_length - column);
            let rows = if columns == row_length { (end - next) / row_length } else { 1 };
            rectangles.push(in_dots([column..column + columns, row..row + rows]));
            next += columns * rows;
        }
        rectangles
    }

    pub fn dot(&self, ticks: &[f32], column: usize, row: usize) -> Dot {
        let (mut sum, mut touched, mut present) = (0.0, 0.0, false);
        for y in self.y.cells_of(row) {
            for &ticks in self.x.cells_of(column).filter_map(|x| ticks.get(y * self.x.cells + x)) {
                present = true;
                if is_touched(ticks) {
                    sum += f64::from(ticks);
                    touched += 1.0;
                }
            }
        }
        if touched > 0.0 {
            Dot::Touched(sum / touched)
        } else if present {
            Dot::Untouched
        } else {
            Dot::Absent
        }
    }
}
