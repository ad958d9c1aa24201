"""Calibration beside ai-edge-quantizer, the time to rank layers in the page, and top-1.

The peer is timed without its imports or writing its file, and its memory is only what it adds.
Memory is read from /proc, so this needs Linux.
"""

import multiprocessing
import os
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from common import emit, fresh_page, random_inputs, serve
from harness import CLI, CORPUS, ROOT, WORK, model, open_in, run_process
from quantize import outputs

RUNS = 3
SAMPLES = 32
OUT = WORK / "static.tflite"


def memory_mb(field: str) -> float:
    kibibytes = Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e6


def peer(path: Path, key: str, samples: Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    arrays = dict(np.load(samples))
    data = [{name: rows[index] for name, rows in arrays.items()} for index in range(SAMPLES)]
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak, VmHWM.
    baseline, start = memory_mb("VmRSS"), time.perf_counter()
    tool = quantizer.Quantizer(path, recipe.static_wi8_ai8())
    ranges = tool.calibrate({key: data}, num_threads=1)
    tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    return time.perf_counter() - start, memory_mb("VmHWM") - baseline


def calibration() -> None:
    samples = WORK / "samples.npz"
    # A new process for each run of the peer, so that none inherits another's heap.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for path in map(model, ["cnn.tflite", "resnet.tflite", "transformer-1k.tflite"]):
            interpreter = Interpreter(model_path=str(path))
            (key,) = interpreter.get_signature_list()
            rows = random_inputs(interpreter.get_signature_runner(key), SAMPLES)
            arrays = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            np.savez(samples, allow_pickle=False, **arrays)
            flags: list[str | Path] = ["--preset", "static-int8", "--samples", samples, "-o", OUT]
            runs = [
                (
                    *pool.submit(peer, path, key, samples).result(),
                    *run_process(CLI, "quantize", path, *flags),
                )
                for _ in range(RUNS)
            ]
            peer_s, peer_mb, cli_s, cli_mb = map(statistics.median, zip(*runs, strict=True))
            emit(
                bench="calibrate",
                file=path.name,
                peer_s=peer_s,
                cli_s=cli_s,
                x_time=peer_s / cli_s,
                peer_mb=peer_mb,
                cli_mb=cli_mb,
                x_memory=peer_mb / cli_mb,
            )


def ranking() -> None:
    """In the page, from the click to the table of layers, with workers that have not run yet."""
    path, samples = CORPUS / "tflite/real/resnet8_cifar10_float.tflite", WORK / "cifar.npy"
    np.save(samples, np.load(CORPUS / "inputs/cifar10_images.npy")[:SAMPLES])
    times = []
    for _ in range(RUNS):
        with serve(ROOT / "dist") as url, fresh_page() as page:
            open_in(page, url, path)
            page.get_by_role("button", name="Accuracy", exact=True).click()
            with page.expect_file_chooser() as chooser:
                page.get_by_role("button", name="Add samples").click()
            chooser.value.set_files(samples)
            button = page.get_by_role("button", name="Find the worst layer")
            button.wait_for()
            page.wait_for_timeout(500)
            start = time.perf_counter()
            button.click()
            page.wait_for_function(
                "panel => panel.textContent.includes('Layers, worst first')",
                arg=page.locator(".panel").element_handle(),
            )
            times.append(time.perf_counter() - start)
    cli_s = statistics.median(
        run_process(CLI, "debug", path, "--samples", samples)[0] for _ in range(RUNS)
    )
    emit(bench="rank", file=path.name, page_s=statistics.median(times), cli_s=cli_s)


def top1() -> None:
    """Calibrated on the first 100 labelled images, and scored in LiteRT on all."""
    for name, data, std in [
        ("resnet8_cifar10", "cifar10", 1),
        ("mnist_conv", "mnist", 255),
        ("mnist_lstm", "mnist", 255),
    ]:
        images = np.load(CORPUS / f"inputs/{data}_images.npy").astype(np.float32) / std
        labels, scores = np.load(CORPUS / f"inputs/{data}_labels.npy"), {}
        np.save(samples := WORK / "labelled.npy", images[:100])
        for preset in ["float", "static-int8", "static-16x8"]:
            path = CORPUS / f"tflite/real/{name}_float.tflite"
            flags: list[str | Path] = ["--preset", preset, "--samples", samples, "-o", OUT]
            subprocess.run([CLI, "quantize", path, *flags], check=True, capture_output=True)
            found = np.array(list(outputs(OUT.read_bytes(), images)))
            scores[preset] = int(np.sum(found.argmax(1) == labels))
        emit(bench="static-top1", file=name, images=len(labels), **scores)


def main() -> None:
    os.environ.update(TQDM_DISABLE="1", PYTHONWARNINGS="ignore")  # Inherited by the workers.
    calibration()
    if CORPUS.is_dir():
        ranking()
        top1()


if __name__ == "__main__":
    main()
