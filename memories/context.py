"""Context snapshots: what has been written lately, for an agent that is picking up work."""

from typing import Literal

from typing_extensions import TypedDict

from estratos import instants
from estratos.accounts.actors import Actor
from estratos.database import stamps
from estratos.database.paging import Limit
from hierarchy import walks
from hierarchy.access import access_for
from memories import prompt_text, reading
from memories.filters import MemoryFilter
from memories.reading import MemoryQuery
from memories.records import MemoryRecord, why_not_live


class ContextQuery(MemoryFilter):
    limit: Limit = 20
    format: Literal["json", "markdown"] = "json"


class Snapshot(TypedDict):
    path: str | None
    results: list[MemoryRecord]


def snapshot(actor: Actor, query: ContextQuery) -> Snapshot:
    """The memories in a folder and below it, or in the whole firm, that changed most recently."""
    seen = stamps.read()
    access = access_for(actor, seen)
    wanted = MemoryQuery.model_construct(**{name: getattr(query, name) for name in MemoryFilter.model_fields})
    recent = reading.complete(reading.matching(access, wanted, seen)).order_by("-updated_at", "-pk")[: query.limit]
    path = walks.find(access, query.path)[-1].path if query.path else None
    return {"path": path, "results": reading.records(access, list(recent), seen)}


def as_markdown(recent: Snapshot) -> str:
    where = f" in {recent['path']}" if recent["path"] else ""
    parts = [f"# Recent memories{where}\n\n{prompt_text.QUOTING_NOTE if recent['results'] else 'There are none.'}\n"]
    for memory in recent["results"]:
        facts = [origin(memory), f"changed {instants.show(memory['updated_at'])}"]
        if memory["occurred_at"] != memory["created_at"]:
            facts.append(f"happened {instants.show(memory['occurred_at'])}")
        if not memory["live"]:
            facts.append(why_not_live(memory["status"]))
        parts.append(prompt_text.entry(memory, *facts))
        if memory["tags"]:
            parts.append(prompt_text.quote(f"Tags: {', '.join(memory['tags'])}"))
    return "".join(parts)


def origin(memory: MemoryRecord) -> str:
    if memory["path"]:
        return f"in {memory['path']}"
    return (
        f"for {memory['layer']} = {memory['restricted_to']}"
        if memory["restricted_to"]
        else f"for all {memory['layer']}"
    )
