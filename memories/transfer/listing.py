"""A list of memories as CSV, in which no cell is a formula."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from django.http import StreamingHttpResponse
from django.utils import timezone
from pydantic_core import to_json

from estratos.accounts.actors import Actor
from memories import reading
from memories.attachments.serving import download
from memories.reading import MemoryQuery
from memories.records import StateRecord

COLUMNS = list(StateRecord.__annotations__)

# The quotes are those of a cell that was escaped already, so that an import can undo exactly one.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")


def csv_response(actor: Actor, query: MemoryQuery) -> StreamingHttpResponse:
    """Every page of the list, whatever its `limit` and `cursor`."""
    pages = reading.all_pages(actor, query)
    # Any refusal comes before the answer begins.
    first = next(pages, [])

    def chunks() -> Iterator[bytes]:
        # Without the mark, Excel reads the file in a Windows encoding.
        yield "\N{BYTE ORDER MARK}".encode() + _rows([COLUMNS])
        for page in chain([first], pages):
            yield _rows([[_cell(record[name]) for name in COLUMNS] for record in map(dict, page)])

    return download(chunks(), f"memories-{timezone.localdate()}.csv", "text/csv; charset=utf-8")


def _rows(rows: list[list[str]]) -> bytes:
    # Where a spreadsheet splits at semicolons, an unquoted one would start a cell of its own.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(value)
    elif isinstance(value, datetime):
        value = timezone.localtime(value).isoformat(" ")
    elif isinstance(value, bool | dict):
        value = "" if value == {} else to_json(value).decode()
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) else text
