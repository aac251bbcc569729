"""Of a tree of messages, the branch that the user saw last, with the answers that they regenerated on it."""

from collections.abc import Iterator, Sequence

from oczy.core.display import quoted
from oczy.ingest.records import BadRecord
from oczy.ingest.shapes import ROOT, Message

_TOP = -1


def last_seen(messages: Sequence[Message], current: str | None = None) -> tuple[Sequence[Message], int]:
    """`messages` come oldest first. Also returns how many of the user's are on other branches."""
    if all(message.parent is None for message in messages):
        return messages, 0
    tree = _Tree(messages)
    if current is not None and current not in tree.numbers:
        raise BadRecord(f"its last message, {quoted(current)}, is not among its messages")
    path = tree.up_from(tree.latest[_TOP] if current is None else tree.numbers[current])[::-1]
    branch, request = [messages[number] for number in path], None
    left_out = sum(each.role == "user" for each in messages) - sum(each.role == "user" for each in branch)
    for at, number in enumerate(path):
        is_request = messages[number].role == "user"
        request = at if is_request else request
        if request is not None and (others := list(tree.instead_of(number))):
            so_far = [each for each in branch[request + 1 : at] if each.text]
            found = [[*so_far, *(messages[each] for each in other)] for other in others]
            branch[request] = branch[request]._replace(alternatives=[*branch[request].alternatives, *found])
            left_out -= sum(is_request + sum(each.role == "user" for each in other) for other in found)
    return branch, left_out


class _Tree:
    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self.numbers = {message.id: number for number, message in enumerate(messages)}
        self._parents: list[int] = []
        self._children: dict[int, list[int]] = {}
        for number, message in enumerate(messages):
            known = self.numbers.get(message.parent) if message.parent else None
            parent = _TOP if message.parent == ROOT else number - 1 if known is None else known
            self._parents.append(parent)
            self._children.setdefault(parent, []).append(number)
        order = [_TOP]
        for number in order:
            order += self._children.get(number, ())
        if len(order) <= len(messages):
            looped = min(set(range(len(messages))) - set(order))
            raise BadRecord(f"the parents of message {quoted(messages[looped].id)} form a loop")
        spoken = {_TOP: _TOP}  # the last of the user's or the assistant's messages on the way to each
        for number in order[1:]:
            is_said = messages[number].role in ("user", "assistant", "call")
            spoken[number] = number if is_said else spoken[self._parents[number]]
        self.latest: dict[int, int] = {}  # the latest leaf below each message
        for number in reversed(order):
            leaves = (self.latest[each] for each in self._children.get(number, ()))
            self.latest[number] = max(leaves, key=lambda leaf: (spoken[leaf], leaf), default=number)

    def up_from(self, number: int, stop: int = _TOP) -> list[int]:
        path = []
        while number != stop:
            path.append(number)
            number = self._parents[number]
        return path

    def instead_of(self, number: int) -> Iterator[list[int]]:
        """The other answers that stand where this message does, each with what followed it."""
        own, parent = self._messages[number], self._parents[number]
        for other in (each for each in self._children[parent] if each != number):
            message = self._messages[other]
            if own.role == message.role == "user" and own.text == message.text:  # sent again, unchanged
                yield self.up_from(self.latest[other], other)[::-1]
            elif not {own.role, message.role} & {"user", "tool"}:
                path = self.up_from(self.latest[other], parent)[::-1]
                said = (self._messages[each] for each in path if self._messages[each].text)
                if next((each.role for each in said if each.role != "system"), "user") != "user":
                    yield path
