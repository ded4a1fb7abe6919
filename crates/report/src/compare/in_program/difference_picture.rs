//! Draws what the old and the new shader gave in one frame, and where they differ, side by side.

use std::io::{self, Write};

use super::fragments::{FrameCheck, Pixel};
use crate::format::with_commas;
use crate::heatmap::canvas::{Canvas, LETTER, LINE};

const BACKGROUND: [u8; 3] = [250, 250, 250];
const INK: [u8; 3] = [20, 20, 20];
/// Where the shader drew nothing, squares of these two greys show through.
const UNDRAWN: [[u8; 3]; 2] = [[204; 3], [232; 3]];
const SQUARE: usize = 8;
const TOLERATED: [u8; 3] = [70, 130, 255];
const MARGIN: usize = 12;
/// A narrower picture is enlarged by a whole factor, up to about this width.
const LEAST_WIDTH: usize = 360;
/// No image is larger, and a damaged log must not exhaust the memory.
const MAX_SIDE: usize = 16_384;

pub struct DifferencePicture<'a>(pub &'a FrameCheck);

impl DifferencePicture<'_> {
    pub fn write_png(&self, output: impl Write) -> io::Result<()> {
        let FrameCheck { extent, pixels, differing, tolerated, largest, .. } = self.0;
        let [width, height] = [0, 1].map(|axis| {
            let drawn = pixels.iter().map(|pixel| usize::from(pixel.place[axis]) + 1).max().unwrap_or(1);
            drawn.max(extent[axis] as usize).min(MAX_SIDE)
        });
        let zoom = LEAST_WIDTH.div_ceil(width.max(height));
        let titles = [
            "old".into(),
            "new".into(),
            format!("{} of {} differ", with_commas(*differing), with_commas(self.0.covered)),
        ];
        let legend = match largest {
            None => "Pixels that the shader drew, before blending. None differs.".into(),
            Some(largest) => format!(
                "Before blending. Red to yellow: differs, by up to {:.4}.{}",
                largest.distance,
                if *tolerated > 0 { " Blue: within the tolerance." } else { "" }
            ),
        };
        let column = (width * zoom).max(titles[2].len() * LETTER).max(legend.len().div_ceil(3) * LETTER) + MARGIN;
        let (top, left) = (LINE + MARGIN, |panel: usize| MARGIN + panel * column);
        let mut canvas = Canvas::new(left(3), 2 * top + height * zoom + MARGIN / 2, BACKGROUND);
        canvas.text([MARGIN, top + height * zoom + MARGIN / 2], &legend, INK);
        for (panel, title) in titles.iter().enumerate() {
            canvas.text([left(panel), MARGIN / 2], title, INK);
            for (x, y) in
                (0..width * zoom).step_by(SQUARE).flat_map(|x| (0..height * zoom).step_by(SQUARE).map(move |y| (x, y)))
            {
                let size = [SQUARE.min(width * zoom - x), SQUARE.min(height * zoom - y)];
                canvas.fill([left(panel) + x, top + y], size, UNDRAWN[(x + y) / SQUARE % 2]);
            }
        }
        let scale = largest.as_ref().map_or(1.0, |largest| largest.distance as f32);
        for pixel in pixels {
            let [x, y] = pixel.place.map(|place| usize::from(place) * zoom);
            for (panel, colour) in pixel.colours.into_iter().chain([Some(mark(pixel, scale))]).enumerate() {
                colour.inspect(|&colour| canvas.fill([left(panel) + x, top + y], [zoom; 2], colour));
            }
        }
        canvas.write_png(output)
    }
}

/// An equal pixel is a dim grey of the old picture, so that the differences can be placed in the scene.
fn mark(pixel: &Pixel, largest: f32) -> [u8; 3] {
    match pixel.difference {
        Some((_, true)) => TOLERATED,
        Some((distance, false)) => [255, ((distance / largest).min(1.0) * 230.0) as u8, 0],
        None => [(pixel.colours[0].unwrap_or_default().map(u16::from).iter().sum::<u16>() / 10) as u8; 3],
    }
}
