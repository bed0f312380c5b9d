"""Taking back all that one token did since a given time."""

from collections import defaultdict
from datetime import datetime
from typing import Literal

from django.db.models import QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.models import Token
from estratos.core.errors import Conflict, EstratosError, Forbidden, NotFound
from estratos.core.shapes import Name, Shape
from estratos.database import locks
from estratos.instants import Instant
from hierarchy.access import Access, access_for
from hierarchy.activity import log
from hierarchy.models import Activity
from memories import anchors, exceptions, lifecycle, reading, revisions, visibility
from memories.anchors import Anchor, Place
from memories.clearance import Clearance
from memories.editing import Edit, editing
from memories.models import Proposal, Revision
from memories.records import OPENING, title_or_opening

# Beyond what restoring a revision brings back: an undo also takes back archiving, vouching and linking.
_STANDING = (
    *("archived_at", "superseded_at", "superseded_by", "overrides_seen"),
    *("confidence", "evidence", "verified_at", "verified_by", "verified_by_kind", "edited_by", "edited_by_kind"),
)
# These are the side effects of a change to something else, and are undone with it or not at all.
_SIDE_EFFECTS = ("followed", "relinked", "rescheduled", "unlinked")
# A file that is removed is gone for good, so an undo, which can itself be undone, leaves files alone.
_FILE_CHANGES = ("attached", "detached")
_PLACE = ("folder_id", "layer_id", "restricted_to", "folder__path")


class UndoQuery(Shape):
    since: Instant


class UndoRequest(UndoQuery):
    preview: Name
    """The `preview` value of the plan that was looked at. If the token has done more since, nothing is undone."""


class UndoStep(TypedDict):
    memory: str
    title: str
    path: str | None
    # A memory that the token made is archived, so that an undo can itself be undone.
    step: Literal["archive", "revert", "skip"]
    to_version: int | None
    # Why it is skipped.
    reason: str | None


class UndoPlan(TypedDict):
    token: str
    since: datetime
    preview: str
    steps: list[UndoStep]
    # Its pending proposals, which are withdrawn.
    proposals: int
    # Its changes to files, folders and other structure, which are left as they are.
    left: list[str]


def preview(actor: Actor, token_id: int, query: UndoQuery) -> UndoPlan:
    access = access_for(actor)
    return _plan(access, _token(access, token_id), query.since)


def undo(actor: Actor, token_id: int, request: UndoRequest) -> UndoPlan:
    """Carry out the plan. The answer shows any step that could not be taken as skipped, with the reason."""
    with locks.writing(alone=True):
        access = access_for(actor)
        token = _token(access, token_id)
        plan = _plan(access, token, request.since)
        if plan["preview"] != request.preview:
            raise Conflict("More has changed since the preview.", code="preview_outdated", hint="Look at it again.")
        # Archiving comes first, because it frees identity keys that reverted entities need.
        for step in sorted(plan["steps"], key=lambda step: step["step"]):
            try:
                if step["step"] != "skip":
                    _take(actor, step)
            except EstratosError as error:
                step["step"], step["reason"] = "skip", error.detail
        _pending(token, request.since).update(
            status="withdrawn", reason="Taken back by an undo.", decided_at=timezone.now(), decided_by=actor.name
        )
        log(actor, "token.undone", token.name, token.folder, since=request.since.isoformat())
        return plan


def _token(access: Access, id: int) -> Token:
    tokens = Token.objects.all() if access.is_admin else Token.objects.filter(user=access.actor.user_id)
    token = tokens.filter(pk=id).first() if access.is_admin or access.actor.kind == "person" else None
    if token is None:
        raise NotFound("There is no such token.")
    return token


def _pending(token: Token, since: datetime) -> QuerySet[Proposal]:
    return Proposal.objects.filter(token_id=token.pk, created_at__gte=since, status="pending")


def _plan(access: Access, token: Token, since: datetime) -> UndoPlan:
    done = visibility.revisions(access).filter(token_id=token.pk, updated_at__gte=since)
    touched = done.exclude(action__in=(*_SIDE_EFFECTS, *_FILE_CHANGES, "deleted")).values("memory_id")
    histories = defaultdict(list)
    later = Revision.objects.filter(memory_id__in=touched, updated_at__gte=since).order_by("version")
    for revision in later.values("memory_id", "version", "token_id", "actor", "action"):
        histories[revision["memory_id"]].append(revision)
    memories = visibility.memories(access).filter(pk__in=touched).order_by("pk")
    earlier = Revision.objects.filter(memory_id__in=touched).values_list("memory_id", "version", *_PLACE)
    places = {} if access.is_admin else {(id, version): _place(*where) for id, version, *where in earlier}
    steps: list[UndoStep] = []
    for id, title, opening, archived_at, overrides, is_closed, *where in memories.values_list(
        "pk", "title", OPENING, "archived_at", "overrides", "folder__in_archive", *_PLACE
    ):
        place = _place(*where)
        history = [revision for revision in histories[id] if revision["action"] not in _SIDE_EFFECTS]
        first = next(revision["version"] for revision in history if revision["token_id"] == token.pk)
        others = {r["actor"] for r in history if r["version"] > first and r["token_id"] != token.pk}
        if others:
            reason: str | None = f"Changed since by {', '.join(sorted(others))}."
        elif is_closed:
            reason = "Its folder is archived."
        else:
            reason = _refusal(access, place, places.get((id, first - 1), place), id if overrides else None)
        if first > 1 or not archived_at:
            steps.append(
                {
                    "memory": id,
                    "title": title_or_opening(title, opening),
                    "path": place.path,
                    "step": "skip" if reason else "revert" if first > 1 else "archive",
                    "to_version": first - 1 if first > 1 and not reason else None,
                    "reason": reason,
                }
            )
    structure = Activity.objects.filter(token_id=token.pk, at__gte=since).order_by("pk")
    if not access.is_admin:
        structure = structure.filter(folder_id__in=access.folders().values("pk"))
    left = [f"{action} {subject}" for action, subject in structure.values_list("action", "subject")]
    files = done.filter(action__in=_FILE_CHANGES).order_by("memory_id", "action").values_list("action", "memory_id")
    archived = {step["memory"] for step in steps if step["step"] == "archive"}
    left += [f"memory.{action} {id}" for action, id in files.distinct() if id not in archived]
    pending = _pending(token, since).count()
    return {
        "token": token.name,
        "since": since,
        "preview": f"{sum(map(len, histories.values()))}-{pending}",
        "steps": steps,
        "proposals": pending,
        "left": left,
    }


def _place(folder_id: int | None, layer_id: int | None, restricted_to: str, path: str | None) -> Place:
    return Place(Anchor(folder_id, layer_id, restricted_to), path)


def _refusal(access: Access, place: Place, back_to: Place, exception_id: str | None) -> str | None:
    """Why the caller may not take a step. A token's approved proposals can lie above its owner's level."""
    try:
        anchors.require_change(access, place)
        anchors.require_change(access, back_to)
        anchors.require_move(access, place, back_to)
        if exception_id and not access.is_admin:
            exceptions.guard(Clearance(access), reading.fetch(access, exception_id))
    except Forbidden as error:
        return error.detail
    return None


def _take(actor: Actor, step: UndoStep) -> None:
    with editing(actor, step["memory"], "undone", alone=True) as edit:
        if step["to_version"] is None:
            edit.memory.archived_at = timezone.now()
        else:
            _restore_standing(edit, revisions.go_back(actor, edit, step["to_version"]))


def _restore_standing(edit: Edit, past: Revision) -> None:
    memory = edit.memory
    if past.superseded_by not in ("", memory.superseded_by):
        lifecycle.check_no_cycle(memory, past.superseded_by)
        exceptions.guard_succession(edit.clearance, memory, past.superseded_by)
    for name in _STANDING:
        setattr(memory, name, getattr(past, name))
    # An exception that has only passed to its rule's successor stays with that one.
    if past.replaced[:1] != memory.replaced[:1]:
        memory.overrides, memory.also_overrides = past.overrides, past.also_overrides
        exceptions.guard(edit.clearance, memory)
