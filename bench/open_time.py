"""Time a viewer from being handed a file to showing its graph, in a fresh browser each run."""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.resources import files
from pathlib import Path
from typing import Any

from common import LOOPBACK, emit, fresh_page, is_loopback, serve
from playwright.sync_api import ConsoleMessage, Error, Page

Result = dict[str, Any]

PROBE = Path(__file__).with_name("probe.js").read_text()
# The server's update check would contact outside hosts, so it is replaced by an empty answer.
MODEL_EXPLORER_SERVER = """
import sys
from model_explorer import server
server._check_new_version = lambda *_: {"version": "", "runningVersion": ""}
server.start(sys.argv[1], int(sys.argv[2]), no_open_in_browser=True, skip_health_check=True)
"""


@contextmanager
def model_explorer_server() -> Iterator[str]:
    """Run Model Explorer's conversion server on a free loopback port and yield its URL."""
    with socket.create_server((LOOPBACK, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [sys.executable, "-c", MODEL_EXPLORER_SERVER, LOOPBACK, str(port)]
    with tempfile.TemporaryDirectory() as uploads:
        env = {**os.environ, "TMPDIR": uploads}
        process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise SystemExit("the Model Explorer server did not start")
                time.sleep(0.05)
            yield f"http://{LOOPBACK}:{port}/"
        finally:
            if process.poll() is not None:
                print(f"Model Explorer server exited with {process.returncode}", file=sys.stderr)
            process.kill()
            process.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def host(viewer: str) -> AbstractContextManager[str]:
    if viewer == "netron":
        return serve(Path(str(files("netron"))))
    if viewer == "model-explorer":
        return model_explorer_server()
    return nullcontext(viewer)


def load(page: Page, viewer: str, url: str) -> None:
    """Bring the viewer to the point where it waits for a file."""
    page.goto(url)
    if viewer == "netron":
        page.get_by_role("button", name="Accept").click()  # Its cookie notice.
        page.wait_for_selector("body.welcome:not(.spinner)")
    page.wait_for_selector("input[type=file]", state="attached")
    page.wait_for_timeout(500)  # Lets start-up work finish.


def open_once(
    viewer: str, file: Path, views: int, timeout: float, skip_webgl: bool
) -> list[Result]:
    """One result per view, ending early at the first view that fails."""
    results: list[Result] = []

    def collect(message: ConsoleMessage) -> None:
        if message.text.startswith("probe "):
            results.append(json.loads(message.text.removeprefix("probe ")))

    with host(viewer) as url, fresh_page() as page:
        page.on("console", collect)
        page.add_init_script(f"{PROBE}\ninstallProbe(...{json.dumps([viewer, skip_webgl])});")
        load(page, viewer, url)
        start = time.monotonic()
        try:
            page.locator("input[type=file]").first.set_input_files(file, timeout=1000 * timeout)
            while len(results) < views and all(r["status"] == "ok" for r in results):
                if time.monotonic() - start > timeout:
                    results.append({"status": "timeout", "seconds": timeout})
                else:
                    page.wait_for_timeout(100)
        except Error as error:
            elapsed = time.monotonic() - start
            status = "timeout" if elapsed >= timeout else "crash"
            results.append({"status": status, "seconds": elapsed, "message": error.message[:200]})
    return results[:views]


def summarize(runs: list[Result]) -> Result:
    """The failure if the last run failed, else the median of every figure."""
    if runs[-1]["status"] != "ok":
        return runs[-1]
    figures = [key for key in runs[-1] if key != "status"]
    medians = {key: statistics.median(run[key] for run in runs) for key in figures}
    return {"status": "ok", "median_s": medians.pop("seconds"), **medians}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--viewer", required=True, help="netron, model-explorer or a loopback URL")
    parser.add_argument("--runs", type=int, default=3, help="a failed run is not repeated")
    parser.add_argument("--timeout", type=float, default=120.0, help="seconds per run")
    skip = "drop WebGL draw calls, which are slow in software: a lower bound for a real GPU"
    parser.add_argument("--skip-webgl", action="store_true", help=skip)
    args = parser.parse_args()
    if args.viewer not in ("netron", "model-explorer") and not is_loopback(args.viewer):
        parser.error("--viewer must be netron, model-explorer or a loopback URL")
    if missing := [str(file) for file in args.files if not file.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    views = ["default", "expanded"] if args.viewer == "model-explorer" else ["default"]
    for file in args.files:
        by_view: dict[str, list[Result]] = {}
        for _ in range(args.runs):
            results = open_once(args.viewer, file, len(views), args.timeout, args.skip_webgl)
            for view, result in zip(views, results, strict=False):
                by_view.setdefault(view, []).append(result)
            if results[-1]["status"] != "ok":
                break
        for view, runs in by_view.items():
            setup = {"viewer": args.viewer, "skip_webgl": args.skip_webgl, "view": view}
            emit(file=file.name, **setup, runs=len(runs), **summarize(runs))


if __name__ == "__main__":
    main()
