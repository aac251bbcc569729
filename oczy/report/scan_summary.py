"""What a scan prints when it ends. The page has more of each list."""

import textwrap

from oczy.core.display import counted, one_line, printable
from oczy.report.findings import (
    METHODS,
    STAGES,
    Findings,
    Row,
    percent,
    percent_interval,
    read_findings,
    slice_name,
)
from oczy.report.summary import Results, print_scores
from oczy.report.tables import print_table

_ROWS = 10
_LINE = 100


def print_results(results: Results) -> None:
    if not results.run.record("rates"):
        return print_scores(results)
    print_findings(read_findings(results.run.whole_folders(results.home, STAGES)))


def print_findings(findings: Findings) -> None:
    if not (overall := findings.overall):
        print("\nNo reply has been read yet.")
        return
    print(
        f"\nCorrections: {percent(overall['rate'])} {percent_interval(overall)} of {overall['n']:,} replies, "
        f"in {counted(overall['n_groups'], 'conversation')} (95% intervals)"
    )
    print(textwrap.fill(findings.basis(), _LINE, break_on_hyphens=False))
    if unanswered := findings.counts["turns_without_reply"]:
        print(f"Not counted: {counted(unanswered, 'turn')} with no reply.")
    slices = findings.slices()
    if "week" not in slices:
        print("No dates were found, so no weeks or trends; `--set scan.time=COLUMN` names their column.")
    else:
        print(findings.dating())
    for name, rows in slices.items():
        _print_rates(name, rows)
    print()
    print_table(
        ("reply_kind", "share", "interval", "replies"),
        [
            (it["reply_kind"], percent(it["share"]), percent_interval(it), it["replies"])
            for it in findings.reply_kinds
        ],
    )
    _print_topics(findings)
    _print_mistakes(findings)


def _print_rates(name: str, rows: list[Row]) -> None:
    print()
    print_table(
        (name, "rate", "interval", "replies", "from"),
        [
            (
                one_line(slice_name(it), 40),
                percent(it["rate"]),
                percent_interval(it),
                it["n"],
                METHODS[it["method"]],
            )
            for it in (rows[-_ROWS:] if name == "week" else rows[:_ROWS])
        ],
    )
    _print_rest(len(rows), f"{'earlier weeks' if name == 'week' else 'smaller values'}", "correction_rates")


def _print_topics(findings: Findings) -> None:
    counts = findings.counts
    print(f"\n{counted(counts['topics'], 'topic')}, and {counted(counts['one_offs'], 'one-off correction')}")
    for topic in findings.topics[: min(counts["topics"], _ROWS) or _ROWS]:
        trend = f", {topic['trend']}" if topic["trend"] else ""
        print(f"\n{printable(topic['topic'])} ({counted(topic['corrections'], 'correction')}{trend})")
        for example in topic["examples"]:
            print(f"    {printable(one_line(example['reply'], _LINE - 4))}")
    _print_rest(counts["topics"], "smaller topics", "topics")


def _print_mistakes(findings: Findings) -> None:
    if not findings.recurring_mistakes:
        print("\nNo mistake came back after it was corrected.")
        return
    print()
    print_table(
        ("mistake that came back", "times", "conversations", "first corrected with"),
        [
            (it["mistake"], it["times"], it["conversations"], one_line(it["examples"][0]["reply"], 50))
            for it in findings.recurring_mistakes[:_ROWS]
        ],
    )
    _print_rest(findings.counts["recurring_mistakes"], "rarer ones", "recurring_mistakes")


def _print_rest(total: int, what: str, view: str) -> None:
    if total > _ROWS:
        print(f"... and {total - _ROWS:,} {what}, in the view {view}")
