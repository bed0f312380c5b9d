"""Changes to the MPTT tree, with the columns and the history that derive from it.

These are the parts of operations: the caller has authorised the change, holds `locks.restructuring()`, and fetched
its folders inside that lock. An instance from before the lock has stale edges, and saving it corrupts the tree.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, groupby

from django.utils import timezone

from estratos.database import sql
from hierarchy.models import Folder, Placement, subtree
from hierarchy.paths import within_limit

# django-mptt shifts up to the whole table for each insert. Past this many, one renumbering is cheaper.
_INSERTED_SINGLY = 3
# There is one root, and django-mptt numbers trees from 1.
_TREE_ID = 1


def plant(names: dict[str, str]) -> list[Folder]:
    """Make a folder for each new path in `names`. Each one's parent exists or is among them."""
    singly = len(names) <= _INSERTED_SINGLY
    planted: list[Folder] = []
    for depth, group in groupby(sorted(names, key=_depth), key=_depth):
        paths = {path: path.rpartition(".") for path in group}
        parents = Folder.objects.in_bulk({parent for parent, _, _ in paths.values()}, field_name="path")
        folders = [
            _derived(Folder(parent=parents.get(parent), slug=slug, name=names[path]), parents.get(parent))
            for path, (parent, _, slug) in paths.items()
        ]
        for folder in folders:
            if singly:
                folder.insert_at(folder.parent, "last-child", save=True)
            else:
                folder.level, folder.tree_id, folder.lft, folder.rght = depth, _TREE_ID, 0, 0
        planted += folders if singly else Folder.objects.bulk_create(folders)
    if not singly:
        renumber()
    _place(planted)
    return planted


def move(folder: Folder, parent: Folder) -> None:
    folder.move_to(parent, "last-child")


def refresh(top: Folder) -> None:
    """Work out the derived columns below a folder whose slug, parent or flags were just saved."""
    folders = {folder.pk: folder for folder in Folder.objects.filter(subtree(top.path)).order_by("level")}
    before = {folder.pk: folder.path for folder in folders.values()}
    for folder in folders.values():
        _derived(folder, folders.get(folder.parent_id) or folder.parent)
    sql.rows(
        """UPDATE hierarchy_folder f SET path = new.path, walled = new.walled, in_archive = new.in_archive
           FROM json_to_recordset(%s::json) new (id bigint, path text, walled boolean, in_archive boolean)
           WHERE f.id = new.id""",
        [
            sql.as_json(
                [{"id": f.pk, "path": f.path, "walled": f.walled, "in_archive": f.in_archive} for f in folders.values()]
            )
        ],
    )
    _place([folder for folder in folders.values() if folder.path != before[folder.pk]])
    top.refresh_from_db()


def uproot(folder: Folder) -> None:
    Placement.objects.filter(folder_id=folder.pk, until=None).update(until=timezone.now())
    folder.delete()


def fell(top: Folder) -> None:
    """Delete a subtree that holds no memories, leaving its placements to the caller."""
    below = Folder.objects.filter(subtree(top.path))
    for depth in below.order_by("-level").values_list("level", flat=True).distinct():
        below.filter(level=depth).delete()
    renumber()


def renumber() -> None:
    """Rebuild the MPTT edges from the parent links, writing only the rows that change."""
    children: dict[int | None, list[int]] = defaultdict(list)
    stored = {}
    for id, parent_id, left, right in sql.rows("SELECT id, parent_id, lft, rght FROM hierarchy_folder ORDER BY id"):
        children[parent_id].append(id)
        stored[id] = (left, right)
    edges = _edges(children[None][0], children, count(1))
    changed = [(id, left, right) for id, left, right in edges if stored[id] != (left, right)]
    if changed:
        sql.rows(
            """UPDATE hierarchy_folder f SET lft = new.lft, rght = new.rght
               FROM unnest(%s::bigint[], %s::int[], %s::int[]) new (id, lft, rght) WHERE f.id = new.id""",
            [sql.array(column) for column in zip(*changed, strict=True)],
        )


def _edges(id: int, children: dict[int | None, list[int]], numbers: Iterator[int]) -> Iterator[tuple[int, int, int]]:
    """Not a closure: one that calls itself is a cycle, and would keep the whole tree until a full collection."""
    left = next(numbers)
    for child in children.get(id, ()):
        yield from _edges(child, children, numbers)
    yield id, left, next(numbers)


def _depth(path: str) -> int:
    return path.count(".")


def _derived(folder: Folder, parent: Folder | None) -> Folder:
    folder.path = within_limit(f"{parent.path}.{folder.slug}") if parent else folder.slug
    folder.walled = folder.restricted or bool(parent and parent.walled)
    folder.in_archive = folder.archived or bool(parent and parent.in_archive)
    return folder


def _place(folders: list[Folder]) -> None:
    now = timezone.now()
    Placement.objects.filter(folder_id__in=[folder.pk for folder in folders], until=None).update(until=now)
    Placement.objects.bulk_create(
        Placement(folder_id=folder.pk, parent_id=folder.parent_id, slug=folder.slug, path=folder.path, since=now)
        for folder in folders
    )
