//! Writes the answer of `--why` for a terminal. The page shows the same sentences.

use std::collections::HashMap;
use std::fmt;

use shaderprof_base::printable;

use super::{Access, AccessKind, Finding, Space, Why};
use crate::Place;
use crate::format::{about, marked, quoted_code, with_commas, with_prefix};
use crate::table::Table;

pub(crate) const MODEL: &str = "Sectors of 32 bytes and 32 banks of 4 bytes are the memory model that NVIDIA \
    publishes; other GPUs are much like it.";
pub(crate) const ABOUT_GPUS: &str =
    "The findings are about GPUs. This software driver runs on the CPU, where mending them may gain nothing.";
/// Without `--full`, the table of accesses has at most this many rows.
const USUAL_ROWS: usize = 16;
const LISTED_PLACES: usize = 3;

/// The first few of some places, each once.
pub(super) fn list_places(places: &[Place]) -> String {
    let mut names: Vec<&str> = places.iter().map(Place::in_words).collect();
    names.dedup();
    let more = names.split_off(names.len().min(LISTED_PLACES)).len();
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

impl AccessKind {
    pub(super) fn with_preposition(self) -> &'static str {
        match self {
            Self::Load => "load from",
            Self::Store => "store to",
            Self::Atomic => "atomic on",
        }
    }
}

impl Finding {
    /// Its text, and what is at stake.
    pub(crate) fn in_words(&self) -> String {
        match self.share_at_stake {
            Some(share) => {
                format!("{} At stake: ~{:.0}% of a GPU's time.", self.text, (share * 100.0).clamp(1.0, 99.0))
            }
            None => self.text.clone(),
        }
    }
}

/// The accesses of one line that have the same figures, as a row of a table.
pub(crate) struct AccessRow<'a> {
    pub first: &'a Access,
    pub cells: [String; ACCESS_TITLES.len()],
}

pub(crate) const ACCESS_TITLES: [&str; 8] =
    ["access", "where", "count", "bytes", "lane stride", "sectors", "bank ways", "colliding"];

impl Why {
    /// The totals, the rates and the peaks, each with its label.
    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
        let (totals, bytes) = (&self.totals, |bytes: u64| with_prefix(bytes as f64, "B"));
        let operations = totals.operations.iter().map(|(name, &count)| format!("{} {name}", with_commas(count)));
        let operations = Some(operations.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty());
        let shared = Some(totals.shared_bytes()).filter(|&all| all > 0);
        let rates = |flops: f64, integers: f64, bytes: f64| {
            let [flops, integers, bytes] =
                [(flops, "FLOP/s"), (integers, "OP/s"), (bytes, "B/s")].map(|(rate, unit)| with_prefix(rate, unit));
            format!("{flops}, {integers} on integers, {bytes}")
        };
        let mut facts = vec![
            ("work", operations.map_or("no arithmetic".into(), |list| format!("{list} operations"))),
            (
                "bytes",
                format!(
                    "{} read, {} written, {} distinct{}",
                    bytes(totals.bytes_read),
                    bytes(totals.bytes_written),
                    marked(bytes(totals.footprint_bytes), totals.footprint_estimated),
                    shared.map_or(String::new(), |all| format!("; {} more to and from shared memory", bytes(all)))
                ),
            ),
            ("rates", rates(self.flops_per_s, self.integer_operations_per_s, self.bytes_per_s) + " asked for"),
        ];
        facts.extend(self.peak.as_ref().map(|peak| {
            let (measured, cache) =
                (rates(peak.flops_per_s, peak.integer_operations_per_s, peak.bytes_per_s), peak.bytes_per_s_for(0));
            let or_cache = format!(" from memory and {} from the fastest cache", with_prefix(cache, "B/s"));
            ("peaks", measured + if cache > peak.bytes_per_s { &or_cache } else { " from memory or from any cache" })
        }));
        facts
    }

    /// The rows of the table of accesses, in the order of the code.
    pub(crate) fn access_rows(&self) -> Vec<AccessRow<'_>> {
        let (mut groups, mut numbers) = (Vec::<(&Access, [String; 6], [u64; 2])>::new(), HashMap::new());
        for access in &self.accesses {
            let against = |own: Option<f64>, ideal: Option<f64>| {
                own.zip(ideal).map_or(String::new(), |(own, ideal)| format!("{} for {}", about(own), about(ideal)))
            };
            let stride = match access.lane_stride {
                Some(stride) => format!("{}{}", if stride < 0 { "-" } else { "" }, with_commas(stride.unsigned_abs())),
                None if access.active_lanes.is_some_and(|lanes| lanes > 1.0) => "varies".into(),
                None => String::new(),
            };
            let space = if access.space == Space::Shared && access.name != "shared memory" { "shared " } else { "" };
            let texts = [
                format!("{} {space}{}", access.kind.with_preposition(), access.name),
                access.place.place.clone().unwrap_or_default(),
                stride,
                against(access.sectors, access.ideal_sectors),
                against(access.bank_ways, access.ideal_bank_ways),
                access.collisions.map(about).unwrap_or_default(),
            ];
            let number = *numbers.entry(texts.clone()).or_insert(groups.len());
            groups.resize(groups.len().max(number + 1), (access, texts, [0; 2]));
            let [count, bytes] = &mut groups[number].2;
            (*count, *bytes) = (count.saturating_add(access.count), bytes.saturating_add(access.bytes));
        }
        let row =
            |(first, [what, place, stride, sectors, ways, colliding], [count, bytes]): (_, [String; 6], [u64; 2])| {
                AccessRow {
                    first,
                    cells: [
                        what,
                        place,
                        with_commas(count),
                        with_prefix(bytes as f64, "B"),
                        stride,
                        sectors,
                        ways,
                        colliding,
                    ],
                }
            };
        groups.into_iter().map(row).collect()
    }

    /// Says what a request is, and how many were looked at.
    pub(crate) fn sampling(&self) -> String {
        let logged = match self.sampled_share * 100.0 {
            100.0.. => "All were logged".into(),
            percent => format!("A random sample was logged, with {}% of the executions", about(percent.min(99.0))),
        };
        format!("A request is one instruction in up to {} lanes. {logged}; counts and bytes are exact.", self.lanes)
    }

    fn write_accesses(&self, formatter: &mut fmt::Formatter, full: bool) -> fmt::Result {
        let mut rows = self.access_rows();
        let (all, mut cycles) = (rows.len(), Vec::from_iter(rows.iter().map(|row| row.first.cycles())));
        cycles.sort_by(|left, right| right.total_cmp(left));
        if let Some(&least) = cycles.get(USUAL_ROWS - 1).filter(|_| !full) {
            rows.retain(|row| row.first.cycles() >= least);
            rows.truncate(USUAL_ROWS);
        }
        let mut table = Table::new(&ACCESS_TITLES[..2], &ACCESS_TITLES[2..]);
        table.omit(all - rows.len(), "replay --why");
        rows.into_iter().for_each(|row| table.row(row.cells));
        if table.is_empty() { Ok(()) } else { writeln!(formatter, "\n{table}{}\n{MODEL}", self.sampling()) }
    }

    /// Without `full`, a long table of accesses has only its costliest rows.
    pub(crate) fn write(&self, formatter: &mut fmt::Formatter, full: bool) -> fmt::Result {
        self.write_accesses(formatter, full)?;
        for sentence in &self.not_covered {
            writeln!(formatter, "Not covered: {}", printable(sentence))?;
        }
        writeln!(formatter)?;
        for (label, text) in self.facts() {
            writeln!(formatter, "{label:<9}{text}")?;
        }
        if let Some(verdict) = &self.verdict {
            writeln!(formatter, "\n{verdict}")?;
        }
        if self.findings.is_empty() {
            return writeln!(
                formatter,
                "\nThere is no finding: nothing that was looked at would waste much of a GPU's time."
            );
        }
        writeln!(formatter)?;
        for (finding, number) in self.findings.iter().zip(1..) {
            writeln!(formatter, "{number}. {}", printable(&finding.in_words()))?;
            if let Some(code) = &finding.place.code {
                writeln!(formatter, "       {}", printable(&quoted_code(code)))?;
            }
        }
        if self.is_software { writeln!(formatter, "{ABOUT_GPUS}") } else { Ok(()) }
    }
}
