"""Layers of real networks that plain quantization ruins: masks, norms, dynamic sizes and loops."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import Net, quality
from support import litelens
from test_debug import debug
from test_static import PRESETS, quantize


@pytest.mark.parametrize("depth", [-1e4, np.finfo(np.float32).min])
@pytest.mark.parametrize("preset", PRESETS)
def test_an_attention_mask_stays_float(preset, depth, tmp_path):
    net = Net()
    x, hidden = net.value("x", [1, 8, 16]), net.value("hidden", [1, 1, 8])
    scores = net.binary("ADD", net.dense(x, 8), net.binary("MUL", hidden, net.fixed(depth)))
    shares = net.apply("SOFTMAX", scores, options=schema.SoftmaxOptionsT(1.0))
    net.close([x, hidden], [net.dense(shares, 4)], "main")
    lengths = np.arange(2, 8).reshape(6, 1, 1)
    samples = {"x": net.normal(6, 8, 16), "hidden": np.float32(np.arange(8) >= lengths)}
    source, file = net.save(tmp_path, **samples)
    target, report = quantize(source, file, tmp_path, preset=preset)
    assert "masks a softmax" in report["left_float"][0]["reason"]
    assert quality(source, target, **samples) > 30


@pytest.mark.parametrize(
    ("preset", "shape", "axes"),
    [("static-16x8", (1, -1, -1, 3), (1, 2)), ("static-int8", (1, 3, -1, -1), (2, 3))],
)
def test_a_mean_over_dynamic_sizes_does_not_overflow(preset, shape, axes, tmp_path):
    net = Net()
    x = net.value("x", shape)
    net.close([x], [net.mean(net.apply("TANH", x), *axes)], "main")
    images = net.random.uniform(0.5, 2, (2, *(384 if size < 0 else size for size in shape[1:])))
    source, file = net.save(tmp_path, x=np.float32(images))
    target, _ = quantize(source, file, tmp_path, preset=preset)
    assert quality(source, target, x=np.float32(images)) > 35


def test_a_norm_that_fails_only_as_a_whole_is_kept_float_as_a_whole(tmp_path):
    net = Net()
    x = net.value("x", [1, 16, 64])
    net.close([x], [net.dense(net.rms_norm(x), 8)], "main")
    padded = net.normal(8, 16, 64) * np.float32(np.arange(16) < 12)[:, None]
    source, file = net.save(tmp_path, x=padded)
    report = debug(source, file, "--fix", "-o", tmp_path / "fixed.tflite")
    assert report["output"]["sqnr_db"] < 15
    assert len(report["layers"][0]["kept"]) > 2
    assert quality(source, tmp_path / "fixed.tflite", x=padded) > 25


def test_one_fix_mends_every_fp16_overflow(tmp_path):
    net = Net()
    x, weights = net.value("x", [1, 16, 64]), net.normal(64, 64, scale=0.2)
    weights[3] *= 2000
    stream = net.dense(x, weights)
    stream = net.binary("ADD", stream, net.dense(net.rms_norm(stream), 64))
    net.close([x], [net.dense(net.rms_norm(stream), 8)], "main")
    report = debug(*net.save(tmp_path, x=net.normal(8, 16, 64)), "--preset", "fp16", "--fix")
    assert report["output"]["sqnr_db"] < 10 < 40 < report["fixed"]["output"]["sqnr_db"]


def test_a_model_made_elsewhere_is_compared_inside_its_loops(tmp_path):
    net = Net()

    def carried(prefix):
        return [net.value(f"{prefix}_count", [], "int32"), net.value(f"{prefix}_state", [1, 16])]

    x, results = net.value("x", [1, 16]), carried("last")
    net.op("WHILE", [net.fixed(0), x], results[0], schema.WhileOptionsT(1, 2))
    net.graph.operators[-1].outputs = results
    net.close([x], [net.dense(results[1], 4)], "main")
    net.next_graph("condition")
    given = carried("condition")
    net.close(given, [net.apply("LESS", given[0], net.fixed(3), dtype="bool")])
    net.next_graph("body")
    (count, state), up, down = carried("body"), net.normal(16, 16), net.normal(16, 16, scale=0.1)
    up[2] *= 200
    down[:, 2] /= 200
    new = net.apply("TANH", net.dense(net.dense(state, up, relu=True, name="guilty"), down))
    net.close([count, state], [net.binary("ADD", count, net.fixed(1), dtype="int32"), new])
    source, file = net.save(tmp_path, x=net.normal(16, 16))
    other, _ = quantize(source, file, tmp_path)
    report = litelens("debug", source, "--samples", file, "--against", other)
    assert ["guilty"] in [layer["outputs"] for layer in report["layers"][:2]]
