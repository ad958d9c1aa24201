"""Float inference beside LiteRT.js in Chromium, and the `run` command beside native LiteRT.

`cargo xtask bench infer` builds the two modules that this needs into target/bench/infer.
"""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import emit, fresh_page, serve
from harness import CLI, WORK, model, run_process

FOLDER = WORK / "infer"
PEER = "@litertjs/core@2.5.3"
PAGE = """
<script type="importmap">
  {"imports": {"@litertjs/wasm-utils": "/node_modules/@litertjs/wasm-utils/dist/index.js"}}
</script>
<input type="file">
"""
MEASURE = """async (turns) =>
  (await import("/measure.js")).measure(document.querySelector("input").files[0], turns)"""
SAMPLES = 32
# What a user would write for the same job, with LiteRT on every core.
NATIVE = """
import os, sys, numpy as np
from ai_edge_litert.interpreter import Interpreter
runner = Interpreter(model_path=sys.argv[1], num_threads=os.cpu_count()).get_signature_runner()
(name,) = runner.get_input_details()
outputs = [runner(**{name: sample[None]}) for sample in np.load(sys.argv[2])]
np.savez(sys.argv[3], **{key: np.stack([each[key] for each in outputs]) for key in outputs[0]})
"""


def in_browser(path: Path, turns: int) -> None:
    with serve(FOLDER) as url, fresh_page() as page:
        page.goto(url)
        page.set_input_files("input", path)
        times = page.evaluate(MEASURE, turns)
    ms = {f"{name}_ms": float(statistics.median(runs)) for name, runs in times.items()}
    ours = ("relaxed", "simd", "two_workers")
    ratios = {f"x_{name}": ms["litert_js_ms"] / ms[f"{name}_ms"] for name in ours}
    emit(bench="infer", file=path.name, **ms, **ratios)


def natively(path: Path) -> None:
    given, saved = FOLDER / "samples.npy", FOLDER / "outputs.npz"
    np.save(given, np.random.default_rng(0).standard_normal((SAMPLES, 224, 224, 3), np.float32))
    ours, theirs = [], []
    for _ in range(3):
        ours.append(run_process(CLI, "run", path, "--samples", given, "-o", saved))
        theirs.append(run_process(sys.executable, "-c", NATIVE, path, given, saved))
    (took, peak), (peer_took, peer_peak) = sorted(ours)[1], sorted(theirs)[1]
    figures = {"s": took, "peak_mb": peak, "litert_s": peer_took, "litert_peak_mb": peer_peak}
    emit(bench="run", file=path.name, samples=SAMPLES, **figures, x_litert=peer_took / took)


def main() -> None:
    install = ["npm", "install", "--silent", "--no-save", "--prefix", str(FOLDER), PEER]
    subprocess.run(install, check=True)
    (FOLDER / "index.html").write_text(PAGE)
    shutil.copy(Path(__file__).with_name("infer.mjs"), FOLDER / "measure.js")
    for name, turns in [("cnn.tflite", 40), ("resnet.tflite", 10)]:
        in_browser(model(name), turns)
        natively(model(name))


if __name__ == "__main__":
    main()
