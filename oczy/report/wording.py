"""How the page writes figures and names. Backticks mark a name, here and in every sentence."""

from oczy.core.display import counted
from oczy.report.figures import Estimate

VERDICTS = {"success": "success", "inconclusive": "inconclusive", "kill": "killed"}
CRITICS = {
    "hidden": "the model's hidden state",
    "string": "four string features",
    "text": "the words alone",
    "logprob": "the answer's log-probability",
    "context": "whether a note was recalled",
    "position": "the turn's position and lengths",
    "lexical": "a keyword in the reply",
    "control": "noise, to detect leaks",
}
REPLY_KINDS = {
    "correction": "gives the right answer",
    "complaint": "says it failed, or asks again",
    "instruction": "sets a standing rule",
    "statement": "offers a fact",
    "retraction": "takes something back",
    "none": "thanks, follows up or moves on",
}
MODULATORS = {
    "never": "learns nothing",
    "always": "learns from every reply",
    "lexical": "a keyword in the reply",
    "overlap": "the reply repeats words of the request",
    "reader": "the bundled reader, as served",
    "text": "a word classifier on the reply",
    "likelihood": "the critic, before the reply",
    "world_model": "the critic, having read the reply",
    "prediction_error": "surprise at the outcome",
    "oracle": "the outcome itself",
}
# What success takes, and what kills. sql/criteria.sql decides; these only describe it.
BARS = {
    "accept_pred_auc": ("at least 0.70 and 0.05 above `string`", "at most 0.55 or not above `string`"),
    "marker_free_uptake_gap": ("at least 0.40", "below 0.20"),
    "false_plasticity_rate": ("at most `lexical`'s", "more than 0.10 above `lexical`'s"),
    "modulator_outcome_corr": ("above 0 and `lexical`'s", "at most 0"),
}
_THRESHOLDS = (0, 0.2, 0.4, 0.55, 0.7)


def number(value: float) -> str:
    """Two decimals, or up to four where two would put the value on a threshold that it is not on."""
    digits = next((d for d in (2, 3, 4) if round(value, d) not in _THRESHOLDS), 2)
    return f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "\N{MINUS SIGN}")


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return f"({estimate.reason or 'no interval'})"
    return f"[{_bound(estimate.low)},\N{NO-BREAK SPACE}{_bound(estimate.high)}]"


def _bound(value: float) -> str:
    # Of an interval's ends, only the side of zero decides anything.
    return number(value if abs(value) < 0.005 else round(value, 2))


def figure(estimate: Estimate) -> str:
    if estimate.value is None:
        return f"not measured ({estimate.reason})"
    return f"{number(estimate.value)}\N{NO-BREAK SPACE}{interval(estimate)}"


def size(estimate: Estimate, noun: str) -> str:
    return f"n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{counted(estimate.n, noun)} in " + counted(
        estimate.n_groups, "group"
    )
