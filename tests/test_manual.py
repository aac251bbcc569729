"""The manual agrees with the product. The tutorial's commands are run in test_tutorial.py."""

import re
import shlex
from collections import Counter

import pytest
from support import oczy
from typer.main import get_command

from docs.generator import views
from docs.generator.pages import pages
from oczy.cli import app
from oczy.cli.listing import TASKS
from oczy.core.resources import PACKAGE
from oczy.pipeline.configure import DEFAULTS

ROOT = PACKAGE.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
COMMANDS = get_command(app).commands
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def links(page):
    """Each as its file and its anchor."""
    for target in re.findall(r'(?:\]\(|src=")([^)"\s]+)', FENCED.sub("", PAGES[page])):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_current():
    stale = [name for name, text in pages().items() if PAGES[ROOT / "docs/reference" / name] != text]
    assert stale == [], "run make docs"


def test_a_column_that_is_not_explained_stops_the_generator(monkeypatch):
    types = views._types()
    types["scores"]["p_doubt"] = "DOUBLE"
    monkeypatch.setattr(views, "_types", lambda: types)
    with pytest.raises(LookupError, match=r"for scores: it lacks \['p_doubt'\]"):
        pages()


def test_every_link_leads_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {target for target, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_every_command_that_is_shown_has_its_flags_and_settings():
    blocks = [
        text for page in PAGES.values() for kind, text in FENCED.findall(page) if kind in ("sh", "console")
    ]
    lines = re.findall(r"^(?:\$ )?oczy (.*)", "\n".join(blocks), re.MULTILINE)
    assert len(lines) > 50
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        given = COMMANDS[name].make_context(name, arguments).params
        assert {each.partition("=")[0] for each in given.get("overrides") or ()} <= set(DEFAULTS), line


def test_help_lists_every_command_once_under_its_task_in_a_whole_sentence(tmp_path):
    assert Counter(name for names in TASKS.values() for name in names) == Counter(list(COMMANDS))
    printed = oczy(tmp_path / "home", "--help").stdout
    assert re.search(r"^Teach an assistant:\n  teach +Give .*\.\n  serve ", printed, re.MULTILINE)
    assert "..." not in printed.partition("Options:")[2]
