"""The filters that lists, search and context snapshots share."""

from typing import Annotated, Literal

from django.db.models import Exists, Expression, OuterRef, Q
from pydantic import BeforeValidator, Field

from estratos.core import limits
from estratos.core.shapes import Fraction, Shape
from estratos.instants import EndInstant, Instant
from hierarchy.paths import NameSlug, PathText
from hierarchy.walks import Step
from memories import tag_names
from memories.fields import SourceType
from memories.models import MemoryTag
from memories.models.memory import MemoryQuerySet
from memories.tag_names import Tags
from memories.types import Categories, Category


def _split(given: object) -> object:
    names = tag_names.as_list(given)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return [part for name in names for part in name.split(",")]
    return names


Types = Annotated[
    list[NameSlug],
    Field(max_length=limits.TAGS),
    BeforeValidator(_split, json_schema_input_type=list[str] | str | None),
    Field(description="One type, or several to match any of them."),
]

AnchorKind = Literal["scoped", "tagged"]


class CommonFilter(Shape):
    """The filters that bundles take too."""

    type: Types = []
    tags: Tags = []
    """A memory must have all of these."""
    min_importance: Fraction | None = None
    since: Instant | None = None
    until: EndInstant | None = None


class MemoryFilter(CommonFilter):
    path: PathText | None = None
    category: Category | None = None
    source_type: SourceType | None = None
    include_archived: bool = False
    """Also what is not live: archived, superseded, expired or not yet valid, or in an archived folder."""


def narrow(
    memories: MemoryQuerySet,
    wanted: MemoryFilter,
    categories: Categories,
    top: Step | None,
    now: Expression | None = None,
) -> MemoryQuerySet:
    """Apply all but `path`, which each caller reads in its own way. `top` is the folder that they named."""
    if not wanted.include_archived:
        memories = memories.live(now)
        if not (top and top.in_archive):
            memories = memories.outside_archives()
    if wanted.type:
        memories = memories.filter(type__in=wanted.type)
    if wanted.category == "knowledge":
        memories = memories.exclude(type__in=categories.named("entity") + categories.named("event"))
    elif wanted.category:
        memories = memories.filter(type__in=categories.named(wanted.category))
    for name in wanted.tags:
        links = MemoryTag.objects.filter(content_object=OuterRef("pk"), tag__slug=tag_names.key(name))
        memories = memories.filter(Exists(links))
    bounds = {
        "source_type": wanted.source_type,
        "importance__gte": wanted.min_importance,
        "occurred_at__gte": wanted.since,
        "occurred_at__lt": wanted.until,
    }
    return memories.filter(Q(**{lookup: value for lookup, value in bounds.items() if value is not None}))
