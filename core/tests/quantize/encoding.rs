use litelens::ir::{Constant, Data, Granularity, Scalar, Type};
use litelens::quant::{Encoded, Encoding, Grouping, Keep, Method, encode, encode_half};
use std::sync::Arc;

fn constant(shape: &[i64], values: &[f32]) -> Arc<Constant> {
    let data = Data::Dense(bytemuck::cast_slice(values).to_vec().into());
    Arc::new(Constant { ty: Type::tensor(Some(shape), Scalar::F32.into()), data })
}

fn noise(random: &mut fastrand::Rng, count: i64) -> Vec<f32> {
    let mut value = || {
        (0..4).map(|_| random.f32() - 0.5).sum::<f32>()
            * if random.u8(..50) == 0 { 4.0 } else { 1.0 }
    };
    (0..count).map(|_| value()).collect()
}

fn stored(encoded: &Encoded) -> Constant {
    Constant { ty: encoded.ty.stored(), data: encoded.data.clone() }
}

/// Each element's group, scale and real value, one element at a time.
fn decode(encoded: &Encoded) -> Vec<(usize, f64, f64)> {
    let scales = encoded.ty.quantized().unwrap().scales.as_ref().unwrap();
    let shape = encoded.ty.shape().unwrap();
    let group = |at: i64| match &scales.granularity {
        Granularity::Tensor => 0,
        &Granularity::Axis(axis) => at / shape[axis + 1..].iter().product::<i64>() % shape[axis],
        Granularity::Blocks { sizes, .. } => at / sizes[1].1,
    };
    let element = |(at, integer): (i64, f64)| {
        let group = group(at) as usize;
        (
            group,
            scales.scales[group],
            (integer - scales.zero_points[group] as f64) * scales.scales[group],
        )
    };
    (0..).zip(stored(encoded).numbers(0, u64::MAX).unwrap()).map(element).collect()
}

#[test]
fn every_encoding_stores_what_it_reports() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let grouping =
            [Grouping::Tensor, Grouping::Channel, Grouping::Channel, Grouping::Block(32)]
                [random.usize(..4)];
        let shape = match grouping {
            Grouping::Block(_) => vec![random.i64(1..9), 32 * random.i64(1..4)],
            _ if seed % 60 == 0 => vec![random.i64(200..300), 331],
            _ => (0..random.usize(1..4)).map(|_| random.i64(1..22)).collect(),
        };
        let encoding = Encoding {
            bits: [2, 4, 8][random.usize(..3)],
            symmetric: random.bool(),
            grouping,
            method: [Method::MinMax, Method::Octav, Method::Search][random.usize(..3)],
            balanced: random.bool(),
            narrow: false,
        };
        let (values, axis) =
            (noise(&mut random, shape.iter().product()), random.usize(..shape.len()));
        let source = constant(&shape, &values);
        let encoded = encode(&source, encoding, axis, Keep::Bytes).unwrap();
        let (decoded, case) = (decode(&encoded), format!("{seed} {shape:?} {encoding:?}"));
        let errors =
            || decoded.iter().zip(&values).map(|(at, &value)| (at.2 - f64::from(value), at.1));
        let noise: f64 = errors().map(|(error, _)| error * error).sum();
        assert!((noise - encoded.fidelity.noise).abs() <= 1e-3 * noise + 1e-10, "{case}");
        let largest = errors().map(|(error, _)| error.abs()).fold(0.0, f64::max);
        assert!((largest - f64::from(encoded.fidelity.max_error)).abs() < 1e-5, "{case}");
        if !encoding.balanced {
            let beyond = errors().filter(|(error, scale)| error.abs() > 0.5001 * scale).count();
            assert!(encoded.fidelity.clipped.abs_diff(beyond as u64) <= 1, "{case}");
        }
        let by_channel = encoded.residual(&source, axis).unwrap().channels;
        let summed: f64 = by_channel.iter().map(|channel| channel.0.noise).sum();
        assert!(
            by_channel.len() as i64 == shape[axis]
                && (summed - noise).abs() <= 1e-3 * noise + 1e-10,
            "{case}"
        );
        assert!(
            encode(&source, encoding, axis, Keep::Scales).unwrap().data == encoded.data,
            "{case}"
        );
    }
}

#[test]
fn the_search_is_as_good_as_trying_a_thousand_clips() {
    for (bits, count) in [(2, 512), (4, 64), (4, 4096), (8, 4096)] {
        let (mut found, mut best) = (0.0, 0.0);
        for seed in 0..8 {
            let values = noise(&mut fastrand::Rng::with_seed(seed), count);
            let encoding =
                Encoding { balanced: false, method: Method::Search, ..Encoding::dynamic(bits) };
            found += encode(&constant(&[1, count], &values), encoding, 0, Keep::Scales)
                .unwrap()
                .fidelity
                .noise;
            let (largest, top) = (
                values.iter().fold(0.0, |a: f32, b| a.max(b.abs())),
                (1 << (bits - 1)) as f32 - 1.0,
            );
            let error = |step: i32| {
                let (scale, least) = (
                    largest * step as f32 / 1000.0 / top,
                    if bits == 8 { -top } else { -top - 1.0 },
                );
                values
                    .iter()
                    .map(|x| f64::from((x / scale).round().clamp(least, top) * scale - x).powi(2))
                    .sum()
            };
            best += (1..=1000).map(error).fold(f64::MAX, f64::min);
        }
        assert!(found < 1.01 * best, "int{bits}, {count} values: {found} against {best}");
    }
}

#[test]
fn balanced_errors_cancel_in_each_channel() {
    let values = noise(&mut fastrand::Rng::with_seed(0), 20 * 300);
    let drifts = |balanced| {
        let encoding = Encoding { balanced, ..Encoding::weight_only(4) };
        let encoded = encode(&constant(&[20, 300], &values), encoding, 0, Keep::Bytes).unwrap();
        let mut sums = [0.0; 20];
        for ((group, scale, real), &value) in decode(&encoded).into_iter().zip(&values) {
            sums[group] += (real - f64::from(value)) / scale;
        }
        sums.into_iter().fold(0.0, |most: f64, sum| most.max(sum.abs()))
    };
    assert!(drifts(true) < 0.501 && drifts(false) > 5.0);
}

#[test]
fn halves_equal_those_of_the_half_crate() {
    let mut random = fastrand::Rng::with_seed(0);
    // Few mantissa bits, so that many values are ties.
    let mut value = |mask: u32| f32::from_bits(random.u32(..) & mask);
    let values = (0..200_000).map(|at| value(if at % 2 == 0 { !0xFFF } else { !0 }));
    let values: Vec<f32> =
        values.filter(|value| value.abs() < 65520.0).chain([0.0, -0.0, 65519.0]).collect();
    let encoded = encode_half(&constant(&[values.len() as i64], &values), Keep::Bytes).unwrap();
    let expected: Vec<u8> =
        values.iter().flat_map(|&value| half::f16::from_f32(value).to_le_bytes()).collect();
    assert!(stored(&encoded).bytes(0, values.len() as u64).unwrap() == expected);
    assert_eq!(encoded.fidelity.clipped, 0);
    let odd = encode_half(&constant(&[3], &[65520.0, 1.0, f32::NAN]), Keep::Bytes).unwrap();
    assert_eq!(odd.fidelity.non_finite, 1);
}

#[test]
fn no_values_give_a_zero_or_infinite_scale() {
    let rows = [
        [0.0; 32],
        [1e-42; 32],
        [-1e-12; 32],
        [f32::MAX; 32],
        std::array::from_fn(|at| [f32::MIN, f32::MAX][at % 2]),
    ];
    for method in [Method::MinMax, Method::Octav, Method::Rms, Method::Search] {
        for (grouping, symmetric) in
            [(Grouping::Channel, false), (Grouping::Channel, true), (Grouping::Block(32), true)]
        {
            let encoding =
                Encoding { bits: 4, symmetric, grouping, method, balanced: true, narrow: false };
            let encoded =
                encode(&constant(&[5, 32], rows.as_flattened()), encoding, 0, Keep::Bytes).unwrap();
            assert!(decode(&encoded).iter().all(|at| (at.1 as f32).is_normal()), "{encoding:?}");
        }
    }
}
