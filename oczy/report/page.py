"""Assembles the report. The same artifacts and split always give the same bytes."""

import base64
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from oczy.display import counted
from oczy.report import claims, panels, wording
from oczy.report.charts import to_svg
from oczy.report.figures import read_figures
from oczy.report.text import printable, shortened
from oczy.report.turns import list_turns
from oczy.results.measure import measured
from oczy.settings import Settings

FORMAT = 1
TEMPLATES = Path(__file__).parent / "templates"


def render(artifacts: Mapping[str, Path], settings: Settings) -> str:
    with measured(artifacts, settings, only=["sampled_turns"]) as connection:
        figures = read_figures(connection)
        prediction = panels.prediction_panels(connection, figures)
        behaviour = panels.behaviour_panels(connection, figures)
        turn_lists = list_turns(connection, figures, settings.split)
    return fill(
        "report.html.jinja",
        settings,
        figures=figures,
        claims=[claims.predictive_claim(figures), claims.behavioural_claim(figures)],
        leak=claims.leak_check(figures),
        prediction=prediction,
        behaviour=behaviour,
        accuracies=[] if figures.on_logs else panels.accuracy_panels(figures),
        aucs=[] if figures.on_logs else panels.auc_panels(figures),
        turn_lists=turn_lists,
    )


def fill(template: str, settings: Settings, **content: object) -> str:
    style = (TEMPLATES / "report.css").read_text(encoding="utf-8")
    page = _environment().get_template(template)
    return printable(
        page.render(
            format=FORMAT,
            style=Markup(style),
            style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
            split=settings.split,
            resamples=settings.metrics.resamples,
            wording=wording,
            **content,
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "prose": _prose,
        "svg": lambda chart: Markup(to_svg(chart)),
        "counted": counted,
        "shortened": shortened,
    }
    return environment


def _prose(sentence: str) -> Markup:
    """For the page's own sentences, never users' text: names are set as code, and figures stand out."""
    marked = re.sub(r"`(\w+)`", r"<code>\1</code>", str(escape(sentence)))
    return Markup(re.sub(r"(\S+)\xa0(\[.*?\])", r'<b>\1</b>&nbsp;<span class="ci">\2</span>', marked))
