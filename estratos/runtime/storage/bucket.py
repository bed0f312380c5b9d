"""boto3 finds the credentials, the region and the endpoint by itself, as in AWS_ENDPOINT_URL."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.conf import settings
from s3transfer.exceptions import RetriesExceededError
from storages.backends.s3 import S3Storage

from estratos.core.errors import Unavailable

log = logging.getLogger(__name__)


class StorageDown(Unavailable, OSError):
    """An OSError too, which is what callers of a storage expect of one that fails."""

    code = "storage_unavailable"


class BucketStorage(S3Storage):  # type: ignore[misc]
    def __init__(self) -> None:
        address = urlsplit(settings.CONFIG.storage_url)
        super().__init__(
            bucket_name=address.netloc,
            location=address.path.strip("/"),
            # Left alone, it holds the whole of a file in memory, and tries a dead server for minutes.
            max_memory_size=1024 * 1024,
            transfer_config=TransferConfig(use_threads=False, num_download_attempts=2),
            client_config=Config(connect_timeout=3, read_timeout=30, retries={"total_max_attempts": 2}),
        )

    def _open(self, name: str, mode: str = "rb") -> Any:
        with _reaching():
            try:
                # Fetched now, so that a failure comes before the first byte of an answer.
                return super()._open(name, mode).open()
            except FileNotFoundError:
                self._require_bucket(name)
                raise

    def _save(self, name: str, content: Any) -> Any:
        with _reaching():
            return super()._save(name, content)

    def delete(self, name: str) -> None:
        with _reaching():
            super().delete(name)

    def _require_bucket(self, name: str) -> None:
        """django-storages takes any 404 for a missing file. With a misnamed bucket, all would count as lost."""
        list(self.bucket.objects.filter(Prefix=self._normalize_name(name), MaxKeys=1).limit(1))


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    # The last is for a download that keeps breaking off, and is none of boto3's own.
    except (Boto3Error, BotoCoreError, ClientError, RetriesExceededError) as error:
        cause = error.response["Error"].get("Code") if isinstance(error, ClientError) else type(error).__name__
        log.error("The file storage failed: %s", cause)
        raise StorageDown(f"The file storage is not available ({cause}).", retry_after=5) from error
