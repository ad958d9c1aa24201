"""Builds the model of a one-op case, and quantizes it as a converter would."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from run_cases import MOVING, Fed, State

TYPES = {"f4": 0, "f2": 1, "i4": 2, "u1": 3, "i8": 4, "b1": 6, "i2": 7, "c8": 8, "i1": 9}
STORAGE = {"int8": "i1", "uint8": "u1", "int16": "i2"}
SAME_SCALE = {case.op for case in MOVING} | {
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "MAXIMUM", "MINIMUM", "SELECT"),
    *("REDUCE_MAX", "REDUCE_MIN", "TOPK_V2"),
}
# The scale and zero point in int8.
FIXED = {
    "SOFTMAX": (1 / 256, -128),
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "L2_NORMALIZATION": (1 / 128, 0),
    "LOG_SOFTMAX": (1 / 16, 127),
}
# The positions of the input, the weights and the bias, and the weights' channel axis.
WEIGHTED = {
    "CONV_2D": (0, 1, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 1, 2, 3),
    "FULLY_CONNECTED": (0, 1, 2, 0),
    "TRANSPOSE_CONV": (2, 1, 3, 0),
    "SVDF": (4, 2, 3, None),
}


def values_of(operand):
    return operand.values if isinstance(operand, Fed) else operand


def spanning(arrays, dtype):
    """The type, scales, zero point and channel axis of an activation."""
    low, high = min(0, *(a.min() for a in arrays)), max(1e-3, *(a.max() for a in arrays))
    if dtype == "i2":
        return dtype, [max(high, -low) / 32767], 0, 0
    scale = (high - low) / 255
    return dtype, [scale], round(np.iinfo(dtype).min - low / scale), 0


def symmetric(values, axis, dtype="i1", steps=127):
    others = tuple(other for other in range(values.ndim) if other != axis)
    return dtype, np.abs(values).max(others).reshape(-1) / steps, 0, axis or 0


def schemes(case, form, results):
    """How `form` quantizes each operand and then each result, by position."""
    arrays = [values_of(operand) for operand in case.operands] + list(results)
    floats = {at: a for at, a in enumerate(arrays) if a is not None and a.dtype == "f4"}
    source, weights, bias, axis = WEIGHTED.get(case.op, [None] * 4)
    if form not in STORAGE:
        constants = [at for at, a in enumerate(case.operands) if isinstance(a, np.ndarray)]
        return {at: symmetric(arrays[at], axis) for at in constants if arrays[at].ndim > 1}
    dtype = STORAGE[form]
    shared = case.op in SAME_SCALE
    found = {at: spanning(floats.values() if shared else [a], dtype) for at, a in floats.items()}
    if case.op in FIXED:
        scale, zero = FIXED[case.op]
        fixed = ([1 / 32768], 0) if dtype == "i2" else ([scale], zero + 128 * (dtype == "u1"))
        found[len(case.operands)] = (dtype, *fixed, 0)
    if weights and dtype != "u1":
        found[weights] = symmetric(arrays[weights], axis)
    if case.op == "SVDF":
        found[1], found[2] = symmetric(arrays[1], None), symmetric(arrays[2], None, "i2", 512)
        found[4] = "i2", [16 / 32767], 0, 0
    if bias in found:
        scales = found[source][1][0] * np.array(found[weights][1])
        found[bias] = "i8" if dtype == "i2" else "i4", scales, 0, 0
    return found


def stored(values, scheme):
    if scheme is None:
        return values
    dtype, scales, zero, axis = scheme
    scales = np.reshape(scales, [-1 if at == axis else 1 for at in range(values.ndim)])
    limits = np.iinfo(dtype)
    return np.array(np.clip(np.rint(values / scales) + zero, limits.min, limits.max), dtype)


def empty_model():
    model, graph = schema.ModelT(), schema.SubGraphT()
    graph.tensors, graph.inputs, graph.outputs, graph.operators = [], [], [], []
    model.version, model.subgraphs, model.operatorCodes = 3, [graph], []
    model.buffers = [schema.BufferT()]
    return model


def add_tensor(model, values, scheme):
    tensors, tensor = model.subgraphs[0].tensors, schema.TensorT()
    tensor.name, tensor.shape, tensor.hasRank = f"t{len(tensors)}", list(values.shape), True
    tensor.type = TYPES[values.dtype.str[1:]]
    if scheme:
        _, scales, zero, axis = scheme
        tensor.quantization = parameters = schema.QuantizationParametersT()
        parameters.scale, parameters.zeroPoint = list(scales), [zero] * len(scales)
        parameters.quantizedDimension = axis
    tensors.append(tensor)
    return len(tensors) - 1, tensor


def add_op(model, case, form="", results=None):
    """Returns the inputs that the op adds. `results` are those of the case as it is given."""
    graph, op, code = model.subgraphs[0], schema.OperatorT(), schema.OperatorCodeT()
    # Only SLICE minds the shape that its result is declared with.
    results = results or [
        np.zeros((2, 5, 3) if case.op == "SLICE" else 1, to) for to in case.results
    ]
    found, inputs = schemes(case, form, results) if form else {}, {}
    op.inputs, op.opcodeIndex = [], len(model.operatorCodes)
    for at, operand in enumerate(case.operands):
        if operand is None:
            op.inputs.append(-1)
            continue
        values = stored(values_of(operand), found.get(at))
        index, tensor = add_tensor(model, values, found.get(at))
        op.inputs.append(index)
        tensor.isVariable = isinstance(operand, State)
        if not isinstance(operand, Fed):
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        elif not tensor.isVariable:
            inputs[index] = values
    each = ((found.get(at), values) for at, values in enumerate(results, len(case.operands)))
    op.outputs = [add_tensor(model, stored(values, by), by)[0] for by, values in each]
    if case.options:
        name, fields = case.options
        op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{name}Options")
        op.builtinOptions = getattr(schema, f"{name}OptionsT")()
        assert set(fields) <= set(vars(op.builtinOptions))
        vars(op.builtinOptions).update(fields, asymmetricQuantizeInputs=form == "asymmetric")
    code.builtinCode = getattr(schema.BuiltinOperator, case.op)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if case.op == "BROADCAST_TO" else 1
    model.operatorCodes.append(code)
    graph.operators.append(op)
    graph.inputs += inputs
    graph.outputs += op.outputs
    return inputs
