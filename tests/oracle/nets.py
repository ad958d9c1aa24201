"""Small networks, written a layer to a line, and their quality in LiteRT."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from test_static import RESOLVERS, sqnr
from tflite_builder import Builder, pack


class Net(Builder):
    """A size of -1 is dynamic."""

    def __init__(self):
        super().__init__()
        self.model.signatureDefs, self.random = [], np.random.default_rng(0)

    def normal(self, *shape, scale=1.0):
        return self.random.normal(0, scale, shape).astype(np.float32)

    def value(self, name, shape, dtype="float32"):
        index = self.tensor(name, np.abs(shape).astype(int), dtype)
        self.graph.tensors[index].shapeSignature = list(shape) if -1 in shape else None
        return index

    def shape(self, value):
        tensor = self.graph.tensors[value]
        return list(tensor.shapeSignature or tensor.shape)

    def fixed(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        return self.constant(f"constant{len(self.model.buffers)}", values)

    def apply(self, kind, *operands, options=None, shape=None, name=None, dtype="float32"):
        name = name or f"{kind.lower()}{len(self.graph.tensors)}"
        shape = self.shape(operands[0]) if shape is None else shape
        return self.op(kind, operands, self.value(name, shape, dtype), options)

    def binary(self, kind, left, right, **result):
        options = getattr(schema, f"{kind.title()}OptionsT")()
        return self.apply(kind, left, right, options=options, **result)

    def dense(self, x, weights, relu=False, name=None):
        """`weights` are an array, or the number of units."""
        *outer, width = self.shape(x)
        if isinstance(weights, int):
            weights = self.normal(weights, width, scale=width**-0.5)
        operands = [x, self.fixed(weights), self.fixed(self.normal(len(weights), scale=0.1))]
        options = schema.FullyConnectedOptionsT(int(relu), keepNumDims=True)
        shape = [*outer, len(weights)]
        return self.apply("FULLY_CONNECTED", *operands, options=options, shape=shape, name=name)

    def mean(self, x, *axes):
        shape = [1 if axis in axes else size for axis, size in enumerate(self.shape(x))]
        return self.apply(
            "MEAN", x, self.fixed(axes), options=schema.ReducerOptionsT(True), shape=shape
        )

    def rms_norm(self, x):
        power = self.mean(self.binary("MUL", x, x), len(self.shape(x)) - 1)
        inverse = self.apply("RSQRT", self.binary("ADD", power, self.fixed(1e-5)))
        return self.binary("MUL", x, inverse)

    def next_graph(self, name):
        self.graph = schema.SubGraphT([], [], [], [], name)
        self.model.subgraphs.append(self.graph)

    def close(self, inputs, outputs, signature=None):
        self.graph.inputs, self.graph.outputs = inputs, outputs
        sides = [
            [schema.TensorMapT(self.graph.tensors[index].name, index) for index in side]
            for side in (inputs, outputs)
        ]
        if signature:
            index = self.model.subgraphs.index(self.graph)
            self.model.signatureDefs.append(schema.SignatureDefT(*sides, signature, index))

    def save(self, folder, **samples):
        (folder / "net.tflite").write_bytes(pack(self.model))
        np.savez(folder / "samples.npz", **samples)
        return folder / "net.tflite", folder / "samples.npz"


def call(path, signature=None, resolver=RESOLVERS[0], **samples):
    """The only output for each sample."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    run, found = interpreter.get_signature_runner(signature), []
    for sample in zip(*samples.values(), strict=True):
        (output,) = run(**{n: x[None] for n, x in zip(samples, sample, strict=True)}).values()
        found.append(output.astype(np.float64))
    return np.stack(found)


def quality(source, target, signature=None, **samples):
    """The lower SQNR of LiteRT with and without XNNPACK."""
    expected = call(source, signature, **samples)
    return min(sqnr(expected, call(target, signature, by, **samples)) for by in RESOLVERS[:2])
