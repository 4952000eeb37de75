"""Follow the docs as a user would: from a built wheel, in a clean environment and a new folder."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pandas as pd
import pytest

from tests.test_docs import PAGES, ROOT, blocks

pytestmark = pytest.mark.manual

WALK_THROUGHS = [ROOT / "docs" / f"{group}-walkthrough.md" for group in ("augment", "hotspot")]
# What live.md calls `camera`: an iterable of frames in Python, and a program in the shell.
CAMERA = "import numpy\ncamera = numpy.full((3, 1024, 1280), 600, 'u2')\n"
SHELL = "set -euo pipefail\ncamera() { head -c $((3 * 1024 * 1280 * 2)) /dev/zero; }\n"


class Reader:
    """Types each page's commands and code, and saves the configs that have a name."""

    def __init__(self, programs, folder):
        self.folder = folder
        inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self._variables = {**inherited, "PATH": f"{programs}{os.pathsep}{os.defpath}"}

    def run(self, *command):
        options = {"cwd": self.folder, "env": self._variables, "capture_output": True, "text": True}
        done = subprocess.run(command, **options)
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        return done.stdout

    def follow(self, page):
        printed = ""
        for language, text in blocks(page):
            if language == "yaml" and (name := re.match(r"# (\S+\.yaml)\n", text)):
                (self.folder / name[1]).write_text(text)
            elif language == "python":
                printed += self.run("python", "-c", CAMERA + text)
            elif language == "sh" and not text.startswith("make "):
                printed += self.run("bash", "-c", SHELL + text)
        return printed


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    home = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--outdir", home, ROOT], check=True)
    venv.create(home / "venv", with_pip=True)
    reader = Reader(home / "venv" / "bin", tmp_path_factory.mktemp("work"))
    reader.run("pip", "install", *home.glob("*.whl"))
    yield reader
    shutil.rmtree(home)
    shutil.rmtree(reader.folder)


@pytest.fixture(scope="module")
def demonstrated(reader):
    """The Makefile's demo, while nothing but the wheel's own dependencies is installed."""
    reader.run("fusiontool", "examples")
    for arguments in re.findall(r"\t\$\(FUSIONTOOL\) (.*)", (ROOT / "Makefile").read_text()):
        reader.run("fusiontool", *arguments.split())
    return reader.folder / "runs" / "demo"


@pytest.fixture(scope="module")
def walked(reader, demonstrated):
    """What the walk-throughs print. Their files then stand in for the user's own."""
    reader.run("pip", "install", "xarray", "h5netcdf")
    printed, folder = "".join(map(reader.follow, WALK_THROUGHS)), reader.folder
    shutil.copy(demonstrated / "augment" / "simulated" / "shots.h5", folder)
    videos = sorted((demonstrated / "hotspot" / "simulated").glob("*.h5"))
    shutil.copy(videos[0].with_name("labels.csv"), folder)
    shutil.copy(videos[-1], folder / "shot.h5")
    (folder / "videos").mkdir()
    for video in videos[:6]:
        (folder / "videos" / video.name).hardlink_to(video)
    return printed


def test_the_wheel_runs_the_demo_and_brings_the_examples(reader, demonstrated):
    for page in ("augment/report.html", "hotspot/report.html", "hotspot/events.html"):
        assert "data:image/png" in (demonstrated / page).read_text()
    for path in (*ROOT.glob("configs/*"), *ROOT.glob("examples/*")):
        assert (reader.folder / path.relative_to(ROOT)).read_text() == path.read_text()


def test_the_walk_throughs_end_as_they_say(reader, walked):
    assert "aligned_on: the disruption time" in walked
    assert (reader.folder / "runs/demo/benefit/benefit.html").exists()
    alarms = pd.read_csv(reader.folder / "runs/wall/alarms.csv")
    assert walked.count('"event": "alarm"') == alarms["video"].str.endswith("SIM01").sum() > 0


def test_the_other_pages_commands_run(reader, walked):
    pages = [page for page in PAGES if page not in WALK_THROUGHS]
    printed = {page.relative_to(ROOT).as_posix(): reader.follow(page) for page in pages}
    assert "events.html" in printed["README.md"]
    assert printed["docs/live.md"].count('"event": "end"') == 2
    assert "hot_spot" in printed["docs/python.md"]
