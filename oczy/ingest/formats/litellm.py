"""A call as LiteLLM logs it, to a callback or to its spend logs."""

from oczy.ingest.columns import LABELS, Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.formats.calls import read_call, session_in
from oczy.ingest.nested import as_object, dig, first, nested
from oczy.ingest.records import BadRecord, as_id
from oczy.ingest.shapes import Call, Message
from oczy.ingest.speech.payloads import received_in, said_in

_KEPT = {
    "startTime": "starttime",
    "model": "model",
    "model_group": "modelgroup",
    "user": "user",
    "end_user": "enduser",
    "team_id": "teamid",
    "request_tags": "requesttags",
    "session_id": "sessionid",
}
_NO_CHAT = ("embedding", "image", "rerank", "moderation", "speech", "transcription", "mcp", "file", "batch")


class LiteLlm(LogFormat):
    name = "LiteLLM"
    fields = ("conversation_id", "time", *LABELS)

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        is_own = layout.has("proxyserverrequest") or layout.has("calltype", "messages", "response")
        return is_own and not self.columns.was_extra("response")

    def read(self, cells: Cells, layout: Layout) -> list[Call]:
        is_check = "litellm-internal-health-check" in str(layout.named(cells, "requesttags"))
        if is_check or any(word in str(layout.named(cells, "calltype")) for word in _NO_CHAT):
            return [Call(None, [Message("injected")], ())]  # counted, as one that the client made for itself
        request = as_object(layout.named(cells, "proxyserverrequest"))
        body, response = as_object(request.get("body")) or request, layout.named(cells, "response")
        sent = said_in(first(nested(layout.named(cells, "messages"))), "user") or said_in(
            {key: body.get(key) for key in ("messages", "input", "prompt", "system", "instructions")}, "user"
        )
        if not sent:
            raise BadRecord("the log holds no prompt; LiteLLM keeps them with store_prompts_in_spend_logs")
        body = {**as_object(layout.named(cells, "modelparameters")), **body}
        call = read_call(sent, received_in(response), cells, layout, body=body, response=response)
        metadata = layout.named(cells, "metadata")
        conversation_id = (
            call.conversation_id
            or session_in(dig(metadata, "requester_metadata"), dig(metadata, "spend_logs_metadata"))
            or as_id(layout.named(cells, "traceid"))  # a session's id, or one made up for the call
        )
        outcome = self.columns.label(cells, layout)
        extra = {name: nested(layout.named(cells, key)) for name, key in _KEPT.items()}
        extra |= {"cost": layout.named(cells, "responsecost", "spend")}
        return [call._replace(conversation_id=conversation_id, extra=extra, outcome=outcome, resends=True)]
