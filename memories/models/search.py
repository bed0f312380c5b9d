from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from pgvector.django import HalfVectorField

NOT_EMBEDDED = 0


class Passage(models.Model):
    """A stretch of a memory. Its text never changes: an edit replaces the row, so a vector cannot be out of date."""

    memory = models.ForeignKey("memories.Memory", models.CASCADE, related_name="passages")
    anchor_key = models.TextField(db_collation="C")
    # Empty for the memory's own content. Otherwise it names other text that belongs to the memory, such as a file.
    part = models.TextField(default="")
    is_first = models.BooleanField()
    heading = models.TextField()
    text = models.TextField()
    terms = ArrayField(models.BigIntegerField())
    length = models.IntegerField()
    # A hash of all the above, by which an edit keeps the passages that it leaves alone.
    digest = models.BigIntegerField()

    # The id of the embedder that last took this passage. If it left no vector, it failed on it.
    model = models.BigIntegerField(db_default=NOT_EMBEDDED)
    # Of any size. Each embedder gets an HNSW index of its own: see `memories.search.vector_index`.
    vector = HalfVectorField(null=True)
    token_signs = models.BinaryField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["anchor_key"], include=["length", "id", "model"], name="passage_by_anchor"),
            models.Index(fields=["model", "id"], name="passage_by_model"),
            models.Index(fields=["model"], condition=Q(vector=None) & ~Q(model=NOT_EMBEDDED), name="passage_failed"),
        ]


class Posting(models.Model):
    """A term's use in a passage. The key holds every column, so that BM25 is scored from the index alone."""

    pk = models.CompositePrimaryKey("term", "anchor_key", "passage_id", "frequency", "length")
    term = models.BigIntegerField()
    anchor_key = models.TextField(db_collation="C")
    # A constraint would be checked once for each word written.
    passage = models.ForeignKey(Passage, models.CASCADE, db_constraint=False, related_name="postings")
    frequency = models.SmallIntegerField()
    length = models.SmallIntegerField()


class EmbedderFault(models.Model):
    """Why the worker cannot embed, kept for as long as it cannot, so that every process can report it."""

    embedder = models.TextField(primary_key=True)
    problem = models.TextField()
