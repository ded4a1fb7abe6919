//! Runs the captured shader with other values for its specialization constants.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use shaderprof_base::SpecConstant;
use shaderprof_capture::{Grid, Shader};
use shaderprof_replay::Error;
use shaderprof_replay::variants::{Variant, local_size};
use shaderprof_report::compare::{Refused, Sweep, Tried, Values};
use shaderprof_spirv::{Module, Scalar, Specializable};

use super::measure::{Session, WrongOutputs};
use super::options::Options;
use super::registers::{self, WithShaders};
use crate::errors::InFile;
use crate::progress::Progress;
use crate::worker::Job;

const MAX_COMBINATIONS: usize = 1024;

/// The values to try for one constant. They are text, because only the module knows their type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axis {
    pub id: u32,
    pub values: Vec<String>,
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(id, values): (&str, &str)| {
            let values: Vec<String> = values.split(',').map(|value| value.trim().to_owned()).collect();
            Some(Self { id: id.trim().parse().ok()?, values }).filter(|axis| !axis.values.contains(&String::new()))
        };
        text.split_once('=').and_then(parse).ok_or("give a constant's id and its values, such as 0=32,64,128")
    }
}

/// One value for each constant's id, as its type and its bits.
type Combination = BTreeMap<u32, (Scalar, u64)>;

fn as_json(combination: &Combination) -> Values {
    let value = |text: String| serde_json::from_str(&text).unwrap_or_else(|_| text.into());
    combination.iter().map(|(&id, &(scalar, bits))| (id, value(scalar.text(bits)))).collect()
}

/// Compares every combination of the axes' values with the capture's own values.
pub fn sweep(options: &Options, axes: &[Axis], progress: &dyn Progress) -> Result<Sweep> {
    let job = SweepJob { options: options.clone(), axes: axes.to_vec() };
    registers::run(&job, options, progress).map(|(sweep, targets)| Sweep { targets, ..sweep })
}

#[derive(Serialize, Deserialize)]
pub struct SweepJob {
    options: Options,
    axes: Vec<Axis>,
}

impl Job for SweepJob {
    const NAME: &str = "sweep";
    type Output = WithShaders<Sweep>;

    fn run(self, progress: &dyn Progress) -> Result<Self::Output> {
        try_combinations(&Session::open(&self.options, progress)?, &self.axes)
    }
}

fn try_combinations(session: &Session, axes: &[Axis]) -> Result<WithShaders<Sweep>> {
    let (path, captured) = (&session.options.file, &session.input.dispatch().shader);
    let constants = Module::parse(&captured.module).in_file(path)?.specializable();
    let own = |(&id, constant): (&u32, &Specializable)| {
        (id, (constant.scalar, captured.constant(id).unwrap_or(constant.default)))
    };
    let mut old: Combination = constants.iter().map(own).collect();
    let combinations = combinations(axes, &constants, &old).in_file(path)?;
    old.retain(|id, _| axes.iter().any(|axis| axis.id == *id));

    let (mut variants, mut values, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for combination in &combinations {
        match variant(session, combination) {
            Ok(variant) => {
                variants.push(variant);
                values.push(as_json(combination));
            }
            Err(error) => {
                let reason = match error {
                    Error::Unsupported { missing, .. } => format!("the device lacks {missing}"),
                    other => other.to_string(),
                };
                refused.push(Refused { values: as_json(combination), reason });
            }
        }
    }
    let (mut baseline, candidates) = session.measure(variants, WrongOutputs::NotTimed).in_file(path)?;
    let tried = values.into_iter().zip(candidates).map(|(values, candidate)| Tried { values, candidate });
    let (mut ranked, wrong): (Vec<_>, Vec<_>) = tried.partition(|tried| tried.candidate.outputs_match);
    let estimate =
        |tried: &Tried| tried.candidate.timing.as_ref().map_or(f64::INFINITY, |timing| timing.ratio.estimate);
    ranked.sort_by(|left, right| estimate(left).total_cmp(&estimate(right)));
    if session.options.groups.is_none() && wrong.iter().any(|tried| tried.candidate.groups != baseline.old_groups) {
        let [x, y, z] = baseline.old_groups;
        baseline.notes.push(format!(
            "The number of workgroups was adjusted to their size. If each does a fixed part of the work, such as a \
             row, keep the number with --groups {x},{y},{z}."
        ));
    }
    let best = ranked.first().and_then(|best| combinations.iter().find(|tried| as_json(tried) == best.values));
    let best = best.and_then(|best| Some(variant(session, best).ok()?.shader().clone()));
    let sweep = Sweep { baseline, old_values: as_json(&old), ranked, wrong, refused, targets: Default::default() };
    Ok(WithShaders::new(sweep, session, best))
}

fn combinations(
    axes: &[Axis],
    constants: &BTreeMap<u32, Specializable>,
    old: &Combination,
) -> Result<Vec<Combination>> {
    let mut choices = BTreeMap::<u32, Vec<(Scalar, u64)>>::new();
    for Axis { id, values } in axes {
        let Some(&Specializable { scalar, .. }) = constants.get(id) else {
            bail!("its shader has no specialization constant {id}; {}", listed(constants, old));
        };
        for text in values {
            let bits = scalar.parse(text).ok_or_else(|| {
                anyhow!("specialization constant {id} is a {scalar}, and {text:?} is not; correct --sweep")
            })?;
            let known = choices.entry(*id).or_default();
            if known.len() <= MAX_COMBINATIONS && !known.contains(&(scalar, bits)) {
                known.push((scalar, bits));
            }
        }
    }
    let mut all = vec![Combination::new()];
    for (id, values) in choices {
        if all.len() * values.len() > MAX_COMBINATIONS {
            bail!("the sweep has more than the limit of {MAX_COMBINATIONS} combinations; give fewer values");
        }
        let extended = |partial: &Combination, value| partial.clone().into_iter().chain([(id, value)]).collect();
        all = all.iter().flat_map(|partial| values.iter().map(|&value| extended(partial, value))).collect();
    }
    Ok(all)
}

/// The advice for an id that the shader lacks: the constants that it has.
fn listed(constants: &BTreeMap<u32, Specializable>, old: &Combination) -> String {
    let describe = |((id, constant), (scalar, bits)): ((&u32, &Specializable), &(Scalar, u64))| {
        let name = constant.name.as_ref().map_or(String::new(), |name| format!(" {name}"));
        format!("{id} ({scalar}{name} = {})", scalar.text(*bits))
    };
    let all: Vec<String> = constants.iter().zip(old.values()).map(describe).collect();
    if all.is_empty() {
        "it has none, so edit it and use --with".into()
    } else {
        format!("choose from {}", all.join(", "))
    }
}

fn variant(session: &Session, combination: &Combination) -> Result<Variant, Error> {
    let captured = session.input.dispatch();
    let mut shader: Shader = captured.shader.clone();
    let values = combination.iter().map(|(id, (scalar, bits))| format!(" {id}={}", scalar.text(*bits)));
    shader.name += &format!(" with{}", values.collect::<String>());
    shader.specialization.retain(|constant| !combination.contains_key(&constant.id));
    let constant = |(&id, (scalar, bits)): (&u32, &(Scalar, u64))| SpecConstant {
        id,
        value: bits.to_le_bytes()[..scalar.bytes()].to_vec(),
    };
    shader.specialization.extend(combination.iter().map(constant));
    let grid = match (session.options.groups, local_size(&captured.shader)?.zip(local_size(&shader)?)) {
        (Some(groups), _) => Grid { groups, ..captured.grid },
        (None, Some((old, new))) => covering(captured.grid, old, new).map_err(|reason| Error::Misfit(reason.into()))?,
        (None, None) => return Err(Error::Misfit("its workgroup's size cannot be worked out; give --groups".into())),
    };
    Variant::new(&session.adapter, captured, shader, grid)
}

/// The grid in which workgroups of the `new` size cover the invocations of those of the `old`.
pub fn covering(mut grid: Grid, old: [u32; 3], new: [u32; 3]) -> Result<Grid, &'static str> {
    if new.contains(&0) {
        return Err("its workgroup has a size of 0");
    }
    for axis in 0..3 {
        let [old, new, count, base] = [old, new, grid.groups, grid.base].map(|sides| u64::from(sides[axis]));
        if !(base * old).is_multiple_of(new) {
            return Err("no workgroup of this size starts where the dispatch does");
        }
        let groups =
            |invocations: u64| u32::try_from(invocations.div_ceil(new)).map_err(|_| "it needs too many workgroups");
        (grid.groups[axis], grid.base[axis]) = (groups(count * old)?, groups(base * old)?);
    }
    Ok(grid)
}
