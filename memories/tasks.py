"""Background work. A task is a nudge: the rows say what is left to do, so running one twice is harmless."""

from celery import shared_task, signals

from estratos.celery import nudge
from memories import receipts, retries
from memories.attachments import extraction, files
from memories.hygiene import scanning
from memories.search import backlog
from memories.search.embedders import EMBED_TASK


@shared_task
def forget_old_answers() -> None:
    retries.forget_old_answers()


@shared_task
def forget_old_receipts() -> None:
    receipts.forget_old()


@shared_task
def embed() -> None:
    backlog.work()


@shared_task
def retry_failed_embeddings() -> None:
    backlog.retry_failures()


@shared_task
def extract_text() -> None:
    extraction.work()


@shared_task
def remove_loose_files() -> None:
    files.sweep()


# A scan can outlast the queue's wait for an acknowledgement, and its second copy would hold up the other thread.
@shared_task(acks_late=False)
def scan_for_audit() -> None:
    scanning.scan()


@signals.worker_init.connect
def _resume_embedding(**_: object) -> None:
    """A new worker has a model to fetch, or the backlog of one that died."""
    nudge(EMBED_TASK)
