import json
import threading
import time
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from estratos.core.config import DEFAULT_MODEL, EmbedderChoice
from memories.search import backlog, embedders, local_embedder, shelves, statistics


def found(api, q, **params):
    """The contents of a search's results, in order."""
    return [result["content"] for result in api.get("/search", q=q, **params)["results"]]


def write_all(api, contents, path="root.acme", **fields):
    for start in range(0, len(contents), 1000):
        batch = [{"path": path, "content": content, **fields} for content in contents[start : start + 1000]]
        api.post("/memories/batch", memories=batch)


def embed_all():
    """What the worker does, on this thread, so that it sees the test's transaction."""
    while backlog.embed_batch(embedders.provider().get()):
        pass


class Service(ThreadingHTTPServer):
    """An OpenAI-compatible embedding service on loopback. Texts with the same words get the same vector."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        # Each is a status and headers, used for one request.
        self.refusals = []
        self.before_answering = lambda texts: None

    def choice(self, model="small-1536"):
        return EmbedderChoice("openai", model, self.url, "test-key")

    def answer(self, body):
        self.before_answering(body["input"])
        if self.refusals:
            return *self.refusals.pop(0), {"error": {"message": "Refused."}}
        if any("unembeddable" in text for text in body["input"]):
            return 400, {}, {"error": {"message": "Bad input."}}
        data = [{"index": n, "embedding": _vector(body["model"], text)} for n, text in enumerate(body["input"])]
        return 200, {}, {"data": data[::-1]}

    def handle_error(self, request, client_address):
        """A client that timed out or was killed has gone away."""


def _vector(model, text):
    size = int(model.rpartition("-")[2])
    words = [np.random.default_rng(zlib.crc32(f"{model} {word}".encode())).normal(size=size) for word in text.split()]
    return np.sum(words, axis=0).round(3).tolist()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"at": time.monotonic(), "path": self.path, "headers": self.headers, **body})
        status, headers, answer = self.server.answer(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _forget_earlier_stores():
    statistics._kept.clear()


@pytest.fixture
def service():
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def use_embedder(settings):
    def use(choice):
        settings.CONFIG = replace(settings.CONFIG, embedder=choice)
        return embedders.provider()

    return use


@pytest.fixture
def remote(service, use_embedder):
    use_embedder(service.choice())
    yield service
    embedders.provider_of.cache_clear()


@pytest.fixture(scope="session")
def model_folder():
    if local_embedder.downloaded(DEFAULT_MODEL) is None:
        local_embedder.download(DEFAULT_MODEL)
    return local_embedder.downloaded(DEFAULT_MODEL)


@pytest.fixture
def model(model_folder, use_embedder):
    """The real default model."""
    return use_embedder(EmbedderChoice("hub", DEFAULT_MODEL)).get()


@pytest.fixture(params=["on a shelf", "through the indexes"])
def any_width(request, monkeypatch):
    """Runs a test as a narrow scope is searched, and as a wide one is."""
    if request.param == "through the indexes":
        monkeypatch.setattr(shelves, "of", lambda scope, embedder: None)


@pytest.fixture(params=["keywords alone", "the model"])
def either(request, any_width):
    """Runs a test with no embedder and with the real one. Call it once the memories are written."""
    if request.param == "keywords alone":
        return lambda: None
    request.getfixturevalue("model")
    return embed_all
