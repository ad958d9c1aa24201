"""Runs a model in LiteRT and in LiteLens, and compares them tensor by tensor."""

import copy

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import litelens, unpack

REFERENCE = OpResolverType.BUILTIN_REF
DEFAULT = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
Type = schema.TensorType
OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def load(path):
    """The model with its first subgraph's tensors named by index, and with no signatures."""
    data = path.read_bytes()
    model = unpack(data)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    for index, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = f"t{index}"
    model.signatureDefs = None
    return model


def op_name(model, op):
    code = model.operatorCodes[op.opcodeIndex]
    return OP_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]


def interpreter(model, resolver=DEFAULT):
    made = Interpreter(
        model_content=pack(model),
        num_threads=1,
        experimental_op_resolver_type=resolver,
        experimental_preserve_all_tensors=True,
    )
    made.allocate_tensors()
    return made


def judge(model):
    """With the reference kernels, or the default ones where those are missing or wrong."""
    graph = model.subgraphs[0]
    for op in graph.operators or []:
        types = [graph.tensors[index].type for index in listed(op.inputs)[:2]]
        is_hybrid = types in ([Type.FLOAT32, Type.INT8], [Type.FLOAT32, Type.INT4])
        if is_hybrid or op_name(model, op) in WRONG_IN_REFERENCE:
            return interpreter(model)
    try:
        return interpreter(model, REFERENCE)
    except (ValueError, RuntimeError):
        return interpreter(model)


def invoke(runner, inputs, wanted):
    for index, values in inputs.items():
        runner.set_tensor(index, values)
    runner.invoke()
    return {int(index): runner.get_tensor(index) for index in wanted}


def listed(indices):
    return [] if indices is None else [int(index) for index in indices]


def results_of(model):
    return [int(index) for op in model.subgraphs[0].operators or [] for index in listed(op.outputs)]


def ours(folder, model, samples, *flags, status=0):
    """Each op's results for each sample, by tensor index."""
    path, given, saved = folder / "model.tflite", folder / "in.npz", folder / "out.npz"
    path.write_bytes(pack(model))
    np.savez(given, **{f"t{at}": np.stack([one[at] for one in samples]) for at in samples[0]})
    litelens("run", path, "--samples", given, "--all-tensors", "-o", saved, *flags, status=status)
    with np.load(saved) as arrays:
        return {int(name[1:]): arrays[name] for name in arrays}


def isolated(model, values):
    """A copy in which each op reads inputs of its own, and those inputs, taken from `values`."""
    model = copy.copy(model)
    graph = copy.deepcopy(model.subgraphs[0])
    model.subgraphs = [graph, *model.subgraphs[1:]]
    inputs, twins = {int(index): values[index] for index in graph.inputs}, {}
    varying = set(inputs)
    for op in graph.operators or []:
        if varying.isdisjoint(listed(op.inputs)) and op_name(model, op) != "READ_VARIABLE":
            continue
        for index in varying.intersection(listed(op.inputs)).difference(inputs, twins):
            twins[index] = len(graph.tensors)
            graph.tensors.append(copy.copy(graph.tensors[index]))
            graph.tensors[-1].name, graph.tensors[-1].buffer = f"t{twins[index]}", 0
            graph.tensors[-1].shape = values[index].shape
        op.inputs = [twins.get(index, index) for index in listed(op.inputs)]
        varying.update(listed(op.outputs))
    inputs |= {twin: values[index] for index, twin in twins.items()}
    graph.inputs = list(inputs)
    return model, inputs


def distance(got, expected):
    """In steps for integers. For floats, as a share of the tensor's largest finite value."""
    if got.dtype.kind == "S":
        return int(got.tolist() != expected.tolist())
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (got.shape, expected.shape)
    if expected.dtype.kind not in "fc":
        return int(np.abs(got.astype(np.int64) - expected).max(initial=0))
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    error = np.nan_to_num(np.abs(got[finite] - expected[finite]), nan=np.inf).max(initial=0)
    return float(error / max(np.abs(expected[finite]).max(initial=0), 1e-6))


# In steps, where it is more than one. The runtime only approximates these functions.
INT16_STEPS = {"SOFTMAX": 2, "TANH": 2}
# Their reference kernels ignore scales, and leave out one channel.
WRONG_IN_REFERENCE = {"SUM", "LOCAL_RESPONSE_NORMALIZATION"}


def tolerance(op, tensor, expected):
    """The greatest distance that an op's result may have from LiteRT's."""
    if expected.dtype.kind in "fc":
        return 1e-4
    if tensor.quantization is None or tensor.quantization.scale is None:
        return 0
    return INT16_STEPS.get(op, 1) if expected.dtype == np.int16 else 1
