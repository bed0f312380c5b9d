"""Findings about tags and types. These belong to the whole firm, so an audit of one folder has none."""

import re
from collections.abc import Iterator

from django.db.models import Count, OuterRef, Q, Subquery
from django.db.models.lookups import IsNull

from memories import reading
from memories.hygiene.findings import Finding, Found, Kind, Offer, Scope, counted, each
from memories.models import MemoryTag, MemoryType, Tag
from memories.types import DEFAULT_TYPE, Category

# Among fewer memories, a tag on half of them is chance.
_ENOUGH_MEMORIES = 10
_RARE = 2
_FEW_LINKS = 0.1
_PLAINEST: dict[Category, str] = {"knowledge": DEFAULT_TYPE, "entity": "entity", "event": "log"}

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _DAY, _PART = r"(?:19|20)\d\d", r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:q[1-4]|h[12]|w\d\d?)"
_DATE_LIKE = re.compile(
    rf"{_YEAR}(?:-?[01]\d(?:-?[0-3]\d)?|-\d\d?(?:-\d\d?)?|-{_YEAR}|-?{_PART}|-?{_MONTH})?"
    rf"|(?:{_DAY}-)?\d\d?-{_YEAR}|{_DAY}-\d\d?-\d\d"
    rf"|(?:{_DAY}-?)?{_MONTH}-?(?:{_DAY}-)?(?:{_YEAR}|\d\d)|{_DAY}-?{_MONTH}"
    rf"|(?:{_PART}-?)?fy-?(?:{_YEAR}|\d\d)(?:-\d\d)?|{_PART}-?{_YEAR}"
)


def check(scope: Scope) -> dict[Kind, Found]:
    tags = {id: (name, key) for id, name, key in Tag.objects.order_by("name").values_list("pk", "name", "slug")}
    spelt = {key: name for name, key in tags.values()}
    pairs = [(name, spelt[plural]) for key, name in spelt.items() for plural in _plurals(key) if plural in spelt]
    dates = [name for name in spelt.values() if _DATE_LIKE.fullmatch(re.sub("[./]", "-", name))]
    odd = {*dates, *(name for pair in pairs for name in pair)}
    total, by_id = _uses(scope, [id for id, (name, _) in tags.items() if name in odd])
    uses = {name: by_id[id] for id, (name, _) in tags.items() if id in by_id}

    def about(kind: Kind, summary: str, offer: Offer | None, *tags: str) -> Finding:
        return {**scope.finding(kind, summary, [], offer if scope.access.is_admin else None), "tags": list(tags)}

    def removal(kind: Kind, name: str, summary: str) -> Finding:
        return about(kind, summary, scope.offer("Take the tag off every memory", "remove_tag", tag=name), name)

    def broad(name: str) -> Finding:
        summary = f"“{name}” is on {uses[name]:,} of {total:,} memories, so it hardly narrows a search."
        return removal("broad_tags", name, summary)

    def dated(name: str) -> Finding:
        summary = f"“{name}”, on {counted(uses[name], 'memory', 'memories')}, is a date. Memories have their own dates."
        return removal("date_tags", name, summary)

    def twins(pair: tuple[str, str]) -> Finding:
        kept, merged = sorted(pair, key=lambda name: -uses[name])
        summary = f"“{kept}” ({uses[kept]:,}) and “{merged}” ({uses[merged]:,}) look like one tag."
        offer = scope.offer(f"Merge “{merged}” into “{kept}”", "merge_tag", tag=merged, into=kept)
        return about("twin_tags", summary, offer, kept, merged)

    def rare(row: MemoryType) -> Finding:
        memories = list(reading.complete(scope.live.filter(type=row.name)).order_by("pk"))
        plain = _PLAINEST[scope.categories[row.name]]
        summary = f"The type “{row.name}” has only {counted(len(memories), 'memory', 'memories')}."
        offer = scope.offer(f"Change the type to {plain}", "retype", memories, type=plain)
        return scope.finding("rare_types", summary, memories, offer)

    custom = MemoryType.objects.filter(built_in=False).order_by("name")
    by_type = scope.live.filter(type__in=[row.name for row in custom]).values_list("type").annotate(uses=Count("*"))
    few = {name for name, count in by_type if count <= _RARE}
    return {
        "broad_tags": each([name for name in uses if total >= _ENOUGH_MEMORIES and 2 * uses[name] > total], broad),
        "twin_tags": each([pair for pair in pairs if uses.keys() >= set(pair)], twins),
        "date_tags": each([name for name in dates if name in uses], dated),
        "rare_types": each([row for row in custom if row.name in few], rare),
    }


def _uses(scope: Scope, wanted: list[int]) -> tuple[int, dict[int, int]]:
    """The number of live memories, and by id how many have each tag that is wanted or may be on over half of them.

    All of a tag's links can be counted from an index alone, and they bound its uses. So the memories are counted only
    up to twice the commonest tag's links: if there are that many, no tag is broad.
    """
    is_live = Q(content_object__in=scope.live.values("pk"))
    if scope.access.sees_much:
        bounds = dict(MemoryTag.objects.values_list("tag_id").annotate(links=Count("*")))
        total = scope.live[: 2 * max(bounds.values(), default=0)].count()
        chosen = {*wanted, *(id for id, most in bounds.items() if 2 * most > total)}
        if sum(bounds.get(id, 0) for id in chosen) < _FEW_LINKS * sum(bounds.values()):
            # The planner takes a rare tag for an average one, and would read every memory.
            is_live = Q(IsNull(Subquery(scope.live.filter(pk=OuterRef("content_object")).values("pk")), False))
        is_live &= Q(tag__in=chosen)
    else:
        total = scope.live.count()
    return total, dict(MemoryTag.objects.filter(is_live).values_list("tag_id").annotate(uses=Count("*")))


def _plurals(word: str) -> Iterator[str]:
    """Short words are left alone: `cis` is not the plural of `ci`."""
    if len(word) < 3:
        return
    if word.endswith(("s", "x", "z", "ch", "sh")):
        yield f"{word}es"
    else:
        yield f"{word}s"
    if word.endswith("y"):
        yield f"{word[:-1]}ies"
