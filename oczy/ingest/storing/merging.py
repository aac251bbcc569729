"""Lines an assembled conversation up with what the dataset holds of it."""

from collections.abc import Callable, Sequence

from oczy.core.display import quoted
from oczy.datasets.dataset import Dataset
from oczy.ingest.assembly.turns import lack
from oczy.ingest.identity import comparable, text_digest, turn_key
from oczy.ingest.shapes import Arrival, Chat, Place, Row, Turn
from oczy.ingest.storing.earlier import stored_as_rows
from oczy.ingest.storing.naming import name_conversation, said_in_row, was_stored_verbatim
from oczy.ingest.storing.placement import is_same, place_turns, sequel_of
from oczy.ingest.storing.stored import StoredTurns
from oczy.ingest.storing.timeline import Timeline
from oczy.ingest.storing.writing import Writer

Turns = list[Arrival | None]
Reject = Callable[[Place | str, str], None]  # a turn's place, or one within its conversation; the cause
_TABLES = (
    "CREATE TEMP TABLE copies (file, text, rest, copy, PRIMARY KEY (file, text, rest)) WITHOUT ROWID",
    "CREATE INDEX temp.copies_by_number ON copies (file, text, copy)",
)


class Merger:
    def __init__(self, dataset: Dataset, writer: Writer) -> None:
        self._dataset = dataset
        self._db = dataset.db
        self._writer = writer
        self.timeline = Timeline(self._db, writer)
        self.forgotten = 0  # turns
        self.continued = 0  # conversations
        self.leads = 0  # conversations whose first answer has no request
        self._has_earlier_rows = bool(self._db.execute("SELECT 1 FROM earlier_rows").fetchone())
        for statement in _TABLES:
            self._db.execute(statement)

    def is_stored(self, conversation_id: str) -> bool:
        return bool(self._stored(conversation_id).end) or self._dataset.has_forgotten(conversation_id)

    def add_row(self, file: int, row: Row) -> None:
        """Rows of one file with the same text are one turn only if they agree in every other column too."""
        if not (turn := row.turn):
            return
        if row.verbatim and was_stored_verbatim(
            self._dataset, said_in_row(turn), said_in_row(_with(turn, row.verbatim))
        ):
            turn = _with(turn, row.verbatim)
        keys = [
            file,
            text_digest(*(text for _, text in said_in_row(turn))),
            text_digest(turn.outcome or "", turn.extra or ""),
        ]
        self._db.execute(
            "INSERT OR IGNORE INTO copies VALUES "
            "(?1, ?2, ?3, coalesce((SELECT max(copy) + 1 FROM copies WHERE file = ?1 AND text = ?2), 0))",
            keys,
        )
        found = self._db.execute("SELECT copy FROM copies WHERE file = ? AND text = ? AND rest = ?", keys)
        self._add_unnamed(
            name_conversation(self._dataset, said_in_row(turn), found.fetchone()[0]), [Arrival(turn)]
        )

    def add(self, chat: Chat, reject: Reject, fallback_id: str | None = None) -> None:
        if rows := self._as_earlier_rows(chat):
            for name, arrival in rows:
                self._add_unnamed(name, [arrival])
            return None
        if not chat.conversation_id:
            if not any(chat.turns):
                return reject("", lack(chat))
            chat = self._unnamed_as_stored(chat)
            name = name_conversation(self._dataset, chat.opening, name=fallback_id)
            self._note_responses(chat, name)
            return self._add_unnamed(name, chat.turns)
        stored = self._stored(self._earlier_id(chat))
        self._note_responses(chat, stored.id)
        if self._is_forgotten(stored.id, chat.turns):
            return None
        turns = self._named_as_stored(chat, stored) if stored.end else list(chat.turns)
        present = [each for each in turns if each]
        if (lead := chat.lead) and not chat.is_whole:
            is_placed = any(each.turn.answer == lead.answer for each in present[:1])
            self.leads += not (is_placed or stored.containing(lead))
        if not present:
            return None if any(chat.turns) or self._is_asked(chat, stored) else reject("", lack(chat))
        if present[0].position is not None:
            return self._add_numbered(stored.id, present, reject)
        if stored.end and len(present) == len(turns):
            if self.timeline.add_timed(stored, present, may_regenerate=chat.has_history):
                return None
            stored = self.timeline.with_room_before(stored, present) if chat.has_history else stored
        return self._add_in_order(stored, chat, turns, reject)

    def _as_earlier_rows(self, chat: Chat) -> list[tuple[str, Arrival]] | None:
        may_be = self._has_earlier_rows and (chat.conversation_id or chat.has_history)
        return (
            stored_as_rows(self._dataset, chat)
            if may_be and not self.is_stored(chat.conversation_id or "")
            else None
        )

    def _note_responses(self, chat: Chat, conversation_id: str) -> None:
        for each in chat.response_ids:
            self._db.execute("INSERT OR IGNORE INTO response_ids VALUES (?, ?)", [each, conversation_id])

    def _stored(self, conversation_id: str) -> StoredTurns:
        return StoredTurns(self._db, conversation_id)

    def _is_forgotten(self, conversation_id: str, turns: Sequence[Arrival | None]) -> bool:
        forgotten = self._dataset.has_forgotten(conversation_id)
        self.forgotten += sum(map(bool, turns)) * forgotten
        return forgotten

    def _earlier_id(self, chat: Chat) -> str:
        own = chat.conversation_id or ""
        earlier = self._db.execute("SELECT conversation_id FROM earlier_ids WHERE id = ?", [own]).fetchone()
        first = next(filter(None, chat.turns), None)
        is_there = earlier and first and self._stored(earlier[0]).find(turn_key(first.turn), 0)
        return str(earlier[0]) if is_there or (earlier and self._dataset.has_forgotten(earlier[0])) else own

    def _unnamed_as_stored(self, chat: Chat) -> Chat:
        """Format 1 stored reasoning and injected text. Such a conversation goes on under that text."""
        if not (chat.verbatim and was_stored_verbatim(self._dataset, chat.opening, chat.verbatim.opening)):
            return chat
        return chat.verbatim

    def _named_as_stored(self, chat: Chat, stored: StoredTurns) -> Turns:
        """Under the texts that are stored, and with a turn of which two imports hold half each."""
        if chat.verbatim and len(chat.verbatim.turns) != len(chat.turns):
            own = {turn_key(each.turn) for each in chat.turns if each}
            others = {turn_key(each.turn) for each in chat.verbatim.turns if each} - own
            chat = chat.verbatim if any(stored.find(key, 0) for key in others) else chat
        turns = [each and _as_stored(each, stored) for each in chat.turns]
        last = stored.turn(stored.end - 1)
        if chat.lead and not chat.is_whole and last:
            if known := stored.containing(chat.lead):
                return turns or [Arrival(_with(chat.lead, known[:2]))]
            if last.next_request and not any(stored.find(turn_key(each.turn), 0) for each in turns if each):
                halves = chat.lead._replace(request=last.next_request)
                return [Arrival(halves if turns else halves._replace(next_request=chat.unanswered)), *turns]
        return turns

    def _is_asked(self, chat: Chat, stored: StoredTurns) -> bool:
        """Keeps a lone request as the reply to the conversation's last turn, unless it is known."""
        last = stored.turn(stored.end - 1)
        if not (last and chat.unanswered):
            return False
        known = stored.has_request(chat.unanswered)
        turn = Turn(last.request, last.answer, next_request=None if known else chat.unanswered)
        self._writer.keep(stored, stored.end - 1, Arrival(turn))
        return True

    def _add_unnamed(self, conversation_id: str, turns: Sequence[Arrival | None]) -> None:
        if not self._is_forgotten(conversation_id, turns):
            stored = self._stored(conversation_id)
            for position, each in enumerate(turns):
                if each:
                    self._writer.keep(stored, position, _as_stored(each, stored) if stored.end else each)

    def _add_numbered(self, conversation_id: str, turns: Sequence[Arrival], reject: Reject) -> None:
        for each in turns:
            stored, position, turn = self._stored(conversation_id), each.position or 0, each.turn
            old, is_last = stored.turn(position), position == stored.end - 1
            if not old or is_same(
                old, turn, stored_is_last=is_last, turn_is_last=position == turns[-1].position
            ):
                self._writer.keep(stored, position, each)
            elif comparable(old.request) != comparable(turn.request):
                reject(
                    each.place or "",
                    f"turn {quoted(f'{conversation_id}:{position}')} is stored with other text",
                )
            elif not stored.discarded(turn, position) and (is_last or _replaces(each, old)):
                self._writer.discard(stored, position, position + 1)
                self._writer.keep(stored, position, each)
            else:
                for branch in ([turn], *each.discarded):
                    self._writer.keep_discarded(stored, position, branch)
                self._writer.keep(stored, position, Arrival(old))

    def _add_in_order(self, stored: StoredTurns, chat: Chat, turns: Turns, reject: Reject) -> None:
        while True:
            texts = [each and each.turn for each in turns]
            placement = place_turns(stored, texts, is_whole=chat.is_whole, has_history=chat.has_history)
            if not placement.fork:
                break
            turns = self._settle_fork(stored, turns, *placement.fork)
            stored = self._stored(stored.id)
        self.continued += placement.is_guess
        for number, (each, position) in enumerate(zip(turns, placement.positions, strict=True), 1):
            if each and position is not None:
                # A time says nothing of a turn that its text has placed after others.
                self._writer.keep(stored, position, each._replace(time=None) if stored.end else each)
            elif each:
                reject(
                    each.place or f"turn {number}",
                    f"conversation {quoted(stored.id)} is stored with other text at this point; "
                    "to keep both, give this one another id",
                )

    def _settle_fork(self, stored: StoredTurns, turns: Turns, index: int, position: int) -> Turns:
        """One request has two answers. The one that the user went on from stays, or else the newer."""
        own, old = [each for each in turns[index:] if each], stored.turn(position)
        assert old
        sequel, old_sequel = sequel_of([each and each.turn for each in turns], index), stored.sequel(position)
        goes_on = bool(sequel) and comparable(sequel or "") != comparable(old_sequel or "")
        is_new = not all(stored.discarded(each.turn, position) for each in own)
        is_new = is_new or (_replaces(own[0], old) and not old_sequel)  # the user has turned back to it
        if is_new and (goes_on or not old_sequel or (_replaces(own[0], old) and not sequel)):
            self._writer.discard(stored, position, stored.end)
            for at, each in enumerate(turns[index:], position):
                if each and (slot := stored.discarded(each.turn, position)):
                    self._writer.restore(stored, slot, at)
            self._writer.keep(self._stored(stored.id), position, own[0])
            self._writer.arrived -= 1 + sum(map(len, own[0].discarded))  # it is placed again, with the rest
            return turns
        lost = own if goes_on else own[:1]
        branch = [each.turn for each in lost]
        for other in (branch if goes_on else [branch[0]._replace(next_request=None)], *own[0].discarded):
            self._writer.keep_discarded(stored, position, other)
        return [*turns[:index], Arrival(old), *([] if goes_on else turns[index + 1 :])]


def _with(turn: Turn, texts: tuple[str, str]) -> Turn:
    return turn._replace(request=texts[0], answer=texts[1])


def _replaces(arrival: Arrival, old: Turn) -> bool:
    return any(turn_key(branch[0]) == turn_key(old) for branch in arrival.discarded)


def _as_stored(arrival: Arrival, stored: StoredTurns) -> Arrival:
    if not (arrival.verbatim or arrival.is_recalled) or stored.find(turn_key(arrival.turn), 0):
        return arrival
    if arrival.verbatim and stored.find(text_digest(*arrival.verbatim), 0):
        return arrival._replace(turn=_with(arrival.turn, arrival.verbatim))
    fuller = stored.containing(arrival.turn) if arrival.is_recalled else None
    return arrival._replace(turn=_with(arrival.turn, fuller[:2])) if fuller else arrival
