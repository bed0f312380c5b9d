from typing import Any

from django.db import models
from django.db.models import Q

from estratos.accounts.models import Attributed
from hierarchy.models import Folder, Layer
from memories.models.memory import Memory


def unless_pending(collector: Any, field: Any, proposals: Any, using: str) -> None:
    """A proposal that waits keeps what it points at from being deleted. One that is decided goes with it."""
    (models.PROTECT if proposals.filter(status="pending").exists() else models.CASCADE)(
        collector, field, proposals, using
    )


class Proposal(Attributed):
    """A change that its author may suggest but not make. Approving it runs the same operation with `request`."""

    id = models.TextField(primary_key=True, db_collation="C")
    action = models.TextField()
    # JSON: the operation's input less its anchor, and the memory as that would leave it.
    request = models.TextField()
    preview = models.TextField()
    why = models.TextField()
    # The memory that it changes or, once approved, that it made.
    memory = models.ForeignKey(Memory, models.CASCADE, null=True, related_name="proposals")
    version = models.IntegerField(null=True)

    # Where the memory would be anchored. These point at rows, so they hold through renames and moves.
    folder = models.ForeignKey(Folder, models.CASCADE, null=True, related_name="+")
    layer = models.ForeignKey(Layer, unless_pending, null=True, related_name="+", db_index=False)
    restricted_to = models.TextField(default="")
    names_anchor = models.BooleanField()
    # A reviewer needs to be able to write in both homes: where the memory is, and where it would go.
    home = models.ForeignKey(Folder, models.CASCADE, related_name="+")
    source_home = models.ForeignKey(Folder, models.CASCADE, related_name="+")
    needs_publish = models.BooleanField()

    # The first finds a repeat of this request; the second, a new memory that repeats this one.
    digest = models.TextField(db_collation="C")
    fingerprint = models.BigIntegerField(null=True)

    created_at = models.DateTimeField()
    status = models.TextField(default="pending")
    decided_at = models.DateTimeField(null=True)
    decided_by = models.TextField(default="")
    reason = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["digest"], condition=Q(status="pending"), name="pending_only_once")
        ]
        indexes = [
            models.Index(fields=["status", "id"], name="proposal_by_status"),
            models.Index(fields=["fingerprint"], condition=Q(status="rejected"), name="proposal_rejected"),
        ]
