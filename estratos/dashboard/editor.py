"""Writing and editing a memory."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from estratos.accounts.actors import Actor
from estratos.core.errors import EstratosError, Invalid
from estratos.core.shapes import parse
from estratos.dashboard import differences
from estratos.dashboard.components import final_day
from estratos.dashboard.forms import Form, asked, plain_lines
from estratos.dashboard.pages import action, done, page, way_back
from estratos.dashboard.places import Places, folder_label, placed
from estratos.instants import show_day
from hierarchy import layers
from hierarchy.paths import ROOT
from memories import anchors, editing, reading, replacing, revisions, types, writing
from memories.anchors import OneAnchor
from memories.editing import MemoryChange
from memories.fields import SUBSTANCE, check_size
from memories.lifecycle import AtVersion
from memories.proposals import Proposed
from memories.records import MemoryRecord, StateRecord
from memories.rendering import to_html
from memories.writing import NewMemory

_FIELDS = (*SUBSTANCE, "source")
_ANCHOR = ("where", "path", "layer", "restricted_to")
_NEEDED = {"scoped": "path", "value": "restricted_to"}
_REACH_SHOWN = 6


def anchor_of(values: Mapping[str, Any]) -> dict[str, str | None]:
    """The anchor that the answer to "Where does this apply?" names. The other answers' inputs are ignored."""
    where = values.get("where") or _where(values)
    if where == "firm":
        return {"path": ROOT, "layer": None, "restricted_to": None}
    anchor = {
        "path": values.get("path") if where == "scoped" else None,
        "layer": values.get("layer") if where != "scoped" else None,
        "restricted_to": values.get("restricted_to") if where == "value" else None,
    }
    if not anchor[needed := _NEEDED.get(where, "layer")]:
        raise Invalid("Choose where this applies.", code="invalid_anchor", field=needed)
    return anchor


def anchor_context(actor: Actor, form: Form) -> dict[str, Any]:
    """What memories/where.html needs. A rule keeps its layer even when that no longer takes new ones."""
    values = form.values
    values["where"] = values.get("where") or _where(values)
    offered = [layer for layer in layers.current() if layer.takes_tagged or layer.slug == values.get("layer")]
    if offered and not values.get("layer"):
        values["layer"] = offered[min(1, len(offered) - 1)].slug
    return {
        "layer_choices": [(layer.slug, layer.name) for layer in offered],
        "path_label": folder_label(actor, values.get("path")),
    }


def last_day(end: datetime | None) -> str:
    return show_day(final_day(end)) if end else ""


@page
def create(request: HttpRequest, actor: Actor) -> HttpResponse:
    wanted = asked(request)
    replaced = reading.get_memory(actor, wanted["replaces"]) if "replaces" in wanted else None
    initial = {"type": types.DEFAULT_TYPE, "importance": "0.5", **wanted}
    if replaced:
        initial |= values_of(replaced) | {"version": "", "valid_from": "", "valid_until": "", "identity_key": ""}
    form = Form(request, initial)
    if form.sent:
        with form.attempt():
            new = form.parse(NewMemory, *_FIELDS, **anchor_of(form.values))
            if replaced:
                return _replace(request, actor, replaced["id"], new)
            written = writing.remember(actor, new)
            message = "This was already there, so nothing was added." if written["duplicate"] else "Saved."
            return done(request, message, way_back(request, f"/memories/{written['id']}"))
    return render_editor(actor, form, replaced=replaced)


@page
def edit(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    memory = reading.get_memory(actor, id)
    form, context = Form(request, values_of(memory)), {}
    if form.sent:
        with form.attempt():
            version = form.parse(AtVersion, "version").version or memory["version"]
            opened = revisions.get_revision(actor, id, version)
            changes = changed_in(form, opened)
            try:
                editing.update_memory(actor, id, parse(MemoryChange, {**changes, "version": version}))
            except EstratosError as error:
                if error.code == "version_conflict":
                    context = _reconcile(actor, form, opened, changes)
                raise
            return done(request, "Saved.", f"/memories/{id}")
    return render_editor(actor, form, memory=memory, **context)


@page
def reach(request: HttpRequest, actor: Actor) -> HttpResponse:
    values = asked(request)
    if values.get("where") != "firm" and not values.get(_NEEDED.get(values.get("where", ""), "layer")):
        return HttpResponse()
    return render(request, "memories/reach.html", reach_context(actor, parse(OneAnchor, anchor_of(values))))


def reach_context(actor: Actor, anchor: OneAnchor) -> dict[str, Any]:
    reached = anchors.reach(actor, anchor, shown=_REACH_SHOWN)
    return {
        "count": reached["count"],
        "more": reached["count"] - len(reached["paths"]),
        "folders": placed(actor, [{"path": path} for path in reached["paths"]]),
        "is_firm": anchor.path == ROOT,
        "tagged": anchor.layer is not None,
    }


@action
def preview(request: HttpRequest, actor: Actor) -> HttpResponse:
    check_size(content := plain_lines(request.POST.get("content", "")))
    return HttpResponse(to_html(content) or '<p class="muted">Nothing to show yet.</p>')


def render_editor(actor: Actor, form: Form, template: str = "memories/editor.html", **context: Any) -> HttpResponse:
    known = types.list_types(actor)
    kinds = dict.fromkeys([*(kind["name"] for kind in known), form.values["type"]])
    return form.render(
        template,
        types={kind["name"]: kind for kind in known},
        type_choices=[(name, name.capitalize()) for name in kinds],
        **anchor_context(actor, form),
        **context,
    )


def _replace(request: HttpRequest, actor: Actor, id: str, new: NewMemory) -> HttpResponse:
    try:
        written = replacing.replace(actor, id, new, may_narrow="confirm" in request.POST)
    except Proposed as proposed:
        if proposed.extra["saved"]:
            messages.warning(request, "Yours is saved. Both apply until superseding the earlier memory is approved.")
        else:
            messages.warning(request, "The earlier memory stays. Supersede it once this one is approved.")
        raise
    return done(request, "Saved. It supersedes the earlier memory.", way_back(request, f"/memories/{written['id']}"))


def _where(values: Mapping[str, Any]) -> str:
    if values.get("path") == ROOT:
        return "firm"
    return "value" if values.get("restricted_to") else "layer" if values.get("layer") else "scoped"


def values_of(memory: StateRecord) -> dict[str, Any]:
    """A memory as a browser would send it back untouched."""
    return {
        "version": memory["version"],
        "where": _where(memory),
        "path": memory["path"] or "",
        "layer": memory["layer"] or "",
        "restricted_to": memory["restricted_to"] or "",
        "title": memory["title"],
        "content": plain_lines(memory["content"]),
        "type": memory["type"],
        "tags": ", ".join(memory["tags"]),
        "importance": f"{round(memory['importance'], 2):g}",
        "pinned": memory["pinned"],
        "identity_key": memory["identity_key"] or "",
        "source": memory["source"],
        "valid_from": show_day(memory["valid_from"]) if memory["valid_from"] else "",
        "valid_until": last_day(memory["valid_until"]),
    }


def changed_in(form: Form, opened: StateRecord) -> dict[str, Any]:
    """Only what the person changed. The inputs are coarser than the fields, so the rest must not be sent back."""
    before = values_of(opened)
    form.values["pinned"] = bool(form.values["pinned"])
    sent = [name for name in _FIELDS if name in form.request.POST or name == "pinned"]
    changes = form.data(MemoryChange, *[name for name in sent if form.values[name] != before[name]])
    if "content" in changes and opened["content"] == before["content"].replace("\n", "\r\n") != before["content"]:
        changes["content"] = changes["content"].replace("\n", "\r\n")
    if (anchor := anchor_of(form.values)) != anchor_of(before):
        changes |= anchor
    return changes


def _reconcile(actor: Actor, form: Form, opened: StateRecord, changes: dict[str, Any]) -> dict[str, Any]:
    """Put this person's changes on top of the other's version, and show what the other changed."""
    theirs: MemoryRecord = reading.get_memory(actor, opened["id"])
    mine = {*changes, *(_ANCHOR if "path" in changes else ())}
    form.values |= {name: value for name, value in values_of(theirs).items() if name not in mine}
    latest = revisions.get_revision(actor, theirs["id"], theirs["version"])
    return {"theirs": latest, "their_changes": differences.between(opened, theirs, Places(actor, [opened, theirs]))}
