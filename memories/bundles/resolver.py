"""The one operation behind every bundle."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal

from django.utils import timezone
from pydantic import Field

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.shapes import Name
from estratos.database import stamps
from estratos.database.stamps import Stamps
from estratos.instants import EndInstant, Instant, LastInstant
from hierarchy import audience
from hierarchy.access import Access, access_for
from hierarchy.walks import Step
from memories import tag_names
from memories.bundles import budget, past, plans, receipt_buffer, sections
from memories.bundles.bundle import Bundle, DeletedMemory, Omitted, Stratum
from memories.bundles.entries import Entry, Section, Window
from memories.bundles.plans import Plan
from memories.filters import CommonFilter, MemoryFilter
from memories.models import DAWN
from memories.search import searching
from memories.search.searching import QueryText


class BundleQuery(CommonFilter):
    since: Instant | None = None
    """With `until`, moves the window for events, which is otherwise the last 30 days."""
    until: EndInstant | None = None
    max_tokens: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    """Bounds the whole Markdown answer. The JSON one holds the same memories."""
    q: QueryText | None = None
    """The task at hand. If the bundle is over budget, what is least relevant to it is left out first."""
    as_of: LastInstant | None = None
    """The bundle as it was then. A bare date means the end of that day."""
    as_user: Name | None = None
    """For admins: answer as this person would be answered."""
    as_token: int | None = None
    """For admins: answer as the token with this id would be answered."""
    format: Literal["json", "markdown"] = "json"

    @property
    def window(self) -> Window | None:
        return Window(self.since, self.until) if self.since or self.until else None


def read_stamps(path: str) -> Stamps:
    """All that is needed to check a token and a cached bundle, in one round trip."""
    return stamps.read(plans.likely_keys(path))


def retrieve(actor: Actor, path: str, query: BundleQuery, seen: Stamps | None = None) -> Bundle:
    """All that applies to the folder at `path`. `seen` must come from `read_stamps`, during this same request."""
    viewer = actor
    if query.as_user or query.as_token is not None:
        viewer = audience.stand_in(actor, query.as_user, query.as_token)
    whole = None
    while whole is None:
        seen = seen or read_stamps(path)
        access, now = access_for(viewer, seen), timezone.now()
        plan = plans.plan_for(access, path, seen)
        access.require(Level.READ, "Retrieving a bundle", plan.walk[-1].path)
        if query.as_of:
            whole = whole_at(access, plan.walk[-1], query, query.as_of)
        elif (found := sections.current(plan.keys, seen, now, query.window)) is not None:
            whole = _whole(plan, found, query)
        seen = None
    bundle = whole
    if whole.estimated_tokens > query.max_tokens:
        bundle = budget.fit(whole, query.max_tokens, _worth(access, plan, query))
    if actor.kind == "agent" or actor.via == "api":
        receipt_buffer.note(actor, now, query, bundle)
    return bundle


def whole_at(access: Access, folder: Step, query: BundleQuery, when: datetime, known: datetime | None = None) -> Bundle:
    """A past bundle, before any budget. With `known`, no change made after that time counts."""
    known = min(when, known or when)
    plan = past.plan_at(access, folder, known)
    found = past.sections_at(access, plan, when, known, query.window)
    return _whole(plan, found, query, past.deleted_since(access, plan, known))


def _whole(plan: Plan, found: list[Section], query: BundleQuery, deleted: tuple[DeletedMemory, ...] = ()) -> Bundle:
    strata = [Stratum(slot, section) for slot, section in zip(plan.slots, found, strict=True) if section.entries]
    # Exceptions come before filters, so that filtering one out never brings its rule back.
    if any(section.has_exceptions for section in found):
        strata = _with_exceptions_applied(strata)
    if query.type or query.tags or query.min_importance:
        strata = budget.keeping(strata, lambda entry: _matches(entry, query))
    return Bundle.of(plan.walk[-1], strata, Omitted(), deleted)


def _with_exceptions_applied(strata: list[Stratum]) -> list[Stratum]:
    present = {entry.id: entry for _, section in strata for entry in section.entries}

    def displacing(entry: Entry, met: frozenset[str]) -> Entry:
        rules = [present[id] for id in entry.overrides if id in present and id not in met]
        if not rules:
            return entry
        named = entry.naming[entry.overrides.index(rules[0].id)]
        return named._replace(displaced=tuple(displacing(rule, met | {rule.id}) for rule in rules))

    applied = [
        Stratum(slot, Section.of(displacing(entry, frozenset({entry.id})) for entry in section.entries))
        if section.has_exceptions
        else Stratum(slot, section)
        for slot, section in strata
    ]
    displaced = {id for entry in present.values() for id in entry.overrides}
    return budget.keeping(applied, lambda entry: entry.id not in displaced)


def _worth(access: Access, plan: Plan, query: BundleQuery) -> Callable[[Entry], float]:
    if not query.q:
        return budget.by_importance
    wanted = MemoryFilter.model_construct(
        type=query.type, tags=query.tags, min_importance=query.min_importance, since=DAWN if query.window else None
    )
    relevance = searching.relevance(access, plan.walk, query.q, wanted)
    # Importance is at most 1, so whatever matches the task outlasts whatever does not.
    return lambda entry: 2 + relevance[entry.id] if entry.id in relevance else entry.importance


def _matches(entry: Entry, query: BundleQuery) -> bool:
    return (
        (not query.type or entry.type in query.type)
        and entry.importance >= (query.min_importance or 0)
        and set(map(tag_names.key, query.tags)) <= set(map(tag_names.key, entry.tags))
    )
