//! Takes fewer timers in a run where the driver's statistics show that more would cost occupancy.

use std::collections::VecDeque;

use crate::Compiled;

/// Sets of timers as they were built, and what is wrong with them all the same.
pub struct Fitted<T> {
    pub sets: Vec<T>,
    /// A sentence for the user, if even these harm the shader.
    pub warning: Option<String>,
}

/// Says what timers do to a shader that was `plain` without them, if that is any harm.
pub fn warning_of_harm(timed: Option<&Compiled>, plain: Option<&Compiled>) -> Option<String> {
    let harm = timed?.harm_beside(plain?)?;
    Some(format!("On this device its timers {harm}, so the shares may differ from the unmodified shader's."))
}

/// Builds the `planned` sets of regions, and halves each one that harms the shader while that can help. Those after the
/// first `most` are left out. `build` also gives the driver's figures, if there are any, and `plain` is without probes.
pub fn fit_timer_sets<T, E>(
    planned: Vec<Vec<usize>>,
    most: usize,
    plain: Option<&Compiled>,
    mut build: impl FnMut(&[usize]) -> Result<(T, Option<Compiled>), E>,
) -> Result<Fitted<T>, E> {
    let (mut planned, mut fitted) = (VecDeque::from(planned), Fitted { sets: Vec::new(), warning: None });
    // No set can do better than the timer of the whole shader, which each of them has.
    let mut least = None;
    while let Some(mut regions) = planned.pop_front().filter(|_| fitted.sets.len() < most) {
        let (set, compiled) = build(&regions)?;
        let warning = warning_of_harm(compiled.as_ref(), plain);
        if warning.is_some() && regions.len() > 1 {
            if least.is_none() {
                least = build(&[])?.1;
            }
            let is_unavoidable = warning_of_harm(least.as_ref(), plain).is_some();
            if !is_unavoidable || warning_of_harm(compiled.as_ref(), least.as_ref()).is_some() {
                planned.push_front(regions.split_off(regions.len() / 2));
                planned.push_front(regions);
                continue;
            }
        }
        fitted.warning = warning.or(fitted.warning);
        fitted.sets.push(set);
    }
    Ok(fitted)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fits five timers into a shader that has these subgroups for each number of timers, and 16 without probes.
    fn fit(subgroups: [u64; 6], most: usize) -> (Vec<usize>, bool) {
        let compiled = |subgroups| Compiled { subgroups_per_simd: Some(subgroups), ..Compiled::default() };
        let build = |regions: &[usize]| Ok::<_, ()>((regions.len(), Some(compiled(subgroups[regions.len()]))));
        let fitted = fit_timer_sets(vec![(1..=5).collect()], most, Some(&compiled(16)), build).unwrap();
        (fitted.sets, fitted.warning.is_some())
    }

    #[test]
    fn a_set_is_halved_only_while_that_helps() {
        assert_eq!(fit([16; 6], 9), (vec![5], false));
        assert_eq!(fit([16, 16, 16, 12, 12, 12], 9), (vec![2, 1, 2], false));
        assert_eq!(fit([12; 6], 9), (vec![5], true));
        assert_eq!(fit([12, 12, 12, 12, 10, 10], 9), (vec![2, 3], true));
        assert_eq!(fit([16, 12, 12, 12, 12, 12], 3), (vec![1, 1, 1], true));
    }
}
