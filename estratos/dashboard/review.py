"""The queue of proposals, and deciding them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from estratos.accounts.actors import Actor
from estratos.core.errors import Invalid, NotFound
from estratos.core.shapes import parse
from estratos.dashboard import differences, editor
from estratos.dashboard.forms import Form, asked
from estratos.dashboard.pages import action, done, page, way_back
from estratos.dashboard.places import Places, folder_label, placed
from memories import reading, review
from memories.anchors import OneAnchor
from memories.review import Approval, Decisions, ProposalQuery, ProposalRecord, Rejection
from memories.search.similarity import SimilarQuery, similar

_SHOWN = 25
_ON_THE_HOME_PAGE = 3
_KINDS = {
    "created": "New memory",
    "edited": "Edit",
    "appended": "Addition",
    "archived": "Archive it",
    "restored": "Restore it",
    "verified": "Verify it",
    "superseded": "Supersede it",
    "reverted": "Earlier version",
}
_TABS = {"pending": "Waiting", "approved": "Approved", "rejected": "Rejected", "withdrawn": "Withdrawn"}


def described(actor: Actor, proposals: Sequence[ProposalRecord]) -> list[dict[str, Any]]:
    """What review/row.html needs."""
    places = Places(actor, [state for one in proposals for state in (one["before"], one["proposed"]) if state])
    return [
        {
            **one,
            "url": f"/review/{one['id']}",
            "kind": _KINDS["edited" if one["action"] == "created" and one["before"] else one["action"]],
            "place": places.of(one["proposed"]),
            "changes": one["before"] and differences.between(one["before"], one["proposed"], places),
            "may_edit": one["may_decide"] and one["action"] in ("created", "edited", "appended"),
        }
        for one in proposals
    ]


def first_waiting(actor: Actor) -> list[dict[str, Any]]:
    return described(actor, review.list_proposals(actor, ProposalQuery(limit=_ON_THE_HOME_PAGE))["results"])


@page
def queue(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = Form(request, wanted := {"status": "pending", **asked(request)}, sent=False)
    context: dict[str, Any] = {"tabs": _TABS.items(), "path_label": folder_label(actor, wanted.get("path"))}
    with form.attempt():
        found = review.list_proposals(actor, parse(ProposalQuery, {**wanted, "limit": _SHOWN}))
        context |= {"proposals": described(actor, found["results"]), "next": found["next"]}
        context["may_decide"] = any(one["may_decide"] for one in found["results"])
    return form.render("review/queue.html", **context)


@page
def show(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    form = Form(request)
    if form.sent:
        with form.attempt():
            if form.values.get("decision") == "approve":
                review.approve(actor, id, form.parse(Approval, "version"))
                return done(request, "Approved.", "/review")
            review.reject(actor, id, form.parse(Rejection, "reason"))
            return done(request, "Rejected.", "/review")
    proposal = review.get_proposal(actor, id)
    context = {**_bearing(actor, proposal), **_since(actor, proposal)}
    return form.render("review/proposal.html", **context, proposal=described(actor, [proposal])[0])


@page
def bearing(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    """A row fetches this as it comes into view, since finding similar memories takes a search."""
    return render(request, "review/bearing.html", _bearing(actor, review.get_proposal(actor, id)))


@page
def edit(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    proposal = review.get_proposal(actor, id)
    shown, proposed = described(actor, [proposal])[0], proposal["proposed"]
    if not shown["may_edit"] and request.method != "POST":
        return HttpResponseRedirect(shown["url"])
    since = _since(actor, proposal)
    values = editor.values_of(proposed) | {"version": since["current"]["version"] if since else ""}
    if adds := proposal["action"] == "appended":
        kept = len(proposal["before"]["content"]) if proposal["before"] else 0
        values["content"] = proposed["content"][kept:].lstrip("\n")
    form = Form(request, values)
    if form.sent:
        with form.attempt():
            corrections = form.data(Approval, "content") if adds else editor.changed_in(form, proposed)
            review.approve(actor, id, form.parse(Approval, "version", **corrections))
            return done(request, "Approved with your changes.", "/review")
    if adds:
        return form.render("review/addition.html", proposal=shown, **since)
    return editor.render_editor(actor, form, "review/edit.html", proposal=shown, memory=proposal["before"], **since)


@action
def decide(request: HttpRequest, actor: Actor) -> HttpResponse:
    """From a list: a row's button names its decision and its proposal, and the bar's takes those that are ticked."""
    form, back = Form(request), way_back(request, "/review")
    decision, _, one = form.values.get("decision", "").partition(":")
    chosen = [one] if one else request.POST.getlist("proposals")
    if not chosen:
        messages.error(request, "Choose at least one proposal.")
        return HttpResponseRedirect(back)
    if decision != "reject" or "reason" in request.POST:
        with form.attempt():
            outcome = review.decide_many(actor, form.parse(Decisions, "reason", proposals=chosen, decision=decision))
            if count := len(outcome["decided"]):
                verb = "Approved" if decision == "approve" else "Rejected"
                messages.success(request, f"{verb} {count} proposal{pluralize(count)}.")
            if failed := outcome["failed"]:
                why = " ".join(list(dict.fromkeys(failure["detail"] for failure in failed))[:3])
                text = f"Could not {decision} {len(failed)} proposal{pluralize(len(failed))}. {why}"
                messages.error(request, text, extra_tags=failed[0]["code"])
            return HttpResponseRedirect(back)
    return form.render("review/reject.html", chosen=chosen, back=back)


def _bearing(actor: Actor, proposal: ProposalRecord) -> dict[str, Any]:
    """How far a pending change would reach, and the memories that it repeats or takes over from."""
    if proposal["status"] != "pending":
        return {}
    proposed, before = proposal["proposed"], proposal["before"]
    context: dict[str, Any] = {}
    anchor = OneAnchor(path=proposed["path"], layer=proposed["layer"], restricted_to=proposed["restricted_to"])
    # Its layer may have stopped taking rules since, which is for approving to say.
    with suppress(Invalid):
        context |= editor.reach_context(actor, anchor)
    if not before or before["content"] != proposed["content"]:
        # The text was checked when it was proposed.
        subject = SimilarQuery.model_construct(
            id=proposal["memory"], title=proposed["title"], content=proposed["content"], limit=3
        )
        alike = similar(actor, subject)["results"]
        context["similar"] = placed(actor, [memory for memory in alike if memory["id"] != proposed["overrides"]])
    for name, id in (("rule", proposed["overrides"]), ("successor", proposed["superseded_by"])):
        with suppress(NotFound):
            context[name] = id and placed(actor, [reading.get_memory(actor, id)])[0]
    return context


def _since(actor: Actor, proposal: ProposalRecord) -> dict[str, Any]:
    """What has happened to the memory of a stale proposal."""
    if not (proposal["stale"] and proposal["memory"]):
        return {}
    current, before = reading.get_memory(actor, proposal["memory"]), proposal["before"]
    return {
        "current": current,
        "since": before and differences.between(before, current, Places(actor, [before, current])),
    }
