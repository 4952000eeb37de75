import re
import runpy
from pathlib import Path

import pytest
import yaml

from fusiontool.augment.config import AugmentConfig
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.runtime.config import load_config

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data" / "README.md"]


each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    """The language and the text of each block of code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_config_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs" / "config_reference.py"))["reference"]()
    assert (ROOT / "docs" / "config.md").read_text() == reference, "run `make docs`"


@each_page
def test_links_configs_and_make_targets_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for path in re.findall(r"configs/[\w-]+\.yaml", text):
        assert (ROOT / path).exists()
    for goal in re.findall(r"(?:`|^)make (\w+)(?:`|$| +#)", text, re.MULTILINE):
        assert f"\n{goal}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize(
    "text", [text for page in PAGES for language, text in blocks(page) if language == "yaml"]
)
def test_every_config_in_the_docs_is_valid(tmp_path, text):
    (path := tmp_path / "config.yaml").write_text(text)
    keys = yaml.safe_load(text).keys()
    schema = AugmentConfig if keys & {"data", "model"} else HotspotConfig
    assert load_config(schema, path, ["output=runs"]).model_fields_set >= keys
