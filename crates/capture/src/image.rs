//! Images, views and samplers, and the size of tightly packed texels.

use serde::{Deserialize, Serialize};

use crate::Memory;
use crate::format_table::describe;

const ASPECT_COLOUR: u32 = 1;
const ASPECT_STENCIL: u32 = 4;
const TYPE_3D: i32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub flags: u32,
    pub image_type: i32,
    pub format: i32,
    pub extent: [u32; 3],
    pub levels: u32,
    pub layers: u32,
    pub tiling: i32,
    pub usage: u32,
    pub memory: Memory,
    /// What the image needed on its own driver.
    pub memory_size: u64,
    /// The subresources that views reach, in the order of the stored contents.
    pub planes: Vec<Plane>,
}

/// Consecutive layers of one aspect of one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Plane {
    pub aspect: u32,
    pub level: u32,
    pub base_layer: u32,
    pub layers: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageView {
    /// An index into the dispatch's images.
    pub image: usize,
    pub layout: i32,
    pub view_type: i32,
    pub format: i32,
    /// Red, green, blue, alpha.
    pub swizzle: [i32; 4],
    pub aspect: u32,
    pub base_level: u32,
    pub levels: u32,
    pub base_layer: u32,
    pub layers: u32,
}

/// Floats are kept as their bits, which no text format can round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sampler {
    pub flags: u32,
    pub mag_filter: i32,
    pub min_filter: i32,
    pub mipmap_mode: i32,
    pub address_modes: [i32; 3],
    pub lod_bias_bits: u32,
    pub max_anisotropy_bits: Option<u32>,
    pub compare_op: Option<i32>,
    pub min_lod_bits: u32,
    pub max_lod_bits: u32,
    pub border_color: i32,
    /// The colour's bits, and the format that it is for.
    pub custom_border: Option<([u32; 4], i32)>,
    pub unnormalized_coordinates: bool,
    pub reduction_mode: i32,
}

/// How a copy to a buffer packs a format's texels.
pub(crate) struct Format {
    /// The width and height of a block of texels, which are 1 unless the format is compressed.
    pub block: [u32; 2],
    /// The size of a block. In a format with both depth and stencil, this is the depth's.
    pub bytes: u32,
    /// `VkImageAspectFlags`.
    pub aspects: u32,
}

/// The bytes of one texel of an uncompressed colour format.
pub fn texel_bytes(format: i32) -> Option<u64> {
    describe(format).map(|format| format.bytes.into())
}

/// The bits of one texel of any format. A compressed one shares a block's among its texels.
pub fn texel_bits(format: i32) -> Option<f64> {
    describe(format)
        .map(|Format { block: [width, height], bytes, .. }| f64::from(8 * bytes) / f64::from(width * height))
}

impl Image {
    /// Every aspect of the format.
    pub fn aspects(&self) -> u32 {
        describe(self.format).map_or(ASPECT_COLOUR, |format| format.aspects)
    }

    pub fn has_known_format(&self) -> bool {
        describe(self.format).is_some()
    }

    pub fn level_extent(&self, level: u32) -> [u32; 3] {
        self.extent.map(|side| side.checked_shr(level).unwrap_or(0).max(1))
    }

    /// The bytes in a row of blocks, and the rows in one slice.
    pub fn rows(&self, plane: &Plane) -> (u64, u64) {
        let Format { block: [block_width, block_height], bytes, aspects } =
            describe(self.format).unwrap_or(Format { block: [1, 1], bytes: 0, aspects: ASPECT_COLOUR });
        let bytes = if plane.aspect == ASPECT_STENCIL && aspects & ASPECT_STENCIL != 0 { 1 } else { bytes };
        let [width, height, _] = self.level_extent(plane.level);
        (u64::from(width.div_ceil(block_width)) * u64::from(bytes), height.div_ceil(block_height).into())
    }

    pub fn plane_size(&self, plane: &Plane) -> u64 {
        let (row_bytes, rows) = self.rows(plane);
        let slices = u64::from(self.level_extent(plane.level)[2]) * u64::from(plane.layers);
        row_bytes.saturating_mul(rows).saturating_mul(slices)
    }

    pub fn stored_size(&self) -> u64 {
        self.planes.iter().fold(0, |total, plane| total.saturating_add(self.plane_size(plane)))
    }

    /// The subresources that a view reaches. A 2D view of a 3D image counts as its whole level.
    pub fn planes_of(&self, view: &ImageView) -> impl Iterator<Item = Plane> + use<> {
        let (base_layer, layers) = if self.image_type == TYPE_3D { (0, 1) } else { (view.base_layer, view.layers) };
        let (aspect, end) = (view.aspect, view.base_level.saturating_add(view.levels).min(u32::BITS));
        (view.base_level..end).map(move |level| Plane { aspect, level, base_layer, layers })
    }

    /// Sorts the planes and joins those that overlap or touch.
    pub(crate) fn merge_planes(&mut self) {
        let end = |plane: &Plane| plane.base_layer.saturating_add(plane.layers);
        self.planes.sort();
        self.planes.dedup_by(|next, kept| {
            let joins = (next.aspect, next.level) == (kept.aspect, kept.level) && next.base_layer <= end(kept);
            if joins {
                kept.layers = end(kept).max(end(next)) - kept.base_layer;
            }
            joins
        });
    }

    /// Where a view's texels lie in the stored contents: offset and size for each level.
    pub fn ranges_of(&self, view: &ImageView) -> Option<Vec<(u64, u64)>> {
        let locate = |wanted: Plane| {
            let mut offset = 0u64;
            for plane in &self.planes {
                let skipped = wanted.base_layer.checked_sub(plane.base_layer).filter(|&skipped| {
                    (plane.aspect, plane.level) == (wanted.aspect, wanted.level)
                        && skipped.saturating_add(wanted.layers) <= plane.layers
                });
                let passed = Plane { layers: skipped.unwrap_or(plane.layers), ..*plane };
                offset = offset.saturating_add(self.plane_size(&passed));
                if skipped.is_some() {
                    return Some((offset, self.plane_size(&wanted)));
                }
            }
            None
        };
        self.planes_of(view).map(locate).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_is_as_large_as_a_copy_to_a_buffer_makes_it() {
        const ASPECT_DEPTH: u32 = 2;
        let size = |format, aspect| {
            let image = Image { format, extent: [13, 10, 1], ..Image::default() };
            image.has_known_format().then(|| image.plane_size(&Plane { aspect, level: 0, base_layer: 0, layers: 1 }))
        };
        let [r8g8b8, d24_s8, bc1, astc_12x10, ycbcr_422] = [23, 129, 131, 181, 1_000_156_000];
        assert_eq!(size(r8g8b8, ASPECT_COLOUR), Some(13 * 10 * 3));
        assert_eq!([size(d24_s8, ASPECT_DEPTH), size(d24_s8, ASPECT_STENCIL)], [Some(13 * 10 * 4), Some(13 * 10)]);
        assert_eq!([size(bc1, ASPECT_COLOUR), size(astc_12x10, ASPECT_COLOUR)], [Some(4 * 3 * 8), Some(2 * 16)]);
        assert_eq!(size(ycbcr_422, ASPECT_COLOUR), None);
    }
}
