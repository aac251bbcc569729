"""The bars of each criterion and claim, on hand-written summaries."""

import polars as pl
import pytest
from support import verdicts_of

PASSING = {
    ("accept_pred_auc", "hidden", None): 0.75,
    ("accept_pred_auc", "string", None): 0.60,
    ("accept_pred_auc", "control", None): 0.50,
    ("critic_auc_delta", "text", None): 0.10,
    ("critic_auc_delta", "logprob", None): 0.10,
    ("critic_auc_delta", "context", None): 0.10,
    ("critic_auc_delta", "position", None): 0.10,
    ("marker_free_uptake_gap", "world_model", "stripped"): 0.50,
    ("uptake_gap_vs_always", "world_model", "stripped"): 0.20,
    ("false_plasticity_rate", "world_model", "marked"): 0.10,
    ("false_plasticity_rate", "world_model", "stripped"): 0.90,
    ("false_plasticity_rate", "lexical", "marked"): 0.20,
    ("modulator_outcome_corr", "world_model", "marked"): 0.80,
    ("modulator_outcome_corr", "lexical", "marked"): 0.30,
}
AUC, GAP, FALSE = "accept_pred_auc", "marker_free_uptake_gap", "false_plasticity_rate"


def verdicts(changes, prompts=20):
    rows = []
    for (metric, subject, condition), usual in PASSING.items():
        value = changes.get((metric, subject), usual)
        low, high = (None, None) if value is None else (value - 0.05, value + 0.05)
        rows.append(
            (
                metric,
                subject,
                condition,
                "all",
                value,
                low,
                high,
                low,
                9,
                9,
                prompts,
                "why" if value is None else None,
            )
        )
    names = [
        "metric",
        "subject",
        "condition",
        "slice",
        "value",
        "ci_low",
        "ci_high",
        "ci99_low",
        "n",
        "n_groups",
    ]
    summary = pl.DataFrame(rows, [*names, "rarer_class_prompts", "reason"], orient="row").cast(
        {"reason": str}
    )
    found = [row for row in verdicts_of(summary) if row[1] in ("hidden", "world_model")]
    return {metric: verdict for metric, _, verdict, _ in found if verdict != "success"}


@pytest.mark.parametrize(
    ("changes", "not_successful"),
    [
        ({}, {}),
        ({(AUC, "hidden"): 0.70, (AUC, "string"): 0.65}, {}),
        ({(AUC, "hidden"): 0.69}, {AUC: "inconclusive", "predictive_claim": "inconclusive"}),
        ({(AUC, "string"): 0.71}, {AUC: "inconclusive", "predictive_claim": "inconclusive"}),
        ({(AUC, "string"): 0.75}, {AUC: "kill", "predictive_claim": "kill"}),
        ({(AUC, "hidden"): 0.55, (AUC, "string"): 0.4}, {AUC: "kill", "predictive_claim": "kill"}),
        ({(AUC, "hidden"): None}, {AUC: "inconclusive", "predictive_claim": "inconclusive"}),
        ({("critic_auc_delta", "context"): 0.05}, {"predictive_claim": "inconclusive"}),
        ({("critic_auc_delta", "position"): 0.05}, {"predictive_claim": "inconclusive"}),
        ({("critic_auc_delta", "text"): None}, {"predictive_claim": "inconclusive"}),
        ({(AUC, "control"): 0.6}, {"predictive_claim": "inconclusive", "behavioural_claim": "inconclusive"}),
        ({(GAP, "world_model"): 0.40}, {}),
        ({(GAP, "world_model"): 0.20}, {GAP: "inconclusive", "behavioural_claim": "inconclusive"}),
        ({(GAP, "world_model"): 0.19}, {GAP: "kill", "behavioural_claim": "kill"}),
        ({(FALSE, "world_model"): 0.20}, {}),
        ({(FALSE, "world_model"): 0.30}, {FALSE: "inconclusive", "behavioural_claim": "inconclusive"}),
        ({(FALSE, "world_model"): 0.31}, {FALSE: "kill", "behavioural_claim": "kill"}),
        ({("uptake_gap_vs_always", "world_model"): 0.01}, {"behavioural_claim": "inconclusive"}),
        ({("modulator_outcome_corr", "world_model"): 0.3}, {"modulator_outcome_corr": "inconclusive"}),
        ({("modulator_outcome_corr", "world_model"): 0.0}, {"modulator_outcome_corr": "kill"}),
    ],
)
def test_bars(changes, not_successful):
    assert verdicts(changes) == not_successful


def test_an_auc_on_few_distinct_prompts_is_inconclusive():
    assert verdicts({}, prompts=19) == {AUC: "inconclusive", "predictive_claim": "inconclusive"}
