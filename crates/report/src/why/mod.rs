//! Why a dispatch takes its time: its work against the device's peaks, how each access spreads over memory, and what to
//! try.

mod findings;
mod model;
mod text;
mod totals;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use shaderprof_analysis::{Bound, Demand, Measurement, Pattern, Peaks, SECTOR_BYTES, Traffic};
use shaderprof_base::{DriverTraits, Nanoseconds, volume};
use shaderprof_capture::Dispatch;
use shaderprof_spirv::{self as spirv, Per, Structure, Watched, Work};

use crate::{Inside, Place};
pub use findings::{Finding, FindingKind};
pub(crate) use text::{ABOUT_GPUS, ACCESS_TITLES, MODEL};
pub use totals::Totals;

/// Its fields are `why` in the JSON of `replay`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Why {
    #[serde(flatten)]
    pub totals: Totals,
    /// The totals over the replay's median time. The bytes are those read and written.
    pub flops_per_s: f64,
    pub integer_operations_per_s: f64,
    pub bytes_per_s: f64,
    pub peak: Option<Peaks>,
    pub launch_ns: Option<Nanoseconds>,
    pub bound: Option<Bound>,
    /// How many times as fast the same work would be at the peak that it is nearest to.
    pub most_speedup: Option<f64>,
    /// Those two in words.
    pub verdict: Option<String>,
    /// A request is of up to this many invocations.
    pub lanes: u32,
    /// The part of the executions of the covered accesses that was logged.
    pub sampled_share: f64,
    /// Whether the run that logged them gave the stored outputs, or `None` if that was not checked.
    pub verified: Option<bool>,
    /// Whether the device is a CPU, for which the findings do not hold.
    pub is_software: bool,
    /// The accesses that ran, in the order of the code.
    pub accesses: Vec<Access>,
    /// The most promising comes first.
    pub findings: Vec<Finding>,
    /// A sentence on each thing that is missing from the totals or from the patterns.
    pub not_covered: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    Buffer,
    Shared,
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

/// One instruction's use of memory. The figures from `active_lanes` on are means over its requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    #[serde(flatten)]
    pub place: Place,
    pub space: Space,
    pub kind: AccessKind,
    pub name: String,
    /// These are `None` for shared memory, for a device address, and for a pointer that can reach several bindings.
    pub set: Option<u32>,
    pub binding: Option<u32>,
    /// How often invocations ran it, and the bytes that they asked for in all.
    pub count: u64,
    pub bytes: u64,
    /// The requests that were logged.
    pub requests: u64,
    pub active_lanes: Option<f64>,
    pub lane_stride: Option<i64>,
    pub sectors: Option<f64>,
    pub ideal_sectors: Option<f64>,
    pub bank_ways: Option<f64>,
    pub ideal_bank_ways: Option<f64>,
    /// For an atomic, the most lanes at one address.
    pub collisions: Option<f64>,
    /// The lanes from a request's first active one to its last.
    #[serde(skip)]
    spanned_lanes: f64,
    /// As `bytes`, but what several lanes of a request share counts once.
    #[serde(skip)]
    served_bytes: u64,
}

/// All that is known of a replayed dispatch.
pub struct Observed<'a> {
    pub dispatch: &'a Dispatch,
    pub structure: &'a Structure,
    pub work: &'a Work,
    /// It has the count of every block.
    pub counted: &'a Measurement,
    pub traffic: &'a Traffic,
    /// It has the listings.
    pub inside: &'a Inside,
    pub peak: Option<Peaks>,
    pub driver: DriverTraits,
    pub gpu_ns: Nanoseconds,
    pub launch_ns: Option<Nanoseconds>,
    pub is_cold: bool,
}

impl Observed<'_> {
    fn workgroup_size(&self) -> Option<u64> {
        self.work.local_size.map(volume).filter(|&size| size > 0)
    }

    /// How often the work of an instruction in this block was done.
    fn times(&self, block: usize, per: Per) -> u64 {
        let entries = self.counted.blocks[block].entries;
        match per {
            Per::Invocation => entries.lanes,
            Per::Subgroup => entries.subgroups,
            Per::Workgroup => entries.lanes / self.workgroup_size().unwrap_or(1),
        }
    }

    /// Whether the shader lets one lane of each of the device's subgroups run this block. A request then has several
    /// such lanes only because those subgroups are smaller than it.
    fn is_elected(&self, block: usize) -> bool {
        let entries = self.counted.blocks[block].entries;
        self.work.uses_subgroups && entries.lanes == entries.subgroups
    }

    fn place(&self, position: usize) -> Place {
        self.inside.place(self.structure, position)
    }

    /// Each access that ran, with its index and its row.
    fn accesses(&self) -> Vec<(usize, Access)> {
        let of_access = |&(watched, pattern): &(Watched, Pattern)| match watched {
            Watched::Access(index) => Some((index, pattern)),
            Watched::Block(_) => None,
        };
        let patterns: HashMap<usize, Pattern> = self.traffic.patterns.iter().filter_map(of_access).collect();
        let ran =
            self.work.accesses.iter().enumerate().filter(|(_, access)| self.times(access.block, Per::Invocation) > 0);
        ran.map(|(index, access)| (index, self.row(access, patterns.get(&index).filter(|found| found.is_followed))))
            .collect()
    }

    fn row(&self, access: &spirv::Access, pattern: Option<&Pattern>) -> Access {
        let space = match access.space {
            spirv::Space::Buffer => Space::Buffer,
            spirv::Space::Shared => Space::Shared,
            spirv::Space::Image => Space::Image,
        };
        let kind = match access.kind {
            spirv::AccessKind::Load => AccessKind::Load,
            spirv::AccessKind::Store => AccessKind::Store,
            spirv::AccessKind::Atomic => AccessKind::Atomic,
        };
        let mut bindings = access.memories.iter().map(|&memory| self.work.memories[memory].binding);
        let first = bindings.next().flatten();
        let (set, binding) = first.filter(|_| bindings.all(|other| other == first)).unzip();
        let [in_buffer, in_shared] = [Space::Buffer, Space::Shared].map(|wanted| pattern.filter(|_| space == wanted));
        let (count, bytes) = (self.times(access.block, Per::Invocation), self.bytes_of(access));
        let served =
            |pattern: &Pattern| count as f64 / pattern.active_lanes * pattern.ideal_sectors * SECTOR_BYTES as f64;
        Access {
            spanned_lanes: pattern.map_or(0.0, |pattern| pattern.spanned_lanes),
            served_bytes: pattern.map_or(bytes, |pattern| bytes.min(served(pattern) as u64)),
            place: self.place(access.position),
            space,
            kind,
            name: access.name.clone(),
            set,
            binding,
            count,
            bytes,
            requests: pattern.map_or(0, |pattern| pattern.requests),
            active_lanes: pattern.map(|pattern| pattern.active_lanes),
            lane_stride: pattern.and_then(|pattern| pattern.lane_stride),
            sectors: in_buffer.map(|pattern| pattern.sectors),
            ideal_sectors: in_buffer.map(|pattern| pattern.ideal_sectors),
            bank_ways: in_shared.map(|pattern| pattern.bank_ways),
            ideal_bank_ways: in_shared.map(|pattern| pattern.ideal_bank_ways),
            collisions: pattern.filter(|_| kind == AccessKind::Atomic).map(|pattern| pattern.collisions),
        }
    }

    /// Names what has no pattern, and what is in no total. Images never have a pattern, so they are not named.
    fn not_covered(&self, accesses: &[(usize, Access)]) -> Vec<String> {
        let unlogged = if self.traffic.has_overflowed {
            "it ran far more often than it had when it was counted, and the log overflowed"
        } else {
            "its pointer could not be followed, the log has too many others, or it did not run again"
        };
        let mut groups = BTreeMap::<String, Vec<Place>>::new();
        for (index, row) in accesses.iter().filter(|(_, row)| row.requests == 0 && row.space != Space::Image) {
            let reason = self.work.accesses[*index].pieces.as_ref().err().copied().unwrap_or(unlogged);
            let what = format!("The {} {} has no pattern, because {reason}", row.kind.with_preposition(), row.name);
            groups.entry(what).or_default().push(row.place.clone());
        }
        for step in self.work.uncounted.iter().filter(|step| self.times(step.block, Per::Invocation) > 0) {
            groups
                .entry(format!("The work of {} is in no total", step.what))
                .or_default()
                .push(self.place(step.position));
        }
        groups
            .into_iter()
            .map(|(what, places)| match places.iter().any(|place| place.place.is_some()) {
                true => format!("{what} ({}).", text::list_places(&places)),
                false => format!("{what}, in code that the compiler added."),
            })
            .collect()
    }
}

impl Why {
    pub fn new(observed: &Observed) -> Self {
        let accesses = observed.accesses();
        let totals = observed.totals(&accesses);
        let demand = Demand {
            flops: totals.flops,
            integer_operations: totals.integer_operations,
            served_bytes: accesses.iter().map(|(_, row)| row.served_bytes).fold(0, u64::saturating_add),
            footprint_bytes: totals.footprint_bytes,
            is_cold: observed.is_cold,
            gpu_ns: observed.gpu_ns,
            launch_ns: observed.launch_ns.unwrap_or_default(),
        };
        let roofline = observed.peak.as_ref().map(|peak| peak.judge(demand, observed.driver));
        let rate = |amount: u64| amount as f64 * 1e9 / observed.gpu_ns.0.max(1) as f64;
        let logged =
            accesses.iter().filter_map(|(_, row)| Some((row.active_lanes? * row.requests as f64, row.count as f64)));
        let (logged, of_all) = logged.fold((0.0, 0.0), |sums, next| (sums.0 + next.0.round(), sums.1 + next.1));
        Self {
            flops_per_s: rate(demand.flops),
            integer_operations_per_s: rate(demand.integer_operations),
            bytes_per_s: rate(totals.asked_bytes()),
            peak: observed.peak.clone(),
            launch_ns: observed.launch_ns,
            bound: roofline.map(|roofline| roofline.bound),
            most_speedup: roofline.map(|roofline| roofline.most_speedup),
            verdict: roofline.map(|roofline| verdict::in_words(roofline, demand, &totals)),
            lanes: observed.traffic.lanes,
            sampled_share: if of_all > 0.0 { (logged / of_all).min(1.0) } else { 1.0 },
            verified: None,
            is_software: observed.driver.is_software,
            findings: findings::find(observed, &accesses),
            not_covered: observed.not_covered(&accesses),
            accesses: accesses.into_iter().map(|(_, row)| row).collect(),
            totals,
        }
    }
}
