"""All that a caller may see, as a tree of files. The same state gives the same bytes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal, NamedTuple, TypeVar

from django.db import connection, transaction
from django.db.models import F, Model, Q, QuerySet
from django.utils import timezone
from pydantic_core import to_json

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.errors import Invalid, NotFound
from estratos.core.shapes import Shape
from estratos.database import sql
from hierarchy import layers, paths, walks
from hierarchy.access import Access, access_for
from hierarchy.models import Folder, Placement, subtree
from hierarchy.paths import ROOT, PathText
from memories import types, visibility
from memories.anchors import owned_by
from memories.attachments import files
from memories.models import Attachment, Memory, Revision
from memories.reading import IDS_AT_ONCE
from memories.transfer import export_format, protocol
from memories.transfer.export_format import LINKS, portable

FOLDER_FIELDS = ("path", "name", "description", "external_id", "restricted", "archived")

_PAGE = 250
_TITLE_BYTES = 60

M = TypeVar("M", bound=Model)


class ExportQuery(Shape):
    path: PathText | None = None
    """Only the memories scoped to this folder and those below it and, for a client, the rules targeted at it."""
    format: Literal["zip", "tar"] = "zip"


class File(NamedTuple):
    name: str
    size: int
    # Open until the next file is asked for.
    content: IO[bytes]


class Export(NamedTuple):
    memories: int
    files: Iterator[File]


def export(actor: Actor, query: ExportQuery) -> Export:
    """Any refusal comes from this call. The files are made as they are asked for, from one snapshot."""
    _, memories, _ = _scope(actor, query)
    return Export(memories.count(), _files(actor, query))


def pages(rows: QuerySet[M], order: str = "pk", fetched: int = 0) -> Iterator[list[M]]:
    """Narrow rows are best `fetched` many pages at a time, since each query may sort them all."""
    size = fetched or _PAGE
    found = list(rows.order_by(order)[:size])
    while found:
        yield from (found[start : start + _PAGE] for start in range(0, len(found), _PAGE))
        found = list(rows.filter(**{f"{order}__gt": getattr(found[-1], order)}).order_by(order)[:size])


@contextmanager
def snapshot() -> Iterator[None]:
    is_outermost = not connection.in_atomic_block
    with transaction.atomic():
        if is_outermost:
            sql.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


def _scope(actor: Actor, query: ExportQuery) -> tuple[Access, QuerySet[Memory], QuerySet[Folder]]:
    access = access_for(actor)
    access.require_somewhere(Level.READ, "Exporting")
    memories, folders = visibility.memories(access), access.folders()
    if query.path and (top := walks.find(access, query.path)[-1]).path != ROOT:
        below = Folder.objects.filter(subtree(top.path)).values_list("pk", flat=True)
        memories = memories.filter(owned_by(below, top.depth, top.slug))
        folders = folders.filter(subtree(top.path) | Q(path__in=paths.prefixes(top.path)))
    return access, memories, folders


def _files(actor: Actor, query: ExportQuery) -> Iterator[File]:
    with snapshot():
        access, memories, folders = _scope(actor, query)
        manifest = {
            "format": export_format.NAME,
            "version": export_format.VERSION,
            "layers": layers.list_layers(actor),
            "types": types.list_types(actor),
        }
        yield _whole(protocol.MANIFEST, to_json(manifest, indent=2) + b"\n")
        yield from _lines(protocol.FOLDERS, _folders(access, folders))
        for page in pages(memories.only("pk", "version"), fetched=IDS_AT_ONCE):
            yield from _memories(access, memories, page)


def _folders(access: Access, folders: QuerySet[Folder]) -> Iterator[dict[str, Any]]:
    for page in pages(folders, "path"):
        placements = list(Placement.objects.filter(folder_id__in=[folder.pk for folder in page]).order_by("id"))
        parents = dict(access.folders().filter(pk__in={p.parent_id for p in placements}).values_list("pk", "path"))
        stood = defaultdict(list)
        for p in placements:
            # A past path names the folders that were above it, which this caller may not see.
            if access.is_admin or not p.until or (p.parent_id in parents and access.sees(p.path.rpartition(".")[0])):
                place = {"path": p.path, "parent": parents.get(p.parent_id), "since": p.since, "until": p.until}
                stood[p.folder_id].append(place)
        for folder in page:
            yield {name: getattr(folder, name) for name in FOLDER_FIELDS} | {"paths": stood[folder.pk]}


def _memories(access: Access, scope: QuerySet[Memory], page: list[Memory]) -> Iterator[File]:
    ids, known_layers, now = [memory.pk for memory in page], layers.current(), timezone.now()
    with_paths = {"folder_path": F("folder__path")}
    # A memory's last revision is its whole state, with who brought that about.
    current = Revision.objects.raw(
        """SELECT r.*, (SELECT path FROM hierarchy_folder WHERE id = r.folder_id) AS folder_path
           FROM unnest(%s::text[], %s::int[]) wanted (id, version), LATERAL (
               SELECT * FROM memories_revision WHERE memory_id = wanted.id AND version = wanted.version OFFSET 0
           ) r""",
        [ids, [memory.version for memory in page]],
    )
    past = visibility.revisions(access).filter(memory_id__in=ids)
    links = {id for name in LINKS for id in past.exclude(**{name: ""}).values_list(name, flat=True)}
    links |= {id for ids in past.exclude(overrides="").values_list("also_overrides", flat=True) for id in ids}
    linkable = set(scope.filter(pk__in=links).values_list("pk", flat=True))
    attachments = defaultdict(list)
    for attachment in Attachment.objects.filter(memory__in=ids).select_related("file").order_by("name"):
        attachments[attachment.memory_id].append(attachment)
    for revision in current:
        values = export_format.values_of(revision, known_layers, linkable, now)
        folder, stem = _folder_for(values), _stem(revision)
        kept = _kept_as(attachments[revision.memory_id], stem + protocol.FILES_SUFFIX)
        if kept:
            values["attachments"] = [export_format.file_entry(attachment, name) for name, attachment in kept.items()]
        yield _whole(f"{folder}/{stem}.md", export_format.write_memory(values))
        if revision.version > 1:
            own = visibility.revisions(access).filter(memory_id=revision.memory_id, version__lt=revision.version)
            earlier = (one for some in pages(own.annotate(**with_paths), "version") for one in some)
            lines = (export_format.values_of(one, known_layers, linkable, one.updated_at) for one in earlier)
            yield from _lines(f"{folder}/{stem}{protocol.HISTORY_SUFFIX}", lines)
        for name, attachment in kept.items():
            try:
                with files.open_file(attachment.file) as content:
                    yield File(f"{folder}/{name}", attachment.file.size, content)
            except NotFound as error:
                yield _whole(f"{folder}/{name}{protocol.LOST_SUFFIX}", f"{error}\n".encode())


def _folder_for(values: dict[str, Any]) -> str:
    slugs = values["path"].split(".") if "path" in values else ["tagged", values["layer"], values.get("restricted_to")]
    return "/".join(portable(slug) for slug in slugs if slug)


def _stem(revision: Revision) -> str:
    with suppress(Invalid):
        words = paths.slugify((revision.title or revision.content).strip()[:40])
        return f"{portable(words, _TITLE_BYTES).rstrip('-')}.{revision.memory_id}"
    return f"memory.{revision.memory_id}"


def _kept_as(attachments: list[Attachment], folder: str) -> dict[str, Attachment]:
    """Names that differ even where case does not count."""
    names: dict[str, tuple[str, Attachment]] = {}
    for attachment in attachments:
        if paths.fold(name := portable(attachment.name)) in names:
            name = f"{attachment.id}-{name}"
        names[paths.fold(name)] = f"{folder}/{name}", attachment
    return dict(names.values())


def _whole(name: str, data: bytes) -> File:
    return File(name, len(data), BytesIO(data))


def _lines(name: str, objects: Iterable[object]) -> Iterator[File]:
    with SpooledTemporaryFile(files.CHUNK_BYTES) as spool:
        for one in objects:
            spool.write(to_json(one) + b"\n")
        if size := spool.tell():
            spool.seek(0)
            yield File(name, size, spool)
