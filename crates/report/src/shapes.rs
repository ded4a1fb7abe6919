//! The shapes in which a program ran one shader, with their times. `capture --all-shapes` saves this list as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use shaderprof_base::{DriverTraits, Nanoseconds, printable, statistics, volume};
use shaderprof_capture::Shape;
use shaderprof_trace::ShapeCalls;

use crate::format::{counted, groups, percent, time, with_commas, with_prefix, write_notes};
use crate::table::Table;
use crate::{Durations, SCHEMA, ShaderId, Spread};

/// The costliest shapes are kept until they have this part of the shader's time, or until there are this many.
const COVERAGE: f64 = 0.99;
pub const MAX_SHAPES: usize = 32;
/// Times vary widely if, without the outer tenths, the longest is this many times the shortest.
const WIDE_SPREAD: f64 = 2.0;

/// Other releases read this file, so only add fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShapeList {
    pub schema: u32,
    pub shader: ShaderId,
    /// All of the program's GPU time, without what first uses took beyond the usual.
    pub program_gpu_ns: Option<Nanoseconds>,
    /// The costliest is first.
    pub shapes: Vec<SavedShape>,
    pub left_out: LeftOut,
    /// A comparison lacks some of the work of one of its two builds.
    #[serde(skip)]
    pub is_partly_paired: bool,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedShape {
    /// The name of its capture, in the same folder.
    pub file: String,
    pub shape: Shape,
    /// Its place among the shapes, in the order in which the program first ran them.
    pub order: usize,
    pub calls: u64,
    /// The time of all its calls in the program, if any call's could be told from compiling.
    pub program_ns: Option<Nanoseconds>,
    pub call_ns: Option<Spread>,
    pub varies_widely: bool,
}

/// The shapes that have no capture.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LeftOut {
    pub shapes: u64,
    pub calls: u64,
    /// Their part of the shader's time.
    pub share: f64,
}

/// A shape that is worth a capture.
pub struct WantedShape<'a> {
    pub calls: &'a ShapeCalls,
    pub saved: SavedShape,
    /// Its part of the shader's time.
    pub share: f64,
}

impl SavedShape {
    fn of(order: usize, ShapeCalls { shape, calls, .. }: &ShapeCalls, driver: DriverTraits) -> Self {
        let times = statistics::sorted(calls.iter().filter_map(|&(_, time)| Some(time?.0 as f64)));
        // A call without a time of its own counts as a usual one.
        let tenth = times.len() / 10;
        let total = |usual: f64| {
            // A software driver's longest calls have usually waited for a core.
            let but_longest = times[times.len().saturating_sub(1 + tenth.max(1))];
            let most = if driver.is_software { but_longest.max(WIDE_SPREAD * usual) } else { f64::INFINITY };
            times.iter().map(|time| time.min(most)).sum::<f64>() + usual * (calls.len() - times.len()) as f64
        };
        Self {
            file: String::new(),
            shape: shape.clone(),
            order,
            calls: calls.len() as u64,
            program_ns: statistics::lower_median(times.iter().copied()).map(|usual| Nanoseconds(total(usual) as u64)),
            call_ns: Durations::from_iter(calls.iter().filter_map(|&(_, time)| time)).spread(),
            varies_widely: times.len() > 1 && times[times.len() - 1 - tenth] > WIDE_SPREAD * times[tenth],
        }
    }

    fn workgroups(&self) -> f64 {
        self.calls as f64 * self.shape.groups.map_or(1, volume) as f64
    }

    pub fn name(&self) -> &str {
        self.file.strip_suffix(".spcap").unwrap_or(&self.file)
    }

    /// A sentence for a shape whose one capture may not stand for all its calls.
    pub(crate) fn note(&self) -> Option<String> {
        let Spread { p5, p95, .. } = self.call_ns.filter(|_| self.varies_widely)?;
        Some(format!(
            "The times of {} vary widely in the program, from {} to {}. Its work may depend on its data or its push \
             constants, and the capture is of its middle call.",
            self.name(),
            time(p5),
            time(p95)
        ))
    }
}

impl ShapeList {
    /// Gives a list without shapes, and the shapes to capture for it.
    pub fn plan(
        shader: ShaderId,
        program_gpu_ns: Nanoseconds,
        driver: DriverTraits,
        all: &[ShapeCalls],
    ) -> (Self, Vec<WantedShape<'_>>) {
        let saved = Vec::from_iter(all.iter().enumerate().map(|(order, calls)| SavedShape::of(order, calls, driver)));
        // A shape that ran only while the driver compiled is taken to be as slow, for each workgroup, as the slowest.
        let rates = saved.iter().filter_map(|saved| Some(saved.program_ns?.0 as f64 / saved.workgroups().max(1.0)));
        let rate = rates.reduce(f64::max).unwrap_or(1.0);
        let cost = |saved: &SavedShape| saved.program_ns.map_or(rate * saved.workgroups(), |ns| ns.0 as f64);
        let whole = saved.iter().map(cost).sum::<f64>().max(f64::MIN_POSITIVE);
        let wanted =
            all.iter().zip(saved).map(|(calls, saved)| WantedShape { calls, share: cost(&saved) / whole, saved });
        let mut wanted = Vec::from_iter(wanted);
        wanted.sort_by(|left, right| right.share.total_cmp(&left.share));

        let mut covered = 0.0;
        let is_needed = |shape: &&WantedShape| {
            let before = covered;
            covered += shape.share;
            before < COVERAGE
        };
        let kept = wanted.iter().take(MAX_SHAPES).take_while(is_needed).count();
        let mut list = Self { schema: SCHEMA, shader, program_gpu_ns: Some(program_gpu_ns), ..Self::default() };
        for shape in wanted.split_off(kept) {
            list.leave_out(&shape);
        }
        for (shape, number) in wanted.iter_mut().zip(1..) {
            shape.saved.file = format!("shape-{number:02}.spcap");
        }
        (list, wanted)
    }

    pub fn leave_out(&mut self, WantedShape { saved, share, .. }: &WantedShape) {
        let LeftOut { shapes, calls, share: all } = self.left_out;
        self.left_out = LeftOut { shapes: shapes + 1, calls: calls + saved.calls, share: all + share };
    }

    /// The notes on the list as a whole, and on each shape.
    pub fn all_notes(&self) -> Vec<String> {
        let LeftOut { shapes, calls, share } = self.left_out;
        let limit =
            if self.shapes.len() == MAX_SHAPES { format!(" The limit is {MAX_SHAPES} shapes.") } else { String::new() };
        let left_out = (shapes > 0).then(|| {
            let (shapes, calls) = (counted(shapes, "shape is", "shapes are"), counted(calls, "call", "calls"));
            format!("{shapes} left out, with {calls} and {} of the shader's time.{limit}", percent(Some(share)))
        });
        left_out.into_iter().chain(self.notes.clone()).chain(self.shapes.iter().filter_map(SavedShape::note)).collect()
    }
}

pub(crate) const SHAPE_COLUMNS: [&str; 4] = ["shape", "workgroups", "constants", "data"];

/// A shape does not hold a constant's type. Small bits are a count, and large ones are more likely a float.
fn constant_in_words(id: u32, bits: u64) -> String {
    if bits < 1 << 24 { format!("{id}={bits}") } else { format!("{id}={bits:#x}") }
}

/// The cells of [`SHAPE_COLUMNS`]. Constants that `all` shapes have alike are left out.
pub(crate) fn shape_cells<'a>(saved: &SavedShape, all: impl Iterator<Item = &'a SavedShape> + Clone) -> [String; 4] {
    let Shape { groups: counts, specialization, extents } = &saved.shape;
    let differs =
        |&(id, bits): &(&u32, &u64)| all.clone().any(|other| other.shape.specialization.get(id) != Some(bits));
    let constants =
        Vec::from_iter(specialization.iter().filter(differs).map(|(id, &bits)| constant_in_words(*id, bits)));
    let [bytes, texels] =
        [|extent: &shaderprof_capture::Extent| extent.bytes, |extent: &shaderprof_capture::Extent| extent.texels]
            .map(|of| extents.iter().map(of).fold(0, u64::saturating_add));
    let sizes =
        [(bytes > 0).then(|| with_prefix(bytes as f64, "B")), (texels > 0).then(|| with_commas(texels) + " texels")];
    let or_dash = |parts: Vec<String>, separator| if parts.is_empty() { "-".into() } else { parts.join(separator) };
    [
        saved.name().into(),
        groups(*counts),
        or_dash(constants, " "),
        or_dash(sizes.into_iter().flatten().collect(), ", "),
    ]
}

impl fmt::Display for ShapeList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shapes = counted(self.shapes.len() as u64, "shape", "shapes");
        writeln!(formatter, "{shapes} of {}\n", printable(&self.shader.name))?;
        let mut table = Table::new(&SHAPE_COLUMNS, &["calls", "median", "time"]);
        for saved in &self.shapes {
            let figures =
                [with_commas(saved.calls), time(saved.call_ns.map(|spread| spread.median)), time(saved.program_ns)];
            table.row(shape_cells(saved, self.shapes.iter()).into_iter().chain(figures));
        }
        write!(formatter, "{table}")?;
        write_notes(formatter, &self.all_notes())
    }
}

#[cfg(test)]
mod tests {
    use shaderprof_base::DispatchId;

    use super::*;

    fn shape(groups: u32, times: &[Option<u64>]) -> ShapeCalls {
        let calls = times.iter().map(|time| (DispatchId(0), time.map(Nanoseconds))).collect();
        ShapeCalls {
            shape: Shape { groups: Some([groups, 1, 1]), ..Shape::default() },
            hash: Default::default(),
            calls,
        }
    }

    #[test]
    fn the_shapes_with_the_last_percent_are_left_out_and_a_first_use_counts_as_a_usual_call() {
        let all = [shape(1, &[Some(5)]), shape(2, &[None, Some(400), Some(400)]), shape(3, &[Some(10), Some(90)])];
        let (list, wanted) = ShapeList::plan(ShaderId::default(), Nanoseconds(2000), DriverTraits::default(), &all);
        let kept = wanted
            .iter()
            .map(|shape| (shape.saved.order, shape.saved.program_ns.unwrap().0, shape.saved.varies_widely));
        assert_eq!(Vec::from_iter(kept), [(1, 1200, false), (2, 100, true)]);
        assert_eq!((list.left_out.shapes, list.left_out.calls), (1, 1));
    }

    #[test]
    fn no_more_shapes_than_the_limit_are_kept() {
        let all = Vec::from_iter((1..=64).map(|groups| shape(groups, &[Some(10)])));
        let (list, wanted) = ShapeList::plan(ShaderId::default(), Nanoseconds(640), DriverTraits::default(), &all);
        assert_eq!((wanted.len(), list.left_out.share), (MAX_SHAPES, 0.5));
    }
}
