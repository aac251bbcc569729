"""Prints a query's result as a table, CSV or JSON. Users' text stays text in each."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from oczy.core.display import csv_safe, printable
from oczy.core.json_values import plain
from oczy.metrics.database import Result

_LIST_ITEMS_SHOWN = 4
_PIPE_WIDTH = 10_000  # in a pipe or a file, nothing is wrapped


def print_json(result: Result) -> None:
    print(json.dumps(plain(result.records())))


def write_csv(result: Result, file: TextIO) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return csv_safe(value)
        return json.dumps(plain(value)) if isinstance(value, list | tuple | dict) else value

    csv.writer(file).writerows([map(cell, row) for row in (result.columns, *result.rows)])


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(_shown(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_shown(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def _shown(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list | tuple):
        rest = [f"... {len(value)} in all"] if len(value) > _LIST_ITEMS_SHOWN else []
        return f"[{', '.join([*map(_shown, value[:_LIST_ITEMS_SHOWN]), *rest])}]"
    return printable(str(value))
