import subprocess
import sys

import pytest

from oczy.core.errors import OczyError
from oczy.report.stamp import stamp

HOSTILE = "</title><script>alert(1)</script><!--/oczy:stamp--> \\1 \\g<0> & {{ x }}"


def test_a_stamp_names_the_run_and_leaves_the_rest(whole, parse):
    html = stamp(whole.html, name="first", facts={"Model": "small", "Id": "7"}, invalidated=None)
    page = parse(html)
    assert page.find(".//title").text == "first · oczy report"
    assert [heading.text for heading in page.iter("h1")] == ["first"]
    assert [item.text for item in page.findall(".//header/dl/div/*")] == ["Model", "small", "Id", "7"]
    assert page.find("body")[0].tag == "header"
    assert html.partition("<main>")[2] == whole.html.partition("<main>")[2]
    assert whole.page.find(".//title").text == whole.page.find(".//h1").text == "oczy report"


@pytest.mark.parametrize(("reason", "shown"), [("answers leaked", "answers leaked"), ("", "no reason")])
def test_a_withdrawn_run_says_so_first_and_in_its_title(whole, parse, reason, shown):
    page = parse(stamp(whole.html, name="first", facts={}, invalidated=reason))
    banner, title = page.find("body")[0].words, page.find(".//title").text
    assert banner.startswith("This result is withdrawn.") and shown in banner
    assert title.startswith("WITHDRAWN") and shown in title


def test_hostile_text_stays_text_and_a_second_stamp_replaces_the_first(whole, parse):
    html = stamp(whole.html, name=HOSTILE, facts={HOSTILE: "\udcff"}, invalidated=HOSTILE)
    page = parse(html.encode().decode())
    assert page.find(".//script") is None
    assert page.find(".//h1").text == page.find(".//header//dt").text == HOSTILE
    assert page.find("body")[0].words.endswith(HOSTILE)
    again = {"name": "second", "facts": {}, "invalidated": None}
    assert stamp(html, **again) == stamp(whole.html, **again)


def test_another_page_is_refused():
    with pytest.raises(OczyError, match="not an oczy report"):
        stamp("<title>mine</title>", name="first", facts={}, invalidated=None)


def test_it_imports_nothing_heavy():
    script = "import sys, oczy.report.stamp; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "oczy.report.stamp" in loaded
    assert not {"altair", "duckdb", "jinja2", "numpy", "pydantic", "vl_convert"} & set(loaded)
