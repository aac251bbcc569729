"""The command that gets labels: from people, through a sheet, or from an upstream model."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oczy.cli.options import with_request
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.datasets.dataset import Dataset, open_dataset
from oczy.ingest.sheet import read_sheet, write_sheet
from oczy.pipeline.configure import Request, configure
from oczy.store.runs import default_home

commands = Typer()
_RANDOM, _UNCERTAIN = 100, 50


@commands.command()
@with_request("upstream upstream_model config overrides")
def label(
    request: Request,
    name: Annotated[str, Argument(metavar="DATASET", help="Imported or served logs.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="The sheet. Default: DATASET-labels.csv.")
    ] = None,
    random: Annotated[
        int | None, Option(min=0, metavar="N", help=f"Turns drawn at random. Default: {_RANDOM}.")
    ] = None,
    uncertain: Annotated[
        int | None,
        Option(min=0, metavar="N", help=f"Turns that the critic doubts most. Default: {_UNCERTAIN}."),
    ] = None,
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="The run whose doubt counts. Default: the latest.")
    ] = None,
    read: Annotated[Path | None, Option(metavar="FILE", help="Read a filled sheet back.")] = None,
    with_reply: Annotated[
        bool, Option("--with-reply", help="Only turns that have a reply, which are those that a scan counts.")
    ] = False,
    judge: Annotated[
        bool, Option("--judge", help="Send the random turns to the upstream model, which labels them.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="With --judge: print JSON.")] = False,
) -> None:
    """Label a sample of turns, in a spreadsheet or with a model.

    It writes a sheet to fill in, reads one back (--read), or asks an upstream model (--judge).
    """
    if read and (with_reply or judge or (out, random, uncertain, run) != (None,) * 4):
        raise OczyError("--read takes no other option: those are for writing a sheet")
    if judge and (out or uncertain or run):
        raise OczyError("--judge labels turns drawn at random and writes no sheet; it takes --random N")
    if not judge and (as_json or request != Request()):
        raise OczyError("--upstream, --upstream-model, --config, --set and --json are for --judge; add it")
    random = _RANDOM if random is None else random
    with open_dataset(default_home(), name) as dataset:
        if judge:
            _judge(dataset, request, random, as_json)
        elif read:
            report = read_sheet(dataset, read)
            print(*(f"rejected {each}" for each in report.rejected), report.summary(), sep="\n")
        else:
            uncertain = _UNCERTAIN if uncertain is None else uncertain
            _write(dataset, out or Path(f"{name}-labels.csv"), run, random, uncertain, with_reply)


def _judge(dataset: Dataset, request: Request, size: int, as_json: bool) -> None:
    from oczy.judge.judging import judge
    from oczy.model.upstream.address import Upstream

    judged = judge(dataset, Upstream(configure(request, default_home()).upstream), size)
    if as_json:
        print(json.dumps(judged._asdict() | {"agreement": judged.agreement and judged.agreement._asdict()}))
    else:
        print(*judged.lines(dataset.name), sep="\n")


def _write(
    dataset: Dataset, out: Path, run: str | None, random: int, uncertain: int, with_reply: bool
) -> None:
    from oczy.report.scores import latest_scores  # slow to load

    name = dataset.name
    scores = latest_scores(default_home(), name, run) if uncertain else {}
    if uncertain and not scores:
        notice(
            f"No run has scored '{name}', so no turn is picked as uncertain. "
            f"`oczy score {name}` gives scores."
        )
    sheet = write_sheet(dataset, out, scores, random=random, uncertain=uncertain, with_reply=with_reply)
    print(f"Wrote {out}: {sheet.random:,} random and {sheet.uncertain:,} uncertain turns.")
    if sheet.without_reply:
        notice(
            f"Random turns with no reply: {sheet.without_reply:,}. "
            "A scan's rate does not use their labels; --with-reply draws only turns that it does."
        )
    print(f"Put corrected or accepted under 'outcome', save as CSV, then: oczy label {name} --read {out}")
