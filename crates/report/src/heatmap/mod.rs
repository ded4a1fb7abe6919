//! Shows where on the screen, or in the grid, a shader's time goes, as a picture, as raw values and as a summary.

mod area;
pub(crate) mod canvas;
pub(crate) mod layout;
pub(crate) mod levels;
mod picture;
pub(crate) mod scale;
mod summary;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shaderprof_base::{ShaderHash, TickPeriod, Ticks, printable, write_atomically};

pub use area::HotArea;
pub use scale::ScaleTop;
pub use summary::HeatmapSummary;

/// What one cell of a heatmap stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cell {
    Pixel,
    Ray,
    Workgroup,
}

impl Cell {
    fn name(self) -> &'static str {
        match self {
            Self::Pixel => "pixel",
            Self::Ray => "ray launch",
            Self::Workgroup => "workgroup",
        }
    }

    /// The width and height of the speck that one pre-empted thread leaves on a software driver.
    fn speck(self) -> [usize; 2] {
        match self {
            Self::Pixel => [4, 2],
            Self::Ray => [8, 1],
            Self::Workgroup => [1, 1],
        }
    }

    fn plural(self) -> &'static str {
        match self {
            Self::Pixel => "pixels",
            Self::Ray => "ray launches",
            Self::Workgroup => "workgroups",
        }
    }
}

/// A shader's time in each cell of the screen or of its grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heatmap {
    pub shader: String,
    pub hash: ShaderHash,
    pub cell: Cell,
    pub width: u32,
    pub height: u32,
    /// The ticks of each cell, row by row, averaged over the executions. A cell that the shader never ran in has 0.
    pub ticks: Vec<f32>,
    /// A cell with fewer ticks than this is too short for the clock, and its value is noise.
    pub shortest_ticks: Ticks<f64>,
    pub ns_per_tick: Option<TickPeriod>,
    pub executions: u64,
}

/// Whether the shader ran in a cell. A value that cannot be a time, as in a damaged trace, counts as untouched.
fn is_touched(ticks: f32) -> bool {
    ticks > 0.0 && ticks.is_finite()
}

impl Heatmap {
    pub fn write_png(&self, output: impl Write, top: ScaleTop) -> io::Result<()> {
        self.check_size()?;
        if matches!(top, ScaleTop::Time(_)) && scale::usable(self.ns_per_tick).is_none() {
            let message = "the rate of the shader clock is not known, so the top of the scale cannot be a time; give a \
                           multiple of the median, such as 4x";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        picture::draw(self, top).write_png(output)
    }

    /// Writes the ticks in version 1.0 of NumPy's format, as float32 of the shape (height, width).
    pub fn write_npy(&self, mut output: impl Write) -> io::Result<()> {
        const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
        /// The values start at a multiple of 64 bytes, and any shape fits in this.
        const HEADER_BYTES: usize = 128 - MAGIC.len() - size_of::<u16>();
        self.check_size()?;
        let header =
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", self.height, self.width);
        output.write_all(MAGIC)?;
        output.write_all(&(HEADER_BYTES as u16).to_le_bytes())?;
        writeln!(output, "{header:<0$}", HEADER_BYTES - 1)?;
        self.ticks.chunks(1 << 14).try_for_each(|chunk| {
            output.write_all(chunk.iter().map(|ticks| ticks.to_le_bytes()).collect::<Vec<_>>().as_flattened())
        })
    }

    /// The path of the raw values that go with a picture. `FILE.png` gives `FILE.npy`, and any other name gets `.npy`
    /// added, so that the two never collide.
    pub fn npy_path(png_path: &Path) -> PathBuf {
        if png_path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
            return png_path.with_extension("npy");
        }
        let mut path = png_path.as_os_str().to_owned();
        path.push(".npy");
        path.into()
    }

    /// Writes the picture and the raw values. Neither replaces an earlier file until both are written.
    /// An error names its file.
    pub fn save(&self, png_path: &Path, top: ScaleTop) -> io::Result<()> {
        let npy_path = Self::npy_path(png_path);
        let mut failed = png_path;
        let saved = write_atomically(png_path, |png| {
            self.write_png(&mut *png, top)?;
            png.flush()?;
            write_atomically(&npy_path, |npy| self.write_npy(npy)).inspect_err(|_| failed = &npy_path)
        });
        saved.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", printable(&failed.to_string_lossy())))
        })
    }

    pub fn summary(&self) -> HeatmapSummary {
        HeatmapSummary::new(self)
    }

    fn check_size(&self) -> io::Result<()> {
        if self.ticks.len() as u64 == u64::from(self.width) * u64::from(self.height) {
            return Ok(());
        }
        let message = format!("a {}x{} heatmap has {} values", self.width, self.height, self.ticks.len());
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }
}
