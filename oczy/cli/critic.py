"""Commands that apply a critic to logs, or take a conversation back out."""

import json
import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oczy.cli.options import AsJson, MaxHours, Model, Overrides
from oczy.configure import Request
from oczy.logs.pairs import preference_pairs
from oczy.logs.scoring import (
    FORMATS,
    Scored,
    check_destination,
    scored_turns,
    why_reader_is_unfit,
    write_json_lines,
    write_scores,
)
from oczy.pipeline import Pipeline
from oczy.progress import notice
from oczy.results.formats import print_table
from oczy.results.summary import print_score_metrics, stored_metrics
from oczy.store.files import replacing
from oczy.store.runs import default_home

commands = Typer()
Dataset = Annotated[str, Argument(metavar="DATASET", help="The name given to `oczy import`.")]
_CHARACTERS_SHOWN = 70


@commands.command()
def score(
    dataset: Dataset,
    critic_run: Annotated[str, Option("--run", metavar="RUN", help="The run whose critic to use.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write every turn with its scores: .parquet, .jsonl or .csv."),
    ] = None,
    pairs: Annotated[
        Path | None, Option(metavar="FILE", help="Write the corrections as preference pairs: .jsonl.")
    ] = None,
    chat: Annotated[bool, Option("--chat", help="Write the pairs as messages, with their history.")] = False,
    threshold: Annotated[
        float, Option(min=0, max=1, metavar="P", help="From which an unlabelled reply makes a pair.")
    ] = 0.5,
    top: Annotated[int, Option(min=0, metavar="N", help="List so many of the likeliest corrections.")] = 10,
    model: Model = None,
    overrides: Overrides = None,
    name: Annotated[str | None, Option(metavar="RUN", help="Name the run that records the scores.")] = None,
    max_hours: MaxHours = None,
    as_json: AsJson = False,
) -> None:
    """Apply a run's critic to a dataset, labelled or not."""
    if out:
        check_destination(out, "--out", FORMATS)
    if pairs:
        check_destination(pairs, "--pairs", [".jsonl"])
    pipeline = Pipeline(
        Request(
            logs=dataset,
            critic_run=critic_run,
            model=model,
            name=name,
            overrides=tuple(overrides or ()),
            max_hours=max_hours,
        ),
        default_home(),
    )
    pipeline.check_inputs()
    run = pipeline.execute()
    scored = scored_turns(pipeline.home, run, pipeline.sources.logs.turns)
    metrics = stored_metrics(run, pipeline.home)
    if unfit := why_reader_is_unfit(pipeline.home, run):
        notice(f"The reply reader of run '{critic_run}' is not trained ({unfit}): it gives one constant")
        top, threshold = 0, math.inf  # it finds nothing, and only labels make pairs
    written = []
    if out:
        write_scores(out, scored)
        written.append(f"Scores: {out} ({len(scored)} turns)")
    if pairs:
        found, skipped = preference_pairs(scored, threshold=threshold, chat=chat)
        with replacing(pairs) as scratch:
            write_json_lines(scratch, found)
        reasons = "".join(f"; {count} left out as {why}" for why, count in skipped.most_common())
        written.append(f"Pairs:  {pairs} ({len(found)} pairs{reasons})")
    if as_json:
        print(json.dumps(run.report() | {"turns": len(scored), "metrics": metrics}))
        return
    print_score_metrics(metrics)
    _print_likeliest(scored, top)
    print(f"\nRun:    {run.name}", *written, sep="\n")


def _print_likeliest(scored: list[Scored], top: int) -> None:
    def short(text: str | None) -> str:
        line = " ".join((text or "").split())
        return line if len(line) <= _CHARACTERS_SHOWN else f"{line[: _CHARACTERS_SHOWN - 3]}..."

    replies = [each for each in scored if each.p_correction is not None]
    likeliest = sorted(replies, key=lambda each: -(each.p_correction or 0))[:top]
    if likeliest:
        print("\nLikeliest corrections\n")
        rows = [
            (f"{each.p_correction:.3f}", each.turn.turn_id, short(each.turn.answer), short(each.turn.reply))
            for each in likeliest
        ]
        print_table(("p_correction", "turn", "answer", "reply"), rows)


@commands.command()
def forget(
    dataset: Dataset,
    conversation: Annotated[str, Option(metavar="ID", help="Its id, which the views call group_id.")],
) -> None:
    """Erase a conversation's text, vectors and cached calls, and mark the runs that used it."""
    from oczy.logs.forget import forget as erase

    erased = erase(default_home(), dataset, conversation)
    print(f"Erased {erased.turns} turns from '{dataset}'. Later imports will skip this conversation.")
    if erased.runs:
        print("Marked as invalidated:", *(run.id for run in erased.runs))
        print(f"`oczy run --logs {dataset}` gives a result without it.")
    print("Your own files are untouched: the logs that you imported, and whatever you exported.")
