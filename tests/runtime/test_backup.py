import json
import zipfile
from datetime import timedelta

import psycopg
import pytest
import time_machine
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from estratos.core.errors import Conflict, Invalid
from estratos.database import locks
from estratos.runtime import archive, backup, kept_backups, schema
from memories.attachments import files
from memories.models import Attachment
from tests.servers import environment, run


def test_a_backup_of_an_earlier_schema_is_restored_and_migrated(external_url, tmp_path):
    env = environment(tmp_path / "home", ESTRATOS_DATABASE_URL=external_url)
    loader = MigrationLoader(None)
    earlier = archive.Manifest(
        made_at=timezone.now(),
        program="0",
        migrations=loader.graph.forwards_plan(("memories", "0001_initial")),
        tables={"auth_group": ["id", "name"], "django_migrations": ["app", "name", "applied"]},
        sequences={},
    )
    with archive.writing(tmp_path / "old.zip", earlier, lambda: None) as writer:
        writer.add("tables/auth_group", [b"7\tPartners\n"], compress=True)
        applied = [f"{app}\t{name}\t2027-01-01\n".encode() for app, name in earlier.migrations]
        writer.add("tables/django_migrations", applied, compress=True)
    with psycopg.connect(external_url) as database:
        database.execute("CREATE TABLE accounts_payable AS SELECT 1")
        # What a later version left.
        database.execute("CREATE TABLE memories_later (); COMMENT ON TABLE memories_later IS 'Estratos'")
        database.execute("CREATE TABLE django_migrations AS SELECT 1 id, 'shop' app, '0001' name, now() applied")
    assert "has data in it" in run("restore", str(tmp_path / "old.zip"), env=env).stderr
    done = run("restore", "--force", str(tmp_path / "old.zip"), env=env)
    assert done.returncode == 0, done.stderr
    with psycopg.connect(external_url) as database:
        assert set(database.execute("SELECT app, name FROM django_migrations")) >= set(loader.graph.nodes)
        assert database.execute("SELECT name FROM auth_group, accounts_payable").fetchall() == [("Partners",)]
        unmarked = """SELECT relname FROM pg_stat_user_tables
                      WHERE schemaname = 'public' AND obj_description(relid, 'pg_class') IS NULL"""
        assert set(database.execute(unmarked)) == {("accounts_payable",), ("estratos_schedule",)}
        assert "memories_later" not in backup.tables(database)


def test_a_backup_has_our_sequences_and_none_of_the_firms_own_tables(attached, tmp_path):
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE accounts_payable (id serial); INSERT INTO accounts_payable DEFAULT VALUES")
        try:
            manifest = backup.make(tmp_path / "b.zip")
        finally:
            cursor.execute("DROP TABLE accounts_payable")
    assert not [name for name in (*manifest.tables, *manifest.sequences) if "payable" in name]
    assert {"hierarchy_folder_id_seq", "memories_passage_id_seq"} <= manifest.sequences.keys()


@pytest.fixture
def attached(transactional_db, writer):
    route = f"/memories/{writer.remember('Engagement letter')['id']}/attachments"
    return f"{route}/{writer.call('POST', route, b'signed', params={'name': 'letter.txt'})['id']}"


def test_a_file_that_is_removed_during_a_backup_is_in_it_and_goes_afterwards(attached, writer, tmp_path):
    key, waiting = Attachment.objects.get().file.key, [attached]
    manifest = backup.make(tmp_path / "b.zip", lambda: waiting and writer.delete(waiting.pop()))
    assert (manifest.files, manifest.lost_files, Attachment.objects.count()) == ([key], [], 0)
    with archive.reading(tmp_path / "b.zip") as (_, open_entry):
        assert open_entry(f"files/{key}").read() == b"signed"
        assert b"letter.txt" in open_entry("tables/memories_attachment").read()
    files.sweep()
    assert not default_storage.exists(key)


def test_a_lost_file_is_reported_and_the_rest_is_backed_up(attached, tmp_path):
    default_storage.delete(key := Attachment.objects.get().file.key)
    assert backup.make(tmp_path / "b.zip").lost_files == [key]
    assert (tmp_path / "b.zip").stat().st_mode & 0o077 == 0


def test_damage_to_a_backup_is_found_before_anything_is_restored(attached, tmp_path):
    backup.make(good := tmp_path / "good.zip")
    whole = good.read_bytes()

    def repacked(change):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "repacked.zip", "w") as target:
            for name in source.namelist():
                if (content := change(name, source.read(name))) is not None:
                    target.writestr(name, content)
        return (tmp_path / "repacked.zip").read_bytes()

    for damaged, words in [
        (b"", "damaged"),
        (whole[:-100], "damaged"),
        (whole.replace(b"signed", b"singed"), "damaged"),
        (repacked(lambda _, content: content.replace(b"Engagement", b"Resignation")), "damaged"),
        (repacked(lambda name, content: None if name.startswith("files/") else content), "damaged"),
        (repacked(lambda name, content: json.dumps({"format": 2}) if name == "manifest.json" else content), "newer"),
    ]:
        (tmp_path / "bad.zip").write_bytes(damaged)
        with pytest.raises(Invalid, match=words), archive.reading(tmp_path / "bad.zip"):
            pass


def test_a_backup_replaces_only_a_backup_and_only_once_it_is_whole(transactional_db, tmp_path):
    (tmp_path / "notes.txt").write_text("Mine")
    with pytest.raises(Conflict, match="not a backup"):
        backup.make(tmp_path / "notes.txt")
    backup.make(tmp_path / "b.zip")
    before = (tmp_path / "b.zip").read_bytes()
    with pytest.raises(ZeroDivisionError):
        backup.make(tmp_path / "b.zip", lambda: 1 / 0)
    assert (tmp_path / "b.zip").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.zip", "notes.txt"]
    assert not locks.is_running(locks.BACKUP)


@pytest.fixture
def kept(transactional_db, monkeypatch, tmp_path):
    monkeypatch.setattr(kept_backups, "_folder", lambda: tmp_path)
    return lambda: sorted(path.name for path in tmp_path.iterdir())


def test_a_backup_is_made_once_a_day_and_three_are_kept(kept):
    start = timezone.now().replace(year=2031, month=3, day=1, hour=9, minute=0, second=0)
    for hours in range(0, 5 * 24, 12):
        with time_machine.travel(start + timedelta(hours=hours), tick=False):
            kept_backups.daily()
    assert kept() == [f"daily-2031-03-0{day}T090000Z.zip" for day in (3, 4, 5)]


def test_backups_dated_in_the_future_neither_block_later_ones_nor_take_their_places(kept):
    start = timezone.now().replace(month=3, day=1, hour=9, minute=0, second=0)
    for year, day in [(2090, 1), (2090, 2), (2031, 1), (2031, 2), (2031, 3)]:
        with time_machine.travel(start.replace(year=year, day=day), tick=False):
            kept_backups.daily()
            assert kept_backups.last_daily().year == year
    assert kept() == [f"daily-2031-03-0{day}T090000Z.zip" for day in (1, 2, 3)]


def test_the_last_copy_of_a_lost_file_is_neither_replaced_nor_pruned(attached, kept, tmp_path):
    start = timezone.now().replace(year=2031, month=3, day=1, hour=9, minute=0, second=0)
    key = Attachment.objects.get().file.key
    for day in range(1, 6):
        with time_machine.travel(start.replace(day=day), tick=False):
            kept_backups.daily()
            backup.make(tmp_path / "firm.zip")
        default_storage.delete(key)
    dailies = [f"daily-2031-03-0{day}T090000Z.zip" for day in (1, 3, 4, 5)]
    assert kept() == [*dailies, "firm-2031-03-01T090000Z.zip", "firm.zip"]
    with archive.reading(tmp_path / kept()[-2]) as (_, open_entry):
        assert open_entry(f"files/{key}").read() == b"signed"


def test_a_migration_is_preceded_by_a_backup_and_an_ordinary_start_is_not(kept, tmp_path):
    schema.migrate()
    assert kept() == []
    MigrationRecorder(connection).record_unapplied("sessions", "0001_initial")
    with connection.cursor() as cursor:
        cursor.execute("DROP TABLE django_session")
    schema.migrate()
    [name] = kept()
    with archive.reading(tmp_path / name) as (manifest, _):
        assert ("sessions", "0001_initial") not in manifest.migrations
    assert schema.is_current()


def test_an_upgrade_that_fails_halfway_at_every_start_keeps_the_backup_from_before_it(kept):
    start, recorder = timezone.now().replace(year=2031, month=3, day=1, hour=9, second=0), MigrationRecorder(connection)
    try:
        for minute in range(5):
            with time_machine.travel(start.replace(minute=minute), tick=False):
                kept_backups.before("migration")
            recorder.record_applied("memories", "0999_first_half")
    finally:
        recorder.record_unapplied("memories", "0999_first_half")
    assert kept() == [f"before-migration-2031-03-01T090{minute}00Z.zip" for minute in (0, 4)]


def test_a_database_from_a_newer_program_is_refused(db):
    MigrationRecorder(connection).record_applied("memories", "0999_later")
    with pytest.raises(Conflict, match=r"newer Estratos.*memories\.0999_later"):
        schema.is_current()
