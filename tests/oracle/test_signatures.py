"""Models with several signatures, which may share weights and the names of their inputs."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from nets import Net, call, quality
from support import convert, litelens, unpack
from test_static import quantize


def coder(folder):
    """The decoder's input is some fifty times the encoder's, and of the same shape."""
    net = Net()
    x = net.value("features", [1, 32])
    net.close([x], [net.dense(x, net.normal(32, 32, scale=9))], "encode")
    net.next_graph("decode")
    z = net.value("latent", [1, 32])
    net.close([z], [net.dense(z, 32)], "decode")
    features = net.normal(32, 32)
    source, file = net.save(folder, features=features)
    return source, file, features, np.float32(call(source, "encode", features=features)[:, 0])


def test_an_array_named_for_one_signature_does_not_calibrate_another(tmp_path):
    source, file, _, latent = coder(tmp_path)
    target, _ = quantize(source, file, tmp_path)
    assert quality(source, target, "decode", latent=latent) > 30


def test_debug_writes_every_signature_as_quantize_does(tmp_path):
    source, file, features, latent = coder(tmp_path)
    np.savez(file, features=features, latent=latent)
    litelens("debug", source, "--samples", file, "-o", tmp_path / "debugged.tflite")
    target, report = quantize(source, file, tmp_path)
    assert not report["left_float"]
    assert (tmp_path / "debugged.tflite").read_bytes() == target.read_bytes()


def language_model(folder):
    """Both signatures have an input `x`, and read one buffer."""
    net = Net()
    weights = net.normal(64, 64, scale=0.1)
    for name, length in [("prefill", 8), ("decode", 1)]:
        if name == "decode":
            net.next_graph(name)
        x = net.value("x", [1, length, 64])
        net.close([x], [net.dense(x, weights)], name)
    first, second = (graph.tensors[1] for graph in net.model.subgraphs)
    net.model.buffers[second.buffer], second.buffer = schema.BufferT(), first.buffer
    return net, net.save(folder)[0]


@pytest.mark.parametrize("preset", ["fp16", "dynamic-int8", "dynamic-int4"])
def test_shared_weights_are_written_once(preset, tmp_path):
    _, source = language_model(tmp_path)
    litelens("quantize", source, "--preset", preset, "-o", target := tmp_path / "out.tflite")
    buffers = [buffer.data for buffer in unpack(target.read_bytes()).buffers]
    assert sum(data is not None and len(data) >= 64 * 64 / 2 for data in buffers) == 1


def test_arrays_of_one_name_go_to_the_signature_whose_shape_they_have(tmp_path):
    net, source = language_model(tmp_path)
    samples = {"prefill": net.normal(8, 8, 64), "decode": net.normal(8, 1, 64, scale=20)}
    for name, x in samples.items():
        np.savez(tmp_path / f"{name}.npz", x=x)
    files, target = [tmp_path / f"{name}.npz" for name in samples], tmp_path / "out.tflite"
    report = litelens("quantize", source, "--preset=static-int8", "--samples", *files, "-o", target)
    assert not report["left_float"]
    for name, x in samples.items():
        assert quality(source, target, name, x=x) > 33


def test_an_output_removed_from_the_text_leaves_the_signature(tmp_path):
    net = Net()
    x = net.value("x", [1, 4])
    middle = net.apply("NEG", x, name="middle")
    net.close([x], [middle, net.apply("ABS", middle, name="end")], "main")
    net.model.signatureDefs[0].outputs.reverse()
    text, ty = convert(net.save(tmp_path)[0], tmp_path / "net.mlir"), "tensor<1x4xf32>"
    for old, new in [
        (f'{ty} {{tf_saved_model.index_path = ["middle"]}}, ', ""),
        ("middle,end", "end"),
        (f"return %0, %1 : {ty}, ", "return %1 : "),
    ]:
        assert old in text.read_text()
        text.write_text(text.read_text().replace(old, new))
    run = Interpreter(str(convert(text, tmp_path / "out.tflite"))).get_signature_runner()
    found = run(x=np.float32([[1, -2, 3, -4]]))
    assert {name: y.tolist() for name, y in found.items()} == {"end": [[1, 2, 3, 4]]}
