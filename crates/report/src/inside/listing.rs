//! Lays the cost of each instruction over a text: the source, the disassembly, or GLSL made from the module.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shaderprof_analysis::{Entries, Measurement};
use shaderprof_base::Ticks;
use shaderprof_spirv::{Location, Specialized, Step, Structure};

use super::decompiled::{self, Text};
use super::regions::{file_name, shown_as};
use super::{Inside, Share, descriptions, places, sources};

/// The cost of one line of the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    /// The line's share without what it calls. It is a part of its region's share, by counts and instruction weights.
    #[serde(flatten)]
    pub share: Share,
    /// How often invocations ran the line's most frequent part.
    pub count: u64,
    pub active_lanes: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListingKind {
    Source,
    Glsl,
    Disassembly,
}

/// A text of the shader, with the cost of each line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub kind: ListingKind,
    pub file: String,
    pub lines: Vec<ListingLine>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListingLine {
    pub number: u32,
    pub text: String,
    #[serde(flatten)]
    pub share: Share,
    /// How often invocations ran the line, or `None` if it has no code.
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_lanes: Option<f64>,
    /// The ids of the innermost regions that ran the line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<usize>,
    /// The part of the line's share that each of `regions` has. A function's line has a part for each of its calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub region_shares: Vec<f64>,
}

#[derive(Default)]
struct LineCost {
    ticks: Ticks<f64>,
    entries: Entries,
    /// The line's ticks in each of the shown regions that ran it.
    by_region: BTreeMap<usize, Ticks<f64>>,
}

/// Sums the costs of instructions by the lines that they are on.
struct Annotator<'a> {
    measurement: &'a Measurement,
    /// Each instruction, with the fraction of its block's ticks that it takes.
    steps: Vec<(Step, f64)>,
    /// For each block, its ticks in each region that it ran in.
    block_parts: Vec<Vec<(usize, Ticks<f64>)>>,
    /// For each region, the one that stands for it in the tree that is shown.
    shown: Vec<usize>,
}

impl Listing {
    /// Names one of the listing's lines, so that a reader can find it.
    pub fn place(&self, line: u32) -> String {
        match self.kind {
            ListingKind::Source => format!("{}:{line}", file_name(&self.file)),
            ListingKind::Glsl => format!("GLSL line {line}"),
            ListingKind::Disassembly => format!("disassembly line {line}"),
        }
    }
}

impl<'a> Annotator<'a> {
    fn new(measurement: &'a Measurement, structure: &Structure) -> Self {
        let mut weights = vec![0.0; measurement.blocks.len()];
        for step in structure.steps() {
            weights[step.block] += f64::from(step.weight);
        }
        let fraction = |step: &Step| f64::from(step.weight) / weights[step.block].max(f64::MIN_POSITIVE);
        Self {
            measurement,
            steps: structure.steps().map(|step| (step, fraction(&step))).collect(),
            block_parts: measurement.ticks_by_region(),
            shown: shown_as(&measurement.regions),
        }
    }

    fn charge(&self, cost: &mut LineCost, region: usize, ticks: Ticks<f64>) {
        cost.ticks += ticks;
        if let Some(&shown) = self.shown.get(region) {
            *cost.by_region.entry(shown).or_default() += ticks;
        }
    }

    fn costs<K: Ord>(&self, line_of: impl Fn(&Step) -> Option<K>) -> BTreeMap<K, LineCost> {
        let mut costs = BTreeMap::<K, LineCost>::new();
        for (step, fraction) in &self.steps {
            let Some(line) = line_of(step) else { continue };
            let (cost, entries) = (costs.entry(line).or_default(), self.measurement.blocks[step.block].entries);
            for &(region, ticks) in &self.block_parts[step.block] {
                self.charge(cost, region, ticks * *fraction);
            }
            if entries.lanes > cost.entries.lanes {
                cost.entries = entries;
            }
        }
        costs
    }

    /// Code without a line, such as a compiler's own function, is charged to the nearest place around it that has one.
    fn charge_callers(&self, costs: &mut BTreeMap<Location, LineCost>, structure: &Structure) {
        let mut places: Vec<Option<Location>> = Vec::with_capacity(structure.nodes.len());
        for node in &structure.nodes {
            places.push(node.location.or(node.parent.and_then(|parent| places[parent])));
        }
        for (step, fraction) in self.steps.iter().filter(|(step, _)| step.location.is_none()) {
            for &(region, ticks) in &self.block_parts[step.block] {
                if let Some(&Some(place)) = places.get(region) {
                    self.charge(costs.entry(place).or_default(), region, ticks * *fraction);
                }
            }
        }
    }

    fn line(&self, number: u32, text: String, cost: Option<&LineCost>) -> ListingLine {
        let Some(cost) = cost else { return ListingLine { number, text, ..ListingLine::default() } };
        let part = |(&region, &ticks)| (region, Share::of(Some(ticks), self.measurement).value());
        let (regions, region_shares) = cost.by_region.iter().map(part).unzip();
        ListingLine {
            number,
            text,
            share: Share::of(Some(cost.ticks), self.measurement),
            count: Some(cost.entries.lanes),
            active_lanes: cost.entries.active_lanes(),
            regions,
            region_shares,
        }
    }

    fn decompiled_listing(&self, kind: ListingKind, file: &str, text: &Text) -> Listing {
        let costs = self.costs(|step| text.by_position.get(&step.position).copied());
        let lines =
            text.lines.iter().zip(1..).map(|(line, number)| self.line(number, line.clone(), costs.get(&number)));
        Listing { kind, file: file.into(), lines: lines.collect() }
    }
}

impl Inside {
    /// Adds the lines and the listings. Source that the module does not embed is looked for in `folders`.
    pub fn annotate(&mut self, measurement: &Measurement, structure: &Structure, folders: &[PathBuf]) {
        if !measurement.is_of(structure) {
            return;
        }
        let (annotator, files) = (Annotator::new(measurement, structure), structure.files());
        let mut costs = annotator.costs(|step| step.location);
        annotator.charge_callers(&mut costs, structure);
        let line = |(location, cost): (&Location, &LineCost)| Line {
            file: files[location.file].path.clone(),
            line: location.line,
            share: Share::of(Some(cost.ticks), measurement),
            count: cost.entries.lanes,
            active_lanes: cost.entries.active_lanes(),
        };
        self.lines = Some(costs.iter().map(line).collect());

        let mut embedded = sources::embedded(files);
        for (file, source) in files.iter().enumerate() {
            let in_file = Location { file, line: 0 }..=Location { file, line: u32::MAX };
            let Some((last, _)) = costs.range(in_file).next_back() else { continue };
            // glslang 12 mangles embedded text that is not ASCII, and can lose a line's end with it. The file on the
            // disk is then the better source.
            let (own, is_mangled) = (embedded.remove(&source.path), source.text.contains(char::REPLACEMENT_CHARACTER));
            let found = own.clone().filter(|_| !is_mangled).or_else(|| {
                let (path, lines) = sources::on_disk(&source.path, folders)?;
                let warning = if lines.len() < last.line as usize {
                    "It is shorter than the one that was compiled"
                } else {
                    "Lines are wrong if it has changed since it was compiled"
                };
                self.notes.push(format!("{} was read from the disk. {warning}.", path.display()));
                Some(lines)
            });
            let Some(lines) = found.or(own) else {
                self.notes.push(format!(
                    "{} is neither in the module nor on the disk; give its folder with --source-dir.",
                    source.path
                ));
                continue;
            };
            let lines =
                lines.into_iter().map(|(line, text)| annotator.line(line, text, costs.get(&Location { file, line })));
            self.listings.push(Listing {
                kind: ListingKind::Source,
                file: source.path.clone(),
                lines: lines.collect(),
            });
        }
        if let Some(root) = &mut self.regions {
            root.describe(&mut descriptions::describe(structure, measurement));
        }
        if self.listings.is_empty() {
            if costs.is_empty() {
                self.how_to_get_lines = Some(places::how_to_get_lines(structure.generator()));
                self.notes.extend(self.how_to_get_lines.clone());
            }
            self.add_decompiled_listings(&annotator, structure);
        }
    }

    fn add_decompiled_listings(&mut self, annotator: &Annotator, structure: &Structure) {
        let blocks = &annotator.measurement.blocks;
        let mut specialized = structure.specialized().unwrap_or_else(|error| {
            self.notes.push(error.note("The listing has the code for every specialization"));
            Specialized { module: structure.bare_module(true).to_bytes(), is_killed: vec![false; blocks.len()] }
        });
        // The optimiser also removes code that runs to no effect, and that has a cost to show.
        specialized
            .is_killed
            .iter_mut()
            .zip(blocks)
            .for_each(|(is_killed, block)| *is_killed &= block.entries.lanes == 0);
        let glsl = decompiled::glsl(structure, &specialized).map_err(|reason| self.notes.push(reason));
        let (disassembly, note) = decompiled::disassembly(structure, &specialized);
        self.notes.extend(note);
        let glsl = glsl.map(|text| (ListingKind::Glsl, "GLSL, by SPIRV-Cross", text));
        for (kind, file, text) in glsl.into_iter().chain([(ListingKind::Disassembly, "disassembly", disassembly)]) {
            let listing = annotator.decompiled_listing(kind, file, &text);
            let place = |position| text.by_position.get(&position).map(|&line| listing.place(line));
            if let Some(root) = &mut self.regions {
                root.fill_missing_places(&place);
            }
            if self.listings.is_empty() {
                self.decompiled_lines = text.by_position;
            }
            self.listings.push(listing);
        }
    }
}
