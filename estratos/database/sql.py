"""Prepared statements, for the paths where building and planning an ORM query would cost more than running it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from django.db import connections
from django.db.models import BooleanField, Func, Q
from django.db.models.expressions import Combinable, RawSQL
from pydantic_core import to_json

_KEPT_CURSORS = 40
_KEPT_CHARS = 20_000


def rows(
    statement: str, params: Sequence[Any] | Mapping[str, Any] = (), *, binary: bool = False
) -> list[tuple[Any, ...]]:
    """Run one statement in the current transaction. The server binds `params` and keeps the plan.

    Parameters are psycopg's, or the server's own `$1`, which saves parsing a long statement on each call.
    `binary` results are quicker for bytes and times.
    """
    connection: Any = connections["default"]
    if connection.connection is None:
        connection.ensure_connection()
    # A cursor that runs the same statement again keeps its adapters, which take longer to set up than most queries.
    kept: dict[str, Any] = connection.__dict__.setdefault("kept_cursors", {})
    with connection.wrap_database_errors:
        cursor = kept.pop(statement, None)
        if cursor is None or cursor.connection is not connection.connection:
            cursor = (psycopg.RawCursor if "$1" in statement else psycopg.Cursor)(connection.connection)
        cursor.format = psycopg.pq.Format.BINARY if binary else psycopg.pq.Format.TEXT
        if connection.queries_logged or connection.execute_wrappers:
            connection.make_debug_cursor(cursor).execute(statement, params)
        else:
            connection.validate_no_broken_transaction()
            cursor.execute(statement, params)
        found = cursor.fetchall() if cursor.pgresult.nfields else []
    # It would hold on to its last result, and does to its parameters, so one with large ones is let go.
    cursor.pgresult.clear()
    given = params.values() if isinstance(params, Mapping) else params
    if sum([len(value) for value in given if isinstance(value, str)]) <= _KEPT_CHARS:
        if len(kept) >= _KEPT_CURSORS:
            del kept[next(iter(kept))]
        kept[statement] = cursor
    return found


@contextmanager
def unprepared() -> Iterator[None]:
    """Statements are planned afresh for their very parameters."""
    connections["default"].ensure_connection()
    connection = connections["default"].connection
    threshold, connection.prepare_threshold = connection.prepare_threshold, None
    try:
        yield
    finally:
        connection.prepare_threshold = threshold


def as_json(value: object) -> str:
    return to_json(value).decode()


def array(words: Iterable[object]) -> str:
    """An array literal of numbers, ids, slugs or keys, none of which can hold a quote or a backslash.

    psycopg adapts a list item by item in Python, which shows on a hot path and on a long list.
    """
    return "{" + ",".join([f'"{word}"' for word in words]) + "}"


def opaque(placeholder: str, of_type: str) -> str:
    """An array parameter whose length the planner cannot see, so that it keeps one plan and does not plan each call."""
    return f"(SELECT {placeholder}::{of_type}[])::{of_type}[]"


def members(literal: str, of_type: str) -> RawSQL:
    """An `array` as the right side of an `__in` lookup."""
    return RawSQL(f"SELECT unnest(%s::{of_type}[])", [literal])


def among(value: str | Combinable, literal: str, of_type: str) -> Q:
    """That a column or an expression is in an `array`.

    It is for lists: under a `LIMIT`, the planner may read all of `members` again for each row, but this it hashes.
    A prepared statement is better off with `members`, since its plan is made without seeing the array.
    """
    given = RawSQL(f"%s::{of_type}[]", [literal])
    return Q(Func(value, given, template="%(expressions)s", arg_joiner=" = ANY", output_field=BooleanField()))
