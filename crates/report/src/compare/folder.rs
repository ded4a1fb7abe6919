//! The results of `compare` over a folder of shapes. The fields of these structures are that command's JSON.

use serde::Serialize;
use shaderprof_base::Nanoseconds;

use super::{Baseline, Candidate, Comparison, Evidence, Ratio, Refused, Sweep, Values, Verdict};
use crate::shapes::{SavedShape, ShapeList};
use crate::{SCHEMA, ShaderId};

/// What was found for one shape.
#[derive(Debug, Serialize)]
pub struct OfShape<T> {
    #[serde(flatten)]
    pub saved: SavedShape,
    /// Its part of the time that the compared shapes took in the program.
    pub weight: f64,
    #[serde(flatten)]
    pub result: T,
}

/// What the two kinds of result have in common.
#[derive(Debug, Serialize)]
pub struct Folder {
    pub schema: u32,
    pub device: String,
    pub driver: String,
    pub shader: ShaderId,
    pub with: Option<String>,
    /// The part of the program's GPU time that the compared shapes took.
    pub program_share: Option<f64>,
    #[serde(flatten)]
    pub evidence: Evidence,
    pub notes: Vec<String>,
}

/// One shader over all shapes, each by its weight.
#[derive(Clone, Debug, Serialize)]
pub struct Overall {
    pub ratio: Ratio,
    pub verdict: Verdict,
    /// The part of the program's GPU time that it is expected to save. A loss is negative.
    pub program_gain: Option<f64>,
    /// The files of the shapes on which it is slower.
    pub slower_shapes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct FolderComparison {
    #[serde(flatten)]
    pub folder: Folder,
    /// It is `None` if some shape was not checked, and no other differs.
    pub outputs_match: Option<bool>,
    #[serde(flatten)]
    pub overall: Option<Overall>,
    pub shapes: Vec<OfShape<Comparison>>,
}

#[derive(Debug, Serialize)]
pub struct FolderSweep {
    #[serde(flatten)]
    pub folder: Folder,
    /// Whether every combination that ran is right. It is `None` if some shape was not checked, and no other differs.
    #[serde(skip)]
    pub are_all_right: Option<bool>,
    /// The combinations that are right on every shape, fastest first. The first is the best single choice.
    pub ranked: Vec<RankedOverall>,
    /// The combinations that are wrong on some shape, and the others that some shape refused.
    pub wrong: Vec<WrongOverall>,
    pub refused: Vec<Refused>,
    /// What the best combination for each shape would give.
    pub best_of_each: Option<Overall>,
    pub shapes: Vec<OfShape<Sweep>>,
}

#[derive(Debug, Serialize)]
pub struct RankedOverall {
    pub values: Values,
    #[serde(flatten)]
    pub overall: Overall,
}

#[derive(Debug, Serialize)]
pub struct WrongOverall {
    pub values: Values,
    /// The files of the shapes on which it is wrong.
    pub shapes: Vec<String>,
}

/// A shape that the program ran only while the driver compiled weighs by its replay, which took `replayed`.
fn weigh<T>(results: Vec<(SavedShape, T)>, replayed: impl Fn(&T) -> Option<&Candidate>) -> (Vec<OfShape<T>>, f64) {
    let time = |(saved, result): &(SavedShape, T)| {
        let by_replay = || Some(replayed(result)?.timing.as_ref()?.old_gpu_ns.median.0 as f64 * saved.calls as f64);
        saved.program_ns.map(|ns| ns.0 as f64).or_else(by_replay).unwrap_or(0.0).max(1.0)
    };
    let whole: f64 = results.iter().map(time).sum();
    let of_shape = |pair| OfShape { weight: time(&pair) / whole, saved: pair.0, result: pair.1 };
    (results.into_iter().map(of_shape).collect(), whole)
}

impl Folder {
    fn new(list: &ShapeList, first: Option<&Baseline>, with: Option<String>, compared_ns: f64) -> Self {
        let (device, driver) = first.map(|first| (first.device.clone(), first.driver.clone())).unwrap_or_default();
        let share = |Nanoseconds(all): Nanoseconds| (compared_ns / all as f64).min(1.0);
        let (program_share, evidence) = (list.program_gpu_ns.map(share), Evidence::default());
        Self {
            schema: SCHEMA,
            device,
            driver,
            shader: list.shader.clone(),
            with,
            program_share,
            evidence,
            notes: list.all_notes(),
        }
    }

    /// It gives `None` unless `candidate` has been timed on every shape.
    fn overall<'a, T>(
        &self,
        shapes: &'a [OfShape<T>],
        candidate: impl Fn(&'a T) -> Option<&'a Candidate>,
    ) -> Option<Overall> {
        let timed = shapes.iter().map(|shape| Some((shape, candidate(&shape.result)?.timing.as_ref()?)));
        let timed = timed.collect::<Option<Vec<_>>>()?;
        let ratio = Ratio::weighted(timed.iter().map(|(shape, timing)| (shape.weight, timing.ratio)))?;
        let slower = timed.iter().filter(|(_, timing)| timing.verdict == Verdict::Slower);
        Some(Overall {
            ratio,
            verdict: ratio.verdict(),
            program_gain: self.program_share.map(|share| share * (1.0 - ratio.estimate)),
            slower_shapes: slower.map(|(shape, _)| shape.saved.file.clone()).collect(),
        })
    }
}

impl FolderComparison {
    pub fn new(list: &ShapeList, with: String, results: Vec<(SavedShape, Comparison)>) -> Self {
        let (shapes, compared_ns) = weigh(results, |result| Some(&result.candidate));
        let folder = Folder::new(list, shapes.first().map(|shape| &shape.result.baseline), Some(with), compared_ns);
        let has = |wanted| shapes.iter().any(|shape| shape.result.candidate.outputs_match == wanted);
        let outputs_match =
            if has(Some(false)) { Some(false) } else { (!list.is_partly_paired && !has(None)).then_some(true) };
        Self { overall: folder.overall(&shapes, |result| Some(&result.candidate)), folder, outputs_match, shapes }
    }
}

impl FolderSweep {
    pub fn new(list: &ShapeList, with: Option<String>, results: Vec<(SavedShape, Sweep)>) -> Self {
        let (shapes, compared_ns) = weigh(results, Sweep::best);
        let folder = Folder::new(list, shapes.first().map(|shape| &shape.result.baseline), with, compared_ns);
        let (mut wrong, mut refused) = (Vec::<WrongOverall>::new(), Vec::<Refused>::new());
        for (shape, tried) in shapes.iter().flat_map(|shape| shape.result.wrong.iter().map(move |tried| (shape, tried)))
        {
            match wrong.iter_mut().find(|known| known.values == tried.values) {
                Some(known) => known.shapes.push(shape.saved.file.clone()),
                None => {
                    wrong.push(WrongOverall { values: tried.values.clone(), shapes: vec![shape.saved.file.clone()] })
                }
            }
        }
        for (shape, Refused { values, reason }) in
            shapes.iter().flat_map(|shape| shape.result.refused.iter().map(move |own| (shape, own)))
        {
            if !wrong
                .iter()
                .map(|known| &known.values)
                .chain(refused.iter().map(|known| &known.values))
                .any(|known| known == values)
            {
                refused
                    .push(Refused { values: values.clone(), reason: format!("on {}, {reason}", shape.saved.name()) });
            }
        }
        let rank = |values: &Values| {
            let overall = folder.overall(&shapes, |sweep| sweep.candidate(values))?;
            Some(RankedOverall { values: values.clone(), overall })
        };
        let tried = shapes.first().into_iter().flat_map(|first| &first.result.ranked);
        let mut ranked = Vec::from_iter(tried.filter_map(|tried| rank(&tried.values)));
        ranked.sort_by(|left, right| left.overall.ratio.estimate.total_cmp(&right.overall.ratio.estimate));
        let are_all_right = if wrong.is_empty() { (!list.is_partly_paired).then_some(true) } else { Some(false) };
        Self {
            are_all_right,
            best_of_each: folder.overall(&shapes, Sweep::best),
            folder,
            ranked,
            wrong,
            refused,
            shapes,
        }
    }

    /// Takes the first of `ranked` as it has been timed afresh, on each shape where it was right again.
    pub fn set_fresh_times(&mut self, fresh: Vec<Option<Candidate>>) {
        let of_shape = |(shape, result): (&OfShape<Sweep>, _)| OfShape {
            saved: shape.saved.clone(),
            weight: shape.weight,
            result,
        };
        let fresh = Vec::from_iter(self.shapes.iter().zip(fresh).map(of_shape));
        let Some((best, others)) = self.ranked.split_first_mut() else { return };
        let Some(overall) = self.folder.overall(&fresh, Option::as_ref) else {
            // A race has shown itself only now.
            self.are_all_right = Some(false);
            let shapes = fresh.iter().filter(|shape| shape.result.is_none()).map(|shape| shape.saved.file.clone());
            return self.wrong.push(WrongOverall { values: self.ranked.remove(0).values, shapes: shapes.collect() });
        };
        for other in others {
            other.overall.verdict = other.overall.verdict.at_best(overall.verdict);
        }
        best.overall = overall;
    }
}
