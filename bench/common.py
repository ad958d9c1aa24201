"""Shared by the benchmark scripts: test data, JSON output and a loopback-only browser."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray
from playwright.sync_api import Page, sync_playwright

Floats = NDArray[np.float32]

LOOPBACK = "127.0.0.1"
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    # Also stops what request routing cannot see, such as preconnect hints.
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}, EXCLUDE localhost",
    # Software compositing and WebGL, so that a machine's GPU does not decide the figures.
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
]


def emit(**fields: Any) -> None:
    """Print one JSON line, with floats cut to four significant digits."""
    rounded = {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in fields.items()}
    print(json.dumps(rounded), flush=True)


def realistic_weights(rng: np.random.Generator, rows: int, fan_in: int, gain: float) -> Floats:
    """Gaussian, std gain/sqrt(fan_in), with log-normal row scales and 0.05% sixfold outliers."""
    weights = rng.standard_normal((rows, fan_in), dtype=np.float32)
    spread = rng.lognormal(0, 0.4, (rows, 1))
    weights *= (spread * gain / np.sqrt(fan_in * np.mean(spread**2))).astype(np.float32)
    weights.flat[rng.integers(weights.size, size=rng.binomial(weights.size, 5e-4))] *= 6
    return weights


def random_inputs(runner: Any, count: int) -> list[dict[str, Floats]]:
    """`count` seeded standard-normal samples for a LiteRT signature runner."""
    rng = np.random.default_rng(0)
    shapes = {name: tuple(info["shape"]) for name, info in runner.get_input_details().items()}
    return [
        {name: rng.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}
        for _ in range(count)
    ]


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in (LOOPBACK, "localhost")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serve(directory: Path) -> Iterator[str]:
    """Serve a directory on a free loopback port and yield its URL."""
    handler = partial(QuietHandler, directory=str(directory))
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def fresh_page() -> Iterator[Page]:
    """A page in a new headless Chromium that aborts every non-loopback request."""
    executable = os.environ.get("CHROMIUM")  # Otherwise Playwright's own.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS) as browser,
    ):
        context = browser.new_context(viewport={"width": 1440, "height": 900})
        context.route(lambda url: not is_loopback(url), lambda route: route.abort())
        yield context.new_page()
