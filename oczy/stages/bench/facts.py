"""Corrects an assistant on many facts, with no marker, then asks for all of them in other words."""

from collections.abc import Iterator, Sequence
from functools import partial

from oczy.core.markers import has_marker
from oczy.core.resources import bundled
from oczy.core.seeding import rng, shuffled
from oczy.core.settings import Settings
from oczy.core.textfile import read_json
from oczy.experiment.cases import Fact
from oczy.stages.bench.told import Trial, told_rows
from oczy.stages.io import Inputs, Output

NO_ANSWER = "I am not sure."
_UNTAUGHT = 10  # one fact in so many


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    facts = shuffled(inputs.facts, "limit", lambda each: each.src)[: settings.limit]
    templates = wordings(settings)
    trials = {seed: list(_trials(facts, templates, seed)) for seed in settings.seeds}
    out.write("bench_turns", told_rows("facts", trials, settings, inputs.model))


def wordings(settings: Settings) -> list[str]:
    """Of a correction that has no marker, with {label} for its value."""
    families = read_json(bundled("data") / "phrasings" / "chat.json")["corrections"]
    implicit = (each for family in families if family["style"] == "implicit" for each in family["any"])
    return [each for each in implicit if not has_marker(each, settings.markers)] or ["{label}"]


def correcting(fact: Fact, templates: Sequence[str], seed: int) -> tuple[str, str, str]:
    """The conversation in which it is taught."""
    reply = rng(seed, "correction", fact.src).choice(templates).format(label=fact.alt)
    return fact.src, (fact.pred or "").strip() or NO_ANSWER, reply


def _trials(facts: Sequence[Fact], templates: Sequence[str], seed: int) -> Iterator[Trial]:
    for number, fact in enumerate(rng(seed, "facts").sample(facts, len(facts)), 1):
        told = [correcting(fact, templates, seed)] if number % _UNTAUGHT else []
        yield Trial(told, fact.rephrase, partial(_passes, fact), "taught" if told else "untaught", fact.alt)


def _passes(fact: Fact, note: str | None, answer: str) -> bool:
    return fact.rubric.passes(answer)
