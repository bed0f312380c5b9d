"""The tools. Each hands its arguments to an operation's shape, so the rules and error codes are the operation's."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.errors import EstratosError, Invalid, NotFound
from estratos.core.shapes import Shape, parse, refuse_unknown
from estratos.database.stamps import Stamps
from estratos.mcp import answers
from estratos.mcp.answers import Answer
from hierarchy import folders
from hierarchy.access import access_for
from hierarchy.folders import FolderQuery
from hierarchy.paths import ROOT
from memories import anchors, editing, lifecycle, reading, review, types, writing
from memories.attachments import attaching
from memories.bundles import resolver
from memories.bundles.resolver import BundleQuery
from memories.editing import Addition, MemoryChange
from memories.hygiene import audit as hygiene
from memories.hygiene.audit import AuditQuery
from memories.lifecycle import AtVersion, Supersession, Verification
from memories.reading import MemoryQuery
from memories.search import searching
from memories.search.searching import SearchQuery
from memories.writing import NewMemory

Arguments = dict[str, Any]
Effect = Literal["reads", "adds", "changes"]

FOLDERS_SHOWN = 50
FINDINGS_SHOWN = 10

INSTRUCTIONS = """\
Estratos is the firm's shared memory. Its folders run from the firm down to one job, as in root.acme.vat.

Before you work, call retrieve with the job's path, and follow what it returns: later text is more specific. \
describe_hierarchy finds the path, and search finds anything else.

Keep what a colleague would need next time: something specific, confirmed and lasting, such as a decision with its \
reason, or an error with its fix. Never keep secrets, raw reasoning or passing tool output.
- True of one client or job: remember, on the narrowest path that it holds for.
- True of every folder in a layer, or of each with one slug (every client's vat): remember_tagged. It reaches all \
clients, so it must hold no client's details.
- If a memory already covers it, append to that one or update it rather than repeating it. If a rule has changed, \
remember the new one and supersede the old. If one client is an exception to a rule, remember that with overrides.

A result with status "pending" succeeded, and waits for a person's approval."""


class Caller(NamedTuple):
    actor: Actor
    # The stamps that were read to check the token.
    seen: Stamps
    site: str


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    effect: Effect
    shapes: Sequence[type[Shape]]
    # Each argument, with what its name and type leave unsaid.
    notes: Mapping[str, str]
    required: Sequence[str]
    run: Callable[[Caller, Arguments], Answer | str]

    def call(self, caller: Caller, arguments: Arguments) -> Answer | str:
        refuse_unknown(arguments, self.notes)
        # Some clients send null for whatever they leave out, and that must not wipe a field.
        return self.run(caller, {name: value for name, value in arguments.items() if value is not None})


TOOLS: dict[str, Tool] = {}

Handler = Callable[[Caller, Arguments], Answer | str]


def tool(
    effect: Effect, *shapes: type[Shape], required: Sequence[str] = (), **notes: str
) -> Callable[[Handler], Handler]:
    """Offer a function as the tool of its name. Its docstring is what the model reads."""

    def register(run: Handler) -> Handler:
        description = " ".join((run.__doc__ or "").split())
        TOOLS[run.__name__] = Tool(run.__name__, description, effect, shapes, notes, required, run)
        return run

    return register


def offered_to(caller: Caller) -> list[Tool]:
    may_write = access_for(caller.actor, caller.seen).best_level_under(ROOT) >= Level.PROPOSE
    return [tool for tool in TOOLS.values() if may_write or tool.effect == "reads"]


class _Id(Shape):
    id: str


class _Path(Shape):
    path: str


class _Lookup(Shape):
    query: str = ""
    find: str = ""
    type: str = ""
    offset: Annotated[int, Field(ge=0)] = 0


def _take(given: Arguments, shape: type[Shape], name: str) -> Any:
    """Remove an argument that REST would have in the URL."""
    return getattr(parse(shape, {name: given.pop(name)} if name in given else {}), name)


def _parse_as(shape: type[Any], given: Arguments, name: str) -> Any:
    """Parse, where the shape's `q` is the tool's argument `name`."""
    try:
        return parse(shape, {"q" if key == name else key: value for key, value in given.items()})
    except EstratosError as error:
        error.field = name if error.field == "q" else error.field
        raise


@tool(
    "reads",
    FolderQuery,
    _Lookup,
    path="Look below this folder",
    find="Part of a name or a client code",
    type="Give this memory type's template instead",
    include_archived="",
    cursor="",
)
def describe_hierarchy(caller: Caller, given: Arguments) -> Answer:
    """List the layers (and which take tagged memories), folders with their paths, and memory types."""
    if name := _take(given, _Lookup, "type"):
        return dict(types.get_type(caller.actor, name))
    query = _parse_as(FolderQuery, {**given, "limit": FOLDERS_SHOWN}, "find")
    found = None if query.cursor and not query.q else folders.describe_hierarchy(caller.actor, query)
    if found is None or (found["next"] and not query.q):
        # Too many to show in full, so one layer is shown at a time.
        found = folders.describe_hierarchy(caller.actor, query.model_copy(update={"depth": 1}))
    guide = {} if given.keys() - {"include_archived"} else {"types": answers.type_guide(types.list_types(caller.actor))}
    return answers.outline(found) | guide


@tool(
    "reads",
    _Path,
    BundleQuery,
    _Lookup,
    required=["path"],
    path="Such as root.acme.vat",
    query="Your task: decides what stays if not all fits",
    max_tokens=f"Default {answers.BUDGET_TOKENS}",
    type="",
    tags="",
    min_importance="",
    since="Date. Events default to the last 30 days",
    until="Date",
    as_of="Date or time: the bundle as it was then",
)
def retrieve(caller: Caller, given: Arguments) -> str:
    """Get everything that applies to a folder: firm rules, then the client's, then the job's. Call before working."""
    path = _take(given, _Path, "path")
    query = _parse_as(BundleQuery, {"max_tokens": answers.BUDGET_TOKENS, "format": "markdown", **given}, "query")
    return resolver.retrieve(caller.actor, path, query, caller.seen).markdown().decode()


@tool(
    "reads",
    MemoryQuery,
    SearchQuery,
    _Lookup,
    query="Words or a question. Omit to list the newest",
    path="Only what applies here or below",
    type="",
    category="",
    tags="All must match",
    source_type="",
    since="Date",
    until="Date",
    min_importance="",
    include_archived="",
    mode="",
    limit="Default 10",
    cursor="",
)
def search(caller: Caller, given: Arguments) -> Answer:
    """Find memories by words and meaning, or browse by filter. Use fetch to read one that is partial."""
    if (text := _take(given, _Lookup, "query")).strip():
        if "cursor" in given:
            raise Invalid("Only a list with no query has pages.", field="cursor", hint="Raise limit instead.")
        ranked = searching.search(caller.actor, _parse_as(SearchQuery, {**given, "query": text}, "query"), caller.seen)
        return {"results": answers.found(ranked["results"], caller.site), "semantic": ranked["semantic"]}
    given.pop("mode", None)
    page = reading.list_memories(caller.actor, parse(MemoryQuery, {"limit": 10, **given}))
    return {"results": answers.found(page["results"], caller.site), "cursor": page["next"]}


@tool("reads", _Id, _Lookup, required=["id"], id="", offset="From next_offset")
def fetch(caller: Caller, given: Arguments) -> Answer:
    """Read one memory in full, with its version, or a proposal's outcome."""
    id = _take(given, _Id, "id")
    try:
        memory = reading.get_memory(caller.actor, id)
    except NotFound:
        with suppress(NotFound):
            return answers.outcome(review.get_proposal(caller.actor, id))
        raise
    files = attaching.list_attachments(caller.actor, memory["id"])["results"]
    attached = {"attachments": [file["name"] for file in files]}
    return answers.whole({**memory, **attached}, _take(given, _Lookup, "offset"), caller.site)


_FIELDS = dict.fromkeys(
    ["content", "title", "type", "tags", "importance", "pinned", "valid_from", "valid_until", "overrides"], ""
)
_EXPLAINED = _FIELDS | {
    "content": "Markdown that stands alone",
    "type": "decision, error, pattern, fact, preference, contact, session… Default note",
    "importance": "0 to 1. Above 0.7 if the job goes wrong without it",
    "valid_from": "Date",
    "valid_until": "Date",
    "overrides": "Id of an inherited rule that this replaces here",
}


@tool(
    "adds",
    NewMemory,
    required=["path", "content"],
    path="",
    **_EXPLAINED,
    identity_key="For entity types: the same key updates in place",
    occurred_at="When an event happened",
    source="Where you learnt it",
    evidence="",
    confidence="",
    metadata="",
    create_folders="Only for a new client or job",
)
def remember(caller: Caller, given: Arguments) -> Answer:
    """Save a memory that applies to one folder and all below it."""
    return answers.receipt(writing.remember(caller.actor, parse(NewMemory, given)))


@tool(
    "adds",
    NewMemory,
    required=["layer", "content"],
    layer="Such as services",
    restricted_to="A folder slug, such as vat. Omit for the whole layer",
    **_FIELDS,
    identity_key="",
    source="",
)
def remember_tagged(caller: Caller, given: Arguments) -> Answer:
    """Save a rule for every folder of a layer, or each with one slug, across all clients. Fields as in remember."""
    told = answers.receipt(writing.remember(caller.actor, new := parse(NewMemory, given)))
    if anchors.reaches_nothing(caller.actor, new):
        told["warning"] = answers.UNREACHED
    return told


@tool(
    "changes", _Id, MemoryChange, required=["id"], id="", version="Refused if out of date", **_FIELDS, path="Moves it"
)
def update(caller: Caller, given: Arguments) -> Answer:
    """Correct a memory. Only the fields given change; content replaces the whole text, and "" clears a date."""
    id = _take(given, _Id, "id")
    given |= {name: None for name in ("valid_from", "valid_until") if given.get(name) == ""}
    return answers.receipt(editing.update_memory(caller.actor, id, parse(MemoryChange, given)))


@tool("adds", _Id, Addition, required=["id", "content"], id="", content="", version="")
def append(caller: Caller, given: Arguments) -> Answer:
    """Add a paragraph to the end of a memory."""
    return answers.receipt(editing.append(caller.actor, _take(given, _Id, "id"), parse(Addition, given)))


@tool("changes", _Id, AtVersion, required=["id"], id="", version="")
def forget(caller: Caller, given: Arguments) -> Answer:
    """Archive a memory that is wrong or no longer applies. A person can restore it."""
    return answers.receipt(lifecycle.archive(caller.actor, _take(given, _Id, "id"), parse(AtVersion, given)))


@tool(
    "changes",
    _Id,
    Verification,
    required=["id"],
    id="",
    evidence="What you checked it against",
    confidence="0 to 1",
    valid_until="",
    version="",
)
def verify(caller: Caller, given: Arguments) -> Answer:
    """Record that you checked a memory against a source and it holds."""
    return answers.receipt(lifecycle.verify(caller.actor, _take(given, _Id, "id"), parse(Verification, given)))


@tool("changes", _Id, Supersession, required=["id", "by"], id="The old memory", by="The new memory's id")
def supersede(caller: Caller, given: Arguments) -> Answer:
    """Retire a memory in favour of a newer one, from when that one starts."""
    return answers.receipt(lifecycle.supersede(caller.actor, _take(given, _Id, "id"), parse(Supersession, given)))


@tool("reads", AuditQuery, path="Only this folder and below", kind="", cursor="")
def audit(caller: Caller, given: Arguments) -> Answer:
    """List conflicts, duplicates and stale memories. Mend those you are sure of with supersede, verify or forget."""
    return answers.findings(hygiene.audit(caller.actor, parse(AuditQuery, {**given, "limit": FINDINGS_SHOWN})))
