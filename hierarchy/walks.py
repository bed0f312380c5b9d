"""From a path as a caller gives it to the folders between the root and the one that it names."""

from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz import fuzz, process

from estratos.core.errors import NotFound
from estratos.database import sql
from estratos.database.stamps import STRUCTURE, StampedCache, Stamps
from hierarchy.access import Access
from hierarchy.paths import ROOT, normalise, prefixes

_SUGGESTIONS = 3


class Step(NamedTuple):
    id: int
    path: str
    slug: str
    depth: int
    in_archive: bool


Walk = tuple[Step, ...]

_walks: StampedCache[str, Walk] = StampedCache(20_000)


def find(access: Access, path: str) -> Walk:
    """The walk to a visible folder. Its last step has the folder's present path."""
    return visible_walk(access, path, resolve(path))


def visible_walk(access: Access, path: str, walk: Walk | None) -> Walk:
    if walk is None or not access.sees(walk[-1].path):
        raise unknown_path(access, path)
    return walk


def resolve(path: str) -> Walk | None:
    """The walk to the folder that has this path or had it last, whoever may see it."""
    return resolve_many([path]).get(path)


def resolve_under(paths: Iterable[str], seen: Stamps) -> dict[str, Walk]:
    """`resolve_many`, remembered for as long as the structure stays as it was `seen`."""
    paths = list(paths)
    held = zip(paths, _walks.latest_of(paths), strict=True)
    walks = {path: entry[1] for path, entry in held if entry and entry[0] == seen[STRUCTURE]}
    for path, walk in resolve_many(path for path in paths if path not in walks).items():
        walks[path] = walk
        _walks.put(path, seen[STRUCTURE], walk)
    return walks


def resolve_many(paths: Iterable[str]) -> dict[str, Walk]:
    wanted = {path: prefixes(normalise(path)) for path in paths}
    steps = _steps({prefix for walk in wanted.values() for prefix in walk})
    walks = {path: tuple(steps[prefix] for prefix in walk) for path, walk in wanted.items() if walk[-1] in steps}
    if others := [path for path in wanted if path not in walks]:
        present = {path: now for path, (now, rest) in deepest(others).items() if not rest}
        steps = _steps({prefix for path in present.values() for prefix in prefixes(path)})
        walks |= {
            path: tuple(steps[prefix] for prefix in prefixes(now)) for path, now in present.items() if now in steps
        }
    return walks


def _steps(paths: set[str]) -> dict[str, Step]:
    if not paths:
        return {}
    found = sql.rows(
        f"SELECT id, path, slug, level, in_archive FROM hierarchy_folder WHERE path = ANY({sql.opaque('%s', 'text')})",
        [sql.array(paths)],
    )
    return {row[1]: Step(*row) for row in found}


def deepest(paths: Iterable[str]) -> dict[str, tuple[str, int]]:
    """For each path under the root: the present path of the last folder on it that exists, and how many parts follow.

    Each slug is looked up under the folder before it, among present names and then past ones. So when an old name
    is given to another folder, no path through that name leads into the former one.
    """
    typed = {path: normalise(path) for path in paths}
    found = sql.rows(
        """WITH RECURSIVE walk (asked, slugs, depth, folder_id) AS (
               SELECT asked, string_to_array(asked, '.'), 1, root.id
               FROM unnest(%s::text[]) asked JOIN hierarchy_folder root ON root.path = 'root'
               WHERE split_part(asked, '.', 1) = 'root'
             UNION ALL
               SELECT asked, slugs, depth + 1, next.folder_id FROM walk, LATERAL (
                   SELECT folder_id FROM hierarchy_placement
                   WHERE parent_id = walk.folder_id AND slug = slugs[depth + 1] ORDER BY id DESC LIMIT 1
               ) next
           )
           SELECT DISTINCT ON (asked) asked, f.path, cardinality(slugs) - depth
           FROM walk JOIN hierarchy_folder f ON f.id = walk.folder_id ORDER BY asked, depth DESC""",
        [sql.array(set(typed.values()))],
    )
    reached = {asked: (path, rest) for asked, path, rest in found}
    return {path: reached[asked] for path, asked in typed.items() if asked in reached}


def unknown_path(access: Access, path: str) -> NotFound:
    path = normalise(path)
    near = _near_paths(access, path)
    hint = f"Did you mean {' or '.join(near)}?" if near else None
    return NotFound(f"There is no folder at {path}.", code="unknown_path", field="path", hint=hint, suggestions=near)


def _near_paths(access: Access, path: str) -> list[str]:
    """Follow the best matches down from the root, through visible folders only."""
    first, *slugs = path.split(".")
    if fuzz.ratio(first, ROOT) < 70:
        slugs.insert(0, first)
    with_code = access.folders().exclude(external_id="").filter(external_id__in=[*slugs, *map(str.upper, slugs)])
    if len(slugs) == 1 and (coded := with_code.first()):
        return [coded.path]
    best = {ROOT: 0.0}
    for slug in slugs:
        below = dict(access.folders().filter(parent__path__in=best).values_list("path", "slug").order_by("path"))
        matches = process.extract(slug, below, scorer=fuzz.WRatio, score_cutoff=65, limit=None)
        # WRatio finds a part of a long name, and the plain ratio puts the closest whole name first.
        scores = {child: best[child.rpartition(".")[0]] + fit + fuzz.ratio(slug, near) for near, fit, child in matches}
        if not scores:
            break
        ranked = sorted(scores, key=lambda child: (-scores[child], child))[:_SUGGESTIONS]
        best = {child: scores[child] for child in ranked}
    return [near for near in best if near != ROOT]
