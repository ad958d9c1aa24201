"""Exports load, keep what their source had, and never cost the user a file."""

import json

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from quantize_support import (
    BITS,
    ONE_OP_MODELS,
    RESOLVERS,
    Net,
    constants,
    distance,
    messages,
    quantize,
    run,
)
from support import CORPUS, FACTS, SAMPLES, contents, convert, litelens, needs_corpus, unpack
from tflite_builder import pack

PRESETS = ["fp16", "dynamic-int8", "weight-only-int8", "weight-only-int4"]
CNN = SAMPLES / "shapes-cnn.tflite"


def invoke(path, resolver):
    """The outputs for zeros, of the model and of each signature. None if it does not run."""
    try:
        interpreter = Interpreter(model_path=str(path), experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        for tensor in interpreter.get_input_details():
            if np.dtype(tensor["dtype"]).kind != "S":
                interpreter.set_tensor(tensor["index"], np.zeros(tensor["shape"], tensor["dtype"]))
        interpreter.invoke()
        ends = interpreter.get_input_details() + interpreter.get_output_details()
        found = {"": [(end["name"], end["dtype"], list(end["shape"])) for end in ends]}
        for key in interpreter.get_signature_list():
            runner = interpreter.get_signature_runner(key)
            details = runner.get_input_details().items()
            outputs = runner(**{name: np.zeros(it["shape"], it["dtype"]) for name, it in details})
            found[key] = {name: (array.dtype, array.shape) for name, array in outputs.items()}
    except (RuntimeError, ValueError):
        return None
    return found


@needs_corpus
@pytest.mark.parametrize(
    "name", [name for name, facts in FACTS.items() if facts.get("invokes") is True]
)
def test_every_preset_runs_wherever_its_source_does(name, tmp_path):
    source, target, expected = CORPUS / "tflite" / name, tmp_path / "out.tflite", None
    for preset in PRESETS:
        if not quantize(source, target, preset)["tensors"]:
            if preset != "fp16":
                return
            continue
        expected = expected or [invoke(source, resolver) for resolver in RESOLVERS]
        for resolver, before in zip(RESOLVERS, expected, strict=True):
            assert before is None or invoke(target, resolver) == before, (preset, resolver)
        low = [
            it for it in litelens("inspect", target)["findings"] if it["code"] == "low-op-version"
        ]
        assert len(low) <= sum(
            it["code"] == "low-op-version" for it in litelens("inspect", source)["findings"]
        )
        assert kept(target) == kept(source)


def kept(path):
    model, packed = contents(path)
    metadata = {
        it["name"]: model["buffers"][it["buffer"]]["data"] for it in model["metadata"] or []
    }
    return metadata, packed, model["description"]


@needs_corpus
@pytest.mark.parametrize("name", ["selfie_segmentation_fp16", "face_detection_full_range_sparse"])
def test_fp16_and_sparse_weights_are_folded(name, tmp_path):
    source, target = CORPUS / f"tflite/real/{name}.tflite", tmp_path / "out.tflite"
    assert len(quantize(source, target, "dynamic-int8")["tensors"]) > 50
    ops = litelens("inspect", target)["modules"][0]["functions"][0]["ops"]
    assert "tfl.densify" not in {op["name"] for op in ops}
    assert {op["precision"] for op in ops if op["name"] == "tfl.conv_2d"} == {"hybrid int8"}


@pytest.mark.parametrize("preset", [*PRESETS, "dynamic-int4,block32"])
def test_mlir_gives_the_same_model_on_either_side(preset, tmp_path):
    direct = tmp_path / "direct.tflite"
    quantize(CNN, direct, preset)
    quantize(convert(CNN, tmp_path / "in.mlir"), tmp_path / "out.mlir", preset)
    through_text = convert(tmp_path / "out.mlir", tmp_path / "text.tflite")
    assert distance(run(through_text.read_bytes()), run(direct.read_bytes())) == 0


def tied(net):
    """One weight for two layers and for an op that is no layer."""
    x, w = net.tensor("x", [64, 64]), net.weight("w", 64, 64)
    options = schema.FullyConnectedOptionsT()
    first = net.op("FULLY_CONNECTED", [x, w, -1], net.tensor("first", [64, 64]), options)
    second = net.op("FULLY_CONNECTED", [first, w, -1], net.tensor("second", [64, 64]), options)
    total = net.op("ADD", [second, w], net.tensor("y", [64, 64]), schema.AddOptionsT())
    return net.finish([x], [total])


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ([], [8]),
        (["--rule", "second=weight-only-int8"], [8]),
        (["--rule", "second=float"], [8, 32]),
    ],
)
def test_a_shared_weight_serves_all_of_its_users(flags, types, tmp_path):
    source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(tied(Net()))
    quantize(source, target, "dynamic-int8", *flags)
    assert (
        sorted(BITS.get(it[2].type, 32) for it in constants(target.read_bytes()).values()) == types
    )
    assert 0 < distance(run(target.read_bytes()), run(source.read_bytes())) < 0.03


@pytest.mark.parametrize("preset", ["weight-only-int4", "dynamic-int4,block32"])
def test_signatures_that_share_a_buffer_still_do(preset, tmp_path):
    model = unpack(ONE_OP_MODELS["fully_connected"](Net()))
    model.subgraphs *= 2
    first = model.signatureDefs[0]
    model.signatureDefs.append(schema.SignatureDefT(first.inputs, first.outputs, "again", 1))
    source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(pack(model))
    assert len(quantize(source, target, preset)["tensors"]) == 1
    exported = unpack(target.read_bytes())
    buffers = [{it.buffer for it in graph.tensors} for graph in exported.subgraphs]
    assert buffers[0] == buffers[1]
    assert invoke(target, RESOLVERS[0]) == invoke(source, RESOLVERS[0]) is not None


@pytest.mark.parametrize(
    ("value", "preset", "reason"),
    [
        (np.nan, "dynamic-int8", "1 NaN or infinite value"),
        (-np.inf, "weight-only-int4", "1 NaN or infinite value"),
        (np.inf, "fp16", "1 NaN or infinite value"),
        (1e5, "fp16", "1 value beyond fp16's 65504"),
    ],
)
def test_a_weight_that_cannot_be_stored_is_named_and_kept(value, preset, reason, tmp_path):
    weights = np.full((8, 10), 0.1)
    weights[3, 7] = value
    source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(ONE_OP_MODELS["lstm"](Net({"input2": weights})))
    flags = ["--rule", f".*={preset}"]
    report = litelens("quantize", source, "-o", target, *flags)
    assert report["left_float"] == [{"name": "input2", "reason": f"it has {reason}"}]
    assert "`input2`" in messages(report) and len(report["tensors"]) == 7
    run(target.read_bytes())


def test_a_failure_leaves_the_source_as_it_was(tmp_path):
    source = tmp_path / "model.tflite"
    source.write_bytes(CNN.read_bytes())
    assert "cannot fit in 1 kB" in messages(
        litelens("quantize", source, "--fit", "0.001", "-o", source, status=1)
    )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [CNN.read_bytes()]
    quantize(source, source, "dynamic-int8")
    assert distance(run(source.read_bytes()), run(CNN.read_bytes())) < 0.05


@pytest.mark.parametrize(
    "flags",
    [[], ["--preset", "int8"], ["--preset", "fp16,octav"], ["--rule", "(=fp16"], ["--fit", "big"]],
)
def test_wrong_usage(flags, tmp_path):
    litelens("quantize", CNN, "-o", tmp_path / "out.tflite", *flags, status=2)


def test_more_room_gives_less_error_and_the_recipe_repeats_it(tmp_path):
    target, recipe, errors = tmp_path / "out.tflite", tmp_path / "recipe.json", []
    for share in (0.22, 0.3, 0.4, 0.7, 1.1):
        budget = int(CNN.stat().st_size * share)
        flags = ["--fit", str(budget / 1e6), "--save-recipe", recipe]
        tensors = litelens("quantize", CNN, "-o", target, *flags)["tensors"]
        assert target.stat().st_size <= budget
        errors.append(sum(10 ** (-tensor["sqnr_db"] / 10) for tensor in tensors))
        run(target.read_bytes())
        quantize(CNN, tmp_path / "again.tflite", json.loads(recipe.read_text()))
        assert (tmp_path / "again.tflite").read_bytes() == target.read_bytes()
    assert errors == sorted(set(errors), reverse=True) and errors[-1] == 0


@pytest.mark.parametrize("preset", PRESETS)
def test_a_target_keeps_the_ops_that_it_had(preset, tmp_path):
    def too_new(path):
        ops = litelens("inspect", path)["modules"][0]["functions"][0]["ops"]
        return [op for op in ops if "version" in op.get("reason", "")]

    target = tmp_path / "out.tflite"
    quantize(CNN, target, preset)
    assert bool(too_new(target)) == (preset != "fp16") and not too_new(CNN)
    report = quantize(CNN, target, preset, "--target", "gpu")
    assert not too_new(target) and report["tensors"]
    assert ("the GPU refuses" in messages(report)) == (preset != "fp16")
    assert report["placement"]["after"]["macs_on_target"] == report["placement"]["before"]["macs"]
    assert distance(run(target.read_bytes()), run(CNN.read_bytes())) < 0.3
