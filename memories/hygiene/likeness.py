"""Conflicts, duplicates and copies.

The scan stores pairs, and they are gathered into findings here, after the hidden ones are dropped. So no hidden
memory joins two visible ones, or makes up the number that "many folders" needs.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import F, Q

from estratos.accounts.levels import Level
from estratos.core import limits
from estratos.core.errors import Conflict
from hierarchy.paths import ROOT, contains, prefixes
from memories import exceptions, spans
from memories.anchors import Anchor, Place
from memories.hygiene import consolidating
from memories.hygiene.findings import Finding, Found, Kind, Offer, Scope, counted
from memories.hygiene.scanning import MANY_FOLDERS
from memories.hygiene.wording import Difference
from memories.models import Likeness, Memory

_DIFFERENCES: dict[Difference, str] = {
    "number": "a number",
    "date": "a date",
    "negation": "a negation",
    "qualifier": "a word such as “before” or “only”",
    "name": "a name",
    "validity": "how long they apply",
    "exception": "the rule that they replace",
}


class _Pair(NamedTuple):
    first: str
    second: str
    covered: bool
    disagree: bool


def check(scope: Scope) -> dict[Kind, Found]:
    pairs = _pairs(scope)
    clusters = _clusters([pair for pair in pairs if pair.covered and not pair.disagree])
    repeats = {id for cluster in clusters for id in cluster[1:]}
    # Each memory is set against the one most like it. A repeat would only show its original's conflict again.
    conflicts = {p.second: p for p in reversed(pairs) if p.disagree and repeats.isdisjoint((p.first, p.second))}
    # A long series, such as one note for each invoice, is the least likely to be a real conflict.
    series = Counter(pair.first for pair in conflicts.values())
    ranked = sorted(conflicts.values(), key=lambda pair: (series[pair.first], pair))
    groups = _copy_groups(scope, repeats)
    return {
        "conflicts": scope.each(ranked, lambda pair: (pair.first, pair.second), lambda pair: _conflict(scope, pair)),
        "duplicates": scope.each(clusters, list, lambda ids: _duplicates(scope, ids)),
        "copies": scope.each(groups, lambda group: list(group.values()), lambda group: _copies(scope, group)),
    }


def _pairs(scope: Scope) -> list[_Pair]:
    """The most alike first. An exception is meant to differ from its rule, and a handover to come is in hand."""
    found = Likeness.objects.filter(
        Q(folder=None) | Q(folder__in=scope.access.folders().values("pk")),
        first__in=scope.visible.live(scope.now),
        second__in=scope.live,
        first__fingerprint=F("first_fingerprint"),
        second__fingerprint=F("second_fingerprint"),
        first__superseded_by="",
        second__superseded_by="",
        dismissed=False,
    )
    sides = [
        f"{side}__{name}" for side in ("first", "second") for name in ("valid_until", "overrides", "also_overrides")
    ]
    rows: Any = found.order_by("-similarity", "first", "second").values_list(
        "first", "second", "folder", "texts_disagree", *sides
    )
    return [
        _Pair(first, second, folder is None, disagree or (until, rule) != (their_until, their_rule))
        for first, second, folder, disagree, until, rule, earlier, their_until, their_rule, their_earlier in rows
        if first not in (their_rule, *their_earlier) and second not in (rule, *earlier)
    ]


def _clusters(pairs: Sequence[_Pair]) -> list[list[str]]:
    """Each is a memory and those that it is directly like, so no chain of small changes joins unlike texts."""
    followers: dict[str, list[str]] = defaultdict(list)
    for pair in pairs:
        followers[pair.first].append(pair.second)
    following = {pair.second for pair in pairs}
    taken: set[str] = set()
    clusters = []
    for leader in sorted(followers, key=lambda id: (id in following, id)):
        if leader not in taken and (free := sorted(set(followers[leader]) - taken)):
            clusters.append([leader, *free])
            taken.update(clusters[-1])
    return sorted(clusters, key=lambda cluster: (-len(cluster), cluster[0]))


def _conflict(scope: Scope, pair: _Pair) -> Finding | None:
    if len(both := scope.load([pair.first, pair.second])) < 2:
        return None
    first, second = both
    differences = consolidating.differences(first, second)
    is_inherited = exceptions.inherits(Place.of(second), Place.of(first)) and not second.overrides
    would_override = scope.offer("Make the second an exception", "make_exception", both, keep=first.id)
    may_override = not Place.of(first).is_firm_wide or scope.access.firm_level >= Level.PUBLISH
    finding = scope.finding(
        "conflicts",
        f"These say nearly the same, but differ in {' and '.join(_DIFFERENCES[kind] for kind in differences)}.",
        both,
        _keeping(scope, "The first is right", first, second),
        _keeping(scope, "The second is right", second, first),
        would_override if is_inherited and may_override else None,
        scope.offer("Both are right", "dismiss", both, keep=first.id),
    )
    return {**finding, "differences": differences}


def _keeping(scope: Scope, label: str, right: Memory, wrong: Memory) -> Offer | None:
    stands_in = _stands_in(scope, right, [wrong])
    return scope.offer(label, "supersede", [right, wrong], keep=right.id) if stands_in else None


def _stands_in(scope: Scope, kept: Memory, others: Sequence[Memory]) -> bool:
    try:
        consolidating.check_stands_in(kept, scope.exceptions_to(kept), others)
    except Conflict:
        return False
    return True


def _duplicates(scope: Scope, ids: list[str]) -> Finding | None:
    if len(found := scope.load(ids[: limits.PAGE])) < 2:
        return None
    peers = [memory for memory in found if memory.anchor_key == found[0].anchor_key]
    kept = max(peers, key=lambda memory: (memory.verified_at is not None, len(memory.content.split())))
    others = [memory for memory in found if memory is not kept]
    # Two texts can each agree with a third and not with one another.
    if any(consolidating.differences(kept, other) for other in others):
        kept, *others = found
    mergeable = [other for other in others if scope.may_change([other])]
    if not _stands_in(scope, kept, mergeable):
        mergeable = [other for other in mergeable if _stands_in(scope, kept, [other])]
    label = "Merge into the first" if mergeable == others else f"Merge {len(mergeable):,} of them into the first"
    return scope.finding(
        "duplicates",
        f"{len(ids):,} memories say much the same, and agents get more than one of them.",
        [kept, *others],
        scope.offer(label, "merge", [kept, *mergeable], keep=kept.id) if mergeable else None,
        scope.offer("Keep both", "dismiss", found, keep=found[0].id) if len(found) == 2 else None,
    )


def _copy_groups(scope: Scope, repeats: set[str]) -> list[dict[str, str]]:
    """Each maps a folder's path to its copy. A wall parts them, except for an admin, who can promote through it."""
    marked = scope.live.filter(mark__copy_group__isnull=False, mark__fingerprint=F("fingerprint"), overrides="")
    rows = marked.filter(folder__level__gt=0, superseded_by="").order_by("pk")
    groups: dict[object, dict[str, str]] = defaultdict(dict)
    for id, path, group, until in rows.values_list("pk", "folder__path", "mark__copy_group", "valid_until"):
        if id not in repeats:
            wall = None if scope.access.is_admin else scope.access.wall_around(path)
            groups[group, until, wall].setdefault(path, id)
    return sorted((group for group in groups.values() if len(group) >= MANY_FOLDERS), key=lambda group: -len(group))


def _copies(scope: Scope, group: dict[str, str]) -> Finding | None:
    if not (copies := scope.load(list(group.values())[: limits.PAGE])):
        return None
    target = _common_place(scope, list(group))
    if target.path:
        label = (
            "Make it one memory for the whole firm" if target.path == ROOT else f"Make it one memory in {target.path}"
        )
    else:
        value, layer = target.anchor.restricted_to, scope.layers[target.anchor.layer_id or 0].name.lower()
        label = f"Make it one rule for all {layer}" + (f" called {value}" if value else "")
    summary = f"The same text is in {counted(len(group), 'folder')}."
    return scope.finding("copies", summary, copies, scope.promotion(label, copies, target))


def _common_place(scope: Scope, paths: list[str]) -> Place:
    """The narrowest anchor that applies to all these folders."""
    above = next(top for top in reversed(prefixes(paths[0])) if all(contains(top, path) for path in paths))
    if above == ROOT:
        shared = frozenset.intersection(*(spans.of_path(path).slugs for path in paths))
        shallowest = min(path.count(".") for path in paths)
        for depth, value in [*sorted(shared, reverse=True), *((depth, "") for depth in range(shallowest, 0, -1))]:
            if scope.layers[depth].takes_tagged and (not value or scope.layers[depth].accepts(value)):
                return Place(Anchor(None, depth, value), None)
    return Place(Anchor(), above)
