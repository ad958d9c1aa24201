"""Measure LiteLens beside its peers. `cargo xtask bench` builds what this needs and runs it.

Prints one JSON line per figure. Memory is read from /proc, so that part needs Linux.
"""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Floats, emit, fresh_page, realistic_weights, serve
from open_time import open_once, summarize
from playwright.sync_api import Page

ROOT = Path(__file__).parent.parent
WORK = ROOT / "target/bench"
CLI = ROOT / "target/release/litelens"
PAGE_PROBES = Path(__file__).with_name("page-probes.js").read_text()


def model(name: str) -> Path:
    path = WORK / "models" / name
    if not path.exists():
        script = Path(__file__).with_name("make_models.py")
        subprocess.run([sys.executable, script, path.parent, "--only", path.stem], check=True)
    return path


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def numpy_kernel(weights: Floats, axis: int) -> float:
    """Symmetric int8 per channel, and back: the 256-bin histogram of the error, and its MSE."""
    scale = np.abs(weights).max(axis=1 - axis, keepdims=True) / 127
    error = np.clip(np.rint(weights / scale), -127, 127) * scale - weights
    limit = float(scale.max()) / 2
    np.histogram(error, bins=256, range=(-limit, limit))
    return float(np.mean(error * error))


def kernel() -> None:
    """Each side finds the ranges, rounds, and takes the histogram and the MSE. They take turns."""
    for shape, axis in [((4096, 4096), 0), ((4096, 4096), 1), ((1024, 1024), 0)]:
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
                for name in ("scalar", "simd", "scalar_dragging", "simd_dragging"):
                    took, mse = page.evaluate("([name, a]) => timeKernel(name, a)", [name, axis])
                    if abs(mse / expected - 1) > 1e-3:
                        raise SystemExit(f"{name} gives an MSE of {mse}, and NumPy {expected}")
                    times.setdefault(name, []).append(took)
        ms = {f"{name}_ms": statistics.median(runs) for name, runs in times.items()}
        ratios = {f"x_{name}": ms[f"{name}_ms"] / ms["simd_ms"] for name in ("numpy", "scalar")}
        ratios["x_scalar_dragging"] = ms["scalar_dragging_ms"] / ms["simd_dragging_ms"]
        emit(bench="kernel", elements=weights.size, axis=axis, **ms, **ratios)


# A child's peak counts the memory of its parent, so a small process starts it.
MEASURE_CHILD = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_process(*command: str | Path) -> tuple[float, float]:
    """Seconds and peak MB."""
    took, peak = subprocess.check_output([sys.executable, "-c", MEASURE_CHILD, *command]).split()
    return float(took), float(peak) * 1024 / 1e6


def median_process(*command: str | Path) -> tuple[float, float]:
    times, peaks = zip(*(run_process(*command) for _ in range(5)), strict=True)
    return statistics.median(times), max(peaks)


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


def open_in(page: Page, url: str, path: Path) -> None:
    page.goto(url)
    page.wait_for_selector("input[type=file]", state="attached")
    page.wait_for_timeout(500)  # Lets start-up work finish, as open_time.py does.
    page.add_script_tag(content=PAGE_PROBES)
    page.locator("input[type=file]").set_input_files(path)
    page.wait_for_selector("lite-lens[data-state=ready]")
    page.get_by_text("Op counts").wait_for()


def renderer_mb(page: Page) -> float:
    """The peak resident size of the process that holds the page and its workers."""
    assert page.context.browser
    info: Any = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    ids = [process["id"] for process in info["processInfo"] if process["type"] == "renderer"]
    statuses = [Path(f"/proc/{id}/status").read_text() for id in ids]
    return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6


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
    for chosen in sys.argv[1:] or benches:
        benches[chosen]()
