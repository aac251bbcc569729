"""Live conversations between agents and the simulated user, advanced side by side.

A turn's prompt depends on what earlier turns wrote to memory, which would leave one prompt per
conversation to batch. Two things fill the batches without changing any conversation:

- Probes write nothing. Their prompts are fixed where the script asks them, and answered at the end.
- The next few turns are played ahead on the memory as it stands. A turn played ahead is kept only if
  its prompt is still the same when its time comes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, get_args

from oczy.agent.agent import Agent, Question
from oczy.agent.evidence import Answered, Heard, reading_prompt
from oczy.agent.memory.notes import NoteKind
from oczy.core.display import counted
from oczy.core.markers import Stripped, strip_markers
from oczy.core.progress import notice, progress_bar
from oczy.core.turns import Exchange
from oczy.experiment.lessons import Task
from oczy.experiment.script import Line
from oczy.experiment.user import Reply, SimulatedUser
from oczy.model.calls import Completion, Decoding, Layers, Message, Vector
from oczy.model.seams import Model

Condition = Literal["marked", "stripped"]
_LOOK_AHEAD = 32
_ANSWERING_SHARE = 0.75  # of a turn's model time; only the progress bar depends on it


@dataclass(frozen=True)
class Turn:
    line: Line
    question: Question
    completion: Completion
    reply: Reply
    stripped: Stripped | None  # under the stripped condition
    reply_hidden: Vector | None = None

    @property
    def exchange(self) -> Exchange:
        return Exchange(self.line.request, self.completion.text, (self.stripped or self.reply).text)

    @property
    def messages(self) -> list[Message]:
        """As a client would send them with the reply."""
        request, answer, reply = self.exchange
        said = Message("user", request), Message("assistant", answer), Message("user", reply)
        return [*self.line.preamble, *said]

    @property
    def taught(self) -> NoteKind | None:
        """What the user meant the reply to be. It does not cross the wall."""
        if not (self.reply.corrected and self.line.episode):
            return None
        return "instruction" if self.line.episode.teaches == "instruction" else "correction"

    @property
    def heard(self) -> Heard:
        """The part of this turn that may cross the wall."""
        request, answer, reply = self.exchange
        note, match = self.question.note, self.question.note_match
        answered = Answered(request, note, match, answer, self.completion.logprobs, self.completion.hidden)
        return Heard(answered, reply, self.reply_hidden)


@dataclass(eq=False)
class Conversation:
    script: Sequence[Line]
    user: SimulatedUser
    new_agent: Callable[[], Agent]
    modulate: Callable[[Turn], float]
    strips: Sequence[str] | None = None  # the markers to remove from replies
    encodes_replies: bool = True
    scores_probes: bool = True  # their signals are only recorded
    reads_probes: bool = False  # those signals need the bundled reader
    knows_kinds: bool = False  # or else the bundled reader says what kind of note a reply becomes
    hears_requests: bool = False  # as the endpoint does, since a request may state a fact or a rule
    agents: dict[str | None, Agent] = field(default_factory=dict)  # by owner
    refusals: list[str] = field(default_factory=list)
    turns: dict[Line, Turn] = field(default_factory=dict)
    signals: dict[Line, float] = field(default_factory=dict)
    _next: int = 0
    _consolidations: int = 0
    _ahead: dict[Line, Turn] = field(default_factory=dict)
    _probes: dict[Line, Question] = field(default_factory=dict)
    _heard: set[object] = field(default_factory=set)

    def agent(self, owner: str | None = None) -> Agent:
        if owner not in self.agents:
            self.agents[owner] = self.new_agent()
        return self.agents[owner]

    def ask(self, line: Line, agent: Agent | None = None) -> Question:
        messages = [*line.preamble, Message("user", line.request)]
        if (
            line.follows
        ):  # the reply shares a message with the request: many templates demand alternating roles
            *earlier, reply = self.turns[line.follows].messages
            messages = [*earlier, Message("user", f"{reply.content}\n\n{line.request}")]
        agent = agent or self.agent(line.owner)
        return agent.prepare(messages, preamble=len(line.preamble), chat=line.task == "chat")

    def unplayed(self, ahead: int) -> Iterator[tuple[Line, Question]]:
        """The coming turns that have no fitting answer yet, up to the first that repeats a group."""
        groups: set[str] = set()
        ahead = 1 if self.agent().cortex else ahead  # steered prompts gain nothing from a batch
        for line in self.script[self._next :]:
            if line.kind == "probe":
                continue
            if line.group_id in groups or len(groups) == ahead:
                return
            groups.add(line.group_id)
            question = self.ask(line)
            if not self._fits(line, question):
                yield line, question

    def take(self, turn: Turn) -> None:
        if turn.line.kind != "probe":
            self._ahead[turn.line] = turn
        elif self.scores_probes:
            self._record(turn)
        else:
            self.turns[turn.line] = turn

    def encodes(self, turn: Turn) -> bool:
        return self.encodes_replies and (self.scores_probes or turn.line.kind != "probe")

    def advance(self) -> int:
        """Moves through the script as far as answers allow. Returns the number of turns finished."""
        before = len(self.turns)
        for line in self.script[self._next :]:
            if line.consolidations > self._consolidations:
                self._consolidations = line.consolidations
                for agent in self.agents.values():
                    agent.consolidate()
            if self.hears_requests and line.kind != "probe":
                self._hear_request(line)
            question = self.ask(line)
            if line.kind == "probe":
                self._probes[line] = question
            elif self._fits(line, question):
                turn = replace(self._ahead.pop(line), question=question)
                self._learn(
                    line, turn.messages, self._record(turn), turn.taught if self.knows_kinds else None
                )
            else:
                break
            self._next += 1
        return len(self.turns) - before

    def probes(self) -> list[tuple[Line, Question]]:
        return list(self._probes.items())

    def respond(self, line: Line, question: Question, completion: Completion) -> Turn:
        reply = self.user.reply(line, completion.text)
        label = line.rubric.expected if line.rubric else ""
        stripped = None if self.strips is None else strip_markers(reply.text, self.strips, label)
        return Turn(line, question, completion, reply, stripped)

    def _hear_request(self, line: Line) -> None:
        """The examples before it are a history like any other, and so are heard once."""
        messages = (*line.preamble, Message("user", line.request))
        for end, message in enumerate(messages, 1):
            said = line if end == len(messages) else (line.owner, messages[:end])
            if message.role == "user" and said not in self._heard:
                self._heard.add(said)
                self._learn(line, messages[:end])

    def _learn(
        self,
        line: Line,
        messages: Sequence[Message],
        signal: float | None = None,
        kind: NoteKind | None = None,
    ) -> None:
        if refused := self.agent(line.owner).learn(messages, signal, kind).refused:
            self.refusals.append(refused)

    def _fits(self, line: Line, question: Question) -> bool:
        return line in self._ahead and self._ahead[line].question.prompt == question.prompt

    def _record(self, turn: Turn) -> float:
        self.turns[turn.line] = turn
        self.signals[turn.line] = self.modulate(turn)
        return self.signals[turn.line]


def play(conversations: Sequence[Conversation], model: Model, reply_layers: Layers, title: str) -> None:
    """Plays every conversation to its end, filling in its `turns` and `signals`."""
    ahead = _LOOK_AHEAD if model.is_local else 1  # a call in vain to another's server is paid for
    with progress_bar(title, sum(len(each.script) for each in conversations), "turns") as done:
        while True:
            done(sum(each.advance() for each in conversations))
            asked = [(each, *pair) for each in conversations for pair in each.unplayed(ahead)]
            if not asked:
                break
            _answer(asked, model, reply_layers, lambda share: None)
        probes = [(each, *pair) for each in conversations for pair in each.probes()]
        _answer(probes, model, reply_layers, lambda share: done(share * len(probes)))
    turns = [turn for each in conversations for turn in each.turns.values()]
    if cut := sum(turn.completion.cut for turn in turns):
        notice(f"{title}: {cut} of {len(turns)} answers were cut at model.max_tokens")
    if cut := sum(turn.question.note_cut for turn in turns):
        notice(f"{title}: {cut} recalled notes were cut at agent.note_tokens")
    for refused, count in Counter(one for each in conversations for one in each.refusals).items():
        notice(f"{title}: {counted(count, 'note')} refused: {refused}")


def answer_lines(
    asked: Sequence[tuple[Line, Question]], model: Model, tick: Callable[[float], object]
) -> list[Completion]:
    """What a request means is said in one line."""
    answers: dict[int, Completion] = {}
    for task in get_args(Task):
        own = [at for at, (line, _) in enumerate(asked) if line.task == task]
        if own:
            told = partial(lambda part, share: tick(part * share), len(own) / len(asked))
            prompts = [asked[at][1].prompt for at in own]
            answers |= zip(
                own, model.answer(prompts, told, Decoding(one_line=task == "meaning")), strict=True
            )
    return [answers[at] for at in range(len(asked))]


def _answer(
    asked: Sequence[tuple[Conversation, Line, Question]],
    model: Model,
    reply_layers: Layers,
    tick: Callable[[float], object],
) -> None:
    completions = answer_lines(
        [each[1:] for each in asked], model, lambda share: tick(share * _ANSWERING_SHARE)
    )
    played = [
        (each, each.respond(line, question, completion))
        for (each, line, question), completion in zip(asked, completions, strict=True)
    ]
    readings = [reading_prompt(turn.exchange) for each, turn in played if each.encodes(turn)]
    states = iter(
        model.reader.encode(readings, reply_layers, lambda share: tick(share * (1 - _ANSWERING_SHARE)))
    )
    if to_read := [(each, turn) for each, turn in played if each.reads_probes or turn.line.kind != "probe"]:
        agent = to_read[0][0].agent()  # all share the reader's cache, which is filled here in one batch
        agent.read([agent.exchange(turn.messages) for _, turn in to_read])
    for each, turn in played:
        each.take(replace(turn, reply_hidden=next(states)) if each.encodes(turn) else turn)
