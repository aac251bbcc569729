"""The sentences of the verdicts, on made-up figures that sql/ then judges."""

import re

import polars as pl
import pytest
from support import verdicts_of

from oczy.core.resources import bundled
from oczy.report.claims import behavioural_claim, leak_check, predictive_claim
from oczy.report.figures import Estimate, Figures, Verdict
from oczy.report.wording import BARS, figure

AUC, GAP, FALSE = "accept_pred_auc", "marker_free_uptake_gap", "false_plasticity_rate"
PASSING = {
    (AUC, "hidden", None): 0.81,
    (AUC, "string", None): 0.60,
    (AUC, "control", None): 0.50,
    ("critic_auc_delta", "text", None): 0.11,
    ("critic_auc_delta", "logprob", None): 0.12,
    ("critic_auc_delta", "context", None): 0.13,
    ("uptake", "world_model", "stripped"): 0.66,
    (GAP, "world_model", "stripped"): 0.52,
    ("uptake_gap_vs_text", "world_model", "stripped"): 0.23,
    ("uptake_gap_vs_always", "world_model", "stripped"): 0.24,
    (FALSE, "world_model", "marked"): 0.10,
    (FALSE, "lexical", "marked"): 0.18,
}


def figures(changes, prompts=20):
    estimates = {}
    for key, usual in PASSING.items():
        value = changes.get(key[:2], usual)
        missing = Estimate(reason="one class only")
        estimates[key] = missing if value is None else Estimate(value, value - 0.05, value + 0.05, 90, 9)
    rows = [(*key, e.value, e.low, e.high, e.low, e.n, e.n_groups, e.reason) for key, e in estimates.items()]
    names = ["metric", "subject", "condition", "value", "ci_low", "ci_high", "ci99_low", "n", "n_groups"]
    summary = pl.DataFrame(rows, [*names, "reason"], orient="row").cast({"reason": str})
    summary = summary.with_columns(slice=pl.lit("all"), rarer_class_prompts=prompts)
    found = verdicts_of(summary)
    return Figures(estimates, {}, {row[:2]: Verdict(*row[2:]) for row in found}, frozenset(), [], [0])


def plain(text):
    return " ".join(text.replace("`", "").replace("\N{MINUS SIGN}", "-").split())


def test_a_success_gives_the_figure_and_interval_of_every_part():
    passing = figures({})
    for claim, values in [
        (predictive_claim(passing), [0.81, 0.60, 0.11, 0.12, 0.13]),
        (behavioural_claim(passing), [0.66, 0.52, 0.23, 0.10, 0.18, 0.24]),
    ]:
        assert claim.answer.startswith("Yes")
        assert {part.verdict for part in claim.parts} == {"success"}
        said = re.findall(r"\S+ \[.*?\]", plain(" ".join(part.finding for part in claim.parts)))
        assert said == [f"{v:.2f} [{v - 0.05:.2f}, {v + 0.05:.2f}]" for v in values]
    assert leak_check(passing).answer == "No leak was found."


@pytest.mark.parametrize(
    ("claim", "changes", "badge", "why"),
    [
        (predictive_claim, {(AUC, "hidden"): 0.68}, "inconclusive", "Its AUC misses the bar"),
        (predictive_claim, {(AUC, "hidden"): 0.52}, "killed", "Its AUC is at most 0.55 or not above string"),
        (predictive_claim, {(AUC, "hidden"): None}, "inconclusive", "too little evidence: one class only"),
        (predictive_claim, {("critic_auc_delta", "context"): 0.05}, "inconclusive", "not clearly above"),
        (
            predictive_claim,
            {("critic_auc_delta", "text"): -0.2},
            "inconclusive",
            "clearly below that of text",
        ),
        (predictive_claim, {(AUC, "control"): 0.6}, "inconclusive", "The run leaks."),
        (behavioural_claim, {(AUC, "control"): 0.6}, "inconclusive", "The run leaks."),
        (behavioural_claim, {(GAP, "world_model"): 0.3}, "inconclusive", "gap to lexical misses the bar"),
        (behavioural_claim, {(GAP, "world_model"): 0.1}, "killed", "gap to lexical is below 0.20"),
        (behavioural_claim, {(FALSE, "world_model"): 0.5}, "killed", "false plasticity is more than 0.10"),
        (behavioural_claim, {(FALSE, "lexical"): None}, "inconclusive", "nothing to be compared with"),
        (behavioural_claim, {("uptake_gap_vs_always", "world_model"): 0.0}, "inconclusive", "that of always"),
    ],
)
def test_a_null_result_reads_as_one_and_gives_its_one_cause(claim, changes, badge, why):
    told = claim(figures(changes))
    assert told.badge == badge
    assert (
        told.answer == {"killed": "No, not in this run.", "inconclusive": "This run does not show it."}[badge]
    )
    assert why in plain(told.why)
    assert ". " not in told.why


def test_baselines_that_were_not_beaten_share_a_sentence():
    level = {("critic_auc_delta", name): 0.0 for name in ("text", "context")}
    assert (
        plain(predictive_claim(figures(level)).why) == "Its AUC is not clearly above that of text or context."
    )


def test_a_high_auc_on_few_prompts_says_why_it_does_not_count():
    assert "fewer than 20 distinct prompts" in predictive_claim(figures({}, prompts=19)).why


@pytest.mark.parametrize(
    ("gap", "said"),
    [
        (0.2, "is clearly above"),
        (0.0, "is not clearly above"),
        (-0.2, "is clearly below"),
        (None, "could not"),
    ],
)
def test_a_behavioural_success_says_how_the_word_classifier_did(gap, said):
    claim = behavioural_claim(figures({("uptake_gap_vs_text", "world_model"): gap}))
    assert claim.verdict == "success"
    assert f"Its uptake {said}" in claim.why


@pytest.mark.parametrize(
    ("auc", "badge", "said"), [(0.6, "failed", "leaks"), (None, "inconclusive", "not be")]
)
def test_a_leak_check_that_does_not_pass(auc, badge, said):
    check = leak_check(figures({(AUC, "control"): auc}))
    assert check.badge == badge
    assert said in check.answer


@pytest.mark.parametrize(
    ("estimate", "written"),
    [
        (Estimate(0.698, 0.002, 0.904), "0.698 [0.002, 0.90]"),
        (Estimate(0.7, -0.0, 0.702), "0.70 [0.00, 0.70]"),
        (Estimate(-0.25, reason="too few groups"), "-0.25 (too few groups)"),
        (Estimate(reason="one class only"), "not measured (one class only)"),
    ],
)
def test_rounding_never_hides_the_side_of_a_threshold(estimate, written):
    assert plain(figure(estimate)) == written


@pytest.mark.parametrize("metric", BARS)
def test_the_described_bars_have_the_numbers_that_sql_tests(metric):
    source = (bundled("sql") / "criteria.sql").read_text()
    tests = re.search(rf"when '{metric}' then {{\s*'success':(.*)\n\s*'kill':(.*)", source).groups()
    for described, tested in zip(BARS[metric], tests, strict=True):
        assert re.findall(r"\b0[.\d]*", described) == re.findall(r"\b0[.\d]*", tested)
