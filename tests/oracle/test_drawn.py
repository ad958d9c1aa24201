"""Ops in drawn forms, and at sizes that overflow, against LiteRT: run, and then quantized."""

import numpy as np
import pytest
from drawn_cases import KINDS, drawn
from quantize_support import RESOLVERS, messages, quantize
from run_cases import SAME, TANH, VALID, Case, Fed, f, i, options, state, window
from run_models import add_op, empty_model
from run_support import distance, interpreter, invoke, ours, pack, results_of
from support import unpack
from test_static import normal, predict, save
from tflite_builder import Builder

WEIGHTED = ["conv", "depthwise", "transpose_conv", "fully_connected", "batch_matmul", "lookup"]


def build(case):
    """The model, its inputs and LiteRT's results. None if LiteRT refuses the case."""
    model = empty_model()
    inputs = add_op(model, case)
    try:
        results = invoke(interpreter(model), inputs, results_of(model))
    except (RuntimeError, ValueError):
        return None
    model = empty_model()
    return model, add_op(model, case, "", list(results.values())), results


def runnable(kind, count):
    built = [found for seed in range(count) if (found := build(drawn(kind, seed)))]
    assert len(built) >= count // 3
    return built


@pytest.mark.parametrize("kind", KINDS)
def test_a_drawn_op_agrees_with_litert(kind, tmp_path):
    for model, inputs, results in runnable(kind, 8):
        got = ours(tmp_path, model, [inputs])
        assert all(distance(got[at][0], values) <= 1e-4 for at, values in results.items())


def check_export(built, preset, folder):
    """Under the default resolver and the builtin one. Returns the report."""
    (model, inputs, results), source, target = built, folder / "in.tflite", folder / "out.tflite"
    source.write_bytes(pack(model))
    np.savez(folder / "in.npz", **{f"t{at}": values[None] for at, values in inputs.items()})
    samples = ["--samples", folder / "in.npz"] * preset.startswith("static")
    report = quantize(source, target, preset, *samples)
    (expected,) = results.values()
    # A fused clamp hides how large the sums were.
    size = max(np.abs(expected).max(), *(np.abs(values).max() for values in inputs.values()))
    for resolver in RESOLVERS[:2]:
        found = predict(target, *([values] for values in inputs.values()), resolver=resolver)
        assert np.abs(found[0] - expected).max() < 0.05 * size, resolver
    return report


@pytest.mark.parametrize("preset", ["dynamic-int8", "static-int8", "static-16x8"])
@pytest.mark.parametrize("kind", WEIGHTED)
def test_a_drawn_layer_survives_quantizing(kind, preset, tmp_path):
    for built in runnable(kind, 24 if kind == "batch_matmul" else 8):
        check_export(built, preset, tmp_path)


def large(*shape):
    return np.random.default_rng(0).uniform(0.7, 1, shape).astype("f4")


def test_a_product_over_several_batch_axes_is_not_hybrid(tmp_path):
    rows = large(2, 3, 4, 8) * f([1, 0.1, 0.01])[:, None, None]
    case = Case("BATCH_MATMUL", [Fed(rows), large(8, 6)], options("BatchMatMul"))
    report = check_export(build(case), "dynamic-int8", tmp_path)
    assert "several batch dimensions" in messages(report)


@pytest.mark.parametrize("time_major", [False, True])
def test_a_bidirectional_rnn_is_hybrid_only_where_litert_runs_it_once(time_major, tmp_path):
    def weights(seed):
        return [normal(6, 5, scale=0.3, seed=seed), normal(6, 6, scale=0.3), normal(6), state(3, 6)]

    fields = {"fusedActivationFunction": TANH, "mergeOutputs": True, "timeMajor": time_major}
    operands = [Fed(normal(3, 3, 5)), *weights(1), *weights(2), None, None, None]
    table = options("BidirectionalSequenceRNN", **fields)
    built = build(Case("BIDIRECTIONAL_SEQUENCE_RNN", operands, table))
    report = check_export(built, "dynamic-int8", tmp_path)
    assert ("several times over" in messages(report)) == time_major


@pytest.mark.parametrize("bias", [[], [None]])
def test_a_long_int16_sum_without_a_bias_does_not_overflow(bias, tmp_path):
    operands = [Fed(large(2, 2048)), large(4, 2048), *bias]
    case = Case("FULLY_CONNECTED", operands, options("FullyConnected"))
    assert not check_export(build(case), "static-16x8", tmp_path)["left_float"]


def mean(shape, axes):
    return Case("MEAN", [Fed(large(*shape)), i(axes)], options("Reducer"))


def pool(size, padding):
    table = window("Pool2D", padding, (size, size), filterHeight=size, filterWidth=size)
    return Case("AVERAGE_POOL_2D", [Fed(large(1, size, size, 1))], table)


@pytest.mark.parametrize(
    ("case", "preset", "stays_float"),
    [
        (mean((1, 256, 256, 2), [1, 2]), "static-16x8", False),
        (mean((1, 320, 320, 2), [1, 2]), "static-16x8", True),
        (mean((1, 320, 320, 2), [1, 2]), "static-int8", False),
        (mean((1, 2, 64, 128), [2, 3]), "static-int8", False),
        (mean((1, 2, 128, 128), [-1, 2]), "static-int8", True),
        (pool(256, SAME), "static-16x8", False),
        (pool(320, VALID), "static-16x8", True),
        (Case("TANH", [Fed(f(np.linspace(-9e4, 9e4, 99)))]), "static-16x8", False),
        (Case("TANH", [Fed(f(np.linspace(-1e6, 1e6, 99)))]), "static-16x8", True),
    ],
)
def test_an_op_that_would_overflow_stays_float(case, preset, stays_float, tmp_path):
    reasons = [op["reason"] for op in check_export(build(case), preset, tmp_path)["left_float"]]
    assert ["overflow" in reason for reason in reasons] == [True] * stays_float


def test_a_size_that_is_worked_out_in_float_stays_exact(tmp_path):
    b = Builder()
    x, three = b.tensor("x0", (1, 5, 7, 2)), b.constant("three", f([3]))
    size = b.op("CAST", [b.constant("size", i([5, 7]))], b.tensor("real", [2]))
    size = b.op("MUL", [size, three], b.tensor("scaled", [2]))
    size = b.op("CAST", [size], b.tensor("whole", [2], "int32"))
    y = b.op("RESIZE_NEAREST_NEIGHBOR", [x, size], b.tensor("y", (1, 15, 21, 2)))
    source, samples = save(tmp_path, b.finish([x], [y]), inputs := normal(2, 5, 7, 2))
    report = quantize(
        source, target := tmp_path / "out.tflite", "static-int8", "--samples", samples
    )
    assert any("index or a size" in op["reason"] for op in report["left_float"])
    assert len(unpack(target.read_bytes()).subgraphs[0].operators) > 4
    np.testing.assert_allclose(predict(target, inputs), predict(source, inputs), atol=0.05)
