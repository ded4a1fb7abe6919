//! Images, views and samplers, and the size of tightly packed texels.

use serde::{Deserialize, Serialize};

use crate::Memory;

const ASPECT_DEPTH: u32 = 2;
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

/// The width, height and bytes of a texel block, as a copy to a buffer packs it.
fn block(format: i32, aspect: u32) -> Option<(u32, u32, u32)> {
    const ASTC_SIDES: [(u32, u32); 14] = [
        (4, 4),
        (5, 4),
        (5, 5),
        (6, 5),
        (6, 6),
        (8, 5),
        (8, 6),
        (8, 8),
        (10, 5),
        (10, 6),
        (10, 8),
        (10, 10),
        (12, 10),
        (12, 12),
    ];
    let astc = |index: i32| ASTC_SIDES.get(index as usize).map(|&(width, height)| (width, height, 16));
    // Ranges of `VkFormat`, which groups formats of one size.
    let bytes = match format {
        127..=130 if aspect == ASPECT_STENCIL => 1,
        1 | 9..=15 | 1_000_470_001 => 1,
        2..=8 | 16..=22 | 70..=76 | 124 | 128 => 2,
        1_000_156_007 | 1_000_156_017 | 1_000_340_000 | 1_000_340_001 | 1_000_470_000 => 2,
        23..=36 => 3,
        37..=69 | 77..=83 | 98..=100 | 122 | 123 | 125 | 126 | 129 | 130 | 1_000_156_008 | 1_000_156_018 => 4,
        84..=90 => 6,
        91..=97 | 101..=103 | 110..=112 => 8,
        104..=106 => 12,
        107..=109 | 113..=115 => 16,
        116..=118 => 24,
        119..=121 => 32,
        131..=134 | 139 | 140 | 147..=150 | 153 | 154 => return Some((4, 4, 8)),
        135..=138 | 141..=146 | 151 | 152 | 155 | 156 => return Some((4, 4, 16)),
        157..=184 => return astc((format - 157) / 2),
        1_000_066_000..=1_000_066_013 => return astc(format - 1_000_066_000),
        _ => return None,
    };
    Some((1, 1, bytes))
}

/// The bytes of one texel of an uncompressed colour format.
pub fn texel_bytes(format: i32) -> Option<u64> {
    block(format, 1).map(|(_, _, bytes)| bytes.into())
}

impl Image {
    /// Every aspect of the format.
    pub fn aspects(&self) -> u32 {
        match self.format {
            124..=126 => ASPECT_DEPTH,
            127 => ASPECT_STENCIL,
            128..=130 => ASPECT_DEPTH | ASPECT_STENCIL,
            _ => 1,
        }
    }

    pub fn has_known_format(&self) -> bool {
        block(self.format, self.aspects()).is_some()
    }

    pub fn level_extent(&self, level: u32) -> [u32; 3] {
        self.extent.map(|side| side.checked_shr(level).unwrap_or(0).max(1))
    }

    /// The bytes in a row of blocks, and the rows in one slice.
    pub fn rows(&self, plane: &Plane) -> (u64, u64) {
        let (block_width, block_height, bytes) = block(self.format, plane.aspect).unwrap_or((1, 1, 0));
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
