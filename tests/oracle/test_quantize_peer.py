"""Our recipes and results beside ai-edge-quantizer's."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from quantize_support import (
    BITS,
    ONE_OP_MODELS,
    Net,
    constants,
    distance,
    integers,
    parameters,
    quantize,
    rule,
    values,
)
from support import CORPUS, SAMPLES, needs_corpus

CNN = SAMPLES / "shapes-cnn.tflite"
MIN_MAX = [
    rule("dynamic", 8),
    rule("dynamic", 8, "TENSORWISE"),
    rule("dynamic", 4),
    rule("weight-only", 8, symmetric=False),
    rule("weight-only", 4),
    rule("weight-only", 4, "TENSORWISE", symmetric=False),
]


def peer(source, rules):
    tool = quantizer.Quantizer(str(source), rules)
    return bytes(
        tool.quantize(enable_progress_bar=False, enable_progress_report=False).quantized_model
    )


def compare(source, rules, tmp_path, tolerance=0.0):
    """Gives the number of tensors that the peer quantized, all of which we must match."""
    quantize(source, tmp_path / "out.tflite", rules)
    ours, originals = (
        constants((tmp_path / "out.tflite").read_bytes()),
        constants(source.read_bytes()),
    )
    theirs = {name: it for name, it in constants(peer(source, rules)).items() if it[2].type in BITS}
    for name, expected in theirs.items():
        assert ours[name][2].type == expected[2].type
        (scale, zero_point), (their_scale, their_zero_point) = (
            parameters(*ours[name]),
            parameters(*expected),
        )
        np.testing.assert_allclose(np.ravel(scale), np.ravel(their_scale), rtol=tolerance)
        np.testing.assert_array_equal(np.ravel(zero_point), np.ravel(their_zero_point))
        differ = integers(*ours[name][::2]) != integers(*expected[::2])
        steps = (values(*originals[name]).astype(np.float64) / scale)[differ]
        assert np.all(np.abs(np.abs(steps % 1) - 0.5) <= 5e-5 + 127 * tolerance)
    return len(theirs)


@pytest.mark.parametrize(
    "name",
    [
        "fully_connected",
        "conv",
        "depthwise",
        "transpose_conv",
        "batch_matmul",
        "batch_matmul_batched_adjoint",
        "embedding",
    ],
)
def test_min_max_equals_the_peer_for_each_op(name, tmp_path):
    source = tmp_path / "in.tflite"
    source.write_bytes(ONE_OP_MODELS[name](Net()))
    assert sum(compare(source, [form], tmp_path) for form in MIN_MAX) >= 3


@needs_corpus
@pytest.mark.parametrize("name", ["resnet8_cifar10_float", "mnist_conv_float", "vww_96_float"])
def test_min_max_equals_the_peer_on_real_models(name, tmp_path):
    for form in MIN_MAX:
        assert compare(CORPUS / f"tflite/real/{name}.tflite", [form], tmp_path) >= 3


@pytest.mark.parametrize(
    ("form", "tolerance"),
    [
        (rule("dynamic", 4, "BLOCKWISE_32"), 0),
        (rule("dynamic", 2), 0),
        (rule("weight-only", 4, algorithm_key="OCTAV"), 1e-4),
        (rule("dynamic", 8, algorithm_key="MSE"), 1e-6),
    ],
)
def test_other_methods_equal_the_peer(form, tolerance, tmp_path):
    source = tmp_path / "in.tflite"
    source.write_bytes(ONE_OP_MODELS["fully_connected"](Net()))
    assert compare(source, [form], tmp_path, tolerance) == 1


@pytest.mark.parametrize("preset", ["fp16", "dynamic-int8", "weight-only-int8", "weight-only-int4"])
def test_the_peer_reads_our_recipes(preset, tmp_path):
    saved = tmp_path / "recipe.json"
    quantize(
        CNN, tmp_path / "out.tflite", preset, "--rule", "^nothing;$=float", "--save-recipe", saved
    )
    assert len(peer(CNN, json.loads(saved.read_text()))) < 0.65 * CNN.stat().st_size


def scores(data, images):
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    (image,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    for sample in images:
        interpreter.reset_all_variables()
        interpreter.set_tensor(image["index"], sample.reshape(image["shape"]))
        interpreter.invoke()
        yield interpreter.get_tensor(output["index"])


@needs_corpus
@pytest.mark.parametrize(
    ("name", "inputs", "divisor"),
    [("resnet8_cifar10", "cifar10", 1), ("mnist_conv", "mnist", 255), ("mnist_lstm", "mnist", 255)],
)
def test_our_int4_has_less_output_error_at_the_same_size(name, inputs, divisor, tmp_path):
    source, target = CORPUS / f"tflite/real/{name}_float.tflite", tmp_path / "out.tflite"
    images = np.load(CORPUS / f"inputs/{inputs}_images.npy").astype(np.float32) / divisor
    quantize(source, target, "weight-only-int4")
    ours, theirs = target.read_bytes(), peer(source, recipe.weight_only_wi4_afp32())
    expected = list(scores(source.read_bytes(), images))
    assert len(ours) < 1.01 * len(theirs)
    assert distance(scores(ours, images), expected) < distance(scores(theirs, images), expected)
