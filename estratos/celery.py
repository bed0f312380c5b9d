"""The Celery app. Tasks live in each app's `tasks` module, and are declared with `@shared_task`.

A task may run twice, and a nudge may be lost. So rows say what is left to do, and a scheduled sweep finds it.
"""

import logging
import os
import threading
import time
from typing import Any

from celery import Celery, signals
from django.apps import apps
from django.conf import settings
from django.db import close_old_connections

NUDGE_GAP_SECONDS = 0.1
REDIS_SECONDS = 10

log = logging.getLogger(__name__)


def _options() -> dict[str, Any]:
    options: dict[str, Any] = {
        "broker_url": settings.CONFIG.broker_url,
        # How long the task of a killed worker waits before another takes it.
        "broker_transport_options": {"visibility_timeout": 120},
        "broker_connection_max_retries": None,
        "beat_schedule": settings.CELERY_BEAT_SCHEDULE,
        "timezone": settings.TIME_ZONE,
        "imports": ["estratos.runtime.kept_backups"],
        "task_default_queue": "estratos",
        "task_acks_late": True,
        "task_ignore_result": True,
        "worker_pool": "threads",
        "worker_concurrency": 2,
        "worker_prefetch_multiplier": 16,
        "worker_enable_remote_control": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }
    if not settings.CONFIG.broker_url:
        options |= {"broker_url": "pgmq://database", "broker_transport": "estratos.runtime.queue:Transport"}
        # An idle worker waits inside the database, so the short interval between polls costs nothing.
        options["broker_transport_options"] |= {"wait_time_seconds": 1, "polling_interval": 0.01}
    elif settings.CONFIG.broker_url.startswith("redis"):
        # kombu sets neither, and would wait for ever on a server that vanished without closing its sockets.
        options["broker_transport_options"] |= {"socket_connect_timeout": 5, "socket_timeout": REDIS_SECONDS}
    return options


# Celery's Django fix-up would put the current folder on the import path, and reconnect for every task.
app = Celery("estratos", fixups=[])
app.add_defaults(_options)
app.set_default()
app.autodiscover_tasks(lambda: [config.name for config in apps.get_app_configs()])


@signals.task_prerun.connect
@signals.task_postrun.connect
def _drop_broken_connections(task: Any, **_: Any) -> None:
    if not (task.request.is_eager or task.request.called_directly):
        close_old_connections()


@signals.task_failure.connect
def _log_failure(sender: Any, exception: BaseException, **_: Any) -> None:
    log.error("The task %s failed.", sender.name, exc_info=exception)


class _Nudges:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.waiting: set[str] = set()
        self.changed = threading.Condition()
        self.sender: threading.Thread | None = None

    def add(self, task_name: str) -> None:
        with self.changed:
            self.waiting.add(task_name)
            self.changed.notify()
            if self.sender is None:
                sender = threading.Thread(target=self._send_forever, name="nudges", daemon=True)
                try:
                    sender.start()
                except RuntimeError:  # The process is ending, or has no thread to spare.
                    return
                self.sender = sender

    def _send_forever(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.waiting)
                names, self.waiting = self.waiting, set()
            for name in names:
                try:
                    app.send_task(name)
                except Exception as error:
                    log.warning("The task %s was not queued: %s", name, error)
            time.sleep(NUDGE_GAP_SECONDS)


_nudges = _Nudges()


def nudge(task_name: str) -> None:
    """Have a task run soon, with no arguments. Call it after commit. It never waits and never fails.

    The first nudge goes out at once; a burst of them after it becomes one task.
    """
    _nudges.add(task_name)
