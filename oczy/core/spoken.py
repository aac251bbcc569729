"""A message's text without what nobody said: the model's reasoning, tool traffic and the client's additions.

Only tags that models and clients are known to write are cut, and never from code or from within a sentence.
"""

import re
from collections.abc import Iterator

from oczy.core.json_values import valid

_CODE = r"(?P<code>```(?s:.*?)(?:```|\Z)|`[^`\n]++`)"
_REASONING = "think|thinking|thought|reasoning|seed:think|antThinking|tool_call|tool_response|function_calls"
_CLIENTS = (
    "environment_context|environment_details|user_instructions|system[-_]reminder|turn_aborted"
    "|ide_opened_file|ide_selection|ide_diagnostics|command-name|command-message|command-args"
    "|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)|user-prompt-submit-hook"
    "|user-memory-input|subagent_notification|user_shell_command|tool_response|tool_result"
)
_IN_AN_ANSWER = re.compile(
    rf"{_CODE}|<(?P<tag>{_REASONING})>"
    r"|<(?P<details>details)"
    r"(?:\s+type=[\"'](?:reasoning|tool_calls|code_interpreter)|>\s*<summary>Thought for)"
    r"|\[THINK\]|<\|begin_of_thought\|>|\u25c1think\u25b7|:::thinking|<\|channel>thought",
    re.IGNORECASE,
)
_IN_A_REQUEST = re.compile(
    rf"{_CODE}|<(?P<tag>{_CLIENTS})>"
    r"|# AGENTS\.md instructions[^\n]{0,500}\s{1,9}<(?P<details>INSTRUCTIONS)>"
)
_SIGN = re.compile(r"[<\u25c1]|\[THINK|:::")  # most texts have none, and need no more work
_CLOSINGS = {
    "[think]": "[/think]",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    ":::thinking": ":::",
    "<|channel>thought": "<channel|>",
}
_LONE_CLOSING = re.compile(
    r"(?:^|(?<=[.!?]))</think>|</think>[ \t]*$", re.MULTILINE
)  # the template opened it
# Harmony without its special tokens, and Ollama's terminal.
_PLAIN = re.compile(
    r"\Aanalysis[A-Z].*?assistantfinal|\AThinking\.\.\.\n.*?\n\.\.\.done thinking\.", re.DOTALL
)
_CHANNELS = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>")
_FINAL_CHANNEL = "<|channel|>final<|message|>"
_LAST_TOKENS = re.compile(r"<\|(?:return|end|begin_of_solution|end_of_solution)\|>")
_NOTICE = re.compile(r"\s*\[Request interrupted by user[^\]\n]*\]")
# In the user's name, Open WebUI asks for titles and tags, and Claude Code reports on a background task.
_CHORE = re.compile(r"\s*### Task:\n(?=.*\n<chat_history>)|\s*<task-notification>", re.DOTALL)
_COMMAND = re.compile(
    r"<command-name>([^<]*)</command-name>(?:[^<]|<(?!command-args>))*+(?:<command-args>(.*?)</c)?", re.DOTALL
)
# Of agents whose model calls tools in text. The result of a question is the user's own answer.
_RESULT = re.compile(
    r"\s*(?:\[(?!ask_|attempt_completion|\w+_respond)\w+(?: [^\n]{0,500})?\] Result:"
    r"|\[ERROR\] You did not use a tool)"
)
_EDITOR = "# Context from my IDE setup:", "## My request for Codex:"


def text_in(content: object) -> str:
    """Of a message's content in OpenAI's API: a string, or parts, of which only those of text count."""
    if not isinstance(content, list):
        return valid(content) if isinstance(content, str) else ""
    parts = (each for each in content if isinstance(each, dict) and each.get("type") in ("text", "refusal"))
    return "\n".join(valid(text) for each in parts if isinstance(text := each.get(each["type"]), str))


def answer_in(text: str) -> str:
    if _CHANNELS.match(text):
        return _LAST_TOKENS.sub("", text.partition(_FINAL_CHANNEL)[2]).strip()
    said = _without(_PLAIN.sub("", text), _IN_AN_ANSWER, to_the_end=True)
    if "</think>" in said and (lone := _LONE_CLOSING.search(masked := _masked(said))):
        said = said if "<think>" in masked[: lone.start()] else said[lone.end() :]
    return text if said == text else _LAST_TOKENS.sub("", said).strip()


def request_in(text: str) -> str:
    if _CHORE.match(text):
        return ""
    said = _without(text, _IN_A_REQUEST, to_the_end=False)
    if notice := _NOTICE.match(said):
        said = said[notice.end() :]
    if said.lstrip().startswith(_EDITOR[0]) and _EDITOR[1] in said:
        said = said.partition(_EDITOR[1])[2]
    if (
        said.rstrip().endswith("</user_query>")
        and said.lstrip().startswith(("<", "### Task:"))
        and "<user_query>" in said
    ):
        said = said.rpartition("<user_query>")[2].rstrip().removesuffix("</user_query>")
    return text if said == text else said.strip()


def is_tool_output(text: str) -> bool:
    """Of a message in the user's name: it opens as a tool's result does, or is all a client's tags."""
    return bool(_RESULT.match(text) or (text.lstrip().startswith("<") and not request_in(text)))


def command_in(text: str) -> str:
    """A slash command as the user typed it."""
    found = None if "<local-command-" in text else _COMMAND.search(text)
    return f"{found[1]} {found[2] or ''}".strip() if found else ""


def _masked(text: str) -> str:
    return re.sub(_CODE, lambda code: "`" * len(code[0]), text)


def _without(text: str, openings: re.Pattern[str], *, to_the_end: bool) -> str:
    """`to_the_end`: a block that is never closed was cut off, if it opens the text or is a client's."""
    if not _SIGN.search(text):
        return text
    pieces, start = [], 0
    for cut_from, cut_to in _blocks(text, openings, to_the_end):
        pieces.append(text[start:cut_from])
        start = cut_to
    if not pieces:
        return text
    return "\n\n".join(filter(None, (piece.strip() for piece in (*pieces, text[start:]))))


def _blocks(text: str, openings: re.Pattern[str], to_the_end: bool) -> Iterator[tuple[int, int]]:
    """Those that begin a line, follow another, or end the text."""
    at, opens_line, last, unclosed = 0, True, len(text.rstrip()), set()
    while found := openings.search(text, at):
        _, new_line, lead = text[at : found.start()].rpartition("\n")
        opens_line, at = (opens_line or bool(new_line)) and not lead.strip(), found.end()
        name = found["tag"] or found["details"]
        closing = None if found["code"] else f"</{name}>" if name else _CLOSINGS[found[0].lower()]
        if closing and closing not in unclosed:
            end = re.compile(re.escape(closing), re.IGNORECASE)
            if opens_line or found["details"] or text.endswith(closing, 0, last):
                if not (closed := end.search(text, at)):
                    unclosed.add(closing)
                    if to_the_end and (found["details"] or not text[: found.start()].strip()):
                        yield found.start(), len(text)
                        return
                elif opens_line or found["details"] or closed.end() == last:
                    yield found.start(), closed.end()
                    at, opens_line = closed.end(), True
                    continue
                else:
                    at = closed.end()
        opens_line = False
