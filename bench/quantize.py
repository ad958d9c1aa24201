"""Weight quantization beside ai-edge-quantizer: time, memory, and error at the output.

The peer is timed without its imports, and without writing its result to a file.
"""

import multiprocessing
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from common import Floats, emit, fresh_page, serve
from harness import CLI, CORPUS, ROOT, WORK, model, open_in, renderer_mb, run_process
from playwright.sync_api import Page

RUNS = 5
OUT = WORK / "quantized.tflite"
PEER_RECIPES = {"int8": recipe.dynamic_wi8_afp32, "int4": recipe.weight_only_wi4_afp32}
# The same integers as the peer's, then our own int4 preset with its clip search.
PRESETS = {
    "int8": "dynamic-int8",
    "int4": "weight-only-int4,min-max,symmetric,nearest",
    "int4_search": "weight-only-int4",
}
# From the click until the browser is handed the file.
TIME_DOWNLOAD = """button => new Promise(done => {
  const [start, create] = [performance.now(), URL.createObjectURL];
  URL.createObjectURL = blob => {
    if (blob.type === "text/javascript") return create(blob);
    done((performance.now() - start) / 1000);
    URL.createObjectURL = create;
    return create(new Blob());
  };
  button.click();
})"""


def peer(path: Path, bits: str) -> bytes:
    tool = quantizer.Quantizer(path, PEER_RECIPES[bits]())
    result = tool.quantize(enable_progress_bar=False, enable_progress_report=False)
    return bytes(result.quantized_model)


def peer_seconds(path: Path, bits: str) -> float:
    start = time.perf_counter()
    tool = quantizer.Quantizer(path, PEER_RECIPES[bits]())
    tool.quantize(enable_progress_bar=False, enable_progress_report=False)
    return time.perf_counter() - start


def cli(path: Path, preset: str) -> tuple[float, float]:
    OUT.unlink(missing_ok=True)
    return run_process(CLI, "quantize", path, "--preset", preset, "-o", OUT)


def page_seconds(page: Page, url: str, path: Path, preset: str) -> float:
    """On an open model whose panel has filled. It is the first export from that model."""
    open_in(page, url, path)
    page.get_by_role("button", name="Quantize", exact=True).click()
    scheme, *options = preset.split(",")
    page.get_by_label("Scheme").select_option(label=scheme.replace("-int", " int"))
    fields = [("Range", "min-max"), ("Zero point", "0 (symmetric)"), ("Rounding", "nearest")]
    for label, option in fields if options else []:
        page.wait_for_timeout(300)
        page.get_by_label(label, exact=True).select_option(label=option)
    page.wait_for_timeout(500)
    page.locator("[aria-busy=true]").wait_for(state="detached", timeout=120_000)
    page.wait_for_timeout(500)
    return float(page.get_by_role("button", name="Download the model").evaluate(TIME_DOWNLOAD))


def speed(url: str) -> None:
    # A new process for each run of the peer, so that none inherits another's heap.
    starter = multiprocessing.get_context("forkserver")
    starter.set_forkserver_preload(["ai_edge_quantizer.quantizer"])
    with ProcessPoolExecutor(1, starter, max_tasks_per_child=1) as pool, fresh_page() as page:
        for path in map(model, ["cnn.tflite", "resnet.tflite", "transformer-1k.tflite"]):
            theirs = {
                bits: statistics.median(
                    pool.submit(peer_seconds, path, bits).result() for _ in range(3)
                )
                for bits in PEER_RECIPES
            }
            for name, preset in PRESETS.items():
                times, peaks = zip(*(cli(path, preset) for _ in range(RUNS)), strict=True)
                cli_s, peer_s = statistics.median(times), theirs[name[:4]]
                page_s = statistics.median(page_seconds(page, url, path, preset) for _ in range(3))
                emit(
                    bench="quantize",
                    file=path.name,
                    form=name,
                    peer_s=peer_s,
                    cli_s=cli_s,
                    x_cli=peer_s / cli_s,
                    page_s=page_s,
                    x_page=peer_s / page_s,
                    peak_mb=max(peaks),
                    source_and_output_mb=(path.stat().st_size + OUT.stat().st_size) / 1e6,
                )


def heavy(url: str) -> None:
    path = model("heavy.tflite")
    cli_s, peak_mb = cli(path, "dynamic-int8")
    with fresh_page() as page:
        page_s, page_mb = page_seconds(page, url, path, "dynamic-int8"), renderer_mb(page)
    emit(
        bench="quantize",
        file=path.name,
        cli_s=cli_s,
        peak_mb=peak_mb,
        page_s=page_s,
        page_peak_mb=page_mb,
    )


def outputs(data: bytes, images: Floats) -> Iterator[Floats]:
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    (image,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    for sample in images:
        interpreter.reset_all_variables()
        interpreter.set_tensor(image["index"], sample.reshape(image["shape"]))
        interpreter.invoke()
        yield interpreter.get_tensor(output["index"]).ravel()


def accuracy() -> None:
    """The error is the norm of the outputs' change over the norm of the float model's outputs."""
    methods = [
        "min-max,symmetric,nearest",
        "octav,symmetric,nearest",
        "symmetric,nearest",
        "nearest",
    ]
    presets = [
        "float",
        "dynamic-int8",
        *(f"weight-only-int4,{it}" for it in methods),
        "weight-only-int4",
    ]
    for name, inputs, divisor in [
        ("resnet8_cifar10", "cifar10", 1),
        ("mnist_conv", "mnist", 255),
        ("mnist_lstm", "mnist", 255),
    ]:
        path = CORPUS / f"tflite/real/{name}_float.tflite"
        images = np.load(CORPUS / f"inputs/{inputs}_images.npy").astype(np.float32) / divisor
        labels = np.load(CORPUS / f"inputs/{inputs}_labels.npy")
        files = {f"peer {bits}": peer(path, bits) for bits in PEER_RECIPES}
        for preset in presets:
            subprocess.run(
                [CLI, "quantize", path, "--preset", preset, "-o", OUT],
                check=True,
                capture_output=True,
            )
            files[preset] = OUT.read_bytes()
        expected = np.array(list(outputs(path.read_bytes(), images)))
        for form, data in files.items():
            found = np.array(list(outputs(data, images)))
            error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
            top1 = int(np.sum(found.argmax(1) == labels))
            emit(
                bench="quantize-accuracy",
                file=name,
                form=form,
                bytes=len(data),
                error=error,
                top1=top1,
            )


def main() -> None:
    os.environ.update(TQDM_DISABLE="1", PYTHONWARNINGS="ignore")  # Inherited by the workers.
    with serve(ROOT / "dist") as url:
        speed(url)
        heavy(url)
    if CORPUS.is_dir():
        accuracy()


if __name__ == "__main__":
    main()
