//! The findings on accesses: sectors that are fetched for little, banks that are hit twice, and atomics that meet.

use std::collections::HashMap;

use shaderprof_analysis::{BANK_BYTES, BANKS, SECTOR_BYTES};

use super::{Finding, FindingKind, same_at};
use crate::format::{about, with_commas};
use crate::why::model::{COLLISION_CYCLES, Model};
use crate::why::{Access, AccessKind, Observed};

/// A request is wasteful if it takes this many times what it needs. One misaligned sector in five stays below that.
const WASTEFUL: f64 = 1.5;
/// It must also waste this many sectors, because a narrow request that straddles two has already doubled.
const LEAST_EXTRA_SECTORS: f64 = 1.5;
/// Lanes that choose among a few hundred addresses at random meet in twos and threes.
const LEAST_COLLISIONS: f64 = 4.0;
const LEAST_SHARE: f64 = 0.01;
const MOST_LINES_APART: usize = 2;
/// Up to this stride, the bytes between two lanes' addresses are likely to be other fields of the same element.
const WIDEST_ELEMENT: u64 = 64;

impl Access {
    fn lane_bytes(&self) -> f64 {
        self.bytes as f64 / self.count.max(1) as f64
    }

    /// The cycles of one request that each kind of finding would save.
    fn waste(&self) -> [(FindingKind, Option<f64>); 3] {
        // Lanes that share a few scattered words cost no more than lanes with a word each in a row, which is as good as
        // it gets.
        let in_a_row = self.spanned_lanes * self.lane_bytes() / SECTOR_BYTES as f64;
        let is_wasteful = |&(sectors, ideal): &(f64, f64)| {
            sectors >= WASTEFUL * ideal.max(in_a_row) && sectors - ideal >= LEAST_EXTRA_SECTORS
        };
        let sectors = self.sectors.zip(self.ideal_sectors).filter(is_wasteful);
        let ways = self.bank_ways.zip(self.ideal_bank_ways).filter(|&(ways, ideal)| ways >= WASTEFUL * ideal);
        let collisions = self.collisions.filter(|&lanes| lanes >= LEAST_COLLISIONS);
        [
            (FindingKind::Uncoalesced, sectors.map(|(sectors, ideal)| sectors - ideal)),
            (FindingKind::BankConflict, ways.map(|(ways, ideal)| ways - ideal)),
            (FindingKind::AtomicContention, collisions.map(|lanes| (lanes - 1.0) * COLLISION_CYCLES)),
        ]
    }

    fn finding_in_words(&self, kind: FindingKind, has_rows: bool) -> String {
        let verb = match self.kind {
            AccessKind::Load => "reads",
            AccessKind::Store => "writes",
            AccessKind::Atomic => "has atomics on",
        };
        let stride = self.lane_stride.map(i64::unsigned_abs);
        let strided = stride.filter(|&stride| stride as f64 > self.lane_bytes());
        let how = match (stride, strided) {
            (_, Some(stride)) => format!("with a stride of {} bytes between lanes", with_commas(stride)),
            (Some(_), None) => "in short runs that lie apart".into(),
            (None, _) => "at scattered addresses".into(),
        };
        let opening = format!("{} {verb} {}", self.place.place.as_deref().unwrap_or("The shader"), self.name);
        let figure = |mean: Option<f64>| about(mean.unwrap_or(0.0));
        match kind {
            FindingKind::Uncoalesced => {
                let advice = match (stride, strided) {
                    (_, Some(..=WIDEST_ELEMENT)) => {
                        "Give neighbouring lanes neighbouring elements, move whole vectors, or keep each field in an \
                         array of its own."
                    }
                    (_, Some(_)) if has_rows => "Swap the roles of x and y, or tile through shared memory.",
                    (_, Some(_)) => {
                        "Give neighbouring lanes neighbouring elements: transpose the data or the loop, or tile \
                         through shared memory."
                    }
                    (Some(_), None) if has_rows => {
                        "Make the runs longer, as a workgroup that is wider in x would, and align them to 32 bytes."
                    }
                    (_, None) => "Order the data or the work so that neighbouring lanes take neighbouring elements.",
                };
                let [sectors, ideal] = [self.sectors, self.ideal_sectors].map(figure);
                format!("{opening} {how}: {sectors} sectors a request where {ideal} would do. {advice}")
            }
            FindingKind::BankConflict => {
                let advice = match strided {
                    Some(stride) if stride >= BANKS * BANK_BYTES / 4 => {
                        "Pad each row by one element, or let x choose the last index."
                    }
                    Some(_) => "Give neighbouring lanes neighbouring words.",
                    None => "Pad the rows, or permute the index, so that the lanes fall into different banks.",
                };
                let [ways, ideal] = [self.bank_ways, self.ideal_bank_ways].map(figure);
                format!(
                    "{opening} {how}: {ways} words of a request fall into one bank, where {ideal} would do. {advice}"
                )
            }
            _ => format!(
                "{opening} that collide: {} of a request's {} lanes meet at one address, and take turns. Combine \
                 their values in the subgroup first and let one lane do the atomic, or spread them over several copies.",
                figure(self.collisions),
                figure(self.active_lanes)
            ),
        }
    }
}

/// Accesses are alike if they have the same fault, memory and stride. Those that are alike must matter together, and
/// make one finding if they are on many lines, as the copies are that an optimiser makes.
pub(super) fn find(observed: &Observed, model: &Model, accesses: &[(usize, Access)]) -> Vec<Finding> {
    let (mut groups, mut numbers) = (Vec::<(FindingKind, Vec<(&Access, f64)>)>::new(), HashMap::new());
    for (index, access) in accesses {
        let is_mended =
            |kind| kind == FindingKind::AtomicContention && observed.is_elected(observed.work.accesses[*index].block);
        for (kind, cycles) in access.waste().into_iter().filter(|&(kind, _)| !is_mended(kind)) {
            let Some(cycles) = cycles.zip(access.all_requests()).map(|(cycles, requests)| cycles * requests) else {
                continue;
            };
            let number = *numbers.entry((kind, access.kind, &access.name, access.lane_stride)).or_insert(groups.len());
            groups.resize(groups.len().max(number + 1), (kind, Vec::new()));
            groups[number].1.push((access, cycles));
        }
    }
    let share = |members: &[(&Access, f64)]| model.share(members.iter().map(|(_, cycles)| cycles).sum());
    let (has_rows, mut findings) = (observed.work.local_size.is_some_and(|[_, height, _]| height > 1), Vec::new());
    for (kind, mut members) in groups.into_iter().filter(|(_, members)| share(members) >= LEAST_SHARE) {
        members.sort_by_key(|(access, _)| &access.place.listed);
        let by_line: Vec<_> = members.chunk_by(|left, right| left.0.place == right.0.place).collect();
        let has_few_lines = by_line.len() <= MOST_LINES_APART && members[0].0.place.line.is_some();
        for part in if has_few_lines { by_line } else { vec![&members[..]] } {
            let Some(&(worst, _)) = part.iter().rev().max_by(|left, right| left.1.total_cmp(&right.1)) else {
                continue;
            };
            let others = part.iter().map(|(access, _)| access.place.clone()).filter(|place| *place != worst.place);
            let text = worst.finding_in_words(kind, has_rows) + &same_at(others);
            findings.push(Finding { kind, place: worst.place.clone(), text, share_at_stake: Some(share(part)) });
        }
    }
    findings
}
