"""Reading memories one at a time and in lists."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from django.db.models import F, Q
from django.utils import timezone

from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import NotFound
from estratos.database import paging, sql, stamps
from estratos.database.paging import Page, PageQuery
from estratos.database.stamps import Stamps
from estratos.instants import EndInstant
from hierarchy import layers, walks
from hierarchy.access import Access, access_for
from hierarchy.models import Folder, subtree
from hierarchy.paths import ROOT, NameSlug, Slug
from memories import filters, types, visibility
from memories.fields import OptionalLabel
from memories.filters import AnchorKind, MemoryFilter
from memories.models import Memory
from memories.models.memory import MemoryQuerySet, Status
from memories.records import MemoryRecord, StateRecord, memory_record

IDS_AT_ONCE = 5_000

_ID = re.compile(r"[0-9a-z]{1,40}")
_ORDERS = {"newest": ["-id"], "updated": ["-updated_at", "-id"], "importance": ["-importance", "-id"]}

_SUPERSEDE_ANY = "SELECT 1 FROM memories_memory WHERE superseded_by = ANY(%s::text[]) AND NOT superseded_by = ''"


class MemoryQuery(MemoryFilter, PageQuery):
    anchor: AnchorKind | None = None
    layer: NameSlug | None = None
    restricted_to: Slug | None = None
    status: Status | None = None
    """With `archived` or `superseded`, `include_archived` is implied."""
    identity_key: OptionalLabel = ""
    pinned: bool | None = None
    verified: bool | None = None
    overrides: OptionalLabel = ""
    """Only the exceptions to the memory with this id."""
    overrides_changed: bool = False
    """Only the exceptions that need another look."""
    expires_before: EndInstant | None = None
    order: Literal["newest", "updated", "importance"] = "newest"


def get_memory(actor: Actor, id: str) -> MemoryRecord:
    seen = stamps.read()
    access = access_for(actor, seen)
    return records(access, [fetch(access, id)], seen)[0]


def list_memories(actor: Actor, query: MemoryQuery) -> Page[MemoryRecord]:
    seen = stamps.read()
    access = access_for(actor, seen)
    found = complete(matching(access, query, seen))
    return paging.page(found, query, _ORDERS[query.order], lambda page: records(access, page, seen))


def all_pages(actor: Actor, query: MemoryQuery) -> Iterator[list[MemoryRecord]]:
    """The whole list, whatever its `limit` and `cursor`. Access is judged afresh for each page.

    Ids are found many pages at a time, since finding even one page of a large folder sorts all that is in it.
    """
    order, stride = _ORDERS[query.order], query.model_copy(update={"limit": IDS_AT_ONCE, "cursor": None})
    while True:
        keys = matching(access_for(actor), query, stamps.read()).only(*(name.lstrip("-") for name in order))
        ids = paging.page(keys, stride, order, lambda rows: [row.id for row in rows])
        for start in range(0, len(ids["results"]), limits.PAGE):
            seen, wanted = stamps.read(), ids["results"][start : start + limits.PAGE]
            access = access_for(actor, seen)
            found = complete(visibility.memories(access)).in_bulk(wanted)
            yield records(access, [found[id] for id in wanted if id in found], seen)
        if not ids["next"]:
            return
        stride = stride.model_copy(update={"cursor": ids["next"]})


def matching(access: Access, query: MemoryQuery, seen: Stamps) -> MemoryQuerySet:
    top = walks.find(access, query.path)[-1] if query.path else None
    if query.status in ("archived", "superseded"):
        query = query.model_copy(update={"include_archived": True})
    # Asking for a client's rules names that client, as a path does.
    client = walks.resolve(f"{ROOT}.{query.restricted_to}") if query.restricted_to else None
    found = filters.narrow(
        visibility.memories(access, for_list=True), query, types.categories(seen), client[-1] if client else top
    )
    if top and top.path != ROOT:
        found = found.filter(folder__in=Folder.objects.filter(subtree(top.path)).values("pk"))
    if query.status == "active":
        found = found.active()
    elif query.status:
        superseded = Q(archived_at=None, superseded_at__lte=timezone.now())
        found = found.filter(superseded if query.status == "superseded" else Q(archived_at__isnull=False))
    if query.overrides:
        found = found.exceptions_to(query.overrides)
    if query.overrides_changed:
        found = found.with_changed_rule()
    wanted = {
        "folder__isnull": query.anchor and query.anchor == "tagged",
        "layer__isnull": top and True,
        "layer": query.layer and layers.by_slug(layers.current(seen), query.layer).depth,
        "restricted_to": query.restricted_to,
        "identity_key": query.identity_key or None,
        "pinned": query.pinned,
        "verified_at__isnull": None if query.verified is None else not query.verified,
        "valid_until__lte": query.expires_before,
    }
    return found.filter(**{lookup: value for lookup, value in wanted.items() if value is not None})


def fetch(access: Access, id: str) -> Memory:
    found = list(complete(visibility.memories(access).filter(pk=id))) if _ID.fullmatch(id) else []
    if not found:
        raise no_such_memory()
    return found[0]


def no_such_memory() -> NotFound:
    return NotFound("There is no memory with this id.", code="unknown_memory")


def complete(memories: MemoryQuerySet) -> MemoryQuerySet:
    """`memories` with their folders' paths."""
    return memories.annotate(folder_path=F("folder__path"))  # type: ignore[no-redef]


def records(access: Access, memories: Sequence[Memory], seen: Stamps | None = None) -> list[MemoryRecord]:
    """The records of complete memories, with those of their links that the caller may follow."""
    known_layers, now = layers.current(seen), timezone.now()
    found = {memory.id: memory_record(memory, known_layers, now) for memory in memories}
    if not found:
        return []
    targets = {id for memory in memories for id in (memory.superseded_by, memory.overrides) if id}
    # Most memories have no links, and this finds that out without the cost of an ORM query.
    if not targets and not sql.rows(_SUPERSEDE_ANY, [sql.array(found)]):
        return list(found.values())
    linked = Q(superseded_by__in=found) & ~Q(superseded_by="") | Q(pk__in=targets)
    links = dict(visibility.memories(access).filter(linked).order_by("pk").values_list("pk", "superseded_by"))
    for id, successor in links.items():
        if successor in found:
            found[successor]["supersedes"].append(id)
    for record in found.values():
        record["superseded_by"] = record["superseded_by"] if record["superseded_by"] in links else None
        record["overrides"] = record["overrides"] if record["overrides"] in links else None
    if exceptions := [memory.id for memory in memories if memory.overrides]:
        for id in Memory.objects.filter(pk__in=exceptions).with_changed_rule().values_list("pk", flat=True):
            found[id]["overrides_changed"] = True
    return list(found.values())


def drop_hidden_links(access: Access, states: Sequence[StateRecord]) -> None:
    links = {id for state in states for id in (state["superseded_by"], state["overrides"]) if id}
    followable = set(visibility.memories(access).filter(pk__in=links).values_list("pk", flat=True))
    for state in states:
        state["superseded_by"] = state["superseded_by"] if state["superseded_by"] in followable else None
        state["overrides"] = state["overrides"] if state["overrides"] in followable else None
