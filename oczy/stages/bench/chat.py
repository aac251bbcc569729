"""Tells an assistant every case's conversations, then asks each case's question in a new one."""

from oczy.core.seeding import shuffled
from oczy.core.settings import Settings
from oczy.experiment.cases import Chat
from oczy.stages.bench.told import Trial, told_rows
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    kept = set(shuffled(inputs.chats, "limit", lambda each: each.ask)[: settings.limit])
    trials = [_trial(each) for each in inputs.chats if each in kept]
    out.write("bench_turns", told_rows("chat", {settings.seeds[0]: trials}, settings, inputs.model))


def _trial(case: Chat) -> Trial:
    return Trial(case.teach, case.ask, case.passes, case.kind, case.want, case.own_user)
