"""Who changed what."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from estratos.accounts.actors import Actor
from estratos.core.shapes import parse
from estratos.dashboard.forms import Form, asked
from estratos.dashboard.pages import page
from estratos.dashboard.places import Places, folder_label
from memories.activity import ActivityQuery, ActivityRecord, list_activity

_KINDS = [("", "Anyone"), ("person", "People"), ("agent", "Agents"), ("system", "The operator")]
# Any other action reads well enough as its verb and its noun: "renamed the folder".
_PHRASES = {
    "memory.attached": "attached a file to",
    "memory.detached": "removed a file from",
    "memory.created": "wrote",
    "memory.appended": "added to",
    "memory.reverted": "brought back a version of",
    "memory.followed": "renamed the folder of",
    "memory.deleted": "deleted a memory for good",
    "folder.restricted": "put a wall around",
    "folder.opened": "took down the wall around",
    "folder.erased": "erased a folder for good",
    "proposal.approved": "approved a suggestion",
    "proposal.rejected": "rejected a suggestion",
    "token.undone": "undid the work of the token",
    "grant.given": "gave access to",
    "grant.revoked": "took access from",
    "group.joined": "added someone to",
    "group.left": "took someone out of",
    "user.created": "created the account",
    "user.linked": "linked single sign-on to",
    "user.two_step_on": "turned on two-step sign-in for",
    "user.two_step_off": "turned off two-step sign-in for",
    "user.sign_in_reset": "reset the sign-in of",
    "user.given_link": "made a password link for",
    "user.password_set": "set the password of",
    "installation.set_up": "set up Estratos for",
}


@page
def activity(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, context = Form(request, asked(request), sent=False), {}
    with form.attempt():
        found = list_activity(actor, parse(ActivityQuery, asked(request)))
        context = {"changes": described(actor, found["results"]), "next": found["next"]}
    path_label = folder_label(actor, form.values.get("path"))
    return form.render("activity.html", **context, kinds=_KINDS, path_label=path_label)


def described(actor: Actor, changes: list[ActivityRecord]) -> list[dict[str, Any]]:
    places = Places(actor, changes)
    return [
        {**change, "phrase": _phrase(change["action"]), "place": places.of(change) if change["path"] else None}
        for change in changes
    ]


def _phrase(action: str) -> str:
    noun, _, verb = action.replace("_", " ").partition(".")
    return _PHRASES.get(action) or (verb if noun in ("memory", "user") else f"{verb} the {noun}")
