"""A small sample firm to look around in, and taking it away again."""

import tomllib
from dataclasses import replace
from datetime import timedelta
from importlib.resources import files
from itertools import groupby
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from estratos.accounts.actors import Actor
from estratos.core.shapes import parse
from estratos.database import locks
from hierarchy import layers
from hierarchy.access import require_admin
from hierarchy.folders import NewFolder, create_folder
from hierarchy.models import Folder, subtree
from hierarchy.setup import FIRST_LAYERS
from memories import erasing, lifecycle
from memories.erasing import Erasure
from memories.lifecycle import AtVersion, Verification
from memories.models import Memory, Proposal, Revision
from memories.records import OPENING, title_or_opening
from memories.writing import Batch, remember_batch

_VIA = "sample"
_MOST_MEMORIES = 100
_OWN_WORK = ("edited", "appended", "verified")
_FOLDER_FIELDS = ("path", "name", "description", "external_id")


def load_demo(actor: Actor) -> bool:
    """Fill an installation that has never been used. Returns False, and changes nothing, on any other."""
    with locks.restructuring():
        require_admin(actor, "Loading the sample firm")
        as_new = [(layer.slug, layer.takes_tagged, layer.allowed_values) for layer in layers.current()] == [
            (slug, depth > 0, []) for depth, slug in enumerate(FIRST_LAYERS)
        ]
        if not as_new or Folder.objects.count() > 1 or Revision.objects.exists():
            return False
        firm = _firm()
        # The made-up staff have no accounts, and write on the caller's authority.
        staff = {name: Actor(None, name, kind, _VIA, approver=actor) for name, kind in firm["staff"].items()}
        for folder in firm["folders"]:
            create_folder(replace(actor, via=_VIA), parse(NewFolder, folder))
        for memory in firm["memories"]:
            if days := memory.pop("days_valid", None):
                memory["valid_until"] = (timezone.localdate() + timedelta(days)).isoformat()
        for author, written in groupby(firm["memories"], lambda memory: staff[memory.pop("by")]):
            for memory in remember_batch(author, parse(Batch, {"memories": list(written)}))["results"]:
                if memory["evidence"]:
                    lifecycle.verify(staff[firm["verifier"]], memory["id"], Verification(evidence=memory["evidence"]))
        return True


def has_demo(actor: Actor) -> bool:
    require_admin(actor, "Looking for the sample firm")
    return _untouched().exists()


def remove_demo(actor: Actor) -> list[str]:
    """Delete the sample for good, but nothing that someone wrote. Names the clients and memories that stay for that."""
    with locks.restructuring():
        if not has_demo(actor):
            return []
        for id, archived_at in list(_untouched().values_list("pk", "archived_at")):
            if not archived_at:
                lifecycle.archive(actor, id, AtVersion())
            lifecycle.delete(actor, id)
        as_loaded = [tuple(folder.get(name, "") for name in _FOLDER_FIELDS) for folder in _firm()["folders"]]
        clients = Folder.objects.filter(level=1, path__in=[path for path, *_ in as_loaded])
        kept = []
        for path, name in list(clients.values_list("path", "name")):
            if _holds_own_work(actor, path, as_loaded):
                kept.append(name)
            else:
                erasing.erase(actor, path, Erasure(confirm=path))
        titles = [f"“{title_or_opening(*words)}”" for words in _loaded().order_by("pk").values_list("title", OPENING)]
        return sorted(kept) + titles


def _firm() -> dict[str, Any]:
    return tomllib.loads(files("memories").joinpath("demo_firm.toml").read_text("utf-8"))


def _holds_own_work(actor: Actor, path: str, as_loaded: list[tuple[str, ...]]) -> bool:
    inside, held = Folder.objects.filter(subtree(path)), erasing.preview(actor, path)
    return (
        bool(held["memories"] or held["moved_out"])
        or any(namesake["erased"] for namesake in held["namesakes"])
        or not set(inside.values_list(*_FOLDER_FIELDS)) <= set(as_loaded)
        or Proposal.objects.filter(Q(home__in=inside) | Q(source_home__in=inside), status="pending").exists()
    )


def _loaded() -> QuerySet[Memory]:
    """The sample goes into an empty store, so its memories are the oldest."""
    oldest = Memory.objects.order_by("pk").values("pk")[:_MOST_MEMORIES]
    first_versions = Revision.objects.filter(memory_id__in=oldest, version=1, via=_VIA)
    return Memory.objects.filter(pk__in=first_versions.values("memory_id"))


def _untouched() -> QuerySet[Memory]:
    """Those that nobody has changed, vouched for or given a file, and that no proposal is waiting on."""
    changes = Revision.objects.filter(memory_id=OuterRef("pk"), action__in=_OWN_WORK).exclude(via=_VIA)
    waiting = Proposal.objects.filter(memory=OuterRef("pk"), status="pending")
    return _loaded().filter(~Exists(changes), ~Exists(waiting), attachments=None)
