from django.conf import settings
from django.contrib.auth.models import Group
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone
from mptt.models import MPTTModel

from estratos.accounts.models import Attributed


class Layer(models.Model):
    # Layers come and go only at the bottom, so a layer's depth never changes.
    depth = models.SmallIntegerField(primary_key=True)
    slug = models.TextField(unique=True)
    name = models.TextField()
    description = models.TextField(default="")
    allow_tagged = models.BooleanField(default=True)
    allowed_values = ArrayField(models.TextField(), default=list)

    class Meta:
        ordering = ["depth"]

    @property
    def takes_tagged(self) -> bool:
        """The effective `allow_tagged`: the root layer is structural."""
        return self.allow_tagged and self.depth > 0

    def accepts(self, slug: str) -> bool:
        return not self.allowed_values or slug in self.allowed_values


class Folder(MPTTModel):  # type: ignore[misc]
    """Changed only through `hierarchy.tree`, which keeps the derived columns in step."""

    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="children")
    slug = models.TextField(db_collation="C")
    name = models.TextField()
    description = models.TextField(default="")
    external_id = models.TextField(default="")
    restricted = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)
    # Derived: the slugs from the root down, and whether this folder or one above it is restricted or archived.
    path = models.TextField(unique=True, db_collation="C")
    walled = models.BooleanField(default=False)
    in_archive = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["external_id"], condition=~Q(external_id=""), name="folder_code_is_unique")
        ]
        indexes = [
            models.Index(fields=["slug"], name="folder_by_slug"),
            models.Index(fields=["id"], condition=Q(walled=True), name="folder_walled"),
            models.Index(fields=["id"], condition=Q(in_archive=True), name="folder_in_archive"),
        ]


def subtree(path: str) -> Q:
    """The folder at `path` and all below it. A slash is the character that sorts just after a dot."""
    return Q(path=path) | Q(path__gt=f"{path}.", path__lt=f"{path}/")


class Placement(models.Model):
    """Where a folder stood, and from when to when. Rows outlive their folders, so they hold plain ids."""

    folder_id = models.BigIntegerField(db_index=True)
    parent_id = models.BigIntegerField(null=True)
    slug = models.TextField(db_collation="C")
    path = models.TextField(db_collation="C")
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["parent_id", "slug"], name="placement_by_name"),
            models.Index(fields=["path"], name="placement_by_path"),
        ]


class Grant(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="grants")
    group = models.ForeignKey(Group, models.CASCADE, null=True, related_name="grants")
    folder = models.ForeignKey(Folder, models.CASCADE, related_name="grants")
    level = models.PositiveSmallIntegerField()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(user=None) ^ Q(group=None), name="grant_has_one_holder"),
            models.UniqueConstraint(fields=["user", "folder"], name="one_grant_per_user_and_folder"),
            models.UniqueConstraint(fields=["group", "folder"], name="one_grant_per_group_and_folder"),
        ]


class Activity(Attributed):
    """A change to anything but a memory, whose changes are its revisions."""

    at = models.DateTimeField(default=timezone.now)
    action = models.TextField()
    subject = models.TextField()
    folder_id = models.BigIntegerField(null=True, db_index=True)
    detail = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(fields=["at", "id"], name="activity_by_time")]


class FormerValue(models.Model):
    """What a setting was until it changed. See `hierarchy.history`."""

    kind = models.TextField()
    key = models.TextField()
    value = models.JSONField()
    until = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["kind", "key"], name="former_value_by_key")]
