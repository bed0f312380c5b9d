"""Memories as a bundle shows them: each rendered once, in both formats, and gathered into its anchor's section."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple, NotRequired

from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from estratos import instants
from estratos.accounts.actors import ActorKind
from estratos.database import sql
from memories import prompt_text
from memories.models import DAWN, FOREVER
from memories.records import title_or_opening
from memories.types import DOCUMENT, EVENT_WINDOW, IMPORTANT

_OPENING_CHARS = 400


class BundledMemory(TypedDict):
    id: str
    title: str
    content: str
    type: str
    tags: list[str]
    importance: float
    pinned: bool
    version: int
    author: str
    author_kind: ActorKind
    # The rest are there only where they apply.
    edited_by: NotRequired[str]
    edited_by_kind: NotRequired[ActorKind]
    verified_at: NotRequired[datetime]
    verified_by: NotRequired[str]
    verified_by_kind: NotRequired[ActorKind]
    confidence: NotRequired[float]
    valid_until: NotRequired[datetime]
    occurred_at: NotRequired[datetime]
    # The rule that it displaces from this very bundle.
    overrides: NotRequired[str]
    # `content` is only the opening of a document.
    truncated: NotRequired[bool]


class Entry(NamedTuple):
    """A memory in both formats, with what filters and the budget need to know of it."""

    id: str
    title: str
    type: str
    tags: list[str]
    importance: float
    pinned: bool
    is_event: bool
    is_verified: bool
    overrides: tuple[str, ...]
    json: bytes
    markdown: bytes
    tokens: int
    # An exception as it reads beside each of `overrides`. It names none otherwise, since the caller may not see them.
    naming: tuple["Entry", ...] = ()
    # In a finished bundle, the rules that this exception has displaced.
    displaced: tuple["Entry", ...] = ()

    def record(self) -> dict[str, Any]:
        """The `BundledMemory`, with its times as ISO text."""
        return from_json(self.json)  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True)
class Section:
    entries: tuple[Entry, ...]
    json: bytes
    tokens: int
    digest: bytes
    has_exceptions: bool
    # With no write at all, a section still changes when a memory starts, ends or ages out.
    good_until: datetime
    # Filled in by `budget`, when first needed: each entry after its standing and id, those most worth keeping first.
    ranked: list[tuple[Any, str, Entry]] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, entries: Iterable[Entry], good_until: datetime = FOREVER) -> "Section":
        entries = tuple(entries)
        json, tokens = b",".join([entry.json for entry in entries]), sum([entry.tokens for entry in entries])
        return cls(entries, json, tokens, sha256(json).digest(), any(e.overrides for e in entries), good_until)

    def size(self) -> int:
        forms = [form for entry in self.entries for form in (entry, *entry.naming)]
        return 400 + sum(750 + 3 * len(form.json) for form in forms)


class Window(NamedTuple):
    """The events that a caller asked for in place of the recent ones."""

    since: datetime | None
    until: datetime | None


def columns(id: str) -> str:
    """What `section` reads of a row of memories or of revisions."""
    return f"""starts_at, ends_at, occurred_at, created_at, {id} AS id, title,
        CASE WHEN type = '{DOCUMENT}' AND NOT pinned THEN left(content, {_OPENING_CHARS + 1}) ELSE content END,
        type, array_to_string(tag_names, ','), importance, pinned, version, author, author_kind,
        edited_by, edited_by_kind, verified_at, verified_by, verified_by_kind, confidence,
        least(valid_until, superseded_at), overrides, array_to_string(also_overrides, ',')"""


# The rows that apply now or will do, and their order. `bounds` gives the parameters.
APPLIES = (
    "ends_at > %(now)s AND (type <> ALL(%(events)s::text[]) OR occurred_at >= %(since)s AND occurred_at < %(until)s)"
)
ORDER = "importance DESC, created_at, id"


def bounds(events: list[str], now: datetime, window: Window | None) -> dict[str, object]:
    since, until = window or (now - EVENT_WINDOW, None)
    return {"now": now, "events": sql.array(events), "since": since or DAWN, "until": until or FOREVER}


def section(rows: Iterable[tuple[Any, ...]], events: list[str], now: datetime) -> Section:
    entries, good_until = [], FOREVER
    for starts_at, ends_at, occurred_at, _, id, title, content, type, *rest in rows:
        if starts_at > now:
            good_until = min(good_until, starts_at)
            continue
        good_until = min(good_until, ends_at)
        if is_event := type in events:
            good_until = min(good_until - EVENT_WINDOW, occurred_at) + EVENT_WINDOW
        entries.append(_entry(id, title, content, type, occurred_at if is_event else None, rest))
    return Section.of(entries, good_until)


def _entry(id: str, title: str, content: str, type: str, occurred_at: datetime | None, rest: list[Any]) -> Entry:
    tags, importance, pinned, version, author, author_kind, edited_by, edited_by_kind = rest[:8]
    verified_at, verified_by, verified_by_kind, confidence, valid_until, overrides, also_overrides = rest[8:]
    memory: BundledMemory = {
        "id": id,
        "title": title,
        "content": content,
        "type": type,
        "tags": tags.split(",") if tags else [],
        "importance": importance,
        "pinned": pinned,
        "version": version,
        "author": author,
        "author_kind": author_kind,
    }
    facts = ["pinned"] if pinned else ["important"] if importance > IMPORTANT else []
    if edited_by:
        memory["edited_by"], memory["edited_by_kind"] = edited_by, edited_by_kind
    if verified_at:
        memory["verified_at"], memory["verified_by"] = verified_at, verified_by
        memory["verified_by_kind"] = verified_by_kind
    if confidence is not None:
        memory["confidence"] = confidence
    if valid_until:
        memory["valid_until"] = valid_until
    if occurred_at:
        memory["occurred_at"] = occurred_at
        facts.append(f"happened {instants.show(occurred_at)}")
    if type == DOCUMENT and not pinned and len(content) > _OPENING_CHARS:
        memory["content"], memory["truncated"] = _opening(content), True
        facts.append("opening lines only (fetch it by id for the rest)")
    if not overrides:
        return _rendered(memory, facts, ())
    rules = (overrides, *filter(None, also_overrides.split(",")))
    naming = [
        _rendered({**memory, "overrides": rule}, [*facts, f"an exception that replaces [{rule}] here"], rules)
        for rule in rules
    ]
    return _rendered(memory, facts, rules)._replace(naming=tuple(naming))


def _rendered(memory: BundledMemory, facts: list[str], rules: tuple[str, ...]) -> Entry:
    markdown = prompt_text.entry(memory, *facts).encode()
    return Entry(
        memory["id"],
        title_or_opening(memory["title"], memory["content"]),
        memory["type"],
        memory["tags"],
        memory["importance"],
        memory["pinned"],
        "occurred_at" in memory,
        "verified_at" in memory,
        rules,
        to_json(memory),
        markdown,
        prompt_text.estimate_tokens(markdown),
    )


def _opening(content: str) -> str:
    """Up to a line's end or, failing that, a word's, unless that would leave too little."""
    for gap in "\n ":
        if (end := content.rfind(gap, _OPENING_CHARS // 2, _OPENING_CHARS)) > 0:
            return content[:end].rstrip()
    return content[:_OPENING_CHARS]
