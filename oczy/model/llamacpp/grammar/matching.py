"""Follows a grammar as a pushdown automaton, whose states and steps are remembered once they are met."""

from collections.abc import Iterable

from oczy.model.llamacpp.grammar.rules import Node, Option

# Past these limits, ways to go on are left out. That narrows what may be written, and lets nothing wrong in.
_STACKS, _DEPTH, _EXPANSIONS = 2048, 400, 10_000
_REMEMBERED = 200_000  # stacks


class State:
    def __init__(self, stacks: tuple[Option, ...], known: "_Known") -> None:
        self._stacks, self._known = [stack for stack in stacks if stack], known
        self.steps: dict[int, State | None] = {}
        self.complete = () in stacks
        self.closed = not self._stacks  # nothing may follow

    def after(self, data: bytes) -> "State | None":
        """None if the grammar does not allow these bytes here."""
        state = self
        for byte in data:
            if byte not in state.steps:
                state.steps[byte] = self._known.state(state._rests(byte))
            if (following := state.steps[byte]) is None:
                return None
            state = following
        return state

    def ends_after(self, data: bytes) -> bool:
        state = self.after(data)
        return state is not None and state.complete

    def _rests(self, byte: int) -> Iterable[Option]:
        for stack in self._stacks:
            head = stack[0]
            if isinstance(head, frozenset) and byte in head:
                yield stack[1:]
            elif isinstance(head, bytes) and head[0] == byte:
                yield (head[1:], *stack[1:])


class _Known:
    def __init__(self) -> None:
        self._states: dict[tuple[Option, ...], State] = {}
        self._size = 0

    def state(self, stacks: Iterable[Option]) -> State | None:
        if not (rests := tuple(stacks)):
            return None
        if rests not in self._states:
            if not (expanded := _expand(rests)):
                return None
            if self._size > _REMEMBERED:
                while self._states:
                    self._states.popitem()[1].steps.clear()
                self._size = 0
            self._states[rests] = State(expanded, self)
            self._size += len(expanded)
        return self._states[rests]


def start(grammar: Node) -> State:
    known = _Known()
    return State(_expand([(grammar,)]), known)


def _expand(stacks: Iterable[Option]) -> tuple[Option, ...]:
    """Until each stack is empty or begins with a byte to match."""
    pending, seen = list(stacks)[::-1], set[Option]()
    ready: list[Option] = []
    while pending and len(ready) < _STACKS and len(seen) < _EXPANSIONS:
        if (stack := pending.pop()) in seen or len(stack) > _DEPTH:
            continue
        seen.add(stack)
        if stack and stack[0] == b"":
            pending.append(stack[1:])
        elif not stack or isinstance(head := stack[0], bytes | frozenset):
            ready.append(stack)
        else:
            pending += [option + stack[1:] for option in head.options()][::-1]
    return tuple(ready)
