"""Planning: its time in the page and the CLI, and its gain on the corpus models.

No package ships TAC, so the peer for time is LiteRT itself, which tells where XNNPACK puts ops
only by loading and allocating the model.
"""

import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter
from common import emit, fresh_page, serve
from harness import CLI, CORPUS, ROOT, model, open_in, seconds
from playwright.sync_api import Page

RUNS = 5
TARGETS = ["xnnpack", "nnapi", "edgetpu", "ethos-u55", "tac", "gpu"]
# From a change or a click until the panel shows `text`.
TIME_UNTIL = """async ([target, button, text]) => {
  const root = document.querySelector("lite-lens").shadowRoot;
  const named = (tag, test) => [...root.querySelectorAll(tag)].find(test);
  const start = performance.now();
  if (target) {
    const select = named("select", (each) => /XNNPACK/.test(each.textContent));
    const isWanted = (each) => each.textContent.replace(" ", "").toLowerCase() === target;
    select.selectedIndex = [...select.options].findIndex(isWanted);
    select.dispatchEvent(new Event("change", { bubbles: true }));
  } else {
    named("button", (each) => new RegExp(button).test(each.textContent)).click();
  }
  while (!new RegExp(text).test(root.querySelector(".panel").textContent)) {
    await new Promise((done) => setTimeout(done, 1));
  }
  return performance.now() - start;
}"""


def plan(path: Path, *options: str) -> Any:
    command = [str(CLI), "plan", str(path), *options, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def in_page(page: Page, target: str, runtime: str, is_optimizing: bool) -> float:
    page.locator(".busy").wait_for(state="detached")  # The graph for the target before.
    predict_ms = page.evaluate(TIME_UNTIL, [target, None, runtime])
    if not is_optimizing:
        return float(predict_ms)
    optimize_ms = page.evaluate(TIME_UNTIL, [None, "better plan|Compare TAC", "Best assignment"])
    page.evaluate(TIME_UNTIL, [None, "Close the plan", "better plan|Compare TAC"])
    return float(optimize_ms)


def page_times() -> None:
    small = ROOT / "www/samples/shapes-cnn.tflite"
    runtimes = {target: plan(small, "--target", target)["runtime"][:30] for target in TARGETS}
    for name, is_optimizing in [("transformer-100k", False), ("transformer-10k", True)]:
        with serve(ROOT / "dist") as url, fresh_page() as page:
            open_in(page, url, model(f"{name}.tflite"))
            page.locator(".tabs").get_by_role("button", name="Placement").click()
            page.get_by_text("would run on the GPU.").wait_for()
            rounds = [
                {
                    target: in_page(page, target, runtimes[target], is_optimizing)
                    for target in TARGETS
                }
                for _ in range(RUNS)
            ]
        for target in TARGETS:
            ms = statistics.median(each[target] for each in rounds)
            emit(
                path="optimize" if is_optimizing else "predict",
                model=name,
                target=target,
                page_ms=ms,
            )


def beside_litert() -> None:
    for name in ["cnn", "resnet", "transformer-10k"]:
        path = model(f"{name}.tflite")
        command = [str(CLI), "plan", str(path), "--target", "xnnpack"]

        def ours(command: list[str] = command) -> None:
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

        def peer(path: Path = path) -> None:
            interpreter = Interpreter(model_path=str(path), num_threads=1)
            interpreter.allocate_tensors()
            interpreter._get_ops_details()

        ours_s, peer_s = (statistics.median(seconds(w) for _ in range(RUNS)) for w in (ours, peer))
        emit(path="plan", model=name, cli_s=ours_s, litert_s=peer_s, ratio=peer_s / ours_s)


def gains() -> None:
    """Ratios of estimates, not of measured times."""
    for target in TARGETS:
        models = sorted(CORPUS.glob(f"tflite/{'real' if target == 'tac' else '*'}/*.tflite"))
        plans = {path.stem: plan(path, "--target", target, "--optimize") for path in models}
        before = "tac_pick_cost" if target == "tac" else "cost_before"
        for name, each in plans.items():
            if each["cost"] < 0.995 * each[before]:
                on_target = [each[key]["ops_on_target"] for key in ["summary_before", "summary"]]
                emit(
                    path="gain",
                    target=target,
                    model=name,
                    before=each[before],
                    after=each["cost"],
                    on_target=on_target,
                )
        proved = sum(each["what_if"]["optimal"] for each in plans.values())
        emit(path="proved optimal", target=target, proved=proved, models=len(plans))


def main() -> None:
    page_times()
    beside_litert()
    gains()


if __name__ == "__main__":
    main()
