import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from fusiontool.cli.main import app

CONFIGS = Path(__file__).parent.parent / "configs"


class Project:
    """A folder with one config, driven through the command line."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "config.yaml"
        self.output = folder / "out"

    def configure(self, **values):
        self.config.write_text(yaml.safe_dump({"output": "out", **values}, sort_keys=False))
        return self

    def invoke(self, command, *overrides):
        group, name, *flags = command.split()
        settings = [word for override in overrides for word in ("--set", override)]
        arguments = [group, name, str(self.config), *flags, *settings]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def run(self, command, *overrides):
        """Run a command that must succeed, and return its JSON summary."""
        result = self.invoke(f"{command} --json", *overrides)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def refused(self, command, *overrides):
        """Run a command that must exit with 2, and return its message."""
        result = self.invoke(command, *overrides)
        assert result.exit_code == 2, result.output
        return result.stderr


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def measured():
    if not os.environ.get("FUSIONTOOL_DATA"):
        pytest.skip("FUSIONTOOL_DATA is not set")
    return Path(os.environ["FUSIONTOOL_DATA"]).resolve()


@pytest.fixture
def shipped(project):
    """Point the project at one of the configs in configs/, with its own output folder."""

    def use(name):
        values = yaml.safe_load((CONFIGS / name).read_text())
        return project.configure(**{**values, "output": "out"})

    return use


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium. Outside CI its absence skips the test."""
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver) and not os.environ.get("CI"):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("headless", "disable-gpu", "disable-background-networking", "disable-sync"):
        options.add_argument(f"--{flag}")
    options.add_argument("--disable-component-update")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as window:
        window.set_window_size(1200, 900)
        yield window
