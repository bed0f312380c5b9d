"""Writing a memory in place of another."""

from estratos.accounts.actors import Actor
from estratos.core.errors import Conflict
from estratos.database import locks
from memories import lifecycle, reading, writing
from memories.anchors import AnchorFields
from memories.lifecycle import Supersession
from memories.proposals import Proposed
from memories.records import MemoryRecord
from memories.writing import NewMemory, Written


def replace(actor: Actor, id: str, new: NewMemory, *, may_narrow: bool) -> Written:
    """Save `new` and supersede the old memory with it. A refusal of either step leaves nothing of the other.

    If a step needs review, `Proposed` has in `saved` whether the new memory is in place already.
    """
    written = None
    with locks.writing(alone=True):
        old = reading.get_memory(actor, id)
        if old["superseded_by"] or old["status"] == "superseded":
            hint = "Edit the one that took its place, or restore this one first."
            raise Conflict("That memory has been superseded already.", code="already_superseded", hint=hint)
        try:
            written = writing.remember(actor, _keeping_exception(actor, old, new))
            if written["id"] == old["id"]:
                hint = "Change what it says, or edit it instead."
                raise Conflict("This is the same as the memory that it would replace.", code="unchanged", hint=hint)
            lifecycle.supersede(actor, old["id"], Supersession(by=written["id"]), may_narrow=may_narrow)
            return written
        except Proposed as proposed:
            waiting = proposed
    waiting.extra["saved"] = written is not None
    raise waiting


def _keeping_exception(actor: Actor, old: MemoryRecord, new: NewMemory) -> NewMemory:
    """Otherwise the rule would come back, beside a memory that contradicts it."""
    anchor = dict(old)
    is_in_place = all(getattr(new, name) == anchor[name] for name in AnchorFields.model_fields)
    rule = old["overrides"]
    if rule and is_in_place and not new.overrides and reading.get_memory(actor, rule)["status"] == "active":
        return new.model_copy(update={"overrides": rule})
    return new
