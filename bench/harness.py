"""Starts LiteLens, as a process or a page, and measures it. Memory is read as on Linux."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

ROOT = Path(__file__).parent.parent
WORK = ROOT / "target/bench"
CORPUS = ROOT.parent / "shared/corpus"
CLI = ROOT / "target/release/litelens"
PAGE_PROBES = Path(__file__).with_name("page-probes.js").read_text()


def model(name: str, seed: int = 0) -> Path:
    path = WORK / (f"models-{seed}" if seed else "models") / name
    if not path.exists():
        script = Path(__file__).with_name("make_models.py")
        flags = [f"--seed={seed}", "--only", path.stem]
        subprocess.run([sys.executable, script, path.parent, *flags], check=True)
    return path


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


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


def open_in(page: Page, url: str, path: Path) -> None:
    page.add_init_script(PAGE_PROBES)
    page.goto(url)
    page.wait_for_selector("input[type=file]", state="attached")
    page.wait_for_timeout(500)  # Lets start-up work finish, as open_time.py does.
    page.locator("input[type=file]").set_input_files(path)
    page.wait_for_selector("lite-lens[data-state=ready]")
    page.get_by_text("Op counts").wait_for()
    # The first visit stores the site for use offline, which would compete for the cores.
    page.evaluate("navigator.serviceWorker.ready.then(() => 0)")


def renderer_mb(page: Page) -> float:
    """The peak resident size of the process that holds the page and its workers."""
    assert page.context.browser
    info: Any = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    ids = [process["id"] for process in info["processInfo"] if process["type"] == "renderer"]
    statuses = [Path(f"/proc/{id}/status").read_text() for id in ids]
    return max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6
