//! Reads the executions and the calls of one batch out of their columns.

use shaderprof_base::{DispatchId, LabelId, Nanoseconds, ObjectId};

use crate::records::{CallColumns, Columns, SubmitColumns};
use crate::{Call, CallKind, DrawCounts, Error, Execution, Outcome, Submit, TargetId, WorkKind};

fn uneven() -> Error {
    Error::Damaged("the columns of a batch differ in length".into())
}

/// Turns a column of differences back into the values themselves.
fn running_sums(differences: &[i64]) -> impl Iterator<Item = u64> {
    differences.iter().scan(0u64, |sum, &difference| {
        *sum = sum.wrapping_add_signed(difference);
        Some(*sum)
    })
}

impl SubmitColumns {
    /// Each submit, with the number of the batch's executions that come before it.
    fn rows(&self) -> Result<impl Iterator<Item = (u64, Submit)>, Error> {
        if [self.frames.len(), self.times.len(), self.barriers.len()] != [self.first_rows.len(); 3] {
            return Err(uneven());
        }
        let submits = running_sums(&self.frames).zip(running_sums(&self.times)).zip(&self.barriers);
        let submits = submits.map(|((frame, at), &barriers)| Submit { frame, at: Nanoseconds(at), barriers });
        Ok(running_sums(&self.first_rows).zip(submits))
    }
}

impl CallColumns {
    /// The calls, without those of a kind that a later release has added.
    pub fn rows(&self) -> Result<impl Iterator<Item = Call>, Error> {
        if [self.frames.len(), self.starts.len(), self.durations.len(), self.created.len()] != [self.kinds.len(); 4] {
            return Err(uneven());
        }
        let moments = running_sums(&self.frames).zip(running_sums(&self.starts).map(Nanoseconds));
        Ok(moments.enumerate().filter_map(|(row, (frame, start))| {
            let kind = *CallKind::ALL.get(self.kinds[row] as usize)?;
            Some(Call { kind, frame, start, end: start + Nanoseconds(self.durations[row]), created: self.created[row] })
        }))
    }
}

/// Passes each execution of a batch to `visit`. `submit` is the process's latest, which can be in an earlier batch.
pub(crate) fn visit_executions(
    process: usize,
    (columns, submits): (&Columns, &SubmitColumns),
    submit: &mut Option<Submit>,
    visit: &mut dyn FnMut(&Execution),
) -> Result<(), Error> {
    let rows = columns.kinds.len();
    let sizes = columns.sizes.as_chunks::<3>().0;
    let lengths = [columns.objects.len(), columns.labels.len(), columns.dispatch_ids.len()];
    if lengths != [rows; 3] || [sizes.len(), columns.counts.len(), columns.outcomes.len()] != [rows; 3] {
        return Err(uneven());
    }
    let mut submits = submits.rows()?.peekable();
    let (mut gaps, mut targets) = (columns.gaps.iter(), columns.targets.iter());
    let mut draw_counts = columns.draw_counts.as_chunks::<3>().0.iter();
    let mut last_end = Nanoseconds(0u64);
    for (row, (&size, dispatch_id)) in sizes.iter().zip(running_sums(&columns.dispatch_ids)).enumerate() {
        while let Some((_, next)) = submits.next_if(|&(first_row, _)| first_row <= row as u64) {
            *submit = Some(next);
        }
        let kind = WorkKind::ALL.get(columns.kinds[row] as usize);
        let kind = *kind.ok_or_else(|| Error::Damaged("an execution is of no known kind".into()))?;
        let outcome = Outcome::decode(columns.outcomes[row]);
        let start = outcome.nanoseconds().and_then(|duration| {
            let start = Nanoseconds(last_end.0.wrapping_add_signed(*gaps.next()?));
            last_end = start + duration;
            Some(start)
        });
        let counts = if kind == WorkKind::Draw { draw_counts.next() } else { None };
        let target = if kind == WorkKind::Pass { targets.next() } else { None };
        visit(&Execution {
            process,
            kind,
            object: ObjectId(columns.objects[row]),
            label: LabelId(columns.labels[row]),
            dispatch_id: DispatchId(dispatch_id),
            size,
            count: columns.counts[row],
            outcome,
            start,
            submit: *submit,
            draw_counts: counts.copied().map(DrawCounts::decode).unwrap_or_default(),
            target: target.copied().map(TargetId).unwrap_or_default(),
        });
    }
    *submit = submits.last().map(|(_, last)| last).or(*submit);
    Ok(())
}
