//! Sizes in three dimensions.

/// The workgroups of a grid, or the invocations of a workgroup. It saturates, because a file can state any sides.
pub fn volume(sides: [u32; 3]) -> u64 {
    sides.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}
