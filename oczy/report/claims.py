"""The two claims and the leak check in plain sentences. The verdicts are the stored ones."""

from dataclasses import dataclass

from oczy.report.figures import Estimate, Figures
from oczy.report.wording import BARS, figure, size

_BASELINES = {
    "text": "the words alone",
    "logprob": "the model's own confidence",
    "context": "knowing whether a note was recalled",
}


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
    badge: str
    answer: str
    why: str
    parts: list[Part]
    size: str


def predictive_claim(figures: Figures) -> Claim:
    auc, string = (figures.of("accept_pred_auc", critic) for critic in ("hidden", "string"))
    finding = (
        f"The `hidden` critic's AUC is {figure(auc)}; that of simple features (`string`) is {figure(string)}."
    )
    parts = [_criterion(figures, "accept_pred_auc", "hidden", "its AUC", finding, rival=string)]
    for name in ("text",) if figures.on_logs else _BASELINES:
        parts.append(_lead(figures.of("critic_auc_delta", name), "AUC", name, _BASELINES[name]))
    rivals = (
        "words, which are the one such baseline that logs have."
        if figures.on_logs
        else "words, the model's confidence, or knowing whether a note was recalled."
    )
    return _claim(
        figures,
        figures.verdict("predictive_claim", "hidden").verdict,
        title="Predictive claim",
        question="Does the hidden state foresee a correction better than the text does?",
        success="The hidden state picks out the answers that will be corrected. It does so better than the "
        + rivals,
        parts=parts,
        counts=size(auc, figures.unit),
    )


def behavioural_claim(figures: Figures) -> Claim:
    uptake, gap, over_text, over_always = (
        figures.of(metric, "world_model", "stripped")
        for metric in ("uptake", "marker_free_uptake_gap", "uptake_gap_vs_text", "uptake_gap_vs_always")
    )
    rate, lexical = (figures.of("false_plasticity_rate", arm, "marked") for arm in ("world_model", "lexical"))
    taken_up = (
        f"On replies without keywords, uptake with the critic (`world_model`) is {figure(uptake)}. Its gap "
        f"to a keyword list (`lexical`) is {figure(gap)}; to `text` it is {figure(over_text)}."
    )
    if figures.on_logs:
        taken_up = f"Uptake is {figure(uptake)}."
    false = (
        f"Its false plasticity, the share of accepted turns that it learns from, is {figure(rate)}; "
        f"`lexical`'s is {figure(lexical)}."
    )
    parts = [
        _criterion(figures, "marker_free_uptake_gap", "world_model", "its gap to `lexical`", taken_up),
        _criterion(figures, "false_plasticity_rate", "world_model", "its false plasticity", false, lexical),
        _lead(over_always, "uptake", "always", "learning from every reply"),
    ]
    # The claim can succeed while a plain word classifier does as well, which the reader must not miss.
    against_text = f"Its uptake {_standing(over_text, 'a word classifier (`text`)')}."
    replayed = "world_model" in figures.ranked("uptake", "stripped")
    return _claim(
        figures,
        figures.verdict("behavioural_claim", "world_model").verdict,
        title="Behavioural claim",
        question="Does the critic take up corrections that have no keyword, and not learn more from "
        "other turns?",
        success="With the critic as its signal, the assistant takes up such corrections, and learns from "
        f"accepted turns no more often than with keywords. {against_text}",
        parts=parts[:2] if figures.on_logs else parts if replayed else [],
        counts=f"{size(uptake, 'probe')}; " * (not figures.on_logs) + size(rate, "accepted turn"),
    )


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
    return Claim("Leak check", "", verdict, badge, answer, why, [], size(auc, figures.unit))


def _claim(
    figures: Figures,
    verdict: str,
    *,
    title: str,
    question: str,
    success: str,
    parts: list[Part],
    counts: str,
) -> Claim:
    if verdict == "success":
        return Claim(title, question, verdict, "success", "Yes, in this run.", success, parts, counts)
    rivals: dict[str, list[str]] = {}
    for part in parts:
        if part.verdict == verdict:
            rivals.setdefault(part.shortfall, []).append(part.rival)
    causes = [shortfall + " or ".join(filter(None, names)) for shortfall, names in rivals.items()]
    if not parts:
        causes, counts = ["`world_model` was not replayed"], ""
    if figures.verdict("leak_check", "control").verdict == "kill":
        causes.insert(0, "the run leaks")
    why = " ".join(f"{cause[0].upper()}{cause[1:]}." for cause in causes)
    badge, answer = (
        ("killed", "No, not in this run.") if verdict == "kill" else (verdict, "This run does not show it.")
    )
    return Claim(title, question, verdict, badge, answer, why, parts, counts)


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
