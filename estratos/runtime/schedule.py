"""Sends the jobs of `CELERY_BEAT_SCHEDULE`. Every worker runs this; a row for each job makes it go out once.

Celery's own beat keeps its state in a local file, so it can run in only one place.
"""

import logging
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from celery.schedules import maybe_schedule
from django.db import close_old_connections, connection, transaction

from estratos.celery import app

TABLE = "CREATE TABLE IF NOT EXISTS estratos_schedule (name text PRIMARY KEY, last_sent timestamptz NOT NULL)"
LONGEST_SLEEP = 30.0
_CLOCKS_MAY_DIFFER = timedelta(minutes=1)

log = logging.getLogger(__name__)


def run(jobs: Mapping[str, Mapping[str, Any]]) -> None:
    while True:
        waits = [LONGEST_SLEEP]
        for name, job in jobs.items():
            try:
                waits.append(send_if_due(name, job))
            except Exception as error:
                log.warning("The scheduled job %s was not sent: %s", name, error)
                close_old_connections()
                waits.append(5)
        time.sleep(max(min(waits), 0.1))


def send_if_due(name: str, job: Mapping[str, Any]) -> float:
    """Returns the seconds until the job is worth another look."""
    schedule: Any = maybe_schedule(job["schedule"], app=app)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("INSERT INTO estratos_schedule VALUES (%s, %s) ON CONFLICT DO NOTHING", [name, app.now()])
        cursor.execute("SELECT last_sent FROM estratos_schedule WHERE name = %s FOR UPDATE", [name])
        last_sent = cursor.fetchone()[0].astimezone(app.timezone)
        due, wait = schedule.is_due(last_sent)
        # A clock that was once wrong must not hold the job back until that date comes round.
        if due or last_sent > app.now() + _CLOCKS_MAY_DIFFER:
            cursor.execute("UPDATE estratos_schedule SET last_sent = %s WHERE name = %s", [app.now(), name])
            app.send_task(job["task"], job.get("args"), job.get("kwargs"), **job.get("options", {}))
    return float(wait)
