"""The docs' links lead somewhere, and the names that they advertise exist and are listed as public."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = ROOT / "docs/python-api.md"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_advertised_name_exists_and_is_listed():
    names = set()
    # The architecture page names what is internal.
    for file in [*set(PAGES) - {ROOT / "docs/architecture.md"}, *(ROOT / "examples").rglob("*.py")]:
        text = file.read_text(encoding="utf-8")
        names |= set(re.findall(r"\bdisweep(?:\.\w+)+", text))
        for module, imported in re.findall(r"^from (disweep[\w.]*) import (.+)$", text, flags=re.MULTILINE):
            names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert "disweep.models.Batch" in names
    listed = API.read_text(encoding="utf-8")
    for name in names:
        pkgutil.resolve_name(name)
        module, _, last = name.rpartition(".")
        assert name in listed or (f"`{last}`" in listed and f"`{module}`" in listed), name
