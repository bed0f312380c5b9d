"""The backups that an installation on the embedded database makes for itself, in its home."""

import logging
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from celery import shared_task
from django.conf import settings
from django.utils import timezone

from estratos.core.errors import DiskFull
from estratos.database import locks, outages
from estratos.runtime import archive, backup

_DAILY = "daily"
_CHUNKS_OF_SLACK = 32

log = logging.getLogger(__name__)


def are_made() -> bool:
    return bool(settings.CONFIG.embedded and settings.CONFIG.backups_kept)


def last_daily() -> datetime | None:
    return max(filter(None, (_time_of(path, _DAILY) for path in _made(_DAILY))), default=None)


@shared_task
def daily() -> None:
    """Asked for often, so that a machine that is off at night gets its backup too."""
    if not are_made():
        return
    with locks.job("estratos.daily", wait=False) as ours:
        last = last_daily()
        if ours and (last is None or timezone.now() - last >= timedelta(days=1)):
            _make(_DAILY)


def before(change: str, sparing: Path | None = None) -> None:
    if not are_made():
        return
    try:
        print(f"Backed up to {_make(f'before-{change}', sparing)}", file=sys.stderr)
    except DiskFull:
        raise DiskFull(
            f"The disk has no room for the backup that comes before a {change}, so nothing was changed.",
            hint="Free some space, or make a backup elsewhere and set ESTRATOS_BACKUPS_KEPT=0.",
        ) from None


def _make(occasion: str, sparing: Path | None = None) -> Path:
    home = settings.CONFIG.home
    _folder().mkdir(mode=0o700, exist_ok=True)
    for abandoned in _folder().glob(f".{occasion}-*{archive.UNFINISHED}"):
        abandoned.unlink()
    path = _folder() / f"{occasion}-{timezone.now():{archive.STAMP}}.zip"
    # It stops well short of the point at which writes are refused.
    manifest = backup.make(path, lambda: outages.require_room(_CHUNKS_OF_SLACK * archive.CHUNK_BYTES))
    if manifest.lost_files:
        log.error("%d attachments are lost or damaged. Run `estratos doctor`.", len(manifest.lost_files))
    for owned in (_folder(), path):
        home.own(owned)
    earlier = {old: archive.manifest_of(old) for old in _made(occasion) if old != path}
    # An upgrade that fails halfway is tried at every start. Its backups must not push out the one from before it.
    retried = [
        old
        for old, held in earlier.items()
        if occasion == "before-migration" and held and set(held.migrations) == set(manifest.migrations)
    ]
    others = [old for old in earlier if old not in retried]
    for old in retried + others[::-1][settings.CONFIG.backups_kept - 1 :]:
        last_copies = (held := earlier[old]) and held.has_files_lost_by(manifest)
        if not (last_copies or (sparing and old.samefile(sparing))):
            old.unlink()
    return path


def _made(occasion: str) -> list[Path]:
    """In the order in which to let them go: any of unknown age, then the oldest."""
    made = _folder().glob(f"{occasion}-????-??-??T??????Z.zip")
    return sorted(made, key=lambda path: (_time_of(path, occasion) is not None, path))


def _time_of(path: Path, occasion: str) -> datetime | None:
    """None if it is dated in the future, by a clock that was wrong."""
    stamped = datetime.strptime(path.stem, f"{occasion}-{archive.STAMP}").replace(tzinfo=UTC)
    return stamped if stamped <= timezone.now() else None


def _folder() -> Path:
    return Path(settings.CONFIG.home.path / "backups")
