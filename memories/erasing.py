"""Leaving a client: erasing a subtree with every trace of it. Nothing else removes history."""

import re

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db.models import Exists, OuterRef, Q, TextField, Value
from django.db.models.functions import Cast, Replace
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.models import Token, User
from estratos.core.errors import Invalid
from estratos.core.shapes import Note, Shape
from estratos.database import locks, sql, stamps
from estratos.database.models import Stamp
from hierarchy import folders, tree
from hierarchy.access import require_admin
from hierarchy.activity import log
from hierarchy.models import Activity, Folder, FormerValue, Layer, Placement, subtree
from hierarchy.paths import ROOT, contains, normalise
from memories import lifecycle, namesakes, store
from memories.anchors import Anchor, owned_by
from memories.attachments import files
from memories.models import Attachment, ImportJob, Memory, MemoryType, Proposal, Receipt, Revision, StoredAnswer, Tag
from memories.namesakes import Namesake

_DOING = "Erasing a folder"
_ERASED_ACCOUNT = "an erased account"


class Erasure(Shape):
    confirm: Note
    """The folder's present path, typed in full."""


class Erased(TypedDict):
    path: str
    folders: int
    memories: int
    files: int
    tokens: int
    # These stay, and lose their earlier versions.
    moved_out: int
    namesakes: list[Namesake]


class _Traces:
    """What there is of a subtree, now and in the past."""

    def __init__(self, top: Folder) -> None:
        if top.path == ROOT:
            raise Invalid("The root cannot be erased.", code="root_is_fixed")
        self.top = top
        self.folders = Folder.objects.filter(subtree(top.path))
        # An old path may belong to another folder by now, so each counts only for the time that it was this one's.
        inside = Q()
        self.own_places = list(Placement.objects.filter(folder_id=top.pk))
        for held in self.own_places:
            inside |= subtree(held.path) & Q(since__gte=held.since) & (Q(since__lt=held.until) if held.until else Q())
        present = list(self.folders.values_list("pk", flat=True))
        self.places = Placement.objects.filter(inside | Q(folder_id__in=present))
        ever = set(self.places.values_list("folder_id", flat=True))
        self.left = set(Folder.objects.filter(pk__in=ever).exclude(subtree(top.path)).values_list("pk", flat=True))
        self.folder_ids = ever - self.left
        self.here = owned_by(self.folder_ids, top.level, top.slug)
        self.memories = Memory.objects.filter(self.here)
        self.once_here = Revision.objects.filter(self.here).values("memory_id")
        self.moved_out = Memory.objects.filter(pk__in=self.once_here).exclude(self.here)
        self.tokens = Token.objects.filter(folder__in=self.folders)
        types = set(Revision.objects.filter(memory_id__in=self.once_here).values_list("type", flat=True).distinct())
        staying = (Revision.objects.exclude(memory_id__in=self.once_here), self.moved_out)
        custom = MemoryType.objects.filter(name__in=types, built_in=False)
        self.own_types = {row for row in custom if not any(rows.filter(type=row.name).exists() for rows in staying)}
        # One that nobody has described is just a word from these memories.
        self.bare_types = [
            row.name for row in self.own_types if row.category == "knowledge" and not (row.guidance or row.template)
        ]

    def count(self) -> Erased:
        slugs, own_types = [held.slug for held in self.own_places], {row.name for row in self.own_types}
        named = namesakes.find(self.top, slugs, self.folders, own_types)
        return {
            "path": self.top.path,
            "folders": self.folders.count(),
            "memories": self.memories.count(),
            "files": Attachment.objects.filter(memory__in=self.memories).count(),
            "tokens": self.tokens.filter(revoked_at=None).count(),
            "moved_out": self.moved_out.count(),
            "namesakes": [one for one in named if one["kind"] != "type" or one["name"] not in self.bare_types],
        }

    def held(self, path: str) -> bool:
        return any(contains(place.path, normalise(path)) for place in self.own_places)

    def mention(self) -> str:
        """A pattern for any of its paths, but not a sibling's that begins the same way."""
        return f"({'|'.join(re.escape(held.path) for held in self.own_places)})(?![[:alnum:]-])"


def preview(actor: Actor, path: str) -> Erased:
    return _Traces(folders.fetch(require_admin(actor, _DOING), path)).count()


def erase(actor: Actor, path: str, erasure: Erasure) -> Erased:
    with locks.restructuring():
        traces = _Traces(folders.fetch(require_admin(actor, _DOING), path))
        if erasure.confirm.strip() != traces.top.path:
            raise Invalid(f"Type {traces.top.path} to confirm.", code="not_confirmed", field="confirm")
        erased, parent = traces.count(), traces.top.parent
        tokens = dict(traces.tokens.values_list("pk", "user"))
        accounts = User.objects.filter(
            Q(pk__in=tokens.values()) | Q(grants__folder__in=traces.folders), is_service=True
        )
        account_ids = list(accounts.values_list("pk", flat=True))
        _erase_memories(actor, traces)
        _erase_requests(traces, list(tokens))
        _erase_history(traces)
        tree.fell(traces.top)
        for account in User.objects.filter(pk__in=account_ids, grants=None, tokens=None, groups=None):
            _erase_account(account)
        _erase_namesakes(traces, [one for one in erased["namesakes"] if one["erased"]])
        _erase_sign_ins()
        counts = {name: count for name, count in erased.items() if isinstance(count, int)}
        log(actor, "folder.erased", f"A folder in {parent.path if parent else ROOT}", None, **counts)
        return erased


def _erase_memories(actor: Actor, traces: _Traces) -> None:
    ids, moved_out = (list(found.values_list("pk", flat=True)) for found in (traces.memories, traces.moved_out))
    # The markers of memories that were deleted earlier go too.
    past = Revision.objects.filter(memory_id__in=list(traces.once_here.values_list("memory_id", flat=True)))
    tag_names = {name for names in past.values_list("tag_names", flat=True).distinct() for name in names}
    stamps.renew(traces.memories.values_list("anchor_key", flat=True).distinct())
    lifecycle.unlink(actor, ids)
    store.purge(ids)
    is_present = Memory.objects.filter(pk=OuterRef("memory_id"), version=OuterRef("version"))
    past.filter(~Exists(is_present)).delete()
    Proposal.objects.filter(memory__in=moved_out).delete()
    StoredAnswer.objects.filter(memory_ids__overlap=moved_out).delete()

    unused_tags = tag_names - set(
        Tag.objects.filter(name__in=tag_names, uses__isnull=False).values_list("name", flat=True)
    )
    Tag.objects.filter(name__in=unused_tags).delete()
    named = Q(subject__in=unused_tags) | Q(detail__was__in=list(unused_tags))
    Activity.objects.filter(named, action__startswith="tag.").delete()


def _erase_namesakes(traces: _Traces, doomed: list[Namesake]) -> None:
    namesakes.erase_types([*traces.bare_types, *(one["name"] for one in doomed if one["kind"] == "type")])
    for one in doomed:
        if one["kind"] == "group":
            namesakes.erase_group(one["name"])


def _erase_requests(traces: _Traces, token_ids: list[int]) -> None:
    mention = traces.mention()
    Proposal.objects.filter(token_id__in=token_ids).delete()
    if traces.top.level == 1:
        Proposal.objects.filter(layer=1, restricted_to=traces.top.slug).delete()
    StoredAnswer.objects.filter(answer__regex=mention).delete()
    from_before_leaving = Q(folder_id__in=traces.left, path__regex=mention)
    Receipt.objects.filter(Q(folder_id__in=traces.folder_ids) | from_before_leaving).delete()
    jobs = ImportJob.objects.annotate(told=Cast("report", TextField()))
    job_files = list(jobs.filter(told__regex=mention).values_list("pk", flat=True))
    # A job keeps its path as it was typed.
    job_files += [id for id, options in jobs.values_list("pk", "options") if traces.held(options["path"] or ROOT)]
    ImportJob.objects.filter(pk__in=job_files).delete()
    files.discard(job_files)


def _erase_account(account: User) -> None:
    """A client's agent is apt to be named after the client, and some of its work outlives the erasure."""
    name = account.username
    store.rename_writer(name, _ERASED_ACCOUNT)
    for model in (Revision, Activity, Receipt, Proposal):
        model._default_manager.filter(actor_id=account.pk).update(actor=_ERASED_ACCOUNT)
    Attachment.objects.filter(added_by=name).update(added_by=_ERASED_ACCOUNT)
    Proposal.objects.filter(decided_by=name).update(decided_by=_ERASED_ACCOUNT)
    quoted, blank = sql.as_json(name), sql.as_json(_ERASED_ACCOUNT)
    Proposal.objects.filter(preview__contains=quoted).update(preview=Replace("preview", Value(quoted), Value(blank)))
    StoredAnswer.objects.filter(answer__contains=quoted).delete()
    Activity.objects.filter(Q(action__regex=r"^(user|grant)\.", subject=name) | Q(detail__user=name)).delete()
    account.delete()


def _erase_sign_ins() -> None:
    """A sign-in that is half done holds the page that it leads to, and any form that was being sent."""
    halfway = [session.pk for session in Session.objects.iterator() if SESSION_KEY not in session.get_decoded()]
    Session.objects.filter(pk__in=halfway).delete()


def _erase_history(traces: _Traces) -> None:
    mention = traces.mention()
    from_before_leaving = Q(folder_id__in=traces.left) & (Q(subject__regex=mention) | Q(detail__was__regex=mention))
    Activity.objects.filter(Q(folder_id__in=traces.folder_ids) | from_before_leaving).delete()
    FormerValue.objects.filter(kind="folder archived", key__in=[str(id) for id in traces.folder_ids]).delete()
    slugs = {held.slug for held in traces.own_places if held.path.count(".") == 1}
    traces.places.delete()
    slugs -= set(Folder.objects.filter(level=1).exclude(pk=traces.top.pk).values_list("slug", flat=True))
    keys = {Anchor(None, 1, slug).key for slug in slugs}
    Stamp.objects.filter(key__in=keys).filter(~Exists(Memory.objects.filter(anchor_key=OuterRef("key")))).delete()
    for layer in Layer.objects.filter(depth=1, allowed_values__overlap=list(slugs)):
        layer.allowed_values = [value for value in layer.allowed_values if value not in slugs]
        layer.save()
    for entry in Activity.objects.filter(action="layer.changed", detail__allowed_values__has_any_keys=list(slugs)):
        entry.detail["allowed_values"] = [value for value in entry.detail["allowed_values"] if value not in slugs]
        entry.save()
