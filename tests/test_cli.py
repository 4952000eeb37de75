import subprocess
import sys

from typer.testing import CliRunner

from fusiontool import __version__
from fusiontool.cli.main import app


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"fusiontool {__version__}\n"


def test_a_config_error_needs_no_numerical_library(project):
    project.configure(sampel={})
    arguments = ["-X", "importtime", "-m", "fusiontool", "augment", "fit", project.config]
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 2
    assert "Did you mean 'sample'?" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"numpy", "numba", "torch"}


def test_a_missing_config_is_named(project):
    assert "config.yaml" in project.refused("augment fit")
