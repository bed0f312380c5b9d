"""What a finding is, and what every check knows of the caller."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple, NotRequired, TypeVar

from django.db.models import QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from estratos.core import limits
from estratos.core.errors import Forbidden
from estratos.database import sql, stamps
from hierarchy import layers, walks
from hierarchy.access import Access
from hierarchy.models import subtree
from hierarchy.paths import ROOT
from memories import exceptions, reading, types, visibility
from memories.anchors import Place, Reach, leaves_wall, may_change
from memories.clearance import Clearance
from memories.hygiene import consolidating
from memories.hygiene.fixes import Action
from memories.hygiene.wording import Difference
from memories.models import Memory
from memories.reading import MemoryQuery

T = TypeVar("T")

Kind = Literal[
    "conflicts",
    "changed_rules",
    "duplicates",
    "copies",
    "unreached_rules",
    "heavy_bundles",
    "expired",
    "expiring",
    "stale_context",
    "unverified",
    "vague",
    "broad_tags",
    "twin_tags",
    "date_tags",
    "rare_types",
    "lone_folders",
]

_OPENING_CHARS = 500


class Member(TypedDict):
    id: str
    version: int
    path: str | None
    layer: str | None
    restricted_to: str | None
    type: str
    title: str
    content: str
    # `content` is only the opening.
    truncated: bool
    valid_until: datetime | None


class Offer(TypedDict):
    # It changes whenever the fix does, as when one of its memories gets a new version.
    id: str
    label: str
    # To be sent to `POST /audit/fix` as it is.
    fix: dict[str, Any]
    # For a fix that widens where a text applies: the visible folders that would get it for the first time.
    newly_reached: NotRequired[Reach]
    through_wall: NotRequired[bool]


class Finding(TypedDict):
    kind: Kind
    summary: str
    memories: list[Member]
    # Only those that the caller may carry out.
    fixes: list[Offer]
    differences: NotRequired[list[Difference]]
    path: NotRequired[str]
    tags: NotRequired[list[str]]


class Found(NamedTuple):
    """The findings of one kind. They are counted at once, and described only a page at a time."""

    total: int
    # A None stands for one that turned out, on a closer look, to have been mended.
    describe: Callable[[slice], list[Finding | None]]


def each(items: "Sequence[T] | QuerySet[Any, T]", describe: Callable[[T], Finding | None]) -> Found:
    total = items.count() if isinstance(items, QuerySet) else len(items)
    return Found(total, lambda part: [describe(item) for item in items[part]])


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


class Scope:
    """What one caller may see now, within the folder that they asked about."""

    def __init__(self, access: Access, path: str | None) -> None:
        seen = stamps.read()
        self.access = access
        self.now: datetime = timezone.now()
        self.layers, self.categories = layers.current(seen), types.categories(seen)
        self.top = walks.find(access, path)[-1].path if path else ROOT
        self.visible = visibility.memories(access, for_list=True)
        within = reading.matching(
            access, MemoryQuery(path=None if self.top == ROOT else self.top, include_archived=True), seen
        )
        self.active = within.active().outside_archives()
        self.live = self.active.live(self.now)
        self.folders = access.folders().filter(subtree(self.top), in_archive=False)
        self._slugs: dict[int, list[str]] = {}
        self._loaded: dict[str, Memory | None] = {}
        self._exceptions: dict[str, list[Memory]] = {}

    def slugs(self, depth: int) -> list[str]:
        """Those of a layer's open folders."""
        if depth not in self._slugs:
            found = self.access.folders().filter(level=depth, in_archive=False)
            self._slugs[depth] = sorted(found.values_list("slug", flat=True).distinct())
        return self._slugs[depth]

    def load(self, ids: Sequence[str]) -> list[Memory]:
        """Those that are visible. Each is fetched once, so asking first for a whole page's saves a query for each."""
        if new := set(ids) - self._loaded.keys():
            self._loaded |= dict.fromkeys(new) | reading.complete(self.visible).in_bulk(new)
        return [memory for id in ids if (memory := self._loaded[id])]

    def exceptions_to(self, rule: Memory) -> list[Memory]:
        """The visible and active ones. They are fetched at once for all the memories that have been loaded."""
        if rule.id not in self._exceptions:
            ids = list({rule.id, *self._loaded} - self._exceptions.keys())
            found = consolidating.exceptions_to(self.access, *ids)
            self._exceptions |= {id: [memory for memory in found if id in memory.replaced] for id in ids}
        return self._exceptions[rule.id]

    def each(
        self, items: Sequence[T], about: Callable[[T], Sequence[str]], describe: Callable[[T], Finding | None]
    ) -> Found:
        """Like `each`, for findings that load the memories which they are `about`."""

        def page(part: slice) -> list[Finding | None]:
            self.load([id for item in items[part] for id in about(item)[: limits.PAGE]])
            return [describe(item) for item in items[part]]

        return Found(len(items), page)

    def may_change(self, memories: Iterable[Memory]) -> bool:
        try:
            for memory in memories:
                Place.of(memory).require(clearance := Clearance(self.access))
                exceptions.guard(clearance, memory)
        except Forbidden:
            return False
        return True

    def finding(self, kind: Kind, summary: str, memories: Sequence[Memory], *fixes: Offer | None) -> Finding:
        members: list[Member] = [
            {
                "id": memory.id,
                "version": memory.version,
                "path": memory.folder_path,
                "layer": self.layers[memory.layer_id].slug if memory.layer_id else None,
                "restricted_to": memory.restricted_to or None,
                "type": memory.type,
                "title": memory.title,
                "content": memory.content[:_OPENING_CHARS],
                "truncated": len(memory.content) > _OPENING_CHARS,
                "valid_until": memory.valid_until,
            }
            for memory in memories
        ]
        offers = [offer for offer in fixes if offer]
        for offer in offers:
            offer["id"] = f"{kind}-{sha256(sql.as_json(offer['fix']).encode()).hexdigest()[:10]}"
        return {"kind": kind, "summary": summary, "memories": members, "fixes": offers}

    def offer(self, label: str, action: Action, memories: Sequence[Memory] = (), **fields: Any) -> Offer | None:
        """A fix, unless it would change a memory that the caller may not."""
        if not self.may_change(memory for memory in memories if memory.id != fields.get("keep")):
            return None
        shown = {"memories": [{"id": memory.id, "version": memory.version} for memory in memories]} if memories else {}
        return {"id": "", "label": label, "fix": {"action": action, **shown, **fields}}

    def promotion(self, label: str, memories: Sequence[Memory], target: Place) -> Offer | None:
        leaves_a_wall = any(leaves_wall(self.access, Place.of(memory), target) for memory in memories)
        if not may_change(self.access, target) or (leaves_a_wall and not self.access.is_admin):
            return None
        if target.path:
            to = {"path": target.path}
        else:
            value = target.anchor.restricted_to
            to = {"layer": self.layers[target.anchor.layer_id or 0].slug, **({"restricted_to": value} if value else {})}
        reach = consolidating.newly_reached(self.access, memories, target)
        offer = self.offer(label, "promote", memories, to=to, newly_reached=reach["count"])
        return offer and {**offer, "newly_reached": reach, "through_wall": leaves_a_wall}
