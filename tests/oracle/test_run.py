"""`litelens run` on whole models, against LiteRT."""

import numpy as np
import pytest
from run_cases import Case, Fed
from run_models import add_op, empty_model
from run_support import (
    Type,
    distance,
    interpreter,
    invoke,
    isolated,
    judge,
    listed,
    load,
    op_name,
    ours,
    pack,
    results_of,
    tolerance,
)
from support import CORPUS, FACTS, SAMPLES, convert, litelens, needs_corpus

INPUTS, REAL, SMALL = CORPUS / "inputs", CORPUS / "tflite/real", CORPUS / "tflite/small"
# Where LiteRT's result is wrong. Tests below check these against other oracles.
INT16_PRODUCTS = [
    "small/litert_matmul_quant.tflite",
    "small/litert_static_w8_a16_quantized_attn_vec_einsum.tflite",
    "small/litert_static_w8_a16_quantized_k_einsum.tflite",
]
BLOCKWISE = "small/generated_mnist_conv_int4_blockwise32.tflite"
# One of its ops writes bytes to a tensor that is declared as floats.
MISTYPED = "small/runtime_add_quantized.tflite"
RUNNABLE = [
    name
    for name, facts in FACTS.items()
    if facts["invokes"]
    and not any(op.startswith("CUSTOM") for op in facts["op_counts"])
    and name not in [*INT16_PRODUCTS, BLOCKWISE, MISTYPED]
]


def random_inputs(name, runner, seed=0):
    """Plain integers are small, as they may be indices."""
    rng, inputs = np.random.default_rng(seed), {}
    for tensor in runner.get_input_details():
        dtype, shape = np.dtype(tensor["dtype"]), tensor["shape"]
        if dtype.kind == "f":
            values = rng.uniform(-1, 1, shape)
        elif tensor["quantization"][0]:
            limits, zero = np.iinfo(dtype), tensor["quantization"][1]
            least = zero + limits.max // 8 if "rsqrt" in name else limits.min
            values = rng.integers(least, limits.max, shape, endpoint=True)
        else:
            values = rng.integers(0, 1 if "scatter" in name else 2, shape) + ("runtime_k" in name)
        inputs[tensor["index"]] = np.asarray(values).astype(dtype)
    return inputs


def check_every_tensor(path, folder):
    """A float model runs whole. In a quantized one, each op gets the inputs that LiteRT gave it."""
    model = load(path)
    graph, runner = model.subgraphs[0], judge(model)
    numeric = (Type.RESOURCE, Type.STRING)
    wanted = [index for index in results_of(model) if graph.tensors[index].type not in numeric]
    if any(op_name(model, op) == "WHILE" for op in graph.operators):
        wanted = listed(graph.outputs)  # LiteRT drops the results that nothing reads.
    inputs = random_inputs(path.name, runner)
    expected = invoke(runner, inputs, wanted)
    if any(each.quantization and each.quantization.scale is not None for each in graph.tensors):
        model, inputs = isolated(model, inputs | expected)
    got = ours(folder, model, [inputs])
    for number, op in enumerate(graph.operators):
        for index in set(listed(op.outputs)) & set(expected):
            most = tolerance(op_name(model, op), graph.tensors[index], expected[index])
            assert distance(got[index][0], expected[index]) <= most, (number, op_name(model, op))


@needs_corpus
@pytest.mark.parametrize("name", RUNNABLE)
def test_every_tensor_of_a_public_model_agrees(name, tmp_path):
    check_every_tensor(CORPUS / "tflite" / name, tmp_path)


def test_every_tensor_of_the_sample_agrees(tmp_path):
    check_every_tensor(SAMPLES / "shapes-cnn.tflite", tmp_path)


def real(tensor, stored):
    return tensor.quantization.scale.astype("f8") * stored


@needs_corpus
@pytest.mark.parametrize("name", INT16_PRODUCTS)
def test_int16_products_agree_with_numpy(name, tmp_path):
    """LiteRT wraps where it should saturate, and gives zeros for per-channel weights."""
    model = load(CORPUS / "tflite" / name)
    graph, runner = model.subgraphs[0], interpreter(model)
    inputs = random_inputs(name, runner)
    got = ours(tmp_path, model, [inputs])
    op = next(op for op in graph.operators if op_name(model, op) == "BATCH_MATMUL")
    left, right = (
        real(graph.tensors[at], x) for at, x in invoke(runner, inputs, op.inputs).items()
    )
    product = left @ (right.swapaxes(-1, -2) if op.builtinOptions.adjY else right)
    steps = np.rint(product / graph.tensors[op.outputs[0]].quantization.scale)
    # One of these results has a step below f32's rounding error for sums that large.
    slack = 1e-6 * np.abs(steps).max()
    assert distance(got[op.outputs[0]][0], steps.clip(-32768, 32767).astype("i2")) <= 1 + slack


@needs_corpus
def test_blockwise_weights_agree_but_for_the_activation_that_litert_drops(tmp_path):
    model = load(CORPUS / "tflite" / BLOCKWISE)
    runner, op = interpreter(model), model.subgraphs[0].operators[3]
    inputs = random_inputs("", runner)
    expected = np.maximum(invoke(runner, inputs, op.outputs)[op.outputs[0]], 0)
    assert distance(ours(tmp_path, model, [inputs])[op.outputs[0]][0], expected) < 1e-4


@needs_corpus
@pytest.mark.parametrize("name", ["mnist_lstm", "noise_suppression_lstm", "wake_word_streaming"])
def test_state_carries_over_only_when_asked(name, tmp_path):
    model = load(REAL / f"{name}_int8.tflite")
    runner, output = judge(model), int(model.subgraphs[0].outputs[0])
    samples = [random_inputs(name, runner, seed) for seed in range(6)]
    wanted = results_of(model)[0] if "lstm" in name else output
    expected = np.stack([invoke(runner, sample, [wanted])[wanted] for sample in samples])
    kept = ours(tmp_path, model, samples, "--stateful")
    assert distance(kept[wanted], expected) <= 2
    fresh, alone = ours(tmp_path, model, samples), ours(tmp_path, model, samples[-1:])
    assert all(np.array_equal(fresh[index][-1], alone[index][0]) for index in alone)
    assert not all(np.array_equal(kept[index][-1], alone[index][0]) for index in alone)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "data", "std", "correct"),
    [
        ("resnet8_cifar10_float", "cifar10", 1, {267}),
        ("resnet8_cifar10_int8", "cifar10", 1, {265, 266, 267}),
        ("mnist_conv_int8", "mnist", 255, {959}),
        ("mnist_lstm_float", "mnist", 255, {978}),
        ("mnist_lstm_int8", "mnist", 255, {977}),
    ],
)
def test_top1_is_that_of_litert(name, data, std, correct):
    images, labels = (next(INPUTS.glob(f"{data}*{kind}*.npy")) for kind in ("images", "labels"))
    flags = ["--samples", images, "--labels", labels, "--mean", "0", "--std", str(std)]
    assert litelens("run", REAL / f"{name}.tflite", *flags)["top1_correct"] in correct


def test_outputs_are_stacked_under_their_tensors_names(tmp_path):
    source, saved = SAMPLES / "shapes-cnn.tflite", tmp_path / "out.npz"
    model = load(source)
    runner, output = interpreter(model), int(model.subgraphs[0].outputs[0])
    samples = [random_inputs("", runner, seed) for seed in range(40)]
    expected = np.stack([invoke(runner, sample, [output])[output] for sample in samples])
    np.save(tmp_path / "in.npy", np.concatenate([x for sample in samples for x in sample.values()]))
    name = litelens("inspect", source)["modules"][0]["functions"][0]["ops"][-1]["outputs"][0]
    for path in (source, convert(source, tmp_path / "text.mlir")):
        litelens("run", path, "--samples", tmp_path / "in.npy", "-o", saved)
        with np.load(saved) as arrays:
            assert list(arrays) == [name]
            assert distance(arrays[name], expected) < 1e-4


@needs_corpus
def test_a_custom_op_is_named_and_its_operands_are_saved(tmp_path):
    path, saved = REAL / "ssd_mobilenet_v1_coco_uint8.tflite", tmp_path / "out.npz"
    report = litelens("run", path, "--samples", "random:1", "--dequantize", "-o", saved, status=1)
    assert "`TFLite_Detection_PostProcess` is a custom op" in str(report["diagnostics"])
    with np.load(saved) as arrays:
        found = sorted((arrays[name].shape, arrays[name].dtype.name) for name in arrays)
    assert found == [((1, 1, 1917, 4), "float32"), ((1, 1, 1917, 91), "float32")]


@needs_corpus
def test_dynamic_dimensions_follow_the_samples(tmp_path):
    model = load(SMALL / "litert_simple_add_dynamic_shape.tflite")
    graph, rng = model.subgraphs[0], np.random.default_rng(0)
    shape = [3 if size < 0 else size for size in graph.tensors[graph.inputs[0]].shapeSignature]
    inputs = {index: rng.random(shape, "f4") for index in listed(graph.inputs)}
    got = ours(tmp_path, model, [inputs])[graph.outputs[0]][0]
    assert distance(got, sum(inputs[index] for index in graph.operators[0].inputs)) == 0


def test_a_tensor_whose_shape_varies_is_saved_per_sample(tmp_path):
    model = empty_model()
    add_op(model, Case("WHERE", [Fed(np.zeros(3, "?"))], results=["i8"]))
    (tmp_path / "where.tflite").write_bytes(pack(model))
    np.save(tmp_path / "in.npy", np.array([[1, 0, 1], [0, 1, 0]], "?"))
    flags = ["--samples", tmp_path / "in.npy", "-o", tmp_path / "out.npz"]
    assert litelens("run", tmp_path / "where.tflite", *flags)["outputs"][0]["shape"] is None
    with np.load(tmp_path / "out.npz") as arrays:
        assert {name: arrays[name].tolist() for name in arrays} == {
            "t1/0": [[0], [2]],
            "t1/1": [[1]],
        }
