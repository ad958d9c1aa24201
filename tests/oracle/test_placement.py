"""Predictions against XNNPACK, Vela and TensorFlow's GPU checker; rewrites against LiteRT."""

import collections
import json
import re
from pathlib import Path

import numpy as np
import probe_models
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from nets import Net
from support import CORPUS, FACTS, ROOT, SAMPLES, litelens, needs_corpus

CLI = ROOT / "target/debug/litelens"
RECORDED = Path(__file__).parent / "recorded"
ALLOCATED = {name: CORPUS / "tflite" / name for name, facts in FACTS.items() if facts["allocates"]}


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    return probe_models.write_all(CLI, tmp_path_factory.mktemp("probes"))


def functions(path, target, *options):
    return litelens("plan", path, "--target", target, *options)["modules"][0]["functions"]


def allocated(path, **options):
    try:
        interpreter = Interpreter(model_path=str(path), num_threads=1, **options)
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError):
        return None
    return interpreter


def delegated(interpreter):
    """The ops of each partition. LiteRT lists them all, and then each partition's tensors."""
    nodes = interpreter._get_ops_details()
    ops = [node for node in nodes if node["op_name"] != "DELEGATE"]
    producers = {tensor: op for op in ops for tensor in op["outputs"]}
    partitions = []
    for node in nodes[len(ops) :]:
        members, pending = set(), list(node["outputs"])
        while pending:
            tensor = pending.pop()
            op = producers.get(tensor)
            if op and tensor not in node["inputs"] and op["index"] not in members:
                members.add(op["index"])
                pending.extend(op["inputs"])
        partitions.append(members)
    return partitions


def untraceable(interpreter):
    """The ops that only serve `ASSIGN_VARIABLE`, which has no result to trace back from."""
    ops = [node for node in interpreter._get_ops_details() if node["op_name"] != "DELEGATE"]
    needed, found = {output["index"] for output in interpreter.get_output_details()}, set()
    for op in reversed(ops):
        if needed & set(op["outputs"]) and op["op_name"] != "VAR_HANDLE":
            needed.update(op["inputs"])
        else:
            found.add(op["index"])
    return found


def xnnpack_differences(models):
    differences, count = {}, 0
    for name, path in models.items():
        if not (interpreter := allocated(path)):
            continue
        partitions = functions(path, "xnnpack")[0]["partitions"]
        ours = [set(partition["ops"]) for partition in partitions if partition["device"] != "CPU"]
        theirs = delegated(interpreter)
        if unseen := untraceable(interpreter):
            # Unfused, each delegated op is listed again.
            unfused = allocated(path, experimental_disable_delegate_node_fusion=True)
            assert sum(map(len, ours)) == len(delegated(unfused)), name
        if [ops - unseen for ops in ours] != [ops - unseen for ops in theirs]:
            differences[name] = (ours, theirs)
        count += 1
    return differences, count


def test_xnnpack_takes_the_probes_that_litert_delegates(probes):
    differences, count = xnnpack_differences(probes)
    assert (differences, count > 700) == ({}, True)


@needs_corpus
def test_xnnpack_has_literts_partitions_on_the_corpus():
    assert xnnpack_differences(ALLOCATED) == ({}, len(ALLOCATED))


def recorded(target, probes):
    """Each recorded answer whose model is at hand."""
    for name, answer in json.loads((RECORDED / f"{target}.json").read_text()).items():
        path = probes.get(name, CORPUS / "tflite" / name)
        if path.exists():
            yield name, path, answer


def test_ethos_u55_leaves_velas_ops_on_the_cpu(probes):
    differences, count = {}, 0
    for name, path, theirs in recorded("ethos-u55", probes):
        ops = [op for function in functions(path, "ethos-u55") for op in function["ops"]]
        ours = sorted((op["outputs"] or ["-"])[0] for op in ops if op["device"] == "CPU")
        if ours != theirs and not (len(ours) == 1 and theirs == ["<unnamed>"]):
            differences[name] = (ours, theirs)
        count += 1
    assert (differences, count > 600) == ({}, True)


# Where the delegate and the checker differ. docs/placement.md traces each to LiteRT's source.
ONLY_WE_REFUSE = {
    "rank": r"has rank [5-9]; the GPU takes at most 4",
    "type": r"is (u?int(16|32|64)|complex64); the GPU takes f32",
    "version": r"version \d+ of",
    "comparison": r"only if one float cast, select or select_v2 alone reads",
    "broadcast": r"broadcasts them only if both have the same rank",
}
ONLY_THEY_REFUSE = {
    "newer kernel": r"Not supported op (RELU_0_TO_1|UNPACK)$",
    "f16 weights": r"^real/face.* but node has 3 runtime inputs|^real/selfie.* 3 runtime inputs",
    "custom options": r"Unable to retrieve custom_initial_data",
    "outside buffers": r"^small/litert_simple_group_norm_op.* but node has 2 runtime input",
    "quantized select": r"^select_v2\.u?int8 Cond must be float or bool",
}


def test_gpu_refuses_what_tensorflows_checker_does(probes):
    counts = collections.Counter()
    for name, path, theirs in recorded("gpu", probes):
        for subgraph, function in enumerate(functions(path, "gpu")):
            refused = {blocker["index"]: blocker["reason"] for blocker in function["blockers"]}
            for op in function["ops"]:
                ours, other = refused.get(op["index"]), theirs.get(f"{subgraph}:{op['index']}")
                if bool(ours) == bool(other):
                    counts["both refuse" if ours else "both accept"] += 1
                    continue
                case, known = (
                    f"{name} {ours or other}",
                    ONLY_WE_REFUSE if ours else ONLY_THEY_REFUSE,
                )
                exception = next((key for key in known if re.search(known[key], case)), None)
                assert exception, case
                counts[exception] += 1
    print(counts)
    assert min(counts["both refuse"], counts["both accept"]) > 100


def outputs(path, **options):
    interpreter = allocated(path, **options)
    if not interpreter:
        return None
    random = np.random.default_rng(0)
    for tensor in interpreter.get_input_details():
        dtype, shape = np.dtype(tensor["dtype"]), tensor["shape"]
        is_index = dtype.kind != "f" and not tensor["quantization"][0]
        values = (
            random.normal(size=shape)
            if dtype.kind == "f"
            else random.integers(0, 2 if is_index else 120, shape)
        )
        interpreter.set_tensor(tensor["index"], np.asarray(values).astype(dtype))
    try:
        interpreter.invoke()
    except RuntimeError:
        return None
    details = interpreter.get_output_details()
    return {
        (output["name"], output["quantization"]): interpreter.get_tensor(output["index"])
        for output in details
    }


def eager_profile(folder, target, **changes):
    """A target beside a host so slow that every rewrite pays."""
    profile = json.loads((ROOT / f"core/src/place/profiles/{target}.json").read_text())
    profile["costs"]["host"]["float_macs_per_us"] = profile["costs"]["host"][
        "quantized_macs_per_us"
    ] = 1e-3
    profile["costs"]["host"]["op_us"] = 1e6
    profile["partitions"] = {}
    path = folder / f"{target}.json"
    path.write_text(json.dumps(profile | changes))
    return path


def check_rewrites(name, path, target, folder, *options, steps=0):
    """Returns what the ops became. Integer outputs may differ by `steps`."""
    rewritten = folder / "rewritten.tflite"
    plan = litelens("plan", path, "--target", target, "--optimize", *options, "-o", rewritten)
    builtin = {"experimental_op_resolver_type": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
    if not plan["rewrites"] or not (before := outputs(path, **builtin)):
        return set()
    again = litelens("plan", rewritten, "--target", target)
    assert (again["cost"], again["summary"]) == (plan["cost"], plan["summary"]), name
    assert plan["cost"] < plan["cost_before"]
    after = outputs(rewritten, **builtin)
    assert after and list(after) == list(before), name
    assert outputs(rewritten) or not outputs(path), name
    for old, new in zip(before.values(), after.values(), strict=True):
        assert (old.shape, old.dtype) == (new.shape, new.dtype), name
        tolerance = 1e-4 * max(1, np.abs(old).max()) if old.dtype.kind == "f" else steps
        np.testing.assert_allclose(new.astype(float), old, rtol=0, atol=tolerance, err_msg=name)
    return {rewrite["becomes"] for rewrite in plan["rewrites"]}


def test_rewritten_probes_give_the_same_outputs(tmp_path):
    models = probe_models.write_all(CLI, tmp_path, is_flat=True)
    models = {name: path for name, path in models.items() if name.endswith((".f32", ".int8"))}
    # A device of few ops needs the rewrites that the real ones do not.
    few = "add mul conv_2d average_pool_2d reshape slice concatenation tile transpose softmax"
    rules = [{"ops": few.split()}, {"ops": ["slice", "concatenation"], "require": ["in0.rank = 4"]}]
    targets = [eager_profile(tmp_path, target) for target in ["gpu", "xnnpack", "ethos-u55"]]
    targets.append(eager_profile(tmp_path, "nnapi", rules=rules, require=["tensors.rank <= 4"]))
    made = set()
    for name, path in models.items():
        for target in targets:
            made |= check_rewrites(f"{name} {target.stem}", path, target, tmp_path)
    assert len(made) >= 16


def test_ops_in_float_differ_only_by_rounding(probes, tmp_path):
    conversions = ["quantize", "dequantize"]
    others = sorted({re.split("[-.]", name)[0] for name in probes} - set(conversions))
    rules = [{"ops": conversions, "exempt": True}, {"ops": others, "operand_types": ["int32"]}]
    target = eager_profile(tmp_path, "gpu", types=["f32"], rules=rules)
    count = 0
    for name, path in probes.items():
        if name.endswith("int8"):
            count += bool(check_rewrites(name, path, target, tmp_path, "--retype", steps=1))
    assert count > 200


@needs_corpus
@pytest.mark.parametrize(
    ("target", "least"), [("gpu", 10), ("xnnpack", 8), ("nnapi", 5), ("edgetpu", 2)]
)
def test_rewritten_corpus_models_give_the_same_outputs(target, least, tmp_path):
    profile = eager_profile(tmp_path, target)
    models = {name: path for name, path in ALLOCATED.items() if FACTS[name]["invokes"]}
    assert sum(bool(check_rewrites(*model, profile, tmp_path)) for model in models.items()) >= least


@needs_corpus
@pytest.mark.parametrize(
    "name", ["deeplabv3_float", "resnet8_cifar10_float", "text_classifier_float"]
)
@pytest.mark.parametrize("devices", ["GPU", "NNAPI"])
def test_the_model_that_tac_picks_gives_the_same_outputs(name, devices, tmp_path):
    path, picked = CORPUS / f"tflite/real/{name}.tflite", tmp_path / "picked.tflite"
    litelens("plan", path, "--target", "tac", "--devices", devices, "-o", picked)
    before, after = outputs(path), outputs(picked)
    assert list(before) == list(after)
    for old, new in zip(before.values(), after.values(), strict=True):
        np.testing.assert_allclose(new, old, atol=1e-3)


@needs_corpus
def test_tac_keeps_the_rounding_that_stands_for_a_relu(tmp_path):
    path, picked = CORPUS / "tflite/real/mobilenet_v1_025_224_uint8.tflite", tmp_path / "gpu.tflite"
    litelens("plan", path, "--target", "tac", "--devices", "GPU", "-o", picked)
    photo = ["--samples", CORPUS / "inputs/burger-224.png", "-o", tmp_path / "scores.npz"]
    classes = set()
    for model in (path, picked):
        litelens("run", model, *photo)
        classes.update(scores.argmax() for scores in np.load(tmp_path / "scores.npz").values())
    assert len(classes) == 1


def sparse_layer(folder):
    net = Net()
    x = net.value("x", [8, 16])
    y = net.dense(x, net.normal(16, 1))
    columns = schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR)
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments = schema.Int32VectorT(list(range(17)))
    columns.arrayIndices = schema.Int32VectorT(list(range(16)))
    weights, rows = net.graph.tensors[1], schema.DimensionMetadataT(denseSize=16)
    weights.shape = [16, 16]
    weights.sparsity = schema.SparsityParametersT([0, 1], None, [rows, columns])
    net.model.operatorCodes[0].version = 8
    net.close([x], [y])
    return net.save(folder)[0]


def test_sparse_weights_are_not_rewritten_as_dense_ones(tmp_path):
    path = sparse_layer(tmp_path)
    target = eager_profile(tmp_path, "nnapi", rules=[{"ops": ["conv_2d", "reshape"]}], require=[])
    litelens("plan", path, "--target", target, "--optimize", "-o", tmp_path / "out.tflite")
    (before,), (after,) = (outputs(model).values() for model in (path, tmp_path / "out.tflite"))
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_xnnpack_refuses_dense_weights_under_the_sparse_version(tmp_path):
    net = Net()
    x = net.value("x", [1, 16])
    net.close([x], [net.dense(x, 8)])
    net.model.operatorCodes[0].version = 8
    assert xnnpack_differences({"dense": net.save(tmp_path)[0]}) == ({}, 1)


def test_a_16x8_layer_in_float_gets_a_float_bias(tmp_path):
    net, wide = Net(), tmp_path / "wide.tflite"
    x = net.value("x", [1, 16])
    net.close([x], [net.dense(x, 8)])
    source, samples = net.save(tmp_path, x=net.normal(8, 16))
    litelens("quantize", source, "--preset", "static-16x8", "--samples", samples, "-o", wide)
    rules = [{"ops": ["quantize", "dequantize"], "exempt": True}, {"ops": ["fully_connected"]}]
    target = eager_profile(tmp_path, "gpu", types=["f32"], rules=rules)
    assert check_rewrites("16x8", wide, target, tmp_path, "--retype")


def test_the_command_keeps_its_contract(tmp_path):
    sample, profile = SAMPLES / "gpu-blocker.mlir", tmp_path / "mine.json"
    plan = litelens("plan", sample, "--target", "gpu", "--save-profile", profile)
    main = plan["modules"][0]["functions"][0]
    partitions = [(partition["device"], partition["ops"]) for partition in main["partitions"]]
    assert partitions == [("GPU", [4, 5, 6]), ("CPU", [7, 8, 9])]
    assert [op.get("stranded_by") for op in main["ops"][6:10]] == [None, None, 7, 7]
    profile.write_text(profile.read_text().replace('"@beta = 1"', '"@beta <= 2"'))
    assert litelens("plan", sample, "--target", profile)["summary"]["ops_on_target"] == 6
    profile.write_text(profile.read_text().replace('"softmax"', '"softmix"'))
    [fault] = litelens("plan", sample, "--target", profile, status=1)["diagnostics"]
    assert re.search(r"mine.json: line \d+, column \d+: `softmix`", fault["message"])
    for wrong in ["--target tpu", "--max-partitions 0", "--pin seven", "--devices TPU"]:
        litelens("plan", sample, *wrong.split(), status=2)
    assert not (tmp_path / "x.tflite").exists()
