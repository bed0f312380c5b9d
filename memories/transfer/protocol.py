"""What the driver of an import sends to the operations, and what they answer."""

import codecs
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, Base64Bytes, Field, StringConstraints
from typing_extensions import TypedDict

from estratos.core import limits
from estratos.core.errors import EstratosError, Invalid
from estratos.core.shapes import Label, Shape, storable
from hierarchy.paths import NameSlug, PathText
from memories.decoding import DEFAULT_CODE_PAGE

Format = Literal["documents", "obsidian", "context-vault", "table", "export"]
Outcome = Literal["created", "updated", "unchanged", "skipped", "failed"]

# A larger file is uploaded by itself, and only if it is wanted.
INLINE_BYTES = 4 * 1024 * 1024

MANIFEST = "estratos.json"
FOLDERS = "folders.jsonl"
TREES = ("root", "tagged")
FILES_SUFFIX = ".files"
# Stands in for an attachment that the storage no longer has.
LOST_SUFFIX = ".estratos-lost"
HISTORY_SUFFIX = ".history.jsonl"


def _code_page(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise Invalid("This is not the name of an encoding.", hint="Try windows-1250 or shift-jis.") from None


Text = Annotated[str, StringConstraints(max_length=4_096), AfterValidator(storable)]


class Options(Shape):
    path: PathText | None = None
    """The folder that it all goes under."""
    source: Label = ""
    """The source's name. With the same path and source, a file updates the memory that it made before."""
    format: Format | None = None
    type: NameSlug | None = None
    """For what names no type of its own."""
    tags: Annotated[list[Label], Field(max_length=limits.TAGS)] = []
    flat: bool = False
    """Subfolders become tags, not folders."""
    create_folders: bool = False
    """Make the folders that `path`, or a row of memories, lacks."""
    overwrite: bool = False
    """Update a memory even if someone has edited it since it was imported."""
    encoding: Annotated[Label, AfterValidator(_code_page)] = DEFAULT_CODE_PAGE
    """For text that is not Unicode."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read a date such as 01/02/2027."""
    dry_run: bool = False


class Item(Shape):
    """A file, or a row of one."""

    name: Text
    """Its path in the source, with slashes; for a row, where to find it. No two in a batch have the same."""
    size: Annotated[int, Field(ge=0)] = 0
    sha256: Text = ""
    data: Base64Bytes | None = None
    """The bytes of a small file of text, in Base64."""
    history: Base64Bytes | None = None
    """In an export, the file of its earlier versions."""
    has_long_history: bool = False
    """That file is too large to send along."""
    cells: dict[str, Any] = {}
    key: Text = ""
    """What tells a row from the others when the table is imported again."""
    uploads: dict[Text, Text] = {}
    """The id of the upload of each file that an earlier answer wanted."""


Kind = Literal["documents", "memory-rows", "folder-rows", "manifest", "folders", "past-paths", "memories"]


class ImportBatch(Shape):
    options: Options
    kind: Kind
    """The last four are the parts of an export, in the order in which they are sent."""
    items: Annotated[list[Item], Field(max_length=limits.BATCH)]


class Result(TypedDict):
    name: str
    # `wanted` asks for the item again, with the files in `wanted` uploaded.
    outcome: Outcome | Literal["wanted"]
    id: NotRequired[str]
    reason: NotRequired[str]
    wanted: NotRequired[list[str]]


class BatchResult(TypedDict):
    results: list[Result]
    new_folders: list[str]


def failed(name: str, cause: EstratosError | str) -> Result:
    return {"name": name, "outcome": "failed", "reason": str(cause)}


def skipped(name: str, reason: str) -> Result:
    return {"name": name, "outcome": "skipped", "reason": reason}
