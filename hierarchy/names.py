"""Folders by the names that people know them by."""

from collections.abc import Iterable

from django.db.models import Count, Min, Q

from estratos.accounts.actors import Actor
from estratos.core.shapes import Label, Shape
from estratos.database.paging import Limit
from hierarchy import layers
from hierarchy.access import access_for
from hierarchy.paths import NameSlug, as_words, prefixes

_WORDS = 8


class NameQuery(Shape):
    q: Label = ""
    limit: Limit = 10


class ValueQuery(NameQuery):
    layer: NameSlug


def folder_names(actor: Actor, paths: Iterable[str]) -> dict[str, str]:
    """By path, the name of each visible folder on the walks to these."""
    wanted = {prefix for path in paths for prefix in prefixes(path)}
    return dict(access_for(actor).folders().filter(path__in=wanted).values_list("path", "name"))


def value_names(actor: Actor, values: Iterable[str]) -> dict[tuple[int, str], str]:
    """By depth and slug, the name of a visible folder that has each of these slugs."""
    found = access_for(actor).folders().filter(slug__in=set(values)).values_list("level", "slug").annotate(Min("name"))
    return {(depth, slug): name for depth, slug, name in found}


def find_folders(actor: Actor, query: NameQuery) -> list[str]:
    """The paths that have every word in them or in their folder's name or code, as in `pennine vat`.

    Open folders come first, and then the highest.
    """
    found = access_for(actor).folders()
    for word in query.q.split()[:_WORDS]:
        in_path = Q(path__contains=part) if (part := "-".join(as_words(word))) else Q()
        if "." in word:
            in_path |= Q(path__contains=word.lower())
        if in_path or len(word) > 1 or word == query.q:
            found = found.filter(in_path | Q(name__icontains=word) | Q(external_id__icontains=word))
    return list(found.order_by("in_archive", "level", "path").values_list("path", flat=True)[: query.limit])


def find_values(actor: Actor, query: ValueQuery) -> list[tuple[str, str, int]]:
    """The slugs in use on a layer, each with a name and its number of visible folders, the commonest first."""
    depth = layers.by_slug(layers.current(), query.layer).depth
    found = access_for(actor).folders().filter(level=depth, in_archive=False)
    found = found.filter(Q(slug__icontains=query.q) | Q(name__icontains=query.q))
    counted = found.values_list("slug").annotate(Min("name"), folders=Count("pk"))
    return list(counted.order_by("-folders", "slug")[: query.limit])
