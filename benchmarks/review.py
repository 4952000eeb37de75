"""The review page with over 1000 tracks, in headless Chromium: `python -m benchmarks.review`."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from selenium import webdriver

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.stages.extract import extract
from fusiontool.hotspot.stages.review import review
from fusiontool.hotspot.stages.simulate import simulate

# Milliseconds from a key to the end of the layout that it causes.
PRESS = """
const started = performance.now();
document.body.dispatchEvent(new KeyboardEvent("keydown", {key: arguments[0], bubbles: true}));
document.body.offsetHeight;
return performance.now() - started;
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        settings = {"cameras": 4, "discharges": 12, "frames": 200, "width": 640, "height": 512}
        config = HotspotConfig(output=name, videos=Path(name) / "simulated", simulate=settings)
        simulate(config)
        extract(config)
        started = time.perf_counter()
        result = review(config)
        seconds, (page,) = time.perf_counter() - started, result.outputs
        size = page.stat().st_size / 1e6
        print(f"{result.summary['shown']} tracks: written in {seconds:.1f} s, {size:.0f} MB")
        _use(page)


def _use(page: Path) -> None:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        downloads = {"behavior": "allow", "downloadPath": str(page.parent)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        started = time.perf_counter()
        browser.get(page.as_uri())
        print(f"Opened in {time.perf_counter() - started:.1f} s")
        presses = [browser.execute_script(PRESS, "h") for _ in range(100)]
        print(f"A label takes {np.median(presses):.0f} ms, and at most {max(presses):.0f} ms")
        browser.find_element("id", "rest-harmless").click()
        print(f"Saving all takes {browser.execute_script(PRESS, 's'):.0f} ms")


if __name__ == "__main__":
    main()
