"""The command line's contract, bundles, and large files."""

import io
import os
import shutil
import signal
import subprocess
import time
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from litert_lm_builder import litertlm_builder
from support import ROOT, SAMPLES, contents, convert, litelens, outputs, refusal
from tflite_builder import Builder, pack

CLI = ROOT / "target/debug/litelens"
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
    table = subprocess.check_output([CLI, "inspect", LSTM], text=True)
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
    assert {"GPU: 6 ops", "CPU: 4 ops", "hybrid int8", "fully_connected"} <= set(texts)
    assert "1×16×16×8" in texts  # noqa: RUF001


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


def test_a_bundled_model_is_compared_with_its_own_size(tmp_path):
    name, _ = task_bundle(tmp_path / "bundle")
    flags = ["--model", name, "--preset", "fp16", "-o", tmp_path / "out.tflite"]
    assert litelens("quantize", tmp_path / "bundle", *flags)["bytes_before"] == CNN.stat().st_size


@pytest.mark.parametrize("build", [task_bundle, litertlm_bundle])
def test_a_damaged_bundle_is_survived(build, tmp_path):
    build(path := tmp_path / "bundle")
    whole, rng, statuses = np.fromfile(path, np.uint8), np.random.default_rng(0), set()
    # The one has its directory at the end, and the other at the start.
    directory = range(-200, 0) if build is task_bundle else range(8, 400)
    for _ in range(100):
        damaged = whole.copy()
        damaged[rng.choice(directory, 3)] = rng.choice([0, 1, 127, 128, 255], 3)
        damaged.tofile(path)
        done = subprocess.run([CLI, "inspect", path], capture_output=True, timeout=60, check=False)
        statuses.add(done.returncode)
    assert statuses == {0, 1}


def test_a_reader_that_has_gone_is_no_crash(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for path, status in [(CNN, 0), (tmp_path / "missing.tflite", 1)]:
        assert subprocess.call([CLI, "inspect", path], stdout=writer, stderr=writer) == status


def test_flags_that_contradict_or_are_missing_are_wrong_usage(tmp_path):
    out, random = ["-o", tmp_path / "out.tflite"], ["--samples", "random"]
    for command, *flags in [
        ["plan", "--devices", "GPU"],
        ["plan", "--what-if", *out],
        ["run", *random, "--mean", "abc"],
        ["quantize", "--preset", "static-int8", *out],
        ["quantize", "--preset", "fp16", "--target", "tac", *out],
        ["quantize", "--fit", "0.02", "--keep-float", "block/conv_a", *out],
        ["debug", *random, "--reach", "200"],
        ["debug", *random, "--preset", "fp16", "--io-type", "int8"],
        # Each would replace a model with another kind of file.
        ["render", *out],
        ["run", *random, *out],
        ["quantize", "--preset", "fp16", *out, "--save-recipe", tmp_path / "m.tflite"],
    ]:
        litelens(command, CNN, *flags, status=2)
    litelens("run", CNN, status=2)
    litelens("quantize", CNN, "-o", tmp_path / "out.tflite", status=2)
    litelens("debug", CNN, "--samples", "random", "--against", CNN, "--preset", "fp16", status=2)


def test_a_layer_with_weights_of_another_type_stays_float(tmp_path):
    half, result = "tensor<4x3xbf16>", "tensor<4x4xf32>"
    (path := tmp_path / "odd.mlir").write_text(f"""
    func.func @main(%x: {half}, %w: {half}) -> {result} {{
      %none = "tfl.no_value"() {{value}} : () -> none
      %0 = "tfl.fully_connected"(%x, %w, %none) : ({half}, {half}, none) -> {result}
      return %0 : {result}
    }}""")
    flags = ["--preset", "static-int8", "--samples", "random:2", "-o", tmp_path / "out.mlir"]
    assert "not float constants" in str(litelens("quantize", path, *flags))


def test_a_zip_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.task", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(CNN, "model.tflite")
        archive.filelist[0].file_size = 3 << 30
    [diagnostic] = litelens("inspect", tmp_path / "bomb.task", status=1)["diagnostics"]
    assert "bytes to unpack, the limit" in diagnostic["message"]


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


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupted_export_leaves_the_old_file_and_nothing_else(tmp_path):
    source, folder = tmp_path / "vast.mlir", tmp_path / "out"
    ty = "tensor<1000000000xf32>"
    body = f"%0 = arith.constant dense<1.0> : {ty}\nreturn %0 : {ty}"
    source.write_text(f"func.func @main() -> {ty} {{\n{body}\n}}")
    folder.mkdir()
    (target := folder / "model.tflite").write_text("old")
    with subprocess.Popen([ROOT / "target/debug/litelens", "convert", source, "-o", target]) as cli:
        while cli.poll() is None and sum(each.stat().st_size for each in folder.iterdir()) < 1000:
            time.sleep(0.002)
        cli.terminate()
    assert cli.returncode == -signal.SIGTERM
    assert [each.read_text() for each in folder.iterdir()] == ["old"]


def test_a_failed_write_names_the_output(tmp_path):
    [diagnostic] = litelens("render", CNN, "-o", tmp_path / "no/g.svg", status=1)["diagnostics"]
    assert diagnostic["message"].endswith("no/g.svg: its folder does not exist")


def test_outputs_with_any_names_stay_apart(tmp_path):
    names, ty = ["größe:0", "höhe:0", "größe_0", "../up", "plain:0"], "tensor<1x2x3xf32>"
    ops = [f'%{at} = "tfl.abs"(%x) : ({ty}) -> {ty} loc("{name}")' for at, name in enumerate(names)]
    (tmp_path / "m.mlir").write_text("\n".join(ops), "utf-8")
    (tmp_path / "labels.txt").write_text("0\n1\n")
    np.save(tmp_path / "x.npy", np.ones((2, 2, 3), "f"))
    flags = ["--samples", tmp_path / "x.npy", "--labels", tmp_path / "labels.txt"]
    report = litelens("run", tmp_path / "m.mlir", *flags, "-o", tmp_path / "out.npz")
    saved = np.load(tmp_path / "out.npz").files
    assert saved == ["größe_0", "höhe_0", "größe_0_", "_/up", "plain:0"]
    assert report["top1_correct"] is None
    assert "labels are not used" in report["diagnostics"][-1]["message"]
