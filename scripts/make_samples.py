"""Write the page's samples to www/samples.

The CNN is trained here, in NumPy, on drawings of shapes that this script generates; a copy of
it gets an outlier channel. The LSTM has random weights and is quantized by LiteRT. The MLIR samples
come from sample_texts.py.
"""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import _pywrap_tensorflow_lite_calibration_wrapper as calibration
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from sample_texts import TEXTS
from tflite_builder import Builder, plant_outlier

Array = NDArray[Any]
SAMPLES = Path(__file__).parent.parent / "www" / "samples"
SIZE = 24
CLASSES = ["disc", "square", "triangle", "cross", "ring"]
# Name, input channels, output channels and stride. The block's result is added to its input.
CONVOLUTIONS = [
    ("stem/conv", 1, 12, 2),
    ("down/conv", 12, 24, 2),
    ("block/conv_a", 24, 24, 1),
    ("block/conv_b", 24, 24, 1),
]
# The fault in shapes-outlier: the op that makes a channel, its reader, the channel and the factor.
OUTLIER = (0, 1, 5, 300.0)


def draw_shapes(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Noisy images from 0 to 1, each of one shape at a random place, size and angle."""
    labels = rng.integers(len(CLASSES), size=count)
    row, column = np.mgrid[:SIZE, :SIZE]
    dx, dy = (grid - rng.uniform(9, SIZE - 9, (count, 1, 1)) for grid in (column, row))
    radius, angle = rng.uniform(5, 8, (count, 1, 1)), rng.uniform(-0.4, 0.4, (count, 1, 1))
    x = (dx * np.cos(angle) + dy * np.sin(angle)) / radius
    y = (dy * np.cos(angle) - dx * np.sin(angle)) / radius
    in_box = np.maximum(abs(x), abs(y))
    masks = [
        np.hypot(x, y) < 1,
        in_box < 0.85,
        (y < 0.8) & (abs(x) < (y + 1) * 0.55),
        (in_box < 1) & (np.minimum(abs(x), abs(y)) < 0.28),
        abs(np.hypot(x, y) - 0.8) < 0.22,
    ]
    images = np.choose(labels[:, None, None], masks) * rng.uniform(0.6, 1, (count, 1, 1))
    images = np.clip(images + rng.normal(0, 0.08, images.shape), 0, 1)
    return images[..., None].astype(np.float32), labels


def taps(size: int, stride: int) -> list[tuple[slice, ...]]:
    """For each of a 3x3 filter's nine taps, the pixels of a padded image that it reads."""
    return [
        np.s_[:, row : row + size : stride, column : column + size : stride]
        for row in range(3)
        for column in range(3)
    ]


class Convolution:
    """3x3, with TFLite's SAME padding."""

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, stride: int) -> None:
        self.weights = rng.normal(0, np.sqrt(2 / (9 * inputs)), (outputs, 9 * inputs))
        self.bias, self.stride = np.zeros(outputs), stride

    def forward(self, x: Array) -> Array:
        self.size, self.before = x.shape[1], 2 - self.stride
        padding = (self.before, 2 - self.before)
        self.padded = np.pad(x, [(0, 0), padding, padding, (0, 0)])
        self.patches = np.concatenate([self.padded[t] for t in taps(self.size, self.stride)], -1)
        return np.asarray(self.patches @ self.weights.T + self.bias)

    def backward(self, dy: Array) -> Array:
        self.gradients = [np.tensordot(dy, self.patches, ([0, 1, 2],) * 2), dy.sum((0, 1, 2))]
        dx = np.zeros_like(self.padded)
        parts = np.split(dy @ self.weights, 9, -1)
        for tap, part in zip(taps(self.size, self.stride), parts, strict=True):
            dx[tap] += part
        inside = slice(self.before, self.before + self.size)
        return dx[:, inside, inside]


def train(rng: np.random.Generator, steps: int = 1500) -> list[Array]:
    """Adam on fresh drawings at each step. Returns each layer's weights and bias, in order."""
    layers = [Convolution(rng, *sizes) for _, *sizes in CONVOLUTIONS]
    stem, down, first, second = layers
    head, head_bias = rng.normal(0, 0.2, (len(CLASSES), 24)), np.zeros(len(CLASSES))
    parameters = [p for layer in layers for p in (layer.weights, layer.bias)] + [head, head_bias]
    moments = [np.zeros((2, *parameter.shape)) for parameter in parameters]
    for step in range(1, steps + 1):
        images, labels = draw_shapes(rng, 48)
        a = np.maximum(stem.forward(images.astype(np.float64)), 0)
        b = np.maximum(down.forward(a), 0)
        c = np.maximum(first.forward(b), 0)
        d = np.maximum(second.forward(c) + b, 0)
        pooled = d.mean((1, 2))
        logits = pooled @ head.T + head_bias
        exponentials = np.exp(logits - logits.max(1, keepdims=True))
        error = exponentials / exponentials.sum(1, keepdims=True) - np.eye(len(CLASSES))[labels]
        dd = (error @ head)[:, None, None] * (d > 0) / d[0, ..., 0].size
        db = first.backward(second.backward(dd) * (c > 0)) + dd
        stem.backward(down.backward(db * (b > 0)) * (a > 0))
        gradients = [g for layer in layers for g in layer.gradients]
        gradients += [error.T @ pooled, error.sum(0)]
        for parameter, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            update = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
            parameter -= 0.006 * (1 - step / steps) * update
    return [parameter.astype(np.float32) for parameter in parameters]


def classifier(b: Builder, x: int, weights: Array, bias: Array) -> int:
    operands = [x, b.constant("head/weights", weights), b.constant("head/bias", bias)]
    logits = b.tensor("head/logits", (1, len(bias)))
    b.op("FULLY_CONNECTED", operands, logits, schema.FullyConnectedOptionsT())
    scores = b.tensor("head/scores", (1, len(bias)))
    return b.op("SOFTMAX", [logits], scores, schema.SoftmaxOptionsT(beta=1.0))


def shapes_cnn(parameters: list[Array]) -> bytes:
    b = Builder(f"Tells drawings apart: {', '.join(CLASSES)}")
    relu = schema.ActivationFunctionType.RELU
    values, size = [b.tensor("image", (1, SIZE, SIZE, 1))], SIZE
    for index, (name, inputs, outputs, stride) in enumerate(CONVOLUTIONS):
        size //= stride
        weights = b.constant(f"{name}/filter", parameters[2 * index].reshape(outputs, 3, 3, inputs))
        operands = [values[-1], weights, b.constant(f"{name}/bias", parameters[2 * index + 1])]
        options = schema.Conv2DOptionsT(0, stride, stride, 0 if name == "block/conv_b" else relu)
        values.append(b.op("CONV_2D", operands, b.tensor(name, (1, size, size, outputs)), options))
    added = b.tensor("block/add", (1, size, size, 24))
    b.op("ADD", [values[2], values[4]], added, schema.AddOptionsT(relu))
    axes = b.constant("head/axes", np.array([1, 2], np.int32))
    pooled = b.op("MEAN", [added, axes], b.tensor("head/pool", (1, 24)), schema.ReducerOptionsT())
    return b.finish(values[:1], [classifier(b, pooled, *parameters[-2:])])


def quantized_lstm(rng: np.random.Generator) -> bytes:
    steps, features, cells = 12, 8, 16
    b = Builder("An LSTM with random weights, quantized to int8 by LiteRT")

    def random(*shape: int) -> Array:
        return rng.normal(0, 0.3, shape).astype(np.float32)

    def gates(name: str, *shape: int) -> list[int]:
        names = ["input", "forget", "cell", "output"]
        return [b.constant(f"lstm/{name}_{gate}", random(*shape)) for gate in names]

    x = b.tensor("frames", (1, steps, features))
    states = [b.tensor(f"lstm/{name}_state", (1, cells)) for name in ("output", "cell")]
    for state in states:
        b.graph.tensors[state].isVariable = True
    operands = [x, *gates("from_input", cells, features), *gates("recurrent", cells, cells)]
    operands += [-1] * 3 + gates("bias", cells) + [-1] * 2 + states + [-1] * 4
    options = schema.UnidirectionalSequenceLSTMOptionsT(schema.ActivationFunctionType.TANH, 10.0)
    sequence = b.tensor("lstm/sequence", (1, steps, cells))
    b.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, sequence, options)
    shape = b.constant("head/shape", np.array([1, steps * cells], np.int32))
    flat = b.op("RESHAPE", [sequence, shape], b.tensor("head/flatten", (1, steps * cells)))
    model = b.finish([x], [classifier(b, flat, random(4, steps * cells), random(4))])

    # The wrapper does not keep its bytes alive.
    model = calibration.AddIntermediateTensors(model)
    wrapper = calibration.CalibrationWrapper(model, [], [])
    for _ in range(32):
        wrapper.Prepare()
        wrapper.FeedTensor([random(1, steps, features)])
    f32, i8, i32 = (np.dtype(name).num for name in ("float32", "int8", "int32"))
    return bytes(wrapper.QuantizeModel(f32, f32, False, i8, i32, False, False))


def main() -> None:
    rng = np.random.default_rng(0)
    model = shapes_cnn(train(rng))
    images, labels = draw_shapes(rng, 1000)
    run = Interpreter(model_content=model).get_signature_runner()
    predicted = [run(image=image[None])["scores"].argmax() for image in images]
    print(f"shapes-cnn in LiteRT: {np.sum(predicted == labels)} of 1000 new drawings right")
    (SAMPLES / "shapes-cnn.tflite").write_bytes(model)
    (SAMPLES / "shapes-outlier.tflite").write_bytes(plant_outlier(model, *OUTLIER))
    np.save(SAMPLES / "shapes-images.npy", images[:32])
    np.save(SAMPLES / "shapes-labels.npy", labels[:32].astype(np.uint8))
    (SAMPLES / "quantized-lstm.tflite").write_bytes(quantized_lstm(rng))
    for name, make in TEXTS.items():
        (SAMPLES / name).write_text(make(rng), newline="\n")


if __name__ == "__main__":
    main()
