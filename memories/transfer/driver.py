"""Takes a source through the import operations, a batch at a time. It keeps no state: to resume, run it again."""

import hashlib
import re
import sqlite3
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple, Protocol

from pydantic_core import from_json, to_json

from estratos.core import limits
from estratos.core.errors import Invalid, TooLarge
from hierarchy.paths import ROOT, normalise
from memories import decoding
from memories.transfer import columns, protocol, sources, tables
from memories.transfer.protocol import INLINE_BYTES, BatchResult, Format, Kind, Options, Result, failed, skipped
from memories.transfer.sources import UNREADABLE, Entry, Source

_BATCH_ITEMS = 500
_BATCH_BYTES = 8 * 1024 * 1024
# How many files are looked into to tell what kind of folder this is.
_SAMPLED = 40
_WIKI_LINK = re.compile(r"\[\[[^\s\]][^\]\n]*\]\]")
_VAULT_FILE = re.compile(r"(?:knowledge|entities|events)/[^/]+/.*\.md")
_VAULT_HEAD = re.compile(r"\s*---\s*?(?:[\r\n][^\r\n]*){0,40}?[\r\n]id:")
_FIRM_WIDE = (
    "Documents that go straight under the whole firm are in every agent's bundle, for every job. "
    "A handbook is better in a folder of its own, where search finds it."
)
_ROW_IDENTITY = ("path", "layer", "restricted_to", "external_id", "title", "occurred_at")


class Destination(Protocol):
    """The operations, reached directly or over REST."""

    def layers(self) -> Sequence[Mapping[str, Any]]: ...

    def send(self, batch: dict[str, Any]) -> BatchResult: ...

    def upload(self, file: IO[bytes], size: int) -> str: ...


class Step(NamedTuple):
    """One item, which is not read until it is due."""

    kind: Kind
    name: str
    load: Callable[[], dict[str, Any]]


@dataclass
class Report:
    counts: dict[str, int] = field(default_factory=dict)
    # The results that have a reason.
    remarks: list[Result] = field(default_factory=list)
    new_folders: list[str] = field(default_factory=list)
    # What was noticed about the source as a whole.
    notes: list[str] = field(default_factory=list)

    def add(self, batch: BatchResult) -> None:
        for result in batch["results"]:
            self.counts[result["outcome"]] = self.counts.get(result["outcome"], 0) + 1
        self.remarks += [result for result in batch["results"] if "reason" in result]
        if batch["new_folders"]:
            # A dry run makes no folders, so each batch that needs one names it again.
            self.new_folders = list(dict.fromkeys(self.new_folders + batch["new_folders"]))

    @property
    def new_clients(self) -> list[str]:
        """The new folders on the layer just below the root."""
        return [path for path in self.new_folders if path.count(".") == 1]


class Import:
    def __init__(self, source: Source, options: Options, destination: Destination) -> None:
        self._source, self._destination = source, destination
        named = {"format": options.format or _recognise(source), "source": options.source or _shown(source.name)}
        self.options = options.model_copy(update=named)
        self._real_names: dict[str, str] = {}
        # For the report. They are complete after `count`.
        self.notes: dict[str, None] = {}
        if self.options.format == "table" and not self.options.source:
            self.options = self.options.model_copy(update={"source": _shown(source.only or "")[-limits.NAME_CHARS :]})
        if self.options.format == "table" and not source.only:
            raise Invalid("A table is imported by itself: choose the file, not its folder.", field="format")

    def count(self) -> int:
        """How many steps there are. A table that cannot be read to its end is refused here, before any is written."""
        try:
            count = sum(1 for _ in self._steps())
        except UNREADABLE as error:
            raise Invalid(sources.unreadable(error)) from None
        if not count:
            raise Invalid(
                "There is nothing to import here: no rows, and no files but hidden ones.", code="empty_source"
            )
        return count

    def run(self, start: int = 0) -> Iterator[tuple[int, BatchResult]]:
        """Each batch's results, with the number of steps that it took. The first `start` are passed at once."""
        deque(islice(steps := self._steps(), start), maxlen=0)
        return self._batches(steps)

    def _batches(self, steps: Iterator[Step | Result]) -> Iterator[tuple[int, BatchResult]]:
        kind: Kind = "documents"
        items: list[dict[str, Any]] = []
        settled: list[Result] = []
        size = 0
        for step in steps:
            is_full = len(items) + len(settled) >= _BATCH_ITEMS or size >= _BATCH_BYTES
            if is_full or (items and isinstance(step, Step) and step.kind != kind):
                yield len(items) + len(settled), self._send(kind, items, settled)
                items, settled, size = [], [], 0
            if not isinstance(step, Step):
                settled.append(step)
                continue
            try:
                item = {"name": _shown(step.name), **step.load()}
                if (own_size := len(to_json(item))) > 2 * _BATCH_BYTES:
                    raise TooLarge(f"A row can be at most {2 * _BATCH_BYTES // 1024**2} MB.")
                size += own_size
            except (*UNREADABLE, ValueError) as error:
                settled.append(_failure(step.name, error))
            else:
                kind = step.kind
                if item["name"] != step.name:
                    self._real_names[item["name"]] = step.name
                items.append(item)
        if items or settled:
            yield len(items) + len(settled), self._send(kind, items, settled)

    def _send(self, kind: Kind, items: list[dict[str, Any]], settled: list[Result]) -> BatchResult:
        new_folders: list[str] = []
        while items:
            answer = self._destination.send({"options": self.options.model_dump(), "kind": kind, "items": items})
            new_folders += answer["new_folders"]
            sent, items = {item["name"]: item for item in items}, []
            for result in answer["results"]:
                if result["outcome"] != "wanted":
                    settled.append(result)
                    continue
                try:
                    item = sent[result["name"]]
                    items.append(
                        {
                            **item,
                            "uploads": {
                                name: self._upload(self._real_names.get(name, name)) for name in result["wanted"]
                            },
                        }
                    )
                except (*UNREADABLE, Invalid) as error:
                    settled.append(_failure(result["name"], error))
        return {"results": settled, "new_folders": new_folders}

    def _upload(self, name: str) -> str:
        if (entry := self._source.find(name)) is None:
            raise Invalid(f"The file {name} is missing.")
        with self._source.open(name) as file:
            return self._destination.upload(file, entry.size)

    def _steps(self) -> Iterator[Step | Result]:
        if self.options.format == "table":
            return self._rows(self._source.only or "")
        return self._export() if self.options.format == "export" else self._documents()

    def _documents(self) -> Iterator[Step | Result]:
        is_at_root = self.options.path and normalise(self.options.path) == ROOT
        for entry in self._source.entries():
            *above, _ = entry.name.split("/")
            if (self.options.flat or not above) and is_at_root:
                self.notes[_FIRM_WIDE] = None
            if not (self.options.format == "context-vault" and any(name.startswith("_") for name in above)):
                yield _passed_over(entry) or Step("documents", entry.name, partial(self._document, entry))

    def _document(self, entry: Entry) -> dict[str, Any]:
        if entry.size > limits.ATTACHMENT_BYTES:
            raise TooLarge(f"A file can be at most {limits.ATTACHMENT_BYTES // 1024**2} MB.")
        with self._source.open(entry.name) as file:
            if entry.size > INLINE_BYTES or decoding.suffix(entry.name) not in decoding.TEXT:
                return {"size": entry.size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}  # type: ignore[call-overload]
            data = file.read()
        return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "data": b64encode(data).decode()}

    def _rows(self, name: str) -> Iterator[Step | Result]:
        words = columns.vocabulary(self._destination.layers())
        if (entry := self._source.find(name)) and entry.size > limits.ATTACHMENT_BYTES:
            raise TooLarge(f"A table can be at most {limits.ATTACHMENT_BYTES // 1024**2} MB.", hint="Split it.")
        with self._source.open(name) as file, _tally() as times_seen:
            for row in tables.read(file, name, words, self.options.encoding):
                if isinstance(row, str):
                    self.notes[row] = None
                elif row.problem:
                    yield failed(row.place, row.problem)
                else:
                    identity = hashlib.sha256(to_json(_row_identity(row.cells))).hexdigest()
                    key = f"{identity} {times_seen(int(identity[:15], 16))}"
                    yield Step(row.kind, row.place, partial(dict, cells=row.cells, key=key))

    def _export(self) -> Iterator[Step | Result]:
        if not (self._source.find(protocol.MANIFEST) and self._source.find(protocol.FOLDERS)):
            raise Invalid(f"This is not a whole export: it lacks {protocol.MANIFEST} or {protocol.FOLDERS}.")
        manifest = _object(self._read(protocol.MANIFEST), protocol.MANIFEST)
        yield Step("manifest", protocol.MANIFEST, partial(dict, cells=manifest))
        kinds: tuple[Kind, ...] = ("folders", "past-paths")
        for kind in kinds:
            with self._source.open(protocol.FOLDERS) as file:
                for number, line in enumerate(file, 1):
                    if line.strip():
                        place = f"{protocol.FOLDERS}, line {number}"
                        yield Step(kind, place, partial(dict, cells=_object(line, place)))
        for entry in self._source.entries():
            top, *inner = entry.name.split("/")
            is_part = entry.name.endswith(protocol.HISTORY_SUFFIX) or f"{protocol.FILES_SUFFIX}/" in entry.name
            if top in protocol.TREES and inner and not is_part:
                other = (
                    None if entry.name.endswith(".md") else skipped(_shown(entry.name), "It is no part of an export.")
                )
                yield _passed_over(entry) or other or Step("memories", entry.name, partial(self._exported, entry))

    def _exported(self, entry: Entry) -> dict[str, Any]:
        item: dict[str, Any] = {"data": b64encode(self._read(entry.name)).decode()}
        history = self._source.find(entry.name.removesuffix(".md") + protocol.HISTORY_SUFFIX)
        if history and history.size <= INLINE_BYTES:
            item["history"] = b64encode(self._read(history.name)).decode()
        elif history:
            item["has_long_history"] = True
        return item

    def _read(self, name: str) -> bytes:
        with self._source.open(name) as file:
            if len(data := file.read(INLINE_BYTES + 1)) > INLINE_BYTES:
                raise TooLarge(f"{name} is larger than any that an export holds.")
        return data


def _recognise(source: Source) -> Format:
    if source.only:
        return "table" if decoding.suffix(source.only) in tables.SUFFIXES else "documents"
    if source.find(protocol.MANIFEST) and source.find(protocol.FOLDERS):
        return "export"
    notes = (entry.name for entry in source.entries() if entry.name.endswith(".md") and not entry.problem)
    if any(map(source.has_folder, ("knowledge", "entities", "events"))):
        filed = (entry.name for entry in source.entries() if _VAULT_FILE.fullmatch(entry.name) and not entry.problem)
        if any(_VAULT_HEAD.match(_opening(source, name)) for name in islice(filed, _SAMPLED)):
            return "context-vault"
    linked = [bool(_WIKI_LINK.search(_opening(source, name))) for name in islice(notes, _SAMPLED)]
    return "obsidian" if source.has_folder(".obsidian") or sum(linked) > max(2, len(linked) / 4) else "documents"


def _opening(source: Source, name: str) -> str:
    with suppress(*UNREADABLE), source.open(name) as file:
        return decoding.decode(file.read(4096))[0]
    return ""


@contextmanager
def _tally() -> Iterator[Callable[[int], int]]:
    """Counts how often each number has come, in a temporary file, so that memory does not grow with a table."""
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute("CREATE TABLE seen (number INTEGER PRIMARY KEY, times INTEGER)")

        def count(number: int) -> int:
            [times] = database.execute("SELECT times + 1 FROM seen WHERE number = ?", [number]).fetchone() or [1]
            database.execute("REPLACE INTO seen VALUES (?, ?)", [number, times])
            return int(times)

        yield count


def _row_identity(cells: dict[str, Any]) -> object:
    """A row's own id; or else its place and title; or else, with nothing to know it by once changed, all of it."""
    if "id" in cells:
        return str(cells["id"])
    place = {name: value for name, value in cells.items() if name in _ROW_IDENTITY or name.startswith("layer:")}
    if "identity_key" in cells:
        place |= {"title": None, "occurred_at": None, "identity_key": cells["identity_key"]}
    return sorted((place if cells.keys() & {"title", "identity_key"} else cells).items())


def _object(text: bytes, place: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := from_json(decoding.decode(text)[0], allow_inf_nan=False), dict):
            return value
    raise Invalid(f"The export is damaged: {place} is not a JSON object.")


def _passed_over(entry: Entry) -> Result | None:
    if entry.problem:
        return (failed if entry.is_failure else skipped)(_shown(entry.name), entry.problem)
    return None


def _failure(name: str, error: Exception) -> Result:
    return failed(_shown(name), str(error) if isinstance(error, Invalid) else sources.unreadable(error))


def _shown(name: str) -> str:
    """A name whose bytes are not UTF-8 has no other way into JSON."""
    return name.encode(errors="backslashreplace").decode()[-limits.PATH_BYTES :]
