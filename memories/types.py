"""Memory types: their behaviour, guidance and templates."""

import tomllib
from collections.abc import Iterable
from datetime import timedelta
from importlib.resources import files
from typing import Annotated, Literal, cast

from django.db.models import Exists, OuterRef
from pydantic import AfterValidator, StringConstraints
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.core.errors import Conflict, Invalid, NotFound
from estratos.core.shapes import Change, Fraction, Note, Shape, named, one_line
from estratos.database import locks, stamps
from estratos.database.stamps import STRUCTURE, StampedCache, Stamps
from hierarchy.access import Access, access_for, require_admin
from hierarchy.activity import log
from hierarchy.history import note_former
from hierarchy.paths import NameSlug, slugify
from memories import visibility
from memories.models import Memory, MemoryType

Category = Literal["knowledge", "entity", "event"]
Guidance = Annotated[str, StringConstraints(max_length=500), AfterValidator(one_line)]

DEFAULT_TYPE = "note"
DOCUMENT = "document"
# Above this importance, an agent without the memory would do the job wrong.
IMPORTANT = 0.7
# How long an event stays in bundles and search, unless `since` or `until` asks for others.
EVENT_WINDOW = timedelta(days=30)
BUILT_IN = tomllib.loads(files("memories").joinpath("built_in_types.toml").read_text("utf-8"))


class TypeChange(Change):
    category: Category = "knowledge"
    guidance: Guidance = ""
    """A line on when to use the type."""
    importance_min: Fraction | None = None
    importance_max: Fraction | None = None
    template: Note = ""


class NewType(TypeChange, Shape):
    name: NameSlug


class TypeRecord(TypedDict):
    name: str
    category: Category
    guidance: str
    importance_min: float | None
    importance_max: float | None
    template: str
    built_in: bool


class Categories(dict[str, Category]):
    """Each type's category. A type made on first use is knowledge, so it need not be listed yet."""

    def __missing__(self, name: str) -> Category:
        return "knowledge"

    def named(self, category: Category) -> list[str]:
        return [name for name, its in self.items() if its == category]


_categories: StampedCache[None, Categories] = StampedCache(1)


def categories(seen: Stamps | None = None) -> Categories:
    def load() -> Categories:
        return Categories({row.name: cast(Category, row.category) for row in MemoryType.objects.all()})

    return _categories.get(None, (seen or stamps.read())[STRUCTURE], load)


def ensure(names: Iterable[str], known: Categories) -> None:
    if new := sorted(set(names) - known.keys()):
        MemoryType.objects.bulk_create([MemoryType(name=name) for name in new], ignore_conflicts=True)


def add_built_in_types() -> None:
    types = []
    for name, described in BUILT_IN.items():
        fields = dict(described)
        low, high = fields.pop("importance", (None, None))
        types.append(MemoryType(name=name, importance_min=low, importance_max=high, built_in=True, **fields))
    with locks.restructuring():
        MemoryType.objects.bulk_create(types, ignore_conflicts=True)


def list_types(actor: Actor) -> list[TypeRecord]:
    return [_record(row) for row in _visible(access_for(actor))]


def get_type(actor: Actor, name: str) -> TypeRecord:
    return _record(_fetch(access_for(actor), name))


def create_type(actor: Actor, new: NewType) -> TypeRecord:
    with locks.restructuring():
        require_admin(actor, "Defining a type")
        if MemoryType.objects.filter(name=new.name).exists():
            raise Conflict(f"There is already a type '{new.name}'.", code="name_taken", field="name")
        log(actor, "type.created", new.name)
        return _save(MemoryType(**dict(new)))


def update_type(actor: Actor, name: str, change: TypeChange) -> TypeRecord:
    with locks.restructuring():
        row = _fetch(require_admin(actor, "Changing a type"), name)
        if "category" in change.model_fields_set and change.category != row.category:
            note_former("type category", row.name, row.category)
            # Whether these memories fade has changed, and with it every section that holds one.
            stamps.renew(Memory.objects.filter(type=row.name).values_list("anchor_key", flat=True).distinct())
        for field, value in named(change).items():
            setattr(row, field, value)
        log(actor, "type.changed", row.name, fields=sorted(change.model_fields_set))
        return _save(row)


def delete_type(actor: Actor, name: str) -> None:
    with locks.restructuring():
        row = _fetch(require_admin(actor, "Deleting a type"), name)
        if row.built_in:
            raise Conflict("A built-in type can be changed but not deleted.", code="type_in_use")
        if count := Memory.objects.filter(type=row.name).count():
            raise Conflict(f"Memories of this type remain: {count:,}.", code="type_in_use")
        log(actor, "type.deleted", row.name)
        note_former("type category", row.name, row.category)
        row.delete()


def _visible(access: Access) -> list[MemoryType]:
    """A type that nobody has described is just a word from some memory, and is as hidden as that memory."""
    rows = list(MemoryType.objects.order_by("name"))
    bare = {row.name for row in rows if not (row.built_in or row.guidance or row.template)}
    if bare and not access.is_admin:
        in_sight = Exists(visibility.memories(access).filter(type=OuterRef("name")))
        bare -= set(MemoryType.objects.filter(in_sight, name__in=bare).values_list("name", flat=True))
        return [row for row in rows if row.name not in bare]
    return rows


def _fetch(access: Access, name: str) -> MemoryType:
    name = slugify(name)
    if (row := next((row for row in _visible(access) if row.name == name), None)) is None:
        raise NotFound(f"There is no type '{name}'.")
    return row


def _save(row: MemoryType) -> TypeRecord:
    if row.importance_min is not None and row.importance_max is not None and row.importance_min > row.importance_max:
        raise Invalid("The usual importance cannot end below its start.", field="importance_max")
    row.save()
    return _record(row)


def _record(row: MemoryType) -> TypeRecord:
    return {
        "name": row.name,
        "category": cast(Category, row.category),
        "guidance": row.guidance,
        "importance_min": row.importance_min,
        "importance_max": row.importance_max,
        "template": row.template,
        "built_in": row.built_in,
    }
