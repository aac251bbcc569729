"""Conversations from model calls. Each call's history says which earlier answer it goes on from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from oczy.ingest.assembly.asides import are_alike
from oczy.ingest.assembly.calls import Parsed, last_words, parsed, turn_of
from oczy.ingest.assembly.order import Entry
from oczy.ingest.assembly.turns import Exchange
from oczy.ingest.identity import comparable
from oczy.ingest.nested import nested
from oczy.ingest.shapes import Arrival, Call, Chat, Place, Turn

_RETRY_SECONDS = 300
_SAME_START = 100  # characters
_EXAMPLES_FROM = 3  # requests that follow a turn that no call gave
_CANDIDATES = 50  # bounds the work on an answer that is given thousands of times


@dataclass(eq=False, slots=True)
class _Node:
    request: str
    words: str
    exchange: Exchange
    parent: "_Node | None"
    place: Place
    entry: Entry[Call] | None = None  # of the call that gave it, without its messages; else it was recalled
    is_done: bool = True
    system: str = ""
    asked: str | None = None  # the request as a later history has it, if the call had a template around it
    calls: int = 0  # that gave this very answer
    first: int = 0
    latest: int = 0  # the numbers of the first call that reached it, and of the last
    children: dict[str, list["_Node"]] = field(default_factory=dict)  # by request

    def below(self) -> list["_Node"]:
        return [node for own in self.children.values() for node in own]


class CallTree:
    """Takes one group's calls, oldest first, and holds each turn once."""

    def __init__(self) -> None:
        self._top = _Node("", "", Exchange(), None, (0, ""))
        self._nodes: list[_Node] = []
        self._by_words: dict[str, list[_Node]] = {}
        self._by_id: dict[str, _Node] = {}
        self._taken: set[_Node] = set()
        self._time: float | None = None
        self._at_this_time: set[int] = set()
        self._trims = False  # the client has sent a history without its start
        self._calls = 0
        self.left_out: Counter[str] = Counter()  # "branch" or "step"

    def add(self, entry: Entry[Call]) -> None:
        said = parsed(entry.item)
        if not said or self._is_repeat(entry, said):
            return
        self._calls += 1
        call, last = entry.item, said.last
        parent = self._by_id.get(call.follows or "") or self._top
        if not last.asked and parent is not self._top and not said.history:  # it goes on with that answer
            last.asked, last.answered = parent.exchange.asked, parent.exchange.answered + last.answered
            said, parent.is_done, parent = (
                said._replace(request=parent.request),
                False,
                parent.parent or self._top,
            )
        parent = self._reach(said.history, parent, (entry.file, entry.place), said.system)
        rivals = parent.children.get(said.request, [])[-_CANDIDATES:]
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

    def one_conversation(self, conversation_id: str) -> Iterator[Chat]:
        """The longest thread, with those before and after it. Any other is a conversation with no id."""
        self._settle()
        threads = [self._path(max(own, key=lambda it: it.latest)) for own in self._top.children.values()]
        threads.sort(key=lambda path: path[0].first)
        threads = [path for path in threads if path[0].words or path[1:] or path is threads[-1]]
        main = max(threads, key=lambda path: (len(path), bool(path[0].words)))
        kept: list[_Node] = []
        for path in threads:
            is_amid = path[0].first < main[0].latest and main[0].first < path[0].latest
            is_other = len(path) == 1 and not are_alike(path[0].system, main[0].system)
            if path is main or not (is_amid or is_other):
                kept += path
            elif not (is_other and main[1:]):
                yield self._chat(None, path)
            if path[0].calls > 1:  # the user began anew with the same words
                others = (it for it in path[0].below() if it.request != path[1].request)
                yield from (self._chat(None, [path[0], *self._path(it)]) for it in others if it.is_done)
        yield self._chat(conversation_id, kept)
        for node in self._nodes:
            if node.is_done and node not in self._taken:
                self.left_out["branch" if are_alike(node.system, main[0].system) else "step"] += 1

    def every_conversation(self) -> Iterator[tuple[Chat, Call | None]]:
        """With nothing to tie them, threads that part are two conversations. Each with its last call."""
        self._settle()
        for node in self._nodes:
            if not node.children and not self._replacement(node):
                path = [node]
                while (parent := path[-1].parent) and parent is not self._top:
                    path.append(parent)
                yield self._chat(None, path[::-1], ties=False), node.entry and node.entry.item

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

    def _new(self, parent: _Node, exchange: Exchange, place: Place, system: str) -> _Node:
        node = _Node(
            comparable(exchange.request), last_words(exchange), exchange, parent, place, system=system
        )
        node.first = node.latest = self._calls
        parent.children.setdefault(node.request, []).append(node)
        self._nodes.append(node)
        self._by_words.setdefault(node.words, []).append(node)
        return node

    def _answer(self, node: _Node, entry: Entry[Call], said: Parsed) -> None:
        if node.words != said.last_words:
            self._by_words.setdefault(said.last_words, []).append(node)
        old, call = node.entry and node.entry.item, entry.item._replace(sent=(), received=())
        node.entry = entry._replace(
            item=call._replace(outcome=call.outcome or (old.outcome if old else None))
        )
        node.exchange, node.words, node.is_done = said.last, said.last_words, said.is_done

    def _reach(self, history: Sequence[Exchange], node: _Node, place: Place, system: str) -> _Node:
        """The turn that a history ends with. Those of it that no call gave are added."""
        if not history:
            return node
        keys = [(comparable(each.request), last_words(each)) for each in history]
        done = 0
        if node is self._top:
            done, node = self._latest_known(keys) or (0, node)
        for exchange, (request, words) in zip(history[done:], keys[done:], strict=True):
            rivals = node.children.get(request, [])[-_CANDIDATES:]
            known = next((it for it in rivals if it.words == words or not it.is_done), None)
            if not known and (known := next((it for it in rivals[::-1] if _is_shown_as(it, words)), None)):
                known.words = words
                self._by_words.setdefault(words, []).append(known)
            elif known and not known.is_done:
                known.exchange, known.words, known.is_done = exchange, words, True
                self._by_words.setdefault(words, []).append(known)
            node = known or self._new(node, exchange, place, system)
        at: _Node | None = node
        for exchange, (request, _) in zip(reversed(history), reversed(keys), strict=True):
            if at and at.request != request and request and at.request not in request:
                at.asked = exchange.request
            at = at and at.parent
        return node

    def _latest_known(self, keys: Sequence[tuple[str, str]]) -> tuple[int, _Node] | None:
        """A history may lack its start. One that is whole is preferred, since turns can repeat."""
        for done in range(len(keys), 0, -1):
            found = []
            for node in reversed(self._by_words.get(keys[done - 1][1], [])[-_CANDIDATES:]):
                at, matched = node, 0
                for request, words in reversed(keys[:done]):
                    if not (at.parent and at.words == words and _overlap(request, at.request)):
                        break
                    at, matched = at.parent, matched + 1
                if matched == done:
                    is_exact = node.request == keys[done - 1][0]
                    found.append(
                        (at is self._top and not self._trims, is_exact, node.first, at is self._top, node)
                    )
            if found:
                *_, is_whole, node = max(found, key=lambda each: each[:3])
                if is_whole or done == len(keys) or keys[0][0] not in self._top.children:
                    self._trims = self._trims or not is_whole
                    return done, node
        return None

    def _drop_examples(self) -> None:
        """Turns that no call gave, and that stand before many requests, are a part of the prompt."""
        for root in self._top.below():
            path = [root]
            while not path[-1].entry and len(below := path[-1].below()) == 1:
                path += below
            if not path[-1].entry and len(path[-1].children) >= _EXAMPLES_FROM:
                self._top.children[root.request].remove(root)
                for node in path[-1].below():
                    node.parent = self._top
                    self._top.children.setdefault(node.request, []).append(node)
                self._nodes = [node for node in self._nodes if node not in path]
        self._top.children = {request: own for request, own in self._top.children.items() if own}

    def _settle(self) -> None:
        self._drop_examples()
        for node in reversed(self._nodes):
            if node.parent:
                node.parent.latest = max(node.parent.latest, node.latest)

    def _path(self, node: _Node) -> list[_Node]:
        """Downwards, by the turns that the user went on from, or else saw last."""
        path = [node]
        while below := path[-1].below():
            path.append(max(below, key=lambda it: (it.is_done or bool(it.children), it.latest)))
        return path

    def _replacement(self, node: _Node) -> _Node | None:
        """Among calls with no id: the answer that took this one's place. An opening may be anyone's."""
        rivals = node.parent.children[node.request] if node.parent else []
        if node.children or len(rivals) == 1 or len(rivals) > _CANDIDATES:
            return None
        best = max(rivals, key=lambda it: (bool(it.children), it.latest))
        if best is node or (node.parent and node.parent is not self._top and node.parent.calls < 2):
            return None if best is node else best
        if not (node.entry and best.entry):
            return None
        apart = abs((node.entry.time or 0) - (best.entry.time or 0))
        return best if apart <= _RETRY_SECONDS and (node.entry.item.user or best.children) else None

    def _chat(self, conversation_id: str | None, path: Sequence[_Node], *, ties: bool = True) -> Chat:
        turns: list[Arrival | None] = []
        unanswered = None
        for node in path:
            if node is path[-1] and not node.exchange.answered and not node.is_done:
                unanswered = node.exchange.request or None
                break
            rivals = (node.parent.children[node.request] if node.parent else [])[-_CANDIDATES:]
            others = [
                it
                for it in rivals
                if it is not node
                and it.words
                and (_is_version(it, node) if ties else self._replacement(it) is node)
            ]
            discarded = [[_turn(each) for each in self._path(other) if each.words] for other in others]
            turn = _turn(node)
            cells = node.entry.item.verbatim if node.entry else None
            verbatim = (node.exchange.request, turn.answer) if node.asked else cells
            arrival = Arrival(turn, node.place, None, None, verbatim, discarded, is_recalled=not node.entry)
            turns.append(arrival if turn.request or turn.answer else None)
            self._taken.update([node], *map(self._path, others))
        opening = [
            pair for it in turns if it for pair in zip(("user", "assistant"), it.turn[:2], strict=True)
        ]
        if unanswered and turns and (last := turns[-1]):
            turns[-1] = last._replace(turn=last.turn._replace(next_request=unanswered))
        return Chat(conversation_id, turns, opening=opening, unanswered=unanswered, has_history=True)


def _overlap(one: str, other: str) -> bool:
    return one in other or other in one


def _is_shown_as(node: _Node, words: str) -> bool:
    """A client may unwrap an answer from JSON, add its sources or cut it, before it sends it back."""
    if not (node.entry and node.words and words) or node.children:
        return False
    shown = node.exchange.answered[-1]
    if isinstance(data := nested(shown), dict):
        return any(isinstance(each, str) and comparable(each) == words for each in data.values())
    return words.startswith(node.words[:_SAME_START])


def _is_version(other: _Node, node: _Node) -> bool:
    """Else the client put the user's request to the model for a purpose of its own."""
    return bool(other.children) or are_alike(other.system, node.system)


def _turn(node: _Node) -> Turn:
    turn = turn_of(node.exchange, node.entry.item if node.entry else None)
    return turn._replace(request=node.asked) if node.asked else turn
