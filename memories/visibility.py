"""A caller may see a memory exactly when its anchor is on the walk to some folder that they may read."""

from typing import Any
from weakref import WeakKeyDictionary

from django.db.models import BooleanField, Exists, Func, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull
from django.db.models.sql.compiler import SQLCompiler

from estratos.database import sql
from hierarchy.access import Access
from hierarchy.models import Folder
from memories.anchors import anchors_at
from memories.models import Memory, Revision
from memories.models.memory import MemoryQuerySet

_opened_keys: WeakKeyDictionary[Access, str] = WeakKeyDictionary()


def memories(access: Access, *, for_list: bool = False) -> MemoryQuerySet:
    """`for_list` changes only the plan: see `sql.among`."""
    return Memory.objects.filter(_anchor_is_visible(access, for_list))


def revisions(access: Access) -> QuerySet[Revision]:
    """A revision needs both its own anchor and its memory's present one to be visible."""
    if access.is_admin:
        return Revision.objects.all()
    # A folder that has been deleted may have been behind a wall.
    has_folder = Q(folder=None) | Q(Exists(Folder.objects.filter(pk=OuterRef("folder_id"))))
    # As EXISTS, PostgreSQL would hash every visible memory, or every opened anchor again for each revision.
    if access.is_wide:
        has_memory = Q(IsNull(Subquery(memories(access).filter(pk=OuterRef("memory_id")).values("pk")), False))
    else:
        present = Subquery(Memory.objects.filter(pk=OuterRef("memory_id")).values("anchor_key"))
        has_memory = sql.among(present, opened_keys(access), "text")
    return Revision.objects.filter(_anchor_is_visible(access, True), has_folder, has_memory | Q(action="deleted"))


def names_a_hidden_value(access: Access) -> Q:
    """Rows with a `layer` and a `restricted_to` that only folders hidden from the caller have."""
    value = {"level": OuterRef("layer_id"), "slug": OuterRef("restricted_to")}
    # Most rows have no value, and testing that first saves reading the folders at all.
    return Q(~Q(restricted_to=""), Exists(Folder.objects.filter(**value)), ~Exists(access.folders().filter(**value)))


def opened_keys(access: Access) -> str:
    """The anchors at `access.opened`, as an array literal. They are all that a caller who is not wide may see."""
    if (keys := _opened_keys.get(access)) is None:
        keys = sql.array({anchor.key for folder in access.opened for anchor in anchors_at(*folder)})
        _opened_keys[access] = keys
    return keys


def _anchor_is_visible(access: Access, for_list: bool) -> Q:
    if access.is_admin:
        return Q()
    keys = opened_keys(access)
    opened = sql.among("anchor_key", keys, "text") if for_list else Q(anchor_key__in=sql.members(keys, "text"))
    if not access.is_wide:
        return opened
    wide = Q(_OutsideWalls(access.actor.user_id))
    return wide | opened if access.opened else wide


class _OutsideWalls(Func):
    """That a row's anchor reaches a folder outside walls. A rule that reaches no folder yet is seen by its author.

    It is SQL because the ORM takes milliseconds to build and copy five subqueries, and a page has many such filters.
    """

    output_field = BooleanField()

    def __init__(self, user_id: int | None) -> None:
        super().__init__("folder_id", "layer_id", "restricted_to", "author_id")
        self.user_id = user_id

    def as_sql(self, compiler: SQLCompiler, *args: Any, **kwargs: Any) -> tuple[str, tuple[Any, ...]]:
        folder, layer, value, author = (compiler.compile(column)[0] for column in self.get_source_expressions())

        def reaches(which: str) -> str:
            in_layer = f"SELECT FROM hierarchy_folder reached WHERE reached.level = {layer} AND {which}"
            return f"({value} = '' AND EXISTS ({in_layer}) OR EXISTS ({in_layer} AND reached.slug = {value}))"

        scoped = f"{folder} IS NOT NULL AND {folder} NOT IN (SELECT id FROM hierarchy_folder WHERE walled)"
        tagged = f"{folder} IS NULL AND ({reaches('NOT reached.walled')} OR {author} = %s AND NOT {reaches('true')})"
        return f"({scoped} OR {tagged})", (self.user_id,)
