"""The audit as one caller sees it."""

from datetime import datetime
from typing import get_args

from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.celery import nudge
from estratos.core.errors import Invalid
from estratos.database.paging import Limit, PageQuery
from hierarchy.access import access_for, require_admin
from hierarchy.paths import ROOT, PathText
from memories.hygiene import likeness, scanning, structure, upkeep, vocabulary
from memories.hygiene.findings import Finding, Kind, Scope
from memories.models import Scan

# The most harmful first.
KINDS: tuple[Kind, ...] = get_args(Kind)


class AuditQuery(PageQuery):
    limit: Limit = 20
    kind: Kind | None = None
    """List only these. The counts still cover every kind."""
    path: PathText | None = None
    """Only this folder and those below it."""


class Scanned(TypedDict):
    # When texts were last compared and bundles weighed. Null until the first scan has ended.
    scanned_at: datetime | None


class Audit(Scanned):
    counts: dict[Kind, int]
    results: list[Finding]
    next: str | None


def audit(actor: Actor, query: AuditQuery) -> Audit:
    access = access_for(actor)
    access.require_somewhere(Level.READ, "The audit")
    start, scope = _offset(query.cursor), Scope(access, query.path)
    scanned_at = _scanned_at()
    found = likeness.check(scope) | upkeep.check(scope) | structure.check(scope)
    if scope.top == ROOT:
        found |= vocabulary.check(scope)
    counts = {kind: found[kind].total if kind in found else 0 for kind in KINDS}
    results: list[Finding] = []
    passed, end = 0, start + query.limit
    for kind in [query.kind] if query.kind else KINDS:
        total = counts[kind]
        if (first := max(0, start - passed)) < (last := min(total, end - passed)):
            described = found[kind].describe(slice(first, last))
            results += filter(None, described)
            counts[kind] -= described.count(None)
        passed += total
    return {"scanned_at": scanned_at, "counts": counts, "results": results, "next": str(end) if end < passed else None}


def refresh(actor: Actor) -> Scanned:
    """Scan now, without waiting for the schedule."""
    require_admin(actor, "Scanning the whole store")
    return {"scanned_at": scanning.scan()}


def _scanned_at() -> datetime | None:
    if scanning.is_small():
        return scanning.scan()
    if (at := Scan.objects.values_list("at", flat=True).first()) is None:
        nudge(scanning.TASK)
    return at


def _offset(cursor: str | None) -> int:
    if cursor is not None and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise Invalid("This is not a cursor from this list.", code="invalid_cursor", field="cursor")
    return int(cursor or 0)
