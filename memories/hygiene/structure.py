"""Findings about where memories stand: rules that reach nothing, bundles that are too large, and near-empty folders."""

from collections.abc import Iterable

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Case, Exists, Func, IntegerField, OuterRef, When
from rapidfuzz import fuzz, process

from estratos.accounts.levels import Level
from estratos.core import limits
from hierarchy.paths import ROOT
from memories import reading
from memories.anchors import Anchor, Place
from memories.bundles.entries import Entry
from memories.hygiene import weights
from memories.hygiene.findings import Finding, Found, Kind, Scope, each
from memories.models import HeavyBundle, Memory
from memories.types import DOCUMENT, IMPORTANT

_NEAR_SLUG = 75
# The most that a document's heading, title and opening lines are apt to cost.
_DOCUMENT_TOKENS = 250
_LARGEST_SHOWN = 5


def check(scope: Scope) -> dict[Kind, Found]:
    in_layer = scope.access.folders().filter(level=OuterRef("layer_id"))
    rules = scope.live.filter(folder=None).exclude(Exists(in_layer.filter(slug=OuterRef("restricted_to"))))
    unreached = reading.complete(rules.exclude(Exists(in_layer), restricted_to="")).order_by("pk")

    def readable(paths: Iterable[str]) -> list[str]:
        return [path for path in paths if scope.access.level_at(path)]

    paths = scope.folders.order_by("path").values_list("path", flat=True)
    heavy = readable(paths.filter(pk__in=HeavyBundle.objects.values("folder")))
    inherited = set(heavy)
    # Whoever reads a folder sees all that is in it. Each look stops at the folder's second memory.
    held = Memory.objects.live(scope.now).filter(folder=OuterRef("pk"))
    counted = Func(ArraySubquery(held.values("folder")[:2]), function="cardinality", output_field=IntegerField())
    has_children = Exists(scope.access.folders().filter(parent=OuterRef("pk")))
    lone = readable(paths.alias(held=Case(When(has_children, then=0), default=counted)).filter(held=1, level__gt=0))
    return {
        "unreached_rules": each(unreached, lambda rule: _unreached(scope, rule)),
        "heavy_bundles": each(
            [path for path in heavy if path.rpartition(".")[0] not in inherited], lambda path: _heavy(scope, path)
        ),
        "lone_folders": each(lone, lambda path: _lone(scope, path)),
    }


def _unreached(scope: Scope, rule: Memory) -> Finding:
    layer, retarget = scope.layers[rule.layer_id or 0], None
    summary = f"There are no {layer.name.lower()} yet, so no agent gets this rule."
    if value := rule.restricted_to:
        summary = f"None of the {layer.name.lower()} is called “{value}”, so no agent gets this rule."
        near = process.extractOne(value, scope.slugs(layer.depth), scorer=fuzz.ratio, score_cutoff=_NEAR_SLUG)
        if near and layer.takes_tagged:
            retarget = scope.promotion(
                f"Apply it to “{near[0]}”", [rule], Place(Anchor(None, layer.depth, near[0]), None)
            )
    return scope.finding("unreached_rules", summary, [rule], retarget, scope.offer("Archive it", "archive", [rule]))


def _heavy(scope: Scope, path: str) -> Finding | None:
    """Only what stands in the folder itself is offered for change, since other folders share the rest."""
    if (bundle := weights.whole(path)) is None or not weights.is_over(bundle):
        return None
    excess = bundle.estimated_tokens - limits.MCP_TOKENS
    every = sorted((e for _, section in bundle.strata for e in section.entries), key=lambda entry: -entry.tokens)
    own = {e.id for slot, section in bundle.strata if slot.key == Anchor(bundle.folder.id).key for e in section.entries}
    loose = [entry for entry in every if entry.id in own and not (entry.pinned or entry.overrides)]
    long = [e for e in loose if scope.categories[e.type] == "knowledge" and e.type != DOCUMENT]
    minor = sorted((e for e in loose if e.importance <= IMPORTANT), key=lambda e: (e.is_verified, e.importance, e.id))
    if chosen := scope.load(_enough(long, excess, _DOCUMENT_TOKENS)):
        offer = scope.offer("List these as documents, for agents to fetch", "retype", chosen, type=DOCUMENT)
    elif chosen := scope.load(_enough(minor, excess, 0)):
        offer = scope.offer(f"Archive the {len(chosen):,} least important here", "archive", chosen)
    else:
        chosen, offer = scope.load([entry.id for entry in every[:_LARGEST_SHOWN]]), None
    summary = (
        f"Its bundle is about {bundle.estimated_tokens:,} tokens. Over MCP an agent gets {limits.MCP_TOKENS:,}, "
        "and the rest is left out."
    )
    return {**scope.finding("heavy_bundles", summary, chosen, offer), "path": path}


def _enough(entries: list[Entry], excess: int, remaining: int) -> list[str]:
    """The first few that would save `excess` tokens if each were cut to `remaining`, or none if they all would not."""
    for number, entry in enumerate(entries[: limits.PAGE], 1):
        if (excess := excess - max(0, entry.tokens - remaining)) <= 0:
            return [entry.id for entry in entries[:number]]
    return []


def _lone(scope: Scope, path: str) -> Finding | None:
    if not (memories := list(reading.complete(scope.live.filter(folder__path=path)))):
        return None
    parent, move, close = path.rpartition(".")[0], None, None
    # What is true of one client is no rule for the firm, and a folder may have been walled off for this very memory.
    if parent != ROOT and path not in scope.access.walls:
        move = scope.promotion("Move it up a level", memories, Place(Anchor(), parent))
    if scope.access.level_at(path) >= Level.WRITE:
        close = scope.offer("Archive the folder", "archive_folder", memories, path=path)
    return {**scope.finding("lone_folders", "This folder holds only one memory.", memories, move, close), "path": path}
