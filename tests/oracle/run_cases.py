"""One-op models, in every precision that LiteRT has a kernel for."""

from dataclasses import dataclass, field

import numpy as np

rng = np.random.default_rng(0)
SAME, VALID = 0, 1
RELU, RELU6, TANH = 1, 3, 4


@dataclass
class Fed:
    """A model input. Any other array is a constant."""

    values: np.ndarray


@dataclass
class State(Fed):
    pass


@dataclass
class Case:
    op: str
    operands: list
    options: tuple = ()
    results: list = field(default_factory=lambda: ["f4"])
    # Any of int8, uint8, int16, hybrid and asymmetric, beside the types as they are given.
    forms: str = ""


def w(*shape):
    return rng.uniform(-1, 1, shape).astype("f4")


def x(*shape):
    return Fed(3 * w(*shape) + np.float32(0.5))


def positive(*shape):
    return Fed(np.abs(w(*shape)) + np.float32(0.3))


def i(values, dtype="i4"):
    return np.array(values, dtype)


def f(values):
    return np.array(values, "f4")


def n(*shape, low=-9, high=9, dtype="i4"):
    return Fed(rng.integers(low, high, shape).astype(dtype))


def flags(*shape):
    return n(*shape, low=0, high=2, dtype="?")


def state(*shape):
    return State(np.zeros(shape, "f4"))


def options(table, **fields):
    return table, fields


def window(table, padding, stride, dilation=None, **fields):
    fields |= {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    if dilation:
        fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    return table, fields


ALL = "int8 uint8 int16"


def convolutions():
    for shape, filters, padding, stride, dilation, activation in [
        ((2, 9, 8, 3), (5, 3, 3, 3), SAME, (2, 2), (1, 1), RELU6),
        ((1, 11, 13, 4), (37, 2, 5, 4), VALID, (1, 3), (1, 1), 0),
        ((1, 12, 12, 5), (9, 3, 3, 5), SAME, (1, 1), (2, 3), RELU),
        ((1, 7, 7, 24), (64, 1, 1, 24), SAME, (2, 1), (1, 1), 0),
        ((2, 17, 14, 19), (21, 3, 3, 19), SAME, (1, 1), (1, 1), RELU),
        ((1, 36, 35, 16), (16, 3, 3, 16), VALID, (1, 1), (1, 1), 0),
    ]:
        table = window("Conv2D", padding, stride, dilation, fusedActivationFunction=activation)
        operands = [x(*shape), w(*filters), w(filters[0])]
        yield Case("CONV_2D", operands, table, forms=ALL + " hybrid")
    plain = window("Conv2D", SAME, (1, 1))
    yield Case("CONV_2D", [x(1, 6, 6, 12), w(6, 3, 3, 4), w(6)], plain, forms="int8")
    yield Case("CONV_2D", [x(1, 6, 6, 4), x(6, 3, 3, 4), x(6)], plain)
    for shape, filters, padding, stride, dilation in [
        ((2, 9, 11, 3), (1, 3, 3, 6), SAME, (1, 1), (1, 1)),
        ((1, 14, 15, 37), (1, 5, 5, 37), SAME, (2, 2), (1, 1)),
        ((1, 12, 17, 9), (1, 3, 2, 9), VALID, (1, 1), (2, 3)),
        ((1, 4, 4, 2), (1, 3, 3, 2), SAME, (1, 1), (4, 4)),
    ]:
        multiplier = filters[3] // shape[3]
        table = window("DepthwiseConv2D", padding, stride, dilation, depthMultiplier=multiplier)
        operands = [x(*shape), w(*filters), w(filters[3])]
        yield Case("DEPTHWISE_CONV_2D", operands, table, forms=ALL + " hybrid")
    for size, taps, padding in [((8, 10), 3, SAME), ((9, 11), 3, VALID), ((7, 9), 4, SAME)]:
        operands = [i([2, *size, 5]), w(5, taps, taps, 3), x(2, 4, 5, 3), w(5)]
        table = window("TransposeConv", padding, (2, 2), fusedActivationFunction=RELU)
        yield Case("TRANSPOSE_CONV", operands, table, forms="int8 int16 hybrid")
    table = window("Conv3D", SAME, (2, 1), strideD=2)
    yield Case("CONV_3D", [x(1, 5, 6, 4, 3), w(2, 3, 3, 3, 4), w(4)], table)
    for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]:
        for padding in (SAME, VALID):
            table = window("Pool2D", padding, (2, 3), filterHeight=3, filterWidth=4)
            yield Case(op, [x(2, 9, 10, 5)], table, forms="" if "L2" in op else ALL)


def products():
    hybrid = "hybrid asymmetric"
    table = options("FullyConnected", fusedActivationFunction=RELU)
    yield Case("FULLY_CONNECTED", [x(7, 2, 20), w(13, 40), w(13)], table, forms=f"{ALL} {hybrid}")
    table = options("FullyConnected", keepNumDims=True)
    yield Case("FULLY_CONNECTED", [x(2, 3, 16), w(50, 16), None], table, forms=f"int8 {hybrid}")
    for left, right in [((2, 1, 5, 7), (3, 7, 4)), ((3, 5, 7), (7, 30)), ((5, 7), (2, 7, 9))]:
        yield Case("BATCH_MATMUL", [x(*left), x(*right)], options("BatchMatMul"), forms="int8")
    yield Case("BATCH_MATMUL", [x(2, 5, 8), w(8, 6)], options("BatchMatMul"), forms=hybrid)
    table = options("BatchMatMul", adjX=True, adjY=True)
    yield Case("BATCH_MATMUL", [x(2, 7, 5), x(2, 4, 7)], table, forms="int8 int16")


def lstm_weights(inputs, units, outputs, coupled=False, peephole=False):
    def gates(*shape, count=4):
        return [None if coupled else w(*shape)] + [w(*shape) for _ in range(count - 1)]

    projection = [w(outputs, units), w(outputs)] if outputs != units else [None] * 2
    peepholes = gates(units, count=3) if peephole else [None] * 3
    return gates(units, inputs) + gates(units, outputs) + peepholes + gates(units) + projection


def recurrences():
    cell = {"fusedActivationFunction": TANH, "cellClip": 1.5, "projClip": 0.9}
    for outputs, coupled, peephole, normalized, time_major in [
        (6, False, False, False, False),
        (4, True, True, False, True),
        (4, False, True, True, False),
    ]:
        rest = [
            *lstm_weights(5, 6, outputs, coupled, peephole),
            *(state(3, outputs), state(3, 6)),
            *(w(6) if normalized else None for _ in range(4)),
        ]
        forms = "" if peephole else "hybrid asymmetric"
        table = options("UnidirectionalSequenceLSTM", timeMajor=time_major, **cell)
        steps = x(4, 3, 5) if time_major else x(3, 4, 5)
        yield Case("UNIDIRECTIONAL_SEQUENCE_LSTM", [steps, *rest], table, forms=forms)
        yield Case("LSTM", [x(3, 5), *rest], options("LSTM", **cell), forms=forms)

    def rnn():
        return [w(6, 5), w(6, 6), w(6), state(2, 6)]

    table = options("RNN", fusedActivationFunction=RELU)
    yield Case("RNN", [x(2, 5), *rnn()], table, forms="hybrid asymmetric")
    table = options("SequenceRNN", fusedActivationFunction=TANH)
    yield Case("UNIDIRECTIONAL_SEQUENCE_RNN", [x(2, 4, 5), *rnn()], table, forms="hybrid")
    for merged, results in [(True, ["f4"]), (False, ["f4", "f4"])]:
        fields = {"fusedActivationFunction": TANH, "mergeOutputs": merged, "timeMajor": merged}
        steps = x(4, 2, 5) if merged else x(2, 4, 5)
        table = options("BidirectionalSequenceRNN", **fields)
        operands = [steps, *rnn(), *rnn(), None, None, None]
        yield Case("BIDIRECTIONAL_SEQUENCE_RNN", operands, table, results)
        both = lstm_weights(5, 6, 6) + lstm_weights(5, 6, 6)
        operands = [steps, *both, *(state(2, 6) for _ in range(4)), *[None] * 9]
        table = options("BidirectionalSequenceLSTM", **fields)
        yield Case("BIDIRECTIONAL_SEQUENCE_LSTM", operands, table, results)
    table = options("SVDF", rank=2, fusedActivationFunction=RELU)
    yield Case("SVDF", [x(2, 9), w(8, 9), w(8, 3), w(4), state(2, 24)], table, forms="hybrid int8")


def elementwise():
    for op, forms in [
        *[(op, ALL) for op in ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"]],
        *[("SQUARED_DIFFERENCE", "int8"), ("DIV", ""), ("FLOOR_DIV", ""), ("FLOOR_MOD", "")],
    ]:
        for left, right in [((2, 3, 4), (4,)), ((), (3, 5)), ((2, 1, 4, 1), (3, 1, 5))]:
            yield Case(op, [x(*left), x(*right)], forms=forms)
        yield Case(op, [n(4, 5), i([3, -2, 7, -1, 5])], results=["i4"])
    clamped = options("Add", fusedActivationFunction=RELU6)
    yield Case("ADD", [n(4, 5), n(5)], clamped, ["i4"])
    yield Case("ADD", [x(4, 5), x(4, 5)], clamped, forms=ALL)
    yield Case("POW", [positive(3, 4), x(4)])
    yield Case("POW", [n(3, 4), i([0, 1, 2, 3])], results=["i4"])
    yield Case("ATAN2", [x(9), x(9)])
    yield Case("PRELU", [x(1, 3, 4, 5), w(1, 1, 5)], forms="int8 uint8")
    yield Case("ADD_N", [x(3, 4), x(3, 4), x(3, 4)])
    yield Case("BITWISE_XOR", [n(3, 4), n(4)], results=["i4"])
    yield Case("RIGHT_SHIFT", [n(3, 4), i([0, 1, 2, 40])], results=["i4"])
    for op in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield Case(op, [n(6, 5, high=-6), n(5, high=-6)], results=["?"])
        yield Case(op, [Fed(f([0, 1, np.nan, -0.0])), f([0])], results=["?"])
    for op in ["LOGICAL_AND", "LOGICAL_OR"]:
        yield Case(op, [flags(4, 5), flags(5)], results=["?"])
    yield Case("LOGICAL_NOT", [flags(9)], results=["?"])
    yield Case("SELECT", [flags(4), x(4, 3), x(4, 3)], forms="int8")
    yield Case("SELECT_V2", [flags(4, 1), x(3), x()])
    for op in ["RELU", "RELU6", "LOGISTIC", "TANH"]:
        yield Case(op, [x(10, 37)], forms=ALL)
    for op in ["RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "ELU", "ABS", "GELU", "EXP"]:
        yield Case(op, [x(10, 37)], forms="int8")
    for op in ["SIN", "COS", "FLOOR", "CEIL", "ROUND", "NEG", "SQUARE", "SIGN", "ZEROS_LIKE"]:
        yield Case(op, [Fed(f([-2.5, -1.5, -0.2, 0, 0.5, 1.5, 2.7]))])
    for op in ["LOG", "SQRT", "RSQRT"]:
        yield Case(op, [Fed(f(np.linspace(0.3, 1.3, 4000)))], forms="int8 int16")
    for op, least, greatest in [("LOG", 0.01, 30), ("RSQRT", 0.01, 30), ("EXP", -300, 0)]:
        yield Case(op, [Fed(f(np.linspace(least, greatest, 4000)))], forms="int16")
    yield Case("GELU", [Fed(f(np.linspace(-900, 3, 4000)))], forms="int16")
    yield Case("GELU", [x(50)], options("Gelu", approximate=True))
    yield Case("LEAKY_RELU", [x(50)], options("LeakyRelu", alpha=0.2), forms=ALL)
    yield Case("FAKE_QUANT", [x(50)], options("FakeQuant", min=-1.1, max=2.0, numBits=4))
    yield Case("BUCKETIZE", [x(20)], options("Bucketize", boundaries=[-1.0, 0.0, 2.0]), ["i4"])
    for source, target in [(x(9), "i4"), (x(9), "f2"), (n(9), "u1"), (n(9), "?"), (x(9), "c8")]:
        yield Case("CAST", [source], results=[target])
    for source, target in [(x(3), "i4"), (n(3), "u1"), (n(3, 2, dtype="i2"), "i4")]:
        yield Case("BITCAST", [source], results=[target])
    spectrum = Fed((w(4) + 1j * w(4)).astype("c8"))
    yield Case("MUL", [spectrum, spectrum.values[::-1]], results=["c8"])
    yield from (Case(op, [spectrum]) for op in ["REAL", "IMAG", "COMPLEX_ABS"])
    yield Case("RFFT2D", [x(2, 5, 13), i([4, 16])], results=["c8"])


def reductions():
    for op in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
        for axes, keep in [([1, 2], True), ([-1], False), ([0, 0, 3], False)]:
            forms = "" if "PROD" in op else "int8 int16"
            yield Case(
                op, [x(2, 3, 4, 19), i(axes)], options("Reducer", keepDims=keep), forms=forms
            )
        yield Case(op, [n(4, 5), i(1)], options("Reducer"), ["i4"])
    for op in ["REDUCE_ANY", "REDUCE_ALL"]:
        yield Case(op, [flags(9, 2), i([1])], options("Reducer"), ["?"])
    for exclusive, reverse in [(False, False), (True, True)]:
        table = options("Cumsum", exclusive=exclusive, reverse=reverse)
        yield Case("CUMSUM", [x(2, 5, 3), i(1)], table)
    yield Case("SOFTMAX", [x(6, 21)], options("Softmax", beta=0.7), forms=ALL)
    yield Case("LOG_SOFTMAX", [x(6, 21)], forms="int8 uint8")
    yield Case("L2_NORMALIZATION", [x(6, 21)], options("L2Norm"), forms="int8 uint8")
    table = options("LocalResponseNormalization", radius=2, bias=1.0, alpha=0.3, beta=0.75)
    yield Case("LOCAL_RESPONSE_NORMALIZATION", [x(1, 2, 3, 9)], table)
    yield Case("ARG_MAX", [n(3, 9, 4), i(1)], options("ArgMax", outputType=2), ["i4"])
    yield Case("ARG_MIN", [x(3, 9), i([-1])], options("ArgMin", outputType=4), ["i8"])
    yield Case("TOPK_V2", [n(3, 20), i(5)], results=["i4", "i4"])
    yield Case("TOPK_V2", [x(3, 6), i(6)], results=["f4", "i4"], forms="int8")
    yield Case("WHERE", [Fed(i([[1, 0, 1], [0, 0, 1]], "?"))], results=["i8"])
    yield Case("UNIQUE", [Fed(i([4, 1, 4, 9, 1]))], options("Unique"), ["i4", "i4"])
    boxes = [x(30, 4), positive(30), i(12), f(0.3), f(0.6)]
    yield Case("NON_MAX_SUPPRESSION_V4", boxes, results=["i4", "i4"])
    yield Case("NON_MAX_SUPPRESSION_V5", [*boxes, f(0.5)], results=["i4", "f4", "i4"])
    yield Case("SEGMENT_SUM", [x(5, 3), i([0, 0, 1, 2, 2])])
    for name in ["SUM", "PROD", "MAX", "MIN"]:
        yield Case(f"UNSORTED_SEGMENT_{name}", [x(5, 3), i([2, 0, -1, 2, 1]), i(3)])


def movements():
    def moved(op, *operands, table=(), count=1):
        return Case(op, list(operands), table, ["f4"] * count, "int8")

    yield moved("RESHAPE", x(2, 3, 4), i([4, -1]))
    yield moved("RESHAPE", x(2, 3, 4), table=options("Reshape", newShape=[-1, 2]))
    yield moved("SQUEEZE", x(1, 3, 1, 4), table=options("Squeeze", squeezeDims=[-2]))
    yield moved("SQUEEZE", x(1, 3, 1, 4), table=options("Squeeze"))
    yield moved("EXPAND_DIMS", x(3, 4), i(-1))
    yield moved("TRANSPOSE", x(2, 3, 4, 5), i([2, 0, 3, 1]))
    yield moved("BROADCAST_TO", x(3, 1), i([2, 3, 4]))
    yield moved("TILE", x(2, 3), i([2, 3]))
    yield moved("REVERSE_V2", x(2, 3, 4), i([1, 2]))
    yield moved("DEPTH_TO_SPACE", x(2, 2, 3, 12), table=options("DepthToSpace", blockSize=2))
    yield moved("SPACE_TO_DEPTH", x(2, 4, 6, 3), table=options("SpaceToDepth", blockSize=2))
    yield moved("SPACE_TO_BATCH_ND", x(2, 5, 4, 3), i([2, 3]), i([[1, 0], [0, 2]]))
    yield moved("SPACE_TO_BATCH_ND", x(1, 6, 3), i([4]), i([[1, 1]]))
    yield moved("BATCH_TO_SPACE_ND", x(12, 3, 2, 3), i([2, 3]), i([[1, 0], [0, 2]]))
    yield moved("PAD", x(2, 3, 4), i([[0, 0], [1, 2], [3, 0]]))
    yield moved("PADV2", x(2, 3), i([[1, 0], [1, 2]]), f(0.25))
    for mode in (0, 1):
        table = options("MirrorPad", mode=mode)
        yield moved("MIRROR_PAD", x(3, 4), i([[1, 2], [3, 0]]), table=table)
    yield Case("DILATE", [x(2, 3), i([2, 3]), f(7)])
    table = options("Concatenation", axis=-2)
    yield moved("CONCATENATION", x(2, 1, 4), x(2, 3, 4), w(2, 2, 4), table=table)
    yield moved("PACK", x(2, 3), x(2, 3), table=options("Pack", valuesCount=2, axis=-1))
    yield moved("UNPACK", x(2, 3, 4), table=options("Unpack", num=3, axis=1), count=3)
    yield moved("SPLIT", i(-1), x(2, 6), table=options("Split", numSplits=3), count=3)
    table = options("SplitV", numSplits=3)
    yield moved("SPLIT_V", x(7, 2), i([2, -1, 1]), i(0), table=table, count=3)
    yield moved("SLICE", x(4, 5, 6), i([1, 0, 2]), i([2, -1, 3]))
    for begin, end, strides, masks in [
        ([1, -1, 0], [99, 0, -2], [2, -2, 1], {}),
        ([0, 3, 0], [0, 0, 0], [-1, 1, -4], {"beginMask": 5, "endMask": 7}),
        ([-1, 1], [0, 4], [1, 1], {"shrinkAxisMask": 1}),
        ([0, 0, 2], [0, 0, 5], [1, 1, 1], {"ellipsisMask": 1, "newAxisMask": 2}),
        ([1, 2, 1], [2, 2, 3], [1, 1, 1], {"offset": True}),
    ]:
        table = options("StridedSlice", **masks)
        yield moved("STRIDED_SLICE", x(4, 5, 6), i(begin), i(end), i(strides), table=table)
    yield moved("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 2), i([1, 9]))
    yield moved("GATHER", x(3, 5, 2), n(2, 2, low=0, high=5), table=options("Gather", axis=1))
    table = options("Gather", axis=2, batchDims=1)
    yield moved("GATHER", x(3, 2, 5), n(3, 4, low=0, high=5), table=table)
    yield moved("GATHER_ND", x(3, 4, 2), n(5, 2, low=0, high=3))
    yield Case("EMBEDDING_LOOKUP", [n(5, low=0, high=6), w(6, 8)], forms="hybrid")
    table = options("ReverseSequence", seqDim=2, batchDim=0)
    yield Case("REVERSE_SEQUENCE", [x(3, 2, 4), i([4, 0, 2])], table)
    yield Case("SCATTER_ND", [i([[1], [3], [1]]), x(3, 2), i([4, 2])])
    operands = [i([[0, 1], [2, 2]]), i([3, 4]), x(2), f(7)]
    yield Case("SPARSE_TO_DENSE", operands, options("SparseToDense"))
    yield Case("MATRIX_DIAG", [x(2, 3)])
    yield Case("MATRIX_SET_DIAG", [x(2, 3, 4), x(2, 3)])
    for op, name in [("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")]:
        for fields in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]:
            table = options(f"Resize{name}", **fields)
            for size in ([11, 4], [10, 14], [3, 200]):
                yield Case(f"RESIZE_{op}", [x(2, 5, 7, 3), i(size)], table, forms=ALL)
    yield Case("FILL", [i([2, 3]), x()])
    yield Case("SHAPE", [x(2, 3)], options("Shape", outType=2), ["i4"])
    yield Case("RANK", [x(2, 3)], results=["i4"])
    yield Case("BROADCAST_ARGS", [Fed(i([3, 1])), i([2, 1, 4])], results=["i4"])
    yield Case("RANGE", [Fed(i(9)), i(-2), i(-3)], results=["i4"])
    yield Case("RANGE", [Fed(f(0.5)), f(2), f(0.4)])
    yield Case("ONE_HOT", [n(2, 3, low=-1, high=4), i(4), f(2), f(-1)], options("OneHot", axis=1))


MOVING = list(movements())
CASES = [*convolutions(), *products(), *recurrences(), *elementwise(), *reductions(), *MOVING]
