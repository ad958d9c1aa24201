"""`write FILE` makes a model that is awkward to quantize. `read FILE` runs one in LiteRT.

Its weights are fp16, and those of its first layer are sparse too. One channel has only a large
bias, which invites a scale of zero and a saturated bias. Labels are appended as a zip.
"""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

sys.path.append("scripts")
from tflite_builder import AlignedBuffer, Builder

SIZE = 64


def sparse(b, name, values):
    rows, columns = np.nonzero(values)
    index = b.constant(name, values[rows, columns])
    kind = schema.SparseIndexVector.Int32Vector
    starts = schema.Int32VectorT(np.searchsorted(rows, range(SIZE + 1)).tolist())
    dimensions = [
        schema.DimensionMetadataT(schema.DimensionType.DENSE, SIZE),
        schema.DimensionMetadataT(
            schema.DimensionType.SPARSE_CSR,
            0,
            kind,
            starts,
            kind,
            schema.Int32VectorT(columns.tolist()),
        ),
    ]
    b.graph.tensors[index].shape = values.shape
    b.graph.tensors[index].sparsity = schema.SparsityParametersT([0, 1], None, dimensions)
    return b.op("DENSIFY", [index], b.tensor(f"{name}/dense", values.shape, "float16"))


def write(path):
    rng, b = np.random.default_rng(0), Builder()
    first, second = rng.normal(0, 0.2, (2, SIZE, SIZE)).astype(np.float16)
    first[abs(first) < 0.2], second[0] = 0, 0
    bias = b.constant("bias", np.eye(SIZE, dtype=np.float32)[0] * 4)
    x = y = b.tensor("features", (1, SIZE))
    for name, half in [("hidden", sparse(b, "w1", first)), ("scores", b.constant("w2", second))]:
        weights = b.op("DEQUANTIZE", [half], b.tensor(f"{name}/weights", (SIZE, SIZE)))
        result = b.tensor(name, (1, SIZE))
        y = b.op("FULLY_CONNECTED", [y, weights, bias], result, schema.FullyConnectedOptionsT())
    b.model.metadata = [schema.MetadataT("author", len(b.model.buffers))]
    b.model.buffers.append(AlignedBuffer(np.frombuffer(b"a test", np.uint8)))
    path.write_bytes(b.finish([x], [y]))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")


def read(path):
    run = Interpreter(model_path=str(path)).get_signature_runner("serving_default")
    scores = run(features=(np.arange(SIZE, dtype=np.float32) * 0.618 % 1)[None])["scores"]
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    codes = [model.operatorCodes[op.opcodeIndex] for op in model.subgraphs[0].operators]
    found = {
        "ops": [f"{names[code.builtinCode]} v{code.version}" for code in codes],
        "scores": scores[0].tolist(),
        "metadata": [entry.name.decode() for entry in model.metadata],
        "labels": zipfile.ZipFile(path).read("labels.txt").decode(),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
