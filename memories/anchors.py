"""Anchors: where a memory applies, and who may change what is anchored there."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from django.db.models import Q, QuerySet
from pydantic import model_validator
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.errors import Forbidden, Invalid
from estratos.core.shapes import Shape
from estratos.database import sql
from estratos.database.stamps import Stamps
from hierarchy import folders, layers, walks
from hierarchy.access import Access, access_for
from hierarchy.models import Folder, Layer
from hierarchy.paths import ROOT, NameSlug, PathText, Slug, contains
from memories.clearance import Clearance
from memories.models import Memory


class Anchor(NamedTuple):
    folder_id: int | None = None
    layer_id: int | None = None
    restricted_to: str = ""

    @property
    def key(self) -> str:
        """Names the anchor in columns, stamps and caches: `f:12`, `l:2` or `v:2:vat`."""
        if self.folder_id is not None:
            return f"f:{self.folder_id}"
        return f"v:{self.layer_id}:{self.restricted_to}" if self.restricted_to else f"l:{self.layer_id}"


def anchors_at(folder_id: int, depth: int, slug: str) -> list[Anchor]:
    """The anchors that apply at one step of a walk, from the most general."""
    tagged = [Anchor(layer_id=depth), Anchor(layer_id=depth, restricted_to=slug)] if depth else []
    return [*tagged, Anchor(folder_id)]


def owned_by(folder_ids: Iterable[int], depth: int, slug: str) -> Q:
    """What is scoped to the folders of a subtree and, if its top is a client, the rules targeted at that client.

    Given as plain keys, so that the planner starts from them and not from the whole firm's rows.
    """
    anchors = [*map(Anchor, folder_ids), *([Anchor(None, 1, slug)] if depth == 1 else [])]
    return sql.among("anchor_key", sql.array(anchor.key for anchor in anchors), "text")


@dataclass(frozen=True, slots=True)
class Place:
    """An anchor, with the present path of its folder if it has one."""

    anchor: Anchor
    path: str | None

    @classmethod
    def of(cls, memory: Memory) -> Self:
        return cls(Anchor(memory.folder_id, memory.layer_id, memory.restricted_to), memory.folder_path)

    @property
    def home(self) -> str:
        """The narrowest folder that holds all that the anchor reaches."""
        names_a_client = self.anchor.layer_id == 1 and self.anchor.restricted_to
        return self.path or (f"{ROOT}.{self.anchor.restricted_to}" if names_a_client else ROOT)

    @property
    def is_firm_wide(self) -> bool:
        return self.path in (None, ROOT)

    @property
    def position(self) -> tuple[int, int]:
        """Sorts places as their sections come in a bundle."""
        if self.path:
            return self.path.count("."), 2
        return self.anchor.layer_id or 0, bool(self.anchor.restricted_to)

    def require(self, clearance: Clearance) -> None:
        if self.is_firm_wide:
            clearance.require_publish(self.home, f"Changing a tagged memory, or one on {ROOT},")
        else:
            clearance.require_write(self.home)

    def put(self, memory: Memory) -> None:
        memory.folder_id, memory.layer_id, memory.restricted_to = self.anchor
        memory.folder_path = self.path


class AnchorFields(Shape):
    path: PathText | None = None
    """Scoped: the memory applies to this folder and all below it."""
    layer: NameSlug | None = None
    """Tagged: it applies to every folder of this layer, and all below them."""
    restricted_to: Slug | None = None
    """With `layer`: only to the folders that have this slug, now or later."""


class OneAnchor(AnchorFields):
    @model_validator(mode="after")
    def _has_one_anchor(self) -> Self:
        if (self.path is None) == (self.layer is None) or (self.path and self.restricted_to):
            raise Invalid(
                "A memory has exactly one anchor: a path, a layer, or a layer with restricted_to.",
                code="invalid_anchor",
                field="path",
            )
        return self


class Placer:
    """Turns anchors as callers give them into places that they may write to. One query serves all the paths."""

    def __init__(self, access: Access, seen: Stamps, wanted: Iterable[AnchorFields]) -> None:
        self._access = access
        self._layers = layers.current(seen)
        self._walks = walks.resolve_under({fields.path for fields in wanted if fields.path}, seen)

    def place(self, fields: OneAnchor, clearance: Clearance | None = None) -> Place:
        access, clearance = self._access, clearance or Clearance(self._access)
        if fields.path:
            step = walks.visible_walk(access, fields.path, self._walks.get(fields.path))[-1]
            place = Place(Anchor(step.id), step.path)
            place.require(clearance)
            folders.check_open(step)
            return place
        layer = _tagged_layer(self._layers, fields.layer or "")
        Place(Anchor(None, layer.depth), None).require(clearance)
        value = fields.restricted_to or ""
        if value and layer.depth == 1:
            value = self._client_slug(value)
        place = Place(Anchor(None, layer.depth, value), None)
        place.require(clearance)
        if value:
            layers.check_value(access, layer, value)
        return place

    def _client_slug(self, value: str) -> str:
        """A client's old slug leads to the client, as its old path does."""
        path = f"{ROOT}.{value}"
        walk = walks.resolve(path)
        if walk and walk[-1].depth != 1:
            walk = None
        if self._access.is_wide:
            if walk is None:
                return value
            if not self._access.sees(walk[-1].path):
                raise Forbidden(f"The slug '{value}' is taken by a folder that you may not change.")
        client = walks.visible_walk(self._access, path, walk)[-1]
        folders.check_open(client)
        return client.slug


def _tagged_layer(known_layers: list[Layer], slug: str) -> Layer:
    layer = layers.by_slug(known_layers, slug)
    if not layer.takes_tagged:
        others = ", ".join(other.slug for other in known_layers if other.takes_tagged)
        raise Invalid(
            f"The layer '{slug}' does not take tagged memories.",
            code="tagged_not_allowed",
            field="layer",
            hint=f"These do: {others}." if others else "No layer does: scope the memory to a path.",
        )
    return layer


def may_change(access: Access, place: Place) -> bool:
    try:
        require_change(access, place)
    except Forbidden:
        return False
    return True


def require_change(access: Access, place: Place) -> None:
    place.require(Clearance(access))


def leaves_wall(access: Access, source: Place, target: Place) -> bool:
    wall = access.wall_around(source.home)
    return wall is not None and not contains(wall, target.home)


def require_move(access: Access, source: Place, target: Place) -> None:
    if leaves_wall(access, source, target):
        access.require(Level.ADMIN, "Moving a memory out through a wall")


class Reach(TypedDict):
    count: int
    paths: list[str]


def reach(actor: Actor, fields: OneAnchor, *, shown: int = 20) -> Reach:
    """The visible folders at which an anchor enters bundles. It also applies to all that lies below them."""
    access = access_for(actor)
    reached: QuerySet[Folder] = access.folders().filter(in_archive=False)
    if fields.path:
        reached = reached.filter(pk=walks.find(access, fields.path)[-1].id)
    else:
        reached = reached.filter(level=_tagged_layer(layers.current(), fields.layer or "").depth)
        if fields.restricted_to:
            reached = reached.filter(slug=fields.restricted_to)
    return {"count": reached.count(), "paths": list(reached.order_by("path").values_list("path", flat=True)[:shown])}


def reaches_nothing(actor: Actor, fields: OneAnchor) -> bool:
    """Whether a rule names a slug that no visible folder has, which is most often a slip."""
    return bool(fields.restricted_to) and not reach(actor, fields, shown=0)["count"]
