"""Measure LiteLens beside its peers. `cargo xtask bench` builds what this needs and runs it.

Prints one JSON line per figure.
"""

import importlib
import os
import re
import statistics
import subprocess
import sys
from functools import partial
from itertools import product

import numpy as np
from common import Floats, emit, fresh_page, realistic_weights, serve
from harness import (
    CLI,
    PAGE_PROBES,
    ROOT,
    WORK,
    median_process,
    model,
    open_in,
    renderer_mb,
    seconds,
)
from open_time import open_once, summarize


def numpy_kernel(weights: Floats, axis: int) -> float:
    """Symmetric int8 per channel, and back: the 256-bin histogram of the error, and its MSE."""
    scale = np.abs(weights).max(axis=1 - axis, keepdims=True) / 127
    error = np.clip(np.rint(weights / scale), -127, 127) * scale - weights
    limit = float(scale.max()) / 2
    np.histogram(error, bins=256, range=(-limit, limit))
    return float(np.mean(error * error))


def kernel() -> None:
    """Each side finds the ranges, rounds, and takes the histogram and the MSE. They take turns."""
    for shape, axis in product([(4096, 4096), (1024, 1024), (32000, 300)], [0, 1]):
        weights = realistic_weights(np.random.default_rng(0), *shape, 1.0)
        weights.tofile(WORK / "kernel/weights.bin")
        with serve(WORK / "kernel") as url, fresh_page() as page:
            page.goto(url)
            page.add_script_tag(content=PAGE_PROBES)
            page.evaluate("shape => loadKernels(shape)", shape)
            expected, times = numpy_kernel(weights, axis), dict[str, list[float]]()
            for _ in range(15):
                took = seconds(partial(numpy_kernel, weights, axis))
                times.setdefault("numpy", []).append(1000 * took)
                times.setdefault("reading", []).append(page.evaluate("timeReading()"))
                for name in ("scalar", "simd", "scalar_dragging", "simd_dragging"):
                    took, mse = page.evaluate("([name, a]) => timeKernel(name, a)", [name, axis])
                    if abs(mse / expected - 1) > 1e-3:
                        raise SystemExit(f"{name} gives an MSE of {mse}, and NumPy {expected}")
                    times.setdefault(name, []).append(took)
        ms = {f"{name}_ms": statistics.median(runs) for name, runs in times.items()}
        ratios = {f"x_{name}": ms[f"{name}_ms"] / ms["simd_ms"] for name in ("numpy", "scalar")}
        ratios["x_scalar_dragging"] = ms["scalar_dragging_ms"] / ms["simd_dragging_ms"]
        ratios["readings"] = ms["simd_ms"] / ms["reading_ms"]
        emit(bench="kernel", shape=shape, axis=axis, **ms, **ratios)


def read() -> None:
    mlir_opt = [os.environ["MLIR_OPT"], "--allow-unregistered-dialect"]
    out = WORK / "out.mlir"
    # The same graph without weights, where every byte is syntax.
    bare = WORK / "models/transformer-100k-elided.mlir"
    text = model("transformer-100k.mlir").read_text()
    bare.write_text(re.sub(r'dense<"0x\w+">', "dense_resource<__elided__>", text))
    for path in [model("transformer-1k.mlir"), model("transformer-100k.mlir"), bare]:
        ours, theirs = [], []
        for _ in range(5):
            ours.append(float(subprocess.check_output([CLI.parent / "examples/read_time", path])))
            timing = [*mlir_opt, "--mlir-timing", str(path), "-o", os.devnull]
            report = subprocess.run(timing, capture_output=True, text=True, check=True).stderr
            theirs.append(float(re.findall(r"([\d.]+) \( *[\d.]+%\) +Parser", report)[0]))
        read_s, parse_s = statistics.median(ours), statistics.median(theirs)
        convert_s, _ = median_process(CLI, "convert", path, "-o", out)
        whole_s, _ = median_process(*mlir_opt, path, "-o", out)
        emit(
            bench="read",
            file=path.name,
            mb=path.stat().st_size / 1e6,
            mb_per_s=path.stat().st_size / 1e6 / read_s,
            x_mlir_opt_parser=parse_s / read_s,
            convert_s=convert_s,
            x_mlir_opt_process=whole_s / convert_s,
        )
    for path in map(model, ["resnet.tflite", "transformer-10k.tflite", "transformer-100k.tflite"]):
        figures = {"inspect": ["--json"], "convert": ["-o", str(WORK / "out.tflite")]}
        for command, flags in figures.items():
            took, peak = median_process(CLI, command, path, *flags)
            emit(bench=command, file=path.name, mb=path.stat().st_size / 1e6, s=took, peak_mb=peak)


def open_files() -> None:
    """From choosing the file to the drawn graph, in a new browser each time."""
    small = ["cnn.tflite", "resnet.tflite", "transformer-1k.tflite", "transformer-1k.mlir"]
    large = [
        f"transformer-{size}.{kind}" for size in ("10k", "100k") for kind in ("tflite", "mlir")
    ]
    with serve(ROOT / "dist") as url:
        for name in small + large:
            viewers = {"litelens": url}
            if name in small:
                viewers |= {"netron": "netron", "model_explorer": "model-explorer"}
            times = {}
            for label, viewer in viewers.items():
                runs = [open_once(viewer, model(name), 1, 120, True)[0] for _ in range(3)]
                times[f"{label}_s"] = summarize(runs)["median_s"]
            emit(bench="open", file=name, **times)


def interact() -> None:
    with serve(ROOT / "dist") as url:
        for size, ops in [("10k", 10_000), ("100k", 100_000)]:
            for path in (model(f"transformer-{size}.{kind}") for kind in ("tflite", "mlir")):
                with fresh_page() as page:
                    open_in(page, url, path)
                    figures = {"expand_s": page.evaluate("op => timeExpanding(op)", ops // 2)}
                    figures |= page.evaluate("measureFrames()")
                    emit(bench="interact", file=path.name, **figures, peak_mb=renderer_mb(page))
        for name in ("transformer-1k.tflite", "transformer-1k.mlir"):
            with fresh_page() as page:
                open_in(page, url, model(name))
                page.get_by_role("button", name="MLIR", exact=True).click()
                page.locator(".cm-line").nth(3).click()
                page.keyboard.press("Home")
                times = []
                for key in ["x", "Backspace"] * 5:
                    page.wait_for_timeout(300)
                    page.evaluate("watchNextKey()")
                    page.keyboard.press(key)
                    times.append(page.evaluate("window.keyToFrame"))
                emit(
                    bench="keystroke",
                    file=name,
                    median_ms=statistics.median(times),
                    most_ms=max(times),
                )


if __name__ == "__main__":
    benches = {"kernel": kernel, "read": read, "open": open_files, "interact": interact}
    for chosen in sys.argv[1:] or [*benches, "plan", "quantize", "infer", "accuracy", "features"]:
        (benches.get(chosen) or importlib.import_module(chosen).main)()
