"""The review page with over 1000 tracks, in headless Chromium."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from selenium import webdriver

from benchmarks.rows import Row, duration, within
from benchmarks.timing import run, write_config
from benchmarks.videos import simulated

TITLE = "The review page, with over 1000 tracks"
# Milliseconds from a key to the end of the layout that it causes.
PRESS = """
const started = performance.now();
document.body.dispatchEvent(new KeyboardEvent("keydown", {key: arguments[0], bubbles: true}));
document.body.offsetHeight;
return performance.now() - started;
"""


def measure(folder: Path) -> Iterator[Row]:
    simulated(folder, cameras=4, discharges=12, frames=200, width=640, height=512)
    config, page = write_config(folder / "out.yaml", videos="simulated"), folder / "out/review.html"
    run("hotspot", "extract", config)
    usage = run("hotspot", "review", config, "--force")
    yield within(f"`review` writes {page.stat().st_size / 1e6:.0f} MB", usage)
    for job, seconds in _use(page):
        yield Row(job, duration(seconds))


def _use(page: Path) -> Iterator[tuple[str, float]]:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "headless",
        "disable-background-networking",
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        downloads = {"behavior": "allow", "downloadPath": str(page.parent)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        started = time.perf_counter()
        browser.get(page.as_uri())
        yield "Chromium opens it", time.perf_counter() - started
        presses = [browser.execute_script(PRESS, "h") for _ in range(100)]
        yield "A label, the median of 100", np.median(presses) / 1e3
        browser.find_element("id", "rest-harmless").click()
        yield "Saving all", browser.execute_script(PRESS, "s") / 1e3
