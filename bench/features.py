"""Every feature, in the CLI and in the page, on models that nothing was tuned to.

Each generated pair differs tenfold in size, which shows how time and memory grow.
"""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from common import emit, fresh_page, serve
from harness import CLI, CORPUS, ROOT, WORK, model, open_in, renderer_mb, run_process
from open_time import open_once, summarize
from playwright.sync_api import Page

SEED = 7
SAMPLE_COUNT = 8
RUNS = 3
SAMPLES = WORK / "features.npz"
GENERATED = ["mixer-2", "mixer-20", *(f"transformer-{size}k" for size in [1, 10, 3, 30])]
REAL = ["deeplabv3_float", "mobilenet_v1_025_224_float"]
BLOCKWISE = "dynamic-int4,block32,min-max,nearest"
BLOCKWISE_CHOICES = [
    ("Scheme", "dynamic int4"),
    ("Scales", "blocks of 32"),
    ("Range", "min-max"),
    ("Rounding", "nearest"),
]
# Beyond this the peers take from ten seconds to many minutes for each feature.
MOST_PEER_OPS = 5000

COMMANDS: dict[str, list[str | Path]] = {
    "open": ["inspect"],
    "lay_out": ["render", "-o", WORK / "out.svg"],
    "predict": ["plan", "--target", "xnnpack"],
    "optimize": ["plan", "--target", "xnnpack", "--optimize"],
    "quantize": ["quantize", "--preset", "dynamic-int8", "-o", WORK / "out.tflite"],
    "blockwise": ["quantize", "--preset", BLOCKWISE, "-o", WORK / "out.tflite"],
    "calibrate": [
        "quantize",
        "--preset=static-int8",
        "--samples",
        SAMPLES,
        "-o",
        WORK / "out.tflite",
    ],
    "debug": ["debug", "--samples", SAMPLES],
    "convert": ["convert", "-o", WORK / "out.mlir"],
    "export": ["convert", "-o", WORK / "out.tflite"],
}


def save_samples(path: Path) -> None:
    rng = np.random.default_rng(SEED)
    inputs = Interpreter(model_path=str(path)).get_input_details()
    shapes = {each["name"]: (SAMPLE_COUNT, *each["shape"]) for each in inputs}
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    np.savez(SAMPLES, allow_pickle=False, **arrays)


def peer_seconds(feature: str, path: Path) -> float:
    """LiteRT predicts by loading the model. ai-edge-quantizer does the rest, given a signature."""
    arrays = dict(np.load(SAMPLES))
    rows = [{name: each[at] for name, each in arrays.items()} for at in range(SAMPLE_COUNT)]
    data = dict.fromkeys(Interpreter(model_path=str(path)).get_signature_list(), rows)
    weights = {"quantize": recipe.dynamic_wi8_afp32, "blockwise": recipe.dynamic_wi4b32_afp32}
    start = time.perf_counter()
    if feature == "predict":
        Interpreter(model_path=str(path), num_threads=1).allocate_tensors()
        return time.perf_counter() - start
    tool = quantizer.Quantizer(path, weights.get(feature, recipe.static_wi8_ai8)())
    ranges = None if feature in weights else tool.calibrate(data, num_threads=os.cpu_count())
    tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    if feature == "debug":
        tool.validate(data, num_threads=os.cpu_count())
    return time.perf_counter() - start


def peers(path: Path, pool: ProcessPoolExecutor) -> dict[str, float]:
    interpreter = Interpreter(model_path=str(path))
    op_count = len(interpreter._get_ops_details())
    features = ["predict"]
    if op_count <= MOST_PEER_OPS:
        features += ["quantize"]
        features += ["blockwise"] if path.name.startswith("mixer") else []
        features += ["calibrate", "debug"] if interpreter.get_signature_list() else []
    times = {each: pool.submit(peer_seconds, each, path).result() for each in features}
    if op_count <= MOST_PEER_OPS / 5:
        times["open"] = opening_seconds("netron", path)
    return times


def opening_seconds(viewer: str, path: Path) -> float:
    runs = [open_once(viewer, path, 1, 120, True)[0] for _ in range(RUNS)]
    return float(summarize(runs)["median_s"])


def in_page(page: Page, url: str, path: Path) -> dict[str, float]:
    """Each time runs from the user's act until the workers are idle and a frame is drawn."""

    def timed(act: Callable[[], object]) -> float:
        page.evaluate("settle().then(watchNextAct)")
        act()
        return float(page.evaluate("window.actToIdle"))

    def click(name: str) -> Callable[[], object]:
        return partial(page.get_by_role("button", name=name).first.click)

    def choose(label: str, option: str) -> Callable[[], object]:
        return partial(page.get_by_label(label, exact=True).select_option, label=option)

    def show(tab: str) -> None:
        page.locator(".tabs").get_by_role("button", name=tab, exact=True).click()

    open_in(page, url, path)
    times = {"lay_out": timed(choose("Group", "Partition"))}
    show("Placement")
    times["predict"] = timed(choose("Target", "XNNPACK"))
    times["optimize"] = timed(click("better plan"))
    for feature, item in [("convert", "Model as .mlir"), ("export", "Model as .tflite")]:
        click("Export")()
        times[feature] = timed(click(item))
    show("Quantize")
    times["quantize"] = timed(click("Download the model"))
    for label, option in BLOCKWISE_CHOICES:
        timed(choose(label, option))
    times["blockwise"] = timed(click("Download the model"))
    for _ in BLOCKWISE_CHOICES:
        timed(click("Undo"))
    times["histogram"] = timed(page.locator(".panel tbody tr button").first.click)
    show("Accuracy")
    with page.expect_file_chooser() as chooser:
        click("Add samples")()
    chooser.value.set_files(SAMPLES)
    times["debug"] = timed(click("Find the worst layer"))
    # It is the first stage of debugging.
    times["calibrate"] = float(page.evaluate("untilLastSaid('Calibrating')"))
    return times


def measure(path: Path, url: str, pool: ProcessPoolExecutor) -> None:
    save_samples(path)
    theirs = peers(path, pool)
    with fresh_page() as page:
        ours = in_page(page, url, path)
        emit(bench="features", file=path.stem, page_peak_mb=renderer_mb(page))
    ours["open"] = opening_seconds(url, path)
    for feature in dict.fromkeys([*COMMANDS, *ours]):
        figures = {"page_s": ours.get(feature), "peer_s": theirs.get(feature)}
        if feature in COMMANDS:
            name, *flags = COMMANDS[feature]
            runs = [run_process(CLI, name, path, *flags)]
            runs += [
                run_process(CLI, name, path, *flags) for _ in range(RUNS - 1) if runs[0][0] < 2
            ]
            figures["cli_s"], figures["cli_mb"] = map(statistics.median, zip(*runs, strict=True))
        known = {key: figure for key, figure in figures.items() if figure is not None}
        emit(bench="features", file=path.stem, feature=feature, **known)


def main() -> None:
    os.environ.update(TQDM_DISABLE="1", PYTHONWARNINGS="ignore")  # Inherited by the workers.
    paths = [model(f"{name}.tflite", SEED) for name in GENERATED]
    paths += [CORPUS / f"tflite/real/{name}.tflite" for name in REAL if CORPUS.is_dir()]
    # A new process for each run of a peer, so that none inherits another's heap.
    starter = multiprocessing.get_context("forkserver")
    starter.set_forkserver_preload(["ai_edge_quantizer.quantizer"])
    with (
        ProcessPoolExecutor(1, starter, max_tasks_per_child=1) as pool,
        serve(ROOT / "dist") as url,
    ):
        for path in paths:
            measure(path, url, pool)
