"""Reports of the fake run and of thin and hostile ones, parsed into trees."""

from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree.ElementTree import Element, TreeBuilder

import polars as pl
import pytest
from support import stored_tables

from oczy.core.settings import Settings
from oczy.pipeline.building import build, inputs_from
from oczy.pipeline.graph import CURRICULUM

*_, METRICS, REPORT = CURRICULUM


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

    def report(built, split="all", *, remeasure=False):
        settings = Settings(split=split, metrics={"resamples": 100})
        artifacts = {name: built[name] for name in ("rollout", "critic", "replay")}
        measures = tmp_path_factory.mktemp("metrics") if remeasure else built["metrics"]
        if remeasure:
            build(METRICS, settings, inputs_from(artifacts), measures)
        artifacts["metrics"] = measures
        out = tmp_path_factory.mktemp("report")
        build(REPORT, settings, inputs_from(artifacts), out)
        html = (out / "report.html").read_text(encoding="utf-8")
        tables = {table.name: pl.read_parquet(file) for table, file in stored_tables(artifacts).items()}
        return SimpleNamespace(
            path=out / "report.html",
            html=html,
            page=parse(html),
            artifacts=artifacts,
            settings=settings,
            **tables,
        )

    return report


@pytest.fixture(scope="session")
def whole(fake_run, report_of):
    return report_of(fake_run)


@pytest.fixture(scope="session", params=["all", "dev", "test"])
def each_split(request, fake_run, report_of, whole):
    return whole if request.param == "all" else report_of(fake_run, request.param, remeasure=True)
