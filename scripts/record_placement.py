"""Record what TensorFlow's GPU checker and Vela say of the probes and the corpus.

Each is too heavy for the tests to install, and needs an environment of its own:

    pip install tensorflow-cpu==2.15.1 && python scripts/record_placement.py gpu
    pip install ethos-u-vela==5.2.0 && python scripts/record_placement.py ethos-u55

Build the CLI first. The answers go to tests/oracle/recorded/.
"""

import importlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import probe_models

ROOT = Path(__file__).parents[1]
CORPUS = ROOT.parent / "shared/corpus/tflite"
Answer = Callable[[Path], Any]


def printed(work: Callable[[], object]) -> str | None:
    """What `work` prints, or None if it fails. A child runs it, as either tool may abort."""
    with tempfile.TemporaryFile("w+") as output:
        if (child := os.fork()) == 0:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            try:
                work()
                sys.stdout.flush()
                os._exit(0)
            finally:
                os._exit(1)
        failed = os.waitpid(child, 0)[1]
        output.seek(0)
        return None if failed else output.read()


def gpu_checker() -> Answer:
    analyze = importlib.import_module("tensorflow").lite.experimental.Analyzer.analyze

    def refused(path: Path) -> dict[str, str] | None:
        """The checker's reason for each op that it refuses, by `subgraph:op`."""
        text = printed(lambda: analyze(model_path=str(path), gpu_compatibility=True))
        reasons, subgraph, op = {}, "", ""
        for line in (text or "").splitlines():
            if found := re.match(r"Subgraph#(\d+)", line):
                subgraph = found[1]
            elif found := re.match(r"  Op#(\d+)", line):
                op = found[1]
            elif (found := re.match(r"GPU COMPATIBILITY WARNING: (.*)", line)) and (
                not found[1].startswith("Subgraph#")
            ):
                reasons[f"{subgraph}:{op}"] = found[1]
        return reasons if text else None

    return refused


def vela() -> Answer:
    compile_model = importlib.import_module("ethosu.vela.vela").main

    schema = importlib.import_module("ethosu.vela.tflite.Model").Model

    def on_cpu(path: Path) -> list[str] | None:
        """The first output of each op that is left in the compiled model, or `-` for none."""
        with tempfile.TemporaryDirectory() as folder:
            options = ["--accelerator-config", "ethos-u55-128", "--output-dir", folder]
            printed(lambda: compile_model([str(path), *options]))
            compiled = [file.read_bytes() for file in Path(folder).glob("*.tflite")]
        if not compiled:
            return None
        model, names = schema.GetRootAsModel(compiled[0], 0), []
        for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
            for op in map(graph.Operators, range(graph.OperatorsLength())):
                if model.OperatorCodes(op.OpcodeIndex()).CustomCode() != b"ethos-u":
                    name = graph.Tensors(op.Outputs(0)).Name() if op.OutputsLength() else b"-"
                    names.append((name or b"").decode())
        return sorted(names)

    return on_cpu


def main() -> None:
    target = sys.argv[1]
    answer = {"gpu": gpu_checker, "ethos-u55": vela}[target]()
    with tempfile.TemporaryDirectory() as folder:
        models = probe_models.write_all(ROOT / "target/debug/litelens", Path(folder))
        models |= {
            str(path.relative_to(CORPUS)): path for path in sorted(CORPUS.glob("*/*.tflite"))
        }
        if target == "ethos-u55":
            is_integer = re.compile(
                r"\.u?int|real/.*(int8|ethosu)|small/.*(int|16|a8w8|quant)"
            ).search
            models = {name: path for name, path in models.items() if is_integer(name)}
        answers = ((name, answer(path)) for name, path in models.items())
        lines = [
            f"{json.dumps(name)}: {json.dumps(said)}" for name, said in answers if said is not None
        ]
    recorded = ROOT / f"tests/oracle/recorded/{target}.json"
    recorded.parent.mkdir(exist_ok=True)
    recorded.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
