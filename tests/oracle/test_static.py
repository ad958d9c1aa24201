"""Static quantization, judged by running the exports in LiteRT."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import CORPUS, FACTS, SAMPLES, litelens, needs_corpus, unpack
from tflite_builder import Builder

RESOLVERS = [
    OpResolverType.AUTO,
    OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    OpResolverType.BUILTIN_REF,
]
PRESETS = ["static-int8", "static-16x8"]
CNN, IMAGES = SAMPLES / "shapes-cnn.tflite", SAMPLES / "shapes-images.npy"
OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items()}


def predict(path, *inputs, resolver=OpResolverType.AUTO):
    """The first output for each sample. Quantized inputs and outputs are given as real values."""
    interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    output, results = interpreter.get_output_details()[0], []
    for sample in zip(*inputs, strict=True):
        interpreter.reset_all_variables()
        for values, tensor in zip(sample, interpreter.get_input_details(), strict=True):
            scale, zero_point = tensor["quantization"]
            if scale:
                bounds = np.iinfo(tensor["dtype"])
                values = np.clip(np.round(values / scale) + zero_point, bounds.min, bounds.max)
            values = np.reshape(values, tensor["shape"]).astype(tensor["dtype"])
            interpreter.set_tensor(tensor["index"], values)
        interpreter.invoke()
        results.append(interpreter.get_tensor(output["index"]).astype(np.float64))
    scale, zero_point = output["quantization"]
    return (np.array(results) - zero_point) * scale if scale else np.array(results)


def sqnr(reference, found):
    return 10 * np.log10((reference**2).sum() / (((found - reference) ** 2).sum() + 1e-30) + 1e-30)


def right(path, images, labels, **options):
    scores = predict(path, images, **options).reshape(len(labels), -1)
    return int((scores.argmax(1) == labels).sum())


def op_names(path):
    model = unpack(path.read_bytes())
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    return [OP_NAMES[codes[op.opcodeIndex]] for op in model.subgraphs[0].operators]


def quantize(source, samples, folder, *flags, preset="static-int8"):
    target = folder / "quantized.tflite"
    report = litelens(
        "quantize", source, "--preset", preset, "--samples", samples, *flags, "-o", target
    )
    return target, report


def save(folder, model, *inputs):
    """A model whose inputs are x0, x1 and so on, and its samples."""
    (folder / "model.tflite").write_bytes(model)
    np.savez(folder / "samples.npz", **{f"x{n}": values for n, values in enumerate(inputs)})
    return folder / "model.tflite", folder / "samples.npz"


def normal(*shape, scale=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, scale, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


X = (1, 4, 4, 4)
AXIS_0, SPATIAL_PADDING = np.array(0, np.int32), ints([0, 0], [1, 1], [1, 1], [0, 0])
FILTER, BIAS = normal(6, 3, 3, 4, seed=1), normal(6, seed=2)
# Operands are the shape of an input, a constant, or None for one that is left out.
INTEGER_OPS = {
    **dict.fromkeys(["ABS", "EXP", "GELU", "LOG", "LOGISTIC", "RELU", "RELU6"], ([X], None)),
    **dict.fromkeys(["RSQRT", "SQRT", "TANH"], ([X], None)),
    **dict.fromkeys(["MAXIMUM", "MINIMUM"], ([X, X], None)),
    **{
        name: ([X, ints(1, 2)], schema.ReducerOptionsT())
        for name in ["MEAN", "REDUCE_MAX", "REDUCE_MIN"]
    },
    "ADD": ([X, X], schema.AddOptionsT()),
    "ADD constant": ([X, normal(4)], schema.AddOptionsT(1)),
    "SUB": ([X, X], schema.SubOptionsT()),
    "MUL": ([X, X], schema.MulOptionsT()),
    "DIV constant": ([X, np.float32([2, 3, 4, 5])], schema.DivOptionsT()),
    "SOFTMAX": ([X], schema.SoftmaxOptionsT(1.0)),
    "LEAKY_RELU": ([X], schema.LeakyReluOptionsT(0.2)),
    "CONV_2D": ([X, FILTER, BIAS], schema.Conv2DOptionsT(0, 1, 1, 3)),
    "CONV_2D grouped": ([X, FILTER[..., :2].copy(), BIAS], schema.Conv2DOptionsT(0, 1, 1)),
    "DEPTHWISE_CONV_2D": (
        [X, normal(1, 3, 3, 8), normal(8)],
        schema.DepthwiseConv2DOptionsT(0, 1, 1, 2),
    ),
    "TRANSPOSE_CONV": ([ints(1, 8, 8, 6), FILTER, X, BIAS], schema.TransposeConvOptionsT(0, 2, 2)),
    "TRANSPOSE_CONV plain": ([ints(1, 8, 8, 6), FILTER, X], schema.TransposeConvOptionsT(0, 2, 2)),
    "FULLY_CONNECTED": ([X, normal(6, 4), BIAS], schema.FullyConnectedOptionsT(keepNumDims=True)),
    "FULLY_CONNECTED plain": ([(2, 16), normal(5, 16), None], schema.FullyConnectedOptionsT()),
    "BATCH_MATMUL": ([X, X], schema.BatchMatMulOptionsT(adjY=True)),
    "BATCH_MATMUL constant": ([X, normal(4, 6)], schema.BatchMatMulOptionsT()),
    "AVERAGE_POOL_2D": ([X], schema.Pool2DOptionsT(1, 2, 2, 2, 2)),
    "MAX_POOL_2D": ([X], schema.Pool2DOptionsT(1, 2, 2, 2, 2)),
    "CONCATENATION": ([X, X, normal(*X)], schema.ConcatenationOptionsT(3)),
    "PACK": ([X, X], schema.PackOptionsT(2, 0)),
    "UNPACK": ([X], schema.UnpackOptionsT(1, 0)),
    "SPLIT": ([AXIS_0, X], schema.SplitOptionsT(1)),
    "SPLIT_V": ([X, ints(1), AXIS_0], schema.SplitVOptionsT(1)),
    "RESHAPE": ([X, ints(-1)], None),
    "SQUEEZE": ([X], schema.SqueezeOptionsT([0])),
    "EXPAND_DIMS": ([X, ints(0)], None),
    "TRANSPOSE": ([X, ints(0, 3, 1, 2)], None),
    "SLICE": ([X, ints(0, 0, 0, 0), ints(1, 2, 2, 2)], None),
    "STRIDED_SLICE": (
        [X, ints(0, 0, 0, 0), ints(1, 2, 4, 4), ints(1, 1, 2, 1)],
        schema.StridedSliceOptionsT(),
    ),
    "DYNAMIC_UPDATE_SLICE": ([X, (1, 2, 2, 2), ints(0, 1, 1, 1)], None),
    "GATHER": ([X, ints(0, 2)], schema.GatherOptionsT(1)),
    "GATHER_ND": ([X, ints([0, 1])], None),
    "EMBEDDING_LOOKUP": ([ints(0, 2), (4, 4)], None),
    "BROADCAST_TO": ([X, ints(2, 4, 4, 4)], None),
    "FILL": ([ints(2, 2), ()], None),
    "PAD": ([X, SPATIAL_PADDING], None),
    "PADV2": ([X, SPATIAL_PADDING, np.float32([3])], None),
    "MIRROR_PAD": ([X, SPATIAL_PADDING], schema.MirrorPadOptionsT()),
    "SPACE_TO_BATCH_ND": ([X, ints(2, 2), ints([0, 2], [0, 2])], None),
    "BATCH_TO_SPACE_ND": ([(4, 2, 2, 4), ints(2, 2), ints([0, 0], [0, 0])], None),
    "RESIZE_BILINEAR": ([X, ints(7, 7)], schema.ResizeBilinearOptionsT(False, True)),
    "RESIZE_NEAREST_NEIGHBOR": ([X, ints(7, 7)], schema.ResizeNearestNeighborOptionsT()),
    "REVERSE_V2": ([X, ints(1)], None),
    "SELECT": ([normal(*X) > 0, X, X], None),
    "SELECT_V2": ([normal(4) > 0, X, X], None),
}
ONLY_INT8_OPS = {
    **dict.fromkeys(["HARD_SWISH", "LOG_SOFTMAX", "RELU_0_TO_1", "RELU_N1_TO_1"], ([X], None)),
    "PRELU": ([X, normal(4)], None),
    "SQUARED_DIFFERENCE": ([X, X], None),
    "L2_NORMALIZATION": ([X], schema.L2NormOptionsT()),
    "SPACE_TO_DEPTH": ([X], schema.SpaceToDepthOptionsT(2)),
}
FLOAT_OPS = {
    **dict.fromkeys(["FLOOR", "NEG", "SIN", "SQUARE"], ([X], None)),
    "SUM": ([X, ints(1, 2)], schema.ReducerOptionsT()),
    "TILE": ([X, ints(1, 2, 1, 1)], None),
    "DEPTH_TO_SPACE": ([X], schema.DepthToSpaceOptionsT(2)),
    "DIV": ([X, X], schema.DivOptionsT()),
    "PADV2 infinite": ([X, SPATIAL_PADDING, np.float32([-np.inf])], None),
    "FULLY_CONNECTED computed": ([(2, 4), (3, 4), None], schema.FullyConnectedOptionsT()),
}
OPS = INTEGER_OPS | ONLY_INT8_OPS | FLOAT_OPS


def single_op(kind, operands, options, output_shape=()):
    b, inputs = Builder(), []

    def operand(spec):
        if isinstance(spec, tuple):
            inputs.append(b.tensor(f"x{len(inputs)}", spec))
            return inputs[-1]
        return -1 if spec is None else b.constant(f"c{len(b.graph.tensors)}", spec)

    output = b.op(kind, [operand(spec) for spec in operands], b.tensor("y", output_shape), options)
    b.model.operatorCodes[0].version = {"BROADCAST_TO": 2}.get(kind, 1)
    return b.finish(inputs, [output])


def op_and_samples_of(kind, operands, options, folder, draw):
    """`draw` gives an input's samples, from its position and its shape."""
    shapes = [spec for spec in operands if isinstance(spec, tuple)]
    inputs = [draw(*place).astype(np.float32) for place in enumerate(shapes)]
    source, _ = save(folder, single_op(kind, operands, options))
    expected = predict(source, *inputs, resolver=RESOLVERS[1])
    model = single_op(kind, operands, options, expected.shape[1:])
    return *save(folder, model, *inputs), inputs, expected


def op_and_samples(case, folder, magnitudes=(1, 2)):
    low, rng = 0.2 if case in ["LOG", "RSQRT", "SQRT"] else -1, np.random.default_rng(0)

    def draw(position, shape):
        return magnitudes[position] * rng.uniform(low, 1.5, (4, *shape))

    return op_and_samples_of(case.split()[0], *OPS[case], folder, draw)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("case", OPS)
def test_an_op_is_integer_where_every_resolver_runs_it(case, preset, tmp_path):
    source, samples, inputs, expected = op_and_samples(case, tmp_path)
    target, report = quantize(source, samples, tmp_path, preset=preset)
    is_integer = case in INTEGER_OPS or (case in ONLY_INT8_OPS and preset == "static-int8")
    assert ("QUANTIZE" in op_names(target)) == is_integer
    assert bool(report["left_float"]) != is_integer
    for resolver in RESOLVERS:
        found = predict(target, *inputs, resolver=resolver)
        if not is_integer:
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
        else:
            assert sqnr(expected, found) > (28 if preset == "static-int8" else 38), resolver


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("magnitudes", [(0, 0), (1e-7, 1e-9), (3e4, 1e-3), (0, 50)])
def test_extreme_ranges_still_load(magnitudes, preset, tmp_path):
    for case in INTEGER_OPS | ONLY_INT8_OPS:
        if case == "MEAN" or not any(np.asarray(spec).dtype == np.int32 for spec in OPS[case][0]):
            source, samples, inputs, expected = op_and_samples(case, tmp_path, magnitudes)
            target, _ = quantize(source, samples, tmp_path, preset=preset)
            for resolver in RESOLVERS:
                assert predict(target, *inputs, resolver=resolver).shape == expected.shape


def test_a_huge_bias_widens_its_weights_rather_than_overflow(tmp_path):
    b = Builder()
    weights, bias = normal(3, 8, scale=1e-4), np.float32([1e7, -2e6, 0.5])
    x = b.tensor("x0", (1, 8))
    operands = [x, b.constant("weights", weights), b.constant("bias", bias)]
    y = b.op("FULLY_CONNECTED", operands, b.tensor("y", (1, 3)), schema.FullyConnectedOptionsT())
    source, samples = save(tmp_path, b.finish([x], [y]), inputs := normal(4, 8))
    for preset in PRESETS:
        target, _ = quantize(source, samples, tmp_path, preset=preset)
        for resolver in RESOLVERS:
            assert sqnr(predict(source, inputs), predict(target, inputs, resolver=resolver)) > 40


def lstm(kind, cifg=False, peephole=False, projection=False, norm=False):
    features, cells, b = 5, 8, Builder()
    size, seeds = 6 if projection else cells, iter(range(1, 100))
    steps = (7,) if kind != "LSTM" else ()

    def weights(*shape, present=True, offset=0):
        values = normal(*shape, scale=0.4, seed=next(seeds)) + offset
        return b.constant(f"w{len(b.graph.tensors)}", values) if present else -1

    def gates(*shape, count=4, present=True, offset=0):
        firsts = [present and not cifg] + [present] * (count - 1)
        return [weights(*shape, present=is_present, offset=offset) for is_present in firsts]

    x = b.tensor("x0", (1, *steps, features))
    states = [b.tensor("output_state", (1, size)), b.tensor("cell_state", (1, cells))]
    for state in states:
        b.graph.tensors[state].isVariable = True
    operands = [x, *gates(cells, features), *gates(cells, size)]
    operands += gates(cells, count=3, present=peephole) + gates(cells)
    operands += [weights(size, cells, present=projection), weights(size, present=projection)]
    operands += states + gates(cells, present=norm, offset=1)
    table = schema.LSTMOptionsT if kind == "LSTM" else schema.UnidirectionalSequenceLSTMOptionsT
    y = b.op(kind, operands, b.tensor("y", (1, *steps, size)), table(4, 10.0))
    return b.finish([x], [y]), normal(16, *steps, features)


@pytest.mark.parametrize("kind", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize("features", ["", "cifg", "peephole", "projection", "projection norm"])
def test_an_lstm_is_fully_integer(kind, features, tmp_path):
    model, inputs = lstm(kind, **dict.fromkeys(features.split(), True))
    source, samples = save(tmp_path, model, inputs)
    target, _ = quantize(source, samples, tmp_path, "--io-type", "int8")
    assert op_names(target) == [kind]
    for resolver in RESOLVERS:
        assert sqnr(predict(source, inputs), predict(target, inputs, resolver=resolver)) > 25


def test_an_lstm_with_peepholes_and_a_projection_stays_float(tmp_path):
    source, samples = save(tmp_path, *lstm("LSTM", peephole=True, projection=True))
    target, report = quantize(source, samples, tmp_path)
    assert "peepholes" in report["left_float"][0]["reason"]
    assert op_names(target) == ["LSTM"]


def test_an_svdf_is_fully_integer(tmp_path):
    b = Builder()
    x, state = b.tensor("x0", (1, 6)), b.tensor("state", (1, 8 * 3))
    b.graph.tensors[state].isVariable = True
    constants = [normal(8, 6, seed=1), normal(8, 3, seed=2), normal(4, seed=3)]
    operands = [x, *(b.constant(f"w{n}", values) for n, values in enumerate(constants)), state]
    y = b.op("SVDF", operands, b.tensor("y", (1, 4)), schema.SVDFOptionsT(2, 1))
    source, samples = save(tmp_path, b.finish([x], [y]), inputs := normal(16, 6))
    target, _ = quantize(source, samples, tmp_path, "--io-type", "int8")
    assert op_names(target) == ["SVDF"]
    for resolver in RESOLVERS:
        assert sqnr(predict(source, inputs), predict(target, inputs, resolver=resolver)) > 30


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("io_type", ["float32", "int8", "uint8", "int16"])
def test_inputs_and_outputs_get_their_type_and_keep_their_names(io_type, preset, tmp_path):
    target, _ = quantize(CNN, IMAGES, tmp_path, "--io-type", io_type, preset=preset)
    runner = Interpreter(model_path=str(target)).get_signature_runner()
    ends = runner.get_input_details() | runner.get_output_details()
    assert {key: (end["name"], np.dtype(end["dtype"]).name) for key, end in ends.items()} == {
        "image": ("image", io_type),
        "scores": ("head/scores", io_type),
    }
    images = np.load(IMAGES)
    for resolver in RESOLVERS:
        assert sqnr(predict(CNN, images), predict(target, images, resolver=resolver)) > 25
    if (io_type, preset) in [("int8", "static-int8"), ("int16", "static-16x8")]:
        assert op_names(target) == op_names(CNN)


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_precisions_runs(seed, tmp_path):
    rng, images = np.random.default_rng(seed), np.load(IMAGES)
    ops = litelens("inspect", CNN)["modules"][0]["functions"][0]["ops"]
    choices = rng.choice(["--keep-float", "--keep-int16", ""], len(ops))
    flags = [f"{flag}={op['outputs'][0]}" for flag, op in zip(choices, ops, strict=True) if flag]
    io_type = rng.choice(["float32", "int8", "uint8", "int16"])
    target, _ = quantize(CNN, IMAGES, tmp_path, *flags, "--io-type", io_type)
    made = litelens("inspect", target)["modules"][0]["functions"][0]["ops"]
    precisions = [op["precision"] for op in made if "quantize" not in op["name"]]
    expected = {"--keep-float": ["f32"], "--keep-int16": ["16x8", "int16"], "": ["int8"]}
    assert all(got in expected[flag] for got, flag in zip(precisions, choices, strict=True))
    for resolver in RESOLVERS:
        assert sqnr(predict(CNN, images), predict(target, images, resolver=resolver)) > 25


def test_a_recipe_can_ask_for_int4_weights_and_integer_ends(tmp_path):
    quantize(CNN, IMAGES, tmp_path, "--save-recipe", path := tmp_path / "recipe.json")
    (rule,) = json.loads(path.read_text())
    rule["op_config"]["weight_tensor_config"]["num_bits"] = 4
    path.write_text(json.dumps([rule, rule | {"operation": "INPUT"}]))
    target, images = tmp_path / "int4.tflite", np.load(IMAGES)
    litelens("quantize", CNN, "--recipe", path, "--samples", IMAGES, "-o", target)
    assert op_names(target) == [*op_names(CNN), "DEQUANTIZE"]
    assert target.stat().st_size < 0.8 * (tmp_path / "quantized.tflite").stat().st_size
    for resolver in RESOLVERS:
        assert sqnr(predict(CNN, images), predict(target, images, resolver=resolver)) > 8


def test_percentile_and_least_error_ranges_match_numpy(tmp_path):
    inputs = np.random.default_rng(0).laplace(size=(2000, *X)).astype(np.float32)
    source, samples = save(tmp_path, single_op("RESHAPE", *OPS["RESHAPE"], (64,)), inputs)

    def covered(*flags):
        target, _ = quantize(source, samples, tmp_path, "--io-type", "int8", *flags)
        details = Interpreter(model_path=str(target)).get_input_details()[0]
        scale, zero_point = details["quantization"]
        return scale * (np.array([-128, 127]) - zero_point)

    def error(low, high):
        scale = (high - low) / 255
        return np.mean((np.clip(np.round(inputs / scale) * scale, low, high) - inputs) ** 2)

    whole = np.array([inputs.min(), inputs.max()])
    np.testing.assert_allclose(covered(), whole, rtol=0.01)
    np.testing.assert_allclose(
        covered("--percentile", "99.9"), np.percentile(inputs, [0.1, 99.9]), rtol=0.02
    )
    shares = np.linspace(0.5, 1, 11)
    least = min(error(whole[0] * low, whole[1] * high) for low in shares for high in shares)
    assert error(*covered("--ranges", "least-error")) < 1.03 * least


def test_random_inputs_calibrate_only_when_named(tmp_path):
    target = tmp_path / "out.tflite"
    litelens("quantize", CNN, "--preset", "static-int8", "-o", target, status=2)
    assert not target.exists()
    _, report = quantize(CNN, "random", tmp_path)
    assert "random" in report["diagnostics"][0]["message"]


@needs_corpus
@pytest.mark.parametrize(
    ("name", "data", "std", "converters"),
    [
        ("resnet8_cifar10", "cifar10", 1, 265),
        ("mnist_conv", "mnist", 255, 959),
        ("mnist_lstm", "mnist", 255, 977),
    ],
)
def test_top_1_is_the_converters(name, data, std, converters, tmp_path):
    source, samples = CORPUS / f"tflite/real/{name}_float.tflite", tmp_path / "samples.npy"
    images = np.load(CORPUS / f"inputs/{data}_images.npy")
    labels = np.load(CORPUS / f"inputs/{data}_labels.npy")
    np.save(samples, images[:100])
    for preset in PRESETS:
        target, report = quantize(source, samples, tmp_path, "--std", str(std), preset=preset)
        assert right(target, images / std, labels) >= converters - 2
        assert not report["left_float"] or (name, preset) == ("mnist_lstm", "static-16x8")


def invokes(path, resolver):
    """Every signature, or the first subgraph, on zeros."""
    try:
        interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        for tensor in interpreter.get_input_details():
            interpreter.set_tensor(tensor["index"], np.zeros(tensor["shape"], tensor["dtype"]))
        interpreter.invoke()
        for key in interpreter.get_signature_list():
            runner = interpreter.get_signature_runner(key)
            details = runner.get_input_details().items()
            runner(**{name: np.zeros(tensor["shape"], tensor["dtype"]) for name, tensor in details})
    except (RuntimeError, ValueError) as error:
        return str(error)
    return True


def corpus_case(name):
    is_large = (CORPUS / "tflite" / name).stat().st_size > 900_000 or "conformer" in name
    return pytest.param(name, marks=[pytest.mark.slow] * is_large)


@needs_corpus
@pytest.mark.parametrize("name", [corpus_case(name) for name in FACTS if FACTS[name]["invokes"]])
def test_a_corpus_model_runs_wherever_its_source_does(name, tmp_path):
    source = CORPUS / "tflite" / name
    resolvers = [resolver for resolver in RESOLVERS[::2] if invokes(source, resolver) is True]
    for preset in PRESETS:
        target, _ = quantize(source, "random:1", tmp_path, preset=preset)
        assert [invokes(target, resolver) for resolver in resolvers] == [True] * len(resolvers)
