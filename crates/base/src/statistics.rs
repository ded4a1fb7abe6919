//! Medians, percentiles and spreads. A rank is an index into the sorted values, from 0.

/// The values in rising order.
pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// The ranks of the middle two of `count` values, which are the same if `count` is odd.
pub fn middle_ranks(count: usize) -> Option<[usize; 2]> {
    Some([count.checked_sub(1)? / 2, count / 2])
}

/// The middle two of some sorted values, which are the same if their number is odd.
pub fn middle<T: Copy>(sorted: &[T]) -> Option<[T; 2]> {
    Some(middle_ranks(sorted.len())?.map(|rank| sorted[rank]))
}

/// The rank of a percentile of `count` values, by the nearest-rank method.
pub fn percentile_rank(count: usize, percent: usize) -> usize {
    count.saturating_mul(percent).div_ceil(100).saturating_sub(1)
}

/// The middle value, or the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    middle(&sorted(values)).map(|[low, high]| low.midpoint(high))
}

/// The middle value, or the lower of the middle two. It suits times, which disturbances only ever lengthen.
pub fn lower_median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    middle(&sorted(values)).map(|[low, _]| low)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The standard deviation of a sample, which needs at least two values.
pub fn standard_deviation(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let (mean, count) = (mean(values.clone())?, values.clone().count());
    let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
    (count > 1).then(|| (squares / (count - 1) as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_medians_differ_only_for_an_even_count() {
        assert_eq!([median([9.0, 1.0, 4.0]), lower_median([9.0, 1.0, 4.0])], [Some(4.0); 2]);
        assert_eq!([median([9.0, 1.0, 4.0, 2.0]), lower_median([9.0, 1.0, 4.0, 2.0])], [Some(3.0), Some(2.0)]);
        assert_eq!([median([]), lower_median([]), mean([])], [None; 3]);
    }

    #[test]
    fn a_percentile_is_the_first_value_that_covers_it() {
        assert_eq!([0, 5, 50, 95, 100].map(|percent| percentile_rank(100, percent)), [0, 4, 49, 94, 99]);
        assert_eq!([0, 5, 50, 95, 100].map(|percent| percentile_rank(3, percent)), [0, 0, 1, 2, 2]);
    }

    #[test]
    fn the_deviation_is_that_of_a_sample() {
        assert_eq!(standard_deviation([2.0, 4.0, 6.0].into_iter()), Some(2.0));
        assert_eq!(standard_deviation([2.0].into_iter()), None);
    }
}
