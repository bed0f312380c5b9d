"""What a caller may do, and where. Nothing else reads grants to decide that."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from django.db.models import Q, QuerySet

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.accounts.models import User
from estratos.core.errors import Forbidden
from estratos.database import sql, stamps
from estratos.database.stamps import STRUCTURE, StampedCache, Stamps
from hierarchy.models import Folder
from hierarchy.paths import ROOT, contains, prefixes

_MANY_FOLDERS = 1_000


class Opened(NamedTuple):
    id: int
    depth: int
    slug: str


@dataclass(frozen=True, eq=False)
class Access:
    """A caller's grants by path, already narrowed by their token.

    A folder is *visible* when it is on the walk to one that the caller may read. A *wide* caller has a grant on the
    root, and so sees every folder outside walls. `opened` lists the visible folders that this leaves out.
    """

    actor: Actor
    grants: dict[str, Level]
    walls: frozenset[str]
    opened: tuple[Opened, ...] = ()

    @cached_property
    def firm_level(self) -> Level:
        return self.grants.get(ROOT, Level.NONE)

    @property
    def is_admin(self) -> bool:
        return self.firm_level is Level.ADMIN

    @property
    def is_wide(self) -> bool:
        return self.firm_level is not Level.NONE

    @property
    def sees_much(self) -> bool:
        """For choosing a query: whether to pass over the firm's rows, rather than gather those of each folder."""
        return self.is_wide or len(self.opened) > _MANY_FOLDERS

    def level_at(self, path: str) -> Level:
        if self.is_admin or (not self.walls and len(self.grants) == 1 and self.is_wide):
            return self.firm_level
        level = Level.NONE
        for prefix in reversed(prefixes(path)):
            level = max(level, self.grants.get(prefix, Level.NONE))
            if prefix in self.walls:
                break
        return level

    def best_level_under(self, path: str) -> Level:
        return max([self.level_at(path), *(level for at, level in self.grants.items() if contains(path, at))])

    def sees(self, path: str) -> bool:
        return self.level_at(path) is not Level.NONE or path in self.on_the_way

    @cached_property
    def on_the_way(self) -> frozenset[str]:
        return frozenset(prefix for path in self.grants for prefix in prefixes(path))

    def wall_around(self, path: str) -> str | None:
        return next((prefix for prefix in reversed(prefixes(path)) if prefix in self.walls), None)

    def require(self, level: Level, doing: str, path: str = ROOT) -> None:
        if self.level_at(path) < level:
            where = "" if level > Level.WRITE else f" on {path}"
            raise Forbidden(f"{doing} needs the {level.label} level{where}.", hint="An admin can grant it.")

    def require_somewhere(self, level: Level, doing: str) -> None:
        if self.best_level_under(ROOT) < level:
            raise Forbidden(f"{doing} needs the {level.label} level on some folder.", hint="An admin can grant it.")

    def folders(self) -> "QuerySet[Folder]":
        """The visible folders."""
        every: QuerySet[Folder] = Folder.objects.order_by()
        return every.filter(self.where())

    def where(self, link: str = "", level: Level = Level.NONE) -> Q:
        """That the folder at a row's `link` is visible or, given a `level`, is one where the caller has it."""
        if self.is_admin:
            return Q()
        via = link and f"{link}__"
        outside_walls = self.is_wide and self.firm_level >= level
        if level not in self._listed:
            self._listed[level] = sql.array(self._ids_at(level) if level else (folder.id for folder in self.opened))
        listed = sql.among(link or "pk", self._listed[level], "bigint")
        return Q((f"{via}walled", False)) | listed if outside_walls else listed

    @cached_property
    def _listed(self) -> dict[Level, str]:
        return {}

    def _ids_at(self, level: Level) -> list[int]:
        """The folders where the caller has `level`, but for those where a grant on the root gives it."""
        tops = [
            path
            for path, held in self.grants.items()
            if held >= level and (self.firm_level < level or self.wall_around(path))
        ]
        return [folder.id for path, folder in _folders(tops, tops) if self.level_at(path) >= level]


_accesses: StampedCache[Actor, Access] = StampedCache(
    200_000, lambda access: 20 + len(access.opened) + len(access.walls) + len(access.grants)
)


def access_for(actor: Actor, seen: Stamps | None = None) -> Access:
    """What `actor` may do now. `seen` saves a round trip where the stamps were just read."""
    actor = actor.approver or actor
    return _accesses.get(actor, (seen or stamps.read())[STRUCTURE], lambda: _load(actor))


def require_admin(actor: Actor, doing: str) -> Access:
    access = access_for(actor)
    access.require(Level.ADMIN, doing)
    return access


def admins() -> QuerySet[User]:
    """The people who can sign in and administer the firm."""
    is_admin = Q(grants__level=Level.ADMIN) | Q(groups__grants__level=Level.ADMIN)
    return User.objects.filter(is_admin, is_active=True, is_service=False).distinct()


def _load(actor: Actor) -> Access:
    walls = frozenset(path for (path,) in sql.rows("SELECT path FROM hierarchy_folder WHERE walled AND restricted"))
    access = Access(actor, {ROOT: Level.ADMIN} if actor.user_id is None else _grants_of(actor.user_id), walls)
    if actor.folder_id is not None:
        top = sql.rows("SELECT path FROM hierarchy_folder WHERE id = %s", [actor.folder_id])
        access = narrowed(access, top[0][0], actor.ceiling) if top else replace(access, grants={})
    return access if access.is_admin else replace(access, opened=_opened(access))


def _grants_of(user_id: int) -> dict[str, Level]:
    held = sql.rows(
        """SELECT f.path, max(g.level) FROM hierarchy_grant g JOIN hierarchy_folder f ON f.id = g.folder_id
           WHERE (g.user_id = %(user)s
                  OR g.group_id = ANY(ARRAY(SELECT group_id FROM accounts_user_groups WHERE user_id = %(user)s)))
             AND (SELECT is_active FROM accounts_user WHERE id = %(user)s)
           GROUP BY f.path""",
        {"user": user_id},
    )
    return {path: Level(level) for path, level in held}


def narrowed(owner: Access, top: str, ceiling: Level) -> Access:
    """What a token leaves of its owner's grants. Below the admin level, even an admin's token stops at walls."""
    inside = {path: level for path, level in owner.grants.items() if contains(top, path)} | {top: owner.level_at(top)}
    capped = {path: min(level, ceiling, Level.ADMIN if path == ROOT else Level.WRITE) for path, level in inside.items()}
    return replace(owner, grants={path: level for path, level in capped.items() if level})


def _opened(access: Access) -> tuple[Opened, ...]:
    tops = [path for path in access.grants if not access.is_wide or access.wall_around(path)]
    return tuple(folder for path, folder in _folders(access.on_the_way, tops) if access.sees(path))


def _folders(paths: Iterable[str], tops: list[str]) -> list[tuple[str, Opened]]:
    """Those at `paths` and those below `tops`, unless there are no `tops`."""
    if not tops:
        return []
    found = sql.rows(
        """SELECT path, id, level, slug FROM hierarchy_folder WHERE path = ANY(%s::text[])
           UNION
           SELECT path, id, level, slug FROM unnest(%s::text[]) top, LATERAL (
               SELECT * FROM hierarchy_folder WHERE path > top || '.' AND path < top || '/' OFFSET 0
           ) below""",
        [sql.array(paths), sql.array(tops)],
    )
    return [(path, Opened(*rest)) for path, *rest in found]
