"""The two claims and the leak check in plain sentences. The verdicts are the stored ones."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from oczy.report.figures import Estimate, Figures
from oczy.report.wording import BARS, figure, size

BASELINES = {
    "text": "the words alone",
    "logprob": "the model's own confidence",
    "context": "knowing whether a note was recalled",
}
_MEANINGS = BASELINES | {"position": "the turn's position and lengths alone"}
_CONFOUNDED = (
    " Where a turn lies in its conversation, and how long it is, predict these labels so well that "
    "the hidden state may be reading no more than that."
)
_ALL_BEATEN = "words, the model's confidence, or knowing whether a note was recalled"


@dataclass(frozen=True)
class Part:
    verdict: str
    finding: str
    shortfall: str  # what to say of the claim if this part does not succeed
    rival: str = ""  # ends that sentence; parts that fall short alike share one


@dataclass(frozen=True)
class Claim:
    title: str
    question: str
    verdict: str
    why: str
    parts: list[Part]
    size: str
    badge: str = "success"
    answer: str = "Yes, in this run."


def predictive_claim(
    figures: Figures, baselines: Iterable[str] = BASELINES, beaten: str = _ALL_BEATEN
) -> Claim:
    auc, string = (figures.of("accept_pred_auc", critic) for critic in ("hidden", "string"))
    finding = (
        f"The `hidden` critic's AUC is {figure(auc)}; that of simple features (`string`) is {figure(string)}."
    )
    parts = [_criterion(figures, "accept_pred_auc", "hidden", "its AUC", finding, rival=string)]
    parts += [_lead(figures.of("critic_auc_delta", name), "AUC", name, _MEANINGS[name]) for name in baselines]
    question = "Does the hidden state foresee a correction better than the text does?"
    why = (
        f"The hidden state picks out the answers that will be corrected. It does so better than the {beaten}."
    )
    verdict = figures.verdict("predictive_claim", "hidden").verdict
    claim = _judged(
        figures, Claim("Predictive claim", question, verdict, why, parts, size(auc, figures.unit))
    )
    position, lead = (figures.of(metric, "position") for metric in ("accept_pred_auc", "critic_auc_delta"))
    if position.low is not None and lead.low is not None and position.low > 0.5 and lead.low <= 0:
        return replace(claim, why=claim.why + _CONFOUNDED)
    return claim


def behavioural_claim(figures: Figures) -> Claim:
    uptake, gap, over_text, over_always = (
        figures.of(metric, "world_model", "stripped")
        for metric in ("uptake", "marker_free_uptake_gap", "uptake_gap_vs_text", "uptake_gap_vs_always")
    )
    taken_up = (
        f"On replies without keywords, uptake with the critic (`world_model`) is {figure(uptake)}. Its gap "
        f"to a keyword list (`lexical`) is {figure(gap)}; to `text` it is {figure(over_text)}."
    )
    claim = _behavioural(figures, taken_up)
    parts = [*claim.parts, _lead(over_always, "uptake", "always", "learning from every reply")]
    replayed = "world_model" in figures.ranked("uptake", "stripped")
    counts = f"{size(uptake, 'probe')}; {claim.size}"
    return _judged(figures, replace(claim, parts=parts if replayed else [], size=counts))


def behavioural_claim_without_probes(figures: Figures) -> Claim:
    uptake = figures.of("uptake", "world_model", "stripped")
    return _judged(figures, _behavioural(figures, f"Uptake is {figure(uptake)}."))


def _behavioural(figures: Figures, taken_up: str) -> Claim:
    rate, lexical = (figures.of("false_plasticity_rate", arm, "marked") for arm in ("world_model", "lexical"))
    false = (
        f"Its false plasticity, the share of accepted turns that it learns from, is {figure(rate)}; "
        f"`lexical`'s is {figure(lexical)}."
    )
    parts = [
        _criterion(figures, "marker_free_uptake_gap", "world_model", "its gap to `lexical`", taken_up),
        _criterion(figures, "false_plasticity_rate", "world_model", "its false plasticity", false, lexical),
    ]
    question = (
        "Does the critic take up corrections that have no keyword, and not learn more from other turns?"
    )
    # The claim can succeed while a plain word classifier does as well, which the reader must not miss.
    over_text = _standing(
        figures.of("uptake_gap_vs_text", "world_model", "stripped"), "a word classifier (`text`)"
    )
    why = (
        "With the critic as its signal, the assistant takes up such corrections, and learns from "
        f"accepted turns no more often than with keywords. Its uptake {over_text}."
    )
    verdict = figures.verdict("behavioural_claim", "world_model").verdict
    return Claim("Behavioural claim", question, verdict, why, parts, size(rate, "accepted turn"))


def leak_check(figures: Figures) -> Claim:
    verdict, auc = figures.verdict("leak_check", "control").verdict, figures.of("accept_pred_auc", "control")
    found = f"The AUC of a critic fed only noise (`control`) is {figure(auc)}"
    badge, answer, why = {
        "success": ("passed", "No leak was found.", f"{found}, which does not beat chance."),
        "inconclusive": ("inconclusive", "A leak could not be checked for.", f"{found}."),
        "kill": (
            "failed",
            "This run leaks, so neither claim can succeed.",
            f"{found}, and even its 99% interval lies above chance (0.5).",
        ),
    }[verdict]
    return Claim("Leak check", "", verdict, why, [], size(auc, figures.unit), badge, answer)


def _judged(figures: Figures, claim: Claim) -> Claim:
    """From a claim worded as a success to one that says what fell short, if anything did."""
    if claim.verdict == "success":
        return claim
    rivals: dict[str, list[str]] = {}
    for part in claim.parts:
        if part.verdict == claim.verdict:
            rivals.setdefault(part.shortfall, []).append(part.rival)
    causes = [shortfall + " or ".join(filter(None, names)) for shortfall, names in rivals.items()]
    if not claim.parts:
        causes = ["`world_model` was not replayed"]
    if figures.verdict("leak_check", "control").verdict == "kill":
        causes.insert(0, "the run leaks")
    why = " ".join(f"{cause[0].upper()}{cause[1:]}." for cause in causes)
    if claim.verdict == "kill":
        return replace(claim, why=why, badge="killed", answer="No, not in this run.")
    return replace(claim, why=why, badge=claim.verdict, answer="This run does not show it.")


def _criterion(
    figures: Figures, metric: str, subject: str, name: str, finding: str, rival: Estimate | None = None
) -> Part:
    stored, (success, kill) = figures.verdict(metric, subject), BARS[metric]
    needed = "a gap to `lexical` of " * (metric == "marker_free_uptake_gap")  # its finding has two gaps
    if stored.verdict == "kill":
        shortfall = f"{name} is {kill}, which kills the claim"
    elif stored.too_thin:
        shortfall = f"there is too little evidence: {stored.reason}"
    elif rival is not None and rival.value is None:
        shortfall = f"{name} has nothing to be compared with: {rival.reason}"
    else:
        shortfall = f"{name} misses the bar for success, though not by enough to kill the claim"
    return Part(stored.verdict, f"{finding} Needed: {needed}{success}.", shortfall)


def _lead(difference: Estimate, measure: str, name: str, meaning: str) -> Part:
    clear = difference.low is not None and difference.low > 0
    side = "" if difference.low is None else f", {'' if clear else 'not '}clearly above zero"
    finding = f"Its lead in {measure} over {meaning} (`{name}`) is {figure(difference)}{side}."
    if difference.low is None:
        return Part("inconclusive", finding, f"there is too little evidence: {difference.reason}")
    shortfall = f"its {measure} {_standing(difference, '')}"
    return Part("success" if clear else "inconclusive", finding, shortfall, f"`{name}`")


def _standing(difference: Estimate, rival: str) -> str:
    if difference.low is None or difference.high is None:
        return f"could not be compared with that of {rival}: {difference.reason}"
    if difference.low > 0:
        return f"is clearly above that of {rival}"
    return f"is {'clearly below' if difference.high < 0 else 'not clearly above'} that of {rival}"
