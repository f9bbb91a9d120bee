//! From samples to a row's figures.

use std::collections::BTreeMap;

use super::{Sample, Timing};

/// A coefficient of variation above this is flagged.
const UNSTABLE: f64 = 0.05;

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// By nearest rank, so that it is one of the values.
fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

/// There is at least one sample, and each has timed something.
pub(crate) fn timing(samples: &[Sample]) -> Timing {
    let count = samples.len() as f64;
    let mean = samples.iter().map(Sample::mean).sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|sample| (sample.mean() - mean).powi(2)).sum();
    let stddev = (squares / (count - 1.0).max(1.0)).sqrt();
    let spans = sorted(samples.iter().flat_map(|sample| sample.spans.iter().copied()));
    let seconds = samples.iter().map(|sample| sample.nanoseconds).sum::<f64>() / 1e9;
    let bytes: u64 = samples.iter().map(|sample| sample.bytes).sum();
    Timing {
        iterations: samples.len(),
        samples: spans.len(),
        mean_ns: mean,
        stddev_ns: stddev,
        p50_ns: percentile(&spans, 50),
        p99_ns: percentile(&spans, 99),
        cv: stddev / mean,
        unstable: stddev / mean > UNSTABLE,
        operations_per_second: 1e9 / mean,
        bytes_per_second: (bytes != 0).then(|| bytes as f64 / seconds),
    }
}

/// The median of each named figure.
pub(crate) fn figures(samples: &[Sample]) -> BTreeMap<String, f64> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in samples.iter().flat_map(|sample| &sample.figures) {
        values.entry(name.clone()).or_default().push(*value);
    }
    values.into_iter().map(|(name, values)| (name, percentile(&sorted(values), 50))).collect()
}

/// The median of some ratios, and a bound that their true median is below with 99% confidence, by
/// the sign test. Under seven ratios cannot give that confidence, and the bound is the greatest.
pub(crate) fn median_and_bound(ratios: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let ratios = sorted(ratios);
    let count = ratios.len();
    // `tail` is the chance that at most `above` of the ratios exceed the true median.
    let (mut log_chance, mut tail, mut skipped) = (-(count as f64) * 2f64.ln(), 0.0, 0);
    for above in 0..count / 2 {
        tail += f64::exp(log_chance);
        if tail > 0.01 {
            break;
        }
        skipped = above;
        log_chance += ((count - above) as f64 / (above + 1) as f64).ln();
    }
    (percentile(&ratios, 50), ratios[count - 1 - skipped])
}

#[cfg(test)]
mod tests {
    use super::median_and_bound;

    /// Of 20 fair coins, at most 4 are heads with chance 0.006, and at most 5 with chance 0.021.
    #[test]
    fn the_bound_is_the_rank_that_the_sign_test_gives() {
        let of = |count: u32| median_and_bound((1..=count).rev().map(f64::from));
        assert_eq!([of(1), of(5), of(20)], [(1.0, 1.0), (3.0, 5.0), (10.0, 16.0)]);
        assert_eq!(of(10_000), (5000.0, 5117.0));
    }
}
