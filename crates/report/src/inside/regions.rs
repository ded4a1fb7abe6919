//! The tree of functions, loops and branches.

use serde::{Deserialize, Serialize};
use shaderprof_analysis::{Measurement, RegionCost, RegionKind};

use super::Share;

/// Regions that are deeper than this are folded into their parents, so that JSON parsers accept the tree.
const MAX_DEPTH: usize = 56;

/// A function call, a loop or a branch, with the regions inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// The number by which listings refer to the region.
    pub id: usize,
    pub kind: RegionKind,
    pub name: String,
    pub file: Option<String>,
    /// The region's line. For a function other than the entry point, it is the line of the call.
    pub line: Option<u32>,
    /// Where a reader finds the region: in the source, or else in a decompiled listing.
    pub place: Option<String>,
    /// What it does each time that it runs, such as "loop of 32 iterations, each with 8 multiply-adds".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(flatten)]
    pub share: Share,
    /// The region's share without that of its children.
    pub own_share: Option<f64>,
    /// Whether the share was not measured, but is a part of the nearest timed region's by counts and instruction
    /// weights.
    pub estimated: bool,
    pub too_short: bool,
    /// How often invocations entered the region.
    pub count: u64,
    /// For a loop, how often invocations ran its body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u64>,
    /// The mean number of a subgroup's lanes that run the region, or for a loop its body.
    pub active_lanes: Option<f64>,
    pub children: Vec<Region>,
    /// Where the region starts in the module's code.
    #[serde(skip)]
    pub position: usize,
}

/// For each region, the one that stands for it in the tree. That is the region itself, unless it is artificial or too
/// deep, and is folded into one around it.
pub(super) fn shown_as(regions: &[RegionCost]) -> Vec<usize> {
    let mut shown: Vec<(usize, usize)> = Vec::with_capacity(regions.len());
    for (index, region) in regions.iter().enumerate() {
        shown.push(match shown.get(region.parent.unwrap_or(0)).or(shown.first()) {
            Some(&(outer, depth)) if region.artificial || depth == MAX_DEPTH => (outer, depth),
            Some(&(_, depth)) => (index, depth + 1),
            None => (0, 0),
        });
    }
    shown.into_iter().map(|(region, _)| region).collect()
}

pub(super) fn file_name(path: &str) -> &str {
    // wgpu gives the source of a module that has no label an empty path.
    path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()).unwrap_or("source")
}

impl Region {
    pub(super) fn tree(measurement: &Measurement) -> Option<Self> {
        let shown = shown_as(&measurement.regions);
        let mut children = vec![Vec::new(); shown.len()];
        for (id, cost) in measurement.regions.iter().enumerate().rev().filter(|&(id, _)| shown[id] == id) {
            let region = Self::new(id, cost, std::mem::take(&mut children[id]), measurement);
            if id == 0 {
                return Some(region);
            }
            children[cost.parent.filter(|&parent| parent < id).map_or(0, |parent| shown[parent])].push(region);
        }
        None
    }

    fn new(id: usize, cost: &RegionCost, mut children: Vec<Self>, measurement: &Measurement) -> Self {
        children.sort_by_key(|child| child.position);
        let share = Share::of(Some(cost.ticks), measurement);
        let inner: f64 = children.iter().map(|child| child.share.value()).sum();
        let mean_ticks = (cost.timed && cost.entries.subgroups > 0).then(|| cost.ticks / cost.entries.subgroups as f64);
        Self {
            id,
            kind: cost.kind,
            name: cost.name.clone(),
            file: cost.source.as_ref().map(|(file, _)| file.clone()),
            line: cost.source.as_ref().map(|&(_, line)| line),
            place: cost.source.as_ref().map(|(file, line)| format!("{}:{line}", file_name(file))),
            description: None,
            share,
            own_share: share.share.map(|share| (share - inner).max(0.0)),
            estimated: !cost.timed,
            too_short: mean_ticks.zip(measurement.clock).is_some_and(|(ticks, clock)| clock.is_too_short(ticks)),
            count: cost.entries.lanes,
            iterations: cost.iterations.map(|iterations| iterations.lanes),
            active_lanes: cost
                .iterations
                .and_then(|iterations| iterations.active_lanes())
                .or(cost.entries.active_lanes()),
            children,
            position: cost.position,
        }
    }

    /// This region and all inside it, in the order of the code, each with its depth.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &Self)> {
        let mut pending = vec![(0, self)];
        std::iter::from_fn(move || {
            let (depth, region) = pending.pop()?;
            pending.extend(region.children.iter().rev().map(|child| (depth + 1, child)));
            Some((depth, region))
        })
    }

    /// Gives each region that has no place in the source the one that `place` finds for its position in the code.
    pub(super) fn fill_missing_places(&mut self, place: &impl Fn(usize) -> Option<String>) {
        self.place = self.place.take().or_else(|| place(self.position));
        for child in &mut self.children {
            child.fill_missing_places(place);
        }
    }

    /// Takes the description of each region from a list, by its id.
    pub(super) fn describe(&mut self, descriptions: &mut [Option<String>]) {
        self.description = descriptions.get_mut(self.id).and_then(Option::take);
        for child in &mut self.children {
            child.describe(descriptions);
        }
    }

    /// The loop with the most time outside its inner loops.
    pub fn slowest_loop(&self) -> Option<&Self> {
        let loops =
            self.walk().map(|(_, region)| region).filter(|region| region.kind == RegionKind::Loop && region.count > 0);
        let with_own = loops.map(|region| (region.share.value() - region.share_of_inner_loops(), region));
        with_own.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, region)| region)
    }

    fn share_of_inner_loops(&self) -> f64 {
        let of = |child: &Self| {
            if child.kind == RegionKind::Loop { child.share.value() } else { child.share_of_inner_loops() }
        };
        self.children.iter().map(of).sum()
    }
}
