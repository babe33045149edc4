"""The manual's examples run, its links lead somewhere, and it names everything exported."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


# Spark's page is run by Spark's tests, which have a cluster.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != "spark.md"], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)


def test_the_readme_shows_what_its_example_prints(capsys):
    exec(examples(PAGES[0])[0], {})
    assert f"```text\n{capsys.readouterr().out}```" in PAGES[0].read_text("utf-8")


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text("utf-8"))
    lost = [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))]
    assert lost == []


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


@pytest.mark.parametrize(
    "module", ["", ".client", ".dashboard", ".logs", ".prometheus", ".river", ".sklearn", ".spark"]
)
def test_the_reference_names_every_export(module):
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = importlib.import_module(f"stream_assess{module}").__all__
    assert [name for name in names if f"`{name}" not in reference] == []
