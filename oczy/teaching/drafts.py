"""Each correction as the draft of a lesson: with its value, or with the reason why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass

from oczy.agent.agent import Agent
from oczy.agent.kinds import Read
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.notes import Note
from oczy.agent.thread import Thread
from oczy.agent.values import FindSpans, Value, corrected_values
from oczy.core.progress import progress_bar
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.core.words import words
from oczy.experiment.lessons import Episode, Probe
from oczy.store.digests import digest
from oczy.teaching.messages import Judged

REASONS = {
    "complaint": "a complaint, which does not say what is right",
    "no_reply": "labelled corrected, but with no reply",
    "instruction": "an instruction, which needs a pattern",
    "retraction": "a retraction, which gives no new value",
    "context": "the request is long, empty or rests on earlier turns",
    "no_value": "no clear value in the reply",
    "outdated": "later updated or retracted",
}
_REQUEST_CHARACTERS = 600
_REPLY_CHARACTERS = 1200  # about what the span model reads
_BATCH = 32


@dataclass
class Draft:
    id: str  # it starts with a word, so that no spreadsheet takes it for a number or a date
    turn_id: str
    group: str
    exchange: Exchange  # the request and answer that the reply is about, which may be earlier ones
    reason: str | None  # why it is not graded: a key of REASONS
    note: Note | None
    value: Value | None = None

    def episode(self, exchange: Exchange, expected: str, **more: object) -> Episode:
        """With a retention probe, which is graded as the request itself is."""
        request, answer, reply = exchange
        own = {"id": self.id, "group": self.group, "teaches": "fact", "corrected_label": expected}
        said = {"initial_request": request, "default_response": answer, "correction_utterance": reply}
        episode = Episode.model_validate(own | said | more)
        probe = Probe(**episode.as_probe.model_dump(exclude={"category"}), category="retention")
        return episode.model_copy(update={"probes": (probe,)})


def draft_lessons(
    dataset: str, messages: Sequence[Judged], settings: Settings, read: Read, find: FindSpans
) -> list[Draft]:
    """A memory that is never saved hears the corrections in order, and so shows which still hold."""
    matcher = Matcher()
    roomy = settings.agent.model_copy(update={"capacity": len(messages) + 1})
    agent = Agent(settings, Memory(roomy, matcher), matcher, read)
    heard = [each for each in messages if each.corrected or each.kind == "retraction"]
    drafts: list[Draft] = []
    with progress_bar("lessons", len(heard), "corrections") as done:
        for start in range(0, len(heard), _BATCH):
            batch = [(each, _draft(dataset, each, agent)) for each in heard[start : start + _BATCH]]
            if unsettled := [draft for _, draft in batch if draft.reason in (None, "context")]:
                values = corrected_values([draft.exchange for draft in unsettled], find, settings.markers)
                for draft, value in zip(unsettled, values, strict=True):
                    draft.value = value
                    draft.reason = draft.reason or (None if value and value.is_clear else "no_value")
            drafts += [draft for each, draft in batch if each.corrected]
            done(len(batch))
    _settle(drafts)
    return drafts


def _draft(dataset: str, message: Judged, agent: Agent) -> Draft:
    logged, kind, reply = message.logged, message.kind, message.exchange.reply
    note = agent.learn(logged.messages, 1.0, kind).note if kind in ("correction", "retraction") else None
    thread = Thread(logged.messages, agent.matcher)
    referred = thread.referred_to() if thread.last > 1 and reply.strip() else None
    turn = max(thread.last - 1, 0) if referred is None else referred
    request = note.request if note and note.request else thread.request(turn)
    reason: str | None = None
    if kind != "correction":
        reason = kind or ("complaint" if reply.strip() else "no_reply")
    elif request != thread.texts[turn] or len(request) > _REQUEST_CHARACTERS or not words(request):
        reason = "context"
    elif len(reply) > _REPLY_CHARACTERS:
        reason = "no_value"
    asked = [at for at, each in enumerate(logged.messages) if each.role == "user"][turn - thread.last - 1]
    answer = next((it.content for it in logged.messages[asked + 1 : asked + 2] if it.role == "assistant"), "")
    own_id, group = f"turn_{digest([dataset, logged.turn.turn_id])[:16]}", logged.turn.conversation_id
    return Draft(own_id, logged.turn.turn_id, group, Exchange(request, answer, reply), reason, note)


def _settle(drafts: Sequence[Draft]) -> None:
    """Of two corrections of one thing, the later holds. If they agree, both do, as one group."""
    by_note = {draft.note.id: draft for draft in drafts if draft.note}
    latest: dict[tuple[str, ...], Draft] = {}
    for draft in reversed(drafts):
        if draft.reason or not draft.value or not draft.note:
            continue
        retired_by = draft.note.retired_by
        later = latest.setdefault(tuple(words(draft.exchange.request)), draft)
        successor = by_note.get(retired_by or 0) if later is draft else later
        if successor and successor.reason != "outdated" and _agrees(draft.value, successor):
            draft.group = successor.group
        elif successor or retired_by:
            draft.reason = "outdated"


def _agrees(value: Value, later: Draft) -> bool:
    return later.value is not None and words(later.value.expected) == words(value.expected)
