"""OpenTelemetry's spans and log records: as OTLP, as Tempo or Jaeger give them, or one a record."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.formats.genai import span_of
from oczy.ingest.nested import as_object, dig, first, flattened, nested, objects
from oczy.ingest.records import BadRecord, as_id
from oczy.ingest.shapes import Span

_BATCHES = ("resourcespans", "batches", "resourcelogs", "resourcemetrics")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_RECORDS = ("spans", "logRecords", "log_records")
_ATTRIBUTES = ("attributes", "spanattributes", "tags")
_SCALARS = ("string", "int", "double", "bool", "bytes")


class OpenTelemetry(LogFormat):
    name = "OpenTelemetry"

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if any(map(layout.has, _BATCHES)):
            return not layout.has("batches") or _has_scopes(cells, layout)
        if not (layout.has("traceid") or layout.has("contexttraceid") or layout.has("context", "attributes")):
            return False
        has_span = layout.has("spanid") or layout.has("contextspanid") or layout.has("context")
        has_attributes = any(map(layout.has, _ATTRIBUTES)) or any(
            it.startswith("attributes.") for it in cells
        )
        return (has_span and has_attributes and not layout.is_turn) or layout.has("spans", "traceid")

    def read(self, cells: Cells, layout: Layout) -> Iterator[Span | BadRecord]:
        if not any(map(layout.has, _BATCHES)):
            for span in objects(layout.named(cells, "spans")) or [dict(cells)]:
                yield from self._spans(span, {"traceId": layout.named(cells, "traceid")})
            return
        for batch in objects(layout.named(cells, *_BATCHES)):
            resource = _attributes(dig(batch, "resource", "attributes"))
            for scope in objects(first(*map(batch.get, _SCOPES))):
                for span in objects(first(*map(scope.get, _RECORDS))):
                    yield from self._spans(span, resource)

    def _spans(self, cells: Cells, resource: dict[str, Any]) -> Iterator[Span | BadRecord]:
        layout = self.columns.layout(tuple(cells))
        context = layout.named(cells, "context")
        trace_id = _id(
            first(
                layout.named(cells, "traceid", "contexttraceid"),
                dig(context, "trace_id"),
                resource.get("traceId"),
            )
        )
        own = _id(first(layout.named(cells, "spanid", "contextspanid"), dig(context, "span_id")))
        attributes = resource | _attributes(layout.named(cells, *_ATTRIBUTES))
        for name, value in cells.items():  # Phoenix's tables have a column for each
            if name.startswith("attributes.") and value is not None:
                attributes |= _attributes({name.removeprefix("attributes."): value})
        events = [
            (str(event.get("name")), _attributes(event.get("attributes")))
            for event in objects(layout.named(cells, "events", "spanevents"))
        ]
        listed = (
            _attributes(each.get("fields")) for each in objects(layout.named(cells, "logs"))
        )  # Jaeger's
        events += [(str(each.get("event")), each) for each in listed]
        events += [(str(each.get("event.name")), each) for each in objects(attributes.get("events"))]
        if name := first(layout.named(cells, "eventname"), attributes.get("event.name")):
            events.append((str(name), attributes | as_object(_value(layout.named(cells, "body")))))
        if kind := layout.named(cells, "spankind"):
            attributes.setdefault("openinference.span.kind", kind)
        start = layout.named(cells, "starttimeunixnano", "starttime", "timeunixnano", "timestamp")
        start = (
            layout.named(cells, "observedtimeunixnano", "observedtimestamp")
            if start in (None, 0, "0")
            else start
        )
        end = first(
            layout.named(cells, "endtimeunixnano", "endtime"), _after(start, layout.named(cells, "duration"))
        )
        try:
            span = span_of(trace_id or "", own, start, end, attributes, events)
            if trace_id:
                yield span
            elif span.call.sent or span.call.received:  # else it is a line of the program's own log
                raise BadRecord("it has no trace id")
        except BadRecord as error:  # one record may hold thousands of spans
            yield BadRecord(f"span {own}: {error}")


def _has_scopes(cells: Cells, layout: Layout) -> bool:
    return any(key in batch for batch in objects(layout.named(cells, "batches"))[:1] for key in _SCOPES)


def _after(start: Any, duration: Any) -> Any:
    """Jaeger gives both in microseconds."""
    return start + duration if isinstance(start, int) and isinstance(duration, int) else start


def _id(value: Any) -> str | None:
    """In hexadecimal, though protobuf's own JSON has it in base64."""
    text = (as_id(value) or "").removeprefix("0x")
    if text.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(text, validate=True).hex()
    return text or None


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(found := nested(value), dict):
        return flattened(found)
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(found)}


def _value(value: Any) -> Any:
    """OTLP wraps each in an object that names its type."""
    if not isinstance(value, dict) or len(value) != 1:
        return value or None if isinstance(value, dict) else value
    ((key, inner),) = value.items()
    kind = key.removesuffix("Value").removesuffix("_value")
    if kind == "array":
        return [_value(each) for each in objects(dig(inner, "values"))]
    if kind == "kvlist":
        return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(dig(inner, "values"))}
    return inner if kind in _SCALARS and kind != key else value
