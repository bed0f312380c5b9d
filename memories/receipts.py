"""Which agent was given which bundle, and that very bundle again."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from pydantic_core import from_json
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.errors import NotFound
from estratos.core.shapes import Name, parse
from estratos.database import paging
from estratos.database.paging import Page, PageQuery
from estratos.instants import EndInstant, Instant
from hierarchy import walks
from hierarchy.access import Access, access_for
from hierarchy.models import Folder, subtree
from hierarchy.paths import ROOT, PathText
from hierarchy.tokens import token_names
from hierarchy.walks import Step
from memories.bundles import budget, past, receipt_buffer, resolver
from memories.bundles.bundle import Bundle, Omitted
from memories.bundles.resolver import BundleQuery
from memories.models import Receipt

# A revision is dated before it commits, so a retrieval near one may have come on either side of it.
_NEAR = timedelta(minutes=1)
_NEAR_TRIED = 20
_TICK = timedelta(microseconds=1)
_FORGOTTEN_AT_ONCE = 10_000
# Further back, the date could not be written.
_LONGEST_DAYS = 365_000


class ReceiptQuery(PageQuery):
    path: PathText | None = None
    """Only retrievals of this folder and those below it."""
    actor: Name | None = None
    token: int | None = None
    digest: Name | None = None
    since: Instant | None = None
    until: EndInstant | None = None


class ReceiptRecord(TypedDict):
    id: int
    at: datetime
    actor: str
    token: int | None
    token_name: str | None
    via: str
    path: str
    parameters: dict[str, Any]
    digest: str


class Replay(NamedTuple):
    receipt: ReceiptRecord
    bundle: Bundle
    format: str

    @property
    def exact(self) -> bool:
        """False if some of it has since been deleted for good, or is hidden from this caller."""
        return self.bundle.digest == self.receipt["digest"]


def list_receipts(actor: Actor, query: ReceiptQuery) -> Page[ReceiptRecord]:
    """The newest first. Admins see them all, a person those of their own tokens, and a token its own."""
    access = access_for(actor)
    wanted = {
        "actor__iexact": query.actor,
        "token_id": query.token,
        "digest": query.digest,
        "at__gte": query.since,
        "at__lt": query.until,
    }
    found = _visible(access).filter(**{lookup: value for lookup, value in wanted.items() if value is not None})
    if query.path and (top := walks.find(access, query.path)[-1].path) != ROOT:
        found = found.filter(folder_id__in=Folder.objects.filter(subtree(top)).values("pk"))
    return paging.page(found, query, ["-at", "-id"], lambda page: _records(access, page))


def replay(actor: Actor, id: int) -> Replay:
    access = access_for(actor)
    if (receipt := _visible(access).filter(pk=id).first()) is None:
        raise NotFound("There is no such receipt.", code="unknown_receipt")
    if folder := Folder.objects.filter(pk=receipt.folder_id).first():
        access.require(Level.READ, "Retrieving a bundle", folder.path)
    query = parse(BundleQuery, from_json(receipt.parameters))
    step, when = Step(receipt.folder_id, receipt.path, "", 0, False), query.as_of or receipt.at
    record, bundle = _records(access, [receipt])[0], _bundle_at(access, step, query, receipt, when)
    if bundle.digest != receipt.digest and not query.as_of:
        changes = past.revisions_on(access, past.plan_at(access, step, when))
        near = changes.filter(updated_at__range=(when - _NEAR, when + _NEAR)).values_list("updated_at", flat=True)
        for changed in sorted(set(near), key=lambda at: abs(at - when))[:_NEAR_TRIED]:
            other = _bundle_at(access, step, query, receipt, changed if changed > when else changed - _TICK)
            if other.digest == receipt.digest:
                return Replay(record, other, query.format)
    return Replay(record, bundle, query.format)


def forget_old() -> None:
    if not (days := settings.CONFIG.receipt_days):
        return
    old = Receipt.objects.filter(at__lt=timezone.now() - timedelta(days=min(days, _LONGEST_DAYS))).values("pk")
    while Receipt.objects.filter(pk__in=old[:_FORGOTTEN_AT_ONCE]).delete()[0]:
        pass


def _bundle_at(access: Access, folder: Step, query: BundleQuery, receipt: Receipt, when: datetime) -> Bundle:
    whole = resolver.whole_at(access, folder, query, when, receipt.at if query.as_of else None)
    if receipt.selection:
        kept, named = from_json(receipt.selection)
        entries = {entry.id: entry for stratum in whole.strata for entry in stratum.section.entries}
        omitted = Omitted(len(entries.keys() - set(kept)), tuple(entries[id] for id in named if id in entries))
        return Bundle.of(whole.folder, budget.keeping(whole.strata, lambda e: e.id in kept), omitted, whole.deleted)
    if whole.estimated_tokens > query.max_tokens:
        return budget.fit(whole, query.max_tokens, budget.by_importance)
    return whole


def _visible(access: Access) -> QuerySet[Receipt]:
    receipt_buffer.flush()
    if access.is_admin:
        return Receipt.objects.all()
    own = Receipt.objects.filter(actor_id=access.actor.user_id, folder_id__in=access.folders().values("pk"))
    return own.filter(token_id=access.actor.token_id) if access.actor.token_id else own


def _records(access: Access, receipts: list[Receipt]) -> list[ReceiptRecord]:
    names = token_names(access, (receipt.token_id for receipt in receipts))
    return [_record(receipt, names.get(receipt.token_id)) for receipt in receipts]


def _record(receipt: Receipt, token_name: str | None) -> ReceiptRecord:
    return {
        "id": receipt.pk,
        "at": receipt.at,
        "actor": receipt.actor,
        "token": receipt.token_id,
        "token_name": token_name,
        "via": receipt.via,
        "path": receipt.path,
        "parameters": from_json(receipt.parameters),
        "digest": receipt.digest,
    }
