use litelens::accuracy::Histogram;
use litelens::quant::Activations;
use litelens::quant::activations::{Parameters, Span};

const BINS: usize = 2048;

fn span(values: &[f32]) -> Span {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((0.0, 0.0), |(min, max), &value| (value.min(min), value.max(max)))
}

/// Added a piece at a time, as samples are.
fn streamed(values: &[f32], piece: usize) -> Histogram {
    let mut histogram = Histogram::default();
    for (index, chunk) in values.chunks(piece).enumerate() {
        histogram.add(chunk, span(&values[..index * piece + chunk.len()]), BINS);
    }
    histogram
}

#[test]
fn neither_order_nor_sharing_changes_a_histogram() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (size, shift) = (10f32.powi(rng.i32(-40..37)), rng.f32());
        let value = |_| match rng.u8(..20) {
            0 => 0.0,
            1 => [f32::NAN, f32::INFINITY, f32::NEG_INFINITY][rng.usize(..3)],
            _ => (rng.f32() - shift) * size * rng.f32().powi(8),
        };
        let mut values: Vec<f32> = (0..[300, 12_000][seed as usize % 2]).map(value).collect();
        let whole = streamed(&values, values.len());
        assert_eq!(whole.total(), values.iter().filter(|value| value.is_finite()).count() as u64);
        values.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        assert_eq!(streamed(&values, values.len() / 7), whole, "seed {seed}");
        let (small, large) = values.split_at(rng.usize(1..values.len()));
        for (first, second) in [(small, large), (large, small)] {
            let mut merged = streamed(first, first.len());
            merged.merge(&streamed(second, second.len()), span(&values), BINS);
            assert_eq!(merged, whole, "seed {seed}");
        }
    }
}

#[test]
fn the_estimated_error_is_that_of_rounding_every_value() {
    let mut rng = fastrand::Rng::with_seed(1);
    let values: Vec<f32> = (0..50_000).map(|_| (rng.f32() - 0.3) * rng.f32() * 9.0).collect();
    let (histogram, (min, max)) = (streamed(&values, 10_000), span(&values));
    for share in [1.0, 0.8, 0.3, 4.0] {
        let int8 = Activations { bits: 8, symmetric: false, unsigned: false };
        let parameters = Parameters::covering((min * share, max * share), int8);
        let (scale, zero) = (parameters.scale, parameters.zero_point as f32);
        let error = |x: f32| (((x / scale).round() + zero).clamp(-128.0, 127.0) - zero) * scale - x;
        let noise: f64 = values.iter().map(|&x| f64::from(error(x)).powi(2)).sum();
        let estimate = histogram.rounding(parameters).noise;
        assert!((estimate / noise - 1.0).abs() < 0.1, "{share}: {estimate} against {noise}");
    }
}
