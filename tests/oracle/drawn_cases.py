"""One-op models whose ranks, sizes, axes and options are drawn from a seed.

Each function of `Draw` gives one case. Some draws are forms that LiteRT refuses; tests skip those.
"""

import numpy as np
from run_cases import Case, Fed, f, i, options, window

CLAMPS = [0, 0, 1, 2, 3]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def _int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def _pick(self, *choices):
        return choices[self._int(0, len(choices) - 1)]

    def _flag(self):
        return self._pick(False, True)

    def _shape(self, least=1, most=5):
        return [self._pick(1, 2, 3, 4, 5) for _ in range(self._int(least, most))]

    def _axis(self, rank):
        return self._int(-rank, rank - 1)

    def _w(self, *shape):
        """Slices differ in size along each axis, so that a scale in the wrong place shows."""
        values = self.rng.uniform(-1, 1, shape)
        for axis, size in enumerate(shape):
            values *= self.rng.uniform(0.4, 1, [size] + [1] * (len(shape) - axis - 1))
        return np.array(values / np.abs(values).max(initial=1e-9) ** bool(shape), "f4")

    def _x(self, *shape):
        spread, centre = self._pick((1, 0), (3, 0.5), (3, 0.5), (1, 2), (1, -2), (9, 0))
        return Fed(np.array(spread * self._w(*shape) + centre, "f4"))

    def _either(self, *shape):
        return self._pick(self._x(*shape), self._w(*shape))

    def _indices(self, values):
        return i(values, self._pick("i4", "i4", "i8"))

    def _narrowed(self, shape):
        return [self._pick(size, size, 1) for size in shape[self._int(0, len(shape)) :]]

    def _window(self, table, dilates=True, **fields):
        pair = [(self._int(1, 3), self._int(1, 3)), (1, 1)]
        dilation = self._pick((self._int(1, 3), self._int(1, 2)), (1, 1)) if dilates else None
        fields["fusedActivationFunction"] = self._pick(*CLAMPS)
        return window(table, self._int(0, 1), self._pick(*pair), dilation, **fields)

    def _image(self, channels):
        return self._x(self._pick(1, 1, 3), self._int(7, 11), self._int(7, 11), channels)

    def _channels(self):
        return self._pick(1, 2, 3, 4, 8, 17, 32)

    def _taps(self):
        return self._pick((1, 1), (3, 3), (self._int(1, 3), self._int(1, 4)))

    def _bias(self, size):
        return self._pick(self._w(size), self._w(size), None)

    def conv(self):
        depth, groups = self._channels(), self._pick(1, 1, 1, 2, 3)
        count = self._channels() * groups
        operands = [self._image(depth * groups), self._w(count, *self._taps(), depth)]
        return Case("CONV_2D", [*operands, self._bias(count)], self._window("Conv2D"))

    def depthwise(self):
        depth, times = self._channels(), self._pick(1, 1, 2, 3)
        operands = [self._image(depth), self._w(1, *self._taps(), depth * times)]
        table = self._window("DepthwiseConv2D", depthMultiplier=times)
        return Case("DEPTHWISE_CONV_2D", [*operands, self._bias(depth * times)], table)

    def transpose_conv(self):
        depth, count, taps = self._channels(), self._channels(), self._taps()
        image, table = self._image(depth), self._window("TransposeConv", dilates=False)
        batch, *sizes, _ = image.values.shape
        strides = table[1]["strideH"], table[1]["strideW"]
        sizes = [
            (size - 1) * stride + (tap if table[1]["padding"] else 1) + self._int(0, stride - 1)
            for size, stride, tap in zip(sizes, strides, taps, strict=True)
        ]
        operands = [i([batch, *sizes, count]), self._w(count, *taps, depth), image]
        return Case("TRANSPOSE_CONV", operands + self._pick([], [self._w(count)]), table)

    def conv_3d(self):
        table = self._window("Conv3D", strideD=self._int(1, 2), dilationDFactor=self._int(1, 2))
        operands = [self._x(1, 5, 8, 8, 2), self._w(2, *self._taps(), 2, 3), self._bias(3)]
        return Case("CONV_3D", operands, table)

    def fully_connected(self):
        depth, count = self._pick(1, 3, 8, 32, 33, 64, 96), self._channels()
        fields = {"keepNumDims": self._flag(), "fusedActivationFunction": self._pick(*CLAMPS)}
        operands = [self._x(*self._shape(0, 4), depth), self._w(count, depth)]
        operands += self._pick([], [self._bias(count)], [self._bias(count)])
        return Case("FULLY_CONNECTED", operands, options("FullyConnected", **fields))

    def batch_matmul(self):
        batches, rows, depth, columns = self._shape(0, 3), *(self._channels() for _ in range(3))
        turned = self._flag(), self._flag()
        left = *self._pick(batches, self._narrowed(batches)), *(rows, depth)[:: 1 - 2 * turned[0]]
        right = *self._narrowed(batches), *(depth, columns)[:: 1 - 2 * turned[1]]
        a, b = self._pick((self._x, self._w), (self._x, self._w), (self._either, self._x))
        table = options("BatchMatMul", adjX=turned[0], adjY=turned[1])
        return Case("BATCH_MATMUL", [a(*left), b(*right)], table)

    def lookup(self):
        ids, table = Fed(i(self.rng.integers(0, 5, 4))), self._w(5, *self._shape(0, 2), 8)
        return Case("EMBEDDING_LOOKUP", [ids, table])

    def pool(self):
        sizes = {"filterHeight": self._int(1, 7), "filterWidth": self._int(1, 7)}
        op = self._pick("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        return Case(op, [self._image(self._channels())], self._window("Pool2D", False, **sizes))

    def arithmetic(self):
        shape, name = self._shape(0, 6), self._pick("Add", "Sub", "Mul", "Div")
        right = self._either(*self._pick(shape, self._narrowed(shape)))
        right = np.array(self._w(*shape[-1:]) + 2) if name == "Div" else right
        operands = [self._x(*self._pick(shape, self._narrowed(shape))), right]
        table = options(name, fusedActivationFunction=self._pick(*CLAMPS))
        return Case(name.upper(), operands[:: 1 if name == "Div" else self._pick(1, -1)], table)

    def pairwise(self):
        shape = self._shape(0, 6)
        op = self._pick("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU")
        return Case(op, [self._x(*shape), self._either(*self._pick(shape, self._narrowed(shape)))])

    def integers(self):
        dtype, shape = self._pick("i4", "i4", "i8", "i2"), self._shape(0, 4)
        most = self._pick(9, 200, np.iinfo(dtype).max)
        a, b = (self.rng.integers(-most, most, at) for at in (shape, self._narrowed(shape)))
        names = "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM BITWISE_XOR RIGHT_SHIFT"
        op, b = self._pick(*names.split()), np.where(abs(b) < 2, 3, b)
        # LiteRT takes any int16 division as quantized, and C++ leaves a clamped overflow undefined.
        dtype = "i4" if op == "DIV" and dtype == "i2" else dtype
        fused = {"fusedActivationFunction": self._pick(*CLAMPS) if most < 100 else 0}
        table = options(op.title(), **fused) if op in ("ADD", "SUB", "MUL", "DIV") else ()
        return Case(op, [Fed(i(a, dtype)), Fed(i(b, dtype))], table, [dtype])

    def cast(self):
        source, target = (self._pick("f4", "i4", "i8", "i2", "i1", "u1", "?") for _ in range(2))
        values = self.rng.uniform(0, 120, 9) if source == "f4" else self.rng.integers(-300, 300, 9)
        return Case("CAST", [Fed(values.astype(source))], results=[target])

    def unary(self):
        names = "ABS GELU HARD_SWISH LOGISTIC TANH RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 EXP ELU"
        return Case(self._pick(*names.split()), [self._x(*self._shape(0, 6))])

    def leaky_relu(self):
        table = options("LeakyRelu", alpha=self._pick(0.0, 0.01, 0.3, 1.0, 2.5, -0.5))
        return Case("LEAKY_RELU", [self._x(*self._shape())], table)

    def normalize(self):
        beta = options("Softmax", beta=self._pick(1.0, 1.0, 0.1, 2.0))
        choices = ("SOFTMAX", beta), ("LOG_SOFTMAX", ()), ("L2_NORMALIZATION", options("L2Norm"))
        op, table = self._pick(*choices)
        return Case(op, [self._x(*self._shape(0, 4), self._pick(2, 7, 20))], table)

    def reduce(self):
        shape = self._shape(1, 6)
        axes = [self._axis(len(shape)) for _ in range(self._int(0, 3))]
        op = self._pick("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
        return Case(op, [self._x(*shape), i(axes)], options("Reducer", keepDims=self._flag()))

    def pooling_mean(self):
        table = options("Reducer", keepDims=self._flag())
        axes = self._pick([1, 2], [2, 1], [-2, -3], [3])
        return Case("MEAN", [self._image(self._channels()), i(axes)], table)

    def cumsum(self):
        shape, table = self._shape(), {"exclusive": self._flag(), "reverse": self._flag()}
        operands = [self._x(*shape), i(self._axis(len(shape)))]
        return Case("CUMSUM", operands, options("Cumsum", **table))

    def arg_extreme(self):
        shape, name = self._shape(), self._pick("Max", "Min")
        operands = [Fed(f(self.rng.integers(-3, 3, shape))), self._indices(self._axis(len(shape)))]
        return Case(f"ARG_{name.upper()}", operands, options(f"Arg{name}", outputType=2), ["i4"])

    def strided_slice(self):
        shape = self._shape()
        count = self._int(1, len(shape))
        begin, end = (i(self.rng.integers(-6, 7, count)) for _ in range(2))
        strides = i([self._pick(1, 1, 2, 3, -1, -2) for _ in range(count)])
        masks = {name: self._int(0, 2**count - 1) for name in ("beginMask", "endMask")}
        special = self._pick("shrinkAxisMask", "ellipsisMask", "newAxisMask", None)
        if special:
            masks[special] = 1 << (at := self._int(0, count - 1))
            begin[at], strides[at] = self._int(-shape[at], shape[at] - 1), 1
        operands = [self._x(*shape), begin, end, strides]
        return Case("STRIDED_SLICE", operands, options("StridedSlice", **masks))

    def pad(self):
        shape, op = self._shape(), self._pick("PAD", "PADV2", "MIRROR_PAD")
        borders = self._indices([[self._int(0, size - 1) for _ in range(2)] for size in shape])
        value = [f(self._pick(0, -7, 0.5, [20]))] * (op == "PADV2")
        table = options("MirrorPad", mode=self._int(0, 1)) if op == "MIRROR_PAD" else ()
        return Case(op, [self._x(*shape), borders, *value], table)

    def reorder(self):
        shape = self._shape(1, 6)
        rank, order = len(shape), self.rng.permutation(len(shape))
        op, operand = self._pick(
            ("TRANSPOSE", i(order - rank * self.rng.integers(0, 2, rank))),
            ("REVERSE_V2", i([self._axis(rank)])),
            ("EXPAND_DIMS", i(self._axis(rank + 1))),
            ("TILE", self._indices(self.rng.integers(1, 3, rank))),
            ("BROADCAST_TO", self._indices([2] + [max(size, 2) for size in shape])),
        )
        return Case(op, [self._x(*shape), operand])

    def join(self):
        shape, count = self._shape(), self._int(1, 4)
        parts = [self._x(*shape)] + [self._either(*shape) for _ in range(count - 1)]
        if self._flag():
            table = options("Pack", valuesCount=count, axis=self._axis(len(shape) + 1))
            return Case("PACK", parts, table)
        axis = self._axis(len(shape))
        shape[axis] = self._int(0, 2)
        parts.append(self._either(*shape))
        return Case("CONCATENATION", parts, options("Concatenation", axis=axis))

    def cut(self):
        shape = self._shape()
        axis, whole = self._axis(len(shape)), self._x(*shape)
        size, first = shape[axis], self._int(0, shape[axis])
        op, operands, table, count = self._pick(
            ("UNPACK", [whole], options("Unpack", num=size, axis=axis), size),
            ("SPLIT", [i(axis), whole], options("Split", numSplits=size), size),
            ("SPLIT_V", [whole, i([first, -1]), i(axis)], options("SplitV", numSplits=2), 2),
        )
        return Case(op, operands, table, ["f4"] * count)

    def gather(self):
        shape = self._shape(1, 4)
        axis = self._axis(len(shape))
        batches = self._int(0, axis % len(shape))
        picks = self.rng.integers(0, shape[axis], shape[:batches] + self._shape(0, 2))
        table = options("Gather", axis=axis, batchDims=batches)
        return Case("GATHER", [self._either(*shape), Fed(self._indices(picks))], table)

    def gather_nd(self):
        shape = self._shape(1, 4)
        depth = self._int(1, len(shape))
        picks = self.rng.integers(0, shape[:depth], [*self._shape(0, 2), depth])
        return Case("GATHER_ND", [self._x(*shape), Fed(self._indices(picks))])

    def select(self):
        shape = self._shape()
        if self._flag():
            condition = Fed(np.array(self._w(*self._pick(shape, shape[:1], [])) > 0))
            return Case("SELECT", [condition, self._x(*shape), self._either(*shape)])
        condition, then, other = self._narrowed(shape), shape, self._narrowed(shape)
        condition = Fed(np.array(self._w(*condition) > 0))
        return Case("SELECT_V2", [condition, self._x(*then), self._either(*other)])

    def update_slice(self):
        shape = self._shape()
        update = self._x(*(self._int(1, size) for size in shape))
        start = self._indices(self.rng.integers(-2, 6, len(shape)))
        return Case("DYNAMIC_UPDATE_SLICE", [self._x(*shape), update, start])

    def resize(self):
        op, name = self._pick(("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor"))
        fields = {"alignCorners": self._flag(), "halfPixelCenters": self._flag()}
        sizes = self._shape(2, 2)
        wanted = self._pick([self._int(1, 20) for _ in sizes], 2 * i(sizes), 8 * i(sizes))
        operands = [self._x(self._int(1, 2), *sizes, self._channels()), i(wanted)]
        return Case(f"RESIZE_{op}", operands, options(f"Resize{name}", **fields))

    def blocks(self):
        blocks, counts = self._shape(1, 2), [2, 3]
        borders = [[self._int(0, block - 1), 0] for block in blocks]
        if self._flag():
            shape = 2 * np.prod(blocks), *counts[: len(blocks)], 3
            return Case("BATCH_TO_SPACE_ND", [self._x(*shape), i(blocks), i(borders)])
        sizes = [2 * block - before for block, (before, _) in zip(blocks, borders, strict=True)]
        return Case("SPACE_TO_BATCH_ND", [self._x(2, *sizes, 3), i(blocks), i(borders)])

    def one_hot(self):
        shape = self._shape(0, 3)
        indices = Fed(self._indices(self.rng.integers(-2, 5, shape)))
        table = options("OneHot", axis=self._int(-1, len(shape)))
        return Case("ONE_HOT", [indices, i(self._int(0, 4)), f(1), f(0)], table)


KINDS = [name for name in vars(Draw) if not name.startswith("_")]


def drawn(kind, seed):
    return getattr(Draw([seed, *kind.encode()]), kind)()
