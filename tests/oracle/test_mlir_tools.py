"""What we print, judged by MLIR's own parser."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import CORPUS, ROOT, SAMPLES, convert, litelens, needs_corpus

MLIR_OPT = os.environ.get("MLIR_OPT")
needs_mlir_opt = pytest.mark.skipif(not MLIR_OPT, reason="mlir-opt is not installed")


def mlir_opt(path):
    flags = ["--allow-unregistered-dialect", "--mlir-print-op-generic", "--split-input-file"]
    return subprocess.run([MLIR_OPT, *flags, path], capture_output=True, text=True, check=False)


def valid_modules():
    for path in sorted(CORPUS.glob("mlir/**/*.mlir")):
        modules = re.split(r"(?m)^\s*// -----\s*$", path.read_text())
        code = [text for text in modules if re.search(r"(?m)^\s*(func|module)", text)]
        yield path, [text for text in code if "expected-error" not in text]


@needs_mlir_opt
@pytest.mark.parametrize("name", ["builtin", "upstream"])
def test_mlirs_own_syntax_means_the_same_after_printing(name, tmp_path):
    source = ROOT / f"core/tests/fixtures/{name}.mlir"
    before, after = mlir_opt(source), mlir_opt(convert(source, tmp_path / "out.mlir"))
    assert (before.stderr, after.stderr) == ("", "")
    assert after.stdout == before.stdout


@needs_mlir_opt
def test_samples_and_converted_models_are_accepted(tmp_path):
    for source in [*SAMPLES.glob("*.mlir"), *SAMPLES.glob("*.tflite"), *CORPUS.rglob("*.tflite")]:
        assert mlir_opt(convert(source, tmp_path / "out.mlir")).stderr[:300] == "", source


@needs_corpus
@needs_mlir_opt
def test_corpus_texts_mean_the_same_after_printing(tmp_path):
    """Each module that mlir-opt reads as it is written."""
    source, compared = tmp_path / "in.mlir", 0
    for path, modules in valid_modules():
        if modules:
            # This name is optional, and mlir-opt, which lacks the dialect, compares spellings.
            text = "\n// -----\n".join(modules).replace("#tfl.dimension_metadata<", "<")
            source.write_text(text)
            printed = convert(source, tmp_path / "out.mlir")
            before, after = (mlir_opt(file).stdout.split("// -----") for file in (source, printed))
            assert len(before) == len(after), path
            pairs = [pair for pair in zip(before, after, strict=True) if pair[0].strip()]
            assert [ours for _, ours in pairs] == [theirs for theirs, _ in pairs], path
            compared += len(pairs)
    assert compared > 1000


@pytest.mark.slow
@needs_corpus
def test_against_literts_own_mlir(tmp_path):
    """That build knows the TFL, TF and HLO dialects, and has its own environment."""
    for index, text in enumerate(text for _, modules in valid_modules() for text in modules):
        (tmp_path / f"{index}.source").write_text(text)
        convert(tmp_path / f"{index}.source", tmp_path / f"{index}.mlir")
    for model in CORPUS.rglob("*.tflite"):
        (tmp_path / model.name).symlink_to(model)
        litelens("convert", model, "--short", "-o", tmp_path / f"{model.stem}.mlir")
    judge = Path(__file__).with_name("converter_judge.py")
    subprocess.run([os.environ["CONVERTER_PYTHON"], judge, tmp_path], check=True)
