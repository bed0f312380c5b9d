"""Makes attachments searchable, in the worker. The rows say what is left, so any run can be repeated or killed."""

import shutil
import subprocess
import sys
import time
from datetime import timedelta
from tempfile import TemporaryFile
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from estratos.celery import nudge
from estratos.core.credentials import find_credential
from estratos.core.errors import NotFound, Unavailable
from memories import decoding, store
from memories.attachments import extractors, files
from memories.models import Attachment, Memory
from memories.search import index

TASK = "memories.tasks.extract_text"
SECONDS = 60
CHARACTERS = 5_000_000
# A run then queues another, before the broker would take its worker for dead.
_RUN_SECONDS = 20
_CLAIM = timedelta(minutes=10)


class Extracted(NamedTuple):
    status: str
    problem: str = ""
    text: str = ""


def work() -> None:
    deadline = time.monotonic() + _RUN_SECONDS
    while attachment := _claim():
        try:
            _index(attachment, _extract(attachment))
        except Unavailable:
            # The storage is down, which is no fault of the file's. It has another turn when its claim ends.
            return
        if time.monotonic() > deadline:
            nudge(TASK)
            return


def _claim() -> Attachment | None:
    now = timezone.now()
    waiting = Attachment.objects.filter(Q(claimed_until=None) | Q(claimed_until__lt=now), text_status="pending")
    with transaction.atomic():
        attachment = waiting.select_related("file").select_for_update(skip_locked=True).order_by("id").first()
        if attachment:
            attachment.claimed_until = now + _CLAIM
            attachment.save(update_fields=["claimed_until"])
    return attachment


def _extract(attachment: Attachment) -> Extracted:
    if (suffix := decoding.suffix(attachment.name)) not in extractors.EXTRACTORS:
        return Extracted("none")
    command = [sys.executable, "-P", "-m", extractors.__name__, suffix, str(CHARACTERS)]
    with TemporaryFile() as copy:
        try:
            with files.open_file(attachment.file) as file:
                shutil.copyfileobj(file, copy)
            copy.seek(0)
            done = subprocess.run(
                command, stdin=copy, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=SECONDS
            )
        except NotFound as error:
            return Extracted("failed", error.detail)
        except subprocess.TimeoutExpired as late:
            return _judge(late.stdout or b"", f"Reading it took more than {SECONDS} seconds.")
    return _judge(done.stdout, "It is damaged, too complex, or locked with a password." if done.returncode else "")


def _judge(output: bytes, problem: str) -> Extracted:
    text = output.decode(errors="ignore").replace("\0", "")
    if len(text) > CHARACTERS:
        text, problem = text[:CHARACTERS], f"Only its first {CHARACTERS:,} characters are searched."
    if found := find_credential(text):
        return Extracted("failed", f"It holds {found[1]}, which search must not show.")
    if not text.strip():
        return Extracted("failed" if problem else "none", problem)
    return Extracted("partial" if problem else "indexed", problem, text)


def _index(attachment: Attachment, found: Extracted) -> None:
    """A file with no text can still be found by its name."""
    with transaction.atomic():
        store.hold(attachment.memory_id)
        if Attachment.objects.filter(pk=attachment.pk).update(text_status=found.status, text_problem=found.problem):
            index.update_part(Memory.objects.get(pk=attachment.memory_id), attachment.name, attachment.name, found.text)
