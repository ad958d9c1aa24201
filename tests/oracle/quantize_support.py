"""Small float models with one op each, recipes, and an independent reader of quantized weights."""

import json

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import litelens, unpack
from tflite_builder import Builder

RESOLVERS = [
    OpResolverType.AUTO,
    OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    OpResolverType.BUILTIN_REF,
]
TYPES = schema.TensorType
BITS = {TYPES.INT8: 8, TYPES.INT4: 4, TYPES.INT2: 2}
RELU, TANH = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.TANH


def rule(mode, bits=8, granularity="CHANNELWISE", symmetric=True, **fields):
    weights = {"num_bits": bits, "symmetric": symmetric, "granularity": granularity}
    config = {
        "weight_tensor_config": weights | {"dtype": "FLOAT" if mode == "fp16" else "INT"},
        "compute_precision": "INTEGER" if mode == "dynamic" else "FLOAT",
        "explicit_dequantize": mode != "dynamic",
    }
    key = "float_casting" if mode == "fp16" else "min_max_uniform_quantize"
    return {"regex": ".*", "operation": "*", "algorithm_key": key, "op_config": config} | fields


def quantize(source, target, how, *flags, status=0):
    """`how` is a preset's name or a list of rules. Gives the CLI's report."""
    if isinstance(how, str):
        flags = ("--preset", how, *flags)
    else:
        recipe = target.with_suffix(".json")
        recipe.write_text(json.dumps(how))
        flags = ("--recipe", recipe, *flags)
    return litelens("quantize", source, "-o", target, *flags, status=status)


def messages(report):
    return "\n".join(diagnostic["message"] for diagnostic in report["diagnostics"])


def run(data, resolver=OpResolverType.AUTO):
    """The outputs for seeded inputs. Integer inputs are small, as they are indices."""
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    for tensor in interpreter.get_input_details():
        dtype, shape = np.dtype(tensor["dtype"]), tensor["shape"]
        values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, 3, shape)
        interpreter.set_tensor(tensor["index"], values.astype(dtype))
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


def distance(found, expected):
    found, expected = (np.concatenate([np.ravel(x) for x in side]) for side in (found, expected))
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def integers(model, tensor):
    data, bits = np.asarray(model.buffers[tensor.buffer].data, np.uint8), BITS[tensor.type]
    parts = [(data << (8 - bits - at)).view(np.int8) >> (8 - bits) for at in range(0, 8, bits)]
    return np.stack(parts, 1).ravel()[: np.prod(tensor.shape)].reshape(tensor.shape)


def parameters(model, graph, tensor):
    """The scale and the zero point of each element."""
    stored = tensor.quantization
    if stored.details:
        scales = values(model, graph, graph.tensors[stored.details.scales])
        return np.repeat(scales, stored.details.blockSize, 1), 0
    shape = [-1 if axis == stored.quantizedDimension else 1 for axis in range(len(tensor.shape))]
    return stored.scale.reshape(shape), stored.zeroPoint.reshape(shape)


def values(model, graph, tensor):
    if tensor.type in BITS:
        scale, zero_point = parameters(model, graph, tensor)
        return ((integers(model, tensor).astype(np.int64) - zero_point) * scale).astype(np.float32)
    data = model.buffers[tensor.buffer].data.tobytes()
    dtype = np.float16 if tensor.type == TYPES.FLOAT16 else np.float32
    return np.frombuffer(data, dtype).reshape(tensor.shape).astype(np.float32)


def constants(data):
    """By name: the model, subgraph and tensor of each constant."""
    model = unpack(data)
    return {
        tensor.name.decode(): (model, graph, tensor)
        for graph in model.subgraphs
        for tensor in graph.tensors
        if model.buffers[tensor.buffer].data is not None
    }


class Net(Builder):
    """Its weights are seeded noise, but for those in `given`."""

    def __init__(self, given=None):
        super().__init__()
        self.rng, self.given = np.random.default_rng(1), given or {}

    def weight(self, name, *shape):
        noise = self.rng.normal(0, 0.2, shape) * self.rng.uniform(
            0.5, 1.5, shape[:1] + (1,) * (len(shape) - 1)
        )
        return self.constant(name, self.given.get(name, noise).astype(np.float32))

    def state(self, name, *shape):
        index = self.tensor(name, shape)
        self.graph.tensors[index].isVariable = True
        return index

    def only(self, kind, source, inputs, shape, options=None):
        return self.finish([source], [self.op(kind, inputs, self.tensor("y", shape), options)])


def fully_connected(net, rows=8, columns=64, activation=0, has_bias=True):
    x, w = net.tensor("x", [3, columns]), net.weight("w", rows, columns)
    inputs = [x, w, net.weight("b", rows) if has_bias else -1]
    return net.only(
        "FULLY_CONNECTED", x, inputs, [3, rows], schema.FullyConnectedOptionsT(activation)
    )


def conv(net, channels=8, size=3, groups=1, dilation=1, filters=6):
    x = net.tensor("x", [2, 7, 7, channels * groups])
    inputs = [x, net.weight("w", filters, size, size, channels), net.weight("b", filters)]
    options = schema.Conv2DOptionsT(0, 1, 1, RELU, dilation, dilation)
    return net.only("CONV_2D", x, inputs, [2, 7, 7, filters], options)


def depthwise(net, channels=20, multiplier=1):
    x, count = net.tensor("x", [2, 7, 7, channels]), channels * multiplier
    inputs = [x, net.weight("w", 1, 3, 3, count), net.weight("b", count)]
    options = schema.DepthwiseConv2DOptionsT(0, 1, 1, multiplier, RELU)
    return net.only("DEPTHWISE_CONV_2D", x, inputs, [2, 7, 7, count], options)


def transpose_conv(net, activation=0, filters=6):
    x, shape = net.tensor("x", [2, 4, 4, 8]), [2, 8, 8, filters]
    size = net.constant("shape", np.array(shape, np.int32))
    inputs = [size, net.weight("w", filters, 3, 3, 8), x, net.weight("b", filters)]
    return net.only(
        "TRANSPOSE_CONV", x, inputs, shape, schema.TransposeConvOptionsT(0, 2, 2, activation)
    )


def batch_matmul(net, batch=(), adj_y=False):
    x = net.tensor("x", [2, 3, 32])
    w = net.weight("w", *batch, *((20, 32) if adj_y else (32, 20)))
    return net.only("BATCH_MATMUL", x, [x, w], [2, 3, 20], schema.BatchMatMulOptionsT(False, adj_y))


def embedding(net, *row):
    x = net.tensor("x", [5], "int32")
    return net.only("EMBEDDING_LOOKUP", x, [x, net.weight("w", 9, *row)], [5, *row])


def gather(net):
    x = net.tensor("x", [5], "int32")
    return net.only("GATHER", x, [net.weight("w", 9, 64), x], [5, 64], schema.GatherOptionsT())


def lstm_weights(net, prefix="", full=False):
    width = 6 if full else 8
    weights = [net.weight(f"{prefix}input{gate}", 8, 10) for gate in range(4)]
    weights += [net.weight(f"{prefix}recurrent{gate}", 8, width) for gate in range(4)]
    weights += [net.weight(f"{prefix}peephole{gate}", 8) if full else -1 for gate in range(3)]
    weights += [net.weight(f"{prefix}bias{gate}", 8) for gate in range(4)]
    weights += [net.weight(f"{prefix}projection", 6, 8) if full else -1, -1]
    return weights, [net.state(f"{prefix}h", 2, width), net.state(f"{prefix}c", 2, 8)], width


def lstm(net, steps=(), full=False):
    x, (weights, states, width) = net.tensor("x", [2, *steps, 10]), lstm_weights(net, full=full)
    kind = "UNIDIRECTIONAL_SEQUENCE_LSTM" if steps else "LSTM"
    options = (schema.UnidirectionalSequenceLSTMOptionsT if steps else schema.LSTMOptionsT)(TANH)
    return net.only(kind, x, [x, *weights, *states, -1, -1, -1, -1], [2, *steps, width], options)


def bidirectional_lstm(net):
    x = net.tensor("x", [4, 2, 10])
    (forward, first, _), (backward, second, _) = lstm_weights(net, "f"), lstm_weights(net, "b")
    inputs = [x, *forward, *backward, *first, *second, *[-1] * 9]
    options = schema.BidirectionalSequenceLSTMOptionsT(TANH, mergeOutputs=True)
    return net.only("BIDIRECTIONAL_SEQUENCE_LSTM", x, inputs, [4, 2, 16], options)


def rnn(net, steps=()):
    x = net.tensor("x", [2, *steps, 10])
    inputs = [
        x,
        net.weight("w", 8, 10),
        net.weight("r", 8, 8),
        net.weight("b", 8),
        net.state("h", 2, 8),
    ]
    options = schema.SequenceRNNOptionsT(False, TANH) if steps else schema.RNNOptionsT(TANH)
    return net.only(
        "UNIDIRECTIONAL_SEQUENCE_RNN" if steps else "RNN", x, inputs, [2, *steps, 8], options
    )


def svdf(net):
    x = net.tensor("x", [2, 10])
    inputs = [
        x,
        net.weight("w", 8, 10),
        net.weight("t", 8, 4),
        net.weight("b", 8),
        net.state("h", 2, 32),
    ]
    return net.only("SVDF", x, inputs, [2, 8], schema.SVDFOptionsT(1))


def conv_3d(net):
    x = net.tensor("x", [1, 4, 4, 4, 3])
    inputs = [x, net.weight("w", 2, 2, 2, 3, 5), net.weight("b", 5)]
    return net.only("CONV_3D", x, inputs, [1, 4, 4, 4, 5], schema.Conv3DOptionsT(0, 1, 1, 1))


ONE_OP_MODELS = {
    "fully_connected": fully_connected,
    "fully_connected_relu": lambda net: fully_connected(net, activation=RELU, has_bias=False),
    "fully_connected_odd": lambda net: fully_connected(net, 5, 37),
    "fully_connected_even": lambda net: fully_connected(net, 5, 38),
    "fully_connected_short": lambda net: fully_connected(net, 6, 8),
    "fully_connected_narrow": lambda net: fully_connected(net, 3, 32),
    "fully_connected_one_row": lambda net: fully_connected(net, 1, 64),
    "conv": conv,
    "conv_odd": lambda net: conv(net, 3, filters=5),
    "conv_pointwise": lambda net: conv(net, size=1),
    "conv_grouped": lambda net: conv(net, groups=2),
    "conv_dilated": lambda net: conv(net, dilation=2),
    "conv_one_filter": lambda net: conv(net, filters=1),
    "depthwise": depthwise,
    "depthwise_multiplied": lambda net: depthwise(net, 3, 3),
    "depthwise_one_channel": lambda net: depthwise(net, 1),
    "transpose_conv": transpose_conv,
    "transpose_conv_relu": lambda net: transpose_conv(net, RELU, 1),
    "batch_matmul": batch_matmul,
    "batch_matmul_adjoint": lambda net: batch_matmul(net, adj_y=True),
    "batch_matmul_batched": lambda net: batch_matmul(net, (2,)),
    "batch_matmul_batched_adjoint": lambda net: batch_matmul(net, (2,), True),
    "embedding": lambda net: embedding(net, 64),
    "embedding_odd": lambda net: embedding(net, 7),
    "embedding_even": lambda net: embedding(net, 6),
    "embedding_3d": lambda net: embedding(net, 2, 32),
    "gather": gather,
    "lstm": lstm,
    "lstm_full": lambda net: lstm(net, full=True),
    "sequence_lstm": lambda net: lstm(net, (4,)),
    "sequence_lstm_full": lambda net: lstm(net, (4,), True),
    "bidirectional_lstm": bidirectional_lstm,
    "rnn": rnn,
    "sequence_rnn": lambda net: rnn(net, (4,)),
    "svdf": svdf,
    "conv_3d": conv_3d,
}
