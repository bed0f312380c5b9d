import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import kombu
import pytest
from celery.schedules import crontab
from django.db import connection
from kombu.exceptions import OperationalError

from estratos import celery
from estratos.celery import app, nudge
from estratos.core.errors import Unavailable
from estratos.runtime import schedule, schema
from tests.servers import environment, run, wait_for


def test_a_worker_runs_scheduled_and_nudged_tasks_from_the_databases_queue(start_server, external_url, tmp_path):
    assert run("migrate", env=environment(tmp_path / "home", ESTRATOS_DATABASE_URL=external_url)).returncode == 0
    probe = [sys.executable, str(Path(__file__).with_name("probe.py"))]
    worker = start_server("worker", program=probe, ESTRATOS_DATABASE_URL=external_url)
    notes = worker.home / "notes"
    wait_for(lambda: notes.exists() and {"scheduled", "nudged"} <= set(notes.read_text().split()))
    assert worker.stop() == 0
    assert worker.output == "The Estratos worker is running.\n"


@pytest.fixture
def sent(monkeypatch):
    names = []
    monkeypatch.setattr(app, "send_task", lambda name, *_: names.append(name))
    return names


@pytest.mark.parametrize("when", [3600, timedelta(days=1), crontab(hour=3, minute=0)])
def test_a_job_that_came_due_while_all_were_down_goes_out_once_among_many_workers(transactional_db, sent, when):
    def look(_):
        try:
            return schedule.send_if_due("sweep", {"task": "test.sweep", "schedule": when})
        finally:
            connection.close()

    with connection.cursor() as cursor, ThreadPoolExecutor(6) as workers:
        cursor.execute(f"DROP TABLE IF EXISTS estratos_schedule; {schedule.TABLE}")
        list(workers.map(look, range(6)))
        assert sent.count("test.sweep") == 0
        cursor.execute("UPDATE estratos_schedule SET last_sent = now() - interval '3 days'")
        assert min(workers.map(look, range(6))) > 0
    assert sent.count("test.sweep") == 1


def test_a_job_last_sent_in_the_future_goes_out_once(db, sent):
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE IF EXISTS estratos_schedule; {schedule.TABLE}")
        cursor.execute("INSERT INTO estratos_schedule VALUES ('sweep', now() + interval '9 years')")
    for _ in range(2):
        schedule.send_if_due("sweep", {"task": "test.sweep", "schedule": 3600})
    assert sent.count("test.sweep") == 1


def test_a_redis_that_has_gone_silent_is_given_up_on(settings, monkeypatch):
    monkeypatch.setattr(celery, "REDIS_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        settings.CONFIG = replace(settings.CONFIG, broker_url=url)
        options = celery._options()["broker_transport_options"]
        with (
            kombu.Connection(url, transport_options=options) as broker,
            pytest.raises(OperationalError, match="Timeout"),
        ):
            broker.ensure_connection(max_retries=0)


def test_a_pgvector_that_is_too_old_is_named(transactional_db, monkeypatch):
    monkeypatch.setattr(schema, "OLDEST_PGVECTOR", [99, 0])
    with pytest.raises(Unavailable, match=r"has pgvector \d.*needs 99\.0 or later"):
        schema.lay_foundations()


def test_nudges_do_not_wait_for_the_queue_and_a_burst_becomes_one(monkeypatch):
    names, unblocked = [], threading.Event()

    def send_task(name):
        if name.startswith("test."):
            names.append(name)
            unblocked.wait(30)
            raise ConnectionError("The queue is away")

    monkeypatch.setattr(app, "send_task", send_task)
    nudge("test.first")
    wait_for(lambda: names)
    for _ in range(1000):
        nudge("test.burst")
    assert names == ["test.first"]
    unblocked.set()
    wait_for(lambda: len(names) > 1)
    nudge("test.last")
    wait_for(lambda: "test.last" in names)
    assert names == ["test.first", "test.burst", "test.last"]
