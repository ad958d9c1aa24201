"""The command line's contract, bundles, and large files."""

import io
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from litert_lm_builder import litertlm_builder
from support import ROOT, SAMPLES, contents, convert, litelens, outputs, refusal
from tflite_builder import Builder, pack

CNN, LSTM = SAMPLES / "shapes-cnn.tflite", SAMPLES / "quantized-lstm.tflite"


def test_inspect_lists_ops_with_their_placement():
    inspection = litelens("inspect", LSTM)
    assert (inspection["diagnostics"], inspection["findings"]) == ([], [])
    [function] = inspection["modules"][0]["functions"]
    assert function["name"] == "main"
    assert function["ops"][1] == {
        "index": 1,
        "name": "tfl.unidirectional_sequence_lstm",
        "outputs": ["lstm/sequence"],
        "device": "CPU",
        "inference_type": "QUANTIZED_INT8",
        "precision": "int8",
        "reason": "the GPU has no kernel for `unidirectional_sequence_lstm`",
    }
    table = subprocess.check_output([ROOT / "target/debug/litelens", "inspect", LSTM], text=True)
    assert "@main: 6 ops, 2 CPU, 4 GPU" in table


def test_exit_status(tmp_path):
    (tmp_path / "broken.mlir").write_text('%0 = "a.b"(%x : (f32) -> f32\n%1 = "a.c"() : () -> f32')
    inspection = litelens("inspect", tmp_path / "broken.mlir", status=1)
    assert [(d["severity"], d["line"], d["column"]) for d in inspection["diagnostics"]] == [
        ("error", 1, 15)
    ]
    assert len(inspection["modules"][0]["functions"][0]["ops"]) == 2
    assert "has errors" in refusal(tmp_path / "broken.mlir", tmp_path / "out.mlir")["message"]
    assert litelens("inspect", tmp_path / "missing.tflite", status=1)["modules"] == []
    litelens("convert", CNN, "-o", tmp_path / "out.onnx", status=2)


def test_a_file_can_be_converted_onto_itself(tmp_path):
    model = shutil.copy(CNN, tmp_path / "model.tflite")
    assert contents(convert(model, model)) == contents(CNN)
    assert [path.name for path in tmp_path.iterdir()] == ["model.tflite"]


def test_render_writes_the_graph_and_its_legend(tmp_path):
    litelens("render", SAMPLES / "tac-placement.mlir", "-o", tmp_path / "graph.svg")
    texts = [node.text for node in ElementTree.parse(tmp_path / "graph.svg").findall(".//{*}text")]
    assert {"GPU  6", "CPU  4", "hybrid int8", "fully_connected", "1×16×16×8"} <= set(texts)  # noqa: RUF001


def task_bundle(path):
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.write(LSTM, "TF_LITE_DECODE")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("labels.txt", "disc")
        archive.write(CNN, "detector.tflite", zipfile.ZIP_DEFLATED)
        archive.writestr("inner.task", inner.getvalue())
    return ["detector.tflite", "inner.task/TF_LITE_DECODE"]


def litertlm_bundle(path):
    builder, kinds = litertlm_builder.LitertLmFileBuilder(), litertlm_builder.TfLiteModelType
    builder.add_tflite_model(str(CNN), kinds.EMBEDDER)
    builder.add_tflite_model(str(LSTM), kinds.PREFILL_DECODE)
    with path.open("wb") as file:
        builder.build(file)
    return [kinds.EMBEDDER.value, kinds.PREFILL_DECODE.value]


@pytest.mark.parametrize("build", [task_bundle, litertlm_bundle])
def test_a_bundle_offers_its_models(build, tmp_path):
    bundle, out = tmp_path / "bundle", tmp_path / "out.tflite"
    names = build(bundle)
    assert [module["name"] for module in litelens("inspect", bundle)["modules"]] == names
    assert ", ".join(names) in refusal(bundle, out)["message"]
    for name, source in zip(names, [CNN, LSTM], strict=True):
        litelens("convert", bundle, "--model", name, "-o", out)
        assert contents(out) == contents(source)


def test_a_zip_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.task", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(CNN, "model.tflite")
        archive.filelist[0].file_size = 3 << 30
    [diagnostic] = litelens("inspect", tmp_path / "bomb.task", status=1)["diagnostics"]
    assert "bytes in an unpacked model, the limit" in diagnostic["message"]


def test_a_file_beyond_4_gb_opens(tmp_path):
    b = Builder()
    weights = b.constant("weights", np.zeros(1, np.float32))
    b.finish([b.tensor("x", [1])], [b.op("ADD", [1, weights], b.tensor("y", [1]))])
    b.model.buffers[1] = schema.BufferT(None, 5 << 30, 4)
    with (tmp_path / "sparse.tflite").open("wb") as file:
        file.write(pack(b.model))
        file.seek(5 << 30)
        file.write(np.float32(2.5).tobytes())
    text = convert(tmp_path / "sparse.tflite", tmp_path / "out.mlir").read_text()
    assert "dense<2.500000e+00> : tensor<1xf32>" in text


@pytest.mark.slow
def test_buffers_move_outside_a_flatbuffer_that_would_pass_2_gb(tmp_path):
    table = "tensor<300000000xf32>"
    gather = f"{{axis = 0 : i32}} : ({table}, tensor<1xi32>) -> tensor<1xf32>"
    (tmp_path / "large.mlir").write_text(f"""
    func.func @main(%at: tensor<1xi32>) -> (tensor<1xf32>, tensor<1xf32>) {{
      %a = arith.constant dense<1.5> : {table}
      %b = arith.constant dense<2.5> : {table}
      %0 = "tfl.gather"(%a, %at) {gather}
      %1 = "tfl.gather"(%b, %at) {gather}
      return %0, %1 : tensor<1xf32>, tensor<1xf32>
    }}""")
    large = convert(tmp_path / "large.mlir", tmp_path / "large.tflite")
    assert large.stat().st_size > 2**31
    assert outputs(convert(large, large), inputs=[[299_999_999]]) == [[1.5], [2.5]]
    large.unlink()
