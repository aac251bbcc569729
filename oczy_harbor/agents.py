"""One agent under the endpoint's two models: it asks for a shell command, runs it, and shows the output."""

import json
import os
import re
from typing import Any, ClassVar

import httpx
from harbor.agents.base import BaseAgent
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

Json = dict[str, Any]

_FENCED_RULES = (
    "You work in a Linux shell. Answer with the command that does the task, in a ```bash block. "
    "You will be shown its output. When the task is done, say so, with no block."
)
_TOOL_RULES = "You work in a Linux shell. Do the task with the tool `shell`. When it is done, say so."
_SHELL = {
    "name": "shell",
    "description": "Runs a command with bash, and returns its output.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}
_FENCED = re.compile(r"```(\w*)[ \t]*\r?\n(.*?)```", re.DOTALL)  # a command that was cut off is not run
_SHOWN = 2000  # characters of a command's output, half from each end


class Options(AgentOptions):
    url: str = Field("http://127.0.0.1:8000/v1", description="Of `oczy serve`.")
    user: str = Field("harbor", min_length=1, description="Whose memory it uses.")
    steps: int = Field(8, ge=1, description="The most answers in a trial.")
    max_tokens: int = Field(256, ge=1, description="Of each answer.")
    command_seconds: int = Field(60, ge=1, description="The time limit of each command.")
    tools: bool = Field(False, description="Ask for tool calls, and not for fenced commands.")


class _ShellAgent(BaseAgent):
    model: ClassVar[str]
    options_model = Options
    options: Options

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        """It runs on the host, so there is nothing to install."""

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """The context and the transcript are kept up to date, since Harbor may cancel it at any step."""
        rules = _TOOL_RULES if self.options.tools else _FENCED_RULES
        messages: list[Json] = [
            {"role": "system", "content": rules},
            {"role": "user", "content": instruction.strip()},
        ]
        context.metadata = {"model": self.model, "user": self.options.user, "notes": [], "commands": []}
        try:
            for step in range(self.options.steps):
                message = _as_calls(await self._ask(messages, context), step)
                messages.append(message)
                for call in message.get("tool_calls", ()):
                    output = await self._call(call["function"], environment, context.metadata["commands"])
                    # As a user's message, it would be read for corrections, and could become a note.
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
                if "tool_calls" not in message:
                    break
        finally:
            self.logs_dir.mkdir(parents=True, exist_ok=True)
            (self.logs_dir / "messages.json").write_text(json.dumps(messages, indent=2), encoding="utf-8")

    async def _ask(self, messages: list[Json], context: AgentContext) -> Json:
        own, key = self.options, os.environ.get("OCZY_API_KEY")
        body = {"model": self.model, "user": own.user, "messages": messages, "max_tokens": own.max_tokens}
        body |= {"temperature": 0} | (
            {"tools": [{"type": "function", "function": _SHELL}]} if own.tools else {}
        )
        url, headers = f"{own.url.rstrip('/')}/chat/completions", {"Authorization": f"Bearer {key or 'none'}"}
        try:
            async with httpx.AsyncClient(timeout=None, trust_env=False) as client:  # Harbor limits the trial
                response = await client.post(url, json=body, headers=headers)
        except httpx.TransportError as error:
            raise RuntimeError(f"{url}: no answer ({error}); is `oczy serve` running there?") from error
        if not response.is_success:
            raise RuntimeError(f"{url}: status {response.status_code}: {response.text[:500]}")
        answer = response.json()
        if usage := answer.get("usage"):
            context.n_input_tokens = (context.n_input_tokens or 0) + usage["prompt_tokens"]
            context.n_output_tokens = (context.n_output_tokens or 0) + usage["completion_tokens"]
        assert context.metadata is not None
        notes = [each["note"] for each in answer.get("oczy", {}).get("notes", ())]
        context.metadata["notes"] = list(dict.fromkeys([*context.metadata["notes"], *notes]))
        return dict(answer["choices"][0]["message"])

    async def _call(self, function: Json, environment: BaseEnvironment, commands: list[str]) -> str:
        """What goes wrong is told to the model, which may try again."""
        try:
            command = json.loads(function["arguments"])["command"]
        except (ValueError, KeyError, TypeError):
            command = None
        if function["name"] != _SHELL["name"] or not isinstance(command, str) or "\0" in command:
            return 'Not run: the one tool is `shell`, and it takes {"command": TEXT}.'
        commands.append(command)
        try:
            result = await environment.exec(command, timeout_sec=self.options.command_seconds)
        except (RuntimeError, TimeoutError) as error:  # as Harbor's environments report a time-out
            return f"Failed: {error}"
        output = f"{result.stdout or ''}{result.stderr or ''}"
        if len(output) > _SHOWN:
            output = f"{output[: _SHOWN // 2]}\n[...]\n{output[-_SHOWN // 2 :]}"
        return f"{output}\nExit status {result.return_code}.".lstrip()


def _as_calls(message: Json, step: int) -> Json:
    """A fenced command becomes a tool call, which is what a tool's message must follow."""
    text, calls = message.get("content") or "", message.get("tool_calls")
    blocks = [
        code.strip() for language, code in _FENCED.findall(text) if language in ("", "bash", "sh", "shell")
    ]
    if not calls and any(blocks):
        function = {"name": _SHELL["name"], "arguments": json.dumps({"command": next(filter(None, blocks))})}
        calls = [{"id": f"call_{step}", "type": "function", "function": function}]
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


class WithMemory(_ShellAgent):
    model = "oczy"

    @staticmethod
    def name() -> str:
        return "oczy"


class WithoutMemory(_ShellAgent):
    model = "vanilla"

    @staticmethod
    def name() -> str:
        return "oczy-vanilla"
