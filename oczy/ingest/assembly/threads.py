"""The conversations in a tree of calls."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence

from oczy.ingest.assembly.asides import are_alike
from oczy.ingest.assembly.call_tree import CANDIDATES, CallTree, Node
from oczy.ingest.assembly.calls import turn_of
from oczy.ingest.shapes import Arrival, Call, Chat, Turn

_RETRY_SECONDS = 300
_ASIDE_SECONDS = 45
_EXAMPLES_FROM = 3  # requests that follow a turn that no call gave


class Threads:
    def __init__(self, tree: CallTree) -> None:
        self._top, self._nodes = tree.top, tree.nodes
        self._taken: set[Node] = set()
        self.left_out: Counter[str] = Counter()  # "branch", "step" or "example"
        self._drop_examples()
        self._settle()

    def one_conversation(self, conversation_id: str) -> Iterator[Chat]:
        """The longest thread, with those before and after it. Any other is a conversation with no id."""
        threads = [self._path(max(own, key=lambda it: it.latest)) for own in self._top.children.values()]
        threads.sort(key=lambda path: path[0].first)
        threads = [path for path in threads if path[0].words or path[1:] or path is threads[-1]]
        main = max(threads, key=lambda path: (len(path), bool(path[0].words)))
        kept: list[Node] = []
        times = sorted(time for node in main if (time := node.time) is not None)
        for path in threads:
            is_amid = path[0].first < main[0].latest and main[0].first < path[0].latest
            is_other = len(path) == 1 and not are_alike(path[0].system, main[0].system)
            is_other = is_other and not _is_apart(path[0], times)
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
        for node in self._nodes:
            if not node.children and not self._replacement(node):
                path = [node]
                while (parent := path[-1].parent) and parent is not self._top:
                    path.append(parent)
                yield self._chat(None, path[::-1], ties=False), node.entry and node.entry.item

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
                self.left_out["example"] += len(path)
                self._nodes = [node for node in self._nodes if node not in path]
        self._top.children = {request: own for request, own in self._top.children.items() if own}

    def _settle(self) -> None:
        for node in reversed(self._nodes):
            if node.parent:
                node.parent.latest = max(node.parent.latest, node.latest)

    def _path(self, node: Node) -> list[Node]:
        """Downwards, by the turns that the user went on from, or else saw last."""
        path = [node]
        while below := path[-1].below():
            path.append(max(below, key=lambda it: (it.is_done or bool(it.children), it.latest)))
        return path

    def _replacement(self, node: Node) -> Node | None:
        """Among calls with no id: the answer that took this one's place. An opening may be anyone's."""
        rivals = node.parent.children[node.request] if node.parent else []
        if node.children or len(rivals) == 1 or len(rivals) > CANDIDATES:
            return None
        best = max(rivals, key=lambda it: (bool(it.children), it.latest))
        if best is node or (node.parent and node.parent is not self._top and node.parent.calls < 2):
            return None if best is node else best
        if not (node.entry and best.entry):
            return None
        apart = abs((node.entry.time or 0) - (best.entry.time or 0))
        return best if apart <= _RETRY_SECONDS and (node.entry.item.user or best.children) else None

    def _chat(self, conversation_id: str | None, path: Sequence[Node], *, ties: bool = True) -> Chat:
        turns: list[Arrival | None] = []
        unanswered = None
        for node in path:
            if node is path[-1] and not node.exchange.answered and not node.is_done:
                unanswered = node.exchange.request or None
                break
            rivals = (node.parent.children[node.request] if node.parent else [])[-CANDIDATES:]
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
            arrival = Arrival(
                turn, node.place, None, node.time, verbatim, discarded, is_recalled=not node.entry
            )
            turns.append(arrival if turn.request or turn.answer else None)
            self._taken.update([node], *map(self._path, others))
        opening = [
            pair for it in turns if it for pair in zip(("user", "assistant"), it.turn[:2], strict=True)
        ]
        if unanswered and turns and (last := turns[-1]):
            turns[-1] = last._replace(turn=last.turn._replace(next_request=unanswered))
        ids = [
            it.entry.item.id
            for it in path
            if it.entry and it.entry.item.id and it.entry.item.id.startswith("resp_")
        ]
        return Chat(
            conversation_id, turns, opening=opening, unanswered=unanswered, has_history=True, response_ids=ids
        )


def _is_apart(node: Node, times: Sequence[float]) -> bool:
    """A call that the client makes for itself comes with one of the user's."""
    if node.time is None:
        return False
    return bisect(times, node.time - _ASIDE_SECONDS) == bisect(times, node.time + _ASIDE_SECONDS)


def _is_version(other: Node, node: Node) -> bool:
    """Else the client put the user's request to the model for a purpose of its own."""
    return bool(other.children) or are_alike(other.system, node.system)


def _turn(node: Node) -> Turn:
    turn = turn_of(node.exchange, node.entry.item if node.entry else None)
    return turn._replace(request=node.asked) if node.asked else turn
