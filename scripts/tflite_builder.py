"""Build small .tflite files with LiteRT's own schema, for the samples and the tests."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray


class AlignedBuffer(schema.BufferT):
    """Tensor data on a 16-byte boundary, as the schema asks but the object API does not do."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(16, len(self.data))
        return int(super().Pack(builder))


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Builder:
    """One subgraph. Tensors are named by their index."""

    def __init__(self, description: str = "") -> None:
        self.graph = schema.SubGraphT([], [], [], [], "main")
        self.model = schema.ModelT(3, [], [self.graph], description, [schema.BufferT()])

    def tensor(self, name: str, shape: Sequence[int], dtype: str = "float32") -> int:
        code = getattr(schema.TensorType, dtype.upper())
        self.graph.tensors.append(schema.TensorT(list(shape), code, 0, name, hasRank=True))
        return len(self.graph.tensors) - 1

    def constant(self, name: str, values: NDArray[Any]) -> int:
        index = self.tensor(name, values.shape, values.dtype.name)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(AlignedBuffer(np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def op(self, kind: str, inputs: Sequence[int], output: int, options: Any = None) -> int:
        code = getattr(schema.BuiltinOperator, kind)
        if code not in [known.builtinCode for known in self.model.operatorCodes]:
            self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        index = [known.builtinCode for known in self.model.operatorCodes].index(code)
        table = type(options).__name__.removesuffix("T") if options else "NONE"
        tag = getattr(schema.BuiltinOptions, table)
        self.graph.operators.append(schema.OperatorT(index, list(inputs), [output], tag, options))
        return output

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        self.graph.inputs, self.graph.outputs = list(inputs), list(outputs)
        sides = [
            [schema.TensorMapT(self.graph.tensors[i].name.split("/")[-1], i) for i in side]
            for side in (inputs, outputs)
        ]
        self.model.signatureDefs = [schema.SignatureDefT(*sides, "serving_default")]
        return pack(self.model)


def plant_outlier(data: bytes, maker: int, reader: int, channel: int, factor: float) -> bytes:
    """Scale one output channel of an op up, and the weights that read it down by as much.

    The float model computes the same, but one int8 scale no longer suits all channels. Both ops
    are convolutions or fully connected layers, given by index.
    """
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[0]

    def scale(op: int, operand: int, axis: int, by: float) -> None:
        tensor = graph.tensors[graph.operators[op].inputs[operand]]
        values = model.buffers[tensor.buffer].data.view(np.float32).reshape(tensor.shape).copy()
        np.moveaxis(values, axis, 0)[channel] *= by
        model.buffers[tensor.buffer].data = np.frombuffer(values.tobytes(), np.uint8)

    code = model.operatorCodes[graph.operators[maker].opcodeIndex]
    kind = max(code.builtinCode, code.deprecatedBuiltinCode)
    scale(maker, 1, -1 if kind == schema.BuiltinOperator.DEPTHWISE_CONV_2D else 0, factor)
    scale(maker, 2, 0, factor)
    scale(reader, 1, -1, 1 / factor)
    model.buffers = [b if b.data is None else AlignedBuffer(b.data) for b in model.buffers]
    return pack(model)
