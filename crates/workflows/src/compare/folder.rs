//! Compares on each shape of a folder.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use shaderprof_report::compare::{FolderComparison, FolderSweep, OfShape, Sweep};
use shaderprof_report::shapes::{SavedShape, ShapeList};

use super::axes::{Axis, Combination};
use super::evidence::{self, Replays};
use super::options::{EditedShader, Options};
use super::stopping::TIME_LIMIT;
use super::{edited, sweep};
use crate::progress::{Level, Progress};
use crate::shapes;

/// By default the shapes share three times the usual limit by their weights, and each gets at least this long.
const LEAST_TIME_LIMIT: Duration = Duration::from_secs(1);
const SHARED_LIMITS: f64 = 3.0;

/// One shape, and what it is compared with.
struct Task {
    saved: SavedShape,
    options: Options,
    with: Option<EditedShader>,
}

fn plan(options: &Options, with: Option<&EditedShader>) -> Result<(ShapeList, Vec<Task>)> {
    let mut list = shapes::read(&options.file)?;
    let partners = match with {
        Some(with) if with.path.is_dir() => {
            let new = shapes::read(&with.path)?;
            let partners = pair_up(&list, &new, &with.path)?;
            note_other_work(&mut list, &new, &partners);
            Some(partners)
        }
        Some(with) if with.is_capture() => {
            bail!(
                "{}: it is one capture, and there are several shapes; give a folder from `capture --all-shapes`",
                with.path.display()
            )
        }
        _ => None,
    };
    let has_one_grid = list.shapes.windows(2).all(|pair| pair[0].shape.groups == pair[1].shape.groups);
    if !has_one_grid && options.groups.as_ref().is_some_and(|groups| !groups.follows_capture()) {
        let note = "--groups gives every shape the same count, and their grids differ. OLD stands for each one's own, as in OLD/ROWS.";
        list.notes.push(note.into());
    }
    let all_ns: u64 = list.shapes.iter().filter_map(|saved| Some(saved.program_ns?.0)).fold(0, u64::saturating_add);
    let mut tasks = Vec::new();
    for (index, saved) in list.shapes.iter().enumerate() {
        let with = match (with, partners.as_ref().map(|partners| &partners[index])) {
            (Some(with), Some(Some(file))) => Some(EditedShader { path: with.path.join(file), ..with.clone() }),
            (_, Some(None)) => {
                list.is_partly_paired = true;
                list.notes.push(format!(
                    "{} has no partner among the new shapes, so it is left out and NOT CHECKED.",
                    saved.name()
                ));
                continue;
            }
            _ => with.cloned(),
        };
        let share = saved.program_ns.map_or(1.0 / list.shapes.len() as f64, |ns| ns.0 as f64 / all_ns.max(1) as f64);
        let usual_time_limit = Some(TIME_LIMIT.mul_f64((SHARED_LIMITS * share).min(1.0)).max(LEAST_TIME_LIMIT));
        let options = Options { file: options.file.join(&saved.file), usual_time_limit, ..options.clone() };
        tasks.push(Task { saved: saved.clone(), options, with });
    }
    Ok((list, tasks))
}

/// Gives the file of each old shape's partner. An edit can change the grid, the constants or the buffers, so shapes that
/// are not equal are paired by what they still share.
fn pair_up(old: &ShapeList, new: &ShapeList, new_folder: &Path) -> Result<Vec<Option<String>>> {
    fn sizes(saved: &SavedShape) -> Vec<[u64; 2]> {
        saved.shape.extents.iter().map(|extent| [extent.bytes, extent.texels]).collect()
    }
    let likenesses: [fn(&SavedShape, &SavedShape) -> bool; 7] = [
        |old, new| old.shape == new.shape,
        |old, new| {
            (sizes(old), &old.shape.specialization, old.calls) == (sizes(new), &new.shape.specialization, new.calls)
        },
        |old, new| (sizes(old), old.shape.groups) == (sizes(new), new.shape.groups),
        |old, new| (sizes(old), old.calls) == (sizes(new), new.calls),
        |old, new| !old.shape.extents.is_empty() && sizes(old) == sizes(new),
        |old, new| (old.order, old.calls) == (new.order, new.calls),
        |old, new| old.shape.groups.is_some() && (old.shape.groups, old.calls) == (new.shape.groups, new.calls),
    ];
    // Among shapes that are alike, the program's first goes with its first.
    let (mut indices, mut free) = (Vec::from_iter(0..old.shapes.len()), Vec::from_iter(&new.shapes));
    indices.sort_by_key(|&index| old.shapes[index].order);
    free.sort_by_key(|saved| saved.order);
    let mut partners = vec![None; old.shapes.len()];
    for is_like in likenesses {
        indices.retain(|&index| {
            let found = free.iter().position(|new| is_like(&old.shapes[index], new));
            partners[index] = found.map(|found| free.remove(found).file.clone());
            found.is_none()
        });
    }
    if partners.iter().all(Option::is_none) {
        bail!("{}: none of its shapes is like an old one; capture the same run of both builds", new_folder.display());
    }
    Ok(partners)
}

/// A ratio is that of one call. If the new build also makes other calls, the program's gain does not follow from it.
fn note_other_work(old: &mut ShapeList, new: &ShapeList, partners: &[Option<String>]) {
    let mut changes = Vec::new();
    for saved in &new.shapes {
        match old.shapes.iter().zip(partners).find(|(_, partner)| partner.as_ref() == Some(&saved.file)) {
            Some((own, _)) if own.calls != saved.calls => {
                changes.push(format!("{} has {} calls in place of {}", own.name(), saved.calls, own.calls));
            }
            // It may be one of those that were too small to keep in the old build.
            None if saved.calls > old.left_out.calls => {
                changes.push(format!("its {} has no old partner, and is NOT CHECKED", saved.name()));
                old.is_partly_paired = true;
            }
            _ => {}
        }
    }
    if !changes.is_empty() {
        old.program_gpu_ns = None;
        old.notes.push(format!(
            "THE NEW BUILD DOES OTHER WORK: {}. The ratio is that of single calls, so use `diff --total` on traces of both \
             for the program's gain.",
            changes.join("; ")
        ));
    }
}

fn each<T>(tasks: &[Task], progress: &dyn Progress, work: impl Fn(&Task) -> Result<T>) -> Result<Vec<(SavedShape, T)>> {
    let one = |(task, number): (&Task, usize)| {
        progress.note(
            Level::Info,
            &format!("comparing on {}, {number} of {}", task.saved.name().escape_debug(), tasks.len()),
        );
        Ok((task.saved.clone(), work(task)?))
    };
    tasks.iter().zip(1..).map(one).collect()
}

pub fn edited(options: &Options, with: &EditedShader, progress: &dyn Progress) -> Result<FolderComparison> {
    let (list, tasks) = plan(options, Some(with))?;
    let results =
        each(&tasks, progress, |task| edited::measure(&task.options, task.with.as_ref().unwrap_or(with), progress))?;
    let mut comparison = FolderComparison::new(&list, with.path.display().to_string(), results);
    let replays = tasks.iter().zip(&comparison.shapes).map(|(task, shape)| {
        Replays::new(
            &task.options,
            task.with.as_ref(),
            shape.result.inputs,
            Combination::default(),
            &shape.result.candidate,
        )
    });
    let folder = &mut comparison.folder;
    folder.evidence = evidence::gather(&Vec::from_iter(replays), options.why, &mut folder.notes, progress)?;
    Ok(comparison)
}

pub fn sweep(
    options: &Options,
    with: Option<&EditedShader>,
    axes: &[Axis],
    progress: &dyn Progress,
) -> Result<FolderSweep> {
    let (list, tasks) = plan(options, with)?;
    let measure = |task: &Task, axes: &[Axis]| sweep::measure(&task.options, task.with.as_ref(), axes, progress);
    let results = each(&tasks, progress, |task| measure(task, axes))?;
    let mut sweep = FolderSweep::new(&list, with.map(|with| with.path.display().to_string()), results);
    while let Some(best) = sweep.ranked.first().map(|best| best.values.clone()) {
        progress.note(Level::Info, "timing the best single choice afresh");
        let combination = Combination::from_values(&best, axes);
        // Where it is the shape's own best, that has been done.
        let afresh = |(task, shape): (&Task, &OfShape<Sweep>)| match shape.result.ranked.first() {
            Some(own) if own.values == best => Ok(Some(own.candidate.clone())),
            _ => Ok(measure(task, &combination.as_axes())?.best().cloned()),
        };
        let fresh = tasks.iter().zip(&sweep.shapes).map(afresh).collect::<Result<Vec<_>>>()?;
        let replays = tasks.iter().zip(&fresh).filter_map(|(task, fresh)| {
            Some(Replays::new(&task.options, task.with.as_ref(), None, combination.clone(), fresh.as_ref()?))
        });
        let replays = Vec::from_iter(replays);
        sweep.set_fresh_times(fresh);
        if replays.len() == tasks.len() {
            sweep.folder.evidence = evidence::gather(&replays, options.why, &mut sweep.folder.notes, progress)?;
            break;
        }
    }
    Ok(sweep)
}

#[cfg(test)]
mod tests {
    use shaderprof_capture::{Extent, Shape};

    use super::*;

    /// Each shape has its workgroups, the size of its one buffer, and its calls.
    fn list(shapes: &[(u32, u64, u64)]) -> ShapeList {
        let saved = |(order, &(groups, bytes, calls)): (usize, &(u32, u64, u64))| {
            let extents = vec![Extent { set: 0, binding: 0, bytes, texels: 0 }];
            let shape = Shape { groups: Some([groups, 1, 1]), extents, ..Shape::default() };
            SavedShape { file: order.to_string(), shape, order, calls, ..SavedShape::default() }
        };
        ShapeList { shapes: shapes.iter().enumerate().map(saved).collect(), ..ShapeList::default() }
    }

    #[test]
    fn shapes_pair_up_by_their_buffers_although_the_edit_has_halved_every_grid() {
        let (old, new) = (list(&[(8, 512, 3), (4, 256, 3), (2, 128, 1)]), list(&[(2, 256, 3), (4, 512, 3)]));
        assert_eq!(pair_up(&old, &new, Path::new("new")).unwrap(), [Some("1".into()), Some("0".into()), None]);
        assert!(pair_up(&old, &list(&[(9, 9, 9)]), Path::new("new")).is_err());
    }
}
