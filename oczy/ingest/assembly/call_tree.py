"""A tree of turns from model calls. Each call's history says which earlier answer it goes on from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from oczy.ingest.assembly.calls import Parsed, last_words, parsed
from oczy.ingest.assembly.order import Entry
from oczy.ingest.assembly.turns import Exchange
from oczy.ingest.identity import comparable
from oczy.ingest.nested import nested
from oczy.ingest.shapes import Call, Place

_SAME_START = 100  # characters
CANDIDATES = 50  # bounds the work on an answer that is given thousands of times


@dataclass(eq=False, slots=True)
class Node:
    request: str
    words: str
    exchange: Exchange
    parent: "Node | None"
    place: Place
    entry: Entry[Call] | None = None  # of the call that gave it, without its messages; else it was recalled
    is_done: bool = True
    system: str = ""
    asked: str | None = None  # the request as a later history has it, if the call had a template around it
    calls: int = 0  # that gave this very answer
    first: int = 0
    latest: int = 0  # the numbers of the first call that reached it, and of the last
    children: dict[str, list["Node"]] = field(default_factory=dict)  # by request

    @property
    def time(self) -> float | None:
        return self.entry.time if self.entry else None

    def below(self) -> list["Node"]:
        return [node for own in self.children.values() for node in own]


class CallTree:
    """Takes one group's calls, oldest first, and holds each turn once."""

    def __init__(self) -> None:
        self.top = Node("", "", Exchange(), None, (0, ""))
        self.nodes: list[Node] = []
        self._by_words: dict[str, list[Node]] = {}
        self._by_id: dict[str, Node] = {}
        self._time: float | None = None
        self._at_this_time: set[int] = set()
        self._trims = False  # the client has sent a history without its start
        self._calls = 0

    def add(self, entry: Entry[Call]) -> None:
        said = parsed(entry.item)
        if not said or self._is_repeat(entry, said):
            return
        self._calls += 1
        call, last = entry.item, said.last
        parent = self._by_id.get(call.follows or "") or self.top
        if not last.asked and parent is not self.top and not said.history:  # it goes on with that answer
            last.asked, last.answered = parent.exchange.asked, parent.exchange.answered + last.answered
            said, parent.is_done, parent = (
                said._replace(request=parent.request),
                False,
                parent.parent or self.top,
            )
        parent = self._reach(said.history, parent, (entry.file, entry.place), said.system)
        rivals = parent.children.get(said.request, [])[-CANDIDATES:]
        node = next((it for it in reversed(rivals) if it.is_done and it.words == said.last_words), None)
        node = node or next((it for it in reversed(rivals) if not it.is_done), None)
        if rivals and not said.is_done and not (node and not node.is_done):
            node = node or rivals[-1]  # a step on the way to an answer that is known, or a retry that failed
        else:
            node = node or self._new(parent, last, (entry.file, entry.place), said.system)
            self._answer(node, entry, said)
            node.latest = self._calls
            node.calls += said.is_done
        if call.id:
            self._by_id[call.id] = node

    def _is_repeat(self, entry: Entry[Call], said: Parsed) -> bool:
        """Two files may hold one call."""
        if entry.time != self._time:
            self._time, self._at_this_time = entry.time, set()
        history = tuple((each.request, each.answer) for each in said.history)
        key = hash(
            (history, said.request, said.answer, entry.item.id, entry.item.outcome, repr(entry.item.extra))
        )
        is_repeat = key in self._at_this_time
        self._at_this_time.add(key)
        return is_repeat

    def _new(self, parent: Node, exchange: Exchange, place: Place, system: str) -> Node:
        node = Node(
            comparable(exchange.request), last_words(exchange), exchange, parent, place, system=system
        )
        node.first = node.latest = self._calls
        parent.children.setdefault(node.request, []).append(node)
        self.nodes.append(node)
        self._by_words.setdefault(node.words, []).append(node)
        return node

    def _answer(self, node: Node, entry: Entry[Call], said: Parsed) -> None:
        if node.words != said.last_words:
            self._by_words.setdefault(said.last_words, []).append(node)
        old, call = node.entry and node.entry.item, entry.item._replace(sent=(), received=())
        node.entry = entry._replace(
            item=call._replace(outcome=call.outcome or (old.outcome if old else None))
        )
        node.exchange, node.words, node.is_done = said.last, said.last_words, said.is_done

    def _reach(self, history: Sequence[Exchange], node: Node, place: Place, system: str) -> Node:
        """The turn that a history ends with. Those of it that no call gave are added."""
        if not history:
            return node
        keys = [(comparable(each.request), last_words(each)) for each in history]
        done = 0
        if node is self.top:
            done, node = self._latest_known(keys) or (0, node)
        for exchange, (request, words) in zip(history[done:], keys[done:], strict=True):
            rivals = node.children.get(request, [])[-CANDIDATES:]
            known = next((it for it in rivals if it.words == words or not it.is_done), None)
            if not known and (known := next((it for it in rivals[::-1] if _is_shown_as(it, words)), None)):
                known.words = words
                self._by_words.setdefault(words, []).append(known)
            elif known and not known.is_done:
                known.exchange, known.words, known.is_done = exchange, words, True
                self._by_words.setdefault(words, []).append(known)
            node = known or self._new(node, exchange, place, system)
        at: Node | None = node
        for exchange, (request, _) in zip(reversed(history), reversed(keys), strict=True):
            if at and at.request != request and request and at.request not in request:
                at.asked = exchange.request
            at = at and at.parent
        return node

    def _latest_known(self, keys: Sequence[tuple[str, str]]) -> tuple[int, Node] | None:
        """A history may lack its start. One that is whole is preferred, since turns can repeat."""
        for done in range(len(keys), 0, -1):
            found = []
            for node in reversed(self._by_words.get(keys[done - 1][1], [])[-CANDIDATES:]):
                at, matched = node, 0
                for request, words in reversed(keys[:done]):
                    if not (at.parent and at.words == words and _overlap(request, at.request)):
                        break
                    at, matched = at.parent, matched + 1
                if matched == done:
                    is_exact = node.request == keys[done - 1][0]
                    found.append(
                        (at is self.top and not self._trims, is_exact, node.first, at is self.top, node)
                    )
            if found:
                *_, is_whole, node = max(found, key=lambda each: each[:3])
                if is_whole or done == len(keys) or keys[0][0] not in self.top.children:
                    self._trims = self._trims or not is_whole
                    return done, node
        return None


def _overlap(one: str, other: str) -> bool:
    return one in other or other in one


def _is_shown_as(node: Node, words: str) -> bool:
    """A client may unwrap an answer from JSON, add its sources or cut it, before it sends it back."""
    if not (node.entry and node.words and words) or node.children:
        return False
    shown = node.exchange.answered[-1]
    if isinstance(data := nested(shown), dict):
        return any(isinstance(each, str) and comparable(each) == words for each in data.values())
    return words.startswith(node.words[:_SAME_START])
