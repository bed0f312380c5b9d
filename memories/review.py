"""Reading, approving and rejecting proposals."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, cast

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from pydantic import Field, TypeAdapter
from pydantic_core import from_json
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor, ActorKind
from estratos.accounts.levels import Level
from estratos.core import limits
from estratos.core.errors import Conflict, EstratosError, Forbidden, NotFound
from estratos.core.shapes import Label, Note, Shape, parse
from estratos.database import locks, paging
from estratos.database.paging import Page, PageQuery
from hierarchy import walks
from hierarchy.access import Access, access_for
from hierarchy.activity import log
from hierarchy.models import Folder, subtree
from hierarchy.paths import PathText
from hierarchy.tokens import token_names
from memories import editing, lifecycle, reading, revisions, types, visibility, writing
from memories.anchors import Anchor, AnchorFields, Place, require_move
from memories.editing import MemoryChange
from memories.models import Memory, Proposal
from memories.proposals import CREATED
from memories.records import MemoryRecord, StateRecord

ProposalStatus = Literal["pending", "approved", "rejected", "withdrawn"]

_PREVIEW = TypeAdapter(StateRecord)
_WORDS = ("content", "title")
_OPERATIONS: dict[str, tuple[Callable[[Actor, str, Any], MemoryRecord], type[Shape]]] = {
    "edited": (editing.update_memory, MemoryChange),
    "appended": (editing.append, editing.Addition),
    "archived": (lifecycle.archive, lifecycle.AtVersion),
    "restored": (lifecycle.restore, lifecycle.AtVersion),
    "verified": (lifecycle.verify, lifecycle.Verification),
    "superseded": (lifecycle.supersede, lifecycle.Supersession),
    "reverted": (revisions.revert, revisions.Reversion),
}


class ProposalQuery(PageQuery):
    status: ProposalStatus | Literal["any"] = "pending"
    path: PathText | None = None
    """Only those for this folder and its subtree."""
    memory: Label | None = None


class Approval(MemoryChange):
    """The reviewer's own corrections, if any. `version` approves against a later version of the memory."""


class Rejection(Shape):
    reason: Note = ""
    """Shown to whoever proposed it."""


class Decisions(Rejection):
    proposals: Annotated[list[Label], Field(min_length=1, max_length=limits.PAGE)]
    decision: Literal["approve", "reject"]


class ProposalRecord(TypedDict):
    id: str
    status: ProposalStatus
    # What it does to its memory, in the words of revisions: `created`, `edited`, `archived` and so on.
    action: str
    why: str
    memory: str | None
    version: int | None
    # The memory has changed since `version` or, for a new entity, has been written with its key meanwhile.
    stale: bool
    # The memory as its proposer saw it, which is null for a new one, and as it would be.
    before: StateRecord | None
    proposed: StateRecord
    actor: str
    actor_kind: ActorKind
    # The name of the personal token that proposed it, for admins and for that token's owner.
    token: str | None
    via: str
    created_at: datetime
    may_decide: bool
    decided_at: datetime | None
    decided_by: str | None
    reason: str


class Undecided(TypedDict):
    proposal: str
    code: str
    detail: str


class Decided(TypedDict):
    decided: list[str]
    failed: list[Undecided]


def list_proposals(actor: Actor, query: ProposalQuery) -> Page[ProposalRecord]:
    """The caller's own and those that they may review: the oldest pending first, and otherwise the newest."""
    access = access_for(actor)
    found = Proposal.objects.all() if query.status == "any" else Proposal.objects.filter(status=query.status)
    if query.path:
        found = found.filter(home__in=Folder.objects.filter(subtree(walks.find(access, query.path)[-1].path)))
    if query.memory:
        found = found.filter(memory=query.memory)
    order = ["id" if query.status == "pending" else "-id"]
    return paging.page(_visible(access, found), query, order, lambda page: _records(access, page))


def count_pending(actor: Actor) -> int:
    return _visible(access_for(actor), Proposal.objects.filter(status="pending")).count()


def get_proposal(actor: Actor, id: str) -> ProposalRecord:
    access = access_for(actor)
    return _records(access, [_fetch(access, id)])[0]


def approve(actor: Actor, id: str, approval: Approval) -> ProposalRecord:
    """Make the change in its proposer's name, on the reviewer's authority. Text that the reviewer rewrote is theirs."""
    with locks.writing(alone=True):
        access = access_for(actor)
        proposal = _fetch_to_decide(access, id)
        request = _request(proposal, approval)
        asked, proposed = from_json(proposal.request), from_json(proposal.preview)
        rewritten = any(request[name] != asked.get(name, proposed[name]) for name in _WORDS if name in request)
        kind = cast(ActorKind, proposal.actor_kind)
        proposer = Actor(proposal.actor_id, proposal.actor, kind, proposal.via, proposal.token_id)
        author = replace(actor if rewritten else proposer, via="review", approver=actor)
        version = approval.version or _version(proposal)
        if proposal.action == CREATED:
            if proposal.memory:
                editing.check_version(proposal.memory, version)
            written = writing.remember(author, parse(writing.NewMemory, request))
            _refuse_unseen_update(proposal, written, version)
            proposal.memory_id = written["id"]
            made = Place.of(reading.complete(Memory.objects.all()).get(pk=proposal.memory_id))
            require_move(access, Place(Anchor(proposal.home_id), proposal.home.path), made)
        else:
            operation, shape = _OPERATIONS[proposal.action]
            operation(author, proposal.memory_id or "", parse(shape, {**request, "version": version}))
        return _decide(access, proposal, "approved", "")


def reject(actor: Actor, id: str, rejection: Rejection) -> ProposalRecord:
    with locks.writing(alone=True):
        access = access_for(actor)
        return _decide(access, _fetch_to_decide(access, id), "rejected", rejection.reason)


def decide_many(actor: Actor, decisions: Decisions) -> Decided:
    """Each is decided by itself, so one that cannot be does not hold up the rest."""
    outcome: Decided = {"decided": [], "failed": []}
    for id in dict.fromkeys(decisions.proposals):
        try:
            if decisions.decision == "approve":
                approve(actor, id, Approval())
            else:
                reject(actor, id, decisions)
            outcome["decided"].append(id)
        except EstratosError as error:
            outcome["failed"].append({"proposal": id, "code": error.code, "detail": error.detail})
    return outcome


def _refuse_unseen_update(proposal: Proposal, written: writing.Written, version: int | None) -> None:
    """A write that lands on an entity updates it, which the reviewer must have meant."""
    if written["created"] or written["duplicate"] or written["id"] == proposal.memory_id:
        return
    if proposal.memory_id or version != written["version"] - 1:
        raise Conflict(
            f"The {written['type']} {written['id']} has this identity key now, and would be overwritten.",
            code="identity_taken",
            field="identity_key",
            hint="Give it another key." if proposal.memory_id else "Read it, then approve against its version.",
            current_version=written["version"] - 1,
        )


def _request(proposal: Proposal, approval: Approval) -> dict[str, Any]:
    corrections = approval.model_dump(mode="json", exclude_unset=True, exclude={"version"})
    named = {name: corrections.pop(name) for name in AnchorFields.model_fields if name in corrections}
    proposed = _anchor(proposal) if proposal.names_anchor else {}
    if proposed.get("layer"):
        named = editing.retargeted(proposed, named)
    elif not named.keys() & {"path", "layer"}:
        named = proposed | named
    return {**from_json(proposal.request), **named, **corrections}


def _version(proposal: Proposal) -> int | None:
    """An addition suits any later version, until the memory moves: the text would then reach other folders."""
    if proposal.version is None and proposal.memory and proposal.memory.anchor_key != _anchor_key(proposal):
        return cast(int, from_json(proposal.preview)["version"])
    return proposal.version


def _anchor_key(proposal: Proposal) -> str:
    return Anchor(proposal.folder_id, proposal.layer_id, proposal.restricted_to).key


def _anchor(proposal: Proposal) -> dict[str, str | None]:
    values = (proposal.folder and proposal.folder.path, proposal.layer and proposal.layer.slug, proposal.restricted_to)
    return {
        name: cast("str | None", value) or None for name, value in zip(AnchorFields.model_fields, values, strict=True)
    }


def _decide(access: Access, proposal: Proposal, status: ProposalStatus, reason: str) -> ProposalRecord:
    proposal.status, proposal.reason = status, reason
    proposal.decided_at, proposal.decided_by = timezone.now(), access.actor.name
    proposal.save()
    log(access.actor, f"proposal.{status}", proposal.id, proposal.home)
    return _records(access, [proposal])[0]


def _visible(access: Access, proposals: QuerySet[Proposal]) -> QuerySet[Proposal]:
    complete = proposals.select_related("folder", "layer", "home", "source_home", "memory")
    if access.is_admin:
        return complete
    own = Q(access.where("home"), access.where("source_home"), actor_id=access.actor.user_id)
    if access.actor.token_id:
        # Two tokens of one person may serve two clients.
        own &= Q(token_id=access.actor.token_id)
    writable = access.where("home", Level.WRITE) & access.where("source_home", Level.WRITE)
    reviewable = writable & ~visibility.names_a_hidden_value(access)
    if access.firm_level < Level.PUBLISH:
        reviewable &= Q(needs_publish=False)
    memory_is_visible = Q(memory=None) | Q(Exists(visibility.memories(access).filter(pk=OuterRef("memory_id"))))
    return complete.filter(own | reviewable, memory_is_visible)


def _fetch(access: Access, id: str) -> Proposal:
    proposal = _visible(access, Proposal.objects.filter(pk=id)).first() if id.isalnum() else None
    if proposal is None:
        raise NotFound("There is no proposal with this id.", code="unknown_proposal")
    return proposal


def _fetch_to_decide(access: Access, id: str) -> Proposal:
    proposal = _fetch(access, id)
    if proposal.status != "pending":
        raise Conflict(f"This proposal has already been {proposal.status}.", code="already_decided")
    if not _may_decide(access, proposal):
        raise Forbidden("A proposal is decided by someone else, who could make the change themselves.")
    return proposal


def _may_decide(access: Access, proposal: Proposal) -> bool:
    actor = access.actor
    # People review the work of their own agents, but no agent vouches for its owner or its owner's other agents.
    is_own = proposal.actor_id == actor.user_id and not (actor.kind == "person" and proposal.actor_kind == "agent")
    has_level = access.firm_level >= Level.PUBLISH or not proposal.needs_publish
    homes = (proposal.home, proposal.source_home)
    return not is_own and has_level and all(access.level_at(home.path) >= Level.WRITE for home in homes)


def _records(access: Access, proposals: list[Proposal]) -> list[ProposalRecord]:
    records = [_record(access, proposal) for proposal in proposals]
    bases = [(record["proposed"]["id"], record["proposed"]["version"]) for record in records]
    states = revisions.states(access, {base for base in bases if base[1]})
    reading.drop_hidden_links(access, [record["proposed"] for record in records])
    names = token_names(access, (proposal.token_id for proposal in proposals))
    for record, base, proposal in zip(records, bases, proposals, strict=True):
        record["token"] = names.get(proposal.token_id)
        record["before"] = _PREVIEW.validate_python(states[base]) if base in states else None
    _note_rivals(access, list(zip(proposals, records, strict=True)))
    return records


def _note_rivals(access: Access, described: list[tuple[Proposal, ProposalRecord]]) -> None:
    """A new entity is stale once another has its key, since approving it would update that one."""
    new = [
        ((_anchor_key(proposal), record["proposed"]["type"], record["proposed"]["identity_key"]), record)
        for proposal, record in described
        if proposal.status == "pending" and not proposal.memory_id and record["proposed"]["identity_key"]
    ]
    if not new:
        return
    anchors, _, keys = zip(*(identity for identity, _ in new), strict=True)
    entities = visibility.memories(access).active().filter(type__in=types.categories().named("entity"))
    rivals = entities.filter(anchor_key__in=anchors, identity_key__in=keys)
    ids = {tuple(identity): id for id, *identity in rivals.values_list("pk", "anchor_key", "type", "identity_key")}
    for identity, record in new:
        if identity in ids:
            record["memory"], record["stale"] = ids[identity], True


def _record(access: Access, proposal: Proposal) -> ProposalRecord:
    pending = proposal.status == "pending"
    version = _version(proposal) if pending else proposal.version
    return {
        "id": proposal.id,
        "status": cast(ProposalStatus, proposal.status),
        "action": proposal.action,
        "why": proposal.why,
        "memory": proposal.memory_id,
        "version": version,
        "stale": pending and bool(proposal.memory and version not in (None, proposal.memory.version)),
        "before": None,
        "proposed": _PREVIEW.validate_python({**from_json(proposal.preview), **_anchor(proposal)}),
        "actor": proposal.actor,
        "actor_kind": cast(ActorKind, proposal.actor_kind),
        "token": None,
        "via": proposal.via,
        "created_at": proposal.created_at,
        "may_decide": pending and _may_decide(access, proposal),
        "decided_at": proposal.decided_at,
        "decided_by": proposal.decided_by or None,
        "reason": proposal.reason,
    }
