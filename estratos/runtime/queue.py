"""Celery's queue in our own database."""

import warnings
from typing import Any

from celery.worker import state
from kombu.transport import pgmq
from pgmq import PGMQueue
from pgmq.logger import LoggingManager
from psycopg_pool import ConnectionPool

from estratos.core import config
from estratos.core.connection import parameters

# kombu silences this only in a way that does not hold across threads.
warnings.filterwarnings("ignore", r"list_queues\(\) now returns")
# If loguru happens to be installed, pgmq prints every debug line through it, and has no public switch for that.
LoggingManager._use_loguru = False


class Channel(pgmq.Channel):
    def _new_queue(self, queue: str, **options: Any) -> None:
        """Creating a queue that exists would wait for its lock, behind every worker's poll."""
        if not self._has_queue(queue):  # type: ignore[no-untyped-call]
            super()._new_queue(queue, **options)  # type: ignore[no-untyped-call]


class Transport(pgmq.Transport):
    """The stock transport rebuilds the connection string, and loses `sslmode` and any password with a space."""

    Channel = Channel

    def _create_pgmq_client(self) -> PGMQueue:
        self._pool = ConnectionPool(
            kwargs=parameters(config.load()) | {"prepare_threshold": None},
            min_size=1,
            max_size=3,
            timeout=5,
            # Left alone, it waits ever longer between attempts, and stays away for minutes after the database is back.
            reconnect_timeout=3,
            check=ConnectionPool.check_connection,
            open=True,
        )
        return PGMQueue(conn_string="", pool=self._pool, init_extension=False)

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Wait a second at most, and not at all once asked to stop. Celery would wait twice more, for 2 s each."""
        if state.should_stop is None:
            super().drain_events(connection, timeout=1)  # type: ignore[no-untyped-call]

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        if hasattr(self, "_pool"):
            self._pool.close()
