"""Tests the adapter, as llama.cpp runs it, and decides whether it may be served."""

from functools import partial
from typing import Any

from oczy.consolidation import GGUF_FILE
from oczy.consolidation.asking import Asker
from oczy.consolidation.examples import Example
from oczy.consolidation.gate import Trial, note_results, trials, verdict
from oczy.core.settings import Settings
from oczy.experiment.questions import TOPICS, load_questions
from oczy.stages.io import Inputs, Output
from oczy.store.schemas import BENCH_TURNS


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    notes, writer, tokens = inputs.notes, inputs.model.trainable, settings.gate.answer_tokens
    examples = [Example(**row) for row in inputs.read("examples", "adapter_examples").iter_rows(named=True)]
    questions = (each for topic in TOPICS for each in load_questions(topic, settings.gate.questions))
    asked = notes, examples, [(each.request, each.passes) for each in questions]
    clip = partial(inputs.model.reader.clip, tokens=settings.agent.note_tokens)
    tried = list(trials(*asked, Asker(writer, inputs.deadline), tokens, adapted=False, clip=clip))
    with writer.adapted(inputs.artifacts["adapter"] / GGUF_FILE) as adapted:
        tried += trials(*asked, Asker(adapted, inputs.deadline), tokens, adapted=True)
    results = list(note_results(notes, examples, tried))
    out.write("adapter_notes", results)
    out.write("adapter_gates", [verdict(tried, [each["took"] for each in results], settings.gate)._asdict()])
    out.write("bench_turns", (_row(number, each) for number, each in enumerate(tried)))


def _row(number: int, trial: Trial) -> dict[str, Any]:
    is_unrelated = trial.note_id is None
    return BENCH_TURNS.blank | {
        "turn_id": f"gate-{number}",
        "bench": "gate",
        "subject": "adapter" if trial.adapted else "plain",
        "phase": "final",
        "kind": "probe",
        "group_id": f"gate:{trial.request}" if is_unrelated else f"note:{trial.note_id}",
        "category": "unrelated" if is_unrelated else "paraphrase",
        "request": trial.request,
        "answer": trial.answer.text,
        "answer_cut": trial.answer.cut,
        "outcome": "accepted" if trial.passed else "corrected",
        "label_source": "grader",
    }
