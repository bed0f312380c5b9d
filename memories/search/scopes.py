"""What a search covers: the anchors to look under, and the memories that access and filters let through.

The rules stay in `visibility` and `filters`. Building a query from them takes longer than a search may, so their SQL
is kept until the structure changes.

Here and in the statements built on a scope, an array is passed as `(SELECT array)`. That hides its length from the
planner, which otherwise takes a fresh plan for a bargain and makes one for every search.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.db.models import DateTimeField, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from estratos.database import sql
from estratos.database.stamps import STRUCTURE, StampedCache, Stamps
from hierarchy import walks
from hierarchy.access import Access
from hierarchy.models import Folder
from hierarchy.paths import ROOT
from hierarchy.walks import Step, Walk
from memories import filters, reading, types, visibility
from memories.anchors import Anchor, anchors_at
from memories.filters import MemoryFilter
from memories.models import Memory
from memories.types import EVENT_WINDOW

_ANCHORS_A_STEP = 3
_ASKED = f"SELECT unnest({sql.opaque('%%(ids)s', 'text')})"
_REPLACED = """
    SELECT unnest(also_overrides || overrides) FROM memories_memory
    WHERE NOT overrides = '' AND anchor_key = ANY((SELECT %%(inherited)s::text[])::text[])
        AND starts_at <= %%(now)s AND ends_at > %%(now)s"""


@dataclass(frozen=True)
class Anchors:
    """A condition on `anchor_key`. Word counts are taken under it, so hidden text does not show in a score."""

    condition: str
    keys: str
    # Steps from the folder that the search names. Empty when it names none.
    distances: Mapping[str, float]
    top: Step | None = None
    # The anchors of `top`'s bundle. A rule that an exception at one of them replaces applies nowhere in the scope.
    inherited: str = "{}"

    @property
    def key(self) -> tuple[str, str]:
        return self.condition, self.keys

    @classmethod
    def only(cls, keys: str, top: Step | None = None) -> "Anchors":
        return cls("anchor_key = ANY((SELECT %(anchors)s::text[])::text[])", keys, {}, top)


@dataclass(frozen=True)
class Allowed:
    """Statements that select the memories that may be results."""

    brief: str
    complete: str
    params: dict[str, Any]

    @cached_property
    def key(self) -> str:
        return f"{self.brief} {self.params!r}"


@dataclass(frozen=True)
class Scope:
    anchors: Anchors
    allowed: Allowed

    @property
    def key(self) -> tuple[str, ...]:
        """Scopes with the same key allow the same passages, whoever asks."""
        return *self.anchors.key, self.anchors.inherited, self.allowed.key

    def rows(self, statement: str, **params: object) -> list[tuple[Any, ...]]:
        now = timezone.now()
        given = {
            "anchors": self.anchors.keys,
            "inherited": self.anchors.inherited,
            "now": now,
            "recent": now - EVENT_WINDOW,
        }
        return sql.rows(statement, self.allowed.params | given | params, binary=True)

    def load(self, ids: Iterable[str]) -> list[Memory]:
        """Complete memories. One that has left the scope since it was nominated is left out."""
        memories = []
        for row in self.rows(self.allowed.complete, ids=sql.array(ids)):
            memory = Memory.from_db("default", _FIELDS, row[: len(_FIELDS)])
            memory.__dict__.update(zip(_ANNOTATIONS, row[len(_FIELDS) :], strict=True))
            memories.append(memory)
        return memories


_FIELDS = [field.attname for field in Memory._meta.concrete_fields]
_ANNOTATIONS = list(reading.complete(Memory.objects.all()).query.annotations)

_anchors: StampedCache[tuple[Access, str | None], Anchors] = StampedCache(
    500_000, lambda anchors: 10 + anchors.keys.count(",")
)
_allowed: StampedCache[tuple[Access, str, bool | None], Allowed] = StampedCache(500)


def of_search(access: Access, wanted: MemoryFilter, seen: Stamps) -> Scope:
    """With a path: all that applies to that folder or to one below it."""
    anchors = _anchors.get((access, wanted.path), seen[STRUCTURE], lambda: _around(access, wanted.path))
    return within(anchors, access, wanted, seen)


def within(anchors: Anchors, access: Access, wanted: MemoryFilter, seen: Stamps) -> Scope:
    settings = repr([getattr(wanted, name) for name in MemoryFilter.model_fields if name != "path"])
    key = (access, settings, anchors.top.in_archive if anchors.top else None)
    return Scope(anchors, _allowed.get(key, seen[STRUCTURE], lambda: _compile(access, wanted, anchors.top, seen)))


def along(walk: Walk) -> dict[str, float]:
    """The anchors of a folder's bundle, each with its distance from the folder."""
    keys = [anchor.key for step in walk for anchor in anchors_at(step.id, step.depth, step.slug)]
    return {key: place / _ANCHORS_A_STEP for place, key in enumerate(reversed(keys))}


def _around(access: Access, path: str | None) -> Anchors:
    walk = walks.find(access, path or ROOT) if path else ()
    if len(walk) <= 1:
        everything = _all_but_walls(access) if access.is_wide else Anchors.only(visibility.opened_keys(access))
        return replace(everything, distances=along(walk))
    top, distances = walk[-1], along(walk)
    below = sql.rows(
        "SELECT path, id, level, slug FROM hierarchy_folder WHERE path > %s AND path < %s",
        [f"{top.path}.", f"{top.path}/"],
    )
    for found, id, depth, slug in below:
        if access.sees(found):
            for place, anchor in enumerate(reversed(anchors_at(id, depth, slug))):
                distances[anchor.key] = depth - top.depth + place / _ANCHORS_A_STEP
    return replace(Anchors.only(sql.array(distances), top), distances=distances, inherited=sql.array(along(walk)))


def _all_but_walls(access: Access) -> Anchors:
    walled = Folder.objects.filter(walled=True).values_list("path", "pk", "level", "slug") if access.walls else ()
    unseen = [(id, depth, slug) for path, id, depth, slug in walled if not access.sees(path)]
    hidden = {anchor for folder in unseen for anchor in anchors_at(*folder)}
    # A rule is hidden only if every folder that it reaches is.
    for depth in {depth for _, depth, _ in unseen}:
        values = access.folders().filter(level=depth).order_by().values_list("slug", flat=True).distinct()
        hidden -= {Anchor(None, depth, value) for slug in values for value in (slug, "")}
    condition = "anchor_key NOT IN (SELECT unnest((SELECT %(anchors)s::text[])))" if hidden else "true"
    return Anchors(condition, sql.array(sorted(anchor.key for anchor in hidden)), {})


def _compile(access: Access, wanted: MemoryFilter, top: Step | None, seen: Stamps) -> Allowed:
    categories = types.categories(seen)
    now, recent = (RawSQL(f"%%({name})s", [], DateTimeField()) for name in ("now", "recent"))
    memories = filters.narrow(visibility.memories(access), wanted, categories, top, now)
    if not (wanted.since or wanted.until):
        memories = memories.filter(~Q(type__in=categories.named("event")) | Q(occurred_at__gte=recent))
    if top and not wanted.include_archived:
        memories = memories.exclude(pk__in=RawSQL(_REPLACED, []))
    params: dict[str, Any] = {}
    return Allowed(
        _named(memories.values("id", "importance", "type", "occurred_at"), params),
        _named(reading.complete(memories.filter(pk__in=RawSQL(_ASKED, []))), params),
        params,
    )


def _named(memories: QuerySet[Any, Any], params: dict[str, Any]) -> str:
    """The SQL of `memories`, whose parameters get names and are added to `params`."""
    query = memories.query.chain()
    # Otherwise a filter that can match nothing raises, and gives no SQL.
    statement, values = query.get_compiler("default", elide_empty=False).as_sql()
    names = [f"filter_{len(params) + number}" for number in range(len(values))]
    params.update(zip(names, values, strict=True))
    return str(statement % tuple(f"%({name})s" for name in names))
