"""Commands that score logs, or take a conversation back out."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oczy.cli.options import AsJson, with_request
from oczy.core.display import counted, one_line
from oczy.core.progress import notice
from oczy.datasets.dataset import JUDGE
from oczy.orchestration.execute import execute
from oczy.pipeline.configure import Request, scanning
from oczy.pipeline.provenance import provenance_lines
from oczy.pipeline.results import stored_results
from oczy.pipeline.runner import Pipeline
from oczy.report import scores
from oczy.report.pairs import preference_pairs
from oczy.report.scores import Scored, check_destination
from oczy.report.summary import print_score_metrics
from oczy.report.tables import print_table
from oczy.store.runs import default_home

commands = Typer()
Dataset = Annotated[str, Argument(metavar="DATASET", help="The name given to `oczy import`.")]
_CHARACTERS_SHOWN = 70


@commands.command()
@with_request("model overrides name max_hours")
def score(
    request: Request,
    dataset: Dataset,
    critic_run: Annotated[
        str | None, Option("--run", metavar="RUN", help="Use this run's critic, and not the bundled reader.")
    ] = None,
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
    as_json: AsJson = False,
) -> None:
    """Export each reply's score, or preference pairs for DPO.

    Every reply, labelled or not, gets its probability of being a correction.
    """
    if out:
        check_destination(out, "--out", scores.FORMATS)
    if pairs:
        check_destination(pairs, "--pairs", [".jsonl"])
    request = replace(request, logs=dataset, critic_run=critic_run)
    if critic_run is None:
        request = scanning(replace(request, stage="metrics"))
    run = execute(pipeline := Pipeline(request, default_home()).check_inputs())
    scored = scores.scored_turns(pipeline.home, run, pipeline.sources.logs.turns)
    metrics = stored_results(run, pipeline.home).metrics
    if unfit := scores.why_reader_is_unfit(pipeline.home, run):
        notice(f"The reply reader of run '{critic_run}' is not trained ({unfit}): it gives one constant")
        top, threshold = 0, math.inf  # it finds nothing, and only labels make pairs
    written, result = [], run.report() | {"turns": len(scored), "metrics": metrics}
    result |= {"model_labelled": sum(each.turn.label_source == JUDGE for each in scored)}
    if out:
        scores.write_scores(out, scored)
        written.append(f"Scores: {out} ({len(scored)} turns)")
    if pairs:
        found, skipped = preference_pairs(scored, threshold=threshold, chat=chat)
        scores.write_json_lines(pairs, found)
        written.append(f"Pairs:  {pairs} ({len(found)} pairs)")
        written += [f"        {count} left out as {why}" for why, count in skipped.most_common()]
        result |= {"pairs": len(found), "pairs_left_out": dict(skipped.most_common())}
    if as_json:
        print(json.dumps(result))
        return
    print_score_metrics(metrics)
    _print_likeliest(scored, top)
    print("", *provenance_lines(run, pipeline.home), f"Run:    {run.name}", *written, sep="\n")


def _print_likeliest(scored: list[Scored], top: int) -> None:
    def short(text: str | None) -> str:
        return one_line(text or "", _CHARACTERS_SHOWN)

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
    """Erase a conversation, and what was learned from it.

    Its text, vectors, cached calls and notes go, and the runs that used it are marked.
    """
    from oczy.pipeline.erasure import forget as erase

    erased = erase(default_home(), dataset, conversation)
    print(f"Erased {erased.turns} turns from '{dataset}'. Later imports will skip this conversation.")
    print(f"Erased {counted(erased.notes, 'note')} that served memories had from it.")
    if erased.adapters:
        print("These adapters were trained on them:", *(f"{run.name} ({run.id})" for run in erased.adapters))
        print("The next `oczy consolidate` leaves them out; `oczy invalidate` stops an adapter being served.")
    if erased.runs:
        print("Marked as invalidated:", *(run.id for run in erased.runs))
        print(f"A new `oczy run --logs {dataset}`, or the same `oczy scan` again, gives a result without it.")
    print("Your own files are untouched: the logs that you imported, and whatever you exported.")
