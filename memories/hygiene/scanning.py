"""The part of the audit that reads every text. It notes what it finds for everyone; readers see their share of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from estratos.database import locks, sql
from hierarchy import layers
from hierarchy.models import Folder
from hierarchy.paths import ROOT
from hierarchy.walks import Step, Walk
from memories import spans, types
from memories.bundles import plans
from memories.bundles.plans import Plan, Slot
from memories.hygiene import candidates, weights, wording
from memories.models import HeavyBundle, Likeness, Mark, Memory, Scan
from memories.search.similarity import NEAR_DUPLICATE, overlap
from memories.spans import Span

TASK = "memories.tasks.scan_for_audit"
MANY_FOLDERS = 3

# A store within both of these is scanned in about a second, so its audit need never be behind.
_SMALL_MEMORIES, _SMALL_BYTES = 2_000, 2_000_000
_BATCH = 500
_LOCK = int.from_bytes(b"audit")

Row = dict[str, Any]


class _Read(NamedTuple):
    id: str
    fingerprint: int
    anchor: int


class _Anchors:
    """The anchors that reach an open folder, numbered, and which of them meet in a bundle."""

    def __init__(self, every_plan: Sequence[Plan]) -> None:
        occupied = set(Memory.objects.values_list("anchor_key", flat=True).distinct())
        self.numbers: dict[str, int] = {}
        self.spans: list[Span] = []
        # For each anchor, those that it meets, each with a folder where it does. Only the narrower lists the other.
        self.met: list[dict[int, int]] = []
        for plan in every_plan:
            folder, above = plan.walk[-1], []
            for slot in plan.slots:
                if slot.key in occupied:
                    above.append(own := self._number(slot))
                    if slot.origin["path"] == folder.path:
                        for other in above:
                            narrow, wide = (other, own) if self._is_narrower(other, own) else (own, other)
                            self.met[narrow].setdefault(wide, folder.id)

    def _number(self, slot: Slot) -> int:
        if slot.key not in self.numbers:
            self.numbers[slot.key], here = len(self.spans), spans.of_path(slot.origin["path"])
            is_scoped = slot.origin["source"] == "scoped"
            self.spans.append(here if is_scoped else spans.of_rule(here.depth, slot.origin["restricted_to"] or ""))
            self.met.append({})
        return self.numbers[slot.key]

    def _is_narrower(self, one: int, other: int) -> bool:
        return 1 in dict(self.spans[one].slugs) and 1 not in dict(self.spans[other].slugs)


def is_small() -> bool:
    [(count, size)] = sql.rows(
        f"""SELECT count(*), coalesce(sum(octet_length(content)), 0)
            FROM (SELECT content FROM memories_memory LIMIT {_SMALL_MEMORIES + 1}) some_memories"""
    )
    return bool(count <= _SMALL_MEMORIES and size <= _SMALL_BYTES)


def scan() -> datetime:
    """Bring the stored notes up to date. Scans take turns, and writers go on meanwhile."""
    with transaction.atomic():
        sql.rows(f"SELECT pg_advisory_xact_lock({_LOCK})")
        now = timezone.now()
        state = _state(now)
        if not Scan.objects.filter(state=state).exists():
            _scan(now)
        Scan.objects.update_or_create(pk=1, defaults={"at": now, "state": state})
    return now


def _state(now: datetime) -> str:
    """Each write renews a stamp. With no write, memories still start and end, and events fade."""
    [state] = sql.rows(
        """SELECT (SELECT sum(value) FROM database_stamp),
                  count(*) FILTER (WHERE starts_at > %(now)s), count(*) FILTER (WHERE ends_at > %(now)s)
           FROM memories_memory""",
        {"now": now},
    )
    return f"{state} {now.date()}"


def _scan(now: datetime) -> None:
    every_plan = _plans()
    anchors, batches = _Anchors(every_plan), []
    read: list[_Read] = []
    marks: dict[str, Row] = {}
    copies: dict[bytes, list[_Read]] = defaultdict(list)

    def mark(memory: _Read) -> Row:
        return marks.setdefault(memory.id, {"memory_id": memory.id, "fingerprint": memory.fingerprint, "vague": False})

    for rows in _texts(now):
        gists = []
        for id, fingerprint, key, identity_key, title, content in rows:
            if key in anchors.numbers:
                read.append(memory := _Read(id, fingerprint, anchors.numbers[key]))
                gists.append(gist := wording.gist(title, content))
                if not identity_key:
                    copies[gist.digest].append(memory)
                    if gist.is_vague:
                        mark(memory)["vague"] = True
        if gists:
            batches.append(candidates.sketch(gists))
    for number, group in enumerate(group for group in copies.values() if len(group) >= MANY_FOLDERS):
        for memory in group:
            mark(memory)["copy_group"] = number
    pairs = candidates.pairs(batches, [memory.anchor for memory in read], [list(met) for met in anchors.met])
    likenesses = list(_compare([(read[one], read[other]) for one, other in sorted(pairs)], anchors))
    _store(likenesses, list(marks.values()), list(weights.heavy(every_plan, now)))


def _plans() -> list[Plan]:
    """Those outside walls come first, so that two anchors are noted to meet where most people can see it."""
    slugs = [layer.slug for layer in layers.current()]
    walks: dict[str, Walk] = {}
    folders = Folder.objects.filter(in_archive=False, level__lt=len(slugs)).order_by("walled", "path")
    for row in folders.values_list("id", "path", "slug", "level", "in_archive"):
        step = Step(*row)
        walks[step.path] = (step,) if step.path == ROOT else (*walks[step.path.rpartition(".")[0]], step)
    return [plans.of(walk, slugs) for walk in walks.values()]


def _texts(now: datetime) -> Iterator[list[tuple[Any, ...]]]:
    """Live memories, the oldest first. Events repeat freely, and so are left out."""
    wanted = Memory.objects.live(now).exclude(type__in=types.categories().named("event")).order_by("pk")
    columns, after = ("id", "fingerprint", "anchor_key", "identity_key", "title", "content"), ""
    while rows := list(wanted.filter(pk__gt=after).values_list(*columns)[:_BATCH]):
        yield rows
        after = rows[-1][0]


def _compare(pairs: Sequence[tuple[_Read, _Read]], anchors: _Anchors) -> Iterator[Row]:
    for start in range(0, len(pairs), _BATCH):
        some = pairs[start : start + _BATCH]
        found = Memory.objects.filter(pk__in={memory.id for pair in some for memory in pair})
        texts = {
            (id, fingerprint): (key, wording.gist(title, content).subject, wording.particulars(title, content))
            for id, fingerprint, key, title, content in found.values_list(
                "id", "fingerprint", "identity_key", "title", "content"
            )
        }
        for first, second in some:
            ours, theirs = texts.get(first[:2]), texts.get(second[:2])
            # One may have been edited meanwhile. Entities with different keys are different things.
            if not (ours and theirs) or ours[0] != theirs[0]:
                continue
            similarity = 1.0 if ours[1] == theirs[1] else overlap(ours[1], theirs[1])
            if similarity < NEAR_DUPLICATE:
                continue
            folder = None
            if not anchors.spans[first.anchor].covers(anchors.spans[second.anchor]):
                if anchors.spans[second.anchor].covers(anchors.spans[first.anchor]):
                    first, second = second, first
                else:
                    if first.anchor not in anchors.met[second.anchor]:
                        first, second = second, first
                    folder = anchors.met[second.anchor].get(first.anchor)
            yield {
                "first_id": first.id,
                "second_id": second.id,
                "first_fingerprint": first.fingerprint,
                "second_fingerprint": second.fingerprint,
                "folder_id": folder,
                "similarity": round(similarity, 3),
                "texts_disagree": bool(wording.differences(ours[2], theirs[2])),
            }


def _store(likenesses: list[Row], marks: list[Row], heavy: list[int]) -> None:
    """The lock keeps deletions out, and the joins drop whatever was deleted during the scan."""
    with locks.writing():
        current = {"first__fingerprint": F("first_fingerprint"), "second__fingerprint": F("second_fingerprint")}
        Likeness.objects.exclude(pk__in=Likeness.objects.filter(dismissed=True, **current).values("pk")).delete()
        Mark.objects.all().delete()
        HeavyBundle.objects.all().delete()
        columns = "first_id, second_id, first_fingerprint, second_fingerprint, folder_id, similarity, texts_disagree"
        sql.rows(
            f"""INSERT INTO memories_likeness ({columns})
                SELECT {columns} FROM json_populate_recordset(NULL::memories_likeness, %s::json) new
                WHERE EXISTS (SELECT FROM memories_memory WHERE id = new.first_id)
                  AND EXISTS (SELECT FROM memories_memory WHERE id = new.second_id)
                  AND (folder_id IS NULL OR EXISTS (SELECT FROM hierarchy_folder WHERE id = new.folder_id))
                ON CONFLICT DO NOTHING""",
            [sql.as_json(likenesses)],
        )
        sql.rows(
            """INSERT INTO memories_mark SELECT * FROM json_populate_recordset(NULL::memories_mark, %s::json) new
               WHERE EXISTS (SELECT FROM memories_memory WHERE id = new.memory_id)""",
            [sql.as_json(marks)],
        )
        sql.rows(
            "INSERT INTO memories_heavybundle SELECT id FROM hierarchy_folder WHERE id = ANY(%s::bigint[])",
            [sql.array(heavy)],
        )
