"""From a new installation to a first memory that an agent can fetch."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from estratos.accounts.actors import Actor
from estratos.core.errors import Conflict
from estratos.dashboard import signin
from estratos.dashboard.forms import Form
from estratos.dashboard.pages import action, done, page, public_page
from hierarchy import folders, presets, setup
from hierarchy.folders import FolderQuery
from hierarchy.paths import ROOT
from hierarchy.people import NewUser
from hierarchy.presets import PresetChoice
from memories import census
from memories.demo import load_demo, remove_demo


@public_page
def set_up(request: HttpRequest, code: str) -> HttpResponse:
    setup.check_setup_code(code)
    form = Form(request)
    if form.sent:
        with form.attempt():
            admin = setup.create_first_admin(code, form.parse(NewUser, "username", "password"))
            return signin.admit(request, admin, "/welcome")
    return form.render("signin/set_up.html")


@page
def welcome(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = Form(request, {"preset": "accounting"})
    if form.sent:
        with form.attempt():
            if "sample" not in request.POST:
                presets.apply_preset(actor, form.parse(PresetChoice, "preset"))
                return done(request, "Your layers are ready.", "/welcome")
            if not load_demo(actor):
                raise Conflict("The sample firm needs an installation that has not been used.")
            return done(request, "This is a made-up accounting firm to look around in.", "/welcome")
    steps = census.progress(actor)
    tree = folders.describe_hierarchy(actor, FolderQuery(parent=ROOT, limit=1))
    return form.render(
        "welcome.html",
        steps=steps,
        step=next((name for name, taken in steps.items() if not taken), None),
        presets=presets.PRESETS,
        layers=tree["layers"][1:],
        first=next(iter(tree["folders"]), None),
    )


@action
def remove_sample(request: HttpRequest, actor: Actor) -> HttpResponse:
    if kept := remove_demo(actor):
        how = "To remove one, archive the memory, or choose Export and erase in the client’s Folder menu."
        messages.warning(request, f"Kept, because someone has worked on them: {', '.join(kept)}. {how}")
    return done(request, "The sample firm is gone.", "/welcome")
