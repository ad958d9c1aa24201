"""The CLI, the corpus, and LiteRT's view of a model."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "www/samples"
CORPUS = ROOT.parent / "shared/corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="there is no ../shared/corpus")
FACTS = json.loads((CORPUS / "tflite/facts.json").read_text()) if CORPUS.is_dir() else {}


def litelens(*arguments, status=0):
    command = [ROOT / "target/debug/litelens", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status < 2 else None


def convert(source, target):
    litelens("convert", source, "-o", target)
    return target


def refusal(source, target):
    """The diagnostic of a conversion that must fail and leave no file."""
    diagnostics = litelens("convert", source, "-o", target, status=1)["diagnostics"]
    assert not target.exists()
    return diagnostics[-1]


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def plain(value):
    """Objects as dictionaries and arrays as bytes. An absent vector is an empty one."""
    if isinstance(value, np.ndarray):
        return value.tobytes() or None
    if isinstance(value, list):
        return [plain(item) for item in value] or None
    if hasattr(value, "__dict__"):
        return {"": type(value).__name__} | {key: plain(item) for key, item in vars(value).items()}
    return value


def contents(path):
    """Every field of a model as LiteRT's schema reads it, and the files in its zip."""
    data = path.read_bytes()
    model = unpack(data)
    for buffer in model.buffers or []:
        if buffer.offset > 1 and buffer.size:
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
        buffer.offset, buffer.size = buffer.offset > 1 and buffer.size > 0, 0
    packed = {}
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            packed = {name: archive.read(name) for name in archive.namelist()}
            # Python forgives offsets that are all wrong by one amount. Other readers do not.
            assert archive.start_dir == int.from_bytes(data[-6:-2], "little")
    return plain(model), packed


def outputs(path, seed=0, inputs=None):
    """What LiteRT gives for seeded inputs. Integers are small, as they may be indices."""
    interpreter = Interpreter(model_path=str(path), num_threads=1)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(seed)
    for index, tensor in enumerate(interpreter.get_input_details()):
        dtype, shape = np.dtype(tensor["dtype"]), tensor["shape"]
        if inputs:
            values = inputs[index]
        elif dtype.kind == "f":
            values = rng.normal(size=shape)
        else:
            count = int("runtime_k" in str(path))  # It takes that many of the largest.
            values = rng.integers(count, 100 if tensor["quantization"][0] else count + 1, shape)
        interpreter.set_tensor(tensor["index"], np.asarray(values).astype(dtype))
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
