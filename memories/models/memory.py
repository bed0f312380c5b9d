from datetime import UTC, datetime
from typing import Literal, Self

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import OuterRef, Q, Subquery, Value
from django.db.models.functions import MD5, Coalesce, Concat
from django.utils import timezone
from taggit.managers import TaggableManager

from estratos.accounts.models import Attributed
from hierarchy.models import Folder, Layer
from memories.models.tags import MemoryTag

DAWN = datetime(1000, 1, 1, tzinfo=UTC)
FOREVER = datetime(9999, 12, 31, tzinfo=UTC)
TEXT_DIGEST = MD5(Concat("title", Value("\n"), "content", output_field=models.TextField()))
VOUCHED_AT = Coalesce("verified_at", "occurred_at")

Status = Literal["active", "archived", "superseded"]


class Anchored(models.Model):
    """Where something applies. Each subclass declares `folder` and `layer`."""

    folder_id: int | None
    layer_id: int | None
    restricted_to = models.TextField(default="", db_collation="C")
    # The three as one value: see `memories.anchors.Anchor.key`.
    anchor_key = models.TextField(db_collation="C")

    class Meta:
        abstract = True


class MemoryState(Anchored):
    """The columns that a memory shares with each of its revisions."""

    version = models.IntegerField(default=0)
    title = models.TextField(default="")
    content = models.TextField()
    type = models.TextField(db_collation="C")
    # Sorted. On a memory it repeats the tag links, so that reading one needs no join.
    tag_names = ArrayField(models.TextField(), default=list)
    importance = models.FloatField(default=0.5)
    pinned = models.BooleanField(default=False)
    identity_key = models.TextField(default="")
    # JSON as text, because jsonb would reorder keys and rewrite numbers.
    metadata = models.TextField(default="{}")

    source_type = models.TextField()
    source = models.TextField(default="")
    derivation = models.TextField(default="original")
    author_id = models.BigIntegerField(null=True)
    author = models.TextField()
    author_kind = models.TextField()
    edited_by = models.TextField(default="")
    edited_by_kind = models.TextField(default="")

    confidence = models.FloatField(null=True)
    evidence = models.TextField(default="")
    verified_at = models.DateTimeField(null=True)
    verified_by = models.TextField(default="")
    verified_by_kind = models.TextField(default="")

    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    occurred_at = models.DateTimeField()
    valid_from = models.DateTimeField(null=True)
    valid_until = models.DateTimeField(null=True)
    archived_at = models.DateTimeField(null=True)
    superseded_at = models.DateTimeField(null=True)
    superseded_by = models.TextField(default="", db_collation="C")
    # An exception: the rule that it replaces, that rule's predecessors, and a digest of the rule as last looked at.
    overrides = models.TextField(default="", db_collation="C")
    also_overrides = ArrayField(models.TextField(), default=list)
    overrides_seen = models.TextField(default="")
    # Derived from the four times above: it is live from `starts_at` until just before `ends_at`.
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()

    class Meta:
        abstract = True

    @property
    def replaced(self) -> list[str]:
        return [*self.also_overrides, self.overrides] if self.overrides else []

    def status_at(self, now: datetime) -> Status:
        if self.archived_at:
            return "archived"
        return "superseded" if self.superseded_at and self.superseded_at <= now else "active"

    def is_live_at(self, now: datetime) -> bool:
        return self.starts_at <= now < self.ends_at


class MemoryQuerySet(models.QuerySet["Memory"]):
    def live(self, now: datetime | models.Expression | None = None) -> Self:
        now = now or timezone.now()
        return self.filter(starts_at__lte=now, ends_at__gt=now)

    def active(self) -> Self:
        """Neither archived nor superseded, whatever their valid dates."""
        return self.filter(archived_at=None).exclude(superseded_at__lte=timezone.now())

    def outside_archives(self) -> Self:
        """Neither in an archived folder, nor targeted at an archived client."""
        archived = Folder.objects.filter(in_archive=True)
        clients = archived.filter(level=1).values("slug")
        return self.exclude(folder__in=archived.values("pk")).exclude(layer=1, restricted_to__in=clients)

    def exceptions_to(self, *ids: str) -> Self:
        return self.exclude(overrides="").filter(Q(overrides__in=ids) | Q(also_overrides__overlap=list(ids)))

    def text_digests(self) -> "models.QuerySet[Memory, str]":
        return self.annotate(digest=TEXT_DIGEST).values_list("digest", flat=True)

    def with_changed_rule(self) -> Self:
        """The exceptions whose rule has been reworded or superseded since they were last looked at."""
        as_it_stands = Subquery(Memory.objects.filter(pk=OuterRef("overrides")).text_digests())
        return self.exclude(overrides="").exclude(overrides_seen=as_it_stands)


class Memory(MemoryState):
    """Written only by `memories.store`, which commits each change with its revision."""

    id = models.TextField(primary_key=True, db_collation="C")
    folder = models.ForeignKey(Folder, models.PROTECT, null=True, related_name="memories")
    layer = models.ForeignKey(Layer, models.PROTECT, null=True, related_name="memories", db_index=False)
    # A hash of the anchor, type, title, content and identity key, by which a repeat is found.
    fingerprint = models.BigIntegerField(db_index=True)
    tags = TaggableManager(through=MemoryTag)

    objects = MemoryQuerySet.as_manager()

    # Not a column: `memories.reading.complete` fetches it.
    folder_path: str | None

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(folder__isnull=False, layer=None, restricted_to="")
                | Q(folder=None, layer__isnull=False, layer__gt=0),
                name="memory_has_exactly_one_anchor",
            )
        ]
        indexes = [
            models.Index(fields=["anchor_key"], name="memory_by_anchor"),
            models.Index(fields=["updated_at"], name="memory_by_change"),
            models.Index(fields=["type"], name="memory_by_type"),
            models.Index(fields=["importance", "id"], name="memory_by_importance"),
            models.Index(fields=["valid_until"], condition=Q(valid_until__isnull=False), name="memory_expiring"),
            models.Index(VOUCHED_AT, name="memory_by_vouching"),
            models.Index(fields=["id"], condition=Q(archived_at__isnull=False), name="memory_archived"),
            models.Index(fields=["id"], condition=Q(superseded_at__isnull=False), name="memory_superseded"),
            models.Index(fields=["id"], condition=Q(verified_at__isnull=False), name="memory_verified"),
            models.Index(fields=["layer", "id"], condition=Q(folder=None), name="memory_tagged"),
            models.Index(fields=["anchor_key", "identity_key"], condition=~Q(identity_key=""), name="memory_by_key"),
            models.Index(fields=["superseded_by"], condition=~Q(superseded_by=""), name="memory_by_successor"),
            models.Index(fields=["overrides"], condition=~Q(overrides=""), name="memory_exceptions"),
            models.Index(fields=["anchor_key"], condition=~Q(overrides=""), name="memory_exceptions_by_anchor"),
        ]


class Revision(MemoryState, Attributed):
    """A memory's whole state after one change, made at `updated_at`. It can outlive its memory, folder and layer."""

    memory_id = models.TextField(db_collation="C")
    folder = models.ForeignKey(
        Folder, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    layer = models.ForeignKey(
        Layer, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    action = models.TextField()
    # When a client is renamed, its rules' past is re-anchored with them. This keeps the slug that they had then.
    restricted_then = models.TextField(default="", db_default="", db_collation="C")

    folder_path: str | None

    class Meta:
        constraints = [models.UniqueConstraint(fields=["memory_id", "version"], name="one_revision_per_version")]
        indexes = [
            models.Index(fields=["anchor_key"], name="revision_by_anchor"),
            models.Index(fields=["updated_at", "id"], name="revision_by_time"),
            models.Index(fields=["token_id", "updated_at"], name="revision_by_token"),
            models.Index(fields=["restricted_then"], condition=~Q(restricted_then=""), name="revision_by_past_slug"),
        ]
