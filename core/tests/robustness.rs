//! No input panics, hangs or overflows the stack, and each limit gives a refusal that names it.

mod common;

use common::*;
use fastrand::Rng;
use litelens::quant::Scheme;
use litelens::workspace::{Format, Workspace, exercise};

/// Our own files of both formats, small enough that most changes hit structure and not weights.
fn seeds() -> Vec<Vec<u8>> {
    let paths = ["www/samples", "core/tests/fixtures"]
        .into_iter()
        .flat_map(|folder| files(&project(folder), "mlir"));
    let texts: Vec<Vec<u8>> = paths.map(|path| std::fs::read(path).unwrap()).collect();
    let converted = texts.iter().filter_map(|text| {
        let mut bytes = Vec::new();
        open(text).export(Format::Tflite, &mut bytes).ok().map(|()| bytes)
    });
    let mut seeds: Vec<Vec<u8>> = converted
        .chain([include_bytes!("../../www/samples/quantized-lstm.tflite").to_vec()])
        .collect();
    assert!(seeds.len() >= 3);
    seeds.extend(seeds.clone().iter().map(|bytes| export(&open(bytes), Format::Mlir)));
    seeds.into_iter().chain(texts).collect()
}

#[test]
fn truncated_files_are_survived() {
    for seed in seeds() {
        (0..seed.len()).step_by(seed.len() / 300 + 1).for_each(|len| exercise(&seed[..len]));
    }
}

#[test]
fn mutated_files_are_survived_and_what_opens_cleanly_prints_back() {
    for (index, seed) in (0..).zip(seeds()) {
        for round in 0..500 {
            let bytes = mutated(&seed, &mut Rng::with_seed(1000 * index + round));
            exercise(&bytes);
            let mut text = Vec::new();
            if let Ok(workspace) = Workspace::open(bytes.clone().into())
                && !workspace.overview().is_text
                && workspace.export(Format::Mlir, &mut text).is_ok()
            {
                assert_eq!(open(&text).first_error(), None, "file {index}, round {round}");
            }
        }
    }
}

#[test]
fn each_limit_is_named() {
    let op = |attr: String| format!("%0 = \"my.op\"() {{a = {attr}}} : () -> f32");
    let chain = |each: fn(usize) -> String| {
        format!("!t0 = f32\n{}{}", (1..300).map(each).collect::<String>(), op("1".into()))
    };
    let cases = [
        (op("[".repeat(100_000)), "100 levels of nesting"),
        (op("tuple<".repeat(100_000)), "100 levels of nesting"),
        (op(format!("#my.attr{}", "<".repeat(100_000))), "100 levels of nesting"),
        ("\"my.op\"() ({\n".repeat(100_000), "100 levels of nesting"),
        (
            "%0 = tf_executor.island wraps ".to_owned() + &"my.op wraps ".repeat(100_000),
            "100 levels of nesting",
        ),
        (chain(|n| format!("!t{n} = tuple<!t{}>\n", n - 1)), "100 levels of nesting"),
        (chain(|n| format!("!t{n} = tuple<!t{0}, !t{0}>\n", n - 1)), "bytes in an expanded alias"),
        (op(format!("tensor<{}f32>", "1x".repeat(65))), "64 dimensions"),
        (op("dense<1> : tensor<4000000x4000000xi8>".into()), "elements in one constant"),
        ("%0:4000000000 = \"my.op\"() : () -> f32".into(), "results of one op"),
        (
            op("oops".into()).replace("%0", "%x").repeat(2000).replace("f32%", "f32\n%"),
            "after 1000 errors",
        ),
    ];
    for (text, limit) in cases {
        let said = Workspace::open(text.into_bytes().into()).map_or_else(
            |error| error.to_string(),
            |workspace| format!("{:?}", workspace.diagnostics()),
        );
        assert!(said.contains(limit), "{limit}: {}", &said[..said.len().min(300)]);
    }
}

#[test]
fn the_deepest_allowed_nesting_fits_the_stack() {
    let text = format!(
        "{}%0 = \"my.op\"() : () -> f32\n{}",
        "\"my.op\"() ({\n".repeat(95),
        "}) : () -> ()\n".repeat(95)
    );
    assert_eq!(listing(&open_clean(&text)).len(), 96);
    exercise(text.as_bytes());
}

#[test]
fn a_huge_splat_is_never_expanded() {
    let mut workspace = open_clean("%0 = arith.constant dense<0.3> : tensor<1000000x1000000xf32>");
    let (distribution, report) =
        workspace.measure(0, Scheme { axis: Some(0), ..Scheme::default() }).unwrap();
    assert_eq!(
        (distribution.count, report.histogram.counts.iter().sum::<u64>()),
        (1_000_000_000_000, 1_000_000_000_000)
    );
    assert!(export(&workspace, Format::Mlir).len() < 400);
    assert!(
        workspace
            .export(Format::Tflite, &mut Vec::new())
            .unwrap_err()
            .to_string()
            .contains("bytes of constants to write")
    );
}

#[test]
fn a_shared_key_in_custom_options_counts_each_time_it_is_decoded() {
    let decodes = |length| {
        let (mut builder, key) = (flexbuffers::Builder::default(), "k".repeat(length));
        let mut map = builder.start_map();
        let mut list = map.start_vector("list");
        (0..1000).for_each(|_| list.start_map().push(key.as_str(), 1));
        list.end_vector();
        map.end_map();
        assert!(builder.view().len() < 60_000);
        litelens::tflite::decode_custom_options(&builder.take_buffer().into()).is_some()
    };
    assert!(decodes(20) && !decodes(20_000));
}
