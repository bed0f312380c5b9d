"""Embeds the passages that the present model has not. The rows say what is left, so a run may repeat or die."""

import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection, transaction

from estratos.celery import nudge
from estratos.database import locks, sql, stamps
from memories.models import EmbedderFault, Passage
from memories.models.search import NOT_EMBEDDED
from memories.search import vector_index
from memories.search.embedders import EMBED_TASK, provider
from memories.search.embedding import Embedder, EmbedderDown, Embedding

# A run then queues another, so that a worker that is asked to stop can do so.
_RUN_SECONDS = 4
_THREADS = min(os.cpu_count() or 1, 4)
_CLAIMS = int.from_bytes(b"embd")

# A claim is an advisory lock: no writer waits on it, and it ends with the worker's connection.
_CLAIM = f"""
    SELECT id, heading, text FROM (
        (SELECT id, heading, text FROM memories_passage WHERE model < %(model)s ORDER BY model, id LIMIT 5000)
        UNION ALL (SELECT id, heading, text FROM memories_passage WHERE model > %(model)s ORDER BY model, id LIMIT 5000)
        OFFSET 0
    ) waiting WHERE pg_try_advisory_xact_lock({_CLAIMS}, id::bit(32)::int) LIMIT %(count)s
"""
# A passage that an edit has replaced, or is replacing, is passed over.
_STORE = """
    UPDATE memories_passage passage SET model = %(model)s, vector = done.vector::halfvec, token_signs = done.signs
    FROM unnest(%(ids)s::bigint[], %(vectors)b::text[], %(signs)b::bytea[]) done (id, vector, signs)
    WHERE passage.id = done.id AND passage.id = ANY(ARRAY(
        SELECT id FROM memories_passage WHERE id = ANY(%(ids)s::bigint[]) FOR UPDATE SKIP LOCKED
    ))
    RETURNING passage.id
"""

log = logging.getLogger(__name__)

_running = threading.Lock()
_asked_again = threading.Event()


def work() -> None:
    """One run at a time in a process, which leaves the worker's other threads to other tasks."""
    _asked_again.set()
    if not _running.acquire(blocking=False):
        return
    try:
        _asked_again.clear()
        finished = _run()
    finally:
        _running.release()
    if _asked_again.is_set():
        nudge(EMBED_TASK)
    if finished:
        # Only now, since building an index whole is several times faster than adding to one.
        vector_index.ensure(finished.id)


def retry_failures() -> None:
    failed = Passage.objects.filter(vector=None).exclude(model=NOT_EMBEDDED)
    if anchors := list(failed.values_list("anchor_key", flat=True).distinct()):
        with locks.writing():
            # Once embedded, a passage has the id and model that it had when it failed, so no shelf would notice.
            stamps.renew(anchors)
            failed.filter(anchor_key__in=anchors).update(model=NOT_EMBEDDED)


def embed_batch(embedder: Embedder) -> bool:
    """Embed some of the backlog, and say whether there may be more."""
    with transaction.atomic():
        claimed = sql.rows(_CLAIM, {"model": embedder.id, "count": embedder.batch_size})
        if not claimed:
            return False
        # A hosted database may end a transaction that waits this long on an embedding service.
        sql.rows("SET LOCAL idle_in_transaction_session_timeout = 0")
        done = _embed(embedder, [f"{heading}\n{text}".strip() for _, heading, text in claimed])
        stored = sql.rows(
            _STORE,
            {
                "model": embedder.id,
                "ids": sql.array(id for id, _, _ in claimed),
                "vectors": [embedding and embedding.literal for embedding in done],
                "signs": [embedding and embedding.token_signs for embedding in done],
            },
        )
    return bool(stored) and len(claimed) == embedder.batch_size


def _run() -> Embedder | None:
    """Gives the embedder if nothing is left for it."""
    source, deadline = provider(), time.monotonic() + _RUN_SECONDS
    if embedder := source.get():
        try:
            if embed_batch(embedder):
                with ThreadPoolExecutor(_THREADS, "embed") as pool:
                    list(pool.map(_drain, [embedder] * _THREADS, [deadline] * _THREADS))
        except EmbedderDown as down:
            source.pause(str(down), down.retry_after)
        else:
            source.problem = ""
    if source.problem:
        EmbedderFault.objects.update_or_create(embedder=source.choice.name, defaults={"problem": source.problem})
    elif embedder:
        sql.rows("DELETE FROM memories_embedderfault")
        if time.monotonic() <= deadline:
            return embedder
        _asked_again.set()
    return None


def _drain(embedder: Embedder, deadline: float) -> None:
    try:
        while time.monotonic() <= deadline and embed_batch(embedder):
            pass
    finally:
        connection.close()


def _embed(embedder: Embedder, texts: list[str]) -> list[Embedding | None]:
    """None for each text that the embedder fails on, found by halving."""
    try:
        return list(embedder.embed(texts))
    except EmbedderDown:
        raise
    except Exception as error:
        if len(texts) > 1:
            half = len(texts) // 2
            return _embed(embedder, texts[:half]) + _embed(embedder, texts[half:])
        _require_working(embedder)
        log.warning("A passage could not be embedded, and will be tried again later: %s", error)
        return [None]


def _require_working(embedder: Embedder) -> None:
    """An embedder that fails on any text at all is down, and the passages are not to blame."""
    try:
        embedder.embed(["A plain sentence."])
    except EmbedderDown:
        raise
    except Exception as error:
        raise EmbedderDown(str(error)) from error
