"""The groups and types that are named after a folder, for when it is erased."""

from collections.abc import Iterable
from typing import Literal

from django.contrib.auth.models import Group
from django.db.models import QuerySet
from typing_extensions import TypedDict

from hierarchy.models import Activity, Folder, FormerValue, Grant
from hierarchy.paths import as_words
from memories.models import MemoryType

# Shorter first words, such as "the", are in too many names.
_TELLING_LETTERS = 4


class Namesake(TypedDict):
    kind: Literal["group", "type"]
    name: str
    # It goes with the folder. If not, it may be the namesake of something else, or be of use elsewhere.
    erased: bool


def find(top: Folder, slugs: Iterable[str], inside: QuerySet[Folder], own_types: set[str]) -> list[Namesake]:
    """`slugs` are all that `top` has had, and `own_types` those that no memory outside it has had."""
    names = [words for name in (*slugs, top.name, top.external_id) if (words := as_words(name))]
    first_words = [words[:1] for words in names if len(words[0]) >= _TELLING_LETTERS]
    with_grants_outside = Grant.objects.filter(user=None).exclude(folder__in=inside).values("group")
    own_groups = Group.objects.filter(grants__folder__in=inside).exclude(pk__in=with_grants_outside)

    def among(kind: Literal["group", "type"], rows: QuerySet[Group | MemoryType], own: set[str]) -> list[Namesake]:
        # Further down, a name such as "VAT" belongs to every client.
        return [
            {"kind": kind, "name": name, "erased": top.level == 1 and name in own and _bears(name, names)}
            for name in rows.order_by("name").values_list("name", flat=True)
            if _bears(name, names + first_words)
        ]

    groups = among("group", Group.objects.all(), set(own_groups.values_list("name", flat=True)))
    return groups + among("type", MemoryType.objects.filter(built_in=False), own_types)


def erase_group(name: str) -> None:
    Group.objects.filter(name=name).delete()
    # Backwards through its renames. Before each, the name may have been another group's.
    earlier = Activity.objects.filter(action__regex=r"^(group|grant)\.")
    while began := earlier.filter(subject=name, action__in=("group.created", "group.renamed")).order_by("pk").last():
        earlier.filter(subject=name, pk__gte=began.pk).delete()
        if began.action == "group.created":
            return
        name, earlier = began.detail["was"], earlier.filter(pk__lt=began.pk)


def erase_types(names: list[str]) -> None:
    MemoryType.objects.filter(name__in=names).delete()
    Activity.objects.filter(action__startswith="type.", subject__in=names).delete()
    FormerValue.objects.filter(kind="type category", key__in=names).delete()


def _bears(name: str, phrases: list[list[str]]) -> bool:
    spaced = f" {' '.join(as_words(name))} "
    return any(f" {' '.join(words)} " in spaced for words in phrases)
