"""Models from a mock of the hub on loopback, and GGUF models that come in parts."""

import hashlib
import json
import shutil
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from checkpoints import checkpoint, edit, split
from huggingface_hub import _snapshot_download, constants, file_download

from oczy.core.errors import OczyError, TransientError
from oczy.core.settings import ModelSettings
from oczy.model.llamacpp.backend import LlamaCpp
from oczy.model.llamacpp.convert import convert
from oczy.model.llamacpp.llama import Llama, Slot
from oczy.model.llamacpp.local import model_identity
from oczy.model.llamacpp.parts import copy_model
from oczy.model.llamacpp.source import resolve_model
from oczy.store.digests import file_digest

REPO, COMMIT = "someone/tiny", "a" * 40


class Handler(BaseHTTPRequestHandler):
    """Serves the server's `folder` as one repository."""

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.asked.append(path)
        files = {it.relative_to(hub.folder).as_posix(): it for it in hub.folder.rglob("*") if it.is_file()}
        if REPO not in path:
            return self.reply(401, b"", {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            tree = [
                {"type": "file", "path": name, "size": it.stat().st_size, "oid": COMMIT}
                for name, it in files.items()
            ]
            return self.reply(200, json.dumps(tree).encode(), {})
        if path.startswith("/api/"):
            return self.reply(200, json.dumps({"id": REPO, "sha": COMMIT}).encode(), {})
        name = path.split("/", 5)[5]
        if hub.gate:
            return self.reply(hub.gate, b"", {"X-Error-Code": "GatedRepo"})
        if name not in files:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        data = files[name].read_bytes()
        self.reply(200, data, {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'}, cut=name == hub.cut)

    do_HEAD = do_GET

    def reply(self, status, body, headers, cut=False):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body), "X-Repo-Commit": COMMIT}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(b"" if cut else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.asked, server.gate, server.cut = tmp_path / "repo", [], None, None
        server.folder.mkdir()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OCZY_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    checkpoint(folder := tmp_path_factory.mktemp("sharded"), max_shard_size="300KB")
    return folder


@pytest.fixture(scope="module")
def whole(sharded, tmp_path_factory):
    convert(sharded, path := tmp_path_factory.mktemp("whole") / "tiny.gguf", "f32")
    return path


def resolve(source):
    return resolve_model(ModelSettings(source=str(source), weights="f32"))


def logits(path):
    with closing(Llama(path, context=256, sequences=1, threads=1)) as llama:
        llama.decode([Slot(300, 0, [0], True)], [])
        return llama.logits(0).copy()


def test_a_checkpoint_is_fetched_once_and_without_stray_weights(hub, sharded, whole):
    shutil.copytree(sharded, hub.folder, dirs_exist_ok=True)
    (hub.folder / "model-old.safetensors").write_text("left over")
    assert file_digest(resolve(REPO)) == file_digest(whole)
    assert not [path for path in hub.asked if "model-old" in path]
    hub.asked.clear()
    assert file_digest(resolve(REPO)) == file_digest(whole)
    assert hub.asked == []


@pytest.mark.parametrize(
    ("file", "fields", "message"),
    [
        ("config.json", {"model_type": "qwen2"}, r"config\.json: only the Llama architecture"),
        ("config.json", {"hidden_act": "relu"}, r"config\.json: .*hidden_act"),
        ("added_tokens.json", {"<b>": 400}, r"tokenizer\.model: token '<b>' has id 400"),
    ],
)
def test_an_unsupported_checkpoint_is_refused_before_its_weights_come(hub, sharded, file, fields, message):
    shutil.copytree(sharded, hub.folder, dirs_exist_ok=True)
    edit(hub.folder / file, **fields)
    for _ in range(2):  # the second time, its small files are in the cache
        with pytest.raises(OczyError, match=message) as refusal:
            resolve(REPO)
        assert refusal.type is OczyError
    assert not [path for path in hub.asked if path.endswith(".safetensors")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gone", "lacking"),
    [("config.json", "config.json"), ("model*", "model.safetensors"), ("*2-of-*", "model-00002")],
)
def test_a_file_that_the_repository_lacks_is_named(hub, sharded, gone, lacking):
    shutil.copytree(sharded, hub.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(gone))
    with pytest.raises(OczyError, match=f"found no {lacking}.*{REPO}:FILE.gguf") as refusal:
        resolve(REPO)
    assert refusal.type is OczyError


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("source", [REPO, f"{REPO}:tiny.gguf"])
def test_a_gated_model_is_called_gated(hub, sharded, source, status):
    shutil.copytree(sharded, hub.folder, dirs_exist_ok=True)
    hub.gate = status
    with pytest.raises(OczyError, match=f"gated. Accept its terms at http.*/{REPO}, .*HF_TOKEN") as refusal:
        resolve(source)
    assert refusal.type is OczyError


def test_a_wrong_name_is_not(hub):
    with pytest.raises(OczyError, match="Check the name"):
        resolve("someone/else")


@pytest.mark.slow
@pytest.mark.parametrize("cut", ["generation_config.json", "model-00002-of-00002.safetensors"])
@pytest.mark.parametrize("listed", [True, False], ids=["the client knows the files", "it does not"])
def test_an_interrupted_checkpoint_is_completed(hub, sharded, whole, monkeypatch, cut, listed):
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)  # between the client's own retries
    if not listed:
        monkeypatch.setattr(_snapshot_download, "read_tree_cache", lambda *_: None)
    shutil.copytree(sharded, hub.folder, dirs_exist_ok=True)
    hub.cut = cut
    with pytest.raises(TransientError):
        resolve(REPO)
    hub.cut, hub.asked = None, []
    assert file_digest(resolve(REPO)) == file_digest(whole)
    assert f"/{REPO}/resolve/{COMMIT}/{cut}" in hub.asked


def test_a_split_gguf_is_fetched_whole_even_after_an_interruption(hub, whole, monkeypatch):
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
    (hub.folder / "f32").mkdir()
    first, second, last = (f"f32/{part.name}" for part in split(whole, hub.folder / "f32" / "tiny.gguf"))
    hub.cut = last
    with pytest.raises(TransientError):
        resolve(f"{REPO}:{first}")
    hub.cut = None
    path = resolve(f"{REPO}:{first}")
    assert np.array_equal(logits(path), logits(whole))
    hub.asked.clear()
    assert resolve(f"{REPO}:{second}") == path
    assert hub.asked == []


def test_a_missing_part_is_named(hub, whole):
    first, second, _ = split(whole, hub.folder / "tiny.gguf")
    second.unlink()
    with pytest.raises(OczyError, match=f"it has no file {second.name}"):
        resolve(f"{REPO}:{first.name}")
    with pytest.raises(OczyError, match=f"{second.name}: missing; this model has 3 parts"):
        resolve(first)


def test_every_part_counts_in_the_digest_and_a_single_file_keeps_its_own(whole, tmp_path):
    def sha256(path):
        return LlamaCpp(ModelSettings(source=str(path))).fingerprint["sha256"]

    assert sha256(whole) == hashlib.sha256(whole.read_bytes()).hexdigest()
    first, _, last = split(whole, tmp_path / "tiny.gguf")
    before = sha256(first), model_identity(first, ModelSettings())
    assert sha256(last) == before[0]
    last.write_bytes(last.read_bytes()[:-4] + b"else")
    assert not {sha256(first), model_identity(first, ModelSettings())} & set(before)


def test_a_copy_has_every_part_and_is_mended(whole, tmp_path):
    first, *_ = split(whole, tmp_path / "tiny.gguf")
    assert copy_model(whole, tmp_path / "single").name == f"{file_digest(whole)}.gguf"
    copy = copy_model(first, tmp_path / "models")
    max(copy.parent.iterdir()).write_text("damaged")
    assert copy_model(first, tmp_path / "models") == copy
    assert model_identity(copy, ModelSettings()) == model_identity(first, ModelSettings())
    assert np.array_equal(logits(copy), logits(whole))
