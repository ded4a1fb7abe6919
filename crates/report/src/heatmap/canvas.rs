//! Draws rectangles and text into pixels. Whatever falls outside the canvas is clipped.

use std::io::{self, Write};

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};
use shaderprof_base::printable;

use super::scale::Rgb;

const WEIGHT: FontWeight = FontWeight::Regular;
const SIZE: RasterHeight = RasterHeight::Size20;
/// The width of a letter, in pixels.
pub(crate) const LETTER: usize = get_raster_width(WEIGHT, SIZE);
/// The height of a line of text, in pixels.
pub(crate) const LINE: usize = SIZE.val();

pub(crate) struct Canvas {
    width: usize,
    height: usize,
    pixels: Vec<Rgb>,
}

impl Canvas {
    pub fn new(width: usize, height: usize, background: Rgb) -> Self {
        Self { width, height, pixels: vec![background; width * height] }
    }

    pub fn fill(&mut self, [left, top]: [usize; 2], [width, height]: [usize; 2], colour: Rgb) {
        let columns = left.min(self.width)..(left + width).min(self.width);
        for y in top..(top + height).min(self.height) {
            self.pixels[y * self.width..][columns.clone()].fill(colour);
        }
    }

    /// Draws a line of some thickness around a rectangle, outside it.
    pub fn frame(&mut self, [left, top]: [usize; 2], [width, height]: [usize; 2], thickness: usize, colour: Rgb) {
        let (outer_left, outer_top) = (left.saturating_sub(thickness), top.saturating_sub(thickness));
        for y in [outer_top, top + height] {
            self.fill([outer_left, y], [width + 2 * thickness, thickness], colour);
        }
        for x in [outer_left, left + width] {
            self.fill([x, top], [thickness, height], colour);
        }
    }

    pub fn text(&mut self, [left, top]: [usize; 2], text: &str, colour: Rgb) {
        for (index, glyph) in text.chars().filter_map(|letter| get_raster(letter, WEIGHT, SIZE)).enumerate() {
            for (y, row) in (top..self.height).zip(glyph.rows()) {
                for (x, &cover) in (left + index * LETTER..self.width).zip(row) {
                    for (old, new) in self.pixels[y * self.width + x].iter_mut().zip(colour) {
                        *old = ((u16::from(*old) * u16::from(!cover) + u16::from(new) * u16::from(cover)) / 255) as u8;
                    }
                }
            }
        }
    }

    pub fn write_png(&self, output: impl Write) -> io::Result<()> {
        let mut encoder = png::Encoder::new(output, self.width as u32, self.height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        Ok(writer.finish()?)
    }
}

/// Writes letters that the font lacks as escapes, and drops the middle of a text that is longer than `most`.
pub(super) fn fitted(text: &str, most: usize) -> String {
    const GAP: &str = "...";
    let mut letters = Vec::new();
    for letter in printable(text).chars() {
        match get_raster(letter, WEIGHT, SIZE) {
            Some(_) => letters.push(letter),
            None => letters.extend(letter.escape_unicode()),
        }
    }
    if letters.len() > most {
        let kept = most.saturating_sub(GAP.len()) / 2;
        letters.splice(kept..letters.len() - kept, GAP.chars());
    }
    letters.into_iter().collect()
}
