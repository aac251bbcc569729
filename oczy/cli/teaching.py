"""Commands that turn a dataset's corrections into a curriculum, or into notes in a served memory."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from oczy.agent.memories import whose
from oczy.cli.options import AsJson, Memory, Shared, User, owner_of, with_request
from oczy.core.display import counted, one_line, printable
from oczy.pipeline.configure import Request, configure
from oczy.store.runs import default_home

if TYPE_CHECKING:
    from oczy.model.extractive import Span
    from oczy.teaching.teach import Entry

commands = Typer()
Dataset = Annotated[str, Argument(metavar="DATASET", help="Imported or served logs.")]
_SHOWN = 10


@commands.command()
@with_request("config overrides")
def lessons(
    request: Request,
    name: Dataset,
    out: Annotated[Path, Option(metavar="DIR", help="The curriculum folder to make or add to.")],
    as_json: AsJson = False,
) -> None:
    """Turn a dataset's corrections into graded test questions.

    It writes a curriculum for `oczy run`, and a sheet of the corrections that need a value filled in.
    Run it again to take up what you have filled in. Exits with 1 if it rejects such a row.
    """
    from oczy.critic.reader.bundled import bundled_reader
    from oczy.teaching.drafts import REASONS
    from oczy.teaching.lessons import write_lessons

    home = default_home()
    done = write_lessons(home, name, out, configure(request, home), bundled_reader(), _answer_spans)
    if as_json:
        rejected = [each._asdict() for each in done.rejected]
        print(json.dumps({"dataset": name, **done._asdict(), "rejected": rejected}, default=str))
        raise Exit(bool(rejected))
    for rejection in done.rejected:
        print(f"rejected {rejection}")
    print(f"Found {counted(done.corrections, 'correction')} in '{name}'.")
    if done.lesson_set:
        print(
            f"Wrote {counted(done.extracted + done.filled_in, 'lesson')} to {done.lesson_set}: "
            f"{done.extracted:,} with a value taken from the reply, {done.filled_in:,} filled in by you."
        )
    if done.in_other_sets:
        print(f"Already in the folder's other lesson sets: {done.in_other_sets:,}")
    if done.ungraded:
        print(f"Cannot grade {sum(done.ungraded.values()):,}, listed in", *done.sheets)
        print(*(f"  {count:>5,}  {REASONS[why]}" for why, count in done.ungraded.items()), sep="\n")
        print("Fill in 'expected' or 'pattern' where you can, save as CSV, and run this command again.")
    if done.lesson_set:
        print(f"Check the values, then: oczy run --curriculum {shlex.quote(str(out))}")
    raise Exit(bool(done.rejected))


def _answer_spans(asked: Sequence[tuple[str, str]]) -> list[list["Span"]]:
    from oczy.model.extractive import answer_spans  # after the input is checked, since torch is slow to load

    return answer_spans(asked)


@commands.command()
@with_request("config overrides")
def teach(
    request: Request,
    name: Dataset,
    user: User = None,
    shared: Shared = False,
    dataset: Memory = "served",
    as_json: AsJson = False,
) -> None:
    """Give the assistant a dataset's corrections, as notes. A running server has them at once.

    Exits with 1 if a note is refused at one of the memory's limits.
    """
    user = owner_of("teach", user, shared)
    from oczy.critic.reader.bundled import bundled_reader
    from oczy.teaching import teach as teaching

    home = default_home()
    done = teaching.teach(home, name, dataset, user, configure(request, home), bundled_reader())
    if as_json:
        own = {"dataset": name, "memory": dataset, "user": user, "shared": shared}
        lists = {part: getattr(done, part) for part in ("written", "retired", "skipped", "refused")}
        entries = {part: [each._asdict() for each in listed] for part, listed in lists.items()}
        print(json.dumps(own | {"messages": done.messages, "dated": done.dated} | entries))
        raise Exit(bool(done.refused))
    order = "by time" if done.dated else "in the order of their import, since the logs give no time"
    print(f"Read {counted(done.messages, 'message')} of '{name}', {order}.")
    _list(f"Wrote {counted(len(done.written), 'note')} to {whose(user)} in '{dataset}'.", done.written)
    if done.retired:
        _list(f"Retired {counted(len(done.retired), 'earlier note')}:", done.retired)
    for why, count in Counter(each.why for each in done.skipped).most_common():
        print(f"Skipped {count:,}: {teaching.SKIPPED[str(why)]}")
    for why, count in Counter(each.why for each in done.refused).most_common():
        print(f"Refused {count:,}: {why}")
    raise Exit(bool(done.refused))


def _list(title: str, entries: Sequence["Entry"]) -> None:
    print(title)
    for each in entries[:_SHOWN]:
        print(printable(f"  {each.why or each.kind:<11}  {one_line(each.text, 70)}  ({each.turn_id})"))
    if len(entries) > _SHOWN:
        print(f"  and {len(entries) - _SHOWN:,} more")
