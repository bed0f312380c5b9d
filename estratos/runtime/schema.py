"""Brings the database to the shape that this program needs."""

from typing import Any

import pgmq
import psycopg
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from psycopg.sql import SQL, Identifier, Literal

from estratos.core.errors import Conflict, Unavailable
from estratos.database import locks
from estratos.runtime import backup, kept_backups, schedule

LOCK = "estratos.migrate"
# The first whose index scans go on until a filtered search has enough rows.
OLDEST_PGVECTOR = [0, 8]
# Kept with the role, because PgBouncer refuses settings sent on connecting, and shares out those that are set later.
ROLE_SETTINGS = {
    # Compiling a short query takes far longer than running it.
    "jit": "off",
    "hnsw.iterative_scan": "relaxed_order",
    # A node that vanishes in mid-write would otherwise keep its locks for two hours.
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}


def migrate() -> None:
    """Safe to run from several processes at once: they take turns."""
    with locks.job(LOCK):
        lay_foundations()
        executor = MigrationExecutor(connection)
        if _is_behind(executor) and executor.loader.applied_migrations:
            kept_backups.before("migration")
        apply_migrations()


def apply_migrations() -> None:
    try:
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    finally:
        with locks.connect() as database:
            backup.mark_tables(database)


def is_current() -> bool:
    return not _is_behind(MigrationExecutor(connection))


def refuse_newer(what: str, applied: set[tuple[str, str]], loader: MigrationLoader) -> None:
    if unknown := unknown_among(applied, loader):
        raise Conflict(
            f"{what} comes from a newer Estratos: this one lacks its migration {'.'.join(unknown[0])}.",
            code="newer_database",
            hint="Upgrade the program, or restore a backup from before the upgrade.",
        )


def unknown_among(applied: set[tuple[str, str]], loader: MigrationLoader) -> list[tuple[str, str]]:
    replaced = {key for migration in loader.disk_migrations.values() for key in migration.replaces}
    return sorted(applied - loader.disk_migrations.keys() - replaced)


def _is_behind(executor: MigrationExecutor) -> bool:
    refuse_newer("The database", set(executor.loader.applied_migrations), executor.loader)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def lay_foundations() -> None:
    """What lies outside Django's models: pgvector, the queue, the schedule and the role's settings."""
    with locks.connect() as database:
        _lay_foundations(database)
    connection.close()  # The next one has the settings.


def _lay_foundations(database: psycopg.Connection[Any]) -> None:
    if (encoding := database.info.parameter_status("server_encoding")) != "UTF8":
        raise Unavailable(f"The database's encoding is {encoding}.", hint="Create it with ENCODING 'UTF8'.")
    try:
        database.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
        raise Unavailable(
            f"The database needs pgvector: {error.diag.message_primary}.",
            hint="Install it on that server, and run CREATE EXTENSION vector in this database as a superuser.",
        ) from error
    [(version,)] = database.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    if [int(part) for part in version.split(".")[:2]] < OLDEST_PGVECTOR:
        raise Unavailable(
            f"The database has pgvector {version}, and needs {'.'.join(map(str, OLDEST_PGVECTOR))} or later.",
            hint="Install a newer one on that server, and run ALTER EXTENSION vector UPDATE in this database.",
        )
    try:
        database.execute(schedule.TABLE)
        if not database.execute("SELECT FROM pg_namespace WHERE nspname = 'pgmq'").rowcount:
            database.execute(pgmq.get_embedded_install_sql().encode())
        database.execute("SELECT '[1]'::vector")  # Loads pgvector, without which its settings are unknown.
        [(here,)] = database.execute("SELECT current_database()")
        for name, value in ROLE_SETTINGS.items():
            statement = SQL("ALTER ROLE CURRENT_USER IN DATABASE {} SET {} = {}")
            database.execute(statement.format(Identifier(here), Identifier(*name.split(".")), Literal(value)))
    except psycopg.errors.InsufficientPrivilege as error:
        raise Unavailable(
            f"The database cannot be set up: {error.diag.message_primary}.", hint="Connect as the database's owner."
        ) from error
