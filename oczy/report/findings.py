"""What a scan found, from its stored tables: for the page, the terminal and `--json` alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oczy.core.display import counted, first_few, quoted
from oczy.metrics.database import Result, connect, scan
from oczy.store import schemas

Row = dict[str, Any]
STAGES = ("read", "metrics", "topics", "rates")
MOST_TOPICS = 200
METHODS = {"labels": "labels", "prediction_powered": "corrected by labels", "reader": "reader's estimate"}
_TABLES = {
    "read": (schemas.LOG_TURNS, schemas.SCORES),
    "metrics": (schemas.METRICS,),
    "topics": (schemas.CORRECTIONS,),
    "rates": (
        schemas.TURN_SLICES,
        schemas.CORRECTION_RATES,
        schemas.REPLY_KINDS,
        schemas.TOPICS,
        schemas.RECURRING_MISTAKES,
    ),
}
_COUNTS = """
    SELECT
        (SELECT count(*) FROM scores) AS turns,
        (SELECT count(*) FROM scores WHERE p_correction IS NULL) AS turns_without_reply,
        (SELECT count(*) FROM topics WHERE corrections > 1) AS topics,
        (SELECT count(*) FROM topics WHERE corrections = 1) AS one_offs,
        (SELECT count(*) FROM recurring_mistakes) AS recurring_mistakes,
        (SELECT count(*) FROM log_turns WHERE outcome NOTNULL AND label_source = 'import') AS imported_labels,
        (SELECT count(*) FROM log_turns WHERE label_source = 'judge') AS model_labels,
        count(*) FILTER (logged_at ISNULL) AS unreadable_dates,
        coalesce(list(DISTINCT time_column ORDER BY time_column), []) AS time_columns
    FROM turn_slices WHERE slice = 'all' AND time_column NOTNULL
"""
_EXAMPLES = """
    SELECT turn_id, request, answer, reply, reply_kind, p_correction, logged_at::DATE::VARCHAR AS date
    FROM corrections JOIN turn_slices USING (turn_id)
    WHERE slice = 'all' AND turn_id IN (SELECT unnest(?::VARCHAR[]))
"""
_WEEKLY = """
    SELECT topic_id, slice_value, count(*) FROM corrections JOIN turn_slices USING (turn_id)
    WHERE slice = 'week' AND slice_value IS NOT NULL AND topic_id <= ? GROUP BY ALL ORDER BY ALL
"""


@dataclass(frozen=True)
class Findings:
    counts: Row
    rates: list[Row]  # the overall one first
    reply_kinds: list[Row]
    topics: list[Row]  # the largest, with their examples whole and their count in each week
    recurring_mistakes: list[Row]
    metrics: list[Row]

    @property
    def overall(self) -> Row | None:
        return self.rates[0] if self.rates else None

    def slices(self) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in self.rates[1:]:
            found.setdefault(row["slice"], []).append(row)
        return found

    def basis(self) -> str:
        """What the overall rate rests on. Backticks mark a command."""
        if not (judged := self.counts["model_labels"]):
            return self._method()
        return (
            f"{self._method()} The {counted(judged, 'model-labelled turn')} count in it only if "
            "`scan.random_labels` names `judge`, and then it has that model's errors."
        )

    def _method(self) -> str:
        overall = self.rates[0]
        if overall["method"] == "labels":
            return (
                "Every reply has a label, so this is the labels' rate. "
                f"The reader alone would say {percent(overall['reader_rate'])}."
            )
        if overall["method"] == "prediction_powered":
            basis = (
                f"It is corrected for the reader's errors with {counted(overall['random_labels'], 'label')} "
                "drawn at random (prediction-powered inference). "
                f"The reader alone would say {percent(overall['reader_rate'])}."
            )
            if overall["unsampled"]:
                basis += (
                    f" No label speaks for {overall['unsampled']:,} of the replies, which were added after a "
                    "draw. The reader is taken to err alike on them; another `oczy label --with-reply` "
                    "would test that."
                )
            return basis
        basis = (
            "This is the reader's estimate: it includes the reader's misses and false alarms, and the "
            "interval does not allow for them. `oczy label --with-reply` draws turns at random; with 20 or "
            "more labelled, the next scan corrects the rate."
        )
        if overall["labelled"]:
            basis += f" Labels stand in for the reader on {overall['labelled']:,} of the replies."
        if self.counts["imported_labels"] and not overall["random_labels"]:
            basis += " If your imported labels were drawn at random, add `--set scan.random_labels=import`."
        return basis

    def dating(self) -> str:
        """Where the weeks come from. It holds the user's names of columns."""
        said = f"Dates are from {first_few(list(map(quoted, self.counts['time_columns'])), 5)}."
        if unreadable := self.counts["unreadable_dates"]:
            said += f" In {counted(unreadable, 'turn')}, the value there is no date that oczy can read."
        return said


def read_findings(folders: Mapping[str, Path]) -> Findings:
    with connect() as connection:

        def rows(query: str, *parameters: object) -> list[Row]:
            return Result.of(connection.execute(query, parameters)).records()

        for stage, tables in _TABLES.items():
            for table in tables:
                connection.execute(f"CREATE VIEW {table.name} AS {scan(table, folders[stage])}")
        topics = rows("FROM topics ORDER BY topic_id LIMIT ?", MOST_TOPICS)
        mistakes = rows("FROM recurring_mistakes ORDER BY times DESC, mistake_id LIMIT ?", MOST_TOPICS)
        wanted = [turn_id for each in topics + mistakes for turn_id in each["examples"]]
        examples = {row["turn_id"]: row for row in rows(_EXAMPLES, wanted)}
        for each in topics + mistakes:
            each["examples"] = [examples[turn_id] for turn_id in each["examples"]]
        for each in topics:
            each["weeks"] = {}
        for topic_id, week, count in connection.execute(_WEEKLY, [MOST_TOPICS]).fetchall():
            topics[topic_id - 1]["weeks"][week] = count
        rates, kinds, metrics = (rows(f"FROM {it}") for it in ("correction_rates", "reply_kinds", "metrics"))
        return Findings(rows(_COUNTS)[0], rates, kinds, topics, mistakes, metrics)


def percent(share: float) -> str:
    return f"{share:.1%}"


def percent_interval(row: Row) -> str:
    return f"[{percent(row['ci_low'])}, {percent(row['ci_high'])}]"


def slice_name(row: Row) -> str:
    missing = "(no date)" if row["slice"] == "week" else "(none)"
    return missing if row["slice_value"] is None else str(row["slice_value"])
