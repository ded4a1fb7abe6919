//! Writes zones, regions and listings for a terminal.

use std::fmt;

use shaderprof_base::{Nanoseconds, Ticks, printable};

use super::{Inside, Listing, ListingKind, Region, Share, Zone};
use crate::format::{percent, time};
use crate::table::Table;

/// A tree or a listing that has more rows than this shows only its costliest parts, unless all is asked for.
const WHOLE_TREE: usize = 40;
const WHOLE_LISTING: usize = 100;
const COSTLIEST_LINES: usize = 16;
const CONTEXT_LINES: usize = 1;
/// A share below this never counts among the costliest.
const NEGLIGIBLE: f64 = 0.002;
const WIDEST_LINE: usize = 140;

struct Text<'a> {
    inside: &'a Inside,
    full: bool,
}

impl Inside {
    /// The tables as text, each after an empty line. Without `full`, long trees and listings are cut to their costliest
    /// parts.
    pub fn text(&self, full: bool) -> impl fmt::Display {
        Text { inside: self, full }
    }
}

impl Share {
    /// The share as a percentage, with a `~` before it if it is an estimate.
    pub fn text(self, is_estimate: bool) -> String {
        let mark = if self.estimated_share.is_some() || (is_estimate && self.share.is_some()) { "~" } else { "" };
        format!("{mark}{}", percent(self.share.or(self.estimated_share)))
    }
}

fn or_blank<T: ToString>(value: Option<T>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn lanes(active: Option<f64>) -> String {
    or_blank(active.map(|lanes| format!("{lanes:.1}")))
}

/// Orders the zones so that each follows the one around it, and gives each one's depth.
fn nested(zones: &[Zone]) -> Vec<(usize, &Zone)> {
    let path = |index: usize| {
        let mut path: Vec<usize> =
            std::iter::successors(Some(index), |&zone| zones[zone].parent).take(zones.len()).collect();
        path.reverse();
        path
    };
    let mut paths: Vec<(Vec<usize>, &Zone)> = (0..zones.len()).map(path).zip(zones).collect();
    paths.sort_by(|left, right| left.0.cmp(&right.0));
    paths.into_iter().map(|(path, zone)| (path.len() - 1, zone)).collect()
}

impl Text<'_> {
    fn zones(&self) -> Table {
        let mut table = Table::new(&["zone"], &["share", "own", "count", "lanes", "mean ticks", "mean time"]);
        for (depth, zone) in nested(&self.inside.zones) {
            table.row([
                format!("{}{}", "  ".repeat(depth), zone.name),
                zone.share.text(false),
                percent(zone.own_share),
                zone.count.map_or("-".into(), |count| count.to_string()),
                lanes(zone.active_lanes),
                zone.mean_ticks.map_or("-".into(), |Ticks(ticks)| format!("{ticks:.0}")),
                time(zone.mean_ns.map(|mean| Nanoseconds(mean.0.round()).whole())),
            ]);
        }
        table
    }

    fn write_regions(&self, formatter: &mut fmt::Formatter, root: &Region) -> fmt::Result {
        let entered: Vec<(usize, &Region)> =
            root.walk().filter(|(depth, region)| self.full || region.count > 0 || *depth == 0).collect();
        let mut shares: Vec<f64> = entered.iter().map(|(_, region)| region.share.value()).collect();
        shares.sort_by(|left, right| right.total_cmp(left));
        let least = shares.get(WHOLE_TREE).filter(|_| !self.full).map_or(-1.0, |&share| share.max(NEGLIGIBLE));
        let mut table = Table::new(&["region", "where"], &["share", "own", "count", "iterations", "lanes"]);
        let has_source = self.inside.listings.iter().any(|listing| listing.kind == ListingKind::Source);
        let mut hidden = root.walk().count();
        for (depth, region) in entered.into_iter().filter(|(depth, region)| region.share.value() > least || *depth == 0)
        {
            hidden -= 1;
            table.row([
                format!("{}{}", "  ".repeat(depth), region.name),
                region.place.clone().unwrap_or_default(),
                region.share.text(region.estimated),
                percent(region.own_share),
                region.count.to_string(),
                or_blank(region.iterations),
                lanes(region.active_lanes),
            ]);
            if let Some(description) = region.description.as_deref().filter(|_| !has_source) {
                table.remark(description);
            }
        }
        write!(formatter, "\n{table}")?;
        if hidden > 0 {
            writeln!(formatter, "and {hidden} that cost little or never ran; --full shows them")?;
        }
        if root.walk().any(|(_, region)| region.estimated && region.share.share.is_some()) {
            writeln!(formatter, "~ too short to time: an estimate from counts and instruction weights")?;
        }
        Ok(())
    }

    fn write_listing(&self, formatter: &mut fmt::Formatter, listing: &Listing) -> fmt::Result {
        let lines = &listing.lines;
        let mut shown = vec![self.full || lines.len() <= WHOLE_LISTING; lines.len()];
        let mut costliest: Vec<usize> =
            (0..lines.len()).filter(|&index| lines[index].share.value() >= NEGLIGIBLE).collect();
        costliest.sort_by(|&left, &right| lines[right].share.value().total_cmp(&lines[left].share.value()));
        for &index in costliest.iter().take(COSTLIEST_LINES) {
            shown[index.saturating_sub(CONTEXT_LINES)..lines.len().min(index + CONTEXT_LINES + 1)].fill(true);
        }
        let cut = if shown.contains(&false) { ", its costliest lines; --full shows all" } else { "" };
        writeln!(formatter, "\n{}{cut}", printable(&listing.file))?;
        let count_width = lines.iter().map(|line| or_blank(line.count).len()).max().unwrap_or(0).max("count".len());
        writeln!(formatter, "{:>7}  {:>count_width$}  lanes   line", "share", "count")?;
        for (index, line) in lines.iter().enumerate().filter(|&(index, _)| shown[index]) {
            if index > 0 && !shown[index - 1] {
                writeln!(formatter, "{:>1$}", "...", count_width + 23)?;
            }
            let share = if line.share.value() > 0.0 { line.share.text(true) } else { String::new() };
            let mut code = printable(&line.text.replace('\t', "    "));
            if let Some((end, _)) = code.char_indices().nth(WIDEST_LINE).filter(|_| !self.full) {
                code.replace_range(end.., "...");
            }
            let (count, lanes) = (or_blank(line.count), lanes(line.active_lanes));
            let row = format!("{share:>7}  {count:>count_width$}  {lanes:>5}  {:>5}  {code}", line.number);
            writeln!(formatter, "{}", row.trim_end())?;
        }
        Ok(())
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let zones = self.zones();
        if !zones.is_empty() {
            write!(formatter, "\n{zones}")?;
        }
        let Some(root) = &self.inside.regions else { return Ok(()) };
        self.write_regions(formatter, root)?;
        let is_idle = |listing: &Listing| {
            listing.kind == ListingKind::Source && listing.lines.iter().all(|line| line.share.value() == 0.0)
        };
        let mut listings = self.inside.listings.iter().filter(|listing| self.full || !is_idle(listing));
        listings.try_for_each(|listing| self.write_listing(formatter, listing))?;
        match root.slowest_loop() {
            Some(slowest) => {
                let place = printable(slowest.place.as_deref().unwrap_or("an unknown line"));
                writeln!(
                    formatter,
                    "\nThe slowest loop is at {place}: {} of the shader.",
                    slowest.share.text(slowest.estimated)
                )
            }
            None => writeln!(formatter, "\nThe shader ran no loop."),
        }
    }
}
