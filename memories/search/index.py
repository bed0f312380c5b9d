"""Keeps passages and postings in step with memories, inside the writer's transaction.

Writers share no counters. The figures that BM25 needs are counted when a search asks for them.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import sha256

from django.db import transaction

from estratos.celery import nudge
from estratos.database import sql
from memories.models import Memory
from memories.models.search import NOT_EMBEDDED
from memories.search import passages
from memories.search.embedders import EMBED_TASK, provider
from memories.search.terms import terms

CONTENT = ""
_TITLE_COUNTS = 2
# A posting holds its counts in smallints.
_MOST_TERMS = 32_767
# Keeps a batch of long memories from being held in memory as terms all at once.
_PASSAGES_AT_ONCE = 2_000

_COLUMNS = "memory_id, anchor_key, part, is_first, heading, text, terms, digest"
# A passage whose words are the same keeps its vector through a move or a change of tags.
_REPLACE = f"""
    WITH given AS (
        SELECT * FROM ROWS FROM (json_to_recordset(%(passages)s::json) AS (
            memory_id text, anchor_key text, part text, is_first boolean, heading text, text text,
            terms bigint[], digest bigint
        )) WITH ORDINALITY given ({_COLUMNS}, place)
    ), old AS (
        SELECT passage.* FROM unnest(%(edited)s::text[]) edited, LATERAL (
            SELECT * FROM memories_passage WHERE memory_id = edited AND part = %(part)s OFFSET 0
        ) passage
    ), gone AS (
        SELECT ARRAY(SELECT id FROM old WHERE digest NOT IN (SELECT digest FROM given)) AS ids
    ), dropped AS (
        DELETE FROM memories_passage WHERE id = ANY((SELECT ids FROM gone)::bigint[])
            AND (SELECT cardinality(ids) > 0 FROM gone)
    ), unposted AS (
        DELETE FROM memories_posting WHERE passage_id = ANY((SELECT ids FROM gone)::bigint[])
            AND (SELECT cardinality(ids) > 0 FROM gone)
    ), added AS (
        INSERT INTO memories_passage ({_COLUMNS}, length, model, vector, token_signs)
        SELECT {_COLUMNS}, cardinality(terms), coalesce(model, {NOT_EMBEDDED}), vector, token_signs
        FROM given LEFT JOIN (
            SELECT memory_id, heading, text, model, vector, token_signs FROM old WHERE vector IS NOT NULL
        ) same_words USING (memory_id, heading, text)
        WHERE digest NOT IN (SELECT digest FROM old) ORDER BY place
        RETURNING id, anchor_key, terms, length
    )
    INSERT INTO memories_posting (term, anchor_key, passage_id, frequency, length)
    SELECT term, anchor_key, id, count(*), length FROM added, unnest(terms) term
    GROUP BY term, id, anchor_key, length ORDER BY term, id
"""
_FOLLOW = """
    WITH moved AS (
        UPDATE memories_passage SET anchor_key = %(anchor)s
        WHERE memory_id = %(memory)s AND anchor_key <> %(anchor)s RETURNING id
    )
    UPDATE memories_posting SET anchor_key = %(anchor)s WHERE passage_id = ANY(ARRAY(SELECT id FROM moved))
"""


def update(memories: Sequence[Memory], moved: Sequence[Memory]) -> None:
    """Index these versions of `memories`. The other parts of those that `moved` go with them."""
    rows: list[dict[str, object]] = []
    edited = []
    for count, memory in enumerate(memories, 1):
        rows += of(memory)
        if memory.version > 1:
            edited.append(memory.id)
        if len(rows) >= _PASSAGES_AT_ONCE or count == len(memories):
            _replace(edited, CONTENT, rows)
            rows, edited = [], []
    for memory in moved:
        sql.rows(_FOLLOW, {"memory": memory.id, "anchor": memory.anchor_key})


def of(memory: Memory) -> Iterator[dict[str, object]]:
    """The passages that this version of a memory should have."""
    return _passages(memory, CONTENT, memory.title, memory.content, memory.tag_names)


def update_part(memory: Memory, part: str, name: str, text: str) -> None:
    """Let other text, such as a file's, lead to `memory`. With no name and no text the part is removed.

    The caller holds the memory still, as for `store.save`.
    """
    _replace([memory.id], part, list(_passages(memory, part, name, text, [])) if name or text else [])


def _replace(edited: list[str], part: str, rows: list[dict[str, object]]) -> None:
    sql.rows(_REPLACE, {"passages": sql.as_json(rows), "edited": sql.array(edited), "part": part})
    if provider().choice.kind != "none":
        transaction.on_commit(partial(nudge, EMBED_TASK))


def _passages(memory: Memory, part: str, heading: str, text: str, tags: list[str]) -> Iterator[dict[str, object]]:
    labels = terms(heading) * _TITLE_COUNTS + terms(" ".join(tags))
    for position, passage in enumerate(dict.fromkeys(passages.split(text) or [""])):
        identity = "\0".join((memory.id, memory.anchor_key, str(position == 0), heading, passage, *tags))
        yield {
            "memory_id": memory.id,
            "anchor_key": memory.anchor_key,
            "part": part,
            "is_first": position == 0,
            "heading": heading,
            "text": passage,
            "terms": (labels + terms(passage))[-_MOST_TERMS:],
            "digest": int.from_bytes(sha256(identity.encode()).digest()[:8], signed=True),
        }
