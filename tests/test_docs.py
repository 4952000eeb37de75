import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data" / "README.md"]


def test_the_config_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs" / "config_reference.py"))["reference"]()
    assert (ROOT / "docs" / "config.md").read_text() == reference, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_configs_exist(page):
    text = page.read_text()
    targets = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    targets += [ROOT / path for path in re.findall(r"configs/[\w-]+\.yaml", text)]
    assert [target for target in targets if not target.exists()] == []
