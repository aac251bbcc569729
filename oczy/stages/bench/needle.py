"""Writes long turns to a fresh memory, consolidates, and asks for the facts that were buried in them."""

from collections.abc import Iterator
from functools import cache
from itertools import product

from oczy.agent.agent import Agent, Question
from oczy.agent.assembly import Agents
from oczy.agent.prompts import meaning_prompt
from oczy.core.progress import progress_bar
from oczy.core.settings import Settings
from oczy.experiment.needle import Case, Needle, load_material, turns, write_case
from oczy.stages.bench.rows import Asked, Row, graded_rows
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    material, agents, count = load_material(), Agents(inputs.model), cache(inputs.model.reader.count)
    cases = range(min(settings.needle.cases, settings.limit or settings.needle.cases))
    trials = list(product(settings.seeds, cases, settings.needle.filler_tokens))
    asked: list[Asked] = []
    with progress_bar("needle, recalling", len(trials), "cases") as done:
        for seed, number, tokens in trials:
            case, agent = write_case(material, number, seed), agents.new(settings)
            for request, reply in turns(material, case, seed, tokens, count):
                agent.learn(request, reply, signal=1.0)
            agent.consolidate()
            asked += _questions(case, agent, {"seed": seed, "group_id": case.name, "filler_tokens": tokens})
            done(1)
    out.write("bench_turns", graded_rows("needle", asked, inputs.model))


def _questions(case: Case, agent: Agent, columns: Row) -> Iterator[Asked]:
    def ask(subject: str, request: str, needle: Needle) -> Question:
        if subject in ("auto_prefix", "summaries_only"):
            return agent.ask(request)
        note = needle.sentence if subject == "hand_prefix" else None
        return Question(meaning_prompt(request, note), note)

    for subject in ("none", "hand_prefix", "auto_prefix", "summaries_only"):
        if subject == "summaries_only" and agent.memory:
            agent.memory.delete_traces()
        for needle in case.needles:
            for phrasing, rubric in needle.rubrics.items():
                own = {
                    "subject": subject,
                    "category": phrasing,
                    "marked": case.marked if needle.corrected else None,
                    "request": rubric.request,
                    "expected": rubric.expected,
                }
                yield Asked(ask(subject, rubric.request, needle), rubric.passes, columns | own)
