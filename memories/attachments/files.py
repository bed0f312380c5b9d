"""Putting bytes in the storage, and clearing away those that nothing has a use for."""

import logging
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from hashlib import file_digest, sha256
from secrets import token_hex
from tempfile import SpooledTemporaryFile
from typing import IO, Protocol

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import NotFound, TooLarge
from estratos.database import locks
from memories.models import StoredFile

CHUNK_BYTES = 256 * 1024
LOOSE_FOR = timedelta(days=1)

log = logging.getLogger(__name__)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def check_size(size: int, limit: int | None = None) -> None:
    if size > (limit := limit or limits.ATTACHMENT_BYTES):
        raise TooLarge(f"A file can be at most {limit // 1024**2:,} MB.")


def keep(actor: Actor, stream: Readable, limit: int | None = None) -> StoredFile:
    """Store all of `stream` as a loose file. Call it outside a transaction, whose rollback would lose the row."""
    with SpooledTemporaryFile(CHUNK_BYTES) as spool:
        checksum = sha256()
        while chunk := stream.read(CHUNK_BYTES):
            checksum.update(chunk)
            spool.write(chunk)
            check_size(spool.tell(), limit)
        file = StoredFile.objects.create(
            id=token_hex(16), size=spool.tell(), uploader_id=actor.user_id, loose_until=timezone.now() + LOOSE_FOR
        )
        spool.seek(0)
        default_storage.save(file.key, File(spool))
    file.sha256 = checksum.hexdigest()
    file.save(update_fields=["sha256"])
    return file


def uploaded(actor: Actor, id: str) -> StoredFile:
    """A loose file of the caller's own."""
    loose = StoredFile.objects.filter(uploader_id=actor.user_id, loose_until__gt=timezone.now()).exclude(sha256="")
    if (file := loose.filter(pk=id).first()) is None:
        raise NotFound("There is no such upload. It may have been used, or have expired.", code="unknown_upload")
    return file


def open_file(file: StoredFile) -> IO[bytes]:
    try:
        return default_storage.open(file.key)
    except FileNotFoundError:
        raise NotFound("The stored file is missing. An admin can restore it from a backup.", code="file_lost") from None


def checksum_of(key: str) -> str:
    """Of the bytes that the storage has under this name now. Empty if it has none."""
    try:
        with default_storage.open(key) as stored:
            return file_digest(stored, sha256).hexdigest()
    except FileNotFoundError:
        return ""


def discard(ids: Iterable[str]) -> None:
    """Remove these files once the transaction commits. If that fails, the next sweep does."""
    if doomed := list(ids):
        StoredFile.objects.filter(pk__in=doomed).update(loose_until=timezone.now())
        transaction.on_commit(partial(_remove, StoredFile.objects.filter(pk__in=doomed)))


def empty(file: StoredFile) -> None:
    """Remove a loose file's bytes now, and leave its row for the sweep."""
    StoredFile.objects.filter(pk=file.pk).update(size=0, sha256="")
    default_storage.delete(file.key)


def sweep() -> None:
    _remove(StoredFile.objects.filter(loose_until__lte=timezone.now()).iterator())


def _remove(files: Iterable[StoredFile]) -> None:
    for file in files:
        if locks.is_running(locks.BACKUP):  # Its snapshot may have the file. The next sweep will remove it.
            return
        try:
            default_storage.delete(file.key)
        except OSError as error:
            log.warning("The file %s could not be removed, and will be tried again later: %s", file.key, error)
        else:
            file.delete()
