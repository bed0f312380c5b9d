"""Counts of what the firm holds."""

from collections.abc import Iterable

from django.db.models import Count, Exists, OuterRef
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.models import Token
from estratos.core.shapes import Label
from estratos.database import paging
from estratos.database.paging import Page, PageQuery
from hierarchy.access import access_for, require_admin
from hierarchy.models import Activity, Folder
from hierarchy.names import NameQuery
from memories import tag_names, visibility
from memories.models import Memory, MemoryTag, Tag
from memories.tags import TagRecord


class Progress(TypedDict):
    layers: bool
    folder: bool
    memory: bool
    agent: bool


class LayerUse(TypedDict):
    folders: int
    tagged_memories: int


class TagUseQuery(PageQuery):
    q: Label = ""


def progress(actor: Actor) -> Progress:
    """Which of a new firm's first steps have been taken."""
    require_admin(actor, "Setting up the firm")
    has_folder = Folder.objects.filter(level__gt=0).exists()
    layers_in_use = has_folder or Memory.objects.filter(folder=None).exists()
    return {
        "layers": layers_in_use or Activity.objects.filter(action__startswith="layer.").exists(),
        "folder": has_folder,
        "memory": Memory.objects.exists(),
        "agent": Token.objects.exclude(last_used_at=None).exists(),
    }


def memories_in(actor: Actor, paths: Iterable[str]) -> dict[str, int]:
    """By path, the live memories that are scoped to each of these folders itself."""
    found = visibility.memories(access_for(actor)).live().filter(folder__path__in=list(paths))
    return dict(found.values_list("folder__path").annotate(Count("pk")))


def layer_use(actor: Actor) -> dict[int, LayerUse]:
    """By depth, for the layers that are in use."""
    require_admin(actor, "Counting what layers hold")
    folders = dict(Folder.objects.order_by().values_list("level").annotate(Count("pk")))
    tagged = dict(Memory.objects.live().filter(folder=None).values_list("layer_id").annotate(Count("pk")))
    return {
        depth: {"folders": folders.get(depth, 0), "tagged_memories": tagged.get(depth, 0)} for depth in folders | tagged
    }


def tag_use(actor: Actor, query: TagUseQuery) -> Page[TagRecord]:
    """Tags by name, each with all the memories that renaming it would change, archived ones too."""
    require_admin(actor, "Managing tags")

    def records(tags: list[Tag]) -> list[TagRecord]:
        counts = dict(MemoryTag.objects.filter(tag__in=tags).values_list("tag_id").annotate(count=Count("*")))
        return [{"name": tag.name, "count": counts.get(tag.pk, 0)} for tag in tags]

    used = Tag.objects.filter(
        Exists(MemoryTag.objects.filter(tag=OuterRef("pk"))), slug__contains=tag_names.key_of_part(query.q)
    )
    return paging.page(used, query, ["slug"], records)


def find_tags(actor: Actor, query: NameQuery) -> list[str]:
    """Tags on visible memories, for completion. It counts nothing, and so stays quick in a large firm."""
    links = MemoryTag.objects.filter(tag=OuterRef("pk"))
    if not (access := access_for(actor)).is_admin:
        links = links.filter(Exists(visibility.memories(access, for_list=True).filter(pk=OuterRef("content_object"))))
    found = Tag.objects.filter(Exists(links), slug__contains=tag_names.key_of_part(query.q))
    return list(found.order_by("slug").values_list("name", flat=True)[: query.limit])
