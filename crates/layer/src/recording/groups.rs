//! Divides a batch of command buffers into groups. Each group gets one buffer of ours before it and one after it.

use std::ops::Range;

/// What grouping needs to know of one command buffer.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub needs_own_group: bool,
    /// Whether its last render pass is left suspended, if it has a pass.
    pub ends_suspended: Option<bool>,
}

/// Makes groups as large as their buffers allow. Nothing may stand between a pass's suspension and its resumption,
/// so a group never ends there.
pub fn groups(count: usize, placement: impl Fn(usize) -> Placement) -> impl Iterator<Item = Range<usize>> {
    let (mut start, mut is_suspended) = (0, false);
    (0..count).filter_map(move |index| {
        let this = placement(index);
        is_suspended = this.ends_suspended.unwrap_or(is_suspended);
        let is_last = index + 1 == count;
        let ends = is_last || (!is_suspended && (this.needs_own_group || placement(index + 1).needs_own_group));
        ends.then(|| std::mem::replace(&mut start, index + 1)..index + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a buffer that is plain, suspends a pass, or ends one. A capital needs its own group.
    fn grouped(letters: &str) -> Vec<&str> {
        let placement = |index: usize| {
            let letter = letters.as_bytes()[index];
            let ends_suspended = match letter.to_ascii_lowercase() {
                b's' => Some(true),
                b'e' => Some(false),
                _ => None,
            };
            Placement { needs_own_group: letter.is_ascii_uppercase(), ends_suspended }
        };
        groups(letters.len(), placement).map(|group| &letters[group]).collect()
    }

    #[test]
    fn buffers_share_a_group_unless_one_needs_its_own() {
        assert_eq!(grouped(""), [""; 0]);
        assert_eq!(grouped("pep"), ["pep"]);
        assert_eq!(grouped("ppPPp"), ["pp", "P", "P", "p"]);
    }

    #[test]
    fn no_group_ends_inside_a_suspended_pass() {
        assert_eq!(grouped("pSPEp"), ["p", "SPE", "p"]);
        assert_eq!(grouped("psPeP"), ["psPe", "P"]);
    }
}
