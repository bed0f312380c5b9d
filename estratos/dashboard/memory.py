"""A memory's page, its history, and the changes that are made from them."""

from contextlib import suppress
from itertools import zip_longest
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.errors import NotFound
from estratos.core.shapes import parse
from estratos.dashboard import attachments, differences, exceptions
from estratos.dashboard.components import heading
from estratos.dashboard.editor import last_day
from estratos.dashboard.forms import Form, asked
from estratos.dashboard.pages import action, done, page, way_back
from estratos.dashboard.places import Places
from estratos.database.paging import PageQuery
from hierarchy.access import access_for
from hierarchy.paths import ROOT
from memories import editing, lifecycle, reading, revisions
from memories.editing import Addition
from memories.lifecycle import AtVersion, Supersession, Verification
from memories.rendering import to_html

_VERSIONS_SHOWN = 10
_CONFIDENCES = {"": "Leave unsaid", "1.0": "Certain", "0.8": "Fairly sure", "0.6": "It is likely"}


def memory_context(actor: Actor, id: str) -> dict[str, Any]:
    """What memories/base.html needs."""
    memory = reading.get_memory(actor, id)
    places = Places(actor, [memory])
    return {
        "memory": {**memory, "place": places.of(memory)},
        "url": f"/memories/{memory['id']}",
        "may_change": access_for(actor).best_level_under(memory["path"] or ROOT) >= Level.PROPOSE,
    }


@page
def show(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    return _page(Form(request, sent=False), actor, id)


@page
def append(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    form = Form(request)
    if form.sent:
        with form.attempt():
            editing.append(actor, id, form.parse(Addition, "content", "version"))
            return done(request, "Added to the end.", f"/memories/{id}")
    return _page(form, actor, id)


@page
def verify(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    context = memory_context(actor, id)
    memory = context["memory"]
    until = last_day(memory["valid_until"])
    confidence = "" if memory["confidence"] is None else str(memory["confidence"])
    initial = {"evidence": memory["evidence"], "confidence": confidence, "valid_until": until}
    form = Form(request, {**initial, "next": request.GET.get("next", "")})
    if form.sent:
        with form.attempt():
            dates = ["valid_until"] if form.values["valid_until"] != until else []
            lifecycle.verify(actor, id, form.parse(Verification, "evidence", "confidence", "version", *dates))
            return done(request, "Verified.", way_back(request, context["url"]))
    confidences = {confidence: f"As before ({confidence})", **_CONFIDENCES}.items()
    return form.render("memories/verify.html", **context, confidences=confidences, html=to_html(memory["content"]))


@page
def supersede(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    form = Form(request)
    if form.sent:
        with form.attempt():
            supersession = form.parse(Supersession, "by", "version")
            lifecycle.supersede(actor, id, supersession, may_narrow="confirm" in request.POST)
            return done(request, "Superseded.", f"/memories/{id}")
    label = ""
    if form.values.get("by"):
        with suppress(NotFound):
            label = heading(reading.get_memory(actor, form.values["by"]))
    return form.render("memories/supersede.html", **memory_context(actor, id), chosen_label=label)


@action
def archive(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    lifecycle.archive(actor, id, Form(request).parse(AtVersion, "version"))
    return done(request, "Archived. Agents no longer see it.", f"/memories/{id}")


@action
def restore(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    lifecycle.restore(actor, id, Form(request).parse(AtVersion, "version"))
    return done(request, "Restored.", f"/memories/{id}")


@action
def delete(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    lifecycle.delete(actor, id)
    return done(request, "Deleted for good, with its history.", "/memories?status=archived")


@page
def history(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    found = revisions.list_revisions(actor, id, parse(PageQuery, {**asked(request), "limit": _VERSIONS_SHOWN}))
    shown, older = found["results"], found["results"][1:]
    if found["next"]:
        older += revisions.list_revisions(actor, id, PageQuery(limit=1, cursor=found["next"]))["results"]
    places = Places(actor, shown + older)
    versions = [
        {**version, "changes": before and differences.between(before, version, places)}
        for version, before in zip_longest(shown, older)
    ]
    context = {**memory_context(actor, id), "versions": versions, "next": found["next"]}
    return render(request, "memories/history.html", context)


@action
def restore_version(request: HttpRequest, actor: Actor, id: str, number: int) -> HttpResponse:
    revisions.restore_revision(actor, id, number, Form(request).parse(AtVersion, "version"))
    return done(request, f"Brought back version {number}, as a new version.", f"/memories/{id}")


def _page(form: Form, actor: Actor, id: str) -> HttpResponse:
    context = memory_context(actor, id)
    context |= exceptions.panel(actor, context["memory"])
    return form.render(
        "memories/memory.html", **context, **attachments.panel(actor, id), html=to_html(context["memory"]["content"])
    )
