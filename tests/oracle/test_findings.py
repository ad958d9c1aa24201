"""Faults planted in a sound int8 model are found, and sound models have none."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import Net
from quantize_support import run
from support import CORPUS, litelens, needs_corpus
from tflite_builder import Builder


def int8_layer(scales=(0.1, 0.2, 0.3), axis=0, bias=(1, 2**30, -3), version=4):
    net = Builder()
    x, y = net.tensor("x", [1, 3], "int8"), net.tensor("y", [1, 3], "int8")
    w, b = net.constant("w", np.ones((3, 3), np.int8)), net.constant("b", np.array(bias, np.int32))
    for index, scale in [(x, [1.0]), (y, [1.0]), (w, list(scales)), (b, [0.1, 0.2, 0.3])]:
        stored = schema.QuantizationParametersT(scale=scale, zeroPoint=[0] * len(scale))
        stored.quantizedDimension = axis if index == w else 0
        net.graph.tensors[index].quantization = stored
    net.op("FULLY_CONNECTED", [x, w, b], y, schema.FullyConnectedOptionsT())
    net.model.operatorCodes[0].version = version
    return net.finish([x], [y])


def inspect(data, tmp_path, *flags, status=0):
    path = tmp_path / "model.tflite"
    path.write_bytes(data)
    return litelens("inspect", path, *flags, status=status)


def test_a_sound_model_passes(tmp_path):
    run(int8_layer())
    report = inspect(int8_layer(), tmp_path, "--deny", "all")
    assert report["findings"] == []
    assert report["verdicts"] == ["Fully int8: every op computes in integers."]


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ({"scales": [0.1, 0, 0.3]}, "invalid-scale", "`w` has 1 invalid scale among its 3"),
        ({"scales": [float("nan")]}, "invalid-scale", "`w` has a scale of NaN"),
        ({"scales": [-1.0]}, "invalid-scale", "a scale of -1"),
        ({"axis": 3}, "bad-quantized-dimension", "quantized dimension 3, but its rank is 2"),
        ({"axis": 1}, "bad-quantized-dimension", "applies them on dimension 0"),
        ({"scales": [0.1, 0.2]}, "bad-quantized-dimension", "2 scales for the 3 channels"),
        ({"bias": [-(2**31), 2**31 - 1, 0]}, "saturated-bias", "in 2 of 3 channels"),
        (
            {"version": 1},
            "low-op-version",
            "has version 1, but its types and options need version 4",
        ),
    ],
)
def test_each_fault_is_found_and_can_be_denied(fault, code, words, tmp_path):
    (finding,) = inspect(int8_layer(**fault), tmp_path, "--deny", "float-island")["findings"]
    assert (finding["code"], finding["ops"]) == (code, [0]) and words in finding["message"]
    denied = inspect(int8_layer(**fault), tmp_path, "--deny", f"hybrid-op,{code}", status=1)
    assert denied["findings"] == [finding]


def test_a_quantized_table_does_not_make_float_layers_an_island(tmp_path):
    net = Net()
    ids, table = net.value("ids", [4], "int32"), net.fixed(net.normal(100, 64))
    rows = net.apply("EMBEDDING_LOOKUP", ids, table, shape=[4, 64])
    net.close([ids], [net.apply("TANH", net.dense(rows, 64))])
    target = tmp_path / "dynamic.tflite"
    litelens("quantize", net.save(tmp_path)[0], "--preset", "dynamic-int8", "-o", target)
    report = litelens("inspect", target, "--deny", "float-island")
    assert report["verdicts"][0].startswith("Dynamic range: int8 weights in 1 of 2")


def test_an_unknown_code_is_wrong_usage(tmp_path):
    inspect(int8_layer(), tmp_path, "--deny", "islands", status=2)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "verdict", "codes"),
    [
        ("real/resnet8_cifar10_float", "Float: nothing", set()),
        ("real/resnet8_cifar10_int8", "Fully int8", set()),
        ("real/mnist_lstm_int8", "Fully int8", set()),
        ("real/mobilenet_v1_025_224_uint8", "Fully uint8", set()),
        ("real/selfie_segmentation_fp16", "Float, stored smaller: f16", {"low-op-version"}),
        ("real/kws_dscnn_hybrid", "Dynamic range: int8", {"hybrid-op"}),
    ],
)
def test_real_models(name, verdict, codes):
    report = litelens("inspect", CORPUS / f"tflite/{name}.tflite")
    assert report["verdicts"][0].startswith(verdict)
    assert {finding["code"] for finding in report["findings"]} == codes


@pytest.mark.parametrize(("scale", "codes"), [(2.5, ["shared-scale"]), (0.02, [])])
def test_scores_that_are_joined_to_large_boxes_are_found(scale, codes, tmp_path):
    net = Builder()

    def tensor(name, size, scale):
        index = net.tensor(name, [1, size], "int8")
        stored = schema.QuantizationParametersT(scale=[scale], zeroPoint=[-128])
        net.graph.tensors[index].quantization = stored
        return index

    boxes, scores = tensor("boxes", 4, scale), tensor("scores", 2, 1 / 256)
    parts = [boxes, net.op("QUANTIZE", [scores], tensor("rescaled", 2, scale))]
    y = net.op("CONCATENATION", parts, tensor("y", 6, scale), schema.ConcatenationOptionsT(1))
    net.model.operatorCodes[1].version = 2
    findings = inspect(net.finish([boxes, scores], [y]), tmp_path)["findings"]
    assert [(found["code"], found["ops"]) for found in findings] == [(code, [1]) for code in codes]
    assert all("`scores` (0 to 0.99" in found["message"] for found in findings)
