"""Writes the report of a run on a curriculum."""

from oczy.core.settings import Settings
from oczy.metrics.measure import measured
from oczy.report import claims, panels
from oczy.report.figures import read_figures
from oczy.report.page import write_page
from oczy.report.turns import LISTINGS, list_turns
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    with measured(inputs.tables, settings, only=["sampled_turns", "unmeasured"]) as connection:
        figures = read_figures(connection)
        replies = panels.reply_roc_panel(connection, figures, "of the `oracle` arm")
        predictive, baselines = claims.predictive_claim(figures), "`text`, `logprob` and `context`"
        if connection.execute("FROM unmeasured").fetchall():
            beaten = "words, or knowing whether a note was recalled; the writer gave no log-probabilities"
            predictive = claims.predictive_claim(figures, ["text", "context"], beaten)
            baselines = "`text` and `context`"
        write_page(
            out.folder,
            "report.html.jinja",
            settings,
            figures=figures,
            claims=[predictive, claims.behavioural_claim(figures)],
            leak=claims.leak_check(figures),
            prediction=panels.prediction_panels(connection, figures, baselines),
            behaviour=[*panels.uptake_panels(figures), replies],
            aucs=panels.auc_panels(figures),
            accuracies=panels.accuracy_panels(figures),
            turn_lists=[list_turns(connection, figures, each, settings.split) for each in LISTINGS],
        )
