"""The turns behind the numbers: the first of each kind, and the query that lists them all."""

from dataclasses import dataclass, replace
from typing import Any

from duckdb import DuckDBPyConnection

from oczy.report.figures import Figures

SHOWN = 20
_IN_SPLIT = "turn_id in (select turn_id from sampled_turns where in_split)"
# `oczy sql` has no sampled_turns, so the query that the page shows spells the split out.
_SPELLED_OUT = {
    "all": [],
    "dev": ["('0x' || md5(group_id)[:8])::bigint % 4 = 0"],
    "test": ["('0x' || md5(group_id)[:8])::bigint % 4 > 0"],
}


@dataclass(frozen=True)
class Listing:
    key: str
    title: str
    about: str
    metric: tuple[str, str, str | None]  # the figure that these turns explain
    columns: tuple[str, ...]
    source: str
    among: str  # a condition for the turns that could have gone wrong
    noun: str  # for one of those
    wrong: str  # a condition for those that did
    order: str
    counted: bool = True  # it keeps to the turns that the metrics count

    def query(self, split: list[str]) -> str:
        conditions = "\n  and ".join([self.among, self.wrong, *split])
        return (
            f"select turn_id, lesson_set, {', '.join(self.columns)}\nfrom {self.source}\n"
            f"where {conditions}\norder by {self.order}, turn_id"
        )


LISTINGS = (
    Listing(
        key="missed",
        title="Corrections that `world_model` missed",
        about="In its own conversation on stripped replies, the user corrected the answer but the note was "
        "too weak to recall: plasticity 0.5 or less. Probes are left out, as they never write. "
        "Weakest first.",
        metric=("accuracy", "world_model", "stripped"),
        columns=("request", "answer", "reply", "plasticity"),
        source="replay_turns",
        among="modulator = 'world_model' and condition = 'stripped' "
        "and kind <> 'probe' and outcome = 'corrected'",
        noun="correction",
        wrong="plasticity <= 0.5",
        order="plasticity",
    ),
    Listing(
        key="false-alarms",
        title="False alarms of `world_model`",
        about="The answer was accepted, yet the reply earned a plasticity above 0.5. These turns make up its "
        "false plasticity: they are the `oracle` arm's, with marked replies. Strongest first.",
        metric=("false_plasticity_rate", "world_model", "marked"),
        columns=("request", "answer", "reply", "plasticity"),
        source="modulator_signals\njoin (select turn_id, group_id, lesson_set, request, answer, reply, "
        "outcome from replay_turns) using (turn_id)",
        among="modulator = 'world_model' and condition = 'marked' and outcome = 'accepted'",
        noun="accepted turn",
        wrong="plasticity > 0.5",
        order="plasticity desc",
    ),
    Listing(
        key="wrong-predictions",
        title="Wrong predictions of the `hidden` critic",
        about="Before the reply existed, its probability of a correction was on the wrong side of 0.5. "
        "Most confident first.",
        metric=("brier_score", "hidden", None),
        columns=("request", "note", "answer", "expected", "outcome", "p_corrected"),
        source="predictions join traces using (turn_id)",
        among="critic = 'hidden' and kind = 'probe'",
        noun="probe",
        wrong="abs(p_corrected - (outcome = 'corrected')::int) > 0.5",
        order="round(abs(p_corrected - 0.5), 9) desc",
    ),
    Listing(
        key="oracle-failures",
        title="Probes that failed even under `oracle`",
        about="Every correction was stored, on stripped replies, so the fault lies with recall, the model or "
        "the grader and not with the signal. In a fixed shuffled order.",
        metric=("accuracy", "oracle", "stripped"),
        columns=("category", "request", "note", "answer", "expected"),
        source="replay_turns",
        among="modulator = 'oracle' and condition = 'stripped' and kind = 'probe'",
        noun="probe",
        wrong="outcome = 'corrected'",
        order="md5(turn_id)",
    ),
)
_FAIRLY_LABELLED = "label_source != 'sheet_uncertain'"
_FLAGGED = Listing(
    key="false-alarms",
    title="False alarms of the reply reader",
    about="The turn is labelled as accepted, but the reader gave it 0.5 or more. Highest first.",
    metric=("score_auc", "reader", "all"),
    among=f"outcome = 'accepted' and reply is not null and {_FAIRLY_LABELLED}",
    noun="accepted turn",
    wrong="p_correction >= 0.5",
    order="p_correction desc",
    source="scores join (select * exclude (group_id) from traces) using (turn_id)",
    columns=("request", "answer", "reply", "p_correction"),
)
LOG_LISTINGS = (
    replace(
        _FLAGGED,
        key="missed",
        title="Corrections that the reply reader missed",
        about="The turn is labelled as corrected, but the reader gave it less than 0.5. Lowest first.",
        metric=("score_recall", "reader", "all"),
        among=f"outcome = 'corrected' and reply is not null and {_FAIRLY_LABELLED}",
        noun="correction",
        wrong="p_correction < 0.5",
        order="p_correction",
    ),
    _FLAGGED,
    replace(
        LISTINGS[2],
        columns=("request", "answer", "outcome", "p_corrected"),
        among=f"critic = 'hidden' and {_FAIRLY_LABELLED}",
        noun="labelled turn",
    ),
    replace(
        _FLAGGED,
        key="found",
        title="Likely corrections without a label",
        about="The reader gave these replies 0.5 or more. They come from every split. Highest first.",
        among="outcome is null and reply is not null",
        noun="unlabelled turn",
        counted=False,
    ),
)


@dataclass(frozen=True)
class TurnList:
    listing: Listing
    command: str
    rows: list[tuple[Any, ...]]  # the turn's id and lesson set, then the listing's columns
    total: int
    among: int
    reason: str | None  # why there is nothing to list


def list_turns(connection: DuckDBPyConnection, figures: Figures, listing: Listing, split: str) -> TurnList:
    command = f'oczy sql --run RUN "{listing.query(_SPELLED_OUT[split] if listing.counted else [])}"'
    in_split = _IN_SPLIT if listing.counted else "true"
    estimate = figures.of(*listing.metric)
    # Without probes a metric is NULL although turns exist. Any other NULL leaves no scores to judge.
    if estimate.value is None and (estimate.n or listing.metric not in figures.metrics):
        return TurnList(listing, command, [], 0, 0, estimate.reason)
    ((total, among),) = connection.execute(
        f"select count(*) filter ({listing.wrong}), count(*) from {listing.source} "
        f"where {listing.among} and {in_split}"
    ).fetchall()
    rows = connection.execute(f"{listing.query([in_split])} limit {SHOWN}").fetchall()
    return TurnList(listing, command, rows, total, among, None if among else f"no {listing.noun} is counted")
