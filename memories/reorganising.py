"""Renaming, moving, archiving and deleting folders, with what that does to memories."""

from django.db.models import Q
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.accounts.models import Token
from estratos.core import limits
from estratos.core.errors import Conflict, Invalid
from estratos.core.shapes import Change, Name, Note, named
from estratos.database import locks
from hierarchy import folders, layers, tree
from hierarchy.access import Access, access_for
from hierarchy.activity import log
from hierarchy.folders import ExternalId, FolderRecord
from hierarchy.history import note_former
from hierarchy.models import Folder, subtree
from hierarchy.paths import ROOT, PathText, Slug, contains, prefixes
from memories import reading, store, visibility
from memories.anchors import Anchor, anchors_at
from memories.models import Memory, Proposal, Revision
from memories.records import OPENING, title_or_opening


class FolderChange(Change):
    name: Name = ""
    description: Note = ""
    external_id: ExternalId = ""
    slug: Slug = ""
    parent: PathText = ""
    restricted: bool = False
    archived: bool = False
    confirm: bool = False
    """Go ahead with a rename that gains or loses rules."""


class RuleRecord(TypedDict):
    id: str
    title: str


class Consequences(TypedDict):
    path: str
    folders: int
    memories: int
    tokens: int
    gained: list[RuleRecord]
    lost: list[RuleRecord]


class _Plan:
    """Where a folder is to go, worked out before anything about it changes."""

    def __init__(self, folder: Folder, parent: Folder | None, slug: str) -> None:
        self.folder, self.parent, self.slug = folder, parent, slug
        self.path = f"{parent.path}.{slug}" if parent else slug
        self.moves = bool(parent and parent.pk != folder.parent_id)
        self.renames = slug != folder.slug
        # Just below the root a slug names one folder. Deeper down it is a value that many folders share.
        self.rules_follow = self.renames and not self.moves and folder.level == 1


def preview_change(actor: Actor, path: str, change: FolderChange) -> Consequences:
    """What a change would touch, without making it. With an empty change, what the folder holds."""
    access = access_for(actor)
    plan = _plan(access, folders.fetch(access, path), change)
    below = access.folders().filter(subtree(plan.folder.path))
    gained, lost = _rules_at_stake(access, plan)
    return {
        "path": plan.path,
        "folders": below.count(),
        "memories": visibility.memories(access).filter(folder__in=below).count(),
        "tokens": Token.objects.filter(folder__in=below, revoked_at=None).count(),
        "gained": gained,
        "lost": lost,
    }


def update_folder(actor: Actor, path: str, change: FolderChange) -> FolderRecord:
    with locks.restructuring():
        access = access_for(actor)
        folder = folders.fetch(access, path)
        plan, was = _plan(access, folder, change), folder.path
        fields = named(change, but={"parent", "confirm"})
        fields = {name: value for name, value in fields.items() if value != getattr(folder, name)}
        _check_fields(access, plan, fields)
        if plan.renames and not plan.moves:
            _check_rules(access, plan, confirmed=change.confirm)
        if plan.rules_follow:
            _carry_rules(actor, folder.slug, plan.slug)
        if "archived" in fields:
            note_former("folder archived", folder.pk, folder.archived)
        for name, value in fields.items():
            setattr(folder, name, value)
        Folder.objects.filter(pk=folder.pk).update(**fields)
        if plan.moves and plan.parent:
            tree.move(folder, plan.parent)
        if plan.moves or fields.keys() & {"slug", "restricted", "archived"}:
            tree.refresh(folder)
        for action in _actions(plan, fields):
            log(actor, f"folder.{action}", folder.path, folder, **({"was": was} if was != folder.path else {}))
    return folders.get_folder(actor, folder.path)


def delete_folder(actor: Actor, path: str) -> None:
    """Delete an empty folder, and with it the grants and tokens that point at it."""
    with locks.restructuring():
        access = access_for(actor)
        folder = folders.fetch(access, path)
        access.require(Level.ADMIN, "Deleting a folder")
        if folder.path == ROOT:
            raise Invalid("The root cannot be deleted.", code="root_is_fixed")
        own = Q(folder=folder) | Q(layer_id=1, restricted_to=folder.slug) if folder.level == 1 else Q(folder=folder)
        children, memories = folder.children.count(), Memory.objects.filter(own).count()
        if children or memories:
            raise Conflict(
                f"{folder.path} is not empty (folders: {children:,}; memories, archived ones too: {memories:,}).",
                code="folder_not_empty",
                hint="Archive the folder instead, or move or delete what it holds.",
            )
        if waiting := Proposal.objects.filter(own, status="pending").count():
            raise Conflict(
                f"{folder.path} has proposals that wait for review: {waiting:,}.",
                code="folder_not_empty",
                hint="Approve or reject them first.",
            )
        log(actor, "folder.deleted", folder.path, folder)
        tree.uproot(folder)


def _plan(access: Access, folder: Folder, change: FolderChange) -> _Plan:
    access.require(Level.PUBLISH if folder.path == ROOT else Level.WRITE, "Changing a folder", folder.path)
    parent = folders.fetch(access, change.parent) if change.parent else folder.parent
    plan = _Plan(folder, parent, change.slug or folder.slug)
    if not (plan.moves or plan.renames):
        return plan
    if folder.path == ROOT or parent is None:
        raise Invalid("The root cannot be moved or given another slug.", code="root_is_fixed")
    folders.check_open(folder)
    moved = [folder.path]
    if plan.moves:
        access.require(Level.ADMIN, "Moving a folder")
        if contains(folder.path, parent.path):
            raise Invalid("A folder cannot be moved into itself.", code="invalid_move", field="parent")
        folders.check_open(parent)
        if parent.level + 1 != folder.level:
            moved = list(Folder.objects.filter(subtree(folder.path)).values_list("path", flat=True))
    known_layers = layers.current()
    for path in moved:
        folders.check_fit(access, plan.path + path.removeprefix(folder.path), known_layers)
    folders.check_free(access, plan.path)
    return plan


def _check_fields(access: Access, plan: _Plan, fields: dict[str, object]) -> None:
    folder = plan.folder
    if folder.path == ROOT and fields.keys() & {"restricted", "archived"}:
        raise Invalid("The root cannot be restricted or archived.", code="root_is_fixed")
    if "restricted" in fields:
        access.require(Level.ADMIN, "Putting up or taking down a wall")
    if fields.keys() - {"restricted", "archived"} and not (folder.archived and fields.get("archived") is False):
        folders.check_open(folder)
    if "archived" in fields and folder.parent:
        folders.check_open(folder.parent)
    if "external_id" in fields:
        folders.check_external_id(str(fields["external_id"]))


def _check_rules(access: Access, plan: _Plan, *, confirmed: bool) -> None:
    gained, lost = _changing_anchors(plan)
    # Rules that are not live yet, and hidden ones, count too: a rename must not be a way to collect or shed them.
    if not Memory.objects.active().filter(anchor_key__in=gained | lost).exists():
        return
    access.require(Level.PUBLISH, "A rename that gains or loses rules")
    if not confirmed:
        gained_rules, lost_rules = _rules_at_stake(access, plan)
        raise Conflict(
            f"Renaming {plan.folder.path} to {plan.path} changes which rules apply to it.",
            code="rules_would_change",
            hint="Check them, then repeat with confirm: true.",
            gained=gained_rules,
            lost=lost_rules,
        )


def _changing_anchors(plan: _Plan) -> tuple[set[str], set[str]]:
    """The keys of the anchors that the folder's bundle would gain and lose."""

    def keys(walk: list[Folder], slug: str) -> set[str]:
        steps = [(above.pk, above.level, above.slug) for above in walk] + [(plan.folder.pk, len(walk), slug)]
        return {anchor.key for step in steps for anchor in anchors_at(*step)}

    def above(path: str) -> list[Folder]:
        return list(Folder.objects.filter(path__in=prefixes(path)[:-1]))

    before, after = keys(above(plan.folder.path), plan.folder.slug), keys(above(plan.path), plan.slug)
    return after - before, set() if plan.rules_follow else before - after


def _rules_at_stake(access: Access, plan: _Plan) -> tuple[list[RuleRecord], list[RuleRecord]]:
    def rules(keys: set[str]) -> list[RuleRecord]:
        found = visibility.memories(access).active().filter(anchor_key__in=keys).order_by("-importance", "pk")
        shown = found.values_list("pk", "title", OPENING)[: limits.PAGE]
        return [{"id": id, "title": title_or_opening(title, opening)} for id, title, opening in shown]

    gained, lost = _changing_anchors(plan)
    return rules(gained), rules(lost)


def _carry_rules(actor: Actor, old_slug: str, new_slug: str) -> None:
    old, new = Anchor(None, 1, old_slug), Anchor(None, 1, new_slug)
    rules = list(reading.complete(Memory.objects.filter(anchor_key=old.key)))
    for rule in rules:
        rule.restricted_to = new_slug
    store.save(actor, rules, "followed")
    # Their history belongs to this client too, and not to whoever takes the old slug next.
    past = Revision.objects.filter(anchor_key=old.key)
    past.filter(restricted_then="").update(restricted_then=old_slug)
    past.update(anchor_key=new.key, restricted_to=new_slug)
    Proposal.objects.filter(layer=1, restricted_to=old_slug).update(restricted_to=new_slug)


def _actions(plan: _Plan, fields: dict[str, object]) -> list[str]:
    happened = {
        "moved": plan.moves,
        "renamed": "slug" in fields,
        "archived" if plan.folder.archived else "unarchived": "archived" in fields,
        "restricted" if plan.folder.restricted else "opened": "restricted" in fields,
        "changed": bool(fields.keys() & {"name", "description", "external_id"}),
    }
    return [action for action, did in happened.items() if did]
