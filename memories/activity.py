"""One feed of who changed what: memories' revisions, merged with changes to the structure."""

from datetime import datetime
from typing import Any, cast

from django.db.models import F, Q, QuerySet
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor, ActorKind
from estratos.core.shapes import Name
from estratos.database import paging
from estratos.database.paging import Page, PageQuery
from estratos.instants import EndInstant, Instant
from hierarchy import layers, walks
from hierarchy.access import Access, access_for
from hierarchy.models import Activity, Folder, subtree
from hierarchy.paths import ROOT, PathText
from hierarchy.tokens import token_names
from memories import visibility
from memories.anchors import Anchor
from memories.models import Revision
from memories.records import OPENING, title_or_opening

# The two tables' ids are interleaved into one `serial`, so that a single cursor orders both.
_ORDER = ["-at", "-serial"]


class ActivityQuery(PageQuery):
    path: PathText | None = None
    """Only changes in this folder and below it."""
    actor: Name | None = None
    actor_kind: ActorKind | None = None
    since: Instant | None = None
    until: EndInstant | None = None


class ActivityRecord(TypedDict):
    at: datetime
    # Such as `memory.edited`, `folder.renamed` or `token.revoked`.
    action: str
    subject: str
    actor: str
    actor_kind: ActorKind
    # Of a personal token, for admins and its owner.
    token_name: str | None
    via: str
    path: str | None
    memory: str | None
    detail: dict[str, Any]


def list_activity(actor: Actor, query: ActivityQuery) -> Page[ActivityRecord]:
    access = access_for(actor)
    wanted = {
        "actor__iexact": query.actor,
        "actor_kind": query.actor_kind,
        "at__gte": query.since,
        "at__lt": query.until,
    }
    narrowed = Q(**{lookup: value for lookup, value in wanted.items() if value is not None})
    revisions = visibility.revisions(access).defer("content", "metadata", "evidence")
    structure = _structure_changes(access)
    if query.path and (top := walks.find(access, query.path)[-1].path) != ROOT:
        # As plain lists, so that the planner starts from these folders and not from the whole firm's latest changes.
        ids = list(Folder.objects.filter(subtree(top)).values_list("pk", flat=True))
        revisions = revisions.filter(anchor_key__in=[Anchor(id).key for id in ids])
        structure = structure.filter(folder_id__in=ids)
    sources: list[QuerySet[Any]] = [
        revisions.annotate(at=F("updated_at"), serial=F("id") * 2, opening=OPENING),
        structure.annotate(serial=F("id") * 2 + 1),
    ]
    found = [row for source in sources for row in paging.after(source.filter(narrowed), query, _ORDER)]
    found.sort(key=lambda row: (row.at, row.serial), reverse=True)
    return paging.cut(found, query, _ORDER, lambda rows: _records(access, rows))


def _structure_changes(access: Access) -> QuerySet[Activity]:
    if access.is_admin:
        return Activity.objects.all()
    folders = Q(action__startswith="folder.", folder_id__in=access.folders().values("pk"))
    own_tokens = Q(action__startswith="token.", actor_id=access.actor.user_id)
    shared = folders | Q(action__startswith="layer.")
    return Activity.objects.filter(shared | own_tokens if access.actor.kind == "person" else shared)


def _records(access: Access, rows: list[Any]) -> list[ActivityRecord]:
    paths = dict(access.folders().filter(pk__in={row.folder_id for row in rows}).values_list("pk", "path"))
    layer_slugs = {layer.depth: layer.slug for layer in layers.current()}
    names = token_names(access, (row.token_id for row in rows))
    records: list[ActivityRecord] = []
    for row in rows:
        path = paths.get(row.folder_id)
        if isinstance(row, Revision):
            action, subject = f"memory.{row.action}", title_or_opening(row.title, cast(Any, row).opening)
            tagged = {"layer": layer_slugs.get(row.layer_id or 0), "restricted_to": row.restricted_to or None}
            detail = {"version": row.version, **(tagged if row.layer_id else {})}
        elif access.is_admin:
            action, subject, detail = row.action, row.subject, row.detail
        else:
            # What was noted at the time can name folders and values that this caller may not see.
            action, subject, detail = row.action, (path or "") if row.action.startswith("folder.") else row.subject, {}
        records.append(
            {
                "at": row.at,
                "action": action,
                "subject": subject,
                "actor": row.actor,
                "actor_kind": row.actor_kind,
                "token_name": names.get(row.token_id),
                "via": row.via,
                "path": path,
                "memory": getattr(row, "memory_id", None),
                "detail": detail,
            }
        )
    return records
