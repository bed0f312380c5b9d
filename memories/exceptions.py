"""Exceptions: a memory that `overrides` an inherited one replaces it within its own reach."""

from collections.abc import Iterator
from copy import copy

from django.utils import timezone

from estratos.accounts.actors import Actor
from estratos.core.errors import Conflict, Invalid, NotFound
from hierarchy import walks
from hierarchy.access import access_for
from hierarchy.paths import ROOT
from memories import reading, store, visibility
from memories.anchors import Place, anchors_at
from memories.clearance import Clearance
from memories.models import Memory
from memories.models.memory import TEXT_DIGEST


def link(clearance: Clearance, memory: Memory) -> None:
    """Check the rule that a placed memory names, and note that its writer has seen that rule as it now stands."""
    if not memory.overrides:
        memory.also_overrides, memory.overrides_seen = [], ""
        return
    try:
        rule = reading.fetch(clearance.access, memory.overrides)
    except NotFound as error:
        raise error.within("overrides") from None
    if not inherits(Place.of(memory), Place.of(rule)):
        detail = "An exception replaces a more general memory: a rule, or one that its folder inherits."
        raise Invalid(detail, code="not_inherited", field="overrides", hint="Edit or supersede that one instead.")
    if rule.status_at(timezone.now()) != "active":
        raise Conflict("That memory is archived or superseded.", code="rule_not_live", field="overrides")
    _follow(memory, [*memory.also_overrides, rule.id])
    if any(memory.id in other.replaced for other in _rules_behind(memory)):
        raise Conflict("That memory is itself an exception to this one.", code="override_cycle", field="overrides")
    guard(clearance, memory)
    mark_seen(memory)


def mark_seen(memory: Memory) -> None:
    if memory.overrides:
        memory.overrides_seen = Memory.objects.filter(pk=memory.overrides).text_digests().first() or ""


def rule_as_seen(actor: Actor, id: str) -> str | None:
    """What an exception's rule said when the exception was last looked at, if the caller may see that version."""
    access = access_for(actor)
    memory = reading.fetch(access, id)
    past = visibility.revisions(access).filter(memory_id__in=memory.replaced).annotate(digest=TEXT_DIGEST)
    return past.filter(digest=memory.overrides_seen).values_list("content", flat=True).first()


def guard(clearance: Clearance, memory: Memory) -> None:
    """Any change to an exception changes what a firm-wide rule does, if one lies behind it."""
    if any(Place.of(rule).is_firm_wide for rule in _rules_behind(memory)):
        clearance.require_publish(Place.of(memory).home, "An exception to a firm-wide rule")


def guard_succession(clearance: Clearance, rule: Memory, successor_id: str) -> None:
    """A rule's exceptions pass to its successor, which must not be a way to get one to a firm-wide rule."""
    if Memory.objects.active().exceptions_to(rule.id).exists():
        heir = copy(rule)
        _follow(heir, [successor_id])
        guard(clearance, heir)


def _rules_behind(memory: Memory) -> Iterator[Memory]:
    """What it overrides, and what those override in turn."""
    ids, met = memory.replaced, {memory.id}
    while ids := [id for id in ids if id not in met]:
        met.update(ids)
        rules = list(reading.complete(Memory.objects.filter(pk__in=ids)))
        yield from rules
        ids = [id for rule in rules for id in rule.replaced]


def pass_on(actor: Actor, rule: Memory) -> None:
    """After a change to what supersedes `rule`, point its exceptions at the last in its line of succession."""
    changed = []
    for memory in reading.complete(Memory.objects.exceptions_to(rule.id)):
        before = memory.replaced
        _follow(memory, before[: before.index(rule.id) + 1])
        if memory.replaced != before:
            changed.append(memory)
    store.save(actor, changed, "relinked")


def _follow(memory: Memory, line: list[str]) -> None:
    # The earlier ones are kept because each applies until its successor starts.
    while successor := Memory.objects.filter(pk=line[-1]).values_list("superseded_by", flat=True).first():
        # A successor that is itself an exception to this memory, or is this memory, must not be hidden by it.
        heir = reading.complete(Memory.objects.filter(pk=successor)).first()
        if heir is None or successor in (memory.id, *line):
            break
        if any(memory.id in other.replaced for other in (heir, *_rules_behind(heir))):
            break
        line.append(successor)
    *memory.also_overrides, memory.overrides = line


def inherits(place: Place, rule: Place) -> bool:
    """Whether the rule is the more general of the two, and can meet the exception in some bundle."""
    depth, _ = rule.position
    if rule.path is None and depth > place.position[0]:
        # A client's exception to a rule for VAT jobs, which enters the walk further down.
        return place.home != ROOT
    is_earlier = rule.position < place.position
    if place.home == ROOT or not is_earlier:
        return is_earlier
    walk = walks.resolve(place.home) or ()
    return rule.anchor in [anchor for step in walk for anchor in anchors_at(step.id, step.depth, step.slug)]
