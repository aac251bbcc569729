"""Writes the report of a run on logs, which have no probes, no notes and no lesson sets."""

from oczy.core.settings import Settings
from oczy.metrics.measure import measured
from oczy.report import claims, panels
from oczy.report.figures import read_figures
from oczy.report.page import write_page
from oczy.report.turns import LOG_LISTINGS, list_turns
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    with measured(inputs.tables, settings, only=["sampled_turns"]) as connection:
        figures = read_figures(connection, "turn")
        if "position" in figures.ranked("accept_pred_auc"):
            baselines, beaten = ["text", "position"], "words, or than the turn's position and lengths"
        else:  # a run that was stored without that baseline
            baselines, beaten = ["text"], "words, but it was not tested against position and lengths"
        predictive = claims.predictive_claim(figures, baselines, beaten)
        replies = panels.reply_roc_panel(connection, figures, "with a label")
        write_page(
            out.folder,
            "logs.html.jinja",
            settings,
            figures=figures,
            claims=[predictive, claims.behavioural_claim_without_probes(figures)],
            leak=claims.leak_check(figures),
            prediction=panels.prediction_panels(
                connection, figures, " and ".join(f"`{it}`" for it in baselines)
            ),
            behaviour=[replies, panels.false_plasticity_panel(figures)],
            turn_lists=[list_turns(connection, figures, each, settings.split) for each in LOG_LISTINGS],
        )
