"""What a web process and a worker process do."""

import ctypes
import gc
import os
import platform
import signal
import socket
import sys
import threading

import uvicorn
from celery.app.trace import setup_worker_optimizations
from celery.worker import state

from estratos.celery import app
from estratos.runtime import schedule, traffic
from estratos.runtime.supervisor import GRACE_SECONDS

_LARGE_BYTES = 4 * 1024 * 1024
_WORKER_NICENESS = 10


def web(listener: socket.socket, number: int) -> None:
    traffic.count_as_process(number)
    # A batch makes objects by the hundred thousand, and each full collection would walk all of the caches.
    gc.set_threshold(20_000, 20, 20)
    _give_back_large_blocks()
    options = uvicorn.Config(
        "estratos.asgi:application",
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        # Longer than the minute that proxies usually keep an idle connection for.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=GRACE_SECONDS - 2,
    )
    from memories.bundles import receipt_buffer

    # uvicorn raises the signal again once it has stopped, which by default would end the process on the spot.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with receipt_buffer.flushing():
        uvicorn.Server(options).run([listener])


def _give_back_large_blocks() -> None:
    """Once glibc has seen a large body, it keeps that much for every thread that meets one."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, _LARGE_BYTES)


def worker() -> None:
    # Embedding would take the cores from requests. First of all, since on Linux only later threads inherit it.
    os.nice(_WORKER_NICENESS)
    # The exit status with which Celery is to stop, once the running tasks are done.
    signal.signal(signal.SIGTERM, lambda *_: setattr(state, "should_stop", 0))
    controller = app.WorkController(without_mingle=True, without_gossip=True, without_heartbeat=True)
    setup_worker_optimizations(app)
    threading.Thread(target=schedule.run, args=[app.conf.beat_schedule], name="schedule", daemon=True).start()
    controller.start()
