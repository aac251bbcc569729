"""The table for extending in docs/architecture.md is true: each test follows a row of it, in a copy."""

import json

import pytest
from log_files import row
from servers import oczy_server
from support import built, edit_once, spawn, statuses

from oczy.ingest.formats import choice
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.shapes import Message, Said

WRITER = """
import numpy as np
from oczy.model.calls import Completion
from oczy.model.seams import Piece, Usage

class Parrot:
    fingerprint, usage = {"parrot": "1"}, Usage()

    def open(self, cache, remote):
        return self

    def close(self):
        pass

    def render(self, prompt):
        return prompt.messages[-1].content

    def generate(self, prompts, tick, decoding):
        return [Completion(f"Polly: {self.render(each)}", (), False, np.empty(0)) for each in prompts]

    def streamer(self, settings, worker):
        async def stream(dialogue, request):
            async def pieces():
                yield Piece("Polly: ", None, 1, 1)
                yield Piece(dialogue.messages[-1].content, "stop", 1, 2)
            return pieces()
        return stream
"""
STAGE = """
def build(settings, inputs, out):
    turns = inputs.read("rollout", "traces").iter_rows(named=True)
    out.write("lengths", (turn | {"letters": len(turn["answer"])} for turn in turns))
"""
DECLARATION = (
    'Stage("curriculum.count", ("rollout",), (), (Table("lengths", "turn_id VARCHAR, letters BIGINT"),)),'
)


@pytest.mark.slow
def test_a_second_back_end_is_one_file_and_the_line_that_chooses_it(tree, home, server):
    (tree / "oczy/model/parrot.py").write_text(WRITER)
    edit_once(tree / "oczy/model/backends.py", "\nT = ", "from oczy.model.parrot import Parrot\nT = ")
    edit_once(tree / "oczy/model/backends.py", "Backend[Writer] = local", "Backend[Writer] = Parrot()")

    flags = ("--from", "first", "--limit", "2", "--name", "base", "--json")
    assert "rollout" in built(spawn(home, "run", "critic", *flags, cwd=tree, env=server.env))
    sql = "from traces select min(answer = 'Polly: ' || prompt), min(len(hidden)), count(distinct hidden) > 1"
    done = spawn(home, "sql", sql, "--run", "base", "--format", "csv", cwd=tree)
    assert done.stdout.splitlines()[1] == "True,576,True"  # its answers have the local model's states

    with oczy_server(home, cwd=tree) as served:
        assert served.answer("Who is there?") == "Polly: Who is there?"

    edit_once(tree / "oczy/model/parrot.py", 'f"Polly: ', 'f"Kiki: ')
    stages = json.loads(spawn(home, "status", "--json", cwd=tree).stdout)["stages"]
    assert stages[1]["why"] == ["code changed (oczy.model.parrot)"]


@pytest.mark.slow
def test_a_new_stage_is_its_module_and_its_declaration(tree, home, server):
    (tree / "oczy/stages/curriculum/count.py").write_text(STAGE)
    edit_once(
        tree / "oczy/pipeline/graph.py",
        '    Stage("curriculum.strip"',
        f'{DECLARATION}Stage("curriculum.strip"',
    )

    found = statuses(spawn(home, "status", "--json", cwd=tree))
    assert [stage for stage in found if found[stage] == "stale"] == ["count"]
    script = """if True:
        import json, oczy
        from prefect.flows import load_flow_from_entrypoint
        flow = load_flow_from_entrypoint("flows/stages.py:count")
        stages = flow(from_run="first", name="counted")["stages"]
        sql = "select letters = len(answer) from lengths join traces using (turn_id)"
        same = oczy.sql(sql, run="counted")
        print(json.dumps([flow.name, [each["status"] for each in stages], list(set(same.to_series()))]))
    """
    done = spawn(home, python=("-c", script), cwd=tree, env=server.env)
    assert json.loads(done.stdout) == ["oczy-count", ["cached", "cached", "built"], [True]], done.stderr


class Events(LogFormat):
    """One message a record, with the conversations mixed."""

    name = "events"

    def recognises(self, cells, layout):
        return {"topic", "who", "said"} <= cells.keys()

    def read(self, cells, layout):
        return [Said(cells["topic"], Message(cells["who"], cells["said"]))]


def test_a_new_log_format_only_says_where_things_are(logs, monkeypatch):
    monkeypatch.setattr(choice, "FORMATS", (*choice.FORMATS, Events))
    table = "topic,who,said\na,user,Hi?\nb,user,Lost?\na,assistant,Hello.\n"
    report = logs.add(table, [row("other")], [{"topic": "a", "who": "user", "said": "No."}])
    assert logs.turns("turn_id", "answer", "reply") == [("a:0", "Hello.", "No."), ("c:0", "other.", None)]
    assert [each[1:] for each in report.rejected] == [("line 3", "no answer from the assistant")]
