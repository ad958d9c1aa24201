"""Whatever form a recipe asks for, LiteRT computes with the export what its weights stand for."""

import numpy as np
import pytest
from quantize_support import (
    BITS,
    ONE_OP_MODELS,
    RESOLVERS,
    Net,
    constants,
    distance,
    messages,
    quantize,
    rule,
    run,
    values,
)

GRANULARITIES = ["CHANNELWISE", "TENSORWISE", "BLOCKWISE_32"]
FORMS = [
    rule("fp16", 16),
    rule("weight-only", 8, "TENSORWISE"),
    rule("weight-only", 4, symmetric=False),
    rule("weight-only", 2, algorithm_key="OCTAV"),
    rule("weight-only", 4, "BLOCKWISE_32"),
    rule("dynamic", 8, symmetric=False),
    *[
        rule("dynamic", bits, each, clip_search=True)
        for bits in (8, 4, 2)
        for each in GRANULARITIES
    ],
]


@pytest.mark.parametrize("name", ONE_OP_MODELS)
def test_each_form_is_right_or_left_float_with_a_reason(name, tmp_path):
    build, source, target = ONE_OP_MODELS[name], tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(build(Net()))
    originals = {name: values(*found) for name, found in constants(source.read_bytes()).items()}
    for form in FORMS:
        report, config = quantize(source, target, [form]), form["op_config"]
        weights = config["weight_tensor_config"]
        is_blockwise = "BLOCK" in weights["granularity"]
        if not report["tensors"]:
            assert is_blockwise or (weights["num_bits"] < 8 and not config["explicit_dequantize"])
            assert "left float, because" in messages(report)
            continue
        data = target.read_bytes()
        stored, real = constants(data), {}
        for tensor in report["tensors"]:
            name = tensor["name"]
            real[name] = values(*stored[name])
            assert BITS.get(stored[name][2].type, 16) == weights["num_bits"]
            sqnr = -20 * np.log10(distance([real[name]], [originals[name]]))
            assert tensor["sqnr_db"] == pytest.approx(sqnr, abs=0.02)
        expected = run(build(Net(real)), RESOLVERS[1])
        # LiteRT's reference kernel for a blockwise fully connected op gives the bias alone.
        for resolver in RESOLVERS[:2] if is_blockwise else RESOLVERS:
            assert distance(run(data, resolver), expected) < 0.03, (form, resolver)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *[(name, "dynamic-int8") for name in ["depthwise", "transpose_conv", "batch_matmul"]],
        *[(name, "dynamic-int8") for name in ["sequence_lstm_full", "bidirectional_lstm", "svdf"]],
        ("conv", "dynamic-int4"),
        ("fully_connected_odd", "dynamic-int2"),
        ("fully_connected_relu", "dynamic-int4,block32"),
        ("embedding", "dynamic-int2,block64"),
    ],
)
def test_hybrid_kernels_are_used_where_they_exist(name, form, tmp_path):
    source = tmp_path / "in.tflite"
    source.write_bytes(ONE_OP_MODELS[name](Net()))
    report = quantize(source, tmp_path / "out.tflite", form)
    assert {tensor["scheme"][:12] for tensor in report["tensors"]} == {form[:12].replace("-", " ")}
    assert not report["diagnostics"]
