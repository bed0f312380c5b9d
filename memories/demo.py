"""A small sample firm to look around in, and taking it away again."""

import tomllib
from dataclasses import replace
from datetime import timedelta
from importlib.resources import files
from itertools import groupby
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from estratos.accounts.actors import Actor
from estratos.core.shapes import parse
from estratos.database import locks
from hierarchy import layers
from hierarchy.access import require_admin
from hierarchy.folders import NewFolder, create_folder
from hierarchy.models import Folder
from hierarchy.setup import FIRST_LAYERS
from memories import erasing, lifecycle
from memories.erasing import Erasure
from memories.lifecycle import AtVersion, Verification
from memories.models import Memory, Revision
from memories.writing import Batch, remember_batch

_VIA = "sample"
_MOST_MEMORIES = 100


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
    return _sample_memories().exists()


def remove_demo(actor: Actor) -> list[str]:
    """Delete the sample for good, but nothing that someone wrote. Returns the clients that stay for that reason."""
    with locks.restructuring():
        if not has_demo(actor):
            return []
        for id, archived_at in list(_sample_memories().values_list("pk", "archived_at")):
            if not archived_at:
                lifecycle.archive(actor, id, AtVersion())
            lifecycle.delete(actor, id)
        codes = [folder["external_id"] for folder in _firm()["folders"] if "external_id" in folder]
        kept = []
        for path, name in list(Folder.objects.filter(external_id__in=codes).values_list("path", "name")):
            held = erasing.preview(actor, path)
            if held["memories"] or held["moved_out"]:
                kept.append(name)
            else:
                erasing.erase(actor, path, Erasure(confirm=path))
        return sorted(kept)


def _firm() -> dict[str, Any]:
    return tomllib.loads(files("memories").joinpath("demo_firm.toml").read_text("utf-8"))


def _sample_memories() -> QuerySet[Memory]:
    """Those that nobody has reworded or given a file. The sample goes into an empty store, so they are the oldest."""
    oldest = Memory.objects.order_by("pk").values("pk")[:_MOST_MEMORIES]
    loaded = Revision.objects.filter(memory_id__in=oldest, version=1, via=_VIA).values("memory_id")
    return Memory.objects.filter(pk__in=loaded, edited_by="", attachments=None)
