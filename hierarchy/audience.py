"""Who can see a folder, and why."""

from collections import defaultdict
from dataclasses import replace

from django.db.models import Q, QuerySet
from django.utils import timezone
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor, signed_in
from estratos.accounts.levels import Level, LevelName
from estratos.accounts.models import Token, User
from estratos.core.errors import Invalid, NotFound
from hierarchy import walks
from hierarchy.access import Access, narrowed, require_admin
from hierarchy.models import Folder, Grant, subtree
from hierarchy.paths import contains, prefixes

_DOING = "Seeing who has access"


class Reason(TypedDict):
    path: str
    level: LevelName
    # Null for a grant to the user themselves.
    group: str | None
    # The wall at which this grant stops before it reaches the folder.
    stopped_at: str | None


class Viewer(TypedDict):
    user: str
    service: bool
    # Null for someone whose grants stop at a wall, or lie only below the folder.
    level: LevelName | None
    # They may read a folder below this one, and so see what that inherits from here.
    inherits: bool
    reasons: list[Reason]


class TokenViewer(TypedDict):
    id: int
    name: str
    user: str
    level: LevelName | None
    inherits: bool


class Audience(TypedDict):
    path: str
    wall: str | None
    users: list[Viewer]
    tokens: list[TokenViewer]


class WallEffect(TypedDict):
    users: list[str]
    tokens: list[str]


def of_folder(actor: Actor, path: str) -> Audience:
    """Each active user who has a grant above, on or below the folder, and each token that reaches its memories."""
    admin = require_admin(actor, _DOING)
    return _audience(admin, walks.find(admin, path)[-1].path)


def wall_effect(actor: Actor, path: str) -> WallEffect:
    """Who may read the folder with no wall around it, and not with one."""
    admin = require_admin(actor, _DOING)
    path = walks.find(admin, path)[-1].path
    without, within = (_audience(replace(admin, walls=w), path) for w in (admin.walls - {path}, admin.walls | {path}))
    users = {user["user"] for user in within["users"] if user["level"]}
    tokens = {token["id"] for token in within["tokens"] if token["level"]}
    return {
        "users": [user["user"] for user in without["users"] if user["level"] and user["user"] not in users],
        "tokens": [token["name"] for token in without["tokens"] if token["level"] and token["id"] not in tokens],
    }


def _audience(admin: Access, path: str) -> Audience:
    held: dict[User, list[Grant]] = defaultdict(list)
    on_the_line = Folder.objects.filter(subtree(path) | Q(path__in=prefixes(path)))
    grants = Grant.objects.filter(folder__in=on_the_line).select_related("user", "group", "folder").order_by("pk")
    for grant in grants.prefetch_related("group__user_set"):
        for user in grant.group.user_set.all() if grant.group else [grant.user]:
            if user and user.is_active:
                held[user].append(grant)

    def access_with(grants: list[Grant]) -> Access:
        return Access(
            admin.actor, {g.folder.path: Level(g.level) for g in sorted(grants, key=lambda g: g.level)}, admin.walls
        )

    def reason(grant: Grant) -> Reason:
        stopped = contains(grant.folder.path, path) and not access_with([grant]).level_at(path)
        return {
            "path": grant.folder.path,
            "level": Level(grant.level).label,
            "group": grant.group.name if grant.group else None,
            "stopped_at": admin.wall_around(path) if stopped else None,
        }

    def reach(access: Access) -> tuple[LevelName | None, bool]:
        level = access.level_at(path)
        return level.label if level else None, not level and access.sees(path)

    users: list[Viewer] = []
    for user in sorted(held, key=lambda user: user.username.lower()):
        level, inherits = reach(access_with(held[user]))
        reasons = [reason(grant) for grant in held[user]]
        users.append(
            {
                "user": user.username,
                "service": user.is_service,
                "level": level,
                "inherits": inherits,
                "reasons": reasons,
            }
        )
    tokens: list[TokenViewer] = []
    for token in _usable_tokens().filter(user__in=held).order_by("name"):
        level, inherits = reach(narrowed(access_with(held[token.user]), token.folder.path, Level(token.level)))
        if level or inherits:
            tokens.append(
                {"id": token.pk, "name": token.name, "user": token.user.username, "level": level, "inherits": inherits}
            )
    return {"path": path, "wall": admin.wall_around(path), "users": users, "tokens": tokens}


def stand_in(actor: Actor, username: str | None, token_id: int | None) -> Actor:
    """The Actor of someone else, for an admin to read as. It must never be given to an operation that writes."""
    require_admin(actor, "Viewing as someone else")
    if username and token_id is not None:
        raise Invalid("Name a user or a token, not both.", field="as_token")
    if username:
        if (user := User.objects.filter(username__iexact=username).first()) is None:
            raise NotFound(f"There is no user '{username}'.", field="as_user")
        return signed_in(user)
    if (token := _usable_tokens().filter(pk=token_id or 0).first()) is None:
        raise NotFound("There is no such token, or it has ended.", field="as_token")
    return Actor(token.user_id, token.user.username, "agent", "api", token.pk, token.folder_id, Level(token.level))


def _usable_tokens() -> QuerySet[Token]:
    unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
    return Token.objects.filter(unexpired, revoked_at=None).select_related("user", "folder")
