"""A trace, an observation or a score of Langfuse: from its pages, its API, its blob storage or its SDK."""

import re
from collections.abc import Iterator
from typing import Any

from oczy.ingest.columns import LABELS, Cells, Columns, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.formats.steps import step
from oczy.ingest.labels import thumb, vote
from oczy.ingest.names import plain_name
from oczy.ingest.nested import as_object, first, is_true, nested, objects, unquoted
from oczy.ingest.records import BadRecord, as_id
from oczy.ingest.shapes import Call, Label, Span, When

_SIGNS = ("projectid", "bookmarked", "observations", "htmlpath", "scores")
_EVENT = re.compile(
    r"(trace|span|generation|event|score|observation|agent|chain|tool)-(create|update)|sdk-log"
)
_OUTER = ("", "SPAN", "AGENT", "CHAIN")
_THUMBS = re.compile(r"thumb|like|vote")
_FEEDBACK = re.compile(
    r"(?:end|user|customer|explicit)*"
    r"(?:thumbs?(?:up(?:or)?(?:down)?)?|liked?|likedislike|(?:up)?vote|feedback|helpful|(?<=.)rating)+(?:score)?"
)
_KEPT = {"name": "name", "userId": "userid", "sessionId": "sessionid", "tags": "tags", "metadata": "metadata"}
_KEPT |= {name: name for name in ("environment", "release", "version")}


class Langfuse(LogFormat):
    name = "Langfuse"
    fields = ("conversation_id", *LABELS)

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if layout.has("traceid"):
            return (layout.has("name", "value") and not layout.is_turn) or layout.has(
                "id", "type", "starttime"
            )
        if layout.has("id", "timestamp") and (layout.has("input") or layout.has("observations")):
            return any(map(layout.has, _SIGNS)) or layout.has("name", "sessionid", "tags")
        is_download = "observations" in cells and isinstance(cells.get("trace"), dict)
        return is_download or ("body" in cells and bool(_EVENT.fullmatch(str(cells.get("type")))))

    def read(self, cells: Cells, layout: Layout) -> Iterator[Span]:
        if isinstance(cells.get("trace"), dict) and "observations" in cells:
            cells = cells["trace"] | {"observations": cells["observations"]}
        elif "body" in cells and (event := _EVENT.fullmatch(str(cells.get("type")))):
            if not event[1]:
                return
            cells = ({} if event[1] in ("trace", "score") else {"type": event[1]}) | as_object(cells["body"])
        layout = self.columns.layout(tuple(cells))
        if layout.has("traceid"):
            yield from self._part(cells, as_id(layout.named(cells, "traceid")))
            return
        if not (trace_id := as_id(layout.named(cells, "id"))):
            raise BadRecord("the trace has no id")
        extra = {name: nested(layout.named(cells, key)) or None for name, key in _KEPT.items()}
        extra |= {"trace_id": trace_id, "timestamp": layout.named(cells, "timestamp")}
        outcome = None
        for name, value in cells.items():  # a table has a column for each score
            if plain_name(name) not in _OWN and (score := nested(value)) not in (None, []):
                extra[name] = score = score[0] if isinstance(score, list) and len(score) == 1 else score
                outcome = _outcome(name, score, "", self.columns) or outcome
        outcome = self.columns.label(cells, layout) or outcome
        call = _call(cells, layout, layout.named(cells, "timestamp"))._replace(extra=extra, outcome=outcome)
        yield step(trace_id, call, *_texts(cells, layout), is_model=False, id=f"trace {trace_id}")
        for part in (*objects(layout.named(cells, "observations")), *objects(layout.named(cells, "scores"))):
            yield from self._part(part, trace_id)

    def _part(self, cells: Cells, trace_id: str | None) -> Iterator[Span]:
        layout = self.columns.layout(tuple(cells))
        if not trace_id:  # a score for a whole session or a dataset run
            return
        if layout.has("value") or layout.has("stringvalue"):
            name, kind = str(layout.named(cells, "name")), str(layout.named(cells, "datatype"))
            value = layout.named(
                cells, *(["stringvalue"] if kind == "CATEGORICAL" else []), "value", "stringvalue"
            )
            is_judged = layout.named(cells, "source") == "EVAL"
            outcome = None if is_judged else _outcome(name, value, kind, self.columns)
            if self.columns.is_set_aside(name):  # the user has said what it means
                outcome = self.columns.label({name: value}, self.columns.layout((name,)))
            extra = {f"score.{name}": value}
            yield Span(trace_id, Call(None, (), (), When(layout.named(cells, "timestamp")), extra, outcome))
            return
        kind = str(layout.named(cells, "type") or "").upper()
        start = layout.named(cells, "starttime")
        extra = {"model": layout.named(cells, "model", "providedmodelname"), "trace_id": trace_id}
        call = _call(cells, layout, start)._replace(extra=extra | {"start_time": start})
        texts = _texts(cells, layout) if kind == "GENERATION" or kind in _OUTER else (None, None)
        own, end = as_id(layout.named(cells, "id")), first(layout.named(cells, "endtime"), start)
        yield step(trace_id, call, *texts, is_model=kind == "GENERATION", id=own, end=end)


_OWN = {
    *("id", "timestamp", "input", "output", "public", "createdat", "updatedat", "externalid", "starttime"),
    *("corrections", "comments", "trace", "bookmarked", "htmlpath", "observations", "scores", "projectid"),
    *_KEPT.values(),
}


def _call(cells: Cells, layout: Layout, time: Any) -> Call:
    return Call(
        layout.conversation_id(cells),
        (),
        (),
        When(time, column="timestamp"),
        user=as_id(layout.named(cells, "userid")),
    )


def _texts(cells: Cells, layout: Layout) -> tuple[Any, Any]:
    """Langfuse traces its own evaluators too. The output of an observation that failed is the error."""
    if str(layout.named(cells, "environment")).startswith("langfuse-"):
        return None, None
    has_failed = layout.has("starttime") and layout.named(cells, "level") == "ERROR"
    return unquoted(layout.named(cells, "input")), None if has_failed else layout.named(cells, "output")


def _outcome(name: str, value: Any, kind: str, columns: Columns) -> Label | None:
    """Only of a score whose whole name says that it is the user's verdict, and that more is better."""
    if not _FEEDBACK.fullmatch(plain_name(name)):
        return None
    if str(value).lower() in ("true", "false") or (kind == "BOOLEAN" and vote(value) in (0, 1)):
        return "accepted" if is_true(value) else "corrected"
    return thumb(value) or columns.voted(name, value, may_be_stars=not _THUMBS.search(plain_name(name)))
