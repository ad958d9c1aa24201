"""Sums that overflow LiteRT's integer kernels, unless the export keeps them from it."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import litelens
from test_static import RESOLVERS, ints, normal, op_and_samples_of, op_names, predict, sqnr

LONG = 200_000


def alike(*shape):
    return np.random.default_rng(0).uniform(0.5, 1, shape).astype(np.float32)


def dense(weights, activation=0):
    operands = [(1, weights.shape[1]), weights, alike(len(weights))]
    return "FULLY_CONNECTED", operands, schema.FullyConnectedOptionsT(activation)


WEIGHTED = {
    "dense": dense(alike(2, LONG)),
    "equal weights": dense(np.full((2, LONG), 0.3, np.float32)),
    # No sample shows how far below zero the first row goes.
    "behind a relu": dense(alike(2, LONG) * np.float32([[-1], [1e-3]]), activation=1),
    "conv": (
        "CONV_2D",
        [(1, 80, 80, 32), alike(2, 80, 80, 32), alike(2)],
        schema.Conv2DOptionsT(1, 1, 1),
    ),
    "depthwise": (
        "DEPTHWISE_CONV_2D",
        [(1, 450, 450, 2), alike(1, 450, 450, 2) * np.float32([1, 9]), alike(2)],
        schema.DepthwiseConv2DOptionsT(1, 1, 1, 1),
    ),
    "transposed": (
        "TRANSPOSE_CONV",
        [ints(1, 1, 1, 2), alike(2, 1, 1, LONG), (1, 1, 1, LONG)],
        schema.TransposeConvOptionsT(1, 1, 1),
    ),
}
PRODUCT = ("BATCH_MATMUL", [(1, 2, LONG), alike(LONG, 2)], schema.BatchMatMulOptionsT())


def exported(case, preset, folder):
    """Checks the export in LiteRT, and returns its ops and the report."""
    source, samples, inputs, expected = op_and_samples_of(*case, folder, lambda _, s: alike(1, *s))
    target, flags = folder / "quantized.tflite", ["--samples", samples] * ("static" in preset)
    report = litelens("quantize", source, "--preset", preset, *flags, "-o", target)
    for resolver in RESOLVERS:
        assert sqnr(expected, predict(target, *inputs, resolver=resolver)) > 40, resolver
    return op_names(target), report


@pytest.mark.parametrize("name", WEIGHTED)
def test_static_weights_widen_until_their_sums_fit(name, tmp_path):
    ops, report = exported(WEIGHTED[name], "static-int8", tmp_path)
    assert "QUANTIZE" in ops
    assert not report["left_float"]


def test_weights_whose_signs_cancel_keep_every_step(tmp_path):
    weights = normal(2, LONG)
    weights[:, 0] = 0.02 * LONG**0.5
    source, samples, *_ = op_and_samples_of(*dense(weights), tmp_path, lambda _, s: alike(1, *s))
    flags = ["--samples", samples, "-o", tmp_path / "out.tflite"]
    static, plain = (
        litelens("quantize", source, "--preset", preset, *flags)["tensors"][0]["sqnr_db"]
        for preset in ["static-int8", "weight-only-int8"]
    )
    assert static == pytest.approx(plain)


@pytest.mark.parametrize("case", [*WEIGHTED.values(), PRODUCT], ids=[*WEIGHTED, "product"])
def test_dynamic_weights_become_weight_only(case, tmp_path):
    ops, report = exported(case, "dynamic-int8", tmp_path)
    assert ops[0] == "DEQUANTIZE"
    assert "can overflow" in report["tensors"][0]["note"]


@pytest.mark.parametrize(
    ("case", "preset", "reason"),
    [
        (dense(alike(1, 1_000_000)), "static-int8", "1,000,000 values"),
        (PRODUCT, "static-int8", "sums of products"),
        (("BATCH_MATMUL", [(1, 2, LONG), (1, LONG, 2)], PRODUCT[2]), "static-16x8", "sums of"),
        (("L2_NORMALIZATION", [(1, LONG)], schema.L2NormOptionsT()), "static-int8", "200,000"),
        (("LOG_SOFTMAX", [(1, LONG)], None), "static-int8", "200,000 values"),
        (("SOFTMAX", [(1, 1000)], schema.SoftmaxOptionsT(1.0)), "static-int8", "round to zero"),
    ],
)
def test_what_cannot_be_made_to_fit_stays_float(case, preset, reason, tmp_path):
    _, report = exported(case, preset, tmp_path)
    assert reason in report["left_float"][0]["reason"]
