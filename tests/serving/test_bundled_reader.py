"""The endpoint without a run: the real small model, and the real bundled reader."""

from fastapi.testclient import TestClient
from support import SMALL_MODEL

from oczy.pipeline.configure import Request
from oczy.serving.app import create_app
from oczy.serving.launch import opened

QUESTION, CORRECTION = "What is the code word for Project Beta?", "No, the code word is walrus."


def test_it_learns_a_correction_and_a_complaint_displaces_nothing(tmp_path):
    request = Request(model=SMALL_MODEL, logs="served", overrides=("serve.context=512",))
    with (
        opened(tmp_path, request) as service,
        TestClient(create_app(service, None), "http://127.0.0.1") as client,
    ):

        def say(*said):
            messages = [{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(said)]
            body = {"model": "oczy", "messages": messages, "max_tokens": 1}
            return client.post("/v1/chat/completions", json=body).json()["oczy"]

        heard = [
            say(QUESTION, "It is rook.", reply) for reply in (CORRECTION, "That's still wrong!", "Thanks")
        ]
        assert [(it["reply_kind"], it["learned"]) for it in heard] == [
            ("correction", True),
            ("complaint", False),
            ("none", False),
        ]
        later = say(QUESTION)
        assert (later["note"], later["p_corrected"], later["reply_kind"]) == (CORRECTION, None, None)
