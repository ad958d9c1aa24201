"""One-op models in every type, to ask runtimes and compilers what they accept."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Shape = tuple[int, ...]
TYPES = ["f32", "int8", "uint8", "int16", "int32", "hybrid"]
STORAGE = {"int8": ("i8", 3), "uint8": ("u8", 128), "int16": ("i16", 0)}
SCALE = 0.0625
# The scale and the int8 zero point that the kernels demand of a result.
FIXED_RESULTS = {
    "softmax": (1 / 256, -128),
    "logistic": (1 / 256, -128),
    "tanh": (1 / 128, 0),
    "l2_normalization": (1 / 128, 0),
    "log_softmax": (1 / 16, 127),
}


@dataclass
class Weights:
    shape: Shape
    axis: int | None = None


@dataclass
class Bias:
    channels: int
    is_per_axis: bool = True


@dataclass
class Typed:
    """A tensor whose type is the same in every variant."""

    shape: Shape
    element: str


@dataclass
class Scaled:
    shape: Shape
    scale: float


@dataclass
class Probe:
    """An operand is a shape, one of the classes above, an int32 constant, or None."""

    name: str
    operands: list[Any]
    results: list[Any]
    options: dict[str, Any]

    @property
    def op(self) -> str:
        return self.name.split("-")[0]


def probe(name: str, operands: list[Any], *results: Any, **options: Any) -> Probe:
    return Probe(name, operands, list(results), options)


X, X5, ROW = (1, 8, 8, 4), (2, 3, 2, 4, 2), (1, 16)
CONV = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
CONV |= {"dilation_h_factor": 1, "dilation_w_factor": 1}
FILTER = [Weights((4, 3, 3, 4), 0), Bias(4)]
DEPTHWISE = [Weights((1, 3, 3, 4), 3), Bias(4)]
UNARY = """abs ceil cos elu exp floor gelu hard_swish log log_softmax logistic neg relu relu6
    relu_0_to_1 relu_n1_to_1 round rsqrt sign sin sqrt square tanh l2_normalization"""
BINARY = "add sub mul div maximum minimum pow squared_difference floor_div floor_mod"


def window(size: int, stride: int, padding: str) -> dict[str, Any]:
    sizes = {"filter_height": size, "filter_width": size}
    return sizes | {"stride_h": stride, "stride_w": stride, "padding": padding}


def elementwise() -> Iterator[Probe]:
    for op in UNARY.split():
        yield probe(op, [X], X)
    for op in BINARY.split():
        yield probe(op, [X, X], X)
    for op in ["add", "mul", "sub"]:
        yield probe(f"{op}-vector", [X, Weights((4,))], X)
        yield probe(f"{op}-matrix", [X, (8, 4)], X)
        yield probe(f"{op}-rank5", [X5, (3, 1, 4, 2)], X5)
        yield probe(f"{op}-relu", [X, X], X, fused_activation_function="RELU6")
        yield probe(f"{op}-tiny", [X, X], Scaled(X, 2048))
    yield probe("add-rank7", [(1,) * 6 + (4,)] * 2, (1,) * 6 + (4,))
    yield probe("tanh-rank5", [X5], X5)
    yield probe("maximum-rescaled", [X, X], Scaled(X, 0.5))
    yield probe("add_n", [X, X], X)
    yield probe("add_n-three", [X, X, X], X)
    yield probe("leaky_relu", [X], X, alpha=0.25)
    yield probe("leaky_relu-zero", [X], X, alpha=0.0)
    yield probe("prelu", [X, Weights((1, 1, 4))], X)
    yield probe("prelu-runtime", [X, (1, 1, 4)], X)
    yield probe("softmax", [ROW], ROW, beta=1.0)
    yield probe("softmax-beta", [ROW], ROW, beta=2.0)
    yield probe("softmax-rank5", [X5], X5, beta=1.0)
    yield probe("quantize", [Typed(X, "f32")], X)
    yield probe("quantize-again", [X], Scaled(X, 0.125))
    yield probe("quantize-far", [X], Scaled(X, 64))
    yield probe("quantize-unsigned", [X], Typed(X, "!quant.uniform<u8:f32, 0.0625:131>"))
    yield probe("dequantize", [X], Typed(X, "f32"))
    yield probe("cast", [X], Typed(X, "f32"))
    yield probe("less", [X, X], Typed(X, "i1"))
    yield probe("select_v2", [Typed(X, "i1"), X, X], X)


def weighted() -> Iterator[Probe]:
    half, valid = (1, 4, 4, 4), CONV | {"padding": "VALID"}
    for op, weights in [("conv_2d", FILTER), ("depthwise_conv_2d", DEPTHWISE)]:
        extra = {"depth_multiplier": 1} if weights is DEPTHWISE else {}
        yield probe(op, [X, *weights], X, **CONV, **extra)
        yield probe(f"{op}-unbiased", [X, weights[0], None], X, **CONV, **extra)
        yield probe(
            f"{op}-tanh", [X, *weights], X, **CONV, **extra, fused_activation_function="TANH"
        )
        for name, options in [("same", CONV), ("valid", valid)]:
            strided = options | {"stride_h": 4, "stride_w": 4}
            yield probe(f"{op}-stride4-{name}", [X, *weights], (1, 2, 2, 4), **strided, **extra)
        dilated = CONV | {"dilation_h_factor": 2, "dilation_w_factor": 2}
        yield probe(f"{op}-dilated", [X, *weights], X, **dilated, **extra)
    yield probe("conv_2d-runtime", [X, (4, 3, 3, 4), Bias(4, False)], X, **CONV)
    yield probe("conv_2d-grouped", [X, Weights((4, 3, 3, 2), 0), Bias(4)], X, **CONV)
    for stride in [2, 3, 4]:
        shape = (1, 4 * stride, 4 * stride, 4)
        operands = [list(shape), FILTER[0], half, FILTER[1]]
        options = {"padding": "SAME", "stride_h": stride, "stride_w": stride}
        yield probe(f"transpose_conv-{stride}", operands, shape, **options)
    yield probe("fully_connected", [ROW, Weights((8, 16)), Bias(8, False)], (1, 8))
    yield probe("fully_connected-per-axis", [ROW, Weights((8, 16), 0), Bias(8)], (1, 8))
    yield probe("fully_connected-unbiased", [(3, 16), Weights((8, 16)), None], (3, 8))
    yield probe("fully_connected-runtime", [ROW, (8, 16), None], (1, 8))
    yield probe(
        "fully_connected-kept", [X, Weights((8, 4)), None], (1, 8, 8, 8), keep_num_dims=True
    )
    yield probe(
        "fully_connected-rank5", [X5, Weights((4, 2)), None], (2, 3, 2, 4, 4), keep_num_dims=True
    )
    yield probe("batch_matmul", [(2, 4, 8), (2, 8, 4)], (2, 4, 4))
    yield probe("batch_matmul-weights", [(2, 4, 8), Weights((8, 4))], (2, 4, 4))
    yield probe("batch_matmul-rank5", [X5, (2, 3, 2, 2, 4)], (2, 3, 2, 4, 4))
    for op in ["average_pool_2d", "max_pool_2d"]:
        yield probe(op, [X], half, **window(2, 2, "VALID"))
        yield probe(f"{op}-gaps", [X], half, **window(1, 2, "VALID"))
        yield probe(f"{op}-wide", [X], X, **window(9, 1, "SAME"))
        yield probe(f"{op}-stride4", [X], (1, 2, 2, 4), **window(5, 4, "SAME"))
    for op in ["mean", "sum", "reduce_max", "reduce_min", "reduce_prod"]:
        yield probe(op, [X, [1, 2]], (1, 4))
        yield probe(f"{op}-depth", [X, [3]], (1, 8, 8, 1), keep_dims=True)
        yield probe(f"{op}-rank5", [X5, [2, 3]], (2, 3, 2))
    yield probe("mean-batch", [(2, 8, 8, 4), [1, 2]], (2, 4))
    yield probe("arg_max", [X, [3]], Typed((1, 8, 8), "i32"))
    yield probe("arg_max-rows", [X, [1]], Typed((1, 8, 4), "i32"))
    yield probe("arg_max-deep", [(1, 200), [1]], Typed((1,), "i32"))


def moving() -> Iterator[Probe]:
    half, ones = (1, 8, 8, 2), [1, 1, 1, 1]
    yield probe("reshape", [X, [1, 256]], (1, 256))
    yield probe("reshape-flat", [X, [-1]], (256,))
    yield probe("squeeze", [X], (8, 8, 4))
    yield probe("expand_dims", [(8, 4), [0]], (1, 8, 4))
    yield probe("transpose", [X, [0, 2, 1, 3]], X)
    yield probe("transpose-rank5", [X5, [0, 1, 3, 2, 4]], (2, 3, 4, 2, 2))
    yield probe("transpose-reversed", [X5, [4, 3, 2, 1, 0]], (2, 4, 2, 3, 2))
    yield probe("concatenation", [half, half], X, axis=3)
    yield probe("concatenation-seven", [ROW] * 7, (7, 16), axis=0)
    yield probe("concatenation-rank5", [X5, X5], (2, 3, 4, 4, 2), axis=-3)
    yield probe("pack", [ROW, ROW], (2, 1, 16), axis=0, values_count=2)
    yield probe("pack-last", [(3, 4), (3, 4)], (3, 4, 2), axis=-1, values_count=2)
    yield probe("pack-rank5", [X, X], (1, 8, 2, 8, 4), axis=2, values_count=2)
    yield probe("unpack", [half], (1, 8, 8), (1, 8, 8), axis=3, num=2)
    yield probe("unpack-rank5", [X5], *[(2, 2, 4, 2)] * 3, axis=1, num=3)
    yield probe("split", [3, X], half, half, num_splits=2)
    yield probe("split-eight", [1, X], *[(1, 1, 8, 4)] * 8, num_splits=8)
    yield probe("split_v", [X, [1, -1], 3], (1, 8, 8, 1), (1, 8, 8, 3), num_splits=2)
    yield probe("slice", [X, [0, 0, 0, 1], list(half)], half)
    yield probe("slice-open", [X, [0, 0, 0, 2], [-1] * 4], half)
    yield probe("slice-matrix", [ROW, [0, 4], [1, 8]], (1, 8))
    yield probe("slice-rank5", [X5, [0, 1, 0, 1, 0], [2, 2, 2, 2, 2]], (2,) * 5)
    yield probe("strided_slice", [X, [0, 0, 0, 1], [1, 8, 8, 3], ones], half)
    yield probe("strided_slice-step", [X, [0] * 4, list(X), [1, 2, 2, 1]], (1, 4, 4, 4))
    yield probe("strided_slice-vector", [(16,), [-9], [0], [1]], (9,), end_mask=1)
    shrunk = {"shrink_axis_mask": 2, "begin_mask": 13, "end_mask": 13}
    yield probe("strided_slice-shrink", [X, [0, -1, 0, 0], [0] * 4, ones], (1, 8, 4), **shrunk)
    pads = [[0, 0], [1, 1], [1, 1], [0, 0]]
    yield probe("pad", [X, pads], (1, 10, 10, 4))
    yield probe("pad-matrix", [ROW, [[0, 0], [2, 1]]], (1, 19))
    yield probe("padv2", [X, pads, Weights(())], (1, 10, 10, 4))
    for mode in ["REFLECT", "SYMMETRIC"]:
        yield probe(f"mirror_pad-{mode.lower()}", [X, pads], (1, 10, 10, 4), mode=mode)
    yield probe("gather-range", [X, [2, 3, 4]], (1, 3, 8, 4), axis=1)
    yield probe("gather-scattered", [X, [5, 0, 1]], (1, 8, 3, 4), axis=2)
    yield probe("gather-scalar", [X, 3], (1, 8, 4), axis=1)
    yield probe("gather-matrix", [(8, 4), Typed((2, 3), "i32")], (2, 3, 4), axis=0)
    yield probe("gather_nd", [(8, 4), Typed((3, 1), "i32")], (3, 4))
    yield probe("broadcast_to", [(3, 1, 4), [2, 3, 5, 4]], (2, 3, 5, 4))
    yield probe("broadcast_to-rank5", [(2, 3, 1, 4, 2), list(X5)], X5)
    yield probe("tile", [X, [1, 2, 1, 1]], (1, 16, 8, 4))
    for axis in range(4):
        yield probe(f"reverse_v2-{axis}", [X, [axis]], X)
    yield probe("strided_slice-channels", [X, [0] * 4, list(X), [1, 1, 1, 2]], half)
    yield probe(
        "strided_slice-backwards", [X, [0, 7, 0, 0], [1, 3, 8, 4], [1, -1, 1, 1]], (1, 4, 8, 4)
    )
    yield probe("mean-rows", [(1, 8, 4), [-1]], (1, 8))
    yield probe("mean-long", [(1, 5000, 1, 4), [1]], (1, 1, 4))
    yield probe("pad-channels", [X, [[0, 0], [0, 0], [0, 0], [1, 3]]], (1, 8, 8, 8))
    yield probe("tile-channels", [X, [1, 1, 1, 2]], (1, 8, 8, 8))
    yield probe("transpose-planar", [X, [0, 3, 1, 2]], (1, 4, 8, 8))
    yield probe("depth_to_space", [X], (1, 16, 16, 1), block_size=2)
    yield probe("space_to_depth", [X], (1, 4, 4, 16), block_size=2)
    for op in ["resize_bilinear", "resize_nearest_neighbor"]:
        for name, size, options in [
            ("double", 16, {"half_pixel_centers": True}),
            ("triple", 24, {}),
            ("fourfold", 32, {"half_pixel_centers": True}),
            ("corners", 15, {"align_corners": True}),
        ]:
            yield probe(f"{op}-{name}", [X, [size, size]], (1, size, size, 4), **options)


def tensor(shape: Shape, element: str) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def quantized(storage: str, scale: float, zero: int, axis: int | None = None, n: int = 1) -> str:
    if axis is None:
        return f"!quant.uniform<{storage}:f32, {scale:.10e}:{zero}>"
    return f"!quant.uniform<{storage}:f32:{axis}, {{{', '.join([f'{scale:.10e}'] * n)}}}>"


class Text:
    """The MLIR of one probe in one type."""

    def __init__(self, probe: Probe, kind: str) -> None:
        self.probe, self.kind = probe, kind
        self.inputs: list[str] = []
        self.lines: list[str] = []
        self.random = np.random.default_rng(0)

    def type_of(self, spec: Any, is_result: bool = False) -> str:
        shape = spec if isinstance(spec, tuple) else spec.shape
        if isinstance(spec, Typed):
            return tensor(shape, spec.element)
        if self.kind not in STORAGE:
            return tensor(shape, "i32" if self.kind == "int32" else "f32")
        (storage, zero), scale = STORAGE[self.kind], getattr(spec, "scale", SCALE)
        if is_result and self.probe.op in FIXED_RESULTS:
            scale, zero = FIXED_RESULTS[self.probe.op]
            zero += 128 * (self.kind == "uint8")
            scale, zero = (1 / 32768, 0) if self.kind == "int16" else (scale, zero)
        return tensor(shape, quantized(storage, scale, zero))

    def add(
        self, op: str, operands: list[tuple[str, str]], ty: str, options: str = ""
    ) -> tuple[str, str]:
        name, (names, types) = f"%v{len(self.lines)}", self.columns(operands)
        self.lines.append(f'{name} = "tfl.{op}"({names}) {{{options}}} : ({types}) -> {ty}')
        return name, ty

    @staticmethod
    def columns(values: list[tuple[str, str]]) -> tuple[str, str]:
        return ", ".join(name for name, _ in values), ", ".join(ty for _, ty in values)

    def constant(self, values: Any, stored: str, element: str | None = None) -> tuple[str, str]:
        shape = np.shape(values)
        value = f"value = dense<{np.asarray(values).tolist()}> : {tensor(shape, stored)}"
        op = "pseudo_qconst" if element else "pseudo_const"
        return self.add(op, [], tensor(shape, element or stored), value)

    def weights(self, spec: Weights) -> tuple[str, str]:
        values = self.random.integers(1, 9, spec.shape)
        is_matrix = len(spec.shape) in (2, 4)
        if self.kind == "uint8":
            return self.constant(values + 123, "ui8", quantized("u8", SCALE, 128))
        if self.kind in ("int8", "int16", "hybrid") and is_matrix:
            count = spec.shape[spec.axis or 0]
            return self.constant(values - 5, "i8", quantized("i8", SCALE, 0, spec.axis, count))
        if self.kind in STORAGE:
            storage, zero = STORAGE[self.kind]
            return self.constant(values, storage, quantized(storage, SCALE, zero))
        return (
            self.constant(values, "i32")
            if self.kind == "int32"
            else self.constant(values / 8, "f32")
        )

    def bias(self, spec: Bias) -> tuple[str, str]:
        values = self.random.integers(-9, 9, spec.channels)
        if self.kind not in STORAGE:
            return self.constant(values / 8, "f32")
        stored = "i64" if self.kind == "int16" else "i32"
        axis = 0 if spec.is_per_axis and self.kind != "uint8" else None
        return self.constant(values, stored, quantized(stored, SCALE**2, 0, axis, spec.channels))

    def operand(self, spec: Any, is_flat: bool) -> tuple[str, str]:
        if spec is None:
            return self.add("no_value", [], "none", "value")
        if isinstance(spec, list | int):
            return self.constant(spec, "i32")
        if isinstance(spec, Weights | Bias):
            return self.weights(spec) if isinstance(spec, Weights) else self.bias(spec)
        is_reshaped = is_flat and isinstance(spec, tuple) and len(spec) > 4
        given = (
            f"%in{len(self.inputs)}",
            self.type_of((int(np.prod(spec)),) if is_reshaped else spec),
        )
        self.inputs.append(": ".join(given))
        if not is_reshaped:
            return given
        return self.add("reshape", [given, self.constant(spec, "i32")], self.type_of(spec))

    def module(self, is_flat: bool) -> str:
        """With `is_flat`, tensors of rank 5 enter and leave as vectors."""
        names, types = self.columns([self.operand(spec, is_flat) for spec in self.probe.operands])
        specs = self.probe.results
        results = [(f"%out{i}", self.type_of(spec, True)) for i, spec in enumerate(specs)]
        options = ", ".join(f"{key} = {attribute(key, v)}" for key, v in self.probe.options.items())
        defined, result_types = self.columns(results)
        call = f'"tfl.{self.probe.op}"({names}) {{{options}}}'
        self.lines.append(f"{defined} = {call} : ({types}) -> ({result_types})")
        if is_flat and isinstance(specs[0], tuple) and len(specs[0]) > 4:
            flat = (int(np.prod(specs[0])),)
            operands = [results[0], self.constant(flat, "i32")]
            results = [self.add("reshape", operands, self.type_of(flat, True))]
        returned, result_types = self.columns(results)
        header = f"func.func @main({', '.join(self.inputs)}) -> ({result_types}) {{"
        return "\n".join([header, *self.lines, f"return {returned} : {result_types}", "}"])


def attribute(key: str, value: Any) -> str:
    if key == "mode":
        return f"#tfl<mirror_pad_attr {value}>"
    if isinstance(value, bool | str):
        return str(value).lower() if isinstance(value, bool) else f'"{value}"'
    return f"{value} : {'i32' if isinstance(value, int) else 'f32'}"


def write_all(litelens: Path, folder: Path, is_flat: bool = False) -> dict[str, Path]:
    """Each model by its name, such as `conv_2d-dilated.int8`."""
    paths = {}
    for each in [*elementwise(), *weighted(), *moving()]:
        has_matrix = any(isinstance(o, Weights) and len(o.shape) in (2, 4) for o in each.operands)
        has_bias = any(isinstance(operand, Bias) for operand in each.operands)
        for kind in TYPES:
            if (kind == "hybrid" and not has_matrix) or (kind == "int32" and has_bias):
                continue
            path = paths[f"{each.name}.{kind}"] = folder / f"{each.name}.{kind}.tflite"
            path.with_suffix(".mlir").write_text(Text(each, kind).module(is_flat))
            subprocess.run([litelens, "convert", path.with_suffix(".mlir"), "-o", path], check=True)
    return paths
