//! The vector kernel against a scalar reference, natively and as WebAssembly with SIMD128.

use fastrand::Rng;
use litelens::quant::{BINS, Scheme, Weights};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

#[cfg(all(target_arch = "wasm32", not(target_feature = "simd128")))]
compile_error!("the kernel must be tested with SIMD128, as the site uses it");

/// The error of each finite value, and how many were clipped.
fn reference(values: &[f32], shape: &[usize], scheme: Scheme) -> (Vec<f32>, usize) {
    let (count, run) =
        scheme.axis.map_or((1, 1), |axis| (shape[axis], shape[axis + 1..].iter().product()));
    let finite = || {
        values
            .iter()
            .enumerate()
            .filter(|(_, x)| x.is_finite())
            .map(|(at, &x)| (at / run % count, x))
    };
    let mut ranges = vec![(0f32, 0f32); count];
    finite().for_each(|(channel, x)| {
        ranges[channel] = (ranges[channel].0.min(x), ranges[channel].1.max(x))
    });
    let mut clipped = 0;
    let error = |(channel, x): (usize, f32)| {
        let grid = scheme.grid(ranges[channel].0, ranges[channel].1);
        let rounded = (x * (1.0 / grid.scale)).round();
        let stored = rounded.clamp(grid.least, grid.greatest);
        clipped += usize::from(stored != rounded);
        stored * grid.scale - x
    };
    (finite().map(error).collect(), clipped)
}

/// A value within 1% of a bin's width from an edge may be on either side of it.
fn assert_bins(values: &[f32], limit: f32, counts: &[u64], case: &str) {
    assert_eq!(counts.iter().sum::<u64>(), values.len() as u64, "{case}");
    let mut positions: Vec<f64> = values
        .iter()
        .map(|&x| (f64::from(x) / f64::from(limit) + 1.0) * BINS as f64 / 2.0)
        .collect();
    positions.sort_by(f64::total_cmp);
    assert!(values.iter().all(|x| x.abs() <= limit), "{case}: a value is beyond {limit}");
    let mut below = 0;
    for (edge, count) in (1..BINS).zip(counts) {
        below += *count as usize;
        let [least, most] =
            [-0.015, 0.015].map(|slack| positions.partition_point(|&at| at < edge as f64 + slack));
        assert!(
            (least..=most).contains(&below),
            "{case}: {below} values below edge {edge}, not {least} to {most}"
        );
    }
}

fn check(values: Vec<f32>, shape: Vec<usize>, schemes: &[Scheme], case: &str) {
    let finite: Vec<f32> = values.iter().copied().filter(|x| x.is_finite()).collect();
    let squares = |values: &[f32]| values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
    let mut weights = Weights::new(values.clone(), shape.clone());
    let distribution = weights.distribution.clone();
    assert_eq!(distribution.non_finite as usize, values.len() - finite.len(), "{case}");
    assert_eq!(distribution.min, finite.iter().copied().reduce(f32::min).unwrap_or(0.0), "{case}");
    assert_eq!(distribution.max, finite.iter().copied().reduce(f32::max).unwrap_or(0.0), "{case}");
    assert_bins(&finite, distribution.histogram.limit, &distribution.histogram.counts, case);
    for &scheme in schemes {
        let case = format!("{case}, {shape:?}, {scheme:?}");
        let (report, (errors, clipped)) =
            (weights.measure(scheme).unwrap(), reference(&values, &shape, scheme));
        let count = errors.len().max(1) as f64;
        let largest = errors.iter().fold(0.0, |most, error| error.abs().max(most));
        assert!(
            (report.max_error - largest).abs() <= 1e-6 * largest + 1e-20 * report.histogram.limit,
            "{case}: {report:?}, not {largest}"
        );
        assert_eq!(report.clipped_share, clipped as f64 / count, "{case}");
        assert_bins(&errors, report.histogram.limit, &report.histogram.counts, &case);
        // Errors far below one bin's width are too small to square in f32.
        let noise = squares(&errors);
        let slack = 1e-4 * noise + (f64::from(report.histogram.limit) * 1e-20).powi(2) * count;
        assert!(
            (report.mean_squared_error * count - noise).abs() <= slack,
            "{case}: {report:?}, not {noise}"
        );
        match report.sqnr_db {
            Some(decibels) if slack < 2e-4 * noise => assert!(
                (decibels - 10.0 * (squares(&finite) / noise).log10()).abs() < 0.01,
                "{case}"
            ),
            decibels => assert!(decibels.is_none() || noise > 0.0, "{case}"),
        }
    }
}

fn random_values(random: &mut Rng, count: usize) -> Vec<f32> {
    let (kind, size) = (random.u8(..7), 10f32.powi(random.i32(-6..6)));
    let constant = (random.f32() - 0.5) * size;
    let value = |_| match kind {
        0 => constant,
        1 => f32::from_bits(random.u32(..)),
        2 => f32::from_bits(random.u32(..) & 0x807F_FFFF),
        3 => random.i32(-254..=254) as f32 / 2.0,
        4 if random.u8(..20) == 0 => {
            [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MIN, f32::MAX, -0.0]
                [random.usize(..6)]
        }
        5 => (random.f32() + 2.0) * size,
        _ => (random.f32() - random.f32()).powi(3) * size,
    };
    (0..count).map(value).collect()
}

#[test]
fn equals_the_scalar_reference_on_every_axis() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let mut shape: Vec<usize> = (0..random.usize(..4)).map(|_| random.usize(1..8)).collect();
        if !shape.is_empty() && random.bool() {
            let axis = random.usize(..shape.len());
            shape[axis] = [127, 128, 131, 1023, 1024, 1025, 2051][random.usize(..7)];
        }
        let values = random_values(&mut random, shape.iter().product());
        let largest =
            values.iter().copied().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
        let scheme = |axis| Scheme {
            bits: random.u32(Scheme::BITS),
            symmetric: random.bool(),
            narrow_range: random.bool(),
            axis,
            clip: random.bool().then(|| (-largest * random.f32(), largest * random.f32())),
        };
        let schemes: Vec<Scheme> = (0..shape.len()).map(Some).chain([None]).map(scheme).collect();
        check(values, shape, &schemes, &format!("seed {seed}"));
    }
}

#[test]
fn rows_longer_than_a_strip_keep_their_channels() {
    for shape in [vec![9, 5121], vec![6, 2100, 3]] {
        let values = random_values(&mut Rng::with_seed(0), shape.iter().product());
        check(values, shape, &[Scheme { axis: Some(1), ..Scheme::default() }], "long rows");
    }
}

#[test]
fn every_short_length_counts_each_value_once() {
    for len in 0..70 {
        let values = random_values(&mut Rng::with_seed(len as u64), len);
        check(
            values,
            vec![len],
            &[Scheme::default(), Scheme { axis: Some(0), ..Scheme::default() }],
            "short",
        );
    }
}

/// The error of one value where the scale is 1.
fn error_at_unit_scale(value: f32) -> f32 {
    let report = Weights::new(vec![127.0, value], vec![2]).measure(Scheme::default()).unwrap();
    let is_negative = report.histogram.counts[..BINS / 2].contains(&1);
    if is_negative { -report.max_error } else { report.max_error }
}

#[test]
fn ties_round_away_from_zero() {
    for tie in (0..127).map(|whole| whole as f32 + 0.5) {
        assert!(error_at_unit_scale(tie) > 0.4999 && error_at_unit_scale(-tie) < -0.4999, "{tie}");
        assert!(
            error_at_unit_scale(tie.next_down()) < 0.0 && error_at_unit_scale(tie.next_up()) > 0.0,
            "{tie}"
        );
    }
}

#[test]
fn grids_follow_tflites_formulas() {
    let grid = |scheme: Scheme, min, max| {
        let grid = scheme.grid(min, max);
        (grid.scale, grid.zero_point, grid.least, grid.greatest)
    };
    let (int8, asymmetric) =
        (Scheme::default(), Scheme { symmetric: false, narrow_range: false, ..Scheme::default() });
    assert_eq!(grid(int8, -63.5, 1.0), (0.5, 0, -127.0, 127.0));
    assert_eq!(
        grid(Scheme { bits: 4, narrow_range: false, ..int8 }, -1.0, 14.0),
        (2.0, 0, -8.0, 7.0)
    );
    assert_eq!(grid(asymmetric, 10.0, 255.0), (1.0, -128, 0.0, 255.0));
    assert_eq!(grid(asymmetric, -55.0, 200.0), (1.0, -73, -55.0, 200.0));
    assert_eq!(
        grid(Scheme { clip: Some((-127.0, 127.0)), ..int8 }, -500.0, 3.0),
        (1.0, 0, -127.0, 127.0)
    );
    assert!(grid(int8, 0.0, 0.0).0 > 0.0);
}

#[test]
fn a_bad_scheme_is_refused() {
    let mut weights = Weights::new(vec![1.0; 4], vec![4]);
    for scheme in [
        Scheme { bits: 1, ..Scheme::default() },
        Scheme { bits: 17, ..Scheme::default() },
        Scheme { axis: Some(1), ..Scheme::default() },
    ] {
        assert!(weights.measure(scheme).is_err(), "{scheme:?}");
    }
}
