"""How each benchmark's figures are laid out, in the terminal and in the report."""

from collections.abc import Iterable
from typing import NamedTuple

BYTES = "bytes_held"
COSTS = ("weights_prompt_tokens", "weights_bytes")  # counts, and not shares


class BenchLayout(NamedTuple):
    title: str
    about: str
    condition: str  # what the `condition` column holds
    subjects: dict[str, str]
    metrics: dict[str, str]  # the first is the headline
    slices: dict[str, str]  # of the headline
    conditions: tuple[str | None, ...] = (None,)
    unit: str = "probe"

    def ordered(self, arms: Iterable[tuple[str, str | None]]) -> list[tuple[str, str | None]]:
        """Subjects with their conditions, once each."""
        found = set(arms)
        return [(one, other) for one in self.subjects for other in self.conditions if (one, other) in found]


_ASSISTANTS = {
    "plain": "the model alone",
    "nearest": "every message is stored, and the nearest by cosine goes into the prompt",
    "served": "the assistant of `oczy serve`",
}
GATE = BenchLayout(
    "Gate",
    "No note is in the prompt. `paraphrase` are requests that the model wrote for each note, and that the "
    "adapter was not trained on. `unrelated` are general and coding questions.",
    "questions",
    {"plain": _ASSISTANTS["plain"], "adapter": "the model with the adapter"},
    {"gate_accuracy": "Questions answered right", "gate_gap": "Accuracy minus the plain model's"},
    {},
    ("paraphrase", "unrelated"),
    unit="question",
)
LAYOUTS = {
    "chat": BenchLayout(
        "Everyday chats",
        "Each case's conversations are heard as the endpoint hears them. Then its question opens a new one. "
        "A case passes if both the answer and what was recalled are right.",
        "",
        _ASSISTANTS,
        {"chat_accuracy": "Cases passed", "chat_gap": "Cases passed, minus those of `nearest`"},
        {"category": "kind"},
        unit="case",
    ),
    "facts": BenchLayout(
        "Many facts",
        "One user corrects nine in ten of the facts, with no marker. Then all are asked in other words.",
        "",
        _ASSISTANTS,
        {
            "fact_accuracy": "Taught facts answered right",
            "fact_gap": "Accuracy minus that of `nearest`",
            "stray_note_rate": "Untaught facts for which a note was recalled",
        },
        {},
        unit="question",
    ),
    "code": BenchLayout(
        "Code for an unknown library",
        "One user corrects the assistant on each of a library's conventions. Then other tasks that need them "
        "open new conversations, and the answers' code is run against tests. `controls` need no convention.",
        "tasks",
        {
            "plain": _ASSISTANTS["plain"],
            "nearest": _ASSISTANTS["nearest"],
            "taught": _ASSISTANTS["served"],
            "ceiling": "is handed the task's own correction, and no other",
        },
        {
            "code_accuracy": "Tasks whose test passed",
            "code_gap": "Tasks passed, minus the plain model's",
            "code_gap_vs_nearest": "Tasks passed, minus those of `nearest`",
            "code_recall": "Tasks for which their own correction was recalled",
            "code_note_rate": "Tasks for which any note was recalled",
        },
        {"category": "kind"},
        ("conventions", "controls"),
        unit="task",
    ),
    "weights": BenchLayout(
        "Notes and weights",
        "One user corrects the assistant, and its notes are consolidated. Then every question opens a new "
        "conversation, and is answered freely. `untaught` are like questions, where no taught value may be "
        "given. `first_night` are the first night's facts in paraphrase, after the last night.",
        "questions",
        {
            "plain": _ASSISTANTS["plain"],
            "notes": _ASSISTANTS["served"],
            "adapter": "the adapter of `oczy consolidate`, with every note deleted",
            "both": "the adapter and the notes",
            "fine_tuned": "the same LoRA, trained to answer each request with the correction's text",
        },
        {
            "weights_accuracy": "Questions answered right",
            "weights_gap": "Accuracy minus the plain model's",
            "weights_gap_vs_fine_tuned": "Accuracy minus that of `fine_tuned`",
            COSTS[0]: "Tokens in a prompt",
            COSTS[1]: "Bytes held",
        },
        {},
        (
            *("same_question", "paraphrase", "untaught", "first_night"),
            *("facts", "conventions", "instructions", "untouched", "unrelated"),
        ),
        unit="question",
    ),
    "memory": BenchLayout(
        "Memories",
        "Each memory holds the whole conversation, with keywords stripped from the replies. "
        "`oracle` reads the outcome, `world_model` is the reply reader, and `reply_only` is that reader "
        "without the answer-time inputs.",
        "modulator",
        {
            "none": "keeps nothing",
            "semantic": "found by meaning and words, and judged by the matcher",
            "notes": "raw notes, found by their words",
            "hippocampus": "the same, consolidated into summaries",
            "slots": "the model's states choose among a word's senses",
            "index": "the differentiable fact index",
            "slots_index": "slots, with the index's score added",
            "terms": "sets of terms with learned weights",
        },
        {
            "accuracy": "Probes passed",
            "gap_vs_notes": "Accuracy minus that of `notes`",
            "note_accuracy": "Probes that the recalled note alone would pass",
            "forgetting": "Accuracy lost by the end of the conversation",
            "accuracy_at_end": "Accuracy at the end, of the probes that need no history",
            "accuracy_without_traces": "The same once the raw traces are deleted",
            "false_note_rate": "Accepted turns that were learned from",
            "gap_vs_reply_only": "Accuracy that the answer-time inputs add",
            BYTES: "Bytes held",
        },
        {"lesson_set": "lesson set", "category": "category"},
        ("oracle", "world_model", "reply_only"),
    ),
    "cortex": BenchLayout(
        "Steering",
        "Control vectors in place of the note in the prompt, and beside it, with keywords stripped from the "
        "replies. `oracle` and `prediction_error` read the outcome.",
        "modulator",
        {
            "none": "learns nothing",
            "cortex": "the warm and cold state alone",
            "contrastive": "the recalled note as a control vector, and no note in the prompt",
            "prefix": "the recalled note in the prompt",
            "cortex_prefix": "the note and the state",
        },
        {
            "cortex_accuracy": "Probes passed",
            "steering_gap": "Accuracy minus that of the same agent without steering",
            "cortex_uptake": "Transfer probes passed",
            "cortex_gap_vs_lexical": "Uptake minus that under `lexical`",
            "cortex_gap_vs_text": "Uptake minus that under `text`",
        },
        {},
        ("oracle", "world_model", "prediction_error", "text", "lexical"),
    ),
    "needle": BenchLayout(
        "Needles in long turns",
        "Three facts are buried in two long turns, and one is corrected in the second. They are asked for "
        "after consolidation, directly and in paraphrase. Both turns are written at full plasticity, so this "
        "tests the memory and not the critic.",
        "",
        {
            "none": "no note",
            "summaries_only": "what memory recalls once its raw traces are deleted",
            "auto_prefix": "what memory recalls",
            "hand_prefix": "the right sentence: the ceiling",
        },
        {
            "recall": "Facts answered right",
            "recall_gap": "Recall minus the ceiling's",
            "co_recall": "Cases with all facts right",
            "co_recall_gap": "Co-recall minus the ceiling's",
        },
        {"length": "tokens of filler", "category": "phrasing", "marker": "marker on the corrected fact"},
        unit="question",
    ),
    "qa": BenchLayout(
        "Open questions",
        "An agent that `oracle` taught the curriculum, and the plain model, answer in their own words.",
        "questions",
        {"plain": "the model alone", "taught": "the model with its memory"},
        {
            "qa_accuracy": "Questions answered right",
            "qa_gap": "Accuracy minus the plain model's",
            "qa_note_rate": "Questions for which a note was recalled",
        },
        {"category": "topic"},
        ("taught_facts", "unrelated"),
        unit="question",
    ),
}
