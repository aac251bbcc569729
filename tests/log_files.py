"""What the tests of the importer share: ways to write logs, and a home to import them into."""

import csv
import io
import json
from itertools import count, groupby

from openpyxl import Workbook

from oczy.datasets.dataset import open_dataset
from oczy.ingest.importing import import_logs, import_watched


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(records, **dialect):
    text = io.StringIO()
    names = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.DictWriter(text, names, **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def row(word, conversation_id="c", **fields):
    named = {"conversation_id": conversation_id} if conversation_id else {}
    return named | {"request": f"{word}?", "answer": f"{word}."} | fields


def chat(*texts, **fields):
    """The texts alternate, from the user's."""
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]} | fields


def said(role, text, conversation_id="c", **fields):
    return {"conversation_id": conversation_id, "role": role, "content": text} | fields


def call(*texts, **fields):
    """The last text is the model's."""
    answer = {"role": "assistant", "content": texts[-1]}
    return chat(*texts[:-1]) | {"response": {"choices": [{"message": answer}]}} | fields


def at(minute, second=0):
    return f"2026-03-01T10:{minute:02}:{second:02}Z"


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for cells in rows:
            sheet.append(list(cells))
    book.save(file)
    return file.getvalue()


class Logs:
    """A dataset, and a folder for the files that go into it."""

    def __init__(self, folder, name="d"):
        self.folder, self.home, self.name = folder, folder / "home", name
        self._numbers = count()

    def write(self, content, name=None):
        path = self.folder / (name or f"log{next(self._numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        content = jsonl(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def add(self, *contents, **columns):
        return import_logs(self.home, self.name, [self.write(each) for each in contents], columns)

    def watch(self):
        return import_watched(self.home, self.name, self.folder / "inbox")

    def open(self):
        return open_dataset(self.home, self.name)

    def turns(self, *fields):
        with self.open() as dataset:
            turns = list(dataset.turns())
        if len(fields) == 1:
            return [getattr(turn, fields[0]) for turn in turns]
        return [tuple(getattr(turn, field) for field in fields) for turn in turns] if fields else turns

    def conversations(self):
        """The requests of each."""
        return [[it.request for it in own] for _, own in groupby(self.turns(), lambda it: it.conversation_id)]

    def other(self):
        return Logs(self.folder, f"{self.name}-{next(self._numbers)}")
