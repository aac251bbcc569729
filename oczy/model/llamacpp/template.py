"""Turns messages into tokens through the model's own chat template. Users' text stays text."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, count
from operator import ne

from oczy.core.errors import OczyError
from oczy.model.calls import Message, Prompt
from oczy.model.llamacpp.batching import Tokens
from oczy.model.llamacpp.jinja import ANSWER, QUESTION, Refused, Renderer, after_question
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.thinking import MARKUP, THINK, left_open, thoughts_of
from oczy.model.llamacpp.tokenizer import Hider, Tokenizer
from oczy.model.llamacpp.turns import Turn

_TOOL_TAGS = "<tool_call></tool_call>"  # for templates that have no tools


class ChatTemplate:
    def __init__(self, llama: Llama, override: str | None) -> None:
        self.source = override or llama.chat_template
        if not self.source:
            raise OczyError("the model has no chat template; give one, in Jinja, as model.chat_template")
        self._llama = llama
        self._preambles: dict[tuple[Message, ...], list[int]] = {}
        self.renderer = Renderer(self.source, llama.token_text(llama.bos), llama.token_text(llama.eos))
        self.tokenizer = Tokenizer(llama, self.source + MARKUP + _TOOL_TAGS)
        self.thoughts = thoughts_of(self.source, self.tokenizer.special)
        self._controls = {text for text, it in self.tokenizer.special.items() if it.control}
        self._own_tags = {tag for it in self.thoughts for tag in (it.opens, it.closes)} - self._controls

    @cached_property
    def lead(self) -> str:
        """Markup that the template puts between the prompt and an answer's first word, such as a channel."""
        try:
            answered = after_question(self.renderer.render([QUESTION, ANSWER], answering=False))
        except Refused:
            return ""
        before, found, _ = answered.partition(ANSWER["content"])
        asking = self.renderer.asking
        lead = before.removeprefix(asking)
        return lead if found and asking and before.startswith(asking) and lead.strip() else ""

    @cached_property
    def _takes_empty(self) -> bool:
        """Whether an empty answer is taken, and opened like any other."""
        try:
            full, empty = (
                self.renderer.as_is([QUESTION, each], answering=False)
                for each in (ANSWER, ANSWER | {"content": ""})
            )
        except Refused:
            return False
        return empty.startswith(full.partition(ANSWER["content"])[0].rstrip())

    @cached_property
    def is_plain(self) -> bool:
        """Whether messages are read just as they are rendered, and split on control tokens."""
        system = {"role": "system", "content": "These are instructions"}
        turns = [system, QUESTION, ANSWER, {"role": "user", "content": "Here is a reply"}]
        try:
            texts = [
                (self.renderer.as_is(each, answering=False), self.renderer.render(each, answering=False))
                for each in (turns[:3], turns, turns[1:])
            ]
        except Refused:
            return False
        return self._takes_empty and all(
            one == other and self.tokenizer.splits_plainly(one) for one, other in texts
        )

    def render(self, messages: Sequence[Message], *, answering: bool) -> str:
        """An answer begins at its first word: there is no room for reasoning, so the prompt closes it."""
        text = self.renderer.render([message._asdict() for message in messages], answering=answering)
        if not answering:
            return text.rstrip()
        text += self.lead if text.endswith(self.renderer.asking) else ""
        if opened := left_open(text, self.thoughts):
            return text.rstrip() + opened.closing
        if self.lead or any(it.closes in self.renderer.asking for it in self.thoughts):
            return text
        # A control token is not in the answer's text, where `past_thought` would see it.
        return text + next((it.opens + it.closing for it in self.thoughts if it.closes in self._controls), "")

    def past_thought(self, answer: str) -> str:
        """If the model began to reason unasked, the opening with which it answers at once."""
        return next(
            (it.opens + it.closing for it in (*self.thoughts, THINK) if answer.startswith(it.opens)), ""
        )

    def hide(self, hider: Hider, role: str, content: str) -> Turn:
        """The tags around an earlier answer's reasoning stay, since templates cut it out by them."""
        return {"role": role, "content": hider.hide(content, self._own_tags if role == "assistant" else ())}

    def for_answer(self, prompt: Prompt) -> Tokens:
        """States are pooled from the last token of the prompt, which writes the first of the answer."""
        ids = self._tokenize(prompt.preamble + prompt.messages, answering=True, opening=prompt.opening)
        return self._with_preamble(prompt, ids, len(ids) - 1)._replace(
            avoid=self._first_tokens(prompt.avoid), favour=self._first_tokens(prompt.favour)
        )

    def for_reading(self, prompt: Prompt) -> Tokens:
        """States are pooled over the last message and the token that closes it."""
        *earlier, last = prompt.preamble + prompt.messages
        ids = self._tokenize([*earlier, last], answering=False)
        others = (
            self._tokenize([*earlier, last._replace(content=text)], answering=False)
            for text in ([""] if self._takes_empty else "a7")
        )
        start = min(shared_length(ids, other) for other in others)
        return self._with_preamble(prompt, ids, min(start, len(ids) - 1))

    def _first_tokens(self, words: Sequence[str]) -> tuple[int, ...]:
        """Of each word in mid-sentence. SentencePiece would put a token of its own before a leading space."""
        lead = len(self._llama.tokenize("a"))
        return tuple(sorted({self._llama.tokenize(f"a {word}")[lead] for word in words}))

    def _with_preamble(self, prompt: Prompt, ids: list[int], start: int) -> Tokens:
        if prompt.preamble not in self._preambles:
            one, other = (
                self._tokenize([*prompt.preamble, Message("user", text)], answering=False) for text in "a7"
            )
            self._preambles[prompt.preamble] = one[: shared_length(one, other)]
        return Tokens(tuple(ids), min(shared_length(ids, self._preambles[prompt.preamble]), start), start)

    def _tokenize(self, messages: Sequence[Message], *, answering: bool, opening: str = "") -> list[int]:
        hider = Hider(self.tokenizer, "".join(message.content for message in messages))
        hidden = [Message(**self.hide(hider, *message)) for message in messages]
        return self.tokenizer.tokenize(self.render(hidden, answering=answering) + opening, hider.hidden)


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """How many tokens the two begin with alike."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))
