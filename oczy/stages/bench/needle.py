"""Writes long turns to a fresh memory, consolidates, and asks for the facts that were buried in them."""

from collections.abc import Iterator
from functools import cache
from itertools import product

from oczy.agent.agent import Agent, Question
from oczy.agent.assembly import Agents
from oczy.agent.memory.notes import Recall
from oczy.agent.prompts import chat_prompt
from oczy.core.progress import progress_bar
from oczy.core.settings import Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.needle import Case, Needle, load_material, turns, write_case
from oczy.model.calls import Message
from oczy.stages.bench.rows import Asked, Row, graded_rows, without_traces
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    material, count = load_material(), cache(inputs.model.reader.count)
    agents = Agents(inputs.model, bundled_reader())
    cases = range(min(settings.needle.cases, settings.limit or settings.needle.cases))
    trials = list(product(settings.seeds, cases, settings.needle.filler_tokens))
    asked: list[Asked] = []
    with progress_bar("needle, recalling", len(trials), "cases") as done:
        for seed, number, tokens in trials:
            case, agent = write_case(material, number, seed), agents.new(settings)
            for request, reply in turns(material, case, seed, tokens, count):
                said = Message("user", request), Message("assistant", "Yes."), Message("user", reply)
                agent.learn(said, 1.0, "correction")
            recalling = {"summaries_only": without_traces(agent, agents), "auto_prefix": agent}
            asked += _questions(
                case, recalling, {"seed": seed, "group_id": case.name, "filler_tokens": tokens}
            )
            done(1)
    out.write("bench_turns", graded_rows("needle", asked, inputs.model))


def _questions(case: Case, recalling: dict[str, Agent], columns: Row) -> Iterator[Asked]:
    def ask(subject: str, request: str, needle: Needle) -> Question:
        messages = [Message("user", request)]
        if subject in recalling:
            return recalling[subject].prepare(messages)
        notes = (Recall(0, "", needle.sentence, 1.0, "snippet"),) if subject == "hand_prefix" else ()
        return Question(chat_prompt(messages, notes), notes)

    for subject in ("none", "hand_prefix", "auto_prefix", "summaries_only"):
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
