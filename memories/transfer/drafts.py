"""Saving what was read from files and rows: once, and again only when it has changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from django.db.models import Count
from django.utils import timezone
from pydantic_core import to_json

from estratos.core.errors import Conflict, EstratosError
from estratos.core.shapes import named, parse
from estratos.database import locks, sql, stamps
from hierarchy import layers
from hierarchy.access import access_for
from memories import editing, lifecycle, reading, store, types, visibility, writing
from memories.anchors import AnchorFields, Place, Placer
from memories.attachments import attaching, files
from memories.editing import MemoryChange
from memories.fields import SUBSTANCE, assign
from memories.models import Attachment, ImportRecord, Memory
from memories.proposals import refusing_review
from memories.records import MemoryRecord, memory_record
from memories.transfer.batches import Run, make_folders
from memories.transfer.protocol import Item, Outcome
from memories.writing import Batch, NewMemory

# What an update replaces, and so what nobody may have edited since the last one.
REPLACED = (*SUBSTANCE, "metadata")
# How the text of a memory begins when its file is attached to it.
MENTION = "The file `"
_LIKENESS = ("type", "title", "content", "identity_key", "valid_from", "valid_until")


class Attached(NamedTuple):
    name: str
    # The file's name in the source.
    origin: str
    sha256: str


@dataclass
class Draft:
    item: Item
    # What it is known by in its source.
    name: str
    new: NewMemory
    # Its anchor as the source gives it, which no rename of a folder changes.
    where: object
    attached: Sequence[Attached] = ()
    is_retired: bool = False
    remark: str = ""

    key: str = field(init=False, default="")
    record: ImportRecord | None = field(init=False, default=None)
    # The memory that it made before, if that is there to be updated.
    memory: Memory | None = field(init=False, default=None)
    place: Place = field(init=False)

    @cached_property
    def digest(self) -> str:
        said = sorted(named(self.new, but={*AnchorFields.model_fields, "create_folders"}).items())
        return _digest([said, self.where, self.attached, self.is_retired])


def edited_since() -> Conflict:
    detail = "Someone has edited its memory since it was imported, so the memory was left as it is."
    return Conflict(detail, code="edited_since", hint="To replace it all the same, overwrite (--overwrite).")


def replacement(new: object, memory: Memory, **others: object) -> MemoryChange:
    return parse(MemoryChange, {name: getattr(new, name) for name in REPLACED} | others | {"version": memory.version})


def save(run: Run, drafts: list[Draft]) -> None:
    drafts = _placed(run, _changed(run, drafts))
    fresh = _unknown(run, [draft for draft in drafts if not draft.memory])
    known = [draft for draft in drafts if draft.memory]
    if run.options.dry_run:
        for draft in known:
            run.done(draft.item, "updated", draft.memory.id if draft.memory else "", draft.remark)
        return
    run.attempt([draft for draft in fresh if not _waits(run, draft)], lambda some: _create(run, some))
    for draft in known:
        if not _waits(run, draft):
            run.attempt([draft], lambda one: _update(run, one[0]))


def _changed(run: Run, drafts: list[Draft]) -> list[Draft]:
    """Those that are new or have changed, each with the memory that it is to update."""
    for draft in drafts:
        draft.key = _digest([run.top.id, run.options.source, draft.name])
    records = ImportRecord.objects.in_bulk([draft.key for draft in drafts])
    visible = visibility.memories(access_for(run.actor)).filter(pk__in=[r.memory_id for r in records.values()])
    there, changed = set(visible.values_list("pk", flat=True)), []
    for draft in drafts:
        draft.record = record = records.get(draft.key)
        if record and record.memory_id in there and record.read == draft.digest:
            run.done(draft.item, "unchanged", record.memory_id)
        else:
            changed.append(draft)
    # Two files that were alike share a memory. The one that changes must leave it to the other.
    uses = ImportRecord.objects.filter(memory__in=[draft.record.memory_id for draft in changed if draft.record])
    own = [id for id, count in uses.values_list("memory").annotate(Count("pk")) if count == 1]
    memories = {memory.id: memory for memory in reading.complete(visible.filter(pk__in=own))}
    known_layers, now, pending = layers.current(), timezone.now(), []
    for draft in changed:
        if draft.record and (memory := memories.get(draft.record.memory_id)):
            draft.memory = memory
            is_edited = _written(memory_record(memory, known_layers, now), memory.anchor_key) != draft.record.written
            if is_edited and not run.options.overwrite:
                run.fail(draft.item, edited_since())
                continue
        pending.append(draft)
    return pending


def _placed(run: Run, drafts: list[Draft]) -> list[Draft]:
    def make(some: Sequence[Draft]) -> None:
        run.new_folders += make_folders(run.actor, [draft.new.path or "" for draft in some])

    run.attempt([draft for draft in drafts if draft.new.create_folders and draft.new.path], make)
    drafts = [draft for draft in drafts if draft.item.name not in run.results]
    placer, placed = Placer(access_for(run.actor), stamps.read(), [draft.new for draft in drafts]), []
    places: dict[object, Place | EstratosError] = {}
    for draft in drafts:
        if (anchor := (draft.new.path, draft.new.layer, draft.new.restricted_to)) not in places:
            try:
                places[anchor] = placer.place(draft.new)
            except EstratosError as error:
                if error.code == "unknown_path":
                    error.hint = (
                        f"{error.hint or ''} Missing folders are made only if asked (--create-folders).".strip()
                    )
                places[anchor] = error
        if isinstance(place := places[anchor], Place):
            draft.place = place
            placed.append(draft)
        else:
            run.fail(draft.item, place)
    return placed


def _unknown(run: Run, drafts: list[Draft]) -> list[Draft]:
    """Those that are still to be written. What repeats a retired memory must not bring it back."""
    # One instance serves for all, since making it costs more than the rest of this does.
    likenesses, likeness = {}, Memory()
    for draft in drafts:
        draft.place.put(likeness)
        try:
            assign(likeness, {name: getattr(draft.new, name) for name in _LIKENESS})
            likenesses[store.fingerprint(likeness), draft.key] = draft
        except EstratosError as error:
            run.fail(draft.item, error)
    stored = reading.complete(Memory.objects.filter(fingerprint__in=[mark for mark, _ in likenesses]))
    now, categories, twins = timezone.now(), types.categories(), dict[tuple[int, object], Memory]()
    for memory in sorted(stored, key=lambda memory: memory.status_at(now) == "active"):
        twins[memory.fingerprint, categories[memory.type] == "event" and memory.occurred_at] = memory
    fresh, adopted = [], []
    for (mark, _), draft in likenesses.items():
        is_event = categories[draft.new.type] == "event"
        twin = twins.get((mark, is_event and draft.new.occurred_at))
        if twin and (is_event or draft.is_retired or twin.status_at(now) != "active" or run.options.dry_run):
            run.done(draft.item, "unchanged", twin.id)
            adopted.append((draft, memory_record(twin, layers.current(), now)))
        elif run.options.dry_run:
            run.done(draft.item, "created", reason=draft.remark)
        else:
            fresh.append(draft)
    _note(adopted)
    return fresh


def _waits(run: Run, draft: Draft) -> bool:
    return run.wants(draft.item, [attached.origin for attached in draft.attached])


def _create(run: Run, drafts: Sequence[Draft]) -> None:
    with locks.writing(alone=any(draft.is_retired for draft in drafts)), refusing_review():
        # Another run of this same import may have got here first.
        stamps.renew(draft.place.anchor.key for draft in drafts)
        taken = dict(ImportRecord.objects.filter(pk__in=[draft.key for draft in drafts]).values_list("pk", "memory"))
        ours = []
        for draft in drafts:
            if taken.get(draft.key) in (None, draft.record and draft.record.memory_id):
                ours.append(draft)
            else:
                run.done(draft.item, "unchanged", taken[draft.key])
        batch = Batch.model_construct(memories=[draft.new for draft in ours], create_folders=False)
        saved: list[tuple[Draft, MemoryRecord]] = []
        for draft, written in zip(ours, writing.remember_batch(run.actor, batch)["results"], strict=True):
            outcome: Outcome = "created" if written["created"] else "unchanged" if written["duplicate"] else "updated"
            saved.append((draft, _finish(run, draft, written, outcome)))
        _note(saved)


def _update(run: Run, draft: Draft) -> None:
    assert draft.memory is not None
    others = named(draft.new, but=draft.new.model_fields_set - {"occurred_at", "source"})
    if draft.place.anchor.key != draft.memory.anchor_key:
        others |= {name: getattr(draft.new, name) for name in AnchorFields.model_fields}
    with locks.writing(alone=True), refusing_review():
        record = editing.update_memory(run.actor, draft.memory.id, replacement(draft.new, draft.memory, **others))
        if draft.memory.content.startswith(MENTION) and not draft.attached:
            _drop_former_file(draft)
        is_same = record["version"] == draft.memory.version
        _note([(draft, _finish(run, draft, record, "unchanged" if is_same else "updated"))])


def _drop_former_file(draft: Draft) -> None:
    """A text that was too long for its memory now fits."""
    assert draft.memory is not None
    for attachment in Attachment.objects.filter(memory=draft.memory, name=attaching.file_name(draft.item.name)):
        attaching.drop(draft.memory, attachment)


def _finish(run: Run, draft: Draft, record: MemoryRecord, outcome: Outcome) -> MemoryRecord:
    for name, origin, checksum in draft.attached:
        file = files.uploaded(run.actor, draft.item.uploads[origin])
        attaching.check_arrival(file, checksum)
        if Attachment.objects.filter(memory=record["id"], name=name, file__sha256=checksum).exists():
            files.discard([file.id])
        else:
            attaching.put(Memory.objects.get(pk=record["id"]), name, file, added_by=run.actor.name)
    if draft.is_retired and record["status"] == "active":
        record = lifecycle.archive(run.actor, record["id"], lifecycle.AtVersion())
        outcome = "updated" if outcome == "unchanged" else outcome
    run.done(draft.item, outcome, record["id"], draft.remark)
    return record


def _note(saved: Iterable[tuple[Draft, MemoryRecord]]) -> None:
    rows = {
        draft.key: {
            "key": draft.key,
            "memory_id": record["id"],
            "read": draft.digest,
            "written": _written(record, draft.place.anchor.key),
        }
        for draft, record in saved
    }
    if rows:
        sql.rows(
            """INSERT INTO memories_importrecord (key, memory_id, read, written)
               SELECT * FROM json_to_recordset(%s::json) AS new (key text, memory_id text, read text, written text)
               ON CONFLICT (key) DO UPDATE
               SET memory_id = excluded.memory_id, read = excluded.read, written = excluded.written""",
            [sql.as_json(list(rows.values()))],
        )


def _written(record: Mapping[str, Any], anchor_key: str) -> str:
    return _digest([anchor_key, record["status"], *[record[name] for name in REPLACED]])


def _digest(value: object) -> str:
    return sha256(to_json(value)).hexdigest()[:32]
