"""Reports of the fake run and of thin and hostile ones, parsed into trees."""

from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree.ElementTree import Element, TreeBuilder

import polars as pl
import pytest

from oczy.pipeline import _only
from oczy.settings import Settings
from oczy.stages import metrics, report
from oczy.stages.inputs import Inputs
from oczy.store.schemas import TABLES


class Node(Element):
    @property
    def words(self):
        return " ".join("".join(self.itertext()).replace("\N{MINUS SIGN}", "-").split())

    def by_id(self, name):
        return self.find(f".//*[@id='{name}']")


class _Parser(HTMLParser):
    """Fails on tags that do not nest."""

    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder(element_factory=Node)

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag in ("meta", "br"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


@pytest.fixture(scope="session")
def parse():
    def parsed(html):
        parser = _Parser()
        parser.feed(html)
        return parser.tree.close()

    return parsed


@pytest.fixture(scope="session")
def report_of(tmp_path_factory, parse):
    """Calls the report stage with only the inputs and settings that it may read."""

    def build(built, split="all", *, remeasure=False):
        settings = _only(Settings(split=split, metrics={"resamples": 100}), ("split", "metrics"))
        artifacts = {name: built[name] for name in ("rollout", "critic", "replay")}
        measures = tmp_path_factory.mktemp("metrics") if remeasure else built["metrics"]
        if remeasure:
            metrics.build(settings, Inputs(artifacts), measures)
        artifacts["metrics"] = measures
        out = tmp_path_factory.mktemp("report")
        report.build(settings, Inputs(artifacts), out)
        html = (out / "report.html").read_text(encoding="utf-8")
        tables = {
            t.name: pl.read_parquet(artifacts[t.stage] / t.file) for t in TABLES if t.stage in artifacts
        }
        return SimpleNamespace(
            path=out / "report.html",
            html=html,
            page=parse(html),
            artifacts=artifacts,
            settings=settings,
            **tables,
        )

    return build


@pytest.fixture(scope="session")
def whole(fake_run, report_of):
    return report_of(fake_run)


@pytest.fixture(scope="session", params=["all", "dev", "test"])
def each_split(request, fake_run, report_of, whole):
    return whole if request.param == "all" else report_of(fake_run, request.param, remeasure=True)
