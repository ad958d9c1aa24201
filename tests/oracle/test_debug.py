"""Faults planted in models must rank first, and their fixes must hold up in LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from support import CORPUS, SAMPLES, litelens, needs_corpus, unpack
from test_static import (
    CNN,
    IMAGES,
    RESOLVERS,
    ints,
    normal,
    op_names,
    predict,
    quantize,
    right,
    save,
    sqnr,
)
from tflite_builder import AlignedBuffer, Builder, pack, plant_outlier

LABELS = SAMPLES / "shapes-labels.npy"


def debug(source, samples, *flags):
    return litelens("debug", source, "--samples", samples, *flags)


def extend(data):
    """A builder that adds to a model."""
    b = Builder()
    b.model = unpack(data)
    b.model.buffers = [x if x.data is None else AlignedBuffer(x.data) for x in b.model.buffers]
    for code in b.model.operatorCodes:
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
    b.graph = b.model.subgraphs[0]
    for tensor in b.graph.tensors:
        tensor.name = tensor.name.decode()
    return b


def real_case(name, folder):
    """A trained classifier, the file of 32 samples for it, and labelled images."""
    if name == "shapes":
        return CNN.read_bytes(), IMAGES, np.load(IMAGES), np.load(LABELS)
    data, std = ("cifar10", 1) if name.startswith("resnet") else ("mnist", 255)
    images = (np.load(CORPUS / f"inputs/{data}_images.npy")[:300] / std).astype(np.float32)
    np.save(folder / "samples.npy", images[:32])
    model = (CORPUS / f"tflite/real/{name}_float.tflite").read_bytes()
    return (
        model,
        folder / "samples.npy",
        images,
        np.load(CORPUS / f"inputs/{data}_labels.npy")[:300],
    )


def in_corpus(*values):
    return pytest.param(*values, marks=needs_corpus)


@pytest.mark.parametrize(
    ("name", "maker", "reader", "channel", "factor"),
    [
        ("shapes", 0, 1, 5, 300),
        ("shapes", 2, 3, 7, 100),
        in_corpus("resnet8_cifar10", 1, 2, 3, 100),
        in_corpus("resnet8_cifar10", 8, 9, 20, 1000),
        in_corpus("mnist_conv", 3, 4, 1, 200),
    ],
)
def test_an_outlier_channel_is_equalized(name, maker, reader, channel, factor, tmp_path):
    model, samples, images, labels = real_case(name, tmp_path)
    source, fixed = tmp_path / "planted.tflite", tmp_path / "fixed.tflite"
    source.write_bytes(plant_outlier(model, maker, reader, channel, factor))
    worst = debug(source, samples, "--io-type", "int8", "--fix", "-o", fixed)["layers"][0]
    assert (worst["index"], worst["cause"]["code"]) == (maker, "outlier-channel")
    assert f"Channel {channel} " in worst["cause"]["message"]
    assert op_names(fixed) == op_names(source)

    expected = predict(source, images)
    broken, _ = quantize(source, samples, tmp_path)
    assert sqnr(expected, predict(fixed, images)) > sqnr(expected, predict(broken, images)) + 10
    assert right(fixed, images, labels) >= right(source, images, labels) - 3
    repeated, _ = quantize(
        source, samples, tmp_path, "--io-type", "int8", *worst["fixes"][0]["arguments"]
    )
    assert repeated.read_bytes() == fixed.read_bytes()


@pytest.mark.parametrize("tensor", ["stem/conv", "down/conv", "block/add", "head/pool"])
def test_equalizing_leaves_the_float_model_exact(tensor, tmp_path):
    target, images = tmp_path / "equalized.tflite", np.load(IMAGES)
    litelens("quantize", CNN, "--preset", "float", f"--equalize={tensor}=1/64,4/0.25", "-o", target)
    assert target.read_bytes() != CNN.read_bytes()
    np.testing.assert_array_equal(predict(target, images), predict(CNN, images))


def test_equalizing_is_refused_where_it_is_not_exact(tmp_path):
    flags = ["--preset", "float", "--equalize=head/logits=1/64", "-o", tmp_path / "x.tflite"]
    refusal = litelens("quantize", CNN, *flags, status=1)["diagnostics"][0]["message"]
    assert "`softmax` does not allow it" in refusal


def detector(model, reshaped):
    """A classifier's scores, joined with boxes from 0 to 640 that come from its logits."""
    b = extend(model)
    logits, scores = b.graph.operators[-1].inputs[0], b.graph.outputs[0]
    classes = int(b.graph.tensors[scores].shape[-1])
    weights = b.constant("box/weights", normal(4, classes, scale=0.1))
    options = schema.FullyConnectedOptionsT()
    raw = b.op("FULLY_CONNECTED", [logits, weights, -1], b.tensor("box/raw", (1, 4)), options)
    unit = b.op("LOGISTIC", [raw], b.tensor("box/unit", (1, 4)))
    size = b.constant("box/size", np.float32([640]))
    boxes = b.op("MUL", [unit, size], b.tensor("boxes", (1, 4)), schema.MulOptionsT())
    joined = b.tensor("detections", (1, 4 + classes))
    b.op("CONCATENATION", [boxes, scores], joined, schema.ConcatenationOptionsT(1))
    if reshaped:
        shape = b.constant("shape", ints(1, 1, -1))
        joined = b.op("RESHAPE", [joined, shape], b.tensor("rows", (1, 1, 4 + classes)))
    return b.finish(b.graph.inputs, [joined])


@pytest.mark.parametrize(
    ("name", "reshaped"), [("shapes", False), ("shapes", True), in_corpus("resnet8_cifar10", True)]
)
def test_a_concatenation_of_boxes_and_scores_is_kept_float(name, reshaped, tmp_path):
    model, samples, images, _ = real_case(name, tmp_path)
    source, fixed = tmp_path / "detector.tflite", tmp_path / "fixed.tflite"
    source.write_bytes(detector(model, reshaped))
    worst = debug(source, samples, "--fix", "-o", fixed)["layers"][0]
    assert (worst["outputs"], worst["cause"]["code"]) == (["detections"], "shared-scale")
    assert worst["fixes"][0]["arguments"] == ["--keep-float=detections"]
    broken, _ = quantize(source, samples, tmp_path)
    expected, lost, kept = (predict(path, images)[..., 4:] for path in (source, broken, fixed))
    assert not lost.any()
    assert sqnr(expected, kept) > 18
    assert debug(source, samples, "--against", broken)["layers"][0]["outputs"] == ["detections"]


def test_blame_and_fix_do_not_change_when_float_ops_make_the_output_exact(tmp_path):
    b = Builder()
    boxes, logits = b.tensor("x0", (1, 4)), b.tensor("x1", (1, 4))
    scores = b.op("LOGISTIC", [logits], b.tensor("scores", (1, 4)))
    joined = b.tensor("joined", (1, 8))
    b.op("CONCATENATION", [boxes, scores], joined, schema.ConcatenationOptionsT(1))
    files = save(tmp_path, b.finish([boxes, logits], [joined]), 300 * normal(9, 4), normal(9, 4))
    assert debug(*files)["layers"][0]["outputs"] == ["joined"]

    b = Builder()
    value = x = b.tensor("x0", (1, 16))
    for n in range(2):
        weights, bias = b.constant(f"w{n}", normal(16, 16, seed=n)), b.constant(f"b{n}", normal(16))
        result, options = b.tensor(f"y{n}", (1, 16)), schema.FullyConnectedOptionsT(1 - n)
        value = b.op("FULLY_CONNECTED", [value, weights, bias], result, options)
    files = save(tmp_path, plant_outlier(b.finish([x], [value]), 0, 1, 3, 200), normal(32, 16))
    worst = debug(*files)["layers"][0]
    assert (worst["index"], worst["fixes"][0]["ops_changed"]) == (0, 0)


def overflowing(model, form):
    """Before its softmax, a classifier's logits are divided by a norm that passes 65504."""
    b = extend(model)
    softmax = b.graph.operators.pop()
    logits = softmax.inputs[0]
    shape = b.graph.tensors[logits].shape

    def op(kind, operands, name, options=None, shape=(1, 1)):
        return b.op(kind, operands, b.tensor(name, shape), options)

    def number(value):
        return b.constant(f"number{len(b.graph.tensors)}", np.float32([value]))

    axis, summing = b.constant("axis", ints(1)), schema.ReducerOptionsT(True)
    if form == "sum":
        large = op("ADD", [logits, number(3e4)], "large", schema.AddOptionsT(), shape)
        total = op("SUM", [large, axis], "total", summing)
        factor = op("DIV", [total, number(3e4 * shape[1])], "factor", schema.DivOptionsT())
    else:
        large = op("MUL", [logits, number(100)], "large", schema.MulOptionsT(), shape)
        squares = op("MUL", [large, large], "total", schema.MulOptionsT(), shape)
        mean = op("MEAN", [squares, axis], "mean", summing)
        safe = op("ADD", [mean, number(1)], "safe", schema.AddOptionsT())
        inverse = op("RSQRT", [safe], "inverse")
        factor = op("MUL", [inverse, number(300)], "factor", schema.MulOptionsT())
    softmax.inputs = [op("MUL", [logits, factor], "scaled", schema.MulOptionsT(), shape)]
    b.graph.operators.append(softmax)
    return b.finish(b.graph.inputs, b.graph.outputs)


def largest_value(path, images):
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=RESOLVERS[1],
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    listed, largest = len(unpack(path.read_bytes()).subgraphs[0].tensors), 0.0
    for image in images:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
        interpreter.invoke()
        tensors = (interpreter.get_tensor(index) for index in range(listed))
        largest = max(largest, *(float(np.abs(tensor).max()) for tensor in tensors))
    return largest


@pytest.mark.parametrize(
    ("name", "form"), [("shapes", "sum"), ("shapes", "norm"), in_corpus("resnet8_cifar10", "sum")]
)
def test_an_fp16_overflow_is_named_and_scaled_down(name, form, tmp_path):
    model, samples, images, _ = real_case(name, tmp_path)
    source, fixed = tmp_path / "overflowing.tflite", tmp_path / "fixed.tflite"
    source.write_bytes(overflowing(model, form))
    report = debug(source, samples, "--preset", "fp16", "--fix", "-o", fixed)
    worst = report["layers"][0]
    assert (worst["outputs"], worst["cause"]["code"]) == (["total"], "fp16-overflow")
    assert report["output"]["sqnr_db"] < 5 < 30 < report["fixed"]["output"]["sqnr_db"]
    assert largest_value(fixed, images[:32]) < 65504 < largest_value(source, images[:32])
    assert sqnr(predict(source, images), predict(fixed, images)) > 45
    assert debug(source, samples)["fp16_overflow"]["outputs"] == ["total"]


def test_a_clipped_range_is_found_and_widened(tmp_path):
    flags, fixed = ["--clip", "down/conv=0,0.3"], tmp_path / "fixed.tflite"
    worst = debug(CNN, IMAGES, *flags, "--fix", "-o", fixed)["layers"][0]
    assert (worst["outputs"], worst["cause"]["code"]) == (["down/conv"], "clipping")
    assert worst["fixes"][0]["ops_changed"] == 0
    assert sqnr(predict(CNN, np.load(IMAGES)), predict(fixed, np.load(IMAGES))) > 30


def test_the_reported_quality_is_litert_s(tmp_path):
    source, target = SAMPLES / "shapes-outlier.tflite", tmp_path / "int8.tflite"
    report = debug(source, IMAGES, "--labels", LABELS, "-o", target)
    images, labels, output = np.load(IMAGES), np.load(LABELS), report["output"]
    measured = sqnr(predict(source, images), predict(target, images))
    assert output["sqnr_db"] == pytest.approx(measured, abs=0.5)
    assert output["top1"] == pytest.approx(right(target, images, labels), abs=1)
    assert output["float_top1"] == right(source, images, labels)
    assert output["bytes"] == target.stat().st_size
    assert report["fp16_overflow"] is None
    assert sorted(layer["index"] for layer in report["layers"]) == list(range(8))


def chain(folder):
    """Six layers, of which the fourth has one huge weight in each row that reads a dead channel."""
    b, inputs = Builder(), normal(32, 16)
    value = x = b.tensor("x0", (1, 16))
    for index in range(6):
        weights = normal(16, 16, scale=0.3, seed=index + 1)
        if index == 2:
            weights[0] = 0
        if index == 3:
            weights[:, 0] = 20
        operands = [value, b.constant(f"w{index}", weights), -1]
        result = b.tensor(f"y{index}", (1, 16))
        value = b.op("FULLY_CONNECTED", operands, result, schema.FullyConnectedOptionsT())
    return *save(folder, b.finish([x], [value]), inputs), inputs


@pytest.mark.parametrize("preset", ["static-int8", "dynamic-int8", "weight-only-int8"])
def test_a_layer_whose_weights_lose_most_is_kept_float_alone(preset, tmp_path):
    source, samples, _ = chain(tmp_path)
    worst = debug(source, samples, "--preset", preset)["layers"][0]
    assert worst["outputs"] == ["y3"]
    assert worst["fixes"][0]["arguments"] == ["--keep-float=y3"]


@pytest.mark.parametrize("preset", ["static-int8", "static-16x8", "weight-only-int4"])
def test_each_recovery_is_what_a_whole_run_with_those_ops_in_float_gains(preset, tmp_path):
    samples = tmp_path / "x.npy"
    np.save(samples, np.load(IMAGES)[:24])
    source = SAMPLES / "shapes-outlier.tflite"
    report = debug(source, samples, "--preset", preset)
    names = {layer["index"]: layer["outputs"][0] for layer in report["layers"]}
    gainers = [layer for layer in report["layers"] if layer["recovery_db"]]
    assert gainers
    for layer in gainers:
        kept = [f"--keep-float={names[op]}" for op in layer["kept"]]
        whole = debug(source, samples, "--preset", preset, *kept)["output"]["sqnr_db"]
        gain = whole - report["output"]["sqnr_db"]
        assert layer["recovery_db"] == pytest.approx(gain, abs=0.01 if gain > 3 else 0.3)


def test_a_fault_that_one_sample_shows_ranks_first(tmp_path):
    source, samples, inputs = chain(tmp_path)
    inputs[np.arange(32) != 21] = 0
    np.savez(samples, x0=inputs)
    worst = debug(source, samples, "--preset", "weight-only-int8")["layers"][0]
    assert worst["outputs"] == ["y3"]
    assert worst["recovery_db"] > 10


@pytest.mark.parametrize(("goal", "most_fixes"), [(10, 0), (28, 1), (40, 6), (90, 6)])
def test_a_search_reaches_its_goal_with_few_ops(goal, most_fixes, tmp_path):
    source, samples, inputs = chain(tmp_path)
    target, recipe = tmp_path / "mixed.tflite", tmp_path / "recipe.json"
    found = debug(source, samples, "--reach", str(goal), "-o", target, "--save-recipe", recipe)
    assert len(found["fixed"]["arguments"]) <= most_fixes
    assert sqnr(predict(source, inputs), predict(target, inputs)) > goal - 0.5
    again = tmp_path / "again.tflite"
    litelens("quantize", source, "--recipe", recipe, "--samples", samples, "-o", again)
    assert again.read_bytes() == target.read_bytes()


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(("name", "victim"), [("shapes", 2), in_corpus("resnet8_cifar10", 5)])
def test_damage_to_a_model_made_elsewhere_is_found(name, victim, renamed, tmp_path):
    model, samples, _, _ = real_case(name, tmp_path)
    source = tmp_path / "float.tflite"
    source.write_bytes(model)
    other = CORPUS / f"tflite/real/{name}_int8.tflite"
    if name == "shapes":
        other, _ = quantize(source, samples, tmp_path, "--io-type", "int8")
    b = extend(other.read_bytes())
    buffer = b.model.buffers[b.graph.tensors[b.graph.operators[victim].inputs[1]].buffer]
    buffer.data = buffer.data & 0xC0
    for index, tensor in enumerate(b.graph.tensors if renamed else []):
        tensor.name = f"t{index}"
    (damaged := tmp_path / "damaged.tflite").write_bytes(pack(b.model))
    layers = debug(source, samples, "--against", damaged)["layers"]
    assert layers[0]["index"] == victim
    assert len(layers) == len(op_names(source))


@needs_corpus
def test_a_model_with_other_weights_is_noticed(tmp_path):
    """These two have one architecture, but were trained apart."""
    _, samples, _, _ = real_case("mnist_conv", tmp_path)
    source, other = (CORPUS / f"tflite/real/mnist_conv_{end}.tflite" for end in ["float", "int8"])
    report = debug(source, samples, "--against", other)
    assert "may not have been made from" in report["diagnostics"][0]["message"]


def test_layers_before_a_custom_op_are_still_ranked(tmp_path):
    b = extend((SAMPLES / "shapes-outlier.tflite").read_bytes())
    result = b.op("CUSTOM", b.graph.outputs, b.tensor("mystery", (1, 5)))
    b.model.operatorCodes[-1].customCode = "Mystery"
    (source := tmp_path / "custom.tflite").write_bytes(b.finish(b.graph.inputs, [result]))
    report = debug(source, IMAGES)
    assert report["layers"][0]["outputs"] == ["stem/conv"]
    assert "Mystery" in report["diagnostics"][0]["message"]
