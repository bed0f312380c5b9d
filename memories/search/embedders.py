"""This process's embedder: which one the settings name, getting it ready, and whether it works now."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Literal

from django.conf import settings

from estratos.celery import nudge
from estratos.core.config import EmbedderChoice
from memories.search.embedding import PAUSE_SECONDS, QUERY_TIMEOUT_SECONDS, Embedder, EmbedderDown, Embedding

EMBED_TASK = "memories.tasks.embed"
_RETRY_SECONDS = 60

State = Literal["off", "downloading", "ready", "unavailable"]

log = logging.getLogger(__name__)

# It starts a thread only when none is idle.
_queries = ThreadPoolExecutor(64, "query")


class Provider:
    """Gives the embedder when there is one. It never waits for a download and never raises."""

    def __init__(self, choice: EmbedderChoice) -> None:
        self.choice = choice
        self.problem = ""
        self.loaded: Embedder | None = None
        self._downloading = False
        self._paused_until = 0.0
        self._lock = threading.Lock()

    def get(self) -> Embedder | None:
        if self.choice.kind == "none" or time.monotonic() < self._paused_until:
            return None
        if self.loaded is None:
            with self._lock:
                if self.loaded is None and not self._downloading:
                    try:
                        self.loaded = self._load()
                    except Exception as error:
                        self.pause(f"The model could not be loaded: {error}", _RETRY_SECONDS)
                    else:
                        self.problem = "" if self.loaded else self.problem
        return self.loaded

    def state(self) -> State:
        if self.choice.kind == "none":
            return "off"
        self.get()
        return "unavailable" if self.problem else "downloading" if self.loaded is None else "ready"

    def start_embedding(self, embedder: Embedder, query: str) -> Future[Embedding]:
        """On another thread, so that the search can see to the query's words meanwhile."""
        return _queries.submit(embedder.embed_query, query)

    def wait_for(self, pending: Future[Embedding]) -> Embedding | None:
        """None if it fails."""
        try:
            # An HTTP client's own timeout starts again with each byte that a service sends.
            embedding = pending.result(QUERY_TIMEOUT_SECONDS)
        except TimeoutError:
            self.pause("The embedder did not answer in time.", PAUSE_SECONDS)
        except EmbedderDown as down:
            # The searches that follow go straight to keywords, and do not each wait for a timeout.
            self.pause(str(down), down.retry_after)
        except Exception as error:
            log.warning("A query could not be embedded: %s", error)
        else:
            self.problem = ""
            return embedding
        return None

    def pause(self, problem: str, seconds: float) -> None:
        if problem != self.problem:
            log.warning("Search goes by keywords alone for now. %s", problem)
        self.problem = problem
        self._paused_until = time.monotonic() + seconds

    def _load(self) -> Embedder | None:
        # Imported here, so that a process pays only for the kind that it uses.
        if self.choice.kind == "openai":
            from memories.search.remote_embedder import RemoteEmbedder

            return RemoteEmbedder(self.choice.model, self.choice.url, self.choice.key)
        from memories.search import local_embedder

        name = self.choice.model
        folder = Path(name) if self.choice.kind == "folder" else local_embedder.downloaded(name)
        if folder is not None:
            return local_embedder.LocalEmbedder(folder)
        self._downloading = True
        threading.Thread(target=self._download, name="model download", daemon=True).start()
        return None

    def _download(self) -> None:
        from memories.search import local_embedder

        try:
            local_embedder.download(self.choice.model)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            self.pause(f"{self.choice.model} could not be downloaded: {cause}", _RETRY_SECONDS)
        self._downloading = False
        nudge(EMBED_TASK)


provider_of = cache(Provider)


def provider() -> Provider:
    return provider_of(settings.CONFIG.embedder)
