"""What tools say to a model: short, and never so long that a client would cut it."""

from collections.abc import Mapping, Sequence
from typing import Any

from estratos.core import limits
from estratos.core.errors import EstratosError
from hierarchy.folders import Hierarchy
from memories.hygiene.audit import Audit
from memories.prompt_text import estimate_tokens
from memories.records import why_not_live
from memories.review import ProposalRecord
from memories.types import TypeRecord

Answer = dict[str, Any]

BUDGET_TOKENS = limits.MCP_TOKENS
# Of the firm's own text about a layer, a folder or a type; and of a list of values or types.
_NOTE_CHARS = 200
_LISTED = 40
_MEMBERS, _MEMBER_TOKENS = 4, 80

_PLACE = ("path", "layer", "restricted_to")
_SUMMARY = ("version", *_PLACE, "type", "tags", "importance", "author", "verified_by", "valid_until")
_OUTCOMES = {
    "pending": "It applies once a person approves it. Do not repeat it. Fetch the proposal's id later for the outcome.",
    "approved": "Fetch the memory to see it as it stands, since the reviewer may have corrected it.",
    "rejected": "Nothing was changed. Do not propose it again.",
    "withdrawn": "Nothing was changed. This token's work was undone before anyone decided it.",
}
_SIMILAR = (
    "These say much the same. Fetch them: if yours repeats one, forget yours; if it corrects one, supersede that."
)
UNREACHED = "No folder that you can see has this slug yet. Check it with describe_hierarchy; if wrong, forget this."
_NEXT_STEPS = {
    "invalid_anchor": "remember needs path, and remember_tagged needs layer.",
    "unknown_path": "describe_hierarchy lists the folders, and finds one by name or client code.",
    "unknown_memory": "Ids come from retrieve and search.",
    "version_conflict": "Use fetch, and pass the version that it gives.",
    "too_large": "Keep what lasts, or split it into several memories.",
}
_NEXT_STEPS_BY_STATUS = {
    400: "Correct the argument and call again.",
    403: "Do not retry: tell the user what you could not do.",
}


def receipt(memory: Mapping[str, Any]) -> Answer:
    """What a write did, without repeating the text that the model has just sent."""
    links = ("overrides", "superseded_by", "superseded_at")
    kept = ("id", "version", "status", *_PLACE, "created", "duplicate", *links, "verified_by")
    told = {name: memory[name] for name in kept if memory.get(name) is not None}
    if similar := [other["id"] for other in memory.get("similar", ()) if other["id"] != memory["overrides"]]:
        told |= {"similar": similar, "note": _SIMILAR}
    return told


def whole(memory: Mapping[str, Any], offset: int, site: str) -> Answer:
    content = memory["content"]
    part = _within(content[offset:], BUDGET_TOKENS)
    answer = {**_filled(memory, [name for name in memory if name != "content"]), **_cited(memory, site), "text": part}
    if (end := offset + len(part)) < len(content):
        answer |= {"next_offset": end, "note": "The text goes on. Fetch again with this offset."}
    return answer


def found(memories: Sequence[Mapping[str, Any]], site: str) -> list[Answer]:
    share = BUDGET_TOKENS // 2 // max(len(memories), 10)
    results = []
    for memory in memories:
        text = _within(memory.get("snippet", memory["content"]), share)
        result = {**_cited(memory, site), **_filled(memory, (*_SUMMARY, "score", "snippet_from")), "snippet": text}
        if text.strip() != memory["content"].strip():
            result["partial"] = True
        if not memory["live"]:
            result["status"] = why_not_live(memory["status"])
        results.append(result)
    return results


def outline(hierarchy: Hierarchy) -> Answer:
    answer: Answer = {"layers": [], "folders": []}
    for layer in hierarchy["layers"]:
        values = layer["allowed_values"]
        about = {"slug": layer["slug"], "allow_tagged": layer["allow_tagged"], **_described(layer)}
        more = {"allowed_values": values[:_LISTED], "more_values": len(values[_LISTED:]) or None}
        answer["layers"].append(about | _filled(more, list(more)))
    for folder in hierarchy["folders"]:
        facts = {**folder, "children": folder["children"] or None}
        shown = _filled(facts, ("path", "name", "external_id", "children", "level", "archived"))
        answer["folders"].append(shown | _described(folder))
    if hierarchy["next"]:
        answer["cursor"] = hierarchy["next"]
        answer["note"] = "There are more. Look for one with `find`, or pass this cursor."
    return answer


def findings(audit: Audit) -> Answer:
    results = []
    for finding in audit["results"]:
        memories = [
            _filled(memory, ("id", "version", *_PLACE))
            | {"text": _within(f"{memory['title']}\n{memory['content']}".strip(), _MEMBER_TOKENS)}
            for memory in finding["memories"][:_MEMBERS]
        ]
        parts = {
            **finding,
            "memories": memories,
            "more_memories": len(finding["memories"][_MEMBERS:]) or None,
            "fixes": [offer["label"] for offer in finding["fixes"]],
        }
        results.append(_filled(parts, list(parts)))
    counts = {kind: count for kind, count in audit["counts"].items() if count}
    return {"counts": counts, "results": results, "cursor": audit["next"]}


def type_guide(types: Sequence[TypeRecord]) -> dict[str, str]:
    defined_first = sorted(types, key=lambda type: not type["guidance"])
    return {type["name"]: type["guidance"][:_NOTE_CHARS] for type in defined_first[:_LISTED]}


def pending(proposed: EstratosError) -> Answer:
    return {**proposed.extra, "note": f"Kept as a proposal. {_OUTCOMES['pending']}"}


def outcome(proposal: ProposalRecord) -> Answer:
    told = _filled(proposal, ("status", "action", "memory", "decided_by", "decided_at", "reason"))
    return {"proposal": proposal["id"], **told, "note": _OUTCOMES[proposal["status"]]}


def refusal(error: EstratosError) -> Answer:
    next_step = _NEXT_STEPS.get(error.code) or _NEXT_STEPS_BY_STATUS.get(error.status)
    helps = {"field": error.field, "hint": " ".join(filter(None, [error.hint, next_step]))}
    return {"code": error.code, "detail": error.detail, **_filled(helps, list(helps)), **error.extra}


def _cited(memory: Mapping[str, Any], site: str) -> Answer:
    """The members that ChatGPT needs in order to cite a result."""
    return {"id": memory["id"], "title": memory["title"], "url": f"{site}/memories/{memory['id']}"}


def _described(record: Mapping[str, Any]) -> Answer:
    return {"description": record["description"][:_NOTE_CHARS]} if record["description"] else {}


def _filled(record: Mapping[str, Any], names: Sequence[str]) -> Answer:
    values = ((name, record.get(name)) for name in names)
    return {name: value for name, value in values if value or type(value) in (int, float)}


def _within(text: str, tokens: int) -> str:
    text = text[: tokens * 4]
    while len(text) * 2 > tokens and (estimate := estimate_tokens(text)) > tokens:
        text = text[: len(text) * tokens // estimate]
    return text
